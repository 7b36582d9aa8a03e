"""The tests of measured accuracy, on errors laid out in rows (spec/accuracy.md)."""

from collections.abc import Callable, Iterator
from math import log
from typing import NamedTuple

import numpy as np

from gradlaw.fast.arrays import Array

SURPRISE = 17.0
"""By chance, one test of one partition fails once in e to this power."""
_TILE, _BANDS = 16, 8


class Partition(NamedTuple):
    """A way to divide the elements into regions."""

    place: str
    height: int
    """Of a region, in rows."""
    columns: Array
    """For each element, which of its row's regions it lies in."""
    in_each_row: Callable[[Array], Array]
    """Sums each of a row's regions."""

    def over_rows(self, cells: Array) -> Array:
        starts = np.arange(0, len(cells), self.height)
        return cells if self.height == 1 else np.add.reduceat(cells, starts)

    def sums(self, x: Array) -> Array:
        return self.over_rows(self.in_each_row(x))

    def region(self, at: int, shape: tuple[int, ...], regions: Array) -> Array:
        row, column = np.unravel_index(at, regions.shape)
        is_in_rows = np.arange(shape[0])[:, None] // self.height == row
        return np.asarray(np.broadcast_to(is_in_rows & (self.columns == column), shape))


def partitions(exact: Array) -> list[Partition]:
    rows, length = exact.shape

    def blocks(place: str, height: int, width: int) -> Partition:
        def in_each_row(x: Array) -> Array:
            return x if width == 1 else np.add.reduceat(x, np.arange(0, length, width), 1)

        return Partition(place, height, np.arange(length) // width, in_each_row)

    exponents = np.frexp(exact)[1]
    bands = np.minimum((exponents.max() - exponents) >> 1, _BANDS - 1)
    cells = (bands + _BANDS * np.arange(rows)[:, None]).ravel()

    def by_band(x: Array) -> Array:
        return np.bincount(cells, x.ravel(), rows * _BANDS).reshape(rows, _BANDS)

    return [
        blocks("throughout", rows, length),
        Partition("among elements of one magnitude", rows, bands, by_band),
        blocks("in one row", 1, length),
        blocks("in one column", rows, 1),
        blocks("in one tile", _TILE, _TILE),
        blocks("in one element", 1, 1),
    ]


class Excess(NamedTuple):
    """A region whose error is no chance."""

    place: str
    region: Array
    figure: float
    allowed: float
    standard_error: float = 0


def too_large(
    sizes: Array, counted: Array, ways: list[Partition], *, is_shared: bool
) -> Iterator[Excess]:
    """`sizes` are errors over their typical size. If `is_shared`, a row's may have one source."""
    squares, counts = sizes * sizes, counted.astype(np.float64)
    for way in ways if squares.max() > 1 else ():
        cells = way.in_each_row(counts)
        draws = way.over_rows(np.minimum(cells, 1) if is_shared else cells)
        surprise = SURPRISE + log(draws.size)
        allowed = 1 + 2 * np.sqrt(surprise / draws) + 2 * surprise / draws
        mean = way.sums(squares) / way.over_rows(cells)
        at = int(np.nan_to_num(mean / allowed).argmax())
        if mean.flat[at] > allowed.flat[at]:
            region = way.region(at, sizes.shape, mean)
            yield Excess(way.place, region, mean.flat[at] ** 0.5, allowed.flat[at] ** 0.5)


def gains(
    errors: Array,
    owed: Array,
    weights: Array,
    bias: Array | float,
    ways: list[Partition],
    *,
    is_shared: bool,
) -> Iterator[Excess]:
    """`errors` are relative to the exact values, and `owed` are those of the spec's own words."""
    weighted, owed = weights * errors, weights * owed
    for way in ways:
        if way.height < 2 * SURPRISE and (is_shared or way.columns.max() + 1 == errors.shape[1]):
            continue  # its regions hold too few draws to fail
        total = way.sums(weights)
        free = way.sums(weights * bias) / total if np.ndim(bias) else bias
        gain, allowed = way.sums(weighted) / total, free + np.abs(way.sums(owed)) / total
        if not (np.abs(gain) > allowed).any():
            continue
        a, b = (way.in_each_row(x) if is_shared else x for x in (weighted, weights))
        aa, ab, bb = map(way.over_rows if is_shared else way.sums, (a * a, a * b, b * b))
        edge, spread = np.copysign(allowed, gain), aa - 2 * gain * ab + gain * gain * bb
        # A sum of independent symmetric terms, over the root of the sum of their squares.
        score = (np.abs(gain) - allowed) * total / np.sqrt(aa - 2 * edge * ab + edge * edge * bb)
        at = int(np.nan_to_num(score, posinf=0).argmax())
        if score.flat[at] > (2 * (SURPRISE + log(score.size))) ** 0.5:
            error = max(spread.flat[at], 0) ** 0.5 / total.flat[at]
            region = way.region(at, errors.shape, gain)
            yield Excess(way.place, region, gain.flat[at], allowed.flat[at], error)
