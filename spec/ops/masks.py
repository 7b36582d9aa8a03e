"""Comparisons, which give masks, and the ops that take one."""

from collections.abc import Callable
from math import inf
from operator import eq, ge, gt, le, lt, ne
from typing import Any, ClassVar

from gradlaw.spec.declaration import Composite, Example, Reads, Saved, declare
from gradlaw.spec.errors import BadRank
from gradlaw.spec.formats import KINDS, boolean, int64
from gradlaw.spec.ops.elementwise import Aligned, Binary
from gradlaw.spec.ops.selection import abs
from gradlaw.spec.parameters import Diagonal
from gradlaw.spec.shapes import Shape
from gradlaw.spec.traits import Decides, Elementwise, Moves
from gradlaw.spec.values import V, Value
from gradlaw.spec.words import Words


class Comparison(Decides, Binary):
    """As IEEE 754 has it: the zeros are equal, and a NaN is only ever unequal."""

    kinds = tuple(KINDS.values())
    gives = boolean
    constants = (0, 1)
    relation: ClassVar[Callable[[Any, Any], Any]]


class Equal(Comparison):
    """a == b."""

    relation = eq


class NotEqual(Comparison):
    """a != b. It is true if either is NaN."""

    relation = ne


class Less(Comparison):
    """a < b."""

    relation = lt


class LessEqual(Comparison):
    """a <= b."""

    relation = le


class Greater(Comparison):
    """a > b."""

    relation = gt


class GreaterEqual(Comparison):
    """a >= b."""

    relation = ge


class Isnan(Elementwise, Decides, Composite):
    """Whether x is a NaN."""

    gives = boolean

    def compose(self, x: Value) -> Value:
        return not_equal(x, x)


class Isinf(Elementwise, Decides, Composite):
    """Whether x is an infinity of either sign."""

    gives = boolean

    def compose(self, x: Value) -> Value:
        return equal(abs(x), inf)


class Logical(Elementwise, Decides, Composite):
    """An op on masks alone."""

    takes = "a:bool[...], b:bool[...]"
    kinds = (boolean,)
    gives = boolean


class LogicalAnd(Logical):
    """Whether both are true."""

    def compose(self, a: Value, b: Value) -> Value:
        return a * b


class LogicalOr(Logical):
    """Whether either is true."""

    def compose(self, a: Value, b: Value) -> Value:
        return a + b


class LogicalNot(Logical):
    """Whether x is false."""

    takes = "x:bool[...]"

    def compose(self, x: Value) -> Value:
        return equal(x, 0)


class Where(Moves, Aligned):
    """a's word where the mask is true, and else b's. The other gets +0.0 for a gradient."""

    takes = "mask:bool[...], a[...], b[...]"
    takes_literal = True
    constants = (0,)
    reads = Reads.FIRST

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        mask = saved.operand
        return where(mask, cotangent, 0) if position == 1 else where(mask, 0, cotangent)


def diagonals(beside: V, rows: int, columns: int) -> V:
    """For each element of a matrix, its column less its row."""
    column = beside.leaf(Words.pack(int64, (columns,), range(columns)))
    return column - beside.leaf(Words.pack(int64, (rows, 1), range(rows)))


class Triangle(Moves, Composite):
    """Keeps one side of a diagonal of each matrix, and that diagonal. The rest is +0.0."""

    takes = "x[..., rows, columns]"
    example = Example((2, 4, 5), diagonal=1)

    diagonal: Diagonal = 0

    def result_shape(self, *shapes: Shape) -> Shape:
        if len(shapes[0]) < 2:
            raise BadRank("it needs rank 2 or more")
        return shapes[0]


class Tril(Triangle):
    """The elements on and below a diagonal, among +0.0."""

    def compose(self, x: Value) -> Value:
        return where(diagonals(x, *x.shape[-2:]) <= self.diagonal, x, 0)


class Triu(Triangle):
    """The elements on and above a diagonal, among +0.0."""

    def compose(self, x: Value) -> Value:
        return where(diagonals(x, *x.shape[-2:]) >= self.diagonal, x, 0)


equal = declare(Equal)
not_equal = declare(NotEqual)
less = declare(Less)
less_equal = declare(LessEqual)
greater = declare(Greater)
greater_equal = declare(GreaterEqual)
isnan = declare(Isnan)
isinf = declare(Isinf)
logical_and = declare(LogicalAnd)
logical_or = declare(LogicalOr)
logical_not = declare(LogicalNot)
where = declare(Where)
tril = declare(Tril)
triu = declare(Triu)
