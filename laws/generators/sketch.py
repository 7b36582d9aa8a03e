"""Builds a Program from ordinary calls of ops, without computing anything."""

from collections.abc import Sequence
from math import prod
from typing import Self, cast

from gradlaw.laws.generators.calls import Call
from gradlaw.laws.generators.fixed_calls import long_calls, near_misses, standard_calls
from gradlaw.laws.generators.palettes import Palette, draw_words, integers
from gradlaw.laws.generators.sources import FixedSource, Source
from gradlaw.spec.declaration import Op
from gradlaw.spec.formats import Format
from gradlaw.spec.ops import Grad
from gradlaw.spec.program import Argument, Program, Step
from gradlaw.spec.rounding import Number
from gradlaw.spec.shapes import Shape, Signature
from gradlaw.spec.values import Value
from gradlaw.spec.words import Words


class Term(Value):
    """A name in a sketch. Applying an op to it adds one step, composite or not."""

    __slots__ = ("name", "sketch")

    def __init__(self, sketch: "Sketch", name: str, signature: Signature) -> None:
        super().__init__(*signature)
        self.sketch, self.name = sketch, name

    def apply(self, op: Op, operands: Sequence[object]) -> Self:
        return cast("Self", self.sketch.step(op, operands))

    def constant(self, number: Number) -> Self:
        return cast("Self", self.sketch.given(Words.of_numbers(self.dtype, (), [number]), "c"))

    def leaf(self, words: Words) -> Self:
        return cast("Self", self.sketch.given(words, "c"))


class Sketch:
    def __init__(self, dtype: Format, values: Source) -> None:
        self.dtype, self.values = dtype, values
        self.inputs: dict[str, Words] = {}
        self.steps: list[Step] = []
        self.known: dict[str, Signature] = {}

    def _define(self, letter: str, signature: Signature) -> Term:
        name, number = letter, 1
        while name in self.known:
            number += 1
            name = f"{letter}{number}"
        self.known[name] = signature
        return Term(self, name, signature)

    def given(self, words: Words, letter: str = "x") -> Term:
        term = self._define(letter, Signature(words.dtype, words.shape))
        self.inputs[term.name] = words
        return term

    def filled(self, shape: Shape, number: Number, letter: str = "x") -> Term:
        return self.given(Words.of_numbers(self.dtype, shape, [number] * prod(shape)), letter)

    def drawn(
        self,
        shape: Shape,
        palette: Palette,
        *,
        dtype: Format | None = None,
        operand: int = 0,
        letter: str = "x",
    ) -> Term:
        return self.given(
            draw_words(self.values, palette, dtype or self.dtype, shape, operand), letter
        )

    def step(self, op: Op, operands: Sequence[object]) -> Term:
        written = Step.of("", op, _arguments(operands))
        resolved, signature = written.check(*written.operands(self.known))
        term = self._define("d" if isinstance(op, Grad) else "y", signature)
        self.steps.append(Step.of(term.name, resolved, written.args))
        return term

    def grad(self, y: Term, cotangent: Term, x: Term) -> Term:
        return self.step(Grad(), (y, cotangent, x))

    def program(self, outputs: Sequence[Term] | None = None) -> Program:
        """With no outputs named, every value is one: the inputs too, to show a changed operand."""
        names = self.known if outputs is None else [term.name for term in outputs]
        return Program(dict(self.inputs), tuple(self.steps), tuple(dict.fromkeys(names)))

    def attempt(self, op: Op, operands: Sequence[object]) -> Program:
        """The program so far and one more step, named `result`, which the spec may refuse."""
        steps = (*self.steps, Step.of("result", op, _arguments(operands)))
        return Program(dict(self.inputs), steps, (*self.known, "result"))


def _arguments(operands: Sequence[object]) -> tuple[Argument, ...]:
    return tuple(x.name if isinstance(x, Term) else float(cast("float", x)) for x in operands)


def one_call(
    call: Call,
    dtype: Format,
    values: Source,
    palettes: Sequence[Palette],
    cotangent: Palette | None,
) -> Program:
    """A call on fresh operands, and with a cotangent the gradient of each. `palettes` repeat."""
    sketch = Sketch(dtype, values)
    operands = [
        sketch.drawn(x, palettes[index % len(palettes)], operand=index)
        if isinstance(x, tuple)
        else x
        for index, x in enumerate(call.operands)
    ]
    y = sketch.step(call.op, operands)
    if cotangent:
        g = sketch.drawn(y.shape, cotangent, dtype=y.dtype, operand=2, letter="g")
        for x in operands:
            if isinstance(x, Term):
                sketch.grad(y, g, x)
    return sketch.program()


def invalid_programs(op: str, dtype: Format, formats: Sequence[Format]) -> list[Program]:
    """One-step programs that the spec refuses: near misses of valid calls, and mixed formats."""
    valid = [*standard_calls(op, [dtype]), *long_calls(op, 1, [dtype])[:1]]
    valid += long_calls(op, 3, [dtype])[:2]
    attempts = [(miss, dtype) for miss in dict.fromkeys(m for v in valid for m in near_misses(v))]
    attempts += [(valid[-1], other) for other in formats if other is not dtype][:1]
    programs = []
    for call, later_format in attempts:
        sketch = Sketch(dtype, FixedSource("invalid", op))
        operands = [
            sketch.drawn(cast("Shape", x), integers, dtype=later_format if index else dtype)
            for index, x in enumerate(call.operands)
        ]
        programs.append(sketch.attempt(call.op, operands))
    return [program for program in programs if program.refusal()]
