"""Tensors in words, short enough to read at any size."""

from itertools import groupby

import numpy as np

from gradlaw.laws.judge.distances import flat_words
from gradlaw.spec.formats import Format
from gradlaw.spec.rounding import decimal
from gradlaw.spec.words import Words

_LISTED = 16
_RUNS_LISTED = 8


def with_hex(dtype: Format, word: int) -> str:
    return decimal(dtype, word) + f"  ({dtype.hex(word)})" * dtype.is_float


def as_text(dtype: Format, word: int) -> str:
    """For a JSON report: a float's word, and else the value as a case spells it."""
    return dtype.hex(word) if dtype.is_float else decimal(dtype, word).lower()


def _element(dtype: Format, word: int) -> str:
    has_payload = dtype.is_nan(word) and word != dtype.nan
    return f"NaN({dtype.hex(word)})" if has_payload else decimal(dtype, word)


def runs_of(words: Words) -> list[tuple[int, int]]:
    """Each word, with how many times it stands in a row."""
    return [(word, len(list(run))) for word, run in groupby(words.unpack())]


def spelled(words: Words) -> str:
    if words.size <= _LISTED:
        elements = np.array([_element(words.dtype, int(word)) for word in flat_words(words)])
        return str(elements.reshape(words.shape).tolist()).replace("'", "") if words.size else "[]"
    runs = runs_of(words)
    parts = [
        f"{count:,} times {_element(words.dtype, word)}"
        if count > 1
        else _element(words.dtype, word)
        for word, count in runs[:_RUNS_LISTED]
    ]
    if len(runs) > _RUNS_LISTED:
        return f"{', '.join(parts)}, and {sum(count for _, count in runs[_RUNS_LISTED:]):,} more"
    return ", then ".join(parts)
