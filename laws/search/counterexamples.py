"""Checks one law for one op and format. This is the one place where Hypothesis is applied."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import hypothesis
from hypothesis import HealthCheck, Phase, Verbosity, strategies

from gradlaw.laws.generators.sources import FixedSource, HypothesisSource, Source, stream
from gradlaw.laws.search.examiner import Hearing
from gradlaw.laws.search.failures import Effort, failure_from
from gradlaw.laws.search.law import Law
from gradlaw.laws.search.pace import TOO_SLOW, Pace
from gradlaw.laws.search.results import Failure, Result
from gradlaw.laws.search.setting import Pin, Setting
from gradlaw.laws.search.shrinker import kind
from gradlaw.laws.search.sightings import Sighting, Sightings, family_of
from gradlaw.laws.search.tally import Tally
from gradlaw.laws.search.trial import Excused, Failed, Suspected, Trial
from gradlaw.spec.cases import Case
from gradlaw.spec.errors import TooLarge
from gradlaw.spec.limits import Limits, limited
from gradlaw.spec.program import Program
from gradlaw.spec.symptoms import FORWARD, Kind, Symptom
from gradlaw.spec.verdicts import Aspect, Fault, Verdict
from gradlaw.workers.turns import GAVE_UP

_SHRINK_SECONDS = 20.0
_MYTH_EXAMPLES = 500
# Each costs a restart, and the law has failed already. An accepted crash is not counted.
_MOST_NEW_CRASHES = 3


Test = Callable[..., None]


class _StopSearching(BaseException):
    """Leaves Hypothesis at once. It would catch an ordinary exception, and shrink that."""


class _Search:
    """One law's cases, and the failures among them."""

    def __init__(self, law: Law, setting: Setting) -> None:
        self.law, self.setting = law, setting
        self.tally, self.sightings = Tally(), Sightings()
        self.is_refuted = False

    @property
    def is_over(self) -> bool:
        is_enough = self.is_refuted or (self.setting.fail_fast and self.sightings)
        return bool(is_enough) or self.tally.hangs >= self.setting.hangs_left

    def note(self, hearing: Hearing) -> None:
        self.is_refuted |= kind(hearing) is Aspect.CLAIM
        for sign, fault in hearing.signs():
            self.sightings.note(sign, hearing.about(fault))

    def try_pins(self) -> None:
        law, setting, tally = self.law, self.setting, self.tally
        pace, seed = Pace(setting.examiner.backend), () if law.effort else (setting.seed,)
        with limited(Limits()):
            pins = [] if self.is_over else list(law.pins(setting))
        crashes_in_a_row = 0
        for index, pin in enumerate(pins):
            if not pace.allows(pin.call):
                tally.count(Verdict.INCONCLUSIVE, TOO_SLOW)
                continue
            attempt = partial(_attempt, law, setting, tally=tally, pin=pin)
            try:
                trial = _confirmed(attempt, (law.name, setting.op, index, *seed), tally)
                crashes_in_a_row = 0
            except Failed as failed:
                self.note(failed.hearing)
                trial = None
                crashes_in_a_row = (crashes_in_a_row + 1) * (kind(failed.hearing) is Aspect.CRASH)
            if pin.call and trial and trial.heard:
                pace.note(pin.call, trial.heard.program, trial.heard.seconds)
            is_declined = tally.verdicts[Verdict.UNSUPPORTED] == tally.verdicts.total() >= 8
            if self.is_over or is_declined or crashes_in_a_row >= _MOST_NEW_CRASHES:
                break

    def draw_examples(self) -> None:
        """Hypothesis shrinks the failure that ends the search. The others it takes for passes."""
        law, setting = self.law, self.setting
        examples = _MYTH_EXAMPLES if law.is_myth else round(setting.budget.examples * law.effort)
        if not examples:
            return
        last: Aspect | None = None
        crashes, shrinks_left, deadline = 0, setting.budget.shrinks // 3, float("inf")

        @strategies.composite
        def attempts(draw: strategies.DrawFn) -> bool:
            nonlocal last, crashes, shrinks_left, deadline
            shrinks_left -= last is not None
            is_spent = last and (shrinks_left < 0 or time.monotonic() > deadline)
            # Restarting a backend is slow, so Hypothesis is not let loose on a crash or a hang.
            if is_spent or crashes >= _MOST_NEW_CRASHES or (self.is_over and not last):
                raise _StopSearching
            try:
                tally = Tally() if last else self.tally
                _attempt(law, setting, HypothesisSource(draw), tally, Pin())
            except Failed as failed:
                if last and kind(failed.hearing) is not last:
                    return True
                self.note(failed.hearing)
                crashes += kind(failed.hearing) is Aspect.CRASH
                if not last and self.is_over and failed.hearing.reply:
                    last, deadline = kind(failed.hearing), time.monotonic() + _SHRINK_SECONDS
                return not last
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


def check_law(law: Law, setting: Setting) -> Result:
    search, started = _Search(law, setting), time.monotonic()
    search.draw_examples()
    search.try_pins()
    tally, name = search.tally, f"{law.name}, {setting.op}, {setting.dtype}"
    if tally.hangs >= setting.hangs_left:
        tally.count(Verdict.INCONCLUSIVE, GAVE_UP)
    sightings, refutation = list(search.sightings.values()), None
    if law.is_myth and search.is_refuted:
        refuting = next(x for x in sightings if x.first.symptom.kind is Kind.CLAIM)
        sightings.remove(refuting)
        refutation = Case(
            refuting.smallest.hearing.program, name, refuting.smallest.hearing.expected
        )
    sightings.sort(key=lambda x: x.worst.symptom.gravity)
    failures = [
        failure_from(name, x, setting.examiner, setting.known, _effort(x, setting))
        for x in sightings
    ]
    if law.is_myth and not (failures or refutation or tally.known):
        fault = Fault(Aspect.CLAIM, "The search found no counterexample, and there should be one.")
        symptom = Symptom(setting.op, setting.dtype, FORWARD, Kind.CLAIM)
        failures = [Failure(Case(Program({}, (), ()), name), fault, symptom)]
    seconds = time.monotonic() - started
    return Result(law.name, setting.op, setting.dtype, tally, failures, refutation, seconds=seconds)


def _effort(sighting: Sighting, setting: Setting) -> Effort:
    """Little, where another law has shown the same on a small case."""
    is_shown = family_of(sighting.smallest.symptom) in setting.shrunk
    cases = setting.budget.shrinks // (8 if is_shown else 1)
    is_crash = kind(sighting.smallest.hearing) is Aspect.CRASH  # each try may cost a restart
    return Effort(cases, min(_SHRINK_SECONDS, cases / 2) if is_crash else _SHRINK_SECONDS)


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
                raise first from None
            trial = None
    tally.count(Verdict.INCONCLUSIVE, "a measured error that did not repeat on fresh values")
    return trial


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


class _Refuted(Exception):
    pass
