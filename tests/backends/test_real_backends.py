"""The adapters, on the real libraries at their pinned versions."""

import shutil
from functools import partial

import jax
import jax.numpy as jnp
import pytest
import torch

import gradlaw as gl
from gradlaw.backends.base import ask
from gradlaw.laws.generators import palettes
from gradlaw.laws.generators.calls import call
from gradlaw.laws.generators.fixed_calls import standard_calls
from gradlaw.laws.generators.sketch import one_call
from gradlaw.laws.generators.sources import FixedSource
from gradlaw.spec.families import FORWARD_OPS
from row_calls import program_of

pytestmark = pytest.mark.slow

# Each is judged as another op is, so a check of a whole library can leave it out.
TWINS = [
    "not_equal",
    "less",
    "greater",
    "greater_equal",
    "isinf",
    "logical_or",
    "logical_not",
    "triu",
    "ceil",
    "trunc",
    "cos",
    "exp2",
    "log2",
    "erfc",
    "min_along",
    "argmin_along",
    "argsort",
    "take_along",
    "conv1d",
]


def results(backend, **options):
    report = gl.check(backend, **{"budget": "quick", "dtypes": ["float32"], **options})
    return report.to_json()["results"]


def blamed(found):
    return {op for result in found if "failure" in result for op in result["failure"]["ops"]}


def judged(found):
    return {result["op"] for result in found if result["verdict"] in ("exact", "allowed")}


def test_torch_is_blamed_only_for_its_known_faults():
    ops = [op for op in FORWARD_OPS if op != "fma" and op not in TWINS]
    found = results("torch", ops=ops)
    always = {"sum_to_size", "logaddexp", "clamp", "group_norm"}
    by_processor_or_draw = {"conv2d", "conv_transpose2d", "gelu", "log1p", "remainder", "attention"}
    assert always <= blamed(found) <= always | by_processor_or_draw
    assert judged(found) - {"program", "take_along"} == set(ops)


def test_whether_torchs_sqrt_is_correctly_rounded_is_found():
    x = torch.arange(1, 5000, dtype=torch.float32)
    rounds_correctly = gl.tensor(x.sqrt()).words == gl.sqrt(gl.tensor(x)).words
    found = results("torch", ops=["sqrt"], laws=["op.value"], exact=True)
    assert blamed(found) == (set() if rounds_correctly else {"sqrt"})


def test_jax_loses_nan_from_4096_elements():
    (result,) = results("jax", ops=["max_along"], laws=["op.sizes"])
    assert result["failure"]["passes_at"] == 4095
    assert result["counterexample"]["expect"]["outputs"]["y"]["data"] == ["nan"]


@pytest.mark.parametrize("backend", ["jax", "jax:jit"])
def test_jax_is_not_alarmed_by_its_own_conventions(backend):
    ops = ["div", "maximum", "tanh", "sum_along", "softmax"]
    found = results(backend, ops=ops, laws=["op.value", "op.gradient", "op.second_derivative"])
    assert (blamed(found), judged(found)) == (set(), set(ops))


@pytest.mark.parametrize("backend", ["numpy", "array-api:array_api_strict"])
def test_a_library_with_no_autodiff_is_checked_on_the_rest(backend):
    found = results(backend, ops=[op for op in FORWARD_OPS if op not in TWINS])
    assert blamed(found) == set()
    assert {"add", "matmul", "sum_to_size", "unfold"} <= judged(found)
    assert {r["verdict"] for r in found if r["law"] == "op.gradient"} == {"unsupported"}


def test_tinygrad_folds_times_zero(monkeypatch):
    monkeypatch.setenv("DEV", "PYTHON")  # its CPU device needs clang
    found = results("tinygrad", ops=["mul"], laws=["literal.leaf", "op.gradient"])
    assert {r["law"]: r["verdict"] == "violation" for r in found} == {
        "literal.leaf": True,
        "op.gradient": False,
    }


@pytest.mark.skipif(not shutil.which("g++"), reason="torch.compile needs a C++ compiler")
def test_compiled_torch_gives_values_and_gradients():
    found = results(gl.adapter("torch:compile"), ops=["neg"], laws=["op.gradient"], profile="spec")
    assert [result["verdict"] for result in found] == ["exact"]


def test_dynamo_traces_every_row(monkeypatch):
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="eager"))
    compiled, eager = gl.adapter("torch:compile"), gl.adapter("torch")
    declined = call("avg_pool", (1, 0, 2, 2), size=1, stride=1)
    calls = (declined, *(standard_calls(op, [gl.float64])[0] for op in FORWARD_OPS))
    programs = [one_call(x, gl.float32, FixedSource(), [palettes.positive], None) for x in calls]
    others = (
        "sub(-2, i(4))",
        "clamp(0.5, x(9), 1)",
        "batch_norm(x(4, 3), bias=x(3), training=True)",
    )
    for program in (*programs, *map(program_of, others)):
        assert ask(compiled, program) == ask(eager, program), program


def test_a_device_that_is_not_there_is_a_bad_request():
    with pytest.raises(gl.BadRequest, match="cannot use the device 'nowhere'"):
        gl.check("torch:nowhere")


def test_one_op_of_an_adapter_can_be_replaced():
    def unstable(x, axis):
        return x.exp() / x.exp().sum(axis, keepdim=True)

    library = gl.adapter("torch")
    assert blamed(results(library.replace(softmax=unstable), ops=["softmax"])) == {"softmax"}
    assert blamed(results(library, ops=["softmax"])) == set()


def test_a_fused_scaling_that_gives_nan_is_found_in_jax():
    (result,) = results("jax:jit", ops=["softmax"], laws=["logits.scaled"])
    # A processor with no fused multiply-add has nothing to find.
    assert result["verdict"] != "violation" or "gross" in result["failure"]["message"]
    is_nan = jax.jit(lambda x: jnp.isnan(jax.nn.softmax(x * 0.3)).any())(jnp.float32([1e10, 0]))
    assert (result["verdict"] == "violation") == bool(is_nan)


@pytest.mark.parametrize(
    ("backend", "switch"),
    [("torch:compile", "TORCHDYNAMO_DISABLE"), ("jax:jit", "JAX_DISABLE_JIT")],
)
def test_a_compiler_that_is_switched_off_is_not_checked(backend, switch, monkeypatch):
    monkeypatch.setenv(switch, "1")
    with pytest.raises(gl.BadRequest, match=switch):
        results(backend, ops=["neg"])


def test_a_format_that_a_namespace_narrows_is_not_listed(monkeypatch):
    monkeypatch.delenv("JAX_ENABLE_X64", raising=False)
    report = gl.check("array-api:jax.numpy", ops="neg", laws="op.value", budget="quick")
    assert report.passed and {x["dtype"] for x in report.to_json()["results"]} == {"float32"}
