"""What a trial is given: the setting of its law, and what its pin fixes."""

from typing import NamedTuple

from gradlaw.backends.base import Greeting
from gradlaw.laws.generators.calls import Call
from gradlaw.laws.generators.operands import variant
from gradlaw.laws.generators.palettes import Palette
from gradlaw.laws.search.budgets import Budget
from gradlaw.laws.search.examiner import Examiner
from gradlaw.spec.formats import Format
from gradlaw.spec.operands import Role
from gradlaw.spec.program import Program
from gradlaw.spec.shapes import Shape
from gradlaw.spec.symptoms import Known
from gradlaw.workers.turns import MOST_HANGS

_MOST_VARIANTS_TRIED = 6


class Setting(NamedTuple):
    """What stays the same over the examples of one law, op and format."""

    examiner: Examiner
    budget: Budget
    seed: int
    op: str
    dtype: Format
    ops: frozenset[str]
    """The ops that the backend lists, less those that the user has left out."""
    shrunk: frozenset[object] = frozenset()
    """The families of failures that another law has already shown on a small case."""
    known: Known = Known()
    hangs_left: int = MOST_HANGS
    fail_fast: bool = False

    @property
    def greeting(self) -> Greeting:
        return self.examiner.backend.greeting

    @property
    def is_ours(self) -> bool:
        return self.examiner.backend.is_ours

    @property
    def formats(self) -> list[Format]:
        """The formats that `cast` may go to."""
        return [dtype for dtype in self.greeting.dtypes if dtype is not self.dtype] or [self.dtype]

    def variant(self, valid: Call, turn: int) -> Call | None:
        """The first from this turn on that the backend lists."""
        for later in range(turn, turn + _MOST_VARIANTS_TRIED):
            if not (found := variant(valid, later)):
                break
            has_indices = any(operand.role is Role.INDEX for operand in found.op.present)
            if found.op.extras <= self.greeting.extras and (self.greeting.kinds or not has_indices):
                return found
        return None


class Layouts(NamedTuple):
    """None is row-major."""

    first: str | None = None
    others: str | None = None
    cotangent: str | None = None


class Pin(NamedTuple):
    """What an example takes as given, and does not draw."""

    palette: Palette | None = None
    call: Call | None = None
    program: Program | None = None
    shape: Shape | None = None
    """For a tensor whose shape the law leaves open."""
    layouts: Layouts | None = None
    cotangent: Palette | None = None
    echoes: bool = False
    """Whether the first operand is its own cotangent."""
    is_forward: bool = False
    """Whether to leave out the gradients, which would triple the cost."""
    copies: int = 1
    """How often the call is made, each time on new values."""
