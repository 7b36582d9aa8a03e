"""Arithmetic on pairs of float64 arrays, good to about 2^-100. It needs no fused multiply-add."""

from collections.abc import Iterable
from math import ldexp
from typing import NamedTuple

import numpy as np

from gradlaw.fast.arrays import Array

_SPLITTER = 2.0**27 + 1


class Pair(NamedTuple):
    """The unevaluated sum high + low, where low is at most half an ULP of high."""

    high: Array
    low: Array


def pairs_of(scaled: Iterable[int], bits: int) -> Pair:
    """A table of numbers, from their multiples of 2^bits."""
    unit = 1 << bits
    parts = [(high := n / unit, (n - int(ldexp(high, bits))) / unit) for n in scaled]
    return Pair(*np.array(parts).T.copy())


def taken(table: Pair, index: Array) -> Pair:
    return Pair(table.high.take(index), table.low.take(index))


def exact_sum(a: Array | float, b: Array) -> Pair:
    """Knuth's two-sum."""
    high = a + b
    from_b = high - a
    return Pair(high, (a - (high - from_b)) + (b - from_b))


def normalised(large: Array, small: Array) -> Pair:
    """The exact sum, given that the first term is the larger."""
    high = large + small
    return Pair(high, small - (high - large))


def _halves(a: Array) -> tuple[Array, Array]:
    spread = a * _SPLITTER
    high = spread - (spread - a)
    return high, a - high


def exact_product(a: Array, b: Array) -> Pair:
    """Dekker's product. It is exact unless something overflows or underflows."""
    high = a * b
    (a1, a2), (b1, b2) = _halves(a), _halves(b)
    return Pair(high, ((a1 * b1 - high) + a1 * b2 + a2 * b1) + a2 * b2)


def add(a: Pair, b: Pair) -> Pair:
    """The error is relative to the terms, not to the sum."""
    high, low = exact_sum(a.high, b.high)
    return exact_sum(high, low + (a.low + b.low))


def add_float(a: Pair, b: Array | float) -> Pair:
    high, low = exact_sum(b, a.high)
    return exact_sum(high, low + a.low)


def multiply(a: Pair, b: Pair) -> Pair:
    high, low = exact_product(a.high, b.high)
    return normalised(high, low + (a.high * b.low + a.low * b.high))


def multiply_float(a: Pair, b: Array) -> Pair:
    high, low = exact_product(a.high, b)
    return normalised(high, low + a.low * b)


def divide(a: Pair, b: Pair) -> Pair:
    quotient = a.high / b.high
    high, low = multiply_float(b, quotient)
    return normalised(quotient, (((a.high - high) - low) + a.low) / b.high)
