"""Makes a kernel's failing case small: shorter extents, and then simpler words."""

import time
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from gradlaw.fast.arrays import Array, to_array
from gradlaw.laws.search.examiner import Hearing
from gradlaw.laws.search.shrinker import Shrinker
from gradlaw.spec.errors import Refusal
from gradlaw.spec.program import Program
from gradlaw.spec.shapes import Signature
from gradlaw.spec.verdicts import Aspect, Judgement, Verdict
from gradlaw.testing.kernels.costs import size_of
from gradlaw.testing.kernels.examiner import KernelExaminer
from gradlaw.testing.kernels.extents import extents_of, strides_of
from gradlaw.testing.kernels.references import Declined, cotangent_name

_SHRINKS, _SECONDS, _MOST_SIMPLIFIED = 40, 8.0, 2**18


@dataclass
class _Shrinking:
    examiner: KernelExaminer
    best: Hearing
    whole: Program
    """The case of `best`, which may show only a sample of it."""
    deadline: float

    def tried(
        self, arrays: list[Array], old: Program, start: int = 0
    ) -> tuple[Program, Hearing] | None:
        """The hearing of these operands, if they fail in the same way, and not only in accuracy."""

        def cotangent(name: str, y: Signature) -> Array:
            before = to_array(old.inputs[name])
            pairs = zip(before.shape, y.shape, strict=False)
            part = np.asarray(
                before[tuple(slice(start, start + b) if a != b else slice(None) for a, b in pairs)]
            )
            return part if part.shape == y.shape else np.resize(before, y.shape)

        examiner, before = self.examiner, self.best.judgement.fault
        pairs = zip(examiner.runner.operands, arrays, strict=True)
        if time.monotonic() > self.deadline or not all(x.holds(a) for x, a in pairs):
            return None
        with suppress(Declined, Refusal, KeyError):
            program = examiner.program(arrays, cotangent)
            hearing = examiner.hear(program)
            after = hearing.judgement.fault
            if before and after and (before.name, before.aspect) == (after.name, after.aspect):
                is_only_inaccurate = (
                    after.aspect is Aspect.VALUE
                    and not replace(examiner, blurs=True).hear(program).judgement.fault
                )
                return None if is_only_inaccurate else (program, hearing)
        return None

    def hear(self, program: Program) -> Hearing:
        found = self.tried(self.examiner.arrays_of(program), program)
        return found[1] if found else Hearing(program, None, None, Judgement(Verdict.UNSUPPORTED))

    def shorten(self, name: str, stride: int) -> None:
        operands, arrays = self.examiner.runner.operands, self.examiner.arrays_of(self.whole)
        extents = extents_of([replace(x, example=a) for x, a in zip(operands, arrays, strict=True)])
        extent = extents[name]
        rungs = {2**k + step for k in range(extent.bit_length()) for step in (0, 1)}
        for length in sorted(
            n for n in {*rungs, extent - stride} if 0 < n < extent and n % stride == 0
        ):
            spare = extent - length
            for start in range(spare + 1) if spare <= 40 and length == 1 else (0, spare):
                pairs = zip(operands, arrays, strict=True)
                parts = [x.cropped(a, name, start, {**extents, name: length}) for x, a in pairs]
                if found := self.tried(parts, self.whole, start):
                    self.whole, self.best = found
                    return


def shrunk(failing: Hearing, whole: Program, examiner: KernelExaminer) -> Hearing:
    """A measured fault needs its many elements. Captured constants stay."""
    fault, runner = failing.judgement.fault, examiner.runner
    if not fault or fault.aspect.is_measured or fault.aspect in (Aspect.CRASH, Aspect.SIGNATURE):
        return failing
    shrinking = _Shrinking(examiner, failing, whole, time.monotonic() + _SECONDS)
    strides = strides_of(runner.operands, examiner.formula.program)
    simplified = [x.name for x in runner.operands if x.varies]
    simplified += [name for name in whole.inputs if name.startswith(cotangent_name(""))]
    for _ in range(2):
        for name in extents_of(runner.operands) if not runner.compiles else ():
            shrinking.shorten(name, strides.get(name, 1))
        if size_of(shrinking.whole) > _MOST_SIMPLIFIED:
            break
        shrinker = Shrinker(shrinking, shrinking.best, _SHRINKS, _SECONDS)
        for name in simplified:
            shrinker.simplify(name)
        shrinking.best, shrinking.whole = shrinker.best, shrinker.best.program
    return shrinking.best
