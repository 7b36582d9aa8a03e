"""The tape, `vjp` and `grad`."""

import gc
import weakref

import numpy as np
import pytest

import gradlaw as gl
from gradlaw.engine.tensor import data_of

KEPT = [
    (gl.add, ""),
    (gl.sub, ""),
    (gl.mul, "ab"),
    (gl.div, "by"),
    (gl.pow, "aby"),
    (gl.maximum, "ab"),
    (gl.matmul, "ab"),
    (lambda a, b: gl.concat(a, b, axis=0), ""),
    (lambda a, _: gl.exp(a), "y"),
    (lambda a, _: gl.log(a), "a"),
    (lambda a, _: gl.max_along(a, 0), "a"),
    (lambda a, _: gl.sum_along(a, 0), ""),
    (lambda a, _: gl.broadcast_along(a, 0, 2), ""),
    (lambda a, _: gl.cast(a, gl.float16), ""),
]


@pytest.mark.parametrize(("op", "kept"), KEPT)
def test_the_tape_keeps_only_the_read_set(op, kept, on):
    references = {}

    def function(x):
        values = {"a": x + 1, "b": x + 2}
        values["y"] = op(*values.values())
        references.update({name: weakref.ref(data_of(value)) for name, value in values.items()})
        return gl.sum(values["y"])

    def alive():
        return "".join(name for name, reference in references.items() if reference() is not None)

    gc.disable()  # nothing may wait for the cycle collector
    try:
        result, pullback = gl.vjp(function, gl.tensor([[1, 2], [3, 4]], on=on))
        assert alive() == kept
        assert pullback(result)[0].shape == (2, 2)
        del pullback
        assert alive() == ""
    finally:
        gc.enable()


def test_a_chain_of_100_000_ops(on):
    def chain(x):
        y = x
        for _ in range(100_001):
            y = -y
        return y * x

    assert float(gl.grad(chain)(gl.tensor(5, on=on))) == -10


def test_any_order(on):
    function, values = (lambda x: x**5), []
    for _ in range(6):
        function = gl.grad(function)
        values.append(float(function(gl.tensor(2, on=on))))
    assert values == [80, 160, 240, 240, 120, 0]


def test_nested_gradients_do_not_confuse_their_perturbations(on):
    one, three = gl.tensor(1, on=on), gl.tensor(3, on=on)
    assert float(gl.grad(lambda x: x * gl.grad(lambda y: x + y)(one))(one)) == 1
    assert float(gl.grad(lambda x: x * gl.grad(lambda y: x + y)(x))(three)) == 1
    assert float(gl.grad(lambda x: x * gl.grad(lambda y: x * y)(x))(three)) == 6
    assert float(gl.grad(lambda x: x * gl.grad(lambda y: x)(x))(three)) == 0


def test_a_pullback_can_be_called_again_and_differentiated(on):
    _, pullback = gl.vjp(lambda x: x * x, gl.tensor([2, 3], on=on))
    assert [pullback([1, k])[0].tolist() for k in (1, 2, 1)] == [[4, 6], [4, 12], [4, 6]]
    assert gl.grad(lambda g: gl.sum(pullback(g)[0]))([0, 0]).tolist() == [4, 6]


def test_one_tensor_as_two_arguments_gets_two_gradients(on):
    x = gl.tensor(3, on=on)
    assert [float(g) for g in gl.vjp(lambda a, b: a * a - b, x, x)[1](1)] == [6, -1]


def test_a_tensor_that_outlives_its_tape_is_a_constant(on):
    leaked = []
    gl.grad(lambda x: leaked.append(x * x) or x)(gl.tensor(3, on=on))
    assert float(gl.grad(lambda x: x * leaked[0])(leaked[0])) == 9


def test_the_gradient_passes_through_a_change_of_format_and_implementation(on):
    def function(x):
        return gl.sum(gl.tensor(gl.tensor(x, gl.float16, on="reference"), on="fast") * 3)

    gradient = gl.grad(function)(gl.tensor([1, 2], on=on))
    assert (gradient.dtype, gradient.tolist()) == (gl.float64, [3, 3])


def test_grad_passes_further_arguments_on_as_constants(on):
    gradient = gl.grad(lambda x, w, *, scale: gl.sum(x * w) * scale)
    assert gradient(gl.tensor([1, 1], on=on), np.array([2.0, 3]), scale=2).tolist() == [4, 6]


def test_a_function_can_branch_on_a_value(on):
    gradient = gl.grad(lambda x: x * 2 if x else x * 3)
    assert [float(gradient(gl.tensor(x, on=on))) for x in (5, 0, -0.0)] == [2, 3, 3]


def test_misuse(on):
    x = gl.tensor([1, 2], on=on)
    with pytest.raises(gl.BadRank, match="sum it"):
        gl.grad(gl.exp)(x)
    for function in (lambda x: (x, x), lambda x: 1.0, lambda x: None):
        with pytest.raises(gl.BadCase, match="must return one tensor"):
            gl.vjp(function, x)
    _, pullback = gl.vjp(gl.exp, x)
    with pytest.raises(gl.BadExtent, match="cotangent"):
        pullback(1)
    with pytest.raises(gl.FormatMismatch):
        pullback(np.float32([1, 1]))
