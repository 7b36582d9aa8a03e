"""Puts one place's cases to a backend again, and compares the answers with the lock's."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from gradlaw.files.corpus import Corpus, Place, digest_of_inputs, programs_of
from gradlaw.files.locks import Record
from gradlaw.gate.answers import UNSENT, Answer, Asker, Judge, digest_of
from gradlaw.gate.movements import Movement, movement_of
from gradlaw.gate.old_failures import failures_recalled, verdicts_heard
from gradlaw.gate.records import Locked, recalled
from gradlaw.laws.search.examiner import Examiner, Hearing
from gradlaw.laws.search.failures import Effort, failure_from
from gradlaw.laws.search.results import Failure
from gradlaw.laws.search.sightings import Sightings
from gradlaw.spec.errors import BadRequest, Refusal
from gradlaw.spec.profile import Profile
from gradlaw.spec.program import Program
from gradlaw.spec.symptoms import REFUSAL, Known, Sign, Symptom, pinned
from gradlaw.spec.verdicts import Judgement, Verdict, gravest
from gradlaw.workers.tasks import Bench

_EFFORT = Effort(cases=80, seconds=3)
_RETRIES_OF_A_SUSPECT = 8


@dataclass(frozen=True)
class Examination:
    """What became of one place."""

    place: Place
    locked: Record
    verdicts: tuple[Verdict, ...] = ()
    """Each case's. It is empty if the digest showed that nothing has changed."""
    changed: tuple[Program, ...] = ()
    """The cases whose answers are not the locked ones."""
    repeats: bool = True
    """Whether the backend gave the same answers when it was asked again."""
    movement: Movement = field(default_factory=Movement)
    failures: Sequence[Failure] = ()
    """Those that the lock does not have, or not so large. The most harmful is first."""
    seen: Sequence[Symptom] = ()
    """In the changed cases, known or not."""
    unjudged: tuple[Program, Judgement] | None = None
    """A case that was judged when it was locked, and is not now."""
    newly_offered: int = 0
    hung: bool = False
    was_given_up: bool = False

    @property
    def verdict(self) -> Verdict:
        return gravest(self.verdicts or [self.locked.verdict])

    @property
    def is_broken(self) -> bool:
        return bool(self.failures or self.unjudged or self.was_given_up)

    @property
    def is_mended(self) -> bool:
        return self.locked.verdict.fails and self.verdict.passes


@dataclass(frozen=True)
class Terms:
    """What every place is examined under."""

    profile: Profile
    corpus: Corpus
    known: Known = field(default_factory=Known)
    explains: bool = True
    """Whether to find out how the words moved."""
    elsewhere: Profile | None = None
    """On mixed machines: under this, a new failure gets a second hearing."""
    judges_gains: bool = True
    """Whether a case that was not offered, and now is, can fail."""


def examine(
    records: Sequence[tuple[Place, Record]], terms: Terms, is_suspect: bool, bench: Bench
) -> Iterator[Examination]:
    """The places of one op. `is_suspect` says that one did not repeat when it was locked."""
    asker = Asker(bench.backend)
    for place, record in records:
        yield _examined(place, record, terms, is_suspect, asker)
        if asker.has_given_up:
            return


def _locked_programs(place: Place, record: Record, cases: str) -> list[Program]:
    with suppress(Refusal, ValueError, RecursionError):
        programs = programs_of(cases)
        own = programs[len(programs) - len(record.cases.splitlines()) :]
        are_sound = all(bool(x.refusal()) == (place.direction == REFUSAL) for x in own)
        if are_sound and record.inputs in ("", digest_of_inputs(cases, programs)):
            return programs
    raise BadRequest(
        f"the cases of {place} are not those that were locked, so nothing can be said of the"
        " backend: the lock or this copy of gradlaw is damaged"
    )


def _examined(
    place: Place, record: Record, terms: Terms, is_suspect: bool, asker: Asker
) -> Examination:
    programs = _locked_programs(place, record, cases := terms.corpus.cases(place, record.cases))
    answers = asker.answers(programs, record)
    examination = Examination(place, record, hung=asker.hangs > 0, was_given_up=asker.has_given_up)
    digest = digest_of(answers)
    if digest == record.digest:  # the same words have the same verdicts, and need no judge
        return examination
    comparison = _Comparison(record, answers, Judge(asker.backend, terms.profile, cases), terms)
    changed = comparison.changed()
    repeats = record.digest is not None
    if repeats and changed and (terms.explains or is_suspect):
        is_sound = all(case.words is not None for _, case in changed)
        tries = (_RETRIES_OF_A_SUSPECT if is_suspect else 1) * (is_sound and not asker.hangs)
        repeats = all(digest_of(asker.answers(programs)) == digest for _ in range(tries))
    examination = comparison.judged(
        examination, by_chance=not repeats and (is_suspect or not record.digest)
    )
    examination = replace(examination, changed=tuple(case.program for _, case in changed))
    if record.digest is None or not terms.explains or not changed:
        return examination
    return replace(examination, repeats=repeats, movement=movement_of(changed, asker.backend))


class _Comparison:
    """Of a place whose digest is not the lock's, case by case."""

    def __init__(
        self, record: Record, answers: Sequence[Answer], judge: Judge, terms: Terms
    ) -> None:
        self.record, self.answers, self.judge, self.terms = record, answers, judge, terms
        self.locked = recalled(record, answers) if record.digest else [Locked()] * len(answers)
        self.before = verdicts_heard(record, len(answers))
        self.differing = [
            index
            for index, (was, case) in enumerate(zip(self.locked, answers, strict=True))
            if case.reply is not UNSENT and not (was.mark and case.digest.startswith(was.mark))
        ]

    def changed(self) -> list[tuple[Locked, Answer]]:
        if not self.differing:  # a short mark can match by chance, and a digest cannot
            return [(Locked(), self.answers[0])]
        offered = (at for at in self.differing if self.before[at] is not Verdict.UNSUPPORTED)
        return [(self.locked[at], self.answers[at]) for at in offered]

    def judged(self, examination: Examination, *, by_chance: bool) -> Examination:
        """`by_chance` says that the backend never gave the same words twice."""
        record, terms = self.record, self.terms
        locked = record.failures or failures_recalled(record, self.locked, self.answers, self.judge)
        known = terms.known.including(dict.fromkeys(locked, ""))
        verdicts, sightings, seen = list(self.before), Sightings(), list[Sign]()
        unjudged, newly_offered = None, 0
        for index in self.differing:
            before = self.before[index]
            # A known failure covers the cases that had it. Only by chance may it reach others.
            covering = known if before.fails or by_chance else terms.known
            hearing = self._hearing(index, covering)
            verdicts[index] = after = hearing.judgement.verdict
            newly_offered += before is Verdict.UNSUPPORTED and after is not before
            seen += (sign for sign, _ in hearing.signs())
            if before is Verdict.UNSUPPORTED and not terms.judges_gains:
                continue
            if not (record.digest or record.failures) and before is after:
                continue  # such a lock of 0.2.0 says nothing of its failure but the verdict
            for sign, fault in hearing.signs():
                if covering.covering(sign) is None:
                    sightings.note(sign, hearing.about(fault))
            if not unjudged and _is_no_longer_judged(before, after, by_chance=by_chance):
                unjudged = hearing.program, hearing.judgement
        return replace(
            examination,
            verdicts=tuple(verdicts),
            failures=self._failures(str(examination.place), sightings, known),
            seen=pinned(seen),
            unjudged=unjudged,
            newly_offered=newly_offered,
        )

    def _hearing(self, index: int, known: Known) -> Hearing:
        hearing = self.judge.hearing(index, self.answers[index])
        if self.terms.elsewhere and any(known.covering(x) is None for x, _ in hearing.signs()):
            return replace(self.judge, profile=self.terms.elsewhere).hearing(
                index, self.answers[index]
            )
        return hearing

    def _failures(self, name: str, sightings: Sightings, known: Known) -> list[Failure]:
        examiner = Examiner(self.judge.backend, self.terms.elsewhere or self.terms.profile)
        failures = []
        for sighting in sorted(sightings.values(), key=lambda x: x.worst.symptom.gravity):
            has_spread = any(map(known.covering, sighting.signs))
            others = self.terms.known if has_spread else known
            effort = _EFFORT if sighting.first.hearing.reply else _EFFORT._replace(cases=0)
            failures.append(failure_from(name, sighting, examiner, others, effort))
        return failures


def _is_no_longer_judged(before: Verdict, after: Verdict, *, by_chance: bool) -> bool:
    if after is Verdict.UNSUPPORTED:
        return before is not after
    return after is Verdict.INCONCLUSIVE and (before.passes or before.fails) and not by_chance
