"""What a report says of a backend as a whole: its conventions, and the freedoms that it uses."""

from collections.abc import Iterable, Mapping, Sequence

from gradlaw.check.excuses import Excuse
from gradlaw.laws.search.probe import Findings
from gradlaw.laws.search.results import Result
from gradlaw.reports.lines import wrapped
from gradlaw.spec.conventions import CONVENTIONS
from gradlaw.spec.formats import Format
from gradlaw.spec.profile import Profile
from gradlaw.spec.verdicts import Verdict


def departures_in_words(profile: Profile, formats: Iterable[Format]) -> dict[str, str]:
    """For each `convention = value`, the ops and formats in which it holds."""
    formats, found = list(formats), {}
    for name, convention in CONVENTIONS.items():
        applicable = [dtype for dtype in convention.formats if dtype in formats]
        for value in convention.values[1:]:
            ops_by_formats: dict[str, list[str]] = {}
            for op in convention.ops:
                held = [f for f in convention.formats if profile.value(name, op, f) == value]
                where = "" if set(applicable) <= set(held) else f" in {', '.join(map(str, held))}"
                if held:
                    ops_by_formats.setdefault(where, []).append(op)
            if ops_by_formats:
                places = (", ".join(ops) + where for where, ops in ops_by_formats.items())
                found[f"{name} = {value}"] = "; ".join(places)
    return found


def profile_lines(
    profile: Profile, findings: Findings | None, formats: Iterable[Format]
) -> list[list[str]]:
    if findings:
        formats = findings.formats
    departures = departures_in_words(profile, formats)
    conventions = ["Conventions in which it departs from the spec:"] if departures else []
    for label, places in departures.items():
        conventions += wrapped(f"  {label:<32} ", places)
    if not findings:
        return [conventions]
    measured, lines = findings.measured, []
    for op, errors in measured["ulps"].items():
        lines += wrapped(
            f"  {op + ', largest error':<32} ",
            ", ".join(f"{n:,} ULP in {f}" for f, n in errors.items()),
        )
    for name, order in measured["summation"].items():
        lines += wrapped(f"  {'order of 64 terms in ' + name:<32} ", order)
    return [
        conventions or ["It keeps the spec's conventions."],
        ["Measured:", *lines] if lines else [],
    ]


def freedom_lines(results: Sequence[Result]) -> list[list[str]]:
    reasons = {reason for r in results if r.verdict is Verdict.ALLOWED for reason in r.reasons}
    freedoms = sorted(reason for reason in reasons if " = " not in reason)
    unjudged = {why for r in results for why in r.tally.reasons.get(Verdict.INCONCLUSIVE, ())}
    return [
        wrapped("Freedoms that it uses: ", ", ".join(freedoms)),
        wrapped("Inconclusive: ", "; ".join(sorted(unjudged))),
    ]


def excuse_lines(excused: Sequence[Excuse]) -> list[list[str]]:
    warnings = []
    for excuse in (x for x in excused if x.is_warning):
        warnings += wrapped(f"  {excuse.label:<32} ", ", ".join(excuse.ops) or "random programs")
        warnings += wrapped(" " * 35, excuse.example)
    notes = "; ".join(excuse.label for excuse in excused if not excuse.is_warning)
    return [
        ["Warnings, for conventions that cost accuracy:", *warnings] if warnings else [],
        wrapped("Notes: ", notes),
    ]


def gap_lines(gaps: Mapping[str, Sequence[str]]) -> list[str]:
    lines = [
        x for what, places in gaps.items() for x in wrapped("  ", f"{what}: {', '.join(places)}")
    ]
    return ["Not reached:", *lines] if lines else []
