"""Checks one law for one op and format. This is the one place where Hypothesis is applied."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import hypothesis
from hypothesis import HealthCheck, Phase, Verbosity, strategies

from gradlaw.laws.generators.sources import FixedSource, HypothesisSource, Source, stream
from gradlaw.laws.search.causes import likely_cause
from gradlaw.laws.search.examiner import Examiner, Hearing
from gradlaw.laws.search.law import Law
from gradlaw.laws.search.pace import TOO_SLOW, Pace
from gradlaw.laws.search.results import Failure, Result
from gradlaw.laws.search.shrinker import Shrinker, kind, size_of
from gradlaw.laws.search.trial import Excused, Failed, Pin, Setting, Tally, Trial
from gradlaw.spec.cases import Case, Outputs, as_expectation
from gradlaw.spec.program import Program
from gradlaw.spec.verdicts import Aspect, Fault, Verdict

_SHRINK_SECONDS = 20.0
_HUNG_AFTER_SECONDS = 1.0
_MYTH_EXAMPLES = 500


Test = Callable[..., None]


class _StopSearching(BaseException):
    """Leaves Hypothesis at once. It would catch an ordinary exception, and shrink that."""


class _Found(NamedTuple):
    first: Hearing
    smallest: Hearing


def check_law(law: Law, setting: Setting) -> Result:
    tally = Tally()
    found = _search(law, setting, tally) or _try_pins(law, setting, tally)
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


def _attempt(law: Law, setting: Setting, source: Source, tally: Tally, pin: Pin) -> None:
    with suppress(Excused):
        law.body(Trial(setting, source, tally, pin))


def _try_pins(law: Law, setting: Setting, tally: Tally) -> _Found | None:
    pace = Pace(setting.examiner.backend)
    for index, pin in enumerate(law.pins(setting)):
        if not pace.allows(pin.call):
            tally.verdicts[Verdict.INCONCLUSIVE] += 1
            tally.reasons.setdefault(Verdict.INCONCLUSIVE, set()).add(TOO_SLOW)
            continue
        started = time.monotonic()
        try:
            _attempt(law, setting, FixedSource(law.name, setting.op, index), tally, pin)
        except Failed as failed:
            return _Found(failed.hearing, failed.hearing)
        pace.note(pin.call, time.monotonic() - started)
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
    if kind(hearing) is Aspect.HANG:
        hearing = _shrunk_hang(examiner, hearing, setting.budget.shrinks)
    elif kind(hearing) is not Aspect.CLAIM:
        shrinker = Shrinker(examiner, hearing, setting.budget.shrinks, _SHRINK_SECONDS)
        hearing, threshold = shrinker.shrink(), shrinker.threshold()
    fault = hearing.judgement.fault
    assert fault is not None
    if fault.aspect is Aspect.CLAIM:
        claimed = Outputs({fault.name: fault.expected}) if fault.expected else None
        return Failure(Case(hearing.program, name, claimed), fault)
    expected = hearing.expected or examiner.oracle.answer(hearing.program)
    cause = likely_cause([hearing, found.first], examiner.profile)
    return Failure(Case(hearing.program, name, as_expectation(expected)), fault, cause, threshold)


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
