"""The plots of the scalar functions that `check` and `gate` have measured."""

import math
from collections.abc import Sequence
from itertools import pairwise

from gradlaw.laws.search.ulps import SURVEY_BINADES, Sample, Survey
from gradlaw.reports.faults import word_lines
from gradlaw.reports.lines import row, several
from gradlaw.reports.plots import Column, Count, Plot, Tick, histogram
from gradlaw.reports.tensors import with_hex
from gradlaw.spec.ops import OPS

_SPECIAL = "a mismatched NaN or infinity"
_MARKED = (0, SURVEY_BINADES[-1], 5, -6)


def _power(exponent: int) -> str:
    return f"{2**exponent}" if exponent >= 0 else f"1/{2**-exponent}"


def _spans() -> list[str]:
    edges = ["0", *map(_power, SURVEY_BINADES[1:]), "inf"]
    positive = list(pairwise(edges))
    negative = [(f"-{high}", f"-{low}") for low, high in reversed(positive)]
    return [f"{low} to {high}" for low, high in (*negative, *positive)]


def _ticks() -> list[Tick]:
    reach = {n: SURVEY_BINADES.index(n) / len(SURVEY_BINADES) / 2 for n in _MARKED}
    sides = ((1, ""), (-1, "-"))
    marked = [Tick(0.5 + side * reach[n], sign + _power(n)) for n in reach for side, sign in sides]
    return [Tick(0.5, "0"), *marked]


def _example(heading: str, survey: Survey, sample: Sample) -> list[str]:
    dtype, names = survey.dtype, (operand.name for operand in OPS[survey.op].operands)
    spelled = (repr(x) if isinstance(x, float) else with_hex(dtype, x) for x in sample.operands)
    return [heading, *map(row, names, spelled), *word_lines(dtype, sample.expected, sample.actual)]


def _plot(survey: Survey) -> Plot:
    allowed = math.inf if survey.budget is None else survey.budget
    columns = [
        Column(span, x.ulps if x.inputs else None, x.special, x.ulps > allowed)
        for span, x in zip(_spans(), survey.binades, strict=True)
    ]
    above = {ulps: n for ulps, n in survey.counts.items() if ulps > allowed}
    counts, examples = histogram(survey.counts, above, survey.budget), []
    title = f"{survey.op}, {survey.dtype}: at most {max(survey.counts, default=0):,} ULP"
    if survey.special:
        special = sum(x.special for x in survey.binades)
        title += f", but {_SPECIAL} at {several(special, 'input')}"
        counts.append(Count("NaN or inf", special))
        examples.append(_example(f"worst input: {_SPECIAL}", survey, survey.special))
    if survey.worst:
        heading = "worst of the others" if survey.special else "worst input"
        examples.append(_example(heading, survey, survey.worst))
    return Plot(
        title,
        f"{OPS[survey.op].operands[0].name} (log scale on each side of 0)",
        _ticks(),
        columns,
        counts,
        examples,
        survey.worst and survey.worst.binade,
        survey.budget,
        special=_SPECIAL,
        wrong="above the limit",
    )


def plots_of(surveys: Sequence[Survey]) -> list[Plot]:
    """Of those with an error, the most harmful first."""

    def harm(survey: Survey) -> tuple[bool, bool, int]:
        ulps = max(survey.counts, default=0)
        return bool(survey.special), survey.budget is not None and ulps > survey.budget, ulps

    flawed = (survey for survey in surveys if survey.worst or survey.special)
    return list(map(_plot, sorted(flawed, key=harm, reverse=True)))


def flawless(surveys: Sequence[Survey]) -> str:
    """The others, by name."""
    formats: dict[str, list[str]] = {}
    for survey in surveys:
        if survey.counts and not (survey.worst or survey.special):
            formats.setdefault(survey.op, []).append(survey.dtype.name)
    return "; ".join(f"{op} in {', '.join(names)}" for op, names in formats.items())
