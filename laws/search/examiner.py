"""Puts a program to a backend and to the oracle, and judges the reply."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from gradlaw.backends.base import Backend, BackendFailure, ask
from gradlaw.backends.builtin import Implementation
from gradlaw.fast.kernels import FAST
from gradlaw.laws.judge.replies import judge
from gradlaw.reference.loops import REFERENCE
from gradlaw.spec.cases import NotOffered, Reply
from gradlaw.spec.profile import Profile
from gradlaw.spec.program import Program
from gradlaw.spec.verdicts import Aspect, Fault, Judgement, Verdict


class Hearing(NamedTuple):
    program: Program
    reply: Reply | None
    """None if the backend crashed, hung or garbled it."""
    expected: Reply | None
    judgement: Judgement


def no_reply(program: Program, failure: BackendFailure) -> Hearing:
    message = failure.cause[:1].upper() + failure.cause[1:]
    fault = Fault(Aspect.HANG if failure.hung else Aspect.CRASH, message, stderr=failure.stderr)
    return Hearing(program, None, None, Judgement(Verdict.ERROR, fault=fault))


@dataclass(frozen=True)
class Examiner:
    backend: Backend
    profile: Profile

    @property
    def oracle(self) -> Backend:
        """`fast` speaks for the spec, except about itself."""
        is_fast = isinstance(self.backend, Implementation) and self.backend.kernels is not REFERENCE
        return _REFERENCE if is_fast else _FAST

    def hear(self, program: Program) -> Hearing:
        try:
            reply = ask(self.backend, program)
        except BackendFailure as failure:
            return no_reply(program, failure)
        expected = reply if isinstance(reply, NotOffered) else self.oracle.answer(program)
        return Hearing(program, reply, expected, judge(program, reply, expected, self.profile))

    def under(self, profile: Profile) -> "Examiner":
        return replace(self, profile=profile)


_FAST, _REFERENCE = Implementation(FAST), Implementation(REFERENCE)
