"""Runs a Program on an implementation's kernels."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, cast

from gradlaw.engine.autodiff import gradient_or_zero
from gradlaw.engine.tape import Tape, pull_back
from gradlaw.engine.tensor import Tensor, loaded, slot_on, stored, watched
from gradlaw.spec.cases import Outputs
from gradlaw.spec.declaration import Op
from gradlaw.spec.kernels import Kernels
from gradlaw.spec.ops import Grad, reshape
from gradlaw.spec.program import Program, Rules, Step, walk


class Interpreter:
    """Holds a program's values by name, all on one tape, so that any `grad` step can follow."""

    def __init__(self, inputs: Mapping[str, Tensor], tape: Tape | None) -> None:
        self.tape = tape
        self.values = {name: self._on_the_tape(value) for name, value in inputs.items()}

    def _on_the_tape(self, value: Tensor) -> Tensor:
        is_new = self.tape and slot_on(self.tape, value) is None
        return watched(value, self.tape) if self.tape and is_new else value

    def walk(self, steps: Iterable[Step], rules: Rules[Tensor]) -> Iterator[Step]:
        try:
            for step in walk(steps, self.values, rules):
                self.values[step.out] = self._on_the_tape(self.values[step.out])
                yield step
        finally:
            if self.tape:
                self.tape.close()

    def gradient(self, step: Step, y: Tensor, cotangent: Tensor, x: Tensor) -> Tensor:
        tape = cast("Tape", self.tape)
        end, start = cast("tuple[int, int]", (slot_on(tape, y), slot_on(tape, x)))
        tape.is_open = not tape.first_order
        try:
            (found,) = pull_back(tape.entries, end, cotangent, [start])
            # A rule may hand the cotangent itself through, and each name needs a slot of its own.
            return reshape(gradient_or_zero(found, x), shape=x.shape)
        finally:
            tape.is_open = True


def evaluate(program: Program, kernels: Kernels[Any]) -> dict[str, Tensor]:
    """The program's outputs. Raises the named error before anything is computed."""
    if refusal := program.refusal():
        raise refusal
    order = max(program.orders.values()) if "grad" in program.ops else 0
    inputs = {name: loaded(words, kernels) for name, words in program.inputs.items()}
    return computed(program.steps, inputs, program.outputs, order)


def computed(
    steps: Sequence[Step], inputs: Mapping[str, Tensor], wanted: Sequence[str], order: int
) -> dict[str, Tensor]:
    """`order` is that of the highest derivative among the steps."""
    machine = Interpreter(inputs, Tape(first_order=order == 1) if order else None)
    rules: Rules[Tensor] = {Grad: machine.gradient, Op: lambda step, *xs: step.declaration(*xs)}
    last_use, outputs = {name: step.out for step in steps for name in step.names}, set(wanted)
    for step in machine.walk(steps, rules):
        for name in {*step.names, step.out} - outputs:
            if last_use.get(name, step.out) == step.out:
                del machine.values[name]
    return {name: machine.values[name] for name in wanted}


def answer(program: Program, kernels: Kernels[Any]) -> Outputs:
    return Outputs({name: stored(value) for name, value in evaluate(program, kernels).items()})
