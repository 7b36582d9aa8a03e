"""One call of a library's op, and where in a run it was made."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import NamedTuple

from gradlaw.fast.arrays import Array
from gradlaw.formulas.scene import Scene
from gradlaw.spec.values import Value

FORWARD, BACKWARD, OPTIMIZER = "forward", "backward", "optimizer"


class Site(NamedTuple):
    module: str = ""
    phase: str = FORWARD
    step: int = 1
    parameter: str = ""
    """The one that an optimizer's call works for."""
    node: str = ""
    """In a graph."""

    @property
    def home(self) -> str:
        """The module that it is shown under."""
        return self.module or self.parameter.rpartition(".")[0]


class Result(NamedTuple):
    name: str
    array: Array | None
    is_written: bool = False
    """Whether it went into a tensor that was there, and so has that tensor's format."""


class Call(ABC):
    """Its arrays have the strides that the library's tensors have, and may share their memory."""

    op: str
    backend: str
    """The name of the backend that has the same kernels."""
    settings: Hashable
    """The arguments that are no tensors."""
    operand_names: Sequence[str]
    operands: Sequence[Array]
    """As they were before the call."""
    results: Sequence[Result]
    changed: Sequence[str] = ()
    """The operands that the call changed, and should not have."""
    is_random = False
    has_batch_rows = True
    """False for a parameter's gradient, whose rows are no examples."""

    def tf32_switches(self) -> tuple[Collection[str], str]:
        """The ops of ours that may use TF32 now, and what says so."""
        return (), ""

    @abstractmethod
    def formula(self, scene: Scene, operands: Sequence[Value]) -> object:
        """What a row gives. Raises NoFormula if there is none."""

    @abstractmethod
    def again(self, changed: Mapping[int, Array]) -> "Call | None":
        """The same call with other operands at these places, or None if the library refuses it.

        It changes no tensor of the run. The operands that stay are the very same where they can be.
        """
