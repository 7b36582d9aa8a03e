"""What an op can be. Laws, conventions and the judge speak of these, and not of lists of names."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import ClassVar, Self

from gradlaw.spec.declaration import Example, Op
from gradlaw.spec.formats import KINDS
from gradlaw.spec.parameters import Axis
from gradlaw.spec.shapes import Shape, broadcast, replace_axis, require_indices, resolve_axis


class Elementwise(Op):
    """Each element of the result comes from the operands' elements at the same index."""

    def result_shape(self, *shapes: Shape) -> Shape:
        return shapes[0] if shapes.count(shapes[0]) == len(shapes) else reduce(broadcast, shapes)


class AlongAxis(Op):
    """An op with an `axis` parameter."""

    takes = "x[..., n]"
    example = Example((3, 5, 4), axis=1)

    axis: Axis

    @staticmethod
    def counted_axes(rank: int) -> int:
        """How many axes `axis` is counted among, given the operand's rank."""
        return rank

    def resolve(self, *shapes: Shape) -> Self:
        axis = resolve_axis(self.axis, self.counted_axes(len(shapes[0])))
        return self if axis == self.axis else replace(self, axis=axis)


class Reduces(AlongAxis):
    """Its result lacks the axis."""

    def result_shape(self, *shapes: Shape) -> Shape:
        return replace_axis(shapes[0], self.axis)


class OnImages(Op):
    """It slides a window over the height and the width."""

    takes = "x[batch, channels, height, width]"


class Linear(Op):
    """Before rounding, it is linear in its operands taken together."""


class Bilinear(Op):
    """Before rounding, it is linear in each of its two operands, but for a bias."""


class Moves(Linear):
    """It only moves words, and so keeps a NaN's payload."""

    kinds = tuple(KINDS.values())


class Repeats(Moves):
    """It can copy an element more than once, so that its gradient is a sum."""


class Sums(Linear):
    """Each result is one ordered sum of elements."""


class Averages(Linear):
    """Each result is one ordered sum of elements, divided by their count."""


class Contracts(Bilinear):
    """Each result is one ordered sum of products."""


class Selects(Op):
    """Each result is the word that wins among some lanes, and the winner gets the cotangent."""

    is_least: ClassVar[bool] = False
    """Whether the least wins, as the greatest would among the negated lanes."""


class Decides(Op):
    """Its result is a mask or indices, and so is right or wrong, and has no gradient."""


class Rearranges(Op):
    """Each result is the word of an operand, and their values decide which."""


class Indexed(AlongAxis):
    """Its second operand holds indices into the axis, which may count from the end."""

    def check_indices(self, shape: Shape, indices: Sequence[int]) -> None:
        require_indices(indices, shape[self.axis], from_end=True)


class Specialised(Op):
    """It has formats of its own, so the laws of every op leave it to laws of its own."""


class Convolves(Contracts):
    """It slides filters over the axes after the channels."""
