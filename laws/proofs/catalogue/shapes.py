"""The shipped shape rules and index formulas, for all extents."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

from gradlaw.laws.proofs.calls import RANK
from gradlaw.laws.proofs.catalogue.sum_to_size import ONE_ERROR_FOR_BOTH
from gradlaw.laws.proofs.proof import Control, proof
from gradlaw.laws.proofs.prover import Prover, Term, z3
from gradlaw.laws.proofs.symbols.integers import any_shape, integers
from gradlaw.laws.proofs.symbols.paths import Path, paths, term_of
from gradlaw.reference import loops
from gradlaw.spec import shapes
from gradlaw.spec.declaration import OPS, Op
from gradlaw.spec.errors import (
    BadExtent,
    IncompatibleBroadcast,
    NotReducible,
    Refusal,
    WindowDoesNotFit,
)
from gradlaw.spec.families import having
from gradlaw.spec.ops import images
from gradlaw.spec.ops.arithmetic import Add
from gradlaw.spec.ops.broadcasting import ReduceTo
from gradlaw.spec.ops.convolutions import Conv2d, ConvTranspose2d
from gradlaw.spec.ops.indexing import Fold, Unfold
from gradlaw.spec.ops.movement import Narrow, Pad
from gradlaw.spec.shapes import Shape
from gradlaw.spec.traits import OnImages

_ALL_EXTENTS = f"all extents and parameters; rank to {RANK}"


def _shape_or_error(op: Op, *operands: Shape) -> Any:
    try:
        return op.result_shape(*operands)
    except Refusal as refusal:
        return type(refusal)


def _all(claims: Any) -> Term:
    return z3.And([term_of(claim) for claim in claims])


def _equal(got: Any, expected: Sequence[Any]) -> Term:
    if not isinstance(got, tuple) or len(got) != len(expected):
        return z3.BoolVal(False)
    return _all(a == b for a, b in zip(got, expected, strict=True))


def _inside(index: Sequence[Any], shape: Shape) -> Term:
    return _all(c for at, n in zip(index, shape, strict=True) for c in (at >= 0, at < n))


def _each_axis(prover: Prover) -> Iterator[tuple[Path, Shape, int]]:
    for rank in range(1, RANK + 1):
        for axis in range(rank):
            yield from ((path, any_shape(path, "x", rank), axis) for path in paths(prover))


def _counts_windows(count: Any, extent: Any, size: Any, stride: Any, dilation: Any) -> Term:
    """The last window fits, and one more would not."""
    last_lane = (count - 1) * stride + (size - 1) * dilation
    return _all([count >= 1, last_lane < extent, last_lane + stride >= extent])


def _span_of_one_more(real: Any, size: int, dilation: int) -> int:
    return dilation * size


_LONG_SPAN = Control("a span of size · dilation", shapes, "window_span", _span_of_one_more)


@proof(
    "unfold.in_bounds",
    clauses=["op.unfold", "op.fold", "shape.rule"],
    bounds=_ALL_EXTENTS,
    controls=[
        _LONG_SPAN,
        Control(
            "stride and dilation swapped",
            loops,
            "folded",
            lambda real, index, axis, stride, dilation: real(index, axis, dilation, stride),
        ),
    ],
)
def every_lane_is_inside_its_axis(prover: Prover) -> None:
    """`unfold` refuses just when a parameter is not positive or no window fits. Otherwise it has
    as many windows as fit, and every index that it reads, and that `fold` adds to, is in bounds."""
    for path, x, axis in _each_axis(prover):
        size, stride, dilation = integers(path, "size stride dilation")
        result = _shape_or_error(Unfold(axis, size, stride, dilation), x)
        positive = _all([size > 0, stride > 0, dilation > 0])
        if result is BadExtent:
            path.prove(z3.Not(positive), "BadExtent")
        elif result is WindowDoesNotFit:
            path.prove(_all([positive, (size - 1) * dilation >= x[axis]]), "WindowDoesNotFit")
        else:
            count = _counts_windows(result[axis], x[axis], size, stride, dilation)
            path.prove(_all([positive, count]), "the count of windows")
            index = any_shape(path, "index", len(result))
            read = loops.folded(index, axis, stride, dilation)
            path.prove(z3.Implies(_inside(index, result), _inside(read, x)), "the index read")


@proof(
    "fold.restores_shape",
    clauses=["op.fold", "op.unfold"],
    bounds=_ALL_EXTENTS,
    controls=[
        Control(
            "a `fold` that forgets the dilation",
            Fold,
            "result_shape",
            lambda real, op, x: real(replace(op, dilation=1), x),
        )
    ],
)
def fold_undoes_the_shape_of_unfold(prover: Prover) -> None:
    """`fold` accepts what `unfold` gives, with the same window, and restores the shape."""
    for path, x, axis in _each_axis(prover):
        size, stride, dilation = integers(path, "size stride dilation")
        windows = _shape_or_error(Unfold(axis, size, stride, dilation), x)
        if isinstance(windows, tuple):
            restored = _shape_or_error(Fold(axis, size, stride, x[axis], dilation), windows)
            path.prove(_equal(restored, x), f"fold gives {restored}")


@proof(
    "pad.restores_shape",
    clauses=["op.narrow", "op.pad"],
    bounds=_ALL_EXTENTS,
    controls=[
        Control(
            "a range that is checked from 0",
            Narrow,
            "result_shape",
            lambda real, op, x: real(replace(op, start=0), x),
        )
    ],
)
def pad_undoes_the_shape_of_narrow(prover: Prover) -> None:
    """`narrow` accepts just the ranges inside its axis, and `pad` then restores the shape."""
    for path, x, axis in _each_axis(prover):
        start, length = integers(path, "start length")
        part = _shape_or_error(Narrow(axis, start, length), x)
        fits = _all([start >= 0, length >= 0, start + length <= x[axis]])
        if part is BadExtent:
            path.prove(z3.Not(fits), "BadExtent")
        else:
            restored = _shape_or_error(Pad(axis, start, x[axis]), part)
            path.prove(_all([fits, _equal(restored, x)]), f"pad gives {restored}")


_SLIDING = [op for op in having(OnImages) if OPS[op] is not ConvTranspose2d]


@proof(
    "images.in_bounds",
    clauses=[f"op.{op}" for op in _SLIDING],
    bounds="all extents and parameters; one group; for `max_pool`, its count of windows alone",
    controls=[_LONG_SPAN],
)
def image_windows_stay_inside_the_padding(prover: Prover) -> None:
    """A convolution or a pool has as many rows and columns as windows fit in the padded image."""
    for declaration in map(OPS.__getitem__, _SLIDING):
        for path in paths(prover):
            given = {x: integers(path, x)[0] for x in declaration.declared if x != "groups"}
            op, x, weight = declaration(**given), any_shape(path, "x", 4), any_shape(path, "w", 4)
            sizes = [given["size"]] * 2 if "size" in given else weight[2:]
            try:
                if isinstance(op, images.MaxPool):
                    counts = tuple(map(op.windows, x[2:]))
                else:
                    counts = op.result_shape(*(x, weight)[: op.arity])[2:]
            except Refusal:
                continue
            padding, steps = given.get("padding", 0), (given["stride"], given.get("dilation", 1))
            for count, extent, size in zip(counts, x[2:], sizes, strict=True):
                path.prove(_counts_windows(count, extent + 2 * padding, size, *steps), op.name)


@proof(
    "conv_transpose2d.restores_shape",
    clauses=["op.conv_transpose2d", "op.conv2d"],
    bounds="all extents and parameters; one group; `output_padding` less than the stride",
    controls=[_LONG_SPAN],
)
def the_transpose_undoes_the_shape_of_conv2d(prover: Prover) -> None:
    """`conv2d` accepts what `conv_transpose2d` gives, with the same weight and window, and restores
    the shape."""
    for path in paths(prover):
        stride, padding, overhang, dilation = integers(path, "stride padding overhang dilation")
        y, weight = any_shape(path, "y", 4), any_shape(path, "w", 4)
        x = _shape_or_error(ConvTranspose2d(stride, padding, overhang, 1, dilation), y, weight)
        if isinstance(x, tuple) and overhang < stride:
            restored = _shape_or_error(Conv2d(stride, padding, dilation), x, weight)
            path.prove(_equal(restored, y), f"conv2d gives {restored}")


def _each_pair(prover: Prover, rank: int) -> Iterator[tuple[Path, Shape, Shape]]:
    for left, right in product(range(rank + 1), repeat=2):
        for path in paths(prover):
            yield path, any_shape(path, "a", left), any_shape(path, "b", right)


def _broadcast(a: Shape, b: Shape) -> Term:
    pairs = zip(a[::-1], b[::-1], strict=False)
    return z3.And([z3.Or([term_of(c) for c in (m == n, m == 1, n == 1)]) for m, n in pairs])


def _stretches(a: Shape, b: Shape) -> Term:
    pairs = zip(a[::-1], b[::-1], strict=False)
    return _all([len(a) <= len(b), *(z3.Or(term_of(m == n), term_of(m == 1)) for m, n in pairs)])


@proof(
    "reduce_to.partition",
    clauses=["op.reduce_to", "error.names"],
    bounds=_ALL_EXTENTS,
    controls=[ONE_ERROR_FOR_BOTH],
)
def two_errors_and_success_cover_every_pair(prover: Prover) -> None:
    """Success, NotReducible and IncompatibleBroadcast partition all pairs of shapes: the target
    stretches to x's shape, or else the two broadcast, or else they do not."""
    for path, x, target in _each_pair(prover, RANK):
        result = _shape_or_error(ReduceTo(target), x)
        if result is IncompatibleBroadcast:
            claim = z3.Not(_broadcast(x, target))
        elif result is NotReducible:
            claim = z3.And(_broadcast(x, target), z3.Not(_stretches(target, x)))
        else:
            claim = z3.And(_stretches(target, x), _equal(result, target))
        path.prove(claim, f"rank {len(x)} to rank {len(target)} gives {result}")


def _larger_extent(real: Any, op: Op, *operands: Shape) -> Shape:
    return tuple(max(extent, 1) for extent in real(op, *operands))


@proof(
    "broadcast.in_bounds",
    clauses=["shape.broadcast"],
    bounds="all extents; rank to 3",
    controls=[Control("a 1 that does not stretch to 0", Add, "result_shape", _larger_extent)],
)
def both_operands_stretch_to_the_result(prover: Prover) -> None:
    """An elementwise op refuses just the shapes that do not broadcast. Otherwise both operands
    stretch to its result, and every index that is read from them is in bounds."""
    for path, a, b in _each_pair(prover, 3):
        result = _shape_or_error(Add(), a, b)
        if result is IncompatibleBroadcast:
            path.prove(z3.Not(_broadcast(a, b)), "IncompatibleBroadcast")
            continue
        index = any_shape(path, "index", len(result))
        read = _all(_inside(loops.unstretched(index, x), x) for x in (a, b))
        stretched = [_stretches(a, result), _stretches(b, result)]
        path.prove(_all([*stretched, z3.Implies(_inside(index, result), read)]), "the result")
