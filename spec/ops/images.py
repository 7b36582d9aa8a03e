"""Pooling on [batch, channels, height, width], composed from windows."""

from functools import reduce
from itertools import chain

from gradlaw.spec import limits
from gradlaw.spec.declaration import Composite, Example, declare
from gradlaw.spec.errors import WindowDoesNotFit
from gradlaw.spec.ops.indexing import gather, unfold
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


def padded(x: V, padding: int) -> V:
    """With +0.0 at both ends of each axis after the channels."""
    for axis in range(2, len(x.shape)) if padding else ():
        x = pad(x, axis=axis, start=padding, extent=x.shape[axis] + 2 * padding)
    return x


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
    """The mean of each window's lanes, in row-major order. Padding is +0.0, and counts."""

    example = Example((1, 2, 5, 6), size=3, stride=1)
    added = ("padding",)

    padding: Padding = 0

    def result_shape(self, *shapes: Shape) -> Shape:
        (shape,) = shapes
        require_rank(shape, 4)
        require_extents(self.padding)
        extents = (n + 2 * self.padding for n in shape[2:])
        return (*shape[:2], *(window_count(n, self.size, self.stride, 1) for n in extents))

    def formula(self, x: Value) -> Value:
        x = padded(x, self.padding)
        for axis in (HEIGHT, WIDTH_AFTER_HEIGHT):
            x = unfold(x, axis=axis, size=self.size, stride=self.stride)
        return MeanAlong(axis=4).formula(as_lanes(x))


max_pool = declare(MaxPool)
avg_pool = declare(AvgPool)
