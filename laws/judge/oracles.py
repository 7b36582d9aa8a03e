"""Oracles that share no rule and no loop order with what they check."""

from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from typing import Any

import mpmath

from gradlaw.engine.autodiff import jvp, vjp
from gradlaw.engine.tensor import Tensor, data_of, loaded
from gradlaw.reference import scalars
from gradlaw.reference.loops import Loops
from gradlaw.spec.families import exactly
from gradlaw.spec.formats import Format
from gradlaw.spec.rounding import Number, convert, exact_value, float_of, word_of
from gradlaw.spec.words import Words

_mp = mpmath.MPContext()
_mp.prec = 640

STEP = Fraction(1, 2**200)
"""A central difference with this step is off by about 2^-400, and rounding adds 2^-440."""
AGREEMENT = 2.0**-300
"""So a right rule agrees with it to this, with 100 bits in hand for the size of the terms."""


class Precise:
    """Arithmetic on 640-bit numbers, whatever the format says."""

    def from_word(self, f: Format, word: int) -> Any:
        return _mp.mpf(float_of(f, word))

    def to_word(self, f: Format, a: Any) -> int:
        return word_of(f, fraction_of(a) if _mp.isfinite(a) else float(a))

    def constant(self, f: Format, number: Number) -> Any:
        if isinstance(number, Fraction):
            return _mp.mpf(number.numerator) / number.denominator
        return _mp.mpf(number)

    def convert(self, source: Format, target: Format, a: Any) -> Any:
        return a

    def apply(self, name: str, f: Format, *operands: Any) -> Any:
        try:
            return exactly(name, _mp, *operands)
        except ZeroDivisionError:
            return operands[0] * _mp.inf

    def select(self, f: Format, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
        return then if b > a else otherwise


PRECISE = Loops("precise", Precise())


def fraction_of(number: Any) -> Fraction:
    negative, significand, exponent, _ = number._mpf_
    return (-1 if negative else 1) * int(significand) * Fraction(2) ** int(exponent)


def precise(words: Words) -> Tensor:
    return loaded(words, PRECISE)


def _dot(a: Tensor, b: Tensor) -> Any:
    return _mp.fdot(data_of(a).elements, data_of(b).elements)


def derivative_gap(
    function: Callable[..., Tensor],
    point: Sequence[Tensor],
    direction: Sequence[Tensor],
    cotangent: Tensor,
) -> float:
    """How far the rules' derivative along a direction, in either mode, lies from a quotient.

    The quotient only runs `function` forward. The gap is relative to the larger of 1 and it.
    """
    gradients = vjp(function, *point)[1](cotangent)
    by_rules = sum(map(_dot, gradients, direction))
    forward = _dot(cotangent, jvp(function, point, direction)[1])
    ahead, behind = (
        function(*(x + v * step for x, v in zip(point, direction, strict=True)))
        for step in (STEP, -STEP)
    )
    quotient = (_dot(cotangent, ahead) - _dot(cotangent, behind)) * (STEP.denominator // 2)
    return float(max(abs(by_rules - quotient), abs(forward - quotient)) / max(1, abs(quotient)))


def ordered_sum(dtype: Format, terms: Iterable[int]) -> int:
    """Clause `sum.order`, on words of the accumulator's format."""
    total = 0
    for term in terms:
        total = scalars.add(dtype.accumulator, total, term)
    return convert(dtype.accumulator, dtype, total)


def is_nearest(dtype: Format, word: int, value: Fraction) -> bool:
    """Clause `number.rounding`, checked from a finite word's neighbours and not by rounding."""
    magnitude, target = word & dtype.magnitude_mask, abs(value)
    if value and dtype.is_negative(word) != (value < 0):
        return False
    here = exact_value(dtype, magnitude)
    below = exact_value(dtype, magnitude - 1) if magnitude else -exact_value(dtype, 1)
    above = 2 * here - below if magnitude == dtype.largest else exact_value(dtype, magnitude + 1)
    low, high = (below + here) / 2, (here + above) / 2
    return low < target < high or (target in (low, high) and magnitude % 2 == 0)
