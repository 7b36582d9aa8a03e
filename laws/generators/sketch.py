"""Builds a Program from ordinary calls of ops, without computing anything."""

from collections.abc import Iterator, Sequence
from math import prod
from typing import Self, cast

from gradlaw.laws.generators.calls import Call
from gradlaw.laws.generators.fixed_calls import long_calls, near_misses, standard_calls
from gradlaw.laws.generators.operands import has_gradient, role_of, variant, words_for
from gradlaw.laws.generators.palettes import Palette, draw_words, integers
from gradlaw.laws.generators.sources import FixedSource, Source
from gradlaw.spec.declaration import Op
from gradlaw.spec.formats import KINDS, Format, int64
from gradlaw.spec.operands import Role
from gradlaw.spec.ops import DERIVATIVES, OPS, Grad, Jvp
from gradlaw.spec.program import Argument, Program, Step
from gradlaw.spec.rounding import Number
from gradlaw.spec.shapes import Shape, Signature
from gradlaw.spec.values import Value
from gradlaw.spec.words import Words

_EVERY_KIND = tuple(KINDS.values())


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
    def __init__(
        self, dtype: Format, values: Source, kinds: Sequence[Format] = _EVERY_KIND
    ) -> None:
        self.dtype, self.values, self.kinds = dtype, values, kinds
        self.inputs: dict[str, Words] = {}
        self.steps: list[Step] = []
        self.known: dict[str, Signature] = {}

    def define(self, letter: str, signature: Signature) -> Term:
        name, number = letter, 1
        while name in self.known:
            number += 1
            name = f"{letter}{number}"
        self.known[name] = signature
        return Term(self, name, signature)

    def given(self, words: Words, letter: str = "x") -> Term:
        term = self.define(letter, Signature(words.dtype, words.shape))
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

    def operand(
        self, valid: Call, position: int, palette: Palette, dtype: Format | None = None
    ) -> Term | float:
        """One of a call's operands, with values that suit its role."""
        if not isinstance(shape := valid.operands[position], tuple):
            return shape
        words = words_for(self.values, valid, position, self.dtype, self.kinds)
        return (
            self.given(words)
            if words
            else self.drawn(shape, palette, dtype=dtype, operand=position)
        )

    def differentiable(self, operands: Sequence[object]) -> list[Term]:
        """Those of the latest op's operands that have a gradient."""
        step = next(step for step in reversed(self.steps) if step.op not in DERIVATIVES)
        names = {
            x
            for at, x in enumerate(step.args)
            if isinstance(x, str) and has_gradient(step.declaration, at, self.known[x].dtype)
        }
        return [x for x in operands if isinstance(x, Term) and x.name in names]

    def step(self, op: Op, operands: Sequence[object]) -> Term:
        written = Step.of("", op, _arguments(operands))
        resolved, signature = written.check(*written.operands(self.known))
        term = self.define("d" if op.name in DERIVATIVES else "y", signature)
        self.steps.append(Step.of(term.name, resolved, written.args))
        return term

    def grad(self, y: Term, cotangent: Term, x: Term) -> Term:
        return self.step(Grad(), (y, cotangent, x))

    def jvp(self, y: Term, tangent: Term, x: Term) -> Term:
        return self.step(Jvp(), (y, tangent, x))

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
    kinds: Sequence[Format] = _EVERY_KIND,
) -> Program:
    """A call on fresh operands, and with a cotangent the gradient of each. `palettes` repeat."""
    sketch = Sketch(dtype, values, kinds)
    positions = range(len(call.operands))
    operands = [sketch.operand(call, at, palettes[at % len(palettes)]) for at in positions]
    y = sketch.step(call.op, operands)
    if cotangent and y.dtype.is_float and (wanted := sketch.differentiable(operands)):
        g = sketch.drawn(y.shape, cotangent, dtype=y.dtype, operand=2, letter="g")
        for x in wanted:
            sketch.grad(y, g, x)
    return sketch.program()


def invalid_programs(op: str, dtype: Format, formats: Sequence[Format]) -> list[Program]:
    """One-step programs that the spec refuses: near misses, mixed formats and wrong indices."""
    valid = [*standard_calls(op, [dtype]), *long_calls(op, 1, [dtype])[:1]]
    valid += long_calls(op, 3, [dtype])[:2]
    fullest = variant(valid[0], 0) if OPS[op].optional else None
    near = (miss for each in (*valid, *filter(None, [fullest])) for miss in near_misses(each))
    attempts = [(miss, dtype) for miss in dict.fromkeys(near)]
    attempts += [(valid[-1], other) for other in formats if other is not dtype][:1]
    programs = []
    for call, later_format in attempts:
        sketch = Sketch(dtype, FixedSource("invalid", op))
        last = len(call.operands) - 1
        later = (
            later_format if at and (at == last or not call.op.has_roles) else dtype
            for at in range(last + 1)
        )
        operands = [sketch.operand(call, at, integers, own) for at, own in enumerate(later)]
        programs.append(sketch.attempt(call.op, operands))
    programs += _with_wrong_roles(fullest or valid[0], dtype)
    return [program for program in programs if program.refusal()]


def _with_wrong_roles(valid: Call, dtype: Format) -> Iterator[Program]:
    """A float for a mask or an index, and indices just outside their axis, at either end."""
    beyond = max(valid.shapes[0], default=0)
    for position, shape in enumerate(valid.operands):
        role = role_of(valid.op, position)
        wrong = {
            Role.BOOL: [(dtype, 1)],
            Role.INDEX: [(dtype, 1), (int64, beyond), (int64, ~beyond)],
        }
        for own, number in wrong.get(role, ()) if isinstance(shape, tuple) else ():
            sketch = Sketch(dtype, FixedSource("invalid", valid.op.name))
            operands = [
                sketch.given(Words.of_numbers(own, x, [number] * prod(x)))
                if at == position and isinstance(x, tuple)
                else sketch.operand(valid, at, integers)
                for at, x in enumerate(valid.operands)
            ]
            yield sketch.attempt(valid.op, operands)
