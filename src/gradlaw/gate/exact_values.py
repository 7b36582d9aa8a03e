"""The exact value of a result, to tell whether a change went toward it or away from it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gradlaw.engine.costs import require_affordable
from gradlaw.engine.interpreter import answer, evaluate
from gradlaw.engine.tensor import data_of
from gradlaw.fast.arrays import Array, as_float64, to_array, to_words
from gradlaw.fast.kernels import FAST
from gradlaw.laws.judge.oracles import PRECISE
from gradlaw.spec import limits
from gradlaw.spec.errors import TooLarge
from gradlaw.spec.families import BINARY, UNARY
from gradlaw.spec.formats import float64
from gradlaw.spec.program import Program

_MOST_PRECISE_OPERATIONS = 2**18
_MOST_PRECISE_ELEMENTS = 256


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
    """These elements of an output: in float64 for a narrower format, and else in 640 bits."""
    program = replace(program, outputs=(name,))
    if program.signatures[name].dtype is not float64:
        high = to_array(answer(_in_float64(program), FAST).values[name]).reshape(-1)[positions]
        return Exact(high, np.zeros(len(positions)))
    exact = Exact(np.full(len(positions), np.nan), np.zeros(len(positions)))
    wanted = positions[:_MOST_PRECISE_ELEMENTS]
    if is_elementwise(program):
        program, wanted = at_positions(program, wanted), np.arange(len(wanted))
    try:
        with limits.limited(limits.Limits(reference_work=_MOST_PRECISE_OPERATIONS)):
            require_affordable(program, on_reference=True)
        elements = data_of(evaluate(program, PRECISE)[name]).elements
        for index, value in enumerate(elements[at] for at in wanted):
            exact.high[index], exact.low[index] = float(value), float(value - float(value))
    except (TooLarge, TypeError, ValueError, ArithmeticError):  # the rest: no real value
        pass
    return exact


def _in_float64(program: Program) -> Program:
    inputs = {name: to_words(as_float64(to_array(x))) for name, x in program.inputs.items()}
    steps = (replace(s, params={"dtype": float64}) if s.op == "cast" else s for s in program.steps)
    return Program(inputs, tuple(steps), program.outputs)
