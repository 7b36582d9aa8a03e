"""The report of a check."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from gradlaw.check.advice import next_steps
from gradlaw.check.coverage import not_reached, reached
from gradlaw.check.excuses import excuses
from gradlaw.check.findings import finding_of
from gradlaw.check.groups import Group, grouped
from gradlaw.check.outcome import Outcome
from gradlaw.check.replays import Subject
from gradlaw.check.summary import coverage_lines, freedom_lines, known_lines, profile_lines
from gradlaw.files.profiles import profile_document
from gradlaw.laws.search.results import Failure, Result
from gradlaw.reports.excuses import Excuse, excuse_lines
from gradlaw.reports.faults import failure_json
from gradlaw.reports.lines import backend_title, counted, several, wrapped
from gradlaw.reports.report import GRADES, Cell, Finding, Grade, Report
from gradlaw.spec.program import FORMAT_VERSION
from gradlaw.spec.symptoms import Known
from gradlaw.spec.verdicts import Evidence, Verdict


def report_of(outcome: Outcome, subject: Subject, name: str = "") -> Report:
    """`name` is what the title calls the backend, if not what the user did."""
    request, greeting, probed = outcome.request, outcome.greeting, outcome.findings
    groups, name = grouped(outcome.results), name or subject.name
    group_of = {id(x.failure): at for at, group in enumerate(groups) for x in group.members}
    strictness = "probed" if probed else outcome.profile.strictness
    terms = f"{strictness} {'words' if strictness == 'exact' else 'profile'}"
    terms += f", {request.budget.name} budget, seed {request.seed}"
    profile = {"gradlaw": FORMAT_VERSION} | profile_document(outcome.profile, greeting.dtypes)
    excused, gaps = excuses(outcome.results), not_reached(outcome.results, greeting)
    covered = reached(outcome.results)
    findings = [finding_of(group, subject) for group in groups]
    document = {
        "backend": name,
        "version": greeting.version,
        "device": greeting.device,
        "seed": request.seed,
        "budget": request.budget.name,
        "strictness": strictness,
        "complete": outcome.is_complete,
        "passed": outcome.passed,
        "findings": [_finding_json(*each, subject) for each in zip(groups, findings, strict=True)],
        "accepted": [
            {"failure": str(x), "reason": request.known.reasons[x], "seen": bool(met)}
            for x, met in outcome.known.items()
        ],
        "profile": profile | ({"measured": probed.measured} if probed else {}),
        "warnings": [x.to_json() for x in excused if x.is_warning],
        "notes": [x.to_json() for x in excused if not x.is_warning],
        "reached": covered._asdict(),
        "not_reached": gaps,
        "results": [_result_json(x, group_of, subject) for x in outcome.results],
    }
    return Report(
        f"{backend_title(name, greeting)}: {terms}",
        outcome.passed,
        findings,
        [
            *known_lines(outcome),
            *excuse_lines(excused),
            *freedom_lines(outcome.results),
            *profile_lines(outcome.profile, probed, greeting.dtypes),
            *coverage_lines(covered, gaps),
        ],
        [*_closing_lines(outcome, len(groups), excused), *next_steps(groups, subject)],
        list(_cells(outcome, groups, group_of)),
        document=document,
        seconds=outcome.seconds,
    )


def _cells(
    outcome: Outcome, groups: Sequence[Group], group_of: Mapping[int, int]
) -> Iterator[Cell]:
    """The op that a finding blames is marked, and one that only shows its fault says so."""
    marked = set()
    for result in sorted(outcome.results, key=lambda x: bool(_blamed_instead(x))):
        finding = group_of[id(result.failure)] if result.failure else None
        if result.failure and not _blamed_instead(result):
            marked.add((result.op, result.dtype))
        yield _cell(result, finding, outcome.request.known)
    for at, group in enumerate(groups):
        for result, failure in group.members:
            if len(failure.ops) == 1 and (square := failure.symptom[:2]) not in marked:
                marked.add(square)
                law = f"{result.law} of {result.op}"
                yield Cell(*square, law, failure.verdict, GRADES[failure.verdict], finding=at)


def _blamed_instead(result: Result) -> str | None:
    ops = {op for failure in result.failures for op in failure.ops}
    is_other = result.failure and len(result.failure.ops) == 1 and result.op not in ops
    return result.failures[0].ops[0] if is_other else None


def _cell(result: Result, finding: int | None, known: Known) -> Cell:
    evidence = [f"by {', '.join(result.evidence)}"] if result.evidence else []
    status, grade = str(result.verdict), GRADES[result.verdict]
    note = "; ".join([*result.reasons, *evidence])
    if result.is_known:
        status, grade = "known", Grade.KNOWN
        note = "; ".join(dict.fromkeys(known.reasons[x] for x in result.tally.known))
    elif other := _blamed_instead(result):
        status = f"from {other}"
    return Cell(result.op, result.dtype, result.law, status, grade, note, finding, result.seconds)


def _closing_lines(outcome: Outcome, findings: int, excused: Sequence[Excuse]) -> list[str]:
    verdicts = Counter(result.verdict for result in outcome.results)
    cases = sum((result.tally.verdicts for result in outcome.results), Counter[Verdict]())
    lines = [
        f"{several(verdicts.total(), 'check')}: {counted(verdicts)}",
        f"{several(cases.total(), 'case')}: {counted(cases)}",
    ]
    if cases:
        share = 100 * sum(result.judged for result in outcome.results) // cases.total()
        used = [x for x in Evidence if any(x in result.evidence for result in outcome.results)]
        lines.append(f"{share}% of the cases were judged{', by: ' * bool(used)}{', '.join(used)}")
    if left := outcome.planned - len(outcome.results):
        why = "Interrupted" if outcome.interrupted else "Stopped at the first failure"
        lines.append(f"{why}, with {several(left, 'check')} not run.")
    unprobed = ", ".join(sorted(outcome.unprobed))
    lines += wrapped("The backend hung during the probe, which left out: ", unprobed)
    warnings = sum(excuse.is_warning for excuse in excused)
    counts = {"finding": findings, "warning": warnings, "note": len(excused) - warnings}
    reasons = outcome.request.known.reasons
    counts["known failure"] = len({reasons[x] for x, met in outcome.known.items() if met})
    counts["inconclusive check"] = verdicts[Verdict.INCONCLUSIVE]
    told = ", ".join(several(count, noun) for noun, count in counts.items() if count)
    seconds = f"in {outcome.seconds:.0f} s"
    if outcome.failed or outcome.fails_strictly:
        return [*lines, f"FAILED{' by --strict' * (not findings)}: {told}, {seconds}"]
    if not outcome.judged_anything:
        return [*lines, "Nothing was judged."]
    if not outcome.passed:
        return [*lines, ": ".join(filter(None, ["NOT PASSED", outcome.shortfall]))]
    return [*lines, f"PASSED {seconds}" + f", with {told}" * bool(told)]


def _finding_json(group: Group, finding: Finding, subject: Subject) -> dict[str, Any]:
    return {
        "title": finding.title,
        "harm": str(group.harm),
        "known_as": list(map(str, group.symptoms)),
        "snippet": finding.snippet,
        "smallest": _case_json(*group.lead, subject),
        "worst": _case_json(*group.worst, subject),
    }


def _case_json(result: Result, failure: Failure, subject: Subject) -> dict[str, Any]:
    return failure_json(failure, subject.replay(result, failure))


def _result_json(result: Result, group_of: Mapping[int, int], subject: Subject) -> dict[str, Any]:
    entry: dict[str, Any] = {
        "law": result.law,
        "op": result.op,
        "dtype": result.dtype.name,
        "verdict": str(result.verdict),
        "cases": result.cases,
        "counts": {str(v): n for v in Verdict if (n := result.tally.verdicts[v])},
        "judged": result.judged,
        "evidence": list(map(str, result.evidence)),
        "reasons": result.reasons,
    }
    if result.tally.known:
        entry["accepted"] = sorted(map(str, result.tally.known))
    if result.refutation:
        entry["refutation"] = result.refutation.to_json()
    if failure := result.failure:
        entry |= _case_json(result, failure, subject)
        entry["failure"] |= {
            "group": group_of[id(failure)],
            "snippet": subject.snippet(result, failure),
        }
    return entry
