"""An oracle for `fast`'s float32 functions that is quick enough for 2^32 inputs.

It shares no table, polynomial or libm call with `fast`. Each function is a textbook series in
float64, of nothing but the four operations. Where that leaves the word open, a slow oracle decides.
"""

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache
from math import factorial, frexp

import numpy as np

from gradlaw.fast.arrays import Array
from gradlaw.spec.constants import PI, TWO_OVER_ROOT_PI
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
_SINE_TERMS = [(-1) ** n / factorial(2 * n + 1) for n in range(12)]
_ERF_TERMS = [float(TWO_OVER_ROOT_PI * (-1) ** n / (factorial(n) * (2 * n + 1))) for n in range(13)]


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


def _expm1(x: Array) -> Array:
    scale, rest = _split_exp(x)
    return np.asarray(np.copysign(scale * rest + (scale - 1), x))


def _exp2(x: Array) -> Array:
    x = x.clip(-2 * _SATURATED, 2 * _SATURATED)
    k = np.rint(x)
    return np.asarray(_two_to(k) * _exp((x - k) * _LN2_WHOLE))


def _tanh(x: Array) -> Array:
    less_one = _expm1(2 * np.abs(x))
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


def _log2(x: Array) -> Array:
    return _log(x) / _LN2_WHOLE


def _log1p(x: Array) -> Array:
    s = x / (2 + x)
    return np.where(np.abs(x) < 0.25, 2 * s * _horner(_ATANH_TERMS, s * s), _log(1 + x))


@cache
def _half_turns_in_an_ulp() -> Array:
    """For each binade, less the whole turns, in three parts. The first two have 29 bits at most."""
    parts = []
    for binade in range(float32.quantum_exponent, float32.max_exponent + 1):
        rest = Fraction(2) ** (binade - float32.fraction_bits) / PI % 2
        for _ in range(2):
            unit = Fraction(2) ** (frexp(rest)[1] - 29)
            parts.append(float(rest // unit * unit))
            rest %= unit
        parts.append(float(rest))
    return np.reshape(parts, (-1, 3)).T.copy()


def _sine(x: Array, ahead: float) -> Array:
    """sin(x + ahead·π), as ±sin(r) for an |r| below 1.8. The terms that cancel are exact."""
    binade = _binade(np.abs(x)).clip(float32.quantum_exponent, float32.max_exponent)
    units = x * _two_to(float32.fraction_bits - binade)
    first, second, third = units * _half_turns_in_an_ulp()[:, binade - float32.quantum_exponent]
    whole = np.rint(first + ahead)
    r = ((first - (whole - ahead) + second) + third) * float(PI)
    return np.asarray((1 - 2 * (whole % 2)) * r * _horner(_SINE_TERMS, r * r))


def _erfc_from_a_half(x: Array) -> Array:
    """The trapezoid rule, in steps of 1/2, on 2x/π·e^-x²·∫ e^-t²/(t² + x²) dt. It is off by
    e^(-4π²), once the share of the poles is taken out."""
    x = x.clip(0.5, _SATURATED**0.5)
    square, nodes = x * x, np.arange(12, 0, -1) ** 2 / 4
    total = sum(weight / (node + square) for node, weight in zip(nodes, _exp(-nodes), strict=True))
    poles = (x < float(2 * PI)) * 2 / _expm1(float(4 * PI) * x)
    return np.asarray((total + 0.5 / square) * x * _exp(-square) / float(PI) - poles)


def _erf(x: Array) -> Array:
    far = np.copysign(1 - _erfc_from_a_half(np.abs(x)), x)
    return np.where(np.abs(x) < 0.5, x * _horner(_ERF_TERMS, x * x), far)


def _erfc(x: Array) -> Array:
    return np.where(x < 0.5, 1 - _erf(x), _erfc_from_a_half(x))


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
    "rsqrt": lambda x: 1 / _sqrt(x),
    "expm1": _expm1,
    "exp2": _exp2,
    "log1p": _log1p,
    "log2": _log2,
    "sin": lambda x: np.where(x == 0, x, _sine(x, 0)),
    "cos": lambda x: _sine(x, 0.5),
    "erf": _erf,
    "erfc": _erfc,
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
