"""The exact value of a result, to tell whether a change went toward it or away from it."""

from dataclasses import replace
from math import prod
from typing import NamedTuple

import numpy as np

from gradlaw.engine.costs import require_affordable
from gradlaw.engine.interpreter import answer, evaluate
from gradlaw.engine.tensor import data_of
from gradlaw.fast.arrays import NUMPY_TYPES, Array, as_float64, to_array, to_words
from gradlaw.fast.kernels import FAST
from gradlaw.laws.bounds.closed_forms import InClosedForm
from gradlaw.laws.bounds.roundoff import OfTerms
from gradlaw.laws.judge.estimation import estimates
from gradlaw.laws.judge.oracles import PRECISE
from gradlaw.spec import limits
from gradlaw.spec.errors import TooLarge
from gradlaw.spec.families import BINARY, MEANS, SUMS, UNARY
from gradlaw.spec.formats import float64
from gradlaw.spec.program import Program
from gradlaw.spec.words import Words

_MOST_PRECISE_OPERATIONS = 2**18
_MOST_PRECISE_ELEMENTS = 256
# Of float64's 53, less those that a long sum may lose and those that tell two words apart.
_BITS_TO_SPARE = 38


class Exact(NamedTuple):
    """Values as the sum of two float64s. `high` is NaN where the value was not found."""

    high: Array
    low: Array

    def distance(self, values: Array) -> Array:
        return np.asarray(np.abs(values - self.high - self.low))


def is_elementwise(program: Program) -> bool:
    shapes = {x.shape for x in program.inputs.values()}
    return len(shapes) == 1 and program.ops.issubset((*BINARY, *UNARY, "grad"))


def at_positions(program: Program, positions: Array) -> Program:
    """An elementwise program on some of its elements."""
    inputs = {name: to_array(x).reshape(-1)[positions] for name, x in program.inputs.items()}
    return replace(program, inputs={name: to_words(x) for name, x in inputs.items()})


@np.errstate(all="ignore")
def exact_values(program: Program, name: str, positions: Array) -> Exact:
    """These elements of an output: in float64 where that is enough, and else in 640 bits."""
    program = replace(program, outputs=(name,))
    exact = Exact(np.full(len(positions), np.nan), np.zeros(len(positions)))
    doubtful = np.arange(len(positions))
    if (dtype := program.signatures[name].dtype) is not float64:
        wide = to_array(answer(_in_float64(program), FAST).values[name]).reshape(-1)[positions]
        errors = estimates(program, InClosedForm(OfTerms()))[name].error / OfTerms.UNIT
        terms = np.broadcast_to(errors, program.signatures[name].shape).reshape(-1)[positions]
        is_cancelled = terms > np.abs(wide) * 2.0 ** (_BITS_TO_SPARE - dtype.precision)
        exact.high[~is_cancelled], doubtful = wide[~is_cancelled], doubtful[is_cancelled]
    doubtful = doubtful[:_MOST_PRECISE_ELEMENTS]
    wanted = positions[doubtful]
    if is_elementwise(program):
        program, wanted = at_positions(program, wanted), np.arange(len(wanted))
    try:
        with limits.limited(limits.Limits(reference_work=_MOST_PRECISE_OPERATIONS)):
            require_affordable(program, on_reference=True)
        elements = data_of(evaluate(program, PRECISE)[name]).elements if len(wanted) else []
        for index, value in zip(doubtful, (elements[at] for at in wanted), strict=True):
            exact.high[index], exact.low[index] = float(value), float(value - float(value))
    except (TooLarge, TypeError, ValueError, ArithmeticError):  # the rest: no real value
        pass
    return exact


def terms_of(program: Program, name: str, position: int) -> Words | None:
    """What one element of a sum or a mean adds up, if that is not all of the input."""
    step = next((x for x in program.steps if x.out == name), None)
    is_a_sum = step and step.op in (*SUMS, *MEANS) and len(step.args) == 1
    if not (step and is_a_sum) or program.signatures[name].shape == ():
        return None
    (dtype, shape), operand = program.signatures[name], step.names[0]
    chosen = to_words(
        (np.arange(prod(shape)) == position).reshape(shape).astype(NUMPY_TYPES[dtype])
    )
    asked = replace(program, outputs=(operand,)).with_gradients(
        name, "chosen", chosen, {"share": operand}
    )
    values = answer(asked, FAST).values
    return to_words(to_array(values[operand])[as_float64(to_array(values["share"])) != 0])


def _in_float64(program: Program) -> Program:
    inputs = {
        name: to_words(as_float64(to_array(x))) if x.dtype.is_float else x
        for name, x in program.inputs.items()
    }
    steps = (
        replace(s, params={"dtype": float64})
        if s.op == "cast" and s.params["dtype"].is_float
        else s
        for s in program.steps
    )
    return Program(inputs, tuple(steps), program.outputs)
