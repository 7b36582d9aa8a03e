"""The softmax family, each by its stable formula."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from gradlaw.spec.declaration import Example, declare
from gradlaw.spec.errors import BadCase, BadExtent, several
from gradlaw.spec.formats import int64
from gradlaw.spec.ops.arithmetic import cast
from gradlaw.spec.ops.broadcasting import sum, sum_along
from gradlaw.spec.ops.functions import exp, log
from gradlaw.spec.ops.indexing import gather
from gradlaw.spec.ops.lookups import Offsets, take
from gradlaw.spec.ops.masks import not_equal, where
from gradlaw.spec.ops.means import Mean, Widened
from gradlaw.spec.ops.movement import detach, reshape, unsqueeze
from gradlaw.spec.ops.selection import max_along, select
from gradlaw.spec.parameters import Ignored, Targets
from gradlaw.spec.rounding import exact_value
from gradlaw.spec.shapes import Shape, require_indices, require_rank, require_shape
from gradlaw.spec.traits import AlongAxis, Reduces
from gradlaw.spec.values import V, Value
from gradlaw.spec.words import Words


def peak(x: V, axis: int) -> V:
    """The maximum along an axis, as a constant. That of an empty axis is +0.0."""
    return (max_along if x.shape[axis] else sum_along)(detach(x), axis=axis)


class OfLogits(Widened):
    """One of the softmax family: it takes the exponentials of its operand less the maximum."""


class Softmax(AlongAxis, OfLogits):
    """exp(x - max), divided by its sum along the axis."""

    def formula(self, x: Value) -> Value:
        weights = exp(x - unsqueeze(peak(x, self.axis), axis=self.axis))
        return weights / unsqueeze(sum_along(weights, axis=self.axis), axis=self.axis)


class LogSoftmax(AlongAxis, OfLogits):
    """(x - max) - log(sum(exp(x - max))), along the axis."""

    def formula(self, x: Value) -> Value:
        shifted = x - unsqueeze(peak(x, self.axis), axis=self.axis)
        return shifted - unsqueeze(log(sum_along(exp(shifted), axis=self.axis)), axis=self.axis)


class Logsumexp(Reduces, OfLogits):
    """log(sum(exp(x - max))) + max, along an axis, which is removed."""

    def formula(self, x: Value) -> Value:
        top = peak(x, self.axis)
        # Subtracting an infinite maximum would give NaN, so nothing is subtracted there.
        shift = select(x.constant(exact_value(x.dtype, x.dtype.largest)), abs(top), 0, top)
        return log(sum_along(exp(x - unsqueeze(shift, axis=self.axis)), axis=self.axis)) + shift


class CrossEntropy(OfLogits):
    """The mean, over the rows of [rows, classes] logits, of -log_softmax at each row's target.

    `targets` is a list or a tensor. A row whose target is `ignore_index` does not count.
    """

    takes = "x[rows, classes], labels?:index[rows]"
    example = Example((3, 7), targets=(1, 6, 0))
    added = ("labels", "ignore_index")

    targets: Targets = ()
    ignore_index: Ignored = None

    @classmethod
    def build(cls, parameters: Mapping[str, Any]) -> Self:
        if "targets" not in parameters and not parameters.get("given"):
            raise BadCase(f"{cls.name}: the parameter 'targets' is missing")
        return super().build(parameters)

    @classmethod
    def from_named(cls, values: dict[str, Any]) -> tuple[Self, list[Any]]:
        """A tensor of targets is the operand `labels`."""
        if isinstance(values.get("targets"), Value) and "labels" not in values:
            values["labels"] = values.pop("targets")
        return super().from_named(values)

    def result_shape(self, *shapes: Shape) -> Shape:
        if self.given and self.targets:
            raise BadCase("it takes a list of targets or a tensor of them, and not both")
        require_rank(shapes[0], 2)
        rows = shapes[0][0]
        if self.given:
            require_shape("the targets", shapes[1], (rows,))
        elif len(self.targets) != rows:
            raise BadExtent(f"it needs {several(rows, 'target')}, one for each row")
        self.check_indices(shapes[0], self.targets)
        return ()

    def check_indices(self, shape: Shape, indices: Sequence[int]) -> None:
        """An ignored row reads class 0."""
        require_indices([0 if x == self.ignore_index else x for x in set(indices)], shape[1])

    def formula(self, x: Value, *labels: Value) -> Value:
        return self.loss(LogSoftmax(axis=1).formula(x), *labels)

    def loss(self, log_probabilities: Value, labels: Value | None = None) -> Value:
        rows, classes = shape = log_probabilities.shape
        flat = reshape(log_probabilities, shape=(rows * classes,))
        if labels is None and self.ignore_index is None:
            chosen = [row * classes + target for row, target in enumerate(self.targets)]
            return Mean().formula(-gather(flat, axis=0, indices=chosen))
        if labels is None:
            labels = flat.leaf(Words.of_numbers(int64, (rows,), self.targets))
        column, places = unsqueeze(cast(labels, dtype=int64), axis=1), Offsets(1, shape, False)
        if self.ignore_index is None:
            return Mean().formula(-take(flat, places(column), axis=0))
        counts = not_equal(column, self.ignore_index)
        losses = -take(flat, places(where(counts, column, 0)), axis=0)
        return sum(where(counts, losses, 0)) / sum(cast(counts, dtype=flat.dtype))


softmax = declare(Softmax)
log_softmax = declare(LogSoftmax)
logsumexp = declare(Logsumexp)
cross_entropy = declare(CrossEntropy)
