"""The kernels on enclosures. The spec's composites and rules run on them unchanged."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from operator import eq
from typing import Any

import numpy as np

from gradlaw.fast import decisions
from gradlaw.fast import sums as float_sums
from gradlaw.fast.arrays import Array
from gradlaw.fast.movement import Movement
from gradlaw.laws.bounds import (
    discrete,
    error_limits,
    functions,
    intervals,
    multipliers,
    selection,
    staircases,
)
from gradlaw.laws.bounds.enclosure import Enclosure, Terms, choose, hull, nearest, scale
from gradlaw.laws.bounds.products import enclose_product
from gradlaw.laws.bounds.ranking import Ranks
from gradlaw.laws.bounds.roundoff import ROUNDINGS_PER_FREE_OP, ULPS_INSIDE_A_FORMULA, Worst
from gradlaw.laws.bounds.sums import Adder, AddUp, adding_at, enclose_sum, terms_of, with_updates
from gradlaw.spec.declaration import Primitive
from gradlaw.spec.families import FUNCTIONS
from gradlaw.spec.formats import Format, float64, int64
from gradlaw.spec.kernels import Kernels
from gradlaw.spec.ops import Comparison, Staircase, Take, Where
from gradlaw.spec.ops.elementwise import Arithmetic
from gradlaw.spec.profile import ErrorLimits, Multiplier
from gradlaw.spec.rounding import Number
from gradlaw.spec.shapes import Shape
from gradlaw.spec.units import Unit
from gradlaw.spec.words import Words

_PRODUCTS_AT_ONCE = 2**20
# Fewer are enclosed one by one, which follows each rounding and each zero's sign.
_FEWEST_IN_CLOSED_FORM = 2**12
_MOVEMENT = Movement()


class Direct(Primitive):
    """A step of a model that is no op of the spec, and computes its own enclosure."""

    def enclose(self, *operands: Enclosure) -> Enclosure:
        raise NotImplementedError


@dataclass(eq=False)
class Enclosing(Kernels[Enclosure]):
    hidden: bool
    """Whether the backend shows no intermediate, and so may keep one unrounded."""
    flushes: bool = False
    flushes_always: bool = False
    saturating: Collection[Format] = ()
    narrow: bool = False
    zero_sum: str = "positive"
    zero_tie: str = "first"
    ranks: Ranks = field(default_factory=Ranks)
    saturates_integers: bool = True
    reciprocal: Format | None = None
    """If division multiplies by a reciprocal: the format in which that is rounded."""
    ulps: Mapping[tuple[str, Format], int] = field(default_factory=dict)
    error_limits: ErrorLimits = field(default_factory=dict)
    multiplier: Multiplier = field(default_factory=Multiplier)
    is_last_order: bool = False
    """Whether no gradient will be differentiated again."""
    name = "enclosures"

    @property
    def roundoff(self) -> Worst:
        return Worst(self.narrow, self.flushes, self.ulps, self.error_limits, self.multiplier)

    def load(self, words: Words) -> Enclosure:
        return Enclosure.of_words(words)

    def store(self, data: Enclosure) -> Words:
        raise AssertionError("an enclosure has no one set of words")

    def adopt(self, other: Kernels[Any], data: Any) -> Enclosure:
        return data if isinstance(data, Enclosure) else super().adopt(other, data)

    def constant(self, dtype: Format, number: Number) -> Enclosure:
        return Enclosure.point(dtype, float(number) if dtype.is_float else int(number))

    def run(self, op: Primitive, operands: Sequence[Enclosure]) -> Enclosure:
        if isinstance(op, Direct):
            return op.enclose(*operands)
        if hasattr(Movement, op.name):
            return moved(partial(getattr(_MOVEMENT, op.name), **op.parameters), *operands)
        if isinstance(op, Where | Take):  # a move flushes nothing
            return super().run(op, operands)
        if isinstance(op, Arithmetic) and not operands[0].dtype.is_float:
            return discrete.computed(discrete.UFUNCS[op.name], *operands)
        read = {id(x): self.flushed(x) for x in operands}  # so that a square is still seen as one
        operands = [read[id(x)] for x in operands]
        if op.name in FUNCTIONS:
            result = self.function(op, operands)
            return self.flushed(error_limits.widened(self.error_limits, op.name, operands, result))
        if isinstance(op, Comparison):
            return discrete.compared(type(op).relation, *operands)
        if isinstance(op, Staircase):
            return staircases.stepped(op.name, *operands)
        return super().run(op, operands)

    # Rounding

    def flushed(self, x: Enclosure) -> Enclosure:
        if not (self.flushes and x.dtype.is_float):
            return x
        smallest = scale(x.dtype).smallest_normal
        zeroed = x.monotone(lambda end: np.where(np.abs(end) < smallest, end * 0.0, end))
        if self.flushes_always:
            return zeroed
        touched = (zeroed.low != x.low) | (zeroed.high != x.high)
        return replace(hull(x, zeroed), terms=x.terms) if (touched & ~x.nan).any() else x

    def saturated(self, x: Enclosure) -> Enclosure:
        """Where the format has an infinity, that may stay."""
        if x.dtype not in self.saturating:
            return x
        return hull(x, clipped(x)) if x.dtype.has_infinity else clipped(x)

    def rounded(self, x: Enclosure) -> Enclosure:
        """What the backend may hold, given the exact result."""
        if x.dtype in self.saturating:
            x = replace(hull(x, clipped(x)), terms=x.terms) if self.hidden else self.saturated(x)
        if self.flushes:  # a result may count as tiny before it is rounded, or only after
            before, after = self.flushed(x), self.flushed(x.in_format())
            x = replace(hull(before, after), terms=x.terms)
        if x.free:
            return self.flushed(intervals.inflated(x, ROUNDINGS_PER_FREE_OP))
        if not self.hidden:
            return replace(x.in_format(), terms=None)
        if x.is_point and (nearest(x.low, x.dtype) == x.low).all() and x.dtype.has_infinity:
            return x
        stages = dict.fromkeys([x.dtype, x.dtype.accumulator])
        result = hull(x, *(replace(x, dtype=stage).in_format() for stage in stages))
        return replace(result, terms=x.terms)

    # Arithmetic

    def add(self, a: Enclosure, b: Enclosure) -> Enclosure:
        if not self.hidden:
            return self.rounded(intervals.add(a, b))
        # This may be one addition of a fan-out, which the backend may take in any order.
        adder = Adder(a.dtype, narrow=True, zero="first-term", flushes=self.flushes)
        total = enclose_sum(moved(lambda *parts: np.stack(parts), a, b), _along_first, adder)
        if a.terms or b.terms:
            return self.rounded(total)
        return self.rounded(replace(intervals.add(a, b), terms=total.terms))

    def sub(self, a: Enclosure, b: Enclosure) -> Enclosure:
        return self.rounded(intervals.sub(a, b))

    def mul(self, a: Enclosure, b: Enclosure) -> Enclosure:
        return self.rounded((intervals.unrounded_product if self.hidden else intervals.mul)(a, b))

    def div(self, a: Enclosure, b: Enclosure) -> Enclosure:
        if ("div", a.dtype) in self.error_limits:
            result = replace(self, error_limits={}).div(a, b)
            return self.rounded(error_limits.widened(self.error_limits, "div", [a, b], result))
        if self.reciprocal:
            inverse = intervals.div(Enclosure.point(self.reciprocal, 1.0), b)
            product = intervals.mul(a, self.flushed(inverse.in_format()))
            # A product with a wide reciprocal is rounded in that format first.
            in_two_steps = replace(product, dtype=self.reciprocal).in_format()
            is_wide = self.reciprocal is not product.dtype
            return self.rounded(hull(product, in_two_steps) if is_wide else product)
        result = intervals.div(a, b)
        if result.free:
            result = intervals.not_underflowed(result, ~a.has_zero & ~b.has_infinity)
        elif self.hidden and a.dtype is float64:
            # Rounding first to a wider format can move a quotient only if the divisor is long.
            result = intervals.nudged(result, (b.low > 1024) & (np.abs(result.low) > 0))
        return self.rounded(result)

    def fma(self, a: Enclosure, b: Enclosure, c: Enclosure) -> Enclosure:
        return self.rounded(intervals.fma(a, b, c))

    def neg(self, x: Enclosure) -> Enclosure:
        return x.negated()

    def abs(self, x: Enclosure) -> Enclosure:
        return intervals.absolute(x)

    def cast(self, x: Enclosure, dtype: Format) -> Enclosure:
        if not dtype.is_float:
            return discrete.to_kind(x, dtype, saturates=self.saturates_integers)
        if not x.dtype.is_float:
            x = hull(*(discrete.to_format(x, held) for held in [dtype] + [float64] * self.hidden))
        return self.rounded(replace(x, dtype=dtype, terms=None))

    def stored(self, x: Enclosure, dtype: Format, ahead: int, back: int) -> Enclosure:
        if not ahead:
            return x
        held = intervals.inflated(replace(x, dtype=dtype, terms=None), ahead)
        return replace(self.flushed(held), dtype=x.dtype)

    def remainder(self, a: Enclosure, b: Enclosure) -> Enclosure:
        return self.rounded(staircases.remainder(a, b, flushes=self.flushes))

    def function(self, op: Primitive, operands: list[Enclosure]) -> Enclosure:
        budget = self.ulps.get((op.name, operands[0].dtype), 0)
        if self.hidden:
            return functions.around(op.name, operands, max(budget, ULPS_INSIDE_A_FORMULA))
        words = functions.within_ulps(op, operands, budget)
        if words:
            return words
        # An operand is not one word: it may be flushed, or wider than the format.
        ranged = functions.around(op.name, operands, budget)
        at_low = [Enclosure.point(x.dtype, nearest(x.low, x.dtype)) for x in operands]
        words = functions.within_ulps(op, at_low, budget)
        assert words is not None
        blurred = np.logical_or.reduce(
            [x.spans | x.nan | (x.low != y.low) for x, y in zip(operands, at_low, strict=True)]
        )
        return replace(choose(blurred, ranged, words), doubt=ranged.doubt & blurred, free=False)

    # Selection

    def select(
        self, a: Enclosure, b: Enclosure, then: Enclosure, otherwise: Enclosure
    ) -> Enclosure:
        surely, unsure = intervals.beats(a, b)
        result = choose(surely, then, otherwise)
        return choose(unsure, hull(then, otherwise), result) if unsure.any() else result

    def max_along(self, x: Enclosure, axis: int) -> Enclosure:
        return selection.largest(_as_lanes(x, axis), self.zero_tie)

    def min_along(self, x: Enclosure, axis: int) -> Enclosure:
        return self.max_along(x.negated(), axis).negated()

    def winners(self, x: Enclosure, axis: int) -> Enclosure:
        winner = moved(partial(np.expand_dims, axis=axis), self.argmax_along(x, axis))
        places: Array = np.indices(x.low.shape, sparse=True)[axis]
        return self.cast(discrete.compared(eq, winner, Enclosure.point(int64, places)), x.dtype)

    def maximum(self, a: Enclosure, b: Enclosure) -> Enclosure:
        if (a.has_zero & b.has_zero).any():
            return self.max_along(moved(lambda *parts: np.stack(parts, -1), a, b), -1)
        return intervals.at_corners(np.maximum, a, b)

    def minimum(self, a: Enclosure, b: Enclosure) -> Enclosure:
        return self.maximum(a.negated(), b.negated()).negated()

    # Masks and indices

    def where(self, mask: Enclosure, a: Enclosure, b: Enclosure) -> Enclosure:
        result = moved(lambda x, y: np.asarray(np.where(mask.low > 0, x, y)), a, b)
        if not mask.is_point:
            result = choose(mask.spans, hull(a, b), result)
        return result.doubting(mask.doubt)

    def argmax_along(self, x: Enclosure, axis: int) -> Enclosure:
        return self.ranks.winner(_as_lanes(x, axis), least=False)

    def argmin_along(self, x: Enclosure, axis: int) -> Enclosure:
        return self.ranks.winner(_as_lanes(x, axis), least=True)

    def argsort(self, x: Enclosure, axis: int) -> Enclosure:
        return moved(lambda a: np.moveaxis(a, -1, axis), self.ranks.order(_as_lanes(x, axis)))

    def offsets(self, indices: Enclosure, axis: int, shape: Shape, from_end: bool) -> Enclosure:
        along, unsure = discrete.positions(indices, shape[axis])
        places = decisions.offsets(along, axis, shape, from_end) if shape[axis] else along
        return Enclosure.point(int64, places).doubting(unsure)

    def last_writers(self, indices: Enclosure, extent: int) -> Enclosure:
        along, unsure = discrete.positions(indices, extent)
        sources = decisions.last_writers(along, extent) if extent else np.zeros(0)
        return Enclosure.point(int64, sources).doubting(unsure.any())

    def take(self, x: Enclosure, indices: Enclosure, axis: int) -> Enclosure:
        along, unsure = discrete.positions(indices, x.low.shape[axis])
        result = moved(partial(_MOVEMENT.gather, axis=axis, indices=along), x)
        unsure = unsure.reshape(unsure.shape + (1,) * (x.low.ndim - axis - 1))
        return result.anything(unsure).doubting(unsure)

    # Sums

    def adder(self, dtype: Format, unit: Unit | None = None) -> Adder:
        return Adder(dtype, self.narrow, self.zero_sum, self.flushes, unit)

    def summed(self, x: Enclosure, add_up: AddUp) -> Enclosure:
        return self.rounded(enclose_sum(x, add_up, self.adder(x.dtype)))

    def reduce_to(self, x: Enclosure, shape: Shape) -> Enclosure:
        return self.summed(x, partial(float_sums.down_to, shape=shape))

    def sum_along(self, x: Enclosure, axis: int) -> Enclosure:
        return self.summed(x, partial(float_sums.along, axis=axis))

    def scatter(self, x: Enclosure, indices: Any, **parameters: Any) -> Enclosure:
        return self.summed(x, partial(float_sums.scatter, indices=np.array(indices), **parameters))

    def add_at(self, x: Enclosure, indices: Enclosure, updates: Enclosure, axis: int) -> Enclosure:
        along, unsure = discrete.positions(indices, x.low.shape[axis])
        terms = moved(partial(with_updates, axis=axis, count=along.size), x, updates)
        zero = "first-term" if self.zero_sum == "positive" else self.zero_sum  # it starts from x
        adding = replace(self, zero_sum=zero)
        result = adding.summed(terms, adding_at(along, axis, x.low.shape[axis]))
        return result.anything(unsure.any()).doubting(unsure.any())

    def cumsum(self, x: Enclosure, axis: int) -> Enclosure:
        return self.summed(x, partial(float_sums.running, axis=axis))

    def fold(self, x: Enclosure, **parameters: Any) -> Enclosure:
        return self.summed(x, partial(float_sums.fold, **parameters))

    def matmul(self, a: Enclosure, b: Enclosure) -> Enclosure:
        a, b = (multipliers.as_read(x, self.multiplier) for x in (a, b))
        result = self._in_any_order(a, b, self.adder(a.dtype, self.multiplier.unit))
        if (loss := multipliers.lost_to_subnormals(a, b, self.multiplier)) is not None:
            result = replace(result, low=result.low - loss, high=result.high + loss).either_zero()
        return self.rounded(result)

    mix = matmul

    def _in_any_order(self, a: Enclosure, b: Enclosure, adder: Adder) -> Enclosure:
        is_large = a.low.size * b.low.shape[-1] >= _FEWEST_IN_CLOSED_FORM
        if is_large and (closed := enclose_product(a, b, adder)):
            return closed
        rows = a.low.shape[-2]
        height = max(1, _PRODUCTS_AT_ONCE // max(b.low.size, 1))
        blocks = [
            self._term_by_term(moved(lambda x, top=top: x[..., top : top + height, :], a), b, adder)
            for top in range(0, max(rows, 1), height)
        ]
        return moved(lambda *parts: np.concatenate(parts, -2), *blocks)

    def _term_by_term(self, a: Enclosure, b: Enclosure, adder: Adder) -> Enclosure:
        held = a.dtype if self.narrow else a.dtype.accumulator
        left = replace(moved(lambda x: x[..., :, :, None], a), dtype=held)
        right = replace(moved(lambda x: x[..., None, :, :], b), dtype=held)
        products = replace(self, hidden=True).mul(left, right)
        return enclose_sum(products, lambda x: np.asarray(x.sum(-2) + 0.0), adder)


def clipped(x: Enclosure) -> Enclosure:
    largest = scale(x.dtype).largest
    return x.monotone(lambda end: np.clip(end, -largest, largest))


def _as_lanes(x: Enclosure, axis: int) -> Enclosure:
    return moved(lambda a: np.moveaxis(a, axis, -1), x)


def _along_first(x: Array) -> Array:
    return np.asarray(x[0] + x[1] + 0.0)


def moved(move: Callable[..., Array], *operands: Enclosure) -> Enclosure:
    """Applies one rearrangement to every field."""

    def each(fields: Any) -> Array:
        return move(*map(np.asarray, fields))

    low = each(x.low for x in operands)
    high = low if all(x.is_point for x in operands) else each(x.high for x in operands)
    terms = None
    if any(x.terms for x in operands):
        mass, number, units, adds, by = zip(*map(terms_of, operands), strict=True)
        terms = Terms(each(mass), each(number), min(units), max(adds), next(filter(None, by), None))
    nan, doubt = each(x.nan for x in operands), each(x.doubt for x in operands)
    return Enclosure(operands[0].dtype, low, high, nan, doubt, any(x.free for x in operands), terms)
