"""The one model of a plot: where the errors lie, how many have each size, and the worst."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gradlaw.laws.judge.distances import ULP_BANDS

MOST_COLUMNS = 128


class Column(NamedTuple):
    """One stretch of the inputs, or of a tensor."""

    span: str
    height: int | None
    """None where nothing was measured."""
    special: int = 0
    """How many of its differences have no height, such as a NaN for a number."""
    is_wrong: bool = False


class Tick(NamedTuple):
    at: float
    """From 0 to 1 along the axis."""
    label: str


class Count(NamedTuple):
    """One bar of a histogram."""

    label: str
    number: int
    is_wrong: bool = False
    ulps: int | None = None
    """The largest error that belongs to it, unless its differences are special."""


class Plot(NamedTuple):
    title: str
    x_label: str
    ticks: Sequence[Tick]
    """The most wanted first. One that would touch an earlier one is not drawn."""
    columns: Sequence[Column]
    counts: Sequence[Count]
    examples: Sequence[Sequence[str]]
    """The worst inputs, each as a heading and its lines."""
    worst: int | None = None
    """The column that holds the largest error."""
    budget: int | None = None
    y_label: str = "largest error in ULP"
    unit: str = "ULP"
    counted: str = "inputs"
    special: str = ""
    """What the columns count as special."""
    wrong: str = ""
    """What it means that a column or a bar is wrong."""


def histogram(
    counts: Mapping[int, int], wrong: Mapping[int, int], budget: int | None = None
) -> list[Count]:
    """From how many have each error, and how many of those are wrong. No bar spans the budget."""
    tops = sorted({*ULP_BANDS.values(), budget or 0})
    largest, bars = max((ulps for ulps, n in counts.items() if n), default=-1), []
    for below, top in zip([-1, *tops], tops, strict=False):
        if below < largest:
            span = f"{top}" if below + 1 == top else f"{below + 1} to {top}"
            label = f"over {below} ULP" if top == tops[-1] else f"{span} ULP"
            number, bad = (sum(x[n] for n in x if below < n <= top) for x in (counts, wrong))
            bars.append(Count(label, number, bad > 0, top))
    return bars
