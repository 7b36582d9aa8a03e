"""A program's exact values, each with its error under one way of adding up roundings."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np

from gradlaw.engine.interpreter import Interpreter, tape_for
from gradlaw.engine.tensor import Tensor, data_of, loaded
from gradlaw.laws.bounds.estimates import Estimate, Estimating
from gradlaw.laws.judge.lifts import Mix
from gradlaw.laws.judge.usual_formulas import Manner, pair_of, unwidened, usual_formula
from gradlaw.spec import ops
from gradlaw.spec.declaration import Op, Reads, Saved
from gradlaw.spec.ops import Derivative, Grad
from gradlaw.spec.profile import Profile
from gradlaw.spec.program import Program, Rules, Step
from gradlaw.spec.traits import Averages
from gradlaw.spec.values import Value


class Expm1(ops.Expm1):
    """With the usual rule, whose error is relative to 1 and not to the slope."""

    reads = Reads.OUTPUT

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        return cotangent * (saved.output + 1)


class Remainder(ops.Remainder):
    """With the usual rule, whose rounded quotient may reach the next whole number."""

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        a, b = saved.operands
        return -(cotangent * ops.floor(a / b)) if position else cotangent


_WITH_USUAL_RULES: dict[type[Op], Op] = {ops.Expm1: Expm1(), ops.Remainder: Remainder()}


def _for_forward_mode(op: Op, y: Value, operands: Sequence[Any], order: int) -> Value:
    """The same value, by a formula whose derivatives cancel where those of the usual rules do."""
    if isinstance(op, ops.ProdAlong) and order > 1:  # the result over an element
        (x,) = operands
        again = op(ops.where(ops.equal(x, 0), 1, x))
        return cast("Value", y * (again / again))
    if isinstance(op, ops.Logaddexp | ops.Softplus):  # exp(x - y), with y as it was rounded
        (a, b), y = pair_of(*operands), ops.detach(y)
        return y + ops.log(ops.exp(a - y) + ops.exp(b - y))
    if isinstance(op, Averages):  # each term may be divided before it is added
        return unwidened(op)(operands[0] * 1)
    if isinstance(op, ops.Logsumexp):
        y = ops.detach(y)
        shares = ops.exp(operands[0] - ops.unsqueeze(y, axis=op.axis))
        return cast("Value", y + ops.log(ops.sum_along(shares, axis=op.axis)))
    return y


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
        y: Value = _WITH_USUAL_RULES.get(type(op), usual_formula(op, manner))(*operands)
        return _for_forward_mode(op, y, operands, order) if "jvp" in program.ops else y

    def by_the_tape(step: Step, *operands: Tensor) -> Tensor:
        kernels.begin(step)
        return (machine.gradient if step.op == Grad.name else machine.tangent)(step, *operands)

    differentiated = program.differentiated
    order = max(program.orders.values())
    inputs = {name: loaded(words, kernels) for name, words in program.inputs.items()}
    for name, x in (inexact or {}).items():
        inputs[name] = Tensor(kernels, x, x.dtype, x.value.shape)
    machine = Interpreter(inputs, tape_for(program.steps, order))
    rules: Rules[Any] = {Derivative: by_the_tape, Op: by_its_formula}
    list(machine.walk(program.resolved().steps, rules))
    found: dict[str, Estimate] = {name: data_of(x) for name, x in machine.values.items()}
    for name, slack in profile.leeway.slack.items() if profile and profile.leeway else ():
        if name in found:
            found[name] = found[name]._replace(error=found[name].error + slack)
    return found
