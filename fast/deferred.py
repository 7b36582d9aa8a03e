"""Kernels that only note each primitive, so that a composition can run a block at a time.

The composition, and the tape over it, say which primitives there are and in what order their
gradients are added. So whatever is evaluated from these notes has the composition's words.
"""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from math import prod

import numpy as np

from gradlaw.fast import tuning
from gradlaw.fast.arrays import FORMAT_OF, Array
from gradlaw.fast.kernels import FAST
from gradlaw.spec import limits
from gradlaw.spec.declaration import Op, Primitive, Typed
from gradlaw.spec.formats import Format
from gradlaw.spec.kernels import Kernels
from gradlaw.spec.ops.attention import Attention
from gradlaw.spec.ops.broadcasting import BroadcastAlong, BroadcastTo
from gradlaw.spec.ops.indexing import Gather, Scatter
from gradlaw.spec.ops.lookups import AddAt, Take
from gradlaw.spec.ops.movement import Detach, Narrow, Permute, Reshape
from gradlaw.spec.rounding import Number
from gradlaw.spec.shapes import Shape
from gradlaw.spec.words import Words

BROADCASTS = (BroadcastTo, BroadcastAlong)


class Node:
    """A value. A leaf has no op, and one that is still to be computed has no array."""

    __slots__ = ("array", "dtype", "op", "operands", "shape")

    def __init__(
        self, dtype: Format, shape: Shape, op: Primitive | None, operands: Sequence["Node"] = ()
    ) -> None:
        self.dtype, self.shape, self.op, self.operands = dtype, shape, op, operands
        self.array: Array | None = None

    def bytes_of(self, shape: Sequence[int]) -> int:
        return prod(shape) * self.dtype.bits // 8


def leaf(x: Array) -> Node:
    node = Node(FORMAT_OF[x.dtype], x.shape, None)
    node.array = x
    return node


def ancestry(roots: Sequence[Node], *, pending: bool = True) -> Iterator[Node]:
    """Each node after its operands: those that are still to be computed, or else all."""
    seen, stack = set(), [(root, False) for root in reversed(roots)]
    while stack:
        node, is_ready = stack.pop()
        if is_ready:
            yield node
        elif node not in seen and not (pending and node.array is not None):
            seen.add(node)
            stack += [(node, True), *((operand, False) for operand in node.operands)]


def is_large(op: Op, operands: Sequence[Typed], result: Shape) -> bool:
    """Whether a composite is worth deferring."""
    largest = prod(result)
    for x in operands:
        if not (size := prod(x.shape)):
            return False
        largest = max(largest, size)
    if isinstance(op, Attention):
        scores = (*result[:-1], operands[1].shape[-2])
        return max(largest, prod(scores)) > min(tuning.BLOCK, limits.current().elements)
    return largest > tuning.BLOCK


def limits_of(op: Op) -> AbstractContextManager[None]:
    """Attention's scores are never held, and so the limit on elements is not for them."""
    if not isinstance(op, Attention):
        return nullcontext()
    return limits.limited(replace(limits.current(), elements=limits.current().elements ** 2))


def has_large_steps(result: Node) -> bool:
    """Whether, run step by step, it would hold more than its operands and itself."""
    return any(
        node is not result
        and not isinstance(node.op, BROADCASTS)
        and prod(node.shape) > tuning.BLOCK
        for node in ancestry([result])
    )


def _is_view(op: Op, x: Array) -> bool:
    if isinstance(op, Reshape):
        return x.flags.c_contiguous
    return isinstance(op, (*BROADCASTS, Detach, Narrow, Permute))


class DeferredKernels(Kernels[Node]):
    name = "fast"
    stretches_scalars = True

    def load(self, words: Words) -> Node:
        return leaf(FAST.load(words))

    def store(self, data: Node) -> Words:
        raise AssertionError("a composition read a value")

    def constant(self, dtype: Format, number: Number) -> Node:
        return leaf(FAST.constant(dtype, number))

    def run(self, op: Primitive, operands: Sequence[Node]) -> Node:
        (dtype, shape), x = op.check(operands)[1], operands[0]
        if isinstance(op, Gather):
            return self.run(Take(op.axis), [x, leaf(np.array(op.indices, np.int64))])
        if isinstance(op, Scatter):
            zeros = self.run(BroadcastTo(shape), [self.constant(dtype, 0)])
            return self.run(AddAt(op.axis), [zeros, leaf(np.array(op.indices, np.int64)), x])
        node = Node(dtype, shape, op, operands)
        if x.array is not None and _is_view(op, x.array):
            node.array = FAST.run(op, [x.array])
        return node


DEFERRED = DeferredKernels()
