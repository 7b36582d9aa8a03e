"""The norms: over the last axis, over groups of channels, and over the batch."""

import math

from gradlaw.spec.declaration import Example, declare
from gradlaw.spec.errors import BadCase, BadExtent, BadRank
from gradlaw.spec.ops.functions import sqrt
from gradlaw.spec.ops.means import MeanAlong, Widened
from gradlaw.spec.ops.movement import concat, detach, permute, reshape, unsqueeze
from gradlaw.spec.ops.reductions import VarianceAlong
from gradlaw.spec.parameters import Divisor, Epsilon, Share
from gradlaw.spec.shapes import Shape, require_positive, require_shape
from gradlaw.spec.values import Value


def _require_eps(eps: float) -> None:
    if not 0 <= eps < math.inf:
        raise BadExtent(f"eps must be finite and not negative, not {eps}")


def affine(y: Value, weight: Value | None, bias: Value | None) -> Value:
    y = y if weight is None else y * weight
    return y if bias is None else y + bias


class Norm(Widened):
    """A norm over the last axis, times a weight and plus a bias, if they are given."""

    takes = "x[..., n], weight?[n], bias?[n]"
    example = Example((2, 3, 7), eps=1e-3)
    added = ("weight", "bias")

    eps: Epsilon

    def result_shape(self, *shapes: Shape) -> Shape:
        if not shapes[0]:
            raise BadRank("it needs a last axis")
        _require_eps(self.eps)
        for name, shape in zip(self.given, shapes[1:], strict=True):
            require_shape(f"the {name}", shape, shapes[0][-1:])
        return shapes[0]

    def row_mean(self, x: Value) -> Value:
        return unsqueeze(MeanAlong(axis=-1).formula(x), axis=-1)

    def scaled(self, x: Value, *given: Value) -> Value:
        return affine(x / sqrt(self.row_mean(x * x) + self.eps), *self.options(given))


class LayerNorm(Norm):
    """`rms_norm` of x minus its mean, over the last axis."""

    def formula(self, x: Value, *given: Value) -> Value:
        return self.scaled(x - self.row_mean(x), *given)


class RmsNorm(Norm):
    """x / sqrt(mean(x * x) + eps) * weight + bias, over the last axis."""

    def formula(self, x: Value, *given: Value) -> Value:
        return self.scaled(x, *given)


class OfChannels(Widened):
    """Its first operand is [batch, channels, ...], and each other has a number for each channel."""

    def result_shape(self, *shapes: Shape) -> Shape:
        if len(shapes[0]) < 2:
            raise BadRank("it needs a batch and channels")
        for operand, shape in zip(self.present[1:], shapes[1:], strict=True):
            require_shape(operand.name, shape, shapes[0][1:2])
        return shapes[0]

    def by_channel(self, x: Value, *given: Value) -> list[Value | None]:
        """Each optional operand, in a shape that broadcasts to x."""
        shape = (x.shape[1], *[1] * len(x.shape[2:]))
        return self.options([reshape(each, shape=shape) for each in given])


def channel_rows(x: Value) -> Value:
    """One row for each channel, in x's row-major order."""
    batch, channels, *rest = x.shape
    swapped = permute(x, axes=(1, 0, *range(2, len(x.shape))))
    return reshape(swapped, shape=(channels, batch * math.prod(rest)))


class GroupNorm(OfChannels):
    """`layer_norm` over each group of an example's channels, and then each channel's weight."""

    takes = "x[batch, channels, ...], weight?[channels], bias?[channels]"
    example = Example((2, 4, 3), num_groups=2, eps=1e-3)
    order = ("x", "num_groups", "weight", "bias", "eps")

    num_groups: Divisor
    eps: Epsilon = 1e-5

    def result_shape(self, *shapes: Shape) -> Shape:
        shape = super().result_shape(*shapes)
        _require_eps(self.eps)
        require_positive(num_groups=self.num_groups)
        if shape[1] % self.num_groups:
            raise BadExtent(f"{self.num_groups} groups do not divide {shape[1]} channels")
        return shape

    def formula(self, x: Value, *given: Value) -> Value:
        length = math.prod(x.shape[1:]) // self.num_groups
        rows = layer_norm(reshape(x, shape=(x.shape[0], self.num_groups, length)), eps=self.eps)
        return affine(reshape(rows, shape=x.shape), *self.by_channel(x, *given))


class BatchNorm(OfChannels):
    """Normalises each channel: in training by its own statistics, and else by the running ones.

    No tensor changes, so `momentum` has no effect here: `running_statistics` gives the new ones.
    """

    takes = (
        "x[batch, channels, ...], running_mean?:mean[channels], running_var?:variance[channels],"
        " weight?[channels], bias?[channels]"
    )
    example = Example((3, 3, 4), given=("running_mean", "running_var"), training=True, eps=1e-3)

    training: bool = False
    momentum: Share = 0.1
    eps: Epsilon = 1e-5

    def result_shape(self, *shapes: Shape) -> Shape:
        statistics = {"running_mean", "running_var"}.intersection(self.given)
        if len(statistics) == 1 or not (statistics or self.training):
            raise BadCase("it needs both running_mean and running_var, or in training neither")
        shape = super().result_shape(*shapes)
        _require_eps(self.eps)
        return shape

    def formula(self, x: Value, *given: Value) -> Value:
        mean, variance, weight, bias = self.by_channel(x, *given)
        if not self.training and mean is not None and variance is not None:
            return affine((x - detach(mean)) / sqrt(detach(variance) + self.eps), weight, bias)
        batch, channels, *rest = x.shape
        y = reshape(layer_norm(channel_rows(x), eps=self.eps), shape=(channels, batch, *rest))
        return affine(permute(y, axes=(1, 0, *range(2, len(x.shape)))), weight, bias)


class RunningStatistics(OfChannels):
    """[2, channels]: the running mean and variance after a training step of `batch_norm`."""

    takes = (
        "x:mean[batch, channels, ...], running_mean:mean[channels], running_var:variance[channels]"
    )
    example = Example((3, 3, 4), (3,), (3,))

    momentum: Share = 0.1

    def result_shape(self, *shapes: Shape) -> Shape:
        return 2, super().result_shape(*shapes)[1]

    def formula(self, x: Value, mean: Value, variance: Value) -> Value:
        rows = channel_rows(x)
        old = _stacked(mean, variance)
        new = _stacked(MeanAlong(1).formula(rows), VarianceAlong(1, correction=1).formula(rows))
        return detach(old * (1 - self.momentum) + new * self.momentum)


def _stacked(*rows: Value) -> Value:
    return concat([unsqueeze(row, axis=0) for row in rows], axis=0)


layer_norm = declare(LayerNorm)
rms_norm = declare(RmsNorm)
group_norm = declare(GroupNorm)
batch_norm = declare(BatchNorm)
running_statistics = declare(RunningStatistics)
