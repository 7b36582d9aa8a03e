"""The irrational numbers in rules and formulas. `constant` rounds one to a format, once."""

from fractions import Fraction
from math import isqrt

_BITS = 704
"""More than the 640 with which the laws compare a rule with the true derivative."""


def _odd_powers(n: int, sign: int, bits: int) -> int:
    """atanh(1/n), or atan(1/n) for a sign of -1, times 2^bits. Each term is off by a unit."""
    total, power, index = 0, (1 << bits) // n, 0
    while power:
        total += sign**index * (power // (2 * index + 1))
        power, index = power // (n * n), index + 1
    return total


def scaled_pi(bits: int) -> int:
    """π·2^bits by Machin's formula, off by fewer than 16·bits units."""
    return 16 * _odd_powers(5, -1, bits) - 4 * _odd_powers(239, -1, bits)


def square_root(x: Fraction) -> Fraction:
    return Fraction(isqrt(int(x * 4**_BITS)), 1 << _BITS)


PI = Fraction(scaled_pi(_BITS), 1 << _BITS)
LN_2 = Fraction(2 * _odd_powers(3, 1, _BITS), 1 << _BITS)
TWO_OVER_ROOT_PI = square_root(4 / PI)
