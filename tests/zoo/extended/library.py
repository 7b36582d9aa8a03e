"""The whole library, which ends with attention."""

import numpy as np

from zoo.extended.layers import Layers


class Extended(Layers):
    def usual_scale(self, depth):
        return max(depth, 1) ** -0.5

    def similarities(self, q, k, scale):
        return self.mul(self.matmul(q, self.transposed(k)), scale)

    def masked(self, scores, mask):
        return self.where(mask, scores, -np.inf) if mask.dtype == bool else self.add(scores, mask)

    def in_the_past(self, queries, keys):
        return self.on_and_below(queries, keys, 0)

    def scores(self, q, k, mask, causal, scale):
        scores = self.similarities(q, k, self.usual_scale(q.shape[-1]) if scale is None else scale)
        scores = scores if mask is None else self.masked(scores, mask)
        if causal:
            return self.choose(self.in_the_past(*scores.shape[-2:]), scores, -np.inf)
        return scores

    def attended(self, scores, v):
        sees = self.row_peak(scores.value, -1) != -np.inf
        weights = self.softmax(self.only(sees, scores), len(scores.shape) - 1)
        return self.matmul(self.only(sees, weights), v)

    def attention(self, q, k, v, causal, scale, mask=None):
        def formula(q, k, v, mask):
            return self.attended(self.scores(q, k, mask, causal, scale), v)

        return self.in_accumulator(formula, q, k, v, mask)
