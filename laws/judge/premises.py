"""Where the usual formulas of a composite part ways, so that its bound is in doubt (`bound.range`).

`order` is 0 for the value, 1 for a gradient that is not differentiated again, and else 2.
"""

from collections.abc import Sequence

import numpy as np

from gradlaw.fast.arrays import Array
from gradlaw.laws.bounds.enclosure import Enclosure
from gradlaw.laws.bounds.kernels import Enclosing
from gradlaw.laws.judge.lifts import (
    enclosure_of,
    largest_in_each_row,
    lifted,
    magnitude_of,
    outside_range,
    range_top,
)
from gradlaw.laws.judge.usual_formulas import in_rows, normalises_rows
from gradlaw.spec import ops
from gradlaw.spec.declaration import Op
from gradlaw.spec.program import Rules, rule_for

Marks = Sequence[Array | bool]
_MOVING = Enclosing(hidden=False)


def doubted(op: Op, operands: Sequence[Enclosure], order: int) -> list[Enclosure]:
    marks = rule_for(op, _RULES)(op, order, *operands)
    return [x.doubting(marks[at]) if at < len(marks) else x for at, x in enumerate(operands)]


def _above_range(x: Enclosure, factors: float = 4) -> Array:
    return np.asarray(magnitude_of(x) > range_top(x.dtype.accumulator, factors))


def _of_any_composite(op: Op, order: int, *operands: Enclosure) -> Marks:
    def marks(x: Enclosure) -> Array:
        is_harmless = (order == 1 and op.arity == 1) & (magnitude_of(x) < 1)
        return np.asarray(outside_range(x, x.dtype, infinite=True) & ~is_harmless)

    return list(map(marks, operands)) if order else []


def _of_normalised_rows(op: Op, order: int, rows: Enclosure) -> Array:
    largest = largest_in_each_row(rows)
    if not order or not np.size(rows.low):
        return outside_range(largest, rows.dtype, infinite=True)
    # A gradient holds powers of the row's scale.
    centre = rows.low.mean(-1, keepdims=True) * (not isinstance(op, ops.RmsNorm))
    squares = np.square(rows.low - centre).mean(-1, keepdims=True)
    row_scale = Enclosure.point(rows.dtype, np.sqrt(squares + op.parameters["eps"]))
    return np.asarray((largest.low > range_top(rows.dtype)) | outside_range(row_scale, rows.dtype))


def _of_a_norm(op: Op, order: int, x: Enclosure, *given: Enclosure) -> Marks:
    """A weight may be multiplied by the reciprocal of the scale first."""
    named, wide = dict(zip(op.given, given, strict=True)), x.dtype.accumulator
    marks: dict[str, Array] = {}
    if weight := named.get("weight"):
        marks["weight"] = outside_range(weight, wide, infinite=True)
    if normalises_rows(op):
        rows, back = in_rows(op, lifted(x, _MOVING))
        found = enclosure_of(rows).doubting(_of_normalised_rows(op, order, enclosure_of(rows)))
        own = enclosure_of(back(lifted(found, _MOVING))).doubt
    else:
        spread = Enclosure.point(wide, np.sqrt(named["running_var"].low + op.parameters["eps"]))
        marks["running_var"] = outside_range(spread, wide, infinite=True) | spread.has_zero
        marks["running_mean"], own = _above_range(named["running_mean"]), _above_range(x)
    return [own, *(marks.get(name, False) for name in op.given)]


def _of_a_variance(op: Op, order: int, x: Enclosure, *others: Enclosure) -> Marks:
    is_variance = isinstance(op, ops.VarianceAlong)
    divides_by_zero = is_variance and order > 0 and has_no_freedom(op, x)
    return [_above_range(x, 9 / 4) | divides_by_zero, *(each.has_infinity for each in others)]


def has_no_freedom(op: Op, x: Enclosure) -> bool:
    return bool(np.shape(x.low)[op.parameters["axis"]] <= op.parameters["correction"])


def _of_a_product(op: ops.ProdAlong, order: int, x: Enclosure) -> Marks:
    """Whether the factors above 1, or those below it, leave the range if they meet first."""
    exponents = np.log2(magnitude_of(x))
    exponents = np.where(np.isfinite(exponents), exponents, 0)
    rising, falling = (
        np.maximum(e, 0).sum(op.axis, keepdims=True) for e in (exponents, -exponents)
    )
    reach = (x.dtype.max_exponent - 2) * (1, 3 / 4, 1 / 4)[order]
    # A gradient may divide the product by the element.
    is_special = (x.nan | x.has_infinity).any(op.axis, keepdims=True) & (order > 0)
    return [(np.maximum(rising, falling) > reach) | is_special]


def _of_log_softmax(op: Op, order: int, x: Enclosure, *labels: Enclosure) -> Marks:
    return [x.high == np.inf]


def attention_is_in_doubt(op: ops.Attention, operands: Sequence[Enclosure], order: int) -> bool:
    """A hidden key may be skipped, or multiplied by zero, or have -inf added to its score."""
    numbers, masks = operands[:3], operands[3:]
    has_nan = any(x.nan.any() for x in operands)
    is_extreme = any(_above_range(x).any() for x in numbers)
    is_extreme |= any(
        (x.high > range_top(x.dtype.accumulator)).any() for x in masks if x.dtype.is_float
    )
    # A radius cannot say that a number may be NaN, or that a mask is unsure.
    is_unsure = any(
        (x.nan & ~np.isnan(x.low) if x.dtype.is_float else x.spans).any() for x in operands
    )
    return is_extreme or is_unsure or (has_nan and bool(order or masks or op.causal))


_RULES: Rules[Marks] = {
    **dict.fromkeys((ops.Norm, ops.GroupNorm, ops.BatchNorm), _of_a_norm),
    **dict.fromkeys((ops.VarianceAlong, ops.RunningStatistics), _of_a_variance),
    **dict.fromkeys((ops.LogSoftmax, ops.CrossEntropy), _of_log_softmax),
    **dict.fromkeys((ops.LeakyRelu, ops.Logaddexp, ops.Softplus, ops.Attention), lambda *given: []),
    ops.ProdAlong: _of_a_product,
    Op: _of_any_composite,
}
