"""Sums over whole axes: one left fold from +0.0 for each output, in the accumulator's format.

A running total is never -0.0, so adding it to +0.0 changes nothing. A long fold can therefore go
block by block: the total so far is added to the next block's first term.
"""

from collections.abc import Sequence
from itertools import groupby
from math import prod

import numpy as np

from gradlaw.fast import jit, tuning
from gradlaw.fast.arrays import FORMAT_OF, Array, finish, widen
from gradlaw.fast.blocks import blocks
from gradlaw.fast.self_tests import (
    ACCUMULATORS,
    identical,
    running_total,
    self_test,
    telling_terms,
)


def subtract_fold(x: Array, axis: int) -> Array:
    """`np.sum` turns pairwise without notice, but numpy has to reduce a subtraction from the left.

    0 - (0 - x0 - x1 - ...) has the words of 0 + x0 + x1 + ...: rounding is symmetric in sign, and
    neither fold ever holds -0.0.
    """
    return np.asarray(0 - np.subtract.reduce(x, axis=axis, initial=0))


@self_test
def subtraction_keeps_order() -> bool:
    return all(
        identical(subtract_fold(x, axis), running_total(x, axis))
        for dtype in ACCUMULATORS
        for x in (telling_terms((2, 300), dtype), telling_terms((40, 40), dtype))
        for axis in (0, 1)
    )


def ordered_fold(x: Array, axis: int) -> Array:
    """For float32 or float64. NaNs keep no particular word."""
    return subtract_fold(x, axis) if subtraction_keeps_order() else running_total(x, axis)


def summed(x: Array, axes: Sequence[int]) -> Array:
    """The sums over some axes, in row-major order of the other axes, under any shape."""
    dtype = FORMAT_OF[x.dtype]
    if x.size <= tuning.BLOCK:
        return finish(_folded(_in_three(widen(x), axes)), dtype)
    if x.flags.c_contiguous:
        x, axes = _merged(x, axes)
    if x.itemsize >= 4:
        if len(axes) == 2 and axes[1] == x.ndim - 1 == 2 and _suits_jit(x, x.shape[1]):
            return finish(_chains(x), dtype)
        if len(axes) == 1 and not 1 < prod(x.shape[axes[0] + 1 :]) < tuning.SHORT_ROW:
            whole = _folded(_in_three(x, axes)) if x.flags.c_contiguous else ordered_fold(x, *axes)
            return finish(whole, dtype)
    return _in_blocks(x, axes)


def _merged(x: Array, axes: Sequence[int]) -> tuple[Array, list[int]]:
    """Neighbouring axes become one, if both are summed or both kept."""
    longer = (axis for axis in range(x.ndim) if x.shape[axis] != 1)
    runs = [
        (is_summed, prod(x.shape[axis] for axis in run))
        for is_summed, run in groupby(longer, key=axes.__contains__)
    ]
    merged = x.reshape([extent for _, extent in runs])
    return merged, [axis for axis, (is_summed, _) in enumerate(runs) if is_summed]


def _in_three(x: Array, axes: Sequence[int]) -> Array:
    """[kept, summed, kept]. It is a view wherever the strides allow one."""
    if axes and axes[-1] - axes[0] < len(axes):
        start, stop = axes[0], axes[-1] + 1
        return x.reshape(prod(x.shape[:start]), prod(x.shape[start:stop]), prod(x.shape[stop:]))
    before = range(axes[0] if axes else 0)
    after = [axis for axis in range(len(before), x.ndim) if axis not in axes]
    extents = [prod([x.shape[axis] for axis in group]) for group in (before, axes, after)]
    return x.transpose(*before, *axes, *after).reshape(extents)


def _folded(x: Array) -> Array:
    """Sums the middle one of three axes."""
    if x.shape[2] == 1 and _suits_jit(x, len(x)):
        return _chains(x.reshape(1, *x.shape[:2]))[:, None]
    return ordered_fold(x, 1)


def _suits_jit(x: Array, chains: int) -> bool:
    # numpy already runs a single chain as fast as an addition's latency allows.
    return x.flags.c_contiguous and jit.pays(x.size if chains >= 8 else 0, tuning.JIT_TERMS)


def _chains(x: Array) -> Array:
    """Sums the first and the last of three axes."""
    total = np.zeros(x.shape[1], x.dtype)
    jit.kernels().add_terms(total, x)
    return total


def _in_blocks(x: Array, axes: Sequence[int]) -> Array:
    dtype = FORMAT_OF[x.dtype]
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    terms = x.transpose(*kept, *axes)
    outputs, lengths = terms.shape[: len(kept)], terms.shape[len(kept) :]
    # Where a long row of outputs lies side by side in memory, numpy adds to all of it at once.
    row = prod(x.shape[max(axes, default=-1) + 1 :])
    by_rows = row >= tuning.SHORT_ROW
    limit = tuning.PANEL // 2
    at_once = max(limit // prod(lengths), min(row, limit // 8) if by_rows else 1)
    summed_first = (*range(len(kept), x.ndim), *range(len(kept)))
    result = np.empty(outputs, x.dtype)
    for some in blocks(outputs, at_once):
        shape = result[some].shape
        total: Array | int = 0
        for run in blocks(lengths, limit // prod(shape)):
            block = widen(terms[some + run])
            if by_rows:
                block = block.transpose(summed_first).copy().reshape(1, -1, prod(shape))
            else:
                block = block.copy().reshape(prod(shape), -1, 1)
            block[:, 0] += total
            total = _folded(block)
        result[some] = finish(np.reshape(total, shape), dtype)
    return result
