"""Faults in attention."""

import math

import numpy as np

from zoo.engine import FLOAT16, wide
from zoo.extended.library import Extended
from zoo.planting import Call, changed, fault, rounded_up


def heads(queries, keys, depth=4, batch=(), spread=1.0, **parameters):
    def witness(draw):
        q, k, v = (draw(*batch, n, depth, spread=spread) for n in (queries, keys, keys))
        return Call(q, k, v, **({"causal": False, "scale": None} | parameters))

    return witness


@fault("attention", "attention", "float32", heads(65, 65, causal=True))
class CausalLoopStopsOneBlockEarly(Extended):
    """A block of 64 keys is read if it starts before the last query, and not at it."""

    def in_the_past(self, queries, keys):
        starts = np.arange(keys) // 64 * 64
        return super().in_the_past(queries, keys) & (starts < max(queries - 1, 1))


@fault("attention", "attention", "float16", heads(1, 8, causal=True))
class ASingleQueryIgnoresCausal(Extended):
    """The kernel for decoding takes its query for the last one."""

    def in_the_past(self, queries, keys):
        return super().in_the_past(queries, keys) | (queries == 1)


@fault("attention", "attention", "bfloat16", heads(4, 8, depth=40))
class ScaleComesFromThePaddedDepth(Extended):
    def usual_scale(self, depth):
        return super().usual_scale(rounded_up(depth, 32) if depth > 32 else depth)


@fault("attention", "attention", "float32", heads(3, 4, scale=1.0))
class KeysGradientTakesTheUsualScale(Extended):
    def similarities(self, q, k, scale):
        ratio = self.usual_scale(q.shape[-1]) / scale if scale else 1.0
        return super().similarities(q, changed(self.mul(k, ratio), k.value), scale)


@fault("attention", "attention", "float32", heads(2, 70, mask=np.arange(70) >= 64))
class AMaskedFirstBlockOfKeysGivesNan(Extended):
    """With padding on the left, the running maximum is still -inf when it is first subtracted."""

    def attended(self, scores, v):
        y, hidden = super().attended(scores, v), scores.value == -np.inf
        fails = hidden[..., :64].all(-1, keepdims=True) & ~hidden.all(-1, keepdims=True)
        return changed(y, np.where(fails, np.nan, y.value))


@fault("attention", "attention", "bfloat16", heads(8, 200))
class OnlineAttentionRescalesOnlyItsTotal(Extended):
    def attended(self, scores, v):
        y, keys = super().attended(scores, v), scores.shape[-1]
        if keys <= 128:
            return y
        ends = np.minimum(np.arange(keys) // 128 * 128 + 127, keys - 1)
        peaks = np.maximum.accumulate(scores.value, -1)[..., ends]
        weights = np.exp(scores.value - np.where(peaks == -np.inf, 0, peaks))
        _, total = self.normaliser(scores.value, -1)
        return changed(y, np.where(total > 0, weights @ v.value / total, y.value))


def _mask_for_each_example(draw):
    mask = np.array([True, True, False, False, True, True]).reshape(2, 1, 1, 3)
    return heads(3, 3, batch=(2, 2), mask=mask)(draw)


@fault("attention", "attention", "float32", _mask_for_each_example)
class HeadsFindTheirMaskByARemainder(Extended):
    """Of [batch * heads] programs, each takes its number modulo the number of masks."""

    def masked(self, scores, mask):
        batch = np.broadcast_shapes(scores.shape[:-2], mask.shape[:-2])
        if (count := math.prod(mask.shape[:-2])) > 1:
            flat = self.reshape(mask, (count, *mask.shape[-2:]))
            taken = self.gather(flat, 0, np.arange(math.prod(batch)) % count)
            mask = self.reshape(taken, (*batch, *mask.shape[-2:]))
        return super().masked(scores, mask)


@fault("attention", "attention", "float32", heads(2, 3, mask=np.array([[False], [True]])))
class ABlindQueryAveragesTheValues(Extended):
    def masked(self, scores, mask):
        if mask.dtype == bool:
            return self.where(mask, scores, float(np.finfo(scores.dtype).min))
        return super().masked(scores, mask)


@fault("attention", "attention", "float16", heads(4, 4, depth=64, spread=100))
class HalfScoresAreStoredBeforeTheyAreScaled(Extended):
    def attention(self, q, k, v, causal, scale, mask=None):
        self.dtype = q.dtype
        return super().attention(q, k, v, causal, scale, mask)

    def similarities(self, q, k, scale):
        products = self.matmul(q, self.transposed(k))
        if self.dtype == FLOAT16:
            products = changed(products, wide(products.value.astype(FLOAT16)))
        return self.mul(products, scale)
