"""What judging a case costs, counted so that the same cases are chosen on every machine."""

from math import prod

from gradlaw.laws.judge.fusion import only_moves
from gradlaw.spec import ops
from gradlaw.spec.program import Program, Step
from gradlaw.spec.traits import Contracts, Convolves

# A reference that loops has thousands of small steps. One takes as long as this many elements.
_ELEMENTS_PER_STEP, _FREE_STEPS = 2048, 64


def _passes(program: Program) -> int:
    return 1 + 2 * sum(step.op == "grad" for step in program.steps)


def _size(program: Program, step: Step) -> int:
    op, shapes = step.declaration, [program.signatures[x].shape for x in (step.out, *step.names)]
    size = max(map(prod, shapes))
    if isinstance(op, ops.Attention):
        return size + 10 * prod(shapes[0][:-1]) * shapes[2][-2]
    if isinstance(op, Convolves):  # every window is laid out
        return size * prod(shapes[2][2:]) + prod(shapes[0]) * prod(shapes[2][1:]) // 16
    if isinstance(op, Contracts):
        return size + prod(shapes[0]) * shapes[1][-1] // 16
    return size * 5 if isinstance(op, ops.Widened) else size


def size_of(program: Program) -> int:
    """About how many elements pass through an op while it is judged."""
    sizes = (_size(program, x) for x in program.steps if not (only_moves(x) or x.op == "grad"))
    return (sum(x.size for x in program.inputs.values()) + sum(sizes)) * _passes(program)


def cost_of(program: Program) -> int:
    """In the same units. The gradient of each slice is as large as the whole."""
    later = program.steps[_FREE_STEPS:]
    sliced = sum(prod(program.signatures[x.names[0]].shape) for x in later if only_moves(x))
    return size_of(program) + (len(later) * _ELEMENTS_PER_STEP + sliced // 4) * _passes(program)
