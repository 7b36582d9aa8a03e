"""Estimates whose errors reach through decisions (spec/bounds.md).

A mask or an index that may be another lies within its error, and its value may then be a half.
Whatever it chooses may be any of the choices.
"""

from collections.abc import Callable, Sequence
from functools import partial
from math import prod

import numpy as np

from gradlaw.fast import sums as float_sums
from gradlaw.fast.arrays import Array
from gradlaw.laws.bounds import discrete, intervals, staircases
from gradlaw.laws.bounds.closed_forms import InClosedForm
from gradlaw.laws.bounds.enclosure import Enclosure
from gradlaw.laws.bounds.estimates import Estimate
from gradlaw.laws.bounds.roundoff import Typical, Worst
from gradlaw.spec import ops
from gradlaw.spec.declaration import Composite, Primitive
from gradlaw.spec.formats import Format, boolean, int64
from gradlaw.spec.kernels import Fused
from gradlaw.spec.ops.elementwise import Arithmetic
from gradlaw.spec.shapes import Shape, replace_axis

# How many typical errors may turn a comparison. Each is over twice a standard deviation.
_TYPICAL_REACH = 4
_SHARES = {"first": 0.0, "last": 1.0, "split": 0.5}


def is_uniform(x: Array) -> bool:
    return bool(x.size and (not any(x.strides) or x.min() == x.max()))


def _doubting(x: Estimate, where: Array | np.bool) -> Estimate:
    if not where.any():
        return x
    return x._replace(error=np.where(where, 1 if x.dtype is boolean else np.inf, x.error))


def _between(dtype: Format, low: Array, high: Array) -> Estimate:
    if not dtype.is_float and (low == high).all():
        return Estimate(dtype, np.asarray(low, np.int64))
    is_known = np.isfinite(high - low)
    middle, radius = np.where(is_known, low / 2 + high / 2, 0), high / 2 - low / 2
    return Estimate(dtype, middle, np.where(is_known, radius, np.inf))


def _whole_ends(x: Estimate) -> Enclosure:
    low, high = np.ceil(x.value - x.errors), np.floor(x.value + x.errors)
    if x.dtype is boolean:
        low, high = low.clip(0, 1), high.clip(0, 1)
    nowhere = np.zeros(x.value.shape, bool)
    return Enclosure(x.dtype, np.asarray(low), np.asarray(high), nowhere, nowhere)


def _places(indices: Estimate, extent: int) -> tuple[Array, Array]:
    """The first and the last that each index may name, counted from the front."""
    low, high = (np.asarray(end).clip(-extent, extent - 1) for end in _whole_ends(indices).ends)
    is_any = ~((low >= 0) | (high < 0))
    ends = np.where(is_any, 0, low % extent), np.where(is_any, extent - 1, high % extent)
    return ends[0].astype(np.int64), ends[1].astype(np.int64)


def _spread(x: Array, low: Array, high: Array, axis: int, extent: int) -> Array:
    """Each slice of x, added to all the places from its `low` to its `high`."""
    up, down = (float_sums.scatter(x, axis, at.ravel(), extent + 1) for at in (low, high + 1))
    return np.asarray((up - down).cumsum(axis).take(np.arange(extent), axis))


_searched = np.vectorize(np.searchsorted, [np.intp], excluded={2}, signature="(n),(n)->(n)")


def _among_peers(x: Estimate, keys: Estimate, axis: int) -> Estimate:
    """Each element may be any whose key may change places with its own. The keys are sorted."""
    low, high = (np.moveaxis(keys.value + step * keys.errors, axis, -1) for step in (-1, 1))
    low = np.minimum.accumulate(np.fmax(low, -np.inf)[..., ::-1], -1)[..., ::-1]
    high = np.maximum.accumulate(np.fmin(high, np.inf), -1)
    rows = np.arange(0, low.size, low.shape[-1]).reshape(*low.shape[:-1], 1, 1)
    peers = rows + np.stack([_searched(high, low, "left"), _searched(low, high, "right")], -1)

    def extreme(ufunc: np.ufunc, ends: Array) -> Array:
        found = ufunc.reduceat(np.append(np.moveaxis(ends, axis, -1), 0), peers.ravel())[::2]
        return np.moveaxis(found.reshape(low.shape), -1, axis)

    least, most = extreme(np.minimum, x.value - x.errors), extreme(np.maximum, x.value + x.errors)
    return _between(x.dtype, least, most)


class WithDoubts(InClosedForm):
    def __init__(self, roundoff: Worst, ties: tuple[str, str]) -> None:
        super().__init__(roundoff)
        self._ties, self._reach = ties, _TYPICAL_REACH if isinstance(roundoff, Typical) else 1
        self._winners: Estimate | None = None

    def run(self, op: Primitive, operands: Sequence[Estimate]) -> Estimate:
        is_discrete = isinstance(op, ops.Comparison | Arithmetic) and not operands[0].dtype.is_float
        if is_discrete and not all(x.is_exact for x in operands):
            a, b = map(_whole_ends, operands)
            if isinstance(op, ops.Comparison):
                found = discrete.compared(type(op).relation, a, b)
            elif a.dtype is boolean:
                found = discrete.computed(discrete.UFUNCS[op.name], a, b)
            else:
                found = intervals.at_corners(discrete.UFUNCS[op.name], a, b)
            return _between(found.dtype, found.low, found.high)
        y = super().run(op, operands)
        if isinstance(op, ops.Comparison) and operands[0] is not operands[1]:
            return _doubting(y, self._are_close(*operands))
        return y

    def fuse(self, op: Composite, operands: Sequence[Estimate]) -> Fused[Estimate] | None:
        if isinstance(op, ops.Sort) and operands[0].dtype.is_float and operands[0].value.size:
            return self._sorted(operands[0], op.axis)
        return super().fuse(op, operands)

    # Steps

    def cast(self, x: Estimate, dtype: Format) -> Estimate:
        y = super().cast(x, dtype)
        if dtype is boolean:
            return _doubting(y, self._are_close(x, Estimate(dtype, np.zeros(()))))
        if dtype.is_float or x.is_exact:
            return y
        if x.dtype.is_float:
            return y._replace(error=self._over_steps(np.trunc, x).error)
        return x._replace(dtype=dtype)

    def _over_steps(self, at: Callable[[Array], Array], x: Estimate) -> Estimate:
        value, reach = np.asarray(at(x.value)), self._reach * x.error
        if x.is_exact:
            return Estimate(x.dtype, value)
        error = np.maximum(at(x.value + reach) - value, value - at(x.value - reach))
        return Estimate(x.dtype, value, np.asarray(error))

    def stepped(self, name: str, x: Estimate) -> Estimate:
        return self._over_steps(staircases.UFUNCS[name], x)

    def remainder(self, a: Estimate, b: Estimate) -> Estimate:
        y = super().remainder(Estimate(a.dtype, a.value), b)
        may_jump = self._over_steps(lambda x: np.floor(x / b.value), a).error > 0
        return _doubting(y._replace(error=self.join(y.error, a.error)), may_jump)

    # Selection

    def _are_close(self, a: Estimate, b: Estimate) -> Array:
        if a.is_exact and b.is_exact:
            return np.zeros((), bool)
        reach, gap = self._reach * (a.error + b.error), np.abs(a.value - b.value)
        return np.asarray((reach > 0) & (gap <= reach) & np.isfinite(gap))

    def _either(self, chosen: Estimate, a: Estimate, b: Estimate, where: Array) -> Estimate:
        if not where.any():
            return chosen
        reach = np.abs(a.value - b.value) + np.maximum(a.error, b.error)
        return chosen._replace(error=np.where(where, reach, chosen.error))

    def where(self, mask: Estimate, a: Estimate, b: Estimate) -> Estimate:
        return self._either(super().where(mask, a, b), a, b, np.asarray(mask.error > 0))

    def select(self, a: Estimate, b: Estimate, then: Estimate, otherwise: Estimate) -> Estimate:
        if b is self._winners:
            shared = super().mul(then, b)
            return shared._replace(error=np.where((b.value == 0) & (b.error == 0), 0, shared.error))
        chosen, is_tie = super().select(a, b, then, otherwise), np.asarray(a.value == b.value)
        if is_tie.any():
            is_a_kink = is_uniform(a.value) or is_uniform(b.value)  # any slope between will do
            share, step = (
                0.5 if is_a_kink else _SHARES[self._ties[0]],
                then.value - otherwise.value,
            )
            error = np.maximum(then.error, otherwise.error) + is_a_kink * np.abs(step) / 2
            between = self.rounded(then.dtype, otherwise.value + share * step, error)
            chosen = super().where(Estimate(boolean, is_tie), between, chosen)
        return self._either(chosen, then, otherwise, self._are_close(a, b))

    def _contenders(self, x: Estimate, axis: int) -> Array:
        """The elements of a row that may be its greatest, if several may."""
        reach = self._reach * x.error
        may_win = x.value + reach >= (x.value - reach).max(axis, keepdims=True)
        return np.asarray(may_win & (may_win.sum(axis, keepdims=True) > 1))

    def max_along(self, x: Estimate, axis: int) -> Estimate:
        top = x.value.max(axis, keepdims=True)
        reaches = np.where(x.value == top, x.error, np.maximum(x.error - (top - x.value), 0))
        reaches = np.where(x.value == -np.inf, 0, reaches)
        y = Estimate(x.dtype, top.squeeze(axis))
        return y if x.is_exact else y._replace(error=np.asarray(reaches.max(axis)))

    def winners(self, x: Estimate, axis: int) -> Estimate:
        is_top = x.value == x.value.max(axis, keepdims=True)
        place, count = is_top.cumsum(axis), is_top.sum(axis, keepdims=True)
        shares = {"first": place == 1, "last": place == count, "split": 1 / count}
        contenders = self._contenders(x, axis)
        is_open = contenders & (contenders & (x.error > 0)).any(axis, keepdims=True)
        value = np.where(count > 0, is_top * shares[self._ties[1]], np.nan)
        self._winners = Estimate(x.dtype, value, is_open.astype(np.float64))
        return self._winners

    # Ranks

    def argmax_along(self, x: Estimate, axis: int) -> Estimate:
        winner, contenders = super().argmax_along(x, axis).value, self._contenders(x, axis)
        first, last = contenders.argmax(axis), np.flip(contenders, axis).argmax(axis)
        ends = first, x.value.shape[axis] - 1 - last
        return _between(int64, *(np.where(contenders.any(axis), end, winner) for end in ends))

    def argmin_along(self, x: Estimate, axis: int) -> Estimate:
        return self.argmax_along(self.neg(x), axis)

    def _keys(self, x: Estimate, order: Array, axis: int) -> Estimate:
        reaching = x._replace(error=self._reach * x.error)
        return reaching.moved(partial(np.take_along_axis, indices=order, axis=axis))

    def argsort(self, x: Estimate, axis: int) -> Estimate:
        order = super().argsort(x, axis)
        if not x.value.size or (x.is_exact and not x.dtype.is_float):
            return order
        return _among_peers(order, self._keys(x, order.value, axis), axis)

    def _sorted(self, x: Estimate, axis: int) -> Fused[Estimate]:
        """Whichever way a tie goes, the values are the same. Their gradients are not."""
        order = x.value.argsort(axis, kind="stable")
        y = Estimate(x.dtype, np.take_along_axis(x.value, order, axis))
        if not x.is_exact:
            ends = (np.sort(x.value + reach, axis) for reach in (-x.errors, x.errors))
            error = np.maximum(*(np.where(end == y.value, 0, abs(end - y.value)) for end in ends))
            y = y._replace(error=error)
        back = partial(np.take_along_axis, indices=order.argsort(axis), axis=axis)
        return Fused(y, lambda g, _: _among_peers(g, self._keys(x, order, axis), axis).moved(back))

    # Indices

    def offsets(self, indices: Estimate, axis: int, shape: Shape, from_end: bool) -> Estimate:
        of = partial(super().offsets, axis=axis, shape=shape, from_end=from_end)
        if indices.is_exact or not prod(shape):
            return of(indices)
        low, high = (of(Estimate(int64, x)).value for x in _places(indices, shape[axis]))
        return _between(int64, low, high)

    def last_writers(self, indices: Estimate, extent: int) -> Estimate:
        if indices.is_exact or not extent:
            return super().last_writers(indices, extent)
        low, high = _places(indices, extent)
        is_open = _spread((low < high).ravel() * 1.0, low, high, 0, extent) > 0
        return _doubting(super().last_writers(Estimate(int64, low), extent), is_open)

    def take(self, x: Estimate, indices: Estimate, axis: int) -> Estimate:
        if indices.is_exact or not x.value.shape[axis]:
            return super().take(x, indices, axis)
        low, high = _places(indices, x.value.shape[axis])
        y = super().take(x, Estimate(int64, low), axis)
        shape = replace_axis(x.value.shape, axis, *[1] * low.ndim)
        ends = (x.value - x.errors).min(axis), (x.value + x.errors).max(axis)
        is_open = (low < high).reshape(*low.shape, *[1] * (x.value.ndim - axis - 1))
        anything = _between(x.dtype, *(end.reshape(shape) for end in ends))
        return super().where(Estimate(boolean, is_open), anything, y) if is_open.any() else y

    def add_at(self, x: Estimate, indices: Estimate, updates: Estimate, axis: int) -> Estimate:
        if indices.is_exact or not (extent := x.value.shape[axis]):
            return super().add_at(x, indices, updates, axis)
        low, high = _places(indices, extent)
        slices = updates.moved(lambda y: y.reshape(replace_axis(x.value.shape, axis, low.size)))
        is_open = (low < high).reshape(-1, *[1] * (x.value.ndim - axis - 1))
        sure = slices.moved(lambda y: np.where(is_open, 0, y))
        y = super().add_at(x, Estimate(int64, low.ravel()), sure, axis)
        sizes = np.where(is_open, np.abs(slices.value) + slices.error, 0)
        spread = partial(_spread, low=low, high=high, axis=axis, extent=extent)
        # A running sum of the sizes keeps the roundings of all that came before.
        reach = np.nan_to_num(spread(sizes) + 2**-40 * sizes.sum(axis, keepdims=True), nan=np.inf)
        reach = np.where(spread((sizes != 0) * 1.0) > 0, reach, 0)
        return y._replace(error=y.error + reach * (1 + self.roundoff.each(x.dtype)))
