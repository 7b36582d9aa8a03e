"""Puts one place's cases to a backend again, and compares the answers with the lock's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from gradlaw.backends.base import Backend
from gradlaw.files.corpus import Corpus, Place, digest_of_inputs, programs_of
from gradlaw.files.locks import Record
from gradlaw.gate.answers import answers_from, digest_of, hung
from gradlaw.gate.movements import Movement, movement_of
from gradlaw.gate.records import Locked, recalled
from gradlaw.laws.search.examiner import Examiner, Hearing
from gradlaw.laws.search.shrinker import Shrinker
from gradlaw.spec.errors import BadRequest
from gradlaw.spec.profile import Profile
from gradlaw.spec.program import Program
from gradlaw.spec.verdicts import Verdict, gravest
from gradlaw.workers.tasks import Bench

_SHRINKS, _SHRINK_SECONDS = 80, 3.0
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
    broken: Hearing | None = None
    """A case that the lock has as sound, and that now fails or is no longer offered."""
    newly_offered: int = 0
    hung: bool = False

    @property
    def verdict(self) -> Verdict:
        return gravest(self.verdicts or [self.locked.verdict])

    @property
    def is_mended(self) -> bool:
        return self.locked.verdict.fails and self.verdict.passes

    @property
    def is_unjudged(self) -> bool:
        """Whether it was judged when it was locked, and is not now."""
        before, after = self.locked.verdict, self.verdict
        return (before.passes or before.fails) and not (after.passes or after.fails)


@dataclass(frozen=True)
class Terms:
    """What every place is examined under."""

    profile: Profile
    corpus: Corpus
    explains: bool = True
    """Whether to find out how the words moved."""
    elsewhere: Profile | None = None
    """On mixed machines: under this, a case that was sound and is not now gets a second hearing."""


def examine(
    records: Sequence[tuple[Place, Record]], terms: Terms, is_suspect: bool, bench: Bench
) -> Iterator[Examination]:
    """`is_suspect` says that some place of the same op did not repeat when it was locked."""
    for place, record in records:
        examination = _examined(place, record, terms, is_suspect, bench.backend)
        yield examination
        if examination.hung:
            return


def _examined(
    place: Place, record: Record, terms: Terms, is_suspect: bool, backend: Backend
) -> Examination:
    programs = programs_of(cases := record.cases or terms.corpus.cases(place))
    if record.inputs and record.inputs != digest_of_inputs(cases, programs):
        raise BadRequest(
            f"the cases of {place} are not those that were locked, so nothing can be said of the"
            " backend: the lock or this copy of gradlaw is damaged"
        )
    answers = answers_from(backend, programs)
    digest = digest_of(answers)
    if digest == record.digest:  # the same words have the same verdicts, and need no judge
        return Examination(place, record)
    locked = recalled(record, answers) if record.digest else [Locked()] * len(answers)
    verdicts, changed, broken, newly_offered = [], [], None, 0
    for index, (was, case) in enumerate(zip(locked, answers, strict=True)):
        before = record.verdict_of(index)
        if was.mark and case.digest.startswith(was.mark):
            verdicts.append(before)
            continue
        hearing = case.judged(terms.profile)
        if terms.elsewhere and hearing.judgement.verdict.fails and not before.fails:
            hearing = case.judged(terms.elsewhere)
        verdicts.append(after := hearing.judgement.verdict)
        if before is Verdict.UNSUPPORTED:
            newly_offered += after is not before
            continue
        changed.append((was, case))
        if broken is None and _is_broken(before, after):
            broken = hearing
    if not changed and not newly_offered:  # a short mark can match by chance, and a digest cannot
        changed = [(Locked(), answers[0])]
    examination = Examination(
        place,
        record,
        tuple(verdicts),
        tuple(case.program for _, case in changed),
        broken=broken and _shrunk(broken, Examiner(backend, terms.elsewhere or terms.profile)),
        newly_offered=newly_offered,
        hung=hung(answers),
    )
    if record.digest is None or not terms.explains or not changed:
        return examination
    tries = 0 if Verdict.ERROR in verdicts else _RETRIES_OF_A_SUSPECT if is_suspect else 1
    repeats = all(digest_of(answers_from(backend, programs)) == digest for _ in range(tries))
    return replace(examination, repeats=repeats, movement=movement_of(changed))


def _is_broken(before: Verdict, after: Verdict) -> bool:
    return after is Verdict.UNSUPPORTED or (after.fails and after is not before)


def _shrunk(hearing: Hearing, examiner: Examiner) -> Hearing:
    if hearing.judgement.verdict is not Verdict.VIOLATION:
        return hearing
    return Shrinker(examiner, hearing, _SHRINKS, _SHRINK_SECONDS).shrink()
