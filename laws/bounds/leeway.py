"""Estimates for a user's kernel, which may round where its formula does not (spec/bounds.md)."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import reduce
from math import frexp, isfinite

import numpy as np

from gradlaw.fast.arrays import Array
from gradlaw.laws.bounds.closed_forms import FORMS, InClosedForm, Weights
from gradlaw.laws.bounds.doubts import WithDoubts, is_uniform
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

# A row whose mean is this many times its spread has lost half of float32's bits.
_MOST_OFFSET = 2**12
_LEAST_FRACTION = 2**-10
_THROUGH_ZERO = ("tanh", "erf", "expm1", "log1p", "sin")


def _charging(coarsest: Format) -> dict[Format, Format]:
    return {x: coarsest for x in FORMATS.values() if x.precision > coarsest.precision}


def _log_sum(x: Array, axis: int) -> Array:
    top = x.max(axis, keepdims=True)
    return np.asarray(top + np.log(np.exp(x - top).sum(axis, keepdims=True)))


class WithLeeway(WithDoubts):
    def __init__(self, roundoff: Worst, leeway: Leeway, clipping: Collection[Format] = ()) -> None:
        super().__init__(roundoff, leeway.ties)
        self._clipping = clipping
        self.leeway, wide = leeway, leeway.dtype.accumulator
        self._apart = replace(roundoff, charges=_charging(wide), least=scale(wide).smallest_normal)
        self._ahead = replace(self._apart, charges=_charging(leeway.dtype))
        self._back = replace(self._ahead, least=self._apart.least + scale(leeway.dtype).tiniest)
        if leeway.accumulator == "wide":
            self._ahead = replace(self._apart, charges=dict.fromkeys(FORMATS.values(), wide))
        self._in_float64 = roundoff
        self._constants: set[float] = set()

    def begin(self, step: Step) -> None:
        forward = self._apart if step.out in self.leeway.apart else self._ahead
        self.roundoff = self._back if step.op in ops.DERIVATIVES else forward
        if step.out in self.leeway.counting:
            self.roundoff = self._in_float64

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
        if self.roundoff is self._in_float64 and not y.is_exact:  # it holds whole numbers exactly
            is_whole = (y.value % 1 == 0) & (y.error % 1 < _LEAST_FRACTION)
            error = np.where(is_whole, np.floor(y.error), y.error)
            return y._replace(error=error) if error.any() else Estimate(y.dtype, y.value)
        if isinstance(op, Arithmetic | ops.Div | ops.Cast) and np.isinf(y.value).any():
            # An infinity that is only carried along, as a mask's is, has no error.
            given = reduce(
                np.logical_or, (np.isinf(x.value) & np.isfinite(x.error) for x in operands)
            )
            return y._replace(error=np.where(given & np.isinf(y.value), 0, y.error))
        return y

    def fuse(self, op: Composite, operands: Sequence[Estimate]) -> Fused[Estimate] | None:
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
        if not dtype.is_float:
            return super().cast(x, dtype)
        if x.dtype is boolean or (x.dtype.is_float and dtype.bits > x.dtype.bits):
            return Estimate(dtype, x.value.astype(np.float64, copy=False), x.error)
        value, share = x.value.astype(np.float64, copy=False), self.roundoff.stores(1, dtype)
        if dtype not in self._clipping:
            return self.rounded(dtype, value, x.error, share=share)
        largest, floor = scale(dtype).largest, self.roundoff.floor(dtype)
        y = self.rounded(dtype.accumulator, value.clip(-largest, largest), x.error, share=share)
        return Estimate(dtype, y.value, y.error + floor)

    def function(self, name: str, *operands: Estimate) -> Estimate:
        x, roundoff = operands[0], scale(operands[0].dtype.accumulator).roundoff
        if Curve.DECAYS in curve_of(name) and len(operands) == 1:  # it may go by way of 2^x
            own = 2 * roundoff * np.where(np.isfinite(x.value), np.abs(x.value), 0)
            operands = (x._replace(error=self.join(x.error, own)),)
        if name == "pow" and is_uniform(b := operands[1].value) and b.flat[0] % 0.5 == 0:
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


def kernels_under(
    roundoff: Worst, profile: Profile, with_leeway: type[WithLeeway] = WithLeeway
) -> InClosedForm:
    if not profile.leeway:
        return InClosedForm(roundoff)
    return with_leeway(roundoff, profile.leeway, profile.clipping)
