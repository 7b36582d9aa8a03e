"""The kernels that give masks and indices, and those that work on whole numbers."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gradlaw.fast import tuning
from gradlaw.fast.arrays import FORMAT_OF, Array, bits_of, widen
from gradlaw.fast.blocks import in_chunks, whole_rows
from gradlaw.spec.formats import boolean
from gradlaw.spec.shapes import Shape, replace_axis, require_indices


def compared(relation: Callable[[Any, Any], Any], a: Array, b: Array) -> Array:
    return in_chunks(lambda a, b: np.asarray(relation(widen(a), widen(b))), boolean, a, b)


def chosen(condition: Array, then: Array, otherwise: Array) -> Array:
    if condition.size <= tuning.FEW:
        return np.where(condition, then, otherwise)  # it copies bytes, so a NaN keeps its word
    # `where` branches on each element, and the processor cannot guess the way.
    change = (bits_of(then) ^ bits_of(otherwise)) * condition
    return np.asarray(change ^ bits_of(otherwise)).view(then.dtype)


def where(mask: Array, a: Array, b: Array) -> Array:
    if mask.size > tuning.FEW:
        own = mask[tuple(slice(None if step else 1) for step in mask.strides)]
        if (count := np.count_nonzero(own)) in (0, own.size):
            return np.broadcast_to(a if count else b, mask.shape)
    return in_chunks(chosen, FORMAT_OF[a.dtype], mask, a, b)


def first_winner(x: Array, axis: int, *, least: bool = False) -> Array:
    """Its position in each row, with the axis kept."""
    # numpy documents both: argmax gives the first of equal maxima, and treats NaN as the maximum.
    if x.shape[axis] <= max(tuning.PANEL, 2):
        return np.asarray((np.argmin if least else np.argmax)(widen(x), axis, keepdims=True))
    # argmax copies its operand, so each half of a long axis sends its own winner.
    middle, winner_of = x.shape[axis] // 2, partial(first_winner, axis=axis, least=least)
    early, late = map(winner_of, np.split(x, [middle], axis))
    finalists = np.concatenate([early, late + middle], axis)
    return np.take_along_axis(finalists, winner_of(np.take_along_axis(x, finalists, axis)), axis)


def winning_positions(x: Array, axis: int, *, least: bool = False) -> Array:
    result = np.empty(replace_axis(x.shape, axis, 1), np.int64)
    for rows in whole_rows(x.shape, axis):
        result[rows] = first_winner(x[rows], axis, least=least)
    return result.reshape(replace_axis(x.shape, axis))


def argsort(x: Array, axis: int) -> Array:
    result = np.empty(x.shape, np.int64)
    for rows in whole_rows(x.shape, axis):
        result[rows] = np.argsort(widen(x[rows]), axis, kind="stable")  # numpy puts NaNs last
    return result


def positions(indices: Array, extent: int, *, from_end: bool = True) -> Array:
    """The indices, checked, and counted from the front."""
    ends = [int(indices.min()), int(indices.max())] if indices.size else []
    require_indices(ends, extent, from_end=from_end)
    whole = indices.astype(np.intp, copy=False)
    return np.asarray(whole % extent) if ends and ends[0] < 0 else whole


def offsets(indices: Array, axis: int, shape: Shape, from_end: bool) -> Array:
    along, total = positions(indices, shape[axis], from_end=from_end), np.zeros((), np.int64)
    grids = np.indices(replace_axis(shape, axis, 1), sparse=True) if indices.size else ()
    for each, grid in enumerate(grids):
        total = total * shape[each] + (along if each == axis else grid)
    return np.broadcast_to(total, indices.shape)


def last_writers(indices: Array, extent: int) -> Array:
    sources = np.arange(extent, dtype=np.int64)
    np.maximum.at(sources, positions(indices, extent).ravel(), extent + np.arange(indices.size))
    return sources
