"""Reading an axis by windows or by indices, and the sums that are the adjoints."""

from gradlaw.spec.declaration import AlongAxis, Primitive, Saved, declare
from gradlaw.spec.errors import BadExtent, BadIndex, BadRank
from gradlaw.spec.parameters import Integers
from gradlaw.spec.shapes import Shape, replace_axis, require_extents, window_count
from gradlaw.spec.values import Value


class Unfold(AlongAxis, Primitive):
    """Turns an axis into two, `(windows, size)`, in place. Its adjoint is `fold`."""

    size: int
    stride: int
    dilation: int = 1

    def result_shape(self, *shapes: Shape) -> Shape:
        windows = window_count(shapes[0][self.axis], self.size, self.stride, self.dilation)
        return replace_axis(shapes[0], self.axis, windows, self.size)

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        return fold(cotangent, extent=saved.operand.shape[self.axis], **self.parameters)


class Fold(AlongAxis, Primitive):
    """Adds windows back into an axis of `extent`, in ascending order. Its adjoint is `unfold`."""

    size: int
    stride: int
    extent: int
    dilation: int = 1

    def counted_axes(self, rank: int) -> int:
        if rank < 2:
            raise BadRank("it needs an axis of windows and an axis of lanes")
        return rank - 1

    def result_shape(self, *shapes: Shape) -> Shape:
        (shape,) = shapes
        require_extents(self.extent)
        windows = window_count(self.extent, self.size, self.stride, self.dilation)
        if shape[self.axis : self.axis + 2] != (windows, self.size):
            raise BadExtent(f"that extent has {windows} windows of {self.size}")
        return (*shape[: self.axis], self.extent, *shape[self.axis + 2 :])

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        return Unfold(self.axis, self.size, self.stride, self.dilation)(cotangent)


class Gather(AlongAxis, Primitive):
    """Takes the slices at `indices`, which may repeat. Its adjoint is `scatter`."""

    indices: Integers

    def result_shape(self, *shapes: Shape) -> Shape:
        require_indices(self.indices, shapes[0][self.axis])
        return replace_axis(shapes[0], self.axis, len(self.indices))

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        return Scatter(self.axis, self.indices, saved.operand.shape[self.axis])(cotangent)


class Scatter(AlongAxis, Primitive):
    """Adds slice i to the slice at `indices[i]`, in ascending i. Its adjoint is `gather`."""

    indices: Integers
    extent: int

    def result_shape(self, *shapes: Shape) -> Shape:
        require_extents(self.extent)
        if len(self.indices) != shapes[0][self.axis]:
            raise BadExtent(f"it needs {shapes[0][self.axis]} indices, one for each slice")
        require_indices(self.indices, self.extent)
        return replace_axis(shapes[0], self.axis, self.extent)

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        return Gather(self.axis, self.indices)(cotangent)


def require_indices(indices: Integers, extent: int) -> None:
    for index in (min(indices), max(indices)) if indices else ():
        if not 0 <= index < extent:
            raise BadIndex(f"index {index} is outside an axis of {extent}")


unfold = declare(Unfold)
fold = declare(Fold)
gather = declare(Gather)
scatter = declare(Scatter)
