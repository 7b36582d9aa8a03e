"""Integers, bools and optional operands, in cases and on the wire."""

import io
import json
from pathlib import Path

import numpy as np
import pytest

import gradlaw as gl
from commands import case, gradlaw, tensor
from gradlaw.backends.base import Greeting
from gradlaw.backends.loader import load
from gradlaw.backends.server import serve
from gradlaw.backends.wire import PROTOCOL
from gradlaw.files.cases import read_case
from gradlaw.spec.errors import BadCase

ENDS = [2**63 - 1, -(2**63), 2**53 + 1]
MASK, FLOATS = tensor([True, False], dtype="bool"), tensor([1, 2])


def program(inputs, *steps):
    fields = ("out", "op", "args", "params")
    listed = [dict(zip(fields, step, strict=False)) for step in steps]
    return {"gradlaw": 1, "inputs": inputs, "steps": listed, "outputs": [steps[-1][0]]}


def run(document, *options):
    Path("case.json").write_text(json.dumps(document))
    return gradlaw("run", "case.json", *options)


def plus(x, literal):
    return case("add", x, ["x", {"literal": literal}])


@pytest.mark.parametrize(
    ("document", "data"),
    [
        (plus(tensor(ENDS, dtype="int64"), 0), json.dumps(ENDS)),
        (plus(tensor([2**31 - 1, 2.0, -0.0], dtype="i32"), 1), "[-2147483648, 3, 1]"),
        (plus(tensor([1], dtype="int64"), 2**62), f"[{2**62 + 1}]"),
        (case("equal", MASK, ["x", {"literal": False}]), "[false, true]"),
        (case("less", tensor([[1], [3]], [2, 1]), ["x", {"literal": 2}]), "[true, false]"),
        (case("logical_not", tensor(True, [], "bool")), "[false]"),
        (case("logical_not", tensor([], [0], "bool")), "[]"),
        (case("clamp", args=["x", None, {"literal": 1}]), '["0x3f800000", "0x3f800000"]'),
        (case("clamp", args=["x", {"literal": 2}, None]), '["0x40000000", "0x40000000"]'),
    ],
)
def test_what_run_prints(document, data, on):
    done = run(document, "--backend", on)
    assert (done.returncode, done.stdout.partition('"data": ')[2]) == (0, data + "}}}\n")


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (case(x=tensor([0, 2**63], dtype="int64")), f"data[1]: {2**63} is outside int64"),
        (case(x=tensor([-(2**31) - 1], dtype="int32")), "outside int32: -2147483648 to 2147483647"),
        (case(x=tensor([1.5], dtype="int32")), "1.5 is not an int32"),
        (case(x=tensor([float("nan")], dtype="int32")), "nan is not an int32"),
        (case(x=tensor([True], dtype="int32")), "True is not an int32"),
        (case(x=tensor(["7"], dtype="int64")), "with no quotes"),
        (case(x=tensor([2.0**53], dtype="int64")), "may have been rounded"),
        (case(x=tensor([1], dtype="bool")), "1 is not a bool: write true or false"),
        (plus(tensor([1], dtype="int64"), 2**53 + 1), "give it as an input of int64"),
        (plus(FLOATS, True), "True is not an element"),
        (case("add", args=["x", None]), "null can only stand for an optional operand"),
        (case("clamp", args=["x", None, "x", "x"]), "clamp takes 1 to 3 operands"),
        (case("rms_norm", eps=0, weight="x"), "weight is an operand of rms_norm"),
        (case("attention", args="xxx", causal=1), "parameter causal: 1 is neither true nor false"),
        (
            program(
                {"x": FLOATS},
                ("i", "argsort", ["x"], {"axis": 0}),
                ("y", "sub", [{"literal": 2**53 + 1}, "i"]),
            ),
            "steps[1].args: a literal is a float64",
        ),
    ],
)
def test_nothing_is_rounded_or_guessed(document, message):
    done = run(document)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


@pytest.mark.parametrize(
    ("document", "error"),
    [
        (plus(tensor([1], dtype="int32"), 0.5), "FormatMismatch"),
        (case("where", args="xxx"), "FormatMismatch"),
        (case("grad", tensor([1], dtype="int32"), "xxx"), "NotDifferentiable"),
        (case("take", tensor([2, 0], dtype="int32"), "xx", axis=0), "BadIndex"),
        (
            program(
                {"x": FLOATS},
                ("i", "cast", ["x"], {"dtype": "int64"}),
                ("y", "take", ["x", "i"], {"axis": 0}),
            ),
            "BadIndex",
        ),
    ],
)
def test_a_refusal_has_its_name(document, error, on):
    done = run(document, "--backend", on)
    assert (done.returncode, json.loads(done.stdout)["error"]) == (1, error)
    assert run(document | {"expect": {"error": error}}, "--backend", on).returncode == 0


@pytest.mark.parametrize(
    "step",
    [
        ("y", "layer_norm", ["x", None, "x"], {"eps": 0.5}),
        ("y", "attention", ["x", "x", "x", "m"], {"causal": True, "scale": None}),
        ("y", "gelu", ["x"], {"approximate": "tanh"}),
        ("y", "cross_entropy", ["x", "i"], {"targets": [], "ignore_index": -100}),
        ("y", "conv_transpose2d", ["x", "x"], {"stride": [1, 2]}),
    ],
)
def test_a_case_is_written_as_it_was_read(step):
    inputs = {"x": FLOATS, "m": MASK, "i": tensor(ENDS, dtype="int64")}
    written = json.loads(json.dumps(read_case(program(inputs, step)).to_json()))
    assert written["steps"][0]["args"] == step[2]
    assert step[3].items() <= written["steps"][0]["params"].items()
    assert json.dumps(written["inputs"]["m"]) == json.dumps(MASK)
    assert read_case(written) == read_case(program(inputs, step))


def test_an_integer_that_is_one_off_is_a_violation():
    expect = {"outputs": {"y": tensor([2**53], dtype="int64")}}
    done = run(case("detach", tensor([2**53 + 1], dtype="int64"), expect=expect))
    assert done.returncode == 1
    assert f"expected  {2**53}\n  got       {2**53 + 1}\n" in done.stdout


def test_serve_speaks_of_kinds_in_jsons_own_terms():
    lines = [plus(tensor(ENDS, dtype="int64"), 0), case("logical_not", MASK)]
    replies = io.BytesIO()
    serve(load("fast"), io.BytesIO("\n".join(map(json.dumps, lines)).encode()), replies)
    greeting, integers, bools = replies.getvalue().decode().splitlines()
    assert json.loads(greeting)["dtypes"][-3:] == ["bool", "int32", "int64"]
    assert "conv2d.groups" in json.loads(greeting)["extras"]
    assert json.dumps(ENDS) in integers
    assert "[false, true]" in bools


def test_on_a_pipe_a_bool_may_be_0_or_1():
    assert PROTOCOL.read(tensor([1, 0], dtype="bool")) == PROTOCOL.read(MASK)
    for data, dtype in [([2], "bool"), ([True], "int32"), ([2**31], "int32"), ([2**64], "int64")]:
        with pytest.raises(BadCase, match=dtype):
            PROTOCOL.read(tensor(data, dtype=dtype))


@pytest.mark.parametrize(
    ("document", "lacking"),
    [
        (case("add", tensor([1], dtype="int32"), "xx"), "int32"),
        (case("cast", dtype="int64"), "int64"),
        (case("argsort", axis=0), "int64"),
        (case("where", MASK, ["x", {"literal": 1}, {"literal": 0}]), "float64"),
        (case("rms_norm", args="xx", eps=0), "rms_norm.weight"),
    ],
)
def test_a_backend_is_sent_only_what_it_lists(document, lacking):
    ops = ["add", "cast", "argsort", "where", "rms_norm"]
    listed = {"gradlaw": 1, "name": "b", "dtypes": ["float32", "bool"], "ops": ops}
    needs = read_case(document).program
    assert Greeting.read(listed).lacks(needs).reason.endswith(f"list {lacking}")
    field = "extras" if "." in lacking else "dtypes"
    assert not Greeting.read(listed | {field: [*listed.get(field, ()), lacking]}).lacks(needs)


def test_run_from_python_keeps_the_kind():
    (y,) = gl.run("fast", plus(tensor(ENDS, dtype="int64"), 0)).values()
    assert (y.dtype, y.tolist()) == (np.int64, ENDS)
