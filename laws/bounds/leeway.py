"""Estimates for a user's kernel, which may round where its formula does not (spec/bounds.md).

An error also reaches through decisions here. On a mask or an index it means that the value may be
another, and a value that was chosen by one may be either choice.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial, reduce
from math import frexp, isfinite

import numpy as np

from gradlaw.fast.arrays import Array
from gradlaw.laws.bounds import staircases
from gradlaw.laws.bounds.closed_forms import FORMS, InClosedForm, Weights
from gradlaw.laws.bounds.enclosure import nearest, scale
from gradlaw.laws.bounds.estimates import Estimate, bias_of
from gradlaw.laws.bounds.roundoff import Typical, Worst
from gradlaw.spec import ops
from gradlaw.spec.declaration import Composite, Primitive
from gradlaw.spec.families import curve_of
from gradlaw.spec.formats import FORMATS, Format, boolean
from gradlaw.spec.kernels import Fused
from gradlaw.spec.ops.elementwise import Arithmetic, Curve
from gradlaw.spec.profile import Leeway, Profile
from gradlaw.spec.program import Step
from gradlaw.spec.rounding import Number
from gradlaw.spec.words import Words

# How many typical errors may turn a comparison. Each is over twice a standard deviation.
_TYPICAL_REACH = 4
# A row whose mean is this many times its spread has lost half of float32's bits.
_MOST_OFFSET = 2**12
_THROUGH_ZERO = ("tanh", "erf", "expm1", "log1p", "sin")
_SHARES = {"first": 0.0, "last": 1.0, "split": 0.5}


def _charging(coarsest: Format) -> dict[Format, Format]:
    return {x: coarsest for x in FORMATS.values() if x.precision > coarsest.precision}


def _is_uniform(x: Array) -> bool:
    return bool(x.size and (not any(x.strides) or x.min() == x.max()))


def _log_sum(x: Array, axis: int) -> Array:
    top = x.max(axis, keepdims=True)
    return np.asarray(top + np.log(np.exp(x - top).sum(axis, keepdims=True)))


def _doubting(x: Estimate, where: Array | np.bool) -> Estimate:
    if not where.any():
        return x
    return x._replace(error=np.where(where, 1 if x.dtype is boolean else np.inf, x.error))


class WithLeeway(InClosedForm):
    def __init__(self, roundoff: Worst, leeway: Leeway, clipping: Collection[Format] = ()) -> None:
        super().__init__(roundoff)
        self._clipping = clipping
        self.leeway, wide = leeway, leeway.dtype.accumulator
        self._apart = replace(roundoff, charges=_charging(wide), least=scale(wide).smallest_normal)
        self._ahead = replace(self._apart, charges=_charging(leeway.dtype))
        self._back = replace(self._ahead, least=self._apart.least + scale(leeway.dtype).tiniest)
        if leeway.accumulator == "wide":
            self._ahead = replace(self._apart, charges=dict.fromkeys(FORMATS.values(), wide))
        self._reach = _TYPICAL_REACH if isinstance(roundoff, Typical) else 1
        self._constants: set[float] = set()
        self._winners: Estimate | None = None

    def begin(self, step: Step) -> None:
        forward = self._apart if step.out in self.leeway.apart else self._ahead
        self.roundoff = self._back if step.op in ops.DERIVATIVES else forward

    def load(self, words: Words) -> Estimate:
        x = super().load(words)
        if not (self.leeway.blurs and x.dtype.is_float and x.value.size):
            return x
        # A variance in one pass errs as if the values were off by their offset's roundoff, squared.
        rows = np.atleast_1d(x.value)
        offset = np.abs(rows.mean(-1, keepdims=True)) / rows.std(-1, keepdims=True)
        share = 4 * scale(x.dtype.accumulator).roundoff * np.fmin(offset, _MOST_OFFSET)
        held = x.dtype if x.dtype.bits > 8 else self.leeway.dtype  # no kernel computes in 8 bits
        error = (share + self._ahead.each(held)) * np.abs(rows)
        return x._replace(error=np.where(np.isfinite(rows), error, 0).reshape(x.value.shape))

    def constant(self, dtype: Format, number: Number) -> Estimate:
        if not (dtype.is_float and isfinite(number)):
            return super().constant(dtype, number)
        value, bias = np.asarray(float(number)), self._bias_of(float(number), dtype)
        self._constants.add(float(number))
        error = np.maximum(bias * np.abs(value), np.abs(nearest(value, dtype) - value))
        return Estimate(dtype, value, np.asarray(error)) if error else Estimate(dtype, value)

    def _bias_of(self, number: float, dtype: Format) -> float:
        """Whatever the range of the format that it is charged."""
        return bias_of(frexp(number)[0], self.roundoff.charged(dtype))

    def _note_factor(self, x: Estimate, *, counts_too: bool = False) -> None:
        """Only a constant that scales a value gives it a gain. An eps does not."""
        if x.value.size and (x.value.size == 1 or not any(x.value.strides)):
            number = float(x.value.flat[0])
            if np.isfinite(number) and (
                number in self._constants or (counts_too and number % 1 == 0)
            ):
                self.constant_bias = max(self.constant_bias, self._bias_of(number, x.dtype))

    def run(self, op: Primitive, operands: Sequence[Estimate]) -> Estimate:
        y = super().run(op, operands)
        if isinstance(op, ops.Comparison):
            return y if operands[0] is operands[1] else _doubting(y, self._are_close(*operands))
        doubts = [x.error > 0 for x in operands if not (x.dtype.is_float or x.is_exact)]
        if doubts and not isinstance(op, ops.Where | ops.Cast) and y.is_exact | (op.has_roles):
            is_aligned = all(x.shape == y.value.shape for x in doubts)
            is_aligned &= not isinstance(op, ops.Writes)
            either = (
                reduce(np.logical_or, doubts) if is_aligned else np.any([x.any() for x in doubts])
            )
            return _doubting(y, np.asarray(either))
        if isinstance(op, Arithmetic | ops.Div | ops.Cast) and np.isinf(y.value).any():
            # An infinity that is only carried along, as a mask's is, has no error.
            given = reduce(
                np.logical_or, (np.isinf(x.value) & np.isfinite(x.error) for x in operands)
            )
            return y._replace(error=np.where(given & np.isinf(y.value), 0, y.error))
        return y

    def fuse(self, op: Composite, operands: Sequence[Estimate]) -> Fused[Estimate] | None:
        if isinstance(op, ops.Sort) and operands[0].dtype.is_float:
            return self._sorted(operands[0], op.axis)
        if not isinstance(op, ops.Softmax | ops.LogSoftmax | ops.Logsumexp) or operands[0].is_exact:
            return super().fuse(op, operands)
        x, form = operands[0], FORMS[type(op)]
        top = x.value.max(op.axis, keepdims=True)
        # A mask may be the format's least number, which leaves no room for an error.
        is_masked = (x.value < -scale(x.dtype).largest / 2) & (x.value < 2 * top)
        x = x._replace(error=np.where(is_masked, 0, x.error))
        if isinstance(op, ops.Softmax):
            return super().fuse(Weights(op.axis), [x])
        # The logarithm of the sum moves most where every logit is as high as it may be.
        carried = _log_sum(x.value - top + x.error, op.axis) - _log_sum(x.value - top, op.axis)
        carried = x.error + carried if isinstance(op, ops.LogSoftmax) else carried.squeeze(op.axis)
        y = form.value(self, op, Estimate(x.dtype, x.value))
        y = y._replace(error=self.join(y.error, np.abs(carried)))
        return Fused(y, lambda g, _: form.gradient(self, op, g, x, y))

    # Arithmetic

    def mul(self, a: Estimate, b: Estimate) -> Estimate:
        self._note_factor(a)
        self._note_factor(b)
        return super().mul(a, b)

    def div(self, a: Estimate, b: Estimate) -> Estimate:
        self._note_factor(b, counts_too=True)
        return super().div(a, b)

    def cast(self, x: Estimate, dtype: Format) -> Estimate:
        if dtype is boolean:
            return _doubting(
                super().cast(x, dtype), self._are_close(x, Estimate(dtype, np.zeros(())))
            )
        if not dtype.is_float:
            error = self._over_steps(np.trunc, x).error if x.dtype.is_float else x.error
            return super().cast(x, dtype)._replace(error=error)
        if x.dtype is boolean or (x.dtype.is_float and dtype.bits > x.dtype.bits):
            return Estimate(dtype, x.value.astype(np.float64, copy=False), x.error)
        value, share = x.value.astype(np.float64, copy=False), self.roundoff.stores(1, dtype)
        if dtype not in self._clipping:
            return self.rounded(dtype, value, x.error, share=share)
        largest, floor = scale(dtype).largest, self.roundoff.floor(dtype)
        y = self.rounded(dtype.accumulator, value.clip(-largest, largest), x.error, share=share)
        return Estimate(dtype, y.value, y.error + floor)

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

    def function(self, name: str, *operands: Estimate) -> Estimate:
        x, roundoff = operands[0], scale(operands[0].dtype.accumulator).roundoff
        if Curve.DECAYS in curve_of(name) and len(operands) == 1:  # it may go by way of 2^x
            own = 2 * roundoff * np.where(np.isfinite(x.value), np.abs(x.value), 0)
            operands = (x._replace(error=self.join(x.error, own)),)
        if name == "pow" and _is_uniform(b := operands[1].value) and b.flat[0] % 0.5 == 0:
            operands = (x, Estimate(x.dtype, b))  # no kernel rounds the exponent of a square
        y = super().function(name, *operands)
        if Curve.DECAYS in curve_of(name) and self.roundoff.charged(x.dtype).bits < 32:
            y = y._replace(error=y.error + scale(self.leeway.dtype).tiniest)
        if self.leeway.blurs and name in _THROUGH_ZERO:  # as 2·sigmoid(2x) - 1 does for tanh
            return y._replace(error=y.error + 8 * roundoff)
        return y

    def matmul(self, a: Estimate, b: Estimate, *, are_independent: bool = False) -> Estimate:
        def entering(x: Estimate) -> Estimate:
            """A matrix unit takes the results' format. A backward pass may read those results."""
            dtype = self.leeway.dtype
            is_stored = self.roundoff is self._back or not x.is_exact
            if dtype.bits >= 32 or not is_stored or self.roundoff.charged(x.dtype).bits >= 32:
                return x
            own = self.roundoff.stores(1, dtype) * np.abs(x.value)
            return x._replace(error=self.join(x.error, own) + scale(dtype).tiniest)

        is_typical = isinstance(self.roundoff, Typical)
        return super().matmul(entering(a), entering(b), are_independent=is_typical)

    # Decisions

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
            is_a_kink = _is_uniform(a.value) or _is_uniform(b.value)  # any slope between will do
            share, step = (
                0.5 if is_a_kink else _SHARES[self.leeway.ties[0]],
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
        value = np.where(count > 0, is_top * shares[self.leeway.ties[1]], np.nan)
        self._winners = Estimate(x.dtype, value, is_open.astype(np.float64))
        return self._winners

    def argmax_along(self, x: Estimate, axis: int) -> Estimate:
        return _doubting(super().argmax_along(x, axis), self._contenders(x, axis).any(axis))

    def argmin_along(self, x: Estimate, axis: int) -> Estimate:
        return self.argmax_along(self.neg(x), axis)

    def _sorted(self, x: Estimate, axis: int) -> Fused[Estimate]:
        """Whichever way a tie goes, the values are the same. Their gradients are not."""
        order = self.argsort(x, axis)
        y = Estimate(x.dtype, np.take_along_axis(x.value, order.value, axis))
        y = y if x.is_exact else y._replace(error=x.errors.max(axis, keepdims=True, initial=0))
        back = partial(np.take_along_axis, indices=order.value.argsort(axis), axis=axis)
        return Fused(y, lambda g, _: _doubting(g, order.errors > 0).moved(back))

    def argsort(self, x: Estimate, axis: int) -> Estimate:
        order = super().argsort(x, axis)
        values, errors = (
            np.take_along_axis(each, order.value, axis) for each in (x.value, x.errors)
        )
        reach = 2 * self._reach * errors.max(axis, keepdims=True, initial=0)
        gaps = (
            np.diff(values, axis=axis, prepend=-np.inf),
            np.diff(values, axis=axis, append=np.inf),
        )
        return _doubting(order, np.minimum(*gaps) <= reach) if x.dtype.is_float else order


def kernels_under(
    roundoff: Worst, profile: Profile, with_leeway: type[WithLeeway] = WithLeeway
) -> InClosedForm:
    if not profile.leeway:
        return InClosedForm(roundoff)
    return with_leeway(roundoff, profile.leeway, profile.clipping)
