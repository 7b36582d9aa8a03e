"""The failures that one law has met. A law goes on after one, so that none hides another."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from gradlaw.laws.search.examiner import Examiner, Hearing
from gradlaw.laws.search.shrinker import size_of
from gradlaw.spec.program import Program
from gradlaw.spec.symptoms import MEASURED, NUMERIC, SLIGHT, Kind, Sign, Symptom
from gradlaw.spec.verdicts import Aspect, Fault, Judgement, Verdict


class Seen(NamedTuple):
    symptom: Symptom
    hearing: Hearing


def family_of(symptom: Symptom) -> object:
    """The same for the symptoms of one step whose kinds are alike."""
    return *symptom[:3], Kind.VALUE if symptom.kind in NUMERIC else symptom.kind


def _plainness(seen: Seen) -> tuple[object, ...]:
    kind = seen.symptom.kind
    if kind in MEASURED:  # these are not shrunk, and a gain says more than noise
        return False, 1 + MEASURED.index(kind)
    return kind in SLIGHT, 0, size_of(seen.hearing.program)


@dataclass
class Sighting:
    """One family of failures."""

    first: Seen
    smallest: Seen
    worst: Seen
    signs: set[Sign] = field(default_factory=set)


class Sightings(dict[object, Sighting]):
    def note(self, sign: Sign, hearing: Hearing) -> None:
        seen = Seen(sign.symptom, hearing)
        sighting = self.setdefault(family_of(sign.symptom), Sighting(seen, seen, seen))
        # A claim is shrunk by Hypothesis, whose latest case is its simplest.
        rivals = [sighting.smallest, seen][:: -1 if sign.symptom.kind is Kind.CLAIM else 1]
        sighting.smallest = min(rivals, key=_plainness)
        sighting.worst = min(sighting.worst, seen, key=lambda x: x.symptom.gravity)
        sighting.signs.add(sign)


@dataclass(frozen=True)
class Focus:
    """Hears only the wanted faults, so that shrinking cannot stray to a known one."""

    examiner: Examiner
    is_wanted: Callable[[Sign], bool]
    aspect: Aspect

    def hear(self, program: Program) -> Hearing:
        hearing = self.examiner.hear(program)
        if wanted := [fault for sign, fault in hearing.signs() if self.is_wanted(sign)]:
            return hearing.about(min(wanted, key=self._preference))
        if hearing.judgement.fault:
            return hearing._replace(judgement=Judgement(Verdict.INCONCLUSIVE, "another failure"))
        return hearing

    def _preference(self, fault: Fault) -> tuple[bool, bool]:
        return fault.aspect is not Aspect.VALUE, fault.aspect is not self.aspect
