"""What the author of a backend is told when it raises, hangs or is put together wrongly."""

import inspect
import os
from pathlib import Path

import numpy as np
import pytest

import gradlaw as gl
from commands import case, python_backend, tensor
from gradlaw.backends import child
from gradlaw.backends.base import BackendFailure, ask
from gradlaw.backends.loader import load
from gradlaw.files.cases import read_case
from gradlaw.gate.answers import Answer
from gradlaw.spec.cases import Refused

NEG = read_case(case()).program
GRADIENT = NEG.with_gradients("y", "g", NEG.inputs["x"], {"dx": "x"})

MINE = """\
import os, time, gradlaw

def neg(x):
    print("compiling", x.size, "in", os.getpid(), end="")
    if x.size == 2:
        raise RuntimeError("compile failed:\\nkernel.c:12: unknown type")
    time.sleep(60 * (x.size == 4))
    return None if x.size == 3 else -x

backend = gradlaw.Adapter("mine", dtypes=["float32"], ops={"neg": neg})
"""
REFUSES = """\
import json, sys
print(json.dumps({"gradlaw": 1, "name": "b", "dtypes": ["float32"], "ops": ["neg"]}), flush=True)
for number, line in enumerate(sys.stdin):
    print("chatter\\n" * 9999 * (number % 2) + f"case {number}", file=sys.stderr, flush=True)
    print(json.dumps({"error": "No"}), flush=True)
"""


def adapter(ops=None, **options):
    return gl.Adapter("mine", dtypes=["float32"], ops=ops or {"neg": np.negative}, **options)


def raising(error):
    def neg(x):
        raise error

    return adapter({"neg": neg})


@pytest.mark.slow
def test_a_python_backend_in_its_own_process():
    Path("mine.py").write_text(MINE)
    one, two, three, four = (read_case(case(x=tensor([1] * n))).program for n in (1, 2, 3, 4))
    with load("py:mine:backend") as backend:
        ask(backend, one)
        refused = ask(backend, two)
        said = "compile failed:\nkernel.c:12: unknown type\nRaised at mine.py:6, in neg."
        assert (refused.error, refused.message) == ("RuntimeError", said)
        assert refused.stderr.startswith("compiling 2 in ")
        with pytest.raises(BackendFailure, match="returned None") as failed:
            ask(backend, three)
        assert failed.value.stderr == refused.stderr.replace("2", "3", 1)
        assert ask(backend, two).stderr == refused.stderr  # from the same process
        backend.timeout = 0.2
        with pytest.raises(BackendFailure, match=r"hung.*--timeout.*has not returned") as failed:
            ask(backend, four)
        assert "flush" not in failed.value.cause
        assert "\0" not in failed.value.stderr


def test_a_refusal_comes_with_the_output_of_its_own_case():
    Path("refuses.py").write_text(REFUSES)
    with load(python_backend("refuses.py")) as backend:
        for number in range(40):
            assert ask(backend, NEG).stderr == "chatter\n" * 11 * (number % 2) + f"case {number}"


@pytest.mark.parametrize("count", range(5))
def test_the_marks_between_cases_are_never_shown(count):
    marks = b"".join(child._MARK % number for number in range(100, 110))
    assert child._last_lines(marks[count:] + b"12 errors" + marks) == "12 errors"


def test_a_backend_leaves_no_file_open():
    Path("refuses.py").write_text(REFUSES)
    before = os.listdir("/dev/fd") if os.name == "posix" else None
    with load(python_backend("refuses.py")) as backend:
        threads = backend._child._threads
    with pytest.raises(gl.BadRequest):
        load("cmd:./absent")
    for thread in threads:
        thread.join()
    assert before is None or set(os.listdir("/dev/fd")) <= set(before)


def test_the_line_is_the_adapters_and_not_its_librarys():
    def neg(x):
        return np.stack([x, x[:1]])

    line = inspect.getsourcelines(neg)[1] + 1
    through_vjp = adapter({"neg": neg}, vjp=lambda function, x: (function(x), None))
    assert ask(through_vjp, GRADIENT).message.endswith(f"test_mistakes.py:{line}, in neg.")
    assert (
        "Raised at" not in ask(gl.adapter("numpy"), read_case(case("flip", axis=3)).program).message
    )


@pytest.mark.parametrize("middle", ["line\n" * 10**5, "x" * 10**6], ids=["lines", "one line"])
def test_a_long_message_keeps_its_start_and_its_end(middle):
    message = ask(raising(ValueError(f"first {middle} last")), NEG).message
    assert message.startswith("first")
    assert " last\nRaised at " in message
    assert len(message) < 4500
    assert message.count("\n") <= 40


def test_the_wording_of_a_refusal_is_in_no_digest():
    replies = [ask(raising(ValueError("one\ntwo")), NEG), Refused("Other", "", "output")]
    assert len({Answer(NEG, reply).digest for reply in replies}) == 1


@pytest.mark.parametrize(
    ("backend", "said"),
    [
        (adapter(vjp=lambda f, x: (f(x), np.negative)), r"tuple of one gradient.*one ndarray"),
        (adapter(vjp=lambda f, x: (f(x), lambda g: ())), "returned a tuple of 0"),
        (adapter(vjp=lambda f, x: (f(x), lambda g: (None,))), "pullback returned None"),
        (adapter(vjp=lambda f, x: lambda g: (-g,)), r"a pair \(result, pullback\)"),
        (adapter(vjp=lambda f, x: (lambda g: (-g,), f(x))), r"a pair \(result, pullback\)"),
        (adapter({"neg": np.negative, "grad": lambda y, x: x}), r"with \(y, cotangent, x\)"),
        (adapter({"neg": lambda x: None, "grad": print}), r'ops\["neg"\] returned None'),
        (adapter(vjp=print, track=lambda x: None), "track returned None"),
        (adapter(vjp=print, from_numpy=lambda x: None), "from_numpy returned None"),
        (adapter({"neg": lambda x: "y", "grad": lambda *x: x[1]}), "y is not an array of a"),
    ],
)
def test_a_mistake_is_named(backend, said):
    with pytest.raises(BackendFailure, match=said):
        ask(backend, GRADIENT)


def test_a_wrong_signature_is_no_refusal_but_a_kernels_own_type_error_is():
    refused = read_case(case("sum_along", axis=3)).program
    with pytest.raises(BackendFailure, match=r"takes \(x, dim\), and is called with \(x, axis=..."):
        ask(adapter({"sum_along": lambda x, dim: x.sum(dim)}), refused)
    assert ask(raising(TypeError("no")), NEG).error == "TypeError"


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"dtypes": "float32"}, "dtypes must be a list"),
        ({"dtypes": gl.float32}, "dtypes must be a list"),
        ({"ops": ["neg"]}, "ops must map"),
        ({"ops": {"neg": "np.negative"}}, r'ops\["neg"\] must be a function'),
        ({"vjp": True}, "vjp must be a function"),
        ({"to_numpy": None}, "to_numpy must be a function"),
    ],
)
def test_an_adapter_that_cannot_work_is_refused_at_once(given, said):
    with pytest.raises(gl.BadRequest, match=said):
        gl.Adapter("mine", **{"dtypes": ["float32"], "ops": {}} | given)


def test_run_gives_arrays_and_tells_a_refusal_from_what_is_not_offered():
    assert gl.run("fast", case())["y"].tolist() == [-1, -2]
    with pytest.raises(gl.BackendRefused, match="BadAxis"):
        gl.run("fast", case("flip", axis=3))
    with pytest.raises(gl.BadRequest, match="does not list abs"):
        gl.run(adapter(), case("abs"))
    with pytest.raises(gl.BadRequest, match="neither a backend's name"):
        gl.run(np.negative, case())
    with pytest.raises(gl.TooLarge):
        gl.run(adapter(), case("broadcast_to", shape=[2**40, 2]))


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda: gl.Adapter(np, dtypes=["float32"], ops={}), "name must be a string"),
        (lambda: gl.Adapter("a", dtypes=["float32"], ops={}, tf32=True), "tf32 must list"),
        (lambda: gl.check(np), "neither a backend's name nor"),
        (lambda: gl.check("fast", ops=gl.neg), "ops must be a name"),
        (lambda: gl.check("fast", ops=[gl.neg]), "ops must be a name"),
        (lambda: gl.check("fast", ops="neg", seed="1"), "seed must be an int"),
    ],
)
def test_an_argument_of_the_wrong_type_is_named(call, said):
    with pytest.raises(gl.BadRequest, match=said):
        call()
