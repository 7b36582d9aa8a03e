"""float32's scalar functions and fma, compiled by numba. Only `jit` and compiled code import this.

Each function maps one float32 to its correctly rounded result, or to the NaN whose word is `OPEN`
where its estimate cannot tell: a few times in a million. None branches, so a loop that calls one
is still vectorised. An estimate's error bound holds whether or not its products are fused, and so
the words are the same on every processor.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic, register_jitable

from gradlaw.fast import polynomials, tuning
from gradlaw.fast.arrays import Array
from gradlaw.fast.blocks import blocks
from gradlaw.fast.compiled import jitted
from gradlaw.fast.polynomials import ERF_BEND, ERFC_BEND, Coefficients
from gradlaw.spec.constants import LN_2, PI
from gradlaw.spec.formats import float32, float64

Scalars = Callable[..., Any]

OPEN = float32.nan + 1
TRUST = 2.0**-43
"""Twice the error of any estimate."""

_NAN = float32.nan
_LN_2, _LOG2_E, _PER_PI = float(LN_2), float(1 / LN_2), float(1 / PI)
_FRACTION_BITS, _BIAS = float64.fraction_bits, float64.bias
# A sum with this is rounded to an integer, which then stands in the low bits of its word.
_ROUNDER = 1.5 * 2.0**_FRACTION_BITS
_WORD_OF_ONE, _WORD_OF_ROUNDER, _WORD_OF_ROOT_HALF = (
    np.array([1, _ROUNDER, math.sqrt(0.5)]).view(np.int64).tolist()
)
# π in three parts. The first two have 29 bits, so their multiples are exact up to the limit.
_PI_HIGH = int(PI * 2**27) / 2**27
_PI_MIDDLE = int(PI * 2**56 % 2**29) / 2**56
_PI_LOW = float(PI * 2**56 % 1 / 2**56)
_LARGEST_ANGLE = 2.0**22
# The search for open calls goes through this many elements again.
_RUN = 512

element: Callable[[Scalars], Scalars] = register_jitable(forceinline=True, error_model="numpy")
"""Marks a function of scalars that compiled loops take in whole."""


def _bitcast(source: Any, target: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(target))

    return intrinsic(lambda typer, x: (target(source), code))


word_of, _of_word = _bitcast(numba.float32, numba.int32), _bitcast(numba.int32, numba.float32)
_bits_of, _of_bits = _bitcast(numba.float64, numba.int64), _bitcast(numba.int64, numba.float64)


def _polynomial(coefficients: Callable[[], Coefficients]) -> Any:
    """Horner's rule on pairs of terms, which halves the chain that the processor must wait for."""

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (x,), double = arguments, ir.DoubleType()
        shape = ir.FunctionType(double, [double] * 3)
        multiply_add = builder.module.declare_intrinsic("llvm.fmuladd", [double], shape)
        terms = [double(coefficient) for coefficient in coefficients()]
        pairs = [
            builder.call(multiply_add, [terms[at + 1], x, term]) if terms[at + 1 :] else term
            for at, term in list(enumerate(terms))[::2]
        ]
        total, square = pairs.pop(), builder.fmul(x, x)
        for pair in reversed(pairs):
            total = builder.call(multiply_add, [total, square, pair])
        return total

    return intrinsic(lambda typer, x: (numba.float64(numba.float64), code))


_exp2, _exp2_less_one = _polynomial(polynomials.exp2), _polynomial(polynomials.exp2_less_one)
_atanh, _sine = _polynomial(polynomials.atanh), _polynomial(polynomials.sine)
_tanh_above, _tanh_below = _polynomial(polynomials.tanh_above), _polynomial(polynomials.tanh_below)
_erf, _scaled_erfc = _polynomial(polynomials.erf), _polynomial(polynomials.scaled_erfc)


@element
def _rounded(estimate: Any) -> Any:
    """Rounding keeps order: where both ends of the doubt give one word, so does the truth."""
    inner, outer = np.float32(estimate * (1 - TRUST)), np.float32(estimate * (1 + TRUST))
    undecided = _NAN if inner != inner else OPEN
    return inner if inner == outer else _of_word(np.int32(undecided))


@element
def _clamped(x: Any, limit: float) -> Any:
    """As a float64. A NaN stays."""
    low, high = np.float32(-limit), np.float32(limit)
    x = low if x < low else x
    return np.float64(high if x > high else x)


@element
def _split(t: Any) -> Any:
    """2^k and r, where t = k + r and |r| is at most 1/2."""
    shifted = t + _ROUNDER
    return _of_bits((_bits_of(shifted) << _FRACTION_BITS) + _WORD_OF_ONE), t - (shifted - _ROUNDER)


@element
def _two_to(t: Any) -> Any:
    power, r = _split(t)
    return power * _exp2(r)


@element
def exp(x: Any) -> Any:
    """Rounding the exponent, which is below 2^8, costs 2^-46."""
    return _rounded(_two_to(_clamped(x, 110) * _LOG2_E))


@element
def exp2(x: Any) -> Any:
    return _rounded(_two_to(_clamped(x, 160)))


@element
def expm1(x: Any) -> Any:
    power, r = _split(_clamped(x, 110) * _LOG2_E)
    return _rounded(math.copysign(power * (r * _exp2_less_one(r)) + (power - 1), np.float64(x)))


@element
def sigmoid(x: Any) -> Any:
    return _rounded(1 / (1 + _two_to(_clamped(x, 110) * -_LOG2_E)))


@element
def tanh(x: Any) -> Any:
    y = _clamped(x, polynomials.TANH_IS_ONE) * 2.0**-polynomials.TANH_HALVINGS
    above, below = y * _tanh_above(y * y), _tanh_below(y * y)
    for _ in range(polynomials.TANH_HALVINGS):
        above, below = 2 * above * below, above * above + below * below
    return _rounded(above / below)


@element
def _doublings(x: Any) -> Any:
    """k and 2^-k, where x·2^-k lies from 1/√2 to √2."""
    biased = np.int64(np.uint64(_bits_of(x) + _WORD_OF_ONE - _WORD_OF_ROOT_HALF) >> _FRACTION_BITS)
    count = _of_bits(biased + _WORD_OF_ROUNDER) - (_ROUNDER + _BIAS)
    return count, _of_bits(2 * _WORD_OF_ONE - (biased << _FRACTION_BITS))


@element
def _log_near_one(excess: Any) -> Any:
    """log(1 + excess)."""
    s = excess / (2 + excess)
    return s * _atanh(s * s)


@element
def _logarithm(estimate: Any, x: Any) -> Any:
    """The logarithm of a float32, given an estimate for where that is positive and finite."""
    edge = np.float32(-np.inf) if x == 0 else x if x > 0 else _of_word(np.int32(_NAN))
    inside = _rounded(estimate)
    return inside if (x > 0) & (x < np.inf) else edge


@element
def log(x: Any) -> Any:
    count, scale = _doublings(np.float64(x))
    return _logarithm(count * _LN_2 + _log_near_one(x * scale - 1), x)


@element
def log2(x: Any) -> Any:
    count, scale = _doublings(np.float64(x))
    return _logarithm(count + _log_near_one(x * scale - 1) * _LOG2_E, x)


@element
def log1p(x: Any) -> Any:
    count, scale = _doublings(x + 1.0)
    estimate = count * _LN_2 + _log_near_one(x * scale + (scale - 1))
    return _logarithm(math.copysign(estimate, np.float64(x)), x + np.float32(1))


@element
def rsqrt(x: Any) -> Any:
    return _rounded(1 / math.sqrt(np.float64(x)))


@element
def _sine_beside(x: Any, half_turns: Any, shifted: Any) -> Any:
    """sin(x - half_turns·π), negated if `shifted` holds an odd integer."""
    r = ((x - half_turns * _PI_HIGH) - half_turns * _PI_MIDDLE) - half_turns * _PI_LOW
    result = _rounded(_of_bits(_bits_of(r * _sine(r * r)) ^ (_bits_of(shifted) << 63)))
    return _of_word(np.int32(OPEN)) if abs(x) > np.float32(_LARGEST_ANGLE) else result


@element
def sin(x: Any) -> Any:
    """It leaves a large angle open, as `cos` does."""
    shifted = x * _PER_PI + _ROUNDER
    return _sine_beside(x, shifted - _ROUNDER, shifted)


@element
def cos(x: Any) -> Any:
    shifted = (x * _PER_PI + 0.5) + _ROUNDER
    return _sine_beside(x, (shifted - _ROUNDER) - 0.5, shifted)


@element
def erf(x: Any) -> Any:
    near = _clamped(x, polynomials.ERF_IS_ONE)
    return _rounded(near * _erf(ERF_BEND.stretch / (near * near + ERF_BEND.pole) - ERF_BEND.centre))


@element
def erfc(x: Any) -> Any:
    size = _clamped(abs(x), polynomials.ERFC_IS_ZERO)
    bent = ERFC_BEND.stretch / (size + ERFC_BEND.pole)
    tail = bent * _scaled_erfc(bent - ERFC_BEND.centre) * _two_to(size * size * -_LOG2_E)
    return _rounded(2 - tail if x < 0 else tail)


@element
def fma(a: Any, b: Any, c: Any) -> Any:
    """The sum is rounded to odd, as in `gradlaw.fast.fma`, so no call is open."""
    product, addend = np.float64(a) * np.float64(b), np.float64(c)
    total = product + addend
    from_addend = total - product
    lost = (product - (total - from_addend)) + (addend - from_addend)
    odd = _of_bits((_bits_of(total) - ((lost < 0) != (total < 0))) | 1)
    result = np.float32(odd if abs(lost) > 0 else total)
    return result if result == result else _of_word(np.int32(_NAN))


FUNCTIONS = {
    function.__name__: function
    for function in (rsqrt, exp, expm1, exp2, log, log1p, log2, sin, cos, tanh, sigmoid, erf, erfc)
}


_OPERAND, _RESULT = numba.types.Array(numba.float32, 1, "C", readonly=True), numba.float32[::1]


@cache
def _loop_of(name: str) -> Any:
    function = FUNCTIONS[name]

    def loop(result: Array, x: Array, start: int, positions: Array) -> tuple[int, int]:
        """Goes on until `positions` may be full. Gives where it stopped, and how many it noted."""
        count = 0
        while start < len(x) and count + _RUN <= len(positions):
            operands, results = x[start : start + _RUN], result[start : start + _RUN]
            any_open = False
            for at in range(len(operands)):
                y = function(operands[at])
                results[at] = y
                any_open |= word_of(y) == OPEN
            for at in range(len(operands) if any_open else 0):
                positions[count] = start + at
                count += word_of(results[at]) == OPEN
            start += _RUN
        return start, count

    loop.__qualname__ = f"{name}_loop"  # numba names the files of its cache by this
    return jitted(loop, (_RESULT, _OPERAND, numba.intp, numba.intp[::1]))


def evaluate(name: str, x: Array, settle: Callable[[Array], Array]) -> Array:
    """A function of a float32 array. `settle` gives its results for the operands left open."""
    result, operands = np.empty(x.size, np.float32), np.ravel(x)
    start, positions = 0, np.empty(tuning.CHUNK + _RUN, np.intp)
    while start < x.size:
        start, count = _loop_of(name)(result, operands, start, positions)
        if count:
            result[positions[:count]] = settle(operands[positions[:count]])
    return result.reshape(x.shape)


@cache
def _fma_loop() -> Any:
    def loop(result: Array, a: Array, b: Array, c: Array) -> None:
        for at in range(len(result)):
            result[at] = fma(a[at], b[at], c[at])

    return jitted(loop, (_RESULT, _OPERAND, _OPERAND, _OPERAND))


def multiply_add(a: Array, b: Array, c: Array) -> Array:
    """`fma` of float32 arrays, of one shape or of rank 0."""
    result = np.empty(max(a.shape, b.shape, c.shape), np.float32)
    operands = [np.broadcast_to(x, result.shape) for x in (a, b, c)]
    for block in blocks(result.shape, tuning.BLOCK):
        _fma_loop()(result[*block, ...].reshape(-1), *(np.ravel(x[block]) for x in operands))
    return result
