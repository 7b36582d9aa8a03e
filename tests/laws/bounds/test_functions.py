"""The bounds of the scalar functions and of fma hold what is right, and little else."""

from dataclasses import replace

import numpy as np
import pytest

import gradlaw as gl
from gradlaw.engine.interpreter import answer
from gradlaw.fast.arrays import to_array, to_words
from gradlaw.fast.functions import evaluate
from gradlaw.fast.kernels import FAST
from gradlaw.laws.bounds import intervals
from gradlaw.laws.bounds.enclosure import Enclosure
from gradlaw.laws.judge.replies import judge
from gradlaw.spec.cases import Outputs
from gradlaw.spec.families import FUNCTIONS, UNARY
from gradlaw.spec.ops import OPS
from gradlaw.spec.profile import SPEC
from gradlaw.spec.program import Program, Step
from gradlaw.spec.verdicts import Verdict

f32 = np.float32
LN_2, SLOPE = f32(np.log(2)), f32(2 / np.sqrt(np.pi))


@pytest.fixture(autouse=True)
def quietly():
    with np.errstate(all="ignore"):
        yield


def between(low, high, dtype=gl.float32):
    return replace(Enclosure.point(dtype, low), high=np.asarray(high, float))


@pytest.mark.parametrize("dtype", [gl.float32, gl.float64], ids=str)
@pytest.mark.parametrize("op", [op for op in FUNCTIONS if op in UNARY])
def test_a_range_holds_the_function_at_every_point_within(op, dtype):
    random = np.random.default_rng(0)
    low, width = random.uniform(-9, 9, 60), np.exp2(random.uniform(-8, 4, 60))
    points = np.linspace(low, low + width, 41)
    bound = intervals.function(op, between(low, points[-1], dtype))
    values = FAST.run(OPS[op](), [points])
    slack = np.abs(values) * 2.0**-44 + 2.0 ** (dtype.quantum_exponent - 4)
    inside = (bound.low <= values + slack) & (values - slack <= bound.high)
    assert np.where(np.isnan(values), bound.nan, inside).all()
    short = (width < 3) & ~bound.nan
    assert np.allclose(bound.low[short], values.min(0)[short], atol=1e-3)
    assert np.allclose(bound.high[short], values.max(0)[short], atol=1e-3)


@pytest.mark.parametrize(
    ("op", "operand", "wanted"),
    [
        ("rsqrt", (-0.0, 4), (-np.inf, np.inf, False)),
        ("rsqrt", (0.0, 4), (0.5, np.inf, False)),
        ("log1p", (-2, 0), (-np.inf, 0, True)),
        ("sin", (1, np.inf), (-1, 1, True)),
        ("cos", (-1, 1), (np.cos(1), 1, False)),
    ],
)
def test_a_range_across_an_edge(op, operand, wanted):
    bound = intervals.function(op, between(*operand))
    assert (bound.low, bound.high, bound.nan) == wanted


def verdict_on(steps, inputs, change):
    """With the last step's result replaced by `change` of the spec's values."""
    words = {name: to_words(f32(x)) for name, x in inputs.items()}
    program = Program(words, steps, tuple(step.out for step in steps))
    expected = answer(program, FAST)
    changed = change(**{name: to_array(x) for name, x in (words | expected.values).items()})
    reply = Outputs({**expected.values, steps[-1].out: to_words(f32(changed))})
    return judge(program, reply, expected, SPEC).verdict


def verdict_on_rule(op, x, rule):
    steps = (Step("y", op, ("x",)), Step("d", "grad", ("y", "g", "x")))
    inputs = {"x": x, "g": np.resize([3, -0.7, 1.4], len(x))}
    return verdict_on(steps, inputs, lambda x, g, y, d: rule(g, x, y))


POSITIVE, SIGNED = np.geomspace(1e-9, 1e9, 99), np.linspace(-20, 20, 99)
# Each op's operands, the rule of torch or JAX, and a wrong one.
RULES = {
    "rsqrt": (POSITIVE, lambda g, x, y: -0.5 * g * y**3, lambda g, x, y: -0.5 * g * y * y),
    "expm1": (SIGNED, lambda g, x, y: g * (y + 1), lambda g, x, y: g * y),
    "exp2": (SIGNED + 107, lambda g, x, y: g * y * LN_2, lambda g, x, y: g * y * f32(0.6931)),
    "log1p": (POSITIVE, lambda g, x, y: g * (1 / (x + 1)), lambda g, x, y: g / (x + 1.0001)),
    "log2": (POSITIVE, lambda g, x, y: g / (x * LN_2), lambda g, x, y: g / x * LN_2),
    "sin": (SIGNED, lambda g, x, y: g * np.cos(x), lambda g, x, y: g * np.sin(f32(np.pi / 2) - x)),
    "cos": (SIGNED, lambda g, x, y: -(g * np.sin(x)), lambda g, x, y: -g * np.sqrt(1 - y * y)),
    "erf": (
        SIGNED,
        lambda g, x, y: SLOPE * (g * np.exp(-x * x)),
        lambda g, x, y: f32(1.128) * (g * np.exp(-x * x)),
    ),
    "erfc": (
        SIGNED,
        lambda g, x, y: -SLOPE * np.exp(-x * x) * g,
        lambda g, x, y: -SLOPE * np.exp(-x * x) * g * (x < 8),
    ),
}


@pytest.mark.parametrize("op", RULES)
def test_the_usual_rule_passes_and_a_wrong_one_does_not(op):
    x, usual, wrong = RULES[op]
    assert verdict_on_rule(op, x, usual).passes
    assert verdict_on_rule(op, x, wrong) is Verdict.VIOLATION


def test_the_pole_of_log1p_has_no_budget():
    step = Step("y", "log1p", ("x",))
    assert verdict_on((step,), {"x": [-1]}, lambda x, y: np.nan_to_num(y)) is Verdict.VIOLATION


NAIVE = {
    "expm1": lambda x: np.exp(x) - 1,
    "log1p": lambda x: np.log(1 + x),
    "exp2": lambda x: np.exp(x * LN_2),
    "sin": lambda x: np.sin(np.fmod(x.astype(float), 2 * np.pi)).astype(f32),
    "cos": lambda x: np.sin(f32(np.pi / 2) - x),
    "erf": lambda x: 1 - evaluate("erfc", x),
    "erfc": lambda x: 1 - evaluate("erf", x),
    "fma": lambda a, b, c: a * b + c,
    "fma by float64": lambda a, b, c: (a.astype(float) * b + c).astype(f32),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", NAIVE)
def test_a_quick_check_finds_the_naive_formula(name):
    op = name.split()[0]
    backend = gl.Adapter("naive", dtypes=["float32"], ops={op: NAIVE[name]})
    report = gl.check(backend, ops=[op], budget="quick", fail_fast=True)
    assert not report.passed
    assert f"{op}, float32, forward" in str(report)
