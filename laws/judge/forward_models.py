"""What one forward step may give under a profile: the executable model of each convention."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import cast

import numpy as np

from gradlaw.engine.tensor import Tensor, loaded, stored
from gradlaw.fast.arrays import Array, finish, to_words
from gradlaw.fast.kernels import FAST
from gradlaw.laws.bounds import intervals, selection
from gradlaw.laws.bounds.closed_forms import enclosed, has_subnormals
from gradlaw.laws.bounds.enclosure import Enclosure, choose, hull, nearest, numbers_of
from gradlaw.laws.bounds.kernels import Enclosing, clipped
from gradlaw.laws.bounds.products import row_product
from gradlaw.laws.bounds.ranking import Ranks
from gradlaw.laws.judge import index_models
from gradlaw.laws.judge.lifts import enclosure_of, freed, lanes_of, largest_in_each_row, lifted
from gradlaw.laws.judge.premises import attention_is_in_doubt, doubted, has_no_freedom
from gradlaw.laws.judge.radii import Bounded
from gradlaw.laws.judge.usual_formulas import (
    Manner,
    bias_for,
    blind_queries,
    seen_keys,
    unwidened,
    usual_formula,
    without_bias,
)
from gradlaw.laws.judge.winograd import winograd_allowance
from gradlaw.spec import ops
from gradlaw.spec.declaration import Composite, Op
from gradlaw.spec.families import FUSED
from gradlaw.spec.formats import Format, float32, float64
from gradlaw.spec.ops.elementwise import Arithmetic
from gradlaw.spec.profile import Profile
from gradlaw.spec.program import Rules, rule_for
from gradlaw.spec.shapes import Signature
from gradlaw.spec.traits import (
    AlongAxis,
    Averages,
    Contracts,
    Convolves,
    Decides,
    Moves,
    Selects,
    Specialised,
    Sums,
)
from gradlaw.spec.words import Words

Operand = Enclosure | float


class ForwardModel:
    """One step's op, with the conventions that hold for it."""

    def __init__(
        self,
        op: Op,
        result: Signature,
        profile: Profile,
        *,
        rounds: bool = True,
        shown: Words | None = None,
    ) -> None:
        self.op, self.result, self.profile, self.shown = op, result, profile, shown
        self.dtype = result.dtype
        """The format that its conventions belong to: the result's, unless that is a kind."""
        self.rounds = rounds
        """False for the value that a later step may read in place of the rounded one."""
        self.literals: list[float | None] = []
        """For each operand, the number if it is a literal."""

    def convention(self, name: str) -> str:
        return self.profile.value(name, self.op.name, self.dtype)

    def kernels(self, *, hidden: bool = False) -> Enclosing:
        return Enclosing(
            hidden=hidden or not self.rounds,
            flushes=self.convention("subnormals") == "flushed",
            saturating=self.profile.saturating & {self.dtype},
            narrow=self.convention("accumulator") == "narrow",
            zero_sum=self.convention("zero_sum"),
            zero_tie=self.convention("zero_tie"),
            saturates_integers=self.convention("cast_overflow") == "saturates",
            ulps=self.profile.budgets,
            error_limits=self.profile.limits_in_force,
            multiplier=self.profile.multiplier(self.op.name, self.dtype),
        )

    def enclose(self, operands: Sequence[Operand]) -> Enclosure:
        if not self.result.dtype.is_float:
            formats = [x.dtype if isinstance(x, Enclosure) else None for x in operands]
            self.dtype = self.op.literal_format(formats)
        self.literals = [None if isinstance(x, Enclosure) else x for x in operands]
        tensors = [x if isinstance(x, Enclosure) else self.literal(x) for x in operands]
        result = rule_for(self.op, _RULES)(self, *tensors)
        if not self.result.dtype.is_float:
            return result
        open_mean = isinstance(self.op, Averages) and self.convention("zero_sum") == "unspecified"
        signless = open_mean or (result.free and is_formula(self.op))
        result = self.kernels().saturated(replace(result, dtype=self.dtype, free=False, terms=None))
        words = result.in_format().either_zero() if signless else result.in_format()
        return words if self.rounds else hull(result, words)

    def as_specified(self, *operands: Enclosure) -> Enclosure:
        return self.run(self.kernels(), operands)

    def in_any_order(self, *operands: Enclosure) -> Enclosure:
        return self.run(self.kernels(hidden=True), operands)

    def run(self, kernels: Enclosing, operands: Sequence[Enclosure]) -> Enclosure:
        return enclosure_of(self.op(*_on(kernels, operands)))

    def literal_format(self) -> Format:
        kept = {"float32": float32, "float64": float64}
        return kept.get(self.convention("literal"), self.dtype)

    def literal(self, number: float) -> Enclosure:
        if not self.dtype.is_float:
            return Enclosure.point(self.dtype, number)
        value = np.asarray(number)
        if self.convention("literal_rounding") == "twice":
            value = nearest(value, float32)
        held = Enclosure.point(self.literal_format(), value).in_format()
        return replace(held, dtype=self.dtype)

    def arithmetic(self, *tensors: Enclosure) -> Enclosure:
        literals = [x for x in self.literals if x is not None]
        kernels = self.kernels()
        # A compiler may drop an op with a literal, such as x * 1, and its flush with it.
        kernels.flushes_always = kernels.flushes and self.rounds and not literals
        tensors = self.beside_literals(tensors)
        result = self.run(kernels, tensors)
        if isinstance(self.op, ops.Div) and (reciprocal := self.reciprocal(tensors[1])):
            by_reciprocal = self.run(replace(kernels, reciprocal=reciprocal), tensors)
            # With one element to divide, a reciprocal saves nothing, and compilers leave it out.
            saves_nothing = prod(self.result.shape) == 1 or not self.rounds
            # They may also leave it out where no witness looked, as XLA does for a shared divisor.
            is_optional = saves_nothing or self.profile.probed
            result = hull(result, by_reciprocal) if is_optional else by_reciprocal
        folded = self.convention("zero_literal") == "unspecified"
        if folded and any(nearest(np.asarray(x), self.dtype) == 0 for x in literals):
            return result.either_zero()
        return result

    def beside_literals(self, tensors: tuple[Enclosure, ...]) -> tuple[Enclosure, ...]:
        if all(x is None for x in self.literals):
            return tensors
        return tuple(replace(x, dtype=self.literal_format()) for x in tensors)

    def remainder(self, a: Enclosure, b: Enclosure) -> Enclosure:
        return self.with_its_zeros(self.run(self.kernels(), self.beside_literals((a, b))), a)

    def sign(self, x: Enclosure) -> Enclosure:
        result = self.with_its_zeros(self.as_specified(x), x)
        if self.convention("nan_sign") == "nan":
            return result
        zero = Enclosure.point(x.dtype, 0.0).either_zero()
        return replace(choose(x.nan, hull(result, zero), result), nan=np.zeros_like(x.nan))

    def with_its_zeros(self, result: Enclosure, first: Enclosure) -> Enclosure:
        chosen = self.convention("zero_result")
        if chosen == "operand" and first.is_point:
            return result.monotone(lambda end: np.where(end == 0, np.copysign(0, first.low), end))
        return result if chosen == "specified" else result.either_zero()

    def reciprocal(self, divisor: Enclosure) -> Format | None:
        if self.literals[0] is not None:
            name = "literal_dividend"
        elif self.literals[1] is not None:
            name = "literal_divisor"
        else:
            stretched = np.size(divisor.low) < prod(self.result.shape)
            name = "stretched_divisor" if stretched else "division"
        rounded_in = {"reciprocal": self.dtype, "wide-reciprocal": self.dtype.accumulator}
        return rounded_in.get(self.convention(name))

    def power(self, base: Enclosure, exponent: Enclosure) -> Enclosure:
        result = self.run(self.kernels(), [base, exponent])
        if self.convention("half_power") == "pow":
            return result
        root = intervals.function("sqrt", base)
        by_root = choose(
            exponent.low > 0, root, intervals.div(Enclosure.point(root.dtype, 1), root)
        )
        differs = (np.abs(exponent.low) == 0.5) & (base.has_zero | base.has_infinity)
        return choose(differs, hull(result, by_root), result)

    def cast(self, x: Enclosure) -> Enclosure:
        kernels = self.kernels()
        rounding = "cast_rounding" if x.dtype.is_float else "integer_rounding"
        if self.result.dtype.is_float and self.convention(rounding) == "twice":
            x = kernels.cast(x, float32)
        if kernels.saturating and x.dtype.is_float:  # only an infinity may stay one
            x = choose(
                x.has_infinity, x, replace(clipped(replace(x, dtype=self.dtype)), dtype=x.dtype)
            )
        return self.run(kernels, [x])

    def specialised(self, *operands: Enclosure) -> Enclosure:
        """It has one right result, under the profile's rounding of a scale."""
        op = self.op
        if (
            isinstance(op, ops.QuantizeBlocks)
            and op.layout.is_mx
            and "scale_rounding" not in op.parameters
        ):
            rounding = self.profile.value("scale_rounding", op.name, operands[0].dtype)
            op = replace(op, scale_rounding=rounding)
        arrays = (finish(np.array(x.low), x.dtype) for x in operands)
        result = Enclosure.of_words(stored(op(*(loaded(to_words(x), FAST) for x in arrays))))
        is_unsure = np.any([x.spans.any() or x.doubt.any() for x in operands])
        return result.doubting(is_unsure)

    def maximum(self, *operands: Enclosure) -> Enclosure:
        kernels = self.kernels()
        lanes = kernels.flushed(enclosure_of(lanes_of(self.op, _on(kernels, operands))))
        if cast("Selects", self.op).is_least:
            return selection.largest(lanes.negated(), self.convention("zero_tie")).negated()
        return selection.largest(lanes, self.convention("zero_tie"))

    def ranking(self, x: Enclosure) -> Enclosure:
        kernels = replace(self.kernels(), ranks=self.ranks)
        return index_models.ranked(cast("AlongAxis", self.op), kernels, x, self.given)

    @property
    def ranks(self) -> Ranks:
        return Ranks(*map(self.convention, Ranks._fields))

    @property
    def given(self) -> Array | None:
        return numbers_of(self.shown) if self.shown else None

    def put(self, *operands: Enclosure) -> Enclosure:
        op, tensors = cast("ops.PutAt", self.op), _on(self.kernels(), operands)
        if (duplicate := self.convention("duplicate_index")) == "any":
            return index_models.by_any_writer(op, tensors, self.given)
        return enclosure_of(index_models.put(op, duplicate, *tensors))

    def manner(self, *, is_differentiated: bool = False) -> Manner:
        return Manner.under(self.profile, self.op, self.dtype, is_differentiated=is_differentiated)

    def formula(self, *operands: Enclosure) -> Enclosure:
        kernels, is_mean = self.kernels(hidden=True), isinstance(self.op, Averages)
        wide = self.convention("accumulator") == "wide" and isinstance(self.op, ops.Widened)
        held = [replace(x, dtype=x.dtype.accumulator) if wide else x for x in operands]
        held = doubted(self.op, held, 0)
        if not is_mean:
            held = list(map(freed, held))
        elif not wide or self.convention("mean") == "termwise":
            # Each term may be divided before it is added.
            held = [intervals.inflated(freed(x), 2) for x in held]
        elif self.convention("mean") == "reciprocal":
            kernels.reciprocal = held[0].dtype
        result = self.with_its_edges(self.composed(kernels, held), operands)
        return kernels.flushed(replace(result, dtype=self.dtype, free=result.free or not is_mean))

    def composed(self, kernels: Enclosing, operands: Sequence[Enclosure]) -> Enclosure:
        op, (x, *others) = self.op, operands
        if has_radii(op):
            formula = usual_formula(op, self.manner())
            return Bounded(formula, kernels, operands, terms_in(op, operands)).value()
        if isinstance(op, ops.ProdAlong):
            is_plain = x.is_point and not (kernels.flushes and has_subnormals([x]))
            return (
                row_product(x, op.axis)
                if is_plain
                else enclosure_of(op.formula(lifted(x, kernels)))
            )
        inner = ops.LogSoftmax(axis=1) if isinstance(op, ops.CrossEntropy) else op
        if not (closed := enclosed(inner, kernels.roundoff, x)):
            return enclosure_of(unwidened(op)(*_on(kernels, operands)))
        if isinstance(op, ops.CrossEntropy):
            return enclosure_of(op.loss(*_on(kernels, [closed, *others])))
        return closed

    def with_its_edges(self, result: Enclosure, operands: Sequence[Enclosure]) -> Enclosure:
        """What a formula's result may also be, where a convention says so."""
        op, x = self.op, operands[0]
        if isinstance(op, ops.Gelu) and self.convention("gelu_limit") == "nan":
            return replace(result, nan=result.nan | (x.low == -np.inf))
        if isinstance(op, ops.VarianceAlong):
            is_open = self.convention("zero_count") == "nan" and has_no_freedom(op, x)
            return replace(result, low=np.maximum(result.low, 0), nan=result.nan | is_open)
        if not isinstance(op, ops.Attention):
            return result
        if (chosen := self.convention("no_key")) != "zeros":
            blind = np.broadcast_to(self.blind(operands), self.result.shape)
            undefined = choose(blind, Enclosure.point(result.dtype, np.nan), result)
            result = undefined if chosen == "nan" else result.anything(blind)
        return result.doubting(attention_is_in_doubt(op, operands, 0))

    def length(self, x: Enclosure) -> Enclosure:
        if self.convention("squares") == "plain":
            return self.formula(x)
        kernels, axis = self.kernels(), self.op.parameters["axis"]
        exponents = np.frexp(largest_in_each_row(x, axis).low)[1]
        result = self.formula(kernels.flushed(x).monotone(lambda end: np.ldexp(end, -exponents)))
        result = result.monotone(lambda end: np.asarray(np.ldexp(end, exponents.squeeze(axis))))
        return kernels.flushed(intervals.inflated(result, 0) if x.dtype is float64 else result)

    def blind(self, operands: Sequence[Enclosure]) -> Array:
        """The queries that may see no key."""
        q, k, _, *mask = _on(self.kernels(), operands)
        seen = seen_keys(cast("ops.Attention", self.op), q, k, *mask)
        if seen is None or not k.shape[-2]:
            return np.asarray(False)
        return np.asarray(enclosure_of(blind_queries(seen, q.dtype)).high > 0)

    def product(self, x: Enclosure, weight: Enclosure, *bias: Enclosure) -> Enclosure:
        kernels, accumulator = self.kernels(hidden=True), self.convention("accumulator")
        operands = x, weight, *bias
        if accumulator == "wide":
            result = self.run(kernels, operands)
        elif accumulator == "narrow" or not bias:
            result = enclosure_of(usual_formula(self.op, self.manner())(*_on(kernels, operands)))
        else:  # the bias is a term of the wide sum, or is added once that is rounded
            y = enclosure_of(without_bias(self.op)(*_on(kernels, operands[:2])))
            rounded, added = _on(kernels, [replace(y, terms=None), *bias])
            stepwise = enclosure_of(rounded + bias_for(self.op, rounded, added))
            result = hull(stepwise, self.run(kernels, operands))
        # A bias may start the sum, and a transposed convolution may leave its zeros out.
        is_open = bool(bias) or isinstance(self.op, ops.ConvTranspose2d)
        return result.either_zero() if is_open and kernels.zero_sum == "unspecified" else result

    def convolution(self, x: Enclosure, weight: Enclosure, *bias: Enclosure) -> Enclosure:
        # A padded lane may be skipped, or multiplied as a zero.
        is_special = weight.nan | weight.has_infinity
        if isinstance(self.op, ops.ConvTranspose2d):
            return self.product(x, weight, *bias).doubting(is_special.any())
        weight = weight.doubting(is_special) if self.op.parameters["padding"] else weight
        result = self.product(x, weight, *bias)
        if self.convention("convolution") == "direct":
            return result
        return winograd_allowance(result, x, weight, kept=0)


_RULES: Rules[Enclosure] = {
    Specialised: ForwardModel.specialised,
    Selects: ForwardModel.maximum,
    **dict.fromkeys((ops.Ranking, ops.Sort), ForwardModel.ranking),
    ops.PutAt: ForwardModel.put,
    Convolves: ForwardModel.convolution,
    Sums: ForwardModel.in_any_order,
    Contracts: ForwardModel.product,
    **dict.fromkeys((Moves, Decides, ops.Clamp), ForwardModel.as_specified),
    ops.NormAlong: ForwardModel.length,
    Composite: ForwardModel.formula,
    Arithmetic: ForwardModel.arithmetic,
    ops.Remainder: ForwardModel.remainder,
    ops.Sign: ForwardModel.sign,
    ops.Pow: ForwardModel.power,
    ops.Cast: ForwardModel.cast,
    Op: ForwardModel.as_specified,
}


def is_formula(op: Op) -> bool:
    """Whether a backend may compute it by another formula than the composition."""
    return isinstance(op, Averages) or op.name in FUSED


def has_radii(op: Op) -> bool:
    """Whether it is bounded as a whole formula by radii, rather than by a form of its own."""
    activations = ops.Gelu | ops.Logaddexp | ops.Softplus
    layers = ops.Attention | ops.OfChannels | ops.VarianceAlong | ops.NormAlong
    return isinstance(op, activations | layers) or (isinstance(op, ops.Norm) and bool(op.given))


def terms_in(op: Op, operands: Sequence[Enclosure]) -> int:
    """Of the products inside a fused composite."""
    if not isinstance(op, ops.Attention):
        return 0
    q, k, v = (np.shape(x.low) for x in operands[:3])
    return prod((*op.result_shape(q, k, v)[:-1], int(k[-2] * (k[-1] + v[-1]))))


def _on(kernels: Enclosing, operands: Sequence[Enclosure]) -> list[Tensor]:
    return [lifted(x, kernels) for x in operands]
