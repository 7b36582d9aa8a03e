"""Designed cases: every pair of size, rank, parameters, layouts and values meets in one of them.

Nothing here depends on the seed, which only chooses the values.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

from gradlaw.laws.generators.calls import Call, call, draw_call_on
from gradlaw.laws.generators.sources import FixedSource
from gradlaw.spec import parameters as p
from gradlaw.spec.declaration import Op
from gradlaw.spec.formats import Format
from gradlaw.spec.ops import OPS, Attention, ConvTranspose2d, GroupNorm, OfChannels
from gradlaw.spec.shapes import Shape, replace_axis, window_span
from gradlaw.spec.traits import AlongAxis, Contracts, Convolves, OnImages

LEVELS = 7
"""Of each factor. It is a prime, so that the rows of `crossings` hold every pair."""

# For most ops a size is (rows, length), for a product (m, k, n), and for an image (batch,
# channels, height, width, filters).
ROW_SIZES = ((3, 7), (35, 38), (67, 261), (3, 4099), (4101, 5), (1, 1030), (20, 516))
PRODUCT_SIZES = (
    *((3, 7, 5), (35, 38, 44), (64, 64, 64), (5, 4099, 6), (4101, 9, 7), (1, 1030, 70)),
    (130, 261, 133),
)
IMAGE_SIZES = (
    *((2, 4, 8, 8, 8), (2, 3, 13, 15, 5), (2, 17, 10, 12, 18), (1, 2, 3, 516, 3), (67, 2, 7, 6, 3)),
    *((1, 64, 8, 8, 64), (1, 3, 34, 37, 16)),
)
RANKS = (2, 3, 4, 5, 6, 1, 2)

# Read down a column for one call. Axes count from the end where they are negative.
_PARAMETERS: dict[object, Sequence[Any]] = {
    p.Size: (3, 1, 2, 5, 3, 7, 4),
    p.Stride: (1, 2, 2, 1, 2, 3, 1),
    p.Padding: (1, 0, 0, 2, 1, 3, 0),
    p.Dilation: (1, 1, 1, 1, 2, 1, 3),
    p.Epsilon: (1e-5, 1e-12, 1e-6, 0.0, 1e-3, 0.25, 1e-8),
    p.Overhangs: (0, 1, 0, 0, 1, 2, 0),
}
_PARAMETERS |= {
    p.Strides: _PARAMETERS[p.Stride],
    p.Paddings: _PARAMETERS[p.Padding],
    p.Dilations: _PARAMETERS[p.Dilation],
}
_DEPTHS = (16, 8, 64, 5, 32, 128, 40)
_AXES = (None, -1, 0, 1, -2, None, -1)
_PARTS = (2, 3, 9, 1, 18, 4, 2)
_ATTEMPTS = 4


class Crossing(NamedTuple):
    """The level of each factor."""

    size: int
    layout: int
    parameters: int
    rank: int
    values: int
    other_layout: int
    cotangent_layout: int


def crossings(count: int) -> Iterator[Crossing]:
    """Rows of an orthogonal array. Each run of 7 has every level, and all 49 every pair."""
    for row in range(count):
        step, start = divmod(row, LEVELS)
        factors = range(len(Crossing._fields))
        yield Crossing(*((start + factor * (step + 1)) % LEVELS for factor in factors))


def sizes_of(name: str) -> Sequence[Shape]:
    op = OPS[name]
    if issubclass(op, OnImages | Convolves):
        return IMAGE_SIZES
    return PRODUCT_SIZES if issubclass(op, Contracts) else ROW_SIZES


def _given(op: type[Op], level: int) -> dict[str, Any]:
    fields = (x for x in op.declared.values() if x.name not in op.added)
    return {x.name: _PARAMETERS[x.type][level] for x in fields if x.type in _PARAMETERS}


def _on_images(op: type[Op], size: Shape, level: int) -> Call:
    given, side = _given(op, level), _PARAMETERS[p.Size][level]
    span = window_span(side, given.get("dilation", 1))
    least = 2 if issubclass(op, ConvTranspose2d) else span  # its windows lie in the result
    image = (*size[:2], *(max(extent, least) for extent in size[2:4]))
    extents = {"filters": size[4], "channels": size[1], "rows": side - (level == LEVELS - 1)}
    filters = [tuple(extents.get(axis, side) for axis in x.axes) for x in op.operands[1:]]
    image = image if issubclass(op, OnImages) else (*image[:2], prod(image[2:]))
    return call(op.name, image, *filters, **given)


def _product(op: type[Op], size: Shape, rank: int, level: int) -> Call:
    """The second operand has the first's batch, or a part of it, or none."""
    (m, k, n), is_small = size, prod(size) < 2**16
    batch = ((2, 3, 1, 2) if is_small else (2, 1, 1, 1))[: max(rank - 2, 0)]
    other = (batch, (), (1,) * len(batch), batch[1:])[level % 4]
    return call(op.name, (*batch, m, k), (*other, k, n) if op.operands[1].is_batched else (n, k))


def _attending(op: type[Op], size: Shape, rank: int, level: int) -> Call:
    """The keys and values are each head's own, or are shared."""
    (queries, keys), depth = size, min(_DEPTHS[level], max(size) + 1)
    batch = ((2, 2, 1, 1) if prod(size) < 2000 else (1, 2, 1, 1))[: max(rank - 2, 0)]
    shared = batch if level % 3 < 2 else (*batch[:1], *[1] * len(batch[1:]))
    width = depth if level % 4 else depth // 2 + 1
    return call(op.name, (*batch, queries, depth), (*shared, keys, depth), (*shared, keys, width))


def _in_rows(size: Shape, rank: int, axis: int) -> Shape:
    """The length lies along `axis`, and the rows are shared among the other axes."""
    rows, length = size
    if rank == 1:
        return (max(size),)
    few = (2, 3, 2, 2)[: rank - 2] if rows * length < 2000 or rows > 30 else (1,) * (rank - 2)
    others = (*few, max(rows // prod(few), min(rows, 2)))
    return (*others[:axis], length, *others[axis:])


def _with_indices(valid: Call, level: int) -> Call:
    """Kernels have shortcuts for runs, for sorted indices and for repeats."""
    parameters = dict(valid.op.parameters)
    count = valid.shapes[0][parameters["axis"]]
    run = list(range(count) if "extent" in parameters else range(max(count - 70, 0), count))
    nearly_a_run = [run[0], *run[-2:0:-1], run[-1]][: len(run)]
    patterns = [nearly_a_run, run, run[::-1], [run[-1]] * len(run), [x - x % 3 for x in run]]
    if not 0 < level <= len(patterns):
        return valid
    parameters |= {"indices": patterns[level - 1]} | {"extent": count}
    return Call(valid.op.build({x: parameters[x] for x in valid.op.declared}), valid.operands)


def _is_over_the_batch(op: type[Op]) -> bool:
    return issubclass(op, OfChannels) and not issubclass(op, GroupNorm)


def _along_rows(op: type[Op], size: Shape, rank: int, level: int, dtype: Format) -> Call:
    first, given = op.operands[0], _given(op, level)
    rank = max(rank, len(first.axes)) if first.is_open else len(first.axes)
    axis, written = 0 if rank == 2 and _is_over_the_batch(op) else rank - 1, _AXES[level]
    if issubclass(op, AlongAxis):
        count = op.counted_axes(rank)
        given["axis"] = count - 1 if written is None else min(written, count - 1) % count
        axis = min(given["axis"], axis)
    shape = _in_rows(size, rank, axis)
    # Some ops need an axis of 1, and some one that their window fits.
    shapes = [shape, replace_axis(shape, axis, 1), replace_axis(shape, axis, 23)]
    if len(first.axes) > 1 and "axis" in given:  # lanes follow the axis, and must be few
        shapes[0] = replace_axis(shape, axis + 1, min(shape[axis + 1], 5))
    for x in shapes:
        sources = (FixedSource("design", level, attempt) for attempt in range(_ATTEMPTS))
        drawn = (draw_call_on(op.name, source, x, [dtype], **given) for source in sources)
        if filled := [each for each in drawn if each and each.result and prod(each.result)]:
            break
        if each := draw_call_on(op.name, FixedSource(), x, [dtype], **given):
            filled = [each]
            break
    found = next((each for each in filled if op.declared and each.result != x), filled[0])
    found = _with_indices(found, level) if "indices" in op.declared else found
    if op.arity is None:
        more = (replace_axis(x, axis, 1 + part % 3) for part in range(_PARTS[level] - 1))
        found = Call(found.op, (x, *more))
    if "axis" in given and written is not None and written < 0:
        return Call(op.build(found.op.parameters | {"axis": given["axis"] - count}), found.operands)
    return found


@lru_cache(maxsize=256)
def designed_call(name: str, size: Shape, rank: int, level: int, dtype: Format) -> Call:
    """`level` chooses the parameters, and `dtype` is for one that names a format."""
    op = OPS[name]
    if issubclass(op, Attention):
        return _attending(op, size, rank, level)
    if issubclass(op, OnImages | Convolves):
        return _on_images(op, size, level)
    if issubclass(op, Contracts):
        return _product(op, size, rank, level)
    return _along_rows(op, size, rank, level, dtype)


def row_axes(valid: Call, position: int) -> tuple[int, ...]:
    """The axes of an operand that one result is computed from. One more position is the result."""
    op, shape = valid.op, [*valid.operands, valid.result][position]
    rank = len(shape) if isinstance(shape, tuple) else 0
    if isinstance(op, Contracts) and position < 2:
        own, other = op.operands[position].axes, op.operands[1 - position].axes
        is_filter = isinstance(op, Convolves) and position > 0
        summed = [axis for axis in own if axis in other or (is_filter and axis != "filters")]
        return tuple(own.index(axis) - len(own) + rank for axis in summed)
    if isinstance(op, OfChannels) and shape == valid.operands[0]:
        return tuple(axis for axis in range(rank) if axis != _is_over_the_batch(type(op)))
    if isinstance(op, AlongAxis) and rank == len(valid.shapes[0]):
        return (min(op.axis % op.counted_axes(rank), rank - 1),)[:rank]
    return tuple(range(rank)) if valid.result == () and not op.declared else (rank - 1,)[:rank]
