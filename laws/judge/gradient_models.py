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
from gradlaw.laws.bounds.closed_forms import enclosed
from gradlaw.laws.bounds.enclosure import Enclosure, choose, hull
from gradlaw.laws.bounds.kernels import Enclosing
from gradlaw.laws.judge import index_models, layer_gradients
from gradlaw.laws.judge.backward_model import BackwardModel
from gradlaw.laws.judge.cotangents import guarded_cotangent, kept, noted, rounded_freely
from gradlaw.laws.judge.forward_models import ForwardModel
from gradlaw.laws.judge.lifts import (
    Altered,
    Given,
    enclosure_of,
    freed,
    lanes_of,
    lifted,
    outside_range,
    real_lanes,
)
from gradlaw.laws.judge.premises import doubted
from gradlaw.laws.judge.usual_formulas import unwidened, usual_formula
from gradlaw.laws.judge.winograd import winograd_allowance
from gradlaw.spec import ops
from gradlaw.spec.constants import LN_2, TWO_OVER_ROOT_PI
from gradlaw.spec.declaration import Composite, Op
from gradlaw.spec.families import curve_of
from gradlaw.spec.formats import boolean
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
    sums_again = order > 1 and any(
        (name, "narrow") in profile.choices for name in ("accumulator", "affine_accumulator")
    )
    return Enclosing(
        hidden=True,
        flushes=("subnormals", "flushed") in profile.choices,
        saturating=profile.saturating,
        narrow=("gradient_accumulator", "narrow") in profile.choices or sums_again,
        ulps=profile.budgets,
        error_limits=profile.limits_in_force,
        multiplier=profile.poorest_multiplier,
        is_last_order=order == 1,
    )


# These formulas read the rounded result, so their errors hold those of the spec's compositions.
_FROM_THE_RESULT: Rules[Value] = {
    ops.Softmax: lambda axis, g, x, y: y * (g - kept(ops.sum_along(g * y, axis=axis), axis)),
    ops.LogSoftmax: lambda axis, g, x, y: g - ops.exp(y) * kept(ops.sum_along(g, axis=axis), axis),
    ops.Logsumexp: lambda axis, g, x, y: kept(g, axis) * ops.exp(x - kept(y, axis)),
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


class GradientModel(BackwardModel):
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

    def masked(self, *operands: Tensor) -> Value:
        """What is not kept gets +0.0, or the cotangent times zero."""
        if self.convention("selection") == "select":
            return self.op(*operands)
        x = operands[-1]
        if isinstance(self.op, ops.Triangle):
            return x * self.op(stretch(x.constant(1), x.shape))
        mask, a, b = operands
        return a * ops.cast(mask, dtype=x.dtype) + b * ops.cast(~mask, dtype=x.dtype)

    def remainder(self, a: Tensor, b: Tensor) -> Value:
        values = (self.kernels.flushed(enclosure_of(x)) for x in (a, b))
        quotient = lifted(staircases.whole_quotient(*values), self.kernels)
        # The quotient may come in two parts, and one of zero makes NaN of an infinite cotangent.
        multiple = Altered(back=Enclosure.either_zero)(b) * quotient
        multiple = Altered(back=lambda g: g.doubting(g.has_infinity))(multiple)
        return Altered(back=self.kernels.flushed)(a - multiple)

    def put(self, x: Tensor, indices: Tensor, updates: Tensor) -> Value:
        op, duplicate = cast("ops.PutAt", self.op), self.convention("duplicate_index")
        if duplicate != "any":
            return index_models.put(op, duplicate, x, indices, updates)
        contested = Enclosure.point(boolean, index_models.is_contested(op, (x, indices, x)))
        may_lose = (
            enclosure_of(ops.take(lifted(contested, self.kernels), indices, op.axis)).high > 0
        )

        def won_or_lost(cotangent: Enclosure) -> Enclosure:
            lost = Enclosure.point(x.dtype, np.zeros(updates.shape))
            return choose(may_lose, hull(cotangent, lost), cotangent)

        cleared = op(x, indices, stretch(x.constant(0), updates.shape))
        return ops.add_at(cleared, indices, Altered(back=won_or_lost)(updates), op.axis)

    def staircase(self, x: Tensor) -> Value:
        if self.convention("step_gradient") == "none":
            return self.op(x)
        zeros = Enclosure.point(x.dtype, np.zeros(x.shape))
        return Given(zeros, lambda g, x, y: lifted(zeros, self.kernels))(x)

    def sort(self, x: Tensor) -> Value:
        axis, kernels = self.op.parameters["axis"], replace(self.kernels, ranks=self.forward.ranks)
        order = enclosure_of(ops.argsort(lifted(enclosure_of(x), kernels), axis=axis))
        return ops.take_along(x, lifted(order, self.kernels), axis=axis)

    def product(self, x: Tensor, weight: Tensor, *bias: Tensor) -> Value:
        if bias and bias[0].shape == self.forward.result.shape:  # its one term may still be summed
            bias = (Altered(back=Enclosure.either_zero)(*bias),)
        return usual_formula(self.op, self.forward.manner())(x, weight, *bias)

    def norm(self, x: Tensor, *given: Tensor) -> Value:
        def by_its_steps(g: Value, x: Value, y: Value) -> Value:
            return vjp(cast("Callable[..., Tensor]", unwidened(self.op)), x)[1](g)[0]

        if given:
            return layer_gradients.by_its_usual_formula(self, x, *given)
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

    def maximum(self, *operands: Tensor) -> Tensor:
        return self.selected(cast("Selects", self.op), operands)

    def clamp(self, x: Tensor, *limits: Tensor) -> Tensor:
        steps: list[Selects] = [ops.Maximum(), ops.Minimum()]
        for op, limit in zip(steps, self.op.options(limits), strict=True):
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
        return noted(self.product(x, weight, *bias), cotangents)


def _by_any_formula(rule: Callable[..., Value]) -> Callable[..., Value]:
    def allowing(model: GradientModel, *operands: Tensor) -> Value:
        again = Altered(again=partial(rounded_freely, model.kernels))
        result = rule(model, *map(again, operands))
        return Altered(back=partial(guarded_cotangent, model.kernels))(result)

    return allowing


_RULES: Rules[Value] = {
    Selects: GradientModel.maximum,
    ops.Abs: GradientModel.absolute,
    ops.Clamp: GradientModel.clamp,
    ops.Sort: GradientModel.sort,
    **dict.fromkeys((ops.Where, ops.Triangle), GradientModel.masked),
    ops.PutAt: GradientModel.put,
    ops.Remainder: GradientModel.remainder,
    ops.Staircase: GradientModel.staircase,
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
    **dict.fromkeys((ops.Logaddexp, ops.Softplus), _by_any_formula(layer_gradients.log_of_two)),
    ops.ProdAlong: _by_any_formula(layer_gradients.product_of_a_row),
    ops.NormAlong: _by_any_formula(layer_gradients.length),
    ops.Gelu: _by_any_formula(layer_gradients.gelu),
    ops.LeakyRelu: _by_any_formula(layer_gradients.leaky_relu),
    ops.Attention: layer_gradients.attention,
    ops.VarianceAlong: _by_any_formula(layer_gradients.variance),
    ops.OfChannels: _by_any_formula(layer_gradients.by_its_usual_formula),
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
