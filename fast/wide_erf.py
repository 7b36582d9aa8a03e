"""float64's erf and erfc in double-double, from Taylor series around the multiples of 1/64."""

from functools import cache
from typing import NamedTuple

import numpy as np

from gradlaw.fast import double_double as dd
from gradlaw.fast.arrays import Array
from gradlaw.fast.double_double import Pair
from gradlaw.fast.wide_functions import Estimate, exp_of_pair
from gradlaw.spec.constants import TWO_OVER_ROOT_PI

_STEP_BITS = 6
_BITS = 160
_SLOPE_AT_ZERO = int(TWO_OVER_ROOT_PI * 2**_BITS)

# An operand is within 2^-7 of a centre. The terms from the fifth on, which are summed in float64,
# are below 2^-28 of the result, and those left out below 2^-80. So a series is good to 2^-78,
# and the exponential's own error is the larger.
_PAIRED_TERMS, _TERMS = 4, 11
_WALKING_TERMS = 18
"""Enough to carry a value from one centre to the next, with an error below 2^-110."""

_ERF_IS_ONE = 6
_ERFC_IS_ZERO = 28


class _Series(NamedTuple):
    """The coefficients, from the lowest power on. Each is a table with an entry for each centre."""

    paired: list[Pair]
    plain: Array

    @classmethod
    def of(cls, rows: list[list[int]]) -> "_Series":
        columns = list(zip(*rows, strict=True))
        plain = np.ldexp(np.array(columns[_PAIRED_TERMS:_TERMS], np.float64), -_BITS)
        return cls([dd.pairs_of(column, _BITS) for column in columns[:_PAIRED_TERMS]], plain)

    def at(self, x: Array) -> Pair:
        steps = np.rint(x * 2.0**_STEP_BITS)
        centre, offset = steps.astype(np.intp), x - steps * 2.0**-_STEP_BITS
        tail = self.plain[-1].take(centre)
        for coefficients in self.plain[-2::-1]:
            tail = tail * offset + coefficients.take(centre)
        total = dd.add_float(dd.taken(self.paired[-1], centre), tail * offset)
        for pairs in self.paired[-2::-1]:
            total = dd.add(dd.taken(pairs, centre), dd.multiply_float(total, offset))
        return total


def _a_step_away(row: list[int], direction: int) -> int:
    total = 0
    for coefficient in reversed(row):
        total = (total * direction >> _STEP_BITS) + coefficient
    return total


@cache
def _erf() -> _Series:
    """The slope s of erf has s' = -2x·s, which gives each coefficient from the two before it."""
    rows, value, slope = [], 0, _SLOPE_AT_ZERO
    for centre in range((_ERF_IS_ONE << _STEP_BITS) + 1):
        slopes = [0, slope]
        for n in range(1, _WALKING_TERMS):
            slopes.append(-2 * ((centre * slopes[-1] >> _STEP_BITS) + slopes[-2]) // n)
        rows.append([value, *(slopes[n] // n for n in range(1, _WALKING_TERMS))])
        value, slope = _a_step_away(rows[-1], 1), _a_step_away(slopes[1:], 1)
    return _Series.of(rows)


@cache
def _scaled_erfc() -> _Series:
    """g = e^x²·erfc(x) has g' = 2x·g - 2/√π.

    An error in g shrinks like e^x² on the way down, so a start two units early needs no value.
    """
    rows, value = [], 0
    for centre in range((_ERFC_IS_ZERO + 2) << _STEP_BITS, -1, -1):
        row = [value, (2 * centre * value >> _STEP_BITS) - _SLOPE_AT_ZERO]
        for n in range(2, _WALKING_TERMS):
            row.append(2 * ((centre * row[-1] >> _STEP_BITS) + row[-2]) // n)
        rows.append(row)
        value = _a_step_away(row, -1)
    return _Series.of(rows[::-1])


def erf(x: Array) -> Estimate:
    """For x that is not negative. A tiny x is scaled up, since erf is linear there."""
    scale = np.where(x < 2.0**-500, -400, 0)
    scale = np.where(x < 2.0**-800, -700, scale)
    return Estimate(_erf().at(np.ldexp(np.minimum(x, _ERF_IS_ONE), -scale)), scale)


def erfc(x: Array) -> Estimate:
    size = np.minimum(np.abs(x), _ERFC_IS_ZERO)
    decay, scale, _ = exp_of_pair(*dd.exact_product(size, -size))
    high, low = dd.multiply(decay, _scaled_erfc().at(size))
    mirrored = dd.add_float(Pair(-np.ldexp(high, scale), -np.ldexp(low, scale)), 2.0)
    value = Pair(np.where(x < 0, mirrored.high, high), np.where(x < 0, mirrored.low, low))
    return Estimate(value, np.where(x < 0, 0, scale))
