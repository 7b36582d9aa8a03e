"""For each composite, a formula whose errors hold those of the usual ones (`bound.usual`).

They are written on values, so that intervals, radii and typical errors all come from one text.
A product with 1 stands for the allowance of one more op.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import inf, prod
from typing import NamedTuple, cast

from gradlaw.engine.tensor import Tensor, kernels_of
from gradlaw.laws.bounds.closed_forms import InClosedForm, Weights
from gradlaw.laws.judge.lifts import Mix, Stored
from gradlaw.spec import ops
from gradlaw.spec.declaration import Op
from gradlaw.spec.formats import Format
from gradlaw.spec.ops.broadcasting import stretch
from gradlaw.spec.profile import Profile
from gradlaw.spec.program import Rules, rule_for
from gradlaw.spec.shapes import broadcast
from gradlaw.spec.traits import Contracts, Convolves
from gradlaw.spec.values import Value

Formula = Callable[..., Value]
Move = Callable[[Value], Value]


class Manner(NamedTuple):
    """What a formula must know beside its op."""

    dtype: Format
    """The op's own format, in which a kernel may store what it computes in a wider one."""
    accumulator: str = "stepwise"
    tie_gradient: str = "first"
    is_differentiated: bool = False

    @staticmethod
    def under(profile: Profile, op: Op, dtype: Format, *, is_differentiated: bool) -> "Manner":
        value = partial(profile.value, op=op.name, dtype=dtype)
        is_narrow = is_differentiated and value("gradient_accumulator") == "narrow"
        accumulator = "narrow" if is_narrow else value("accumulator")
        return Manner(dtype, accumulator, value("tie_gradient"), is_differentiated)


def unwidened(op: Op) -> Formula:
    """The op in whichever format its operands have."""
    return op.formula if isinstance(op, ops.Widened) else op


def usual_formula(op: Op, manner: Manner) -> Formula:
    return partial(rule_for(op, _FORMULAS), op, manner)


def _inner(op: Op, *operands: Value) -> Value:
    """A composite inside a formula, in closed form where the kernels have one."""
    is_closed = isinstance(kernels_of(cast("Tensor", operands[0])), InClosedForm)
    return (op if is_closed else unwidened(op))(*operands)


def _converted(x: Value, dtype: Format) -> Value:
    return x if x.dtype is dtype else ops.cast(x, dtype=dtype)


# Activations


def _gelu(op: ops.Gelu, manner: Manner, x: Value) -> Value:
    """1 + erf and 1 + tanh cancel in the lower tail, which leaves an error in proportion to x."""
    floored = ops.where(x < -ops.GELU_REACH, -ops.GELU_REACH, x)
    near = ops.where(x > ops.GELU_REACH, ops.GELU_REACH, floored)
    if op.approximate == "tanh":
        gate = ops.tanh(near * (ops.GELU_SLOPE / 2 + ops.GELU_CUBIC / 2 * (near * near)))
    else:
        gate = ops.erf(near * ops.ROOT_HALF)
    return floored * (0.5 * (1 + gate))


def pair_of(a: Value | float, b: Value | float = 0.0) -> list[Value]:
    """The operands of `logaddexp`, or with one those of `softplus`, in one shape."""
    first = a if isinstance(a, Value) else cast("Value", b)
    pair = [x if isinstance(x, Value) else first.constant(x) for x in (a, b)]
    return [stretch(x, broadcast(pair[0].shape, pair[1].shape)) for x in pair]


def _leaky_relu(op: ops.LeakyRelu, manner: Manner, x: Value) -> Value:
    at_zero = {"first": op.slope, "last": 1, "split": (1 + op.slope) / 2}[manner.tie_gradient]
    below = ops.where(ops.equal(x, 0), x.constant(at_zero), op.slope)
    return x * ops.where(x > 0, 1, below)


# Rows


def _product_of_a_row(op: ops.ProdAlong, manner: Manner, x: Value) -> Value:
    """A gradient may be the result over the element, which rounds even in a row of one."""
    held = x.dtype.accumulator if manner.accumulator == "wide" else x.dtype
    return _converted(_inner(op, _converted(x, held)), x.dtype) * 1


def _length(op: ops.NormAlong, manner: Manner, x: Value) -> Value:
    return ops.sqrt(ops.sum_along(x * x, axis=op.axis))


def _cross_entropy(op: ops.CrossEntropy, manner: Manner, x: Value, *labels: Value) -> Value:
    return op.loss(_inner(ops.LogSoftmax(axis=1), x), *labels)


# Norms


def normalises_rows(op: Op) -> bool:
    return isinstance(op, ops.Norm | ops.GroupNorm) or op.parameters.get("training", False)


def in_rows(op: Op, x: Value) -> tuple[Value, Move]:
    """What shares statistics, along a last axis; and the way back."""
    if isinstance(op, ops.Norm):
        return x, lambda rows: rows
    if isinstance(op, ops.GroupNorm):
        shape = (x.shape[0], op.num_groups, prod(x.shape[1:]) // op.num_groups)
        return ops.reshape(x, shape=shape), partial(ops.reshape, shape=x.shape)
    swapped, axes = (x.shape[1], x.shape[0], *x.shape[2:]), (1, 0, *range(2, len(x.shape)))
    return ops.channel_rows(x), lambda y: ops.permute(ops.reshape(y, shape=swapped), axes=axes)


def _norm(op: ops.Norm, manner: Manner, x: Value, *given: Value) -> Value:
    return ops.affine(_inner(replace(op, given=()), x), *op.options(given))


def _of_channels(
    op: ops.GroupNorm | ops.BatchNorm, manner: Manner, x: Value, *given: Value
) -> Value:
    *statistics, weight, bias = op.by_channel(x, *given)
    if normalises_rows(op):
        rows, back = in_rows(op, x)
        return ops.affine(back(_inner(ops.LayerNorm(op.eps), rows)), weight, bias)
    # The mean may be folded into the bias, and is then rounded at its own size.
    mean, variance = (ops.detach(cast("Value", each)) for each in statistics)
    return ops.affine((x - mean * 1) / ops.sqrt(variance + op.eps), weight, bias)


# Products


def without_bias(op: Op) -> Formula:
    return unwidened(replace(op, given=()))


def bias_for(op: Op, y: Value, bias: Value) -> Value:
    """In a shape that broadcasts to the result."""
    places = len(y.shape[2:]) * isinstance(op, Convolves)
    return ops.reshape(bias, shape=(*bias.shape, *[1] * places))


def _product(op: Op, manner: Manner, x: Value, weight: Value, *bias: Value) -> Value:
    y = without_bias(op)(x, weight)
    return y + bias_for(op, y, *bias) if bias else y


# Attention


def seen_keys(op: ops.Attention, q: Value, k: Value, mask: Value | None = None) -> Value | None:
    """For each query and key, whether the one sees the other. None if all do."""
    pairs = q.shape[-2], k.shape[-2]
    seen = ops.diagonals(q, *pairs) <= 0 if op.causal else None
    if mask is not None:
        shown = ops.not_equal(mask, -inf) if mask.dtype.is_float else mask
        seen = shown if seen is None else seen & shown
    return None if seen is None else stretch(seen, broadcast(seen.shape, pairs))


def blind_queries(seen: Value, dtype: Format) -> Value:
    return ops.unsqueeze(ops.equal(ops.peak(ops.cast(seen, dtype=dtype), -1), 0), axis=-1)


def _attention(
    op: ops.Attention, manner: Manner, q: Value, k: Value, v: Value, mask: Value | None = None
) -> Value:
    """A fused kernel works in the accumulator's format, and stores what enters a product."""
    dtype, seen = q.dtype, seen_keys(op, q, k, mask)
    batch = op.result_shape(q.shape, k.shape, v.shape)[:-2]
    held = dtype if manner.accumulator == "narrow" else dtype.accumulator
    is_stepwise = manner.accumulator != "wide"

    converted = partial(_converted, dtype=held)

    def stored(x: Value, fused: int, stepwise: int, back: int) -> Value:
        return Stored(manner.dtype, stepwise if is_stepwise else fused, back)(x)

    factor = q.constant(op.factor(q.shape[-1])) if is_stepwise else None
    q, k, v = (converted(stretch(x, batch + x.shape[-2:])) for x in (q, k, v))
    # The scale may go to q and k first.
    scores = stored(Mix()(stored(q * 1, 0, 1, 0), ops.transposed(stored(k, 0, 1, 0))), 0, 3, 1)
    scores = scores * (op.factor(q.shape[-1]) if factor is None else converted(factor))
    if mask is not None and mask.dtype.is_float:
        added = stretch(ops.where(ops.equal(mask, -inf), 0, mask), scores.shape)
        scores = stored(scores, 0, 1, 0) + converted(added)
    scores = stored(scores, 0, 3, 1)
    if seen is not None:
        scores = ops.where(seen | blind_queries(seen, held), scores, -inf)
    weights = stored(_inner(Weights(axis=-1), scores), 2, 8, 4)
    weights = weights if seen is None else ops.where(seen, weights, 0)
    # A backward pass may take the sum of weights times their cotangents from the stored result.
    read_back = 3 * manner.is_differentiated
    return _converted(Mix()(weights, stored(v, read_back, read_back, 0)), dtype)


_FORMULAS: Rules[Value] = {
    ops.Gelu: _gelu,
    ops.LeakyRelu: _leaky_relu,
    **dict.fromkeys(
        (ops.Logaddexp, ops.Softplus),
        lambda op, manner, *operands: _inner(ops.Logaddexp(), *pair_of(*operands)),
    ),
    ops.ProdAlong: _product_of_a_row,
    ops.NormAlong: _length,
    ops.CrossEntropy: _cross_entropy,
    ops.OfLogits: lambda op, manner, x: _inner(op, x),
    ops.Norm: _norm,
    ops.GroupNorm: _of_channels,
    ops.BatchNorm: _of_channels,
    ops.Attention: _attention,
    Contracts: _product,
    Op: lambda op, manner, *operands: unwidened(op)(*operands),
}
