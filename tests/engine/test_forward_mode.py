"""`jvp`, Jacobians, trees of parameters and custom rules."""

from collections import namedtuple

import numpy as np
import pytest

import gradlaw as gl
from gradlaw.spec.declaration import OPS, Primitive
from gradlaw.spec.program import rule_for
from gradlaw.spec.tangents import _RULES

both = pytest.mark.parametrize("on", ["fast", "reference"])


def slope(f):
    return lambda x: gl.jvp(f, (x,), (1,))[1]


def test_every_primitive_that_passes_a_gradient_has_a_forward_rule():
    passing = [
        op
        for op in OPS.values()
        if issubclass(op, Primitive) and len(op.constants) < (op.arity or 1)
    ]
    assert len(passing) > 40 and all(rule_for(object.__new__(op), _RULES) for op in passing)


@both
@pytest.mark.parametrize("modes", [*np.ndindex(2, 2, 2)], ids=str)
def test_the_modes_nest_in_any_order(on, modes):
    def f(x):
        return x**4 + gl.silu(x * 0)

    for mode in modes:
        f = (slope, gl.grad)[mode](f)
    assert f(gl.tensor(2, on=on)).item() == 48


def test_an_inner_derivative_is_not_confused_with_an_outer_one():
    assert slope(lambda x: x * slope(lambda y: x + y)(1))(1).item() == 1
    assert slope(lambda x: x * slope(lambda y: x * y)(1))(3).item() == 6


@both
def test_the_winners_tangent_keeps_its_word(on):
    a, b = gl.tensor([1, 2, 0.0], on=on), gl.tensor([1, 3, -0.0], on=on)
    tangents = [-0.0, np.nan, 5], [np.inf, -0.0, 7]
    assert str(gl.jvp(gl.maximum, (a, b), tangents)[1].tolist()) == "[-0.0, -0.0, 5.0]"
    assert str(gl.jvp(gl.minimum, (a, b), tangents)[1].tolist()) == "[-0.0, nan, 5.0]"


@both
def test_a_matrix_unit_has_a_tangent_in_float32(on):
    a, b = gl.tensor([[1, 2]], gl.float16, on=on), gl.tensor([[3], [4]], gl.float16)
    given = (a, b, gl.zeros((1, 1), gl.float32))
    _, t = gl.jvp(lambda *x: gl.mma(*x, unit="h100"), given, ([[1, 0]], [[0], [10]], [[100]]))
    assert (t.dtype, t.item()) == (gl.float32, 123)


def test_a_large_composite_has_the_words_of_a_small_one():
    x = gl.tensor(np.random.default_rng(0).normal(size=(300, 300)), gl.float32)
    whole, row = (gl.jvp(lambda x: gl.softmax(x, -1), (y,), (y,))[1] for y in (x, x[7]))
    assert whole[7].words == row.words


@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_jacobians_and_hessians_agree_with_jax(mode):
    import jax

    x = np.arange(6.0).reshape(2, 3) / 4
    with jax.enable_x64(True):
        owed = jax.jacobian(lambda x: jax.nn.softmax(x @ x.T)[0])(x)
        second = jax.hessian(lambda x: (jax.numpy.tanh(x) @ x[1]).sum())(x)
    found = gl.jacobian(lambda x: gl.softmax(x @ x.T, -1)[0], mode=mode)(x)
    np.testing.assert_allclose(found, owed, rtol=1e-12, strict=True)
    found = gl.hessian(lambda x: (gl.tanh(x) @ x[1]).sum(), mode=mode)(x)
    np.testing.assert_allclose(found, second, rtol=1e-12, strict=True)
    assert gl.jacobian(gl.exp, mode=mode)([]).shape == (0, 0)


def test_a_gradient_has_the_entries_of_its_parameters():
    pair = namedtuple("Pair", "w b")
    given = {"layers": [pair(gl.tensor([1, 2]), np.array([3.0]))], "scale": 2, "unused": [1, 1]}

    def loss(x, p):
        ((w, b),) = p.pop("layers")
        return ((w * x + b) * p["scale"]).sum()

    value, (of_p, of_x) = gl.value_and_grad(loss, argnums=(1, 0))(5, given)
    assert (value.item(), of_x.item(), of_p["scale"].item()) == (42, 6, 21)
    assert of_p["layers"][0].w.tolist() == [10, 10] and of_p["layers"][0].b.tolist() == [4]
    assert of_p["unused"].tolist() == [0, 0]
    f = gl.grad(lambda p: p["a"] * p["a"] * p["b"])
    _, moved = gl.jvp(f, ({"a": 3, "b": 5},), ({"b": 0, "a": 1},))
    assert {name: x.item() for name, x in moved.items()} == {"a": 10, "b": 6}


def test_a_named_tuple_of_numbers_is_several_parameters():
    gradient = gl.grad(lambda p: p.w * p.b)(namedtuple("Pair", "w b")(2, 3))
    assert (gradient.w.item(), gradient.b.item()) == (3, 2)


def test_a_second_result_is_passed_through():
    def f(x):
        return x * x, {"twice": 2 * x}

    (value, aux), gradient = gl.value_and_grad(f, has_aux=True)(3)
    assert (value.item(), float(aux["twice"]), gradient.item()) == (9, 6, 6)
    assert gl.grad(lambda x: gl.grad(f, has_aux=True)(x)[1]["twice"])(3).item() == 2


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda: gl.jvp(gl.exp, 1.0, 1.0), r"jvp\(f, \(x,\), \(v,\)\)"),
        (lambda: gl.jvp(gl.add, (1, 2), (1,)), "a tangent for each"),
        (lambda: gl.jvp(gl.exp, ([1, 2],), (1,)), "the tangent must have the shape"),
        (lambda: gl.jvp(gl.exp, (1,), (np.float32(1),)), "share one format"),
        (lambda: gl.jvp(lambda x: x > 0, (1,), (1,)), "bool has no gradient"),
        (lambda: gl.jvp(lambda p: p["a"], ({"a": 1},), ({"b": 1},)), "the entries"),
        (lambda: gl.grad(gl.exp, argnums=1)(1), "argnums is"),
        (lambda: gl.grad(gl.tensor(1)), r"gl.grad\(f\)\(x\)"),
        (lambda: gl.grad(lambda x: x.item())(1), "drop the gradient"),
        (lambda: gl.grad(lambda x: (x, x))(1), "has_aux=True"),
        (lambda: gl.grad(gl.exp, has_aux=True)(1), r"\(result, aux\)"),
        (lambda: gl.grad(gl.exp)(object()), "dicts, lists and tuples"),
        (lambda: gl.grad(gl.exp, 1.0), r"gl.grad\(f\)\(x\)"),
        (lambda: gl.jacobian(gl.exp, gl.ones(2)), r"gl.jacobian\(f\)\(x\)"),
        (lambda: gl.hessian(gl.exp, gl.ones(2)), r"gl.hessian\(f\)\(x\)"),
        (lambda: gl.jacobian(gl.exp, mode="fwd"), "unknown mode"),
        (lambda: gl.jacobian(gl.exp)(gl.zeros(2**15)), "past the limit"),
    ],
)
def test_a_wrong_call_is_named(call, said):
    with pytest.raises(gl.GradlawError, match=said):
        call()


def doubled(backward=lambda x, g: (10 * x * g,)):
    f = gl.custom_vjp(lambda x: x * x)
    f.defvjp(lambda x: (f(x), x), backward)
    return f


@both
def test_a_custom_rule_serves_both_modes_and_every_order(on):
    f, x = doubled(), gl.tensor(3, on=on)
    assert [each(x).item() for each in (f, gl.grad(f), slope(f))] == [9, 30, 30]
    for outer in (gl.grad, slope):
        for inner in (gl.grad, slope):
            assert outer(inner(lambda x: f(x) * x))(x).item() == 90  # (10x·x + f)' = 20x + 10x
    assert gl.grad(lambda x: f(x) + f(x) + x)(x).item() == 61


def test_a_rule_may_give_none_and_take_trees():
    f = gl.custom_vjp(lambda p, k, n: p["a"] * k * n)
    f.defvjp(lambda p, k, n: (f(p, k, n), n), lambda n, g: ({"a": g * n}, None, None))
    of_p, of_k = gl.grad(f, (0, 1))({"a": 2}, 3, 7)
    assert (of_p["a"].item(), of_k.item()) == (7, 0)


def test_a_rule_may_call_its_function_and_read_a_detached_tensor():
    def loss(w):
        constant = gl.detach(w)
        f = gl.custom_vjp(lambda x: x * constant)
        f.defvjp(lambda x: (f(x), None), lambda _, g: (f(g),))
        return f(w)

    assert gl.grad(loss)(3).item() == 3
    assert "y = 3.0" in str(gl.explain(gl.grad(loss), 3, order=0))


def test_a_rule_is_never_dropped_in_silence():
    def closing(w):
        f = gl.custom_vjp(lambda x: x * w)
        f.defvjp(lambda x: (f(x), None), lambda _, g: (g,))
        return f(w)

    for call, said in [
        (lambda: gl.grad(closing)(1), "is not among its arguments"),
        (lambda: slope(doubled(lambda x, g: (2 * x,)))(1), "linear in its cotangent"),
        (lambda: doubled()(x=1), "give x by position"),
        (lambda: gl.explain(doubled(), 1), "cannot hold the rule"),
        (lambda: gl.grad(gl.custom_vjp(gl.exp))(1), "defvjp"),
        (lambda: gl.grad(doubled(lambda x, g: g))(1), "a tuple of 1 gradient"),
        (lambda: gl.grad(doubled(lambda x, g: (g[None],)))(1), r"gave float64\[1\]"),
    ]:
        with pytest.raises(gl.BadCase, match=said):
            call()
    assert "y = 30.0" in str(gl.explain(gl.grad(doubled()), 3, order=0))
