"""Means, and the pattern that they share with the softmax family and the norms."""

from math import prod
from typing import Any

from gradlaw.spec.declaration import Composite, declare
from gradlaw.spec.ops.arithmetic import cast
from gradlaw.spec.ops.broadcasting import sum, sum_along
from gradlaw.spec.shapes import Shape
from gradlaw.spec.traits import Averages, Reduces
from gradlaw.spec.values import Value


class Widened(Composite):
    """Widens its operands to the accumulator's format, works there, and rounds once."""

    def formula(self, *operands: Any, **none: Any) -> Value:
        raise NotImplementedError

    def compose(self, *operands: Value) -> Value:
        dtype = operands[0].dtype
        if dtype is dtype.accumulator:
            return self.formula(*operands)
        widened = [cast(x, dtype=dtype.accumulator) if x.dtype is dtype else x for x in operands]
        return cast(self.formula(*widened), dtype=dtype)


class Mean(Averages, Widened):
    """The sum of every element, divided by the count."""

    def result_shape(self, *shapes: Shape) -> Shape:
        return ()

    def formula(self, x: Value) -> Value:
        return sum(x) / prod(x.shape)


class MeanAlong(Reduces, Averages, Widened):
    """The sum along an axis, which is removed, divided by its extent."""

    def formula(self, x: Value) -> Value:
        return sum_along(x, axis=self.axis) / x.shape[self.axis]


mean = declare(Mean)
mean_along = declare(MeanAlong)
