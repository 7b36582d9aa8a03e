"""Every valid call of an op on small shapes.

The calls are built from the spec's text and not filtered by the shape rules, so that a rule which
refuses too much fails a proof, and does not shrink it.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import combinations, permutations, product
from math import prod
from typing import Any, cast

from gradlaw.laws.catalogue.refusals import broadcasting
from gradlaw.laws.generators.calls import Call
from gradlaw.spec.families import having
from gradlaw.spec.formats import FORMATS, boolean, int64
from gradlaw.spec.ops import OPS, Triangle, Writes
from gradlaw.spec.shapes import Shape, replace_axis
from gradlaw.spec.traits import Convolves
from gradlaw.spec.values import V
from gradlaw.spec.words import Words

RANK, EXTENT = 4, 3
_EXTENTS, _POSITIVE = range(EXTENT + 1), range(1, EXTENT + 1)

Candidates = Iterator[tuple[tuple[Shape | Words, ...], dict[str, Any]]]
"""An operand is the shape of a tensor of unknowns, or the words of a mask or of indices."""


@cache
def shapes(rank: int = RANK) -> list[Shape]:
    """Every shape up to this rank, the empty ones too."""
    return [shape for axes in range(rank + 1) for shape in product(_EXTENTS, repeat=axes)]


def reductions(shape: Shape) -> Iterator[Shape]:
    """Every shape that stretches to this one."""
    for dropped in range(len(shape) + 1):
        yield from product(*(sorted({1, extent}) for extent in shape[dropped:]))


def _pairs(rank: int) -> Iterator[tuple[Shape, Shape]]:
    return ((a, b) for a, b in product(shapes(rank), repeat=2) if broadcasting(a, b))


def _axes(rank: int) -> Iterator[tuple[Shape, int]]:
    return ((shape, axis) for shape in shapes(rank) for axis in range(len(shape)))


def _unary(rank: int) -> Candidates:
    return (((shape,), {}) for shape in shapes(rank))


def _binary(rank: int) -> Candidates:
    return ((pair, {}) for pair in _pairs(rank))


def _cast(rank: int) -> Candidates:
    return (((shape,), {"dtype": dtype}) for shape in shapes(rank) for dtype in FORMATS.values())


def _along(rank: int) -> Candidates:
    return (((shape,), {"axis": axis}) for shape, axis in _axes(rank))


def _squeeze(rank: int) -> Candidates:
    return (((shape,), {"axis": axis}) for shape, axis in _axes(rank) if shape[axis] == 1)


def _unsqueeze(rank: int) -> Candidates:
    return (((x,), {"axis": axis}) for x in shapes(rank) for axis in range(len(x) + 1))


def _broadcast_along(rank: int) -> Candidates:
    return ((x, at | {"extent": extent}) for x, at in _unsqueeze(rank) for extent in _POSITIVE)


def _reduce_to(rank: int) -> Candidates:
    return (((x,), {"shape": shape}) for x in shapes(rank) for shape in reductions(x))


def _broadcast_to(rank: int) -> Candidates:
    return (((x,), {"shape": shape}) for shape in shapes(rank) for x in reductions(shape))


def _broadcast_axes(rank: int) -> Candidates:
    for shape in shapes(rank):
        for count in range(len(shape) + 1):
            for axes in combinations(range(len(shape)), count):
                kept = [sorted({1, n}) for axis, n in enumerate(shape) if axis not in axes]
                yield from (((x,), {"axes": axes, "shape": shape}) for x in product(*kept))


def _reshape(rank: int) -> Candidates:
    for x, shape in product(shapes(rank), repeat=2):
        # Empty shapes all hold the same nothing, and their pairs would outnumber the rest.
        if prod(x) == prod(shape) and (0 not in x or (0,) in (x, shape)):
            yield (x,), {"shape": shape}


def _permute(rank: int) -> Candidates:
    return (((x,), {"axes": axes}) for x in shapes(rank) for axes in permutations(range(len(x))))


def _ranges(extent: int) -> Iterator[tuple[int, int]]:
    return ((start, n) for start in range(extent + 1) for n in range(extent - start + 1))


def _narrow(rank: int) -> Candidates:
    for shape, axis in _axes(rank):
        for start, length in _ranges(shape[axis]):
            yield (shape,), {"axis": axis, "start": start, "length": length}


def _pad(rank: int) -> Candidates:
    for shape, axis in _axes(rank):
        for start, length in _ranges(shape[axis]):
            parameters = {"axis": axis, "start": start, "extent": shape[axis]}
            yield (replace_axis(shape, axis, length),), parameters


def _concat(rank: int) -> Candidates:
    for (shape, axis), count in product(_axes(rank), _POSITIVE):
        for lengths in product(_EXTENTS, repeat=count):
            if sum(lengths) == shape[axis]:
                yield tuple(replace_axis(shape, axis, length) for length in lengths), {"axis": axis}


def _gather(rank: int) -> Candidates:
    for (shape, axis), count in product(_axes(rank), _EXTENTS):
        for indices in product(range(shape[axis]), repeat=count):
            yield (shape,), {"axis": axis, "indices": indices}


def _scatter(rank: int) -> Candidates:
    for (shape, axis), count in product(_axes(rank), _EXTENTS):
        for indices in product(range(shape[axis]), repeat=count):
            parameters = {"axis": axis, "indices": indices, "extent": shape[axis]}
            yield (replace_axis(shape, axis, count),), parameters


def _indices(shape: Shape, extent: int) -> Iterator[Words]:
    """Every tensor of them. A lone index also counts from the end."""
    values = range(-extent * (prod(shape) == 1), extent)
    return (Words.of_numbers(int64, shape, x) for x in product(values, repeat=prod(shape)))


def _lookups(rank: int) -> Iterator[tuple[Shape, Words, int]]:
    for x, axis in _axes(rank):
        for shape in [*shapes(1), *[(2, 2)][: len(x) <= 2]]:
            yield from ((x, indices, axis) for indices in _indices(shape, x[axis]))


def _take(rank: int) -> Candidates:
    return (((x, indices), {"axis": axis}) for x, indices, axis in _lookups(rank))


def _write(rank: int) -> Candidates:
    for x, indices, axis in _lookups(rank):
        yield (x, indices, replace_axis(x, axis, *indices.shape)), {"axis": axis}


def _take_along(rank: int) -> Candidates:
    for (x, axis), shape in product(_axes(rank), shapes(rank)):
        rows = replace_axis(x, axis, 1), replace_axis(shape, axis, 1)
        if len(shape) == len(x) and prod(shape) <= 4 and broadcasting(*rows):
            yield from (((x, indices), {"axis": axis}) for indices in _indices(shape, x[axis]))


def _where(rank: int) -> Candidates:
    for three in product([x for x in shapes(rank) if EXTENT not in x], repeat=3):
        if all(broadcasting(a, b) for a, b in combinations(three, 2)):
            for truths in product((0, 1), repeat=prod(three[0])):
                yield (Words.pack(boolean, three[0], truths), *three[1:]), {}


def _triangle(rank: int) -> Candidates:
    for x, diagonal in product(shapes(rank), range(-EXTENT, EXTENT + 1)):
        if len(x) >= 2:
            yield (x,), {"diagonal": diagonal}


def _unfold(rank: int) -> Candidates:
    for shape, axis in _axes(rank):
        for size, stride, dilation in product(_POSITIVE, repeat=3):
            if (size - 1) * dilation < shape[axis]:
                yield (shape,), {"axis": axis, "size": size, "stride": stride, "dilation": dilation}


def _fold(rank: int) -> Candidates:
    for (shape,), at in cast("Iterator[Any]", _unfold(rank)):
        extent = shape[at["axis"]]
        starts = range(0, extent - (at["size"] - 1) * at["dilation"], at["stride"])
        yield (replace_axis(shape, at["axis"], len(starts), at["size"]),), at | {"extent": extent}


def _matmul(rank: int) -> Candidates:
    for (a, b), (rows, inner, columns) in product(_pairs(rank - 2), product(_EXTENTS, repeat=3)):
        yield ((*a, rows, inner), (*b, inner, columns)), {}


def _linear(rank: int) -> Candidates:
    for x, outputs in product(filter(None, shapes(rank)), _EXTENTS):
        yield (x, (outputs, x[-1])), {}
        yield (x, (outputs, x[-1]), (outputs,)), {"given": ("bias",)}


def _avg_pool(rank: int) -> Candidates:
    for x, size, stride in product(shapes(rank), _POSITIVE, _POSITIVE):
        for padding in range(1 + (x[:2] == (1, 2))):
            if len(x) == 4 and size <= min(x[2:]) + 2 * padding:
                yield (x,), {"size": size, "stride": stride, "padding": padding}


# The batch, the channels and the filters of one group, and the groups.
_COUNTS = ((1, 1, 1, 1), (2, 2, 2, 1), (0, 1, 1, 1), (1, 0, 1, 1), (1, 1, 0, 1), (1, 1, 2, 2))


def _convolutions(axes: int) -> Iterator[tuple[Shape, Shape, Shape, dict[str, Any]]]:
    """The shapes of x, of the weight and of the result, and the parameters."""
    for (batch, channels, filters, groups), image, window, (stride, padding, dilation) in product(
        _COUNTS,
        product(_EXTENTS, repeat=axes),
        product((1, 2), repeat=axes),
        product((1, 2), (0, 1), (1, 2)),
    ):
        ends = (n + 2 * padding - (k - 1) * dilation for n, k in zip(image, window, strict=True))
        counts = [len(range(0, end, stride)) for end in ends]
        if all(counts):
            x, y = (batch, groups * channels, *image), (batch, groups * filters, *counts)
            steps = {"stride": stride, "padding": padding, "dilation": dilation}
            yield x, (y[1], channels, *window), y, steps | {"groups": groups}


def _biased_in_groups(x: Shape, weight: Shape, filters: int, at: dict[str, Any]) -> Candidates:
    yield (x, weight), at
    if at["groups"] > 1:
        yield (x, weight, (filters,)), at | {"given": ("bias",)}


def _conv(axes: int, rank: int) -> Candidates:
    for x, weight, y, at in _convolutions(axes):
        yield from _biased_in_groups(x, weight, y[1], at)


def _conv_transpose2d(rank: int) -> Candidates:
    for x, weight, y, at in _convolutions(2):
        reaches = zip(x[2:], y[2:], weight[2:], strict=True)
        overhangs = tuple(
            n + 2 * at["padding"] - (count - 1) * at["stride"] - (k - 1) * at["dilation"] - 1
            for n, count, k in reaches
        )
        if 0 not in x[2:]:
            yield from _biased_in_groups(y, weight, x[1], at | {"output_padding": overhangs})


_CANDIDATES: dict[str, Callable[[int], Candidates]] = {
    **dict.fromkeys(["neg", "sum", "mean", "detach"], _unary),
    **dict.fromkeys(["add", "sub", "mul", "div"], _binary),
    **dict.fromkeys(["sum_along", "mean_along", "flip", "cumsum"], _along),
    **dict.fromkeys(["prod_along", "variance_along"], _along),
    **dict.fromkeys(["reduce_to", "sum_to_size"], _reduce_to),
    "cast": _cast,
    "squeeze": _squeeze,
    "unsqueeze": _unsqueeze,
    "broadcast_along": _broadcast_along,
    "broadcast_to": _broadcast_to,
    "broadcast_axes": _broadcast_axes,
    "reshape": _reshape,
    "permute": _permute,
    "narrow": _narrow,
    "pad": _pad,
    "concat": _concat,
    "gather": _gather,
    "scatter": _scatter,
    "unfold": _unfold,
    "fold": _fold,
    "matmul": _matmul,
    "linear": _linear,
    "take": _take,
    "take_along": _take_along,
    **dict.fromkeys(having(Writes), _write),
    "where": _where,
    **dict.fromkeys(having(Triangle), _triangle),
    "avg_pool": _avg_pool,
    "conv1d": partial(_conv, 1),
    "conv2d": partial(_conv, 2),
    "conv_transpose2d": _conv_transpose2d,
}

_FURTHER = {
    **dict.fromkeys(["gather", "scatter"], f", up to {EXTENT} indices"),
    **dict.fromkeys(["unfold", "broadcast_along"], f", parameters to {EXTENT}"),
    **dict.fromkeys(
        ["take", *having(Writes)],
        f"; any one index, from either end; any {EXTENT} or fewer; to rank 2, any 2×2",
    ),
    **dict.fromkeys(having(Triangle), f", diagonals {-EXTENT} to {EXTENT}"),
    "take_along": "; any 4 indices or fewer, a lone one from either end",
    "where": f" but not {EXTENT}; every mask",
    "linear": ", with a bias and without",
    "avg_pool": f", parameters to {EXTENT}; for one image of two channels, padding of 1 too",
    "fold": f" in the result, parameters to {EXTENT}",
    "pad": " in the result",
    "concat": f" in the result, up to {EXTENT} operands",
    "reshape": ", an empty shape only to or from [0]",
}

# Where masks, indices or weights multiply the calls.
_LOWER_RANKS = dict.fromkeys(["take", "linear", *having(Writes), *having(Triangle)], 3)
_LOWER_RANKS |= {"take_along": 2, "where": 2}

ENUMERATED = _CANDIDATES.keys()


def calls(name: str, rank: int = RANK) -> Iterator[Call]:
    candidates = _CANDIDATES[name](min(rank, _LOWER_RANKS.get(name, rank)))
    return (Call(OPS[name](**at), cast("Any", operands)) for operands, at in candidates)


def filled(call: Call, unknowns: Sequence[V]) -> list[V]:
    """A call's operands: its own masks and indices, and these in the places of its shapes."""
    rest, operands = iter(unknowns), cast("Any", call.operands)
    return [unknowns[0].leaf(x) if isinstance(x, Words) else next(rest) for x in operands]


def bounds_of(name: str, rank: int = RANK) -> str:
    """What `calls` covers, in words."""
    if name in having(Convolves):
        return (
            f"all values; images to {EXTENT} a side, filters to 2, stride and dilation to 2,"
            " padding to 1; batch, channels and filters all 1, all 2, or one 0 and the rest 1;"
            " two groups of two filters, with a bias and without"
        )
    rank = min(rank, _LOWER_RANKS.get(name, rank))
    return f"all values; rank to {rank}, extents 0 to {EXTENT}{_FURTHER.get(name, '')}"
