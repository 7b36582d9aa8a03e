"""Means, and the pattern that they share with the softmax family and the norms."""

from math import prod

from gradlaw.spec.declaration import AlongAxis, Composite, declare
from gradlaw.spec.ops.arithmetic import cast
from gradlaw.spec.ops.broadcasting import sum, sum_along
from gradlaw.spec.shapes import Shape, replace_axis
from gradlaw.spec.values import Value


class Widened(Composite):
    """Widens its operand to the accumulator's format, works there, and rounds once."""

    def formula(self, x: Value) -> Value:
        raise NotImplementedError

    def compose(self, *operands: Value) -> Value:
        (x,) = operands
        if x.dtype is x.dtype.accumulator:
            return self.formula(x)
        return cast(self.formula(cast(x, dtype=x.dtype.accumulator)), dtype=x.dtype)


class Mean(Widened):
    """The sum of every element, divided by the count."""

    def result_shape(self, *shapes: Shape) -> Shape:
        return ()

    def formula(self, x: Value) -> Value:
        return sum(x) / prod(x.shape)


class MeanAlong(AlongAxis, Widened):
    """The sum along an axis, which is removed, divided by its extent."""

    def result_shape(self, *shapes: Shape) -> Shape:
        return replace_axis(shapes[0], self.axis)

    def formula(self, x: Value) -> Value:
        return sum_along(x, axis=self.axis) / x.shape[self.axis]


mean = declare(Mean)
mean_along = declare(MeanAlong)
