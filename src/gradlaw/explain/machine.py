"""Applies ops in the reference's loops, and keeps every value that they make."""

from collections import Counter
from collections.abc import Sequence
from typing import cast

from gradlaw.engine.tape import Entry, save
from gradlaw.engine.tracer import fresh
from gradlaw.explain.loops import traced
from gradlaw.explain.scalars import Role, Scalar, Tracing
from gradlaw.explain.trace import Rule, Stage, Traced
from gradlaw.reference.dense import Dense
from gradlaw.spec.declaration import Composite, Op, Primitive
from gradlaw.spec.formats import Format
from gradlaw.spec.ops import by_way_of_float32, is_widened
from gradlaw.spec.rounding import Number, number_of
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

    def table(self, words: Words) -> Traced:
        """A constant that a composite makes, such as the numbers of its rows."""
        if not words.shape:
            return self.literal(words.dtype, number_of(words.dtype, words.unpack()[0]))
        elements = (Tracing(Role.LITERAL).from_word(words.dtype, word) for word in words.unpack())
        return self._leaf(Dense(words.dtype, words.shape, tuple(elements)))

    def apply(self, op: Op, operands: Sequence[object]) -> Traced:
        dtype = op.literal_format([x.dtype if isinstance(x, Traced) else None for x in operands])
        values = [
            x if isinstance(x, Traced) else self.literal(dtype, cast("Number", x)) for x in operands
        ]
        op, signature = op.check(values)
        if is_widened(op, values):
            return by_way_of_float32(op, values, signature.dtype)
        if not isinstance(op, Primitive):
            return cast("Traced", cast("Composite", op).compose(*values))
        aligned = op.align(values, signature.shape)
        for before, after in zip(values, aligned, strict=True):
            after.is_implicit |= after is not before
        dense = [Dense[Scalar](x.dtype, x.shape, x.elements) for x in aligned]
        in_rule_of = self.rule.result.op if self.rule else None
        result = self.add(traced(op, dense, in_rule_of), op, aligned)
        self.enter(result)
        return result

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
        if value.op and value.dtype.is_float:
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
