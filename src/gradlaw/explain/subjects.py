"""What is to be explained: a program, with the backward passes that were asked for."""

from dataclasses import dataclass, field, replace
from math import prod

from gradlaw.explain.job import Written
from gradlaw.explain.trace import fresh
from gradlaw.laws.judge.replies import refused_step
from gradlaw.spec.cases import Refused, Reply
from gradlaw.spec.errors import BadRequest, TooLarge, brief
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
    def accepted_part(self) -> Program:
        """The program, up to any step that the spec refuses."""
        program = self.program
        if (refused := refused_step(program)) is None:
            return program
        steps = program.steps[: program.steps.index(refused)]
        return Program(program.inputs, steps, tuple(step.out for step in steps))

    @property
    def asked_of_a_backend(self) -> Program:
        """Every step's value, but a saved case goes just as it went when it failed."""
        if self.expect:
            return self.program
        names = [*(step.out for step in self.program.steps), *self.program.outputs]
        return replace(self.program, outputs=tuple(dict.fromkeys(names)))


def differentiated(
    subject: Subject, by: list[str], order: int, cotangent: Words | None = None
) -> Subject:
    """With the gradients of the last output by these inputs, and at order 2 those of their sums."""
    if type(order) is not int or order not in (0, 1, 2):
        raise BadRequest(f"the order is 0, 1 or 2, not {brief(order)}")
    if cotangent is not None and not (order and by):
        raise BadRequest("a cotangent starts a backward pass, and there is none here")
    if not (order and by):
        return subject
    program = subject.program
    inputs, steps, y = dict(program.inputs), [*program.steps], program.outputs[-1]
    taken = set(program.signatures)

    def new(name: str) -> str:
        taken.add(name := fresh(name, taken.__contains__))
        return name

    def gradient(name: str, of: str, start: str, x: str) -> str:
        steps.append(Step(new(name), "grad", (of, start, x)))
        return steps[-1].out

    inputs[dy := new(f"d{y}")] = _cotangent(cotangent, y, subject.result)
    firsts = {x: gradient(f"d{x}", y, dy, x) for x in by}
    for x, dx in firsts.items() if order == 2 else ():
        inputs[ones := new("ones")] = _cotangent(None, dx, program.signatures[x])
        gradient(f"d2{x}", dx, ones, x)
    outputs = (*program.outputs, *(step.out for step in steps[len(program.steps) :]))
    return replace(subject, program=Program(inputs, tuple(steps), outputs))


def _cotangent(given: Words | None, y: str, result: Signature) -> Words:
    """One number stands for a tensor full of it."""
    dtype, shape = result
    given = given or Words.pack(dtype, (), [dtype.one])
    if given.dtype is not dtype or given.shape not in (shape, ()):
        raise BadRequest(
            f"the cotangent is {Signature(given.dtype, given.shape)}, but {y} is {result};"
            " give one of that format and shape, or one number"
        )
    return Words(dtype, shape, given.buffer * (1 if given.shape else prod(shape)))
