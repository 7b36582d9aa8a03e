"""Ordered sums of float32 or float64 arrays.

`np.sum` turns pairwise without notice. Subtraction is not associative, so numpy must reduce it
from the left, and 0 - (0 - x0 - x1 - ...) has the words of 0 + x0 + x1 + ...: rounding is
symmetric in sign, and neither fold ever holds -0.0.
"""

from math import prod

import numpy as np

from gradlaw.fast.arrays import Array
from gradlaw.spec.shapes import Shape, replace_axis, window_span, with_rank

# Elements in a block of products. Two such blocks of float64 stay in a core's own cache.
_BLOCK = 2**15


def along(x: Array, axis: int) -> Array:
    return np.asarray(0 - np.subtract.reduce(x, axis=axis, initial=0))


def down_to(x: Array, shape: Shape) -> Array:
    target = with_rank(shape, x.ndim)
    summed = [axis for axis in range(x.ndim) if x.shape[axis] != target[axis]]
    first = summed[0] if summed else 0
    before = list(range(first))
    after = [axis for axis in range(first, x.ndim) if axis not in summed]
    # The summed axes become one, in row-major order. That is a view wherever they are neighbours.
    extents = [prod(x.shape[axis] for axis in group) for group in (before, summed, after)]
    return along(x.transpose(before + summed + after).reshape(extents), 1).reshape(shape)


def scatter(x: Array, axis: int, indices: tuple[int, ...] | Array, extent: int) -> Array:
    result = np.zeros(replace_axis(x.shape, axis, extent), x.dtype)
    # `at` is unbuffered: it adds the slices one after another, in the order of the indices.
    np.add.at(np.moveaxis(result, axis, 0), np.array(indices, np.intp), np.moveaxis(x, axis, 0))
    return result


def fold(x: Array, axis: int, size: int, stride: int, extent: int, dilation: int) -> Array:
    result = np.zeros((*x.shape[:axis], extent, *x.shape[axis + 2 :]), x.dtype)
    windows = x.shape[axis]
    totals, terms = np.moveaxis(result, axis, 0), np.moveaxis(x, (axis, axis + 1), (0, 1))
    if size <= windows:
        # Of the windows that cover an element, the earliest reaches it by the latest lane.
        for lane in reversed(range(size)):
            start = lane * dilation
            reached = slice(start, start + window_span(windows, stride), stride)
            totals[reached] += terms[:, lane]
    else:
        for window in range(windows):
            start = window * stride
            reached = slice(start, start + window_span(size, dilation), dilation)
            totals[reached] += terms[window]
    return result


def matmul(a: Array, b: Array) -> Array:
    batch, (rows, inner), columns = a.shape[:-2], a.shape[-2:], b.shape[-1]
    count = prod(batch)
    result = np.zeros((count, rows, columns), a.dtype)
    if result.size and inner:
        left, right = a.reshape(count, rows, inner), b.reshape(count, inner, columns)
        height = max(1, min(rows, _BLOCK // columns))
        depth = max(1, _BLOCK // (height * columns))
        for first in range(0, count, depth):
            matrices = slice(first, first + depth)
            for top in range(0, rows, height):
                block = matrices, slice(top, top + height)
                _add_products(result[block], left[block], right[matrices])
    return result.reshape(*batch, rows, columns)


def _add_products(total: Array, left: Array, right: Array) -> None:
    """Folds the products into `total`, which starts at +0.0, over ascending k."""
    columns = left.transpose(2, 0, 1)[..., None]
    rows = right.transpose(1, 0, 2)[:, :, None, :]
    run = min(len(rows), _BLOCK // total.size)
    if run < 8:
        product = np.empty_like(total)
        for column, row in zip(columns, rows, strict=True):
            total += np.multiply(column, row, out=product)
        return
    # Few outputs: take many k at once, under a first layer that carries the negated total.
    layers = np.zeros((run + 1, *total.shape), total.dtype)
    for start in range(0, len(rows), run):
        stop = min(start + run, len(rows))
        used = layers[: stop - start + 1]
        np.multiply(columns[start:stop], rows[start:stop], out=used[1:])
        layers[0] = np.subtract.reduce(used, axis=0)
    np.subtract(0, layers[0], out=total)
