"""Enclosures as tensors, and the few extra primitives that the models are written with."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from gradlaw.engine.tensor import Tensor, data_of, kernels_of
from gradlaw.fast.arrays import Array
from gradlaw.fast.kernels import FAST
from gradlaw.laws.bounds.enclosure import Enclosure, scale
from gradlaw.laws.bounds.kernels import Direct, Enclosing
from gradlaw.spec import ops
from gradlaw.spec.declaration import Op, Primitive, Reads, Saved
from gradlaw.spec.formats import Format, float64
from gradlaw.spec.ops.broadcasting import stretch
from gradlaw.spec.ops.images import HEIGHT, WIDTH_AFTER_HEIGHT, MaxPool, as_lanes
from gradlaw.spec.shapes import Shape, Signature, broadcast
from gradlaw.spec.traits import AlongAxis, Linear, Moves
from gradlaw.spec.values import Value

Change = Callable[[Enclosure], Enclosure]


def lifted(x: Enclosure, kernels: Enclosing) -> Tensor:
    return Tensor(kernels, x, x.dtype, np.shape(x.low))


def enclosure_of(x: Value) -> Enclosure:
    return cast("Enclosure", data_of(cast("Tensor", x)))


def unchanged(x: Enclosure) -> Enclosure:
    return x


def freed(x: Enclosure) -> Enclosure:
    return replace(x, free=x.dtype.is_float, terms=None)


class Altered(Direct):
    """Changes a value on the way forward, and its cotangent on the way back."""

    kinds = Moves.kinds

    ahead: Change = unchanged
    back: Change = unchanged
    again: Change | None = None
    """For a second derivative's cotangent. `back` acts on each element alone, so it will do."""

    def enclose(self, *operands: Enclosure) -> Enclosure:
        return self.ahead(operands[0])

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        return Altered(self.back, self.again or self.back)(cotangent)


class Given(Direct):
    """A result that is already known, with a derivative rule: `rule(cotangent, x, result)`."""

    result: Enclosure
    rule: Callable[[Value, Value, Value], Value]
    reads = Reads.FIRST | Reads.OUTPUT

    def result_shape(self, *shapes: Shape) -> Shape:
        return np.shape(self.result.low)

    def enclose(self, *operands: Enclosure) -> Enclosure:
        return self.result

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        return self.rule(cotangent, saved.operand, saved.output)


class Pulled(Direct):
    """A step of which only the gradients are wanted: `rule(cotangent, position)`."""

    takes = "*operands[...]"

    result: Signature
    rule: Callable[[Enclosure, int], Enclosure]

    def result_format(self, *formats: Format) -> Format:
        return self.result.dtype

    def result_shape(self, *shapes: Shape) -> Shape:
        return self.result.shape

    def enclose(self, *operands: Enclosure) -> Enclosure:
        return Enclosure.point(self.result.dtype, np.zeros(self.result.shape))

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        kernels = cast("Enclosing", kernels_of(cast("Tensor", cotangent)))
        return lifted(self.rule(enclosure_of(cotangent), position), kernels)


class Stored(Linear, Primitive):
    """A value that may be rounded to `dtype` this often on the way ahead, and its cotangent."""

    dtype: Format
    ahead: int
    back: int

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        return Stored(self.dtype, self.back, self.back)(cotangent)


class Mix(ops.Matmul):
    """A matrix product of operands whose elements were each rounded on their own."""

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        a, b = saved.operands
        return (
            self(cotangent, ops.transposed(b))
            if position == 0
            else self(ops.transposed(a), cotangent)
        )


def range_top(dtype: Format, factors: float = 4) -> float:
    """A product of this many numbers up to it is finite (clause `bound.range`)."""
    return float(2.0 ** (dtype.max_exponent / factors))


def magnitude_of(x: Enclosure) -> Array:
    return np.asarray(np.abs(x.low) if x.is_point else np.maximum(np.abs(x.low), np.abs(x.high)))


def outside_range(
    x: Enclosure, dtype: Format, *, infinite: bool = False, factors: float = 4
) -> Array:
    """Where an element lies outside the range. Zero and NaN lie inside."""
    highest, magnitude = range_top(dtype, factors), magnitude_of(x)
    extreme = (magnitude > highest) | ((magnitude < 1 / highest) & (magnitude > 0))
    return np.asarray(extreme & (infinite | (magnitude <= scale(float64).largest)))


def largest_in_each_row(x: Enclosure, axis: int = -1) -> Enclosure:
    return Enclosure.point(x.dtype, np.fmax.reduce(magnitude_of(x), axis, keepdims=True, initial=0))


def lanes_of(op: Op, operands: Sequence[Tensor]) -> Tensor:
    """What a maximum chooses among, along a last axis. For a minimum, these are negated."""
    x = operands[0]
    if isinstance(op, MaxPool):
        return as_lanes(op.unfolded(op.unfolded(x, HEIGHT), WIDTH_AFTER_HEIGHT))
    if isinstance(op, AlongAxis):
        others = [axis for axis in range(len(x.shape)) if axis != op.axis]
        return ops.permute(x, axes=[*others, op.axis])
    a, b = operands if len(operands) == 2 else (x.constant(0), x)
    shape = broadcast(a.shape, b.shape)
    return ops.concat([ops.unsqueeze(stretch(y, shape), axis=-1) for y in (a, b)], axis=-1)


def real_lanes(op: Op, shape: Shape) -> Array | bool:
    """Which lanes are elements of their own. A padded pool fills its windows with repeats."""
    if not (isinstance(op, MaxPool) and op.padding):
        return True
    image = (1, 1, *shape[2:])
    positions = np.arange(shape[2] * shape[3], dtype=np.float64).reshape(image)
    lanes = data_of(lanes_of(op, [Tensor(FAST, positions, float64, image)]))
    return np.asarray(np.diff(np.maximum.accumulate(lanes, -1), axis=-1, prepend=-1) > 0)
