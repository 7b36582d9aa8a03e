"""What ops are applied to. Rules and composites see nothing of a value but this interface."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Self

from gradlaw.spec.formats import Format
from gradlaw.spec.rounding import Number
from gradlaw.spec.shapes import Shape

# The ops are built on values, so here they have no type. Declaring an op enters it.
OPERATORS: dict[str, Any] = {}


# Not an ABC, whose `isinstance` would slow every op. mypy still checks the abstract methods.
class Value:
    """A tensor, or anything that stands for one. Every op passes through `apply`."""

    __slots__ = ()

    # Makes numpy's arrays and scalars leave `array - value` to the reflected operators.
    __array_ufunc__ = None

    @property
    @abstractmethod
    def dtype(self) -> Format: ...

    @property
    @abstractmethod
    def shape(self) -> Shape: ...

    @abstractmethod
    def apply(self, op: Any, operands: Sequence[object]) -> Self:
        """Applies `op` to operands among which this value stands. The others may be literals."""

    @abstractmethod
    def constant(self, number: Number) -> Self:
        """A rank-0 leaf of this value's format."""

    def _operator(self, name: str, *operands: object) -> Self:
        return self.apply(OPERATORS[name], operands)

    def __add__(self, other: object) -> Self:
        return self._operator("add", self, other)

    def __radd__(self, other: object) -> Self:
        return self._operator("add", other, self)

    def __sub__(self, other: object) -> Self:
        return self._operator("sub", self, other)

    def __rsub__(self, other: object) -> Self:
        return self._operator("sub", other, self)

    def __mul__(self, other: object) -> Self:
        return self._operator("mul", self, other)

    def __rmul__(self, other: object) -> Self:
        return self._operator("mul", other, self)

    def __truediv__(self, other: object) -> Self:
        return self._operator("div", self, other)

    def __rtruediv__(self, other: object) -> Self:
        return self._operator("div", other, self)

    def __pow__(self, other: object) -> Self:
        return self._operator("pow", self, other)

    def __rpow__(self, other: object) -> Self:
        return self._operator("pow", other, self)

    def __matmul__(self, other: object) -> Self:
        return self._operator("matmul", self, other)

    def __rmatmul__(self, other: object) -> Self:
        return self._operator("matmul", other, self)

    def __neg__(self) -> Self:
        return self._operator("neg", self)

    def __abs__(self) -> Self:
        return self._operator("abs", self)


class Placeholder(Value):
    """A value that has a format and a shape, but no elements."""

    __slots__ = ("_dtype", "_shape")

    def __init__(self, dtype: Format, shape: Shape) -> None:
        self._dtype, self._shape = dtype, shape

    @property
    def dtype(self) -> Format:
        return self._dtype

    @property
    def shape(self) -> Shape:
        return self._shape
