"""Pooling and convolution on [batch, channels, height, width], composed from windows."""

from functools import reduce
from itertools import chain

from gradlaw.spec import limits
from gradlaw.spec.declaration import Composite, Example, declare
from gradlaw.spec.errors import BadExtent, WindowDoesNotFit
from gradlaw.spec.ops.indexing import gather, unfold
from gradlaw.spec.ops.matrices import transposed
from gradlaw.spec.ops.means import MeanAlong, Widened
from gradlaw.spec.ops.movement import narrow, pad, permute, reshape, squeeze
from gradlaw.spec.ops.selection import maximum
from gradlaw.spec.parameters import (
    Dilation,
    Padding,
    Size,
    Stride,
)
from gradlaw.spec.shapes import (
    Shape,
    replace_axis,
    require_extents,
    require_positive,
    require_rank,
    window_count,
)
from gradlaw.spec.traits import (
    Averages,
    Contracts,
    OnImages,
    Selects,
)
from gradlaw.spec.values import V, Value

# Unfolding the height makes two axes of it, which moves the width from axis 3 to axis 4.
HEIGHT, WIDTH_AFTER_HEIGHT = 2, 4


def as_lanes(windows: V) -> V:
    """From [batch, channels, rows, size, columns, size] to one last axis of row-major lanes."""
    batch, channels, rows, size, columns, _ = windows.shape
    grouped = permute(windows, axes=(0, 1, 2, 4, 3, 5))
    return reshape(grouped, shape=(batch, channels, rows, columns, size * size))


class Pool(OnImages):
    """One result for each square window of each channel."""

    size: Size
    stride: Stride


class MaxPool(Pool, Selects, Composite):
    """The left fold of `maximum` over each window's lanes, so a tie goes to the earliest lane."""

    example = Example((1, 2, 5, 6), size=3, stride=2, padding=1)

    padding: Padding = 0
    dilation: Dilation = 1

    def result_shape(self, *shapes: Shape) -> Shape:
        (shape,) = shapes
        require_rank(shape, 4)
        require_positive(size=self.size, stride=self.stride, dilation=self.dilation)
        require_extents(self.padding)
        result = (*shape[:2], self.windows(shape[2]), self.windows(shape[3]))
        limits.check_shape((*result, self.size, self.size))
        limits.check_steps(2 * self.size * self.size)
        if self.padding and not all(map(self.every_window_has_a_lane, shape[2:])):
            raise WindowDoesNotFit("a window has no lane inside the input")
        return result

    def windows(self, extent: int) -> int:
        return window_count(extent + 2 * self.padding, self.size, self.stride, self.dilation)

    def inside(self, window: int, extent: int) -> range:
        """Where a window's lanes that lie inside the input stand."""
        start = window * self.stride - self.padding
        stop = min(start + self.size * self.dilation, extent)
        return range(start if start >= 0 else start % self.dilation, stop, self.dilation)

    def every_window_has_a_lane(self, extent: int) -> bool:
        count = self.windows(extent)
        # A window between the two ends misses the input only if its lanes can step over it.
        between = range(1, min(count, self.dilation)) if self.dilation > extent else ()
        return all(self.inside(window, extent) for window in chain((0, count - 1), between))

    def unfolded(self, x: V, axis: int) -> V:
        if not self.padding:
            return unfold(x, axis=axis, size=self.size, stride=self.stride, dilation=self.dilation)
        # A lane outside the input repeats the nearest lane inside. A repeat cannot change which
        # element wins, so this is the same as skipping the lane.
        extent, count = x.shape[axis], self.windows(x.shape[axis])
        indices = []
        for window in range(count):
            start, inside = window * self.stride - self.padding, self.inside(window, extent)
            lanes = (start + lane * self.dilation for lane in range(self.size))
            indices += [min(max(lane, inside[0]), inside[-1]) for lane in lanes]
        taken = gather(x, axis=axis, indices=indices)
        return reshape(taken, shape=replace_axis(x.shape, axis, count, self.size))

    def compose(self, x: Value) -> Value:
        lanes = as_lanes(self.unfolded(self.unfolded(x, HEIGHT), WIDTH_AFTER_HEIGHT))
        each = (narrow(lanes, axis=4, start=lane, length=1) for lane in range(lanes.shape[4]))
        return squeeze(reduce(maximum, each), axis=4)


class AvgPool(Pool, Averages, Widened):
    """The mean of each window's lanes, in row-major order."""

    example = Example((1, 2, 5, 6), size=3, stride=1)

    def result_shape(self, *shapes: Shape) -> Shape:
        (shape,) = shapes
        require_rank(shape, 4)
        return (*shape[:2], *(window_count(n, self.size, self.stride, 1) for n in shape[2:]))

    def formula(self, x: Value) -> Value:
        for axis in (HEIGHT, WIDTH_AFTER_HEIGHT):
            x = unfold(x, axis=axis, size=self.size, stride=self.stride)
        return MeanAlong(axis=4).formula(as_lanes(x))


class Conv2d(OnImages, Contracts, Composite):
    """Cross-correlation with a weight of [filters, channels, height, width]: windows, `matmul`."""

    takes = "x[batch, channels, height, width], weight[filters, channels, rows, columns]"
    example = Example((2, 2, 4, 5), (2, 2, 3, 3), padding=1)

    stride: Stride = 1
    padding: Padding = 0
    dilation: Dilation = 1

    def result_shape(self, *shapes: Shape) -> Shape:
        image, weight = shapes
        require_rank(image, 4)
        require_rank(weight, 4)
        require_extents(self.padding)
        require_positive(stride=self.stride, dilation=self.dilation, size=min(weight[2:]))
        if image[1] != weight[1]:
            raise BadExtent(
                f"the channels differ: {image[1]} in the input, {weight[1]} in the weight"
            )
        rows, columns = (
            window_count(extent + 2 * self.padding, size, self.stride, self.dilation)
            for extent, size in zip(image[2:], weight[2:], strict=True)
        )
        return image[0], weight[0], rows, columns

    def compose(self, x: Value, weight: Value) -> Value:
        batch, filters, rows, columns = self.result_shape(x.shape, weight.shape)
        _, channels, height, width = weight.shape
        for axis in (2, 3) if self.padding else ():
            x = pad(x, axis=axis, start=self.padding, extent=x.shape[axis] + 2 * self.padding)
        for axis, size in ((HEIGHT, height), (WIDTH_AFTER_HEIGHT, width)):
            x = unfold(x, axis=axis, size=size, stride=self.stride, dilation=self.dilation)
        terms = channels * height * width
        windows = permute(x, axes=(0, 2, 4, 1, 3, 5))
        windows = reshape(windows, shape=(batch * rows * columns, terms))
        product = windows @ transposed(reshape(weight, shape=(filters, terms)))
        return permute(reshape(product, shape=(batch, rows, columns, filters)), axes=(0, 3, 1, 2))


max_pool = declare(MaxPool)
avg_pool = declare(AvgPool)
conv2d = declare(Conv2d)
