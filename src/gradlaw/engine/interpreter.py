"""Runs a Program on an implementation's kernels."""

from collections.abc import Mapping
from typing import Any, cast

from gradlaw.engine.autodiff import gradient_or_zero
from gradlaw.engine.tape import Tape, pull_back
from gradlaw.engine.tensor import Tensor, loaded, slot_on, stored, watched
from gradlaw.spec.cases import Outputs
from gradlaw.spec.kernels import Kernels
from gradlaw.spec.ops import reshape
from gradlaw.spec.program import Program, Step


class Interpreter:
    """Holds a program's values by name, all on one tape, so that any `grad` step can follow."""

    def __init__(
        self, inputs: Mapping[str, Tensor], *, taped: bool, first_order: bool = False
    ) -> None:
        self.tape = Tape(first_order=first_order) if taped else None
        self.values: dict[str, Tensor] = {}
        for name, value in inputs.items():
            self.define(name, value)

    def define(self, name: str, value: Tensor) -> None:
        if self.tape and slot_on(self.tape, value) is None:
            value = watched(value, self.tape)
        self.values[name] = value

    def operands(self, step: Step) -> list[Any]:
        return [self.values[arg] if isinstance(arg, str) else arg for arg in step.args]

    def result(self, step: Step) -> Tensor:
        if step.op == "grad":
            return self.gradient(*self.operands(step))
        return cast("Tensor", step.declaration(*self.operands(step)))

    def gradient(self, y: Tensor, cotangent: Tensor, x: Tensor) -> Tensor:
        tape = cast("Tape", self.tape)
        end, start = cast("tuple[int, int]", (slot_on(tape, y), slot_on(tape, x)))
        tape.is_open = not tape.first_order
        try:
            (found,) = pull_back(tape.entries, end, cotangent, [start])
            # A rule may hand the cotangent itself through, and each name needs a slot of its own.
            return reshape(gradient_or_zero(found, x), shape=x.shape)
        finally:
            tape.is_open = True

    def close(self) -> None:
        if self.tape:
            self.tape.close()


def _is_first_order(program: Program) -> bool:
    """Whether no step asks for the gradient of something that depends on a gradient."""
    from_gradients: set[str] = set()
    for step in program.steps:
        if step.op == "grad" and step.args[0] in from_gradients:
            return False
        if step.op == "grad" or not from_gradients.isdisjoint(step.names):
            from_gradients.add(step.out)
    return True


def evaluate(program: Program, kernels: Kernels[Any]) -> dict[str, Tensor]:
    """The program's outputs. Raises the named error before anything is computed."""
    if refusal := program.refusal():
        raise refusal
    inputs = {name: loaded(words, kernels) for name, words in program.inputs.items()}
    taped = "grad" in program.ops
    interpreter = Interpreter(inputs, taped=taped, first_order=taped and _is_first_order(program))
    last_use = {name: step.out for step in program.steps for name in step.names}
    outputs = set(program.outputs)
    try:
        for step in program.steps:
            interpreter.define(step.out, interpreter.result(step))
            for name in {*step.names, step.out} - outputs:
                if last_use.get(name, step.out) == step.out:
                    del interpreter.values[name]
    finally:
        interpreter.close()
    return {name: interpreter.values[name] for name in program.outputs}


def answer(program: Program, kernels: Kernels[Any]) -> Outputs:
    return Outputs({name: stored(value) for name, value in evaluate(program, kernels).items()})
