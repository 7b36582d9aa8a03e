"""Ops that only move words. Each derivative is the move in the other direction."""

from dataclasses import replace
from math import prod
from typing import Self

from gradlaw.spec.declaration import Composite, Example, Primitive, Saved, declare
from gradlaw.spec.errors import BadAxis, BadExtent, several
from gradlaw.spec.parameters import (
    Length,
    Permutation,
    Regrouping,
    Room,
    Start,
)
from gradlaw.spec.shapes import (
    Shape,
    insert_axis,
    replace_axis,
    require_extents,
    require_range,
    require_rank,
    resolve_axes,
)
from gradlaw.spec.traits import (
    AlongAxis,
    Moves,
)
from gradlaw.spec.values import Value


class Reshape(Moves, Primitive):
    """The same words, in row-major order, under another shape."""

    example = Example((2, 3, 4), shape=(4, 6))

    shape: Regrouping

    def result_shape(self, *shapes: Shape) -> Shape:
        if -1 in self.shape:
            raise BadExtent("an extent cannot be -1, though the method x.reshape works one out")
        require_extents(*self.shape)
        if prod(self.shape) != prod(shapes[0]):
            raise BadExtent("the two shapes hold different numbers of elements")
        return self.shape

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        return reshape(cotangent, shape=saved.operand.shape)


class Permute(Moves, Primitive):
    """Reorders the axes: axis i of the result is axis `axes[i]` of the operand."""

    example = Example((3, 3, 3), axes=(1, 2, 0))

    axes: Permutation

    def resolve(self, *shapes: Shape) -> Self:
        if len(self.axes) != len(shapes[0]):
            own = several(len(shapes[0]), "axis", "axes")
            raise BadAxis(f"the axes are not a permutation of {own}")
        return replace(self, axes=resolve_axes(self.axes, len(shapes[0])))

    def result_shape(self, *shapes: Shape) -> Shape:
        return tuple(shapes[0][axis] for axis in self.axes)

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        return permute(cotangent, axes=[self.axes.index(axis) for axis in range(len(self.axes))])


class Squeeze(AlongAxis, Moves, Composite):
    """Removes an axis of extent 1."""

    example = Example((1, 21, 1), axis=2)

    def result_shape(self, *shapes: Shape) -> Shape:
        if shapes[0][self.axis] != 1:
            raise BadExtent(f"axis {self.axis} has extent {shapes[0][self.axis]}, not 1")
        return replace_axis(shapes[0], self.axis)

    def compose(self, x: Value) -> Value:
        return reshape(x, shape=self.result_shape(x.shape))


class Unsqueeze(AlongAxis, Moves, Composite):
    """Inserts an axis of extent 1."""

    takes = "x[...]"
    example = Example((3, 7), axis=1)

    @staticmethod
    def counted_axes(rank: int) -> int:
        return rank + 1

    def result_shape(self, *shapes: Shape) -> Shape:
        return insert_axis(shapes[0], self.axis, 1)

    def compose(self, x: Value) -> Value:
        return reshape(x, shape=self.result_shape(x.shape))


class Narrow(AlongAxis, Moves, Primitive):
    """Keeps `length` elements of an axis, from `start` on. Its adjoint is `pad`."""

    example = Example((5, 7), axis=1, start=1, length=4)

    start: Start
    length: Length

    def result_shape(self, *shapes: Shape) -> Shape:
        require_range(self.start, self.length, shapes[0][self.axis])
        return replace_axis(shapes[0], self.axis, self.length)

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        extent = saved.operand.shape[self.axis]
        return pad(cotangent, axis=self.axis, start=self.start, extent=extent)


class Pad(AlongAxis, Moves, Primitive):
    """Places the operand at `start` among +0.0, in an axis of `extent`. Its adjoint is `narrow`."""

    example = Example((3, 7), axis=1, start=1, extent=10)

    start: Start
    extent: Room

    def result_shape(self, *shapes: Shape) -> Shape:
        require_range(self.start, shapes[0][self.axis], self.extent)
        return replace_axis(shapes[0], self.axis, self.extent)

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        length = saved.operand.shape[self.axis]
        return narrow(cotangent, axis=self.axis, start=self.start, length=length)


class Concat(AlongAxis, Moves, Primitive):
    """Joins one operand or more along an axis."""

    takes = "*parts[..., n]"
    example = Example((3, 7), (3, 2), (3, 2), axis=1)

    def result_shape(self, *shapes: Shape) -> Shape:
        for shape in shapes:
            require_rank(shape, len(shapes[0]))
        if len({replace_axis(shape, self.axis) for shape in shapes}) > 1:
            raise BadExtent(f"the extents must agree outside axis {self.axis}")
        return replace_axis(shapes[0], self.axis, sum(shape[self.axis] for shape in shapes))

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        start = sum(earlier.shape[self.axis] for earlier in saved.operands[:position])
        length = saved.operands[position].shape[self.axis]
        return narrow(cotangent, axis=self.axis, start=start, length=length)


class Flip(AlongAxis, Moves, Primitive):
    """Reverses an axis. It is its own adjoint."""

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        return self(cotangent)


class Detach(Primitive):
    """The operand's words, as a constant: no gradient passes."""

    kinds = Moves.kinds
    constants = (0,)
    internal = True


reshape = declare(Reshape)
permute = declare(Permute)
squeeze = declare(Squeeze)
unsqueeze = declare(Unsqueeze)
narrow = declare(Narrow)
pad = declare(Pad)
concat = declare(Concat)
flip = declare(Flip)
detach = declare(Detach)
