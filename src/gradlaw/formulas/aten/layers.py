"""Products, convolutions, pools and resampling, with the kernels of their gradients."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from math import prod
from typing import Any

import numpy as np

from gradlaw.fast.arrays import Array
from gradlaw.formulas import windows
from gradlaw.formulas.aten.indexing import scatter
from gradlaw.formulas.aten.moves import select
from gradlaw.formulas.aten.pointwise import scaled
from gradlaw.formulas.aten.table import define, row
from gradlaw.formulas.scene import NoFormula, Row, scene
from gradlaw.formulas.terms import filled, in_reals, leaf, shaped, sliced, to, total
from gradlaw.formulas.windows import Window, by_matrices, windows_of
from gradlaw.spec import ops
from gradlaw.spec.formats import Format
from gradlaw.spec.values import Value

Integers = Sequence[int]
Matrices = Callable[..., Sequence[Value]]
"""From an image's extents, a format, and the op's other arguments to a matrix for each axis."""


# Products


@row("mm bmm matmul mv dot vdot")
def product(a: Value, b: Value, out_dtype: Format | None = None) -> Value:
    left = shaped(to(a, out_dtype), (1, *a.shape) if len(a.shape) == 1 else a.shape)
    right = shaped(to(b, out_dtype), (*b.shape, 1) if len(b.shape) == 1 else b.shape)
    y = in_reals(ops.matmul)(left, right)
    return shaped(y, (*y.shape[:-2], *a.shape[-2:-1], *b.shape[1:][-1:]))


@row("addmm baddbmm addmv")
def product_plus(bias: Value, a: Value, b: Value, beta: float = 1, alpha: float = 1) -> Any:
    is_a_layer = len(a.shape) == len(b.shape) == 2 and bias.shape == b.shape[1:]
    if is_a_layer and beta == alpha == 1 and a.dtype.is_float:
        return ops.linear(a, ops.transposed(b), bias)
    y = scaled(product(a, b), alpha)
    return y + scaled(bias, beta) if beta else y


@row("_grouped_mm")
def _grouped_product(a: Value, b: Value, ends: Value | None, bias: Any, dtype: Any) -> Value:
    """`ends` cuts the one axis that an operand of rank 2 has for all the groups together."""
    if bias is not None:
        raise NoFormula("grouped products with a bias")
    if ends is None:
        return to(a @ b, dtype)
    runs = list(pairwise([0, *scene().peek(ends).tolist()]))
    if len(a.shape) == len(b.shape):
        parts = [ops.unsqueeze(sliced(a, 1, *run) @ sliced(b, 0, *run), axis=0) for run in runs]
        return to(ops.concat(parts, axis=0), dtype)
    axis = int(len(b.shape) == 2)
    parts = [
        select(a, 0, at) @ sliced(b, 1, *run) if axis else sliced(a, 0, *run) @ select(b, 0, at)
        for at, run in enumerate(runs)
    ]
    unset = [
        sliced(theirs, axis, runs[-1][1], None)
        for theirs in [scene().result(0)]
        if theirs is not None
    ]
    return ops.concat([*(to(x, dtype) for x in parts), *unset], axis=axis)


define(
    {
        "linear": ops.linear,
        "addr": lambda bias, a, b, **factors: product_plus(
            bias, shaped(a, (*a.shape, 1)), shaped(b, (1, *b.shape)), **factors
        ),
    }
)


# Convolutions


@row("convolution _convolution")
def _convolution(x: Value, weight: Value, bias: Value | None, *manner: Any) -> Value:
    stride, padding, dilation, is_transposed, overhangs, groups = manner[:6]
    each = windows_of(weight.shape[2:], stride, padding, dilation)
    if not is_transposed:
        return windows.convolution(x, weight, bias, each, groups)
    overhangs = (list(overhangs) * len(each))[: len(each)]
    return windows.transposed_convolution(x, weight, bias, each, overhangs, groups)


@row("convolution_backward")
def _convolution_backward(g: Value, x: Value, weight: Value, _: object, *manner: Any) -> list[Any]:
    y = _convolution(x, weight, None, *manner)
    if scene().sums_as("gradient_accumulator", "conv2d", g.dtype):
        scene().granted["gradient_accumulator"] = "narrow"
    of_bias = total(g, [0, *range(2, len(g.shape))], keepdim=False)
    gradients = (ops.Grad()(y, g, x), ops.Grad()(y, g, weight), of_bias)
    return [
        each if is_wanted else None for each, is_wanted in zip(gradients, manner[6], strict=True)
    ]


def _columns(
    x: Value, sizes: Integers, dilation: Integers, padding: Integers, stride: Integers
) -> Value:
    images = shaped(x, (prod(x.shape[:-3]), *x.shape[-3:]))
    lanes = windows.unfolded(images, windows_of(sizes, stride, padding, dilation))
    return shaped(lanes, (*x.shape[:-3], prod(lanes.shape[1:4]), prod(lanes.shape[4:])))


@row("col2im")
def _images(columns: Value, extents: Integers, sizes: Integers, *steps: Integers) -> Value:
    shape = (*columns.shape[:-2], columns.shape[-2] // prod(sizes), *extents)
    x = filled(shape, 0, columns.dtype)
    scene().asked.add("unfold")
    return ops.Grad()(_columns(x, sizes, *steps), columns, x)


define(
    {
        "conv1d conv2d conv3d": lambda x, weight, bias, stride, padding, dilation, groups: (
            _convolution(x, weight, bias, stride, padding, dilation, False, [0], groups)
        ),
        "im2col": _columns,
    }
)


# Pools that select


def _sliding(rank: int, sizes: Integers, *steps: Integers) -> list[Window]:
    sizes = (list(sizes) * rank)[:rank]
    return windows_of(sizes, *steps)


def _max_pool(rank: int) -> Row:
    def formula(x: Value, *steps: Any) -> tuple[Value, Value]:
        each, rounds_up = _sliding(rank, *steps[:4]), steps[4]
        pairs = zip(each, x.shape[-rank:], strict=True)
        values, places = windows.max_pool(x, [w.lanes(n, rounds_up=rounds_up) for w, n in pairs])
        if len(x.shape) == 2 * rank == 4 and len(set(each)) == 1 and not rounds_up:
            size, stride, padding, _, dilation = each[0]
            values = ops.max_pool(x, size, stride, padding, dilation)
        return values, places

    return formula


def _to_the_winners(rank: int) -> Row:
    def formula(g: Value, x: Value, *steps_and_places: Any) -> Value:
        places, rows = steps_and_places[-1], prod(x.shape[:-rank])
        zeros = filled((rows, prod(x.shape[-rank:])), 0, g.dtype)
        flat = (rows, prod(g.shape[-rank:]))
        return shaped(scatter(zeros, 1, shaped(places, flat), shaped(g, flat), "add"), x.shape)

    return formula


def _adaptive_max_pool(x: Value, counts: Integers) -> tuple[Value, Value]:
    return windows.max_pool(x, list(map(windows.adaptive_lanes, x.shape[-len(counts) :], counts)))


# Pools that average, and resampling


def averages(
    extents: Integers, each: Sequence[Window], rounds_up: bool, counts_padding: bool
) -> list[Value]:
    def matrix(window: Window, extent: int) -> Value:
        lanes = window.lanes(extent, rounds_up=rounds_up)
        low, high = (-window.before, extent + window.after) if counts_padding else (0, extent)
        return windows.averaging(lanes, extent, ((lanes >= low) & (lanes < high)).sum(1))

    return list(map(matrix, each, extents))


def _pool_matrices(extents: Integers, dtype: Format, *steps: Any) -> list[Value]:
    sizes, stride, padding, rounds_up, counts_padding, divisor = steps
    each = _sliding(len(extents), sizes, stride, padding, [1])
    if divisor is None:
        return averages(extents, each, rounds_up, counts_padding)
    lanes = (w.lanes(n, rounds_up=rounds_up) for w, n in zip(each, extents, strict=True))
    return list(map(windows.averaging, lanes, extents, [divisor, *[1] * len(extents)]))


def _adaptive_matrices(extents: Integers, dtype: Format, counts: Integers) -> list[Value]:
    lanes: list[Array] = list(map(windows.adaptive_lanes, extents, counts))
    return [windows.averaging(x, n, (x >= 0).sum(1)) for x, n in zip(lanes, extents, strict=True)]


def _interpolating(weights: Callable[[Value, int, Format], Value]) -> Matrices:
    def matrices(extents: Integers, dtype: Format, counts: Integers, *rest: Any) -> list[Value]:
        corners, *scales = rest
        found = []
        for extent, count, scale in zip(extents, counts, scales, strict=True):
            is_copied = extent == count and weights is windows.linear_weights
            places = windows.sources(extent, count, None if is_copied else scale, corners, dtype)
            found.append(weights(places, extent, dtype))
        return found

    return matrices


def _nearest(offset: float) -> Row:
    def formula(x: Value, counts: Integers, *scales: float | None) -> Value:
        for axis, (count, scale) in enumerate(zip(counts, scales, strict=True), 2):
            places = windows.nearest_places(x.shape[axis], count, scale, offset)
            x = ops.take(x, leaf(places), axis=axis)
        return x

    return formula


def _nearest_matrices(offset: float) -> Matrices:
    return lambda extents, dtype, counts, *scales: [
        leaf(windows.nearest_places(n, m, scale, offset)[:, None] == np.arange(n))
        for n, m, scale in zip(extents, counts, scales, strict=True)
    ]


def _ahead(matrices: Matrices, rank: int) -> Row:
    return lambda x, *given: by_matrices(x, matrices(x.shape[-rank:], x.dtype, *given))


def _back(g: Value, matrices: Matrices, extents: Integers, *given: Any) -> Value:
    scene().sums_as("gradient_accumulator", "take", g.dtype)
    return by_matrices(g, matrices(extents, g.dtype, *given), back=True)


def _resampled_back(matrices: Matrices) -> Row:
    return lambda g, counts, shape, *given: _back(g, matrices, shape[2:], counts, *given)


def _avg_pool2d(x: Value, *steps: Any) -> Any:
    window, *others = set(_sliding(2, *steps[:3], [1]))
    if len(x.shape) == 4 and not others and steps[3:] == (False, True, None):
        return ops.avg_pool(x, window.size, window.stride, padding=window.before)
    return _ahead(_pool_matrices, 2)(x, *steps)


def _resamplings(rank: int) -> dict[str, Row]:
    linear = f"upsample_{('', 'bi', 'tri')[rank - 1]}linear{rank}d"
    return {
        f"upsample_nearest{rank}d": _nearest(0),
        f"upsample_nearest{rank}d_backward": _resampled_back(_nearest_matrices(0)),
        f"_upsample_nearest_exact{rank}d": _nearest(0.5),
        f"_upsample_nearest_exact{rank}d_backward": _resampled_back(_nearest_matrices(0.5)),
        linear: _ahead(_interpolating(windows.linear_weights), rank),
        f"{linear}_backward": _resampled_back(_interpolating(windows.linear_weights)),
    }


def _pools(rank: int) -> dict[str, Row]:
    return {
        f"max_pool{rank}d_with_indices": _max_pool(rank),
        f"adaptive_max_pool{rank}d": _adaptive_max_pool,
        f"max_pool{rank}d_with_indices_backward": _to_the_winners(rank),
        f"adaptive_max_pool{rank}d_backward": _to_the_winners(rank),
        f"avg_pool{rank}d": _avg_pool2d if rank == 2 else _ahead(_pool_matrices, rank),
        f"avg_pool{rank}d_backward": lambda g, x, *steps: _back(
            g, _pool_matrices, x.shape[-rank:], *steps
        ),
        f"_adaptive_avg_pool{rank}d": _ahead(_adaptive_matrices, rank),
        f"_adaptive_avg_pool{rank}d_backward": lambda g, x: _back(
            g, _adaptive_matrices, x.shape[-rank:], g.shape[-rank:]
        ),
    }


define(_resamplings(1) | _resamplings(2) | _resamplings(3) | _pools(2) | _pools(3))
define(
    {
        "upsample_bicubic2d": _ahead(_interpolating(windows.cubic_weights), 2),
        "upsample_bicubic2d_backward": _resampled_back(_interpolating(windows.cubic_weights)),
    }
)
