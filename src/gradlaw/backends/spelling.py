"""What adapters share: usual spellings of ops, and index arithmetic for the missing ones."""

import operator
from collections.abc import Callable
from typing import Any

from gradlaw.spec.shapes import Shape, insert_axis, window_count

OPERATORS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "pow": operator.pow,
    "neg": operator.neg,
    "matmul": operator.matmul,
}

METHODS: dict[str, Callable[..., Any]] = {
    "sum_along": lambda x, axis: x.sum(axis),
    "mean_along": lambda x, axis: x.mean(axis),
    "broadcast_along": lambda x, axis, extent: x.unsqueeze(axis).expand(
        insert_axis(x.shape, axis, extent)
    ),
    "broadcast_axes": lambda x, axes, shape: x.reshape(with_ones(x.shape, axes)).expand(shape),
    "reshape": lambda x, shape: x.reshape(shape),
    "permute": lambda x, axes: x.permute(axes),
    "squeeze": lambda x, axis: x.squeeze(axis),
    "unsqueeze": lambda x, axis: x.unsqueeze(axis),
    "softmax": lambda x, axis: x.softmax(axis),
    "log_softmax": lambda x, axis: x.log_softmax(axis),
    "logsumexp": lambda x, axis: x.logsumexp(axis),
}
"""For the libraries whose tensors have torch's methods."""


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


def window_indices(extent: int, size: int, stride: int, dilation: int) -> list[int]:
    """Where each lane of each window stands, window after window."""
    windows = range(window_count(extent, size, stride, dilation))
    return [window * stride + lane * dilation for window in windows for lane in range(size)]


def fold_by(scatter: Callable[..., Any]) -> Callable[..., Any]:
    """`fold`, as a library's `scatter` of the lanes."""

    def fold(x: Any, axis: int, size: int, stride: int, extent: int, dilation: int) -> Any:
        lanes = window_indices(extent, size, stride, dilation)
        return scatter(x.reshape(merged(x.shape, axis)), axis, lanes, extent)

    return fold


def merged(shape: Shape, axis: int) -> Shape:
    """The shape with an axis and the next made one."""
    return (*shape[:axis], shape[axis] * shape[axis + 1], *shape[axis + 2 :])


def at_axis(shape: Shape, axis: int, index: Any) -> tuple[Any, ...]:
    """A subscript that applies `index` to one axis."""
    subscript: list[Any] = [slice(None)] * len(shape)
    subscript[axis] = index
    return tuple(subscript)


def pad_widths(shape: Shape, axis: int, start: int, extent: int) -> list[tuple[int, int]]:
    widths = [(0, 0)] * len(shape)
    widths[axis] = (start, extent - start - shape[axis])
    return widths
