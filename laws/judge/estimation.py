"""A program's exact values, each with its error under one way of adding up roundings."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gradlaw.engine.interpreter import Interpreter
from gradlaw.engine.tape import Tape
from gradlaw.engine.tensor import Tensor, data_of, loaded
from gradlaw.laws.bounds.estimates import Estimate, Estimating
from gradlaw.laws.judge.lifts import Mix
from gradlaw.laws.judge.usual_formulas import Manner, usual_formula
from gradlaw.spec import ops
from gradlaw.spec.declaration import Op, Reads, Saved
from gradlaw.spec.ops import Grad
from gradlaw.spec.profile import Profile
from gradlaw.spec.program import Program, Rules, Step
from gradlaw.spec.values import Value


class Expm1(ops.Expm1):
    """With the usual rule, whose error is relative to 1 and not to the slope."""

    reads = Reads.OUTPUT

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        return cotangent * (saved.output + 1)


@np.errstate(all="ignore")
def estimates(
    program: Program,
    kernels: Estimating,
    profile: Profile | None = None,
    inexact: Mapping[str, Estimate] | None = None,
) -> dict[str, Estimate]:
    """Of every name, with each composite run step by step in its operands' format.

    `inexact` holds the inputs that are only known to within an error.
    """

    def by_its_formula(step: Step, *operands: Tensor | float) -> Value:
        kernels.begin(step)
        op, dtype = step.declaration, program.signatures[step.out].dtype
        manner = Manner(dtype, is_differentiated=step.out in differentiated)
        if profile:
            manner = Manner.under(profile, op, dtype, is_differentiated=manner.is_differentiated)
            if profile.fused and isinstance(op, ops.Matmul):
                return Mix()(*operands)
        return Expm1()(*operands) if type(op) is ops.Expm1 else usual_formula(op, manner)(*operands)

    def by_the_tape(step: Step, *operands: Tensor) -> Tensor:
        kernels.begin(step)
        return machine.gradient(step, *operands)

    differentiated = program.differentiated
    order = max(program.orders.values())
    inputs = {name: loaded(words, kernels) for name, words in program.inputs.items()}
    for name, x in (inexact or {}).items():
        inputs[name] = Tensor(kernels, x, x.dtype, x.value.shape)
    machine = Interpreter(inputs, Tape(first_order=order == 1) if order else None)
    rules: Rules[Any] = {Grad: by_the_tape, Op: by_its_formula}
    list(machine.walk(program.resolved().steps, rules))
    return {name: data_of(value) for name, value in machine.values.items()}
