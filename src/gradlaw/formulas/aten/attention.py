"""The softmax family and fused attention, with the kernels of their gradients."""

import math
from functools import partial
from typing import Any

import numpy as np

from gradlaw.formulas.aten.reductions import along_a_row
from gradlaw.formulas.aten.table import define, row
from gradlaw.formulas.scene import UNSET, NoFormula, scene
from gradlaw.formulas.terms import (
    average,
    counting,
    leaf,
    left_open,
    moved,
    shaped,
    sliced,
    stored,
    to,
    total,
    wide,
)
from gradlaw.spec import ops
from gradlaw.spec.formats import Format, boolean, float32
from gradlaw.spec.ops.broadcasting import stretch
from gradlaw.spec.ops.softmaxes import peak
from gradlaw.spec.values import Value

# A mask below this hides its key as -inf does, but would overflow a bound.
_HIDING = -(2.0**100)
_BY_KEY = 1


def _safe_softmax(x: Value, axis: int) -> Value:
    is_blind = ops.unsqueeze(ops.equal(peak(x, axis), -math.inf), axis=axis)
    return ops.where(is_blind, 0, ops.softmax(ops.where(is_blind, 0, x), axis=axis))


def _softmax_backward(g: Value, y: Value, dim: int, dtype: Format) -> Value:
    terms = g * y
    return to(terms - y * total(terms, dim), dtype)


def _of_logits(function: Any) -> Any:
    return lambda x, dim, widens: along_a_row(function)(to(x, float32) if widens else x, dim)


define(
    {
        "_softmax": _of_logits(ops.softmax),
        "_log_softmax": _of_logits(ops.log_softmax),
        "softmax.int": lambda x, dim, dtype: along_a_row(ops.softmax)(to(x, dtype), dim),
        "_safe_softmax": lambda x, dim, dtype: along_a_row(_safe_softmax)(to(x, dtype), dim),
        "_softmax_backward_data": _softmax_backward,
        "_log_softmax_backward_data": lambda g, y, dim, dtype: to(
            g - ops.exp(y) * total(g, dim), dtype
        ),
    }
)


def _for_each_query_head(x: Value, q: Value) -> Value:
    heads, shared = q.shape[1], x.shape[1]
    return x if heads == shared else ops.take(x, leaf(np.arange(heads) * shared // heads), axis=1)


def _scores(q: Value, k: Value, mask: Value | None, rows: Value | None, factor: float) -> Any:
    """In the accumulator's format, and which of them count. `rows` is for a causal mask."""
    scores, seen = (wide(q) @ ops.transposed(wide(k))) * factor, None
    if rows is not None:
        seen = shaped(rows, (*rows.shape, 1)) >= counting(k.shape[-2])
    if mask is not None:
        shown = ~(wide(mask) < _HIDING)
        scores = scores + ops.where(shown, to(mask, scores.dtype), 0)
        seen = shown if seen is None else seen & shown
    return scores, seen


def _weights(scores: Value, seen: Value | None, top: Value) -> Value:
    if seen is None:
        return ops.exp(scores - top)
    return ops.where(seen, ops.exp(ops.where(seen, scores - top, 0)), 0)


def _factor(q: Value, scale: float | None) -> float:
    return 1 / math.sqrt(q.shape[-1]) if scale is None else scale


@row("_scaled_dot_product_flash_attention_for_cpu")
def _attention(
    q: Value, k: Value, v: Value, p: float, is_causal: bool, attn_mask: Any, scale: float | None
) -> tuple[Value, Value]:
    k, v = _for_each_query_head(k, q), _for_each_query_head(v, q)
    rows = counting(q.shape[-2]) if is_causal else None
    scores, seen = _scores(q, k, attn_mask, rows, _factor(q, scale))
    shown = scores if seen is None else ops.where(seen, scores, -math.inf)
    top = ops.unsqueeze(ops.max_along(shown, axis=-1), axis=-1)
    weights = stored(_weights(scores, seen, top), q.dtype)
    logarithm = ops.squeeze(top + ops.log(total(weights, -1)), axis=-1)
    if seen is not None and (theirs := scene().result(1)) is not None:
        logarithm = ops.where(ops.equal(ops.squeeze(top, axis=-1), -math.inf), theirs, logarithm)
    if attn_mask is not None and attn_mask.dtype is not q.dtype:
        return to((weights @ wide(v)) / total(weights, -1), q.dtype), logarithm
    return ops.attention(q, k, v, attn_mask, is_causal, scale), logarithm


@row("_scaled_dot_product_flash_attention_for_cpu_backward")
def _attention_backward(
    g: Value, q: Value, k: Value, v: Value, y: Value, *rest: Any, attn_mask: Any, scale: Any
) -> list[Value]:
    """By the saved result and logarithm, so that a fault in those is not blamed on this."""
    (logarithm, _, is_causal), dtype, shape = rest, q.dtype, q.shape
    batch, heads, length, _ = shape
    # The queries of the heads that share keys are laid end to end.
    group = heads // k.shape[1]

    def joined(x: Value) -> Value:
        return shaped(x, (x.shape[0], k.shape[1], group * length, x.shape[-1]))

    if attn_mask is not None and group > 1:
        attn_mask = joined(stretch(attn_mask, (batch, heads, length, k.shape[-2])))
    q, g, y = joined(q), wide(joined(g)), stored(wide(joined(y)), dtype)
    rows = leaf(np.arange(group * length) % length) if is_causal else None
    top = joined(shaped(logarithm, (batch, heads, length, 1)))
    scores, seen = _scores(q, k, attn_mask, rows, _factor(q, scale))
    weights = stored(_weights(scores, seen, top), dtype)
    slopes = stored(weights * (g @ ops.transposed(wide(v)) - total(g * y, -1)), dtype)
    of_q, of_k = (
        x * _factor(q, scale) for x in (slopes @ wide(k), ops.transposed(slopes) @ wide(q))
    )
    # The sums over the blocks of queries may be kept in the format.
    sums = (stored(stored(x, dtype), dtype) for x in (of_q, of_k, ops.transposed(weights) @ g))
    return [
        shaped(to(x, dtype), own) for x, own in zip(sums, (shape, k.shape, v.shape), strict=True)
    ]


@row("_native_multi_head_attention")
def _heads(q: Value, k: Value, v: Value, width: int, heads: int, *rest: Any) -> list[Any]:
    inward, inward_bias, outward, outward_bias, mask, has_weights, averages, mask_type = rest
    batch, length, _ = q.shape

    def projected(x: Value, at: int) -> Value:
        own = (sliced(each, 0, at * width, (at + 1) * width) for each in (inward, inward_bias))
        return moved(shaped(ops.linear(x, *own), (batch, length, heads, width // heads)), 2, 1)

    q, k, v = (projected(x, at) for at, x in enumerate((q, k, v)))
    scores = (q * _factor(q, None)) @ ops.transposed(k)
    if mask is not None:  # whatever is not zero hides its key
        hidden = to(mask, boolean)
        hidden = shaped(hidden, (batch, 1, 1, length)) if mask_type == _BY_KEY else hidden
        scores = ops.where(hidden, -math.inf, scores)
    weights = ops.softmax(scores, axis=-1)
    y = ops.linear(shaped(moved(weights @ v, 1, 2), (batch, length, width)), outward, outward_bias)
    return [y, (average(weights, 1, False) if averages else weights) if has_weights else None]


@row("_transformer_encoder_layer_fwd")
def _encoder_layer(x: Value, width: int, heads: int, *rest: Any) -> Value:
    *projections, uses_gelu, norm_is_first, eps = rest[:7]
    first_norm, second_norm, inward, outward = (rest[at : at + 2] for at in range(7, 15, 2))

    def attended(x: Value) -> Any:
        return _heads(x, x, x, width, heads, *projections, rest[15], False, False, rest[16])[0]

    def fed(x: Value) -> Value:
        return ops.linear((ops.gelu if uses_gelu else ops.relu)(ops.linear(x, *inward)), *outward)

    for block, (weight, bias) in ((attended, first_norm), (fed, second_norm)):
        norm = partial(ops.layer_norm, weight=weight, bias=bias, eps=eps)
        x = x + block(norm(x)) if norm_is_first else norm(x + block(x))
    return x


# On other devices each kernel lays its saved values out in a way of its own, so they are not read.


def _plain(*given: Any) -> Any:
    q, k, v, mask, p, is_causal, scale = given
    if p:
        raise NoFormula("attention that drops weights at random")
    k, v = _for_each_query_head(k, q), _for_each_query_head(v, q)
    return ops.attention(q, k, v, mask, is_causal, scale)


def _with_saved(y: Value) -> list[Any]:
    return [y, *(left_open(at, UNSET) for at in range(1, len(scene().results)))]


def _plain_backward(g: Value, *given: Any) -> list[Any]:
    y = _plain(*given)
    return [ops.Grad()(y, g, x) for x in given[:3]]


_FUSED = "_scaled_dot_product_{}_attention"
define(
    {
        _FUSED.format("flash"): lambda q, k, v, p, is_causal, _, scale: _with_saved(
            _plain(q, k, v, None, p, is_causal, scale)
        ),
        f"{_FUSED.format('efficient')} {_FUSED.format('cudnn')}": lambda *given, scale: _with_saved(
            _plain(*given[:4], *given[5:7], scale)
        ),
        f"{_FUSED.format('flash')}_backward": lambda *given, scale: _plain_backward(
            *given[:4], None, *given[10:12], scale
        ),
        f"{_FUSED.format('efficient')}_backward": lambda *given, scale: _plain_backward(
            *given[:5], given[9], given[11], scale
        ),
        f"{_FUSED.format('cudnn')}_backward": lambda *given, scale: _plain_backward(
            *given[:4], given[8], *given[13:15], scale
        ),
    }
)
