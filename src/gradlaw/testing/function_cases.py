"""Puts one case to a user's kernel, judges it against the formula's bounds, and shrinks it."""

import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from gradlaw.engine.interpreter import answer
from gradlaw.engine.tensor import loaded
from gradlaw.engine.tracer import capture, fresh
from gradlaw.fast.arrays import Array, to_array, to_words
from gradlaw.fast.kernels import FAST
from gradlaw.laws.bounds.enclosure import Enclosure
from gradlaw.laws.judge.formulas import kernel_bounds
from gradlaw.laws.judge.replies import misshapen
from gradlaw.laws.judge.rule import judgement_of, rule_on
from gradlaw.laws.search.examiner import Hearing
from gradlaw.laws.search.shrinker import Shrinker
from gradlaw.spec.cases import Outputs
from gradlaw.spec.errors import GradlawError, Refusal
from gradlaw.spec.profile import SPEC, Profile
from gradlaw.spec.program import Program
from gradlaw.spec.shapes import Signature
from gradlaw.spec.verdicts import Aspect, Fault, Judgement, Verdict
from gradlaw.spec.words import Words
from gradlaw.testing.function_inputs import Operands
from gradlaw.testing.libraries import Kernel, NoTensor

_SHRINKS, _SHRINK_SECONDS = 40, 10.0


class Formula(NamedTuple):
    function: Callable[..., Any]
    names: Sequence[str]
    """The operands'."""
    wanted: Sequence[int]
    """The operands whose gradients are checked."""

    def program(
        self, operands: Sequence[Words], cotangent: Callable[[Signature], Words]
    ) -> Program:
        """Its outputs are the result and then the gradients. Its last input is the cotangent."""
        forward = capture(self.function, [loaded(x, FAST) for x in operands])
        names, (y,) = list(forward.inputs), forward.outputs
        wanted = {f"grad {names[at]}": names[at] for at in self.wanted}
        g = fresh("g", forward.signatures.__contains__)
        return forward.with_gradients(y, g, cotangent(forward.signatures[y]), wanted)


@dataclass
class KernelExaminer:
    kernel: Kernel
    formula: Formula
    operands: Operands
    accumulator: str
    reading: Profile = SPEC
    strided: bool = False
    bounds: dict[str, Enclosure] = field(default_factory=dict)
    """Those of the last case that was judged."""

    def operands_of(self, program: Program) -> list[Words]:
        return list(program.inputs.values())[: len(self.formula.names)]

    def hear(self, program: Program) -> Hearing:
        operands, cotangent = self.operands_of(program), list(program.inputs.values())[-1]
        if not self.operands.holds(operands):
            return Hearing(program, None, None, Judgement(Verdict.UNSUPPORTED))
        try:
            given = self.kernel.run(operands, cotangent, self.formula.wanted, strided=self.strided)
        except Exception as error:
            if isinstance(error, GradlawError) and not isinstance(error, Refusal):
                raise
            return Hearing(program, None, None, _raised(error, strided=self.strided))
        values = dict(zip(program.outputs, (given.result, *given.gradients), strict=True))
        kept = zip(program.inputs, operands, given.operands, strict=False)
        rulings = (rule_on(*each, owes_payload=True, any_nan=()) for each in kept)
        if (judgement := judgement_of(rulings, Aspect.MUTATION)).fault:
            return Hearing(program, None, None, judgement)
        return self.judged(program, Outputs(values))

    def judged(self, program: Program, reply: Outputs) -> Hearing:
        if judgement := misshapen(program, reply.values):
            return Hearing(program, reply, None, judgement)
        self.bounds = kernel_bounds(program, self.reading, self.accumulator)
        expected = answer(program, FAST)
        rulings = (
            rule_on(name, expected.values[name], reply.values[name], allowed)
            for name, allowed in self.bounds.items()
        )
        return Hearing(program, reply, expected, judgement_of(rulings))


def _raised(error: Exception, *, strided: bool) -> Judgement:
    if strided:  # a kernel may insist on contiguous operands, but must not misread others
        return Judgement(Verdict.UNSUPPORTED)
    if isinstance(error, NoTensor):
        return Judgement(
            Verdict.ERROR, fault=Fault(Aspect.CRASH, f"The kernel is unusable: {error}.")
        )
    frame = traceback.extract_tb(error.__traceback__)[-1]
    said = (
        f"It raised {type(error).__name__} at {frame.filename}:{frame.lineno}: {str(error)[:500]}"
    )
    return Judgement(Verdict.ERROR, fault=Fault(Aspect.CRASH, said))


def _part(failing: Hearing, examiner: KernelExaminer, name: str, kept: slice) -> Hearing | None:
    """The case with only a part of one named extent, if that fails in the same output."""
    program, old = failing.program, to_array(list(failing.program.inputs.values())[-1])

    def cotangent(y: Signature) -> Words:
        index = (kept if a != b else slice(None) for a, b in zip(old.shape, y.shape, strict=False))
        part: Array = np.asarray(old[tuple(index)])
        return to_words(part if part.shape == y.shape else np.resize(old, y.shape))

    operands = examiner.operands.cropped(examiner.operands_of(program), name, kept)
    try:
        hearing = examiner.hear(examiner.formula.program(operands, cotangent))
    except Refusal:
        return None
    before, after = failing.judgement.fault, hearing.judgement.fault
    is_alike = before and after and (before.name, before.aspect) == (after.name, after.aspect)
    return hearing if is_alike else None


def _extent(failing: Hearing, examiner: KernelExaminer, name: str) -> int:
    pairs = zip(examiner.operands.shapes, examiner.operands_of(failing.program), strict=True)
    return next(x.shape[list(shape).index(name)] for shape, x in pairs if name in shape)


def _shortened(failing: Hearing, examiner: KernelExaminer, name: str) -> Hearing:
    extent = _extent(failing, examiner, name)
    rungs = {2**k + step for k in range(extent.bit_length()) for step in (0, 1)}
    for length in sorted(n for n in {*rungs, extent - 1} if 0 < n < extent):
        starts = range(extent - length + 1) if extent <= 8 else (0, extent - length)
        for start in starts:
            if shorter := _part(failing, examiner, name, slice(start, start + length)):
                return shorter
    return failing


def shrunk(failing: Hearing, examiner: KernelExaminer) -> Hearing:
    """Named extents get shorter, and then the words simpler. Captured constants stay."""
    names = list(failing.program.inputs)
    for _ in range(2):
        for name in examiner.operands.names:
            failing = _shortened(failing, examiner, name)
        shrinker = Shrinker(examiner, failing, _SHRINKS, _SHRINK_SECONDS / 2)
        for name in (*names[: len(examiner.formula.names)], names[-1]):
            shrinker.simplify(name)
        failing = shrinker.best
    return failing
