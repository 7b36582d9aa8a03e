"""Writes a lock. A failure that the one it replaces does not have gets in only with a reason."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from gradlaw.files.corpus import VERSIONS, Corpus, Place
from gradlaw.files.locks import Lock, Record, explains, lock_text
from gradlaw.files.text import write_text
from gradlaw.gate.examination import Terms
from gradlaw.gate.listings import accepting, failures_of, listed, unrepeated_lines, violation_lines
from gradlaw.gate.locker import Starter, examinations, make_lock, profile_of
from gradlaw.reports.lines import counted, several, wrapped
from gradlaw.reports.report import Report
from gradlaw.spec.conventions import PROGRAM
from gradlaw.spec.errors import BadRequest
from gradlaw.spec.families import FORWARD_OPS
from gradlaw.spec.formats import DTYPES
from gradlaw.spec.symptoms import DIRECTIONS, TANGENT, Acceptance, Sign, Symptom
from gradlaw.workers.tasks import Progress

Failing = Sequence[tuple[Place, Symptom]]


def require_a_match(given: Mapping[Acceptance, str], corpus: Corpus) -> None:
    """Before the work."""
    every = (
        Place(op, f, way)
        for op in (*FORWARD_OPS, PROGRAM)
        for f in DTYPES.values()
        for way in DIRECTIONS
        if way != TANGENT
    )
    chosen = list(filter(corpus.includes, every))
    for acceptance in given:
        if not any(explains(acceptance, place, None) for place in chosen):
            raise BadRequest(f"--accept {acceptance} matches no violation, nor any result to lock")


def _with_acceptances(lock: Lock, old: Lock | None, given: Mapping[Acceptance, str]) -> Lock:
    """An earlier acceptance stays until every result that it covers is seen to be fixed."""
    failing = failures_of(lock, lock.failing)
    for acceptance in given:
        if not any(explains(acceptance, *each) for each in failing):
            known = f"they are in {listed(lock.failing)}" if failing else "there is none"
            raise BadRequest(f"--accept {acceptance} matches no violation: {known}")
    earlier = replace(lock, accepted=old.accepted if old else {})
    idle = earlier.idle_patterns
    kept = {
        name: reason
        for name, reason in earlier.accepted.items()
        if name in idle or any(explains(earlier.acceptances[name], *each) for each in failing)
    }
    return replace(lock, accepted=kept | {str(x): reason for x, reason in given.items()})


def _fails_in_other_cases(record: Record, old: Record) -> bool:
    """A lock's own cases come last, and are made anew each time."""
    if record.cases == old.cases or not record.cases:
        return False
    own = record.verdicts[-len(record.cases.splitlines()) :] or [record.verdict]
    return any(verdict.fails for verdict in own)


def _new_failures(start: Starter, lock: Lock, old: Lock) -> Failing:
    """On the same cases these are what a gate would find, but under the new conventions."""
    then, now = old.corpus, lock.corpus
    is_comparable = (then.shapes, then.version) == (now.shapes, now.version)
    both = {
        x: old.records[x]
        for x in lock.failing
        if is_comparable and x in old.records
        if not _fails_in_other_cases(lock.records[x], old.records[x])
    }
    stale = {
        x: record
        for x, record in both.items()
        if not record.digest or record.digest != lock.records[x].digest
    }
    new = []
    if stale:
        with start() as workers:
            terms = Terms(profile_of(lock), lock.corpus, old.known, explains=False)
            for each in examinations(workers, stale, terms):
                new += [(each.place, sign.symptom) for x in each.failures for sign in x.signs]
    locked = (x for record in old.records.values() for x in record.failures)
    known = old.known.including(dict.fromkeys(locked, ""))
    rest = (
        (x, failure) for x in lock.failing if x not in both for failure in lock.records[x].failures
    )
    return new + [each for each in rest if known.covering(Sign(each[1])) is None]


def relock(
    start: Starter,
    path: Path,
    corpus: Corpus,
    old: Lock | None,
    given: Mapping[Acceptance, str],
    progress: Progress,
) -> Report:
    lock = _with_acceptances(make_lock(start, corpus, progress), old, given)
    new = _new_failures(start, lock, old) if old else []
    if unexplained := [x for x in new if not any(explains(each, *x) for each in given)]:
        places = list(dict.fromkeys(place for place, _ in unexplained))
        refusal = (
            f"{path} was not updated, because these have new or worse violations: {listed(places)}."
            f" Fix them, or give each a reason, with {accepting(places)}"
        )
        return Report(passed=False, closing=[refusal])
    write_text(path, lock_text(lock))
    verdicts = Counter(record.verdict for record in lock.records.values())
    fixed = [x for x in (old.accepted if old else ()) if x not in lock.accepted]
    offer = (
        f"Corpus {VERSIONS[-1]} has the sizes, layouts and values that `check` sends. To move"
        f" this lock to it, run the same command with --corpus {VERSIONS[-1]}."
    )
    return Report(
        notes=[
            violation_lines(lock, lock.failing),
            [f"Fixed, and no longer accepted: {x}" for x in fixed],
            unrepeated_lines(lock),
            wrapped("", offer) if corpus.version < VERSIONS[-1] else [],
        ],
        closing=[f"Wrote {path}, with {several(verdicts.total(), 'result')}: {counted(verdicts)}"],
    )
