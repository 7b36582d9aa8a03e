"""Tensors of unknowns, on the reference's own loops."""

from collections.abc import Iterable
from typing import Any

from gradlaw.engine.tensor import Tensor, data_of
from gradlaw.reference.dense import Dense
from gradlaw.reference.loops import Loops
from gradlaw.spec.formats import Format
from gradlaw.spec.rounding import Number, word_of
from gradlaw.spec.shapes import Shape


class WithoutWords:
    """An arithmetic whose floats are unknowns. Masks and indices are known, and stay words."""

    def number(self, f: Format, number: Number) -> Any:
        """A constant among the unknowns."""
        raise NotImplementedError

    def constant(self, f: Format, number: Number) -> Any:
        return self.number(f, number) if f.is_float else word_of(f, number)

    def from_word(self, f: Format, word: int) -> Any:
        if f.is_float:
            raise TypeError("a word met an unknown")
        return word

    def to_word(self, f: Format, a: Any) -> int:
        if f.is_float:
            raise TypeError("an unknown has no one word")
        return int(a)


def tensor_of(loops: Loops[Any], dtype: Format, shape: Shape, elements: Iterable[Any]) -> Tensor:
    return Tensor(loops, Dense(dtype, shape, tuple(elements)), dtype, shape)


def elements_of(x: Tensor) -> tuple[Any, ...]:
    """What the kernel computed, which must have the format and shape that the op declared."""
    dense: Dense[Any] = data_of(x)
    if (dense.dtype, dense.shape) != (x.dtype, x.shape):
        raise ValueError(f"a kernel gave {dense.dtype}{dense.shape}, not {x.dtype}{x.shape}")
    return dense.elements
