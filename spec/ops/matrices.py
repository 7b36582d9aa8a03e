"""The matrix product, the linear layer, and the product as a matrix unit takes it."""

from collections.abc import Sequence
from math import prod
from typing import Literal

from gradlaw.spec.declaration import Example, Primitive, Reads, Saved, declare
from gradlaw.spec.errors import BadExtent, BadRank, FormatMismatch
from gradlaw.spec.formats import Format, float32
from gradlaw.spec.ops.arithmetic import cast
from gradlaw.spec.ops.broadcasting import stretch
from gradlaw.spec.ops.means import Widened
from gradlaw.spec.ops.movement import permute, reshape
from gradlaw.spec.shapes import Shape, broadcast, require_shape
from gradlaw.spec.traits import Contracts, Specialised
from gradlaw.spec.units import UNITS
from gradlaw.spec.values import V, Value


class Matmul(Contracts, Primitive):
    """Each product is rounded in the accumulator's format, then folded over ascending k."""

    takes = "a[..., m, k], b[..., k, n]"
    example = Example((2, 3, 5), (5, 5))
    reads = Reads.FIRST | Reads.SECOND

    def result_shape(self, *shapes: Shape) -> Shape:
        a, b = shapes
        if len(a) < 2 or len(b) < 2:
            raise BadRank("both operands need rank 2 or more, though `@` takes vectors too")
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


class LinearLayer(Contracts, Widened):
    """x @ weight^T + bias, with a weight of [outputs, inputs]."""

    name = "linear"
    takes = "x[..., inputs], weight[outputs, inputs], bias?[outputs]"
    example = Example((2, 3, 5), (5, 5))

    def result_shape(self, *shapes: Shape) -> Shape:
        x, weight, *bias = shapes
        if not x or len(weight) != 2:
            raise BadRank("x needs a last axis, and the weight rank 2")
        require_shape("the weight", weight, (weight[0], x[-1]))
        for shape in bias:
            require_shape("the bias", shape, weight[:1])
        return (*x[:-1], weight[0])

    def formula(self, x: Value, weight: Value, bias: Value | None = None) -> Value:
        rows = reshape(x, shape=(prod(x.shape[:-1]), x.shape[-1])) @ transposed(weight)
        rows = rows if bias is None else rows + bias
        return reshape(rows, shape=(*x.shape[:-1], weight.shape[0]))


class Mma(Specialised, Primitive):
    """a @ b + c, as the matrix unit of this GPU gives it. c and the result are float32."""

    takes = "a[..., m, k], b[..., k, n], c[..., m, n]"
    reads = Reads.FIRST | Reads.SECOND

    unit: Literal[*UNITS]  # type: ignore[valid-type]

    def result_format(self, *formats: Format) -> Format:
        (a, b, c), taken = formats, UNITS[self.unit]
        if a is not b or c is not float32:
            raise FormatMismatch("a and b must share one format, and c must be float32")
        if a not in taken:
            raise FormatMismatch(f"the {self.unit} takes {', '.join(map(str, taken))}, and no {a}")
        return float32

    def result_shape(self, *shapes: Shape) -> Shape:
        product = Matmul().result_shape(*shapes[:2])
        result = broadcast(product, shapes[2])
        require_shape("each matrix of c", result[-2:], product[-2:])
        return result

    def align(self, operands: Sequence[V], shape: Shape) -> Sequence[V]:
        return [*Matmul().align(operands[:2], shape), stretch(operands[2], shape)]

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        if position == 2:
            return cotangent
        other = transposed(cast(saved.operands[1 - position], dtype=float32))
        return cast(other @ cotangent if position else cotangent @ other, dtype=saved.operand.dtype)


matmul = declare(Matmul)
mma = declare(Mma)
linear = declare(LinearLayer)
