"""The exact fallback for the few results that lie too near a midpoint. It rests on mpmath."""

import threading
from fractions import Fraction
from math import frexp

import mpmath

from gradlaw.spec.families import exactly
from gradlaw.spec.formats import Format
from gradlaw.spec.rounding import exact_value, round_scaled, word_of

# The formulas lose up to 11 bits to the size of an exponent, and mpmath a few more.
_UNTRUSTED_BITS = 32


class _PerThread(threading.local):
    """A context's precision is state, so no two threads may share one."""

    def __init__(self) -> None:
        self.context = mpmath.MPContext()


_per_thread = _PerThread()


def settle(name: str, dtype: Format, *arguments: float) -> int:
    """The correctly rounded word. The result must be finite, and pow's base positive."""
    if name == "exp2":
        return settle("pow", dtype, 2.0, *arguments)
    if name == "log2" and frexp(*arguments)[0] == 0.5:  # an integer, which can be a midpoint
        return word_of(dtype, frexp(*arguments)[1] - 1)
    context, precision = _per_thread.context, 160
    while True:
        context.prec = precision
        value = exactly(name, context, *map(context.mpf, arguments))
        negative, significand, exponent, length = value._mpf_
        if not significand:
            return 0
        shift = precision - length
        inner, outer = (
            round_scaled(
                dtype, bool(negative), (int(significand) << shift) + error, exponent - shift
            )
            for error in (-(1 << _UNTRUSTED_BITS), 1 << _UNTRUSTED_BITS)
        )
        if inner == outer:
            return inner
        if name == "pow":
            midpoint = _midpoint_above(dtype, inner)
            if _is_power(midpoint, *map(Fraction, arguments)):
                return word_of(dtype, midpoint)
        precision *= 2


def _midpoint_above(dtype: Format, word: int) -> Fraction:
    value = exact_value(dtype, word)
    if word == dtype.largest:
        return value + (value - exact_value(dtype, word - 1)) / 2
    return (value + exact_value(dtype, word + 1)) / 2


def _is_power(midpoint: Fraction, x: Fraction, y: Fraction) -> bool:
    """Whether x^y is exactly the midpoint, which no precision could decide."""
    (odd_x, twos_x), (odd_midpoint, twos_midpoint) = _odd_and_twos(x), _odd_and_twos(midpoint)
    if twos_x * y != twos_midpoint:
        return False
    if odd_x == 1:
        return odd_midpoint == 1
    # An odd part of 54 bits or fewer is no 64th power, and no 64th power's root is needed.
    if not 0 < y < 64 or y.denominator >= 64:
        return False
    return bool(odd_x**y.numerator == odd_midpoint**y.denominator)


def _odd_and_twos(dyadic: Fraction) -> tuple[int, int]:
    """The odd m and the e with m·2^e equal to the number."""
    twos = (dyadic.numerator & -dyadic.numerator).bit_length() - 1
    return dyadic.numerator >> twos, twos - (dyadic.denominator.bit_length() - 1)
