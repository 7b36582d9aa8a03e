"""What else a correct device does: approximate functions, saturation, and errors."""

from pathlib import Path
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest

import gradlaw as gl
from gradlaw.backends.base import BackendFailure, reply_of
from gradlaw.backends.libraries.torch import formats_on
from gradlaw.backends.loader import load
from gradlaw.files.profiles import (
    STANDARDS,
    load_profile,
    parse_profile,
    profile_document,
    read_profile,
)
from gradlaw.spec.cases import NotOffered, Outputs
from gradlaw.spec.formats import FORMATS
from gradlaw.spec.ops import Neg
from gradlaw.spec.program import Program, Step
from gradlaw.spec.words import Words
from zoo.checks import unshrunk
from zoo.devices import Asserting, AtTheLimit
from zoo.engine import EngineAdapter

STATED = ["div", "exp", "exp2", "log", "log2", "sin", "cos", "rsqrt", "sqrt", "pow", "tanh"]
ZOO = Path(__file__).parents[1] / "zoo"


def checked(backend, ops, dtypes=("float32",), **options):
    with unshrunk():
        return gl.check(backend, ops=ops, dtypes=dtypes, budget="quick", **options)


@pytest.mark.slow
@pytest.mark.parametrize("standard", STANDARDS)
def test_a_device_at_its_standards_limits_passes(standard):
    ops = [*STATED, "softmax", "log_softmax", "cross_entropy", "gelu", "layer_norm", "mean"]
    report = checked(EngineAdapter(AtTheLimit(standard)), ops, profile=standard)
    assert report.passed, report
    assert not checked(EngineAdapter(AtTheLimit(standard)), ["exp"], fail_fast=True).passed


@pytest.mark.parametrize("op", ["div", "exp", "log", "log2", "sin", "rsqrt", "tanh"])
def test_a_device_beyond_them_does_not(op):
    backend = EngineAdapter(AtTheLimit("wgsl", share=2))
    assert not checked(backend, [op], profile="wgsl", laws=["op.value"], fail_fast=True).passed


@pytest.mark.parametrize("standard", STANDARDS)
def test_a_standards_limits_survive_a_report(standard):
    profile = load_profile(standard)
    again = read_profile({"gradlaw": 1} | profile_document(profile, FORMATS.values()))
    assert again.error_limits == profile.error_limits


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('[error_limits]\nadd = [{ formats = ["f32"], ulps = 1 }]', "unknown function"),
        ('[error_limits]\nexp = [{ formats = ["f32"], ulps = -1 }]', "not negative"),
        ('[error_limits]\nexp = [{ formats = ["f32"], between = [2, 1] }]', "lower one first"),
        ('[error_limits]\nexp = [{ formats = ["f32"], formula = "1 / rsqrt(x)" }]', "formula"),
        ("[error_limits]\nexp = [{ ulps = 1 }]", "formats"),
        ('[conventions.matrix_unit]\nmatmul = "h1000"', "is no unit"),
        ('[conventions.matrix_unit]\nmatmul = { bfloat16 = "v100" }', "takes no bfloat16"),
    ],
)
def test_a_wrong_profile_is_refused(text, said):
    with pytest.raises(gl.GradlawError, match=said):
        parse_profile(f"gradlaw = 1\n{text}\n", "mine.toml")


def dividing(change):
    def div(a, b):
        exact = np.asarray(np.asarray(a, np.float32).astype(np.float64) / np.asarray(b, np.float32))
        y = exact.astype(np.float32)
        is_ordinary = (np.abs(y) > 1e-36) & (np.abs(y) < 1e37)
        return np.where(
            is_ordinary, (y.view(np.int32) + change(y, exact)).astype(np.int32).view(np.float32), y
        )

    return gl.Adapter("dividing", dtypes=["float32"], ops={"div": div})


def test_an_approximate_division_is_a_warning():
    backend = dividing(lambda y, exact: y.view(np.int32) % 5 - 2)
    report = checked(backend, ["div"])
    assert report.passed and report.to_json()["profile"]["ulps"]["div"] == {"float32": 3}
    assert [x["ops"] for x in report.to_json()["warnings"]] == [["div"]]
    for budget, passes in ((2, True), (2.5, True), (1, False)):
        Path("div.toml").write_text(f"gradlaw = 1\n[ulps]\ndiv = {budget}\n")
        assert checked(backend, ["div"], laws=["op.value"], profile="div.toml").passed is passes


@pytest.mark.parametrize(
    "change",
    [
        lambda y, exact: -1 * (np.abs(y) > np.abs(exact)),
        lambda y, exact: y.view(np.int32) % 11 - 5,
        lambda y, exact: y.view(np.int32) % 1024 == 7,
    ],
    ids=["truncated", "5 ULP", "rare"],
)
def test_no_other_wrong_division_is_one(change):
    assert not checked(dividing(change), ["div"], fail_fast=True).passed


def casting(name, is_saturated):
    target = np.dtype(getattr(ml_dtypes, name))

    def cast(x, dtype):
        x, top = x.astype(np.float32), float(ml_dtypes.finfo(target).max)
        return np.where((dtype == target) & is_saturated(x), np.clip(x, -top, top), x).astype(dtype)

    return gl.Adapter("casting", dtypes=["float32", name], ops={"cast": cast})


@pytest.mark.parametrize("name", ["float8_e5m2", "float8_e4m3fnuz"])
def test_a_cast_may_saturate_if_it_always_does(name):
    report = gl.check(casting(name, lambda x: True), ops=["cast"], dtypes=["float32"])
    assert report.passed, report
    assert report.to_json()["profile"]["conventions"]["overflow"] == {
        "program": {name: "saturates"}
    }
    assert not gl.check(casting(name, lambda x: x > 0), ops=["cast"], dtypes=["float32"]).passed


def test_one_value_for_overflow_still_means_one_format():
    profile = parse_profile('gradlaw = 1\n[conventions.overflow]\nprogram = "saturates"\n', "old")
    assert profile.saturating == {gl.float8_e4m3fn}


@pytest.mark.slow
def test_a_device_that_asserts_is_restarted(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ZOO.parent))
    report = checked("py:zoo.devices:Asserting", ["take", "add"])
    assert report.passed, report


def test_in_this_process_it_is_an_error_and_no_violation():
    with pytest.raises(gl.BadRequest, match="py:MODULE:NAME"):
        checked(Asserting(), ["take"])


def raising(error, when):
    def add(a, b):
        if when(np.asarray(a)) or when(np.asarray(b)):
            raise error
        return a + b

    return gl.Adapter("raising", dtypes=["float32", "float16"], ops={"add": add})


@pytest.mark.parametrize(
    "error",
    [
        MemoryError(),
        RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB"),
        RuntimeError("RESOURCE_EXHAUSTED: while trying to allocate 1024 bytes"),
    ],
)
def test_running_out_of_memory_is_no_violation_and_no_pass(error):
    report = checked(raising(error, lambda x: x.size > 2000), ["add"])
    assert report.passed and "cases for which its memory ran out: add" in str(report)
    assert not checked(raising(error, lambda x: True), ["add"]).passed


@pytest.mark.parametrize(
    "said", ["wasm trap: out of bounds memory access", "ptxas: failed to allocate registers"]
)
def test_a_fault_that_sounds_like_it_is_a_violation(said):
    backend = raising(RuntimeError(said), lambda x: x.size > 2000)
    assert "violation" in str(checked(backend, ["add"], laws="op.sizes", fail_fast=True))


GREEDY = """
import os, sys, gradlaw
print("failed to allocate 4 GB, and will try less", file=sys.stderr)
full = []
def neg(x):
    if x.size == 2:
        os._exit(3)
    if x.size == 3:
        sys.exit("terminate called after throwing std::bad_alloc")
    full.extend([x] * (x.size == 4))
    if full:
        raise RuntimeError("CUDA out of memory")
    return -x
backend = gradlaw.Adapter("greedy", dtypes=["float32"], ops={"neg": neg})
"""


def negated(backend, size):
    x = Words.of_numbers(gl.float32, (size,), [1] * size)
    return type(reply_of(backend, Program({"x": x}, (Step.of("y", Neg(), ("x",)),), ("y",))))


@pytest.fixture
def greedy():
    Path("greedy.py").write_text(GREEDY)
    with load("py:greedy:backend") as backend:
        yield backend


def test_a_crash_is_excused_only_by_what_was_said_of_its_own_case(greedy):
    assert [negated(greedy, size) for size in (2, 3)] == [BackendFailure, NotOffered]


def test_a_device_whose_memory_stays_full_is_restarted(greedy):
    assert [negated(greedy, size) for size in (1, 4, 1)] == [Outputs, NotOffered, Outputs]


def test_a_format_that_the_device_lacks_is_unsupported():
    error = TypeError(
        "Trying to convert Half to the MPS backend but it does not have support for that dtype."
    )
    report = checked(raising(error, lambda x: x.itemsize == 2), ["add"], dtypes=())
    verdicts = {x["verdict"] for x in report.to_json()["results"] if x["dtype"] == "float16"}
    assert report.passed and verdicts == {"unsupported"}
    assert set(formats_on("mps")) == {"float32", "bfloat16", "float16", "bool", "int32", "int64"}


def test_a_child_does_not_take_the_whole_gpu(monkeypatch):
    monkeypatch.delenv("XLA_PYTHON_CLIENT_PREALLOCATE", raising=False)
    Path("mine.py").write_text(
        "import os, gradlaw\nname = os.environ['XLA_PYTHON_CLIENT_PREALLOCATE']\n"
        "backend = gradlaw.Adapter(name, dtypes=['float32'], ops={})"
    )
    with load("py:mine:backend") as backend:
        assert backend.greeting.name == "false"


def test_an_array_on_a_device_is_copied_to_the_cpu(monkeypatch):
    class OnADevice:
        def __init__(self, x, copy=None):
            self.x = getattr(x, "x", x)

        def __dlpack__(self, *, dl_device=None, **options):
            if dl_device != (1, 0):
                raise BufferError("the array is not on the CPU")
            return self.x.copy().__dlpack__(**options)

    library = SimpleNamespace(asarray=OnADevice, permute_dims=None, astype=None)
    monkeypatch.setattr("gradlaw.backends.libraries.array_api.import_module", lambda _: library)
    assert gl.adapter("array-api:device").greeting.dtypes == (gl.float64, gl.float32)
