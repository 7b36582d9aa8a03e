"""The matrix product."""

from collections.abc import Sequence

from gradlaw.spec.declaration import Example, Primitive, Reads, Saved, declare
from gradlaw.spec.errors import BadExtent, BadRank
from gradlaw.spec.ops.broadcasting import stretch
from gradlaw.spec.ops.movement import permute
from gradlaw.spec.shapes import Shape, broadcast
from gradlaw.spec.traits import (
    Contracts,
)
from gradlaw.spec.values import V, Value


class Matmul(Contracts, Primitive):
    """Each product is rounded in the accumulator's format, then folded over ascending k."""

    takes = "a[..., m, k], b[..., k, n]"
    example = Example((2, 3, 5), (5, 5))
    reads = Reads.FIRST | Reads.SECOND

    def result_shape(self, *shapes: Shape) -> Shape:
        a, b = shapes
        if len(a) < 2 or len(b) < 2:
            raise BadRank("both operands need rank 2 or more")
        if a[-1] != b[-2]:
            raise BadExtent(f"the inner extents {a[-1]} and {b[-2]} must agree")
        return (*broadcast(a[:-2], b[:-2]), a[-2], b[-1])

    def align(self, operands: Sequence[V], shape: Shape) -> Sequence[V]:
        return [stretch(operand, shape[:-2] + operand.shape[-2:]) for operand in operands]

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        a, b = saved.operands
        return cotangent @ transposed(b) if position == 0 else transposed(a) @ cotangent


def transposed(x: V) -> V:
    """Each matrix of `x`, transposed."""
    rank = len(x.shape)
    return permute(x, axes=(*range(rank - 2), rank - 1, rank - 2))


matmul = declare(Matmul)
