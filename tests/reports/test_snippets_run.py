"""A snippet fails while its fault is there, and passes once that is mended."""

import code
import subprocess
import sys
from dataclasses import replace
from math import inf, nan
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest

import gradlaw as gl
from commands import case, python_backend, tensor
from gradlaw.backends.base import BackendFailure, ask
from gradlaw.backends.libraries import array_api
from gradlaw.backends.loader import load
from gradlaw.files.cases import case_text, read_case
from gradlaw.laws.search.examiner import Examiner
from gradlaw.reports.snippets import change_snippet, failure_snippet, library
from gradlaw.reports.snippets.assertions import allowed_by
from gradlaw.spec.cases import Case
from gradlaw.spec.profile import EXACT, SPEC
from gradlaw.spec.rounding import float_of
from gradlaw.spec.verdicts import Aspect, Fault
from gradlaw.spec.words import Words

UNRULY = Path(__file__).parents[1] / "backends" / "unruly.py"
MANY = tensor(list(range(1, 1001)))


def program_of(*arguments, outputs=("y",), **parameters):
    return read_case(case(*arguments, **parameters) | {"outputs": list(outputs)}).program


def failure(snippet, **names):
    """What it raises, in a file and at the prompt alike."""
    console, raised = code.InteractiveConsole(dict(names)), []
    console.showtraceback = lambda: raised.append(repr(sys.exception()))
    console.showsyntaxerror = lambda *_, **__: pytest.fail(snippet)
    with np.errstate(all="ignore"):
        assert not [console.push(line) for line in snippet.split("\n")][-1]
        try:
            exec(snippet, dict(names))
        except Exception as error:
            assert raised[0] == repr(error)
            return f"{type(error).__name__}: {error}"
    assert not raised
    return None


def in_a_process(snippet):
    return subprocess.run([sys.executable, "-c", snippet], capture_output=True, text=True)


def fault_of(backend, program, profile=SPEC):
    return Examiner(backend, profile).hear(program).judgement.fault


def snippet_for(backend, program, name=None, saved=None, profile=SPEC, **rerun):
    fault = fault_of(backend, program, profile)
    return failure_snippet(name or backend, program, fault, saved=saved, rerun=rerun)


def adapter(**ops):
    return gl.Adapter("numpy", dtypes=["float32", "bool", "int32", "int64"], ops=ops)


def planted(monkeypatch, op, row):
    """numpy's table, with a row that calls `kernel`."""
    table = replace(array_api.TABLE, rows={**array_api.TABLE.rows, op: row})
    monkeypatch.setattr(library, "table_of", lambda name: table)


def negated_in_place(x):
    return np.negative(x, out=x)


def refusing(x):
    raise RuntimeError("no kernel")


KINDS = {
    "value": (program_of(), np.copy, np.negative, "y[1] is 2.0 (0x40000000), not -2.0 (0xc0"),
    "range": (
        program_of("exp", tensor([1])),
        lambda x: np.exp(x) + np.float32(0.25),
        lambda x: np.nextafter(np.exp(x.astype("f8")).astype("f4"), 0),
        "(0x403df85",
    ),
    "zero": (
        program_of("neg", tensor([0])),
        lambda x: 0 - x,
        np.negative,
        "0.0 (0x00000000), not -0.0 (0x80000000)",
    ),
    "lost NaN": (
        program_of("relu", tensor(["nan"], [])),
        lambda x: np.fmax(x, 0),
        lambda x: -np.maximum(x, 0),
        "y is 0.0 (0x00000000), not NaN",
    ),
    "made NaN": (program_of("neg"), lambda x: x * nan, np.negative, "y[1] is nan"),
    "payload": (
        program_of("flip", tensor(["0x7fa00001"]), axis=0),
        lambda x: np.full_like(x, nan),
        np.flip,
        "not NaN (0x7fa00001)",
    ),
    "shape": (program_of(), lambda x: -x[None], np.negative, "(1, 2)), not float32 of shape (2,)"),
    "format": (program_of(), lambda x: -x.astype("f8"), np.negative, "float64"),
    "operand": (program_of(outputs="yx"), negated_in_place, np.negative, "x[1] is -2.0"),
    "refused": (program_of(), refusing, np.negative, "RuntimeError: no kernel"),
    "mask": (program_of("isnan", tensor(["nan"])), np.isinf, np.isnan, "y[0] is False, not True"),
    "integer": (
        program_of("flip", tensor([-(2**63), 2**53 + 1], dtype="int64"), axis=0),
        lambda x: np.flip(x) & -2,
        np.flip,
        "y[0] is 9007199254740992, not 9007199254740993",
    ),
    "kind": (program_of("argsort", axis=0), np.copy, np.argsort, "not int64 of shape (2,)"),
    "accepted kind": (
        program_of("isnan", tensor([1], dtype="int32")),
        np.isnan,
        refusing,
        "not an error such as FormatMismatch",
    ),
    "accepted": (program_of("flip", axis=3), np.copy, refusing, "not an error such as BadAxis"),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("has_table", [False, True])
def test_each_kind_of_fault(kind, has_table, monkeypatch):
    program, faulty, mended, said = KINDS[kind]
    (op,) = program.ops
    planted(monkeypatch, op, "kernel({x})")

    def names(kernel):
        return {"kernel": kernel, "backend": adapter(**{op: lambda x, **_: kernel(x)})}

    profile = EXACT if kind == "payload" else SPEC
    snippet = snippet_for(names(faulty)["backend"], program, "numpy" * has_table, profile=profile)
    assert ("gradlaw" in snippet) != has_table
    assert said in failure(snippet, **names(faulty))
    assert failure(snippet, **names(mended)) is None
    assert snippet.count("\n") < 14


@pytest.mark.parametrize("has_table", [False, True])
def test_a_large_case_is_loaded_from_its_file(has_table, monkeypatch):
    planted(monkeypatch, "neg", "kernel({x})")
    program, saved = program_of("neg", MANY), Path("it's a case.json")
    saved.write_text(case_text(Case(program)))
    snippet = snippet_for(adapter(neg=np.copy), program, "numpy" * has_table, saved)
    assert len(snippet) < 600
    assert ("gradlaw" in snippet) != has_table
    assert "is 1000.0" in failure(snippet, kernel=np.copy, backend=adapter(neg=np.copy))
    assert failure(snippet, kernel=np.negative, backend=adapter(neg=np.negative)) is None


def test_a_printed_case_is_python_where_it_has_holes_and_switches():
    inputs = {"x": tensor([1, 3], [2, 1]), "b": tensor([5]), "m": tensor([True], dtype="bool")}
    steps = [
        {"out": "t", "op": "batch_norm", "args": ["x", None, None, None, "b"]},
        {"out": "y", "op": "where", "args": ["m", "t", "x"]},
    ]
    steps[0]["params"] = {"training": True, "eps": 0}
    program = read_case({"gradlaw": 1, "inputs": inputs, "steps": steps, "outputs": ["y"]}).program
    said = failure(change_snippet("fast", program, "y", 1, 0, saved=None))
    assert "y[1, 0] is 6.0" in said


@pytest.mark.parametrize("aspect", [Aspect.VALUE, Aspect.CLAIM, Aspect.NOISY])
def test_what_no_short_case_shows_is_checked_again(aspect):
    faulty, program = adapter(neg=np.copy), program_of("neg", MANY)
    fault = replace(fault_of(faulty, program), aspect=aspect)
    rerun = {"ops": ("neg",), "dtypes": gl.float32, "laws": "op.value", "budget": "quick"}
    rerun |= {"seed": 0, "exact": True, "profile": None}
    snippet = failure_snippet(faulty, program, fault, saved=None, rerun=rerun)
    assert 'ops=["neg"], dtypes="float32", laws="op.value", budget="quick", seed=0, exa' in snippet
    exec(snippet, {"backend": adapter(neg=np.negative)})
    with pytest.raises(AssertionError, match="FAILED"):
        exec(snippet, {"backend": faulty})


@pytest.mark.parametrize(
    ("mode", "aspect", "said"),
    [("exit", Aspect.CRASH, "exit status 3"), ("missing", Aspect.CRASH, "leaves out")],
)
def test_a_program_that_gives_no_reply(mode, aspect, said):
    name, program = python_backend(UNRULY, mode), program_of("neg", tensor([1, 2, 3]))
    with load(name) as backend:
        assert fault_of(backend, program).aspect is aspect
        snippet = snippet_for(backend, program, name)
    assert said in failure(snippet)
    assert failure(snippet.replace(f"py {mode}", "py mended")) is None


def test_a_crash_does_not_pass_for_a_refusal():
    def crash(x, axis):
        raise BackendFailure("it crashed")

    program = program_of("flip", axis=3)
    snippet = snippet_for(adapter(flip=crash), program)
    assert "it crashed" in failure(snippet, backend=adapter(flip=crash))
    assert failure(snippet, backend=adapter(flip=np.flip)) is None


@pytest.mark.slow
@pytest.mark.parametrize("name", ["numpy", None, "py:mine:backend"])
def test_a_hang_ends(name, monkeypatch):
    planted(monkeypatch, "neg", "kernel({x})")
    source = "import time, gradlaw\nkernel = lambda x: time.sleep({}) or -x\n"
    source += "backend = gradlaw.Adapter('mine', dtypes=['float32'], ops=dict(neg=kernel))\n"
    for seconds, timeout, status in ((600, 0.2, 1), (0, 60, 0)):
        hung = name or adapter(), program_of(), Fault(Aspect.HANG)
        snippet = failure_snippet(*hung, saved=None, rerun={}, timeout=timeout)
        Path("mine.py").write_text(source.format(seconds))
        done = in_a_process(source.format(seconds) + snippet)
        assert done.returncode == status
        assert ("Timeout" in done.stderr or "hung" in done.stderr) == bool(status)


def module(monkeypatch, name, source):
    path = Path("kernels", f"{name}.py")
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"import numpy as np, gradlaw as gl\n{source}")
    made = ModuleType(name)
    made.__file__ = str(path.absolute())
    exec(path.read_text(), vars(made))
    monkeypatch.setitem(sys.modules, name, made)
    return made


@pytest.mark.slow
@pytest.mark.parametrize("is_kept", [True, False])
def test_an_adapter_is_imported_or_made_again(is_kept, monkeypatch):
    source = (
        "def mine(x):\n    return {}x\n" + "kept = gl.adapter('numpy').replace(neg=mine)" * is_kept
    )
    home = module(monkeypatch, "home", source.format(""))
    backend = home.kept if is_kept else gl.adapter("numpy").replace(neg=home.mine)
    snippet = snippet_for(backend, program_of())
    assert "not -2.0" in in_a_process(snippet).stderr
    module(monkeypatch, "home", source.format("-"))
    assert in_a_process(snippet).returncode == 0


def test_an_adapter_is_made_again_with_its_kinds(monkeypatch):
    home = module(monkeypatch, "home", "def mine(x, axis):\n    return x\n")
    backend = gl.adapter("numpy").replace(sort=home.mine).replace(flip=home.mine, kinds=True)
    snippet = snippet_for(backend, program_of("flip", tensor([1, 2], dtype="int32"), axis=0))
    assert ".replace(sort=mine).replace(flip=mine, kinds=True)" in snippet
    monkeypatch.setattr(sys, "path", [*sys.path])
    assert "y[0] is 1, not 2" in failure(snippet)


def test_an_adapter_of_the_main_program_goes_by_its_variable(monkeypatch):
    monkeypatch.setattr(sys.modules["__main__"], "mine", faulty := adapter(neg=np.copy), False)
    assert "not -2.0" in failure(snippet_for(faulty, program_of()), mine=faulty)


@pytest.mark.parametrize("name", ["fast", "reference", "numpy"])
def test_a_backend_with_a_name_goes_by_it(name):
    backend = gl.adapter(name) if name == "numpy" else load(name)
    snippet = change_snippet(backend, program_of(), "y", 1, 0xC0000000, saved=None)
    assert ("gradlaw" in snippet) == (name != "numpy")
    assert failure(snippet) is None
    snippet = change_snippet(backend, program_of(), "y", 1, 0xC0000001, saved=None)
    assert "y[1] is -2.0 (0xc0000000), not -2.0000002 (0xc0000001)" in failure(snippet)


def test_a_lock_keeps_a_payload_only_where_words_are_moved():
    x = tensor(["0x7fc00001"])
    assert not failure(
        change_snippet("numpy", program_of("exp", x), "y", 0, 0x7FC00000, saved=None)
    )
    assert failure(
        change_snippet("numpy", program_of("flip", x, axis=0), "y", 0, 0x7FC00000, saved=None)
    )


@pytest.mark.parametrize("dtype", [gl.float8_e5m2, gl.float8_e4m3fn])
@pytest.mark.parametrize(
    "ends",
    [
        (1.1, 2.9),
        (-2.9, -1.1),
        (-0.3, 0.3),
        (-0.0, 0.0),
        (0.0, 1),
        (-1, -0.0),
        (-inf, inf),
        (9, inf),
    ],
)
@pytest.mark.parametrize("expected", [1.0, nan])
def test_a_range_holds_the_very_words_that_the_judge_allows(dtype, ends, expected):
    want, have = (Words.of_numbers(dtype, (), [x]) for x in (expected, -7.0))
    condition = allowed_by(Fault(Aspect.VALUE, "", "y", want, have, allowed=ends)).condition
    low, high = ((end, np.copysign(1, end)) for end in ends)
    for word in range(256):
        value = float_of(dtype, word)
        is_inside = low <= (value, np.copysign(1, value)) <= high
        is_allowed = np.isnan(expected) if np.isnan(value) else is_inside
        assert eval(condition, {"word": np.uint8(word)}) == is_allowed


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [gl.bfloat16, gl.float16, gl.float8_e5m2, gl.float8_e4m3fn])
def test_a_printed_input_keeps_its_word_in_a_library_that_rounds_it_twice(dtype):
    words = Words.pack(dtype, (dtype.overflow,), range(dtype.overflow))
    numbers = np.array(eval(library._elements(words)), np.float32).tolist()
    assert Words.of_numbers(dtype, words.shape, numbers) == words


LIBRARIES = ["numpy", "array-api:array_api_strict", "torch", "jax", "jax:jit", "tinygrad"]
LIBRARIES += ["mlx", "onnxruntime"]


@pytest.mark.slow
@pytest.mark.parametrize("name", LIBRARIES)
def test_each_library_is_read_to_the_bit_in_each_format(name, monkeypatch):
    monkeypatch.setenv("DEV", "PYTHON")
    backend, saved = gl.adapter(name), Path("case.json")
    for dtype in backend.greeting.dtypes:
        for data, shape in (([0.1], []), ([0.1 * at for at in range(300)] * 2, [2, 300])):
            x = tensor(data, shape, dtype.name)
            program = program_of("permute", x, axes=list(range(len(shape)))[::-1])
            if "grad" in backend.greeting.ops and dtype.bits > 8:
                like = Words.of_numbers(dtype, tuple(shape[::-1]), data)
                program = program.with_gradients("y", "g", like, {"dx": "x"})
            saved.write_text(case_text(Case(program)))
            last, at = program.outputs[-1], len(data) // 3
            word = ask(backend, program).values[last].unpack()[at]
            for locked in (word, word + 1):
                snippet = change_snippet(name, program, last, at, locked, saved=saved)
                assert "gradlaw" not in snippet
                said = failure(snippet)
                assert said is None if locked == word else f"({dtype.hex(word)}), not" in said
            shaped = Fault(Aspect.SIGNATURE, name=last)
            assert not failure(failure_snippet(name, program, shaped, saved=saved, rerun={}))
    for kind in backend.greeting.kinds:
        for count in (1, 300):
            data = [True, False] if kind is gl.bool else [kind.largest, ~kind.largest]
            program = program_of("flip", tensor(data * count, dtype=kind.name), axis=0)
            saved.write_text(case_text(Case(program)))
            for at, said in ((1, None), (0, f"AssertionError: y[0] is {data[1]}, not {data[0]}")):
                snippet = change_snippet(name, program, "y", at, kind.largest, saved=saved)
                assert ("gradlaw" in snippet, failure(snippet)) == (False, said)
        shaped = Fault(Aspect.SIGNATURE, name="y")
        program = program_of("cast", dtype=kind.name)
        assert not failure(failure_snippet(name, program, shaped, saved=None, rerun={}))
    refused = program_of("sum_along", axis=3)
    assert not failure(failure_snippet(name, refused, Fault(Aspect.ACCEPTED), saved=None, rerun={}))


@pytest.mark.parametrize(
    ("dtype", "expected", "ends", "words"),
    [
        (gl.float8_e8m0fnu, 1.0, (1.0, 1.0), [0x7F]),
        (gl.float8_e8m0fnu, 1.0, (0.4, 2.0), [0x7E, 0x7F, 0x80]),
        (gl.float8_e8m0fnu, nan, None, [0xFF]),
        (gl.float8_e4m3fnuz, 0.0, (-0.0, -0.0), [0x00]),
        (gl.float8_e4m3fnuz, 0.0, (-0.001, 0.0), [0x00, 0x81]),
        (gl.float8_e4m3fnuz, nan, None, [0x80]),
        (gl.float4_e2m1fn, -0.0, (-0.5, -0.0), [0x08, 0x09]),
    ],
)
def test_an_assertion_holds_the_allowed_words_of_a_format_for_storage(dtype, expected, ends, words):
    want, have = (Words.of_numbers(dtype, (), [x]) for x in (expected, 4.0))
    condition = allowed_by(Fault(Aspect.VALUE, "", "y", want, have, allowed=ends)).condition
    assert [x for x in range(256) if eval(condition, {"word": np.uint8(x)})] == words
