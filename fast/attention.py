"""The value of `attention`, for a block of queries at a time.

A hidden key has a weight of +0.0. It changes no sum of weights, and its product with a finite value
changes no total. So the keys after a block's last query are left out, if their values are finite.
"""

from math import prod

import numpy as np

from gradlaw.fast import decisions, jit, tuning
from gradlaw.fast.arrays import FORMAT_OF, Array, bits_of, constant, finish, widen
from gradlaw.fast.blocks import blocks
from gradlaw.fast.layers import shares
from gradlaw.fast.products import matmul
from gradlaw.spec.kernels import Fused
from gradlaw.spec.ops.attention import Attention


def attention(op: Attention, q: Array, k: Array, v: Array, *mask: Array) -> Fused[Array]:
    dtype, (keys, depth) = FORMAT_OF[q.dtype], k.shape[-2:]
    *batch, queries, width = shape = op.result_shape(q.shape, k.shape, v.shape)
    jit.pays(prod(shape[:-1]) * keys * (depth + width), tuning.JIT_PRODUCTS)
    result, scale = np.empty(shape, q.dtype), constant(dtype.accumulator, op.factor(depth))
    limit = max(tuning.CHUNK, min(tuning.BLOCK, (q.nbytes + k.nbytes + v.nbytes) // 16))
    # Each block reads all the keys, so it is never very thin while there is room.
    limit = max(limit, min(32 * keys, (k.nbytes + v.nbytes) // 16))
    row = max(keys, depth, width)
    skips = op.causal and _is_finite(v)
    q, k, v = (np.broadcast_to(x, (*batch, *x.shape[-2:])) for x in (q, k, v))
    masks = [np.broadcast_to(x, (*batch, queries, keys)) for x in mask]
    for heads in blocks(tuple(batch), limit // max(queries * row, keys * max(depth, width))):
        columns, values = _at_hand(k[heads].mT), _at_hand(v[heads])
        for (rows,) in blocks((queries,), limit // row):
            seen = slice(min(rows.stop, keys) if skips else keys)
            scores = matmul(q[*heads, rows], columns[..., seen], dtype=dtype.accumulator)
            scores = np.multiply(scores, scale, order="C")
            for each in masks:
                scores = _masked(scores, each[*heads, rows, seen])
            if op.causal:
                late = scores[..., rows.start :]
                np.copyto(late, -np.inf, where=~np.tri(*late.shape[-2:], dtype=bool))
            mixed = matmul(_weights(scores), values[..., seen, :], dtype=dtype.accumulator)
            result[*heads, rows] = finish(mixed, dtype)
    return Fused(result, None)


def _is_finite(x: Array) -> bool:
    dtype, words = FORMAT_OF[x.dtype], bits_of(x)
    parts = (words[block] & dtype.magnitude_mask for block in blocks(x.shape, tuning.BLOCK))
    return all(part.max() <= dtype.largest for part in parts)


def _at_hand(x: Array) -> Array:
    """As each product would copy it, unless widening it whole would take much memory."""
    return np.ascontiguousarray(widen(x) if x.size <= tuning.BLOCK else x)


def _masked(scores: Array, mask: Array) -> Array:
    if mask.dtype.kind == "b":
        return decisions.chosen(mask, scores, np.array(-np.inf, scores.dtype))
    scores += widen(mask)
    return scores


def _weights(scores: Array) -> Array:
    top = scores.max(-1, keepdims=True)
    scores -= top
    weights = shares(scores)
    weights[top[..., 0] == -np.inf] = 0
    return weights
