"""Makes a sighting fit to show: its smallest case, its worst, and a cause if one is found."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple, cast

from gradlaw.laws.search.causes import tested_cause
from gradlaw.laws.search.examiner import Examiner, Hearing
from gradlaw.laws.search.results import Failure
from gradlaw.laws.search.shrinker import Shrinker, kind, size_of
from gradlaw.laws.search.sightings import Focus, Seen, Sighting
from gradlaw.spec.cases import Case, Outputs, as_expectation
from gradlaw.spec.symptoms import Known, Sign, Symptom, are_alike
from gradlaw.spec.verdicts import Aspect, Evidence, Fault

_HUNG_AFTER_SECONDS = 1.0
_LARGEST_SHRUNK_BLINDLY = 1000


class Effort(NamedTuple):
    cases: int
    seconds: float


def failure_from(
    name: str, sighting: Sighting, examiner: Examiner, known: Known, effort: Effort
) -> Failure:
    symptom, hearing = sighting.smallest
    aspect, threshold, cause, remark = cast("Aspect", kind(hearing)), None, "", ""
    is_placed = not any(sign.suspects for sign in sighting.signs)

    def is_wanted(sign: Sign) -> bool:
        if is_placed and not sign.suspects and sign.symptom[:3] != symptom[:3]:
            return False  # another step's fault is another finding
        return are_alike(sign.symptom.kind, symptom.kind) and known.is_new(sign)

    focus = Focus(examiner, is_wanted, aspect)
    if aspect is Aspect.HANG:
        hearing = _shrunk_hang(focus, hearing, effort)
    elif aspect.is_measured:  # a smaller case would hold too few errors to tell
        remark = "It does so on a second draw of values too, so this is no chance."
    elif aspect is not Aspect.CLAIM and _passes_again(focus, hearing):
        remark = "The same case passed when it was sent again, as under a race."
    elif aspect is not Aspect.CLAIM:
        shrinker = Shrinker(focus, hearing, *effort)
        hearing, threshold = shrinker.shrink(), shrinker.threshold()
        seen = [hearing, sighting.first.hearing, sighting.worst.hearing]
        cause = _by_a_negative_axis(focus, hearing) or tested_cause(seen, examiner.profile)
    failure = shown(name, hearing, examiner)
    if failure.evidence is Evidence.WORDS and _is_built(sighting.smallest.hearing):
        failure = replace(failure, evidence=Evidence.CONSTRUCTION)
    if is_much_worse(sighting.worst.symptom, failure.symptom):
        worst = _cropped(sighting.worst, examiner, known, effort)
        failure = replace(failure, worst=shown(name, worst, examiner))
    signs = frozenset(sighting.signs)
    return replace(failure, cause=cause, remark=remark, threshold=threshold, signs=signs)


def worst_of(failures: Iterable[Failure], like: Failure) -> Failure:
    """In the format of `like`, unless another's harm is of a graver sort."""

    def gravity(failure: Failure) -> tuple[object, ...]:
        symptom = failure.at_worst.symptom
        return symptom.gravity[:3], symptom.dtype is not like.symptom.dtype, symptom.gravity

    return min(failures, key=gravity)


def is_much_worse(one: Symptom, other: Symptom) -> bool:
    return one.gravity < other._replace(size=2 * other.size).gravity


def _is_built(hearing: Hearing) -> bool:
    return hearing.judgement.evidence is Evidence.CONSTRUCTION


def shown(name: str, hearing: Hearing, examiner: Examiner) -> Failure:
    (sign, fault), *_ = hearing.signs()
    if fault.aspect is Aspect.CLAIM:
        claimed = Outputs({fault.name: fault.expected}) if fault.expected else None
        return Failure(Case(hearing.program, name, claimed), fault, sign.symptom)
    expected = as_expectation(hearing.expected or examiner.oracle.answer(hearing.program))
    case = Case(hearing.program, name, expected)
    return Failure(case, fault, sign.symptom, evidence=hearing.judgement.evidence)


def _cropped(worst: Seen, examiner: Examiner, known: Known, effort: Effort) -> Hearing:
    """As small as it can be while it is no less bad."""
    aspect = cast("Fault", worst.hearing.judgement.fault).aspect
    if aspect.is_measured:
        return worst.hearing

    def is_wanted(sign: Sign) -> bool:
        is_as_bad = sign.symptom.gravity <= worst.symptom.gravity
        return is_as_bad and sign.symptom.kind is worst.symptom.kind and known.is_new(sign)

    focus = Focus(examiner, is_wanted, aspect)
    return Shrinker(focus, worst.hearing, effort.cases // 2, effort.seconds / 4).shrink(
        keeps_words=True
    )


def _passes_again(focus: Focus, hearing: Hearing) -> bool:
    """Only a large case is asked, since a small one that fails now and then can still be shrunk."""
    is_large = size_of(hearing.program)[1] > _LARGEST_SHRUNK_BLINDLY
    return is_large and focus.hear(hearing.program).judgement.verdict.passes


def _by_a_negative_axis(focus: Focus, hearing: Hearing) -> str:
    resolved = hearing.program.resolved()
    if resolved == hearing.program.resolved(negative_axes=True):
        return ""
    passes = focus.hear(resolved).judgement.verdict.passes
    return "it passes with the axis counted from the front (see `negative_axes`)" * passes


def _shrunk_hang(focus: Focus, hearing: Hearing, effort: Effort) -> Hearing:
    """Shrinks under a short timeout, and then makes sure under the real one."""
    backend, timeout = focus.examiner.backend, focus.examiner.backend.timeout
    backend.timeout = min(timeout or _HUNG_AFTER_SECONDS, _HUNG_AFTER_SECONDS)
    try:
        smallest = Shrinker(focus, hearing, effort.cases, effort.seconds / 2).shrink()
    finally:
        backend.timeout = timeout
    if smallest is hearing:
        return hearing
    confirmed = focus.hear(smallest.program)
    return confirmed if kind(confirmed) is Aspect.HANG else hearing
