"""float64's scalar functions in double-double, each with a bound on its own error."""

from functools import cache
from typing import NamedTuple

import mpmath
import numpy as np

from gradlaw.fast import double_double as dd
from gradlaw.fast.arrays import Array
from gradlaw.fast.double_double import Pair
from gradlaw.spec.formats import float64

_TABLE_BITS = 10
_TABLE_SIZE = 1 << _TABLE_BITS

# exp's reduced argument r is below 2^-11.5. Its cubic and later terms, below 2^-25.6·r, are
# summed in float64, so e^r - 1 is good to 2^-76 of itself. The reduction adds 2^-88, absolutely,
# where the table is used, and there e^x - 1 is at least 2^-11.5. So every function here is good
# to 2^-74, and this bound has a factor of 16 in hand.
_ERROR = 2.0**-70

# e to this power overflows, and its reciprocal rounds to zero.
_BEYOND = 800.0
# e to this power, and its reciprocal, are normal numbers.
_NORMAL = 708.0
# `quick_exp` is good to 6·2^-64, absolutely, before its scaling.
_QUICK_ERROR = 2.0**-60


class Estimate(NamedTuple):
    """(value.high + value.low)·2^scale, within `error` of the true result, relatively."""

    value: Pair
    scale: Array | int = 0
    error: Array | float = _ERROR


class _Constants(NamedTuple):
    powers: Pair
    """2^(j/1024)."""
    step: tuple[float, float, float]
    """ln 2/1024, in three parts. The first two have 32 bits, so their multiples are exact."""
    ln2: Pair


@cache
def _constants() -> _Constants:
    mp = mpmath.MPContext()
    mp.prec = 200

    def pairs(values: list[mpmath.mpf]) -> Pair:
        return Pair(
            np.array([float(v) for v in values]), np.array([float(v - float(v)) for v in values])
        )

    step = mp.ln2 / _TABLE_SIZE
    first = mp.fadd(step, 0, prec=32)
    second = mp.fsub(step, first, prec=32)
    return _Constants(
        pairs([mp.exp(j * step) for j in range(_TABLE_SIZE)]),
        (float(first), float(second), float(step - first - second)),
        pairs([+mp.ln2]),
    )


def _exp_parts(high: Array, low: Array | float = 0.0) -> tuple[Pair, Pair, Array]:
    """t, d and k with e^x = (t + d)·2^k, where t is from the table and d is small."""
    constants = _constants()
    first, second, third = constants.step
    steps = np.rint(high * (1 / (first + second)))
    r, r_low = dd.exact_sum(high - steps * first, -steps * second)
    r, r_low = dd.exact_sum(r, r_low + (low - steps * third))
    square, square_low = dd.exact_product(r, r)
    rest = square * r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720 + r * (1 / 5040)))))
    growth, growth_low = dd.normalised(r, square / 2)
    growth_low = growth_low + (r_low + (square_low / 2 + r_low * growth)) + rest
    whole = steps.astype(np.int32)
    entry = whole & (_TABLE_SIZE - 1)
    table = Pair(constants.powers.high[entry], constants.powers.low[entry])
    return table, dd.multiply(table, dd.normalised(growth, growth_low)), whole >> _TABLE_BITS


def _scaled(value: Pair, scale: Array) -> Pair:
    return Pair(np.ldexp(value.high, scale), np.ldexp(value.low, scale))


def _expm1(x: Array) -> Pair:
    table, difference, scale = _exp_parts(x)
    return dd.add(dd.add_float(_scaled(table, scale), -1.0), _scaled(difference, scale))


def exp_of_pair(high: Array, low: Array | float = 0.0) -> Estimate:
    table, difference, scale = _exp_parts(high, low)
    return Estimate(dd.add(table, difference), scale)


def exp(x: Array) -> Estimate:
    return exp_of_pair(np.clip(x, -_BEYOND, _BEYOND))


def expm1(x: Array) -> Estimate:
    """Below -50, the result rounds to -1."""
    table, difference, scale = _exp_parts(np.clip(x, -50.0, _BEYOND))
    return Estimate(dd.add(dd.add_float(table, np.ldexp(-1.0, -scale)), difference), scale)


def exp2(x: Array) -> Estimate:
    return exp_of_pair(
        *dd.multiply_float(_constants().ln2, np.clip(x, -1.5 * _BEYOND, 1.5 * _BEYOND))
    )


def quick_exp(x: Array) -> tuple[Array, Array]:
    """e^x in plain float64, and where that may not be the correctly rounded result: 1 in 128.

    It is t·(1 + p)·2^k, with t from the table, in [1, 2), and p = e^r - 1, below 2^-11.5. Rounding
    r and p costs 2^-65 each, which t at most doubles. Three roundings of the correction to t cost
    2^-64 each, and so at most does the product of p and t's low part, which is left out. That
    makes 6·2^-64; the series' tail and the rest of the reduction stay below 2^-72.
    """
    constants = _constants()
    first, second, third = constants.step
    steps = np.rint(x * (1 / (first + second)))
    r = x - steps * first
    r -= steps * (second + third)
    correction = r * (1 / 120)
    for coefficient in (1 / 24, 1 / 6, 1 / 2):
        correction += coefficient
        correction *= r
    correction *= r
    correction += r
    whole = steps.astype(np.int64)
    entry = whole & (_TABLE_SIZE - 1)
    table = constants.powers.high.take(entry)
    correction *= table
    correction += constants.powers.low.take(entry)
    result = table + (correction - _QUICK_ERROR)
    doubtful = result != table + (correction + _QUICK_ERROR)
    doubtful |= np.abs(x) > _NORMAL
    whole >>= _TABLE_BITS
    whole <<= float64.fraction_bits
    whole += result.view(np.int64)  # adds k to the exponent
    return whole.view(np.float64), doubtful


def log(x: Array) -> Estimate:
    fraction, doublings = np.frexp(x)
    below = fraction < 0.75
    fraction, doublings = np.where(below, 2 * fraction, fraction), doublings - below
    # libm only supplies a guess. With m·e^-guess = 1 + d, log m = guess + d - d²/2 + ...
    guess = np.log(fraction)
    d = dd.add_float(dd.multiply_float(_expm1(-guess), fraction), fraction - 1)
    refined = dd.add_float(Pair(d.high, d.low - d.high * d.high / 2), guess)
    value = dd.add(dd.multiply_float(_constants().ln2, doublings.astype(np.float64)), refined)
    good_guess = np.abs(d.high) <= 2.0**-30 * np.abs(guess)
    return Estimate(value, error=np.where(good_guess, _ERROR, np.inf))


def log1p(x: Array) -> Estimate:
    """With 1 + x = high + low, it is log(high) + log(1 + t), where t = low/high is below 2^-53."""
    high, low = dd.exact_sum(1.0, x)
    value, _, error = log(high)
    zero = np.zeros(1)
    # Beside a larger divisor, which could overflow as it is split, t is negligible anyway.
    t = dd.divide(Pair(low, zero), Pair(np.minimum(high, 2.0**200), zero))
    return Estimate(dd.add(value, Pair(t.high, t.low - t.high * t.high / 2)), error=error)


def log2(x: Array) -> Estimate:
    value, _, error = log(x)
    return Estimate(dd.divide(value, _constants().ln2), error=error)


def rsqrt(x: Array) -> Estimate:
    """One step of Newton's method. With m·y² = 1 + d, the root is y·(1 - d/2 + ...)."""
    fraction, doublings = np.frexp(x)
    fraction = np.ldexp(fraction, doublings & 1)
    guess = 1 / np.sqrt(fraction)
    high, low = dd.multiply_float(dd.exact_product(guess, guess), fraction)
    return Estimate(
        dd.normalised(guess, guess * ((1 - high) - low) / 2), -(doublings >> 1), 2.0**-96
    )


def tanh(x: Array) -> Estimate:
    """For x of at least 2^-30. Above 20, the result rounds to 1."""
    growth = _expm1(2 * np.minimum(x, 20.0))
    return Estimate(dd.divide(growth, dd.add_float(growth, 2.0)))


def sigmoid(x: Array) -> Estimate:
    decay, scale, _ = exp(-np.abs(x))
    below = dd.add_float(_scaled(decay, np.asarray(scale)), 1.0)
    above = Pair(np.where(x < 0, decay.high, 1.0), np.where(x < 0, decay.low, 0.0))
    return Estimate(dd.divide(above, below), np.where(x < 0, scale, 0))


def power(x: Array, y: Array) -> Estimate:
    """For positive x."""
    logarithm, _, error = log(x)
    # No logarithm but that of 1 is below 2^-54, so a larger y overflows or underflows anyway.
    high, low = dd.multiply_float(logarithm, np.clip(y, -(2.0**70), 2.0**70))
    inside = np.abs(high) < _BEYOND
    high = np.clip(high, -_BEYOND, _BEYOND)
    value, scale, _ = exp_of_pair(high, np.where(inside, low, 0.0))
    return Estimate(value, scale, error * (1 + np.abs(high)))
