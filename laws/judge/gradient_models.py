"""What a gradient may be under a profile (clause `bound.gradient`).

Each step is put on a tape over enclosures, in a form whose backward pass holds every usual
formula for its derivative. Its result is then replaced by what the backend gave.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from gradlaw.engine.autodiff import vjp
from gradlaw.engine.tensor import Tensor
from gradlaw.fast.arrays import Array
from gradlaw.laws.bounds import intervals, selection, staircases
from gradlaw.laws.bounds.closed_forms import enclosed, has_subnormals
from gradlaw.laws.bounds.enclosure import Enclosure, choose, hull, scale
from gradlaw.laws.bounds.kernels import Enclosing
from gradlaw.laws.bounds.products import other_factors, row_product
from gradlaw.laws.bounds.roundoff import ROUNDINGS_PER_FREE_OP
from gradlaw.laws.judge import index_models
from gradlaw.laws.judge.forward_models import ForwardModel, has_radii, terms_in
from gradlaw.laws.judge.lifts import (
    Altered,
    Given,
    Pulled,
    enclosure_of,
    freed,
    lanes_of,
    lifted,
    magnitude_of,
    outside_range,
    range_top,
    real_lanes,
)
from gradlaw.laws.judge.premises import attention_is_in_doubt, doubted
from gradlaw.laws.judge.radii import Bounded
from gradlaw.laws.judge.usual_formulas import Formula, pair_of, unwidened, usual_formula
from gradlaw.laws.judge.winograd import winograd_allowance
from gradlaw.spec import ops
from gradlaw.spec.constants import LN_2, TWO_OVER_ROOT_PI
from gradlaw.spec.declaration import Composite, Op
from gradlaw.spec.families import curve_of
from gradlaw.spec.formats import boolean, float64
from gradlaw.spec.ops.broadcasting import stretch
from gradlaw.spec.ops.elementwise import Curve, Function
from gradlaw.spec.profile import Profile
from gradlaw.spec.program import Rules, rule_for
from gradlaw.spec.shapes import Signature
from gradlaw.spec.traits import Averages, Contracts, Convolves, Moves, Selects, Sums
from gradlaw.spec.values import Value

Rule = Callable[[Value, Value, Value], Value]


def backward_kernels(profile: Profile, order: int) -> Enclosing:
    """One backward pass runs through all of a program's ops, so it has all their conventions."""
    # The gradient of a sum's gradient is that sum again.
    sums_again = order > 1 and ("accumulator", "narrow") in profile.choices
    return Enclosing(
        hidden=True,
        flushes=("subnormals", "flushed") in profile.choices,
        saturates=("overflow", "saturates") in profile.choices,
        narrow=("gradient_accumulator", "narrow") in profile.choices or sums_again,
        ulps=profile.budgets,
        is_last_order=order == 1,
    )


def _kept(x: Value, axis: int) -> Value:
    return ops.unsqueeze(x, axis=axis)


# These formulas read the rounded result, so their errors hold those of the spec's compositions.
_FROM_THE_RESULT: Rules[Value] = {
    ops.Softmax: lambda axis, g, x, y: y * (g - _kept(ops.sum_along(g * y, axis=axis), axis)),
    ops.LogSoftmax: lambda axis, g, x, y: g - ops.exp(y) * _kept(ops.sum_along(g, axis=axis), axis),
    ops.Logsumexp: lambda axis, g, x, y: _kept(g, axis) * ops.exp(x - _kept(y, axis)),
}


def _widest_tanh_rule(g: Value, x: Value, y: Value) -> Value:
    """Of the usual forms of g·(1 - y²), this one's own derivative cancels most."""
    return (g + g * y) * (1 - y)


def _in_either_order(g: Value, first: Value, second: Value) -> Value:
    """g·first·second. One order of the products may overflow or underflow, and not the other."""
    other = enclosure_of(g * first * second)
    return Altered(lambda product: hull(product, other))(g * (first * second))


def _widest_erf_rule(sign: int, g: Value, x: Value, y: Value) -> Value:
    return _in_either_order(g, ops.exp(-(x * x)), x.constant(sign * TWO_OVER_ROOT_PI))


# The usual formulas that stray further than the spec's rules. They hold those rules' results too.
_WIDEST_RULES: dict[type[Op], Rule] = {
    ops.Tanh: _widest_tanh_rule,
    ops.Rsqrt: lambda g, x, y: g * (y * y * y) * -0.5,
    ops.Expm1: lambda g, x, y: g * (y + 1),
    ops.Exp2: lambda g, x, y: _in_either_order(g, y, y.constant(LN_2)),
    ops.Erf: partial(_widest_erf_rule, 1),
    ops.Erfc: partial(_widest_erf_rule, -1),
}


def _guarded_cotangent(kernels: Enclosing, g: Enclosure) -> Enclosure:
    """Outside the range, another formula may underflow or overflow where ours does not."""
    outside, g = outside_range(g, g.dtype, infinite=True), freed(g)
    if not outside.any():
        return g
    if g.dtype.bits < 16 or not kernels.is_last_order:
        return g.doubting(outside)
    # A gradient is linear in g. So underflow costs what it would at the range's lower end, and
    # overflow leaves no finite number, which the chance of a NaN stands for.
    is_large = magnitude_of(g) > 1
    lost = (outside & ~is_large) * (kernels.roundoff.floor(g.dtype) * range_top(g.dtype) ** 3)
    widened = replace(g, low=g.low - lost, high=g.high + lost, nan=g.nan | (outside & is_large))
    # The bounds are computed in float64, which can overflow too.
    return widened.doubting(magnitude_of(g) > range_top(float64))


def _rounded_freely(kernels: Enclosing, cotangent: Enclosure) -> Enclosure:
    """Another formula may scale the terms of a sum where ours scales the sum."""
    return intervals.inflated(_guarded_cotangent(kernels, cotangent), ROUNDINGS_PER_FREE_OP)


def _held_as(value: Enclosure, x: Tensor) -> Tensor:
    """An operand that is in doubt has a gradient that is."""
    return Altered(lambda _: value, lambda gradient: gradient.doubting(value.doubt))(x)


def _noted(result: Value, cotangents: list[Enclosure]) -> Value:
    """Each cotangent that arrives is added to the list."""

    def arriving(cotangent: Enclosure) -> Enclosure:
        cotangents.append(cotangent)
        return cotangent

    return Altered(back=arriving)(result)


class GradientModel:
    def __init__(self, forward: ForwardModel, kernels: Enclosing) -> None:
        self.forward, self.op, self.kernels = forward, forward.op, kernels
        self.convention = forward.convention

    def record(self, operands: Sequence[Tensor | float]) -> Tensor:
        tensors = [x if isinstance(x, Tensor) else self.literal(x) for x in operands]
        if self.convention("zero_gradient") == "unspecified":
            tensors = [Altered(back=Enclosure.either_zero)(x) for x in tensors]
        return cast("Tensor", rule_for(self.op, _RULES)(self, *tensors))

    def as_specified(self, *operands: Tensor) -> Value:
        return self.op(*operands)

    def difference(self, a: Tensor, b: Tensor) -> Value:
        # The negation may come before the sum over the stretched axes, or after it.
        is_stretched = b.shape != self.forward.result.shape
        return a - (Altered(back=Enclosure.either_zero)(b) if is_stretched else b)

    def formula(self, *operands: Tensor) -> Value:
        return unwidened(self.op)(*map(self.guarded, operands))

    def mean(self, x: Tensor) -> Value:
        return unwidened(self.op)(x)

    def by_the_widest_rule(self, x: Tensor) -> Value:
        x = self.guarded(x)
        return Given(enclosure_of(self.op(x)), _WIDEST_RULES[type(self.op)])(x)

    def literal(self, number: float) -> Tensor:
        rounded = Enclosure.point(self.forward.dtype, number).in_format()
        held = self.forward.literal(number)
        return lifted(rounded if held.low == rounded.low else hull(held, rounded), self.kernels)

    @property
    def order(self) -> int:
        return 1 if self.kernels.is_last_order else 2

    def guarded(self, x: Tensor) -> Tensor:
        doubt = self.where_formulas_part(enclosure_of(x))
        return Altered(lambda operand: freed(operand).doubting(doubt))(x)

    def where_formulas_part(self, x: Enclosure) -> Array | bool:
        op, curve, dtype = self.op, curve_of(self.op.name), x.dtype
        if isinstance(op, Composite):
            return doubted(op, [x], self.order)[0].doubt
        if Curve.OF_POSITIVES in curve:  # outside the domain, and at -0.0, there is no derivative
            factors = 4 / 3 if self.kernels.is_last_order else 4
            factors *= 1.5 if isinstance(op, ops.Rsqrt) else 1  # its slope is a higher power of x
            return np.asarray(outside_range(x, dtype, factors=factors) | np.signbit(x.low))
        if Curve.ABOVE_MINUS_ONE in curve:
            shifted = intervals.add(x, Enclosure.point(dtype, 1.0))
            factors = 4 / 3 if self.kernels.is_last_order else 4
            return np.asarray(outside_range(shifted, dtype, factors=factors) | (x.low < -1))
        return False if curve else outside_range(x, dtype)

    def quotient(self, a: Tensor, b: Tensor) -> Value:
        if b.shape != self.forward.result.shape:
            # The sum over a divisor's copies may come before the division by its square.
            divisor = enclosure_of(b)
            is_odd = divisor.has_zero | divisor.nan | outside_range(divisor, b.dtype)
            is_odd = is_odd & (0 in self.forward.result.shape)
            b = Altered(back=lambda gradient: gradient.doubting(gradient.nan | is_odd))(b)
        return self.formula(a, b)

    def in_closed_form(self, op: Op, general: Rule, g: Value, x: Value, y: Value) -> Value:
        operands = (enclosure_of(each) for each in (x, g, y))
        closed = self.kernels.is_last_order and enclosed(op, self.kernels.roundoff, *operands)
        return lifted(closed, self.kernels) if closed else general(g, x, y)

    def by_its_usual_formula(self, *operands: Tensor, in_intervals: Formula | None = None) -> Value:
        formula = usual_formula(self.op, self.forward.manner(is_differentiated=True))
        given = list(map(freed, doubted(self.op, list(map(enclosure_of, operands)), self.order)))
        operands = tuple(map(_held_as, given, operands))
        if not (self.kernels.is_last_order and has_radii(self.op)):
            return (in_intervals or formula)(*operands)
        bounded = Bounded(formula, self.kernels, given, terms_in(self.op, given), in_intervals)
        return Pulled(self.forward.result, bounded.gradient)(*operands)

    def gelu(self, x: Tensor) -> Value:
        """Far down the tail the slope is zero, and a cotangent may be multiplied by that."""
        is_far, cotangents = enclosure_of(x).low < -ops.GELU_REACH, list[Enclosure]()

        def leaving(gradient: Enclosure) -> Enclosure:
            may_be_nan = any((g.nan | g.has_infinity).any() for g in cotangents)
            return replace(gradient, nan=gradient.nan | (is_far & may_be_nan))

        return _noted(self.by_its_usual_formula(Altered(back=leaving)(x)), cotangents)

    def leaky_relu(self, x: Tensor) -> Value:
        is_open = enclosure_of(x).nan & (self.convention("nan_gradient") == "unspecified")
        return self.by_its_usual_formula(Altered(back=lambda slope: slope.anything(is_open))(x))

    def masked(self, *operands: Tensor) -> Value:
        """What is not kept gets +0.0, or the cotangent times zero."""
        if self.convention("selection") == "select":
            return self.op(*operands)
        x = operands[-1]
        if isinstance(self.op, ops.Triangle):
            return x * self.op(stretch(x.constant(1), x.shape))
        mask, a, b = operands
        return a * ops.cast(mask, dtype=x.dtype) + b * ops.cast(~mask, dtype=x.dtype)

    def attention(self, *operands: Tensor) -> Value:
        op, given = cast("ops.Attention", self.op), list(map(enclosure_of, operands))
        is_open = self.convention("no_key") != "zeros" and self.forward.blind(given).any()
        in_doubt, cotangents = (
            is_open or attention_is_in_doubt(op, given, self.order),
            list[Enclosure](),
        )

        def leaving(gradient: Enclosure) -> Enclosure:
            top = range_top(gradient.dtype.accumulator)
            is_extreme = any((g.nan | (magnitude_of(g) > top)).any() for g in cotangents)
            return gradient.doubting(bool(in_doubt or is_extreme))

        guard = Altered(back=leaving, again=partial(_rounded_freely, self.kernels))
        return _noted(
            Altered(back=freed)(self.by_its_usual_formula(*map(guard, operands))), cotangents
        )

    def product_of_a_row(self, x: Tensor) -> Value:
        axis, (value,) = self.op.parameters["axis"], doubted(self.op, [enclosure_of(x)], self.order)
        is_plain = value.is_point and not (self.kernels.flushes and has_subnormals([value]))
        if not (is_plain and np.size(value.low)) or (self.order > 1 and value.has_zero.any()):
            return self.by_its_usual_formula(x, in_intervals=lambda x: unwidened(self.op)(x) * 1)
        y, x = row_product(value, axis), _held_as(freed(value), x)
        if self.order > 1:  # the result over an element is the rule whose own derivative cancels
            return Given(y, lambda g, x, y: _kept(g * y, axis) / x)(x)
        others = lifted(other_factors(value, axis), self.kernels)
        return Given(y, lambda g, x, y: _kept(g, axis) * others)(x)

    def variance(self, x: Tensor) -> Value:
        """The usual rule takes the centred row to sum to zero, and its derivative shows that."""
        if self.kernels.is_last_order:
            return self.by_its_usual_formula(x)
        op = cast("ops.VarianceAlong", self.op)
        count = max(x.shape[op.axis] - op.correction, 0)

        def rule(g: Value, x: Value, y: Value) -> Value:
            centred = x - _kept(ops.MeanAlong(op.axis).formula(x), op.axis)
            return _kept(g, op.axis) * centred * 2 / count

        x = _held_as(freed(*doubted(op, [enclosure_of(x)], self.order)), x)
        return Given(Enclosure.point(x.dtype, np.zeros(self.forward.result.shape)), rule)(x)

    def length(self, x: Tensor) -> Value:
        axis, value = self.op.parameters["axis"], replace(enclosure_of(x), terms=None)
        y, is_zero = self.result_read_back(self.forward, value), ~magnitude_of(value).any(axis)
        factors = 4 / 3 if self.kernels.is_last_order else 4
        doubt = outside_range(y, y.dtype, infinite=True, factors=factors) | y.nan
        divisor = np.nan if self.convention("norm_slope") == "nan" else 1.0
        y = choose(is_zero, Enclosure.point(y.dtype, divisor), y)

        def rule(g: Value, x: Value, y: Value) -> Value:
            g, y = _kept(g, axis), _kept(y, axis)
            others = enclosure_of(g * x / y), enclosure_of(g / y * x)
            return Altered(lambda gradient: hull(gradient, *others))(g * (x / y))

        return Given(freed(y).doubting(doubt | (is_zero & (self.order > 1))), rule)(x)

    def log_of_two(self, *operands: Tensor) -> Value:
        return self.by_its_usual_formula(*operands, in_intervals=self.shared_by_two)

    def shared_by_two(self, *operands: Tensor) -> Value:
        """Where the result is infinite, the operands that equal it share the cotangent."""
        values = [replace(enclosure_of(x), free=False) for x in operands]
        y = self.result_read_back(self.forward, *values)
        lanes = ops.concat([_kept(x, 0) for x in pair_of(*operands)], axis=0)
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
            return g * Altered(as_a_share)(ops.exp(x - y))

        return Given(y.doubting(y.nan), rule)(lanes)

    def remainder(self, a: Tensor, b: Tensor) -> Value:
        values = (self.kernels.flushed(enclosure_of(x)) for x in (a, b))
        quotient = lifted(staircases.whole_quotient(*values), self.kernels)
        return a - Altered(back=Enclosure.either_zero)(b) * quotient

    def put(self, x: Tensor, indices: Tensor, updates: Tensor) -> Value:
        op, duplicate = cast("ops.PutAt", self.op), self.convention("duplicate_index")
        if duplicate == "any":
            contested = Enclosure.point(boolean, index_models.is_contested(op, (x, indices, x)))
            taken = ops.take(lifted(contested, self.kernels), indices, axis=op.axis)
            doubt = enclosure_of(taken).high > 0
            updates = Altered(back=lambda gradient: gradient.doubting(doubt))(updates)
        return index_models.put(op, duplicate, x, indices, updates)

    def sort(self, x: Tensor) -> Value:
        axis, kernels = self.op.parameters["axis"], replace(self.kernels, ranks=self.forward.ranks)
        order = enclosure_of(ops.argsort(lifted(enclosure_of(x), kernels), axis=axis))
        return ops.take_along(x, lifted(order, self.kernels), axis=axis)

    def product(self, *operands: Tensor) -> Value:
        return usual_formula(self.op, self.forward.manner())(*operands)

    def norm(self, x: Tensor, *given: Tensor) -> Value:
        def by_its_steps(g: Value, x: Value, y: Value) -> Value:
            return vjp(cast("Callable[..., Tensor]", unwidened(self.op)), x)[1](g)[0]

        if given:
            return self.by_its_usual_formula(x, *given)
        if not self.kernels.is_last_order:
            return self.formula(x)
        rule, x = partial(self.in_closed_form, self.op, by_its_steps), self.guarded(x)
        return Given(Enclosure.point(x.dtype, np.zeros(x.shape)), rule)(x)

    def power(self, base: Tensor, exponent: Tensor) -> Tensor:
        a, b = enclosure_of(base), enclosure_of(exponent)
        result = ops.pow(base, exponent)
        y = enclosure_of(result)
        doubt = (a.has_zero & (b.low < 1)) | a.nan | b.nan | y.nan
        for value in (a, b, y):
            doubt = doubt | outside_range(value, base.dtype, infinite=True)
        doubt = doubt | (y.has_zero & ~a.has_zero)
        # Only the exponent's own gradient needs a logarithm, and so a positive base.
        exponent = ops.broadcast_to(exponent, shape=result.shape)
        exponent = Altered(back=lambda gradient: gradient.doubting(a.low <= 0))(exponent)
        return Altered(back=lambda cotangent: cotangent.doubting(doubt | cotangent.nan))(
            ops.pow(base, exponent)
        )

    def softmax_family(self, x: Tensor, *labels: Tensor) -> Value:
        op, model = self.op, self.forward
        if isinstance(op, ops.CrossEntropy):
            model = _Borrowing(ops.LogSoftmax(axis=1), Signature(x.dtype, x.shape), model)
        y = self.result_read_back(model, replace(enclosure_of(x), terms=None))
        y = y.doubting(y.nan | (y.has_infinity & isinstance(op, ops.Logsumexp)))
        rule = partial(rule_for(model.op, _FROM_THE_RESULT), model.op.parameters["axis"])
        result = Given(y, partial(self.in_closed_form, model.op, rule))(x)
        return op.loss(result, *labels) if isinstance(op, ops.CrossEntropy) else result

    def result_read_back(self, model: ForwardModel, *operands: Enclosure) -> Enclosure:
        return intervals.inflated(model.enclose(operands), ROUNDINGS_PER_FREE_OP)

    def maximum(self, *operands: Tensor) -> Tensor:
        return self.selected(cast("Selects", self.op), operands)

    def clamp(self, x: Tensor, *limits: Tensor) -> Tensor:
        for op, limit in zip((ops.Maximum(), ops.Minimum()), self.op.options(limits), strict=True):
            x = x if limit is None else self.selected(op, (x, limit))
        return x

    def selected(self, op: Selects, operands: Sequence[Tensor]) -> Tensor:
        lanes = lanes_of(op, operands)
        values = self.kernels.flushed(enclosure_of(lanes))
        values = values.negated() if op.is_least else values
        routing = selection.to_winners(
            values,
            real_lanes(op, operands[0].shape),
            self.convention("tie_gradient"),
            self.convention("nan_gradient"),
            masks=self.convention("selection") == "mask",
        )
        route = self.routed(routing)

        def rule(cotangent: Value, x: Value, y: Value) -> Value:
            return route(ops.broadcast_along(cotangent, axis=-1, extent=x.shape[-1]))

        top = selection.largest(values, "unspecified")
        return Given(top.negated() if op.is_least else top, rule)(lanes)

    def absolute(self, x: Tensor) -> Tensor:
        value = self.kernels.flushed(enclosure_of(x))
        routing = selection.by_sign(
            value,
            self.convention("abs_slope"),
            masks=self.convention("selection") == "mask",
        )
        return Given(value, lambda cotangent, x, y: self.routed(routing)(cotangent))(x)

    def routed(self, routing: selection.Routing) -> Altered:
        def route(cotangent: Enclosure) -> Enclosure:
            return self.kernels.flushed(routing.apply(self.kernels.flushed(cotangent)))

        return Altered(route, route)

    def convolution(self, x: Tensor, weight: Tensor, *bias: Tensor) -> Value:
        """A transposed convolution multiplies by zeros that the spec's sum does not hold."""
        cotangents: list[Enclosure] = []

        def leaving(other: Enclosure, of_weights: bool, gradient: Enclosure) -> Enclosure:
            if not cotangents:  # a second derivative, by way of the other operand's gradient
                return gradient.doubting(self.convention("convolution") == "winograd")
            if any((y.nan | y.has_infinity).any() for y in (other, cotangents[-1])):
                return gradient.doubting(True)
            if self.convention("convolution") == "winograd":
                pair = (other, cotangents[-1]) if of_weights else (cotangents[-1], other)
                return winograd_allowance(gradient, *pair, kept=1)
            return gradient

        x, weight = (
            Altered(back=partial(leaving, enclosure_of(other), own is weight))(own)
            for own, other in ((x, weight), (weight, x))
        )
        return _noted(self.product(x, weight, *bias), cotangents)


def _by_any_formula(rule: Callable[..., Value]) -> Callable[..., Value]:
    def allowing(model: GradientModel, *operands: Tensor) -> Value:
        again = Altered(again=partial(_rounded_freely, model.kernels))
        result = rule(model, *map(again, operands))
        return Altered(back=partial(_guarded_cotangent, model.kernels))(result)

    return allowing


_RULES: Rules[Value] = {
    Selects: GradientModel.maximum,
    ops.Abs: GradientModel.absolute,
    ops.Clamp: GradientModel.clamp,
    ops.Sort: GradientModel.sort,
    **dict.fromkeys((ops.Where, ops.Triangle), GradientModel.masked),
    ops.PutAt: GradientModel.put,
    ops.Remainder: GradientModel.remainder,
    Convolves: GradientModel.convolution,
    Contracts: GradientModel.product,
    ops.Sub: GradientModel.difference,
    Averages: _by_any_formula(GradientModel.mean),
    **dict.fromkeys((Moves, Sums), GradientModel.as_specified),
    ops.OfLogits: _by_any_formula(GradientModel.softmax_family),
    **dict.fromkeys(_WIDEST_RULES, _by_any_formula(GradientModel.by_the_widest_rule)),
    ops.Pow: _by_any_formula(GradientModel.power),
    ops.Norm: _by_any_formula(GradientModel.norm),
    ops.Div: _by_any_formula(GradientModel.quotient),
    **dict.fromkeys((ops.Logaddexp, ops.Softplus), _by_any_formula(GradientModel.log_of_two)),
    ops.ProdAlong: _by_any_formula(GradientModel.product_of_a_row),
    ops.NormAlong: _by_any_formula(GradientModel.length),
    ops.Gelu: _by_any_formula(GradientModel.gelu),
    ops.LeakyRelu: _by_any_formula(GradientModel.leaky_relu),
    ops.Attention: GradientModel.attention,
    ops.VarianceAlong: _by_any_formula(GradientModel.variance),
    ops.OfChannels: _by_any_formula(GradientModel.by_its_usual_formula),
    **dict.fromkeys((Composite, Function), _by_any_formula(GradientModel.formula)),
    Op: GradientModel.as_specified,
}


class _Borrowing(ForwardModel):
    """The model of an op inside another, under the outer op's conventions."""

    def __init__(self, op: ops.LogSoftmax, result: Signature, outer: ForwardModel) -> None:
        super().__init__(op, result, outer.profile)
        self.outer = outer

    def convention(self, name: str) -> str:
        return self.outer.convention(name)
