"""Correctly rounded exp, log, tanh, sigmoid and pow: estimate, then settle the close calls.

libm never decides a word. For float32 and narrower it gives an estimate in float64, which is
trusted to 2^-44, or 256 ULPs; any result that this leaves open is settled exactly.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from gradlaw.fast import wide_functions
from gradlaw.fast.arrays import FORMAT_OF, NUMPY_TYPES, Array, as_float64, bits_of, finish
from gradlaw.fast.settling import settle
from gradlaw.spec.formats import Format, float64

_TRUST = 2.0**-44
_CHUNK = 2**13


def _sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


_ESTIMATES: dict[str, Callable[..., Array]] = {
    "exp": np.exp,
    "log": np.log,
    "tanh": np.tanh,
    "sigmoid": _sigmoid,
    "pow": np.power,
}
_WIDE_ESTIMATES: dict[str, Callable[..., wide_functions.Estimate]] = {
    "exp": wide_functions.exp,
    "log": wide_functions.log,
    "tanh": wide_functions.tanh,
    "sigmoid": wide_functions.sigmoid,
    "pow": wide_functions.power,
}


def evaluate(name: str, *operands: Array) -> Array:
    dtype, shape = FORMAT_OF[operands[0].dtype], operands[0].shape
    if dtype.bits <= 16 and len(operands) == 1:
        return np.asarray(_table(name, dtype).take(bits_of(operands[0])))
    return _in_chunks(name, dtype, *(x.reshape(-1) for x in operands)).reshape(shape)


@cache
def _table(name: str, dtype: Format) -> Array:
    every_word = np.arange(1 << dtype.bits, dtype=f"u{dtype.bits // 8}")
    return _in_chunks(name, dtype, every_word.view(NUMPY_TYPES[dtype]))


def _in_chunks(name: str, dtype: Format, *operands: Array) -> Array:
    result = np.empty_like(operands[0], order="C")
    for start in range(0, result.size, _CHUNK):
        chunk = slice(start, start + _CHUNK)
        arguments = [as_float64(operand[chunk]) for operand in operands]
        if name == "pow":
            result[chunk] = finish(_power(dtype, *arguments), dtype)
        elif dtype is float64:
            result[chunk] = finish(_wide_unary(name, *arguments), dtype)
        else:
            result[chunk] = _narrow(name, dtype, *arguments)
    return result


def _narrow(name: str, dtype: Format, *arguments: Array) -> Array:
    estimate = _ESTIMATES[name](*arguments)
    inner, outer = (finish(estimate * (1 + error), dtype) for error in (-_TRUST, _TRUST))
    return _settled(name, inner, bits_of(inner) != bits_of(outer), arguments)


def _wide(name: str, *arguments: Array) -> Array:
    """For arguments at which the function is finite and smooth."""
    (high, low), scale, error = _WIDE_ESTIMATES[name](*arguments)
    doubt = np.abs(high) * error
    open_calls = high + (low - doubt) != high + (low + doubt)
    result = np.ldexp(high, scale)
    # Scaling into the subnormals would round a second time.
    open_calls |= (np.abs(result) <= 2.0**-1022) & (np.asarray(scale) > -1078) & (high != 0)
    return _settled(name, result, open_calls, arguments)


def _settled(name: str, result: Array, open_calls: Array, arguments: tuple[Array, ...]) -> Array:
    if open_calls.any():
        dtype = FORMAT_OF[result.dtype]
        calls = list(zip(*(x[open_calls].tolist() for x in arguments), strict=True))
        words = {call: settle(name, dtype, *call) for call in set(calls)}
        bits_of(result)[open_calls] = np.array([words[call] for call in calls], np.uint64)
    return result


def _wide_unary(name: str, x: Array) -> Array:
    if name == "tanh":  # below 2^-30, x³/3 is less than a quarter of an ULP of x
        smooth = np.abs(x) >= 2.0**-30
        return np.where(smooth, np.copysign(_wide(name, np.where(smooth, np.abs(x), 1)), x), x)
    if name == "log":
        smooth = (x > 0) & (x < np.inf)
        edges = np.where(x == 0, -np.inf, np.where(x > 0, np.inf, np.nan))
        return np.where(smooth, _wide(name, np.where(smooth, x, 2)), edges)
    return np.where(np.isnan(x), x, _wide(name, np.where(np.isnan(x), 0, x)))


def _power(dtype: Format, a: Array, b: Array) -> Array:
    """pow in float64 words, already rounded to the format."""
    base = np.abs(a)
    smooth = (base > 0) & np.isfinite(base) & np.isfinite(b)
    arguments = np.where(smooth, base, 1), np.where(smooth, b, 1)
    inside = _wide("pow", *arguments) if dtype is float64 else _narrow("pow", dtype, *arguments)
    edges = np.where(base == 1, 1, np.where((base > 1) == (b > 0), np.inf, 0))
    result = np.where(smooth, as_float64(inside), edges)
    whole = np.floor(b) == b
    odd = whole & (np.floor(b / 2) != b / 2)
    result = np.where(np.signbit(a) & odd, -result, result)
    undefined = np.isnan(a) | np.isnan(b) | ((a < 0) & np.isfinite(a) & ~whole)
    return np.where((b == 0) | (a == 1), 1, np.where(undefined, np.nan, result))
