"""From a reply's faults to the symptoms that they are known by."""

from collections.abc import Iterator, Mapping
from decimal import ROUND_CEILING, Context

import numpy as np

from gradlaw.engine.interpreter import answer
from gradlaw.fast.arrays import Array
from gradlaw.fast.kernels import FAST
from gradlaw.laws.judge.blame import (
    Blame,
    blame,
    blame_of,
    leading_format,
    shape_traits,
    unusual_values,
    value_traits,
)
from gradlaw.laws.judge.distances import differing, flat_words, is_nan, is_same, words_apart
from gradlaw.laws.judge.rule import Ruling
from gradlaw.spec.conventions import PROGRAM
from gradlaw.spec.errors import BadIndex
from gradlaw.spec.formats import float32
from gradlaw.spec.ops import DERIVATIVES
from gradlaw.spec.program import Program, Step
from gradlaw.spec.symptoms import REFUSAL, SECOND, TANGENT, Kind, Sign, Symptom
from gradlaw.spec.verdicts import Aspect, Fault
from gradlaw.spec.words import Words

_KINDS = {
    Aspect.VALUE: Kind.VALUE,
    Aspect.ZERO_SIGN: Kind.ZERO_SIGN,
    Aspect.PAYLOAD: Kind.PAYLOAD,
    Aspect.SIGNATURE: Kind.SHAPE,
    Aspect.MUTATION: Kind.MUTATION,
    Aspect.REFUSED: Kind.REFUSAL,
    Aspect.ACCEPTED: Kind.NO_REFUSAL,
    Aspect.CLAIM: Kind.CLAIM,
    Aspect.CRASH: Kind.CRASH,
    Aspect.HANG: Kind.HANG,
    Aspect.TOO_LARGE: Kind.GAIN,
    Aspect.TOO_SMALL: Kind.GAIN,
    Aspect.NOISY: Kind.NOISE,
}
_LARGEST_FIGURE = 1e30
_TWO_DIGITS_UP = Context(prec=2, rounding=ROUND_CEILING)


def blame_for(program: Program, fault: Fault) -> Blame:
    """A fault that names no step, such as a crash, may be that of any."""
    if program.refusal() or not program.steps:
        refused = program.refused_step
        return Blame((refused,) if refused else (), REFUSAL, ())
    if step := next((x for x in program.steps if x.out == fault.name), None):
        return blame(program, step)
    cotangents = [x.names[1] for x in program.steps if x.op in DERIVATIVES]
    order = min(max(program.orders.values()), 2)
    blamed = blame_of(program, {x.out for x in program.steps}, order, cotangents)
    return blamed._replace(direction=TANGENT) if "jvp" in program.ops else blamed


def faults_of(
    ruling: Ruling, program: Program, values: Mapping[str, Words], expected: Mapping[str, Words]
) -> Iterator[Fault]:
    """The ruling's own fault, and then the worst element of each other symptom."""
    step = next(step for step in program.steps if step.out == ruling.name)
    blamed = blame(program, step)
    if owed := _owed_for_its_operands(step, blamed, values, expected):
        wrong = ruling.wrong if ruling.allowed else differing(owed, ruling.actual)
        ruling = ruling._replace(expected=owed, wrong=wrong)
    if not ruling.wrong.any():
        return
    yield (first := ruling.fault())
    unusual = unusual_values(blamed, values, ruling.actual)
    sorts = _sorts(ruling) + 32 * unusual
    for sort in np.unique(sorts[ruling.wrong & (sorts != sorts[first.position])]):
        yield ruling._replace(wrong=ruling.wrong & (sorts == sort)).fault()


def _owed_for_its_operands(
    step: Step, blamed: Blame, values: Mapping[str, Words], expected: Mapping[str, Words]
) -> Words | None:
    """Where those are not the spec's, an earlier step's error must not count as this one's."""
    if (
        blamed.direction in (SECOND, TANGENT)
        or not blamed.steps
        or not set(blamed.operands) <= set(values)
    ):
        return None
    if all(is_same(expected[x], values[x]) for x in blamed.operands if x in expected):
        return None
    steps = (*blamed.steps, *[step] * (step.op == "grad"))
    inputs = {name: values[name] for name in blamed.operands}
    if not {name for x in steps for name in x.names} <= {*inputs, *(x.out for x in steps)}:
        return None
    try:
        return answer(Program(inputs, steps, (step.out,)), FAST).values[step.out]
    except BadIndex:  # an earlier step gave it, and has the blame
        return None


def _sorts(ruling: Ruling) -> Array:
    """Elements of two kinds of failure never share a number."""
    dtype = ruling.actual.dtype
    if not dtype.is_float:
        return np.zeros(ruling.wrong.shape, np.int16)
    want, have = flat_words(ruling.expected), flat_words(ruling.actual)
    larger = np.maximum(want & dtype.magnitude_mask, have & dtype.magnitude_mask)
    bits = [is_nan(want, dtype), is_nan(have, dtype), larger >= dtype.overflow, larger == 0]
    if ruling.allowed:
        bits.append(np.broadcast_to(ruling.allowed.nan, ruling.actual.shape).reshape(-1) & bits[0])
    return np.asarray(sum(bit.astype(np.int16) << at for at, bit in enumerate(bits)))


def _kind_and_size(fault: Fault) -> tuple[Kind, float]:
    if fault.aspect.is_measured:
        figure = min(abs(fault.figure), _LARGEST_FIGURE) * (
            1 if fault.aspect is Aspect.NOISY else 100
        )
        return _KINDS[fault.aspect], float(_TWO_DIGITS_UP.create_decimal(repr(float(figure))))
    if fault.aspect not in (Aspect.VALUE, Aspect.SPECIAL):
        return _KINDS[fault.aspect], 0
    assert fault.expected and fault.actual
    dtype = fault.actual.dtype
    if not dtype.is_float:
        return Kind.DISCRETE, 0
    want, have = (int(flat_words(x)[fault.position]) for x in (fault.expected, fault.actual))
    if dtype.is_nan(have) or dtype.is_nan(want):
        return Kind.NAN if dtype.is_nan(have) else Kind.LOST_NAN, 0
    ulps = int(words_apart(np.array(want, np.uint64), np.array(have, np.uint64), dtype))
    return Kind.VALUE if fault.aspect is Aspect.VALUE else Kind.INFINITY, max(ulps, 1)


def sign_of(program: Program, values: Mapping[str, Words], fault: Fault) -> Sign:
    """`values` are the inputs, and what the backend showed."""
    (kind, size), blamed = _kind_and_size(fault), blame_for(program, fault)
    if blamed.direction == REFUSAL:
        dtype = leading_format([x.dtype for x in program.inputs.values()] or [float32])
        return Sign(Symptom(blamed.ops[0] if blamed.steps else PROGRAM, dtype, REFUSAL, kind))

    def symptom(blamed: Blame) -> Symptom:
        is_step = fault.name not in program.inputs
        unusual = unusual_values(blamed, values, fault.actual if is_step else None)
        traits = value_traits(int(unusual[fault.position] if unusual.ndim else unusual))
        op = PROGRAM if blamed.is_chain or not blamed.steps else blamed.ops[0]
        traits |= shape_traits(program, blamed)
        return Symptom(op, blamed.dtype(program), blamed.direction, kind, size, traits)

    if all(step.out != fault.name for step in program.steps):
        suspects = [blame(program, step) for step in program.steps]
    elif blamed.is_chain:
        suspects = [blamed._replace(steps=(step,)) for step in blamed.steps]
    else:
        suspects = []
    return Sign(symptom(blamed), tuple(dict.fromkeys(map(symptom, suspects))))
