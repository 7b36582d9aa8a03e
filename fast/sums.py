"""The kernels that sum. Each takes any format, and rounds its totals once."""

from collections.abc import Callable
from functools import partial
from math import prod

import numpy as np

from gradlaw.fast import tuning
from gradlaw.fast.arrays import FORMAT_OF, Array, finish, widen
from gradlaw.fast.blocks import Block, blocks, spans, whole_rows
from gradlaw.fast.folds import summed
from gradlaw.fast.self_tests import (
    ACCUMULATORS,
    identical,
    running_total,
    self_test,
    telling_terms,
)
from gradlaw.spec.shapes import Shape, replace_axis, window_span, with_rank


def along(x: Array, axis: int) -> Array:
    return summed(x, [axis]).reshape(replace_axis(x.shape, axis))


def down_to(x: Array, shape: Shape) -> Array:
    target = with_rank(shape, x.ndim)
    return summed(x, [i for i in range(x.ndim) if x.shape[i] != target[i]]).reshape(shape)


def carry_on(total: Array, terms: Array) -> None:
    """Folds further terms, of the same rank, into the accumulators of a `down_to`.

    A running total is never -0.0, so it may be added to the first of its next terms.
    """
    terms = np.array(widen(terms), order="C")
    first: Block = (*map(slice, total.shape), ...)
    terms[first] += total
    total[...] = down_to(terms, total.shape)


@self_test
def add_at_keeps_order() -> bool:
    """numpy promises that `at` adds every term, but not that it goes in the indices' order."""
    for dtype in ACCUMULATORS:
        for rest in ((), (3,)):
            terms, total = telling_terms((150, 2, *rest), dtype), np.zeros((2, *rest), dtype)
            np.add.at(total, np.arange(300) % 2, terms.reshape(300, *rest))
            if not identical(total, running_total(terms, 0)):
                return False
    return True


def running(x: Array, axis: int) -> Array:
    """numpy defines `accumulate` as a left fold. A long row goes on from its total so far."""
    result, runs = np.empty(x.shape, x.dtype), spans(x.shape[axis], tuning.BLOCK)
    for rows in whole_rows(x.shape, axis):
        terms, totals = (np.moveaxis(each[rows], axis, 0) for each in (x, result))
        so_far: Array | int = 0
        for run in runs:
            block = np.array(widen(terms[run]))
            block[0] += so_far
            so_far = np.add.accumulate(block, 0, out=block)[-1]
            totals[run] = finish(block, FORMAT_OF[x.dtype])
    return result


def _add_at(indices: tuple[int, ...] | Array, totals: Array, terms: Array) -> None:
    if prod(terms.shape[1:]) < 4 * tuning.SHORT_ROW and add_at_keeps_order():
        np.add.at(totals, np.asarray(indices, np.intp), terms)
        return
    for index, term in zip(indices, terms, strict=True):
        totals[index] += term


def scatter(
    x: Array, axis: int, indices: tuple[int, ...] | Array, extent: int, onto: Array | None = None
) -> Array:
    if x.itemsize < 4 and max(extent, len(indices)) > tuning.PANEL:
        return _scattered_in_parts(x, axis, np.asarray(indices, np.intp), extent, onto)
    return _spread(partial(_add_at, indices), x, axis, 1, extent, onto)


def _scattered_in_parts(
    x: Array, axis: int, indices: Array, extent: int, onto: Array | None
) -> Array:
    """For an axis so long that its totals, or its terms, are too many to widen at once."""
    result = np.zeros(replace_axis(x.shape, axis, extent), x.dtype) if onto is None else onto.copy()
    targets, terms = np.moveaxis(result, axis, 0), np.moveaxis(x, axis, 0)
    for part in spans(extent, max(tuning.PANEL, extent // 8)):
        totals = widen(targets[part])
        for run in spans(len(indices), tuning.BLOCK):
            hits = np.flatnonzero((indices[run] >= part.start) & (indices[run] < part.stop))
            _add_at(indices[run][hits] - part.start, totals, widen(terms[run][hits]))
        targets[part] = finish(totals, FORMAT_OF[x.dtype])
    return result


def fold(x: Array, axis: int, size: int, stride: int, extent: int, dilation: int) -> Array:
    windows = x.shape[axis]

    def add(totals: Array, terms: Array) -> None:
        if size <= windows:
            # Of the windows that cover an element, the earliest reaches it by the latest lane.
            for lane in reversed(range(size)):
                start = lane * dilation
                totals[start : start + window_span(windows, stride) : stride] += terms[:, lane]
        else:
            for window in range(windows):
                start = window * stride
                totals[start : start + window_span(size, dilation) : dilation] += terms[window]

    return _spread(add, x, axis, 2, extent)


def _spread(
    add: Callable[[Array, Array], None],
    x: Array,
    axis: int,
    count: int,
    extent: int,
    onto: Array | None = None,
) -> Array:
    """Sums `count` axes into one of `extent`. `add` is given totals and terms with those first."""
    dtype, stop = FORMAT_OF[x.dtype], axis + count
    shape = (*x.shape[:axis], extent, *x.shape[stop:])
    terms = x.transpose(*range(axis, stop), *range(axis), *range(stop, x.ndim))
    to_the_front = (axis, *range(axis), *range(axis + 1, len(shape)))
    result = np.zeros(shape, x.dtype) if onto is None else onto.copy()
    totals = result.transpose(to_the_front)
    if x.itemsize >= 4:
        add(totals, terms)
        return finish(result, dtype)
    longest = max(extent, prod(terms.shape[:count]), 1)
    for block in blocks(totals.shape[1:], tuning.PANEL // longest):
        wide = widen(totals[:, *block])
        add(wide, widen(terms[(slice(None),) * count + block]))
        totals[:, *block] = finish(wide, dtype)
    return result
