"""`take_along`, `sort` and `put_at`, with no tensor of offsets and no joined copy."""

from collections.abc import Callable
from functools import partial

import numpy as np

from gradlaw.fast import sums, tuning
from gradlaw.fast.arrays import Array, bits_of, widen
from gradlaw.fast.blocks import Block, blocks, spans, whole_rows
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
    return np.take_along_axis(bits_of(x), _order(x, axis, ()), axis)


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
    result, extent, flat = x.copy(), x.shape[op.axis], indices.reshape(-1)
    targets = np.moveaxis(bits_of(result), op.axis, 0)
    slices = bits_of(updates).reshape(*x.shape[: op.axis], -1, *x.shape[op.axis + 1 :])
    slices = np.moveaxis(slices, op.axis, 0)
    for run in spans(len(flat), tuning.BLOCK // (x.size // extent)):
        # numpy does not promise which of two writes to one place stays, so the last is picked.
        places, last = np.unique(positions(flat[run], extent)[::-1], return_index=True)
        targets[places] = slices[run][::-1][last]
    return Fused(result, None)
