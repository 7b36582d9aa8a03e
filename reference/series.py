"""exp and log in fixed point: an integer n at `bits` stands for n / 2^bits.

Every division below truncates, by less than one unit. A series has fewer than `bits` terms, and
ln 2 is multiplied by less than 2^13, so a result is off by less than 2^15 · bits units. Callers
keep GUARD_BITS more than they trust, which covers any `bits` below 2^40.
"""

from fractions import Fraction
from functools import cache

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
def _ln2(bits: int) -> int:
    return 2 * _atanh((1 << bits) // 3, bits)


def exp(x: int, bits: int) -> Fraction:
    """e^x for a fixed-point x below 2^12 in magnitude. The error is relative to the result."""
    doublings, rest = divmod(x, _ln2(bits))
    total, term, index = 0, 1 << bits, 0
    while term:
        total += term
        index += 1
        term = (term * rest >> bits) // index
    exponent = doublings - bits
    return Fraction(total << exponent) if exponent >= 0 else Fraction(total, 1 << -exponent)


def log(x: Fraction, bits: int) -> int:
    """ln x in fixed point, for the value x of a positive word. The error is absolute."""
    doublings = x.numerator.bit_length() - x.denominator.bit_length()
    rest = x / Fraction(2) ** doublings  # from 1 to 2, as x's denominator is a power of two
    z = (rest - 1) / (rest + 1)
    return doublings * _ln2(bits) + 2 * _atanh(to_fixed(z, bits), bits)
