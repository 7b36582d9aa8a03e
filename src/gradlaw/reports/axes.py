"""Where a plot's bars and ticks lie. Places are shares of an axis, so text keeps its size."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gradlaw.reports.plots import Tick

_MOST_STEPS = 5
# In pixels: an axis on a phone and on a desk, and one character of a label.
_NARROW, _WIDE, _CHARACTER = 250, 480, 7


class Scale(NamedTuple):
    """Logarithmic from 1 to the last of `steps`. Below 1 there is a gap, and then 0."""

    steps: Sequence[int]

    def share(self, value: int) -> float:
        gap = 1 / (len(self.steps) + 1)
        return gap + (1 - gap) * math.log(value, self.steps[-1]) if value else 0

    @property
    def ticks(self) -> list[Tick]:
        labels = (f"{n:,}" if n < 10**4 else f"1e{len(str(n)) - 1}" for n in self.steps)
        return [Tick(0, "0"), *map(Tick, map(self.share, self.steps), labels)]


def scale_for(values: Iterable[int | None]) -> Scale:
    largest = max([4, *filter(None, values)])
    base = 2 if largest <= 2**_MOST_STEPS else 10
    powers = next(n for n in range(1, 99) if base**n >= largest)
    stride = -(-powers // _MOST_STEPS)
    return Scale([base**n for n in range(0, powers + stride, stride)])


class Label(NamedTuple):
    tick: Tick
    anchor: str
    is_minor: bool
    """It fits only on a wide axis."""


def _anchor(tick: Tick) -> str:
    """A label may hang over an end of the axis by a few characters."""
    overhang = (len(tick.label) - 4) * _CHARACTER / 2 / _NARROW
    return "start" if tick.at < overhang else "end" if tick.at > 1 - overhang else "middle"


def _touch(one: Tick, other: Tick, width: int) -> bool:
    starts, ends = [], []
    for tick in (one, other):
        length = len(tick.label) * _CHARACTER
        before = length * {"start": 0, "middle": 0.5, "end": 1}[_anchor(tick)]
        starts.append(tick.at * width - before)
        ends.append(starts[-1] + length + _CHARACTER)
    return max(starts) < min(ends)


def labels(ticks: Sequence[Tick]) -> list[Label]:
    """Those that fit, from left to right."""
    kept: dict[Tick, bool] = {}
    for width in (_NARROW, _WIDE):
        for tick in ticks:
            if not any(_touch(tick, other, width) for other in kept):
                kept[tick] = width == _WIDE
    return [Label(tick, _anchor(tick), kept[tick]) for tick in sorted(kept)]
