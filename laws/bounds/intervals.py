"""Scalar ops on enclosures, in float64, before any rounding to the format."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from itertools import product

import numpy as np

from gradlaw.fast.arrays import Array
from gradlaw.fast.double_double import exact_product
from gradlaw.fast.fma import to_round
from gradlaw.fast.functions import estimate, evaluate
from gradlaw.laws.bounds.enclosure import Enclosure, choose, greatest, hull, least, scale
from gradlaw.spec.families import curve_of
from gradlaw.spec.formats import Format, float64
from gradlaw.spec.ops.elementwise import Curve


def at_corners(function: Callable[..., Array], *operands: Enclosure) -> Enclosure:
    """The range of a function that is monotone in each operand."""
    corners = [np.asarray(function(*ends)) for ends in product(*(x.ends for x in operands))]
    return Enclosure(
        operands[0].dtype,
        reduce(least, corners),
        reduce(greatest, corners),
        reduce(np.logical_or, [*map(np.isnan, corners), *(x.nan for x in operands)]),
        reduce(np.logical_or, [x.doubt for x in operands]),
        any(x.free for x in operands),
    )


def _including_zero(x: Enclosure, where: Array) -> Enclosure:
    if not where.any():
        return x
    return choose(where, hull(x, Enclosure.point(x.dtype, 0.0)).either_zero(), x)


def add(a: Enclosure, b: Enclosure) -> Enclosure:
    return at_corners(np.add, a, b)


def sub(a: Enclosure, b: Enclosure) -> Enclosure:
    return at_corners(np.subtract, a, b)


def absolute(x: Enclosure) -> Enclosure:
    result = at_corners(np.abs, x)
    return result if x.is_point else replace(result, low=np.where(x.has_zero, 0.0, result.low))


def mul(a: Enclosure, b: Enclosure) -> Enclosure:
    if a is b and not a.is_point:  # a square is never negative
        magnitude = absolute(a)
        return at_corners(np.multiply, magnitude, magnitude)
    result = at_corners(np.multiply, a, b)
    if result.is_point:
        return result
    undefined = (a.has_zero & b.has_infinity) | (b.has_zero & a.has_infinity)
    result = _including_zero(result, undefined & (a.spans | b.spans))
    return replace(result, nan=result.nan | undefined)


def unrounded_product(a: Enclosure, b: Enclosure) -> Enclosure:
    """`mul` as a fused multiply-add sees it. float64 cannot hold its own products."""
    result = mul(a, b)
    if a.dtype is not float64:
        return result
    high, error = exact_product(a.low, b.low)
    trusted = (error == 0) & (np.abs(high) > 2.0**-900)
    special = (a.low == 0) | (b.low == 0) | ~np.isfinite(a.low) | ~np.isfinite(b.low)
    return nudged(result, ~(trusted | special) | a.spans | b.spans)


def nudged(x: Enclosure, where: Array) -> Enclosure:
    """One float64 ULP wider, where float64 itself had to round."""
    if not where.any():
        return x
    low = np.where(where, np.nextafter(x.low, -np.inf), x.low)
    return replace(x, low=low, high=np.where(where, np.nextafter(x.high, np.inf), x.high))


def div(a: Enclosure, b: Enclosure) -> Enclosure:
    result = at_corners(np.divide, a, b)
    if result.is_point:
        return result
    undefined = (a.has_zero & b.has_zero) | (a.has_infinity & b.has_infinity)
    result = _including_zero(result, undefined & (a.spans | b.spans))
    pole = b.has_zero & (np.signbit(b.low) != np.signbit(b.high)) & ~np.isnan(a.low)
    return replace(result, nan=result.nan | undefined).anything(pole).doubting(pole)


def fma(a: Enclosure, b: Enclosure, c: Enclosure) -> Enclosure:
    """Its ends are not exact, but round to the format as the exact ones do."""
    result = at_corners(partial(to_round, a.dtype), a, b, c)
    # The corners can miss zero times an infinity, and what lies beside it.
    unbounded = (a.has_infinity | b.has_infinity) & (a.spans | b.spans)
    return choose(unbounded, add(mul(a, b), c), result) if unbounded.any() else result


def _sigmoid(x: Array) -> Array:
    """Its definition would overflow where it is subnormal."""
    decay = np.exp(-np.abs(x))
    return np.asarray(np.where(x < 0, decay, 1) / (1 + decay))


def _in_float64(name: str, dtype: Format) -> Callable[[Array], Array]:
    by_numpy: Callable[[Array], Array] | None = getattr(np, name, None)
    if name == "sigmoid":
        return _sigmoid
    ours = evaluate if dtype is float64 else estimate
    return by_numpy or (lambda end: ours(name, np.asarray(end)))


def function(name: str, *operands: Enclosure) -> Enclosure:
    """The range of a scalar function. Its ends are good to two ULPs in float64, and to 2^-44 in
    the other formats."""
    if name == "pow":
        return _power(*operands)
    (x,), curve = operands, curve_of(name)
    at = _in_float64(name, x.dtype)
    if x.is_point:
        return at_corners(at, x)
    if curve & (Curve.OF_POSITIVES | Curve.ABOVE_MINUS_ONE):
        edge = -0.0 if Curve.OF_POSITIVES in curve else -1.0
        partly = (x.low < edge) & (x.high >= edge)
        x = replace(x, low=np.where(partly, edge, x.low), nan=x.nan | partly)
    result = at_corners(at, x)
    if Curve.PERIODIC in curve:
        return _with_turning_points(result, x, np.cos if Curve.ODD in curve else _minus_sine)
    if Curve.OF_POSITIVES | Curve.FALLS in curve:  # the two zeros give the two infinities
        has_pole = np.signbit(x.low) & ~np.signbit(x.high) & x.has_zero
        return replace(result, high=np.where(has_pole, np.inf, result.high))
    return result


def _minus_sine(x: Array) -> Array:
    return np.asarray(-np.sin(x))


def _with_turning_points(
    ends: Enclosure, x: Enclosure, slope: Callable[[Array], Array]
) -> Enclosure:
    """An interval shorter than π holds one at most, and the slope's sign changes there."""
    is_long, first, last = x.high - x.low > 3, slope(x.low), slope(x.high)
    low = np.where(is_long | ((first < 0) & (last > 0)), -1.0, ends.low)
    return replace(ends, low=low, high=np.where(is_long | ((first > 0) & (last < 0)), 1, ends.high))


def _power(a: Enclosure, b: Enclosure) -> Enclosure:
    # The exponent is copied because numpy takes a square root for a repeated exponent of 0.5.
    result = at_corners(lambda x, y: np.power(np.ravel(x), y.flatten()).reshape(y.shape), a, b)
    result = replace(result, nan=np.where((b.low == 0) & ~b.spans, b.nan, result.nan))
    not_monotone = np.signbit(a.low) & (b.spans | (a.spans & a.has_zero))
    return result.anything(not_monotone).doubting(not_monotone)


def inflated(x: Enclosure, roundings: float) -> Enclosure:
    """Wider by this many roundings. No rounding changes a sign, a zero or an infinity."""
    roundoff, tiniest, _, largest = scale(x.dtype)
    roundings += 2 * (x.dtype is float64)  # there the widening below is itself rounded
    share, floor = math.expm1(roundings * math.log1p(roundoff)), roundings * tiniest

    def lowered(end: Array) -> Array:
        moved = end - (np.abs(end) * share + floor)
        moved = np.where(end > 0, np.maximum(moved, 0.0), moved)
        moved = np.where(moved < -largest, -np.inf, moved)
        return np.where((end == 0) | np.isinf(end), end, moved)

    low, high = lowered(x.low), -lowered(-x.high)
    overflows = (np.isinf(low) & np.isfinite(x.low)) | (np.isinf(high) & np.isfinite(x.high))
    return replace(x, low=low, high=high, doubt=x.doubt | overflows, free=True)


def not_underflowed(x: Enclosure, where: Array) -> Enclosure:
    """Where the exact result is not zero, a zero end is float64's own underflow."""
    tiniest = scale(float64).tiniest
    return x.monotone(lambda end: np.where(where & (end == 0), np.copysign(tiniest, end), end))


def beats(a: Enclosure, b: Enclosure) -> tuple[Array, Array]:
    """Where b surely beats a, and where that cannot be told."""
    surely = ~a.nan & (np.isnan(b.low) | (b.low > a.high))
    never = np.isnan(a.low) | (~b.nan & (b.high <= a.low))
    return surely, ~(surely | never)
