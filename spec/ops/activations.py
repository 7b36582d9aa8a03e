"""Activations that are composed of the scalar functions."""

from fractions import Fraction

from gradlaw.spec.constants import PI, square_root
from gradlaw.spec.declaration import declare
from gradlaw.spec.ops.functions import erfc, exp, log1p, sigmoid
from gradlaw.spec.ops.masks import equal, isinf, where
from gradlaw.spec.ops.means import Widened
from gradlaw.spec.ops.selection import maximum, minimum
from gradlaw.spec.parameters import Approximation
from gradlaw.spec.shapes import Shape, require_finite
from gradlaw.spec.traits import Elementwise
from gradlaw.spec.values import Value

GELU_REACH = 64
"""Beyond it, each of gelu's gates is 0 or 1 in every format."""
ROOT_HALF = square_root(Fraction(1, 2))
GELU_SLOPE = square_root(8 / PI)
GELU_CUBIC = GELU_SLOPE * Fraction("0.044715")


class Silu(Elementwise, Widened):
    """x * sigmoid(x)."""

    def formula(self, x: Value) -> Value:
        return x * sigmoid(x)


class Gelu(Elementwise, Widened):
    """x times the normal distribution's share below x, or with "tanh" the usual approximation."""

    approximate: Approximation = "none"

    def formula(self, x: Value) -> Value:
        x = maximum(x, -GELU_REACH)
        near = minimum(x, GELU_REACH)
        # 1 + erf and 1 + tanh would cancel in the lower tail.
        if self.approximate == "tanh":
            return x * sigmoid(near * (GELU_SLOPE + GELU_CUBIC * (near * near)))
        return x * (0.5 * erfc(near * -ROOT_HALF))


class LeakyRelu(Elementwise, Widened):
    """x where it is positive, and else x * slope."""

    slope: float = 0.01

    def result_shape(self, *shapes: Shape) -> Shape:
        require_finite(slope=self.slope)
        return shapes[0]

    def formula(self, x: Value) -> Value:
        return where(x > 0, x, x * self.slope)


class Logaddexp(Elementwise, Widened):
    """log(exp(a) + exp(b)), with no overflow. Two equal infinities give that infinity."""

    takes = "a[...], b[...]"
    takes_literal = True

    def formula(self, a: Value, b: Value) -> Value:
        high, low = maximum(a, b), minimum(b, a)  # at a tie, one is a and the other b
        gap = where(equal(a, b) & isinf(high), 0, low - high)
        return high + log1p(exp(gap))


class Softplus(Elementwise, Widened):
    """log(1 + exp(x)), as logaddexp(x, 0)."""

    def formula(self, x: Value) -> Value:
        return Logaddexp().formula(x, x.constant(0))


silu = declare(Silu)
gelu = declare(Gelu)
leaky_relu = declare(LeakyRelu)
logaddexp = declare(Logaddexp)
softplus = declare(Softplus)
