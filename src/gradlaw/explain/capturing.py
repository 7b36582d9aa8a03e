"""From a Python function to a Program that keeps its composites and literals as written."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from typing import Any

from gradlaw.engine.conversions import as_number
from gradlaw.engine.tensor import Tensor, data_of, moved, stored
from gradlaw.engine.tracer import Recorder
from gradlaw.explain.trace import fresh
from gradlaw.fast.kernels import FAST
from gradlaw.spec.declaration import Op
from gradlaw.spec.errors import BadCase, brief
from gradlaw.spec.parameters import real
from gradlaw.spec.program import Argument, Program, Step


class _Listener(Recorder):
    def __init__(self) -> None:
        super().__init__(FAST)
        self.as_written: dict[str, Step] = {}

    def applied(self, op: Op, given: Sequence[object], operands: Sequence[Any], y: Any) -> None:
        # A composite ends after its last primitive, so it takes that one's place.
        name = data_of(y).name
        self.as_written[name] = Step.of(name, op, tuple(map(_argument, given, operands)))


def _argument(given: object, operand: Tensor) -> Argument:
    """A literal where a float64 holds it, and else the leaf that it became."""
    number = as_number(given)
    if isinstance(number, float) or (number is not None and real(number) == number):
        return float(number)
    return str(data_of(operand).name)


def capture(function: Callable[..., Any], arguments: Sequence[Tensor]) -> Program:
    """The arguments are the first inputs, under the function's own names for them."""
    listener = _Listener()
    leaves = [Tensor(listener, listener.leaf("x", stored(x)), x.dtype, x.shape) for x in arguments]
    names = dict(zip(listener.inputs, _parameter_names(function), strict=False))
    try:
        result = function(*leaves)
    finally:
        listener.is_recording = False
    if not isinstance(result, Tensor):
        raise BadCase(f"the function must return one tensor, not {brief(result)}")
    outputs = (data_of(moved(result, listener)).name,)
    flat = Program(listener.inputs, tuple(listener.steps), outputs)
    program = replace(flat, steps=tuple(listener.as_written.get(s.out, s) for s in flat.steps))
    return _renamed(flat if _reads_inside_a_step(program, flat) else program, names)


def _reads_inside_a_step(program: Program, flat: Program) -> bool:
    """A function that takes a gradient itself reads what a step made on its way."""
    needed = program.ancestors(program.outputs)
    made_from = {step.out: step.names for step in flat.steps}
    for step in program.steps:
        inside = set(made_from[step.out]) - set(step.names) if step.out in needed else set()
        seen = set(step.names)
        while inside:
            if (name := inside.pop()) in needed:
                return True
            seen.add(name)
            inside |= set(made_from.get(name, ())) - seen
    return False


def _parameter_names(function: Callable[..., Any]) -> Iterator[str]:
    with suppress(TypeError, ValueError):
        for parameter in inspect.signature(function).parameters.values():
            if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
                yield parameter.name
    yield from (f"x{number}" for number in count(1))


def _renamed(program: Program, arguments: dict[str, str]) -> Program:
    """Without what the result does not need, and named as an expression's values are."""
    needed = program.ancestors(program.outputs) | set(arguments)
    steps = [step for step in program.steps if step.out in needed]
    constants = [name for name in program.inputs if name in needed and name not in arguments]
    wishes = arguments | {name: f"c{at}" for at, name in enumerate(constants, 1)}
    for at, step in enumerate(steps, 1):
        wishes[step.out] = f"t{at}" if at < len(steps) else "z" if "y" in wishes.values() else "y"
    names: dict[str, str] = {}
    taken: set[str] = set()
    for old, wish in wishes.items():
        names[old] = fresh(wish, taken.__contains__)
        taken.add(names[old])

    def renamed(step: Step) -> Step:
        args = tuple(names[arg] if isinstance(arg, str) else arg for arg in step.args)
        return Step.of(names[step.out], step.declaration, args)

    inputs = {names[name]: x for name, x in program.inputs.items() if name in needed}
    return Program(inputs, tuple(map(renamed, steps)), (names[program.outputs[0]],))
