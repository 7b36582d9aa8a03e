"""What ops are applied to. Rules and composites see nothing of a value but this interface."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Self, TypeVar

from gradlaw.spec.formats import Format
from gradlaw.spec.rounding import Number
from gradlaw.spec.shapes import Shape
from gradlaw.spec.words import Words

# The ops are built on values, so here they have no type. Declaring an op enters it.
OPERATORS: dict[str, Any] = {}
V = TypeVar("V", bound="Value")


def _operator(name: str) -> Callable[[V, object], V]:
    return lambda a, b: a.apply(OPERATORS[name], (a, b))


def _reflected(name: str) -> Callable[[V, object], V]:
    return lambda b, a: b.apply(OPERATORS[name], (a, b))


# Not an ABC, whose `isinstance` would slow every op. mypy still checks the abstract methods.
class Value:
    """A tensor, or anything that stands for one. Every op passes through `apply`."""

    __slots__ = ("_dtype", "_shape")

    # Makes numpy's arrays and scalars leave `array - value` to the reflected operators.
    __array_ufunc__ = None

    def __init__(self, dtype: Format, shape: Shape) -> None:
        self._dtype, self._shape = dtype, shape

    @property
    def dtype(self) -> Format:
        return self._dtype

    @property
    def shape(self) -> Shape:
        return self._shape

    @property
    def is_being_recorded(self) -> bool:
        """Whether it stands in a program, which other values may be given to."""
        return True

    @abstractmethod
    def apply(self, op: Any, operands: Sequence[object]) -> Self:
        """Applies `op` to operands among which this value stands. The others may be literals."""

    @abstractmethod
    def constant(self, number: Number) -> Self:
        """A rank-0 leaf of this value's format."""

    @abstractmethod
    def leaf(self, words: Words) -> Self:
        """A constant of any format and shape, which can stand beside this value."""

    __add__, __radd__ = _operator("add"), _reflected("add")
    __sub__, __rsub__ = _operator("sub"), _reflected("sub")
    __mul__, __rmul__ = _operator("mul"), _reflected("mul")
    __truediv__, __rtruediv__ = _operator("div"), _reflected("div")
    __pow__, __rpow__ = _operator("pow"), _reflected("pow")
    __matmul__, __rmatmul__ = _operator("matmul"), _reflected("matmul")
    __mod__, __rmod__ = _operator("remainder"), _reflected("remainder")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __and__, __rand__ = _operator("logical_and"), _reflected("logical_and")
    __or__, __ror__ = _operator("logical_or"), _reflected("logical_or")

    def __invert__(self) -> Self:
        return self.apply(OPERATORS["logical_not"], (self,))

    def __neg__(self) -> Self:
        return self.apply(OPERATORS["neg"], (self,))

    def __abs__(self) -> Self:
        return self.apply(OPERATORS["abs"], (self,))
