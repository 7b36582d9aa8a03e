"""Reading an axis by windows or by a list of indices, and the sums that are the adjoints."""

from gradlaw.spec.declaration import Example, Primitive, Saved, declare
from gradlaw.spec.errors import BadExtent, BadRank
from gradlaw.spec.parameters import (
    Dilation,
    Extent,
    Lanes,
    Picks,
    Places,
    Size,
    Span,
    Stride,
)
from gradlaw.spec.shapes import Shape, replace_axis, require_extents, require_indices, window_count
from gradlaw.spec.traits import (
    AlongAxis,
    Repeats,
    Sums,
)
from gradlaw.spec.values import Value


class Unfold(AlongAxis, Repeats, Primitive):
    """Turns an axis into two, `(windows, size)`, in place. Its adjoint is `fold`."""

    example = Example((2, 12), axis=1, size=3, stride=2, dilation=2)

    size: Size
    stride: Stride
    dilation: Dilation = 1

    def result_shape(self, *shapes: Shape) -> Shape:
        windows = window_count(shapes[0][self.axis], self.size, self.stride, self.dilation)
        return replace_axis(shapes[0], self.axis, windows, self.size)

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        return fold(cotangent, extent=saved.operand.shape[self.axis], **self.parameters)


class Fold(AlongAxis, Sums, Primitive):
    """Adds windows back into an axis of `extent`, in ascending order. Its adjoint is `unfold`."""

    takes = "x[..., windows, lanes]"
    example = Example((4, 3, 2), axis=0, size=3, stride=2, extent=12, dilation=2)

    size: Lanes
    stride: Stride
    extent: Span
    dilation: Dilation = 1

    @staticmethod
    def counted_axes(rank: int) -> int:
        if rank < 2:
            raise BadRank("it needs an axis of windows and an axis of lanes")
        return rank - 1

    def result_shape(self, *shapes: Shape) -> Shape:
        (shape,) = shapes
        require_extents(self.extent)
        windows = window_count(self.extent, self.size, self.stride, self.dilation)
        if shape[self.axis : self.axis + 2] != (windows, self.size):
            raise BadExtent(f"the count of windows of {self.size} in that extent is {windows}")
        return (*shape[: self.axis], self.extent, *shape[self.axis + 2 :])

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        return Unfold(self.axis, self.size, self.stride, self.dilation)(cotangent)


class Gather(AlongAxis, Repeats, Primitive):
    """Takes the slices at `indices`, which may repeat. Its adjoint is `scatter`."""

    example = Example((4, 6), axis=0, indices=(3, 0, 3, 1, 3))

    indices: Picks

    def result_shape(self, *shapes: Shape) -> Shape:
        require_indices(self.indices, shapes[0][self.axis])
        return replace_axis(shapes[0], self.axis, len(self.indices))

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        return Scatter(self.axis, self.indices, saved.operand.shape[self.axis])(cotangent)


class Scatter(AlongAxis, Sums, Primitive):
    """Adds slice i to the slice at `indices[i]`, in ascending i. Its adjoint is `gather`."""

    example = Example((5, 5), axis=0, indices=(3, 0, 3, 1, 3), extent=4)

    indices: Places
    extent: Extent

    def result_shape(self, *shapes: Shape) -> Shape:
        require_extents(self.extent)
        if len(self.indices) != shapes[0][self.axis]:
            raise BadExtent(f"it needs one index for each slice, and so {shapes[0][self.axis]}")
        require_indices(self.indices, self.extent)
        return replace_axis(shapes[0], self.axis, self.extent)

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        return Gather(self.axis, self.indices)(cotangent)


unfold = declare(Unfold)
fold = declare(Fold)
gather = declare(Gather)
scatter = declare(Scatter)
