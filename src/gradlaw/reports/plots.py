"""The geometry of the plots of ULP error. The page's template draws them."""

import math
from typing import NamedTuple

from gradlaw.laws.judge.distances import ULP_BANDS
from gradlaw.laws.search.ulps import SURVEY_BINADES, Survey
from gradlaw.spec.conventions import SPEC_ULPS

WIDTH, HEIGHT = 300, 70


class Bar(NamedTuple):
    x: float
    width: float
    height: float
    label: str


class Plot(NamedTuple):
    title: str
    worst: int
    by_input: list[Bar]
    """The largest error in each binade of the input, from the most negative up."""
    by_error: list[tuple[str, Bar]]
    """How many inputs have each error."""


def _binade(column: int) -> str:
    """The columns run from the most negative inputs, through zero, to the most positive."""
    count = len(SURVEY_BINADES)
    sign, rank = ("", column - count) if column >= count else ("−", count - 1 - column)
    exponent = SURVEY_BINADES[rank]
    reach = " and beyond" if rank == count - 1 else " and nearer to zero" if rank == 0 else ""
    return f"{sign}2^{exponent}{reach}"


def _height(value: int, most: int) -> float:
    """On a logarithmic scale, so that one wrong input among 65,537 still shows."""
    return round(HEIGHT * math.log1p(value) / math.log1p(max(most, 1)), 1)


def plot_of(survey: Survey) -> Plot:
    worst, step = max(survey.worst_by_binade), WIDTH / len(survey.worst_by_binade)
    by_input = [
        Bar(
            round(at * step, 2),
            round(step, 2),
            _height(n, max(worst, SPEC_ULPS)),
            f"at {_binade(at)}: {n:,} ULP",
        )
        for at, n in enumerate(survey.worst_by_binade)
        if n
    ]
    step, total = WIDTH / len(ULP_BANDS), sum(survey.counts)
    by_error = [
        (band, Bar(round(at * step, 2), round(step, 2), _height(n, total), f"{n:,}"))
        for at, (band, n) in enumerate(zip(ULP_BANDS, survey.counts, strict=True))
    ]
    return Plot(f"{survey.op}, {survey.dtype}", worst, by_input, by_error)
