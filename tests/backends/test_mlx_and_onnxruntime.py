"""What a default check must find in MLX and ONNX Runtime, and what it must not blame them for."""

import json
import shutil

import numpy as np
import pytest

import gradlaw as gl
from commands import gradlaw
from gradlaw.backends.base import ask
from gradlaw.engine.interpreter import answer
from gradlaw.fast.kernels import FAST
from gradlaw.files.cases import read_case
from gradlaw.laws.generators import palettes
from gradlaw.laws.generators.calls import call
from gradlaw.laws.generators.sketch import one_call
from gradlaw.laws.generators.sources import FixedSource
from gradlaw.spec.cases import NotOffered
from gradlaw.spec.families import PUBLIC_OPS

pytestmark = pytest.mark.slow


def findings(backend, op):
    report = gl.check(backend, ops=[op], laws=["op.value"], dtypes=["float32"])
    return report.to_json()["findings"]


def worst_word(finding):
    failure = finding["worst"]["failure"]
    return failure["actual"]["data"][failure["position"]]


def case(op, shape, data, **params):
    return {
        "gradlaw": 1,
        "inputs": {"x": {"dtype": "float32", "shape": shape, "data": data}},
        "steps": [{"out": "y", "op": op, "args": ["x"], "params": params}],
        "outputs": ["y"],
    }


@pytest.mark.parametrize(
    ("backend", "lacking"),
    [
        ("mlx", "dequantize_blocks erfc exp2 fma mma quantize_blocks"),
        (
            "onnxruntime",
            "dequantize_blocks erfc exp2 expm1 fma grad jvp log1p log2 logaddexp mma"
            " quantize_blocks remainder rsqrt running_statistics trunc variance_along",
        ),
    ],
)
def test_every_op_that_the_library_has_is_listed(backend, lacking):
    assert sorted(set(PUBLIC_OPS) - gl.adapter(backend).greeting.ops) == lacking.split()


@pytest.mark.parametrize("backend", ["mlx", "onnxruntime"])
def test_the_words_of_every_format_cross_unchanged(backend):
    adapter = gl.adapter(backend)
    assert {gl.float64, gl.float32, gl.bfloat16, gl.float16} <= {*adapter.greeting.dtypes}
    for dtype in adapter.greeting.dtypes:
        moved = call("permute", (21, 21), axes=(1, 0))
        program = one_call(moved, dtype, FixedSource(), [palettes.edges], None)
        assert ask(adapter, program) == answer(program, FAST)


@pytest.mark.parametrize(
    ("backend", "dtype", "declined"),
    [
        ("mlx", gl.float32, call("max_pool", (1, 1, 4, 4), size=2, stride=1, dilation=2)),
        ("onnxruntime", gl.float64, call("layer_norm", (3,), eps=1e-5)),
        ("onnxruntime", gl.bfloat16, call("sigmoid", (3,))),
        ("onnxruntime", gl.float8_e5m2, call("neg", (3,))),
        ("onnxruntime", gl.float16, call("scatter", (2,), axis=0, indices=(0, 0), extent=1)),
    ],
)
def test_what_a_library_lacks_is_not_offered(backend, dtype, declined):
    program = one_call(declined, dtype, FixedSource(), [palettes.ordinary], None)
    assert isinstance(ask(gl.adapter(backend), program), NotOffered)


def test_mlx_is_sent_no_index_that_it_would_write_outside_an_array():
    with pytest.raises(gl.BadRequest, match="undefined"):
        gl.run(gl.adapter("mlx"), case("scatter", [1], [1], axis=0, indices=[1], extent=1))


@pytest.mark.parametrize("backend", ["mlx", "onnxruntime"])
def test_the_adapter_itself_raises_no_alarm(backend):
    ops = ["broadcast_to", "flip", "pad"]
    laws = ["op.value", "op.refusals", *["op.gradient"] * (backend == "mlx")]
    assert gl.check(backend, ops=ops, laws=laws, dtypes=["float32"], budget="quick").passed


def test_mlx_overflows_early_in_exp():
    assert gl.run(gl.adapter("mlx"), case("exp", [], [88.1]))["y"] == np.inf
    assert worst_word(findings("mlx", "exp")[0]) == "0x7f800000"


@pytest.mark.skipif(not shutil.which("g++"), reason="mlx.nn's functions need a C++ compiler")
def test_mlx_crashes_on_a_log_softmax_of_one_class():
    only = ["--op", "log_softmax", "--law", "softmax.shift", "--dtype", "float32", "--jobs", 1]
    done = gradlaw("check", "mlx", *only, "--timeout", 10, "--json", "-")
    first = json.loads(done.stdout)["findings"][0]
    # It corrupts its heap, so that by chance it may hang instead.
    assert {"crash", "hang"} & {name.split(":")[1] for name in first["known_as"]}
    program = read_case(first["smallest"]["counterexample"]).program
    step = program.steps[-1]
    assert program.signatures[step.out].shape[step.params["axis"]] == 1


@pytest.mark.skipif(not shutil.which("g++"), reason="mlx.nn's functions need a C++ compiler")
def test_a_reply_of_mlx_does_not_depend_on_the_cases_before_it():
    adapter = gl.adapter("mlx")
    assert gl.run(adapter, case("log_softmax", [1], [1], axis=0))["y"] == 0
    with pytest.raises(gl.BackendRefused, match="size 0"):  # by the first one's trace it is [nan]
        gl.run(adapter, case("log_softmax", [0], [], axis=0))


@pytest.mark.parametrize("op", ["max_along", "max_pool"])
def test_onnxruntime_drops_nan(op):
    known_as = findings("onnxruntime", op)[0]["known_as"]
    assert any(name.startswith(f"{op}.float32.forward:lost-nan") for name in known_as)


def test_onnxruntime_gives_zero_for_a_small_sigmoid():
    assert gl.run(gl.adapter("onnxruntime"), case("sigmoid", [], [-18]))["y"] == 0
    assert worst_word(findings("onnxruntime", "sigmoid")[0]) == "0x00000000"


def test_onnxruntime_is_not_failed_for_the_specs_zero_in_a_sum_of_a_scalar():
    assert gl.check("onnxruntime", ops="sum", dtypes="float32", laws="op.value").passed
