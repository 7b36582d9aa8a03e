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

    def __init__(self, inputs: Mapping[str, Tensor], *, taped: bool) -> None:
        self.tape = Tape() if taped else None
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
        (found,) = pull_back(tape.entries, end, cotangent, [start])
        # A rule may hand the cotangent itself through, and each name needs a slot of its own.
        return reshape(gradient_or_zero(found, x), shape=x.shape)

    def close(self) -> None:
        if self.tape:
            self.tape.close()


def evaluate(program: Program, kernels: Kernels[Any]) -> dict[str, Tensor]:
    """The program's outputs. Raises the named error before anything is computed."""
    if refusal := program.refusal():
        raise refusal
    inputs = {name: loaded(words, kernels) for name, words in program.inputs.items()}
    interpreter = Interpreter(inputs, taped="grad" in program.ops)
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
