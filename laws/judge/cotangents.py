"""What the models of gradients do to a cotangent on its way."""

from dataclasses import replace

from gradlaw.engine.tensor import Tensor
from gradlaw.laws.bounds import intervals
from gradlaw.laws.bounds.enclosure import Enclosure
from gradlaw.laws.bounds.kernels import Enclosing
from gradlaw.laws.bounds.roundoff import ROUNDINGS_PER_FREE_OP
from gradlaw.laws.judge.lifts import (
    Altered,
    freed,
    magnitude_of,
    outside_range,
    range_top,
)
from gradlaw.spec import ops
from gradlaw.spec.formats import float64
from gradlaw.spec.values import Value


def guarded_cotangent(kernels: Enclosing, g: Enclosure) -> Enclosure:
    """Outside the range, another formula may underflow or overflow where ours does not."""
    outside, g = outside_range(g, g.dtype, infinite=True), freed(g)
    if not outside.any():
        return g
    if g.dtype.bits < 16 or not kernels.is_last_order:
        return g.doubting(outside)
    # A gradient is linear in g. So underflow costs what it would at the range's lower end, and
    # overflow leaves no finite number, which the chance of a NaN stands for.
    is_large = magnitude_of(g) > 1
    lost = (outside & ~is_large) * (kernels.roundoff.floor(g.dtype) * range_top(g.dtype) ** 3)
    widened = replace(g, low=g.low - lost, high=g.high + lost, nan=g.nan | (outside & is_large))
    # The bounds are computed in float64, which can overflow too.
    return widened.doubting(magnitude_of(g) > range_top(float64))


def rounded_freely(kernels: Enclosing, cotangent: Enclosure) -> Enclosure:
    """Another formula may scale the terms of a sum where ours scales the sum."""
    return intervals.inflated(guarded_cotangent(kernels, cotangent), ROUNDINGS_PER_FREE_OP)


def held_as(value: Enclosure, x: Tensor) -> Tensor:
    """An operand that is in doubt has a gradient that is."""
    return Altered(lambda _: value, lambda gradient: gradient.doubting(value.doubt))(x)


def noted(result: Value, cotangents: list[Enclosure]) -> Value:
    """Each cotangent that arrives is added to the list."""

    def arriving(cotangent: Enclosure) -> Enclosure:
        cotangents.append(cotangent)
        return cotangent

    return Altered(back=arriving)(result)


def kept(x: Value, axis: int) -> Value:
    return ops.unsqueeze(x, axis=axis)
