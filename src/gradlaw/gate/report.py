"""The report of a gate."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from gradlaw.files.corpus import DIRECTIONS, Place
from gradlaw.files.locks import Lock
from gradlaw.gate.causes import causes, exact_decimal, example_lines, extent, measured_again
from gradlaw.gate.examination import Examination
from gradlaw.gate.job import Gating, Status
from gradlaw.reports.lines import counted, row, several, wrapped
from gradlaw.reports.report import Cell, Finding, Grade, Report
from gradlaw.spec.cases import Case
from gradlaw.spec.formats import float32
from gradlaw.spec.verdicts import Verdict

_GRADES = {
    **{status: Grade.FAILED for status in Status if status.fails},
    Status.KNOWN: Grade.KNOWN,
    Status.IGNORED: Grade.ALLOWED,
    Status.UNCHANGED: Grade.PASSED,
    Status.NOT_LOCKED: Grade.SKIPPED,
    Status.UNJUDGED: Grade.SKIPPED,
}
_DIRECTION_NAMES = {"second": "second derivative"}


def listed(places: Iterable[Place]) -> str:
    """`abs in float32, float16 (forward); ...`, with the ops that have the same list joined."""
    by_op: dict[str, list[Place]] = {}
    for place in places:
        by_op.setdefault(place.op, []).append(place)
    by_rest: dict[str, list[str]] = {}
    for op, own in by_op.items():
        formats = ", ".join(dict.fromkeys(place.dtype.name for place in own))
        directions = ", ".join(x for x in DIRECTIONS if any(place.direction == x for place in own))
        by_rest.setdefault(f"in {formats} ({directions})", []).append(op)
    return "; ".join(f"{', '.join(ops)} {rest}" for rest, ops in by_rest.items())


def violation_lines(lock: Lock, failing: Iterable[Place]) -> list[str]:
    by_reason: dict[str | None, list[Place]] = {}
    for place in failing:
        pattern = lock.acceptance(place)
        by_reason.setdefault(pattern and lock.accepted[pattern], []).append(place)
    lines = ["Known violations:"] if by_reason else []
    for reason, places in by_reason.items():
        lines += wrapped("  ", f"{listed(places)}: {reason or 'no reason is given'}")
    if unaccepted := by_reason.get(None):
        op, dtype, _ = unaccepted[0]
        lines += wrapped(
            "",
            f"`gradlaw check BACKEND --op {op} --dtype {dtype}` shows such a fault. Give its reason"
            f" under [accepted] in the lock, or with --accept '{op}.{dtype}=REASON'.",
        )
    return lines


def unrepeated_lines(lock: Lock) -> list[str]:
    places = [place for place, record in lock.records.items() if record.digest is None]
    return wrapped("Not repeatable, and so gated by verdict only: ", listed(places))


def report_of(gating: Gating, backend: str, lock_name: str) -> Report:
    return _Reporter(gating).report(backend, lock_name)


class _Reporter:
    def __init__(self, gating: Gating) -> None:
        self._gating = gating
        self._statuses = {each.place: gating.status(each) for each in gating.examined}
        self._statuses |= dict.fromkeys(gating.not_locked, Status.NOT_LOCKED)

    def _with(self, status: Status) -> list[Place]:
        return [place for place, own in self._statuses.items() if own is status]

    @cached_property
    def _groups(self) -> list[list[Examination]]:
        """The formats in which one op and direction changed in one way. float32 leads."""
        groups: dict[tuple[object, ...], list[Examination]] = {}
        for each in sorted(self._gating.examined, key=lambda x: x.place.dtype is not float32):
            if (status := self._statuses[each.place]).fails:
                op, _, direction = each.place
                key = (list(Status).index(status), DIRECTIONS.index(direction), op)
                groups.setdefault((*key, *causes(each, self._gating)), []).append(each)
        return [groups[key] for key in sorted(groups)]

    def _finding(self, group: Sequence[Examination]) -> Finding:
        lead = group[0]
        op, _, direction = lead.place
        formats = ", ".join(each.place.dtype.name for each in group)
        lines = wrapped(row("cause", ""), "; ".join(causes(lead, self._gating)))
        for each in group:
            said = filter(None, [extent(each), measured_again(each, self._gating)])
            lines += wrapped(row(each.place.dtype.name, ""), "; ".join(said))
        if lead.is_mended and (pattern := self._gating.lock.acceptance(lead.place)):
            lines += wrapped(row("accepted", ""), self._gating.lock.accepted[pattern])
        shown = next((x for x in group if x.broken or x.movement.example), lead)
        lines += [f"  In {shown.place.dtype}:"] if len(group) > 1 and not lead.is_mended else []
        title = f"{op}, {formats}, {_DIRECTION_NAMES.get(direction, direction)}"
        return Finding(self._statuses[lead.place], title, [*lines, *example_lines(shown)])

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
            unrepeated_lines(lock),
            wrapped("Allowed changes, ignored: ", listed(self._with(Status.IGNORED))),
            wrapped("Not locked yet: ", listed(self._with(Status.NOT_LOCKED))),
        ]

    def _closing(self) -> list[str]:
        gating, counts = self._gating, Counter(self._statuses.values())
        lines = [f"{several(counts.total(), 'result')}: {counted(counts, Status)}"]
        if left := gating.planned - len(gating.examined):
            lines.append(f"{left:,} more were not run, because the backend hung.")
        if gating.passed:
            return [*lines, f"PASSED in {gating.seconds:.0f} s"]
        ops = dict.fromkeys(place.op for place, status in self._statuses.items() if status.fails)
        return [*lines, *wrapped("FAILED: ", f"{', '.join(ops)}; in {gating.seconds:.0f} s")]

    def report(self, backend: str, lock_name: str) -> Report:
        gating = self._gating
        finding_of = {x.place: at for at, group in enumerate(self._groups) for x in group}
        verdicts = {each.place: each.verdict for each in gating.examined}
        cells = [
            Cell(
                place.op,
                place.dtype,
                place.direction,
                status,
                _GRADES[status],
                self._note(place, verdicts.get(place)),
                finding_of.get(place),
            )
            for place, status in self._statuses.items()
        ]
        name = " ".join(filter(None, [backend, gating.environment.get("backend_version")]))
        title = f"{name}: gate on {lock_name}, by {gating.level}"
        findings = list(map(self._finding, self._groups))
        notes, document = self._notes(), {"backend": backend, **self._document()}
        return Report(title, gating.passed, findings, notes, self._closing(), cells, (), document)

    def _note(self, place: Place, verdict: Verdict | None) -> str:
        pattern = self._gating.lock.acceptance(place)
        accepted = pattern and verdict and verdict.fails and self._gating.lock.accepted[pattern]
        return ": ".join(filter(None, [verdict, accepted or None]))

    def _document(self) -> dict[str, Any]:
        gating = self._gating
        return {
            "level": str(gating.level),
            "passed": gating.passed,
            "environment": {"locked": dict(gating.lock.environment), "now": gating.environment},
            "needless_acceptances": gating.needless_acceptances,
            "results": [
                *map(self._result_json, gating.examined),
                *map(self._place_json, gating.not_locked),
            ],
        }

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
        entry |= {"causes": causes(each, self._gating), "words": movement.kinds.total()}
        entry |= {"ulps": movement.ulps, "toward": movement.toward, "away": movement.away}
        if each.broken:
            case = Case(each.broken.program, str(each.place), each.broken.expected)
            entry["counterexample"] = case.to_json()
        if example := movement.example:
            program = replace(example.program, outputs=(example.output,))
            entry["example"] = {
                "case": Case(program, str(each.place)).to_json(),
                "position": example.position,
                "was": example.dtype.hex(example.before),
                "is": example.dtype.hex(example.after),
                "exact": exact_decimal(example),
            }
        return entry
