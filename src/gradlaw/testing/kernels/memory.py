"""An operand in memory of its own: in some layout, and between guard words."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gradlaw.fast.arrays import FORMAT_OF, Array, bits_of
from gradlaw.spec.shapes import Shape

GUARD = 1024
"""Elements on either side. A block that overruns its tensor mostly ends within them."""

USUAL, EXPANDED = "the example's", "expanded"
LAYOUTS = ("transposed", "padded", "spaced", "shifted", "swapped")


def guard_word(element: np.dtype[np.generic], variant: int = 1) -> int:
    """A signalling NaN, which spoils what reads it, and changes under any arithmetic.

    An integer's is a valid index, so that a stray read does not crash the process.
    """
    dtype = FORMAT_OF.get(element)
    if not (dtype and dtype.is_float):
        return 1
    return dtype.overflow + variant if dtype.bits > 8 else dtype.nan


class Placing(NamedTuple):
    """In elements."""

    shape: Shape
    strides: Shape
    offset: int = GUARD

    @property
    def size(self) -> int:
        reach = sum((n - 1) * step for n, step in zip(self.shape, self.strides, strict=True))
        return self.offset + reach + 1 + GUARD

    def view(self, memory: Array) -> Array:
        strides = [step * memory.itemsize for step in self.strides]
        return np.ndarray(self.shape, memory.dtype, memory, self.offset * memory.itemsize, strides)

    def image(self, x: Array) -> Array:
        """All the memory's words."""
        memory = np.full(self.size, guard_word(x.dtype), bits_of(x).dtype)
        self.view(memory)[...] = bits_of(x)
        return memory


def placing(shape: Shape, layout: str, example: Shape, strides: Shape | None) -> Placing:
    """The example's layout is its own strides, or in another shape their order."""
    order: Sequence[int] = range(len(shape))
    if strides and all(strides) and layout == USUAL:
        if shape == example:
            return Placing(shape, strides)
        long = [at for at in order if example[at] > 1]
        ranked = iter(sorted(long, key=lambda at: -strides[at]))
        order = [next(ranked) if at in long else at for at in order]
    elif layout == "transposed":
        order = order[::-1]
    elif layout == "swapped" and len(shape) > 2:
        order = [*order[:-3], order[-2], order[-3], order[-1]]
    step, found = {"spaced": 2, EXPANDED: 0}.get(layout, 1), [0] * len(shape)
    for axis in reversed(order):
        found[axis] = step
        step *= shape[axis] + 8 * (layout == "padded" and axis == order[-1])
    return Placing(shape, tuple(found), GUARD + (layout == "shifted"))
