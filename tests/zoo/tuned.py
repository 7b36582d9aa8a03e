"""A correct library as a performance engineer would write it: BLAS, and fused kernels.

A kernel, `*_forward` or `*_backward`, takes arrays in their own format and layout. It gives an
array in the accumulator's format, which is then rounded once. A backward kernel takes the
cotangent, the operands, and the result as it was before that rounding.
"""

import math
from functools import partial

import numpy as np

from zoo.engine import Engine, Var, wide

_LINEAR_IN_EACH_OPERAND = {"sum_along", "mean", "mean_along", "matmul", "conv2d"}


def dense(array):
    """Widened and row-major, so that the operand's layout cannot choose numpy's loop."""
    return np.asarray(wide(array), order="C")


def transpose(array):
    return array.swapaxes(-1, -2)


def merged(array, first):
    """With the axes from `first` on as one. An extent of -1 would fail on an empty array."""
    return array.reshape(*array.shape[:first], math.prod(array.shape[first:]))


def as_matrix(array):
    return array.reshape(math.prod(array.shape[:-1]), array.shape[-1])


def strided(start, count, stride):
    return slice(start, start + (count - 1) * stride + 1, stride)


class Tuned(Engine):
    # Kernels on the tape

    def store(self, op, array, dtype):
        return array if array.dtype == dtype else self.rounded(array, dtype)

    def store_gradient(self, op, array, dtype):
        return array if array.dtype == dtype else self.rounded(array, dtype)

    def fused(self, op, *operands, **parameters):
        arrays, dtype = [x.value for x in operands], operands[0].dtype
        y = np.asarray(getattr(self, f"{op}_forward")(*arrays, **parameters))

        def rule(position, g):
            kernel = getattr(self, f"{op}_backward_weight" if position else f"{op}_backward")
            gradient = np.asarray(kernel(g.value, *arrays, y, **parameters))
            edges = self.second_order_edges(op, position, g, operands, parameters)
            return Var(self.store_gradient(op, gradient, dtype), *edges)

        edges = [(x, partial(rule, position)) for position, x in enumerate(operands)]
        return Var(self.store(op, y, dtype), *edges)

    def second_order_edges(self, op, position, g, operands, parameters):
        """A backward kernel is differentiated on the tape of the composite."""
        inputs = [*operands, g]

        def rule(index, h):
            # Fresh aliases keep each derivative partial where one input depends on another.
            *xs, cotangent = aliases = [self.alias(x) for x in inputs]
            y = getattr(Engine, op)(self, *xs, **parameters)
            return self.grad(self.grad(y, cotangent, xs[position]), h, aliases[index])

        unread = position if op in _LINEAR_IN_EACH_OPERAND else None
        return [(x, partial(rule, index)) for index, x in enumerate(inputs) if index != unread]

    # Sums

    def add_up(self, terms):
        return dense(terms).sum(-1) + 0

    def summed(self, array, axes):
        return super().total(wide(array), axes)

    def total(self, array, axes):
        return self.rounded(self.summed(array, axes), array.dtype)

    def divided(self, total, count):
        return total / total.dtype.type(count)

    def row_total(self, array, axis=-1):
        return np.expand_dims(self.summed(array, [axis % array.ndim]), axis)

    def row_average(self, array):
        return self.divided(self.row_total(array), array.shape[-1])

    def sum_along(self, x, axis):
        return self.fused("sum_along", x, axis=axis)

    def sum_along_forward(self, x, axis):
        return self.summed(x, [axis])

    def sum_along_backward(self, g, x, y, axis):
        return np.broadcast_to(np.expand_dims(g, axis), x.shape)

    def mean(self, x):
        return self.fused("mean", x)

    def mean_forward(self, x):
        return self.divided(self.summed(x, range(x.ndim)), x.size)

    def mean_backward(self, g, x, y):
        return np.broadcast_to(self.divided(wide(g), x.size), x.shape)

    def mean_along(self, x, axis):
        return self.fused("mean_along", x, axis=axis)

    def mean_along_forward(self, x, axis):
        return self.divided(self.summed(x, [axis]), x.shape[axis])

    def mean_along_backward(self, g, x, y, axis):
        return np.broadcast_to(np.expand_dims(self.divided(wide(g), x.shape[axis]), axis), x.shape)

    # Products

    def gemm(self, a, b):
        return dense(a) @ dense(b) + 0

    def multiplied(self, a, b):
        return self.rounded(self.gemm(a, b), a.dtype)

    def matmul(self, a, b):
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        return self.fused("matmul", *(self.broadcast_to(x, batch + x.shape[-2:]) for x in (a, b)))

    def matmul_forward(self, a, b):
        return self.gemm(a, b)

    def matmul_backward(self, g, a, b, y):
        return self.gemm(g, transpose(b))

    def matmul_backward_weight(self, g, a, b, y):
        return self.gemm(transpose(a), g)

    def conv2d(self, x, weight, stride, padding, dilation):
        return self.fused("conv2d", x, weight, stride=stride, padding=padding, dilation=dilation)

    def bordered(self, x, padding):
        batch, channels, height, width = x.shape
        image = np.zeros((batch, channels, height + 2 * padding, width + 2 * padding), x.dtype)
        image[:, :, padding : padding + height, padding : padding + width] = x
        return image

    def patches(self, x, weight, stride, padding, dilation):
        """[batch, rows, columns, channels * height * width]."""
        spans = [(extent - 1) * dilation + 1 for extent in weight.shape[2:]]
        windows = np.lib.stride_tricks.sliding_window_view(self.bordered(x, padding), spans, (2, 3))
        windows = windows[:, :, ::stride, ::stride, ::dilation, ::dilation]
        return merged(windows.transpose(0, 2, 3, 1, 4, 5), 3)

    def conv2d_forward(self, x, weight, **geometry):
        patches = self.patches(x, weight, **geometry)
        y = self.gemm(as_matrix(patches), merged(weight, 1).T)
        return y.reshape(*patches.shape[:3], len(weight)).transpose(0, 3, 1, 2)

    def conv2d_backward(self, g, x, weight, y, stride, padding, dilation):
        (batch, _, rows, columns), (height, width) = g.shape, x.shape[2:]
        patches = self.gemm(as_matrix(g.transpose(0, 2, 3, 1)), merged(weight, 1))
        patches = patches.reshape(batch, rows, columns, *weight.shape[1:])
        image = self.bordered(np.zeros(x.shape, patches.dtype), padding)
        for i, j in np.ndindex(weight.shape[2:]):
            reached = strided(i * dilation, rows, stride), strided(j * dilation, columns, stride)
            image[:, :, *reached] += patches[..., i, j].transpose(0, 3, 1, 2)
        return image[:, :, padding : padding + height, padding : padding + width]

    def conv2d_backward_weight(self, g, x, weight, y, **geometry):
        patches = as_matrix(self.patches(x, weight, **geometry))
        return self.gemm(as_matrix(g.transpose(0, 2, 3, 1)).T, patches).reshape(weight.shape)

    # The softmax family

    def exponential(self, array):
        return np.exp(array)

    def row_peak(self, x, axis):
        return x.max(axis, keepdims=True, initial=-np.inf)

    def normaliser(self, x, axis):
        """Each row's maximum, and its sum of exp(x - maximum)."""
        peak = self.row_peak(x, axis)
        return peak, self.row_total(self.exponential(x - peak), axis)

    def softmax(self, x, axis):
        return self.fused("softmax", x, axis=axis)

    def softmax_forward(self, x, axis):
        x = dense(x)
        peak, total = self.normaliser(x, axis)
        return self.exponential(x - peak) / total

    def softmax_backward(self, g, x, y, axis):
        g = dense(g)
        return y * (g - self.row_total(g * y, axis))

    def log_softmax(self, x, axis):
        return self.fused("log_softmax", x, axis=axis)

    def log_softmax_forward(self, x, axis):
        x = dense(x)
        peak, total = self.normaliser(x, axis)
        return (x - peak) - np.log(total)

    def log_softmax_backward(self, g, x, y, axis):
        return dense(g) - self.exponential(y) * self.row_total(g, axis)

    def logsumexp(self, x, axis):
        return self.fused("logsumexp", x, axis=axis)

    def logsumexp_forward(self, x, axis):
        peak, total = self.normaliser(dense(x), axis)
        return np.where(np.isfinite(peak), np.log(total) + peak, peak).squeeze(axis)

    def logsumexp_backward(self, g, x, y, axis):
        # Where y is finite, exp(x - y) would let a common offset into the error.
        g, y = np.expand_dims(wide(g), axis), np.expand_dims(y, axis)
        shares = self.softmax_forward(x, axis)
        return g * np.where(np.isfinite(y), shares, self.exponential(dense(x) - y))

    def cross_entropy(self, x, targets):
        return self.fused("cross_entropy", x, targets=np.array(targets, int))

    def cross_entropy_forward(self, x, targets):
        return self.mean_forward(-self.log_softmax_forward(x, 1)[np.arange(len(x)), targets])

    def cross_entropy_backward(self, g, x, y, targets):
        errors = self.softmax_forward(x, 1)
        errors[np.arange(len(x)), targets] -= 1
        return errors * self.divided(wide(g), len(x))

    def logistic(self, x):
        return self.exponential(np.minimum(x, 0)) / (1 + self.exponential(-np.abs(x)))

    def silu(self, x):
        return self.fused("silu", x)

    def silu_forward(self, x):
        x = dense(x)
        return x * self.logistic(x)

    def silu_backward(self, g, x, y):
        x = dense(x)
        return dense(g) * (self.logistic(x) * (1 + x * self.logistic(-x)))

    # Norms

    def mean_square(self, x):
        return self.row_average(x * x)

    def moments(self, x):
        """Each row's mean and variance."""
        mean = self.row_average(x)
        return mean, self.mean_square(x - mean)

    def normalised(self, array, variance, eps):
        return array / np.sqrt(variance + eps)

    def layer_norm(self, x, eps):
        return self.fused("layer_norm", x, eps=eps)

    def layer_norm_forward(self, x, eps):
        x = dense(x)
        mean, variance = self.moments(x)
        return self.normalised(x - mean, variance, eps)

    def layer_norm_backward(self, g, x, y, eps):
        g, (_, variance) = dense(g), self.moments(dense(x))
        return self.normalised(g - self.row_average(g) - y * self.row_average(g * y), variance, eps)

    def rms_norm(self, x, eps):
        return self.fused("rms_norm", x, eps=eps)

    def rms_norm_forward(self, x, eps):
        x = dense(x)
        return self.normalised(x, self.mean_square(x), eps)

    def rms_norm_backward(self, g, x, y, eps):
        g = dense(g)
        return self.normalised(g - y * self.row_average(g * y), self.mean_square(dense(x)), eps)
