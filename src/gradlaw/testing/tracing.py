"""Turns a user's function of gradlaw ops into a Program, with each composite as one step."""

from collections.abc import Callable, Sequence
from typing import Any, Self, cast

from gradlaw.engine.conversions import as_number
from gradlaw.engine.tensor import stored, tensor
from gradlaw.laws.generators.sketch import Sketch, Term
from gradlaw.laws.generators.sources import FixedSource
from gradlaw.spec.declaration import Op
from gradlaw.spec.errors import BadCase, brief
from gradlaw.spec.words import Words


class _Traced(Term):
    """A term beside which the user's own tensors and arrays become inputs."""

    __slots__ = ()
    captures = True

    def apply(self, op: Op, operands: Sequence[object]) -> Self:
        def operand(x: object) -> object:
            if isinstance(x, Term) or as_number(x) is not None:
                return x
            return self.sketch.given(stored(tensor(x)), "c")

        return cast("Self", _traced(self.sketch.step(op, [operand(x) for x in operands])))


def _traced(term: Term) -> Term:
    return _Traced(term.sketch, term.name, term.sketch.known[term.name])


def traced(
    function: Callable[..., Any], operands: Sequence[Words], names: Sequence[str] = ()
) -> tuple[list[Term], Term]:
    """The terms of the operands and of the result. Their `sketch` holds the steps."""
    if not operands:
        raise BadCase("there must be at least one tensor among the operands")
    sketch = Sketch(operands[0].dtype, FixedSource())
    letters = names or ["x"] * len(operands)
    terms = [_traced(sketch.given(x, name)) for x, name in zip(operands, letters, strict=True)]
    result = function(*terms)
    if not isinstance(result, Term):
        raise BadCase(
            f"the function must return one tensor, computed by gradlaw's ops, not {brief(result)}"
        )
    return terms, result
