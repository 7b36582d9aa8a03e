"""Scaled dot-product attention."""

from fractions import Fraction
from functools import reduce
from math import inf

from gradlaw.spec.constants import square_root
from gradlaw.spec.declaration import Example, declare
from gradlaw.spec.errors import BadExtent, BadRank
from gradlaw.spec.ops.broadcasting import BroadcastTo
from gradlaw.spec.ops.masks import diagonals, equal, where
from gradlaw.spec.ops.matrices import transposed
from gradlaw.spec.ops.means import Widened
from gradlaw.spec.ops.movement import unsqueeze
from gradlaw.spec.ops.softmaxes import Softmax, peak
from gradlaw.spec.parameters import Scale
from gradlaw.spec.rounding import Number
from gradlaw.spec.shapes import Shape, broadcast
from gradlaw.spec.values import Value


class Attention(Widened):
    """softmax(q @ k^T * scale) @ v, over the keys that each query may see.

    A bool mask is true where a key may be seen, and a float mask is added to the scores. A query
    that sees no key gives every value a weight of zero.
    """

    takes = (
        "q[..., queries, depth], k[..., keys, depth], v[..., keys, width],"
        " mask?:mask[..., queries, keys]"
    )
    example = Example((2, 2, 3, 4), (2, 2, 5, 4), (2, 2, 5, 4))

    causal: bool = False
    scale: Scale = None

    def result_shape(self, *shapes: Shape) -> Shape:
        q, k, v, *mask = shapes
        if min(map(len, (q, k, v))) < 2:
            raise BadRank("q, k and v need rank 2 or more")
        if q[-1] != k[-1] or k[-2] != v[-2]:
            raise BadExtent("q and k must have one depth, and k and v one length")
        batch = reduce(broadcast, (q[:-2], k[:-2], v[:-2]))
        for shape in mask:
            BroadcastTo((*batch, q[-2], k[-2])).result_shape(shape)
        return (*batch, q[-2], v[-1])

    def factor(self, depth: int) -> Number:
        return square_root(Fraction(1, depth or 1)) if self.scale is None else self.scale

    def scores(self, q: Value, k: Value, mask: Value | None = None) -> Value:
        scores = (q @ transposed(k)) * self.factor(q.shape[-1])
        if mask is not None:
            scores = scores + mask if mask.dtype.is_float else where(mask, scores, -inf)
        if self.causal:
            scores = where(diagonals(q, *scores.shape[-2:]) <= 0, scores, -inf)
        return scores

    def formula(self, q: Value, k: Value, v: Value, mask: Value | None = None) -> Value:
        scores = self.scores(q, k, mask)
        is_blind = unsqueeze(equal(peak(scores, -1), -inf), axis=-1)
        weights = Softmax(axis=-1).formula(where(is_blind, 0, scores))
        return where(is_blind, 0, weights) @ v


attention = declare(Attention)
