"""The reference's tensor: a flat tuple of scalars in row-major order."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product
from typing import Generic

from gradlaw.reference.arithmetic import Scalar
from gradlaw.spec.formats import Format
from gradlaw.spec.shapes import Shape

Index = tuple[int, ...]


def indices(shape: Shape) -> Iterator[Index]:
    """Every index of a shape, in ascending row-major order."""
    return iter(()) if 0 in shape else product(*map(range, shape))


def offset_of(index: Index, shape: Shape) -> int:
    """The index's place in row-major order."""
    offset = 0
    for position, extent in zip(index, shape, strict=True):
        offset = offset * extent + position
    return offset


@dataclass(frozen=True)
class Dense(Generic[Scalar]):
    dtype: Format
    shape: Shape
    elements: tuple[Scalar, ...]

    def __getitem__(self, index: Index) -> Scalar:
        return self.elements[offset_of(index, self.shape)]

    def items(self) -> Iterator[tuple[Index, Scalar]]:
        return zip(indices(self.shape), self.elements, strict=True)


def tabulate(dtype: Format, shape: Shape, element: Callable[[Index], Scalar]) -> Dense[Scalar]:
    """The tensor whose element at each index is `element(index)`."""
    return Dense(dtype, shape, tuple(map(element, indices(shape))))
