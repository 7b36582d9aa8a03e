"""What else is taken along an axis: running sums, products, variances and lengths."""

from gradlaw.spec.declaration import Primitive, Saved, declare
from gradlaw.spec.ops.broadcasting import sum_along
from gradlaw.spec.ops.functions import exp2, log2, sqrt
from gradlaw.spec.ops.masks import equal, where
from gradlaw.spec.ops.means import MeanAlong, Widened
from gradlaw.spec.ops.movement import concat, flip, narrow, squeeze, unsqueeze
from gradlaw.spec.ops.selection import abs, clamp
from gradlaw.spec.ops.softmaxes import peak
from gradlaw.spec.ops.steps import floor
from gradlaw.spec.parameters import Correction
from gradlaw.spec.shapes import Shape, require_finite
from gradlaw.spec.traits import AlongAxis, Reduces, Sums
from gradlaw.spec.values import Value


class Cumsum(AlongAxis, Sums, Primitive):
    """At each position, the sum of the row up to it. Its adjoint does so from the other end."""

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        return flip(self(flip(cotangent, axis=self.axis)), axis=self.axis)


class ProdAlong(Reduces, Widened):
    """The product along an axis, by halves. Nothing is divided, so zeros have gradients too."""

    def formula(self, x: Value) -> Value:
        axis = self.axis
        if not x.shape[axis]:
            return sum_along(x, axis=axis) + 1
        while half := x.shape[axis] // 2:
            pairs = narrow(x, axis, 0, half) * narrow(x, axis, half, half)
            x = concat([pairs, narrow(x, axis, 2 * half, 1)], axis) if x.shape[axis] % 2 else pairs
        return squeeze(x, axis=axis)


class VarianceAlong(Reduces, Widened):
    """The sum of the squared differences from the mean, over the extent less `correction`."""

    correction: Correction = 0.0

    def result_shape(self, *shapes: Shape) -> Shape:
        require_finite(correction=self.correction)
        return super().result_shape(*shapes)

    def formula(self, x: Value) -> Value:
        centred = x - unsqueeze(MeanAlong(self.axis).formula(x), axis=self.axis)
        count = max(x.shape[self.axis] - self.correction, 0)
        return sum_along(centred * centred, axis=self.axis) / count


class NormAlong(Reduces, Widened):
    """The Euclidean length along an axis. No square overflows, and the gradient at 0 is zero."""

    def formula(self, x: Value) -> Value:
        # A power of two brings the largest element just far enough in for its square to be safe.
        lowest, highest = x.dtype.quantum_exponent, x.dtype.max_exponent + 1
        exponent = clamp(floor(log2(peak(abs(x), self.axis))), lowest, highest)
        scale = exp2(clamp(exponent, -3 * highest // 8, 3 * highest // 8) - exponent)
        scaled = x * unsqueeze(scale, axis=self.axis)
        squares = sum_along(scaled * scaled, axis=self.axis)
        is_zero = equal(squares, 0)
        return where(is_zero, 0, sqrt(where(is_zero, 1, squares))) / scale


cumsum = declare(Cumsum)
prod_along = declare(ProdAlong)
variance_along = declare(VarianceAlong)
norm_along = declare(NormAlong)
