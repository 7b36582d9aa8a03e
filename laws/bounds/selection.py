"""Maxima of enclosures along the last axis, and where their gradients may go."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gradlaw.fast.arrays import Array
from gradlaw.laws.bounds import intervals
from gradlaw.laws.bounds.enclosure import Enclosure, choose, nearest


def largest(lanes: Enclosure, zero_tie: str) -> Enclosure:
    """The maximum. `zero_tie` is the value of that convention."""
    low, high = lanes.low.max(-1), lanes.high.max(-1)
    zeros = lanes.has_zero
    if zeros.any():
        negative, positive = zeros & np.signbit(lanes.low), zeros & ~np.signbit(lanes.high)
        if zero_tie in ("first", "last"):
            unsure = lanes.spans.any(-1, keepdims=True)
            candidates = _only(zeros, zero_tie) | unsure
            negative, positive = negative & candidates, positive & candidates
        may_be_negative, may_be_positive = negative.any(-1), positive.any(-1)
        if zero_tie == "ordered":
            may_be_negative &= ~(positive & ~negative).any(-1)
        low = np.where(low == 0, np.where(may_be_negative, -0.0, 0.0), low)
        high = np.where(high == 0, np.where(may_be_positive, 0.0, -0.0), high)
    nan, doubt = (np.asarray(marks.any(-1)) for marks in (lanes.nan, lanes.doubt))
    return Enclosure(lanes.dtype, low, high, nan, doubt, lanes.free)


def _only(marks: Array, which: str) -> Array:
    """The first or the last mark of each row."""
    if which == "last":
        return _only(marks[..., ::-1], "first")[..., ::-1]
    return np.asarray(marks & (marks.cumsum(-1) == 1))


class Routing(NamedTuple):
    """The share of the cotangent that each element gets."""

    shares: Array
    masks: bool
    """Whether a share of nothing is a product with zero, and not +0.0."""
    unspecified: Array
    unsure: Array

    def apply(self, cotangent: Enclosure) -> Enclosure:
        result = intervals.mul(cotangent, Enclosure.point(cotangent.dtype, self.shares))
        inexact = np.abs(np.frexp(self.shares)[0]) > 0.5
        if inexact.any():  # the count, its reciprocal and the product may each be rounded
            widened = replace(intervals.inflated(result, 4), free=result.free)
            result = choose(inexact, widened, result)
        halved = (self.shares != 0) & (np.abs(self.shares) < 1)
        if halved.any():
            low, high = nearest(result.low, result.dtype), nearest(result.high, result.dtype)
            result = replace(result, low=np.fmin(result.low, low), high=np.fmax(result.high, high))
        if not self.masks:
            result = choose(self.shares == 0, Enclosure.point(result.dtype, 0.0), result)
        return result.anything(self.unspecified | self.unsure).doubting(self.unsure)


def to_winners(lanes: Enclosure, real: Array | bool, tie: str, nan: str, *, masks: bool) -> Routing:
    """`tie` and `nan` are the values of `tie_gradient` and `nan_gradient`.

    `real` is false for the lanes that only repeat another.
    """
    only_nan = np.isnan(lanes.low)
    has_nan = only_nan.any(-1, keepdims=True)
    contenders = (lanes.high >= lanes.low.max(-1, keepdims=True)) & real
    count = contenders.sum(-1, keepdims=True)
    shares = contenders / np.maximum(count, 1) if tie == "split" else _only(contenders, tie)
    shares = np.where(has_nan, _only(only_nan, "first"), shares).astype(np.float64)
    overlapping = (count > 1) & (contenders & lanes.spans).any(-1, keepdims=True)
    unsure = (contenders & overlapping) | ((lanes.nan & ~only_nan) | lanes.doubt).any(
        -1, keepdims=True
    )
    return Routing(shares, masks, has_nan & (nan == "unspecified") & np.ones_like(only_nan), unsure)


def by_sign(x: Enclosure, at_zero: str, *, masks: bool) -> Routing:
    """The gradient of `abs`. `at_zero` is the value of `abs_slope`. At NaN the formulas differ."""
    sign = np.where(np.signbit(x.low) & ~np.isnan(x.low), -1.0, 1.0)
    slope = sign if at_zero == "sign" else float(at_zero == "one")
    unsure = (x.has_zero & x.spans) | x.doubt
    return Routing(np.where(x.low == 0, slope, sign), masks, x.nan, unsure)
