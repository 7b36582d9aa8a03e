"""numpy's `x[...]`, spelled in `narrow`, `gather`, `take` and `reshape`."""

from math import prod
from numbers import Integral
from typing import Any

import numpy as np

from gradlaw.engine import conversions
from gradlaw.spec import ops
from gradlaw.spec.errors import BadCase, BadIndex, BadRank, brief, several
from gradlaw.spec.formats import INTEGERS, boolean, int64
from gradlaw.spec.values import V, Value
from gradlaw.spec.words import Words


def indexed(x: V, key: object) -> V:
    parts = [
        each for part in (key if isinstance(key, tuple) else (key,)) for each in _read(x, part)
    ]
    counted = sum(part is not None and part is not ... for part in parts)
    if counted > len(x.shape):
        raise BadRank(f"a tensor of shape {list(x.shape)} cannot take {counted} indices")
    if sum(part is ... for part in parts) > 1:
        raise BadCase("an index has at most one ...")
    has_arrays = any(isinstance(part, Value | _Masked) for part in parts)
    axis, picks, places = 0, dict[int, Value](), list[int]()
    for place, part in enumerate(parts):
        if part is ...:
            axis += len(x.shape) - axis - sum(each is not None for each in parts[place + 1 :])
            continue
        if part is None:
            x = ops.unsqueeze(x, axis=axis)
        elif isinstance(part, slice):
            x = _sliced(x, axis, part)
        elif has_arrays:
            picks[axis] = _positions(x, axis, part)
            places.append(place)
        else:
            x = ops.squeeze(ops.narrow(x, axis, _inside(part, x.shape[axis]), 1), axis=axis)
            continue
        axis += 1
    return _picked(x, picks, are_together=places[-1] - places[0] < len(places)) if picks else x


class _Masked:
    """Where a mask is true, along one of its axes."""

    def __init__(self, positions: Value, extent: int) -> None:
        self.positions, self.extent = positions, extent


def _read(x: Value, part: Any) -> list[Any]:
    if part is None or part is ... or isinstance(part, slice):
        return [part]
    if isinstance(part, Integral) and not isinstance(part, bool):
        return [int(part)]
    is_recorded = isinstance(part, Value) and part.is_being_recorded
    if isinstance(part, list | tuple | range):
        is_mask = len(part) and conversions.nested_words(part).dtype is boolean
        part = x.leaf(conversions.nested_words(part, boolean if is_mask else int64))
    elif conversions.is_array(part):
        part = x.leaf(conversions.array_words(part))
    if isinstance(part, Value) and part.dtype in INTEGERS:
        return [part]
    if isinstance(part, Value) and part.dtype is boolean and part.shape:
        if is_recorded:
            raise BadCase("a program's shapes cannot depend on a mask's values; use gl.where")
        found = (x.leaf(conversions.array_words(each)) for each in np.asarray(part).nonzero())
        return list(map(_Masked, found, part.shape))
    raise BadCase(
        f"{brief(part)} is no index; use integers, slices, a mask, or gl.tensor(..., gl.int64)"
    )


def _inside(index: int, extent: int) -> int:
    if not -extent <= index < extent:
        raise BadIndex(f"the index {index} is outside an axis of {several(extent, 'element')}")
    return index % extent


def _sliced(x: V, axis: int, part: slice) -> V:
    try:
        kept = range(x.shape[axis])[part]
    except (TypeError, ValueError) as error:
        raise BadCase(f"{brief(part)} is no index: {error}") from None
    if kept.step == 1 or not kept:
        is_whole = len(kept) == x.shape[axis]
        return x if is_whole else ops.narrow(x, axis, kept.start if kept else 0, len(kept))
    return ops.gather(x, axis=axis, indices=list(kept))


def _positions(x: Value, axis: int, part: "int | Value | _Masked") -> Value:
    extent = x.shape[axis]
    if isinstance(part, _Masked) and part.extent != extent:
        raise BadIndex(f"the mask has {part.extent} elements where the tensor has {extent}")
    if isinstance(part, int):
        return x.leaf(Words.of_numbers(int64, (), [_inside(part, extent)]))
    return part.positions if isinstance(part, _Masked) else part


def _picked(x: V, picks: dict[int, Value], *, are_together: bool) -> V:
    """Index arrays broadcast together. If a slice parts them, their axes come first."""
    (first, flat), *later = picks.items()
    if not later:
        return ops.take(x, flat, axis=first)
    flat = x.leaf(Words.of_numbers(int64, (), [0]))
    for axis, indices in picks.items():
        # Taking from 0, 1, 2, ... checks each index, and counts it from the front.
        counting = x.leaf(conversions.array_words(np.arange(x.shape[axis], dtype=np.int64)))
        flat = flat * x.shape[axis] + ops.take(counting, indices, axis=0)
    at = first if are_together else 0
    others = [axis for axis in range(len(x.shape)) if axis not in picks]
    extents, size = [x.shape[axis] for axis in others], prod(x.shape[axis] for axis in picks)
    moved = ops.permute(x, axes=[*others[:at], *picks, *others[at:]])
    return ops.take(ops.reshape(moved, shape=(*extents[:at], size, *extents[at:])), flat, axis=at)
