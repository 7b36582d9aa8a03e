"""Correctly rounded exp, log, tanh, sigmoid and pow.

Each approximates its result ever more closely until the rounding is decided. That ends unless
the result is exactly a midpoint between two words. The first four are irrational at every word but
one, which is listed as a special case; `pow` finds its rational results first.
"""

from collections.abc import Callable
from fractions import Fraction
from math import isqrt

from gradlaw.reference import scalars, series
from gradlaw.reference.series import GUARD_BITS, to_fixed
from gradlaw.spec.formats import Format
from gradlaw.spec.rounding import exact_value, infinity, round_ratio, word_of

# e to this power overflows every format, and its reciprocal rounds to zero in every format.
_BEYOND_EVERY_FORMAT = 1100


def _decide(f: Format, approximate: Callable[[int], Fraction]) -> int:
    """Rounds a nonzero real number. `approximate(bits)` is within 2^-bits of it, relatively."""
    bits = f.precision + 16
    while True:
        near = approximate(bits)
        top, bottom, negative = abs(near.numerator), near.denominator, near < 0
        inner = round_ratio(f, negative, (top << bits) - 2 * top, bottom, -bits)
        if inner == round_ratio(f, negative, (top << bits) + 2 * top, bottom, -bits):
            return inner
        bits *= 2


def _exp(x: Fraction, bits: int) -> Fraction:
    return series.exp(to_fixed(x, bits + GUARD_BITS), bits + GUARD_BITS)


def _clamped(f: Format, a: int) -> Fraction:
    """The word's value, or a nearer one that gives exp, tanh and sigmoid the same rounding."""
    if f.is_infinite(a) or abs(x := exact_value(f, a)) > _BEYOND_EVERY_FORMAT:
        return Fraction(-_BEYOND_EVERY_FORMAT if f.is_negative(a) else _BEYOND_EVERY_FORMAT)
    return x


def exp(f: Format, a: int) -> int:
    if f.is_nan(a):
        return f.nan
    if f.is_zero(a):
        return f.one
    x = _clamped(f, a)
    return _decide(f, lambda bits: _exp(x, bits))


def log(f: Format, a: int) -> int:
    if f.is_zero(a):
        return infinity(f, negative=True)
    if f.is_nan(a) or f.is_negative(a):
        return f.nan
    if f.is_infinite(a):
        return a
    if a == f.one:
        return 0
    x = exact_value(f, a)

    def approximate(bits: int) -> Fraction:
        bits += GUARD_BITS + f.precision + 1  # next to 1, the result is as small as half an ULP
        return Fraction(series.log(x, bits), 1 << bits)

    return _decide(f, approximate)


def tanh(f: Format, a: int) -> int:
    if f.is_nan(a):
        return f.nan
    if f.is_zero(a):
        return a
    x = _clamped(f, a)
    cancelled = max(0, x.denominator.bit_length() - x.numerator.bit_length()) + 4

    def approximate(bits: int) -> Fraction:
        growth = _exp(2 * x, bits + cancelled)
        return (growth - 1) / (growth + 1)

    return _decide(f, approximate)


def sigmoid(f: Format, a: int) -> int:
    if f.is_nan(a):
        return f.nan
    if f.is_zero(a):
        return word_of(f, Fraction(1, 2))
    x = _clamped(f, a)
    return _decide(f, lambda bits: 1 / (1 + _exp(-x, bits + 1)))


def power(f: Format, a: int, b: int) -> int:
    if f.is_zero(b) or a == f.one:
        return f.one
    if f.is_nan(a) or f.is_nan(b):
        return f.nan
    magnitude = a & f.magnitude_mask
    grows = (magnitude > f.one) != f.is_negative(b)
    if f.is_infinite(b):
        if magnitude == f.one:
            return f.one
        return infinity(f, negative=False) if grows else 0
    y = exact_value(f, b)
    negative = f.is_negative(a) and y.denominator == 1 and y.numerator % 2 == 1
    if f.is_zero(a) or f.is_infinite(a):
        return infinity(f, negative) if grows else f.sign_bit * negative
    if f.is_negative(a) and y.denominator != 1:
        return f.nan
    result = _positive_power(f, exact_value(f, magnitude), y)
    return result | f.sign_bit if negative and not f.is_nan(result) else result


def _positive_power(f: Format, x: Fraction, y: Fraction) -> int:
    if x == 1:
        return f.one
    # Multiplying by y magnifies the error of the logarithm.
    magnified = max(0, y.numerator.bit_length() - y.denominator.bit_length()) + 2

    def logarithm(bits: int) -> Fraction:
        bits += GUARD_BITS + magnified
        return y * Fraction(series.log(x, bits), 1 << bits)

    rough = logarithm(0)
    if abs(rough) > _BEYOND_EVERY_FORMAT:
        return infinity(f, negative=False) if rough > 0 else 0
    exact = _short_rational_power(x, y)
    if exact is not None:
        return word_of(f, exact)
    return _decide(f, lambda bits: _exp(logarithm(bits + 2), bits + 2))


def _short_rational_power(x: Fraction, y: Fraction) -> Fraction | None:
    """x^y, unless it is irrational or too long to be a midpoint."""
    # y's denominator is a power of two, so x^y is rational only if x has that many square roots.
    while y.denominator > 1:
        root = Fraction(isqrt(x.numerator), isqrt(x.denominator))
        if root * root != x:
            return None
        x, y = root, 2 * y
    # An odd factor of 3 or more, raised this high, has more bits than any midpoint; and a power of
    # two, raised this high, lies beyond every format.
    return x**y.numerator if abs(y) <= 2 * _BEYOND_EVERY_FORMAT else None


BY_NAME: dict[str, Callable[..., int]] = {
    "sqrt": scalars.sqrt,
    "exp": exp,
    "log": log,
    "tanh": tanh,
    "sigmoid": sigmoid,
    "pow": power,
}
