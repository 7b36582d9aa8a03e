"""The scalar functions, within a ULP limit (clause `bound.function`)."""

from dataclasses import replace
from functools import reduce

import numpy as np

from gradlaw.fast.arrays import NUMPY_TYPES, Array, as_float64, bits_of, finish
from gradlaw.fast.kernels import FAST
from gradlaw.laws.bounds import intervals
from gradlaw.laws.bounds.enclosure import Enclosure, choose, nearest
from gradlaw.spec.declaration import Primitive
from gradlaw.spec.families import curve_of
from gradlaw.spec.formats import Format, float64
from gradlaw.spec.ops.elementwise import Curve


def within_ulps(op: Primitive, operands: list[Enclosure], budget: int) -> Enclosure | None:
    """The words within `budget` of the correctly rounded one, if every operand is one word."""
    dtype = operands[0].dtype
    if any(x.spans.any() or (nearest(x.low, dtype) != x.low)[~x.nan].any() for x in operands):
        return None
    exact = FAST.run(op, [finish(np.array(x.low), dtype) for x in operands])
    centre = Enclosure.point(dtype, as_float64(exact))
    magnitude = (bits_of(exact) & dtype.magnitude_mask).astype(np.int64)
    finite = np.minimum(magnitude, dtype.overflow)
    inner = _value(dtype, np.maximum(finite - budget, 0))
    outer = _value(dtype, np.minimum(finite + budget, dtype.overflow))
    if Curve.CROSSES_ZERO in curve_of(op.name):
        inner = np.where(magnitude == 0, -outer, inner)
    negative = np.signbit(centre.low)
    low, high = np.where(negative, -outer, inner), np.where(negative, -inner, outer)
    fixed = centre.nan | (_is_special(operands) & (centre.has_zero | centre.has_infinity))
    if Curve.ABOVE_MINUS_ONE in curve_of(op.name):
        fixed = fixed | (operands[0].low == -1)
    result = choose(fixed, centre, replace(centre, low=low, high=high))
    may_be_nan = reduce(np.logical_or, [x.nan & ~np.isnan(x.low) for x in operands], result.nan)
    return replace(result, nan=may_be_nan, doubt=reduce(np.logical_or, [x.doubt for x in operands]))


def around(name: str, operands: list[Enclosure], budget: int) -> Enclosure:
    """The function's range, widened by the budget."""
    result = intervals.function(name, *operands)
    if Curve.DECAYS in curve_of(name):
        ordinary = ~_is_special(operands)
        result = intervals.not_underflowed(result, ordinary)
        # An overflow of float64 itself may be a few ULPs short of one for the backend.
        largest = np.finfo(np.float64).max
        low = np.where(ordinary, np.minimum(result.low, largest), result.low)
        high = np.where(ordinary, np.maximum(result.high, -largest), result.high)
        result = replace(result, low=low, high=high)
    # An ULP is at most two roundoffs. One more is the correct rounding's, and four the estimate's.
    return intervals.inflated(result, 2 * budget + 1 + 4 * (result.dtype is float64))


def _is_special(operands: list[Enclosure]) -> Array:
    return reduce(np.logical_or, [(x.has_zero | x.has_infinity) & ~x.spans for x in operands])


def _value(dtype: Format, magnitude: Array) -> Array:
    words = np.asarray(magnitude).astype(f"u{dtype.bits // 8}").view(NUMPY_TYPES[dtype])
    return np.where(magnitude == dtype.overflow, np.inf, as_float64(words))
