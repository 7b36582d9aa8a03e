"""The tracer: kernels that write down each op as they pass it on, to make a function a Program."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from typing import Any, NamedTuple

from gradlaw.engine.conversions import as_number
from gradlaw.engine.tensor import Tensor, data_of, kernels_of, moved, stored, tensor
from gradlaw.fast.kernels import FAST
from gradlaw.spec.declaration import Op, Primitive
from gradlaw.spec.errors import BadCase, brief
from gradlaw.spec.kernels import Kernels
from gradlaw.spec.parameters import real
from gradlaw.spec.program import Argument, Program, Step
from gradlaw.spec.words import Words

# Above every implementation and every earlier tracer, so that a captured tensor, wherever it
# comes from, becomes a leaf of the newest program.
_PRECEDENCES = count(2)


class Named(NamedTuple):
    name: str
    data: Any


class Tracer(Kernels[Named]):
    def __init__(self, inner: Kernels[Any]) -> None:
        self.inner: Kernels[Any] = inner.inner if isinstance(inner, Tracer) else inner
        self.name, self.precedence, self.is_recording = inner.name, next(_PRECEDENCES), True
        self.inputs: dict[str, Words] = {}
        self.steps: list[Step] = []
        self.as_written: dict[str, Step] = {}

    def leaf(self, prefix: str, words: Words) -> Named:
        name = f"{prefix}{len(self.inputs)}"
        self.inputs[name] = words
        return Named(name, self.inner.load(words))

    def load(self, words: Words) -> Named:
        return self.leaf("c", words)

    def store(self, data: Named) -> Words:
        return self.inner.store(data.data)

    def run(self, op: Primitive, operands: Sequence[Named]) -> Named:
        name = f"v{len(self.steps)}"
        self.steps.append(Step.of(name, op, tuple(operand.name for operand in operands)))
        return Named(name, self.inner.run(op, [operand.data for operand in operands]))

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


def _traced(function: Callable[..., Any], arguments: Sequence[Tensor]) -> tuple[Program, Tracer]:
    tracer = Tracer(max(map(kernels_of, arguments), key=lambda k: k.precedence, default=FAST))
    leaves = [Tensor(tracer, tracer.leaf("x", stored(x)), x.dtype, x.shape) for x in arguments]
    try:
        returned = function(*leaves)
    finally:
        tracer.is_recording = False
    results = returned if isinstance(returned, list | tuple) else [returned]
    if not all(isinstance(result, Tensor) for result in results):
        raise BadCase(
            f"the function must return tensors, computed by gradlaw's ops, not {brief(returned)}"
        )
    outputs = tuple(data_of(moved(result, tracer)).name for result in results)
    return Program(dict(tracer.inputs), tuple(tracer.steps), outputs), tracer


def record(function: Callable[..., Any], *arguments: object) -> Program:
    """The primitives that `function(*arguments)` applies, as a Program.

    The arguments are the inputs x0, x1, ...; literals and other constants are further inputs,
    whose names start with c. The function returns a tensor or a sequence of them.
    """
    return _traced(function, [tensor(argument) for argument in arguments])[0]


def capture(function: Callable[..., Any], arguments: Sequence[Tensor]) -> Program:
    """A function of one result, with its composites and literals as they were written.

    The arguments are the first inputs, under the function's own names for them.
    """
    program = as_written(function, arguments)
    if len(program.outputs) != 1:
        raise BadCase(f"the function must return one tensor, not {len(program.outputs)}")
    leaves = [*program.inputs][: len(arguments)]
    return renamed(program, dict(zip(leaves, parameter_names(function), strict=False)))


def as_written(function: Callable[..., Any], arguments: Sequence[Tensor]) -> Program:
    flat, tracer = _traced(function, arguments)
    program = replace(flat, steps=tuple(tracer.as_written.get(s.out, s) for s in flat.steps))
    return flat if _reads_inside_a_step(program, flat) else program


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


def parameter_names(function: Callable[..., Any]) -> Iterator[str]:
    with suppress(TypeError, ValueError):
        for parameter in inspect.signature(function).parameters.values():
            if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
                yield parameter.name
    yield from (f"x{number}" for number in count(1))


def renamed(program: Program, given: dict[str, str]) -> Program:
    """Without what the results do not need. Values not `given` a name get an expression's."""
    needed = program.ancestors(program.outputs) | set(given)
    steps = [step for step in program.steps if step.out in needed]
    constants = [name for name in program.inputs if name in needed and name not in given]
    wishes = given | {name: f"c{at}" for at, name in enumerate(constants, 1)}
    for at, step in enumerate(steps, 1):
        last = "z" if "y" in wishes.values() else "y"
        wishes.setdefault(step.out, f"t{at}" if at < len(steps) else last)
    names: dict[str, str] = {}
    taken: set[str] = set()
    for old, wish in wishes.items():
        names[old] = fresh(wish, taken.__contains__)
        taken.add(names[old])

    def with_new_names(step: Step) -> Step:
        args = tuple(names[arg] if isinstance(arg, str) else arg for arg in step.args)
        return Step.of(names[step.out], step.declaration, args)

    inputs = {names[name]: x for name, x in program.inputs.items() if name in needed}
    return Program(
        inputs, tuple(map(with_new_names, steps)), tuple(names[x] for x in program.outputs)
    )


def fresh(name: str, is_taken: Callable[[str], bool]) -> str:
    """The name, with as many primes as make it new."""
    while is_taken(name):
        name += "'"
    return name
