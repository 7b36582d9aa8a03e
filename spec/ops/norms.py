"""The norms over the last axis."""

import math

from gradlaw.spec.declaration import Example, declare
from gradlaw.spec.errors import BadExtent, BadRank
from gradlaw.spec.ops.functions import sqrt
from gradlaw.spec.ops.means import MeanAlong, Widened
from gradlaw.spec.ops.movement import unsqueeze
from gradlaw.spec.parameters import (
    Epsilon,
)
from gradlaw.spec.shapes import Shape
from gradlaw.spec.values import Value


class Norm(Widened):
    """A norm over the last axis, with no weight and no bias."""

    takes = "x[..., n]"
    example = Example((2, 3, 7), eps=1e-3)

    eps: Epsilon

    def result_shape(self, *shapes: Shape) -> Shape:
        if not shapes[0]:
            raise BadRank("it needs a last axis")
        if not 0 <= self.eps < math.inf:
            raise BadExtent(f"eps must be finite and not negative, not {self.eps}")
        return shapes[0]

    def row_mean(self, x: Value) -> Value:
        return unsqueeze(MeanAlong(axis=-1).formula(x), axis=-1)

    def scaled(self, x: Value) -> Value:
        return x / sqrt(self.row_mean(x * x) + self.eps)


class LayerNorm(Norm):
    """`rms_norm` of x minus its mean, over the last axis."""

    def formula(self, x: Value) -> Value:
        return self.scaled(x - self.row_mean(x))


class RmsNorm(Norm):
    """x / sqrt(mean(x * x) + eps), over the last axis."""

    def formula(self, x: Value) -> Value:
        return self.scaled(x)


layer_norm = declare(LayerNorm)
rms_norm = declare(RmsNorm)
