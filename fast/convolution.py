"""`conv2d` and its gradients, with the words of the composition.

The composition lays out every window at once, which takes the image's memory many times over.
These take the same products and folds, a block of outputs at a time. No fold is ever cut.
"""

from functools import partial
from math import prod

import numpy as np

from gradlaw.fast import tuning
from gradlaw.fast.arrays import Array
from gradlaw.fast.blocks import blocks
from gradlaw.fast.movement import MOVES
from gradlaw.fast.products import matmul
from gradlaw.fast.sums import fold
from gradlaw.spec import limits
from gradlaw.spec.kernels import Fused
from gradlaw.spec.ops.convolutions import Conv2d
from gradlaw.spec.shapes import Shape, window_span


def conv2d(op: Conv2d, x: Array, weight: Array) -> Fused[Array] | None:
    batch, filters, rows, columns = op.result_shape(x.shape, weight.shape)
    _, channels, height, width = weight.shape
    padded = _padded_shape(op, x.shape)
    largest = [(batch, channels, rows, height, n, 1) for n in (padded[3], columns * width)]
    if not (x.size and weight.size and all(map(limits.admits, [padded, *largest]))):
        return None
    terms = channels * height * width
    flat, windows = weight.reshape(filters, terms), _windows(op, x, weight.shape)
    result = np.empty((batch, filters, rows, columns), x.dtype)
    cuts = list(blocks((batch, rows, columns), tuning.PANEL // max(terms, filters)))
    for images, band, strip in cuts:
        block = windows[..., images, band, strip]
        product = matmul(flat, block.reshape(terms, -1), repeats=len(cuts))
        result[images, :, band, strip] = product.reshape(filters, *block.shape[3:]).swapaxes(0, 1)
    return Fused(result, partial(_gradient, op, x, weight))


def _padded_shape(op: Conv2d, shape: Shape) -> Shape:
    return (*shape[:2], shape[2] + 2 * op.padding, shape[3] + 2 * op.padding)


def _windows(op: Conv2d, x: Array, weight: Shape) -> Array:
    """A view of [channels, height, width, batch, rows, columns]."""
    if op.padding:
        padded = np.zeros(_padded_shape(op, x.shape), x.dtype)
        padded[..., op.padding : -op.padding, op.padding : -op.padding] = x
        x = padded
    for axis, size in ((2, weight[2]), (4, weight[3])):
        x = MOVES.unfold(x, axis, size, op.stride, op.dilation)
    return x.transpose(1, 3, 5, 0, 2, 4)


def _gradient(op: Conv2d, x: Array, weight: Array, cotangent: Array, position: int) -> Array:
    if position == 0:
        return _of_the_image(op, x.shape, weight, cotangent)
    return _of_the_weight(op, x, weight.shape, cotangent)


def _of_the_image(op: Conv2d, shape: Shape, weight: Array, cotangent: Array) -> Array:
    """A block is some rows of some planes. It takes the shares of every window that reaches it."""
    filters, _, height, width = weight.shape
    rows, columns = cotangent.shape[2:]
    span, padded_width = window_span(height, op.dilation), shape[3] + 2 * op.padding
    per_row = height * max(width * columns, padded_width) * rows // shape[2] + padded_width
    # Neighbouring blocks both compute the windows that they share, so a block is never thin.
    cuts = list(blocks(shape[:3], max(tuning.PANEL // per_row, min(2 * span, shape[2]))))
    result = np.zeros(shape, cotangent.dtype)
    for images, channels, band in cuts:
        top, bottom = band.start + op.padding, band.stop + op.padding
        first, last = (
            max(0, (top - span) // op.stride + 1),
            min(rows - 1, (bottom - 1) // op.stride),
        )
        if first > last:
            continue
        offered = cotangent[images, :, first : last + 1].swapaxes(0, 1)
        factors = weight[:, channels].reshape(filters, -1).T
        shares = matmul(factors, offered.reshape(filters, -1), repeats=len(cuts))
        shares = shares.reshape(-1, height, width, *offered.shape[1:]).transpose(3, 0, 4, 1, 5, 2)
        shares = fold(shares, 4, width, op.stride, padded_width, op.dilation)
        start, stop = first * op.stride, last * op.stride + span
        shares = fold(shares, 2, height, op.stride, stop - start, op.dilation)
        top, bottom = max(top, start), min(bottom, stop)
        inside = shares[:, :, top - start : bottom - start, op.padding : op.padding + shape[3]]
        result[images, channels, top - op.padding : bottom - op.padding] = inside
    return result


def _of_the_weight(op: Conv2d, x: Array, shape: Shape, cotangent: Array) -> Array:
    """Each of these folds runs over all the windows, so the blocks are of the weight's elements."""
    windows, filters = _windows(op, x, shape), shape[0]
    count = prod(windows.shape[3:])
    result = np.empty(shape, x.dtype)
    offered = cotangent.transpose(0, 2, 3, 1).reshape(count, filters)
    cuts = list(blocks(shape[1:], max(tuning.PANEL, cotangent.size // 2) // count))
    for cut in cuts:
        block = windows[cut]
        product = matmul(block.reshape(-1, count), offered, repeats=len(cuts))
        result[:, *cut] = product.T.reshape(filters, *block.shape[:3])
    return result
