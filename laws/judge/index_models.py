"""The steps whose right results form no interval, so that the reply chooses among readings."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

import numpy as np

from gradlaw.engine.tensor import Tensor
from gradlaw.fast.arrays import Array
from gradlaw.fast.sums import scatter
from gradlaw.laws.bounds import discrete
from gradlaw.laws.bounds.closed_forms import has_subnormals
from gradlaw.laws.bounds.enclosure import Enclosure, choose, hull
from gradlaw.laws.bounds.kernels import Enclosing
from gradlaw.laws.judge.lifts import enclosure_of, lifted
from gradlaw.spec import ops
from gradlaw.spec.shapes import replace_axis
from gradlaw.spec.traits import AlongAxis
from gradlaw.spec.values import Value


def ranked(op: AlongAxis, kernels: Enclosing, x: Enclosure, shown: Array | None) -> Enclosure:
    """A backend that flushes ranks a row by its own numbers, or with its subnormals as zeros."""
    if not (kernels.flushes and has_subnormals([x])):
        return enclosure_of(op(lifted(x, kernels)))
    exactly, zeroed = replace(kernels, flushes=False), replace(kernels, flushes_always=True)

    def reading(keys: Enclosure) -> Enclosure:
        if isinstance(op, ops.Ranking):
            return enclosure_of(op(lifted(keys, exactly)))
        order = ops.argsort(lifted(keys, exactly), axis=op.axis)
        return kernels.flushed(enclosure_of(ops.take_along(lifted(x, exactly), order, op.axis)))

    kept, flushed = reading(x), reading(zeroed.flushed(x))
    if shown is None:
        return hull(kept, flushed)
    fits = flushed.holds(shown)
    is_of_rows = fits.ndim == np.ndim(x.low)
    return choose(fits.all(op.axis, keepdims=True) if is_of_rows else fits, flushed, kept)


def put(op: ops.PutAt, duplicate: str, x: Value, indices: Value, updates: Value) -> Value:
    """`duplicate` is the value of `duplicate_index`."""
    if duplicate != "first":
        return op(x, indices, updates)
    count = prod(indices.shape)
    slices = ops.reshape(updates, shape=replace_axis(x.shape, op.axis, count))
    return op(x, ops.flip(ops.reshape(indices, shape=(count,)), axis=0), ops.flip(slices, op.axis))


def is_contested(op: ops.PutAt, operands: Sequence[Tensor]) -> Array:
    """For each element of the result, whether several updates go to it."""
    x, indices, _ = operands
    along, _ = discrete.positions(enclosure_of(indices), x.shape[op.axis])
    counts = np.bincount(along.ravel(), minlength=x.shape[op.axis])
    return np.broadcast_to((counts > 1).reshape(-1, *[1] * len(x.shape[op.axis + 1 :])), x.shape)


def by_any_writer(op: ops.PutAt, operands: Sequence[Tensor], shown: Array | None) -> Enclosure:
    by_the_last = enclosure_of(op(*operands))
    if shown is None:
        return by_the_last.doubting(is_contested(op, operands))
    x, indices, updates = operands
    along = discrete.positions(enclosure_of(indices), x.shape[op.axis])[0]
    is_written = enclosure_of(updates).holds(shown.take(along, op.axis))
    votes = is_written.reshape(replace_axis(x.shape, op.axis, along.size)).astype(np.float64)
    has_a_writer = scatter(votes, op.axis, along.ravel(), x.shape[op.axis]) > 0
    return choose(has_a_writer, Enclosure.point(x.dtype, shown), by_the_last)
