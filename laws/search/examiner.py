"""Puts a program to a backend and to the oracle, and judges the reply."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from gradlaw.backends.base import Backend, BackendFailure, reply_of
from gradlaw.backends.builtin import Implementation
from gradlaw.fast.kernels import FAST
from gradlaw.laws.judge.accuracy import Measure
from gradlaw.laws.judge.replies import judge
from gradlaw.laws.judge.signs import sign_of
from gradlaw.reference.loops import REFERENCE
from gradlaw.spec.cases import NotOffered, Outputs, Reply
from gradlaw.spec.profile import Profile
from gradlaw.spec.program import Program
from gradlaw.spec.symptoms import Sign
from gradlaw.spec.verdicts import Aspect, Evidence, Fault, Judgement, Verdict, violation

Oracle = Callable[[Program], Reply]


class Hearing(NamedTuple):
    program: Program
    reply: Reply | None
    """None if the backend crashed, hung or garbled it."""
    expected: Reply | None
    judgement: Judgement
    seconds: float = 0
    """The backend's own."""

    def signs(self) -> list[tuple[Sign, Fault]]:
        shown = self.reply.values if isinstance(self.reply, Outputs) else {}
        values = {**shown, **self.program.inputs}
        return [(sign_of(self.program, values, x), x) for x in self.judgement.faults]

    def about(self, fault: Fault) -> "Hearing":
        """As if nothing else were wrong."""
        if self.judgement.verdict is Verdict.ERROR:
            return self
        is_built = self.judgement.evidence is Evidence.CONSTRUCTION
        judgement = violation(fault)
        if is_built and judgement.evidence is Evidence.WORDS:
            judgement = replace(judgement, evidence=Evidence.CONSTRUCTION)
        return self._replace(judgement=judgement)


def heard(
    program: Program,
    reply: Reply | BackendFailure,
    oracle: Oracle,
    profile: Profile,
    measure: Measure = Measure.NOTHING,
) -> Hearing:
    if isinstance(reply, BackendFailure):
        message, aspect = reply.cause[:1].upper() + reply.cause[1:], Aspect.CRASH
        fault = Fault(Aspect.HANG if reply.hung else aspect, message, stderr=reply.stderr)
        return Hearing(program, None, None, Judgement(Verdict.ERROR, fault=fault))
    expected = reply if isinstance(reply, NotOffered) else oracle(program)
    return Hearing(program, reply, expected, judge(program, reply, expected, profile, measure))


@dataclass(frozen=True)
class Examiner:
    backend: Backend
    profile: Profile
    draws_its_cases: bool = False

    @property
    def oracle(self) -> Backend:
        """`fast` speaks for the spec, except about itself."""
        is_fast = isinstance(self.backend, Implementation) and self.backend.kernels is not REFERENCE
        return _REFERENCE if is_fast else _TRUSTING if self.draws_its_cases else _FAST

    def hear(self, program: Program, measure: Measure = Measure.NOTHING) -> Hearing:
        started = time.monotonic()
        reply = reply_of(self.backend, program)
        seconds = time.monotonic() - started
        hearing = heard(program, reply, self.oracle.answer, self.profile, measure)
        return hearing._replace(seconds=seconds)

    def under(self, profile: Profile) -> "Examiner":
        return replace(self, profile=profile)


_FAST, _REFERENCE = Implementation(FAST), Implementation(REFERENCE)
_TRUSTING = Implementation(FAST, wary=False)
