"""The series, in fixed point: an integer n at `bits` stands for n / 2^bits.

Every division below truncates, by less than one unit. A series has about `bits` terms at most,
and ln 2 is multiplied by less than 2^13, so a result is off by less than 2^15 · bits units. Callers
keep GUARD_BITS more than they trust, which covers any `bits` below 2^40.
"""

from fractions import Fraction
from functools import cache
from math import isqrt

from gradlaw.spec.constants import scaled_pi

GUARD_BITS = 56


def to_fixed(x: Fraction, bits: int) -> int:
    return (x.numerator << bits) // x.denominator


def _atanh(z: int, bits: int) -> int:
    """z + z³/3 + z⁵/5 + ..., for 0 <= z <= 1/3."""
    total, power, square, divisor = 0, z, z * z >> bits, 1
    while power:
        total += power // divisor
        power, divisor = power * square >> bits, divisor + 2
    return total


@cache
def ln2(bits: int) -> int:
    return 2 * _atanh((1 << bits) // 3, bits)


def exp(x: int, bits: int) -> Fraction:
    """e^x for a fixed-point x below 2^12 in magnitude. The error is relative to the result."""
    doublings, rest = divmod(x, ln2(bits))
    total, term, index = 0, 1 << bits, 0
    while term:
        total += term
        index += 1
        term = (term * rest >> bits) // index
    exponent = doublings - bits
    return Fraction(total << exponent) if exponent >= 0 else Fraction(total, 1 << -exponent)


def log(x: Fraction, bits: int) -> int:
    """ln x in fixed point, for a positive x with a power of two below. The error is absolute."""
    doublings = x.numerator.bit_length() - x.denominator.bit_length()
    rest = x / Fraction(2) ** doublings  # from 1 to 2, as x's denominator is a power of two
    z = (rest - 1) / (rest + 1)
    return doublings * ln2(bits) + 2 * _atanh(to_fixed(z, bits), bits)


_pi = cache(scaled_pi)


def sin(x: Fraction, quarter_turns: int, bits: int) -> int:
    """sin(x + quarter_turns·π/2) in fixed point. The error is absolute."""
    # The error of π is multiplied by about x, so π gets as many more bits as x has.
    more = int(abs(x)).bit_length()
    pi = _pi(bits + more)
    half_turns, rest = divmod(to_fixed(x, bits + more) + quarter_turns * pi // 2, pi)
    rest = min(rest, pi - rest) >> more
    total, term, square, index = 0, rest, rest * rest >> bits, 1
    while term:
        total += term if index % 4 == 1 else -term
        index += 2
        term = (term * square >> bits) // ((index - 1) * index)
    return -total if half_turns % 2 else total


def erf(x: Fraction, bits: int) -> Fraction:
    """2x/√π · e^-x² · (1 + 2x²/3 + (2x²)²/(3·5) + ...), for x² below 2^12.

    The terms are positive, so the error is relative to the result.
    """
    square = x * x
    top, bottom = 2 * square.numerator, square.denominator
    total, term, odd = 0, 1 << bits, 1
    while term:
        total += term
        odd += 2
        term = term * top // (bottom * odd)
    return 2 * x * exp(to_fixed(-square, bits), bits) * Fraction(total, isqrt(_pi(bits) << bits))
