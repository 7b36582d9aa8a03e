"""Applies ops in the reference's loops, and keeps every value that they make."""

from collections import Counter
from collections.abc import Sequence
from typing import cast

from gradlaw.engine.tape import Entry, save
from gradlaw.engine.tracer import fresh
from gradlaw.explain.scalars import Choice, Role, Scalar, Tracing
from gradlaw.explain.trace import Rule, Stage, Traced
from gradlaw.reference.dense import Dense
from gradlaw.reference.loops import Loops
from gradlaw.spec.declaration import Composite, Op, Primitive
from gradlaw.spec.formats import Format
from gradlaw.spec.rounding import Number
from gradlaw.spec.words import Words


class Machine:
    """Does for Traced values what the engine does for tensors, and keeps the same tape."""

    def __init__(self, names: set[str]) -> None:
        self.stage = Stage("")
        self.rule: Rule | None = None
        self.entries: list[Entry | None] = []
        self.owners: list[Traced] = []
        """The value in each slot."""
        self._names, self._counts = names, Counter[str]()

    def input(self, name: str, words: Words, written: Sequence[Number | None] = ()) -> Traced:
        arithmetic = Tracing(Role.INPUT)
        elements = tuple(
            arithmetic.from_word(words.dtype, word)
            if number is None
            else arithmetic.constant(words.dtype, number)
            for word, number in zip(words.unpack(), written or [None] * words.size, strict=True)
        )
        self.stage = Stage(name, is_input=True)
        value = self._leaf(Dense(words.dtype, words.shape, elements))
        value.name, value.is_result = name, True
        return value

    def literal(self, dtype: Format, number: Number) -> Traced:
        value = self._leaf(Dense(dtype, (), (Tracing(Role.LITERAL).constant(dtype, number),)))
        value.is_literal = True
        return value

    def apply(self, op: Op, operands: Sequence[object]) -> Traced:
        dtype = next(x.dtype for x in operands if isinstance(x, Traced))
        values = [
            x if isinstance(x, Traced) else self.literal(dtype, cast("Number", x)) for x in operands
        ]
        op, signature = op.check(values)
        if not isinstance(op, Primitive):
            return cast("Traced", cast("Composite", op).compose(*values))
        aligned = op.align(values, signature.shape)
        for before, after in zip(values, aligned, strict=True):
            after.is_implicit |= after is not before
        result = self.add(self._run(op, aligned), op, aligned)
        self.enter(result)
        return result

    def _run(self, op: Primitive, operands: Sequence[Traced]) -> Dense[Scalar]:
        in_rule_of = self.rule.result.op if self.rule else None
        arithmetic = Tracing(
            Role.PADDING if op.name == "pad" else Role.START_OF_SUM,
            is_mirrored=any(each and each.name == "minimum" for each in (op, in_rule_of)),
        )
        data = Loops[Scalar]("trace", arithmetic).run(
            op, [Dense(x.dtype, x.shape, x.elements) for x in operands]
        )
        if op.name == "winners":
            return Dense(data.dtype, data.shape, tuple(map(_as_one_contest, data.elements)))
        return data

    def add(
        self, data: Dense[Scalar], op: Primitive | None = None, operands: Sequence[Traced] = ()
    ) -> Traced:
        """A new value of the current stage, which is not on the tape yet."""
        value = Traced(self, self.stage, data)
        value.op, value.operands, value.rule = op, tuple(operands), self.rule
        self.stage.values.append(value)
        return value

    def enter(self, value: Traced) -> None:
        """Gives the value the next slot of the tape."""
        entry = None
        if value.op:
            sources = tuple(operand.slot for operand in value.operands)
            entry = Entry(value.op, sources, save(value.op, value.operands, value))
        value.slot = len(self.entries)
        self.entries.append(entry)
        self.owners.append(value)

    def _leaf(self, data: Dense[Scalar]) -> Traced:
        value = self.add(data)
        self.enter(value)
        return value

    def claim(self, name: str) -> str:
        name = fresh(name, self._names.__contains__)
        self._names.add(name)
        return name

    def number(self, values: Sequence[Traced], prefix: str) -> None:
        """Names those that have no name yet: v1, v2 and so on."""
        for value in values:
            while not value.name:
                self._counts[prefix] += 1
                if (name := f"{prefix}{self._counts[prefix]}") not in self._names:
                    value.name = self.claim(name)


def _as_one_contest(mark: Scalar) -> Scalar:
    """`winners` marks an element after a chain of contests. What counts is who won its row."""
    element, top = mark.operands[:2]
    if isinstance(top, Choice):
        (top,) = top.carried
    return Scalar("winner", mark.dtype, mark.word, (top, element))
