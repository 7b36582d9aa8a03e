"""The elementwise primitives, and what is known of a scalar function."""

from collections.abc import Sequence
from enum import Flag, auto
from typing import Any, ClassVar

from gradlaw.spec.declaration import Primitive
from gradlaw.spec.ops.broadcasting import stretch
from gradlaw.spec.shapes import Shape
from gradlaw.spec.traits import Elementwise
from gradlaw.spec.values import V


class Aligned(Elementwise, Primitive):
    """Its kernel gets operands of one shape."""

    def align(self, operands: Sequence[V], shape: Shape) -> Sequence[V]:
        return operands if self.arity == 1 else [stretch(operand, shape) for operand in operands]


class Binary(Aligned):
    """Two operands, either of which may be a literal."""

    takes = "a[...], b[...]"
    takes_literal = True


class Computed(Aligned):
    """Each result is a real number, rounded once."""

    @staticmethod
    def exactly(math: Any, /, *operands: Any) -> Any:
        """That number, by a library with `math`'s names and any precision, such as mpmath."""
        raise NotImplementedError


class Arithmetic(Binary, Computed):
    """One of the four operations."""


class Curve(Flag):
    """The shape of a function."""

    ALGEBRAIC = auto()
    """IEEE 754 itself requires its correct rounding."""
    RISES = auto()
    FALLS = auto()
    PERIODIC = auto()
    """It swings between -1 and 1, and turns at multiples of π/2."""
    ODD = auto()
    OF_POSITIVES = auto()
    """It is smooth only where its first operand is positive."""
    ABOVE_MINUS_ONE = auto()
    """It is smooth only where its operand is above -1."""
    CROSSES_ZERO = auto()
    """It is zero at an operand that is not."""
    DECAYS = auto()
    """It nears zero and never reaches it, so that it underflows at ordinary operands."""
    SATURATES = auto()
    """It nears 1 and never reaches it."""


class Function(Computed):
    """A scalar function. Ours are correctly rounded, and a backend's have a ULP limit."""

    curve: ClassVar[Curve]
