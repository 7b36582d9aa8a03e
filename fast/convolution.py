"""The convolutions and their gradients, with the words of the compositions.

A composition lays out every window at once, which takes the image's memory many times over.
These take the same products and folds, a block of outputs at a time. No fold is ever cut.

An image and its features are [batch, groups, channels, height, width] here. `conv2d` goes from an
image to its features, and `conv_transpose2d` goes back.
"""

from math import prod
from typing import NamedTuple

import numpy as np

from gradlaw.fast import sums, tuning
from gradlaw.fast.arrays import FORMAT_OF, Array, finish, widen
from gradlaw.fast.blocks import blocks
from gradlaw.fast.movement import MOVES
from gradlaw.fast.products import matmul
from gradlaw.spec import limits
from gradlaw.spec.formats import Format
from gradlaw.spec.kernels import Fused
from gradlaw.spec.ops.convolutions import Conv1d, Conv2d, ConvTranspose2d, for_each
from gradlaw.spec.shapes import Shape, window_span


class _Steps(NamedTuple):
    """How the windows slide along one axis."""

    stride: int
    padding: int
    dilation: int


class _Layer(NamedTuple):
    down: _Steps
    across: _Steps
    image: Shape
    features: Shape
    weight: Array
    """[groups, filters, channels, height, width]."""
    inner: Format
    """The format in which the composition's steps are rounded."""

    @property
    def padded(self) -> Shape:
        *planes, height, width = self.image
        return (*planes, height + 2 * self.down.padding, width + 2 * self.across.padding)

    def is_within_limits(self) -> bool:
        """If not, the composition is left to raise its error."""
        (batch, groups, channels, height, width), (rows, columns) = self.padded, self.features[3:]
        size, lanes = self.weight.shape[3:]
        planes = (batch, groups * channels)
        largest = [(*planes, rows, size, n, 1) for n in (width, columns * lanes)]
        return all(map(limits.admits, [(*planes, height, width), *largest]))


def _grouped(shape: Shape, groups: int) -> Shape:
    """A sequence becomes an image of one column."""
    return (shape[0], groups, shape[1] // groups, *shape[2:], 1)[:5]


def conv2d(op: Conv2d, *operands: Array) -> Fused[Array] | None:
    steps = _Steps(op.stride, op.padding, op.dilation)
    return _fused(op, steps, steps, *operands)


def conv1d(op: Conv1d, *operands: Array) -> Fused[Array] | None:
    down = _Steps(*(for_each(1, value)[0] for value in (op.stride, op.padding, op.dilation)))
    return _fused(op, down, _Steps(1, 0, 1), *operands)


def conv_transpose2d(op: ConvTranspose2d, *operands: Array) -> Fused[Array] | None:
    down, across = (_Steps(stride, padding, dilation) for stride, padding, _, dilation in op.steps)
    return _fused(op, down, across, *operands)


def _fused(
    op: Conv1d | Conv2d | ConvTranspose2d,
    down: _Steps,
    across: _Steps,
    x: Array,
    weight: Array,
    bias: Array | None = None,
) -> Fused[Array] | None:
    if not (x.size and weight.size):
        return None
    dtype, shape, groups = FORMAT_OF[x.dtype], op.result_shape(x.shape, weight.shape), op.groups
    given, taken = _grouped(x.shape, groups), _grouped(shape, groups)
    goes_back = isinstance(op, ConvTranspose2d)
    image, features = (taken, given) if goes_back else (given, taken)
    filters = weight.reshape(groups, -1, *(*weight.shape[1:], 1)[:3])
    inner = dtype if isinstance(op, Conv2d) and bias is None else dtype.accumulator
    layer = _Layer(down, across, image, features, filters, inner)
    if not layer.is_within_limits():
        return None
    forward, backward = (_image, _features) if goes_back else (_features, _image)

    def gradient(cotangent: Array, position: int) -> Array:
        if position == 2:
            return sums.down_to(cotangent, (shape[1], *[1] * len(shape[2:]))).reshape(-1)
        if position == 0:
            return backward(layer, cotangent.reshape(taken), None).reshape(x.shape)
        pair = x.reshape(given), cotangent.reshape(taken)
        return _of_the_weight(layer, *pair[:: -1 if goes_back else 1]).reshape(weight.shape)

    offsets = None if bias is None else widen(bias).reshape(groups, -1, 1, 1)
    return Fused(forward(layer, x.reshape(given), offsets).reshape(shape), gradient)


def _windows(layer: _Layer, x: Array) -> Array:
    """A view of [groups, channels, height, width, batch, rows, columns]."""
    down, across, (rows, columns) = layer.down, layer.across, layer.features[3:]
    if down.padding or across.padding:
        padded = np.zeros(layer.padded, x.dtype)
        padded[..., down.padding :, across.padding :][..., : x.shape[3], : x.shape[4]] = x
        x = padded
    x = MOVES.unfold(x, 3, layer.weight.shape[3], down.stride, down.dilation)
    x = MOVES.unfold(x, 5, layer.weight.shape[4], across.stride, across.dilation)
    return x.transpose(1, 2, 4, 6, 0, 3, 5)[..., :rows, :columns]


def _features(layer: _Layer, image: Array, bias: Array | None) -> Array:
    batch, groups, filters, rows, columns = layer.features
    dtype, terms = FORMAT_OF[image.dtype], prod(layer.weight.shape[2:])
    flat, windows = layer.weight.reshape(groups, filters, terms), _windows(layer, image)
    result = np.empty(layer.features, image.dtype)
    cuts = list(blocks((groups, batch, rows, columns), tuning.PANEL // max(terms, filters)))
    for some, images, band, strip in cuts:
        block = windows[some, ..., images, band, strip]
        lanes = block.reshape(len(block), terms, -1)
        inner = dtype if bias is None else layer.inner
        y = matmul(flat[some], lanes, repeats=len(cuts), dtype=inner)
        y = np.moveaxis(y.reshape(len(block), filters, *block.shape[4:]), 2, 0)
        result[images, some, :, band, strip] = y if bias is None else finish(y + bias[some], dtype)
    return result


def _image(layer: _Layer, features: Array, bias: Array | None) -> Array:
    """A block is some rows of some planes. It takes the shares of every window that reaches it."""
    down, across, shape, (rows, columns) = layer.down, layer.across, layer.image, features.shape[3:]
    _, filters, _, height, width = layer.weight.shape
    span, padded_width = window_span(height, down.dilation), layer.padded[4]
    per_row = height * max(width * columns, padded_width) * rows // shape[3] + padded_width
    # Neighbouring blocks both compute the windows that they share, so a block is never thin.
    cuts = list(blocks(shape[:4], max(tuning.PANEL // per_row, min(2 * span, shape[3]))))
    result, dtype = np.zeros(shape, features.dtype), FORMAT_OF[features.dtype]
    if bias is not None:  # for the rows that no window reaches
        result[...] = finish(bias + 0, dtype)
    for images, some, channels, band in cuts:
        top, bottom = band.start + down.padding, band.stop + down.padding
        first = max(0, (top - span) // down.stride + 1)
        last = min(rows - 1, (bottom - 1) // down.stride)
        if first > last:
            continue
        offered = np.moveaxis(features[images, some, :, first : last + 1], 0, 2)
        factors = layer.weight[some, :, channels].reshape(len(offered), filters, -1).mT
        terms = offered.reshape(len(offered), filters, -1)
        shares = matmul(factors, terms, repeats=len(cuts), dtype=layer.inner)
        shares = shares.reshape(len(offered), -1, height, width, *offered.shape[2:])
        shares = shares.transpose(4, 0, 1, 5, 2, 6, 3)
        shares = sums.fold(shares, 5, width, across.stride, padded_width, across.dilation)
        start, stop = first * down.stride, last * down.stride + span
        shares = sums.fold(shares, 3, height, down.stride, stop - start, down.dilation)
        top, bottom = max(top, start), min(bottom, stop)
        y = shares[..., top - start : bottom - start, across.padding : across.padding + shape[4]]
        y = y if bias is None else y + bias[some, channels]
        inside = slice(top - down.padding, bottom - down.padding)
        is_done = layer.inner is dtype and bias is None
        result[images, some, channels, inside] = y if is_done else finish(y, dtype)
    return result


def _of_the_weight(layer: _Layer, image: Array, features: Array) -> Array:
    """Each of these folds runs over all the windows, so the blocks are of the weight's elements."""
    windows, (groups, filters, *_) = _windows(layer, image), layer.weight.shape
    count = prod(windows.shape[4:])
    result = np.empty(layer.weight.shape, image.dtype)
    offered = features.transpose(1, 0, 3, 4, 2).reshape(groups, count, filters)
    cuts = list(blocks(windows.shape[:4], max(tuning.PANEL, features.size // 2) // count))
    for some, *cut in cuts:
        block = windows[some, *cut]
        product = matmul(block.reshape(len(block), -1, count), offered[some], repeats=len(cuts))
        result[some, :, *cut] = product.mT.reshape(len(block), filters, *block.shape[1:4])
    return result
