"""What an implementation provides: storage, and one kernel for each primitive."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from gradlaw.spec.declaration import Composite, Op, Primitive
from gradlaw.spec.formats import Format
from gradlaw.spec.rounding import Number
from gradlaw.spec.words import Words

Data = TypeVar("Data")


class Fused(NamedTuple, Generic[Data]):
    """A composite, computed in one step. Its words are the composition's, in the gradient too."""

    result: Data
    gradient: Callable[[Data, int], Data] | None
    """From a cotangent and an operand's position to that operand's gradient.

    It suits a composition that reads each operand once. `fast` may give None, to have the
    composition's own rules run in blocks.
    """
    order: Sequence[int] | None = None
    """The positions as the backward pass reaches them, if not from the last to the first."""


class Kernels(ABC, Generic[Data]):
    """A primitive's kernel is the method of its name: operands first, then its parameters.

    A kernel is handed operands that are already checked and aligned, and axes that are not
    negative. It never changes an operand.
    """

    name: str
    precedence = 0
    """Where operands live on different kernels, the op runs on those with the higher number."""
    is_recording = False
    """Whether a tensor that left these kernels would drop out of a program being recorded."""
    stretches_scalars = False
    """Whether the elementwise kernels also take rank-0 operands beside larger ones."""

    @abstractmethod
    def load(self, words: Words) -> Data: ...

    @abstractmethod
    def store(self, data: Data) -> Words: ...

    def adopt(self, other: "Kernels[Any]", data: Any) -> Data:
        """A tensor of other kernels, on these."""
        return self.load(other.store(data))

    def constant(self, dtype: Format, number: Number) -> Data:
        """A literal, rounded once, as a rank-0 tensor."""
        return self.load(Words.of_numbers(dtype, (), [number]))

    def run(self, op: Primitive, operands: Sequence[Data]) -> Data:
        result: Data = getattr(self, op.name)(*operands, **op.parameters)
        return result

    def fuse(self, op: Composite, operands: Sequence[Data]) -> Fused[Data] | None:
        """The composite in one step, or None to have it composed."""
        return None

    def applied(self, op: Op, given: Sequence[object], operands: Sequence[Any], y: Any) -> None:
        """Tells recording kernels of an op as it was written, once it has run."""
        return None
