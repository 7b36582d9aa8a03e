"""What a case that has failed comes to: a violation, or a freedom that a correct kernel has."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from math import isfinite

import numpy as np

from gradlaw.engine.interpreter import answer
from gradlaw.fast.kernels import FAST
from gradlaw.laws.bounds.enclosure import numbers_of
from gradlaw.laws.judge.accuracy import Measure
from gradlaw.laws.search.examiner import Hearing
from gradlaw.spec.cases import Outputs
from gradlaw.spec.profile import Profile
from gradlaw.spec.program import Program
from gradlaw.spec.verdicts import Aspect, Fault, Judgement, Verdict, violation
from gradlaw.spec.words import Words
from gradlaw.testing.kernels import families
from gradlaw.testing.kernels.costs import size_of
from gradlaw.testing.kernels.devices import may_use_tf32, shows_tf32, switches_of
from gradlaw.testing.kernels.examiner import MOST_JUDGED_WHOLE, KernelExaminer
from gradlaw.testing.kernels.libraries import LIBRARIES, runner_class
from gradlaw.testing.kernels.parts import only
from gradlaw.testing.kernels.report import Tally
from gradlaw.testing.kernels.runners import Manner

_OF_NUMBERS = (Aspect.VALUE, Aspect.NOISY)
_OF_WORDS = (Aspect.VALUE, Aspect.SPECIAL)
_PLAIN = (families.ORDINARY, families.LIKE_THE_EXAMPLE)
_MOST_KEPT = 64


def _verdict(examiner: KernelExaminer, case: Hearing, measure: Measure) -> Verdict:
    assert isinstance(case.reply, Outputs)
    return examiner.judged(case.program, case.reply.values, measure).judgement.verdict


def _shows_tf32(case: Hearing) -> bool | None:
    assert isinstance(case.reply, Outputs)
    is_affordable = size_of(case.program) <= 16 * MOST_JUDGED_WHOLE
    return shows_tf32(case.program, case.reply.values) if is_affordable else None


def _overflows(program: Program, results: Sequence[str]) -> bool:
    """Whether a result does, which a backward pass may read."""

    def are_finite(tensors: Iterable[Words]) -> bool:
        return all(np.isfinite(numbers_of(x)).all() for x in tensors)

    forward = only(program, results)
    return are_finite(forward.inputs.values()) and not are_finite(
        answer(forward, FAST).values.values()
    )


def _is_nearer(fault: Fault, plain: Words) -> bool:
    """Whether the wrong element is far nearer to the reference's own than to ours."""
    assert fault.actual and fault.expected
    given, own, ours = (
        float(numbers_of(x).flat[fault.position]) for x in (fault.actual, plain, fault.expected)
    )
    if not isfinite(given + own + ours):
        return repr(given) == repr(own)
    return 16 * abs(given - own) <= abs(given - ours)


@dataclass
class Appeals:
    examiner: KernelExaminer
    tally: Tally
    _with_ties: list[Hearing] = field(default_factory=list)
    _plain: list[Hearing] = field(default_factory=list)
    """Cases that can tell whether TF32 is used."""
    _by_tf32: tuple[Hearing, Hearing, Profile] | None = None
    """The first failure that TF32 would explain, its whole case, and the profile before it."""

    def note(self, whole: Hearing, family: families.Family) -> None:
        """Of a case that was let pass."""
        if family in (families.TIES, families.ZEROS):
            self._with_ties.append(whole)
        if family in _PLAIN and len(self._plain) < _MOST_KEPT and may_use_tf32(whole.program):
            self._plain.append(whole)

    def settled(
        self,
        failing: Hearing,
        whole: Hearing,
        family: families.Family,
        measure: Measure,
        drawn_again: Callable[[], Program],
    ) -> Hearing:
        examiner, faults = self.examiner, failing.judgement.faults
        passed = failing._replace(judgement=Judgement(Verdict.ALLOWED))
        if self._has_other_ties(whole, measure):
            return passed
        if faults[0].aspect.is_measured:
            again = examiner.hear(drawn_again(), measure).judgement.faults
            repeated = {(x.name, x.aspect) for x in again}
            is_outside = any(not aspect.is_measured for _, aspect in repeated)
            faults = tuple(x for x in faults if is_outside or (x.name, x.aspect) in repeated)
            if not faults:
                return passed
            failing = failing._replace(judgement=violation(*faults))
        is_backward = all(x.name not in examiner.formula.program.outputs for x in faults)
        if is_backward and _overflows(whole.program, examiner.formula.differentiable):
            return failing._replace(judgement=Judgement(Verdict.INCONCLUSIVE))
        if is_backward and examiner.runner.sums_narrowly:
            narrow = replace(examiner, accumulator="narrow")
            if not _verdict(narrow, whole, measure).fails:
                self.tally.note_narrow_sums(failing)
                return passed
        if family in _PLAIN and self._may_be_tf32(failing, whole, measure):
            return passed
        if all(x.aspect in _OF_NUMBERS for x in faults):
            blurred = _verdict(replace(examiner, blurs=True), whole, measure)
            if blurred.passes or not (blurred.fails or family in families.BENIGN):
                if not self._is_as_its_reference(failing, whole):
                    self.tally.note_loss(failing, family.name)
                return passed
        if family not in _PLAIN and self._may_be_tf32(failing, whole, measure):
            return passed
        if self._is_as_its_reference(failing, whole):
            return failing._replace(judgement=Judgement(Verdict.INCONCLUSIVE))
        return failing

    def _is_as_its_reference(self, failing: Hearing, whole: Hearing) -> bool:
        """Where the reference's own library gives much the same, our formula is what differs."""
        reference, runner = self.examiner.reference, self.examiner.runner
        program, faults = whole.program, failing.judgement.faults
        is_known = reference.library in LIBRARIES and failing.program is program
        if not is_known or any(x.aspect not in _OF_WORDS for x in faults):
            return False
        own = runner_class(reference.library)(
            reference.function, runner.arguments, runner.operands, inplace=runner.inplace
        )
        reply = replace(self.examiner, runner=own, manner=Manner()).asked(program).reply
        return isinstance(reply, Outputs) and all(
            _is_nearer(x, reply.values[x.name]) for x in faults
        )

    def _has_other_ties(self, whole: Hearing, measure: Measure) -> bool:
        """A tie may go any one way, but always that."""
        for ties in self.examiner.readings(whole.program):
            other = replace(self.examiner, ties=ties)
            earlier = (_verdict(other, x, Measure.NOTHING).fails for x in self._with_ties)
            if not (_verdict(other, whole, measure).fails or any(earlier)):
                self.examiner.ties = ties
                self._with_ties.append(whole)
                return True
        return False

    def _may_be_tf32(self, failing: Hearing, whole: Hearing, measure: Measure) -> bool:
        examiner = self.examiner
        if self._by_tf32 or examiner.has_a_profile or not may_use_tf32(whole.program):
            return False
        lenient = replace(examiner, device=examiner.device.with_tf32())
        if _verdict(lenient, whole, measure).fails:
            return False
        self._by_tf32, examiner.device = (failing, whole, examiner.device), lenient.device
        return True

    def unexcused(self) -> tuple[Hearing, Hearing, str] | None:
        """At the end: a failure that TF32 was to explain, unless a switch or every size has it."""
        if not self._by_tf32:
            return None
        failing, whole, strict = self._by_tf32
        runner = self.examiner.runner
        declared, switches = switches_of(runner.library, runner.device)
        is_declared = not whole.program.ops.isdisjoint(declared)
        shown = {} if is_declared else {_shows_tf32(x): x for x in self._plain}
        if is_declared or (True in shown and False not in shown):
            how = "as its switch allows" if is_declared else "at every size"
            self.tally.note_tf32(failing, f"{how} ({switches})" if switches else how)
            return None
        self.examiner.device, cause = strict, ""
        if True in shown:
            inputs = shown[False].program.inputs
            sizes = ", ".join(f"{x.name}{list(inputs[x.name].shape)}" for x in runner.operands)
            cause = (
                f"TF32 at some sizes, and not at {sizes}. If that is meant, profile= declares it"
            )
        return failing, whole, cause
