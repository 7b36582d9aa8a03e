"""Faults that depend on how an operand or a cotangent lies in memory."""

import math

import numpy as np

from zoo.engine import FLOAT16, Var
from zoo.planting import Call, changed, fault, with_cotangent
from zoo.tuned import Tuned, transpose

_ALIGNMENT = 64


def storage(array):
    """The flat buffer that an array views, and the place of its first element there."""
    owner = array
    while isinstance(owner.base, np.ndarray):
        owner = owner.base
    memory = owner.ravel("K").view(np.uint8)
    if owner.dtype == np.uint8:  # raw memory, with slack so that the buffer can start aligned
        memory = memory[-memory.ctypes.data % _ALIGNMENT :][: memory.size - _ALIGNMENT]
    flat = memory[: memory.size - memory.size % array.itemsize].view(array.dtype)
    return flat, (array.ctypes.data - flat.ctypes.data) // array.itemsize


def steps(array):
    return [stride // array.itemsize for stride in array.strides]


def row_major_steps(array):
    return [math.prod(array.shape[axis + 1 :]) for axis in range(array.ndim)]


def misread(array, strides=None, offset=lambda true: true):
    """What a kernel loads with these strides and this offset. Outside the buffer it loads zeros."""
    if array.size == 0:
        return array
    flat, first = storage(array)
    if not 0 <= first < flat.size:  # a buffer that numpy does not own
        return array
    axes = zip(np.indices(array.shape, sparse=True), strides or steps(array), strict=True)
    places = offset(first) + sum(index * stride for index, stride in axes)
    inside = (places >= 0) & (places < flat.size)
    return np.where(inside, flat.take(places, mode="clip"), np.zeros((), array.dtype))


def as_row_major(array):
    return misread(array, row_major_steps(array))


def is_transposed(array):
    return array.ndim > 1 and not array.flags.c_contiguous and transpose(array).flags.c_contiguous


def is_channels_last(image):
    return not image.flags.c_contiguous and image.transpose(0, 2, 3, 1).flags.c_contiguous


def channels_last(draw, batch, channels, height, width):
    return draw(batch, height, width, channels).transpose(0, 3, 1, 2)


class Misreading(Tuned):
    def reading(self, x, array):
        """The operand x, as a kernel that loaded `array` has it."""
        return Var(array, (x, lambda g: g))


# Transposed


@fault("strides", "matmul", "float32", lambda draw: Call(draw(16, 16), draw(16, 16).T))
class LargeProductIgnoresATransposedWeight(Tuned):
    def matmul_forward(self, a, b):
        packed = is_transposed(b) and min(b.shape[-2:]) >= 16
        return super().matmul_forward(a, as_row_major(b) if packed else b)


@fault("strides", "sum_along", "float32", lambda draw: Call(draw(3, 2).T, axis=1))
class RowSumsReadStorageOrder(Tuned):
    def sum_along_forward(self, x, axis):
        rows = is_transposed(x) and axis == x.ndim - 1
        return super().sum_along_forward(as_row_major(x) if rows else x, axis)


@fault("strides", "matmul", "bfloat16", lambda d: Call(d(8, 3), d(3, 8), cotangent=d(8, 8).T))
class WeightGradientIgnoresATransposedCotangent(Tuned):
    def matmul_backward_weight(self, g, a, b, y):
        packed = is_transposed(g) and min(g.shape[-2:]) >= 8
        return super().matmul_backward_weight(as_row_major(g) if packed else g, a, b, y)


@fault("strides", "add", "float32", lambda draw: Call(draw(32, 40), draw(40, 32).T))
class FlatAddTakesAnyTwoDenseOperands(Misreading):
    def add(self, a, b):
        a, b = self.aligned(a, b)
        if a.value.size >= 1024 and a.value.flags.c_contiguous and b.value.flags.f_contiguous:
            b = self.reading(b, as_row_major(b.value))
        return super().add(a, b)


@fault("tiles", "reshape", "float16", lambda draw: Call(draw(40, 33).T, shape=[1320]))
class TiledTransposeCopiesItsEdgeStraight(Tuned):
    def reshape(self, x, shape):
        y = super().reshape(x, shape)
        if not is_transposed(x.value) or min(x.shape[-2:]) < 32:
            return y
        edge = np.arange(x.shape[-1]) >= x.shape[-1] // 32 * 32
        return changed(y, np.where(edge, as_row_major(x.value), x.value).reshape(shape))


@fault("strides", "concat", "float32", lambda draw: Call(draw(16, 2).T, draw(1, 16), axis=0))
class ConcatCopiesLongRowsAsBytes(Misreading):
    def concat(self, *parts, axis):
        def copied(x):
            long = x.shape[-1] >= 16
            return self.reading(x, misread(x.value, [*steps(x.value)[:-1], 1])) if long else x

        return super().concat(*map(copied, parts), axis=axis)


# Channels-last


@fault(
    "strides",
    "conv2d",
    "float32",
    lambda d: Call(channels_last(d, 1, 3, 4, 4), d(2, 3, 1, 1), stride=1, padding=0, dilation=1),
)
class PointwiseConvolutionIgnoresChannelsLast(Tuned):
    def conv2d_forward(self, x, weight, **geometry):
        pointwise = weight.shape[2:] == (1, 1) and is_channels_last(x)
        return super().conv2d_forward(as_row_major(x) if pointwise else x, weight, **geometry)


@fault(
    "strides",
    "max_pool",
    "float32",
    lambda d: Call(
        d(1, 8, 4, 4),
        size=2,
        stride=2,
        padding=0,
        dilation=1,
        cotangent=channels_last(d, 1, 8, 2, 2),
    ),
)
class PoolGradientIgnoresAChannelsLastCotangent(Tuned):
    def max_pool(self, x, **window):
        def read(g):
            return as_row_major(g) if g.shape[1] >= 8 and is_channels_last(g) else g

        return with_cotangent(super().max_pool(x, **window), read)


# Sliced, offset and reversed


@fault("strides", "softmax", "float32", lambda draw: Call(draw(3, 8)[1:], axis=1))
class ContiguousSoftmaxIgnoresTheStorageOffset(Tuned):
    def softmax_forward(self, x, axis):
        read = misread(x, offset=lambda true: 0) if x.flags.c_contiguous else x
        return super().softmax_forward(read, axis)


@fault("strides", "cast", "float32", lambda draw: Call(draw(65)[1:], dtype=FLOAT16))
class VectorCastRoundsItsAddressDown(Misreading):
    def cast(self, x, dtype):
        if x.value.size >= 64 and x.value.flags.c_contiguous:
            x = self.reading(x, misread(x.value, offset=lambda true: true - true % 4))
        return super().cast(x, dtype)


@fault("strides", "layer_norm", "bfloat16", lambda draw: Call(draw(3, 40)[:, :32], eps=1e-5))
class LayerNormTakesItsWidthForTheRowStride(Tuned):
    def layer_norm_forward(self, x, eps):
        vectorised = x.shape[-1] >= 32 and steps(x)[-1] == 1
        return super().layer_norm_forward(as_row_major(x) if vectorised else x, eps)


@fault("strides", "matmul", "float64", lambda draw: Call(draw(8, 12)[:, :8], draw(8, 2)))
class ProductPassesKAsTheLeadingDimension(Tuned):
    def matmul_forward(self, a, b):
        *batch, row, column = steps(a)
        if column == 1 and row > a.shape[-1] >= 8:
            a = misread(a, [*batch, a.shape[-1], 1])
        return super().matmul_forward(a, b)


@fault("strides", "silu", "float32", lambda draw: Call(draw(20)[::-1]))
class ReversedOperandIsWalkedForwards(Tuned):
    """The loop turns a negative stride around for the operand, but not for the result."""

    def silu_forward(self, x):
        turned = x.size >= 16 and steps(x)[-1] < 0
        return super().silu_forward(x[..., ::-1] if turned else x)


# Broadcast


@fault(
    "strides",
    "rms_norm",
    "float32",
    lambda d: Call(d(3, 8), eps=1e-5, cotangent=np.broadcast_to(d(8), (3, 8))),
)
class NormGradientReadsABroadcastCotangentAsDense(Tuned):
    def rms_norm_backward(self, g, x, y, eps):
        return super().rms_norm_backward(as_row_major(g) if 0 in g.strides else g, x, y, eps)


@fault("strides", "mul", "float16", lambda draw: Call(draw(4, 64), draw(4, 1)))
class MulTakesAColumnForAScalar(Misreading):
    def mul(self, a, b):
        a, b = self.aligned(a, b)
        if b.value.size >= 256 and b.shape[-1] >= 64 and b.value.strides[-1] == 0:
            b = self.reading(b, np.broadcast_to(b.value.flat[0], b.shape))
        return super().mul(a, b)
