"""The small change of formulas: constants, conversions, and reductions over several axes."""

from collections.abc import Callable, Sequence
from functools import reduce
from math import prod
from typing import Any

import numpy as np

from gradlaw.fast.arrays import Array, to_words
from gradlaw.formulas.scene import RANDOM, NoFormula, Open, scene
from gradlaw.spec import ops
from gradlaw.spec.formats import Format, boolean, float32, float64, int32, int64
from gradlaw.spec.ops.broadcasting import stretch
from gradlaw.spec.rounding import float_of, word_of
from gradlaw.spec.shapes import Shape, broadcast
from gradlaw.spec.values import Value
from gradlaw.spec.words import Words

Operand = Value | float
Dims = Sequence[int] | int | None
"""None, or no axis at all, stands for every axis."""
Along = Callable[[Value, int], Value]

LONGEST_ROW = 2**16
"""A sum of more terms is taken in pieces, so a formula spells it as one plain sum."""


def leaf(array: Array) -> Value:
    return scene().given(to_words(np.asarray(array)), "c")


def counting(extent: int) -> Value:
    return leaf(np.arange(extent))


def filled(shape: Sequence[int], number: float, dtype: Format) -> Value:
    """A library rounds the number to float32 first, on its way to a narrower format."""
    if dtype.is_float:
        number = float_of(dtype.accumulator, word_of(dtype.accumulator, number))
    else:
        number = bool(number) if dtype is boolean else int(number)
    return stretch(scene().given(Words.of_numbers(dtype, (), [number]), "c"), tuple(shape))


def to(x: Value, dtype: Format | None) -> Value:
    return x if dtype in (None, x.dtype) else ops.cast(x, dtype=dtype)


def tensor_of(x: Operand, dtype: Format) -> Value:
    return to(x, dtype) if isinstance(x, Value) else filled((), x, dtype)


def wide(x: Value) -> Value:
    return to(x, x.dtype.accumulator)


def held_as(op: str, dtype: Format) -> Format:
    """The format in which a kernel of the family of `op` works."""
    is_wide = dtype.bits >= 32 or scene().convention("accumulator", op, dtype) == "wide"
    return dtype.accumulator if is_wide else dtype


def stored(x: Value, dtype: Format) -> Value:
    """A value that a kernel may round to a narrower format on its way."""
    return to(to(x, dtype), x.dtype)


def shaped(x: Value, shape: Sequence[int]) -> Value:
    """An extent of -1 is whatever is left."""
    rest = prod(x.shape) // (-prod(shape) or 1)
    wanted = tuple(rest if extent == -1 else extent for extent in shape)
    return x if x.shape == wanted else ops.reshape(x, shape=wanted)


def arranged(x: Value, axes: Sequence[int]) -> Value:
    return x if list(axes) == sorted(axes) else ops.permute(x, axes=axes)


def moved(x: Value, source: int, target: int) -> Value:
    axes = list(range(len(x.shape)))
    axes.insert(target % len(axes), axes.pop(source))
    return arranged(x, axes)


def sliced(x: Value, axis: int, start: int | None, stop: int | None, step: int = 1) -> Value:
    kept, axis = range(x.shape[axis])[start:stop:step], axis % len(x.shape)
    if len(kept) <= 1 or step == 1:
        return ops.narrow(x, axis=axis, start=kept[0] if kept else 0, length=len(kept))
    span = ops.narrow(x, axis=axis, start=min(kept), length=max(kept) - min(kept) + 1)
    taken = ops.squeeze(ops.unfold(span, axis=axis, size=1, stride=abs(step)), axis=axis + 1)
    return taken if step > 0 else ops.flip(taken, axis=axis)


def common_shape(*operands: Operand) -> Shape:
    return reduce(broadcast, (x.shape for x in operands if isinstance(x, Value)), ())


def negated(x: Value) -> Value:
    return -x if x.dtype.is_float else 0 - x


def magnitude(x: Value) -> Value:
    return abs(x) if x.dtype.is_float else ops.where(x < 0, 0 - x, x)


def as_real(x: Value) -> Value:
    """Integers have few ops of their own, and float64 holds them exactly."""
    if x.dtype is int64 and 0 not in x.shape:
        elements = scene().peek(x)
        if max(int(elements.max()), -int(elements.min())) * elements.size > 2**53:
            raise NoFormula("integers whose sum may pass 2^53")
    return x if x.dtype.is_float else to(x, float64)


def in_reals(function: Callable[..., Value]) -> Callable[..., Value]:
    """The same function, for integers too."""

    def by_way_of_float64(*operands: Any) -> Value:
        dtype = next(x.dtype for x in operands if isinstance(x, Value))
        return to(function(*(as_real(x) if isinstance(x, Value) else x for x in operands)), dtype)

    return by_way_of_float64


def wrapped(x: Value, narrow: np.dtype[Any]) -> Value:
    """Integers as a type of fewer than 32 bits holds them."""
    limits = np.iinfo(narrow)
    return to((to(x, float64) - limits.min) % 2**limits.bits + limits.min, int32)


# Reductions


def axes_of(x: Value, dims: Dims) -> list[int]:
    listed = [dims] if isinstance(dims, int) else dims or range(len(x.shape))
    return sorted(dim % len(x.shape) for dim in listed) if x.shape else []


def reduced_shape(x: Value, dims: Dims, keepdim: bool) -> Shape:
    axes = axes_of(x, dims)
    return tuple(
        1 if at in axes else n for at, n in enumerate(x.shape) if keepdim or at not in axes
    )


def count_of(x: Value, dims: Dims) -> int:
    return prod(x.shape[axis] for axis in axes_of(x, dims))


def reduced(along: Along, x: Value, dims: Dims, keepdim: bool = False) -> Value:
    """An op along one axis, over several."""
    axes, shape = axes_of(x, dims), reduced_shape(x, dims, keepdim)
    if len(axes) == 1:
        return shaped(along(x, axes[0]), shape)
    rows = arranged(x, [*(at for at in range(len(x.shape)) if at not in axes), *axes])
    rows = shaped(rows, (*reduced_shape(x, dims, False), count_of(x, dims)))
    return shaped(along(rows, len(rows.shape) - 1), shape)


def total(x: Value, dims: Dims, keepdim: bool = True) -> Value:
    if len(axes_of(x, dims)) == 1:
        return reduced(ops.sum_along, x, dims, keepdim)
    summed = ops.reduce_to(x, shape=reduced_shape(x, dims, True))
    return shaped(summed, reduced_shape(x, dims, keepdim))


def average(x: Value, dims: Dims, keepdim: bool = True) -> Value:
    """As a formula, so that it may be a running mean."""
    return total(x, dims, keepdim) / count_of(x, dims)


def mean(x: Value, dims: Dims, keepdim: bool) -> Value:
    if count_of(x, dims) > LONGEST_ROW:
        return to(average(wide(x), dims, keepdim), x.dtype)
    return reduced(ops.mean_along, x, dims, keepdim)


def is_any(x: Value, dims: Dims, keepdim: bool = False) -> Value:
    return total(to(to(x, boolean), float32), dims, keepdim) > 0


def is_all(x: Value, dims: Dims, keepdim: bool = False) -> Value:
    return ~is_any(~to(x, boolean), dims, keepdim)


def is_same(a: Value, b: Value) -> Value:
    """Equal, or both NaN."""
    return ops.equal(a, b) | (ops.not_equal(a, a) & ops.not_equal(b, b))


# Results that leave the library a choice


def chosen(position: int, ours: Value, accepts: Callable[[Value], Value]) -> Value:
    """The library's result wherever that is acceptable, and else ours."""
    theirs = scene().result(position)
    if theirs is None or (theirs.dtype, theirs.shape) != (ours.dtype, ours.shape):
        return ours
    return ops.where(accepts(theirs), theirs, ours)


def drawn(ours: Value, accepts: Callable[[Value], Value], position: int = 0) -> Open:
    if scene().result(position) is None:
        raise NoFormula("it draws random numbers")
    return Open(chosen(position, ours, accepts), RANDOM)


def left_open(position: int, reason: str, like: Value | None = None) -> Open | None:
    """Any words will do, in the format and shape of `like` if that is given."""
    theirs = scene().result(position)
    if like is not None and (theirs is None or theirs.shape != like.shape):
        return Open(like, reason)
    return None if theirs is None else Open(theirs, reason)
