"""`attention` and its gradients, for a block of queries at a time.

Each takes the composition's steps in the accumulator's format. The blocks follow in row-major
order, and so a fold over the queries, or over a batch that was stretched, goes on from block to
block.
"""

from collections.abc import Iterator
from functools import partial
from math import prod

import numpy as np

from gradlaw.fast import decisions, functions, jit, products, sums, tuning
from gradlaw.fast.arrays import FORMAT_OF, NUMPY_TYPES, Array, bits_of, constant, finish, widen
from gradlaw.fast.blocks import Block, blocks, in_chunks, spans
from gradlaw.spec.kernels import Fused
from gradlaw.spec.ops.attention import Attention
from gradlaw.spec.shapes import Shape, broadcast, with_rank

_Q, _K, _V, _MASK = range(4)


def attention(op: Attention, *operands: Array) -> Fused[Array]:
    layer, (q, k, *_) = _Layer(op, *operands), operands
    if broadcast(q.shape[:-2], k.shape[:-2]) != layer.batch:  # several results share their scores
        return Fused(layer.value(), None)
    is_widened = layer.dtype is not layer.dtype.accumulator  # then its casts are reached last
    order = None if is_widened else [at for at in (_V, _MASK, _Q, _K) if at < len(operands)]
    return Fused(layer.value(), partial(_gradient, layer, [x.shape for x in operands]), order)


class _Layer:
    def __init__(self, op: Attention, q: Array, k: Array, v: Array, *mask: Array) -> None:
        self.op, self.dtype = op, FORMAT_OF[q.dtype]
        self.shape = op.result_shape(q.shape, k.shape, v.shape)
        self.batch, self.queries, (self.keys, depth) = self.shape[:-2], q.shape[-2], k.shape[-2:]
        self.scores = (*self.batch, self.queries, self.keys)
        self.scale = constant(self.dtype.accumulator, op.factor(depth))
        self.product = partial(products.matmul, dtype=self.dtype.accumulator)
        self.q, self.k, self.v = (np.broadcast_to(x, self.batch + x.shape[-2:]) for x in (q, k, v))
        self.mask = np.broadcast_to(mask[0], self.scores) if mask else None

        self.room, side = (q.nbytes + k.nbytes + v.nbytes) // 24, v.shape[-1]
        self.row, self.head = max(self.keys, depth, side), self.keys * max(depth, side)
        jit.pays(prod(self.scores) * (depth + side), tuning.JIT_PRODUCTS)  # no block would load it

    def cuts(self, elements: int) -> tuple[Iterator[Block], list[slice]]:
        """Of the batch, and of the queries. A band reads all the keys, so it is not very thin."""
        limit = max(tuning.CHUNK, min(max(elements, 32 * self.keys), self.room))
        heads = blocks(self.batch, limit // max(self.queries * self.row, self.head))
        return heads, spans(self.queries, limit // self.row)

    def value(self) -> Array:
        """A hidden key's weight is +0.0. It changes no total, unless its value is not finite."""
        result = np.empty(self.shape, self.q.dtype)
        batches, bands = self.cuts(tuning.BLOCK)
        for heads in batches:
            columns, values = _at_hand(self.k[heads].mT), _at_hand(self.v[heads])
            skips = self.op.causal and len(bands) > 1 and _is_finite(values)
            for rows in bands:
                seen = slice(rows.stop if skips else None)
                weights, _, _ = self.weights(heads, rows, columns[..., seen])
                mixed = self.product(weights, values[..., seen, :])
                result[*heads, rows] = finish(mixed, self.dtype)
        return result

    def weights(self, heads: Block, rows: slice, columns: Array) -> tuple[Array, Array, Array]:
        """For the first keys, as many as `columns` has. Also their exponentials, and the totals."""
        scores = np.multiply(self.product(self.q[*heads, rows], columns), self.scale, order="C")
        if self.mask is not None and self.mask.dtype.kind != "b":
            scores += widen(self.mask[*heads, rows, : scores.shape[-1]])
        scores = self.hiding(scores, heads, rows, -np.inf)
        top = scores.max(-1, keepdims=True)
        scores -= top
        powers = functions.evaluate("exp", scores)
        totals = sums.along(powers, powers.ndim - 1)[..., None]
        weights, is_blind = np.divide(powers, totals, out=scores), top[..., 0] == -np.inf
        weights[is_blind] = totals[is_blind] = 0  # no other total is below 1
        return weights, powers, totals

    def hiding(self, x: Array, heads: Block, rows: slice, filler: float) -> Array:
        if self.mask is not None and self.mask.dtype.kind == "b":
            mask = self.mask[*heads, rows, : x.shape[-1]]
            x = decisions.chosen(mask, x, np.array(filler, x.dtype))
        if self.op.causal:
            x[..., rows.stop :] = filler
            near = x[..., rows.start : rows.stop]
            np.copyto(near, filler, where=~np.tri(near.shape[-2], near.shape[-1], dtype=np.bool))
        return x

    def slopes(self, heads: Block, rows: slice, columns: Array, offered: Array) -> Array:
        """The gradient of the scaled scores, from that of the weights."""
        weights, powers, totals = self.weights(heads, rows, columns)
        shares = np.divide(offered, totals, order="C")
        weights *= shares
        shares += sums.along(np.negative(weights, out=weights), weights.ndim - 1)[..., None]
        shares *= powers
        shares[totals[..., 0] == 0] = 0
        return self.hiding(shares, heads, rows, 0)


def _is_finite(x: Array) -> bool:
    dtype, words = FORMAT_OF[x.dtype], bits_of(x)
    parts = (words[block] & dtype.magnitude_mask for block in blocks(x.shape, tuning.BLOCK))
    return all(part.max() <= dtype.largest for part in parts)


def _at_hand(x: Array) -> Array:
    """As each product would copy it, unless widening it whole would take much memory."""
    return np.ascontiguousarray(widen(x) if x.size <= tuning.BLOCK else x)


def _pieces(layer: _Layer, cotangent: Array, position: int) -> Iterator[tuple[Block, Array]]:
    """The gradient of an operand as it was stretched to the whole batch, block by block."""
    batches, bands = layer.cuts(tuning.PANEL // 2)  # without numba, carrying a product on is slow
    for heads in batches:
        columns, values = _at_hand(layer.k[heads].mT), _at_hand(layer.v[heads].mT)
        total = None
        for rows in bands:
            given = cotangent[*heads, rows]
            if position == _V:
                left, (right, _, _) = given, layer.weights(heads, rows, columns)
            else:
                right = layer.slopes(heads, rows, columns, layer.product(given, values))
                if position == _MASK:
                    yield (*heads, rows, slice(None)), right
                    continue
                left, right = layer.q[*heads, rows], right * layer.scale
            if position == _Q:
                yield (*heads, rows, slice(None)), layer.product(right, layer.k[heads])
            elif total is None:
                total = np.ascontiguousarray(layer.product(left.mT, right))
            else:
                products.carry_on(total, widen(left).mT, right)
        if total is not None:
            yield from (
                ((*heads, keys, slice(None)), total.mT[..., keys, :])
                for keys in spans(layer.keys, tuning.BLOCK * layer.keys // total.size)
            )


def _gradient(layer: _Layer, shapes: list[Shape], cotangent: Array, position: int) -> Array:
    shape, pieces = shapes[position], _pieces(layer, cotangent, position)
    stretched = layer.scores if position == _MASK else layer.batch + shape[-2:]
    if shape == stretched:
        result = np.empty(shape, cotangent.dtype)
        for block, piece in pieces:
            result[block] = finish(piece, layer.dtype)
        return result
    total = np.zeros(with_rank(shape, len(stretched)), NUMPY_TYPES[layer.dtype.accumulator])
    for block, piece in pieces:
        own = (cut if n > 1 else slice(None) for cut, n in zip(block, total.shape, strict=True))
        sums.carry_on(total[*own], piece)
    return in_chunks(partial(finish, dtype=layer.dtype), layer.dtype, total).reshape(shape)
