"""The reference's loops, made to keep what a mask or an index decided, and from what."""

from collections.abc import Iterator, Sequence
from itertools import chain

from gradlaw.explain.scalars import (
    Aligned,
    Choice,
    Decision,
    Pick,
    Role,
    Scalar,
    Tracing,
    Winner,
    negated,
)
from gradlaw.reference.dense import Dense, Index, indices
from gradlaw.reference.loops import Loops, factors, row
from gradlaw.reference.units import blocks_of
from gradlaw.spec.declaration import Primitive
from gradlaw.spec.formats import boolean
from gradlaw.spec.ops.elementwise import Binary
from gradlaw.spec.ops.lookups import LastWriters, Take
from gradlaw.spec.ops.masks import Where
from gradlaw.spec.ops.matrices import Mma
from gradlaw.spec.ops.ordering import Ranking
from gradlaw.spec.ops.selection import Select, Winners
from gradlaw.spec.shapes import Shape, replace_axis
from gradlaw.spec.traits import Moves, Selects
from gradlaw.spec.units import UNITS

_AMONG_BOOLS = {"mul": "logical_and", "add": "logical_or"}


def traced(
    op: Primitive, operands: Sequence[Dense[Scalar]], in_rule_of: Primitive | None
) -> Dense[Scalar]:
    is_mirrored = _is_least(op) or (
        isinstance(op, Select) and isinstance(in_rule_of, Binary) and _is_least(in_rule_of)
    )
    role = Role.PADDING if op.name == "pad" else Role.START_OF_SUM
    result = Loops[Scalar]("trace", Tracing(role, is_mirrored=is_mirrored)).run(op, operands)
    scalars: Sequence[Scalar] = result.elements
    if isinstance(op, Winners):
        scalars = [_as_one_contest(mark, is_least=_is_least(in_rule_of)) for mark in scalars]
    elif isinstance(op, Mma):
        scalars = [_in_blocks(op, operands, index) for index in indices(result.shape)]
    elif isinstance(op, Where):
        scalars = [*map(_masked, *(x.elements for x in operands))]
    elif isinstance(op, Take):
        scalars = [*_taken(op, result, operands[1])]
    elif not (result.dtype.is_float or isinstance(op, Moves) or op.name == "detach"):
        name = _AMONG_BOOLS.get(op.name, op.name) if result.dtype is boolean else op.name
        pairs = zip(scalars, _grounds(op, operands, result.shape), strict=True)
        scalars = [Decision(name, x.dtype, x.word, grounds) for x, grounds in pairs]
    return Dense(result.dtype, result.shape, tuple(scalars))


def _in_blocks(op: Mma, operands: Sequence[Dense[Scalar]], at: Index) -> Scalar:
    a, b, c = operands
    unit, pairs, total = UNITS[op.unit][a.dtype], factors(a, b, at), c[at]
    words = [[x.word for x in pair] for pair in pairs]
    for count, block in enumerate(blocks_of(unit, a.dtype, words, total.word)):
        own = chain(*pairs[count * unit.length : (count + 1) * unit.length])
        total = Aligned(op.name, c.dtype, block.result, (*own, total), unit, block)
    return total


def _is_least(op: Primitive | None) -> bool:
    return isinstance(op, Selects) and op.is_least


def _as_one_contest(mark: Scalar, *, is_least: bool) -> Winner:
    """`winners` marks an element after a chain of contests. What counts is who won its row."""
    element, top = mark.operands[:2]
    if isinstance(top, Choice):
        (top,) = top.carried
    rivals = (negated(top), negated(element)) if is_least else (top, element)
    return Winner("winner", mark.dtype, mark.word, rivals, is_least)


def _masked(mask: Scalar, a: Scalar, b: Scalar) -> Pick:
    chosen, other = (a, b) if mask.word else (b, a)
    return Pick("where", chosen.dtype, chosen.word, (mask, chosen), other)


def _taken(op: Take, result: Dense[Scalar], places: Dense[Scalar]) -> Iterator[Pick]:
    for index, x in result.items():
        place = places[index[op.axis : op.axis + len(places.shape)]]
        yield Pick("take", x.dtype, x.word, (place, x), None)


def _grounds(
    op: Primitive, operands: Sequence[Dense[Scalar]], shape: Shape
) -> Iterator[tuple[Scalar, ...]]:
    """For each element of the result, the scalars that it follows from."""
    x = operands[0]
    if isinstance(op, LastWriters):
        return (x.elements for _ in indices(shape))
    if not isinstance(op, Ranking):
        return zip(*(operand.elements for operand in operands), strict=True)
    rows = {at: tuple(row(x, op.axis, at)) for at in indices(replace_axis(x.shape, op.axis))}
    return (rows[replace_axis(at, op.axis) if shape == x.shape else at] for at in indices(shape))
