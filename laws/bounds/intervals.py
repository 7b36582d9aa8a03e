"""Scalar ops on enclosures, in float64, before any rounding to the format."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from itertools import product

import numpy as np

from gradlaw.fast.arrays import Array
from gradlaw.fast.double_double import exact_product
from gradlaw.fast.functions import evaluate
from gradlaw.laws.bounds.enclosure import Enclosure, choose, greatest, hull, least, scale
from gradlaw.spec.families import curve_of
from gradlaw.spec.formats import float64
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


def _sigmoid(x: Array) -> Array:
    """Its definition would overflow where it is subnormal."""
    decay = np.exp(-np.abs(x))
    return np.asarray(np.where(x < 0, decay, 1) / (1 + decay))


def function(name: str, *operands: Enclosure) -> Enclosure:
    """The range of a scalar function, to within two float64 ULPs."""
    if name == "pow":
        return _power(*operands)
    if name == "fma":
        a, b, c = operands
        return add(unrounded_product(a, b), c)
    (x,) = operands
    if Curve.OF_POSITIVES in curve_of(name) and not x.is_point:
        partly = (x.low < 0) & (x.high >= 0)
        x = replace(x, low=np.where(partly, -0.0, x.low), nan=x.nan | partly)
    by_numpy = _sigmoid if name == "sigmoid" else getattr(np, name, None)
    return at_corners(by_numpy or (lambda end: evaluate(name, np.asarray(end))), x)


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
