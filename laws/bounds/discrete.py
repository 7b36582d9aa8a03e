"""Masks and whole numbers on enclosures, whose ends are int64 (clause `bound.discrete`)."""

from collections.abc import Callable
from dataclasses import replace
from operator import eq, ne
from typing import Any

import numpy as np

from gradlaw.fast.arrays import NUMPY_TYPES, Array, as_float64, converted
from gradlaw.laws.bounds.enclosure import Enclosure, choose, hull
from gradlaw.spec.formats import Format, boolean

UFUNCS: dict[str, np.ufunc] = {"add": np.add, "sub": np.subtract, "mul": np.multiply}


def between(kind: Format, low: Array, high: Array, doubt: Array | np.bool) -> Enclosure:
    result = Enclosure.point(kind, low).doubting(doubt)
    return result if (low == high).all() else replace(result, high=np.asarray(high, np.int64))


def compared(relation: Callable[[Any, Any], Any], a: Enclosure, b: Enclosure) -> Enclosure:
    if a.is_point and b.is_point and not (a.nan.any() or b.nan.any()):
        return Enclosure.point(boolean, relation(a.low, b.low)).doubting(a.doubt | b.doubt)
    one, other = relation(a.low, b.high), relation(a.high, b.low)
    surely, maybe = one & other, one | other
    overlap, has_nan = (a.low <= b.high) & (b.low <= a.high), a.nan | b.nan
    if relation is ne:
        surely, maybe = ~overlap, maybe | has_nan
    else:
        surely, maybe = surely & ~has_nan, overlap if relation is eq else maybe
    return between(boolean, surely, maybe, a.doubt | b.doubt)


def computed(ufunc: np.ufunc, a: Enclosure, b: Enclosure) -> Enclosure:
    """Integers wrap, so nothing is known where an operand is unsure. Masks are monotone."""
    held = NUMPY_TYPES[a.dtype]
    low = np.asarray(ufunc(a.low.astype(held), b.low.astype(held)))
    if a.dtype is boolean:
        high = ufunc(a.high.astype(held), b.high.astype(held))
        return between(boolean, low, high, a.doubt | b.doubt)
    unsure = a.spans | b.spans
    return Enclosure.point(a.dtype, low).anything(unsure).doubting(unsure | a.doubt | b.doubt)


def to_kind(x: Enclosure, kind: Format, *, saturates: bool) -> Enclosure:
    if kind is boolean:
        return compared(ne, x, Enclosure.point(x.dtype, 0))
    low, high = (converted(np.atleast_1d(e), kind).reshape(np.shape(e)) for e in (x.low, x.high))
    result = between(kind, low, high, x.doubt)
    fits = (x.low >= -kind.sign_bit) & (x.high < kind.sign_bit) & ~x.nan
    if not x.dtype.is_float:
        return result.anything(~fits & x.spans)
    if not saturates:
        return result.anything(~fits)
    return choose(x.nan, hull(result, Enclosure.point(kind, 0)), result)


def to_format(x: Enclosure, dtype: Format) -> Enclosure:
    """Rounded once. What overflows a format with no infinity is left for its convention."""

    def rounded(end: Array) -> Array:
        values = as_float64(converted(np.asarray(end), dtype))
        return np.where(np.isnan(values), end, values)

    return replace(x.monotone(rounded), dtype=dtype)


def positions(indices: Enclosure, extent: int) -> tuple[Array, Array]:
    """The indices counted from the front, and where they are not known or lie outside the axis."""
    low = np.asarray(indices.low)
    unsure = indices.spans | indices.doubt | (low >= extent) | (low < -extent)
    return np.where(unsure, 0, low % max(extent, 1)), np.asarray(unsure)
