"""The softmax family, each by its stable formula."""

from gradlaw.spec.declaration import Example, declare
from gradlaw.spec.errors import BadExtent, several
from gradlaw.spec.ops.broadcasting import sum_along
from gradlaw.spec.ops.functions import exp, log
from gradlaw.spec.ops.indexing import gather, require_indices
from gradlaw.spec.ops.means import Mean, Widened
from gradlaw.spec.ops.movement import detach, reshape, unsqueeze
from gradlaw.spec.ops.selection import max_along, select
from gradlaw.spec.parameters import (
    Targets,
)
from gradlaw.spec.rounding import exact_value
from gradlaw.spec.shapes import Shape, require_rank
from gradlaw.spec.traits import (
    AlongAxis,
    Reduces,
)
from gradlaw.spec.values import V, Value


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
    """The mean, over the rows of [rows, classes] logits, of -log_softmax at each row's target."""

    takes = "x[rows, classes]"
    example = Example((3, 7), targets=(1, 6, 0))

    targets: Targets

    def result_shape(self, *shapes: Shape) -> Shape:
        require_rank(shapes[0], 2)
        rows, classes = shapes[0]
        if len(self.targets) != rows:
            raise BadExtent(f"it needs {several(rows, 'target')}, one for each row")
        require_indices(self.targets, classes)
        return ()

    def formula(self, x: Value) -> Value:
        return self.loss(LogSoftmax(axis=1).formula(x))

    def loss(self, log_probabilities: Value) -> Value:
        rows, classes = log_probabilities.shape
        flat = reshape(log_probabilities, shape=(rows * classes,))
        chosen = [row * classes + target for row, target in enumerate(self.targets)]
        return Mean().formula(-gather(flat, axis=0, indices=chosen))


softmax = declare(Softmax)
log_softmax = declare(LogSoftmax)
logsumexp = declare(Logsumexp)
cross_entropy = declare(CrossEntropy)
