"""Shapes, and the rules about them that several ops share."""

from collections.abc import Sequence
from math import isfinite
from typing import NamedTuple

from gradlaw.spec.errors import (
    BadAxis,
    BadExtent,
    BadIndex,
    BadRank,
    IncompatibleBroadcast,
    WindowDoesNotFit,
    several,
)
from gradlaw.spec.formats import Format

Shape = tuple[int, ...]


class Signature(NamedTuple):
    """What is known of a value before it is computed."""

    dtype: Format
    shape: Shape

    def __str__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"


def resolve_axis(axis: int, rank: int) -> int:
    """The axis counted from the front. A negative one counts from the end."""
    if not -rank <= axis < rank:
        raise BadAxis(f"axis {axis} is out of range for {several(rank, 'axis', 'axes')}")
    return axis + rank if axis < 0 else axis


def resolve_axes(axes: tuple[int, ...], rank: int) -> tuple[int, ...]:
    resolved = tuple(resolve_axis(axis, rank) for axis in axes)
    if len(set(resolved)) != len(resolved):
        raise BadAxis("an axis is repeated")
    return resolved


def replace_axis(shape: Shape, axis: int, *extents: int) -> Shape:
    """The shape with one axis replaced by any number of others, or by none."""
    return (*shape[:axis], *extents, *shape[axis + 1 :])


def insert_axis(shape: Shape, axis: int, extent: int) -> Shape:
    return (*shape[:axis], extent, *shape[axis:])


def broadcast(left: Shape, right: Shape) -> Shape:
    """numpy's rule: line the shapes up at the end, and stretch extents of 1."""
    if not left or not right or left == right:
        return left or right
    rank = max(len(left), len(right))
    pairs = list(zip(with_rank(left, rank), with_rank(right, rank), strict=True))
    if any(a != b and a != 1 and b != 1 for a, b in pairs):
        raise IncompatibleBroadcast(f"{list(left)} and {list(right)} do not broadcast")
    return tuple(b if a == 1 else a for a, b in pairs)


def with_rank(shape: Shape, rank: int) -> Shape:
    """The shape with leading extents of 1, up to this rank."""
    return (1,) * (rank - len(shape)) + shape


def window_span(size: int, dilation: int) -> int:
    return dilation * (size - 1) + 1


def window_count(extent: int, size: int, stride: int, dilation: int) -> int:
    require_positive(size=size, stride=stride, dilation=dilation)
    span = window_span(size, dilation)
    if span > extent:
        raise WindowDoesNotFit(f"a window that spans {span} does not fit an axis of {extent}")
    return (extent - span) // stride + 1


def require_positive(**parameters: int) -> None:
    for name, value in parameters.items():
        if value <= 0:
            raise BadExtent(f"{name} must be positive, not {value}")


def require_finite(**parameters: float) -> None:
    for name, value in parameters.items():
        if not isfinite(value):
            raise BadExtent(f"{name} must be finite, not {value}")


def require_extents(*extents: int) -> None:
    if any(extent < 0 for extent in extents):
        raise BadExtent(f"an extent, start or padding cannot be negative, as {min(extents)} is")


def require_range(start: int, length: int, extent: int) -> None:
    require_extents(start, length, extent)
    if start + length > extent:
        raise BadExtent(f"a length of {length} from {start} on does not fit an axis of {extent}")


def require_rank(shape: Shape, rank: int) -> None:
    if len(shape) != rank:
        raise BadRank(f"it needs rank {rank}, not {len(shape)}")


def require_indices(indices: Sequence[int], extent: int, *, from_end: bool = False) -> None:
    for index in (min(indices), max(indices)) if indices else ():
        if not -extent * from_end <= index < extent:
            raise BadIndex(f"index {index} is outside an axis of {extent}")


def require_shape(name: str, shape: Shape, wanted: Shape) -> None:
    if shape != wanted:
        error = BadExtent if len(shape) == len(wanted) else BadRank
        raise error(f"{name} must have shape {list(wanted)}, not {list(shape)}")
