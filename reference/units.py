"""One dot product as a matrix unit takes it (clause `op.mma`)."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from math import isfinite, trunc
from typing import NamedTuple

from gradlaw.reference.scalars import add
from gradlaw.spec.formats import Format, float32
from gradlaw.spec.rounding import exact_value, float_of, scaled, word_of
from gradlaw.spec.units import TF32_DROPS, Unit

Pair = Sequence[int]


class Block(NamedTuple):
    """One block's working. Where an operand is not finite, there is only the result."""

    result: int
    exponent: int = 0
    terms: Sequence[Fraction] = ()
    """The exact products, and then c unless it is added last."""
    aligned: Sequence[Fraction] = ()
    total: Fraction | None = None
    """Of the aligned terms, truncated."""


def blocks_of(unit: Unit, dtype: Format, pairs: Sequence[Pair], c: int) -> Iterator[Block]:
    for start in range(0, len(pairs), unit.length):
        read = [[as_read(dtype, x) for x in pair] for pair in pairs[start : start + unit.length]]
        block = _block(unit, dtype, read, None if unit.adds_c_last else c)
        c = add(float32, block.result, c) if unit.adds_c_last else block.result
        yield block._replace(result=c)


def as_read(dtype: Format, word: int) -> int:
    return word >> TF32_DROPS << TF32_DROPS if dtype is float32 else word


def _block(unit: Unit, dtype: Format, pairs: Sequence[Pair], c: int | None) -> Block:
    # No finite term nears the end of a Python float's range, so only a special one shows here.
    rough = sum(float_of(dtype, a) * float_of(dtype, b) for a, b in pairs) + float_of(
        float32, c or 0
    )
    if not isfinite(rough):
        return Block(word_of(float32, rough))
    terms = [exact_value(dtype, a) * exact_value(dtype, b) for a, b in pairs]
    exponents = [_exponent(dtype, a) + _exponent(dtype, b) for a, b in pairs]
    if c is not None:
        terms.append(exact_value(float32, c))
        exponents.append(_exponent(float32, c))
    largest = max((e for e, term in zip(exponents, terms, strict=True) if term), default=0)
    aligned = [_truncated(term, largest - unit.kept) for term in terms]
    total = sum(aligned, Fraction())
    own = total.numerator.bit_length() - total.denominator.bit_length()
    total = _truncated(total, max(own, float32.min_exponent) - unit.fraction_bits)
    return Block(word_of(float32, total), largest, terms, aligned, total)


def _exponent(dtype: Format, word: int) -> int:
    """A subnormal has that of the least normal number."""
    return scaled(dtype, word)[1] + dtype.fraction_bits


def _truncated(x: Fraction, exponent: int) -> Fraction:
    """Toward zero, to a multiple of 2^exponent."""
    step = Fraction(2) ** exponent
    return trunc(x / step) * step
