"""A program's exact values, each with its error under one way of adding up roundings."""

from typing import Any

import numpy as np

from gradlaw.engine.interpreter import Interpreter
from gradlaw.engine.tape import Tape
from gradlaw.engine.tensor import data_of, loaded
from gradlaw.laws.bounds.closed_forms import FORMS
from gradlaw.laws.bounds.estimates import Estimate, Estimating
from gradlaw.laws.judge.forward_models import unwidened
from gradlaw.spec import ops
from gradlaw.spec.declaration import Op, Reads, Saved
from gradlaw.spec.ops import CrossEntropy, Grad, log_softmax
from gradlaw.spec.program import Program, Rules
from gradlaw.spec.values import Value


class Expm1(ops.Expm1):
    """With the usual rule, whose error is relative to 1 and not to the slope."""

    reads = Reads.OUTPUT

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        return cotangent * (saved.output + 1)


@np.errstate(all="ignore")
def estimates(program: Program, kernels: Estimating) -> dict[str, Estimate]:
    """Of every name, with each composite run step by step in its operands' format."""
    order = max(program.orders.values())
    inputs = {name: loaded(words, kernels) for name, words in program.inputs.items()}
    machine = Interpreter(inputs, Tape(first_order=order == 1) if order else None)
    rules: Rules[Any] = {
        Grad: machine.gradient,
        CrossEntropy: lambda step, x: step.declaration.loss(log_softmax(x, axis=1)),
        ops.Expm1: lambda step, x: Expm1()(x),
        **dict.fromkeys(FORMS, lambda step, x: step.declaration(x)),
        Op: lambda step, *operands: unwidened(step.declaration)(*operands),
    }
    list(machine.walk(program.resolved().steps, rules))
    return {name: data_of(value) for name, value in machine.values.items()}
