"""The transcendental functions, correctly rounded.

Each approximates its result ever more closely until the rounding is decided. That ends unless
the result is exactly a midpoint between two words. So each finds its rational results first: most
have one, `exp2` has them at integers, `log2` at powers of two, and `pow` has many. That `erf` has
no other is believed, but not proved.
"""

from collections.abc import Callable
from fractions import Fraction
from functools import partial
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
    """The word's value, or a nearer one that gives an exponential the same rounding."""
    if f.is_infinite(a) or abs(x := exact_value(f, a)) > _BEYOND_EVERY_FORMAT:
        return Fraction(-_BEYOND_EVERY_FORMAT if f.is_negative(a) else _BEYOND_EVERY_FORMAT)
    return x


def _leading_zeros(x: Fraction) -> int:
    """The bits that cancel where a result of about x is the difference of numbers near 1."""
    return max(0, x.denominator.bit_length() - x.numerator.bit_length()) + 4


def exp(f: Format, a: int) -> int:
    if f.is_nan(a):
        return f.nan
    if f.is_zero(a):
        return f.one
    x = _clamped(f, a)
    return _decide(f, lambda bits: _exp(x, bits))


def expm1(f: Format, a: int) -> int:
    if f.is_nan(a):
        return f.nan
    if f.is_zero(a):
        return a
    x = _clamped(f, a)
    return _decide(f, lambda bits: _exp(x, bits + _leading_zeros(x)) - 1)


def exp2(f: Format, a: int) -> int:
    if f.is_nan(a):
        return f.nan
    x = _clamped(f, a)
    if x.denominator == 1:
        return word_of(f, Fraction(2) ** x.numerator)
    return _decide(f, lambda bits: _exp(x * _ln2(bits + 12), bits + 1))


def _ln2(bits: int) -> Fraction:
    return Fraction(series.ln2(bits + GUARD_BITS), 1 << (bits + GUARD_BITS))


def _log(x: Fraction, bits: int) -> Fraction:
    bits += GUARD_BITS + _leading_zeros(x - 1)
    return Fraction(series.log(x, bits), 1 << bits)


def log(f: Format, a: int) -> int:
    if f.is_zero(a):
        return infinity(f, negative=True)
    if f.is_nan(a) or f.is_negative(a):
        return f.nan
    if f.is_infinite(a):
        return a
    if a == f.one:
        return 0
    return _decide(f, partial(_log, exact_value(f, a)))


def log1p(f: Format, a: int) -> int:
    if f.is_nan(a) or f.ordinal(a) < -f.one:
        return f.nan
    if f.ordinal(a) == -f.one:
        return infinity(f, negative=True)
    if f.is_zero(a) or f.is_infinite(a):
        return a
    return _decide(f, partial(_log, 1 + exact_value(f, a)))


def log2(f: Format, a: int) -> int:
    if f.is_zero(a) or f.is_negative(a) or not f.is_finite(a):
        return log(f, a)
    x = exact_value(f, a)
    if x.numerator.bit_count() == 1:
        return word_of(f, x.numerator.bit_length() - x.denominator.bit_length())
    return _decide(f, lambda bits: _log(x, bits + 1) / _ln2(bits + 2))


def _sine(x: Fraction, quarter_turns: int, bits: int) -> Fraction:
    """Near a zero of the sine bits cancel, and only trying tells how many."""
    wanted = bits + GUARD_BITS
    kept = wanted + _leading_zeros(x)
    while (value := series.sin(x, quarter_turns, kept)).bit_length() <= wanted:
        kept += 32
    return Fraction(value, 1 << kept)


def sin(f: Format, a: int) -> int:
    if not f.is_finite(a):
        return f.nan
    if f.is_zero(a):
        return a
    return _decide(f, partial(_sine, exact_value(f, a), 0))


def cos(f: Format, a: int) -> int:
    if not f.is_finite(a):
        return f.nan
    if f.is_zero(a):
        return f.one
    return _decide(f, partial(_sine, exact_value(f, a), 1))


def tanh(f: Format, a: int) -> int:
    if f.is_nan(a):
        return f.nan
    if f.is_zero(a):
        return a
    x = _clamped(f, a)

    def approximate(bits: int) -> Fraction:
        growth = _exp(2 * x, bits + _leading_zeros(x))
        return (growth - 1) / (growth + 1)

    return _decide(f, approximate)


def sigmoid(f: Format, a: int) -> int:
    if f.is_nan(a):
        return f.nan
    if f.is_zero(a):
        return word_of(f, Fraction(1, 2))
    x = _clamped(f, a)
    return _decide(f, lambda bits: 1 / (1 + _exp(-x, bits + 1)))


def erf(f: Format, a: int) -> int:
    if f.is_nan(a):
        return f.nan
    if f.is_zero(a):
        return a
    x = _clamped(f, a)
    if x * x > f.precision + 1:  # then erfc(|x|), which is below 2^-x², is lost beside 1
        return f.one | a & f.sign_bit
    return _decide(f, lambda bits: series.erf(x, bits + GUARD_BITS))


def erfc(f: Format, a: int) -> int:
    if f.is_nan(a):
        return f.nan
    if f.is_zero(a):
        return f.one
    x = _clamped(f, a)
    if x < 0 and x * x > f.precision:
        return word_of(f, 2)
    if x * x > 1 - f.quantum_exponent:
        return 0
    cancelled = int(x * x * 3 / 2) + 8  # the result is above 2 to minus this power
    return _decide(f, lambda bits: 1 - series.erf(x, bits + cancelled + GUARD_BITS))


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
    "rsqrt": scalars.rsqrt,
    "exp": exp,
    "expm1": expm1,
    "exp2": exp2,
    "log": log,
    "log1p": log1p,
    "log2": log2,
    "sin": sin,
    "cos": cos,
    "tanh": tanh,
    "sigmoid": sigmoid,
    "erf": erf,
    "erfc": erfc,
    "pow": power,
    "fma": scalars.fma,
}
