"""`gate`: what has changed since a lock was made, and whether that fails the gate."""

import time
from dataclasses import dataclass, field, replace
from enum import StrEnum

from gradlaw.files.corpus import Corpus, Place
from gradlaw.files.locks import Lock, Record, explains
from gradlaw.gate.environment import differences
from gradlaw.gate.examination import Examination, Terms
from gradlaw.gate.locker import examinations, judged_under, probe_for, profile_of, surroundings
from gradlaw.gate.places import lacked_by, own_cases, places
from gradlaw.laws.search.probe import Findings, probe
from gradlaw.spec.conventions import CONVENTIONS
from gradlaw.spec.errors import BadRequest
from gradlaw.spec.families import FUNCTIONS
from gradlaw.spec.formats import Format
from gradlaw.spec.profile import Scope
from gradlaw.spec.symptoms import FORWARD
from gradlaw.spec.verdicts import Verdict
from gradlaw.workers.tasks import Progress, Workers
from gradlaw.workers.turns import MOST_HANGS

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
    """What gradlaw has gained since. It is listed, and not judged."""
    probed: dict[tuple[str, Format], Findings] = field(default_factory=dict)
    """What a new probe measured of the ops that have changed."""
    seconds: float = 0

    def status(self, examination: Examination) -> Status:
        place, verdict = examination.place, examination.verdict
        by_verdict = self._is_left_to_chance(examination) or self.level is Level.VERDICTS
        if examination.is_broken:
            return Status.BROKEN
        if place not in self.lock.records:
            return Status.NOT_LOCKED
        # An accepted violation may be absent on another machine, or by chance.
        if examination.is_mended and not (self.lock.acceptance(place, None) and by_verdict):
            return Status.FIXED
        if examination.changed and not by_verdict:
            return Status.CHANGED
        if verdict.fails and (examination.locked.verdict.fails or examination.changed):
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
        return examination.place.op in _unrepeated_ops(self.lock)

    @property
    def needless_acceptances(self) -> list[str]:
        """Those under which nothing fails any more."""
        lock, now = self.lock, {each.place: each for each in self.examined}
        failing = [
            (place, failure)
            for place, record in lock.records.items()
            if now.get(place, record).verdict.fails
            for failure in (
                *(record.failures or [None]),
                *(now[place].seen if place in now else ()),
            )
        ]
        idle = lock.idle_patterns
        return [
            name
            for name, x in lock.acceptances.items()
            if name not in idle and not any(explains(x, *each) for each in failing)
        ]

    @property
    def environment_differences(self) -> list[str]:
        return differences(self.lock.environment, self.environment)

    @property
    def passed(self) -> bool:
        statuses = [self.status(each) for each in self.examined]
        return len(statuses) == self.planned and not any(status.fails for status in statuses)


def _unrepeated_ops(lock: Lock) -> set[str]:
    return {place.op for place, record in lock.records.items() if record.digest is None}


def chosen_records(lock: Lock, only: Corpus) -> dict[Place, Record]:
    """Each op and format that is asked for must have a result."""
    records = {place: record for place, record in lock.records.items() if only.includes(place)}
    offered = [x for x, record in records.items() if record.verdict is not Verdict.UNSUPPORTED]
    lacking = [op for op in only.ops if all(x.op != op for x in offered)]
    lacking += [f.name for f in only.dtypes if all(x.dtype is not f for x in offered)]
    if lacking or not offered:
        raise BadRequest(f"the lock holds no result for {', '.join(lacking) or 'any op'}")
    return records


def run_gate(
    workers: Workers,
    lock: Lock,
    level: Level,
    only: Corpus,
    progress: Progress,
    *,
    is_our_table: bool = False,
) -> Gating:
    """`is_our_table` says that gradlaw itself decides which ops the backend lists."""
    started, records = time.monotonic(), chosen_records(lock, only)
    gating = Gating(lock, level, surroundings(workers.greeting), len(records))
    is_upgraded = lock.environment.get("gradlaw") != gating.environment["gradlaw"]
    terms = Terms(profile_of(lock), lock.corpus, lock.known, explains=level is Level.WORDS)
    terms = replace(terms, judges_gains=not (is_our_table and is_upgraded))
    if level is Level.VERDICTS:
        terms = replace(terms, elsewhere=terms.profile.changed(_BY_PROCESSOR))
    for examination in examinations(workers, records, terms, _unrepeated_ops(lock)):
        gating.examined.append(examination)
        progress("gating", len(gating.examined), len(records))
        if sum(each.was_given_up for each in gating.examined) >= MOST_HANGS:
            break
    offered = places(workers.greeting, lock.corpus)
    gating.not_locked = [x for x in offered if x not in records and only.includes(x)]
    if not any(each.was_given_up for each in gating.examined):
        _judge_gains(workers, gating, terms, progress)
        _measure_again(workers, gating, progress)
    order = {place: index for index, place in enumerate(dict.fromkeys([*records, *offered]))}
    gating.examined.sort(key=lambda examination: order[examination.place])
    gating.seconds = time.monotonic() - started
    return gating


def _judge_gains(workers: Workers, gating: Gating, terms: Terms, progress: Progress) -> None:
    """The lock has no conventions for what the backend has gained, so that is probed now."""
    lock = gating.lock
    unknown_then = lacked_by(lock.corpus).difference(lock.newer)
    gained = {
        place: Record(Verdict.UNSUPPORTED, None, cases=own_cases(place, lock.corpus))
        for place in gating.not_locked
        if unknown_then.isdisjoint((place.op, place.dtype.name))
    }
    again = {
        x.place: x.locked
        for x in gating.examined
        if x.failures and x.locked.verdict is Verdict.UNSUPPORTED
    }
    if not (terms.judges_gains and (records := gained | again)):
        return
    findings = probe_for(workers, records, progress)
    profile = replace(judged_under(findings.profile), probed=terms.profile.probed)
    terms = replace(terms, profile=profile, elsewhere=None)
    gating.not_locked = [place for place in gating.not_locked if place not in gained]
    gating.examined = [each for each in gating.examined if each.place not in again]
    gating.examined += examinations(workers, records, terms)
    gating.planned += len(gained)


def _measure_again(workers: Workers, gating: Gating, progress: Progress) -> None:
    """A whole probe takes longer than the gate, so only what has changed is probed."""
    ops: dict[Format, set[str]] = {}
    for each in gating.examined:
        op, dtype, direction = each.place
        is_measured = direction == FORWARD and op in (*FUNCTIONS, *_SUMS_WITH_A_NAMED_ORDER)
        is_sound = each.verdict is not Verdict.ERROR and not each.hung
        if is_measured and is_sound and each.movement.kinds and gating.status(each).fails:
            ops.setdefault(dtype, set()).add(op)
    for dtype, chosen in ops.items():
        findings = probe(workers, chosen, [dtype], progress)
        gating.probed |= {(op, dtype): findings for op in chosen & workers.greeting.ops}
