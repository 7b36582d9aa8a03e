"""Reading and writing an axis by a tensor of indices."""

from collections.abc import Sequence
from math import prod

from gradlaw.spec import limits
from gradlaw.spec.declaration import Composite, Example, Primitive, Reads, Saved, declare
from gradlaw.spec.formats import int64
from gradlaw.spec.ops.broadcasting import BroadcastTo, stretch
from gradlaw.spec.ops.movement import concat, reshape
from gradlaw.spec.parameters import Extent, Integers
from gradlaw.spec.shapes import (
    Shape,
    broadcast,
    replace_axis,
    require_extents,
    require_rank,
    require_shape,
)
from gradlaw.spec.traits import AlongAxis, Decides, Indexed, Moves, Repeats, Sums
from gradlaw.spec.values import Value


class Take(Indexed, Repeats, Primitive):
    """The slices at `indices`, whose axes take the place of `axis`. Its adjoint is `add_at`."""

    takes = "x[..., n], indices:index[...]"
    example = Example((4, 6), (2, 3), axis=0)
    constants = (1,)
    reads = Reads.SECOND

    def result_shape(self, *shapes: Shape) -> Shape:
        return replace_axis(shapes[0], self.axis, *shapes[1])

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        x, indices = saved.operands
        return add_at(stretch(cotangent.constant(0), x.shape), indices, cotangent, axis=self.axis)


class Writes(Indexed):
    """It gives x, changed at `indices` by updates of the shape that `take` would give."""

    takes = "x[..., n], indices:index[...], updates[...]"
    example = Example((4, 5), (5,), (5, 5), axis=0)

    def result_shape(self, *shapes: Shape) -> Shape:
        x, indices, updates = shapes
        require_shape("the updates", updates, Take(self.axis).result_shape(x, indices))
        return x


class AddAt(Writes, Sums, Primitive):
    """Adds each slice of the updates to x at its index, in the indices' row-major order."""

    constants = (1,)
    reads = Reads.SECOND

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        return cotangent if position == 0 else take(cotangent, saved.operands[1], axis=self.axis)


class PutAt(Writes, Moves, Composite):
    """Overwrites x at each index with a slice of the updates. The last duplicate wins."""

    def compose(self, x: Value, indices: Value, updates: Value) -> Value:
        slices = reshape(updates, shape=replace_axis(x.shape, self.axis, prod(indices.shape)))
        sources = last_writers(indices, extent=x.shape[self.axis])
        return take(concat([x, slices], axis=self.axis), sources, axis=self.axis)


class TakeAlong(Indexed, Repeats, Composite):
    """From each row along `axis`, the elements at that row's own indices."""

    takes = "x[..., n], indices:index[..., count]"
    example = Example((4, 6), (5, 6), axis=0)

    def result_shape(self, *shapes: Shape) -> Shape:
        x, indices = shapes
        require_rank(indices, len(x))
        rows = broadcast(replace_axis(x, self.axis, 1), replace_axis(indices, self.axis, 1))
        return replace_axis(rows, self.axis, indices[self.axis])

    def check_indices(self, shape: Shape, indices: Sequence[int]) -> None:
        """With no rows, no index is read."""
        super().check_indices(shape, indices if prod(replace_axis(shape, self.axis)) else ())

    def compose(self, x: Value, indices: Value) -> Value:
        indices = stretch(indices, self.result_shape(x.shape, indices.shape))
        places = offsets(indices, axis=self.axis, shape=x.shape)
        return take(reshape(x, shape=(prod(x.shape),)), places, axis=0)


class Offsets(AlongAxis, Decides, Primitive):
    """For each index along `axis`, the row-major position of its element in a tensor of `shape`."""

    takes = "indices:index[..., n]"
    gives = int64
    constants = (0,)
    internal = True

    shape: Integers
    from_end: bool = True

    def result_shape(self, *shapes: Shape) -> Shape:
        require_rank(self.shape, len(shapes[0]))
        limits.check_shape(self.shape)
        rows = BroadcastTo(replace_axis(shapes[0], self.axis))
        rows.result_shape(replace_axis(self.shape, self.axis))
        return shapes[0]


class LastWriters(Decides, Primitive):
    """For each position of an axis: itself, or `extent` plus the place of the last index to it."""

    takes = "indices:index[...]"
    gives = int64
    constants = (0,)
    internal = True

    extent: Extent

    def result_shape(self, *shapes: Shape) -> Shape:
        require_extents(self.extent)
        return (self.extent,)


take = declare(Take)
add_at = declare(AddAt)
put_at = declare(PutAt)
take_along = declare(TakeAlong)
offsets = declare(Offsets)
last_writers = declare(LastWriters)
