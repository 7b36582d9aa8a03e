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
from gradlaw.fast.movement import Movement
from gradlaw.fast.products import matmul
from gradlaw.fast.sums import fold
from gradlaw.spec import limits
from gradlaw.spec.kernels import Fused
from gradlaw.spec.ops.images import Conv2d
from gradlaw.spec.shapes import Shape

_MOVES = Movement()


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


def _inside(op: Conv2d, padded: Array) -> Array:
    height, width = padded.shape[2:]
    return padded[..., op.padding : height - op.padding, op.padding : width - op.padding]


def _windows(op: Conv2d, x: Array, weight: Shape) -> Array:
    """A view of [channels, height, width, batch, rows, columns]."""
    if op.padding:
        padded = np.zeros(_padded_shape(op, x.shape), x.dtype)
        _inside(op, padded)[...] = x
        x = padded
    for axis, size in ((2, weight[2]), (4, weight[3])):
        x = _MOVES.unfold(x, axis, size, op.stride, op.dilation)
    return x.transpose(1, 3, 5, 0, 2, 4)


def _gradient(op: Conv2d, x: Array, weight: Array, cotangent: Array, position: int) -> Array:
    if position == 0:
        return _of_the_image(op, x.shape, weight, cotangent)
    return _of_the_weight(op, x, weight.shape, cotangent)


def _of_the_image(op: Conv2d, shape: Shape, weight: Array, cotangent: Array) -> Array:
    filters, _, height, width = weight.shape
    rows, columns = cotangent.shape[2:]
    padded = _padded_shape(op, shape)
    result = np.empty(shape, cotangent.dtype)
    per_plane = max(height * width * rows * columns, prod(padded[2:]))
    cuts = list(blocks(shape[:2], tuning.PANEL // per_plane))
    for images, channels in cuts:
        offered = cotangent[images].swapaxes(0, 1).reshape(filters, -1)
        shares = matmul(weight[:, channels].reshape(filters, -1).T, offered, repeats=len(cuts))
        shares = shares.reshape(-1, height, width, len(result[images]), rows, columns)
        shares = shares.transpose(3, 0, 4, 1, 5, 2)
        shares = fold(shares, 4, width, op.stride, padded[3], op.dilation)
        shares = fold(shares, 2, height, op.stride, padded[2], op.dilation)
        result[images, channels] = _inside(op, shares)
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
