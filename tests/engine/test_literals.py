"""Literals and constants, on either side of an operator."""

import operator
from fractions import Fraction

import jax.numpy as jnp
import numpy as np
import pytest
import torch

import gradlaw as gl
from gradlaw.fast.arrays import NUMPY_TYPES

OPERATORS = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "pow": operator.pow,
}
THREES = {
    "int": lambda _: 3,
    "float": lambda _: 3.0,
    "fraction": lambda _: Fraction(3),
    "numpy integer": lambda _: np.int64(3),
    "scalar": lambda dtype: NUMPY_TYPES[dtype].type(3),
    "rank-0 array": lambda dtype: np.array(3, NUMPY_TYPES[dtype]),
    "array": lambda dtype: np.full(3, 3, NUMPY_TYPES[dtype]),
    "tensor": lambda dtype: gl.tensor(3, dtype),
}


def value_and_gradient(function, x):
    y, pullback = gl.vjp(function, x)
    return y.dtype, y.on, y.words, pullback([1, 2, 3])[0].words


@pytest.mark.parametrize("dtype", [gl.float64, gl.float32, gl.bfloat16, gl.float8_e4m3fn], ids=str)
@pytest.mark.parametrize("kind", THREES)
def test_a_constant_acts_as_the_full_tensor_on_either_side(kind, dtype, on):
    x, full = gl.tensor([7, 3, -0.0], dtype, on=on), gl.tensor([3, 3, 3], dtype, on=on)
    three = THREES[kind](dtype)
    for name, sign in OPERATORS.items():
        op = getattr(gl, name)
        left = value_and_gradient(lambda x, sign=sign: sign(three, x), x)
        assert left == value_and_gradient(lambda x, op=op: op(full, x), x), name
        right = value_and_gradient(lambda x, sign=sign: sign(x, three), x)
        assert right == value_and_gradient(lambda x, op=op: op(x, full), x), name


@pytest.mark.parametrize("library", [torch, jnp], ids=["torch", "jax"])
def test_another_librarys_array_on_either_side(library, on):
    x, ones = gl.tensor([7, 3], gl.float32, on=on), library.ones(2, dtype=library.float32)
    assert ((ones - x).tolist(), (x - ones).tolist()) == ([-6, -2], [6, 2])


@pytest.mark.parametrize("name", OPERATORS)
def test_a_number_records_a_rank_0_leaf_in_the_order_written(name, on):
    program = gl.record(lambda x: OPERATORS[name](2, x), gl.tensor([5], gl.float32, on=on))
    assert repr(program.inputs["c1"]) == "float32[] [2.0]"
    steps = [(step.op, step.args) for step in program.steps]
    assert steps == [("broadcast_to", ("c1",)), (name, ("v0", "x0"))]


@pytest.mark.parametrize(
    ("number", "dtype", "rounded"),
    [
        (1 + 2**-8 + 2**-30, gl.bfloat16, 1 + 2**-7),  # by way of float32 it would be 1
        (2**60 + 2**36 + 1, gl.float32, 2**60 + 2**37),  # by way of float64 it would be 2^60
        (1 + Fraction(1, 2**24) + Fraction(1, 3**70), gl.float32, 1 + 2**-23),
        (-(10**400), gl.float64, -np.inf),
    ],
    ids=["float", "int", "fraction", "overflow"],
)
def test_a_number_is_rounded_once(number, dtype, rounded, on):
    assert float(number * gl.tensor(1, dtype, on=on)) == rounded
    assert float(gl.tensor(number, dtype, on=on)) == rounded


@pytest.mark.parametrize("other", [np.array(2.0), np.ones(1), np.ones(1, int), gl.tensor(2)])
def test_a_constant_in_another_format_is_refused(other, on):
    x = gl.tensor([1], gl.float32, on=on)
    for operands in ((x, other), (other, x)):
        with pytest.raises(gl.FormatMismatch):
            operator.sub(*operands)
