"""The report of a sweep."""

import math
import shlex
from collections.abc import Callable, Sequence
from typing import Any

from gradlaw.files.profiles import profile_document
from gradlaw.files.tally import Example
from gradlaw.laws.search.examiner import Hearing
from gradlaw.reports.faults import fault_lines, word_lines
from gradlaw.reports.lines import backend_title, counted, row, several
from gradlaw.reports.report import Finding, Report
from gradlaw.reports.snippets import command_snippet, failure_snippet
from gradlaw.reports.tensors import with_hex
from gradlaw.spec.program import FORMAT_VERSION
from gradlaw.spec.verdicts import Verdict
from gradlaw.sweep.batches import Stop
from gradlaw.sweep.differences import BARS, KINDS, SPECIAL, Kind
from gradlaw.sweep.inputs import Inputs
from gradlaw.sweep.job import Sweep
from gradlaw.sweep.plots import plot_of
from gradlaw.sweep.witness import worst_violation

_BAR_WIDTH = 20

_Replay = Callable[[Inputs], list[str]]


def report_of(
    sweep: Sweep,
    backend: str,
    options: Sequence[str] = (),
    seconds: float = 0,
    alone: Hearing | None = None,
) -> Report:
    def replay(inputs: Inputs) -> list[str]:
        fields = inputs.request(backend)
        words = ["gradlaw", "sweep", fields.pop("op")]
        words += [word for name, value in fields.items() for word in (f"--{name}", value)]
        return [*words, *options]

    violations = _violation(sweep, replay)
    if alone and (fault := alone.judgement.fault):
        again = {"ops": sweep.inputs.op, "dtypes": sweep.inputs.dtype.name}
        code = failure_snippet(backend, alone.program, fault, saved=None, rerun=again)
        violations = [finding._replace(snippet=code) for finding in violations]
    swept, count = sweep.tally.swept, sweep.inputs.count
    share = f"{swept:,} of " * (swept < count) + several(count, "input")
    result = "PASSED" if sweep.passed else "FAILED" if sweep.verdict.fails else "NOT PASSED"
    return Report(
        _heading(sweep, backend),
        sweep.passed,
        [*_stop(sweep, replay), *violations],
        [_table(sweep), _worst(sweep)],
        [
            share + f": {counted(sweep.tally.verdicts)}" * bool(swept),
            f"{result} in {seconds:.0f} s",
            *(f"Next: {shlex.join(replay(inputs))}" for inputs in _most_harmful(sweep)),
        ],
        document=_document(sweep, backend),
        seconds=seconds,
        plots=[plot_of(sweep, _plotted_examples(sweep))] if swept else [],
    )


def _heading(sweep: Sweep, backend: str) -> str:
    inputs, profile = sweep.inputs, sweep.method.profile
    title = backend_title(backend, sweep.greeting)
    title += f": {inputs.op} in {inputs.dtype}"
    title += f" into {inputs.result}" if inputs.op == "cast" else ""
    if inputs.count < 2**inputs.bits:
        low, high = (inputs.spelled(number)[0] for number in (inputs.start, inputs.stop - 1))
        title += f", {inputs.names[0]} from {low} to {high}"
    title += ", exact words" if profile.exact else f", {sweep.strictness} profile"
    terms = [f"within {sweep.budget} ULP"] * (sweep.budget is not None)
    terms += ["within its stated error limits"] * (
        (inputs.op, inputs.dtype) in profile.error_limits
    )
    terms += sorted(f"{scope.convention} = {value}" for scope, value in profile.departures.items())
    return title + (f" ({', '.join(terms)})" if terms else "")


def _table(sweep: Sweep) -> list[str]:
    tally = sweep.tally
    rows = [["difference", "inputs", "violations", "log scale", "first at"]]
    for kind in KINDS:
        if count := tally.count(kind.name):
            wrong, first = tally.count(kind.name, Verdict.VIOLATION), tally.example(kind.name)
            bar = "#" * math.ceil(_BAR_WIDTH * math.log(2 * count, 2 * tally.swept))
            at = ", ".join(sweep.inputs.spelled(first.number)) if first else ""
            rows.append([kind.label, f"{count:,}", f"{wrong:,}", bar, at])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    layout = "  ".join(f"{{:{side}{n}}}" for side, n in zip("<>><<", widths, strict=True))
    return [layout.format(*cells).rstrip() for cells in rows] if tally.swept else []


def _example_lines(inputs: Inputs, example: Example) -> list[str]:
    operands = zip(inputs.names, inputs.words(example.number), strict=True)
    lines = [row(name, with_hex(inputs.dtype, word)) for name, word in operands]
    return [*lines, *word_lines(inputs.result, example.expected, example.actual)]


def _worst(sweep: Sweep) -> list[str]:
    if worst := sweep.tally.worst:
        return [f"worst error: {worst.ulps:,} ULP", *_example_lines(sweep.inputs, worst)]
    special = sweep.tally.count(BARS[0].name) < sweep.tally.swept
    return (
        ["worst error: 0 ULP" + ", apart from the special differences" * special]
        if sweep.tally.swept
        else []
    )


def _plotted_examples(sweep: Sweep) -> list[list[str]]:
    """The first violation of each special kind, and the worst error."""
    shown = {kind.label: sweep.tally.first(kind.name, Verdict.VIOLATION) for kind in SPECIAL}
    shown["worst input"] = sweep.tally.worst
    return [[label, *_example_lines(sweep.inputs, x)] for label, x in shown.items() if x]


def _most_harmful(sweep: Sweep) -> list[Inputs]:
    """The inputs to try again once the kernel is mended, if there are any."""
    if sweep.stop and sweep.stop.judgement.fault and sweep.stop.inputs.count:
        return [sweep.stop.inputs]
    worst = worst_violation(sweep.tally)
    return [sweep.inputs.between(worst.number, worst.number + 1)] if worst else []


def _violation(sweep: Sweep, replay: _Replay) -> list[Finding]:
    first, worst = sweep.tally.first(verdict=Verdict.VIOLATION), worst_violation(sweep.tally)
    if not (first and worst):
        return []
    count = sweep.tally.count(verdict=Verdict.VIOLATION)
    title, lines = f"the first of {count:,}" if count > 1 else "", []
    if sweep.tally.first(BARS[0].name) == first:
        lines.append("  It gave the spec's word, where the profile's convention gives another.")
    lines += _example_lines(sweep.inputs, first)
    if worst != first:
        lines += ["  The worst of them:", *_example_lines(sweep.inputs, worst)]
    command = replay(sweep.inputs.between(worst.number, worst.number + 1))
    lines.append(row("replay", shlex.join(command)))
    return [Finding("violation", title, lines, command_snippet(command))]


def _stop(sweep: Sweep, replay: _Replay) -> list[Finding]:
    if not sweep.stop or not (fault := sweep.stop.judgement.fault):
        return []
    inputs, judgement = sweep.stop
    lines, command = fault_lines(fault), replay(inputs if inputs.count else sweep.inputs)
    if inputs.count:
        ends = dict.fromkeys([inputs.start, inputs.stop - 1])
        span = " to ".join(", ".join(inputs.spelled(number)) for number in ends)
        place = f"{span}, in a tensor of {sweep.method.batch:,} elements"
        lines += [row(", ".join(inputs.names), place), row("replay", shlex.join(command))]
    return [Finding(judgement.verdict, "the sweep stopped", lines, command_snippet(command))]


def _document(sweep: Sweep, backend: str) -> dict[str, Any]:
    inputs, tally = sweep.inputs, sweep.tally

    def described(kind: Kind) -> dict[str, Any]:
        return {
            "count": tally.count(kind.name),
            "violations": tally.count(kind.name, Verdict.VIOLATION),
            "first": _example(inputs, tally.example(kind.name)),
        }

    return {
        **inputs.request(backend),
        "version": sweep.greeting.version,
        "device": sweep.greeting.device,
        "strictness": sweep.strictness,
        "profile": {"gradlaw": FORMAT_VERSION} | profile_document(sweep.method.profile, []),
        "inputs": inputs.count,
        "swept": tally.swept,
        "complete": not sweep.left.count,
        "passed": sweep.passed,
        "verdict": str(sweep.verdict),
        "counts": {str(verdict): count for verdict, count in tally.verdicts.items()},
        "worst_ulps": tally.worst.ulps if tally.worst else 0,
        "worst": _example(inputs, tally.worst),
        "histogram": [
            {"ulps": [*(bar.ulps or ())], **described(bar)} for bar in BARS if tally.count(bar.name)
        ],
        "special": {kind.name: described(kind) for kind in SPECIAL},
        "violation": _example(inputs, tally.first(verdict=Verdict.VIOLATION)),
        "stop": sweep.stop and _stop_json(sweep.stop),
    }


def _example(inputs: Inputs, example: Example | None) -> dict[str, Any] | None:
    if example is None:
        return None
    return {
        "input": inputs.hex(example.number),
        "expected": inputs.result.hex(example.expected),
        "actual": inputs.result.hex(example.actual),
        "ulps": example.ulps or None,
    }


def _stop_json(stop: Stop) -> dict[str, Any]:
    inputs, fault = stop.inputs, stop.judgement.fault
    return {
        "verdict": str(stop.judgement.verdict),
        "message": fault.message if fault else stop.judgement.reason,
        "stderr": fault.stderr if fault else "",
        "first": inputs.hex(inputs.start) if inputs.count else None,
        "last": inputs.hex(inputs.stop - 1) if inputs.count else None,
    }
