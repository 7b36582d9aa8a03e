"""An oracle for `fast`'s float32 functions that is quick enough for 2^32 inputs.

It shares no table, polynomial or libm call with `fast`. Each function is a textbook series in
float64, of nothing but the four operations. Where that leaves the word open, a slow oracle decides.
"""

from collections.abc import Callable, Sequence
from fractions import Fraction
from math import factorial

import numpy as np

from gradlaw.fast.arrays import Array
from gradlaw.spec.formats import float32, float64

MARGIN = 2.0**-44
"""The relative error allowed for. Each series is cut off below 2^-55, and its roundings add less
than 2^-48, because no subtraction of rounded terms cancels more than two bits."""

_CHUNK = 2**14
# Past this, exp is 0.0 or infinite in float32, tanh is ±1.0, and sigmoid is 0.0 or 1.0.
_SATURATED = 120.0

_LN2 = sum(Fraction(1, n * 2**n) for n in range(1, 128))
_LN2_HEAD = int(_LN2 * 2**40) / 2**40  # short enough that its small multiples are exact
_LN2_TAIL = float(_LN2 - Fraction(_LN2_HEAD))
_LN2_WHOLE = float(_LN2)
_EXP_TERMS = [1 / factorial(n) for n in range(1, 14)]
_ATANH_TERMS = [1 / n for n in range(1, 23, 2)]


def _horner(terms: Sequence[float], x: Array) -> Array:
    total = np.full_like(x, terms[-1])
    for term in terms[-2::-1]:
        total *= x
        total += term
    return total


def _two_to(exponent: Array) -> Array:
    return ((exponent.astype(np.int64) + float64.bias) << float64.fraction_bits).view(np.float64)


def _split_exp(x: Array) -> tuple[Array, Array]:
    """2^k and e^r - 1, where x = k·ln 2 + r and |r| < 0.35."""
    x = x.clip(-_SATURATED, _SATURATED)
    k = np.rint(x * (1 / _LN2_WHOLE))
    r = (x - k * _LN2_HEAD) - k * _LN2_TAIL
    return _two_to(k), r * _horner(_EXP_TERMS, r)


def _exp(x: Array) -> Array:
    scale, rest = _split_exp(x)
    return np.asarray(scale * (1 + rest))


def _tanh(x: Array) -> Array:
    scale, rest = _split_exp(2 * np.abs(x))
    less_one = scale * rest + (scale - 1)
    return np.asarray(np.copysign(less_one / (less_one + 2), x))


def _sigmoid(x: Array) -> Array:
    power = _exp(x)
    return np.asarray(power / (1 + power))


def _binade(x: Array) -> Array:
    """The e with 2^e <= x < 2^(e + 1). No float32 is subnormal in float64."""
    return np.asarray((x.view(np.int64) >> float64.fraction_bits) - float64.bias)


def _log(x: Array) -> Array:
    """k·ln 2 + 2 atanh((m - 1) / (m + 1)), where x = m·2^k and 0.70 < m < 1.42."""
    k = _binade(x * 1.414)
    m = x * _two_to(-k)
    s = (m - 1) / (m + 1)
    return _if_positive(x, k * _LN2_WHOLE + 2 * s * _horner(_ATANH_TERMS, s * s), -np.inf)


def _sqrt(x: Array) -> Array:
    """Heron's rule on m, where x = m·4^k and 1/2 <= m < 2. The first guess is within 7%."""
    k = (_binade(x) + 1) >> 1
    m = x * _two_to(-2 * k)
    root = (1 + m) * 0.5
    for _ in range(4):
        root = (root + m / root) * 0.5
    return _if_positive(x, root * _two_to(k), x)


def _if_positive(x: Array, inside: Array, at_zero: Array | float) -> Array:
    if (ordinary := (x > 0) & (x < np.inf)).all():
        return inside
    return np.where(ordinary, inside, np.where(x == 0, at_zero, np.where(x > 0, np.inf, np.nan)))


ESTIMATES: dict[str, Callable[[Array], Array]] = {
    "exp": _exp,
    "log": _log,
    "tanh": _tanh,
    "sigmoid": _sigmoid,
    "sqrt": _sqrt,
}


@np.errstate(all="ignore")
def screened(op: str, words: Array) -> tuple[Array, Array]:
    """The correctly rounded words, but for the close calls; and the positions of those."""
    inner, outer = np.empty((2, words.size), np.float32)
    for start in range(0, words.size, _CHUNK):
        chunk = slice(start, start + _CHUNK)
        estimate = ESTIMATES[op](words[chunk].view(np.float32).astype(np.float64))
        inner[chunk], outer[chunk] = estimate * (1 - MARGIN), estimate * (1 + MARGIN)
    undefined = np.isnan(inner)
    close_calls = np.flatnonzero((inner != outer) & ~undefined)
    result = inner.view(np.uint32)
    result[undefined] = float32.nan
    return result, close_calls
