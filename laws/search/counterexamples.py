"""Checks one law for one op and format. This is the one place where Hypothesis is applied."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, cast

import hypothesis
from hypothesis import HealthCheck, Phase, Verbosity, strategies

from gradlaw.laws.generators.sources import FixedSource, HypothesisSource, Source, stream
from gradlaw.laws.search.causes import likely_cause
from gradlaw.laws.search.examiner import Examiner, Hearing
from gradlaw.laws.search.law import Law, Pins
from gradlaw.laws.search.pace import TOO_SLOW, Pace
from gradlaw.laws.search.results import Failure, Result
from gradlaw.laws.search.shrinker import Shrinker, kind, size_of
from gradlaw.laws.search.trial import Excused, Failed, Pin, Setting, Suspected, Tally, Trial
from gradlaw.spec.cases import Case, Outputs, as_expectation
from gradlaw.spec.errors import TooLarge
from gradlaw.spec.limits import Limits, limited
from gradlaw.spec.program import Program
from gradlaw.spec.verdicts import Aspect, Evidence, Fault, Verdict

_SHRINK_SECONDS = 20.0
_HUNG_AFTER_SECONDS = 1.0
_MYTH_EXAMPLES = 500
_LARGEST_SHRUNK_BLINDLY = 1000


Test = Callable[..., None]


class _StopSearching(BaseException):
    """Leaves Hypothesis at once. It would catch an ordinary exception, and shrink that."""


class _Found(NamedTuple):
    first: Hearing
    smallest: Hearing
    keeps_words: bool = False


def check_law(law: Law, setting: Setting) -> Result:
    tally = Tally()
    worst = _try_pins(law, law.surveys, setting, tally)
    found = worst._replace(keeps_words=True) if worst else _search(law, setting, tally)
    found = found or _try_pins(law, law.pins, setting, tally)
    result = Result(law.name, setting.op, setting.dtype, tally)
    name = f"{law.name}, {setting.op}, {setting.dtype}"
    if law.is_myth and found and kind(found.smallest) is Aspect.CLAIM:
        return replace(
            result, refutation=Case(found.smallest.program, name, found.smallest.expected)
        )
    if found:
        return replace(result, failure=_failure(name, found, setting))
    if law.is_myth:
        fault = Fault(Aspect.CLAIM, "The search found no counterexample, and there should be one.")
        return replace(result, failure=Failure(Case(Program({}, (), ()), name), fault))
    return result


def _attempt(law: Law, setting: Setting, source: Source, tally: Tally, pin: Pin) -> Trial:
    trial = Trial(setting, source, tally, pin)
    try:
        with suppress(Excused):
            law.body(trial)
    except TooLarge:
        tally.count(Verdict.INCONCLUSIVE, "the case is past the limits that were set")
    return trial


def _confirmed(
    attempt: Callable[[Source], Trial], key: tuple[object, ...], tally: Tally
) -> Trial | None:
    """A suspicion stands only if fresh values raise the same one (clause `accuracy.rate`)."""
    try:
        return attempt(FixedSource(*key))
    except Suspected as first:
        try:
            trial = attempt(FixedSource(*key, "again"))
        except Suspected as second:
            if kind(first.hearing) is kind(second.hearing):
                tally.count(Verdict.VIOLATION)
                raise
            trial = None
    tally.count(Verdict.INCONCLUSIVE, "a measured error that did not repeat on fresh values")
    return trial


def _try_pins(law: Law, pins_of: Pins, setting: Setting, tally: Tally) -> _Found | None:
    pace, seed = Pace(setting.examiner.backend), () if law.effort else (setting.seed,)
    with limited(Limits()):
        pins = list(pins_of(setting))
    for index, pin in enumerate(pins):
        if not pace.allows(pin.call):
            tally.count(Verdict.INCONCLUSIVE, TOO_SLOW)
            continue
        attempt = partial(_attempt, law, setting, tally=tally, pin=pin)
        try:
            trial = _confirmed(attempt, (law.name, setting.op, index, *seed), tally)
        except Failed as failed:
            return _Found(failed.hearing, failed.hearing)
        if pin.call and trial and trial.heard:
            pace.note(pin.call, trial.heard.program, trial.heard.seconds)
        if tally.verdicts[Verdict.UNSUPPORTED] == tally.verdicts.total() >= 8:
            break
    return None


def seeded(key: object, examples: int, **more: Any) -> Callable[[Test], Test]:
    """Hypothesis's settings, under which one key gives the same examples in every run."""
    settings = hypothesis.settings(
        max_examples=examples,
        database=None,
        deadline=None,
        derandomize=False,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
        **more,
    )
    return lambda test: hypothesis.seed(int.from_bytes(stream(key, 8)))(settings(test))


def _search(law: Law, setting: Setting, tally: Tally) -> _Found | None:
    examples = _MYTH_EXAMPLES if law.is_myth else round(setting.budget.examples * law.effort)
    if not examples:
        return None
    failures: list[Hearing] = []
    shrinks_left, deadline = setting.budget.shrinks // 3, float("inf")

    @strategies.composite
    def attempts(draw: strategies.DrawFn) -> bool:
        nonlocal shrinks_left, deadline
        if failures:
            shrinks_left -= 1
            # Restarting a backend is slow, so Hypothesis is not let loose on a crash or a hang.
            crashed = failures[0].judgement.verdict is Verdict.ERROR
            if crashed or shrinks_left < 0 or time.monotonic() > deadline:
                raise _StopSearching
        try:
            _attempt(law, setting, HypothesisSource(draw), Tally() if failures else tally, Pin())
        except Failed as failed:
            if not failures:
                deadline = time.monotonic() + _SHRINK_SECONDS
            if not failures or kind(failed.hearing) is kind(failures[0]):
                failures.append(failed.hearing)
                return False
        return True

    key = (setting.seed, law.name, setting.op, setting.dtype)

    @seeded(key, examples, phases=(Phase.generate, Phase.shrink), verbosity=Verbosity.quiet)
    @hypothesis.given(attempts())
    def holds(passed: bool) -> None:
        if not passed:
            raise _Refuted

    # A backend that fails only now and then makes Hypothesis complain, but it has still failed.
    with suppress(_StopSearching, _Refuted, hypothesis.errors.Flaky):
        holds()
    if not failures:
        return None
    return _Found(failures[0], min(reversed(failures), key=lambda h: size_of(h.program)))


class _Refuted(Exception):
    pass


def _failure(name: str, found: _Found, setting: Setting) -> Failure:
    examiner, hearing, threshold = setting.examiner, found.smallest, None
    aspect, cause = cast("Aspect", kind(hearing)), ""
    if aspect is Aspect.HANG:
        hearing = _shrunk_hang(examiner, hearing, setting.budget.shrinks)
    elif aspect.is_measured:  # a smaller case would hold too few errors to tell
        cause = "it does so on a second draw of values too, so this is no chance"
    elif aspect is not Aspect.CLAIM and _passes_again(examiner, hearing):
        cause = "the same case passed when it was sent again, as under a race"
    elif aspect is not Aspect.CLAIM:
        is_known = (
            Failure(Case(hearing.program), cast("Fault", hearing.judgement.fault)).symptom
            in setting.shrunk
        )
        cases = setting.budget.shrinks // (8 if is_known else 1)
        shrinker = Shrinker(examiner, hearing, cases, _SHRINK_SECONDS)
        hearing, threshold = shrinker.shrink(keeps_words=found.keeps_words), shrinker.threshold()
        cause = _by_a_negative_axis(examiner, hearing)
        cause = cause or likely_cause([hearing, found.first], examiner.profile)
    fault, evidence = hearing.judgement.fault, hearing.judgement.evidence
    assert fault is not None
    if evidence is Evidence.WORDS and found.first.judgement.evidence is Evidence.CONSTRUCTION:
        evidence = Evidence.CONSTRUCTION
    if fault.aspect is Aspect.CLAIM:
        claimed = Outputs({fault.name: fault.expected}) if fault.expected else None
        return Failure(Case(hearing.program, name, claimed), fault)
    expected = as_expectation(hearing.expected or examiner.oracle.answer(hearing.program))
    return Failure(Case(hearing.program, name, expected), fault, cause, threshold, evidence)


def _passes_again(examiner: Examiner, hearing: Hearing) -> bool:
    """Only a large case is asked, since a small one that fails now and then can still be shrunk."""
    is_large = size_of(hearing.program)[1] > _LARGEST_SHRUNK_BLINDLY
    return is_large and examiner.hear(hearing.program).judgement.verdict.passes


def _by_a_negative_axis(examiner: Examiner, hearing: Hearing) -> str:
    resolved = hearing.program.resolved()
    if resolved == hearing.program.resolved(negative_axes=True):
        return ""
    passes = examiner.hear(resolved).judgement.verdict.passes
    return "it passes with the axis counted from the front (see `negative_axes`)" * passes


def _shrunk_hang(examiner: Examiner, hearing: Hearing, cases: int) -> Hearing:
    """Shrinks under a short timeout, and then makes sure under the real one."""
    backend, timeout = examiner.backend, examiner.backend.timeout
    backend.timeout = min(timeout or _HUNG_AFTER_SECONDS, _HUNG_AFTER_SECONDS)
    try:
        smallest = Shrinker(examiner, hearing, cases, _SHRINK_SECONDS / 2).shrink()
    finally:
        backend.timeout = timeout
    if smallest is hearing:
        return hearing
    confirmed = examiner.hear(smallest.program)
    return confirmed if kind(confirmed) is Aspect.HANG else hearing
