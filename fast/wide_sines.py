"""float64's sine and cosine in double-double, for operands of any size."""

from functools import cache

import mpmath
import numpy as np

from gradlaw.fast import double_double as dd
from gradlaw.fast.arrays import Array
from gradlaw.fast.double_double import Pair
from gradlaw.fast.wide_functions import Estimate
from gradlaw.spec.constants import scaled_pi
from gradlaw.spec.formats import float64

_STEPS = 4096
"""The table's angles in a turn."""
_BITS = 200
_LEAST_EXPONENT = -64

# The rest of the angle, r, is below 2^-10.3. The series' cubic and later terms, below 2^-23·r,
# are summed in float64, which costs 2^-74·r. The result is no less than r, nor than half the
# table's sine.
_ERROR = 2.0**-70
# `_turns` is off by 2^-103 of a turn, or of x if that is less, which counts near a zero.
_REDUCTION_ERROR = 2.0**-96


@cache
def _turns_per_unit() -> Array:
    """For each exponent, the turns in one ULP, less the whole ones, as three floats."""
    bits = float64.max_exponent + 2 * _BITS
    turn, rows = 2 * scaled_pi(bits), []
    for exponent in range(_LEAST_EXPONENT, float64.max_exponent + 2):
        rest = (1 << (bits + exponent - float64.precision + 2 * _BITS)) // turn % 4**_BITS
        for _ in range(3):
            rows.append(float(rest))
            rest -= int(rows[-1])
    return np.asarray(np.ldexp(np.reshape(rows, (-1, 3)).T.copy(), -2 * _BITS))


@cache
def _table() -> tuple[Pair, Pair]:
    """The sines of the steps of one turn, and 2π."""
    mp = mpmath.MPContext()
    mp.prec = _BITS
    rising = [int(mp.ldexp(mp.sinpi(2 * j / _STEPS), _BITS)) for j in range(_STEPS // 4 + 1)]
    half = rising + rising[-2:0:-1]
    sines = dd.pairs_of(half + [-sine for sine in half], _BITS)
    return sines, dd.pairs_of([2 * scaled_pi(_BITS)], _BITS)


def _turns(x: Array) -> Pair:
    """x/2π less some whole number, by Payne and Hanek's method."""
    fraction, exponent = np.frexp(x)
    units = fraction * 2.0**float64.precision
    first, second, third = _turns_per_unit().take(exponent - _LEAST_EXPONENT, 1)
    high, low = dd.exact_product(units, first)
    lesser = dd.exact_product(units, second)
    return dd.add(
        dd.exact_sum(high - np.rint(high), low), Pair(lesser.high, lesser.low + units * third)
    )


def _sine(x: Array, steps_ahead: int) -> Estimate:
    sines, turn = _table()
    high, low = _turns(x)
    steps = np.rint(high * _STEPS)
    r = dd.multiply(dd.exact_sum(high - steps / _STEPS, low), turn)
    entry = steps.astype(np.int64) + steps_ahead
    sine, cosine = (dd.taken(sines, (entry + k) % _STEPS) for k in (0, _STEPS // 4))
    square, square_low = dd.multiply(r, r)
    cubic = square * r.high * (-1 / 6 + square * (1 / 120 - square * (1 / 5040)))
    quartic = square * square * (1 / 24 - square * (1 / 720))
    change = dd.add(
        dd.multiply(cosine, dd.normalised(r.high, r.low + cubic)),
        dd.multiply(sine, dd.normalised(-square / 2, quartic - square_low / 2)),
    )
    value = dd.add(sine, change)
    lost = _REDUCTION_ERROR * np.minimum(np.abs(x), 1) / np.abs(value.high)
    return Estimate(value, error=_ERROR + lost)


def sin(x: Array) -> Estimate:
    """For finite x of at least 2^-64 in magnitude."""
    return _sine(x, 0)


def cos(x: Array) -> Estimate:
    """For the same x."""
    return _sine(x, _STEPS // 4)
