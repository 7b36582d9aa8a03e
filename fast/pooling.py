"""`max_pool` and its gradient in one pass each, with the words of the composition.

An element's place is its row-major offset in its plane. Of a window's maximal lanes, the earliest
has the lowest place. A lane outside the input repeats one inside, and so has that one's place.
"""

from functools import partial
from importlib import import_module
from math import prod
from typing import Any

import numpy as np

from gradlaw.fast import jit, tuning
from gradlaw.fast.arrays import (
    FORMAT_OF,
    NUMPY_TYPES,
    Array,
    bits_of,
    finish,
    has_nan,
    read_only,
    widen,
)
from gradlaw.fast.blocks import blocks, spans
from gradlaw.fast.sums import add_at_keeps_order
from gradlaw.spec import limits
from gradlaw.spec.kernels import Fused
from gradlaw.spec.ops.images import MaxPool
from gradlaw.spec.shapes import Shape, window_span


def max_pool(op: MaxPool, x: Array) -> Fused[Array] | None:
    batch, channels, height, width = x.shape
    rows, columns = op.windows(height), op.windows(width)
    largest = [(batch, channels, rows, op.size, n, 1) for n in (width, columns * op.size)]
    if not (x.size and all(map(limits.admits, largest)) and add_at_keeps_order()):
        return None
    planes = np.ascontiguousarray(x).reshape(batch * channels, height * width)
    result = np.empty((len(planes), rows * columns), x.dtype)
    winners = np.empty(result.shape, np.min_scalar_type(height * width))
    down, across = _lanes(op, height) * width, _lanes(op, width)
    loops = _compiled(x.shape, x.itemsize)
    for band, strip in blocks((rows, columns), tuning.BLOCK // op.size**2):
        places = (down[:, None, band, None] + across[:, None, strip]).reshape(op.size**2, -1)
        start = band.start * columns + strip.start
        if loops and places.shape[1] >= loops.WINDOWS:
            loops.find(result, winners, read_only(planes), places.astype(winners.dtype), start)
        else:
            run = slice(start, start + places.shape[1])
            _find(result[:, run], winners[:, run], planes, places)
    gradient = partial(_gradient, op, winners.reshape(-1, rows, columns), x.shape)
    return Fused(result.reshape(batch, channels, rows, columns), gradient)


def _compiled(shape: Shape, itemsize: int) -> Any:
    """The module `compiled_pooling`, or None. Only large work repays compiling its loops."""
    size = prod(shape) if prod(shape) >= tuning.JIT_LAYERS else 0
    if itemsize >= 4 and prod(shape[2:]) < 2**32 and jit.pays(size, tuning.JIT_ELEMENTS):
        return import_module("gradlaw.fast.compiled_pooling")
    return None


def _find(result: Array, winners: Array, planes: Array, places: Array) -> None:
    plane_size = planes.shape[1]
    earliness = (plane_size - places).astype(winners.dtype)
    for some in spans(len(planes), tuning.BLOCK // places.size):
        lanes = widen(planes[some].take(places, axis=1, mode="wrap"))
        won = plane_size - (_maximal(lanes) * earliness).max(axis=1)
        winners[some] = won
        result[some] = planes[some].take(_in_stack(won, plane_size))


def _lanes(op: MaxPool, extent: int) -> Array:
    """Where each lane of each window stands along one axis: [lanes, windows]."""
    count = op.windows(extent)
    # A step that is never taken may be too large to multiply by.
    starts = np.arange(count) * (op.stride if count > 1 else 0) - op.padding
    lanes = starts + np.arange(op.size)[:, None] * (op.dilation if op.size > 1 else 0)
    if not op.padding:
        return lanes
    inside = (lanes >= 0) & (lanes < extent)
    first, last = np.where(inside, lanes, extent).min(0), np.where(inside, lanes, 0).max(0)
    return np.asarray(np.minimum(np.maximum(lanes, first), last))


def _maximal(lanes: Array) -> Array:
    """Which lanes, along axis 1, no other lane beats."""
    top = lanes.max(axis=1, keepdims=True)  # NaN if any lane is, and then equal to none
    maximal: Array = lanes == top
    if has_nan(top):
        maximal |= np.isnan(lanes)
    return maximal


def _in_stack(places: Array, plane_size: int) -> Array:
    """Places in a stack of planes, from those in each plane."""
    starts = np.arange(len(places)) * plane_size
    return np.asarray(places + starts.reshape(-1, *[1] * (places.ndim - 1)))


def _gradient(op: MaxPool, winners: Array, shape: Shape, cotangent: Array, position: int) -> Array:
    """The composition sums across each row of windows, rounds, and then sums down the rows.

    The lanes that lose add +0.0, which changes no running total, so only the winners are added.
    """
    dtype, width, plane_size = FORMAT_OF[cotangent.dtype], shape[3], prod(shape[2:])
    count, rows, _ = winners.shape
    offered = cotangent.reshape(winners.shape)
    span = window_span(op.size, op.dilation)
    overlap = op.stride < span
    result = np.empty((count, plane_size), cotangent.dtype)
    if loops := _compiled(shape, cotangent.itemsize):
        loops.add_to_winners(result, winners, read_only(offered), overlap)
        return result.reshape(shape)
    for some in spans(count, tuning.BLOCK // max(plane_size, winners[0].size)):
        total = np.zeros(result[some].size, NUMPY_TYPES[dtype.accumulator])
        for band in spans(rows, tuning.BLOCK // (len(result[some]) * width)):
            won, terms = winners[some, band], widen(offered[some, band]).reshape(-1)
            places = _in_stack(won, plane_size).reshape(-1)
            if overlap:
                if span <= 2 * op.stride:
                    terms = _summed_in_pairs(places, terms, won.shape[2])
                else:
                    places, terms = _summed_across(won, places, terms, width)
                terms = widen(finish(terms, dtype))
            np.add.at(total, places, terms)
        result[some] = finish(total, dtype).reshape(-1, plane_size)
    return result.reshape(shape)


def _summed_in_pairs(places: Array, terms: Array, columns: int) -> Array:
    """Where only neighbours overlap: of two with one winner, the later takes both terms."""
    hands_on = places[:-1] == places[1:]
    hands_on[columns - 1 :: columns] = False
    totals = terms.copy()
    moved = bits_of(terms[:-1]) * hands_on  # a word, or +0.0
    bits_of(totals)[:-1] ^= moved
    totals[1:] += moved.view(terms.dtype)
    return totals


def _summed_across(won: Array, places: Array, terms: Array, width: int) -> tuple[Array, Array]:
    """One place and one total for each column of the input, in each row of windows.

    The windows of a row see the same part of a column, so those whose winners stand in one column
    have the same winner. A column without one has a total of +0.0, which may be added anywhere.
    """
    count, rows, _ = won.shape
    column = won - won // width * width  # numpy vectorises this division, but not a remainder
    slots = (column + np.arange(count * rows).reshape(count, rows, 1) * width).reshape(-1)
    totals = np.zeros(count * rows * width, terms.dtype)
    np.add.at(totals, slots, terms)
    targets = np.zeros(len(totals), np.intp)
    targets[slots] = places
    return targets, totals
