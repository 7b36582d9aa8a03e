"""`avg_pool` and its gradient, with the words of the composition, but with no copy of the lanes."""

from functools import partial
from math import prod

import numpy as np

from gradlaw.fast import tuning
from gradlaw.fast.arrays import FORMAT_OF, Array, finish, widen
from gradlaw.fast.blocks import blocks
from gradlaw.fast.movement import MOVES
from gradlaw.fast.sums import down_to, fold
from gradlaw.spec import limits
from gradlaw.spec.kernels import Fused
from gradlaw.spec.ops.images import AvgPool
from gradlaw.spec.shapes import Shape


def avg_pool(op: AvgPool, x: Array) -> Fused[Array] | None:
    batch, channels, rows, columns = shape = op.result_shape(x.shape)
    padded = (batch, channels, *(extent + 2 * op.padding for extent in x.shape[2:]))
    largest = [(batch, channels, rows, op.size, n, 1) for n in (padded[3], columns * op.size)]
    if not (x.size and all(map(limits.admits, [padded, *largest]))):
        return None
    result = np.empty(shape, x.dtype)
    for planes in blocks(shape[:2], tuning.PANEL // prod(padded[2:])):
        windows = widen(x[planes])
        for axis in (2, 3) if op.padding else ():
            windows = MOVES.pad(windows, axis, op.padding, padded[axis])
        for axis in (2, 4):
            windows = MOVES.unfold(windows, axis, op.size, op.stride, 1)
        totals = down_to(windows, (*windows.shape[:3], 1, columns, 1))[:, :, :, 0, :, 0]
        result[planes] = finish(totals / op.size**2, FORMAT_OF[x.dtype])
    return Fused(result, partial(_gradient, op, x.shape))


def _gradient(op: AvgPool, shape: Shape, cotangent: Array, position: int) -> Array:
    """The lanes of a window get one share, so its rows have one sum across, which is taken once."""
    result = np.empty(shape, cotangent.dtype)
    for planes in blocks(shape[:2], tuning.PANEL // prod(shape[2:])):
        shares = widen(cotangent[planes]) / op.size**2
        for axis in (3, 2):
            lanes = MOVES.broadcast_along(shares, axis + 1, op.size)
            shares = fold(lanes, axis, op.size, op.stride, shape[axis] + 2 * op.padding, 1)
            shares = MOVES.narrow(shares, axis, op.padding, shape[axis])
        result[planes] = finish(shares, FORMAT_OF[cotangent.dtype])
    return result
