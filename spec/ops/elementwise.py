"""The shape rule that all elementwise ops share."""

from collections.abc import Sequence
from functools import reduce

from gradlaw.spec.declaration import Primitive, V
from gradlaw.spec.ops.broadcasting import stretch
from gradlaw.spec.shapes import Shape, broadcast


class Elementwise(Primitive):
    """Each element of the result comes from the operands' elements at the same index."""

    keeps_shape = True

    def result_shape(self, *shapes: Shape) -> Shape:
        return shapes[0] if shapes.count(shapes[0]) == len(shapes) else reduce(broadcast, shapes)

    def align(self, operands: Sequence[V], shape: Shape) -> Sequence[V]:
        return operands if self.arity == 1 else [stretch(operand, shape) for operand in operands]


class Binary(Elementwise):
    """Two operands, either of which may be a literal."""

    arity = 2
    takes_literal = True
