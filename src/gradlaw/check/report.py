"""The report of a check."""

import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from gradlaw.check.coverage import not_reached
from gradlaw.check.excuses import Excuse, excuses
from gradlaw.check.findings import finding_of, snippet_of
from gradlaw.check.groups import grouped
from gradlaw.check.job import Outcome
from gradlaw.check.summary import excuse_lines, freedom_lines, gap_lines, profile_lines
from gradlaw.files.cases import save_case
from gradlaw.files.profiles import profile_document
from gradlaw.laws.search.results import Result
from gradlaw.reports.faults import ulp_distance
from gradlaw.reports.lines import backend_title, counted, several, wrapped
from gradlaw.reports.report import Cell, Grade, Report
from gradlaw.spec.program import FORMAT_VERSION, tensor_json
from gradlaw.spec.verdicts import Evidence, Verdict

SAVED_CASES = Path(".gradlaw")
_GRADES = {
    Verdict.VIOLATION: Grade.FAILED,
    Verdict.ERROR: Grade.ERROR,
    Verdict.ALLOWED: Grade.ALLOWED,
    Verdict.EXACT: Grade.PASSED,
    Verdict.INCONCLUSIVE: Grade.SKIPPED,
    Verdict.UNSUPPORTED: Grade.SKIPPED,
}


def save_failures(outcome: Outcome, name: str, options: Sequence[str]) -> dict[int, str]:
    """Writes each failure's case under .gradlaw, and gives the command that replays each result."""
    replays, request = {}, outcome.request
    for result in outcome.failed:
        if result.failure and result.failure.fault.aspect.is_measured:
            # Only values that the check itself has drawn are measured.
            chosen = ["--op", result.op, "--dtype", result.dtype.name, "--law", result.law]
            chosen += ["--budget", request.budget.name, "--seed", str(request.seed)]
            replays[id(result)] = shlex.join(["gradlaw", "check", name, *chosen, *options])
        elif result.failure and result.failure.case.expect:
            op = "" if result.law.startswith(f"{result.op}.") else f".{result.op}"
            path = SAVED_CASES / f"{result.law}{op}.{result.dtype}.json"
            save_case(path, result.failure.case)
            command = ["gradlaw", "run", path.as_posix(), "--backend", name, *options]
            replays[id(result)] = shlex.join(command)
    return replays


def report_of(outcome: Outcome, name: str, replays: Mapping[int, str] | None = None) -> Report:
    request, greeting, probed = outcome.request, outcome.greeting, outcome.findings
    groups, replay = grouped(outcome.results), (replays or {}).get
    group_of = {id(x): at for at, group in enumerate(groups) for x in (group.lead, *group.others)}
    strictness = "probed" if probed else outcome.profile.strictness
    terms = f"{strictness} {'words' if strictness == 'exact' else 'profile'}"
    terms += f", {request.budget.name} budget, seed {request.seed}"
    profile = {"gradlaw": FORMAT_VERSION} | profile_document(outcome.profile, greeting.dtypes)
    excused, gaps = excuses(outcome.results), not_reached(outcome.results, greeting)
    document = {
        "backend": name,
        "version": greeting.version,
        "device": greeting.device,
        "seed": request.seed,
        "budget": request.budget.name,
        "strictness": strictness,
        "complete": outcome.is_complete,
        "passed": outcome.passed,
        "profile": profile | ({"measured": probed.measured} if probed else {}),
        "warnings": [_excuse_json(x) for x in excused if x.is_warning],
        "notes": [_excuse_json(x) for x in excused if not x.is_warning],
        "not_reached": gaps,
        "results": [
            _result_json(x, group_of.get(id(x)), name, replay(id(x))) for x in outcome.results
        ],
    }
    return Report(
        f"{backend_title(name, greeting)}: {terms}",
        outcome.passed,
        [finding_of(group, name, replay(id(group.lead))) for group in groups],
        [
            *excuse_lines(excused),
            *freedom_lines(outcome.results),
            *profile_lines(outcome.profile, probed, greeting.dtypes),
            gap_lines(gaps),
        ],
        _closing_lines(outcome, len(groups), excused),
        [_cell(result, group_of.get(id(result))) for result in outcome.results],
        document=document,
    )


def _excuse_json(excuse: Excuse) -> dict[str, Any]:
    return {"convention": excuse.label, "ops": excuse.ops, "example": excuse.example}


def _cell(result: Result, finding: int | None) -> Cell:
    evidence = [f"by {', '.join(result.evidence)}"] if result.evidence else []
    verdict, note = result.verdict, "; ".join([*result.reasons, *evidence])
    return Cell(result.op, result.dtype, result.law, verdict, _GRADES[verdict], note, finding)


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
        lines.append(f"{why}: {left:,} checks were not run.")
    unprobed = ", ".join(sorted(outcome.unprobed))
    lines += wrapped("The backend hung during the probe, which left out: ", unprobed)
    warnings = sum(excuse.is_warning for excuse in excused)
    counts = {"finding": findings, "warning": warnings, "note": len(excused) - warnings}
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


def _result_json(
    result: Result, group: int | None, name: str, replay: str | None
) -> dict[str, Any]:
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
    if result.refutation:
        entry["refutation"] = result.refutation.to_json()
    if failure := result.failure:
        fault, (ops, direction) = failure.fault, failure.blamed
        details = {
            "group": group,
            "ops": list(ops),
            "direction": direction,
            "aspect": str(fault.aspect),
            "message": fault.message,
            "output": fault.name,
            "position": fault.position if fault.actual else None,
            "actual": tensor_json(fault.actual) if fault.actual else None,
            "ulps": ulp_distance(fault),
            "passes_at": failure.threshold,
            "cause": failure.cause,
            "stderr": fault.stderr,
            "replay": replay,
            "snippet": snippet_of(failure, name),
        }
        entry["counterexample"] = failure.case.to_json()
        entry["failure"] = {key: x for key, x in details.items() if x not in (None, "")}
    return entry
