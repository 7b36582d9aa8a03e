"""Broadcasts, and the ordered sums that are their adjoints."""

from dataclasses import replace
from typing import Self

from gradlaw.spec.declaration import Composite, Example, Primitive, Saved, declare
from gradlaw.spec.errors import BadRank, IncompatibleBroadcast, NotReducible
from gradlaw.spec.ops.movement import reshape, unsqueeze
from gradlaw.spec.parameters import (
    Expansion,
    Extent,
    NewAxes,
    Reduction,
)
from gradlaw.spec.shapes import (
    Shape,
    broadcast,
    insert_axis,
    require_extents,
    require_positive,
    resolve_axes,
)
from gradlaw.spec.traits import (
    AlongAxis,
    Reduces,
    Repeats,
    Sums,
)
from gradlaw.spec.values import V, Value


class BroadcastTo(Repeats, Primitive):
    """Stretches the operand to `shape`, by numpy's rule. Its adjoint is `sum_to_size`."""

    example = Example((3, 1, 2), shape=(2, 3, 3, 2))

    shape: Expansion

    def result_shape(self, *shapes: Shape) -> Shape:
        require_extents(*self.shape)
        if broadcast(shapes[0], self.shape) != self.shape:
            raise IncompatibleBroadcast(f"{list(shapes[0])} does not stretch to {list(self.shape)}")
        return self.shape

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        return sum_to_size(cotangent, shape=saved.operand.shape)


class ReduceTo(Sums, Primitive):
    """Sums down to `shape`: one left fold from +0.0 for each element, on equal shapes too."""

    example = Example((2, 3, 3, 2), shape=(3, 1, 2))

    shape: Reduction

    def result_shape(self, *shapes: Shape) -> Shape:
        require_extents(*self.shape)
        if broadcast(shapes[0], self.shape) != shapes[0]:
            raise NotReducible(f"{list(self.shape)} is not a reduction of {list(shapes[0])}")
        return self.shape

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        return broadcast_to(cotangent, shape=saved.operand.shape)


class SumToSize(Sums, Composite):
    """The operand's exact words on equal shapes, and `reduce_to` on any other."""

    example = ReduceTo.example

    shape: Reduction

    def result_shape(self, *shapes: Shape) -> Shape:
        return ReduceTo(self.shape).result_shape(*shapes)

    def compose(self, x: Value) -> Value:
        if x.shape == self.shape:
            return reshape(x, shape=self.shape)
        return reduce_to(x, shape=self.shape)


class Sum(Sums, Composite):
    """Sums every element, to rank 0."""

    def result_shape(self, *shapes: Shape) -> Shape:
        return ()

    def compose(self, x: Value) -> Value:
        return reduce_to(x, shape=())


class BroadcastAlong(AlongAxis, Repeats, Primitive):
    """Repeats the operand along one new axis. Its adjoint is `sum_along`."""

    takes = "x[...]"
    example = Example((3, 7), axis=1, extent=3)

    extent: Extent

    @staticmethod
    def counted_axes(rank: int) -> int:
        return rank + 1

    def result_shape(self, *shapes: Shape) -> Shape:
        require_positive(extent=self.extent)
        return insert_axis(shapes[0], self.axis, self.extent)

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        return sum_along(cotangent, axis=self.axis)


class SumAlong(Reduces, Sums, Primitive):
    """Sums along one axis, which is removed. Its adjoint is `broadcast_along`."""

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        shape = saved.operand.shape
        if shape[self.axis] == 0:  # `broadcast_along` refuses an empty axis
            return broadcast_to(unsqueeze(cotangent, axis=self.axis), shape=shape)
        return broadcast_along(cotangent, axis=self.axis, extent=shape[self.axis])


class BroadcastAxes(Repeats, Composite):
    """Stretches to `shape`, of which `axes` are the new axes."""

    example = Example((3, 3), axes=(0, 2), shape=(2, 3, 3, 3))

    axes: NewAxes
    shape: Expansion

    def resolve(self, *shapes: Shape) -> Self:
        if not self.shape and self.axes == (-1,):  # rank 0 has no last axis to add
            return replace(self, axes=())
        return replace(self, axes=resolve_axes(self.axes, len(self.shape)))

    def result_shape(self, *shapes: Shape) -> Shape:
        if len(shapes[0]) + len(self.axes) != len(self.shape):
            raise BadRank(f"the operand must have rank {len(self.shape) - len(self.axes)}")
        return BroadcastTo(self.shape).result_shape(self.with_new_axes(shapes[0]))

    def with_new_axes(self, shape: Shape) -> Shape:
        for axis in sorted(self.axes):
            shape = insert_axis(shape, axis, 1)
        return shape

    def compose(self, x: Value) -> Value:
        return broadcast_to(reshape(x, shape=self.with_new_axes(x.shape)), shape=self.shape)


def stretch(x: V, shape: Shape) -> V:
    """`broadcast_to`, recorded only where the shape changes."""
    return x if x.shape == shape else BroadcastTo(shape)(x)


broadcast_to = declare(BroadcastTo)
reduce_to = declare(ReduceTo)
sum_to_size = declare(SumToSize)
sum = declare(Sum)
broadcast_along = declare(BroadcastAlong)
sum_along = declare(SumAlong)
broadcast_axes = declare(BroadcastAxes)
