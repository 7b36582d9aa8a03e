"""Estimates in float64, for the functions that numpy lacks or is slow at. Each is good to 2^-45.

They work in place where they can, since a new array costs as much as an operation.
"""

import numpy as np

from gradlaw.fast import polynomials
from gradlaw.fast.arrays import Array
from gradlaw.fast.polynomials import ERF_BEND, ERFC_BEND, TANH_HALVINGS, TANH_IS_ONE, Coefficients


def _polynomial(coefficients: Coefficients, x: Array) -> Array:
    total = x * coefficients[-1]
    for coefficient in coefficients[-2:0:-1]:
        total += coefficient
        total *= x
    total += coefficients[0]
    return total


def rsqrt(x: Array) -> Array:
    root: Array = np.sqrt(x)
    return np.divide(1.0, root, out=root)


def sigmoid(x: Array) -> Array:
    below: Array = np.exp(-x)
    below += 1
    return np.divide(1.0, below, out=below)


def tanh(x: Array) -> Array:
    """Beyond `TANH_IS_ONE` it only rounds as tanh does."""
    y = x.clip(-TANH_IS_ONE, TANH_IS_ONE)
    y *= 2.0**-TANH_HALVINGS
    square = y * y
    y *= _polynomial(polynomials.tanh_above(), square)
    y /= _polynomial(polynomials.tanh_below(), square)
    for _ in range(TANH_HALVINGS):
        np.multiply(y, y, out=square)
        square += 1
        y += y
        y /= square
    return y


def erf(x: Array) -> Array:
    x = x.clip(-polynomials.ERF_IS_ONE, polynomials.ERF_IS_ONE)
    u = ERF_BEND.stretch / (x * x + ERF_BEND.pole)
    u -= ERF_BEND.centre
    x *= _polynomial(polynomials.erf(), u)
    return x


def erfc(x: Array) -> Array:
    """For an x whose square is exact. Beyond `ERFC_IS_ZERO` it only rounds as erfc does."""
    tail: Array = ERFC_BEND.stretch / (np.abs(x).clip(0, polynomials.ERFC_IS_ZERO) + ERFC_BEND.pole)
    tail *= _polynomial(polynomials.scaled_erfc(), tail - ERFC_BEND.centre)
    tail *= np.exp(x * -x)
    # 2 - tail where x is negative. `where` would branch on each element.
    np.copysign(tail, x, out=tail)
    tail += 2.0 * np.signbit(x)
    return tail
