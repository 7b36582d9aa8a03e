"""The memory held at once stays within three times the operands and results."""

import tracemalloc
from functools import partial
from math import prod

import numpy as np
import pytest

import gradlaw as gl
from gradlaw.fast import tuning

pytestmark = pytest.mark.slow


def with_gradients(function, *operands):
    y, pullback = gl.vjp(function, *operands)
    return [y, y, *pullback(y)]  # the result serves as the cotangent too


def in_a_unit(a, b):
    return gl.mma(a, b, gl.tensor(0, gl.float32), unit="h100")


SQUARE, IMAGES, PLANE = (384, 384), (16, 8, 28, 28), (1, 1, 300, 300)
LONG = (prod(SQUARE),)
CALLS = {
    "add": (gl.add, SQUARE, SQUARE),
    "relu": (gl.relu, SQUARE),
    "sqrt": (gl.sqrt, SQUARE),
    "erfc": (gl.erfc, SQUARE),
    "fma": (gl.fma, SQUARE, SQUARE, SQUARE),
    "cast": (partial(gl.cast, dtype=gl.float8_e5m2), SQUARE),
    "sum": (lambda x: gl.sum(gl.permute(x, (1, 0))), SQUARE),
    "max_along": (partial(gl.max_along, axis=0), LONG),
    "fold": (partial(gl.fold, axis=1, size=3, stride=1, extent=130), (384, 128, 3)),
    "matmul": (gl.matmul, (8, 2**14), (2**14, 8)),
    "mma": (in_a_unit, (8, 2**14), (2**14, 8)),
    "mma with a vector": (in_a_unit, SQUARE, (384, 1)),
    "max_pool": (partial(with_gradients, partial(gl.max_pool, size=3, stride=1)), IMAGES),
    "avg_pool": (partial(with_gradients, partial(gl.avg_pool, size=3, stride=1)), IMAGES),
    "conv2d": (partial(with_gradients, partial(gl.conv2d, padding=1)), IMAGES, (8, 8, 3, 3)),
    "conv2d of one plane": (partial(with_gradients, gl.conv2d), PLANE, (1, 1, 3, 3)),
    "cumsum": (partial(gl.cumsum, axis=0), LONG),
    "sort": (partial(gl.sort, axis=0), LONG),
    "tril": (gl.tril, SQUARE),
    "attention": (partial(gl.attention, causal=True), *[(768, 32)] * 3),
}
PLACES = gl.tensor(np.arange(384) * 5 % 384)
WITH_GRADIENTS = {
    "mean": (gl.mean, SQUARE),
    "gelu": (gl.gelu, SQUARE),
    "logaddexp": (gl.logaddexp, SQUARE, SQUARE[1:]),
    "softmax": (partial(gl.softmax, axis=1), SQUARE),
    "logsumexp of one row": (partial(gl.logsumexp, axis=0), LONG),
    "variance_along": (partial(gl.variance_along, axis=0), SQUARE),
    "prod_along": (partial(gl.prod_along, axis=1), (1152, 128)),
    "layer_norm": (lambda x, w: gl.layer_norm(x, 1e-5, weight=w, bias=w), SQUARE, SQUARE[1:]),
    "group_norm": (lambda x, w: gl.group_norm(x, 2, w, w), IMAGES, (8,)),
    "batch_norm": (partial(gl.batch_norm, training=True), PLANE),
    "cross_entropy": (partial(gl.cross_entropy, targets=PLACES, ignore_index=0), SQUARE),
    "linear": (gl.linear, (4096, 32), (32, 32), (32,)),
    "sort": (partial(gl.sort, axis=0), SQUARE),
    "take of one row": (lambda x: gl.take(x, PLACES, 0), LONG),
    "put_at of one row": (lambda x, y: gl.put_at(x, PLACES, y, 0), LONG, (384,)),
    "attention": (partial(gl.attention, causal=True), *[(2, 256, 64)] * 3),
    "conv1d": (partial(gl.conv1d, groups=2), (1, 2, 2**16), (2, 1, 5), (2,)),
    "conv_transpose2d": (gl.conv_transpose2d, IMAGES, (8, 8, 3, 3), (8,)),
}
CALLS |= {
    f"{name}, both ways": (partial(with_gradients, function), *shapes)
    for name, (function, *shapes) in WITH_GRADIENTS.items()
}


@pytest.mark.parametrize("dtype", [gl.float32, gl.float8_e5m2], ids=str)
@pytest.mark.parametrize("name", CALLS)
def test_peak_memory(name, dtype, monkeypatch):
    function, *shapes = CALLS[name]
    operands = [gl.tensor(np.ones(shape), dtype) for shape in shapes]
    function(*operands)  # self-tests and tables are not the op's
    gl.exp(gl.erfc(gl.tensor(np.ones(2 * tuning.CHUNK, np.float32))))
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
