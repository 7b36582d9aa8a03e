"""Convolutions, pools and resampling, on [batch, channels, ...] with any number of further axes."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from gradlaw.fast.arrays import Array
from gradlaw.formulas.scene import NoFormula
from gradlaw.formulas.terms import (
    arranged,
    chosen,
    counting,
    filled,
    is_any,
    is_same,
    leaf,
    moved,
    shaped,
    sliced,
    to,
)
from gradlaw.spec import ops
from gradlaw.spec.formats import Format
from gradlaw.spec.shapes import replace_axis, window_span
from gradlaw.spec.values import Value


class Window(NamedTuple):
    """How a window slides along one axis."""

    size: int
    stride: int = 1
    before: int = 0
    after: int = 0
    """The padding at each end."""
    dilation: int = 1

    def lanes(self, extent: int, *, rounds_up: bool = False) -> Array:
        """[windows, size]: where each lane stands. That may be outside the axis."""
        room = extent + self.before + self.after - window_span(self.size, self.dilation)
        count = (-(-room // self.stride) if rounds_up else room // self.stride) + 1
        count -= rounds_up and (count - 1) * self.stride >= extent + self.before
        starts = np.arange(count) * self.stride - self.before
        return starts[:, None] + np.arange(self.size) * self.dilation


def windows_of(
    sizes: Sequence[int], stride: Sequence[int], padding: Sequence[int], dilation: Sequence[int]
) -> list[Window]:
    """One number stands for every axis, and no stride for the size."""
    steps = (list(x) * len(sizes) for x in (stride or sizes, padding, padding, dilation))
    return list(map(Window, sizes, *steps))


def padded(x: Value, axis: int, before: int, after: int, number: float = 0) -> Value:
    """A negative width cuts."""
    ends = (
        filled(replace_axis(x.shape, axis, max(n, 0)), number, x.dtype) for n in (before, after)
    )
    if before > 0 or after > 0:
        first, last = ends
        x = ops.concat([first, x, last], axis=axis)
    if before < 0 or after < 0:
        x = sliced(x, axis, max(-before, 0), x.shape[axis] + min(after, 0))
    return x


def unfolded(x: Value, windows: Sequence[Window]) -> Value:
    """[batch, channels, *lanes, *windows], of an image with zeros for padding."""
    for at, (size, stride, before, after, dilation) in enumerate(windows):
        axis = 2 + 2 * at
        x = ops.pad(x, axis=axis, start=before, extent=before + x.shape[axis] + after)
        x = ops.unfold(x, axis=axis, size=size, stride=stride, dilation=dilation)
    return arranged(x, [0, 1, *range(3, len(x.shape), 2), *range(2, len(x.shape), 2)])


def convolution(
    x: Value, weight: Value, bias: Value | None, windows: Sequence[Window], groups: int
) -> Value:
    _, strides, befores, afters, dilations = map(set, zip(*windows, strict=True))
    if len(windows) > 2 or len(strides) > 1 or len(dilations) > 1:
        return _as_a_product(unfolded(x, windows), weight, bias, groups)
    padding = min(befores | afters)
    for axis, window in enumerate(windows, 2):
        if more := window.before + window.after - 2 * padding:
            x = ops.pad(x, axis=axis, start=window.before - padding, extent=x.shape[axis] + more)
    steps = {"stride": min(strides), "padding": padding, "dilation": min(dilations)}
    convolve = ops.conv1d if len(windows) == 1 else ops.conv2d
    return convolve(x, weight, bias=bias, groups=groups, **steps)


def _as_a_product(lanes: Value, weight: Value, bias: Value | None, groups: int) -> Value:
    batch, places, terms = lanes.shape[0], lanes.shape[len(weight.shape) :], prod(weight.shape[1:])
    filters = shaped(weight, (groups, weight.shape[0] // groups, terms))
    y = filters @ shaped(lanes, (batch, groups, terms, prod(places)))
    y = y if bias is None else y + shaped(bias, (groups, -1, 1))
    return shaped(y, (batch, weight.shape[0], *places))


def transposed_convolution(
    x: Value,
    weight: Value,
    bias: Value | None,
    windows: Sequence[Window],
    overhangs: Sequence[int],
    groups: int,
) -> Value:
    if len(windows) > 2 or any(window.before != window.after for window in windows):
        raise NoFormula("a transposed convolution of three axes, or with uneven padding")
    if len(windows) == 1:
        x, weight = (ops.unsqueeze(each, axis=2) for each in (x, weight))
        y = transposed_convolution(x, weight, bias, [Window(1), *windows], [0, *overhangs], groups)
        return ops.squeeze(y, axis=2)
    _, stride, padding, _, dilation = zip(*windows, strict=True)
    return ops.conv_transpose2d(
        x, weight, bias, stride, padding, tuple(overhangs), groups, dilation
    )


# Pools that select


def places_in_windows(lanes: Sequence[Array], extents: Sequence[int]) -> Array:
    """[*windows, lanes]: each lane's place in the flat image, from each axis's own lanes.

    A lane outside the image repeats the first one inside, which cannot change the maximum.
    """
    places = np.zeros((1,), np.int64)
    for own, extent in zip(lanes, extents, strict=True):
        is_inside = (own >= 0) & (own < extent)
        first = np.take_along_axis(own, is_inside.argmax(1, keepdims=True), 1)
        places = places[..., None, :, None] * extent + np.where(is_inside, own, first)[:, None, :]
        places = places.reshape(*places.shape[:-2], -1)
    return places


def adaptive_lanes(extent: int, count: int) -> Array:
    """As `Window.lanes`, with -1 beyond the end of a shorter window."""
    starts, stops = (
        np.arange(count) * extent // count,
        -(-np.arange(1, count + 1) * extent // count),
    )
    lanes = starts[:, None] + np.arange((stops - starts).max())
    return np.where(lanes < stops[:, None], lanes, -1)


def max_pool(x: Value, lanes: Sequence[Array]) -> tuple[Value, Value]:
    """The maxima, and their places in the flat image. A tie may go to any lane."""
    rank = len(lanes)
    places = leaf(places_in_windows(lanes, x.shape[-rank:]))
    flat = shaped(x, (*x.shape[:-rank], prod(x.shape[-rank:])))
    values = ops.take(flat, places, axis=-1)
    top = ops.max_along(values, axis=-1)
    first = ops.unsqueeze(ops.argmax_along(values, axis=-1), axis=-1)
    every = shaped(places, (*[1] * (len(x.shape) - rank), *places.shape))
    is_top = is_same(values, ops.unsqueeze(top, axis=-1))

    def is_a_winner(place: Value) -> Value:
        return is_any(ops.equal(places, ops.unsqueeze(place, axis=-1)) & is_top, -1)

    return top, chosen(1, ops.squeeze(ops.take_along(every, first, axis=-1), axis=-1), is_a_winner)


# Pools that average, and resampling: each is one matrix for each axis


def by_matrices(x: Value, matrices: Sequence[Value], *, back: bool = False) -> Value:
    """Each is [results, extent], for one of the last axes. `back` gives the adjoint."""
    for axis, matrix in enumerate(matrices, -len(matrices)):
        matrix = to(matrix if back else ops.transposed(matrix), x.dtype)
        x = x @ matrix if axis == -1 else moved(moved(x, axis, -1) @ matrix, -1, axis)
    return x


def averaging(lanes: Array, extent: int, counts: Array | int) -> Value:
    marks = (lanes[:, :, None] == np.arange(extent)).sum(1).astype(np.float64)
    return leaf(marks) / leaf(np.asarray(counts, np.float64).reshape(-1, 1))


def nearest_places(extent: int, count: int, scale: float | None, offset: float) -> Array:
    """As torch has it, in float32. `offset` is 0.5 for the exact variant."""
    step = np.float32(1 / scale) if scale else np.float32(extent) / np.float32(count)
    places = np.floor((np.arange(count, dtype=np.float32) + np.float32(offset)) * step)
    return np.minimum(places.astype(np.int64), extent - 1)


def sources(extent: int, count: int, scale: float | None, corners: bool, dtype: Format) -> Value:
    """[count, 1]: where each result stands among the elements."""
    places = to(shaped(counting(count), (count, 1)), dtype.accumulator)
    if corners:
        return places * ((extent - 1) / (count - 1) if count > 1 else 0.0)
    return (places + 0.5) * (1 / scale if scale else extent / count) - 0.5


def linear_weights(source: Value, extent: int, dtype: Format) -> Value:
    inside = ops.minimum(ops.maximum(source, 0), extent - 1)
    return ops.maximum(1 - to(abs(inside - to(counting(extent), source.dtype)), dtype), 0)


def cubic_weights(source: Value, extent: int, dtype: Format, a: float = -0.75) -> Value:
    """Keys's kernel. Beyond its ends the image repeats its edge."""
    reach = np.arange(-2, extent + 3)
    gaps = abs(source - to(leaf(reach), source.dtype))
    d = ops.minimum(gaps, 2)
    near, far = ((a + 2) * d - (a + 3)) * d * d + 1, ((a * d - 5 * a) * d + 8 * a) * d - 4 * a
    weights = ops.where(gaps <= 1, near, ops.where(gaps < 3, far, 0))
    edges = np.clip(reach, 0, extent - 1)[:, None] == np.arange(extent)
    return to(weights, dtype) @ to(leaf(edges), dtype)
