"""The report of a sweep, for people."""

import math
import shlex
from collections.abc import Callable, Sequence

from gradlaw.files.tally import Example
from gradlaw.reports.faults import fault_lines
from gradlaw.reports.lines import row
from gradlaw.reports.tensors import with_hex
from gradlaw.spec.rounding import decimal
from gradlaw.spec.verdicts import Verdict
from gradlaw.sweep.differences import BARS, KINDS
from gradlaw.sweep.document import request_of
from gradlaw.sweep.inputs import Inputs
from gradlaw.sweep.job import Sweep

_BAR_WIDTH = 20

_Replay = Callable[[Inputs], str]


def report_text(sweep: Sweep, backend: str, replay_options: Sequence[str] = ()) -> str:
    def replay(inputs: Inputs) -> str:
        fields = request_of(inputs, backend)
        words = ["gradlaw", "sweep", fields.pop("op")]
        words += [word for name, value in fields.items() for word in (f"--{name}", value)]
        return row("replay", shlex.join([*words, *replay_options]))

    sections = [
        [_heading(sweep, backend)],
        _table(sweep),
        _worst(sweep),
        _violation(sweep, replay),
        _stop(sweep, replay),
        [_totals(sweep)],
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def _heading(sweep: Sweep, backend: str) -> str:
    inputs, greeting, profile = sweep.inputs, sweep.greeting, sweep.method.profile
    title = " ".join(filter(None, [backend, greeting.version]))
    title += f" on {greeting.device}" if greeting.device else ""
    title += f": {inputs.op} in {inputs.dtype}"
    title += f" into {inputs.result}" if inputs.op == "cast" else ""
    if inputs.count < 2**inputs.bits:
        low, high = (_spelled(inputs, number)[0] for number in (inputs.start, inputs.stop - 1))
        title += f", {inputs.names[0]} from {low} to {high}"
    title += ", exact words" if profile.exact else f", {sweep.strictness} profile"
    terms = [f"within {budget} ULP" for budget in profile.ulps.values()]
    terms += sorted(f"{scope.convention} = {value}" for scope, value in profile.departures.items())
    return title.replace("\n", " ") + (f" ({', '.join(terms)})" if terms else "")


def _spelled(inputs: Inputs, number: int) -> list[str]:
    """A NaN is spelled by its word, since there are many."""
    dtype, words = inputs.dtype, inputs.words(number)
    return [dtype.hex(word) if dtype.is_nan(word) else decimal(dtype, word) for word in words]


def _table(sweep: Sweep) -> list[str]:
    tally = sweep.tally
    rows = [["difference", "inputs", "violations", "log scale", "first at"]]
    for kind in KINDS:
        if count := tally.count(kind.name):
            wrong, first = tally.count(kind.name, Verdict.VIOLATION), tally.example(kind.name)
            bar = "#" * math.ceil(_BAR_WIDTH * math.log(2 * count, 2 * tally.swept))
            at = ", ".join(_spelled(sweep.inputs, first.number)) if first else ""
            rows.append([kind.label, f"{count:,}", f"{wrong:,}", bar, at])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    layout = "  ".join(f"{{:{side}{n}}}" for side, n in zip("<>><<", widths, strict=True))
    return [layout.format(*cells).rstrip() for cells in rows] if tally.swept else []


def _example_lines(inputs: Inputs, example: Example) -> list[str]:
    operands = zip(inputs.names, inputs.words(example.number), strict=True)
    away = f"  {example.ulps:,} ULP away" if example.ulps else ""
    return [
        *(row(name, with_hex(inputs.dtype, word)) for name, word in operands),
        row("expected", with_hex(inputs.result, example.expected)),
        row("got", with_hex(inputs.result, example.actual) + away),
    ]


def _worst(sweep: Sweep) -> list[str]:
    if worst := sweep.tally.worst:
        return [f"worst error: {worst.ulps:,} ULP", *_example_lines(sweep.inputs, worst)]
    special = sweep.tally.count(BARS[0].name) < sweep.tally.swept
    return (
        ["worst error: 0 ULP" + ", apart from the special differences" * special]
        if sweep.tally.swept
        else []
    )


def _violation(sweep: Sweep, replay: _Replay) -> list[str]:
    if not (first := sweep.tally.first(verdict=Verdict.VIOLATION)):
        return []
    count = sweep.tally.count(verdict=Verdict.VIOLATION)
    lines = [f"violation  the first of {count:,}" if count > 1 else "violation"]
    if sweep.tally.first(BARS[0].name) == first:
        lines.append("  It gave the spec's word, where the profile's convention gives another.")
    alone = sweep.inputs.between(first.number, first.number + 1)
    return [*lines, *_example_lines(alone, first), replay(alone)]


def _stop(sweep: Sweep, replay: _Replay) -> list[str]:
    if not sweep.stop or not (fault := sweep.stop.judgement.fault):
        return []
    inputs, judgement = sweep.stop
    lines = [f"{judgement.verdict:<10} the sweep stopped", *fault_lines(fault)]
    if inputs.count:
        ends = dict.fromkeys([inputs.start, inputs.stop - 1])
        span = " to ".join(", ".join(_spelled(inputs, number)) for number in ends)
        place = f"{span}, in a tensor of {sweep.method.batch:,} elements"
        lines += [row(", ".join(inputs.names), place), replay(inputs)]
    return lines


def _totals(sweep: Sweep) -> str:
    swept, count = sweep.tally.swept, sweep.inputs.count
    share = f"{swept:,}" if swept == count else f"{swept:,} of {count:,}"
    verdicts = ", ".join(f"{n:,} {verdict}" for verdict, n in sweep.tally.verdicts.items())
    return f"{share} input{'s' * (count > 1)}" + (f": {verdicts}" if verdicts else "")
