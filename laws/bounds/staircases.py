"""The steps and the remainder on enclosures (clause `bound.staircase`)."""

from dataclasses import replace

import numpy as np

from gradlaw.laws.bounds import intervals
from gradlaw.laws.bounds.enclosure import Enclosure, choose, hull, scale

# np.round scales its operand; np.rint does not.
UFUNCS: dict[str, np.ufunc] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
    "round": np.rint,
    "sign": np.sign,
}


def stepped(name: str, x: Enclosure) -> Enclosure:
    return replace(x.monotone(UFUNCS[name]), terms=None)


def remainder(a: Enclosure, b: Enclosure, *, flushes: bool) -> Enclosure:
    """Before its rounding."""
    result = intervals.at_corners(np.remainder, a, b)
    if not result.is_point:
        quotient = intervals.at_corners(np.floor_divide, a, b)
        is_flat = (quotient.low == quotient.high) & (np.abs(quotient.low) < 2.0**50)
        jumps = (a.spans | b.spans) & ~(is_flat & ~b.has_zero & ~quotient.nan)
        jumps &= ~np.isnan(a.low) & ~np.isnan(b.low)
        anywhere = hull(result, b, Enclosure.point(a.dtype, 0.0)).either_zero()
        result = choose(jumps, replace(anywhere, nan=result.nan | b.has_zero), result)
    if flushes:  # a tiny rest counts as zero, and so b is not added to it
        rest = intervals.at_corners(np.fmod, a, b)
        is_tiny = np.abs(rest.low) < scale(a.dtype).smallest_normal
        is_tiny &= (rest.low != 0) | (rest.high != 0)
        result = choose(is_tiny, hull(result, rest).either_zero(), result)
    return result


def whole_quotient(a: Enclosure, b: Enclosure) -> Enclosure:
    """floor(a / b), or its neighbour where rounding the quotient can carry it over a step."""
    exact = intervals.at_corners(np.floor_divide, a, b)
    quotient = intervals.div(a, b)
    near = intervals.inflated(quotient, 2).monotone(np.floor)
    divides = (np.fmod(a.low, b.low) == 0) & ~a.spans & ~b.spans
    doubt = quotient.nan | quotient.has_infinity | b.has_infinity | b.has_zero
    return intervals.inflated(choose(divides, exact, hull(exact, near)), 2).doubting(doubt)
