"""The softmax family and the norms, each with its error in a few passes (`bound.closed_form`)."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gradlaw.fast.arrays import Array
from gradlaw.laws.bounds.enclosure import Enclosure, scale
from gradlaw.laws.bounds.estimates import Estimate, Estimating
from gradlaw.laws.bounds.roundoff import Worst
from gradlaw.spec import ops
from gradlaw.spec.declaration import Composite, Op
from gradlaw.spec.kernels import Fused

# Below this, the exponential is zero in every format, whatever the error of its operand.
_LOWEST_EXPONENT = -800.0
# Past this relative error of a divisor, an interval is much sharper than a radius.
_MOST_UNCERTAIN = 0.125


def _as_divisor(x: Estimate) -> Array:
    """The logarithm of the factor by which a positive value may be off."""
    share = x.error / x.value
    return np.asarray(-np.log1p(-np.where(share < _MOST_UNCERTAIN, share, np.nan)))


class _Logits(NamedTuple):
    top: Array
    shifted: Estimate
    weights: Estimate
    total: Estimate


def _logits(k: Estimating, x: Estimate, axis: int) -> _Logits:
    top = x.value.max(axis, keepdims=True)
    shifted, is_masked = x.value - top, x.value == -np.inf
    exponents, each = np.maximum(shifted, _LOWEST_EXPONENT), k.roundoff.each(x.dtype)
    weights, carried = np.exp(exponents), 2 * x.error.max(initial=0)
    share = np.expm1(k.join(carried - each * exponents, k.share_of("exp", x.dtype)))
    stated = sum(k.stated("exp", x.dtype, exponents))
    error = weights * share + (k.roundoff.floor(x.dtype) + stated) * ~is_masked
    difference = k.rounded(x.dtype, np.where(is_masked, 0, shifted), carried)
    terms = Estimate(x.dtype, weights, error)
    return _Logits(top, difference._replace(value=shifted), terms, k.along(terms, axis))


def _log_total(k: Estimating, parts: _Logits) -> Estimate:
    dtype, total = parts.total.dtype, parts.total
    errors = _as_divisor(total), *k.stated("log", dtype, total.value)
    return k.rounded(dtype, np.log(total.value), *errors, share=k.share_of("log", dtype))


def _softmax(k: Estimating, op: Any, x: Estimate) -> Estimate:
    _, _, weights, total = _logits(k, x, op.axis)
    y, growth = weights.value / total.value, np.expm1(_as_divisor(total))
    result = k.rounded(x.dtype, y, y * growth, weights.error * ((1 + growth) / total.value))
    return result._replace(error=result.error * (weights.error > 0))


class Weights(ops.Softmax):
    """A softmax of scores that each have an error of their own."""


def _weights(k: Estimating, op: Any, x: Estimate) -> Estimate:
    """A weight is greatest where its own score is, and every other is least."""
    exact = _softmax(k, op, Estimate(x.dtype, x.value))
    shifted, reach = x.value - x.value.max(op.axis, keepdims=True), x.errors
    up, down = (np.exp(shifted + step) for step in (reach, -reach))
    highest = np.fmin(up / down.sum(op.axis, keepdims=True), 1)
    lowest = down / up.sum(op.axis, keepdims=True)
    carried = np.maximum(highest - exact.value, exact.value - lowest)
    growth = np.fmin(np.exp(2 * reach), np.fmax(highest / exact.value, 1))
    is_known = np.isfinite(reach).all(op.axis, keepdims=True)
    return exact._replace(error=np.where(is_known, k.join(exact.error * growth, carried), np.inf))


def _log_softmax(k: Estimating, op: Any, x: Estimate) -> Estimate:
    parts = _logits(k, x, op.axis)
    return k.sub(parts.shifted, _log_total(k, parts))


def _logsumexp(k: Estimating, op: Any, x: Estimate) -> Estimate:
    parts = _logits(k, x, op.axis)
    y = k.add(_log_total(k, parts), Estimate(x.dtype, parts.top))
    return y.moved(lambda each: each.squeeze(op.axis))


def _softmax_gradient(k: Estimating, op: Any, g: Estimate, x: Estimate, y: Estimate) -> Estimate:
    return k.mul(y, k.sub(g, k.along(k.mul(g, y), op.axis)))


def _exp(k: Estimating, x: Estimate) -> Estimate:
    y = np.exp(x.value)
    errors = y * np.expm1(x.error), *k.stated("exp", x.dtype, x.value)
    return k.rounded(x.dtype, y, *errors, share=k.share_of("exp", x.dtype))


def _log_softmax_gradient(
    k: Estimating, op: Any, g: Estimate, x: Estimate, y: Estimate
) -> Estimate:
    return k.sub(g, k.mul(_exp(k, y), k.along(g, op.axis)))


def _logsumexp_gradient(k: Estimating, op: Any, g: Estimate, x: Estimate, y: Estimate) -> Estimate:
    g, y = (each.moved(partial(np.expand_dims, axis=op.axis)) for each in (g, y))
    return k.mul(g, _exp(k, k.sub(x, y)))


def _mean(k: Estimating, x: Estimate) -> Estimate:
    return k.div(k.along(x, x.value.ndim - 1), k.constant(x.dtype, x.value.shape[-1]))


def _normalised(k: Estimating, op: Any, x: Estimate) -> tuple[Estimate, Estimate]:
    """The result, and the reciprocal of each row's scale."""
    dtype, centred = x.dtype, k.sub(x, _mean(k, x)) if isinstance(op, ops.LayerNorm) else x
    magnitude = np.abs(centred.value)
    squares = k.rounded(
        dtype, magnitude * magnitude, centred.error * (2 * magnitude + centred.error)
    )
    variance = k.add(_mean(k, squares), k.rounded(dtype, np.asarray(op.eps)))
    inverse = variance.value**-0.5
    carried = inverse * np.expm1(_as_divisor(variance) / 2)
    reciprocal = k.rounded(dtype, inverse, carried, share=k.share_of("sqrt", dtype))
    return k.mul(centred, reciprocal), reciprocal


def _norm_gradient(k: Estimating, op: Any, g: Estimate, x: Estimate, _: Estimate) -> Estimate:
    y, reciprocal = _normalised(k, op, x)
    # By way of the variance, the projection passes through the root and three more ops.
    projection = _mean(k, k.mul(g, y))
    detour = np.abs(projection.value) * (reciprocal.error / reciprocal.value)
    projection = k.rounded(x.dtype, projection.value, projection.error, detour)
    remainder = k.sub(k.rounded(x.dtype, g.value, g.error), k.mul(y, projection))
    if isinstance(op, ops.LayerNorm):
        remainder = k.sub(remainder, _mean(k, remainder))
    return k.mul(remainder, reciprocal)


def of_the_others(x: Array, axis: int) -> Array:
    """For each element, the product of the rest of its row."""

    def before(rows: Array) -> Array:
        return np.concatenate([np.ones_like(rows[..., :1]), rows[..., :-1].cumprod(-1)], -1)

    rows = np.moveaxis(x, axis, -1)
    return np.moveaxis(before(rows) * before(rows[..., ::-1])[..., ::-1], -1, axis)


def _product(k: Estimating, op: Any, x: Estimate) -> Estimate:
    share = k.roundoff.of_product(x.value.shape[op.axis], x.dtype)
    carried = (
        [] if x.is_exact else [(x.error * np.abs(of_the_others(x.value, op.axis))).sum(op.axis)]
    )
    return k.rounded(x.dtype, x.value.prod(op.axis), *carried, share=share)


def _product_gradient(k: Estimating, op: Any, g: Estimate, x: Estimate, _: Estimate) -> Estimate:
    share = k.roundoff.of_product(x.value.shape[op.axis] + 2, x.dtype)
    others = k.rounded(x.dtype, of_the_others(x.value, op.axis), share=share)
    return k.mul(g.moved(partial(np.expand_dims, axis=op.axis)), others)


def _logaddexp(k: Estimating, a: Estimate, b: Estimate) -> Fused[Estimate]:
    """Its gradient reads the rounded result, as that of `logsumexp` does."""
    dtype, gap = a.dtype, k.sub(a, b)
    exponents = np.maximum(-np.abs(gap.value), _LOWEST_EXPONENT)
    is_lost = np.abs(gap.value) - gap.error > -_LOWEST_EXPONENT
    decay = _exp(k, Estimate(dtype, exponents, np.where(is_lost, 0, gap.error)))
    rest = k.rounded(dtype, np.log1p(decay.value), decay.error, share=k.share_of("log1p", dtype))
    y = k.add(k.maximum(a, b), rest)

    def gradient(g: Estimate, position: int) -> Estimate:
        share = _exp(k, k.sub((a, b)[position], y))
        return k.mul(g, share._replace(error=share.error + scale(dtype).smallest_normal))

    return Fused(y, gradient)


class Form(NamedTuple):
    value: Callable[[Estimating, Any, Estimate], Estimate]
    gradient: Callable[[Estimating, Any, Estimate, Estimate, Estimate], Estimate]
    """From the cotangent, the operand and the result."""


FORMS: dict[type[Op], Form] = {
    ops.Softmax: Form(_softmax, _softmax_gradient),
    ops.LogSoftmax: Form(_log_softmax, _log_softmax_gradient),
    ops.Logsumexp: Form(_logsumexp, _logsumexp_gradient),
    Weights: Form(_weights, _softmax_gradient),
    ops.ProdAlong: Form(_product, _product_gradient),
    **dict.fromkeys(
        ops.Norm.__subclasses__(), Form(lambda *given: _normalised(*given)[0], _norm_gradient)
    ),
}


class InClosedForm(Estimating):
    def fuse(self, op: Composite, operands: Sequence[Estimate]) -> Fused[Estimate] | None:
        if isinstance(op, ops.Logaddexp):
            return _logaddexp(self, *operands)
        if not (form := FORMS.get(type(op))) or op.given or not operands[0].value.size:
            return None
        y = form.value(self, op, operands[0])
        return Fused(y, lambda g, _: form.gradient(self, op, g, operands[0], y))


def enclosed(op: Op, roundoff: Worst, x: Enclosure, *backward: Enclosure) -> Enclosure | None:
    """The op's result, or with a cotangent and that result its gradient.

    None where the closed form does not hold, such as near an overflow or on a NaN.
    """
    form, dtype, given = FORMS.get(type(op)), x.dtype, (x, *backward)
    if not form or op.given or dtype.bits < 16 or not x.is_point or not np.size(x.low):
        return None
    if any(each.nan.any() for each in given) or (roundoff.flushes and has_subnormals(given[:2])):
        return None
    k, (operand, *others) = Estimating(roundoff), map(Estimate.of, given)
    if backward:
        found = form.gradient(k, op, others[0], operand, others[1])
    else:
        found = form.value(k, op, operand)
    if not np.isfinite(found.error).all():
        return None
    low, high = found.value - found.error, found.value + found.error
    if isinstance(op, ops.Softmax) and not backward:
        low = np.maximum(low, 0)
    nowhere, axis = np.zeros(low.shape, bool), op.parameters.get("axis", -1)
    doubt = nowhere
    for marks in (each.doubt for each in given if each.doubt.any()):
        is_reduced = marks.ndim < np.ndim(x.low)
        rows = np.expand_dims(marks, axis) if is_reduced else marks.any(axis, keepdims=True)
        doubt = doubt | (rows if low.ndim == rows.ndim else rows.squeeze(axis))
    return Enclosure(dtype, np.asarray(low), np.asarray(high), nowhere, doubt, free=True)


def has_subnormals(given: Sequence[Enclosure]) -> bool:
    return any(
        ((np.abs(x.low) < scale(x.dtype).smallest_normal) & (x.low != 0)).any() for x in given
    )
