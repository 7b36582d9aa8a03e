"""The correctly rounded functions: estimate, then settle the close calls.

libm never decides a word. For float32 and narrower it gives an estimate in float64, which is
trusted to 2^-44, or 256 ULPs; any result that this leaves open is settled exactly.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np

from gradlaw.fast import estimates, grids, jit, tuning, wide_erf, wide_functions, wide_sines
from gradlaw.fast.arrays import (
    FORMAT_OF,
    Array,
    as_float64,
    bits_of,
    every_word,
    finish,
    looked_up,
    rounded,
)
from gradlaw.fast.blocks import blocks, in_chunks
from gradlaw.fast.close_calls import settle
from gradlaw.fast.self_tests import self_test
from gradlaw.spec.families import curve_of
from gradlaw.spec.formats import Format, float32, float64
from gradlaw.spec.ops.elementwise import Curve

_TRUST = 2.0**-44
# Below this, the second term of a series is less than a quarter of an ULP of the first.
_LINEAR = 2.0**-60
# Arrays, because numpy converts a Python float anew at each use.
_LESS, _MORE = np.array(1 - _TRUST), np.array(1 + _TRUST)

_ESTIMATES: dict[str, Callable[..., Array]] = {
    "exp": np.exp,
    "log": np.log,
    "tanh": estimates.tanh,
    "sigmoid": estimates.sigmoid,
    "pow": np.power,
    "rsqrt": estimates.rsqrt,
    "expm1": np.expm1,
    "exp2": np.exp2,
    "log1p": np.log1p,
    "log2": np.log2,
    "sin": np.sin,
    "cos": np.cos,
    "erf": estimates.erf,
    "erfc": estimates.erfc,
}
_WIDE_ESTIMATES: dict[str, Callable[..., wide_functions.Estimate]] = {
    "exp": wide_functions.exp,
    "log": wide_functions.log,
    "tanh": wide_functions.tanh,
    "sigmoid": wide_functions.sigmoid,
    "pow": wide_functions.power,
    "rsqrt": wide_functions.rsqrt,
    "expm1": wide_functions.expm1,
    "exp2": wide_functions.exp2,
    "log1p": wide_functions.log1p,
    "log2": wide_functions.log2,
    "sin": wide_sines.sin,
    "cos": wide_sines.cos,
    "erf": wide_erf.erf,
    "erfc": wide_erf.erfc,
}


def evaluate(name: str, *operands: Array) -> Array:
    x = operands[0]
    dtype = FORMAT_OF[x.dtype]
    if not any(each.ndim for each in operands):  # numpy would turn each intermediate into a scalar
        return evaluate(name, *(operand.reshape(1) for operand in operands)).reshape(())
    if name == "pow":
        return in_chunks(partial(_power, dtype), dtype, *operands)
    if dtype.bits <= 16:
        return in_chunks(partial(looked_up, _table(name, dtype)), dtype, x)
    if dtype is float32:
        if jit.pays(x.size, tuning.JIT_ELEMENTS):
            result: Array = jit.functions().evaluate(name, x, partial(_narrow, name, dtype))
            return result
        if x.size <= tuning.CHUNK:
            return _narrow(name, dtype, x)
        if name in grids.ON_GRIDS:
            return in_chunks(partial(_on_a_grid, name), dtype, x)
        return in_chunks(partial(_narrow, name, dtype), dtype, x)
    if name == "exp":
        return _wide_exp(x)
    return in_chunks(partial(_wide_unary, name), dtype, x)


def estimate(name: str, x: Array) -> Array:
    """A function of float64, as near as a bound in a narrower format needs it."""
    return _ESTIMATES[name](x.reshape(-1)).reshape(x.shape)


@cache
def _table(name: str, dtype: Format) -> Array:
    return in_chunks(partial(_narrow, name, dtype), dtype, every_word(dtype))


@self_test
def libm_is_close() -> bool:
    """Whether numpy's float64 functions keep to our trust in them, over float32's range."""
    x = np.ldexp(np.linspace(1, 2, 61), np.arange(61) % 31 - 25)
    signed = np.concatenate([x, -x])
    calls = {"log": [np.concatenate([1 + x, x**5])], "pow": [x, np.linspace(-5, 5, 61)]}
    calls |= {"log2": calls["log"], "log1p": [np.concatenate([x**5, -x / 65])]}
    calls |= {name: [signed] for name in ("exp", "expm1", "exp2")}
    # A libm can be right on small angles, and reduce large ones with too few bits of π.
    angles = np.concatenate([signed, x**25, np.float32(np.pi / 2 * np.arange(1, 4000, 131))])
    calls |= {"sin": [angles[angles > 2.0**-126]], "cos": [angles[angles > 2.0**-126]]}
    for name, arguments in calls.items():
        exact = _own_estimate(name, *arguments)
        if not np.all(np.abs(_ESTIMATES[name](*arguments) - exact) <= np.abs(exact) * (_TRUST / 2)):
            return False
    return True


def _own_estimate(name: str, *arguments: Array) -> Array:
    return _wide(name, *arguments) if name == "pow" else _wide_unary(name, *arguments)


def _narrow(name: str, dtype: Format, *operands: Array) -> Array:
    arguments = tuple(map(as_float64, operands))
    estimate = _ESTIMATES[name](*arguments) if libm_is_close() else _own_estimate(name, *arguments)
    return _decided(name, dtype, estimate, arguments)


def _on_a_grid(name: str, x: Array) -> Array:
    return _decided(name, float32, grids.ON_GRIDS[name](evaluate, x), [x])


def _decided(name: str, dtype: Format, estimate: Array, arguments: Sequence[Array]) -> Array:
    """Rounding keeps order: where both ends of the doubt give one word, so does the truth."""
    result = rounded(estimate * _LESS, dtype)
    estimate *= _MORE
    open_calls = result != rounded(estimate, dtype)  # and every NaN
    if not np.count_nonzero(open_calls):
        return result
    undefined = np.isnan(result)
    bits_of(result)[undefined] = dtype.nan
    return _settled(name, result, open_calls & ~undefined, arguments)


def _wide_exp(x: Array) -> Array:
    """Double-double costs much to start, so the doubtful elements of many chunks go together."""
    result = np.empty(x.shape)
    for block in blocks(x.shape, tuning.PANEL):
        arguments, values = x[block], result[block]
        doubtful = np.empty(values.shape, bool)
        for chunk in blocks(values.shape, tuning.CHUNK):
            values[chunk], doubtful[chunk] = wide_functions.quick_exp(arguments[chunk])
        if doubtful.any():
            values[doubtful] = in_chunks(partial(_wide_unary, "exp"), float64, arguments[doubtful])
    return result


def _wide(name: str, *arguments: Array) -> Array:
    """For arguments at which the function is finite and smooth."""
    (high, low), scale, error = _WIDE_ESTIMATES[name](*arguments)
    doubt = np.abs(high) * error
    open_calls = high + (low - doubt) != high + (low + doubt)
    result = np.ldexp(high, scale)
    # Scaling into the subnormals would round a second time.
    open_calls |= (np.abs(result) <= 2.0**-1022) & (np.asarray(scale) > -1078) & (high != 0)
    return _settled(name, result, open_calls, arguments)


def _settled(name: str, result: Array, open_calls: Array, arguments: Sequence[Array]) -> Array:
    if open_calls.any():
        dtype = FORMAT_OF[result.dtype]
        calls = list(zip(*(x[open_calls].tolist() for x in arguments), strict=True))
        words = {call: settle(name, dtype, *call) for call in set(calls)}
        bits_of(result)[open_calls] = np.array([words[call] for call in calls], np.uint64)
    return result


def _wide_unary(name: str, x: Array) -> Array:
    smooth, edges = _edges(name, x)
    inside = np.where(smooth, x, 2)
    if Curve.ODD | Curve.SATURATES in curve_of(name):  # their estimates take no sign
        result = np.copysign(_wide(name, np.abs(inside)), x)
    else:
        result = _wide(name, inside)
    return finish(np.where(smooth, result, edges), float64)


def _edges(name: str, x: Array) -> tuple[Array, Array]:
    """Where the estimate in double-double serves, and the results elsewhere."""
    size, is_positive = np.abs(x), (x > 0) & (x < np.inf)
    match name:
        case "tanh":  # below 2^-30, x³/3 is less than a quarter of an ULP of x
            return size >= 2.0**-30, x
        case "expm1":
            return size >= _LINEAR, x
        case "log1p":
            edges = np.where(x > -1, x, np.where(x == -1, -np.inf, np.nan))
            return (size >= _LINEAR) & (x > -1) & (x < np.inf), edges
        case "sin" | "cos":
            edges = np.where(size < _LINEAR, x if name == "sin" else 1, np.nan)
            return (size >= _LINEAR) & (size < np.inf), edges
        case "rsqrt":
            return is_positive, 1 / np.sqrt(x)
        case "log" | "log2":
            return is_positive, np.where(x == 0, -np.inf, np.where(x > 0, np.inf, np.nan))
    return ~np.isnan(x), x


def _power(dtype: Format, a: Array, b: Array) -> Array:
    a, b = as_float64(a), as_float64(b)
    if dtype is not float64 and libm_is_close():
        # Most chunks hold no close call, and no zero, infinity or NaN among their results.
        estimate = _ESTIMATES["pow"](a, b)
        result = rounded(estimate * _LESS, dtype)
        doubt = result - rounded(estimate * _MORE, dtype)  # NaN for an infinity too
        if not np.count_nonzero(doubt) and np.count_nonzero(estimate) == estimate.size:
            return result
    return _power_with_edges(dtype, *np.broadcast_arrays(a, b))


def _power_with_edges(dtype: Format, a: Array, b: Array) -> Array:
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
    return finish(np.where((b == 0) | (a == 1), 1, np.where(undefined, np.nan, result)), dtype)
