"""How each format is held in numpy, and the conversions between formats."""

from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from gradlaw.spec.formats import FORMATS, Format, float32, float64
from gradlaw.spec.words import Words

Array = NDArray[Any]

NUMPY_TYPES: dict[Format, np.dtype[Any]] = {
    dtype: np.dtype(getattr(np, name, None) or getattr(ml_dtypes, name))
    for name, dtype in FORMATS.items()
}
FORMAT_OF = {numpy_type: dtype for dtype, numpy_type in NUMPY_TYPES.items()}
_UNSIGNED = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}


def bits_of(x: Array) -> Array:
    """The same memory, as unsigned words."""
    return x.view(_UNSIGNED[x.itemsize])


def to_array(words: Words) -> Array:
    """A read-only array over the words' own memory."""
    return np.frombuffer(words.buffer, NUMPY_TYPES[words.dtype]).reshape(words.shape)


def to_words(x: Array) -> Words:
    # Copied as integers, because a copy through a float register may quiet a signalling NaN.
    return Words(FORMAT_OF[x.dtype], x.shape, bits_of(x).tobytes())


def widen(x: Array) -> Array:
    """The same values in the accumulator's format."""
    return x if x.itemsize >= 4 else x.astype(np.float32)


def as_float64(x: Array) -> Array:
    return widen(x).astype(np.float64, copy=False)


def rounded(x: Array, dtype: Format) -> Array:
    """A float32 or float64 array, rounded once to a format. NaNs keep no particular word."""
    if dtype.bits < 32 and x.itemsize == 8:
        x = _round_to_odd(x)
    return x.astype(NUMPY_TYPES[dtype], copy=False)


def _round_to_odd(x: Array) -> Array:
    """float64 to float32, with the last bit set wherever something was lost.

    Some versions of ml_dtypes go from float64 by way of float32, and so round twice. An odd word
    is never a midpoint of a narrower format, so after this a second rounding does no harm.
    """
    nearest = x.astype(np.float32)
    toward_zero = bits_of(nearest) - (np.abs(nearest) > np.abs(x))
    return np.asarray(toward_zero | (nearest != x)).view(np.float32)


def finish(x: Array, dtype: Format) -> Array:
    """Rounds a fresh float32 or float64 result to its format, with one word for every NaN."""
    x = np.asarray(x)
    result = rounded(x, dtype)
    if not dtype.has_infinity:  # overflow makes NaNs too, of either sign
        words = bits_of(result)
        words[words > dtype.sign_bit + dtype.largest] = dtype.nan
    elif _has_nan(x):
        bits_of(result)[np.isnan(x)] = dtype.nan
    return result


def _has_nan(x: Array) -> bool:
    if x.size <= 4096:  # a sum of squares is NaN only if an element is, and it starts up faster
        squares = np.vdot(x, x)
        return bool(squares != squares)
    return bool(np.isnan(x.min()))


def converted(x: Array, dtype: Format) -> Array:
    """`cast`: an array of any format, rounded once to another."""
    wide = widen(x)
    return finish(wide.copy() if wide is x and dtype in (float32, float64) else wide, dtype)
