"""Reading and writing by indices and masks."""

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple, cast

import numpy as np

from gradlaw.formulas.aten.pointwise import scaled
from gradlaw.formulas.aten.table import define, row
from gradlaw.formulas.scene import UNSET, NoFormula, scene
from gradlaw.formulas.terms import Operand, arranged, filled, leaf, left_open, shaped, tensor_of, to
from gradlaw.laws.generators.sketch import Term
from gradlaw.spec import ops
from gradlaw.spec.formats import boolean, float64, int64
from gradlaw.spec.ops.broadcasting import stretch
from gradlaw.spec.shapes import broadcast, replace_axis
from gradlaw.spec.values import Value

_BAG_SUM, _BAG_MEAN = 0, 1


def _flat(x: Value) -> Value:
    return shaped(x, (prod(x.shape),))


def _with_an_axis(x: Value) -> Value:
    return shaped(x, x.shape or (1,))


def written(x: Value, indices: Value, updates: Value, axis: int, *, adds: bool) -> Value:
    """Of updates that are put in one place, any may win."""
    if not adds:
        scene().granted["duplicate_index"] = "any"
        return ops.put_at(x, indices, updates, axis=axis)
    if x.dtype.is_float:
        scene().sums_as("accumulator", "add_at", x.dtype)
        return ops.add_at(x, indices, updates, axis=axis)
    x, updates, dtype = to(x, float64), to(updates, float64), x.dtype
    return to(ops.add_at(x, indices, updates, axis=axis), dtype)


def _may_repeat(indices: Value) -> None:
    scene().repeatable.add(cast("Term", indices).name)


class _Subscript(NamedTuple):
    """numpy's advanced indexing, as one `take` along the first axis."""

    order: list[int]
    """The indexed axes, and then the others."""
    rows: Value
    places: Value
    selection: list[int]
    """From what is taken to the result: its axes stand where the indexed ones did, if together."""


def _subscript(x: Value, indices: Sequence[Value | None]) -> _Subscript:
    by_axis: list[Value | None] = []
    for index in indices:
        is_mask = index is not None and index.dtype is boolean
        by_axis += map(leaf, scene().peek(cast("Value", index)).nonzero()) if is_mask else [index]
    axes = [axis for axis, index in enumerate(by_axis) if index is not None]
    others = [axis for axis in range(len(x.shape)) if axis not in axes]
    places = filled((), 0, int64)
    for axis in axes:
        index, extent = to(cast("Value", by_axis[axis]), int64), x.shape[axis]
        places = places * extent + ops.where(index < 0, index + extent, index)
    count = prod(x.shape[axis] for axis in axes)
    rows = shaped(arranged(x, axes + others), (count, *(x.shape[axis] for axis in others)))
    rank, before = len(places.shape), axes[0] * (axes[-1] - axes[0] < len(axes))
    rest = list(range(rank, rank + len(others)))
    return _Subscript(axes + others, rows, places, [*rest[:before], *range(rank), *rest[before:]])


@row("index _unsafe_index")
def index(x: Value, indices: Sequence[Value | None]) -> Value:
    _, rows, places, selection = _subscript(x, indices)
    return arranged(ops.take(rows, places, axis=0), selection)


@row("index_put _index_put_impl _unsafe_index_put")
def index_put(x: Value, indices: Sequence[Any], values: Value, adds: bool, *unsafe: bool) -> Value:
    order, rows, places, selection = _subscript(x, indices)
    taken = (*places.shape, *rows.shape[1:])
    values = shaped(to(values, x.dtype), values.shape[max(len(values.shape) - len(taken), 0) :])
    updates = stretch(values, tuple(taken[axis] for axis in selection))
    rows = written(rows, places, arranged(updates, np.argsort(selection).tolist()), 0, adds=adds)
    return arranged(shaped(rows, [x.shape[axis] for axis in order]), np.argsort(order).tolist())


def _cut_to(x: Value, shape: Sequence[int], but: int | None = None) -> Value:
    for axis, extent in enumerate(shape):
        if axis != but and extent != x.shape[axis]:
            x = ops.narrow(x, axis=axis, start=0, length=extent)
    return x


@row("gather")
def gather(x: Value, dim: int, indices: Value, sparse_grad: bool = False) -> Value:
    if not prod(indices.shape):
        return filled(indices.shape, 0, x.dtype)
    x, places = _with_an_axis(x), _with_an_axis(indices)
    axis = dim % len(x.shape)
    return shaped(ops.take_along(_cut_to(x, places.shape, axis), places, axis=axis), indices.shape)


@row("scatter")
def scatter(x: Value, dim: int, indices: Value, source: Operand, reduce: str = "") -> Value:
    if reduce not in ("", "add", "sum"):
        raise NoFormula(f"the reduction {reduce}")
    if not prod(indices.shape):
        return x
    shape, indices = x.shape or (1,), _with_an_axis(to(indices, int64))
    axis = dim % len(shape)
    steps = [prod(shape[at + 1 :]) for at in range(len(shape))]
    grids = enumerate(np.indices(indices.shape, sparse=True))
    starts = sum(grid * steps[at] for at, grid in grids if at != axis)
    places = ops.where(indices < 0, indices + shape[axis], indices) * steps[axis] + leaf(
        np.asarray(starts)
    )
    updates = tensor_of(source, x.dtype)
    updates = _cut_to(updates, indices.shape) if updates.shape else stretch(updates, indices.shape)
    return shaped(written(_flat(x), places, updates, 0, adds=bool(reduce)), x.shape)


@row("scatter_reduce")
def _scatter_reduce(
    x: Value, dim: int, indices: Value, source: Value, reduce: str, include_self: bool
) -> Any:
    def added(onto: Value, terms: Operand) -> Any:
        onto = onto if include_self else scatter(onto, dim, indices, 0)
        return scatter(onto, dim, indices, terms, "sum" if reduce == "mean" else reduce)

    if reduce == "mean" and not x.dtype.is_float:
        raise NoFormula("the mean of integers")
    sums = added(x, source)
    return sums / added(filled(x.shape, 1, x.dtype), 1) if reduce == "mean" else sums


def _along(x: Value, dim: int, indices: Value, updates: Value, *, adds: bool) -> Value:
    rows, places = _with_an_axis(x), _flat(indices)
    axis = dim % len(rows.shape)
    shape = replace_axis(rows.shape, axis, *places.shape)
    updates = shaped(updates, shape) if updates.shape else stretch(updates, shape)
    return shaped(written(rows, places, updates, axis, adds=adds), x.shape)


@row("index_add")
def _index_add(x: Value, dim: int, indices: Value, source: Value, alpha: float) -> Value:
    _may_repeat(indices)
    return _along(x, dim, indices, scaled(source, alpha), adds=True)


@row("embedding_dense_backward")
def _embedding_backward(g: Value, indices: Value, rows: int, padding: int, by_count: bool) -> Value:
    _may_repeat(indices)
    if by_count:
        ones = filled(indices.shape, 1, g.dtype)
        counts = ops.add_at(filled((rows,), 0, g.dtype), indices, ones, axis=0)
        g = g / ops.unsqueeze(ops.take(counts, indices, axis=0), axis=-1)
    # What belongs to the padding goes to a further row, which is then left off.
    places = ops.where(ops.equal(indices, padding), rows, indices)
    sums = written(filled((rows + 1, g.shape[-1]), 0, g.dtype), places, g, 0, adds=True)
    return ops.narrow(sums, axis=0, start=0, length=rows)


def _selected(x: Value, mask: Value) -> tuple[Value, Value]:
    shape = broadcast(x.shape, mask.shape)
    return _flat(stretch(x, shape)), leaf(
        np.flatnonzero(np.broadcast_to(scene().peek(mask), shape))
    )


def _masked_scatter(x: Value, mask: Value, source: Value) -> Value:
    flat, places = _selected(x, mask)
    updates = ops.narrow(_flat(source), axis=0, start=0, length=places.shape[0])
    return shaped(ops.put_at(flat, places, updates, axis=0), broadcast(x.shape, mask.shape))


def _masked_scatter_backward(g: Value, mask: Value, shape: Sequence[int]) -> Value:
    taken = ops.take(*_selected(g, mask), axis=0)
    return shaped(ops.pad(taken, axis=0, start=0, extent=prod(shape)), shape)


define(
    {
        "embedding": lambda weight, indices, *manner: ops.take(weight, indices, axis=0),
        "index_select": lambda x, dim, at: ops.take(x, _flat(at), axis=dim) if x.shape else x,
        "take": lambda x, indices: ops.take(_flat(x), indices, axis=0),
        "put": lambda x, indices, source, adds: shaped(
            _along(_flat(x), 0, indices, source, adds=adds), x.shape
        ),
        "scatter_add": lambda x, dim, indices, source: scatter(x, dim, indices, source, "add"),
        "index_copy": lambda x, dim, indices, source: _along(x, dim, indices, source, adds=False),
        "index_fill": lambda x, dim, at, y: _along(x, dim, at, tensor_of(y, x.dtype), adds=False),
        "masked_select": lambda x, mask: ops.take(*_selected(x, mask), axis=0),
        "masked_scatter": _masked_scatter,
        "masked_scatter_backward": _masked_scatter_backward,
        "nonzero": lambda x: leaf(np.argwhere(scene().peek(to(x, boolean)))),
        "repeat_interleave.Tensor": lambda counts, output_size: to(
            leaf(np.repeat(np.arange(prod(counts.shape)), scene().peek(counts))), counts.dtype
        ),
    }
)


@row("_embedding_bag _embedding_bag_forward_only")
def _embedding_bag(weight: Value, indices: Value, offsets: Value, *rest: Any) -> list[Any]:
    _, mode, _, gains, has_an_end, padding = rest
    if mode not in (_BAG_SUM, _BAG_MEAN):
        raise NoFormula("the maximum of each bag")
    count = offsets.shape[0] - has_an_end
    bags = leaf(np.searchsorted(scene().peek(offsets), np.arange(indices.shape[0]), "right") - 1)
    bags = ops.where(ops.equal(indices, padding), count, bags)

    def added(terms: Value) -> Value:
        zeros = filled((count + 1, terms.shape[1]), 0, weight.dtype)
        return ops.narrow(written(zeros, bags, terms, 0, adds=True), axis=0, start=0, length=count)

    rows = ops.take(weight, indices, axis=0)
    sums = added(rows if gains is None else rows * ops.unsqueeze(gains, axis=-1))
    sizes = ops.maximum(added(filled((*indices.shape, 1), 1, weight.dtype)), 1)
    return [
        sums / sizes if mode == _BAG_MEAN else sums,
        *(left_open(at, UNSET) for at in (1, 2, 3)),
    ]
