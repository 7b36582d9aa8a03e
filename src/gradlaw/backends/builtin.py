"""`reference` and `fast`, as backends."""

from typing import Any

from gradlaw.backends.base import Backend, Greeting
from gradlaw.engine.costs import require_affordable
from gradlaw.engine.interpreter import answer
from gradlaw.reference.loops import Loops
from gradlaw.spec.cases import Refused, Reply
from gradlaw.spec.errors import Refusal
from gradlaw.spec.families import EXTRAS
from gradlaw.spec.formats import FORMATS, KINDS, STORAGE_FORMATS
from gradlaw.spec.kernels import Kernels
from gradlaw.spec.ops import OPS
from gradlaw.spec.program import Program
from gradlaw.version import __version__


class Implementation(Backend):
    is_ours = True

    def __init__(
        self, kernels: Kernels[Any], name: str | None = None, *, wary: bool = True
    ) -> None:
        """Unless it is `wary`, a case past a limit is refused only once that is reached."""
        self.kernels, self.wary = kernels, wary
        listed = tuple(FORMATS.values()), frozenset(OPS)
        self.greeting = Greeting(
            name or kernels.name,
            *listed,
            __version__,
            negative_axes=True,
            kinds=tuple(KINDS.values()),
            extras=frozenset(EXTRAS),
            storage=tuple(STORAGE_FORMATS.values()),
        )

    def answer(self, program: Program) -> Reply:
        try:
            if self.wary:
                require_affordable(program, on_reference=isinstance(self.kernels, Loops))
            return answer(program, self.kernels)
        except Refusal as refusal:
            return Refused(type(refusal).__name__, str(refusal))
        except MemoryError:
            return Refused("TooLarge", "the case needs more memory than this machine has")
