"""The plot of a sweep."""

import math
from collections.abc import Iterator, Sequence

from gradlaw.reports.plots import Column, Count, Plot, Tick, histogram
from gradlaw.spec.rounding import float_of, word_of
from gradlaw.spec.verdicts import Verdict
from gradlaw.sweep.differences import BARS, SPECIAL
from gradlaw.sweep.inputs import Inputs
from gradlaw.sweep.job import Sweep

# The shares of the axis near which a round number is sought, and how near.
_MARKED, _NEAR = [n / 8 for n in (4, 2, 6, 1, 7, 3, 5)], 1 / 24


def _round_numbers(value: float) -> Iterator[str]:
    """The roundest first."""
    if value and math.isfinite(value):
        yield f"{math.copysign(10 ** round(math.log10(abs(value))), value):g}"
        yield from (f"{float(f'{value:.{digits}e}'):.{max(digits + 1, 6)}g}" for digits in range(9))


def _ticks(inputs: Inputs) -> list[Tick]:
    dtype, each = inputs.dtype, inputs.for_each_first
    length = inputs.stretch * len(inputs.stretches)

    def tick(label: str) -> Tick:
        number = inputs.number_of(word_of(dtype, float(label)))
        return Tick((number - inputs.start + each / 2) / length, label.replace("e+", "e"))

    ticks = list(map(tick, ["0", "1", "-1"]))
    for number in (inputs.start, inputs.stop - each):
        label = "NaN" if dtype.is_nan(inputs.words(number)[0]) else inputs.spelled(number)[0]
        ticks.append(Tick((number - inputs.start + each / 2) / length, label))
    for share in _MARKED:
        value = float_of(dtype, inputs.words(inputs.start + int(share * inputs.count))[0])
        finite = (x for x in _round_numbers(value) if dtype.is_finite(word_of(dtype, float(x))))
        near = (x for x in map(tick, finite) if abs(x.at - share) < _NEAR)
        ticks += filter(None, [next(near, None)])
    return [x for x in ticks if 0 < x.at < inputs.count / length]


def _x_label(inputs: Inputs) -> str:
    """Words are evenly spaced along the axis, and so binades are too."""
    binades = inputs.count // inputs.for_each_first >> inputs.dtype.fraction_bits
    sides = " on each side of 0" * (inputs.start < inputs.number_of(0) < inputs.stop)
    first, *others = inputs.names
    is_logarithmic = binades > 1 and inputs.dtype.is_float
    label = f"{first} (log scale{sides})" if is_logarithmic else f"{first} (word by word)"
    return label + "".join(f", with every {name}" for name in others)


def _columns(sweep: Sweep) -> Iterator[Column]:
    for at, part in enumerate(sweep.inputs.stretches):
        ends = dict.fromkeys(part.spelled(number)[0] for number in (part.start, part.stop - 1))
        span, found = " to ".join(ends), sweep.tally.stretches.get(at)
        if found is None:
            yield Column(span, None)
        else:
            span += f" (only {found.inputs:,} of its inputs)" * (found.inputs < part.count)
            yield Column(span, found.ulps, found.special, found.violations > 0)


def plot_of(sweep: Sweep, examples: Sequence[Sequence[str]]) -> Plot:
    inputs, tally, profile = sweep.inputs, sweep.tally, sweep.method.profile
    budget = 0 if profile.exact else sweep.budget
    tops = {bar.ulps[1]: bar.name for bar in BARS if bar.ulps}
    every, wrong = (
        {top: tally.count(name, verdict) for top, name in tops.items()}
        for verdict in (None, Verdict.VIOLATION)
    )
    special = [
        Count(kind.label, count, tally.count(kind.name, Verdict.VIOLATION) > 0)
        for kind in SPECIAL
        if (count := tally.count(kind.name))
    ]
    title = f"{inputs.op}, {inputs.dtype}: at most {tally.worst.ulps if tally.worst else 0:,} ULP"
    return Plot(
        title + ", apart from the special differences" * bool(special),
        _x_label(inputs),
        _ticks(inputs),
        list(_columns(sweep)),
        [*histogram(every, wrong, budget), *special],
        examples,
        _worst_column(sweep),
        budget,
        special="a difference that ULPs would misdescribe",
        wrong="holds a violation",
    )


def _worst_column(sweep: Sweep) -> int | None:
    """A state of release 0.2 has no stretches, so the worst input may lie in none."""
    if not (worst := sweep.tally.worst):
        return None
    at = (worst.number - sweep.inputs.start) // sweep.inputs.stretch
    found = sweep.tally.stretches.get(at)
    return at if found and found.ulps == worst.ulps else None
