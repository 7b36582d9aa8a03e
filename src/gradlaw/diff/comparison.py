"""How two tensors differ: the first difference, ULPs, signs of zero and NaNs."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from gradlaw.diff.pieces import Piece, pieces
from gradlaw.fast.arrays import Array
from gradlaw.files.stored import Stored
from gradlaw.laws.judge.distances import (
    ULP_BANDS,
    Change,
    band_counts,
    changes,
    words_apart,
)
from gradlaw.reports.plots import MOST_COLUMNS
from gradlaw.spec.formats import Format
from gradlaw.spec.words import Words


class Difference(NamedTuple):
    position: int
    a: Any
    b: Any
    """Words, if the tensors are in a format."""
    ulps: int | None = None


@dataclass(frozen=True)
class Allowance:
    """What does not count as a difference."""

    any_nan: bool = False
    ulps: int | None = None
    """Numbers may lie this far apart. The two zeros are 0 ULP apart."""


class Along(NamedTuple):
    """Each has an element for each stretch of the tensor."""

    differing: Array
    ulps: Array
    """The most."""
    special: Array
    """How many of its differences are a `Change`."""


@dataclass
class Comparison:
    a: Stored
    b: Stored
    differing: int = 0
    first: Difference | None = None
    farthest: Difference | None = None
    special: Difference | None = None
    """The first that has a NaN or an infinity on one side, and not the same on the other."""
    bands: Array = field(default_factory=lambda: np.zeros(len(ULP_BANDS), np.int64))
    """How many pairs of finite numbers differ by each of the `ULP_BANDS`."""
    changes: Counter[Change] = field(default_factory=Counter)
    along: Along = field(default_factory=lambda: Along(*np.zeros((3, MOST_COLUMNS), np.uint64)))

    @property
    def stretch(self) -> int:
        """How many elements, in row-major order, share one column of a plot."""
        return -(-self.a.size // MOST_COLUMNS)

    @property
    def is_comparable(self) -> bool:
        a, b = self.a, self.b
        return (a.kind, a.shape, a.element.itemsize) == (b.kind, b.shape, b.element.itemsize)

    @property
    def is_same(self) -> bool:
        return self.is_comparable and not self.differing


def compare(a: Stored, b: Stored, allowance: Allowance) -> Comparison:
    comparison = Comparison(a, b)
    for piece in pieces(a, b) if comparison.is_comparable else ():
        if piece.a.tobytes() == piece.b.tobytes():
            continue
        if a.dtype:
            _add_words(comparison, piece, a.dtype, allowance)
        else:
            raw = [np.ascontiguousarray(x).view(f"V{x.itemsize}") for x in (piece.a, piece.b)]
            _add_differing(comparison, piece, np.flatnonzero(raw[0] != raw[1]))
    return comparison


def _earliest(piece: Piece, places: Array, positions: Array, ulps: Array | None) -> Difference:
    at = int(positions.argmin())
    a, b = (x[places[at]].item() for x in (piece.a, piece.b))
    return Difference(int(positions[at]), a, b, None if ulps is None else int(ulps[at]) or None)


def _add_differing(
    comparison: Comparison, piece: Piece, places: Array, ulps: Array | None = None
) -> None:
    if not len(places):
        return
    comparison.differing += len(places)
    positions, along = piece.positions(places), comparison.along
    found = filter(None, [comparison.first, _earliest(piece, places, positions, ulps)])
    comparison.first = min(found, key=lambda difference: difference.position)
    stretches = positions // comparison.stretch
    np.add.at(along.differing, stretches, np.uint64(1))
    if ulps is not None:
        np.maximum.at(along.ulps, stretches, ulps)
        np.add.at(along.special, stretches[ulps == 0], np.uint64(1))


def _add_words(comparison: Comparison, piece: Piece, dtype: Format, allowance: Allowance) -> None:
    places = np.flatnonzero(piece.a != piece.b)
    a, b = piece.a[places], piece.b[places]
    for side in (a, b) if dtype.is_for_storage else ():
        Words(dtype, side.shape, side.tobytes())  # refuses a byte that holds packed elements
    changed = changes(a, b, dtype)
    is_gross = changed[Change.GAINED_NAN] | changed[Change.LOST_NAN] | changed[Change.INFINITY]
    finite = ~(is_gross | changed[Change.PAYLOAD])
    ulps = np.where(finite, words_apart(a, b, dtype), 0)
    counts = ~(changed[Change.PAYLOAD] & allowance.any_nan)
    if allowance.ulps is not None:
        counts &= ~finite | (ulps > min(allowance.ulps, 2**64 - 1))
    for change, where in changed.items():
        comparison.changes += Counter({change: int((where & counts).sum())})
    comparison.bands += band_counts(ulps[ulps > 0])
    _add_differing(comparison, piece, places[counts], ulps[counts])
    if (gross := places[is_gross]).size:
        own = _earliest(piece, gross, piece.positions(gross), None)
        comparison.special = min(own, comparison.special or own)
    if (most := ulps.max()) > 0:
        far = places[ulps == most]
        own = _earliest(piece, far, piece.positions(far), ulps[ulps == most])
        found = filter(None, [comparison.farthest, own])
        comparison.farthest = min(found, key=lambda x: (-(x.ulps or 0), x.position))
