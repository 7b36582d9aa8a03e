"""The plot of how two tensors differ."""

from collections.abc import Iterator, Sequence

from gradlaw.diff.comparison import Comparison
from gradlaw.laws.judge.distances import ULP_BANDS
from gradlaw.reports.faults import element_name
from gradlaw.reports.plots import Column, Count, Plot, Tick, histogram


def _spans(comparison: Comparison) -> Iterator[str]:
    x, width = comparison.a, comparison.stretch
    for start in range(0, x.size, width):
        ends = dict.fromkeys([start, min(start + width, x.size) - 1])
        yield " to ".join(element_name("", position, x.shape) for position in ends)


def _ticks(comparison: Comparison) -> list[Tick]:
    """The two ends, and then round positions."""
    size, width = comparison.a.size, comparison.stretch
    step = next(n * 10**k for k in range(20) for n in (1, 2, 5) if 8 * n * 10**k >= size)
    positions = [0, size - 1, *range(0, size, 2 * step), *range(step, size, 2 * step)]
    return [Tick((at + 0.5) / (width * -(-size // width)), f"{at:,}") for at in positions]


def plot_of(title: str, comparison: Comparison, examples: Sequence[Sequence[str]]) -> Plot:
    x, spans, along = comparison.a, _spans(comparison), comparison.along
    x_label = "position in row-major order" if len(x.shape) > 1 else "index"
    same = Count("the same", x.size - comparison.differing, ulps=0)
    plot = Plot(title, x_label, _ticks(comparison), [], [], examples, counted="elements")
    if not x.dtype:
        return plot._replace(
            columns=list(map(Column, spans, along.differing.tolist())),
            counts=[same, Count("different", comparison.differing, ulps=1)],
            y_label="elements that differ",
            unit="differing",
        )
    bands = dict(zip(ULP_BANDS.values(), comparison.bands.tolist(), strict=True))
    special = [Count(str(change), count) for change, count in comparison.changes.items()]
    farthest = comparison.farthest
    return plot._replace(
        columns=list(map(Column, spans, along.ulps.tolist(), along.special.tolist())),
        counts=[same, *histogram(bands, {})[1:], *special],
        worst=farthest and farthest.position // comparison.stretch,
        y_label="largest difference in ULP",
        special="a NaN, an infinity or the sign of a zero",
    )
