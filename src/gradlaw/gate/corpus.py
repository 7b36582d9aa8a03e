"""The fixed cases that a lock is made on.

Every lock ever written depends on them, so an op's cases never change: a test holds their digests.
A new op or format gets new places, and anything else needs a new `CORPUS_VERSION` beside this one.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from gradlaw.backends.base import Greeting
from gradlaw.fast.arrays import Array
from gradlaw.laws.checking.planning import Selection
from gradlaw.laws.checking.shrinking import size_of
from gradlaw.laws.generators import palettes as p
from gradlaw.laws.generators.calls import Call, call
from gradlaw.laws.generators.fixed_calls import bulky_calls, long_calls, standard_calls
from gradlaw.laws.generators.palettes import Palette
from gradlaw.laws.generators.sketch import Sketch, Term, invalid_programs, one_call
from gradlaw.laws.generators.sources import FixedSource
from gradlaw.spec import ops
from gradlaw.spec.conventions import PROGRAM
from gradlaw.spec.families import (
    BINARY,
    FORWARD_OPS,
    FUNCTIONS,
    FUSED,
    MAXIMA,
    MEANS,
    MOVES,
    NORMS,
    PRODUCTS,
    SUMS,
    UNARY,
)
from gradlaw.spec.formats import FORMATS, Format, float32, format_named
from gradlaw.spec.program import Program

CORPUS_VERSION = 1

FORWARD, BACKWARD, SECOND, REFUSAL = DIRECTIONS = ("forward", "backward", "second", "refusal")

_CAST_TARGETS = [format_named(name) for name in ("f64", "f32", "bf16", "f16", "f8e5m2", "f8e4m3fn")]
_SURVEYED = 2**14
_PAIRS = (p.EDGE_COUNT**2,)
# Sums of one term, and gradients with nothing to sum.
_RANK_ZERO = {
    "sum": call("sum", ()),
    **{op: call(op, (), shape=()) for op in ("sum_to_size", "reduce_to", "broadcast_to")},
}


class Place(NamedTuple):
    """What one line of a lock is about."""

    op: str
    dtype: Format
    direction: str

    def __str__(self) -> str:
        return f"{self.op}.{self.dtype}.{self.direction}"


def places(greeting: Greeting, selection: Selection) -> list[Place]:
    """Those that the backend lists."""
    listed = [op for op in FORWARD_OPS if op in greeting.ops]
    listed += [PROGRAM] if {"add", "mul"} <= greeting.ops else []
    chosen = [op for op in listed if op in selection.ops or not selection.ops]
    directions = DIRECTIONS if "grad" in greeting.ops else (FORWARD, REFUSAL)
    found = [
        Place(op, dtype, direction)
        for op in chosen
        for dtype in FORMATS.values()
        if dtype in greeting.dtypes and dtype in (selection.dtypes or greeting.dtypes)
        for direction in directions
    ]
    return [place for place in found if has_cases(place)]


def has_cases(place: Place) -> bool:
    op, dtype, direction = place
    if direction == REFUSAL:
        return dtype is float32 and op not in (*UNARY, *NORMS, "sum", "mean", PROGRAM)
    return direction != SECOND or (dtype.bits > 8 and op not in (*MOVES, PROGRAM))


def cases(place: Place, *, few_shapes: bool) -> list[Program]:
    """The smallest first. `few_shapes` is for a backend that compiles each new shape."""
    op, dtype, direction = place
    if op == PROGRAM:
        programs = list(_programs(place))
    elif direction == REFUSAL:
        invalid = invalid_programs(op, dtype, _CAST_TARGETS)
        by_error = {type(program.refusal()): program for program in reversed(invalid)}
        programs = [replace(program, outputs=("result",)) for program in by_error.values()]
    else:
        chosen = _for_second(op) if direction == SECOND else _calls(place, few_shapes)
        programs = [
            _case(place, each, palette, FixedSource("corpus", op, index))
            for index, (each, palette) in enumerate(chosen)
        ]
    return sorted(programs, key=lambda program: size_of(program)[1])


def _for_second(op: str) -> Iterator[tuple[Call, Palette]]:
    standard = standard_calls(op, [float32])[0]
    if op in (*BINARY, *UNARY):
        standard = Call(standard.op, ((35,),) * len(standard.operands))
    yield standard, p.positive if op in FUNCTIONS else p.ordinary


def _calls(place: Place, few_shapes: bool) -> Iterator[tuple[Call, Palette]]:
    op, _, direction = place
    values = [p.ordinary, p.edges, p.negative_zeros]
    if op == "cast":
        values = [p.edges, p.midpoints, p.any_word] if direction == FORWARD else [p.ordinary]
    elif op in MAXIMA:
        values += [p.ties, p.zeros, p.specials]
    elif op in FUSED:
        values += [p.offset, p.spread, p.runs]
    elif op not in MOVES:
        values += [p.tiny, p.huge, p.positive if op in FUNCTIONS else p.cancelling]
    for standard in standard_calls(op, _CAST_TARGETS):
        yield from ((standard, palette) for palette in values)
    if op in FUNCTIONS and direction == FORWARD:
        survey = call(op, *[(_SURVEYED,)] * (1 + (op == "pow")))
        yield from ((survey, palette) for palette in (_across_the_range, p.any_word))
    if op in BINARY:
        special = 0.5 if op == "pow" else 0.0
        literals = [call(op, _PAIRS, 0.1), call(op, 3.0, _PAIRS), call(op, _PAIRS, special)]
        yield from ((each, _edges_then_ordinary) for each in literals)
    if op in _RANK_ZERO:
        yield _RANK_ZERO[op], p.negative_zeros
    yield from _by_size(place, few_shapes)


def _by_size(place: Place, few_shapes: bool) -> Iterator[tuple[Call, Palette]]:
    """Libraries switch kernels, and split sums among threads, by size."""
    op, dtype, direction = place
    usual = p.positive if op in FUNCTIONS else p.ordinary

    def calls(length: int) -> list[Call]:
        return long_calls(op, length, [float32 if dtype is not float32 else _CAST_TARGETS[2]])

    if few_shapes:
        long = calls(4097)[:1] if dtype is float32 else []
        yield from ((each, palette) for each in long for palette in (usual, p.integers, p.one_nan))
        return
    yield calls(1)[0], p.negative_zeros
    yield calls(4)[0], usual
    if dtype.bits == 8:
        return
    yield from ((each, usual) for each in (*calls(4097), *bulky_calls(op, 33)))
    if op in (*SUMS, *MEANS, *PRODUCTS):
        # A sum gives few words, which another order can hit by chance. These terms make it rare.
        lengths = (7, 67, 515, 4097, 65537) if dtype is float32 else (7, 67, 4097)
        for length in lengths if direction == FORWARD else ():
            yield from ((calls(length)[0], palette) for palette in (p.cancelling, _undoing))
    if op not in MOVES:
        # A bound says little of a long sum, but one of small integers is exact in every order.
        yield from ((calls(4097)[0], palette) for palette in (p.integers, p.one_nan))
    if op in FUSED:
        yield calls(67)[0], usual
    if dtype is float32:
        yield from ((each, usual) for each in calls(65537)[:2] + bulky_calls(op, 129))


def _across_the_range(dice: p.Dice) -> Array:
    """From 2^-8 to 2^8, where the functions bend, overflow and saturate."""
    return dice.words(dice.signs() * dice.significands() * 2.0**-8 * (1 << dice.roll(16)))


def _undoing(dice: p.Dice) -> Array:
    """The second half undoes the first, so that the sum is made of rounding errors alone."""
    words, half = p.ordinary(dice), dice.size // 2
    sign = dice.dtype.sign_bit if dice.operand == 0 else 0
    words[half : 2 * half] = words[:half] ^ sign
    return words


def _edges_then_ordinary(dice: p.Dice) -> Array:
    words = p.ordinary(dice)
    words[: p.EDGE_COUNT] = p.edge_words(dice.dtype)
    return words


def _case(place: Place, chosen: Call, palette: Palette, source: FixedSource) -> Program:
    """Only the place's own results are outputs, so that a change is seen in its own direction."""
    if place.direction == FORWARD:
        program = one_call(chosen, place.dtype, source, [palette], None)
        read_again = tuple(program.inputs) if palette is p.edges else ()
        return replace(program, outputs=("y", *read_again))
    cotangent = palette if palette in (p.negative_zeros, p.integers, p.tiny) else p.ordinary
    if place.direction == BACKWARD:
        program = one_call(chosen, place.dtype, source, [palette], cotangent)
        return replace(program, outputs=tuple(step.out for step in program.steps[1:]))
    sketch = Sketch(place.dtype, source)
    operands = [sketch.drawn(x, palette) for x in chosen.operands if isinstance(x, tuple)]
    y = sketch.step(chosen.op, operands)
    g = _cotangent(sketch, y)
    gradient = sketch.grad(y, g, operands[0])
    again = _cotangent(sketch, gradient)
    return sketch.program([sketch.grad(gradient, again, x) for x in (g, *operands)])


def _cotangent(sketch: Sketch, y: Term) -> Term:
    return sketch.drawn(y.shape, p.ordinary, dtype=y.dtype, letter="g")


def _programs(place: Place) -> Iterator[Program]:
    """What happens between ops: contraction, intermediates kept wide, and the order of fan-out."""
    formulas: tuple[Callable[[Term, Term, Term], Term], ...] = (
        lambda a, b, c: a * b + c,
        lambda a, b, c: (a + b) * c - a,
        lambda a, b, c: a * b + a * c + a * a + a,
        lambda a, b, c: ops.sum(a * b) * c,
    )
    for index, formula in enumerate(formulas):
        sketch = Sketch(place.dtype, FixedSource("corpus", PROGRAM, index))
        a, b, c = (sketch.drawn((35,), p.ordinary) for _ in range(3))
        y = formula(a, b, c)
        backward = place.direction == BACKWARD
        yield sketch.program([sketch.grad(y, _cotangent(sketch, y), a) if backward else y])
