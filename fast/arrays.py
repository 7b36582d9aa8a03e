"""How each format is held in numpy, and the conversions between formats."""

from functools import cache, lru_cache
from math import copysign, isnan
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from gradlaw.fast import tuning
from gradlaw.spec.formats import (
    EVERY_DTYPE,
    Format,
    PowersOfTwo,
    StorageFormat,
    bfloat16,
    boolean,
    float32,
    float64,
)
from gradlaw.spec.rounding import Number
from gradlaw.spec.words import Words

Array = NDArray[Any]

NUMPY_TYPES: dict[Format, np.dtype[Any]] = {
    dtype: np.dtype(getattr(np, name, None) or getattr(ml_dtypes, name))
    for name, dtype in EVERY_DTYPE.items()
}
FORMAT_OF = {numpy_type: dtype for dtype, numpy_type in NUMPY_TYPES.items()}
_FLOAT32, _FLOAT64 = NUMPY_TYPES[float32], NUMPY_TYPES[float64]
_UNSIGNED = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}


def bits_of(x: Array) -> Array:
    """The same memory, as unsigned words."""
    return x.view(_UNSIGNED[x.itemsize])


def read_only(x: Array) -> Array:
    """Contiguous too. numba would compile a loop anew for each other sort of array."""
    view = np.ascontiguousarray(x).view()
    view.flags.writeable = False
    return view


def to_array(words: Words) -> Array:
    """A read-only array over the words' own memory."""
    return np.frombuffer(words.buffer, NUMPY_TYPES[words.dtype]).reshape(words.shape)


def to_words(x: Array) -> Words:
    # Copied as integers, because a copy through a float register may quiet a signalling NaN.
    return Words(FORMAT_OF[x.dtype], x.shape, bits_of(x).tobytes())


def constant(dtype: Format, number: Number) -> Array:
    """Rounded once, at rank 0."""
    return _constant(dtype, number, number == 0 and copysign(1, number))


@lru_cache(maxsize=256)
def _constant(dtype: Format, number: Number, sign_of_zero: float) -> Array:
    """The sign is for the cache, to which the two zeros are equal."""
    return to_array(Words.of_numbers(dtype, (), [number]))


def widen(x: Array) -> Array:
    """The same values in the accumulator's format."""
    if x.itemsize >= 4 or x.dtype.kind == "b":
        return x
    if x.size <= tuning.FEW or FORMAT_OF[x.dtype] is bfloat16:
        return x.astype(_FLOAT32)
    return looked_up(_values(FORMAT_OF[x.dtype]), x)


def every_word(dtype: Format) -> Array:
    """For a format of 16 bits or fewer."""
    return np.arange(1 << dtype.bits, dtype=f"u{dtype.bits // 8}").view(NUMPY_TYPES[dtype])


@cache
def _values(dtype: Format) -> Array:
    with np.errstate(invalid="ignore"):
        return every_word(dtype).astype(np.float32)


def looked_up(table: Array, x: Array) -> Array:
    """Each word's entry in a table of `every_word`."""
    if x.size <= tuning.BLOCK:
        return np.asarray(table.take(bits_of(x), mode="wrap"))  # no index wraps, but it checks less
    # `take` first copies the words to indices of eight bytes.
    result, words = np.empty(x.size, table.dtype), bits_of(x).reshape(-1)
    for start in range(0, x.size, tuning.BLOCK):
        run = slice(start, start + tuning.BLOCK)
        table.take(words[run], mode="wrap", out=result[run])
    return result.reshape(x.shape)


def as_float64(x: Array) -> Array:
    """Exact, but for an int64 beyond 2^53."""
    return widen(x).astype(_FLOAT64, copy=False)


def rounded(x: Array, dtype: Format) -> Array:
    """A float32 or float64 array, rounded once to a format. NaNs keep no particular word."""
    if isinstance(dtype, StorageFormat):
        return _stored(x, dtype)
    if dtype.bits < 32 and x.itemsize == 8:
        x = _round_to_odd(x)
    target = NUMPY_TYPES[dtype]
    return x if x.dtype is target else x.astype(target)


def _stored(x: Array, dtype: StorageFormat) -> Array:
    """As `spec/rounding.py` does it, since libraries differ over NaN and the ends of the range."""
    size = np.fmin(np.abs(x), 2.0 ** (dtype.max_exponent + 1), dtype=_FLOAT64)
    quantum = np.frexp(np.maximum(size, 2.0**dtype.min_exponent))[1] - dtype.precision
    kept = np.rint(np.ldexp(size, -quantum)).astype(np.intp)
    magnitude = ((quantum - dtype.quantum_exponent) << dtype.fraction_bits) + kept
    is_nan = np.isnan(x) | ((x == 0) & isinstance(dtype, PowersOfTwo))
    words = _signed_words(dtype)[np.signbit(x).astype(np.intp), magnitude]
    return np.where(is_nan, np.uint8(dtype.nan), words).view(NUMPY_TYPES[dtype])


@cache
def _signed_words(dtype: StorageFormat) -> Array:
    magnitudes = range(dtype.sign_bit + 1)
    return np.array([[dtype.signed(x, n) for n in magnitudes] for x in (False, True)], np.uint8)


def _round_to_odd(x: Array) -> Array:
    """float64 to float32, with the last bit set wherever something was lost.

    Some versions of ml_dtypes go from float64 by way of float32, and so round twice. An odd word
    is never a midpoint of a narrower format, so after this a second rounding does no harm.
    """
    nearest = x.astype(np.float32)
    toward_zero = bits_of(nearest) - (np.abs(nearest) > np.abs(x))
    return np.asarray(toward_zero | (nearest != x)).view(np.float32)


def _round_to_bfloat16(x: Array) -> Array:
    """float32 to bfloat16, which is its upper half. A NaN can become any word.

    Adding just under half of the last kept bit, and that bit itself, carries into the upper half
    exactly when rounding to nearest goes up, with a tie going to the even word.
    """
    words = bits_of(x)
    upper: Array = words >> 16
    upper &= 1
    upper += 0x7FFF
    upper += words
    upper >>= 16
    return upper.astype(np.uint16).view(NUMPY_TYPES[bfloat16])


def finish(x: Array, dtype: Format) -> Array:
    """Rounds a fresh float32 or float64 result to its format, with one word for every NaN."""
    x = np.asarray(x)
    if dtype.is_for_storage:
        return rounded(x, dtype)
    if x.dtype is NUMPY_TYPES[dtype]:
        result = x
    elif dtype is bfloat16 and x.itemsize == 4 and x.size > tuning.FEW:
        result = _round_to_bfloat16(x)
    else:
        result = rounded(x, dtype)
    if not dtype.has_infinity:  # overflow makes NaNs too, of either sign
        if x.size > tuning.FEW or dtype.sign_bit | dtype.nan in result.tobytes():
            words = bits_of(result)
            words[words > dtype.sign_bit + dtype.largest] = dtype.nan
    elif has_nan(x):
        bits_of(result)[np.isnan(x)] = dtype.nan
    return result


def has_nan(x: Array) -> bool:
    """For float32 or float64."""
    if x.size <= tuning.FEW:  # argmax finds a NaN if there is one, and it starts up faster
        return x.size > 0 and isnan(x.item(x.argmax()))
    return isnan(x.min())


def converted(x: Array, dtype: Format) -> Array:
    """`cast`: an array of any format, rounded once to another."""
    if not dtype.is_float:
        return _truncated(x, dtype)
    if x.dtype.kind in "bi":
        return finish(x.astype(_FLOAT64) if dtype is float64 else _odd_float64(x), dtype)
    return finish(x.copy() if x.itemsize >= 4 and FORMAT_OF[x.dtype] is dtype else widen(x), dtype)


def _truncated(x: Array, kind: Format) -> Array:
    target = NUMPY_TYPES[kind]
    if kind is boolean or x.dtype.kind in "bi":
        return widen(x).astype(target)
    # numpy leaves a NaN, and what does not fit, to the processor.
    wide, limit = widen(x), float(kind.sign_bit)
    if x.size and -limit < wide.min() <= wide.max() < limit:
        return wide.astype(target)
    whole = np.where(np.abs(wide) < limit, wide, 0).astype(target)
    whole[wide >= limit], whole[wide <= -limit] = kind.largest, ~kind.largest
    return whole


def _odd_float64(x: Array) -> Array:
    """Integers, with the bits that float64 would round away folded into one that it keeps."""
    if x.itemsize < 8 or (x.size and -(2**53) < x.min() <= x.max() < 2**53):
        return x.astype(_FLOAT64)
    is_long, low = (x >= 2**53) | (x <= -(2**53)), x & 0x7FF
    return np.asarray(np.where(is_long & (low != 0), (x - low) | 0x800, x), _FLOAT64)
