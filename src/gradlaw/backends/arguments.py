"""What an Adapter's function is given for a step, and what its signature says that it takes."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from gradlaw.spec.formats import Format
from gradlaw.spec.operands import Role
from gradlaw.spec.ops import DERIVATIVES, OPS, Cast
from gradlaw.spec.program import Program, Step
from gradlaw.spec.rounding import number_of, word_of

Kernel = Callable[..., Any]

_OF_A_KIND = (Role.BOOL, Role.INDEX, Role.MASK)


def arguments_of(step: Step, operands: Sequence[Any]) -> tuple[Sequence[Any], dict[str, Any]]:
    """What a kernel is given by position, and by name."""
    named = dict(step.params)
    given = named.pop("given", ())
    first = len(operands) - len(given)
    return operands[:first], named | dict(zip(given, operands[first:], strict=True))


def with_whole_literals(program: Program, step: Step, operands: Sequence[Any]) -> Sequence[Any]:
    """Beside integers a literal is a Python int, and beside bools a bool."""
    if len(step.names) == len(step.args) or program.refusal():
        return operands
    known = program.signatures
    formats = [known[x].dtype if isinstance(x, str) else None for x in step.args]
    dtype = step.declaration.literal_format(formats)
    return [
        x if tensor or dtype.is_float else number_of(dtype, word_of(dtype, x))
        for x, tensor in zip(operands, formats, strict=True)
    ]


def is_a_new_leaf(program: Program, step: Step) -> bool:
    """Whether its result is a float that needs tracking, as no gradient passes to any operand."""
    op = step.declaration
    if not program.ops & DERIVATIVES or op.arity is None or program.refusal():
        return False
    known, pairs = program.signatures, zip(op.present, step.args, strict=True)
    passes = (operand.has_gradient(known[x].dtype) for operand, x in pairs if isinstance(x, str))
    return known[step.out].dtype.is_float and not any(passes)


def _keywords(kernel: Kernel) -> dict[str, Any]:
    """With their defaults. One that takes any keyword may pass them to one that does not."""
    try:
        every = inspect.signature(kernel).parameters.values()
    except (TypeError, ValueError):  # a compiled function need not tell
        return {}
    return {x.name: x.default for x in every if x.kind in (x.POSITIONAL_OR_KEYWORD, x.KEYWORD_ONLY)}


def extras_of(ops: Mapping[str, Kernel]) -> frozenset[str]:
    pairs = ((op, extra) for op in ops for extra in OPS[op].added)
    return frozenset(f"{op}.{extra}" for op, extra in pairs if extra in _keywords(ops[op]))


def stand_ins(op: str, kernel: Kernel) -> dict[str, Any]:
    """For what a call may leave out, and the function has no default for."""
    declared = OPS[op]
    values = {name: x for name, x in declared.defaults().items() if name in declared.added}
    values |= dict.fromkeys(operand.name for operand in declared.optional)
    keywords = _keywords(kernel) if values else {}
    return {name: x for name, x in values.items() if keywords.get(name) is inspect.Parameter.empty}


def kind_among_numbers(program: Program, ops: Collection[str]) -> tuple[str, Format] | None:
    """One of these ops that works on a kind where it could work on floats, and that kind."""
    known = program.inputs if program.refusal() else program.signatures
    for step in (step for step in program.steps if step.op in ops):
        op = step.declaration
        others = [at for at, x in enumerate(op.present) if x.role in _OF_A_KIND]
        numbers = (x for at, x in enumerate(step.args) if at not in others)
        formats = [known[x].dtype for x in numbers if isinstance(x, str) and x in known]
        for dtype in [*formats, op.dtype] if isinstance(op, Cast) else formats:
            if not dtype.is_float:
                return step.op, dtype
    return None
