"""Cuts large arrays into blocks, so that temporaries are small and stay in the cache."""

from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

import numpy as np

from gradlaw.fast import tuning
from gradlaw.fast.arrays import NUMPY_TYPES, Array
from gradlaw.spec.formats import Format
from gradlaw.spec.shapes import Shape, replace_axis

Block = tuple[Any, ...]
"""A slice for each axis."""


def blocks(shape: Shape, limit: int) -> Iterator[Block]:
    """Boxes of at most `limit` elements, but at least one, that follow in row-major order."""
    if 0 in shape:
        return iter(())
    cuts = []
    for extent in reversed(shape):
        cuts.append(spans(extent, limit))
        limit //= extent
    return product(*reversed(cuts))


def whole_rows(shape: Shape, axis: int) -> Iterator[Block]:
    """Blocks that do not cut the axis."""
    for block in blocks(replace_axis(shape, axis, 1), 2 * tuning.BLOCK // (shape[axis] or 1)):
        yield (*block[:axis], slice(None), *block[axis + 1 :])


def spans(extent: int, limit: int) -> list[slice]:
    """The fewest slices of at most `limit` elements, but at least one, of about equal length."""
    count = -(-extent // max(limit, 1))
    return [slice(extent * i // count, extent * (i + 1) // count) for i in range(count)]


def in_chunks(function: Callable[..., Array], dtype: Format, *operands: Array) -> Array:
    """An elementwise function, a chunk at a time. The operands have one shape, or rank 0."""
    for largest in operands:
        if largest.size > tuning.CHUNK:
            break
    else:
        return function(*operands)
    result = np.empty(largest.shape, NUMPY_TYPES[dtype])
    for chunk in blocks(result.shape, tuning.CHUNK):
        result[chunk] = function(*[x[chunk] if x.ndim else x for x in operands])
    return result
