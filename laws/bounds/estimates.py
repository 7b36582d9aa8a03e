"""The kernels on estimates: each value in float64, with how far a backend may be from it."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial, reduce
from math import expm1, isfinite, prod
from typing import Any, NamedTuple

import numpy as np

from gradlaw.fast import decisions
from gradlaw.fast import sums as float_sums
from gradlaw.fast.arrays import Array, converted
from gradlaw.fast.movement import MOVES, Movement
from gradlaw.laws.bounds import discrete, error_limits, intervals, multipliers, staircases
from gradlaw.laws.bounds.blas import product
from gradlaw.laws.bounds.enclosure import Enclosure, nearest, numbers_of
from gradlaw.laws.bounds.roundoff import Error, Typical, Worst
from gradlaw.laws.bounds.sums import AddUp, adding_at, with_updates
from gradlaw.spec.declaration import Primitive
from gradlaw.spec.families import FUNCTIONS, curve_of
from gradlaw.spec.formats import Format, boolean, float32, int64
from gradlaw.spec.kernels import Kernels
from gradlaw.spec.ops import Comparison, Staircase
from gradlaw.spec.ops.elementwise import Arithmetic, Curve
from gradlaw.spec.program import Step
from gradlaw.spec.rounding import Number
from gradlaw.spec.shapes import Shape, with_rank
from gradlaw.spec.words import Words

_NONE = np.zeros(())


class Estimate(NamedTuple):
    """Where nothing is known, the value or the error is not finite."""

    dtype: Format
    value: Array
    error: Array = _NONE
    """It broadcasts to the value."""

    @property
    def errors(self) -> Array:
        return np.broadcast_to(self.error, self.value.shape)

    @property
    def is_exact(self) -> bool:
        return self.error is _NONE

    @staticmethod
    def of(x: Enclosure) -> "Estimate":
        if x.is_point:
            return Estimate(x.dtype, np.asarray(x.low))
        middle = x.low / 2 + x.high / 2
        return Estimate(x.dtype, middle, np.maximum(x.high - middle, middle - x.low))

    def moved(self, move: Callable[[Array], Array]) -> "Estimate":
        return Estimate(self.dtype, move(self.value), _NONE if self.is_exact else move(self.errors))


class Estimating(Kernels[Estimate]):
    """Every op is taken as rounded in its own format, and each sum as taken in any order."""

    name = "estimates"

    def __init__(self, roundoff: Worst) -> None:
        self.roundoff, self.join = roundoff, roundoff.join
        self.constant_bias = 0.0
        """The most that a rounded count has scaled a result by."""
        self.device_bias = 0.0
        """The gain that error limits and a matrix unit's truncation may leave."""
        self._loss_as_c = 0.0
        """The share that an addend may lose, if it starts the longest product so far."""
        self.functions: set[str] = set()
        """Those that have been called."""

    def begin(self, step: Step) -> None:
        """Tells of the step of a program whose ops come next."""

    def load(self, words: Words) -> Estimate:
        return Estimate(words.dtype, numbers_of(words))

    def store(self, data: Estimate) -> Words:
        raise AssertionError("an estimate has no words")

    def constant(self, dtype: Format, number: Number) -> Estimate:
        if not dtype.is_float or not isfinite(number):
            return Estimate(dtype, np.asarray(number, np.float64 if dtype.is_float else np.int64))
        value, bias = np.asarray(float(number)), bias_of(float(number), dtype)
        self.constant_bias = max(self.constant_bias, bias)
        return Estimate(dtype, value, self.roundoff.of_constant(bias) * np.abs(value))

    def run(self, op: Primitive, operands: Sequence[Estimate]) -> Estimate:
        if op.name in FUNCTIONS:
            return self.function(op.name, *operands)
        if isinstance(op, Comparison):
            holds = type(op).relation(*(x.value for x in operands))
            return Estimate(boolean, np.asarray(holds, np.int64))
        if isinstance(op, Staircase):
            return self.stepped(op.name, *operands)
        if isinstance(op, Arithmetic) and not operands[0].dtype.is_float:
            points = (Enclosure.point(x.dtype, x.value) for x in operands)
            return Estimate.of(discrete.computed(discrete.UFUNCS[op.name], *points))
        if not hasattr(Movement, op.name):
            return super().run(op, operands)
        move = partial(getattr(MOVES, op.name), **op.parameters)
        error = _NONE if all(x.is_exact for x in operands) else move(*(x.errors for x in operands))
        return Estimate(operands[0].dtype, move(*(x.value for x in operands)), error)

    def rounded(self, dtype: Format, value: Array, *carried: Error, share: float = 0) -> Estimate:
        """`carried` are the errors that the operands bring, and `share` the op's own."""
        magnitude, share = np.abs(value), expm1(share or self.roundoff.each(dtype))
        error = self.join(share * magnitude, *carried) * (1 + share) + self.roundoff.floor(dtype)
        ceiling = self.roundoff.ceiling(dtype)
        if not magnitude.max(initial=0) + error.max(initial=0) < ceiling:
            error = np.where(magnitude + error < ceiling, error, np.inf)
        return Estimate(dtype, np.asarray(value), np.asarray(error))

    # Arithmetic

    def add(self, a: Estimate, b: Estimate) -> Estimate:
        carried = [x.error for x in _inexact(a, b)]
        carried += [self._loss_as_c * (abs(a.value) + abs(b.value))] if self._loss_as_c else []
        return self.rounded(a.dtype, a.value + b.value, *carried)

    def sub(self, a: Estimate, b: Estimate) -> Estimate:
        return self.add(a, self.neg(b))

    def neg(self, x: Estimate) -> Estimate:
        return x._replace(value=-x.value)

    def abs(self, x: Estimate) -> Estimate:
        return x._replace(value=np.abs(x.value))

    def mul(self, a: Estimate, b: Estimate) -> Estimate:
        carried = [] if a.is_exact else [a.error * (np.abs(b.value) + b.error)]
        carried += [] if b.is_exact else [b.error * np.abs(a.value)]
        return self.rounded(a.dtype, a.value * b.value, *carried)

    def div(self, a: Estimate, b: Estimate) -> Estimate:
        value, least = a.value / b.value, np.maximum(np.abs(b.value) - b.error, 0)
        carried = self.join(a.error, b.error * np.abs(value)) / least
        return self.rounded(a.dtype, value, carried, *self.stated("div", a.dtype, a.value, b.value))

    def fma(self, a: Estimate, b: Estimate, c: Estimate) -> Estimate:
        return self.add(self.mul(a, b), c)

    def cast(self, x: Estimate, dtype: Format) -> Estimate:
        if not dtype.is_float:
            whole = converted(np.atleast_1d(x.value), dtype).astype(np.int64)
            return Estimate(dtype, whole.reshape(x.value.shape))
        return self.rounded(dtype, x.value.astype(np.float64, copy=False), x.error)

    def stored(self, x: Estimate, dtype: Format, ahead: int, back: int) -> Estimate:
        if not ahead:
            return x
        share = self.roundoff.stores(ahead, dtype)
        return self.rounded(dtype, x.value, x.error, share=share)._replace(dtype=x.dtype)

    def stepped(self, name: str, x: Estimate) -> Estimate:
        """Nothing is known where the error reaches over a step."""
        at = staircases.UFUNCS[name]
        if x.is_exact:
            return Estimate(x.dtype, np.asarray(at(x.value)))
        is_flat = at(x.value - x.error) == at(x.value + x.error)
        return Estimate(x.dtype, np.asarray(at(x.value)), np.where(is_flat, 0, np.inf))

    def remainder(self, a: Estimate, b: Estimate) -> Estimate:
        unknown = np.where((a.error > 0) | (b.error > 0), np.inf, 0)
        return self.rounded(a.dtype, np.remainder(a.value, b.value), unknown)

    def function(self, name: str, *operands: Estimate) -> Estimate:
        def at(*values: Array) -> Array:
            return intervals.function(name, *(Enclosure.point(dtype, x) for x in values)).low

        dtype, values, carried = operands[0].dtype, [x.value for x in operands], []
        value = at(*values)
        for position, x in enumerate(operands):
            if not x.is_exact:
                before, after = values[:position], values[position + 1 :]
                low = x.value - x.error
                if name == "sqrt":  # underflow takes nothing below zero
                    is_underflow = (x.value >= 0) & (x.error < 64 * self.roundoff.floor(dtype))
                    low = np.where(is_underflow, np.maximum(low, 0), low)
                ends = (at(*before, end, *after) for end in (x.value + x.error, low))
                carried.append(np.maximum(*(np.abs(end - value) for end in ends)))
                if Curve.PERIODIC in curve_of(name):  # ends a period apart would hide the swing
                    carried[-1] = np.where(x.error > 1, 2, carried[-1])
        carried += self.stated(name, dtype, *values)
        return self.rounded(dtype, value, *carried, share=self.share_of(name, dtype))

    def stated(self, function: str, dtype: Format, *operands: Array) -> list[Array]:
        """The error that the profile's limits allow, if it has any for this function."""
        if (function, dtype) not in (limits := self.roundoff.error_limits):
            return []
        reach = error_limits.reach_of(limits, function, dtype, *operands)
        if (shares := reach.share[np.isfinite(reach.share)]).size:
            self.device_bias += float(np.median(shares))
        return [np.where(reach.is_stated, reach.radius, np.inf)]

    def share_of(self, function: str, dtype: Format) -> float:
        self.functions.add(function)
        return self.roundoff.function(function, dtype)

    # Selection

    def select(self, a: Estimate, b: Estimate, then: Estimate, otherwise: Estimate) -> Estimate:
        beats = b.value > a.value
        error = np.where(beats, then.error, otherwise.error)
        return Estimate(then.dtype, np.where(beats, then.value, otherwise.value), error)

    def maximum(self, a: Estimate, b: Estimate) -> Estimate:
        """The loser counts as far as its error reaches past the winner."""
        top = np.maximum(a.value, b.value)
        reaches = [np.fmax(x.error - np.fmax(top - x.value, 0), 0) for x in _inexact(a, b)]
        return Estimate(a.dtype, top, reduce(np.maximum, reaches) if reaches else _NONE)

    def minimum(self, a: Estimate, b: Estimate) -> Estimate:
        return self.neg(self.maximum(self.neg(a), self.neg(b)))

    def max_along(self, x: Estimate, axis: int) -> Estimate:
        return x.moved(lambda each: np.asarray(each.max(axis)))

    def min_along(self, x: Estimate, axis: int) -> Estimate:
        return self.neg(self.max_along(self.neg(x), axis))

    def winners(self, x: Estimate, axis: int) -> Estimate:
        won = np.zeros(x.value.shape)
        np.put_along_axis(won, x.value.argmax(axis, keepdims=True), 1, axis)
        return Estimate(x.dtype, won)

    # Masks and indices are those of the exact values.

    def where(self, mask: Estimate, a: Estimate, b: Estimate) -> Estimate:
        is_true = mask.value > 0
        error = np.where(is_true, a.error, b.error) if _inexact(a, b) else _NONE
        return Estimate(a.dtype, np.where(is_true, a.value, b.value), error)

    def argmax_along(self, x: Estimate, axis: int) -> Estimate:
        return Estimate(int64, np.asarray(x.value.argmax(axis)))

    def argmin_along(self, x: Estimate, axis: int) -> Estimate:
        return Estimate(int64, np.asarray(x.value.argmin(axis)))

    def argsort(self, x: Estimate, axis: int) -> Estimate:
        return Estimate(int64, x.value.argsort(axis, kind="stable"))

    def offsets(self, indices: Estimate, axis: int, shape: Shape, from_end: bool) -> Estimate:
        return Estimate(int64, decisions.offsets(indices.value, axis, shape, from_end))

    def last_writers(self, indices: Estimate, extent: int) -> Estimate:
        return Estimate(int64, decisions.last_writers(indices.value, extent))

    def take(self, x: Estimate, indices: Estimate, axis: int) -> Estimate:
        along = indices.value % max(x.value.shape[axis], 1)
        return x.moved(partial(MOVES.gather, axis=axis, indices=along))

    # Sums

    def summed(self, x: Estimate, add_up: AddUp, count: Array | int) -> Estimate:
        """The terms' own errors are added in full, because they may have one source."""
        total, mass = np.asarray(add_up(x.value)), add_up(np.abs(x.value))
        carried = [] if x.is_exact else [add_up(x.errors)]
        own = self.roundoff.of_sum(count, mass + sum(carried), total, x.dtype)
        own = own + self.roundoff.absorbed(x.value, mass, x.dtype, add_up)
        held = x.dtype if self.roundoff.narrow else x.dtype.accumulator
        own = np.where(mass < self.roundoff.ceiling(held) / 2, own, np.inf)
        return self.rounded(x.dtype, total, own, *carried)

    def along(self, x: Estimate, *axes: int) -> Estimate:
        """The sum, with its axes kept."""
        count = prod(x.value.shape[axis] for axis in axes)
        return self.summed(x, lambda terms: terms.sum(axes, keepdims=True), count)

    def sum_along(self, x: Estimate, axis: int) -> Estimate:
        return self.along(x, axis).moved(lambda each: each.squeeze(axis))

    def reduce_to(self, x: Estimate, shape: Shape) -> Estimate:
        pairs = enumerate(zip(x.value.shape, with_rank(shape, x.value.ndim), strict=True))
        summed = self.along(x, *(axis for axis, (own, kept) in pairs if own != kept))
        return summed.moved(lambda each: each.reshape(shape))

    def scatter(self, x: Estimate, indices: Any, **parameters: Any) -> Estimate:
        add_up: AddUp = partial(float_sums.scatter, indices=np.array(indices), **parameters)
        return self.summed(x, add_up, add_up(np.ones(x.value.shape)))

    def add_at(self, x: Estimate, indices: Estimate, updates: Estimate, axis: int) -> Estimate:
        extent = x.value.shape[axis]
        joined = partial(with_updates, axis=axis, count=indices.value.size)
        error = joined(x.errors, updates.errors) if _inexact(x, updates) else _NONE
        terms = Estimate(x.dtype, joined(x.value, updates.value), error)
        add_up = adding_at(indices.value % max(extent, 1), axis, extent)
        return self.summed(terms, add_up, add_up(np.ones(terms.value.shape)))

    def cumsum(self, x: Estimate, axis: int) -> Estimate:
        add_up: AddUp = partial(np.cumsum, axis=axis)
        return self.summed(x, add_up, add_up(np.ones(x.value.shape)))

    def fold(self, x: Estimate, **parameters: Any) -> Estimate:
        return self.summed(x, partial(float_sums.fold, **parameters), parameters["size"])

    def mix(self, a: Estimate, b: Estimate) -> Estimate:
        return self.matmul(a, b, are_independent=isinstance(self.roundoff, Typical))

    def matmul(self, a: Estimate, b: Estimate, *, are_independent: bool = False) -> Estimate:
        if are_independent:
            total, mass, _ = product_sums(Estimate(a.dtype, a.value), Estimate(b.dtype, b.value))
            carried: Error = _independent(a, b)
        else:
            total, mass, carried = product_sums(a, b)
        own = self.roundoff.of_sum(a.value.shape[-1] + 1, mass, total, a.dtype)
        held = a.dtype if self.roundoff.narrow else a.dtype.accumulator
        own = np.where(mass < self.roundoff.ceiling(held), own, np.inf)
        lost = a.value.shape[-1] * self.roundoff.floor(a.dtype.accumulator)
        return self.rounded(a.dtype, total, own + lost, carried, *self._by_a_device(a, b, mass))

    def _by_a_device(self, a: Estimate, b: Estimate, mass: Array) -> Iterator[Array]:
        multiplier, count = self.roundoff.multiplier, a.value.shape[-1] + 1
        is_typical = isinstance(self.roundoff, Typical)
        if multiplier.tf32 != "unused" and a.dtype is float32:
            left, right = (
                x._replace(error=multipliers.dropped(x.value, x.error, multiplier)) for x in (a, b)
            )
            yield (
                _independent(left, right)
                if is_typical
                else np.asarray(product_sums(left, right)[2])
            )
        if unit := multiplier.unit:
            # Truncation errs to one side, so errors add up. On average each is half the worst.
            each = multipliers.loss_per_term(unit, unit.length if is_typical else 1)
            share = count * each / (1 + is_typical)
            self.device_bias += share
            self._loss_as_c = max(self._loss_as_c, share)
            yield share * mass + 3 * count * multipliers.least_step(unit)
            first, second = (Enclosure.point(x.dtype, x.value) for x in (a, b))
            if (loss := multipliers.lost_to_subnormals(first, second, multiplier)) is not None:
                yield loss


@lru_cache(maxsize=256)
def bias_of(number: float, dtype: Format) -> float:
    """A constant may be rounded, and a divisor may give way to its rounded reciprocal."""
    value = np.asarray(number)
    held = nearest(value, dtype)
    inverses = (nearest(1 / x, dtype) * value for x in (value, held))
    return float(max(abs(x - 1) for x in (held / value, *inverses))) if number else 0.0


def _inexact(*operands: Estimate) -> list[Estimate]:
    return [x for x in operands if not x.is_exact]


def _independent(a: Estimate, b: Estimate) -> Array:
    swapped = _spread(b.moved(lambda x: x.mT), a.value.mT).mT
    return np.asarray(np.hypot(_spread(a, b.value), swapped))


def _spread(a: Estimate, b: Array) -> Array:
    """The typical error of a @ b, if a's errors are independent but for a shift and a factor."""
    if a.is_exact:
        return np.zeros((1, 1))
    # Scaled, since the squares of float64's errors may underflow.
    left, right = (np.max(np.abs(x), initial=1e-300, where=np.isfinite(x)) for x in (a.error, b))
    apart = np.sqrt(product(np.square(a.errors / left), np.square(b / right))) * left * right
    shared = (product(errors, b) for errors in (a.errors, np.copysign(a.errors, a.value)))
    return np.asarray(reduce(np.hypot, shared, apart))


def product_sums(a: Estimate, b: Estimate) -> tuple[Array, Array, Error]:
    """The matrix product, the most that Σ|a||b| can be, and what the operands' errors do to it."""
    left, right = np.abs(a.value), np.abs(b.value)
    carried: Error = 0.0 if a.is_exact else product(a.errors, right + b.error)
    carried = carried if b.is_exact else carried + product(left, b.errors)
    return product(a.value, b.value), product(left, right) + carried, carried
