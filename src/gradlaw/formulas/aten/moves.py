"""Views, copies and conversions."""

from collections.abc import Sequence
from functools import reduce
from itertools import accumulate
from math import prod
from typing import Any

import numpy as np

from gradlaw.formulas.aten.table import define, promoted, row
from gradlaw.formulas.scene import UNSET, NoFormula, Row, scene
from gradlaw.formulas.terms import (
    arranged,
    filled,
    is_all,
    leaf,
    left_open,
    moved,
    shaped,
    sliced,
    to,
    total,
)
from gradlaw.formulas.windows import padded
from gradlaw.spec import ops
from gradlaw.spec.formats import Format, boolean, float64, int64
from gradlaw.spec.ops.broadcasting import stretch
from gradlaw.spec.shapes import replace_axis
from gradlaw.spec.values import Value


def _transpose(x: Value, first: int = 0, second: int = -1) -> Value:
    axes = list(range(len(x.shape)))
    if axes:
        axes[first], axes[second] = axes[second], axes[first]
    return arranged(x, axes)


def squeeze(x: Value, dims: Sequence[int] | int | None = None) -> Value:
    rank = len(x.shape)
    listed = range(rank) if dims is None else [dims] if isinstance(dims, int) else dims
    gone = {dim % max(rank, 1) for dim in listed}
    return shaped(x, [n for at, n in enumerate(x.shape) if n != 1 or at not in gone])


def _expand(x: Value, size: Sequence[int], implicit: bool = False) -> Value:
    return stretch(x, tuple(x.shape[at] if n == -1 else n for at, n in enumerate(size, -len(size))))


def select(x: Value, dim: int, index: int) -> Value:
    return ops.squeeze(sliced(x, dim, index, index + 1 or None), axis=dim)


def split(x: Value, sizes: Sequence[int] | int, dim: int) -> list[Value]:
    extent = x.shape[dim]
    if isinstance(sizes, int):
        sizes = [min(sizes, extent - at) for at in range(0, extent, sizes or 1)] or [0]
    pairs = zip(accumulate(sizes, initial=0), sizes, strict=False)
    return [ops.narrow(x, axis=dim, start=start, length=length) for start, length in pairs]


def diagonal_places(rows: int, columns: int, offset: int) -> Any:
    return np.diagonal(np.arange(rows * columns).reshape(rows, columns), offset)


def _as_matrices(x: Value, first: int, second: int) -> tuple[Value, list[int]]:
    ends = [first % len(x.shape), second % len(x.shape)]
    axes = [*(at for at in range(len(x.shape)) if at not in ends), *ends]
    return arranged(x, axes), axes


def diagonal(x: Value, offset: int, first: int, second: int) -> Value:
    *batch, rows, columns = (matrices := _as_matrices(x, first, second)[0]).shape
    places = leaf(diagonal_places(rows, columns, offset))
    return ops.take(shaped(matrices, (*batch, rows * columns)), places, axis=-1)


def _diagonal_scatter(x: Value, source: Value, offset: int, first: int, second: int) -> Value:
    matrices, axes = _as_matrices(x, first, second)
    *batch, rows, columns = matrices.shape
    places = leaf(diagonal_places(rows, columns, offset))
    flat = ops.put_at(shaped(matrices, (*batch, rows * columns)), places, source, axis=-1)
    return arranged(shaped(flat, matrices.shape), np.argsort(axes).tolist())


def _diag_embed(x: Value, offset: int, first: int, second: int) -> Value:
    side, rank = x.shape[-1] + abs(offset), len(x.shape) + 1
    others = iter(x.shape)
    shape = [side if at in (first % rank, second % rank) else next(others) for at in range(rank)]
    return _diagonal_scatter(filled(shape, 0, x.dtype), x, offset, first, second)


def _unfold(x: Value, dim: int, size: int, step: int) -> Value:
    if not x.shape:
        return sliced(shaped(x, (1,)), 0, 0, size)
    axis = dim % len(x.shape)
    return moved(ops.unfold(x, axis=axis, size=size, stride=step), axis + 1, -1)


def _unfold_backward(g: Value, shape: Sequence[int], dim: int, size: int, step: int) -> Value:
    if not shape:
        return total(g, None, keepdim=False)
    axis = dim % len(shape)
    scene().sums_as("gradient_accumulator", "unfold", g.dtype)
    return ops.fold(moved(g, -1, axis + 1), axis=axis, size=size, stride=step, extent=shape[axis])


def _slice_scatter(x: Value, source: Value, dim: int, start: Any, stop: Any, step: int) -> Value:
    places = np.arange(x.shape[dim])[start:stop:step]
    return ops.put_at(x, leaf(places), to(source, x.dtype), axis=dim)


def _select_scatter(x: Value, source: Value, dim: int, index: int) -> Value:
    return _slice_scatter(x, ops.unsqueeze(source, axis=dim), dim, index, index + 1 or None, 1)


def _onto_zeros(scatter: Row) -> Row:
    return lambda g, shape, *where: scatter(filled(shape, 0, g.dtype), g, *where)


@row("as_strided")
def _as_strided(x: Value, size: Sequence[int], stride: Sequence[int], offset: int | None) -> Value:
    """`offset` counts from the operand's own start."""
    array = scene().peek(x)
    order = np.argsort([-step for step in array.strides], kind="stable").tolist()
    if not array.transpose(order).flags.c_contiguous:
        raise NoFormula("a view of a tensor with gaps")
    places = sum(at * step for at, step in zip(np.indices(size, sparse=True), stride, strict=True))
    places = np.broadcast_to(places + (offset or 0), size)
    if places.min(initial=0) < 0 or places.max(initial=-1) >= array.size:
        raise NoFormula("a view that reaches outside its operand")
    return ops.take(shaped(arranged(x, order), (array.size,)), leaf(places), axis=0)


@row("cat")
def concatenate(parts: Sequence[Value], dim: int) -> Value:
    dtype = promoted(*parts, literals=False)[0].dtype
    # An empty vector goes with tensors of any rank.
    kept = [to(x, dtype) for x in parts if x.shape != (0,)]
    return ops.concat(kept, axis=dim) if kept else filled((0,), 0, dtype)


def tiled(x: Value, repeats: Sequence[int]) -> Value:
    shape = (*[1] * (len(repeats) - len(x.shape)), *x.shape)
    pairs = list(zip(repeats, shape, strict=True))
    copies = stretch(shaped(x, [n for own in shape for n in (1, own)]), sum(pairs, ()))
    return shaped(copies, list(map(prod, pairs)))


def _roll(x: Value, shifts: Sequence[int], dims: Sequence[int]) -> Value:
    y = x if dims else shaped(x, (prod(x.shape),))
    for shift, dim in zip(shifts, dims or [0], strict=True):
        y = ops.take(y, leaf(np.roll(np.arange(y.shape[dim]), shift)), axis=dim)
    return shaped(y, x.shape)


def _sides(widths: Sequence[int]) -> list[tuple[int, int, int]]:
    """The last axis comes first."""
    return [(-1 - at, widths[2 * at], widths[2 * at + 1]) for at in range(len(widths) // 2)]


def edge_places(extent: int, before: int, after: int, mode: Any) -> Value:
    places = np.pad(np.arange(extent), (max(before, 0), max(after, 0)), mode)
    return leaf(places[max(-before, 0) : len(places) + min(after, 0)])


def _padding(mode: str) -> Row:
    def formula(x: Value, widths: Sequence[int]) -> Value:
        for axis, before, after in _sides(widths):
            x = ops.take(x, edge_places(x.shape[axis], before, after, mode), axis=axis)
        return x

    return formula


def _padding_backward(mode: str) -> Row:
    def formula(g: Value, x: Value, widths: Sequence[int]) -> Value:
        scene().sums_as("gradient_accumulator", "take", g.dtype)
        for axis, before, after in _sides(widths):
            extent, axis = x.shape[axis], axis % len(x.shape)
            zeros = filled(replace_axis(g.shape, axis, extent), 0, g.dtype)
            g = ops.add_at(zeros, edge_places(extent, before, after, mode), g, axis=axis)
        return g

    return formula


def _constant_padding(x: Value, widths: Sequence[int], number: float) -> Value:
    for axis, before, after in _sides(widths):
        x = padded(x, axis % len(x.shape), before, after, number)
    return x


def pixel_shuffle(x: Value, factor: int) -> Value:
    *batch, channels, height, width = x.shape
    blocks = shaped(x, (prod(batch), channels // factor**2, factor, factor, height, width))
    shape = (*batch, channels // factor**2, height * factor, width * factor)
    return shaped(arranged(blocks, (0, 1, 4, 2, 5, 3)), shape)


def _pixel_unshuffle(x: Value, factor: int) -> Value:
    *batch, channels, height, width = x.shape
    blocks = shaped(x, (prod(batch), channels, height // factor, factor, width // factor, factor))
    shape = (*batch, channels * factor**2, height // factor, width // factor)
    return shaped(arranged(blocks, (0, 1, 3, 5, 2, 4)), shape)


def _rot90(x: Value, turns: int, dims: Sequence[int]) -> Value:
    for _ in range(turns % 4):
        x = _transpose(ops.flip(x, axis=dims[1]), *dims)
    return x


def channel_shuffle(x: Value, groups: int) -> Value:
    blocks = shaped(x, (x.shape[0], groups, x.shape[1] // groups, prod(x.shape[2:])))
    return shaped(arranged(blocks, (0, 2, 1, 3)), x.shape)


def _as_a_number(x: Value) -> Value:
    dtype = float64 if x.dtype.is_float else boolean if x.dtype is boolean else int64
    return to(shaped(x, ()), dtype)


def _equal(a: Value, b: Value) -> Value:
    if a.shape != b.shape:
        return filled((), False, boolean)
    return is_all(ops.equal(*promoted(a, b, literals=False)), None)


def _reinterpreted(x: Value, dtype: Format) -> Value:
    if dtype is not x.dtype:
        raise NoFormula("the words of one format, read as another")
    return x


define(
    {
        "alias detach clone lift_fresh lift _pin_memory _lazy_clone": lambda x, *device: x,
        "view _unsafe_view _reshape_alias reshape": lambda x, size, *strides: shaped(x, size),
        "view.dtype": _reinterpreted,
        "t transpose": _transpose,
        "permute": lambda x, dims: arranged(x, [dim % len(dims) for dim in dims]),
        "squeeze": squeeze,
        "unsqueeze": ops.unsqueeze,
        "expand": _expand,
        "slice": sliced,
        "select": select,
        "narrow": lambda x, dim, start, length: sliced(sliced(x, dim, start, None), dim, 0, length),
        "split unsafe_split split_with_sizes unsafe_split_with_sizes": split,
        "unbind": lambda x, dim: [select(x, dim, at) for at in range(x.shape[dim])],
        "diagonal": diagonal,
        "diag_embed": _diag_embed,
        "unfold": _unfold,
        "unfold_backward": _unfold_backward,
        "slice_scatter": _slice_scatter,
        "select_scatter": _select_scatter,
        "diagonal_scatter": _diagonal_scatter,
        "slice_backward": _onto_zeros(_slice_scatter),
        "select_backward": _onto_zeros(_select_scatter),
        "diagonal_backward": _onto_zeros(_diagonal_scatter),
        "stack": lambda parts, dim: concatenate([ops.unsqueeze(x, axis=dim) for x in parts], dim),
        "repeat": tiled,
        "roll": _roll,
        "rot90": _rot90,
        "channel_shuffle": channel_shuffle,
        "flip": lambda x, dims: reduce(ops.flip, dims if x.shape else (), x),
        "tril": ops.tril,
        "triu": ops.triu,
        "constant_pad_nd": _constant_padding,
        "pixel_shuffle": pixel_shuffle,
        "pixel_unshuffle": _pixel_unshuffle,
        "_to_copy": to,
        "copy": lambda x, source: stretch(to(source, x.dtype), x.shape),
        "_local_scalar_dense": _as_a_number,
        "equal": _equal,
        "is_same_size": lambda a, b: filled((), a.shape == b.shape, boolean),
        "resize resize_as set": lambda *given: left_open(0, UNSET),
    }
)
for _name, _mode in (("reflection", "reflect"), ("replication", "edge")):
    for _rank in (1, 2, 3):
        define({f"{_name}_pad{_rank}d": _padding(_mode)})
        define({f"{_name}_pad{_rank}d_backward": _padding_backward(_mode)})
