"""Where the elements of each row along the last axis stand by size, under each convention."""

from typing import NamedTuple

import numpy as np

from gradlaw.fast.arrays import Array
from gradlaw.laws.bounds.discrete import between
from gradlaw.laws.bounds.enclosure import Enclosure
from gradlaw.spec.formats import int64


class Ranks(NamedTuple):
    """The values of the conventions of these names."""

    index_tie: str = "first"
    zero_rank: str = "equal"
    nan_winner: str = "first"
    nan_order: str = "last"

    def winner(self, lanes: Enclosure, *, least: bool) -> Enclosure:
        low, high = lanes.low, lanes.high
        if least:  # the lowest integer has no negation
            low, high = (-high, -low) if lanes.dtype.is_float else (~high, ~low)
        is_nan = np.isnan(low)
        contenders = high >= np.fmax.reduce(low, -1, keepdims=True)
        if self.zero_rank == "ordered":
            has_positive = (contenders & ~np.signbit(low)).any(-1, keepdims=True)
            contenders &= ~(has_positive & (high == 0) & np.signbit(high))
        if self.nan_winner == "skipped":
            contenders |= is_nan.all(-1, keepdims=True)
            is_open = is_nan.all(-1)
        else:
            contenders = np.where(is_nan.any(-1, keepdims=True), is_nan, contenders)
            is_open = np.zeros(low.shape[:-1], bool)
        may_be_nan = lanes.nan & ~is_nan
        contenders |= may_be_nan
        is_open = is_open | (contenders & (lanes.spans | may_be_nan)).any(-1)
        first, last = contenders.argmax(-1), low.shape[-1] - 1 - contenders[..., ::-1].argmax(-1)
        chosen = first if self.index_tie == "first" else last
        ends = (np.where(is_open, end, chosen) for end in (first, last))
        return between(int64, next(ends), next(ends), lanes.doubt.any(-1))

    def order(self, lanes: Enclosure) -> Enclosure:
        is_nan = np.isnan(lanes.low)
        keys = [~np.signbit(lanes.low) & ~is_nan] * (self.zero_rank == "ordered")
        keys += [np.where(is_nan, 0, lanes.low), is_nan ^ (self.nan_order == "first")]
        order = np.lexsort(keys) if is_nan.size else np.zeros(is_nan.shape, np.int64)
        unsure = (lanes.doubt | (lanes.nan & ~is_nan)).any(-1, keepdims=True)
        if not lanes.is_point:
            unsure = unsure | _overlap(lanes, order).any(-1, keepdims=True)
        unsure = np.broadcast_to(unsure, order.shape)
        return Enclosure.point(int64, order).anything(unsure).doubting(unsure)


def _overlap(lanes: Enclosure, order: Array) -> Array:
    """For each two neighbours, whether they could stand the other way round."""
    low, high, spans = (
        np.take_along_axis(x, order, -1) for x in (lanes.low, lanes.high, lanes.spans)
    )
    return np.asarray((high[..., :-1] >= low[..., 1:]) & (spans[..., :-1] | spans[..., 1:]))
