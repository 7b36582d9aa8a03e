"""One check of a kernel in one format: it draws each case, and decides what a failure means."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from math import prod
from typing import NoReturn

import numpy as np

from gradlaw.backends.excuses import is_out_of_memory
from gradlaw.fast.arrays import Array, rounded
from gradlaw.laws.judge.accuracy import Gains, Measure, gain_over_calls
from gradlaw.laws.search.examiner import Hearing
from gradlaw.reports.lines import several
from gradlaw.reports.terminal import warn
from gradlaw.spec.cases import Outputs
from gradlaw.spec.errors import BadRequest, Refusal
from gradlaw.spec.program import Program
from gradlaw.spec.shapes import Signature
from gradlaw.spec.verdicts import Aspect, Fault, Judgement, Verdict, violation
from gradlaw.testing.kernels import families
from gradlaw.testing.kernels.appeals import Appeals
from gradlaw.testing.kernels.costs import cost_of
from gradlaw.testing.kernels.examiner import KernelExaminer
from gradlaw.testing.kernels.extents import extents_of, loops_of, strides_of
from gradlaw.testing.kernels.plan import Draw, Effort, Plan
from gradlaw.testing.kernels.references import Declined
from gradlaw.testing.kernels.report import Tally, failure
from gradlaw.testing.kernels.runners import Manner, Untracked
from gradlaw.testing.kernels.shrinking import shrunk

_SECONDS_BETWEEN_NOTICES = 3
# An interpreted kernel may take minutes on thousands of rows.
_MOST_SECONDS_OF_A_CALL = 4


@dataclass
class Check:
    examiner: KernelExaminer
    effort: Effort
    title: str
    seed: int
    tally: Tally
    on_a_pass: list[tuple[Program, Manner]] | None = None
    """Where the cases that passed are collected, if anywhere."""
    _taken: set[object] = field(default_factory=set)
    _calls: int = 0
    _cost: int = 0
    """Of the latest case."""

    def __post_init__(self) -> None:
        self.dice = np.random.default_rng([abs(self.seed), self.seed < 0])
        self.appeals = Appeals(self.examiner, self.tally)
        self.operands = self.examiner.runner.operands
        self._started = self._noticed = time.monotonic()

    def run(self) -> None:
        __tracebackhide__ = True
        try:
            self._stages()
        except Declined as error:
            said = "the reference refuses values like the examples'; within= can state its domain"
            raise BadRequest(f"{said}: {error}") from None
        except Untracked as error:
            said = f"In one case {', '.join(error.args)} has no gradient, and in others it has."
            raise AssertionError(f"error      {self.title}, seed {self.seed}\n  {said}") from None

    def _stages(self) -> None:
        __tracebackhide__ = True
        example = extents_of(self.operands)
        strides = strides_of(self.operands, self.examiner.formula.program)
        loops = loops_of(self.examiner.reference, self.examiner.formula.program, strides)
        plan = Plan(self.examiner.runner, self.effort, example, strides, loops, self.takes)
        self._examples(Draw(example, families.LIKE_THE_EXAMPLE))
        small = plan.small()
        self.tally.note_bounds(self.examiner.bounds(self._drawn(Draw(small))))
        least = plan.least(small)
        self._stage(plan.values(small))
        self._stage(plan.layouts(small))
        for name in plan.names:
            self._lengths(plan.lengths(least, name), name, self.effort.cost // len(plan.names))
        self._stage(plan.at_real_lengths(least))
        self._gains(Draw(small))
        if unexcused := self.appeals.unexcused():
            failing, whole, cause = unexcused
            self.examiner.manner = Manner()
            self._fail(failing, whole.program, cause=cause)

    # Stages

    def _examples(self, draw: Draw) -> None:
        __tracebackhide__ = True
        arrays = [x.example for x in self.operands]
        self._taken.add(self._key(draw))
        try:
            self.takes(draw, arrays)
        except Untracked as untracked:
            self.examiner.untracked.update(untracked.args)
            if self.examiner.untracked >= set(self.examiner.formula.differentiable):
                said = "Its result has no gradient; gradients=False checks values alone."
                judgement = Judgement(Verdict.ERROR, fault=Fault(Aspect.SIGNATURE, said))
                self._fail(Hearing(self.examiner.formula.program, None, None, judgement))
            said = (
                f"The kernel gives {', '.join(untracked.args)} no gradient, and the reference does."
            )
            self.tally.warnings["untracked"] = (0, said)
            self.takes(draw, arrays)

    def _stage(self, draws: Iterable[Draw]) -> None:
        __tracebackhide__ = True
        left = self.effort.cost
        for draw in draws:
            size = sum(prod(x.shape_at(draw.extents)) for x in self.operands)
            if left <= 0 or size > self.effort.cost:
                self.tally.left_out += 1
                continue
            self.takes(draw)
            left -= self._cost

    def _lengths(self, lengths: Iterable[list[Draw]], name: str, most: int) -> None:
        """It ends where the next length may cost too much, by how the last ones grew."""
        __tracebackhide__ = True
        last, growth, seconds = (0, 0), 1.0, 0.0
        for draws in lengths:
            length = draws[0].extents[name]
            factor = (length / last[0]) ** growth if last[0] else 0
            if last[1] * factor * len(draws) > most or seconds * factor > _MOST_SECONDS_OF_A_CALL:
                self.tally.left_out += len(draws)
                continue
            if not self.takes(draws[0]):  # a kernel may take only whole blocks
                length = 2 ** max(length.bit_length() - 1, 1)
                draws = [x._replace(extents={**x.extents, name: length}) for x in draws]
                if self._key(draws[0]) in self._taken or not self.takes(draws[0]):
                    continue
            for draw in draws[1:]:
                self.takes(draw)
            if last[0] and length > last[0]:
                growth = float(
                    np.clip(np.log(self._cost / last[1]) / np.log(length / last[0]), 1, 2)
                )
            last, seconds = (length, self._cost), self.examiner.runner.seconds

    def _gains(self, draw: Draw) -> None:
        """A loss, or a weight's gradient, is one draw in each call. So many calls are pooled."""
        __tracebackhide__ = True
        suspected, hearing = self._pooled(draw)
        confirmed = self._pooled(draw)[0] if suspected else {}
        for fault in (x for key, x in confirmed.items() if key in suspected):
            assert hearing
            self._fail(hearing._replace(judgement=violation(fault)))

    def _pooled(self, draw: Draw) -> tuple[dict[tuple[str, Aspect], Fault], Hearing | None]:
        __tracebackhide__ = True
        pools, hearing, left = dict[str, list[Gains]](), None, self.effort.cost
        for _ in range(self.effort.calls):
            program = self._drawn(draw)
            if left <= 0 or not any(
                program.signatures[x].dtype.bits == 16 for x in program.outputs
            ):
                break
            hearing, left = self._asked(program, draw), left - cost_of(program)
            if not isinstance(hearing.reply, Outputs):
                self._fail(hearing)
            for name, gains in self.examiner.gains(program, hearing.reply.values).items():
                pools.setdefault(name, []).append(gains)
            draws = {name: sum(len(x.errors) for x in pool) for name, pool in pools.items()}
            self.tally.draws = draws
            if all(count >= 2 * self.effort.calls for count in draws.values()):
                break
        faults = filter(None, (gain_over_calls(name, pool) for name, pool in pools.items()))
        return {(x.name, x.aspect): x for x in faults}, hearing

    # One case

    def _key(self, draw: Draw) -> object:
        return tuple(sorted(draw.extents.items())), tuple(draw.layouts.items())

    def _drawn(self, draw: Draw, arrays: list[Array] | None = None) -> Program:
        def cotangent(name: str, y: Signature) -> Array:
            rows = np.exp2(self.dice.uniform(-1, 1, (*y.shape[:-1], 1)))
            plain = families.Plain(self.dice.standard_normal(y.shape or 1) * rows, 1, self.dice)
            return rounded(draw.cotangent.values(plain), y.dtype).reshape(y.shape)

        def family(name: str) -> families.Family:
            return draw.family if draw.operand in ("", name) else families.ORDINARY

        try:
            arrays = arrays or [
                x.drawn(draw.extents, family(x.name), self.dice, draw.long) for x in self.operands
            ]
            program = self.examiner.program(arrays, cotangent)
        except (Refusal, ValueError) as error:
            raise Declined(str(error)) from error
        if refusal := program.refusal():
            raise Declined(str(refusal))
        return program

    def _asked(self, program: Program, draw: Draw) -> Hearing:
        self._calls += 1
        if (now := time.monotonic()) > self._noticed + _SECONDS_BETWEEN_NOTICES:
            warn(f"{self.title}: {several(self._calls, 'call')} in {now - self._started:.0f} s")
            self._noticed = now
        # Each length has two cases in a row, so one of them is watched.
        self.examiner.manner = Manner(draw.layouts, self._calls % 2 == 1, self._calls % 7 == 5)
        return self.examiner.asked(program)

    def takes(self, draw: Draw, arrays: list[Array] | None = None) -> bool:
        """Tries a case, and raises if the kernel fails it. False if either function refuses it."""
        __tracebackhide__ = True
        self._cost, measure = 0, draw.family.measure
        if draw.cotangent.measure is Measure.NOTHING:
            measure &= Measure.SIZE if draw.cotangent is families.SPARSE else Measure.NOTHING
        try:
            program = self._drawn(draw, arrays)
            hearing = self._asked(program, draw)
            if not isinstance(hearing.reply, Outputs):
                return self._refuses(hearing, draw)
            self._cost, values = cost_of(program), hearing.reply.values
            self._taken.add(self._key(draw))
            hearing = self.examiner.judged(program, values, measure)
        except (Declined, Refusal) as error:  # a step may compute an index that is out of range
            if arrays:
                raise BadRequest(f"the reference fails on the examples: {error}") from None
            return False
        whole = Hearing(program, Outputs(values), None, hearing.judgement)
        self.tally.only_first += self.examiner.lacks_second_derivatives(program)
        if hearing.judgement.fault:
            hearing = self.appeals.settled(
                hearing, whole, draw.family, measure, lambda: self._drawn(draw)
            )
        if hearing.judgement.fault:
            self._fail(hearing, program, draw.family.name)
        self.appeals.note(whole, draw.family)
        self.tally.note(hearing.judgement.verdict, is_ordinary=draw.family is families.ORDINARY)
        if self.on_a_pass is not None:
            self.on_a_pass.append((program, Manner(draw.layouts)))
        return True

    def _refuses(self, hearing: Hearing, draw: Draw) -> bool:
        """A kernel may refuse a shape or a layout, and values only if its reference does."""
        __tracebackhide__ = True
        fault = hearing.judgement.fault
        if fault and fault.aspect is Aspect.CRASH:
            if is_out_of_memory(fault.message):
                self.tally.out_of_memory += 1
                return False
            if self._key(draw) not in self._taken:
                self.tally.refused["layout" if draw.layouts else "shape"] += 1
                return False
            self.examiner.reference.formula(self.examiner.arrays_of(hearing.program), anew=True)
        self._fail(hearing)

    def _fail(
        self, failing: Hearing, whole: Program | None = None, family: str = "", cause: str = ""
    ) -> NoReturn:
        __tracebackhide__ = True
        smallest = shrunk(failing, whole or failing.program, self.examiner)
        raise AssertionError(
            str(failure(smallest, self.examiner, self.title, self.seed, family, cause))
        )
