"""Edges that libraries have got wrong, with the right values, on both implementations."""

from functools import partial
from math import inf, isnan, nan

import numpy as np
import pytest

import gradlaw as gl
from gradlaw.spec.formats import FORMATS

WITH_INFINITY = [dtype for dtype in FORMATS.values() if dtype.has_infinity]
each_format = pytest.mark.parametrize("dtype", WITH_INFINITY, ids=str)


@pytest.fixture
def f32(on):
    return partial(gl.tensor, dtype=gl.float32, on=on)


@each_format
@pytest.mark.parametrize("approximate", ["none", "tanh"])
def test_gelu_has_its_limits_at_the_infinities(on, dtype, approximate):
    x = gl.tensor([inf, inf, -inf], dtype, on=on)
    y, pullback = gl.vjp(lambda x: gl.gelu(x, approximate), x)
    assert str(y.tolist()) == "[inf, inf, -0.0]"
    assert pullback([1, 1, 1])[0].tolist() == [1, 1, 0]


def test_gelu_by_tanh_underflows_to_negative_zero(f32):
    y, pullback = gl.vjp(lambda x: gl.gelu(x, "tanh"), f32(-13.24))
    assert y.words == f32(-0.0).words
    assert pullback(1)[0].tolist() == 0


def test_a_float16_length_whose_squares_overflow(on):
    y, pullback = gl.vjp(lambda x: gl.norm_along(x, 0), gl.tensor([100] * 9, gl.float16, on=on))
    assert y.tolist() == 300
    assert pullback(1)[0].words == gl.tensor([1 / 3] * 9, gl.float16).words


@each_format
def test_the_gradient_passes_a_logaddexp_of_two_negative_infinities(on, dtype):
    operands = (gl.tensor(x, dtype, on=on) for x in (-inf, -inf, 2))
    y, pullback = gl.vjp(lambda a, b, c: gl.logaddexp(gl.logaddexp(a, b), c), *operands)
    assert (y.tolist(), [d.tolist() for d in pullback(1)]) == (2, [0, 0, 1])


@pytest.mark.parametrize("kind", [gl.int32, gl.int64], ids=str)
@pytest.mark.parametrize("op", [gl.take, gl.take_along])
def test_row_2049_of_a_float16_table(on, op, kind):
    table = gl.tensor([0] * 2048 + [1, 2, 3], gl.float16, on=on)
    y, pullback = gl.vjp(lambda x: op(x, gl.tensor([2049], kind), 0), table)
    assert y.tolist() == [2]
    assert np.flatnonzero(pullback([1])[0].numpy()).tolist() == [2049]


@pytest.mark.slow
def test_the_row_after_2_to_the_24_of_a_float32_table(on):
    table = np.zeros(2**24 + 3, np.float32)
    table[-3:] = 1, 2, 3
    assert gl.take(gl.tensor(table, on=on), [2**24 + 1], 0).tolist() == [2]


def test_a_variance_on_top_of_a_large_mean(f32):
    y, pullback = gl.vjp(lambda x: gl.variance_along(x, 0), f32([40000, 40001, 40002, 40003]))
    assert (y.tolist(), pullback(1)[0].tolist()) == (1.25, [-0.75, -0.25, 0.25, 0.75])


@pytest.mark.parametrize("targets", [[32], gl.tensor([32], gl.int64)], ids=["list", "tensor"])
def test_the_only_possible_class_costs_nothing(f32, targets):
    y, pullback = gl.vjp(lambda x: gl.cross_entropy(x, targets), f32([[-inf] * 32 + [10]]))
    assert (y.tolist(), pullback(1)[0].tolist()) == (0, [[0] * 33])


def test_one_where_guards_the_value_and_two_the_gradient(f32):
    def once(x):
        return gl.where(x <= 0, 0, gl.sqrt(x))

    def twice(x):
        return gl.where(x <= 0, 0, gl.sqrt(gl.where(x <= 0, 1, x)))

    for x in map(f32, (-1, 0)):
        assert once(x).tolist() == twice(x).tolist() == gl.grad(twice)(x).tolist() == 0
        assert isnan(gl.grad(once)(x).tolist())


@pytest.mark.parametrize("hidden", [[[False] * 2], np.float32([[-inf] * 2])], ids=["bool", "float"])
def test_a_query_with_no_key_gives_and_gets_zeros(f32, hidden):
    attend = partial(gl.attention, mask=hidden)
    y, pullback = gl.vjp(attend, f32([[1]]), f32([[2], [3]]), f32([[4], [-5]]))
    assert {word for x in (y, *pullback([[-1]])) for word in x.words} == {0}


def test_a_hidden_key_may_hold_anything(f32):
    q, v = f32([[1], [1]]), f32([[4], [5]])
    for key in (nan, inf, -inf):
        assert gl.attention(q, f32([[2], [key]]), v, causal=True).tolist()[0] == [4]


def test_the_gradient_of_a_remainder_where_a_difference_would_overflow(on):
    a, b = (gl.tensor(x, gl.float16, on=on) for x in (-60000, 50000))
    assert [d.tolist() for d in gl.vjp(gl.remainder, a, b)[1](1)] == [1, 2]


@pytest.mark.parametrize(("x", "g"), [(2.0**49, 2.0**20), (2.0**-49, 2.0**-40), (2.0**127, 1)])
def test_the_gradient_of_a_length_survives_its_scaling(f32, x, g):
    y, pullback = gl.vjp(lambda x: gl.norm_along(x, 0), f32([x]))
    assert (y.tolist(), pullback(g)[0].tolist()) == (x, [g])
