"""Runs a Program on an implementation's kernels."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, cast

from gradlaw.engine.autodiff import derivative_or_zero
from gradlaw.engine.tape import Tape, pull_back, push_forward
from gradlaw.engine.taped import slot_on, watched
from gradlaw.engine.tensor import Tensor, loaded, stored
from gradlaw.spec.cases import Outputs
from gradlaw.spec.declaration import Op
from gradlaw.spec.kernels import Kernels
from gradlaw.spec.ops import DERIVATIVES, Grad, Jvp, reshape
from gradlaw.spec.program import Program, Rules, Step, walk


class Interpreter:
    """Holds a program's values by name, all on one tape, so that any derivative can follow."""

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
            return reshape(derivative_or_zero(found, x), shape=x.shape)
        finally:
            tape.is_open = True

    def tangent(self, step: Step, y: Tensor, tangent: Tensor, x: Tensor) -> Tensor:
        tape = cast("Tape", self.tape)
        starts = {cast("int", slot_on(tape, x)): tangent}
        (found,) = push_forward(tape.entries, starts, [slot_on(tape, y)])
        return reshape(derivative_or_zero(found, y), shape=y.shape)


def tape_for(steps: Iterable[Step], order: int) -> Tape | None:
    """`order` is that of the highest derivative among the steps."""
    is_plain = order == 1 and all(step.op != Jvp.name for step in steps)
    return Tape(first_order=is_plain) if order else None


def evaluate(program: Program, kernels: Kernels[Any]) -> dict[str, Tensor]:
    """The program's outputs. Raises the named error before anything is computed."""
    if refusal := program.refusal():
        raise refusal
    order = max(program.orders.values()) if program.ops & DERIVATIVES else 0
    inputs = {name: loaded(words, kernels) for name, words in program.inputs.items()}
    return computed(program.steps, inputs, program.outputs, order)


def computed(
    steps: Sequence[Step], inputs: Mapping[str, Tensor], wanted: Sequence[str], order: int
) -> dict[str, Tensor]:
    machine = Interpreter(inputs, tape_for(steps, order))
    rules: Rules[Tensor] = {
        Grad: machine.gradient,
        Jvp: machine.tangent,
        Op: lambda step, *xs: step.declaration(*xs),
    }
    last_use, outputs = {name: step.out for step in steps for name in step.names}, set(wanted)
    for step in machine.walk(steps, rules):
        for name in {*step.names, step.out} - outputs:
            if last_use.get(name, step.out) == step.out:
                del machine.values[name]
    return {name: machine.values[name] for name in wanted}


def answer(program: Program, kernels: Kernels[Any]) -> Outputs:
    return Outputs({name: stored(value) for name, value in evaluate(program, kernels).items()})
