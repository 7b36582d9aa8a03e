"""The findings of a gate: one for each step that fails or changes in one way, the gravest first."""

import math
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from gradlaw.backends.loader import DEFAULT_TIMEOUT
from gradlaw.files.cases import case_file_name, case_text
from gradlaw.gate.changes import example_lines, extent, measured_again, what_changed
from gradlaw.gate.examination import Examination
from gradlaw.gate.job import Gating, Level, Status
from gradlaw.gate.listings import listed
from gradlaw.gate.movements import Example, Kind
from gradlaw.laws.generators.fixed_calls import parts_of
from gradlaw.laws.search.failures import is_much_worse, worst_of
from gradlaw.laws.search.results import Failure
from gradlaw.laws.search.sightings import family_of
from gradlaw.reports.faults import direction_name, failure_lines, symptom_lines, worst_case_line
from gradlaw.reports.lines import row, wrapped
from gradlaw.reports.report import Finding
from gradlaw.reports.saved_cases import FOLDER, files_of
from gradlaw.reports.snippets import change_snippet, command_snippet, failure_snippet
from gradlaw.spec import symptoms
from gradlaw.spec.cases import Case
from gradlaw.spec.conventions import PROGRAM
from gradlaw.spec.formats import float32
from gradlaw.spec.symptoms import DIRECTIONS, Harm, Symptom, pinned
from gradlaw.spec.verdicts import Verdict


@dataclass(frozen=True)
class Invocation:
    """A gate, as the user asked for it."""

    backend: str
    lock: Path
    level: Level = Level.WORDS
    timeout: float = DEFAULT_TIMEOUT
    has_saved: bool = False

    def words(self, *options: str) -> list[str]:
        timeout = ["--timeout", f"{self.timeout:g}"] * (self.timeout != DEFAULT_TIMEOUT)
        return ["gradlaw", "gate", self.backend, "--lock", str(self.lock), *timeout, *options]

    def replay(self, examination: Examination) -> list[str]:
        op, dtype, _ = examination.place
        chosen = ["--op", op] * (op != PROGRAM) + ["--dtype", dtype.name]
        if examination.locked.verdict is Verdict.UNSUPPORTED:  # the lock has no such result
            return ["gradlaw", "check", self.backend, *chosen]
        return self.words(*["--level", self.level] * (self.level is not Level.WORDS), *chosen)

    def saved(self, name: str | None) -> Path | None:
        return FOLDER / name if name and self.has_saved else None


@dataclass
class Group:
    status: Status
    members: list[Examination] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)

    @property
    def lead(self) -> Examination:
        return self.members[0]

    @property
    def exemplar(self) -> Examination:
        """The one whose case is shown."""
        told = (x for x in self.members if x.failures or x.movement.example)
        return next(told, self.lead)

    @property
    def shown(self) -> list[Failure]:
        """The smallest case, and then the worst if that is much worse."""
        first = self.failures[0]
        worst = worst_of(self.failures, like=first).at_worst
        return [first, worst] if is_much_worse(worst.symptom, first.symptom) else [first]

    @property
    def harm(self) -> Harm:
        if self.failures:
            return self.shown[-1].symptom.harm
        if self.lead.was_given_up:
            return Harm.CRASH
        if any(Kind.SPECIAL in x.movement.kinds for x in self.members):
            return Harm.SPECIAL
        if self.lead.unjudged and not self.lead.movement.kinds:
            return Harm.REFUSAL
        moved = (Symptom(*x.place, symptoms.Kind.VALUE, x.movement.ulps).harm for x in self.members)
        return min(moved, key=lambda harm: harm.rank) if self.lead.unjudged else Harm.SLIGHT


def grouped(gating: Gating) -> list[Group]:
    def plainest_first(each: Examination) -> tuple[object, ...]:
        op, dtype, direction = each.place
        parts = math.inf if op == PROGRAM else len(parts_of(op) - {op})
        return parts, dtype is not float32, DIRECTIONS.index(direction)

    groups: dict[object, Group] = {}
    for each in sorted(gating.examined, key=plainest_first):
        status = gating.status(each)
        for failure in each.failures:
            family = family_of(failure.symptom._replace(dtype=float32))
            group = groups.setdefault(family, Group(status))
            group.members.append(each)
            group.failures.append(failure)
        if status.fails and not each.failures:
            key = (status, each.place.op, *what_changed(each))
            groups.setdefault(key, Group(status)).members.append(each)
    return sorted(groups.values(), key=lambda x: (list(Status).index(x.status), x.harm.rank))


def cases_of(group: Group) -> dict[str, str]:
    if group.failures:
        return files_of(group.shown)
    place, example = group.exemplar.place, group.exemplar.movement.example
    cases = [Case(example.program, str(place))] if example else []
    return {case_file_name(x, f"{place.op}.{place.dtype}"): case_text(x) for x in cases}


def finding_of(group: Group, gating: Gating, command: Invocation) -> Finding:
    lead, cases = group.lead, cases_of(group)
    op, _, direction = group.failures[0].symptom[:3] if group.failures else lead.place
    own = [x for x in group.members if x.place[::2] == lead.place[::2]]
    formats = ", ".join(dict.fromkeys(each.place.dtype.name for each in own))
    replay = command.replay(lead)
    lines = wrapped(row("change", ""), "; ".join(what_changed(lead)))
    lines += [row("harm", group.harm)] * (group.status is Status.BROKEN)
    for each in own:
        said = filter(None, [extent(each), measured_again(each, gating)])
        lines += wrapped(row(each.place.dtype.name, ""), "; ".join(said))
    if lead.is_mended and (name := gating.lock.acceptance(lead.place, None)):
        lines += wrapped(row("accepted", ""), gating.lock.accepted[name])
    shown = group.exemplar
    lines += [f"  In {shown.place.dtype}:"] if len(own) > 1 and not lead.is_mended else []
    lines += _failure_lines(group) if group.failures else example_lines(shown)
    others = dict.fromkeys(x.place for x in group.members if x.place[::2] != lead.place[::2])
    lines += wrapped(row("also in", ""), listed(others))
    lines += symptom_lines(pinned(sign for x in group.failures for sign in x.signs))
    lines.append(row("replay", shlex.join(replay)))
    saved = command.saved(next(iter(cases), None))
    snippet = _snippet(group, shown.movement.example, command, saved) or command_snippet(replay)
    return Finding(
        group.status, f"{op}, {formats}, {direction_name(direction)}", lines, snippet, cases
    )


def _failure_lines(group: Group) -> Iterator[str]:
    first, *worst = group.shown
    yield from failure_lines(first)
    for failure in worst:
        yield from (worst_case_line(failure, first), *failure_lines(failure))


def _snippet(
    group: Group, example: Example | None, command: Invocation, saved: Path | None
) -> str | None:
    if group.failures and not (failure := group.failures[0]).remark:
        case = failure.case.program, failure.fault
        return failure_snippet(
            command.backend, *case, saved=saved, rerun={}, timeout=command.timeout
        )
    if example and not group.failures:
        element = example.output, example.position, example.before
        return change_snippet(command.backend, example.program, *element, saved=saved)
    return None
