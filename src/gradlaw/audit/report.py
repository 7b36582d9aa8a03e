"""The report of an audit."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from gradlaw.audit import invariance
from gradlaw.audit.findings import call_named, case_json, change_finding, finding_of, place_of
from gradlaw.audit.hearings import SAMPLED
from gradlaw.audit.outcome import Outcome, Record
from gradlaw.audit.traces import Comparison
from gradlaw.audit.tree import grouped, is_judged, short_name, tree_of, worst_of
from gradlaw.formulas.scene import RANDOM
from gradlaw.reports.excuses import Excuse, excuse_lines, gathered
from gradlaw.reports.lines import counted, in_roundoffs, several, wrapped
from gradlaw.reports.report import GRADES, Cell, Finding, Report
from gradlaw.spec.verdicts import Verdict

_MOST_LATER_MAKERS = 3


def report_of(outcome: Outcome, options: Sequence[str] | None = None) -> Report:
    """`options` are those that a replay needs, or None if the cases were not saved."""
    request = outcome.request
    stated = request.profile
    strictness = stated.strictness if stated and not stated.probed else "probed"
    findings = [finding_of(outcome, each, options) for each in outcome.accusations]
    excused = gathered(outcome.conventions)
    results = [_result_json(record) for record in outcome.records]
    for each in outcome.accusations:
        results[each.call] |= case_json(each, options)
    document = {
        "audit": outcome.subject,
        "budget": request.budget,
        "strictness": strictness,
        "complete": not outcome.ending,
        "passed": outcome.passed,
        **({"error": outcome.shortfall} if outcome.shortfall else {}),
        "findings": [
            {
                "title": finding.title,
                "call": each.call,
                **results[each.call],
                "snippet": finding.snippet,
            }
            for each, finding in zip(outcome.accusations, findings, strict=True)
        ],
        "warnings": [x.to_json() for x in excused],
        **{str(x): _by_op(outcome, x) for x in (Verdict.UNSUPPORTED, Verdict.INCONCLUSIVE)},
        "left_out": outcome.left_out,
        "first": {
            name: [{"call": at, **results[at]} for at in calls.values()]
            for name, calls in outcome.first_special.items()
        },
        **({"invariance": _invariance_json(outcome)} if request.invariance else {}),
        **(
            {"against": _comparison_json(outcome.comparison, results)} if outcome.comparison else {}
        ),
        **outcome.details,
        "notes": outcome.notes,
        "results": results,
    }
    findings += change_finding(outcome)
    return Report(
        f"{outcome.subject}: {strictness} profile, {request.budget} budget",
        outcome.passed,
        findings,
        [*_notes(outcome), *excuse_lines(excused), *(wrapped("", x) for x in outcome.notes)],
        _closing_lines(outcome, findings, excused),
        list(_cells(outcome)),
        document=document,
        seconds=outcome.seconds,
        tree=tree_of(outcome),
    )


def _result_json(record: Record) -> dict[str, Any]:
    module, phase, step, parameter, node = record.site
    entry = {"op": record.op, "module": module, "phase": phase, "verdict": str(record.verdict)}
    known = {
        "step": step,
        "parameter": parameter,
        "node": node,
        "dtype": record.dtype and record.dtype.name,
        "reason": record.reason,
        "error": round(record.error, 2) if is_judged(record) else None,
        "finding": record.finding,
    }
    return entry | {name: x for name, x in known.items() if x not in (None, "")}


def _by_op(outcome: Outcome, verdict: Verdict) -> dict[str, int]:
    return dict(Counter(x.op for x in outcome.records if x.verdict is verdict).most_common())


def _invariance_json(outcome: Outcome) -> dict[str, Any]:
    broken = {each.law: at for at, each in enumerate(outcome.accusations)}
    return {x: {"tried": outcome.invariance[x], "finding": broken.get(x)} for x in invariance.LAWS}


def _comparison_json(comparison: Comparison, results: Sequence[dict[str, Any]]) -> dict[str, Any]:
    firsts = {
        "first_changed": next(iter(comparison.changed), None),
        "first_random": comparison.first_random,
        "first_unmatched": comparison.first_unmatched,
    }
    counts = {"compared": comparison.compared, "changed": len(comparison.changed)}
    named = {name: at if at is None else {"call": at, **results[at]} for name, at in firsts.items()}
    return counts | {"unmatched": comparison.unmatched} | named


def _cells(outcome: Outcome) -> Iterator[Cell]:
    for (op, dtype, phase), records in grouped(
        outcome.records, lambda x: (x.op, x.dtype, x.site.phase)
    ).items():
        worst, note = worst_of(records), counted(Counter(x.verdict for x in records))
        if dtype:
            yield Cell(
                short_name(op),
                dtype,
                phase,
                worst.verdict,
                GRADES[worst.verdict],
                note,
                worst.finding,
            )


def _notes(outcome: Outcome) -> Iterator[list[str]]:
    for name, calls in outcome.first_special.items():
        first, *later = calls.values()
        verdict = outcome.records[first].verdict
        how = "which is correct there" if verdict.passes else f"which is {verdict}"
        others = "; ".join(call_named(outcome, at) for at in later[:_MOST_LATER_MAKERS])
        said = f"The first {name} was made by {call_named(outcome, first)}, {how}."
        yield wrapped("", said + f" Other ops made one later: {others}." * bool(later))
    unjudged = grouped(
        (x for x in outcome.records if not is_judged(x)), lambda x: (x.verdict, x.op)
    )
    lines = []
    for (verdict, op), records in sorted(unjudged.items(), key=lambda pair: -len(pair[1])):
        said = f"{op}, {several(len(records), 'call')}: {records[0].reason or 'no formula'}"
        lines += wrapped(f"  {verdict:<13}", said)
    yield ["Not judged:", *lines] if lines else []
    yield [line for said in _of_invariance(outcome) for line in wrapped("", said)]
    yield wrapped("", " ".join(_of_the_trace(outcome)))


def _of_invariance(outcome: Outcome) -> Iterator[str]:
    broken = {each.law: each.call for each in outcome.accusations}
    for law in invariance.LAWS if outcome.request.invariance else ():
        if law in broken:
            yield f"{law} is first broken by {call_named(outcome, broken[law])}."
        else:
            tried = outcome.invariance[law]
            yield f"{law} held on {several(tried, 'call')}." if tried else f"{law} fits no call."


def _of_the_trace(outcome: Outcome) -> Iterator[str]:
    if not (comparison := outcome.comparison):
        return
    yield f"{several(comparison.compared, 'call')} had the operands of one in {comparison.path},"
    yield f"and {len(comparison.changed) or 'none'} of them gave other results."
    if (at := comparison.first_random) is not None:
        yield f"Other random numbers were drawn, first by {call_named(outcome, at)}."
    if (at := comparison.first_unmatched) is not None:
        yield f"{comparison.unmatched:,} had other operands, first {call_named(outcome, at)}."


def _closing_lines(
    outcome: Outcome, findings: Sequence[Finding], excused: Sequence[Excuse]
) -> list[str]:
    records, judged = outcome.records, list(filter(is_judged, outcome.records))
    lines = [f"{several(len(records), 'call')}: {counted(Counter(x.verdict for x in records))}"]
    if judged:
        reasons = Counter(record.reason for record in judged)
        parts = {"by a sample": reasons[SAMPLED], "random, by range and shape": reasons[RANDOM]}
        partly = "; ".join(f"{count:,} {how}" for how, count in parts.items() if count)
        share = 1000 * len(judged) // len(records) / 10
        lines.append(f"{share:g}% of them were judged{f' ({partly})' * bool(partly)}")
    if judged and not findings and (worst := max(judged, key=lambda x: x.error)).error:
        said = f"{in_roundoffs(worst.error)} units of roundoff, by {place_of(worst.op, worst.site)}"
        lines += wrapped("Largest error: ", said)
    if outcome.left_out:
        lines.append(f"{several(outcome.left_out, 'call')} outside the chosen steps and modules")
    counts = {"finding": len(findings), "warning": len(excused)}
    told = ", ".join(several(count, noun) for noun, count in counts.items() if count)
    seconds = f"in {outcome.seconds:.0f} s"
    if outcome.failed:
        lines += wrapped("Not complete: ", outcome.ending)
        return [*lines, *wrapped("First: ", findings[0].title), f"FAILED: {told}, {seconds}"]
    if outcome.shortfall:
        return [*lines, *wrapped("NOT PASSED: ", outcome.shortfall)]
    return [*lines, f"PASSED {seconds}" + f", with {told}" * bool(told)]
