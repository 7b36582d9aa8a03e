"""`gate`: what has changed since a lock was made, and whether that fails the gate."""

import time
from dataclasses import dataclass, field, replace
from enum import StrEnum

from gradlaw.files.corpus import FORWARD, Corpus, Place
from gradlaw.files.locks import Lock, covers
from gradlaw.gate.environment import differences
from gradlaw.gate.examination import Examination, Terms
from gradlaw.gate.locker import examinations, surroundings
from gradlaw.gate.movements import Kind
from gradlaw.gate.places import places
from gradlaw.laws.search.probe import Findings, probe
from gradlaw.spec.conventions import CONVENTIONS
from gradlaw.spec.errors import BadRequest
from gradlaw.spec.families import FUNCTIONS
from gradlaw.spec.formats import Format
from gradlaw.spec.profile import Scope
from gradlaw.spec.verdicts import Verdict
from gradlaw.workers.tasks import Progress, Workers

_HANGS_BEFORE_STOPPING = 3
_SUMS_WITH_A_NAMED_ORDER = ("sum", "sum_along", "sum_to_size", "reduce_to")
# Which of two zeros wins, and which NaN comes out, follow the processor's vector instructions.
_BY_PROCESSOR = {
    Scope(name, op, dtype): CONVENTIONS[name].values[-1]
    for name in ("nan_payload", "zero_tie")
    for op in CONVENTIONS[name].ops
    for dtype in CONVENTIONS[name].formats
}


class Level(StrEnum):
    WORDS = "words"
    VERDICTS = "verdicts"


class Status(StrEnum):
    """What the gate makes of a place. The first three fail it."""

    BROKEN = "broken"
    FIXED = "fixed"
    CHANGED = "changed"
    KNOWN = "known violation"
    IGNORED = "allowed change"
    NOT_LOCKED = "not locked yet"
    UNCHANGED = "unchanged"
    UNJUDGED = "not judged"

    @property
    def fails(self) -> bool:
        return self in (Status.BROKEN, Status.FIXED, Status.CHANGED)


@dataclass
class Gating:
    lock: Lock
    level: Level
    environment: dict[str, str]
    planned: int
    examined: list[Examination] = field(default_factory=list)
    not_locked: list[Place] = field(default_factory=list)
    probed: dict[tuple[str, Format], Findings] = field(default_factory=dict)
    """What a new probe found, where that may explain a change."""
    seconds: float = 0

    def status(self, examination: Examination) -> Status:
        place, verdict = examination.place, examination.verdict
        by_chance = self._is_left_to_chance(examination)
        by_verdict = by_chance or self.level is Level.VERDICTS
        # An accepted violation may be absent on another machine, and by chance it may also spread.
        is_accepted = self.lock.acceptance(place) is not None
        may_spread = is_accepted and by_chance and verdict.fails
        if examination.is_unjudged or (examination.broken and not may_spread):
            return Status.BROKEN
        if examination.is_mended and not (is_accepted and by_verdict):
            return Status.FIXED
        if examination.changed and not by_verdict:
            return Status.CHANGED
        if verdict.fails:
            return Status.KNOWN
        if examination.changed and examination.locked.digest:
            return Status.IGNORED
        if examination.newly_offered:
            return Status.NOT_LOCKED
        return Status.UNCHANGED if verdict.passes else Status.UNJUDGED

    def _is_left_to_chance(self, examination: Examination) -> bool:
        """Two runs can agree by luck, in one format of an op that is known not to repeat."""
        if examination.repeats:
            return examination.locked.digest is None
        op = examination.place.op
        return any(x.op == op and not record.digest for x, record in self.lock.records.items())

    @property
    def needless_acceptances(self) -> list[str]:
        """The patterns under which nothing fails any more."""
        now = {place: record.verdict for place, record in self.lock.records.items()}
        now |= {each.place: each.verdict for each in self.examined}
        failing = [place for place, verdict in now.items() if verdict.fails]
        return [x for x in self.lock.accepted if not any(covers(x, place) for place in failing)]

    @property
    def environment_differences(self) -> list[str]:
        return differences(self.lock.environment, self.environment)

    @property
    def passed(self) -> bool:
        statuses = [self.status(each) for each in self.examined]
        return len(statuses) == self.planned and not any(status.fails for status in statuses)


def run_gate(
    workers: Workers, lock: Lock, level: Level, only: Corpus, progress: Progress
) -> Gating:
    started = time.monotonic()
    records = {place: record for place, record in lock.records.items() if only.includes(place)}
    if all(record.verdict is Verdict.UNSUPPORTED for record in records.values()):
        raise BadRequest("the lock holds no result for this choice of --op and --dtype")
    gating = Gating(lock, level, surroundings(workers.greeting), len(records))
    offered = places(workers.greeting, lock.corpus)
    gating.not_locked = [
        place for place in offered if place not in records and only.includes(place)
    ]
    terms = Terms(lock.profile, lock.corpus, explains=level is Level.WORDS)
    if level is Level.VERDICTS:
        terms = replace(terms, elsewhere=lock.profile.changed(_BY_PROCESSOR))
    for examination in examinations(workers, records, terms):
        gating.examined.append(examination)
        progress("gating", len(gating.examined), len(records))
        if (
            examination.hung
            and sum(each.hung for each in gating.examined) >= _HANGS_BEFORE_STOPPING
        ):
            break
    order = {place: index for index, place in enumerate(records)}
    gating.examined.sort(key=lambda examination: order[examination.place])
    if not any(each.hung for each in gating.examined):
        _probe_again(workers, gating, progress)
    gating.seconds = time.monotonic() - started
    return gating


def _may_have_a_named_cause(examination: Examination) -> bool:
    op, _, direction = examination.place
    if examination.verdict is Verdict.ERROR:
        return False
    is_measured = direction == FORWARD and op in (*FUNCTIONS, *_SUMS_WITH_A_NAMED_ORDER)
    return is_measured or bool(
        examination.broken or examination.movement.kinds.keys() - {Kind.NUMBER}
    )


def _probe_again(workers: Workers, gating: Gating, progress: Progress) -> None:
    """A whole probe takes longer than the gate, so only what has changed is probed."""
    ops: dict[Format, set[str]] = {}
    for each in gating.examined:
        if gating.status(each).fails and _may_have_a_named_cause(each):
            ops.setdefault(each.place.dtype, set()).add(each.place.op)
    for dtype, chosen in ops.items():
        findings = probe(workers, chosen, [dtype], progress)
        gating.probed |= {(op, dtype): findings for op in chosen & workers.greeting.ops}
