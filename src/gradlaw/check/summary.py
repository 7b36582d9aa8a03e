"""What a report says of a backend as a whole: its conventions, and the freedoms that it uses."""

from collections.abc import Iterable, Mapping, Sequence

from gradlaw.check.coverage import Reached
from gradlaw.check.outcome import Outcome
from gradlaw.laws.generators.layouts import LAYOUTS
from gradlaw.laws.search.probe import Findings
from gradlaw.laws.search.results import Result
from gradlaw.reports.faults import reason_lines
from gradlaw.reports.lines import several, wrapped
from gradlaw.spec.conventions import CONVENTIONS
from gradlaw.spec.formats import Format
from gradlaw.spec.profile import Profile
from gradlaw.spec.symptoms import Symptom
from gradlaw.spec.verdicts import Verdict

_OPS_NAMED, _MOST_GAPS_NAMED = 6, 40
_OF_PRODUCTS = {"matches": "its matrix unit matches", "switches": "its switches for TF32"}
_DERIVATIVES = (
    "values, and no gradient",
    "values and gradients",
    "values, gradients and second derivatives",
)


def departures_in_words(profile: Profile, formats: Iterable[Format]) -> dict[str, str]:
    """For each `convention = value`, the ops and formats in which it holds."""
    formats, found = list(formats), {}
    for name, convention in CONVENTIONS.items():
        applicable = [dtype for dtype in convention.usual_formats if dtype in formats]
        for value in (x for x in convention.values if (name, x) in profile.choices):
            ops_by_formats: dict[str, list[str]] = {}
            for op in convention.ops:
                held = [f for f in convention.formats if profile.value(name, op, f) == value]
                is_usual = set(applicable) <= set(held) <= set(convention.usual_formats)
                where = "" if is_usual else f" in {', '.join(map(str, held))}"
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
    for name, text in measured.get("products", {}).items():
        lines += wrapped(f"  {_OF_PRODUCTS.get(name, name):<32} ", text)
    if stated := dict.fromkeys(op for op, _ in profile.error_limits):
        conventions += wrapped(f"  {'stated error limits':<32} ", ", ".join(stated))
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


def known_lines(outcome: Outcome) -> list[list[str]]:
    reasons, known = outcome.request.known.reasons, outcome.known
    judged = {(x.op, x.dtype) for x in outcome.results if x.judged}
    is_whole = outcome.is_complete and not outcome.request.selection.laws
    unseen = [str(x) for x, met in known.items() if not met and x[:2] in judged and is_whole]
    idle = [
        str(x)
        for x in outcome.request.to_accept
        if not any(isinstance(each, Symptom) and x.covers(each) for each in reasons)
    ]
    return [
        reason_lines(
            "Known failures:",
            {x: reasons[x] for x, met in known.items() if met and isinstance(x, Symptom)},
        ),
        ["Not seen, so that these acceptances may go:", *(f"  {x}" for x in unseen)] * bool(unseen),
        wrapped("Nothing was found to accept under: ", ", ".join(idle) * outcome.is_complete),
    ]


def coverage_lines(covered: Reached, gaps: Mapping[str, Sequence[str]]) -> list[list[str]]:
    ops = ", ".join(covered.ops) if len(covered.ops) <= _OPS_NAMED else f"{len(covered.ops)} ops"
    parts = [
        f"{ops or 'random programs'} in {', '.join(covered.dtypes)}",
        _DERIVATIVES[covered.derivatives],
        f"operands up to rank {covered.rank}, {several(covered.elements, 'element')},"
        f" and {covered.extent:,} along an axis",
        f"{len(covered.layouts)} of {len(LAYOUTS)} strided layouts",
    ]
    lines = []
    for what, places in gaps.items():
        is_long = len(places) > _MOST_GAPS_NAMED
        lines += wrapped(
            "  ", f"{what}: {f'{len(places)}, as above' if is_long else ', '.join(places)}"
        )
    return [
        wrapped("Judged: ", "; ".join(parts)) if covered.dtypes else [],
        ["Not reached:", *lines] if lines else [],
    ]
