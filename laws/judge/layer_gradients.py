"""The gradients of the fused composites that are bounded by a usual formula (`bound.usual`)."""

from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from gradlaw.engine.tensor import Tensor
from gradlaw.fast.arrays import Array
from gradlaw.laws.bounds import intervals
from gradlaw.laws.bounds.closed_forms import has_subnormals
from gradlaw.laws.bounds.enclosure import Enclosure, choose, hull, scale
from gradlaw.laws.bounds.products import other_factors, row_product
from gradlaw.laws.bounds.roundoff import ROUNDINGS_PER_FREE_OP
from gradlaw.laws.judge.backward_model import BackwardModel
from gradlaw.laws.judge.cotangents import held_as, kept, noted, rounded_freely
from gradlaw.laws.judge.forward_models import has_radii, terms_in
from gradlaw.laws.judge.lifts import (
    Altered,
    Given,
    Pulled,
    enclosure_of,
    freed,
    lifted,
    magnitude_of,
    outside_range,
    range_top,
)
from gradlaw.laws.judge.premises import attention_is_in_doubt, doubted
from gradlaw.laws.judge.radii import Bounded
from gradlaw.laws.judge.usual_formulas import Formula, pair_of, unwidened, usual_formula
from gradlaw.spec import ops
from gradlaw.spec.values import Value


def by_its_usual_formula(
    model: BackwardModel, *operands: Tensor, in_intervals: Formula | None = None
) -> Value:
    formula = usual_formula(model.op, model.forward.manner(is_differentiated=True))
    given = list(map(freed, doubted(model.op, list(map(enclosure_of, operands)), model.order)))
    operands = tuple(map(held_as, given, operands))
    if not (model.kernels.is_last_order and has_radii(model.op)):
        return (in_intervals or formula)(*operands)
    bounded = Bounded(formula, model.kernels, given, terms_in(model.op, given), in_intervals)
    of_others = bounded
    if model.convention("affine_accumulator") == "narrow":
        of_others = Bounded(formula, replace(model.kernels, narrow=True), given)

    def rule(cotangent: Enclosure, position: int) -> Enclosure:
        return (of_others if position else bounded).gradient(cotangent, position)

    return Pulled(model.forward.result, rule)(*operands)


def gelu(model: BackwardModel, x: Tensor) -> Value:
    """Far down the tail the slope is zero, and a cotangent may be multiplied by that."""
    is_far, cotangents = enclosure_of(x).low < -ops.GELU_REACH, list[Enclosure]()

    def leaving(gradient: Enclosure) -> Enclosure:
        may_be_nan = any((g.nan | g.has_infinity).any() for g in cotangents)
        return replace(gradient, nan=gradient.nan | (is_far & may_be_nan))

    return noted(by_its_usual_formula(model, Altered(back=leaving)(x)), cotangents)


def leaky_relu(model: BackwardModel, x: Tensor) -> Value:
    is_open = enclosure_of(x).nan & (model.convention("nan_gradient") == "unspecified")
    return by_its_usual_formula(model, Altered(back=lambda slope: slope.anything(is_open))(x))


def attention(model: BackwardModel, *operands: Tensor) -> Value:
    op, given = cast("ops.Attention", model.op), list(map(enclosure_of, operands))
    is_open = model.convention("no_key") != "zeros" and model.forward.blind(given).any()
    in_doubt, cotangents = (
        is_open or attention_is_in_doubt(op, given, model.order),
        list[Enclosure](),
    )

    def leaving(gradient: Enclosure) -> Enclosure:
        top = range_top(gradient.dtype.accumulator)
        is_extreme = any((g.nan | (magnitude_of(g) > top)).any() for g in cotangents)
        return gradient.doubting(bool(in_doubt or is_extreme))

    guard = Altered(back=leaving, again=partial(rounded_freely, model.kernels))
    return noted(
        Altered(back=freed, again=lambda g: leaving(freed(g)))(
            by_its_usual_formula(model, *map(guard, operands))
        ),
        cotangents,
    )


def product_of_a_row(model: BackwardModel, x: Tensor) -> Value:
    axis, (value,) = model.op.parameters["axis"], doubted(model.op, [enclosure_of(x)], model.order)
    is_plain = value.is_point and not (model.kernels.flushes and has_subnormals([value]))
    if not (is_plain and np.size(value.low)) or (model.order > 1 and value.has_zero.any()):
        return by_its_usual_formula(model, x, in_intervals=lambda x: unwidened(model.op)(x) * 1)
    y, x = row_product(value, axis), held_as(freed(value), x)
    if model.order > 1:  # the result over an element is the rule whose own derivative cancels
        return Given(y, lambda g, x, y: kept(g * y, axis) / x)(x)
    others = lifted(other_factors(value, axis), model.kernels)
    return Given(y, lambda g, x, y: kept(g, axis) * others)(x)


def variance(model: BackwardModel, x: Tensor) -> Value:
    """The usual rule takes the centred row to sum to zero, and its derivative shows that."""
    if model.kernels.is_last_order:
        return by_its_usual_formula(model, x)
    op = cast("ops.VarianceAlong", model.op)
    count = max(x.shape[op.axis] - op.correction, 0)

    def rule(g: Value, x: Value, y: Value) -> Value:
        centred = x - kept(ops.MeanAlong(op.axis).formula(x), op.axis)
        return kept(g, op.axis) * centred * 2 / count

    x = held_as(freed(*doubted(op, [enclosure_of(x)], model.order)), x)
    return Given(Enclosure.point(x.dtype, np.zeros(model.forward.result.shape)), rule)(x)


def length(model: BackwardModel, x: Tensor) -> Value:
    axis, value = model.op.parameters["axis"], replace(enclosure_of(x), terms=None)
    y, is_zero = model.result_read_back(model.forward, value), ~magnitude_of(value).any(axis)
    factors = 4 / 3 if model.kernels.is_last_order else 4
    doubt = outside_range(y, y.dtype, infinite=True, factors=factors) | y.nan
    divisor = np.nan if model.convention("norm_slope") == "nan" else 1.0
    y = choose(is_zero, Enclosure.point(y.dtype, divisor), y)

    def rule(g: Value, x: Value, y: Value) -> Value:
        g, y = kept(g, axis), kept(y, axis)
        others = enclosure_of(g * x / y), enclosure_of(g / y * x)
        is_selected = np.expand_dims(is_zero, axis) & (divisor == 1)
        return Altered(lambda gradient: _or_zero(hull(gradient, *others), is_selected))(g * (x / y))

    return Given(freed(y).doubting(doubt | (is_zero & (model.order > 1))), rule)(x)


def log_of_two(model: BackwardModel, *operands: Tensor) -> Value:
    return by_its_usual_formula(model, *operands, in_intervals=partial(_shared_by_two, model))


def _shared_by_two(model: BackwardModel, *operands: Tensor) -> Value:
    """Where the result is infinite, the operands that equal it share the cotangent."""
    values = [replace(enclosure_of(x), free=False) for x in operands]
    y = model.result_read_back(model.forward, *values)
    lanes = ops.concat([kept(x, 0) for x in pair_of(*operands)], axis=0)
    x = enclosure_of(lanes)
    top = x.high.max(0)
    is_limit, is_top = np.isinf(top) & ~x.nan.any(0), x.high == top
    is_alone = is_top & ~is_top.all(0)
    limit = replace(Enclosure.point(x.dtype, is_alone), high=is_top * 1.0, doubt=x.doubt)

    def as_a_share(power: Enclosure) -> Enclosure:
        # As the reciprocal of a sum that overflows, it is zero too early.
        low = np.where(power.low < scale(x.dtype).smallest_normal, 0, np.minimum(power.low, 1))
        share = choose(is_limit, limit, replace(power, low=low, high=np.minimum(power.high, 1)))
        return intervals.inflated(share, ROUNDINGS_PER_FREE_OP)

    def rule(g: Value, x: Value, y: Value) -> Value:
        share = Altered(as_a_share)(ops.exp(x - y))
        return Altered(partial(_or_zero, where=enclosure_of(share).low == 0))(g * share)

    return Given(y.doubting(y.nan), rule)(lanes)


def _or_zero(gradient: Enclosure, where: Array) -> Enclosure:
    """A slope of zero may be a selection, which an infinite cotangent does not turn into NaN."""
    zeros = Enclosure.point(gradient.dtype, np.zeros(np.shape(gradient.low))).either_zero()
    return choose(where & gradient.nan, hull(gradient, zeros), gradient)
