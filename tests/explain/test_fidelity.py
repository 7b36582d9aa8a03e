"""What is explained is what `reference` computes: every op and format, forward and backward."""

from fractions import Fraction
from pathlib import Path

import pytest

import gradlaw as gl
from gradlaw.engine.interpreter import answer
from gradlaw.engine.tracer import capture
from gradlaw.explain import reals
from gradlaw.explain.explanation import Explanation
from gradlaw.explain.job import trace_of
from gradlaw.explain.marks import is_rounding
from gradlaw.explain.subjects import Subject, differentiated
from gradlaw.explain.workings import Working
from gradlaw.files.cases import cases_in
from gradlaw.laws.generators import palettes
from gradlaw.laws.generators.calls import draw_call
from gradlaw.laws.generators.operands import variant
from gradlaw.laws.generators.sketch import one_call
from gradlaw.laws.generators.sources import FixedSource
from gradlaw.reference.loops import REFERENCE
from gradlaw.spec.families import DIFFERENTIABLE, FORWARD_OPS
from gradlaw.spec.formats import FORMATS
from gradlaw.spec.ops import OPS
from gradlaw.spec.program import Program, Step
from gradlaw.spec.words import Words

SAVED = list(cases_in([Path(__file__).parents[1] / "cases"]))


def small_call(op, dtype, palette):
    """The first drawn call of a useful size, with the gradient of each operand.

    On special values it is a variant, if the op has one.
    """
    for attempt in range(1000):
        source = FixedSource("explain", op, dtype.name, palette.__name__, attempt)
        call = draw_call(op, source, [*FORMATS.values()])
        if palette is palettes.specials and dtype.is_float:
            call = variant(call, attempt) or call
        program = one_call(call, dtype, source, [palette], palette)
        sizes = [x.size for x in program.inputs.values()]
        if min(sizes) and 3 <= sum(sizes) <= 24:
            return program
    raise AssertionError(f"no small call of {op}")


def with_second_derivatives(program):
    inputs, steps = dict(program.inputs), list(program.steps)
    for step in program.steps[1:]:
        dtype, shape = program.signatures[step.out]
        size = program.inputs[step.args[2]].size
        inputs[f"h{step.out}"] = Words.of_numbers(dtype, shape, range(-1, size - 1))
        steps.append(Step(f"second{step.out}", "grad", (step.out, f"h{step.out}", step.args[2])))
    return Program(inputs, tuple(steps), tuple(step.out for step in steps))


def assert_traced_as_the_reference(program):
    trace = trace_of(program, {})
    assert {x.name: x.words for x in trace.outputs} == answer(program, REFERENCE).values
    names = [value.name for value in trace.values()]
    assert "" not in names
    assert len(set(names)) == len(names)
    return trace


@pytest.mark.parametrize("op", FORWARD_OPS)
def test_every_op_in_every_format(op):
    for dtype in (*FORMATS.values(), *OPS[op].kinds):
        for palette in (palettes.ordinary, palettes.specials):
            program = with_second_derivatives(small_call(op, dtype, palette))
            assert_traced_as_the_reference(program)


@pytest.mark.parametrize(("number", "op"), [*enumerate(FORWARD_OPS)])
def test_every_op_is_told_and_no_rounding_is_over_half_a_ulp(number, op):
    """The exact values come from mpmath, and the words from the reference."""
    dtype = list(FORMATS.values())[number % len(FORMATS)]
    for palette, opened in ((palettes.ordinary, False), (palettes.specials, True)):
        program = small_call(op, dtype, palette)
        text = str(Explanation(Subject(op, program), opened=opened))
        assert all(f"\n  {step.out} = " in text.partition("\nResults")[2] for step in program.steps)
        for value in trace_of(program, {}).outputs:
            for scalar in Working(value.elements[0], opened=False).operations:
                if is_rounding(scalar):
                    assert abs(reals.error_of(scalar, reals.before_rounding(scalar)) or 0) <= 0.5


@pytest.mark.parametrize("located", SAVED, ids=lambda located: located.case.name)
def test_every_saved_case(located):
    case = located.case
    if isinstance(case.program.refusal(), gl.TooLarge):
        with pytest.raises(gl.TooLarge):
            Subject(case.name, case.program, expect=case.expect)
        return
    text = str(Explanation(Subject(case.name, case.program, expect=case.expect)))
    assert ("The spec refuses" in text) == bool(case.program.refusal())
    assert "not the spec's answer" not in text


def test_gradients_that_are_joined_and_differentiated_again():
    values = {"a": [0.1, 3.7], "b": [1e4, -0.3], "g": [0.7, 1.9]}
    steps = [
        Step("s", "mul", ("a", "b")),
        Step("y", "tanh", ("s",)),
        Step("z", "add", ("y", "a")),
        Step("da", "grad", ("z", "g", "a")),
        Step("db", "grad", ("z", "g", "b")),
        Step("ds", "grad", ("z", "g", "s")),
        Step("dz", "grad", ("z", "g", "z")),
        Step("j", "mul", ("da", "db")),
        Step("k", "add", ("j", "dz")),
        *(Step(f"k{x}{at}", "grad", ("k", "g", x)) for at, x in enumerate(["a", "a", "g", "dz"])),
    ]
    inputs = {name: Words.of_numbers(gl.float32, (2,), x) for name, x in values.items()}
    assert_traced_as_the_reference(Program(inputs, tuple(steps), tuple(s.out for s in steps)))


WEIGHT = gl.tensor([[0.3, -1.1], [2.5, 0.7]], gl.float32)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: gl.sum(gl.softmax(WEIGHT @ x, axis=0) * x) / 3,
        lambda x: 2 - gl.mean(x * Fraction(1, 3) + (2**60 + 1)),
        lambda x: gl.sum(gl.grad(lambda z: gl.sum(gl.layer_norm(z, eps=0.1) * z * 0.3))(x) * x),
        lambda x: gl.sum(x * x if gl.sum(x).item() > 0 else x),
        lambda x: gl.sum(WEIGHT),
    ],
    ids=["captured", "literals", "inner gradient", "branch", "constant"],
)
def test_a_python_function_is_explained_as_it_runs(function):
    x = gl.tensor([[0.1, 2], [-3, 4.7]], gl.float32, on="reference")
    subject = differentiated(Subject("f", capture(function, [x])), ["x"], 2)
    first = gl.grad(function)
    expected = function(x), first(x), gl.grad(lambda x: gl.sum(first(x)))(x)
    traced = trace_of(subject.program, {}).outputs
    assert [tuple(value.words.unpack()) for value in traced] == [y.words for y in expected]


@pytest.mark.parametrize("op", DIFFERENTIABLE)
def test_forward_mode_over_each_op_and_its_gradients(op):
    program = small_call(op, gl.float32, palettes.specials)
    first, *gradients = program.steps
    x = gradients[0].args[2]
    steps = [Step(f"t{y.out}", "jvp", (y.out, x, x)) for y in (first, *gradients)]
    program = Program(program.inputs, (*program.steps, *steps), tuple(step.out for step in steps))
    assert_traced_as_the_reference(program)
    explanation = Explanation(Subject(op, program), opened=True)
    assert "Forward mode from" in str(explanation) and explanation.html()
