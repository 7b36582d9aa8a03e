"""`max_pool` against a plain loop that skips the lanes outside the input."""

from itertools import product

import numpy as np
import pytest

import gradlaw as gl


def windows(extent, size, stride, padding, dilation):
    """The positions inside the input, for each window along one axis."""
    span = dilation * (size - 1) + 1
    starts = range(-padding, extent + padding - span + 1, stride)
    return [[at for at in range(s, s + span, dilation) if 0 <= at < extent] for s in starts]


def winner(image, rows, columns):
    best, *others = product(rows, columns)
    for at in others:
        if image[at] > image[best] or (np.isnan(image[at]) and not np.isnan(image[best])):
            best = at
    return best


@pytest.mark.parametrize("shape", [(4, 5), (1, 2), (3, 0)], ids=str)
@pytest.mark.parametrize("size", [1, 2, 3])
def test_value_and_gradient(size, shape, on):
    rng = np.random.default_rng(size)
    values = np.float32([-np.inf, -np.inf, -np.inf, -1, -0.0, 0.0, 1, 1, np.nan])
    for window in product([size], (1, 2, 3), (0, 1, 2, 3), (1, 2, 3)):
        image = rng.choice(values, shape)
        x = gl.tensor(image[None, None], on=on)
        rows, columns = (windows(extent, *window) for extent in shape)
        if not (rows and columns and all(rows) and all(columns)):
            with pytest.raises(gl.WindowDoesNotFit):
                gl.max_pool(x, *window)
            continue
        y, pullback = gl.vjp(lambda x, window=window: gl.max_pool(x, *window), x)
        assert y.shape == (1, 1, len(rows), len(columns))
        winners = [winner(image, *lanes) for lanes in product(rows, columns)]
        assert y.words == gl.tensor(np.array([image[at] for at in winners])).words, window
        cotangent, gradient = rng.integers(1, 99, y.shape).astype("f4"), np.zeros_like(image)
        for at, share in zip(winners, cotangent.ravel(), strict=True):
            gradient[at] += share
        assert pullback(cotangent)[0].words == gl.tensor(gradient).words, window


def test_it_records_the_stated_composition(on):
    program = gl.record(lambda x: gl.max_pool(x, 2, 1), gl.tensor(np.ones((1, 1, 3, 3)), on=on))
    lanes = ["narrow", *["narrow", "maximum"] * 3]
    stated = ["unfold", "unfold", "permute", "reshape", *lanes, "reshape"]
    assert [step.op for step in program.steps] == stated


def test_overlaps_add_along_the_width_first(on):
    x = gl.tensor([[[[0, 0, 0], [0, 1, 0], [0, 0, 0]]]], gl.float32, on=on)
    _, pullback = gl.vjp(lambda x: gl.max_pool(x, 2, 1), x)
    # By the height first this would be 4, and in one row-major fold 3.
    assert pullback([[[[1e8, 1], [-1e8, 3]]]])[0].tolist()[0][0][1][1] == 0
    assert pullback([[[[1e8, -1e8], [1, 3]]]])[0].tolist()[0][0][1][1] == 4


def test_an_infinite_cotangent_reaches_only_the_winner(on):
    _, pullback = gl.vjp(lambda x: gl.max_pool(x, 2, 2), gl.tensor([[[[1, 2], [2, 0]]]], on=on))
    assert pullback([[[[np.inf]]]])[0].tolist() == [[[[0, np.inf], [0, 0]]]]
