"""Errors that depend on the operand, as standards state them (clause `bound.stated`)."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import product
from typing import NamedTuple

import numpy as np

from gradlaw.fast.arrays import Array
from gradlaw.laws.bounds import intervals
from gradlaw.laws.bounds.enclosure import Enclosure, choose, hull, scale
from gradlaw.spec.conventions import SPEC_ULPS
from gradlaw.spec.formats import Format
from gradlaw.spec.profile import ErrorLimit, ErrorLimits

# A formula's error is taken to first order. This holds the rest, for errors of up to a sixteenth.
_HIGHER_ORDERS = 1 + 2**-4


class Reach(NamedTuple):
    value: Array
    radius: Array
    """Where no limit is stated, that of the spec's own budget."""
    is_stated: Array

    @property
    def share(self) -> Array:
        return np.asarray(self.radius / np.abs(self.value))


Inner = Callable[..., Array]
"""From a function and its operands to its relative error, which is NaN where none is stated."""


def _exact(name: str, *operands: Enclosure) -> Enclosure:
    return intervals.div(*operands) if name == "div" else intervals.function(name, *operands)


def _ulp(x: Array, dtype: Format) -> Array:
    size = np.clip(np.abs(x), scale(dtype).smallest_normal, scale(dtype).largest)
    return np.asarray(np.ldexp(1.0, np.frexp(size)[1] - dtype.precision))


def _of_a_power(inner: Inner, rounding: float, x: Array, y: Array) -> Array:
    near_one = np.where(x == 1, np.nextafter(x, 2), x)  # so that the relative error is finite
    exponent = y * np.log2(near_one)
    carried = np.exp2(np.abs(exponent) * (inner("log2", near_one) + rounding))
    return np.asarray(carried * (1 + inner("exp2", exponent)) - 1)


def _of_hyperbolics(inner: Inner, rounding: float, x: Array) -> Array:
    each = inner("exp", np.abs(x)) + rounding
    return np.asarray(each * (1 + 1 / np.abs(np.tanh(x))) + inner("div", np.sinh(x), np.cosh(x)))


def _of_one_exponential(inner: Inner, rounding: float, x: Array) -> Array:
    t = np.exp(2 * x)
    carried = inner("exp", 2 * x) / np.abs(np.sinh(2 * x))
    return np.asarray(carried + 2 * rounding + inner("div", t, t + 1))


def _of_a_logistic(inner: Inner, rounding: float, x: Array) -> Array:
    t = np.exp(-x)
    return np.asarray(inner("exp", -x) * t / (1 + t) + rounding + inner("div", np.ones(()), 1 + t))


_FORMULAS: dict[str, Callable[..., Array]] = {
    "1 / rsqrt(x)": lambda inner, _, x: inner("rsqrt", x) + inner("div", np.ones(()), x**-0.5),
    "x * rsqrt(x)": lambda inner, rounding, x: inner("rsqrt", x) + rounding,
    "exp2(y * log2(x))": _of_a_power,
    "sinh(x) / cosh(x)": _of_hyperbolics,
    "(exp(2 * x) - 1) / (exp(2 * x) + 1)": _of_one_exponential,
    "1 / (1 + exp(-x))": _of_a_logistic,
}


def _inner(limits: ErrorLimits, dtype: Format, name: str, *operands: Array) -> Array:
    reach = reach_of(limits, name, dtype, *operands)
    is_known = reach.is_stated | ((name, dtype) not in limits)
    return np.where(is_known & (np.abs(reach.value) <= scale(dtype).largest), reach.share, np.nan)


def reach_of(limits: ErrorLimits, name: str, dtype: Format, *operands: Array) -> Reach:
    """Of the limits that hold for an operand, the widest counts."""
    value = _exact(name, *(Enclosure.point(dtype, x) for x in operands)).low
    deciding = np.abs(operands[1]) if name == "div" else operands[0]

    def radius(limit: ErrorLimit) -> Array:
        ulps = limit.ulps + limit.per_unit * np.abs(deciding)
        # Past a power of two, the words lie further apart.
        found = limit.absolute + ulps * _ulp(np.abs(value) + limit.ulps * _ulp(value, dtype), dtype)
        if limit.formula:
            inner, rounding = partial(_inner, limits, dtype), 2 * scale(dtype).roundoff
            share = _HIGHER_ORDERS * _FORMULAS[limit.formula](inner, rounding, *operands)
            found = found + share * np.abs(value) + _ulp(value, dtype) / 2
        holds = (limit.between[0] <= deciding) & (deciding <= limit.between[1])
        return np.where(holds, found, np.nan)

    radii = [radius(limit) for limit in limits.get((name, dtype), ())]
    widest = reduce(np.fmax, radii, np.full(value.shape, np.nan))
    is_stated = np.isfinite(widest)
    for limit, own in zip(limits.get((name, dtype), ()), radii, strict=True):
        if limit.formula:  # where that overflows, the standards promise nothing
            is_stated &= np.isfinite(own) | (value == 0)
    is_special = ~reduce(np.logical_and, map(np.isfinite, (value, *operands)))
    if name == "pow" and any(limit.formula for limit in limits.get((name, dtype), ())):
        # Near 1 the logarithm may have the other sign, and then an overflow becomes a zero.
        (x, y), is_vast = operands, (value == 0) | np.isinf(value)
        may_turn = is_vast & np.isfinite(y) & (_inner(limits, dtype, "log2", x) > 0.5)
        is_stated, is_special = is_stated & ~may_turn, is_special & ~may_turn
    usual = np.where(is_stated, widest, SPEC_ULPS * _ulp(value, dtype))
    return Reach(value, np.where(is_special, 0, usual), is_stated | is_special)


def widened(
    limits: ErrorLimits, name: str, operands: Sequence[Enclosure], result: Enclosure
) -> Enclosure:
    if (name, result.dtype) not in limits:
        return result
    corners = product(*(x.ends for x in operands))
    reaches = [reach_of(limits, name, result.dtype, *ends) for ends in corners]
    exact, radius = _exact(name, *operands), reduce(np.maximum, (x.radius for x in reaches))
    around = replace(exact, low=exact.low - radius, high=exact.high + radius).either_zero()
    is_stated = reduce(np.logical_and, (x.is_stated for x in reaches))
    return choose(radius > 0, hull(result, around), result).doubting(~is_stated)
