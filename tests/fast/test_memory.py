"""The memory held at once stays within three times the operands and results."""

import tracemalloc
from functools import partial
from math import prod

import numpy as np
import pytest

import gradlaw as gl
from gradlaw.fast import tuning


def with_gradients(function, *operands):
    y, pullback = gl.vjp(function, *operands)
    return [y, y, *pullback(y)]  # the result serves as the cotangent too


SQUARE, IMAGES, PLANE = (384, 384), (16, 8, 28, 28), (1, 1, 300, 300)
CALLS = {
    "add": (gl.add, SQUARE, SQUARE),
    "relu": (gl.relu, SQUARE),
    "sqrt": (gl.sqrt, SQUARE),
    "erfc": (gl.erfc, SQUARE),
    "fma": (gl.fma, SQUARE, SQUARE, SQUARE),
    "cast": (partial(gl.cast, dtype=gl.float8_e5m2), SQUARE),
    "sum": (lambda x: gl.sum(gl.permute(x, (1, 0))), SQUARE),
    "max_along": (partial(gl.max_along, axis=0), (prod(SQUARE),)),
    "fold": (partial(gl.fold, axis=1, size=3, stride=1, extent=130), (384, 128, 3)),
    "matmul": (gl.matmul, (8, 2**14), (2**14, 8)),
    "max_pool": (partial(with_gradients, partial(gl.max_pool, size=3, stride=1)), IMAGES),
    "avg_pool": (partial(with_gradients, partial(gl.avg_pool, size=3, stride=1)), IMAGES),
    "conv2d": (partial(with_gradients, partial(gl.conv2d, padding=1)), IMAGES, (8, 8, 3, 3)),
    "conv2d of one plane": (partial(with_gradients, gl.conv2d), PLANE, (1, 1, 3, 3)),
}


@pytest.mark.parametrize("dtype", [gl.float32, gl.bfloat16], ids=str)
@pytest.mark.parametrize("name", CALLS)
def test_peak_memory(name, dtype, monkeypatch):
    function, *shapes = CALLS[name]
    operands = [gl.tensor(np.ones(shape), dtype) for shape in shapes]
    function(*operands)  # self-tests and tables are not the op's
    for size in ("CHUNK", "BLOCK", "PANEL"):  # small blocks, so that the tensors can be small
        monkeypatch.setattr(tuning, size, getattr(tuning, size) // 32)
    tracemalloc.start()
    try:
        results = function(*operands)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

    def size(tensors):
        return sum(prod(x.shape) * x.dtype.bits // 8 for x in tensors)

    results = results if isinstance(results, list) else [results]
    assert size(operands) + peak <= 3 * size([*operands, *results])
