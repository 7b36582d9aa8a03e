"""What is to be explained: a program, with the backward passes that were asked for."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod

from gradlaw.engine.costs import require_affordable
from gradlaw.engine.interpreter import answer
from gradlaw.engine.tracer import fresh
from gradlaw.explain.job import Written
from gradlaw.fast.kernels import FAST
from gradlaw.spec.cases import Refused, Reply
from gradlaw.spec.errors import BadIndex, BadRequest, Refusal, TooLarge, brief, unknown
from gradlaw.spec.formats import Format
from gradlaw.spec.ops.gradient import Jvp, require_differentiable
from gradlaw.spec.program import Program, Step
from gradlaw.spec.shapes import Signature
from gradlaw.spec.words import Words


@dataclass(frozen=True)
class Subject:
    title: str
    program: Program
    written: Written = field(default_factory=dict)
    expect: Reply | None = None
    """What a saved case expects."""

    def __post_init__(self) -> None:
        """A refusal is an error, unless it is the point of a saved case."""
        refusal = self.program.refusal()
        if refusal and (isinstance(refusal, TooLarge) or not isinstance(self.expect, Refused)):
            raise refusal

    @property
    def result(self) -> Signature:
        """That of the last output, from which a backward pass would start."""
        return self.program.signatures[self.program.outputs[-1]]

    @property
    def cotangent_format(self) -> Format:
        require_differentiable(self.result.dtype)
        return self.result.dtype

    @cached_property
    def refused(self) -> tuple[Step, Refusal] | None:
        """An index that is computed is seen to be out of range only when the program runs."""
        program = self.program
        if (refusal := program.refusal()) and (step := program.refused_step):
            return step, refusal
        for at, step in enumerate(program.steps if isinstance(self.expect, Refused) else ()):
            if step.indices:
                require_affordable(program, on_reference=False)
                try:
                    answer(self._up_to(at + 1), FAST)
                except BadIndex as refusal:
                    return step, refusal
        return None

    def _up_to(self, count: int) -> Program:
        steps = self.program.steps[:count]
        return Program(self.program.inputs, steps, tuple(step.out for step in steps))

    @property
    def accepted_part(self) -> Program:
        """The program, up to any step that the spec refuses."""
        steps = self.program.steps
        return self._up_to(steps.index(self.refused[0])) if self.refused else self.program

    @property
    def asked_of_a_backend(self) -> Program:
        """Every step's value, but a saved case goes just as it went when it failed."""
        if self.expect:
            return self.program
        names = [*(step.out for step in self.program.steps), *self.program.outputs]
        return replace(self.program, outputs=tuple(dict.fromkeys(names)))


def differentiated(
    subject: Subject, by: list[str], order: int | None, cotangent: Words | None = None
) -> Subject:
    """With the gradients of the last output by these inputs, and at order 2 those of their sums.

    With no order, there is one backward pass if there can be one.
    """
    floats = [x for x in by if subject.program.inputs[x].dtype.is_float]
    if order is None:
        order = int(cotangent is not None or bool(floats and subject.result.dtype.is_float))
    if type(order) is not int or order not in (0, 1, 2):
        raise BadRequest(f"the order is 0, 1 or 2, not {brief(order)}")
    if cotangent is not None and not (order and by):
        raise BadRequest("a cotangent starts a backward pass, and there is none here")
    if not (order and by):
        return subject
    program = subject.program
    require_differentiable(subject.result.dtype, program.inputs[(floats or by)[0]].dtype)
    y, taken = program.outputs[-1], set(program.signatures)

    def new(name: str) -> str:
        taken.add(name := fresh(name, taken.__contains__))
        return name

    start, firsts = new(f"d{y}"), {new(f"d{x}"): x for x in floats}
    whole = program.with_gradients(y, start, _seed(cotangent, y, subject.result), firsts)
    for dx, x in firsts.items() if order == 2 else ():
        ones = _seed(None, dx, program.signatures[x])
        whole = whole.with_gradients(dx, new("ones"), ones, {new(f"d2{x}"): x})
    return replace(subject, program=whole)


def with_tangents(subject: Subject, y: str, tangents: Mapping[str, Words]) -> Subject:
    """With a pass of forward mode from each of these inputs to y, ahead of any backward pass."""
    program, taken = subject.program, set(subject.program.signatures)
    inputs, steps = dict(program.inputs), []
    for x, tangent in tangents.items():
        require_differentiable(program.signatures[y].dtype)
        names = f"{x}_dot", f"{y}_dot" + f"_{x}" * (len(tangents) > 1)
        taken.add(start := fresh(names[0], taken.__contains__))
        taken.add(end := fresh(names[1], taken.__contains__))
        inputs[start] = _seed(tangent, x, program.signatures[x], "tangent")
        steps.append(Step.of(end, Jvp(), (y, start, x)))
    at = sum(not program.orders[step.out] for step in program.steps)
    every = (*program.steps[:at], *steps, *program.steps[at:])
    outputs = (*program.outputs, *(step.out for step in steps))
    return replace(subject, program=Program(inputs, every, outputs))


def moved_input(subject: Subject, by: list[str], name: str | None) -> tuple[str, Format]:
    """The input that a tangent is for, by default the first float, and its format."""
    inputs = subject.program.inputs
    if name is None:
        name = next((x for x in by if inputs[x].dtype.is_float), next(iter(by), ""))
    if name not in by:
        raise BadRequest(f"a tangent is for an input: {unknown('input', name, by)}")
    require_differentiable(inputs[name].dtype)
    return name, inputs[name].dtype


def _seed(given: Words | None, y: str, result: Signature, what: str = "cotangent") -> Words:
    """One number stands for a tensor full of it."""
    dtype, shape = result
    given = given or Words.pack(dtype, (), [dtype.one])
    if given.dtype is not dtype or given.shape not in (shape, ()):
        raise BadRequest(
            f"the {what} is {Signature(given.dtype, given.shape)}, but {y} is {result};"
            " give one of that format and shape, or one number"
        )
    return Words(dtype, shape, given.buffer * (1 if given.shape else prod(shape)))
