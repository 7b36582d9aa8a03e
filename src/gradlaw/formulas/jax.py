"""JAX's primitives. A row takes the operands, and the equation's parameters by name."""

import math
from collections.abc import Sequence
from functools import reduce
from math import prod
from typing import Any

import numpy as np

from gradlaw.fast.arrays import FORMAT_OF
from gradlaw.formulas.aten import moves, pointwise, reductions
from gradlaw.formulas.scene import NoFormula, Row
from gradlaw.formulas.terms import (
    arranged,
    counting,
    in_reals,
    is_all,
    is_any,
    magnitude,
    negated,
    reduced,
    shaped,
    sliced,
    to,
    total,
)
from gradlaw.spec import ops
from gradlaw.spec.formats import Format, boolean
from gradlaw.spec.ops.broadcasting import stretch
from gradlaw.spec.values import Value

Axes = Sequence[int]

TAKE_A_NUMBER = ("add", "sub", "mul", "div", "pow", "eq", "ne", "lt", "le", "gt", "ge")
"""Beside a tensor of floats, their other operand may be a literal."""


def format_of(dtype: Any) -> Format:
    if np.dtype(dtype) not in FORMAT_OF:
        raise NoFormula(f"{dtype} is none of the formats")
    return FORMAT_OF[np.dtype(dtype)]


def _plain(function: Row) -> Row:
    """Its parameters change no value."""
    return lambda *operands, **parameters: function(*operands)


def _over_axes(function: Row) -> Row:
    return lambda x, axes, **rest: function(x, axes) if axes else x


def _on_masks(function: Row) -> Row:
    def formula(*operands: Value) -> Any:
        if operands[0].dtype is not boolean:
            raise NoFormula("our ops know no bits")
        return function(*operands)

    return _plain(formula)


def _quotient(a: Any, b: Any) -> Any:
    is_float = (a if isinstance(a, Value) else b).dtype.is_float
    return a / b if is_float else in_reals(lambda a, b: ops.trunc(a / b))(a, b)


def _integer_power(x: Value, y: int) -> Value:
    power = reduce(ops.mul, [x] * abs(y)) if y else stretch(x.constant(1), x.shape)
    return power if y >= 0 else 1 / power


def _broadcast(x: Value, shape: Axes, broadcast_dimensions: Axes, **rest: Any) -> Value:
    extents = dict(zip(broadcast_dimensions, x.shape, strict=True))
    return stretch(shaped(x, [extents.get(at, 1) for at in range(len(shape))]), tuple(shape))


def _iota(dtype: Any, shape: Axes, dimension: int, **rest: Any) -> Value:
    return _broadcast(to(counting(shape[dimension]), format_of(dtype)), shape, [dimension])


def _slice(x: Value, start_indices: Axes, limit_indices: Axes, strides: Axes | None) -> Value:
    for axis, ends in enumerate(
        zip(start_indices, limit_indices, strides or [1] * len(x.shape), strict=True)
    ):
        x = x if ends == (0, x.shape[axis], 1) else sliced(x, axis, *ends)
    return x


def _product(
    a: Value, b: Value, dimension_numbers: Any, preferred_element_type: Any, **rest: Any
) -> Value:
    (of_a, of_b), (batch_a, batch_b) = dimension_numbers
    dtype = a.dtype if preferred_element_type is None else format_of(preferred_element_type)
    held = max(a.dtype, b.dtype, dtype, key=lambda each: each.bits)

    def parts(x: Value, batch: Axes, summed: Axes) -> tuple[Value, list[int]]:
        """As [..., free, summed], and the free extents."""
        free = [at for at in range(len(x.shape)) if at not in (*batch, *summed)]
        extents = [[x.shape[at] for at in axes] for axes in (batch, free, summed)]
        x = arranged(to(x, held), [*batch, *free, *summed])
        return shaped(x, (*extents[0], prod(extents[1]), prod(extents[2]))), extents[1]

    (a, rows), (b, columns) = parts(a, batch_a, of_a), parts(b, batch_b, of_b)
    return to(shaped(a @ ops.transposed(b), (*a.shape[:-2], *rows, *columns)), dtype)


def _cumsum(x: Value, axis: int, reverse: bool) -> Value:
    if reverse:
        return ops.flip(_cumsum(ops.flip(x, axis=axis), axis, False), axis=axis)
    return in_reals(lambda x: ops.cumsum(x, axis=axis))(x)


def _select(which: Value, *cases: Value) -> Value:
    chosen = cases[0]
    for at, case in enumerate(cases[1:], 1):
        chosen = ops.where(which if which.dtype is boolean else ops.equal(which, at), case, chosen)
    return chosen


def _place(winner: Row) -> Row:
    return lambda x, axes, index_dtype: to(winner(x, axis=axes[0]), format_of(index_dtype))


_FUNCTIONS = ("exp", "exp2", "expm1", "log", "log1p", "tanh", "erf", "erfc", "sqrt", "rsqrt")
_OWN_NAMES = (*_FUNCTIONS, "sin", "cos", "add", "sub", "mul", "pow", "floor", "ceil")
_RELATIONS = {"eq": ops.equal, "ne": ops.not_equal, "lt": ops.less, "le": ops.less_equal}
_RELATIONS |= {"gt": ops.greater, "ge": ops.greater_equal}

ROWS: dict[str, Row] = {
    **{name: _plain(getattr(ops, name)) for name in _OWN_NAMES},
    **{name: _plain(relation) for name, relation in _RELATIONS.items()},
    **dict.fromkeys(("copy", "name", "pvary"), _plain(lambda x: x)),
    "add_any": _plain(ops.add),
    "div": _plain(_quotient),
    "rem": _plain(in_reals(pointwise.fmod)),
    "neg": _plain(negated),
    "abs": _plain(magnitude),
    "sign": _plain(in_reals(ops.sign)),
    "round": lambda x, rounding_method: (
        ops.round(x) if rounding_method else ops.trunc(x + ops.sign(x) * 0.5)
    ),
    "max": _plain(pointwise.maximum),
    "min": _plain(pointwise.minimum),
    "clamp": lambda low, x, high: pointwise.minimum(pointwise.maximum(x, low), high),
    "logistic": _plain(ops.sigmoid),
    "square": _plain(lambda x: x * x),
    "integer_pow": _integer_power,
    "is_finite": lambda x: abs(x) < math.inf,
    "and": _on_masks(ops.logical_and),
    "or": _on_masks(ops.logical_or),
    "not": _on_masks(ops.logical_not),
    "select_n": _select,
    "convert_element_type": lambda x, new_dtype, **rest: to(x, format_of(new_dtype)),
    "stop_gradient": lambda x: ops.detach(x) if x.dtype.is_float else x,
    "broadcast_in_dim": _broadcast,
    "iota": _iota,
    "reshape": lambda x, new_sizes, dimensions, **rest: shaped(
        arranged(x, dimensions or ()), new_sizes
    ),
    "transpose": lambda x, permutation: arranged(x, permutation),
    "squeeze": lambda x, dimensions: moves.squeeze(x, dimensions),
    "concatenate": lambda *parts, dimension: moves.concatenate(parts, dimension),
    "stack": lambda *parts, axis: moves.concatenate(
        [ops.unsqueeze(x, axis=axis) for x in parts], axis
    ),
    "split": lambda x, sizes, axis: moves.split(x, [int(n) for n in sizes], axis),
    "slice": _slice,
    "rev": lambda x, dimensions: reduce(lambda x, axis: ops.flip(x, axis=axis), dimensions, x),
    "reduce_sum": _over_axes(in_reals(lambda x, axes: total(x, axes, False))),
    "reduce_prod": _over_axes(in_reals(lambda x, axes: reduced(ops.prod_along, x, axes))),
    "reduce_max": _over_axes(reductions.largest),
    "reduce_min": _over_axes(reductions.least),
    "reduce_and": _over_axes(is_all),
    "reduce_or": _over_axes(is_any),
    "argmax": _place(ops.argmax_along),
    "argmin": _place(ops.argmin_along),
    "cumsum": _cumsum,
    "dot_general": _product,
}
