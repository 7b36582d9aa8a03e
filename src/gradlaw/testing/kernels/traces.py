"""What tracing a reference gives, whichever library it is written in."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, cast

from gradlaw.engine.conversions import is_array
from gradlaw.fast.arrays import Array, to_words
from gradlaw.formulas.scene import NoFormula, Scene
from gradlaw.laws.generators.sketch import Term
from gradlaw.spec.formats import INTEGERS, Format, float64
from gradlaw.spec.profile import SPEC
from gradlaw.spec.program import Program
from gradlaw.spec.values import Value
from gradlaw.testing.leaves import members


class Trace(NamedTuple):
    program: Program
    """Its first inputs are the operands. Its outputs are what is returned, and then written."""
    returned: Sequence[str]
    written: Sequence[int] = ()
    """The operands that are changed in place."""
    constant: Collection[str] = ()
    """Of what is returned, that which has no gradient."""
    has_peeked: bool = False
    """Whether it holds for these very operands alone."""


class WholeScene(Scene):
    """For a whole function. Its first operands are the function's, and the rest are captured."""

    def __init__(self, operands: Sequence[Array]) -> None:
        super().__init__(SPEC)
        self.operands = [self.operand_of(x) for x in operands]

    def as_number(self, x: Value, dtype: Format) -> None:
        """A number would have no gradient."""
        return None

    def peek_at_bits(self, x: Value) -> Array:
        """A kernel may round to another integer than we do, and a constant would not allow it."""
        program = self.whole([term := cast("Term", x)])
        needed, signatures = program.ancestors([term.name]), program.signatures
        for step in (x for x in program.steps if x.op == "cast" and x.out in needed):
            source = signatures[step.names[0]].dtype
            if signatures[step.out].dtype in INTEGERS and source.is_float and source is not float64:
                raise NoFormula("the bits of integers that were rounded from floats")
        return self.peek(x)

    @property
    def has_peeked(self) -> bool:
        return not self.peeked.isdisjoint(x.name for x in self.operands)

    def whole(self, results: Sequence[Term]) -> Program:
        inputs = {name: to_words(x) for name, x in self.arrays.items()} | self.inputs
        return Program(inputs, tuple(self.steps), tuple(x.name for x in results))


def _is_result(value: object) -> bool:
    return isinstance(value, Value) or is_array(value)


def results_of(returned: object) -> dict[str, Any]:
    return {name: x for name, x in members(returned, "y", _is_result) if _is_result(x)}
