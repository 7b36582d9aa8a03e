"""Forward mode in other libraries: wrong rules are caught, and missing ones are not offered."""

import numpy as np
import pytest

import gradlaw as gl

LAWS = ["op.tangent", "op.tangent_of_gradient", "tangent.adjoint"]


def verdicts(backend, ops, dtypes="float32"):
    report = gl.check(backend, ops=ops, laws=LAWS, dtypes=dtypes, budget="quick")
    return report, {(x["law"], x["op"]): x["verdict"] for x in report.to_json()["results"]}


def in_torch(forward, backward, tangent=None):
    import torch

    class Function(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            context.save_for_forward(x)
            return forward(x)

        @staticmethod
        def backward(context, g):
            return backward(*context.saved_tensors, g)

    if tangent:
        Function.jvp = staticmethod(lambda context, t: tangent(*context.saved_tensors, t))
    return lambda x: Function.apply(x)


def of_sin(x, g):
    return g * x.cos()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["torch", "jax", "mlx"])
def test_a_library_passes(name):
    report, found = verdicts(gl.adapter(name), ["div", "maximum", "softmax", "prod_along"])
    assert report.passed, report
    lacking = [key for key, verdict in found.items() if verdict not in ("exact", "allowed")]
    assert len(found) == 12 and lacking == [("op.tangent_of_gradient", "prod_along")] * (
        name == "mlx"
    )


@pytest.mark.parametrize(("dtype", "gain"), [("float32", 1.0001), ("bfloat16", 1.1)])
def test_a_wrong_forward_rule_is_a_violation(dtype, gain):
    sin = in_torch(lambda x: x.sin(), of_sin, lambda x, t: of_sin(x, t) * gain)
    report, _ = verdicts(gl.adapter("torch").replace(sin=sin), "sin", dtype)
    (finding,) = report.to_json()["findings"]
    assert finding["known_as"][0].startswith(f"sin.{dtype}.tangent:value")
    assert finding["smallest"]["counterexample"]["inputs"]["x"]["shape"] == []


def test_a_missing_forward_rule_is_unsupported():
    import jax

    sin = jax.custom_vjp(jax.numpy.sin)
    sin.defvjp(lambda x: (sin(x), x), lambda x, g: (g * jax.numpy.cos(x),))
    for name, kernel in [("jax", lambda x: sin(x)), ("torch", in_torch(lambda x: x.sin(), of_sin))]:
        _, found = verdicts(gl.adapter(name).replace(sin=kernel), "sin")
        assert found["op.tangent", "sin"] == "unsupported"


def test_modes_that_give_a_tie_to_different_winners_are_not_adjoint():
    def jvp(function, primals, tangents):
        flipped = [gl.flip(x, -1) for x in (*primals, *tangents)]
        return gl.jvp(function, flipped[:1], flipped[1:])

    def max_along(x, axis):
        if axis not in (-1, x.ndim - 1):
            raise NotImplementedError
        return gl.max_along(x, axis)

    options = {"ops": {"max_along": max_along}, "from_numpy": gl.tensor, "vjp": gl.vjp}
    for rule, verdict in [(gl.jvp, "exact"), (jvp, "violation")]:
        _, found = verdicts(gl.Adapter("b", dtypes=["float32"], jvp=rule, **options), "max_along")
        assert found["tangent.adjoint", "max_along"] == verdict


@pytest.mark.slow
def test_the_snippet_of_a_tangent_fails_in_its_own_library():
    report = gl.check("torch", ops="layer_norm", laws="op.tangent", dtypes="float16", seed=1)
    (finding,) = report.to_json()["findings"]
    assert "gradlaw" not in finding["snippet"]
    with pytest.raises(AssertionError, match="is nan"):
        exec(finding["snippet"], {})


def test_a_jvp_that_returns_no_pair_is_named():
    backend = gl.Adapter("b", dtypes=["float32"], ops={"neg": np.negative}, jvp=lambda *_: None)
    assert "jvp must return a pair" in str(verdicts(backend, "neg")[0])


def test_the_report_tells_which_mode_was_judged():
    def declining(*_):
        raise NotImplementedError

    def report(**modes):
        options = {"dtypes": ["float32"], "ops": {"neg": gl.neg}, "from_numpy": gl.tensor}
        laws = ["op.value", "op.[gt]*ent"]
        return gl.check(gl.Adapter("b", **options, **modes), ops="neg", laws=laws, budget="quick")

    forward = report(jvp=gl.jvp, vjp=declining)
    assert "values, and no gradient" in str(forward) and "gradients in float32: neg" in str(forward)
    assert "tangents in float32: neg" in str(report(jvp=declining, vjp=gl.vjp))
