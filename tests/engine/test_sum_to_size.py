"""`sum_to_size` and the ordered `reduce_to` under it."""

from itertools import product

import numpy as np
import pytest

import gradlaw as gl
from gradlaw.fast.arrays import NUMPY_TYPES
from gradlaw.spec.formats import FORMATS

SHAPES = [shape for rank in range(4) for shape in product((0, 1, 3), repeat=rank)]


def outcome(op, x, shape):
    try:
        y = op(x, shape=shape)
    except gl.GradlawError as error:
        return type(error)
    return y.shape, y.words


@pytest.mark.parametrize("dtype", FORMATS.values(), ids=str)
def test_equal_shapes_keep_every_word(dtype, on):
    words = (dtype.sign_bit, dtype.magnitude_mask, dtype.sign_bit | dtype.overflow | 1, 1)
    x = gl.tensor(np.array(words, f"u{dtype.bits // 8}").view(NUMPY_TYPES[dtype]), on=on)
    assert gl.sum_to_size(x, shape=[4]).words == words
    assert gl.reduce_to(x, shape=[4]).words == (0, dtype.nan, dtype.nan, 1)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_any_other_shape_is_reduce_to_and_the_input_stays(shape, on):
    array = np.random.default_rng(1).choice(np.float32([-0.0, 1, 1e8, -1e8]), shape)
    x = gl.tensor(array, on=on)
    for target in set(SHAPES) - {shape}:
        got = outcome(gl.sum_to_size, x, target)
        assert got == outcome(gl.reduce_to, x, target)
        try:
            reducible = np.broadcast_shapes(shape, target) == shape
        except ValueError:
            assert got is gl.IncompatibleBroadcast
        else:
            assert got[0] == target if reducible else got is gl.NotReducible
        assert x.numpy().tobytes() == array.tobytes()


@pytest.mark.parametrize("target", list(product((1, 3), (1, 4), (1, 20))), ids=str)
def test_one_left_fold_covers_all_the_axes(target, on):
    array = np.random.default_rng(2).standard_normal((3, 4, 20), np.float32)
    totals = np.zeros(target, np.float32)
    for index in np.ndindex(array.shape):
        totals[tuple(np.mod(index, target))] += array[index]
    assert gl.reduce_to(gl.tensor(array, on=on), target).words == gl.tensor(totals).words


def test_a_narrow_format_rounds_once(on):
    assert gl.sum_to_size(gl.tensor([256, 1, 1], gl.bfloat16, on=on), [1]).tolist() == [258]
    assert gl.sum(gl.tensor([448, 448, -448], gl.float8_e4m3fn, on=on)).tolist() == 448
