"""Shrinks a failing program: fewer steps, smaller shapes, simpler words."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Protocol

import numpy as np

from gradlaw.backends.adapter import structure
from gradlaw.engine.interpreter import answer
from gradlaw.fast.kernels import FAST
from gradlaw.laws.judge.distances import flat_words
from gradlaw.laws.search import crops
from gradlaw.laws.search.examiner import Hearing
from gradlaw.spec.errors import BadIndex
from gradlaw.spec.ops import DERIVATIVES
from gradlaw.spec.program import Program
from gradlaw.spec.rounding import word_of
from gradlaw.spec.verdicts import Aspect
from gradlaw.spec.words import Words

# Below this length, a fault that needs its elements is no sign of a switch between kernels.
_LEAST_THRESHOLD = 12
_WORDS_TRIED_ALONE = 16
_KEPT_FOR_WORDS = 12
# A large case is slow to try, and its words are worth less than its shape.
_ELEMENTS_IN_A_CASE = 2**15
_SUBTLE = (Aspect.ZERO_SIGN, Aspect.SPECIAL)


def kind(hearing: Hearing) -> Aspect | None:
    fault = hearing.judgement.fault
    return fault.aspect if fault else None


class Hears(Protocol):
    def hear(self, program: Program) -> Hearing: ...


class Shrinker:
    """Keeps the smallest program that still fails in the same way. It stops when spent."""

    def __init__(self, examiner: Hears, failing: Hearing, cases: int, seconds: float) -> None:
        self.examiner, self.best = examiner, failing
        self.cases_left, self.deadline = float(cases), time.monotonic() + seconds

    @property
    def program(self) -> Program:
        return self.best.program

    @property
    def is_spent(self) -> bool:
        return self.cases_left <= 0 or time.monotonic() > self.deadline

    def attempt(self, program: Program | None) -> bool:
        if program is None or self.is_spent or program == self.program or program.refusal():
            return False
        # New words in the same shapes cost a compiling backend next to nothing.
        cost = 0.125 if structure(program) == structure(self.program) else 1
        self.cases_left -= max(cost, size_of(program)[1] / _ELEMENTS_IN_A_CASE / cost)
        hearing = self.examiner.hear(program)
        # A fault that shows in a zero or a NaN is plainer still if it also shows in a number.
        plainer = kind(hearing) is Aspect.VALUE and kind(self.best) in _SUBTLE
        if kind(hearing) is not kind(self.best) and not plainer:
            return False
        self.best = hearing
        return True

    def any_of(self, candidates: Iterable[Program | None]) -> bool:
        return any(self.is_spent or self.attempt(c) for c in candidates) and not self.is_spent

    def shrink(self, *, keeps_words: bool = False) -> Hearing:
        if self.program.refusal():
            return self.best
        self.attempt(self.program.resolved())
        while self.any_of(self.with_fewer_steps()):
            pass
        for _ in range(2):  # simpler words can make smaller shapes possible
            while (
                any(self.shorten(cut) for cut in crops.cuts(self.program))
                or self.any_of(crops.with_fewer_operands(self.program))
                or self.any_of(crops.with_fewer_axes(self.program))
                or self.any_of(crops.with_smaller_parameters(self.program))
            ):
                pass
            self.cases_left = max(self.cases_left, _KEPT_FOR_WORDS)
            if keeps_words or not [name for name in self.program.inputs if self.simplify(name)]:
                break
        return self.best

    # Steps

    def with_fewer_steps(self) -> Iterator[Program]:
        program, fault = self.program, self.best.judgement.fault
        if fault and fault.name and fault.name not in program.inputs:
            yield keeping(program, [fault.name])
        used = {name for step in program.steps for name in step.names}
        ends = [step.out for step in program.steps if step.out not in used]
        for step in reversed(program.steps) if len(program.steps) > 1 else ():
            if step.out in ends:
                yield keeping(program, [*(e for e in ends if e != step.out), *step.names])
        everything = replace(program, outputs=tuple(program.signatures))
        try:
            expected = answer(everything, FAST)
        except BadIndex:  # a step computes it
            return
        # The derivative of an input is just zero, and a fault there is another one.
        used -= {step.names[0] for step in program.steps if step.op in DERIVATIVES}
        for step in reversed(program.steps):
            if step.out in used:
                inputs = {**program.inputs, step.out: expected.values[step.out]}
                others = tuple(other for other in program.steps if other is not step)
                yield keeping(Program(inputs, others, program.outputs), ends)

    # Shapes

    def shorten(self, cut: crops.Cut) -> bool:
        whole, fault = self.program, self.best.judgement.fault
        if fault and fault.actual and (axes := cut.axes(fault.actual.shape)):
            at = int(np.unravel_index(fault.position, fault.actual.shape)[axes[-1]])
            if self.attempt(crops.cropped(whole, cut, at, 1)):
                return True
        for from_the_end in (False, True):

            def fails_at(length: int, from_the_end: bool = from_the_end) -> bool:
                start = cut.extent - length if from_the_end else 0
                return not self.is_spent and self.attempt(crops.cropped(whole, cut, start, length))

            # The lengths next to a power of two come first: a fault may show at those alone.
            rungs = {2**k + step for k in range(cut.extent.bit_length()) for step in (0, 1)}
            passing = 0
            for length in sorted(n for n in {*rungs, cut.extent - 1} if n < cut.extent):
                if fails_at(length):
                    while length - passing > 1:
                        middle = length - 1 if length in rungs else (passing + length) // 2
                        passing, length = (
                            (passing, middle) if fails_at(middle) else (middle, length)
                        )
                    return True
                passing = length
        return False

    def threshold(self) -> int | None:
        """A length at which the case passes, if it fails at one more: a sign of a kernel switch."""
        cuts = [] if self.program.refusal() else crops.cuts(self.program)
        if not cuts or cuts[0].extent < _LEAST_THRESHOLD:
            return None
        length = cuts[0].extent - 1
        shorter = [crops.cropped(self.program, cuts[0], start, length) for start in (0, 1)]
        passes = all(p and self.examiner.hear(p).judgement.verdict.passes for p in shorter)
        return length if passes else None

    # Words

    def simplify(self, name: str) -> bool:
        """Turns as much of an input as it can into ones, and what is left into short numbers."""
        before = self.program
        dtype, size = before.inputs[name].dtype, before.inputs[name].size
        spans = [(0, size)]
        while spans and not self.is_spent:
            start, stop = spans.pop(0)
            if (flat_words(self.program.inputs[name])[start:stop] == dtype.one).all():
                continue
            if not self.attempt(self.with_word(name, start, stop, dtype.one)) and stop - start > 1:
                spans += [(start, (start + stop) // 2), ((start + stop) // 2, stop)]
            if len(spans) > _WORDS_TRIED_ALONE:
                break
        left = np.flatnonzero(flat_words(self.program.inputs[name]) != dtype.one)
        for at in map(int, left) if len(left) <= _WORDS_TRIED_ALONE else ():
            word = int(flat_words(self.program.inputs[name])[at])
            simpler = _simpler(self.program.inputs[name], word)
            self.any_of(self.with_word(name, at, at + 1, other) for other in simpler)
        return self.program is not before

    def with_word(self, name: str, start: int, stop: int, word: int) -> Program:
        old = self.program.inputs[name]
        words = flat_words(old).copy()
        words[start:stop] = word
        inputs = {**self.program.inputs, name: replace(old, buffer=words.tobytes())}
        return replace(self.program, inputs=inputs)


def _simpler(words: Words, word: int) -> list[int]:
    dtype = words.dtype
    if not dtype.is_finite(word):
        return [dtype.nan] if dtype.is_nan(word) and word != dtype.nan else []
    plain = list(dict.fromkeys(word_of(dtype, number) for number in (0, -0.0, 2, -1, 3)))
    if word in plain:
        return plain[: plain.index(word)]
    dropped = [dtype.fraction_bits - kept for kept in (0, 3, 7) if kept < dtype.fraction_bits]
    return [*plain, *(word >> bits << bits for bits in dropped if word % (1 << bits))]


def keeping(program: Program, names: Iterable[str]) -> Program:
    """Only what these names are computed from."""
    names = list(names)
    needed = program.ancestors(names)
    steps = tuple(step for step in program.steps if step.out in needed)
    used = {name for step in steps for name in step.names}
    inputs = {name: x for name, x in program.inputs.items() if name in used}
    defined = {*inputs, *(step.out for step in steps)}
    outputs = tuple(name for name in dict.fromkeys([*program.outputs, *names]) if name in defined)
    return Program(inputs, steps, outputs) if steps else program


def size_of(program: Program) -> tuple[int, int]:
    return len(program.steps), sum(x.size for x in program.inputs.values())
