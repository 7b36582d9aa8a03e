"""For each primitive: which regions of its operands give one region of its result.

No rule cuts a fold, so a region has the words that the whole has there.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from math import prod
from typing import Any, NamedTuple, cast

import numpy as np

from gradlaw.fast import tuning
from gradlaw.fast.arrays import Array
from gradlaw.fast.decisions import positions
from gradlaw.fast.deferred import Node
from gradlaw.fast.kernels import FAST
from gradlaw.spec.declaration import OPS, Op, Primitive
from gradlaw.spec.ops.broadcasting import BroadcastAlong, BroadcastTo, ReduceTo, SumAlong
from gradlaw.spec.ops.elementwise import Aligned
from gradlaw.spec.ops.lookups import AddAt, Take
from gradlaw.spec.ops.matrices import Matmul
from gradlaw.spec.ops.movement import Concat, Detach, Narrow, Pad, Permute, Reshape
from gradlaw.spec.ops.selection import MaxAlong
from gradlaw.spec.shapes import Shape, with_rank

Region = tuple[range, ...]
"""A run of positions along each axis. None is empty."""
Part = tuple[Node, Region]


class Recipe(NamedTuple):
    needs: Sequence[Part]
    make: Callable[..., Array]
    """From an array for each need."""


def whole(shape: Shape) -> Region:
    return tuple(map(range, shape))


def extents(region: Region) -> Shape:
    return tuple(map(len, region))


def index(region: Region) -> tuple[Any, ...]:
    """For numpy. It gives an array at rank 0 too."""
    return (*[slice(run.start, run.stop) for run in region], ...)


def recipe(node: Node, region: Region) -> Recipe:
    if (array := node.array) is not None:
        return Recipe((), lambda: array[index(region)])
    return _rule(cast("Primitive", node.op).name)(node.op, node, region)


def _kernel(op: Primitive, *arrays: Array) -> Array:
    return FAST.run(op, arrays)


def _with(region: Region, axis: int, *runs: range) -> Region:
    return (*region[:axis], *runs, *region[axis + 1 :])


def _out_of(node: Node, region: Region, larger: Region) -> Recipe:
    inside = tuple(
        range(run.start - outer.start, run.stop - outer.start)
        for run, outer in zip(region, larger, strict=True)
    )
    return Recipe([(node, larger)], lambda array: array[index(inside)])


def _undivided(op: Primitive, node: Node, region: Region) -> Recipe:
    if region != whole(node.shape):
        return _out_of(node, region, whole(node.shape))
    return Recipe([(x, whole(x.shape)) for x in node.operands], partial(_kernel, op))


def _elementwise(op: Primitive, node: Node, region: Region) -> Recipe:
    return Recipe([(x, region if x.shape else ()) for x in node.operands], partial(_kernel, op))


def _broadcast_to(op: BroadcastTo, node: Node, region: Region) -> Recipe:
    (x,) = node.operands
    runs = zip(region[len(region) - len(x.shape) :], x.shape, strict=True)
    own = tuple(run if extent > 1 else range(1) for run, extent in runs)
    return Recipe([(x, own)], partial(FAST.broadcast_to, shape=extents(region)))


def _broadcast_along(op: BroadcastAlong, node: Node, region: Region) -> Recipe:
    make = partial(FAST.broadcast_along, axis=op.axis, extent=len(region[op.axis]))
    return Recipe([(node.operands[0], _with(region, op.axis))], make)


def _permute(op: Permute, node: Node, region: Region) -> Recipe:
    own = tuple(region[op.axes.index(axis)] for axis in range(len(region)))
    return Recipe([(node.operands[0], own)], partial(FAST.permute, axes=op.axes))


def _reduce_to(op: ReduceTo, node: Node, region: Region) -> Recipe:
    (x,) = node.operands
    runs = (range(1),) * (len(x.shape) - len(region)) + region
    axes = zip(runs, with_rank(node.shape, len(x.shape)), x.shape, strict=True)
    own = tuple(run if kept == extent else range(extent) for run, kept, extent in axes)
    return Recipe([(x, own)], partial(_kernel, ReduceTo(extents(region))))


def _along(op: SumAlong | MaxAlong, node: Node, region: Region) -> Recipe:
    (x,) = node.operands
    own = (*region[: op.axis], range(x.shape[op.axis]), *region[op.axis :])
    return Recipe([(x, own)], partial(_kernel, op))


def factors(node: Node, region: Region, inner: range) -> list[Part]:
    """The parts of a matrix product's operands, for some of its terms."""
    (a, b), (*batch, rows, columns) = node.operands, region
    return [(a, (*batch, rows, inner)), (b, (*batch, inner, columns))]


def _matmul(op: Matmul, node: Node, region: Region) -> Recipe:
    return Recipe(factors(node, region, range(node.operands[0].shape[-1])), partial(_kernel, op))


def _narrow(op: Narrow, node: Node, region: Region) -> Recipe:
    (x,), run = node.operands, region[op.axis]
    own = range(run.start + op.start, run.stop + op.start)
    # A short axis is taken whole, or halves of halves would come down to single elements.
    taken = range(x.shape[op.axis]) if x.shape[op.axis] <= tuning.CHUNK else own
    make = partial(FAST.narrow, axis=op.axis, start=own.start - taken.start, length=len(run))
    return Recipe([(x, _with(region, op.axis, taken))], make)


def _overlap(run: range, start: int, length: int) -> range:
    """The positions, counted from `start`, that lie both in the run and within `length` of it."""
    return range(max(run.start - start, 0), min(run.stop - start, length))


def _pad(op: Pad, node: Node, region: Region) -> Recipe:
    (x,), run = node.operands, region[op.axis]
    if not (own := _overlap(run, op.start, x.shape[op.axis])):
        return Recipe((), partial(FAST.broadcast_to, FAST.constant(x.dtype, 0), extents(region)))
    make = partial(FAST.pad, axis=op.axis, start=op.start + own.start - run.start, extent=len(run))
    return Recipe([(x, _with(region, op.axis, own))], make)


def _concat(op: Concat, node: Node, region: Region) -> Recipe:
    needs, start = [], 0
    for x in node.operands:
        if own := _overlap(region[op.axis], start, x.shape[op.axis]):
            needs.append((x, _with(region, op.axis, own)))
        start += x.shape[op.axis]
    return Recipe(needs, partial(_kernel, op))


def _take(op: Take, node: Node, region: Region) -> Recipe:
    (x, indices), axis = node.operands, op.axis
    stop = axis + len(indices.shape)
    places = positions(cast("Array", indices.array)[index(region[axis:stop])], x.shape[axis])
    reach = range(int(places.min()), int(places.max()) + 1)
    own = (*region[:axis], reach, *region[stop:])
    return Recipe([(x, own)], lambda x: FAST.gather(x, axis, places - reach.start))


def _add_at(op: AddAt, node: Node, region: Region) -> Recipe:
    (x, indices, updates), axis, run = node.operands, op.axis, region[op.axis]
    if not indices.shape:
        return _undivided(op, node, region)
    places = positions(cast("Array", indices.array), x.shape[axis]).ravel()
    hits, row = np.flatnonzero((places >= run.start) & (places < run.stop)), prod(indices.shape[1:])
    rows = range(hits[0] // row, hits[-1] // row + 1) if len(hits) else range(1)
    own = _with(region, axis, rows, *whole(indices.shape[1:]))

    def make(x: Array, updates: Array) -> Array:
        slices = updates.reshape(*x.shape[:axis], -1, *x.shape[axis + 1 :])
        terms = FAST.gather(slices, axis, hits - rows.start * row)
        return _kernel(op, x, places[hits] - run.start, terms)

    return Recipe([(x, region), (updates, own)], make)


def _groups(shape: Shape, other: Shape) -> Iterator[tuple[slice, slice]]:
    """The shortest runs of axes that hold the same elements in both shapes."""
    i = j = 0
    while i < len(shape) or j < len(other):
        first = i, j
        i, j = min(i + 1, len(shape)), min(j + 1, len(other))
        while (gap := prod(shape[:i]) - prod(other[:j])) != 0:
            i, j = i + (gap < 0), j + (gap > 0)
        yield slice(first[0], i), slice(first[1], j)


def _flat(region: Region, shape: Shape) -> range:
    """From its first element's row-major position to its last's."""
    first = last = 0
    for run, extent in zip(region, shape, strict=True):
        first, last = first * extent + run[0], last * extent + run[-1]
    return range(first, last + 1)


def _covering(flat: range, shape: Shape) -> Region:
    """The least region with no gaps, in row-major order, that holds these positions."""
    region, first, last = [], flat[0], flat[-1]
    for axis in range(len(shape)):
        inner = prod(shape[axis + 1 :])
        region.append(range(first // inner, last // inner + 1))
        if len(region[-1]) > 1:
            return (*region, *whole(shape[axis + 1 :]))
        first, last = first % inner, last % inner
    return tuple(region)


def _reshape(op: Reshape, node: Node, region: Region) -> Recipe:
    (x,) = node.operands
    if 0 in x.shape:
        return _undivided(op, node, region)
    own: Region = ()
    lengths, runs = [], []
    for ours, theirs in _groups(node.shape, x.shape):
        flat = _flat(region[ours], node.shape[ours])
        if len(flat) > prod(extents(region[ours])):
            filled = _covering(flat, node.shape[ours])
            return _out_of(node, region, (*region[: ours.start], *filled, *region[ours.stop :]))
        cover = _covering(flat, x.shape[theirs])
        held = _flat(cover, x.shape[theirs])
        if len(held) > 2 * len(flat):  # it straddles two long slices of the operand
            return _in_two(node, region, ours.start, flat, (held.start + held.stop) // 2)
        own += cover
        lengths.append(len(held))
        runs.append(range(flat.start - held.start, flat.stop - held.start))
    inside, shape = index(tuple(runs)), extents(region)
    return Recipe([(x, own)], lambda x: x.reshape(lengths)[inside].reshape(shape))


def _in_two(node: Node, region: Region, first_axis: int, flat: range, border: int) -> Recipe:
    """Cuts a group of axes, whose positions are `flat`, as near to the border as it can."""
    axis = next(axis for axis in range(first_axis, len(region)) if len(region[axis]) > 1)
    run = region[axis]
    count = min(max((border - flat.start) * len(run) // len(flat), 1), len(run) - 1)
    halves = [(node, _with(region, axis, half)) for half in (run[:count], run[count:])]
    return Recipe(halves, partial(FAST.concat, axis=axis))


_RULES: dict[type[Op], Callable[..., Recipe]] = {
    Aligned: _elementwise,
    Detach: _elementwise,
    BroadcastTo: _broadcast_to,
    BroadcastAlong: _broadcast_along,
    Permute: _permute,
    Reshape: _reshape,
    ReduceTo: _reduce_to,
    SumAlong: _along,
    MaxAlong: _along,
    Matmul: _matmul,
    Narrow: _narrow,
    Pad: _pad,
    Concat: _concat,
    Take: _take,
    AddAt: _add_at,
    Primitive: _undivided,
}


@cache
def _rule(name: str) -> Callable[..., Recipe]:
    return next(rule for trait, rule in _RULES.items() if issubclass(OPS[name], trait))
