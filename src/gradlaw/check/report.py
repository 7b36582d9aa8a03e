"""The report of a check, as text and as JSON."""

import shlex
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from gradlaw.check.findings import finding_of, snippet_of
from gradlaw.check.groups import Group, grouped
from gradlaw.check.job import Outcome
from gradlaw.check.summary import profile_lines, table_lines
from gradlaw.files.cases import save_case
from gradlaw.files.profiles import profile_document
from gradlaw.files.text import printable
from gradlaw.laws.search.results import Result
from gradlaw.reports.faults import ulp_distance
from gradlaw.reports.lines import counted, wrapped
from gradlaw.reports.report import Cell, Finding, Grade, Sheet
from gradlaw.spec.program import FORMAT_VERSION, tensor_json
from gradlaw.spec.verdicts import Verdict

SAVED_CASES = Path(".gradlaw")
_GRADES = {
    Verdict.VIOLATION: Grade.FAILED,
    Verdict.ERROR: Grade.ERROR,
    Verdict.ALLOWED: Grade.ALLOWED,
    Verdict.EXACT: Grade.PASSED,
    Verdict.INCONCLUSIVE: Grade.SKIPPED,
    Verdict.UNSUPPORTED: Grade.SKIPPED,
}


class Report:
    """What `check` found. `passed`, `to_json` and `str` are public."""

    def __init__(self, outcome: Outcome, name: str, replay_options: Sequence[str] = ()) -> None:
        self._outcome, self._name, self._replay_options = outcome, name, replay_options
        self._saved: dict[int, Path] = {}

    @property
    def passed(self) -> bool:
        """Whether something was judged, and nothing was a violation or an error."""
        outcome = self._outcome
        hung = bool(outcome.findings and outcome.findings.unanswered)
        return outcome.judged_anything and not (outcome.failed or outcome.interrupted or hung)

    def __bool__(self) -> bool:
        return self.passed

    @cached_property
    def _groups(self) -> list[Group]:
        return grouped(self._outcome.results)

    def _save_cases(self) -> None:
        for result in self._outcome.failed:
            if result.failure and result.failure.case.expect:
                op = "" if result.law.startswith(f"{result.op}.") else f".{result.op}"
                path = SAVED_CASES / f"{result.law}{op}.{result.dtype}.json"
                save_case(path, result.failure.case)
                self._saved[id(result)] = path

    def _replay(self, result: Result) -> str | None:
        if path := self._saved.get(id(result)):
            return shlex.join(["gradlaw", "run", path.as_posix(), *self._replay_options])
        return None

    @cached_property
    def _findings(self) -> list[Finding]:
        return [finding_of(group, self._name, self._replay(group.lead)) for group in self._groups]

    @cached_property
    def _group_of(self) -> dict[int, int]:
        return {
            id(result): index
            for index, group in enumerate(self._groups)
            for result in (group.lead, *group.others)
        }

    # Text

    def _closing_lines(self) -> list[str]:
        outcome = self._outcome
        verdicts = Counter(result.verdict for result in outcome.results)
        cases = sum((result.tally.verdicts for result in outcome.results), Counter[Verdict]())
        lines = [
            f"{len(outcome.results):,} checks: {counted(verdicts)}",
            f"{cases.total():,} cases: {counted(cases)}",
        ]
        if len(outcome.results) < outcome.planned:
            why = "Interrupted" if outcome.interrupted else "Stopped at the first failure"
            lines.append(f"{why}: {outcome.planned - len(outcome.results):,} checks were not run.")
        if outcome.findings and outcome.findings.unanswered:
            unprobed = ", ".join(sorted(outcome.findings.unanswered))
            lines += wrapped("The backend hung during the probe, which left out: ", unprobed)
        if outcome.failed:
            count = len(self._groups)
            return [
                *lines,
                f"FAILED: {count} finding{'s' * (count > 1)}, in {outcome.seconds:.0f} s",
            ]
        if not outcome.judged_anything:
            return [*lines, "Nothing was judged."]
        return (
            [*lines, f"PASSED in {outcome.seconds:.0f} s"]
            if self.passed
            else [*lines, "NOT PASSED"]
        )

    @property
    def _title(self) -> str:
        request, greeting = self._outcome.request, self._outcome.greeting
        title = " ".join(filter(None, [self._name, greeting.version]))
        title += f" on {greeting.device}" if greeting.device else ""
        title += f": {self._strictness}, {request.budget.name} budget, seed {request.seed}"
        return title.replace("\n", " ")

    def _profile_lines(self) -> list[list[str]]:
        outcome = self._outcome
        return profile_lines(outcome.profile, outcome.findings, outcome.greeting.dtypes)

    def __str__(self) -> str:
        sections = [
            [self._title],
            *self._profile_lines(),
            *table_lines(self._outcome.results),
            *(finding.text_lines for finding in self._findings),
            self._closing_lines(),
        ]
        return printable("\n\n".join("\n".join(lines) for lines in sections if lines))

    def _sheet(self) -> Sheet:
        cells = [
            Cell(
                result.op,
                result.dtype,
                result.law,
                result.verdict,
                _GRADES[result.verdict],
                "; ".join(result.reasons),
                self._group_of.get(id(result)),
            )
            for result in self._outcome.results
        ]
        notes, closing = self._profile_lines(), self._closing_lines()
        return Sheet(self._title, self.passed, notes, cells, self._findings, closing)

    @property
    def _strictness(self) -> str:
        profile = self._outcome.profile
        if self._outcome.findings or profile.exact:
            return "exact words" if profile.exact else "probed profile"
        return "given profile" if profile.departures or profile.ulps else "spec profile"

    # JSON

    def to_json(self) -> dict[str, Any]:
        """The report as `--json` writes it."""
        outcome = self._outcome
        return {
            "gradlaw": FORMAT_VERSION,
            "backend": self._name,
            "version": outcome.greeting.version,
            "device": outcome.greeting.device,
            "seed": outcome.request.seed,
            "budget": outcome.request.budget.name,
            "strictness": self._strictness.split()[0],
            "complete": len(outcome.results) == outcome.planned,
            "passed": self.passed,
            "profile": {"gradlaw": FORMAT_VERSION}
            | profile_document(outcome.profile, outcome.greeting.dtypes)
            | ({"measured": outcome.findings.measured} if outcome.findings else {}),
            "results": list(map(self._result_json, outcome.results)),
        }

    def _result_json(self, result: Result) -> dict[str, Any]:
        entry: dict[str, Any] = {
            "law": result.law,
            "op": result.op,
            "dtype": result.dtype.name,
            "verdict": str(result.verdict),
            "cases": result.cases,
            "counts": {str(v): n for v in Verdict if (n := result.tally.verdicts[v])},
            "reasons": result.reasons,
        }
        if result.refutation:
            entry["refutation"] = result.refutation.to_json()
        if failure := result.failure:
            fault, (ops, direction) = failure.fault, failure.blamed
            details = {
                "group": self._group_of.get(id(result)),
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
                "replay": self._replay(result),
                "snippet": snippet_of(failure, self._name),
            }
            entry["counterexample"] = failure.case.to_json()
            entry["failure"] = {name: x for name, x in details.items() if x not in (None, "")}
        return entry


def save_failures(report: Report) -> None:
    """Writes each failure's case under .gradlaw, and puts its replay command in the report."""
    report._save_cases()


def sheet_of(report: Report) -> Sheet:
    return report._sheet()
