"""`take_along`, `sort` and `put_at`, with no tensor of offsets and no joined copy."""

from collections.abc import Callable
from functools import partial

import numpy as np

from gradlaw.fast import sums, tuning
from gradlaw.fast.arrays import FORMAT_OF, Array, bits_of, finish, widen
from gradlaw.fast.blocks import Block, blocks, in_chunks, spans, whole_rows
from gradlaw.fast.decisions import offsets, positions
from gradlaw.spec.kernels import Fused
from gradlaw.spec.ops.lookups import PutAt, TakeAlong
from gradlaw.spec.ops.ordering import Sort


def take_along(op: TakeAlong, x: Array, indices: Array) -> Fused[Array]:
    shape, axis = op.result_shape(x.shape, indices.shape), op.axis
    result, indices = np.empty(shape, x.dtype), np.broadcast_to(indices, shape)
    for block in blocks(shape, tuning.BLOCK):
        rows = tuple(
            slice(None) if at == axis or x.shape[at] == 1 else cut for at, cut in enumerate(block)
        )
        places = positions(indices[block], x.shape[axis])
        bits_of(result)[block] = np.take_along_axis(bits_of(x)[rows], places, axis)
    return Fused(result, partial(_returned, x, axis, indices.__getitem__))


def _order(x: Array, axis: int, rows: Block) -> Array:
    return np.argsort(widen(x[rows]), axis, kind="stable")


def sort(op: Sort, x: Array) -> Fused[Array]:
    result = np.empty(x.shape, x.dtype)
    for rows in whole_rows(x.shape, op.axis):
        bits_of(result)[rows] = _sorted_words(x[rows], op.axis)
    return Fused(result, partial(_returned, x, op.axis, partial(_order, x, op.axis)))


def _sorted_words(x: Array, axis: int) -> Array:
    """Only zeros and NaNs can tie and still differ. The rest needs no stable sort, and no index."""
    x, dtype = np.moveaxis(x, axis, -1), FORMAT_OF[x.dtype]
    if not dtype.is_float:
        return np.moveaxis(bits_of(np.sort(x)), -1, axis)
    words, signed, top = bits_of(x), np.dtype(f"i{x.itemsize}"), dtype.magnitude_mask
    # As a signed integer, a key rises with the value. Both zeros have 0, and each NaN the greatest.
    keys = np.bitwise_and(words, top, order="C").view(signed)
    is_nan = keys > (dtype.overflow if dtype.has_infinity else dtype.largest)
    signs = words.view(signed) >> (dtype.bits - 1)
    keys *= np.bitwise_or(signs, 1, out=signs)
    del signs
    keys[is_nan] = top
    nans, zeros = words[is_nan], words[keys == 0]
    del is_nan
    keys.sort()
    result = bits_of(keys) & dtype.sign_bit
    result |= bits_of(np.abs(keys, out=keys))
    result[keys == top] = nans
    result[keys == 0] = zeros
    return np.moveaxis(result, -1, axis)


def _returned(
    x: Array, axis: int, indices_of: Callable[[Block], Array], cotangent: Array, position: int
) -> Array:
    """Adds each cotangent to the element that it came from. A block has all that reach its rows."""
    shared = [at for at in range(x.ndim) if at == axis or x.shape[at] != cotangent.shape[at]]
    rows = tuple(1 if at in shared else extent for at, extent in enumerate(x.shape))
    result, length = np.empty(x.shape, x.dtype), max(x.size, cotangent.size) // np.prod(rows)
    for cuts in blocks(rows, tuning.BLOCK // int(length)):
        block = tuple(slice(None) if at in shared else cut for at, cut in enumerate(cuts))
        own = result[block]
        places = offsets(indices_of(block), axis, own.shape, from_end=True).ravel()
        own[...] = sums.scatter(cotangent[block].ravel(), 0, places, own.size).reshape(own.shape)
    return result


def put_at(op: PutAt, x: Array, indices: Array, updates: Array) -> Fused[Array]:
    def as_slices(y: Array) -> Array:
        stacked = bits_of(y).reshape(*x.shape[: op.axis], -1, *x.shape[op.axis + 1 :])
        return np.moveaxis(stacked, op.axis, 0)

    flat, extent = indices.reshape(-1), x.shape[op.axis]
    runs = spans(len(flat), tuning.BLOCK // (x.size // extent))

    def last_writers(run: slice) -> tuple[Array, Array]:
        """numpy does not promise which of two writes to one place stays, so the last is picked."""
        places, from_the_end = np.unique(positions(flat[run], extent)[::-1], return_index=True)
        return places, run.stop - 1 - from_the_end

    def gradient(cotangent: Array, position: int) -> Array:
        """From the last update back, each takes its slice of the cotangent and leaves +0.0."""
        dtype = FORMAT_OF[x.dtype]
        left = in_chunks(lambda chunk: finish(widen(chunk) + 0, dtype), dtype, cotangent)
        left, taken = np.ascontiguousarray(left), np.zeros(updates.shape, x.dtype)
        for places, writers in map(last_writers, reversed(runs)):
            as_slices(taken)[writers] = as_slices(left)[places]
            as_slices(left)[places] = 0
        return taken if position else left

    result, slices = x.copy(), as_slices(updates)
    for places, writers in map(last_writers, runs):
        as_slices(result)[places] = slices[writers]
    return Fused(result, gradient, order=(0, 2))
