"""Pairs of calls that should give the same words, and the smallest pair that does not."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple, cast

from gradlaw.backends.base import reply_of
from gradlaw.fast.arrays import to_array, to_words
from gradlaw.laws.generators.layouts import LAYOUTS, laid_out, repeats_values
from gradlaw.laws.generators.sketch import Sketch
from gradlaw.laws.generators.sources import FixedSource
from gradlaw.laws.judge.replies import misshapen
from gradlaw.laws.judge.rule import rule_on
from gradlaw.laws.search.examiner import Examiner, Hearing, heard
from gradlaw.laws.search.pieces import Cutter
from gradlaw.spec.cases import Outputs
from gradlaw.spec.program import Program, Step
from gradlaw.spec.verdicts import Aspect, Judgement, Verdict, violation


class Twin(NamedTuple):
    """Of a program with one output."""

    how: str
    program: Program
    rows: range | None = None
    """Of the first's output, those that this one gives."""


Twins = Callable[[Program], Iterator[Twin]]


def row_choices(count: int) -> Iterator[tuple[str, range]]:
    for rows in dict.fromkeys([range(1), range(count - 1, count), range(max(count // 2, 1))]):
        which = f"row {rows.start:,}" if len(rows) == 1 else f"the first {len(rows):,} rows"
        yield f"{which} of {count:,}, alone", rows


def with_fewer_rows(program: Program) -> Iterator[Twin]:
    steps, (name,) = program.resolved().steps, program.outputs
    cutter, arrays = Cutter(steps, program.signatures, name), program.inputs
    # A gradient has the batch's rows only if the op's own result has them too.
    if cutter.free.get(0, {}).get(steps[0].out) == 0:
        for how, rows in row_choices(cutter.shape[0]):
            yield Twin(
                how, cutter.program({x: to_array(arrays[x]) for x in arrays}, {0: rows}), rows
            )


def in_other_layouts(used: set[str], program: Program) -> Iterator[Twin]:
    """It adds the names of the layouts to `used`."""
    for name, layout in LAYOUTS.items():
        sketch = Sketch(program.signatures[program.outputs[0]].dtype, FixedSource())
        values = {
            x: laid_out(sketch, words, layout, x)
            if words.dtype.is_float and len(words.shape) >= layout.least_rank
            else sketch.given(words, x)
            for x, words in program.inputs.items()
        }
        if sketch.steps and not repeats_values(name):
            used.add(name)
            for step in program.steps:
                values[step.out] = sketch.step(step.declaration, step.operands(values))
            yield Twin(f"{name} operands", sketch.program([values[program.outputs[0]]]))


def _together(first: Program, second: Program) -> tuple[Program, Mapping[str, str]]:
    """As one program, and what the second's values are called in it."""
    shared = {x for x, words in second.inputs.items() if first.inputs.get(x) == words}
    names = {x: x if x in shared else f"{x}'" for x in second.signatures}
    inputs = {**first.inputs, **{names[x]: words for x, words in second.inputs.items()}}
    steps = (
        Step.of(names[x.out], x.declaration, tuple(names.get(cast("str", a), a) for a in x.args))
        for x in second.steps
    )
    return Program(
        inputs, (*first.steps, *steps), (*first.outputs, names[second.outputs[0]])
    ), names


class Pairing:
    """Hears a program and its twins. No word is compared with the spec's."""

    def __init__(self, examiner: Examiner, twins: Twins) -> None:
        self.examiner, self.twins = examiner, twins

    def _answered(self, program: Program) -> Outputs | Hearing:
        reply = reply_of(self.examiner.backend, program)
        if isinstance(reply, Outputs) and not misshapen(program, reply.values):
            return reply
        return heard(program, reply, self.examiner.oracle.answer, self.examiner.profile)

    def pair(self, program: Program) -> Hearing | None:
        """Of the first pair that differs, if one does. None if the program has no twin."""
        twins = [
            x for x in self.twins(program) if not self.examiner.backend.greeting.lacks(x.program)
        ]
        if not twins or isinstance(first := self._answered(program), Hearing):
            return cast("Hearing", first) if twins else None
        words = first.values[program.outputs[0]]
        for how, twin, rows in twins:
            if isinstance(second := self._answered(twin), Hearing):
                return second
            own = to_words(to_array(words)[rows.start : rows.stop]) if rows else words
            both, names = _together(program, twin)
            name, other = names[twin.outputs[0]], second.values[twin.outputs[0]]
            if (ruling := rule_on(name, own, other)).wrong.any():
                said = f"{name} is {program.outputs[0]} for {how}, and has other words."
                fault = replace(ruling.fault(Aspect.CLAIM), message=said)
                reply = Outputs({program.outputs[0]: words, name: other})
                return Hearing(both, reply, None, violation(fault))
        return Hearing(program, first, None, Judgement(Verdict.EXACT))

    def hear(self, program: Program) -> Hearing:
        """For the shrinker, which is to change the first program alone."""
        found = self.pair(program) if len(program.outputs) == 1 else None
        if not (found and found.judgement.fault):
            return Hearing(program, None, None, Judgement(Verdict.INCONCLUSIVE))
        fault = replace(found.judgement.fault, name="", actual=None)
        return Hearing(program, None, None, violation(fault))
