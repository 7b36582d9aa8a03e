"""The report of a gate."""

import shlex
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from gradlaw.files.corpus import Place
from gradlaw.gate.changes import exact_decimal, what_changed
from gradlaw.gate.examination import Examination
from gradlaw.gate.findings import Invocation, finding_of, grouped
from gradlaw.gate.job import Gating, Status
from gradlaw.gate.listings import accepting, failures_of, listed, unrepeated_lines, violation_lines
from gradlaw.reports.lines import counted, several, wrapped
from gradlaw.reports.report import Cell, Grade, Report
from gradlaw.reports.tensors import as_text
from gradlaw.spec.cases import Case
from gradlaw.spec.symptoms import pinned

_GRADES = {
    **{status: Grade.FAILED for status in Status if status.fails},
    Status.KNOWN: Grade.KNOWN,
    Status.IGNORED: Grade.ALLOWED,
    Status.UNCHANGED: Grade.PASSED,
    Status.NOT_LOCKED: Grade.SKIPPED,
    Status.UNJUDGED: Grade.SKIPPED,
}


def report_of(gating: Gating, command: Invocation, update: Report | None = None) -> Report:
    """`update` is what came of rewriting the lock, which then decides whether the run passed."""
    report = _Reporter(gating, command).report()
    if update is None:
        return report
    taken = (
        x._replace(grade=Grade.ALLOWED) if x.grade is Grade.FAILED else x for x in report.cells
    )
    return replace(
        report,
        passed=update.passed,
        verdicts=("not updated", "updated"),
        notes=[report.notes[0], *update.notes] if update.passed else report.notes,
        closing=[report.closing[0], *update.closing],
        cells=list(taken) if update.passed else report.cells,
        document={**report.document, "passed": update.passed, "updated": update.passed},
    )


class _Reporter:
    def __init__(self, gating: Gating, command: Invocation) -> None:
        self._gating, self._command, self._groups = gating, command, grouped(gating)
        self._statuses = {each.place: gating.status(each) for each in gating.examined}
        self._statuses |= dict.fromkeys(gating.not_locked, Status.NOT_LOCKED)

    def _with(self, status: Status) -> list[Place]:
        return [place for place, own in self._statuses.items() if own is status]

    def _notes(self) -> list[list[str]]:
        gating, lock = self._gating, self._gating.lock
        differences = [line for x in gating.environment_differences for line in wrapped("  ", x)]
        return [
            ["The environment differs from the lock's:", *differences]
            if differences
            else ["The environment is the lock's."],
            violation_lines(lock, self._with(Status.KNOWN)),
            wrapped(
                "Fixed, so that the acceptance can go: ", ", ".join(gating.needless_acceptances)
            ),
            wrapped("Accepted, but matching no result: ", ", ".join(lock.idle_patterns)),
            unrepeated_lines(lock),
            wrapped("Allowed changes, ignored: ", listed(self._with(Status.IGNORED))),
            wrapped("Not locked yet: ", listed(self._with(Status.NOT_LOCKED))),
        ]

    def _closing(self) -> Iterator[str]:
        gating, counts = self._gating, Counter(self._statuses.values())
        yield f"{several(counts.total(), 'result')}: {counted(counts, Status)}"
        if left := gating.planned - len(gating.examined):
            yield f"{left:,} more could not be judged, because the backend hung three times."
        if gating.passed:
            yield f"PASSED in {gating.seconds:.0f} s"
            return
        ops = dict.fromkeys(place.op for place, status in self._statuses.items() if status.fails)
        yield from wrapped("FAILED: ", f"{', '.join(ops)}; in {gating.seconds:.0f} s")
        failing = [each.place for each in gating.examined if each.failures]
        update = f"{shlex.join(self._command.words('--update'))} {accepting(failing)}".rstrip()
        if not self._with(Status.BROKEN):
            yield f"Next, if you want the change: {update}"
            return
        yield f"To accept all this: {update}"
        yield f"Next: {shlex.join(self._command.replay(self._groups[0].lead))}"

    def report(self) -> Report:
        gating, command = self._gating, self._command
        numbers = {
            x.place: at for at, group in reversed([*enumerate(self._groups)]) for x in group.members
        }
        examined = {each.place: each for each in gating.examined}
        cells = [
            Cell(
                *place, status, _GRADES[status], self._note(examined.get(place)), numbers.get(place)
            )
            for place, status in self._statuses.items()
        ]
        name = " ".join(filter(None, [command.backend, gating.environment.get("backend_version")]))
        title = f"{name}: gate on {command.lock.name}, by {gating.level}"
        findings = [finding_of(group, gating, command) for group in self._groups]
        document = {
            "backend": command.backend,
            "level": str(gating.level),
            "corpus": gating.lock.corpus.version,
            "passed": gating.passed,
            "findings": [
                {
                    "title": x.title,
                    "status": str(x.status),
                    "harm": str(group.harm),
                    "snippet": x.snippet,
                }
                for group, x in zip(self._groups, findings, strict=True)
            ],
            "environment": {"locked": dict(gating.lock.environment), "now": gating.environment},
            "needless_acceptances": gating.needless_acceptances,
            "results": [
                *map(self._result_json, gating.examined),
                *map(self._place_json, gating.not_locked),
            ],
        }
        closing = list(self._closing())
        return Report(
            title,
            gating.passed,
            findings,
            self._notes(),
            closing,
            cells,
            document=document,
            seconds=gating.seconds,
        )

    def _note(self, each: Examination | None) -> str:
        if each is None or self._statuses[each.place] is not Status.KNOWN:
            return each.verdict if each else ""
        lock = self._gating.lock
        names = (lock.acceptance(*x) for x in failures_of(lock, [each.place]))
        return ": ".join([each.verdict, *dict.fromkeys(lock.accepted[x] for x in names if x)])

    def _place_json(self, place: Place) -> dict[str, Any]:
        op, dtype, direction = place
        status = str(self._statuses[place])
        return {"op": op, "dtype": dtype.name, "direction": direction, "status": status}

    def _result_json(self, each: Examination) -> dict[str, Any]:
        entry = self._place_json(each.place)
        entry |= {"locked_verdict": str(each.locked.verdict), "verdict": str(each.verdict)}
        if not self._statuses[each.place].fails:
            return entry
        movement = each.movement
        entry |= {
            "changes": what_changed(each),
            "causes": [x.cause for x in each.failures if x.cause],
        }
        entry |= {"words": movement.kinds.total(), "ulps": movement.ulps}
        entry |= {"toward": movement.toward, "away": movement.away}
        if each.failures:
            entry["counterexample"] = each.failures[0].case.to_json()
            entry["known_as"] = list(map(str, pinned(s for x in each.failures for s in x.signs)))
        if example := movement.example:
            program = replace(example.program, outputs=(example.output,))
            entry["example"] = {
                "case": Case(program, str(each.place)).to_json(),
                "position": example.position,
                "was": as_text(example.dtype, example.before),
                "is": as_text(example.dtype, example.after),
                "exact": exact_decimal(example),
            }
        return entry
