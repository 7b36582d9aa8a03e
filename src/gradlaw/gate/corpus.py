"""The fixed cases that a lock is made on.

Every lock ever written depends on them, so an op's cases never change: a test holds their digests.
A new op or format gets new places, and anything else needs a new `CORPUS_VERSION` beside this one.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from gradlaw.backends.base import Greeting
from gradlaw.gate.corpus_calls import CAST_TARGETS, first_order_calls, second_order_call, small_call
from gradlaw.laws.checking.planning import Selection
from gradlaw.laws.checking.shrinking import size_of
from gradlaw.laws.generators import palettes as p
from gradlaw.laws.generators.calls import Call
from gradlaw.laws.generators.palettes import Palette
from gradlaw.laws.generators.sketch import Sketch, Term, invalid_programs, one_call
from gradlaw.laws.generators.sources import FixedSource
from gradlaw.spec import ops
from gradlaw.spec.conventions import PROGRAM
from gradlaw.spec.families import (
    FORWARD_OPS,
    MOVES,
    NORMS,
    UNARY,
)
from gradlaw.spec.formats import FORMATS, Format, float32
from gradlaw.spec.program import Program
from gradlaw.spec.shapes import Shape

CORPUS_VERSION = 1

FORWARD, BACKWARD, SECOND, REFUSAL = DIRECTIONS = ("forward", "backward", "second", "refusal")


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
        invalid = invalid_programs(op, dtype, CAST_TARGETS)
        by_error = {type(program.refusal()): program for program in reversed(invalid)}
        programs = [replace(program, outputs=("result",)) for program in by_error.values()]
    elif direction == SECOND:
        programs = [_second_derivatives(place)]
    else:
        chosen = first_order_calls(op, dtype, forward=direction == FORWARD, few_shapes=few_shapes)
        programs = [
            _case(place, each, palette, FixedSource("corpus", op, index))
            for index, (each, palette) in enumerate(chosen)
        ]
        programs += _on_views(place) if dtype is float32 and not few_shapes else []
    return sorted(programs, key=lambda program: size_of(program)[1])


def _case(place: Place, chosen: Call, palette: Palette, source: FixedSource) -> Program:
    """Only the place's own results are outputs, so that a change is seen in its own direction."""
    if place.direction == FORWARD:
        program = one_call(chosen, place.dtype, source, [palette], None)
        read_again = tuple(program.inputs) if palette is p.edges else ()
        return replace(program, outputs=("y", *read_again))
    cotangent = palette if palette in (p.negative_zeros, p.integers, p.tiny) else p.ordinary
    program = one_call(chosen, place.dtype, source, [palette], cotangent)
    return replace(program, outputs=tuple(step.out for step in program.steps[1:]))


_VIEWS: tuple[Callable[[Callable[[Shape], Term], Shape], Term], ...] = (
    lambda new, shape: ops.permute(new(shape[::-1]), axes=range(len(shape))[::-1]),
    lambda new, shape: ops.narrow(new((*shape[:-1], shape[-1] + 2)), -1, 1, shape[-1]),
    lambda new, shape: ops.broadcast_to(new((1, *shape[1:])), shape=shape),
    lambda new, shape: ops.broadcast_to(new((shape[0], *[1] * len(shape[1:]))), shape=shape),
)


def _on_views(place: Place) -> Iterator[Program]:
    """The operands and the cotangent are transposed, or sliced, or have a stride of zero."""
    op, shapes = small_call(place.op)
    for index, view in enumerate(_VIEWS):
        sketch = Sketch(place.dtype, FixedSource("corpus views", place.op, index))
        new = partial(sketch.drawn, palette=p.positive)
        operands = [view(new, shape) for shape in shapes if isinstance(shape, tuple)]
        results = [y := sketch.step(op, operands)]
        if place.direction == BACKWARD:
            new = partial(new, dtype=y.dtype, letter="g")
            g = view(new, y.shape) if y.shape else new(())
            results = [sketch.grad(y, g, x) for x in operands]
        yield sketch.program(results)


def _second_derivatives(place: Place) -> Program:
    chosen, palette = second_order_call(place.op)
    sketch = Sketch(place.dtype, FixedSource("corpus", place.op, 0))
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
        lambda a, b, c: a + b + a,
        lambda a, b, c: ops.sum(a * b) * c,
    )
    for index, formula in enumerate(formulas):
        sketch = Sketch(place.dtype, FixedSource("corpus", PROGRAM, index))
        a, b, c = (sketch.drawn((35,), p.ordinary) for _ in range(3))
        y = formula(a, b, c)
        if place.direction == BACKWARD:
            g = _cotangent(sketch, y)
            yield sketch.program([sketch.grad(y, g, a), g])
        else:
            yield sketch.program([y])
