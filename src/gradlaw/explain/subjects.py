"""What is to be explained: a program, with the backward passes that were asked for."""

from dataclasses import dataclass, field, replace
from math import prod

from gradlaw.engine.tracer import fresh
from gradlaw.explain.job import Written
from gradlaw.spec.cases import Refused, Reply
from gradlaw.spec.errors import BadRequest, TooLarge, brief
from gradlaw.spec.program import Program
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
        if (refused := program.refused_step) is None:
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
    y, taken = program.outputs[-1], set(program.signatures)

    def new(name: str) -> str:
        taken.add(name := fresh(name, taken.__contains__))
        return name

    start, firsts = new(f"d{y}"), {new(f"d{x}"): x for x in by}
    whole = program.with_gradients(y, start, _cotangent(cotangent, y, subject.result), firsts)
    for dx, x in firsts.items() if order == 2 else ():
        ones = _cotangent(None, dx, program.signatures[x])
        whole = whole.with_gradients(dx, new("ones"), ones, {new(f"d2{x}"): x})
    return replace(subject, program=whole)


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
