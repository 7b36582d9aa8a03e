"""Estimates of exp and erfc for many float32s: a table on a fine grid, and a short series.

They take half the time of libm's exp and of erfc's polynomial, but a table is first to be filled.
Each is good to 2^-45. A series' small terms are taken in float32, which is quicker and is enough.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from gradlaw.fast.arrays import Array
from gradlaw.fast.polynomials import ERFC_IS_ZERO
from gradlaw.spec.constants import TWO_OVER_ROOT_PI
from gradlaw.spec.formats import float32

Exact = Callable[[str, Array], Array]
"""A function of float64, by its name, to the last place."""


class _Grid(NamedTuple):
    low: float
    high: float
    """Beyond these two, the function rounds as it does at them."""
    step: float

    def points(self) -> Array:
        return self.low + self.step * np.arange((self.high - self.low) / self.step + 1)

    def split(self, x: Array) -> tuple[Array, Array, Array]:
        """The nearest point's number, that point, and the exact rest. A NaN's number is wild."""
        # A sum with this is rounded to the grid, and its word then counts the steps.
        rounder = np.float32(1.5 * 2**float32.fraction_bits * self.step)
        rest = x.clip(self.low, self.high)
        point = rest + rounder
        number = point.view(np.int32) - (rounder + np.float32(self.low)).view(np.int32)
        point -= rounder
        rest -= point
        return number.astype(np.intp), point, rest


_EXP, _ERFC = _Grid(-104.5, 89, 2.0**-10), _Grid(-6, ERFC_IS_ZERO, 2.0**-11)


@cache
def _powers(exact: Exact) -> Array:
    return exact("exp", _EXP.points())


def exp(exact: Exact, x: Array) -> Array:
    """e^r is 1 + r + r²(1/2 + r/6). The last term is below 2^-23, and has three roundings."""
    number, _, r = _EXP.split(x)
    small = r * (1 / 6)
    small += 0.5
    small *= r * r
    estimate = r.astype(np.float64)
    estimate += small
    estimate += 1
    estimate *= _powers(exact).take(number, mode="clip")
    return estimate


@cache
def _tails_and_slopes(exact: Exact) -> tuple[Array, Array]:
    points = _ERFC.points()
    return exact("erfc", points), exact("exp", -points * points) * float(TWO_OVER_ROOT_PI)


def erfc(exact: Exact, x: Array) -> Array:
    """From a point p to p + r, it falls by the slope at p times the integral of exp(-2pt - t²).

    With u = pr, that is r(1 - u + u²(2/3 - u/3 + 2u²/15) + r²(u/2 - 1/3)).
    """
    (number, point, r), (tails, slopes) = _ERFC.split(x), _tails_and_slopes(exact)
    u = point * r
    small = ((u * (2 / 15) - 1 / 3) * u + 2 / 3) * (u * u)
    small += (u * 0.5 - 1 / 3) * (r * r)
    rest = r.astype(np.float64)
    fall = rest * point
    fall -= small
    fall -= 1
    fall *= rest
    fall *= slopes.take(number, mode="clip")
    fall += tails.take(number, mode="clip")
    return fall


ON_GRIDS = {"exp": exp, "erfc": erfc}
