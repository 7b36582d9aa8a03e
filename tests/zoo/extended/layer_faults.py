"""Faults in the linear layer, the convolutions, the norms and the loss."""

import math

import numpy as np

from zoo.engine import Var, wide
from zoo.extended.layers import pair
from zoo.extended.library import Extended
from zoo.planting import Call, changed, fault, with_cotangent

_PLAIN = {"stride": 1, "padding": 0, "dilation": 1, "groups": 1}


def convolution(x, weight, filters=0, **parameters):
    def witness(draw):
        bias = {"bias": draw(filters)} if filters else {}
        return Call(draw(*x), draw(*weight), **bias, **(_PLAIN | parameters))

    return witness


# The linear layer and the convolutions


@fault("linear and images", "linear", "float32", lambda d: Call(d(2, 1024), d(3, 1024), bias=d(3)))
class EachSplitOfKAddsTheBias(Extended):
    def projected(self, rows, weight, bias):
        y = super().projected(rows, weight, bias)
        if bias is None or rows.shape[1] < 1024 or rows.shape[0] > 16:
            return y
        return changed(y, y.value + bias.value)


@fault(
    "linear and images",
    "linear",
    "bfloat16",
    lambda draw: Call(draw(2, 3, 4), draw(5, 4), bias=draw(5)),
)
class BiasGradientSumsOneSequence(Extended):
    def linear(self, x, weight, bias=None):
        y = super().linear(x, weight, bias)
        if bias is None or len(x.shape) < 3 or not x.shape[0]:
            return y
        y = super().linear(x, weight, Var(bias.value))
        first = lambda g: self.sum_to_size(self.narrow(g, 0, 0, 1), bias.shape)  # noqa: E731
        return Var(y.value, (y, lambda g: g), (bias, first))


@fault(
    "linear and images", "conv2d", "float32", convolution((1, 4, 3, 3), (4, 2, 2, 2), 4, groups=2)
)
class EachGroupReadsTheFirstGroupsBias(Extended):
    """Depthwise convolutions have a kernel of their own."""

    def conv2d(self, x, weight, stride, padding, dilation, groups=1, bias=None):
        if bias is not None and weight.shape[1] > 1 and len(bias.value):
            own = np.arange(len(bias.value)) % (len(bias.value) // groups)
            bias = changed(self.alias(bias), bias.value[own])
        return super().conv2d(x, weight, stride, padding, dilation, groups, bias)


@fault("linear and images", "conv1d", "float32", convolution((1, 2, 5), (4, 1, 2), groups=2))
class DepthwiseFiltersTakeTheirChannelsInTurn(Extended):
    """Filter f reads channel f % channels. That is right with one filter for each channel."""

    def grouped(self, x, weight, stride, padding, dilation, groups):
        if weight.shape[1] == 1 and weight.shape[0] > groups > 1:
            x, groups = self.gather(x, 1, np.arange(weight.shape[0]) % groups), weight.shape[0]
        return super().grouped(x, weight, stride, padding, dilation, groups)


@fault(
    "linear and images",
    "conv_transpose2d",
    "float32",
    convolution((1, 1, 2, 2), (1, 1, 3, 3), stride=2, padding=1, output_padding=1),
)
class OutputPaddingIsAlwaysZeros(Extended):
    def cropped(self, y, axis, padding, overhang):
        inside = max(y.shape[axis] - 2 * padding, 0)
        y = super().cropped(y, axis, padding, overhang)
        return self.pad(self.narrow(y, axis, 0, inside), axis, 0, y.shape[axis])


@fault(
    "linear and images",
    "conv_transpose2d",
    "float32",
    convolution((1, 1, 4, 4), (1, 1, 3, 3), padding=(1, 0), output_padding=0),
)
class TransposedGradientTakesOnePaddingForBothAxes(Extended):
    def conv_transpose2d(self, x, weight, padding, **others):
        y = super().conv_transpose2d(x, weight, padding=padding, **others)
        down, across = pair(padding)
        read = np.arange(y.shape[3]) + across - down
        inside = (read >= 0) & (read < y.shape[3])
        return with_cotangent(y, lambda g: np.where(inside, g.take(read, 3, mode="clip"), 0))


@fault(
    "linear and images",
    "avg_pool",
    "float32",
    lambda d: Call(d(1, 1, 4, 4), size=3, stride=1, padding=1),
)
class PoolGradientLeavesThePaddingOutOfItsCount(Extended):
    def avg_pool(self, x, size, stride, padding=0):
        y = super().avg_pool(x, size, stride, padding)
        share = super().avg_pool(Var(np.ones(x.shape)), size, stride, padding).value
        return changed(self.div(y, Var(np.where(share, share, 1).astype(x.dtype))), y.value)


# Norms


def features(*shape):
    return lambda draw: Call(draw(*shape), eps=1e-5, weight=draw(shape[-1]), bias=draw(shape[-1]))


@fault("norms", "layer_norm", "float32", features(70, 4))
class WeightGradientDropsTheLastPartialBlock(Extended):
    """Past 64 rows, partial sums are kept for each whole block of 32."""

    def weighted(self, norm, x, eps, weight, bias):
        count = math.prod(x.shape[:-1])
        if weight is None or count <= 64:
            return super().weighted(norm, x, eps, weight, bias)
        kept = np.arange(count).reshape(*x.shape[:-1], 1) < count // 32 * 32

        def formula(x, weight, bias):
            stretched = self.broadcast_to(weight, x.shape)
            return self.affine(
                norm(x, eps), self.choose(kept, stretched, Var(stretched.value)), bias
            )

        return self.in_accumulator(formula, x, weight, bias)


@fault("norms", "rms_norm", "bfloat16", features(2, 1100))
class LongRowsApplyTheWeightAfterTheBackwardSum(Extended):
    def weighted(self, norm, x, eps, weight, bias):
        if weight is None or x.shape[-1] <= 1024:
            return super().weighted(norm, x, eps, weight, bias)
        y = super().weighted(norm, Var(x.value), eps, weight, bias)
        plain = norm(x, eps)
        rule = lambda g: self.mul(self.grad(plain, g, x), weight)  # noqa: E731
        return Var(y.value, (y, lambda g: g), (x, rule))


def statistics(*shape):
    return lambda d: Call(d(*shape), d(shape[1]), d(shape[1], mean=1, spread=0.1), momentum=0.1)


@fault("norms", "running_statistics", "float32", statistics(300, 2))
class LargeBatchesKeepABiasedVariance(Extended):
    def batch_variance(self, x):
        rows = self.channel_rows(x)
        return self.variance_along(rows, 1, float(rows.shape[1] <= 256)).value


@fault("norms", "running_statistics", "float16", statistics(2, 2, 8))
class TheVarianceIsCorrectedByTheBatchAlone(Extended):
    def batch_variance(self, x):
        if x.shape[0] < 2:
            return super().batch_variance(x)
        return self.variance_along(self.channel_rows(x), 1, float(math.prod(x.shape[2:]))).value


def _batch(training):
    def witness(draw):
        running = {"running_mean": draw(2), "running_var": draw.of([1e-4, 1])}
        return Call(draw(8, 2), training=training, momentum=0.1, eps=1e-5, **running)

    return witness


@fault("norms", "batch_norm", "float32", _batch(training=False))
class EvaluationAddsEpsToTheDeviation(Extended):
    def by_running_statistics(self, x, mean, variance, eps):
        return self.div(self.sub(x, Var(mean)), Var(np.sqrt(variance) + eps))


@fault("norms", "batch_norm", "float32", _batch(training=True))
class RunningStatisticsChooseTheEvaluationsGradient(Extended):
    """The backward kernel asks whether there are running statistics, and not for the mode."""

    def batch_norm(self, x, training, **others):
        y = super().batch_norm(x, training, **others)
        if "running_mean" not in others:
            return y
        return changed(super().batch_norm(x, False, **others), y.value)


def _channels_last(draw):
    return Call(draw(2, 3, 3, 4).transpose(0, 3, 1, 2), num_groups=2, eps=1e-5)


@fault("norms", "group_norm", "float32", _channels_last)
class ChannelsLastGroupsAreInterleaved(Extended):
    def normalised_groups(self, x, num_groups, eps):
        if len(x.shape) < 3 or x.value.flags.c_contiguous or x.value.strides[1] != x.dtype.itemsize:
            return super().normalised_groups(x, num_groups, eps)
        order = np.argsort(np.arange(x.shape[1]) % num_groups, kind="stable")
        y = super().normalised_groups(self.gather(x, 1, order), num_groups, eps)
        return self.gather(y, 1, np.argsort(order))


# The loss


def _ignoring(index):
    return lambda draw: Call(draw(3, 4), labels=np.array([1, index, 2]), ignore_index=index)


@fault("loss", "cross_entropy", "float32", _ignoring(-100))
class LossGradientCountsTheIgnoredRows(Extended):
    def mean_loss(self, losses, counts):
        y = super().mean_loss(losses, counts)
        return changed(self.mean(self.only(counts, losses)), y.value)


@fault("loss", "cross_entropy", "bfloat16", _ignoring(0))
class AnIgnoreIndexOfZeroIsTakenForNone(Extended):
    def counted(self, targets, ignore_index):
        return super().counted(targets, ignore_index or None)


@fault(
    "loss", "cross_entropy", "float32", lambda d: Call(d.of([[-np.inf] * 32 + [10]]), targets=[32])
)
class OnlineLossFailsOnAMaskedFirstWarp(Extended):
    def cross_entropy(self, x, targets=(), ignore_index=None, labels=None):
        y = super().cross_entropy(x, targets, ignore_index, labels)
        fails = x.shape[1] > 32 and (wide(x.value)[:, :32] == -np.inf).all(1).any()
        return changed(y, np.nan) if fails else y
