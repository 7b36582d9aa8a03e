"""`broadcast_along` and `broadcast_axes`, forward and backward."""

from itertools import combinations
from math import prod

import mpmath
import numpy as np
import pytest

import gradlaw as gl

EXTENTS = (2, 3, 2, 4, 1, 2)
SUBSETS = [
    (EXTENTS[:rank], axes)
    for rank in range(7)
    for count in range(rank + 1)
    for axes in combinations(range(rank), count)
]


def counting(shape):
    return np.arange(1, prod(shape) + 1, dtype=np.float32).reshape(shape)


@pytest.mark.parametrize(("shape", "axes"), SUBSETS, ids=str)
def test_every_subset_of_new_axes(shape, axes, on):
    x, cotangent = counting(tuple(np.delete(shape, axes).astype(int))), counting(shape)
    from_the_end = [axis - len(shape) for axis in reversed(axes)]
    for spelling in (axes, from_the_end):
        y, pullback = gl.vjp(
            lambda x, axes=spelling: gl.broadcast_axes(x, axes, shape), gl.tensor(x, on=on)
        )
        assert y.tolist() == np.broadcast_to(np.expand_dims(x, axes), shape).tolist()
        assert pullback(cotangent)[0].tolist() == cotangent.sum(axes).tolist()


@pytest.mark.parametrize("axes", [[], [-1]])
def test_rank_0_to_rank_0_is_the_identity(axes, on):
    x = gl.tensor(-0.0, on=on)
    y, pullback = gl.vjp(lambda x: gl.broadcast_axes(x, axes, []), x)
    assert (y.shape, y.words, pullback(x)[0].words) == ((), x.words, x.words)


def test_an_empty_new_axis_gives_a_zero_gradient(on):
    y, pullback = gl.vjp(lambda x: gl.broadcast_axes(x, [0], [0, 2]), gl.tensor([1, 2], on=on))
    assert (y.shape, pullback(y)[0].words) == ((0, 2), (0, 0))


@pytest.mark.parametrize("axis", range(-3, 3))
def test_broadcast_along_and_sum_along_are_each_others_rule(axis, on):
    # Equal extents, so that a guessed alignment would go unnoticed by the shapes.
    small, large = counting((3, 3)), counting((3, 3, 3))
    repeated, summed = np.stack([small] * 3, axis).tolist(), large.sum(axis).tolist()
    y, pullback = gl.vjp(lambda x: gl.broadcast_along(x, axis, 3), gl.tensor(small, on=on))
    assert (y.tolist(), pullback(large)[0].tolist()) == (repeated, summed)
    y, pullback = gl.vjp(lambda x: gl.sum_along(x, axis), gl.tensor(large, on=on))
    assert (y.tolist(), pullback(small)[0].tolist()) == (summed, repeated)


@pytest.mark.parametrize("dtype", [gl.float64, gl.float32, gl.bfloat16], ids=str)
def test_the_gradients_of_a_mean_of_exponentials(dtype, on):
    rng = np.random.default_rng(3)
    a, b = (gl.tensor(rng.uniform(-1, 1, shape), dtype, on=on) for shape in ((3,), (5, 3)))
    _, pullback = gl.vjp(lambda a, b: gl.mean(gl.exp(gl.broadcast_axes(a, [0], [5, 3]) * b)), a, b)
    to_a, to_b = (np.array(gradient.tolist()) for gradient in pullback(1))

    def gamma(roundings):
        return mpmath.mpf(roundings) / (2**dtype.precision - roundings)

    with mpmath.workprec(200):
        exact_a, exact_b = (np.vectorize(mpmath.mpf)(x.tolist()) for x in (a, b))
        weights = np.vectorize(mpmath.exp)(exact_a * exact_b) / 15
        # A term rounds in a*b (which |a*b| <= 1 keeps exp from magnifying), in exp, in 1/15 and
        # its cast, and in two products. The sum of five terms adds five roundings at most.
        terms = exact_b * weights
        assert (abs(to_a - terms.sum(0)) <= abs(terms).sum(0) * gamma(11)).all()
        assert (abs(to_b - exact_a * weights) <= abs(exact_a * weights) * gamma(6)).all()
