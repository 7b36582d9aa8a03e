"""The report of a check, as text and as JSON."""

import shlex
import textwrap
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from gradlaw.files.cases import save_case
from gradlaw.files.text import printable
from gradlaw.laws.catalogue import LAWS
from gradlaw.laws.checking.results import Failure, Result
from gradlaw.laws.judge.verdicts import Aspect, Verdict
from gradlaw.reports.faults import case_lines, fault_lines, row, ulp_distance
from gradlaw.reports.grouping import Group, grouped
from gradlaw.reports.snippets import snippet
from gradlaw.reports.summary import WIDTH, profile_lines, table_lines, wrapped
from gradlaw.reports.tensors import spelled
from gradlaw.runs.checking import Outcome
from gradlaw.runs.profile_files import measurements, profile_document
from gradlaw.spec.clauses import statement
from gradlaw.spec.program import FORMAT_VERSION, tensor_json

SAVED_CASES = Path(".gradlaw")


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

    def _snippet(self, failure: Failure) -> str | None:
        fault, program = failure.fault, failure.case.program
        if fault.aspect in (Aspect.PAYLOAD, Aspect.CLAIM):  # a printed number shows no payload
            return None
        expected = spelled(fault.expected) if fault.expected else ""
        return snippet(self._name, program, fault.name or program.steps[-1].out, expected)

    # Text

    def _group_lines(self, group: Group) -> list[str]:
        result, failure = group.lead, group.failure
        ops, direction = failure.blamed
        lines = [
            f"{result.verdict:<10} {result.law}  {', '.join(ops)}, {result.dtype}, {direction}"
        ]
        said = [LAWS[result.law].statement]
        if result.law.startswith(("op.", "program.")) and len(ops) == 1:
            said = [f"{ops[0]}: {statement(f'op.{ops[0]}')}"]
        for sentence in said if result.verdict is Verdict.VIOLATION else ():
            lines += textwrap.wrap(sentence, WIDTH, initial_indent="  ", subsequent_indent="  ")
        lines += case_lines(failure.case.program) + fault_lines(failure.fault)
        if failure.threshold:
            lines.append(
                f"  The same case passes at {failure.threshold:,} elements along that axis."
            )
        if failure.cause:
            lines.append(row("cause", failure.cause))
        if group.others:
            lines += wrapped(row("also in", ""), _listed(group.others))
        if replay := self._replay(result):
            lines.append(row("replay", replay))
        if code := self._snippet(failure):
            lines += ["  without gradlaw:", *(f"    {line}" for line in code.split("\n"))]
        return lines

    def _closing_lines(self) -> list[str]:
        outcome = self._outcome
        verdicts = Counter(result.verdict for result in outcome.results)
        cases = sum((result.tally.verdicts for result in outcome.results), Counter[Verdict]())
        lines = [
            f"{len(outcome.results):,} checks: {_counted(verdicts)}",
            f"{cases.total():,} cases: {_counted(cases)}",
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

    def __str__(self) -> str:
        outcome, greeting = self._outcome, self._outcome.greeting
        title = " ".join(filter(None, [self._name, greeting.version]))
        title += f" on {greeting.device}" if greeting.device else ""
        request = outcome.request
        heading = f"{title}: {self._strictness}, {request.budget.name} budget, seed {request.seed}"
        sections = [
            [heading.replace("\n", " ")],
            *profile_lines(outcome.profile, outcome.findings, greeting.dtypes),
            *table_lines(outcome.results),
            *map(self._group_lines, self._groups),
            self._closing_lines(),
        ]
        return printable("\n\n".join("\n".join(lines) for lines in sections if lines))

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
        group_of = {
            id(result): index
            for index, group in enumerate(self._groups)
            for result in (group.lead, *group.others)
        }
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
            | ({"measured": measurements(outcome.findings)} if outcome.findings else {}),
            "results": [self._result_json(r, group_of.get(id(r))) for r in outcome.results],
        }

    def _result_json(self, result: Result, group: int | None) -> dict[str, Any]:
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
                "replay": self._replay(result),
                "snippet": self._snippet(failure),
            }
            entry["counterexample"] = failure.case.to_json()
            entry["failure"] = {name: x for name, x in details.items() if x not in (None, "")}
        return entry


def save_failures(report: Report) -> None:
    """Writes each failure's case under .gradlaw, and puts its replay command in the report."""
    report._save_cases()


def _counted(counts: Mapping[Verdict, int]) -> str:
    return ", ".join(f"{counts[v]:,} {v}" for v in Verdict if counts.get(v)) or "none"


def _listed(results: Iterable[Result]) -> str:
    laws: dict[str, dict[str, None]] = {}
    formats: dict[str, None] = {}
    for result in results:
        laws.setdefault(result.op, {})[result.law] = formats[result.dtype.name] = None
    by_op = "; ".join(f"{op} ({', '.join(names)})" for op, names in laws.items())
    return f"{by_op}; in {', '.join(formats)}"
