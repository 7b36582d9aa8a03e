"""The index arithmetic that a table's rows may use between braces."""

from math import prod
from typing import Any, NoReturn

from gradlaw.spec.formats import float32
from gradlaw.spec.ops.convolutions import for_each
from gradlaw.spec.parameters import ForEachAxis
from gradlaw.spec.rounding import float_of, word_of
from gradlaw.spec.shapes import (
    Shape,
    broadcast,
    insert_axis,
    replace_axis,
    require_rank,
    require_shape,
    window_count,
    window_span,
)


def not_offered(reason: str) -> NoReturn:
    raise NotImplementedError(reason)


def is_float32(number: float) -> bool:
    return float_of(float32, word_of(float32, number)) == number


def with_ones(shape: Shape, axes: Shape) -> Shape:
    """The shape with an extent of 1 inserted at each of the new axes."""
    for axis in sorted(axes):
        if axis > len(shape) or axes.count(axis) > 1:
            raise ValueError(f"{axis} cannot be a new axis")
        shape = insert_axis(tuple(shape), axis, 1)
    return tuple(shape)


def stretched_axes(shape: Shape, target: Shape) -> tuple[int, ...]:
    """The axes of `shape` along which a broadcast of `target` to it repeats."""
    new = len(shape) - len(target)
    if new < 0 or any(extent not in (1, shape[new + axis]) for axis, extent in enumerate(target)):
        raise ValueError(f"{list(target)} does not broadcast to {list(shape)}")
    return tuple(a for a in range(len(shape)) if a < new or target[a - new] != shape[a])


def one_way(shape: Shape, target: Shape) -> Shape:
    """The target, for an op that would also stretch it to fit the shape."""
    pairs = zip(shape[::-1], target[::-1], strict=False)
    if len(shape) > len(target) or any(new == 1 != old for old, new in pairs):
        not_offered("the library's op broadcasts both ways")
    return target


def window_indices(extent: int, size: int, stride: int, dilation: int) -> list[int]:
    """Where each lane of each window stands, window after window."""
    windows = range(window_count(extent, size, stride, dilation))
    return [window * stride + lane * dilation for window in windows for lane in range(size)]


def merged(shape: Shape, axis: int) -> Shape:
    """The shape with an axis and the next made one."""
    return (*shape[:axis], shape[axis] * shape[axis + 1], *shape[axis + 2 :])


def slices(shape: Shape, axis: int, indices: Shape, updates: Shape) -> Shape:
    """The shape of the updates, with the axes of the indices made one."""
    require_shape("the updates", tuple(updates), replace_axis(shape, axis, *indices))
    return replace_axis(shape, axis, prod(indices))


def beside(shape: Shape, other: Shape, axis: int) -> Shape:
    """The shape, stretched to the other's on every axis but one."""
    require_rank(other, len(shape))
    rows = broadcast(replace_axis(shape, axis, 1), replace_axis(other, axis, 1))
    return replace_axis(rows, axis, shape[axis])


def along(shape: Shape, axis: int, count: int) -> Shape:
    """The shape in which `count` indices broadcast along an axis."""
    return (count, *[1] * len(shape[axis + 1 :]))


def margins(
    sizes: Shape, padding: ForEachAxis, overhang: ForEachAxis, dilation: ForEachAxis
) -> list[tuple[int, int]]:
    """The padding of the convolution that a transposed one is, on its spread input."""
    every = zip(sizes, *(for_each(2, x) for x in (padding, overhang, dilation)), strict=False)
    ends = [(window_span(size, step) - 1 - cut, more) for size, cut, more, step in every]
    return [(margin, margin + more) for margin, more in ends]


def at_axis(shape: Shape, axis: int, index: Any) -> tuple[Any, ...]:
    """A subscript that applies `index` to one axis."""
    subscript: list[Any] = [slice(None)] * len(shape)
    subscript[axis] = index
    return tuple(subscript)


def pad_widths(shape: Shape, axis: int, start: int, extent: int) -> list[tuple[int, int]]:
    widths = [(0, 0)] * len(shape)
    widths[axis] = (start, extent - start - shape[axis])
    return widths


def unfolded(shape: Shape, axis: int, size: int, stride: int, dilation: int) -> Shape:
    windows = window_count(shape[axis], size, stride, dilation)
    return (*shape[:axis], windows, size, *shape[axis + 1 :])


def folded(shape: Shape, axis: int, extent: int) -> Shape:
    return (*shape[:axis], extent, *shape[axis + 2 :])
