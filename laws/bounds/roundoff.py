"""Three ways to add up rounding errors: the worst, the typical, and the scale of the terms."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import Self

import numpy as np

from gradlaw.fast.arrays import Array
from gradlaw.laws.bounds.enclosure import scale
from gradlaw.laws.bounds.sums import AddUp, gamma
from gradlaw.spec.formats import Format, float64
from gradlaw.spec.profile import ErrorLimits, Multiplier, Profile

ROUNDINGS_PER_FREE_OP = 4
"""The allowance for each op of a formula that the backend may write another way."""
ULPS_INSIDE_A_FORMULA = 4
"""A fused kernel or a gradient need not call the library's own `exp`."""
NARROW_ROUNDINGS, NARROW_ULPS = 2, 1
"""The same two, for a kernel's formula below float32."""

Error = Array | float


@dataclass(frozen=True)
class Worst:
    """No correct backend is further off (clauses `bound.formula` and `bound.sum`)."""

    narrow: bool = False
    flushes: bool = False
    ulps: Mapping[tuple[str, Format], int] = field(default_factory=dict)
    error_limits: ErrorLimits = field(default_factory=dict)
    multiplier: Multiplier = field(default_factory=Multiplier)
    charges: Mapping[Format, Format] = field(default_factory=dict)
    """The formats whose ops are charged another's roundoff. They keep their own range."""
    least: float = 0
    """What any op may lose to underflow, beside its own format's."""

    @classmethod
    def under(cls, profile: Profile, ulps: Mapping[tuple[str, Format], int]) -> Self:
        """For all of a program's ops together."""
        flushes, limits = ("subnormals", "flushed") in profile.choices, profile.limits_in_force
        return cls(profile.sums_narrowly, flushes, ulps, limits, profile.poorest_multiplier)

    def charged(self, dtype: Format) -> Format:
        return self.charges.get(dtype, dtype)

    def join(self, *errors: Error) -> Array:
        return np.asarray(reduce(np.add, errors))

    def each(self, dtype: Format) -> float:
        """The logarithm of the factor by which one op may be off."""
        return _roundings(ROUNDINGS_PER_FREE_OP + 2 * (dtype is float64), dtype)

    def stores(self, count: int, dtype: Format) -> float:
        """The same for this many roundings, and no allowance."""
        return _roundings(count + (dtype is float64), dtype)

    def function(self, name: str, dtype: Format) -> float:
        budget = max(self.ulps.get((name, dtype), 0), ULPS_INSIDE_A_FORMULA)
        return _roundings(2 * budget + 1 + 6 * (dtype is float64), dtype)

    def floor(self, dtype: Format) -> float:
        """What one op may lose to underflow."""
        least = self.least + ROUNDINGS_PER_FREE_OP * scale(dtype).tiniest
        return least + self.flushes * scale(dtype).smallest_normal

    def ceiling(self, dtype: Format) -> float:
        """From here on, a value may have overflowed."""
        return scale(dtype).largest

    def of_sum(self, count: Array | int, mass: Array, total: Array, dtype: Format) -> Array:
        share = gamma(count - 1, dtype.accumulator) + gamma(count, float64)
        if self.narrow and dtype is not dtype.accumulator:
            share = share + gamma(count - 1, dtype)
        return np.asarray(share * mass)

    def of_product(self, count: int, dtype: Format) -> float:
        """The logarithm of the factor by which a product of this many numbers may be off."""
        return self.stores(count, self.charged(dtype))

    def absorbed(self, terms: Array, mass: Array, dtype: Format, add_up: AddUp) -> Error:
        """What a sum may lose beyond `of_sum`."""
        return 0.0

    def of_constant(self, bias: float) -> float:
        """The relative error of a constant that is this far from what a backend may use."""
        return bias


def _roundings(count: int, dtype: Format) -> float:
    return -count * math.log1p(-scale(dtype).roundoff)


class InOneKernel(Worst):
    """For the steps of a formula that stands for one kernel (spec/bounds.md).

    Below float32 an op is one float32 result rounded once, so little allowance is needed, and the
    usual one would hide faults of several percent.
    """

    def each(self, dtype: Format) -> float:
        dtype = self.charged(dtype)
        return _roundings(NARROW_ROUNDINGS, dtype) if dtype.bits < 32 else super().each(dtype)

    def function(self, name: str, dtype: Format) -> float:
        if (dtype := self.charged(dtype)).bits >= 32:
            return super().function(name, dtype)
        return _roundings(2 * max(self.ulps.get((name, dtype), 0), NARROW_ULPS) + 1, dtype)

    def floor(self, dtype: Format) -> float:
        return super().floor(dtype) + scale(dtype.accumulator).smallest_normal

    def of_sum(self, count: Array | int, mass: Array, total: Array, dtype: Format) -> Array:
        """Unlike γ, this holds at any length (Jeannerod and Rump, 2013)."""
        dtype = self.charged(dtype)
        held = dict.fromkeys([dtype.accumulator, dtype if self.narrow else dtype.accumulator])
        roundoff = sum(scale(each).roundoff for each in (*held, float64))
        return np.asarray(np.maximum(count - 1, 0) * roundoff * mass)


class Typical(Worst):
    """The error of a correct backend has at most this standard deviation (`accuracy.model`)."""

    def join(self, *errors: Error) -> Array:
        joined = np.asarray(np.sqrt(reduce(np.add, map(np.square, errors))))
        # hypot is several times slower, and only needed where a square leaves float64's range.
        if (is_extreme := ~((joined > 2.0**-500) & (joined < np.inf))).any():
            parts = (np.broadcast_to(x, joined.shape)[is_extreme] for x in errors)
            joined[is_extreme] = reduce(np.hypot, parts)
        return joined

    def each(self, dtype: Format) -> float:
        dtype = self.charged(dtype)
        return scale(dtype).roundoff * {64: 4, 32: 2}.get(dtype.bits, 1)

    def stores(self, count: int, dtype: Format) -> float:
        return scale(dtype).roundoff * math.sqrt(count)

    def function(self, name: str, dtype: Format) -> float:
        dtype = self.charged(dtype)
        inside = super().function(name, dtype.accumulator)
        return inside if dtype.bits >= 32 else inside + self.each(dtype) + self.bias(name, dtype)

    def bias(self, name: str, dtype: Format) -> float:
        """The error beyond one rounding that a budget allows. It may have one sign everywhere."""
        return 2 * scale(dtype).roundoff * max(self.ulps.get((name, dtype), 1) - 1, 0)

    def of_sum(self, count: Array | int, mass: Array, total: Array, dtype: Format) -> Array:
        dtype = self.charged(dtype)
        if self.narrow and dtype is not dtype.accumulator:  # such sums stall, which is no chance
            return super().of_sum(count, mass, total, dtype)
        # In whatever order, no partial sum is larger than the terms of one sign.
        roundoff = scale(dtype.accumulator).roundoff * (1 + (dtype is float64))
        return np.asarray(np.sqrt(count / 3) * roundoff / 2 * (mass + np.abs(total)))

    def of_product(self, count: int, dtype: Format) -> float:
        """Factors near 1 that have few bits round alike."""
        return self.each(dtype) * (count if self.charged(dtype).bits < 32 else math.sqrt(count))

    def absorbed(self, terms: Array, mass: Array, dtype: Format, add_up: AddUp) -> Error:
        """Terms below the last place of a partial sum are always rounded the same way."""
        largest = np.max(mass, initial=0, where=np.isfinite(mass))
        small = np.abs(terms) < 4 * scale(self.charged(dtype).accumulator).roundoff * largest
        return np.abs(add_up(terms * small)) if small.any() else 0.0


class OfTerms(Worst):
    """With `UNIT` for every rounding, the error is that share of the largest term that counts."""

    UNIT = 2.0**-40

    def join(self, *errors: Error) -> Array:
        return np.asarray(reduce(np.maximum, errors))

    def each(self, dtype: Format) -> float:
        return self.UNIT

    def stores(self, count: int, dtype: Format) -> float:
        return self.UNIT

    def function(self, name: str, dtype: Format) -> float:
        return self.UNIT

    def floor(self, dtype: Format) -> float:
        return 0.0

    def ceiling(self, dtype: Format) -> float:
        return math.inf

    def of_sum(self, count: Array | int, mass: Array, total: Array, dtype: Format) -> Array:
        return np.asarray(self.UNIT * mass)

    def of_constant(self, bias: float) -> float:
        return 0.0
