"""A backend's answer beside ours, and the freedom or convention that explains a difference."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import takewhile

from gradlaw.backends.base import Backend, result_of
from gradlaw.laws.judge.distances import differing
from gradlaw.laws.search.examiner import Examiner, Hearing
from gradlaw.laws.search.probe import without_probing
from gradlaw.laws.search.replay import profile_for, run_case
from gradlaw.reports.faults import fault_lines
from gradlaw.spec.cases import Case, Refused, as_expectation
from gradlaw.spec.clauses import statement
from gradlaw.spec.conventions import CONVENTIONS
from gradlaw.spec.ops import DERIVATIVES
from gradlaw.spec.profile import EXACT, SPEC, Profile
from gradlaw.spec.program import Program
from gradlaw.spec.verdicts import Verdict
from gradlaw.spec.words import Words
from gradlaw.workers.tasks import Progress


@dataclass(frozen=True)
class Comparison:
    name: str
    hearing: Hearing
    left_out: str = ""
    """Why only the forward pass was compared."""

    @property
    def verdict(self) -> Verdict:
        return self.hearing.judgement.verdict

    @property
    def theirs(self) -> Mapping[str, Words]:
        """Its values that have the spec's format and shape."""
        reply, program = self.hearing.reply, self.hearing.program
        if reply is None or program.refusal():
            return {}
        return {name: x for name in program.outputs if (x := result_of(reply, program, name))}

    def differences(self, name: str, ours: Words) -> list[int]:
        theirs = self.theirs.get(name)
        return differing(ours, theirs).nonzero()[0].tolist() if theirs else []

    def conclusion(self) -> Iterator[str]:
        judgement, reply = self.hearing.judgement, self.hearing.reply
        if self.left_out:
            yield f"Only the forward pass is compared: {self.left_out}."
        if self.verdict is Verdict.EXACT:
            refusal = isinstance(reply, Refused) and f"it refuses too, with {reply.error}"
            yield f"exact: {refusal or 'every word is the same'}."
        elif self.verdict is Verdict.ALLOWED:
            ops = self.hearing.program.ops
            yield from (_allowance(reason, ops) for reason in judgement.reason.split(", "))
        elif judgement.fault:
            is_violation = self.verdict is Verdict.VIOLATION
            yield f"{self.verdict}" + ": no freedom or convention explains this." * is_violation
            yield from fault_lines(judgement.fault)
        else:
            yield f"{self.verdict}: {judgement.reason}."


def _allowance(reason: str, ops: set[str]) -> str:
    name, _, value = reason.partition(" = ")
    if name not in CONVENTIONS:
        return f"allowed: the spec leaves the {reason} free (clause verdict.freedoms)."
    convention = CONVENTIONS[name]
    place = ", ".join(sorted(ops.intersection(convention.ops)))
    meaning = statement(convention.clause)
    return (
        f"allowed: {f'in {place} ' * bool(place)}it has the convention {name} = {value}, where the"
        f" spec has {convention.values[0]}. That is {meaning[:1].lower()}{meaning[1:-1]}"
        f" (clause {convention.clause})."
    )


def compare(
    backend: Backend, program: Program, profile: Profile | None, progress: Progress
) -> Comparison:
    name = backend.greeting.name
    hearing = _heard(backend, program, profile, progress)
    forward = _forward_part(program)
    if hearing.judgement.verdict is Verdict.UNSUPPORTED and forward:
        second = _heard(backend, forward, profile, progress)
        if second.judgement.verdict is not Verdict.UNSUPPORTED:
            return Comparison(name, second, hearing.judgement.reason)
    return Comparison(name, hearing)


def _heard(
    backend: Backend, program: Program, profile: Profile | None, progress: Progress
) -> Hearing:
    """Probing takes seconds, so it waits until the spec's own conventions do not suffice."""
    examiner = Examiner(backend, profile or (EXACT if backend.is_ours else SPEC))
    case = Case(program, expect=as_expectation(examiner.oracle.answer(program)))
    hearing = run_case(examiner, case)
    if hearing.judgement.verdict is not Verdict.VIOLATION or without_probing(
        profile, is_ours=backend.is_ours
    ):
        return hearing
    return run_case(examiner.under(profile_for(backend, [case], profile, progress)), case)


def _forward_part(program: Program) -> Program | None:
    steps = tuple(takewhile(lambda step: step.op not in DERIVATIVES, program.steps))
    is_a_part = 0 < len(steps) < len(program.steps)
    return Program(program.inputs, steps, tuple(step.out for step in steps)) if is_a_part else None
