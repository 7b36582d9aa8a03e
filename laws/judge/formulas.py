"""What a fused kernel may give, from its formula alone (spec/bounds.md).

The kernel shows no intermediate, so enclosures are carried through the whole formula, forward and
backward, with an allowance at each op for the other ways in which it could be written.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from math import prod

import numpy as np

from gradlaw.engine.interpreter import Interpreter
from gradlaw.engine.tape import Tape
from gradlaw.engine.tensor import Tensor
from gradlaw.laws.bounds import functions, intervals
from gradlaw.laws.bounds.enclosure import Enclosure, hull
from gradlaw.laws.bounds.kernels import Enclosing
from gradlaw.laws.bounds.roundoff import (
    NARROW_ROUNDINGS,
    NARROW_ULPS,
    ROUNDINGS_PER_FREE_OP,
    ULPS_INSIDE_A_FORMULA,
)
from gradlaw.laws.judge.forward_models import ForwardModel
from gradlaw.laws.judge.gradient_models import GradientModel
from gradlaw.laws.judge.lifts import Altered, enclosure_of, freed, lifted, outside_range
from gradlaw.laws.judge.premises import doubted
from gradlaw.laws.judge.usual_formulas import Manner, unwidened, usual_formula
from gradlaw.spec.conventions import CONVENTIONS
from gradlaw.spec.declaration import Op, Primitive
from gradlaw.spec.families import curve_of
from gradlaw.spec.formats import FORMATS, Format
from gradlaw.spec.ops import Cast, Clamp, Grad, Norm, OfLogits
from gradlaw.spec.ops.elementwise import Curve
from gradlaw.spec.profile import SPEC, Profile, Scope
from gradlaw.spec.program import Program, Step, interpret
from gradlaw.spec.traits import Selects

_AT_A_KINK = ("tie_gradient", "abs_slope", "norm_slope", "step_gradient")
_LEFT_OPEN = ("nan_gradient", "zero_tie", "gelu_limit", "zero_count", "no_key")


@dataclass(eq=False)
class Fusing(Enclosing):
    def rounded(self, x: Enclosure) -> Enclosure:
        if not x.free:
            return super().rounded(x)
        roundings = NARROW_ROUNDINGS if x.dtype.bits < 32 else ROUNDINGS_PER_FREE_OP
        return self.flushed(intervals.inflated(x, roundings))

    def function(self, op: Primitive, operands: list[Enclosure]) -> Enclosure:
        x, dtype = operands[0], operands[0].dtype
        if Curve.DECAYS in curve_of(op.name) and op.arity == 1:
            # It may go by way of 2^(x · log2(e)).
            scaled = intervals.inflated(replace(x, dtype=dtype.accumulator), 2)
            operands = [replace(scaled, dtype=dtype)]
        ulps = NARROW_ULPS if dtype.bits < 32 else ULPS_INSIDE_A_FORMULA
        return functions.around(op.name, operands, ulps)


class _FusedGradient(GradientModel):
    def literal(self, number: float) -> Tensor:
        return lifted(_literal(number, self.forward.dtype), self.kernels)

    def result_read_back(self, model: ForwardModel, *operands: Enclosure) -> Enclosure:
        return enclosure_of(unwidened(model.op)(*(lifted(x, self.kernels) for x in operands)))


def _literal(number: float, dtype: Format) -> Enclosure:
    """Rounded to the format, or kept wider."""
    given = Enclosure.point(dtype, number)
    rounded = given.in_format()
    return given if rounded.low == given.low else hull(given, rounded)


def readings(program: Program) -> Iterator[Profile]:
    """Each way in which a kernel may route the gradients at the formula's kinks."""
    kinks = [(c, op) for c in _AT_A_KINK for op in sorted(program.ops) if op in CONVENTIONS[c].ops]
    left_open = {
        Scope(name, op, dtype): CONVENTIONS[name].values[-1]
        for name in _LEFT_OPEN
        for op in program.ops.intersection(CONVENTIONS[name].ops)
        for dtype in FORMATS.values()
    }
    for values in product(*(CONVENTIONS[name].values for name, _ in kinks)):
        chosen = zip(kinks, values, strict=True)
        scopes = {Scope(*kink, f): value for kink, value in chosen for f in FORMATS.values()}
        yield SPEC.changed(left_open | scopes)


def _as_products(step: Step) -> Step:
    """An interval around zero has no general power, but it has a square."""
    if step.op == "pow" and step.args[1] == 2:
        return Step(step.out, "mul", (step.args[0],) * 2)
    return step


class _Formula:
    def __init__(self, program: Program, reading: Profile, *, narrow: bool, wide: bool) -> None:
        self.program, self.reading, self.wide = program, reading, wide
        self.kernels = Fusing(hidden=True, flushes=True, narrow=narrow)
        self.steps = list(map(_as_products, program.resolved().steps))

    def held(self, x: Enclosure) -> Enclosure:
        return freed(replace(x, dtype=x.dtype.accumulator) if self.wide else x)

    def model(self, step: Step) -> ForwardModel:
        return ForwardModel(step.declaration, self.program.signatures[step.out], self.reading)

    def forward(self) -> dict[str, Enclosure]:
        inputs = {name: self.held(Enclosure.of_words(x)) for name, x in self.program.inputs.items()}
        return interpret((x for x in self.steps if x.op != "grad"), inputs, {Op: self.value})

    def value(self, step: Step, *given: Enclosure | float) -> Enclosure:
        op = step.declaration
        dtype = op.literal_format([x.dtype if isinstance(x, Enclosure) else None for x in given])
        operands = [x if isinstance(x, Enclosure) else _literal(x, dtype) for x in given]
        if isinstance(op, Selects):
            return self.held(self.model(step).maximum(*operands))
        if isinstance(op, Clamp):
            return self.held(self.model(step).as_specified(*operands))
        if isinstance(op, Cast) and dtype.is_float and op.dtype.is_float:
            converted = replace(operands[0], dtype=op.dtype)
            return self.held(hull(converted, converted.in_format()))
        if isinstance(op, Norm):
            operands[0] = operands[0].doubting(outside_range(operands[0], dtype, infinite=True))
        elif not isinstance(op, OfLogits):
            operands = doubted(op, operands, 0)
        own = self.program.signatures[step.out].dtype
        accumulator = "narrow" if self.kernels.narrow else "wide" if self.wide else "stepwise"
        formula = usual_formula(op, Manner(own, accumulator))
        result = self.held(enclosure_of(formula(*(lifted(x, self.kernels) for x in operands))))
        return self.model(step).with_its_edges(result, operands)

    def gradients(self, values: dict[str, Enclosure]) -> dict[str, Enclosure]:
        def recorded(step: Step, *operands: Tensor | float) -> Tensor:
            has_floats = any(isinstance(x, Tensor) and x.dtype.is_float for x in operands)
            if not (has_floats and values[step.out].dtype.is_float):
                return lifted(values[step.out], self.kernels)
            model = _FusedGradient(self.model(step), self.kernels)
            return Altered(lambda _: values[step.out], freed)(model.record(operands))

        inputs = {name: lifted(values[name], self.kernels) for name in self.program.inputs}
        machine = Interpreter(inputs, Tape())
        steps = machine.walk(self.steps, {Grad: machine.gradient, Op: recorded})
        return {x.out: enclosure_of(machine.values[x.out]) for x in steps if x.op == "grad"}


def _of_stretched_operands(program: Program) -> list[str]:
    """The gradients of weights and biases below float32, which torch sums in the format itself."""
    signatures, found = program.signatures, []
    for step in (step for step in program.steps if step.op == "grad"):
        y, x = signatures[step.names[0]], signatures[step.out]
        if x.dtype.bits < 32 and len(x.shape) <= len(y.shape) and prod(x.shape) < prod(y.shape):
            found.append(step.out)
    return found


@np.errstate(all="ignore")
def kernel_bounds(program: Program, reading: Profile, accumulator: str) -> dict[str, Enclosure]:
    """For each output. `accumulator` is a value of that convention.

    A backward pass reads what the forward pass stored in the format, so it is never taken as wide.
    """
    stepwise = _Formula(program, reading, narrow=accumulator == "narrow", wide=False)
    values = stepwise.forward()
    gradients = stepwise.gradients(values) if "grad" in program.ops else {}
    if accumulator == "stepwise" and (summed := _of_stretched_operands(program)):
        narrow = _Formula(program, reading, narrow=True, wide=False).gradients(values)
        gradients |= {name: narrow[name] for name in summed}
    if accumulator == "wide":
        values = _Formula(program, reading, narrow=False, wide=True).forward()
    inputs = list(map(Enclosure.of_words, program.inputs.values()))
    has_infinity = any(x.has_infinity.any() for x in inputs)
    reaches_infinity = values[program.outputs[0]].has_infinity.any()
    bounds = {}
    for name in program.outputs:
        x = replace(gradients.get(name) or values[name], dtype=program.signatures[name].dtype)
        words = stepwise.kernels.flushed(x.monotone(np.asarray)).in_format().either_zero()
        # Formulas that agree on every number part ways over which limits are NaN.
        is_limit = (words.nan | words.has_infinity) & (has_infinity or name in gradients)
        bounds[name] = words.doubting(is_limit | (name in gradients and reaches_infinity))
    return bounds
