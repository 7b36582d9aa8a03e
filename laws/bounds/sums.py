"""Every result of a sum, in any order and with any accumulator that is wide enough.

Clause `bound.certificate` says when all orders agree, and `bound.sum` how far apart they can be.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from gradlaw.fast.arrays import Array
from gradlaw.fast.sums import scatter
from gradlaw.laws.bounds.enclosure import Enclosure, Terms, scale
from gradlaw.laws.bounds.multipliers import least_step, loss_per_term
from gradlaw.spec.formats import Format, float64
from gradlaw.spec.shapes import replace_axis
from gradlaw.spec.units import Unit

AddUp = Callable[[Array], Array]
"""The sum itself, on float64 arrays. It says which elements go to which result."""


class Adder(NamedTuple):
    """How a backend adds."""

    dtype: Format
    """The format of the result."""
    narrow: bool = False
    """Whether partial sums are rounded to that format, and not to its accumulator."""
    zero: str = "positive"
    """The value of the convention `zero_sum`."""
    flushes: bool = False
    matrix_unit: Unit | None = None


def with_updates(x: Array, updates: Array, axis: int, count: int) -> Array:
    """The terms of `add_at`, along one axis."""
    return np.concatenate([x, updates.reshape(replace_axis(x.shape, axis, count))], axis)


def adding_at(positions: Array, axis: int, extent: int) -> AddUp:
    """Of what `with_updates` gives."""
    places = np.concatenate([np.arange(extent), positions.ravel()])
    return partial(scatter, axis=axis, indices=places, extent=extent)


def gamma(roundings: Array | int, dtype: Format) -> Array:
    """The relative error of this many roundings in a row: n·u / (1 - n·u)."""
    worst = np.maximum(roundings, 0) * scale(dtype).roundoff
    return np.where(worst < 0.5, worst / (1 - worst), np.inf)


def unit_of(values: Array) -> float:
    """The largest power of two that divides every finite value."""
    values = values[np.isfinite(values) & (values != 0)]
    if not values.size:
        return np.inf
    fraction, exponent = np.frexp(values)
    significand = np.ldexp(fraction, 53).astype(np.int64)
    return float(np.ldexp((significand & -significand).astype(np.float64), exponent - 53).min())


def _finite(values: Array) -> Array:
    return np.where(np.isfinite(values), values, 0.0)


def terms_of(x: Enclosure) -> Terms:
    """What each element is a sum of: itself, unless it comes from an earlier sum."""
    if x.terms:
        return x.terms
    mass = np.maximum(np.abs(_finite(x.low)), np.abs(_finite(x.high)))
    if x.free:  # a running mean, say, rounds at every term, however short the terms are
        return Terms(mass, np.ones_like(mass), 0.0, 0)
    return Terms(mass, (mass > 0).astype(np.float64), unit_of(np.asarray(x.low)[~x.spans]), 0)


def is_certified(terms: Terms, adder: Adder) -> Array:
    """Where every partial sum, in every order, is exact."""
    held = adder.dtype if terms.narrow_adds else adder.dtype.accumulator
    smallest = scale(held).smallest_normal if adder.flushes else scale(held).tiniest
    precision = held.precision
    if unit := terms.matrix_unit:
        precision, smallest = min(precision, unit.kept + 1), max(smallest, least_step(unit))
    room = min(terms.unit * 2.0**precision, scale(held).largest)
    return np.asarray((terms.mass < room) & (terms.unit >= smallest))


def enclose_sum(x: Enclosure, add_up: AddUp, adder: Adder) -> Enclosure:
    """The sum, before its last rounding to the result's format."""
    low_terms, high_terms, earlier = _finite(x.low), _finite(x.high), terms_of(x)
    total_low = add_up(low_terms)
    total_high = total_low if x.is_point else add_up(high_terms)
    nowhere = np.zeros(total_low.shape, bool)

    def anywhere(condition: Array) -> Array:
        return add_up(np.asarray(condition, np.float64)) > 0 if condition.any() else nowhere

    narrow_adds = earlier.narrow_adds
    if adder.narrow and adder.dtype is not adder.dtype.accumulator:
        direct = add_up(np.asarray(earlier.mass > 0, np.float64))
        narrow_adds += int(direct.max(initial=1)) - 1
    unit = earlier.matrix_unit or adder.matrix_unit
    terms = Terms(add_up(earlier.mass), add_up(earlier.number), earlier.unit, narrow_adds, unit)
    error = error_of(terms, anywhere(x.spans), adder)

    # No partial sum passes twice the terms of one sign, nor overflows unless they nearly do.
    rising, falling = add_up(np.maximum(high_terms, 0)), add_up(np.maximum(-low_terms, 0))
    if x.terms:
        rising = falling = terms.mass
    low, high = np.fmax(total_low - error, -2 * falling), np.fmin(total_high + error, 2 * rising)
    largest = scale(adder.dtype if narrow_adds else adder.dtype.accumulator).largest
    slack = np.where(np.isfinite(error), error, 0.0)
    may_rise = anywhere(x.high == np.inf) | (rising + slack > largest)
    may_fall = anywhere(x.low == -np.inf) | (falling + slack > largest)
    low, high = np.where(may_fall, -np.inf, low), np.where(may_rise, np.inf, high)
    low, high = _signed_zeros(x, low, high, adder.zero, anywhere)

    rises, falls = anywhere(x.low == np.inf), anywhere(x.high == -np.inf)
    only_nan = anywhere(np.isnan(x.low)) | (rises & falls)
    low = np.where(only_nan, np.nan, np.where(rises, np.inf, low))
    high = np.where(only_nan, np.nan, np.where(falls, -np.inf, high))
    nan = anywhere(x.nan) | (may_rise & may_fall)
    result = Enclosure(adder.dtype, low, high, nan, anywhere(x.doubt), x.free, terms)
    unbounded = np.isinf(error) & np.isfinite(terms.mass) & result.spans
    return result.anything(unbounded).doubting(unbounded)


def error_of(terms: Terms, spans: Array, adder: Adder) -> Array:
    """How far any order can be from the float64 sum."""
    accumulator, additions = adder.dtype.accumulator, terms.number - 1
    share = gamma(additions, accumulator) + gamma(additions + spans, float64)
    if terms.narrow_adds:
        # With two terms the only rounding is the result's own, which comes later.
        narrow = np.minimum(additions, terms.narrow_adds) * (additions > 1)
        share = share + gamma(narrow, adder.dtype)
    held = scale(adder.dtype if terms.narrow_adds else accumulator)
    # Addition is exact below the normal range, but a fused product or a flush is not.
    underflow = held.smallest_normal if adder.flushes else spans * held.tiniest
    if unit := terms.matrix_unit:
        share = share + terms.number * loss_per_term(unit)
        underflow = underflow + 3 * least_step(unit)
    error = np.where(share > 0, share * terms.mass, 0.0) + terms.number * underflow
    return np.where(is_certified(terms, adder) & ~spans, 0.0, error)


def _signed_zeros(
    x: Enclosure, low: Array, high: Array, convention: str, anywhere: Callable[[Array], Array]
) -> tuple[Array, Array]:
    """A sum is -0.0 only if every term is, and then only where it does not start from +0.0."""
    low, high = low + 0.0, high + 0.0
    if convention != "positive":
        has_terms = anywhere(np.ones(x.low.shape, bool))
        low = np.where((low == 0) & has_terms & ~anywhere(~np.signbit(x.low)), -0.0, low)
        if convention == "first-term":
            high = np.where((high == 0) & has_terms & ~anywhere(~np.signbit(x.high)), -0.0, high)
    return low, high
