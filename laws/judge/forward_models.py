"""What one forward step may give under a profile: the executable model of each convention."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import prod

import numpy as np

from gradlaw.engine.tensor import Tensor
from gradlaw.fast.arrays import Array
from gradlaw.laws.bounds import intervals, selection
from gradlaw.laws.bounds.closed_forms import enclosed
from gradlaw.laws.bounds.enclosure import Enclosure, choose, hull, nearest
from gradlaw.laws.bounds.kernels import Enclosing
from gradlaw.laws.judge.lifts import (
    enclosure_of,
    freed,
    lanes_of,
    largest_in_each_row,
    lifted,
    outside_range,
)
from gradlaw.laws.judge.winograd import winograd_allowance
from gradlaw.spec.conventions import PROGRAM
from gradlaw.spec.declaration import Composite, Op
from gradlaw.spec.formats import Format, float32, float64
from gradlaw.spec.ops import (
    Cast,
    Conv2d,
    CrossEntropy,
    Div,
    LogSoftmax,
    Minimum,
    Norm,
    Pow,
    Widened,
)
from gradlaw.spec.ops.elementwise import Arithmetic
from gradlaw.spec.profile import Profile
from gradlaw.spec.program import Rules, rule_for
from gradlaw.spec.shapes import Signature
from gradlaw.spec.traits import Averages, Contracts, Moves, Selects, Sums
from gradlaw.spec.values import Value

Operand = Enclosure | float


class ForwardModel:
    """One step's op, with the conventions that hold for it."""

    def __init__(self, op: Op, result: Signature, profile: Profile, *, rounds: bool = True) -> None:
        self.op, self.result, self.dtype, self.profile = op, result, result.dtype, profile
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
            saturates=self.profile.value("overflow", PROGRAM, self.dtype) == "saturates",
            narrow=self.convention("accumulator") == "narrow",
            zero_sum=self.convention("zero_sum"),
            ulps=self.profile.budgets,
        )

    def enclose(self, operands: Sequence[Operand]) -> Enclosure:
        self.literals = [None if isinstance(x, Enclosure) else x for x in operands]
        tensors = [x if isinstance(x, Enclosure) else self.literal(x) for x in operands]
        result = rule_for(self.op, _RULES)(self, *tensors)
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
        if literals:
            tensors = tuple(replace(x, dtype=self.literal_format()) for x in tensors)
        result = self.run(kernels, tensors)
        if isinstance(self.op, Div) and (reciprocal := self.reciprocal(tensors[1])):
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
        if self.convention("cast_rounding") == "twice":
            x = kernels.cast(x, float32)
        return self.run(kernels, [x])

    def maximum(self, *operands: Enclosure) -> Enclosure:
        kernels = self.kernels()
        lanes = kernels.flushed(enclosure_of(lanes_of(self.op, _on(kernels, operands))))
        if isinstance(self.op, Minimum):
            return selection.largest(lanes.negated(), self.convention("zero_tie")).negated()
        return selection.largest(lanes, self.convention("zero_tie"))

    def formula(self, *operands: Enclosure) -> Enclosure:
        kernels, is_mean = self.kernels(hidden=True), isinstance(self.op, Averages)
        wide = self.convention("accumulator") == "wide" and isinstance(self.op, Widened)
        held = [replace(x, dtype=self.dtype.accumulator if wide else self.dtype) for x in operands]
        held = [x.doubting(_where_formulas_part(self.op, x)) for x in held]
        if not is_mean:
            held = list(map(freed, held))
        elif not wide or self.convention("mean") == "termwise":
            # Each term may be divided before it is added.
            held = [intervals.inflated(freed(x), 2) for x in held]
        elif self.convention("mean") == "reciprocal":
            kernels.reciprocal = held[0].dtype
        result = self.composed(kernels, held)
        return kernels.flushed(replace(result, dtype=self.dtype))

    def composed(self, kernels: Enclosing, operands: Sequence[Enclosure]) -> Enclosure:
        op = self.op
        inner = LogSoftmax(axis=1) if isinstance(op, CrossEntropy) else op
        if not (closed := enclosed(inner, kernels.roundoff, operands[0])):
            return enclosure_of(unwidened(op)(*_on(kernels, operands)))
        return (
            enclosure_of(op.loss(lifted(closed, kernels)))
            if isinstance(op, CrossEntropy)
            else closed
        )

    def convolution(self, x: Enclosure, weight: Enclosure) -> Enclosure:
        if self.op.parameters["padding"]:  # a padded lane may be skipped, or multiplied as a zero
            weight = weight.doubting(weight.nan | weight.has_infinity)
        result = self.in_any_order(x, weight)
        if self.convention("convolution") == "direct":
            return result
        return winograd_allowance(result, x, weight, kept=0)


_RULES: Rules[Enclosure] = {
    Selects: ForwardModel.maximum,
    Conv2d: ForwardModel.convolution,
    Sums: ForwardModel.in_any_order,
    Contracts: ForwardModel.in_any_order,
    Moves: ForwardModel.as_specified,
    Composite: ForwardModel.formula,
    Arithmetic: ForwardModel.arithmetic,
    Pow: ForwardModel.power,
    Cast: ForwardModel.cast,
    Op: ForwardModel.as_specified,
}


def is_formula(op: Op) -> bool:
    """Whether a backend may compute it by another formula than the composition."""
    return rule_for(op, _RULES) is ForwardModel.formula


def unwidened(op: Op) -> Callable[..., Value]:
    """The op in whichever format its operands have."""
    return op.formula if isinstance(op, Widened) else op


def _where_formulas_part(op: Op, x: Enclosure) -> Array | bool:
    if isinstance(op, Norm):
        return outside_range(largest_in_each_row(x), x.dtype, infinite=True)
    return isinstance(op, LogSoftmax | CrossEntropy) and x.high == np.inf


def _on(kernels: Enclosing, operands: Sequence[Enclosure]) -> list[Tensor]:
    return [lifted(x, kernels) for x in operands]
