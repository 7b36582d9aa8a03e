"""Comparing words."""

from enum import StrEnum

import numpy as np

from gradlaw.fast.arrays import Array, bits_of, to_array
from gradlaw.spec.formats import Format
from gradlaw.spec.words import Words

ULP_BANDS = {"0": 0, "1": 1, "2": 2, "3-4": 4, "5-16": 16, "17-256": 256, "more": 2**64 - 1}
"""The bands of a histogram of ULPs, each with the most that it holds."""


class Change(StrEnum):
    """What can happen to a word, but a step among numbers."""

    LOST_SIGN = "-0.0 became 0.0"
    GAINED_SIGN = "0.0 became -0.0"
    GAINED_NAN = "became NaN"
    LOST_NAN = "was NaN"
    PAYLOAD = "another NaN"
    INFINITY = "to or from an infinity"


def flat_words(words: Words) -> Array:
    return bits_of(to_array(words)).reshape(-1)


def is_nan(words: Array, dtype: Format) -> Array:
    if not dtype.is_float:
        return np.zeros(np.shape(words), bool)
    if dtype.is_for_storage:
        return np.asarray((words == dtype.nan) & dtype.is_nan(dtype.nan))
    magnitude = words & dtype.magnitude_mask
    return np.asarray((magnitude > dtype.overflow) | (magnitude == dtype.nan))


def differing(expected: Words, actual: Words) -> Array:
    return differs(flat_words(expected), flat_words(actual), expected.dtype)


def differs(expected: Array, actual: Array, dtype: Format) -> Array:
    """Any NaN matches the one that stands for arithmetic's."""
    other = expected != actual
    if dtype.is_float and other.any() and (undefined := expected == dtype.nan).any():
        other &= ~(undefined & is_nan(actual, dtype))
    return np.asarray(other)


def is_same(expected: Words, actual: Words) -> bool:
    if (expected.dtype, expected.shape) != (actual.dtype, actual.shape):
        return False
    return expected.buffer == actual.buffer or not differing(expected, actual).any()


def ulps_apart(a: Words, b: Words) -> Array:
    """How many words lie between each pair, flat. It means nothing where either is NaN."""
    return words_apart(flat_words(a), flat_words(b), a.dtype)


def words_apart(left: Array, right: Array, dtype: Format) -> Array:
    if not dtype.is_float:  # with the sign bit flipped, integers are in the order of their words
        left, right = (words.astype(np.uint64) ^ dtype.sign_bit for words in (left, right))
        return np.asarray(np.maximum(left, right) - np.minimum(left, right))
    first, second = ((words & dtype.magnitude_mask).astype(np.uint64) for words in (left, right))
    same_sign = (left ^ right) < dtype.sign_bit
    return np.where(
        same_sign, np.maximum(first, second) - np.minimum(first, second), first + second
    )


def band_counts(ulps: Array) -> Array:
    tops = np.array(list(ULP_BANDS.values()), np.uint64)
    return np.bincount(np.searchsorted(tops, ulps), minlength=len(tops))


def changes(a: Array, b: Array, dtype: Format) -> dict[Change, Array]:
    """Where each has happened, among words that differ."""
    was_nan, now_nan = is_nan(a, dtype), is_nan(b, dtype)
    larger = np.maximum(a & dtype.magnitude_mask, b & dtype.magnitude_mask)
    are_zeros = (larger == 0) & ~(was_nan | now_nan)
    return {
        Change.LOST_SIGN: are_zeros & (b == 0),
        Change.GAINED_SIGN: are_zeros & (a == 0),
        Change.GAINED_NAN: now_nan & ~was_nan,
        Change.LOST_NAN: was_nan & ~now_nan,
        Change.PAYLOAD: was_nan & now_nan,
        Change.INFINITY: (larger >= dtype.overflow) & ~(was_nan | now_nan),
    }
