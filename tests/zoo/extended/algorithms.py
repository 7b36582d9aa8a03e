"""Correct backends that are `Extended` with another algorithm of the kind that libraries ship."""

import math

import numpy as np

from gradlaw.spec.families import FORWARD_OPS
from zoo.algorithms import WelfordLayerNorm, blocks
from zoo.engine import Var, wide
from zoo.extended.functions import ROOT_HALF
from zoo.extended.library import Extended
from zoo.planting import changed, correct
from zoo.tuned import Tuned, transpose

_OWN = (op for op in FORWARD_OPS if getattr(Extended, op) is not getattr(Tuned, op, None))
correct(*_OWN)(Extended)


@correct("attention")
class FlashAttention(Extended):
    """An online softmax over blocks of keys, whose weights are rounded to the format.

    The backward pass reads the stored result, and rounds the scores' cotangent too.
    """

    def attention(self, q, k, v, causal, scale, mask=None):
        self.dtype = q.dtype
        return super().attention(q, k, v, causal, scale, mask)

    def stored(self, array):
        return wide(array.astype(self.dtype))

    def attended(self, scores, v):
        operands = scores, v
        aliases = [self.alias(x) for x in operands]  # which keep each derivative partial
        plain = super().attended(*aliases)
        peak = np.full((*scores.shape[:-1], 1), -np.inf, scores.dtype)
        shift, total, y = 0, np.zeros_like(peak), np.zeros_like(plain.value)
        for keys in blocks(scores.shape[-1], 4, 16):
            block = scores.value[..., keys]
            previous, peak = peak, np.maximum(peak, self.row_peak(block, -1))
            shift = np.where(peak == -np.inf, 0, peak)
            weights, fade = np.exp(block - shift), np.exp(previous - shift)
            total = total * fade + self.row_total(weights)
            y = y * fade + self.stored(weights) @ v.value[..., keys, :]
        total = np.where(total == 0, 1, total)
        y, weights = y / total, np.exp(scores.value - shift) / total

        def by_scores(g):
            along = self.row_total(g * self.stored(y))
            return self.stored(weights * (g @ transpose(v.value) - along))

        def by_values(g):
            return transpose(self.stored(weights)) @ g

        def edge(x, alias, kernel):
            """Higher derivatives are those of the plain formula."""

            def rule(g):
                gradient = self.sum_to_size(Var(kernel(g.value)), x.shape)
                return changed(self.grad(plain, g, alias), gradient.value)

            return x, rule

        return Var(y, *map(edge, operands, aliases, (by_scores, by_values)))


@correct("variance_along", "batch_norm", "group_norm", "running_statistics")
class WelfordStatistics(WelfordLayerNorm, Extended):
    def squared_deviations(self, x, axis):
        y = super().squared_deviations(x, axis)
        if not x.value.size:
            return y
        return changed(y, self.moments(np.moveaxis(x.value, axis, -1))[1][..., 0] * x.shape[axis])


@correct("batch_norm")
class FoldedBatchNorm(Extended):
    """In evaluation, each channel is one product and one sum, as in torch's kernel."""

    def by_running_statistics(self, x, mean, variance, eps):
        factor = 1 / np.sqrt(variance + eps)
        return self.add(self.mul(x, Var(factor)), Var(-mean * factor))


@correct("cumsum")
class BlockedScan(Extended):
    """Each block is scanned from zero, and then gets the sum of the blocks before it."""

    def scan(self, terms):
        *shape, count = terms.shape
        if count <= 8:
            return super().scan(terms)
        padded = np.pad(terms, [(0, 0)] * len(shape) + [(0, -count % 8)])
        sums = super().scan(padded.reshape(*shape, padded.shape[-1] // 8, 8))
        sums[..., 1:, :] += self.scan(sums[..., :-1, -1])[..., None]
        return sums.reshape(padded.shape)[..., :count]


@correct("cumsum")
class DoublingScan(Extended):
    """Hillis and Steele's, in which each result is a tree of its own."""

    def scan(self, terms):
        sums, reach = terms.copy(), 1
        while reach < terms.shape[-1]:
            sums[..., reach:] = sums[..., reach:] + sums[..., :-reach]
            reach *= 2
        return sums


@correct("gelu")
class TextbookGelu(Extended):
    """By 1 + erf and 1 + tanh, which are right in the lower tail only beside x itself."""

    def gate(self, x, approximate):
        if approximate == "tanh":
            return self.mul(self.add(self.tanh(self.tanh_argument(x)), 1.0), 0.5)
        return self.mul(self.add(self.erf(self.mul(x, ROOT_HALF)), 1.0), 0.5)


@correct("add_at")
class UpdatesAreSummedFirst(Extended):
    """From the last to the first, and only then added to x."""

    def add_into(self, totals, where, terms):
        sums = np.full_like(totals, -0.0)
        super().add_into(sums, (*where[:-1], where[-1][::-1]), np.flip(terms, len(where) - 1))
        totals += sums


@correct("linear")
class SumsStartFromTheBias(Extended):
    def projected(self, rows, weight, bias):
        y = super().projected(rows, weight, bias)
        sums = np.zeros_like(y.value) + (0 if bias is None else bias.value)
        for panel in blocks(rows.shape[1], 1, 16):
            sums += self.gemm(rows.value[:, panel], weight.value[:, panel].T)
        return changed(y, sums)


@correct("prod_along")
class ProductFromLeftToRight(Extended):
    """Its gradient comes from a tree of neighbours."""

    def paired(self, x, axis):
        return (self.gather(x, axis, np.arange(x.shape[axis] // 2) * 2 + k) for k in (0, 1))

    def prod_along(self, x, axis):
        y = super().prod_along(x, axis)
        if not x.shape[axis]:
            return y
        return changed(y, np.multiply.accumulate(wide(x.value), axis).take(-1, axis))


@correct("rsqrt", "expm1", "exp2", "log2")
class OtherRules(Extended):
    def d_rsqrt(self, g, x, y):
        return self.mul(self.mul(g, -0.5), self.mul(self.mul(y, y), y))

    def d_expm1(self, g, x, y):
        return self.mul(g, self.add(y, 1.0))

    def d_exp2(self, g, x, y):
        return self.mul(self.mul(g, math.log(2)), y)

    def d_log2(self, g, x, y):
        return self.mul(self.div(g, x), math.log2(math.e))
