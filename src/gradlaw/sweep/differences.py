"""How one word differs from another: by some ULPs, or in a way that ULPs would misdescribe."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gradlaw.fast.arrays import Array
from gradlaw.laws.judge.distances import Change, changes, differs, words_apart
from gradlaw.spec.conventions import ULP_LADDER
from gradlaw.spec.formats import Format, float64
from gradlaw.sweep.inputs import Inputs


class Kind(NamedTuple):
    name: str
    label: str
    ulps: tuple[int, int] | None = None
    """The least and the most, for a bar of the histogram."""


def _bar(least: int, most: int) -> Kind:
    span = f"{least:,}" if least == most else f"{least:,} to {most:,}"
    return Kind(f"{least}", f"{span} ULP", (least, most))


# One bar for each distance that a budget can allow, and then one for each power of two.
_WIDEST = ULP_LADDER[-1]
_TOPS = [*range(_WIDEST + 1), *(2**n for n in range(_WIDEST.bit_length(), float64.bits))]
_TOPS.append(2**float64.bits - 1)
BARS = [_bar(below + 1, top) for below, top in zip([-1, *_TOPS], _TOPS, strict=False)]
SPECIAL = [
    # A difference that fits several is counted under the first.
    Kind("flushed_result", "subnormal result flushed"),
    Kind("flushed_operand", "subnormal operand flushed"),
    Kind("nan_payload", "another NaN"),
    Kind("nan_lost", "a number for NaN"),
    Kind("nan_made", "NaN for a number"),
    Kind("zero_sign", "the other zero"),
    Kind("infinity_lost", "an infinity lost"),
    Kind("infinity_made", "an infinity made"),
]
KINDS = [*BARS, *SPECIAL]


def is_subnormal(words: Array, dtype: Format) -> Array:
    magnitude = words & dtype.magnitude_mask
    return np.asarray((magnitude > 0) & (magnitude < 1 << dtype.fraction_bits) & dtype.is_float)


def classified(
    inputs: Inputs,
    operands: Sequence[Array],
    expected: Array,
    actual: Array,
    oracle: Callable[[Sequence[Array]], Array],
) -> tuple[Array, Array]:
    """For words that differ: the index of each one's kind, and its ULPs, or 0 if it is special."""
    dtype = inputs.result
    special = {"flushed_operand": _fits_flushed_operands(inputs, operands, actual, oracle)}
    if dtype.is_float:
        special |= _special_results(expected, actual, dtype)
    ulps = words_apart(expected, actual, dtype)
    if ulps.max() <= _WIDEST:
        kinds = ulps.astype(np.intp)
    else:
        kinds = np.searchsorted(np.array(_TOPS, np.uint64), ulps)
    for index, kind in reversed(list(enumerate(SPECIAL, len(BARS)))):
        if (where := special.get(kind.name)) is not None:
            kinds[where], ulps[where] = index, 0
    return kinds, ulps


def _special_results(expected: Array, actual: Array, dtype: Format) -> dict[str, Array]:
    want, have = expected & dtype.magnitude_mask, actual & dtype.magnitude_mask
    seen = changes(expected, actual, dtype)
    is_zero = (have == 0) & ~seen[Change.GAINED_NAN] & dtype.is_zero(0)
    return {
        # The smallest normal number can be tiny too, for a processor that looks before it rounds.
        "flushed_result": is_zero & (want > 0) & (want <= 1 << dtype.fraction_bits),
        "nan_payload": seen[Change.PAYLOAD],
        "nan_lost": seen[Change.LOST_NAN],
        "nan_made": seen[Change.GAINED_NAN],
        "zero_sign": seen[Change.LOST_SIGN] | seen[Change.GAINED_SIGN],
        "infinity_lost": seen[Change.INFINITY] & (want == dtype.overflow),
        "infinity_made": seen[Change.INFINITY],
    }


def _fits_flushed_operands(
    inputs: Inputs,
    operands: Sequence[Array],
    actual: Array,
    oracle: Callable[[Sequence[Array]], Array],
) -> Array:
    """Where the word would be right if every subnormal operand were a zero."""
    subnormal = [is_subnormal(words, inputs.dtype) for words in operands]
    fits: Array = np.logical_or.reduce(subnormal)
    if fits.any():
        flushed = [
            np.where(tiny, words & inputs.dtype.sign_bit, words)[fits]
            for tiny, words in zip(subnormal, operands, strict=True)
        ]
        fits[fits.copy()] = ~differs(oracle(flushed), actual[fits], inputs.result)
    return fits
