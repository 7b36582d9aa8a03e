"""Every valid call of an op on small shapes.

The calls are built from the spec's text and not filtered by the shape rules, so that a rule which
refuses too much fails a proof, and does not shrink it.
"""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import combinations, permutations, product
from math import prod
from typing import Any

from gradlaw.laws.catalogue.refusals import broadcasting
from gradlaw.laws.generators.calls import Call
from gradlaw.spec.families import having
from gradlaw.spec.formats import FORMATS
from gradlaw.spec.ops import OPS, Pool
from gradlaw.spec.shapes import Shape, replace_axis

RANK, EXTENT = 4, 3
_EXTENTS, _POSITIVE = range(EXTENT + 1), range(1, EXTENT + 1)

Candidates = Iterator[tuple[tuple[Shape, ...], dict[str, Any]]]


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
    for (shape,), at in _gather(rank):
        operand = replace_axis(shape, at["axis"], len(at["indices"]))
        yield (operand,), at | {"extent": shape[at["axis"]]}


def _unfold(rank: int) -> Candidates:
    for shape, axis in _axes(rank):
        for size, stride, dilation in product(_POSITIVE, repeat=3):
            if (size - 1) * dilation < shape[axis]:
                yield (shape,), {"axis": axis, "size": size, "stride": stride, "dilation": dilation}


def _fold(rank: int) -> Candidates:
    for (shape,), at in _unfold(rank):
        extent = shape[at["axis"]]
        starts = range(0, extent - (at["size"] - 1) * at["dilation"], at["stride"])
        yield (replace_axis(shape, at["axis"], len(starts), at["size"]),), at | {"extent": extent}


def _matmul(rank: int) -> Candidates:
    for (a, b), (rows, inner, columns) in product(_pairs(rank - 2), product(_EXTENTS, repeat=3)):
        yield ((*a, rows, inner), (*b, inner, columns)), {}


def _pool(rank: int) -> Candidates:
    for x, size, stride in product(shapes(rank), _POSITIVE, _POSITIVE):
        if len(x) == 4 and size <= min(x[2:]):
            yield (x,), {"size": size, "stride": stride}


def _conv2d(rank: int) -> Candidates:
    counts = ((1, 1, 1), (2, 2, 2), (0, 1, 1), (1, 0, 1), (1, 1, 0))
    for (batch, channels, filters), image, window, (stride, padding, dilation) in product(
        counts,
        product(_EXTENTS, repeat=2),
        product((1, 2), (1, 2)),
        product((1, 2), (0, 1), (1, 2)),
    ):
        if all((k - 1) * dilation < n + 2 * padding for n, k in zip(image, window, strict=True)):
            parameters = {"stride": stride, "padding": padding, "dilation": dilation}
            yield ((batch, channels, *image), (filters, channels, *window)), parameters


_CANDIDATES: dict[str, Callable[[int], Candidates]] = {
    **dict.fromkeys(["neg", "sum", "mean", "detach"], _unary),
    **dict.fromkeys(["add", "sub", "mul", "div"], _binary),
    **dict.fromkeys(["sum_along", "mean_along", "flip"], _along),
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
    **dict.fromkeys(having(Pool), _pool),
    "conv2d": _conv2d,
}

_FURTHER = {
    **dict.fromkeys(["gather", "scatter"], f", up to {EXTENT} indices"),
    **dict.fromkeys(["unfold", *having(Pool), "broadcast_along"], f", parameters to {EXTENT}"),
    "fold": f" in the result, parameters to {EXTENT}",
    "pad": " in the result",
    "concat": f" in the result, up to {EXTENT} operands",
    "reshape": ", an empty shape only to or from [0]",
}


ENUMERATED = _CANDIDATES.keys()


def calls(name: str, rank: int = RANK) -> Iterator[Call]:
    declaration = OPS[name]
    return (Call(declaration(**at), operands) for operands, at in _CANDIDATES[name](rank))


def bounds_of(name: str, rank: int = RANK) -> str:
    """What `calls` covers, in words."""
    if name == "conv2d":
        return (
            f"all values; images to {EXTENT}×{EXTENT}, filters to 2×2, stride and dilation to 2,"
            " padding to 1; batch, channels and filters all 1, all 2, or one 0 and the rest 1"
        )
    return f"all values; rank to {rank}, extents 0 to {EXTENT}{_FURTHER.get(name, '')}"
