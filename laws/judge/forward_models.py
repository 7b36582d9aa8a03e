"""What one forward step may give under a profile: the executable model of each convention."""

from dataclasses import replace
from math import prod

import numpy as np

from gradlaw.engine.tensor import Tensor
from gradlaw.laws.bounds import intervals, selection
from gradlaw.laws.bounds.enclosure import Enclosure, choose, hull, nearest
from gradlaw.laws.bounds.kernels import Enclosing
from gradlaw.laws.judge.lifts import enclosure_of, freed, lanes_of, lifted, outside_range
from gradlaw.laws.judge.winograd import winograd_allowance
from gradlaw.spec.conventions import PROGRAM
from gradlaw.spec.declaration import Op
from gradlaw.spec.families import ARITHMETIC, FUSED, MAXIMA, MEANS, NORMS, PRODUCTS, SUMS
from gradlaw.spec.formats import Format, float32, float64
from gradlaw.spec.ops.images import Conv2d
from gradlaw.spec.ops.means import Widened
from gradlaw.spec.profile import Profile
from gradlaw.spec.shapes import Signature

Operand = Enclosure | float


class ForwardModel:
    """One step's op, with the conventions that hold for it."""

    def __init__(self, op: Op, result: Signature, profile: Profile, *, rounds: bool = True) -> None:
        self.op, self.result, self.dtype, self.profile = op, result, result.dtype, profile
        self.rounds = rounds
        """False for the value that a later step may read in place of the rounded one."""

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

    def enclose(self, operands: list[Operand]) -> Enclosure:
        name = self.op.name
        tensors = [x if isinstance(x, Enclosure) else self.literal(x) for x in operands]
        if name in MAXIMA:
            result = self.maximum(tensors)
        elif isinstance(self.op, Widened):
            result = self.widened(self.op, tensors[0])
        elif isinstance(self.op, Conv2d):
            result = self.convolution(self.op, *tensors)
        elif name in ARITHMETIC:
            result = self.arithmetic(operands, tensors)
        elif name == "pow":
            result = self.power(*tensors)
        elif name == "cast":
            result = self.cast(tensors[0])
        else:
            result = self.run(self.kernels(hidden=name in (*SUMS, *PRODUCTS)), tensors)
        open_mean = name in MEANS and self.convention("zero_sum") == "unspecified"
        signless = isinstance(self.op, Widened) and (result.free or open_mean)
        result = self.kernels().saturated(replace(result, dtype=self.dtype, free=False, terms=None))
        words = result.in_format().either_zero() if signless else result.in_format()
        return words if self.rounds else hull(result, words)

    def run(self, kernels: Enclosing, operands: list[Enclosure]) -> Enclosure:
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

    def arithmetic(self, operands: list[Operand], tensors: list[Enclosure]) -> Enclosure:
        literals = [x for x in operands if not isinstance(x, Enclosure)]
        kernels = self.kernels()
        # A compiler may drop an op with a literal, such as x * 1, and its flush with it.
        kernels.flushes_always = kernels.flushes and self.rounds and not literals
        if literals:
            tensors = [replace(x, dtype=self.literal_format()) for x in tensors]
        result = self.run(kernels, tensors)
        if self.op.name == "div" and (reciprocal := self.reciprocal(operands)):
            by_reciprocal = self.run(replace(kernels, reciprocal=reciprocal), tensors)
            # With one element to divide, a reciprocal saves nothing, and compilers leave it out.
            saves_nothing = prod(self.result.shape) == 1 or not self.rounds
            result = hull(result, by_reciprocal) if saves_nothing else by_reciprocal
        folded = self.convention("zero_literal") == "unspecified"
        if folded and any(nearest(np.asarray(x), self.dtype) == 0 for x in literals):
            return result.either_zero()
        return result

    def reciprocal(self, operands: list[Operand]) -> Format | None:
        dividend, divisor = operands
        if not isinstance(dividend, Enclosure):
            name = "literal_dividend"
        elif not isinstance(divisor, Enclosure):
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

    def maximum(self, operands: list[Enclosure]) -> Enclosure:
        kernels = self.kernels()
        lanes = kernels.flushed(enclosure_of(lanes_of(self.op, _on(kernels, operands))))
        if self.op.name == "minimum":
            return selection.largest(lanes.negated(), self.convention("zero_tie")).negated()
        return selection.largest(lanes, self.convention("zero_tie"))

    def widened(self, op: Widened, x: Enclosure) -> Enclosure:
        kernels = self.kernels(hidden=True)
        wide = self.convention("accumulator") == "wide"
        x = replace(x, dtype=self.dtype.accumulator if wide else self.dtype)
        if op.name in NORMS:
            x = x.doubting(outside_range(x, x.dtype, infinite=True))
        if op.name in ("log_softmax", "cross_entropy"):  # the usual formulas part ways at +inf
            x = x.doubting(x.high == np.inf)
        if op.name in FUSED or not wide or self.convention("mean") == "termwise":
            x = freed(x)
        if op.name not in FUSED and x.free:
            x = intervals.inflated(x, 2)  # each term may be divided before it is added
        elif self.convention("mean") == "reciprocal":
            kernels.reciprocal = x.dtype
        result = enclosure_of(op.formula(lifted(x, kernels)))
        result = kernels.flushed(replace(result, dtype=self.dtype))
        return result

    def convolution(self, op: Conv2d, x: Enclosure, weight: Enclosure) -> Enclosure:
        if op.padding:  # a padded lane may be skipped, or multiplied as a zero
            weight = weight.doubting(weight.nan | weight.has_infinity)
        result = self.run(self.kernels(hidden=True), [x, weight])
        if self.convention("convolution") == "direct":
            return result
        return winograd_allowance(result, x, weight)


def _on(kernels: Enclosing, operands: list[Enclosure]) -> list[Tensor]:
    return [lifted(x, kernels) for x in operands]
