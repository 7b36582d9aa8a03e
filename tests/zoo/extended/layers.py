"""The linear layer, the convolutions, the norms with their weights, and the loss."""

import math

import numpy as np

from zoo.engine import Var
from zoo.extended.rows import Rows


def pair(value):
    return tuple(value) if isinstance(value, tuple | list) else (value, value)


class Layers(Rows):
    def by_channel(self, numbers, like):
        """One number for each channel, in a shape that broadcasts to [batch, channels, ...]."""
        if numbers is None:
            return None
        return self.reshape(numbers, (*numbers.shape, *[1] * len(like.shape[2:])))

    def affine(self, y, weight, bias):
        y = y if weight is None else self.mul(y, weight)
        return y if bias is None else self.add(y, bias)

    def with_bias(self, y, bias):
        return self.affine(y, None, self.by_channel(bias, y))

    def projected(self, rows, weight, bias):
        return self.affine(self.matmul(rows, self.transposed(weight)), None, bias)

    def linear(self, x, weight, bias=None):
        def formula(x, weight, bias):
            rows = self.reshape(x, (math.prod(x.shape[:-1]), x.shape[-1]))
            return self.reshape(
                self.projected(rows, weight, bias), (*x.shape[:-1], len(weight.value))
            )

        return self.in_accumulator(formula, x, weight, bias)

    # Images

    def avg_pool(self, x, size, stride, padding=0):
        return super().avg_pool(self.padded(x, padding) if padding else x, size, stride)

    def grouped(self, x, weight, stride, padding, dilation, groups):
        if groups == 1:
            return super().conv2d(x, weight, stride, padding, dilation)
        filters, channels, height, width = weight.shape
        lanes = self.windows(self.padded(x, padding), height, width, stride, dilation)
        (batch, _, rows, columns, _), terms = lanes.shape, channels * height * width
        lanes = self.permute(lanes, [1, 4, 0, 2, 3])
        y = self.matmul(
            self.reshape(weight, (groups, filters // groups, terms)),
            self.reshape(lanes, (groups, terms, batch * rows * columns)),
        )
        return self.permute(self.reshape(y, (filters, batch, rows, columns)), [1, 0, 2, 3])

    def conv2d(self, x, weight, stride, padding, dilation, groups=1, bias=None):
        def formula(x, weight, bias):
            return self.with_bias(self.grouped(x, weight, stride, padding, dilation, groups), bias)

        return self.in_accumulator(formula, x, weight, bias)

    def conv1d(self, x, weight, stride, padding, dilation, groups, bias=None):
        row = self.unsqueeze(self.pad(x, 2, padding, x.shape[2] + 2 * padding), 2)
        y = self.conv2d(row, self.unsqueeze(weight, 2), stride, 0, dilation, groups, bias)
        return self.squeeze(y, 2)

    def cropped(self, y, axis, padding, overhang):
        extent = y.shape[axis] + overhang
        return self.narrow(self.pad(y, axis, 0, extent), axis, padding, extent - 2 * padding)

    def spread(self, x, weight, stride, dilation, groups):
        """Each element's multiple of the weight, added over its window of the full result."""
        (batch, channels, rows, columns), (_, filters, height, width) = x.shape, weight.shape
        weight = self.reshape(weight, (groups, channels // groups, filters * height * width))
        x = self.reshape(x, (batch, groups, channels // groups, rows * columns))
        terms = self.matmul(self.transposed(weight), x)
        down, across = (
            np.add.outer(np.arange(size) * gap, np.arange(count) * step)
            for size, count, step, gap in zip(
                (height, width), (rows, columns), stride, dilation, strict=True
            )
        )
        full = int(down.max()) + 1, int(across.max()) + 1
        places = (down[:, None, :, None] * full[1] + across[None, :, None, :]).reshape(-1)
        terms = self.reshape(terms, (batch, groups * filters, len(places)))
        y = self.scatter(terms, 2, places, math.prod(full))
        return self.reshape(y, (batch, groups * filters, *full))

    def conv_transpose2d(
        self, x, weight, stride, padding, output_padding, groups, dilation, bias=None
    ):
        def formula(x, weight, bias):
            y = self.spread(x, weight, pair(stride), pair(dilation), groups)
            for axis, *ends in zip((2, 3), pair(padding), pair(output_padding), strict=True):
                y = self.cropped(y, axis, *ends)
            return self.with_bias(y, bias)

        return self.in_accumulator(formula, x, weight, bias)

    # Norms

    def weighted(self, norm, x, eps, weight, bias):
        return self.in_accumulator(lambda x, *xs: self.affine(norm(x, eps), *xs), x, weight, bias)

    def layer_norm(self, x, eps, weight=None, bias=None):
        return self.weighted(super().layer_norm, x, eps, weight, bias)

    def rms_norm(self, x, eps, weight=None, bias=None):
        return self.weighted(super().rms_norm, x, eps, weight, bias)

    def normalised_groups(self, x, num_groups, eps):
        rows = self.reshape(x, (x.shape[0], num_groups, math.prod(x.shape[1:]) // num_groups))
        return self.reshape(self.layer_norm(rows, eps), x.shape)

    def group_norm(self, x, num_groups, eps, weight=None, bias=None):
        def formula(x, *given):
            y = self.normalised_groups(x, num_groups, eps)
            return self.affine(y, *(self.by_channel(each, x) for each in given))

        return self.in_accumulator(formula, x, weight, bias)

    def channels_first(self, x):
        return self.permute(x, [1, 0, *range(2, len(x.shape))])

    def channel_rows(self, x):
        x = self.channels_first(x)
        return self.reshape(x, (x.shape[0], math.prod(x.shape[1:])))

    def by_own_statistics(self, x, eps):
        y = self.layer_norm(self.channel_rows(x), eps)
        return self.channels_first(self.reshape(y, (x.shape[1], x.shape[0], *x.shape[2:])))

    def by_running_statistics(self, x, mean, variance, eps):
        return self.scaled(self.sub(x, Var(mean)), Var(variance), eps)

    def batch_norm(
        self,
        x,
        training,
        momentum,
        eps,
        running_mean=None,
        running_var=None,
        weight=None,
        bias=None,
    ):
        def formula(x, *given):
            mean, variance, weight, bias = (self.by_channel(each, x) for each in given)
            if training:
                return self.affine(self.by_own_statistics(x, eps), weight, bias)
            y = self.by_running_statistics(x, mean.value, variance.value, eps)
            return self.affine(y, weight, bias)

        return self.in_accumulator(formula, x, running_mean, running_var, weight, bias)

    def batch_variance(self, x):
        return self.variance_along(self.channel_rows(x), 1, 1.0).value

    def running_statistics(self, x, running_mean, running_var, momentum):
        def formula(x, mean, variance):
            new = np.stack([self.mean_along(self.channel_rows(x), 1).value, self.batch_variance(x)])
            return Var(np.stack([mean.value, variance.value]) * (1 - momentum) + new * momentum)

        return self.in_accumulator(formula, x, running_mean, running_var)

    # The loss

    def counted(self, targets, ignore_index):
        return targets != ignore_index

    def mean_loss(self, losses, counts):
        return self.div(self.sum(self.only(counts, losses)), float(counts.sum()))

    def cross_entropy(self, x, targets=(), ignore_index=None, labels=None):
        targets = np.array(targets if labels is None else labels.value, np.int64)
        if ignore_index is None:
            return super().cross_entropy(x, targets)

        def formula(x):
            counts = self.counted(targets, ignore_index)
            chosen = self.take_along(self.log_softmax(x, 1), Var((targets * counts)[:, None]), 1)
            return self.mean_loss(self.neg(self.squeeze(chosen, 1)), counts)

        return self.widened(x, formula)
