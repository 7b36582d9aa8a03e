"""From a Program to its Trace."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby

from gradlaw.engine.costs import require_affordable
from gradlaw.explain.formulas import title_of
from gradlaw.explain.machine import Machine
from gradlaw.explain.passes import backward, forward
from gradlaw.explain.trace import Pass, Stage, Trace, Traced
from gradlaw.spec import limits
from gradlaw.spec.declaration import Op
from gradlaw.spec.errors import TooLarge
from gradlaw.spec.program import Program, Step, walk
from gradlaw.spec.rounding import Number

Written = Mapping[str, Sequence[Number | None]]
"""For some inputs, each element as it was typed, before it was rounded."""

# Each scalar operation is kept, and done again with no rounding. This many take a few seconds.
_SHARE_OF_REFERENCE_WORK = 512


def trace_of(program: Program, written: Written) -> Trace:
    _require_traceable(program)
    machine = Machine(set(program.signatures))
    values = {
        name: machine.input(name, words, written.get(name, ()))
        for name, words in program.inputs.items()
    }
    inputs, passes = list(values.values()), []
    for steps in _passes(program):
        if steps[0].op == "grad":
            y, cotangent, _ = (values[name] for name in steps[0].names)
            wanted = {step.out: values[step.names[2]] for step in steps}
            passes.append(backward(machine, y, cotangent, wanted))
            values |= {name: passes[-1].gradients[x] for name, x in wanted.items()}
        elif steps[0].op == "jvp":
            y, tangent, x = (values[name] for name in steps[0].names)
            passes.append(forward(machine, y, tangent, x, steps[0].out))
            values[steps[0].out] = passes[-1].gradients[y]
        else:
            done = walk(steps, values, {Op: partial(_forward, machine)})
            passes.append(Pass([values[step.out].stage for step in done]))
    return Trace(inputs, passes, [values[name] for name in program.outputs])


def _forward(machine: Machine, step: Step, *operands: Traced | float) -> Traced:
    order = max(x.stage.order for x in operands if isinstance(x, Traced))
    formats = [x.dtype if isinstance(x, Traced) else None for x in operands]
    machine.stage = Stage(title_of(step, step.declaration.literal_format(formats)), order)
    result = step.declaration(*operands)
    result.name, result.is_result = step.out, True
    machine.number(machine.stage.values, "v")
    return result


def _passes(program: Program) -> Iterator[list[Step]]:
    """Forward steps in a row, or the `grad` steps that one backward pass answers.

    A case asks for each gradient apart. Sharing a pass changes no word, unless a later step joins
    two of its gradients and is differentiated in turn.
    """
    steps = program.steps
    asked = Counter(step.args for step in steps if step.op == "grad")
    last_to_join = max(
        (at for at, s in enumerate(steps) if s.op != "grad" or s.args[1] not in program.inputs),
        default=-1,
    )

    def shared(at: int) -> object:
        step = steps[at]
        if step.op != "grad":
            return at if step.op == "jvp" else "forward"
        can_share = at > last_to_join and step.args[2] in program.inputs and asked[step.args] == 1
        return step.args[:2] if can_share else at

    for _, run in groupby(range(len(steps)), shared):
        yield [steps[at] for at in run]


def _require_traceable(program: Program) -> None:
    require_affordable(program, on_reference=False)
    most = limits.current().reference_work // _SHARE_OF_REFERENCE_WORK
    try:
        with limits.limited(replace(limits.current(), reference_work=most)):
            require_affordable(program, on_reference=True)
    except TooLarge:
        raise TooLarge(
            f"an explanation keeps every scalar operation, and this one has more than {most:,},"
            f" which is 1/{_SHARE_OF_REFERENCE_WORK} of --max-reference-work;"
            " try a slice of the tensors, or --order 0"
        ) from None
