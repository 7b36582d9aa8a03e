"""Sums, norms, extremes and orders along axes."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gradlaw.formulas.aten.moves import diagonal
from gradlaw.formulas.aten.pointwise import subtract
from gradlaw.formulas.aten.table import define, real, row
from gradlaw.formulas.scene import NoFormula, Row, scene
from gradlaw.formulas.terms import (
    Along,
    Dims,
    average,
    chosen,
    count_of,
    held_as,
    in_reals,
    is_all,
    is_any,
    is_same,
    leaf,
    mean,
    reduced,
    shaped,
    sliced,
    to,
    total,
    wide,
)
from gradlaw.spec import ops
from gradlaw.spec.formats import Format, boolean, float64, int32, int64
from gradlaw.spec.values import Value

_MOST_ROWS_TAKEN_APART = 25


def _accumulated(x: Value, dtype: Format | None) -> Value:
    return to(x, dtype or (x.dtype if x.dtype.is_float else int64))


def along_a_row(function: Callable[..., Value]) -> Row:
    """torch takes a tensor of rank 0 as a row of one."""
    return lambda x, dim: shaped(function(shaped(x, x.shape or (1,)), dim), x.shape)


@row("sum")
def _sum(x: Value, dims: Dims = None, keepdim: bool = False, dtype: Format | None = None) -> Value:
    return in_reals(lambda terms: total(terms, dims, keepdim))(_accumulated(x, dtype))


@row("prod")
def _prod(x: Value, dim: Dims = None, keepdim: bool = False, dtype: Format | None = None) -> Value:
    return in_reals(lambda y: reduced(ops.prod_along, y, dim, keepdim))(_accumulated(x, dtype))


@row("mean")
def _mean(x: Value, dims: Dims = None, keepdim: bool = False, dtype: Format | None = None) -> Value:
    # A narrower format that is asked for is the result's alone.
    held = x if dtype and x.dtype.is_float and dtype.bits < x.dtype.bits else to(x, dtype)
    return to(mean(held, dims, keepdim), dtype)


@row("linalg_vector_norm norm")
def norm(
    x: Value,
    power: float | None = 2,
    dims: Dims = None,
    keepdim: bool = False,
    dtype: Format | None = None,
) -> Value:
    """The plain formula, since its terms may be millions."""
    result, x = dtype or x.dtype, wide(to(x, dtype))
    if power in (math.inf, -math.inf):
        y = reduced(ops.max_along if power == math.inf else ops.min_along, abs(x), dims, keepdim)
    elif power in (2, None):
        y = ops.sqrt(total(x * x, dims, keepdim))
    elif power in (0, 1):
        y = total(abs(x) if power else to(ops.not_equal(x, 0), x.dtype), dims, keepdim)
    else:
        y = total(abs(x) ** power, dims, keepdim) ** (1 / (power or 1))
    return to(y, result)


def _distances(a: Value, b: Value, power: float) -> Any:
    if power == 2 and max(a.shape[-2], b.shape[-2]) > _MOST_ROWS_TAKEN_APART:
        raise NoFormula("distances that may come from a matrix product")
    return norm(ops.unsqueeze(a, axis=-2) - ops.unsqueeze(b, axis=-3), power, -1)


def _running_products(x: Value, axis: int) -> Value:
    """By doubling steps. Each result has as many roundings as in any other order."""
    for reach in (2**power for power in range((x.shape[axis] - 1).bit_length())):
        later = sliced(x, axis, reach, None) * sliced(x, axis, 0, -reach)
        x = ops.concat([sliced(x, axis, 0, reach), later], axis=axis)
    return x


def _histogram(x: Value, bins: int, low: float, high: float) -> Value:
    """As a router counts its experts' tokens."""
    values = scene().peek(to(x, float64))
    if high - low not in (bins, bins - 1) or high == low or (values % 1).any():
        raise NoFormula("a histogram whose edges may be rounded")
    return to(leaf(np.histogram(values, bins, (low, high))[0]), x.dtype)


def _spread(x: Value, dims: Dims, correction: float | None, keepdim: bool, *, root: bool) -> Value:
    taken = 1 if correction is None else correction
    if not root:
        return reduced(lambda rows, axis: ops.variance_along(rows, axis, taken), x, dims, keepdim)
    held = to(x, held_as("variance_along", x.dtype))
    centred = held - average(held, dims)
    squares = total(centred * centred, dims, keepdim)
    return to(ops.sqrt(squares / max(count_of(x, dims) - taken, 0)), x.dtype)


def _with_the_mean(spread: Row) -> Row:
    return lambda x, dims, correction, keepdim: (
        spread(x, dims, correction, keepdim),
        to(average(wide(x), dims, keepdim), x.dtype),
    )


def _variance(x: Value, dims: Dims, correction: float | None, keepdim: bool) -> Value:
    return _spread(x, dims, correction, keepdim, root=False)


def _deviation(x: Value, dims: Dims, correction: float | None, keepdim: bool) -> Value:
    return _spread(x, dims, correction, keepdim, root=True)


def _ranked(x: Value) -> Value:
    return to(x, int32) if x.dtype is boolean else x


def _position(winner: Along) -> Row:
    return lambda x, dim=None, keepdim=False: reduced(winner, _ranked(x), dim, keepdim)


def extreme(along: Along, winner: Along) -> Row:
    def of_integers(x: Value, axis: int) -> Value:
        place = ops.unsqueeze(winner(_ranked(x), axis), axis=axis)
        return ops.squeeze(ops.take_along(x, place, axis=axis), axis=axis)

    return lambda x, dims=None, keepdim=False: reduced(
        along if x.dtype.is_float else of_integers, x, dims, keepdim
    )


largest, least = extreme(ops.max_along, ops.argmax_along), extreme(ops.min_along, ops.argmin_along)
_argmax, _argmin = _position(ops.argmax_along), _position(ops.argmin_along)


def order_of(x: Value, axis: int, descending: bool) -> Value:
    """Ties keep their order, in either direction."""
    if not descending:
        return ops.argsort(_ranked(x), axis=axis)
    reversed_order = ops.argsort(ops.flip(_ranked(x), axis=axis), axis=axis)
    return x.shape[axis] - 1 - ops.flip(reversed_order, axis=axis)


@row("topk")
def top(x: Value, count: int, dim: int, descending: bool, is_sorted: bool) -> tuple[Value, Value]:
    """Ties may stand in any order."""
    rows = shaped(x, x.shape or (1,))
    best = sliced(order_of(rows, dim, descending), dim, 0, count)

    def values_at(places: Value) -> Value:
        values = _ranked(ops.take_along(rows, places, axis=dim))
        return values if is_sorted else ops.sort(values, axis=dim)

    def is_as_good(places: Value) -> Value:
        is_inside = (places >= 0) & (places < rows.shape[dim])
        is_right = is_inside & is_same(values_at(ops.where(is_inside, places, 0)), values_at(best))
        ordered = ops.sort(places, axis=dim)
        are_apart = is_all(sliced(ordered, dim, 1, None) > sliced(ordered, dim, 0, -1), dim, True)
        return is_all(is_right, dim, True) & are_apart

    places = chosen(1, best, is_as_good) if x.shape else best
    if x.dtype.is_float and scene().result(1) is None:  # however a near tie goes, these stay near
        ordered = ops.sort(rows, axis=dim)
        values = sliced(ops.flip(ordered, axis=dim) if descending else ordered, dim, 0, count)
    else:
        values = ops.take_along(rows, places, axis=dim)
    return (values, places) if x.shape else (x, shaped(places, ()))


@row("sort")
def _sort(x: Value, dim: int, descending: bool, stable: bool | None = None) -> Any:
    if not (stable and x.shape):
        return top(x, (x.shape or (1,))[dim], dim, descending, True)
    places = order_of(x, dim, descending)
    return ops.take_along(x, places, axis=dim), places


def _over_listed(function: Row) -> Row:
    """Here an empty list of axes is no axis."""
    return lambda x, dims=None, keepdim=False: (
        to(x, boolean) if dims == [] else function(x, dims, keepdim)
    )


define(
    {
        "cumsum": lambda x, dim, dtype: along_a_row(in_reals(ops.cumsum))(
            _accumulated(x, dtype), dim
        ),
        "cumprod": lambda x, dim, dtype: along_a_row(_running_products)(
            _accumulated(x, dtype), dim
        ),
        "var.correction": _variance,
        "std.correction": _deviation,
        "var_mean.correction": _with_the_mean(_variance),
        "std_mean.correction": _with_the_mean(_deviation),
        "norm.each": lambda x, power, dtype: norm(x, power, dtype=dtype),
        "logsumexp": lambda x, dims, keepdim: reduced(ops.logsumexp, real(x), dims, keepdim),
        "nansum": lambda x, *given, dtype: _sum(
            ops.where(ops.equal(x, x), x, 0), *given, dtype=dtype
        ),
        "trace": lambda x: _sum(diagonal(x, 0, 0, 1)),
        "dist": lambda a, b, power: norm(subtract(a, b), power),
        "_cdist_forward": lambda a, b, power, mode: _distances(a, b, power),
        "histc": _histogram,
        "count_nonzero": lambda x, dims=None: _sum(to(x, boolean), dims),
        "any": _over_listed(is_any),
        "all": _over_listed(is_all),
        "amax max": largest,
        "amin min": least,
        "argmax": _argmax,
        "argmin": _argmin,
        "max.dim max.dim_max": lambda *given: (largest(*given), _argmax(*given)),
        "min.dim min.dim_min": lambda *given: (least(*given), _argmin(*given)),
        "aminmax": lambda x, dim, keepdim: (least(x, dim, keepdim), largest(x, dim, keepdim)),
    }
)
