"""The polynomials behind the estimates of float32's functions, lowest power first.

Each is fitted at its first use. With its roundings in float64, it is good to 2^-45, relatively.
"""

from collections.abc import Callable
from functools import cache
from math import factorial
from typing import Any, NamedTuple

import mpmath

Coefficients = tuple[float, ...]


def _fitted(
    function: Callable[[Any, Any], Any], low: float, high: float, degree: int
) -> Coefficients:
    """Through the Chebyshev nodes, which is within a bit of the best that there is."""
    mp = mpmath.MPContext()
    mp.prec = 100
    fit = mp.chebyfit(cache(lambda x: function(mp, x)), [low, high], degree + 1)
    return tuple(map(float, reversed(fit)))


@cache
def exp2() -> Coefficients:
    """2^r, for |r| up to 1/2."""
    return _fitted(lambda mp, r: 2**r, -0.5, 0.5, 9)


@cache
def exp2_less_one() -> Coefficients:
    """(2^r - 1)/r, for the same r."""
    return _fitted(lambda mp, r: mp.powm1(2, r) / r, -0.5, 0.5, 9)


@cache
def atanh() -> Coefficients:
    """2·atanh(s)/s in s², where (1 + s)/(1 - s) lies from 1/√2 to √2."""
    return _fitted(lambda mp, z: 2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z), 0, 0.0295, 6)


@cache
def sine() -> Coefficients:
    """sin(r)/r in r², for |r| up to π/2."""
    return _fitted(lambda mp, z: mp.sinc(mp.sqrt(z)), 0, 2.47, 7)


TANH_IS_ONE = 9.5
"""From here on, tanh rounds to 1 in float32."""
TANH_HALVINGS = 2
"""Each doubling of the angle shrinks the error where it is largest."""
_PADE_DEGREE = 8


def _pade_terms(first: int) -> Coefficients:
    """Every other term of the numerator of Padé's approximant of e^2y."""
    n = _PADE_DEGREE
    return tuple(
        2**k * factorial(2 * n - k) // (factorial(k) * factorial(n - k)) / 2.0**n
        for k in range(first, n + 1, 2)
    )


def tanh_above() -> Coefficients:
    """tanh(y) is y times this over `tanh_below`, both in y²."""
    return _pade_terms(1)


def tanh_below() -> Coefficients:
    return _pade_terms(0)


class Bend(NamedTuple):
    """u = stretch/(x + pole) - centre. A function that levels off needs fewer terms in u."""

    pole: float
    stretch: float
    centre: float

    @classmethod
    def of(cls, pole: float, end: float) -> "Bend":
        """The one that maps 0 to 1, and `end` to -1."""
        return cls(pole, 2 * pole * (pole + end) / end, (2 * pole + end) / end)

    def undone(self, u: Any) -> Any:
        return self.stretch / (u + self.centre) - self.pole


ERF_IS_ONE = 5.5
"""From here on, erf is within 2^-46 of 1."""
ERFC_IS_ZERO = 10.25
"""From here on, erfc rounds to zero in float32."""
ERF_BEND, ERFC_BEND = Bend.of(24, ERF_IS_ONE**2), Bend.of(4, ERFC_IS_ZERO)


@cache
def erf() -> Coefficients:
    """erf(x)/x, in the bend of x²."""

    def ratio(mp: Any, u: Any) -> Any:
        return 2 / mp.sqrt(mp.pi) * mp.hyp1f1(0.5, 1.5, -ERF_BEND.undone(u))

    return _fitted(ratio, -1, 1, 21)


@cache
def scaled_erfc() -> Coefficients:
    """e^x²·erfc(x)·(x + pole)/stretch, in the bend of x."""

    def scaled(mp: Any, u: Any) -> Any:
        x = ERFC_BEND.undone(u)
        return mp.exp(x * x) * mp.erfc(x) / (u + ERFC_BEND.centre)

    return _fitted(scaled, -1, 1, 17)
