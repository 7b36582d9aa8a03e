"""An enclosure: for each element, the set of values that a correct backend may hold."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, reduce
from typing import NamedTuple

import numpy as np

from gradlaw.fast.arrays import Array, as_float64, rounded, to_array
from gradlaw.spec.formats import Format, boolean, float64
from gradlaw.spec.rounding import float_of
from gradlaw.spec.units import Unit
from gradlaw.spec.words import Words


class Scale(NamedTuple):
    """A format's landmarks, as floats."""

    roundoff: float
    tiniest: float
    smallest_normal: float
    largest: float


@cache
def scale(dtype: Format) -> Scale:
    return Scale(
        2.0**-dtype.precision,
        2.0**dtype.quantum_exponent,
        2.0**dtype.min_exponent,
        float_of(dtype, dtype.largest),
    )


class Terms(NamedTuple):
    """What a sum was made of. A later sum needs it, since a backend may merge the two."""

    mass: Array
    """The sum of the terms' magnitudes."""
    number: Array
    """How many terms are not zero."""
    unit: float
    """A power of two that divides every term."""
    narrow_adds: int
    """How many additions a term may have passed through in a format below the accumulator's."""
    matrix_unit: Unit | None = None
    """The one that may have added some of them, and so may add the rest."""


@dataclass(frozen=True)
class Enclosure:
    """The float64 numbers from `low` to `high`, with -0.0 below +0.0, and NaN where `nan` is set.

    Where only NaN is possible, both ends are NaN. The ends of a kind are int64.
    """

    dtype: Format
    low: Array
    high: Array
    nan: Array
    doubt: Array
    """Where the set is not known to hold every correct result, so that a miss proves nothing."""
    free: bool = False
    """Whether the formula is the backend's to choose, so that each op gets an allowance."""
    terms: Terms | None = None

    @staticmethod
    def point(dtype: Format, values: Array | float) -> "Enclosure":
        values = np.asarray(values, np.float64 if dtype.is_float else np.int64)
        return Enclosure(dtype, values, values, np.isnan(values), np.zeros(values.shape, bool))

    @staticmethod
    def of_words(words: Words) -> "Enclosure":
        return Enclosure.point(words.dtype, numbers_of(words))

    @property
    def is_point(self) -> bool:
        return self.low is self.high

    @property
    def spans(self) -> Array:
        """Where more than one number is possible. The two zeros count as one."""
        return self.low < self.high

    @property
    def ends(self) -> tuple[Array, ...]:
        return (self.low,) if self.is_point else (self.low, self.high)

    @property
    def has_zero(self) -> Array:
        return (self.low <= 0) & (self.high >= 0)

    @property
    def has_infinity(self) -> Array:
        return np.asarray(np.isinf(self.low) | np.isinf(self.high))

    def monotone(self, function: Callable[[Array], Array]) -> "Enclosure":
        """The image under a function that never decreases."""
        low = function(self.low)
        return replace(self, low=low, high=low if self.is_point else function(self.high))

    def holds(self, values: Array) -> Array:
        inside = _ordered(self.low, values) & _ordered(values, self.high)
        return np.where(np.isnan(values), self.nan, inside)

    def doubting(self, where: Array | np.bool | bool) -> "Enclosure":
        return replace(self, doubt=self.doubt | where)

    def anything(self, where: Array | np.bool) -> "Enclosure":
        if not where.any():
            return self
        lowest, highest = _extremes(self.dtype)
        low, high = np.where(where, lowest, self.low), np.where(where, highest, self.high)
        return replace(self, low=low, high=high, nan=self.nan | (where & self.dtype.is_float))

    @property
    def holds_everything(self) -> Array:
        lowest, highest = _extremes(self.dtype)
        return np.asarray((self.low == lowest) & (self.high == highest))

    def either_zero(self) -> "Enclosure":
        """The same, with the sign of a zero left open."""
        if not self.dtype.is_float:
            return self
        low = np.where(self.low == 0, -0.0, self.low)
        return replace(self, low=low, high=np.where(self.high == 0, 0.0, self.high))

    def negated(self) -> "Enclosure":
        low = -self.high
        return replace(self, low=low, high=low if self.is_point else -self.low)

    def in_format(self) -> "Enclosure":
        """The words that the values round to. Rounding is monotone, so the ends suffice."""
        if not self.dtype.is_float:
            return self
        result = self.monotone(lambda values: nearest(values, self.dtype))
        if self.dtype.has_infinity or not result.has_infinity.any():
            return result
        largest, certain = scale(self.dtype).largest, result.has_infinity & ~result.spans
        finite = result.monotone(lambda x: np.where(certain, np.nan, np.clip(x, -largest, largest)))
        return replace(finite, nan=result.nan | result.has_infinity)


def numbers_of(words: Words) -> Array:
    """Exactly: as float64, or those of a kind as int64."""
    array = to_array(words)
    return as_float64(array) if words.dtype.is_float else array.astype(np.int64, copy=False)


def _extremes(dtype: Format) -> tuple[float, float]:
    if dtype.is_float:
        return -np.inf, np.inf
    return (0 if dtype is boolean else ~dtype.largest), dtype.largest


def _ordered(a: Array, b: Array) -> Array:
    return np.asarray((a < b) | ((a == b) & (np.signbit(a) >= np.signbit(b))))


def least(a: Array, b: Array) -> Array:
    """The smaller, with -0.0 below +0.0. A NaN is passed over."""
    smaller = np.asarray(np.fmin(a, b))
    if (smaller == 0).any():
        return np.where(_ordered(a, b) | np.isnan(b), a, b)
    return smaller


def greatest(a: Array, b: Array) -> Array:
    larger = np.asarray(np.fmax(a, b))
    if (larger == 0).any():
        return np.where(_ordered(b, a) | np.isnan(b), a, b)
    return larger


def hull(*parts: Enclosure) -> Enclosure:
    return Enclosure(
        parts[0].dtype,
        reduce(least, [part.low for part in parts]),
        reduce(greatest, [part.high for part in parts]),
        reduce(np.logical_or, [part.nan for part in parts]),
        reduce(np.logical_or, [part.doubt for part in parts]),
        any(part.free for part in parts),
    )


def choose(where: Array | np.bool, then: Enclosure, otherwise: Enclosure) -> Enclosure:
    low = np.where(where, then.low, otherwise.low)
    points = then.is_point and otherwise.is_point
    return Enclosure(
        then.dtype,
        low,
        low if points else np.where(where, then.high, otherwise.high),
        np.where(where, then.nan, otherwise.nan),
        np.where(where, then.doubt, otherwise.doubt),
        then.free or otherwise.free,
    )


def nearest(values: Array, dtype: Format) -> Array:
    """Rounded to a format, and held as float64. Overflow gives an infinity, in every format."""
    if dtype is float64:
        return values
    result = as_float64(rounded(np.asarray(values), dtype))
    if dtype.has_infinity:
        return result
    return np.where(np.isnan(result) & ~np.isnan(values), np.copysign(np.inf, values), result)
