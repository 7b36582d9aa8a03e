"""The judge's bounds hold what correct backends give, on finite sets of inputs.

That is no proof that they are sound for all inputs. `spec/bounds.md` argues that on paper.
"""

from collections.abc import Callable, Iterator
from itertools import combinations
from typing import Any

import numpy as np

from gradlaw.engine.interpreter import answer
from gradlaw.fast.arrays import Array, as_float64, bits_of, to_array
from gradlaw.fast.kernels import FAST
from gradlaw.laws.bounds import functions, intervals, roundoff, sums
from gradlaw.laws.bounds.enclosure import Enclosure
from gradlaw.laws.judge import gradient_models
from gradlaw.laws.judge.steps import Walk
from gradlaw.laws.proofs.grids import (
    Experiment,
    every_value,
    gradient_by,
    grid,
    nearest,
    rows,
    step,
)
from gradlaw.laws.proofs.proof import Control, Strength, proof
from gradlaw.laws.proofs.prover import Prover
from gradlaw.spec.families import FUNCTIONS, UNARY
from gradlaw.spec.formats import bfloat16, float16, float32
from gradlaw.spec.profile import SPEC


def _allowed(experiment: Experiment) -> tuple[Array, Enclosure]:
    """The spec's last value, and what the judge allows in its place under `--profile spec`."""
    program = experiment.program
    values = answer(program, FAST).values
    ((_, allowed),) = Walk(program, values, SPEC).allowed()
    return to_array(values[program.outputs[0]]), allowed


def _everywhere(prover: Prover, claims: Array, experiment: Experiment, about: str) -> None:
    row = np.unravel_index(claims.argmin(), claims.shape)[0]
    inputs = {name: x[row].tolist() for name, x in experiment.inputs.items()}
    prover.holds(claims.all(), f"{about}, at {inputs}", claims.size)


def _every_order(terms: list[Array]) -> Iterator[Array]:
    if len(terms) == 1:
        yield terms[0]
    for first, second in combinations(range(len(terms)), 2):
        rest = [term for at, term in enumerate(terms) if at not in (first, second)]
        yield from _every_order([terms[first] + terms[second], *rest])


def _sums_of(terms: tuple[float, ...]) -> Experiment:
    return Experiment(
        float32, {"x": nearest(rows(terms, 4), float32)}, [step("sum_along", "x", axis=1)]
    )


_TERMS = (0, 1, -1, 1 + 2**-23, 2**-24, -0.1, 1 / 3, 1e8, 2**-149, 3e38, -3e38, np.inf)


@proof(
    "judge.sum_bound",
    clauses=["bound.sum", "verdict.freedoms"],
    bounds=f"every order of every four of {len(_TERMS)} float32 words, in float32 and in float64",
    strength=Strength.ENUMERATED,
    controls=[Control("a quarter of the bound", sums, "gamma", lambda real, n, f: real(n, f) / 4)],
)
@np.errstate(all="ignore")
def every_order_is_inside(prover: Prover) -> None:
    """A sum is allowed in any order, and with a wider accumulator."""
    experiment = _sums_of(_TERMS)
    allowed = _allowed(experiment)[1]
    for accumulator in (np.float32, np.float64):
        for total in _every_order(list(experiment.inputs["x"].T.astype(accumulator))):
            _everywhere(
                prover, allowed.holds(nearest(total, float32)), experiment, "a sum is outside"
            )


_WHOLE = (1, -2, 3, 2**22, 2**23 - 1, -(2**23), 2**24 - 1, 2**24)


@proof(
    "judge.certificate",
    clauses=["bound.certificate"],
    bounds=f"every order of every four of {len(_WHOLE)} integers up to 2^24, in float32",
    strength=Strength.ENUMERATED,
    controls=[
        Control(
            "a certificate for twice the mass",
            sums,
            "is_certified",
            lambda real, terms, adder: real(terms._replace(mass=terms.mass / 2), adder),
        )
    ],
)
def a_certified_sum_has_one_word(prover: Prover) -> None:
    """A sum of integers is allowed one word just where Σ|x| < 2^24, and every order gives it."""
    experiment = _sums_of(_WHOLE)
    x, allowed = experiment.inputs["x"], _allowed(experiment)[1]
    _everywhere(prover, allowed.spans == (np.abs(x).sum(1) >= 2**24), experiment, "certified")
    for total in _every_order(list(x.T.astype(np.float32))):
        _everywhere(prover, allowed.holds(as_float64(total)), experiment, "a sum is outside")


_BUDGETS = {op: 0 if op == "sqrt" else 4 for op in FUNCTIONS if op in UNARY}


@proof(
    "judge.function_budget",
    clauses=["bound.function", "verdict.freedoms"],
    bounds="each function of one operand, at each float16 word with a normal result",
    strength=Strength.ENUMERATED,
    controls=[
        Control(
            "a budget of one more",
            functions,
            "within_ulps",
            lambda real, op, operands, budget: real(op, operands, budget + 1),
        )
    ],
)
@np.errstate(all="ignore")
def a_function_gets_its_budget_and_no_more(prover: Prover) -> None:
    """The words within the budget of the correctly rounded one are allowed. The next ones are
    not, and nor is the other sign."""
    for name, budget in _BUDGETS.items():
        experiment = Experiment(float16, {"x": every_value(float16)}, [step(name, "x")])
        y, allowed = _allowed(experiment)
        apart = ~((np.abs(y) >= 2.0**float16.min_exponent) & (np.abs(y) < 60000))
        for ulps in range(-budget - 1, budget + 2):
            moved = as_float64((bits_of(y).view(np.int16) + ulps).view(np.float16))
            right = (allowed.holds(moved) == (abs(ulps) <= budget)) & ~allowed.holds(-moved)
            _everywhere(prover, right | apart, experiment, f"{name}, {ulps} ULP off")


_NO_ALLOWANCE = Control("no allowance", intervals, "inflated", lambda real, x, roundings: x)
_LOGITS = (0, 0.1, -1, 2.5, 7, -30, 1000, 1000.5, 1001)


def _shifted(x: Array) -> Array:
    return np.asarray(x - x.max(1, keepdims=True))


def _exp(x: Array) -> Array:
    """Correctly rounded but for rare ties, so that no result here depends on the C library."""
    return np.exp(x.astype(np.float64)).astype(x.dtype)


def _standardised(x: Array) -> Array:
    return np.asarray(x * (1 / np.sqrt((x * x / 3).sum(1, keepdims=True) + 0.25)))


_OTHER_FORMULAS: list[tuple[Any, Callable[[Array], Array]]] = [
    (
        step("softmax", "x", axis=1),
        lambda x: _exp(_shifted(x)) * (1 / _exp(_shifted(x))[:, ::-1].sum(1, keepdims=True)),
    ),
    (step("rms_norm", "x", eps=0.25), _standardised),
    (step("layer_norm", "x", eps=0.25), lambda x: _standardised(x - (x / 3).sum(1, keepdims=True))),
]


@proof(
    "judge.formula_bound",
    clauses=["bound.formula", "verdict.freedoms"],
    bounds=f"`softmax` and both norms, on every three of {len(_LOGITS)} numbers, in float32",
    strength=Strength.ENUMERATED,
    controls=[Control("no allowance", roundoff, "_roundings", lambda real, count, dtype: 0.0)],
)
@np.errstate(all="ignore")
def another_stable_formula_is_inside(prover: Prover) -> None:
    """A product with a reciprocal, a reciprocal square root and a termwise mean are allowed, and
    so is the formula in float64."""
    for applied, formula in _OTHER_FORMULAS:
        experiment = Experiment(float32, {"x": nearest(rows(_LOGITS, 3), float32)}, [applied])
        allowed = _allowed(experiment)[1]
        for held in (np.float32, np.float64):
            y = nearest(formula(experiment.inputs["x"].astype(held)), float32)
            _everywhere(prover, allowed.holds(y), experiment, f"{applied.op} is outside")


_OTHER_RULES: list[tuple[Any, Callable[[Array, Array], Array]]] = [
    (step("div", 3.0, "x"), lambda x, g: -(g * 3) / (x * x)),
    (step("sqrt", "x"), lambda x, g: g * (0.5 * (1 / np.sqrt(x)))),
    (step("log", "x"), lambda x, g: g * (1 / x)),
]


@proof(
    "judge.gradient_bound",
    clauses=["bound.gradient", "bound.range", "verdict.freedoms"],
    bounds="3 / x, `sqrt` and `log` in float32, at each positive finite bfloat16; two cotangents",
    strength=Strength.ENUMERATED,
    controls=[
        _NO_ALLOWANCE,
        Control(
            "a range without ends",
            gradient_models,
            "outside_range",
            lambda real, *given, **named: real(*given, **named) & False,
        ),
    ],
)
@np.errstate(all="ignore")
def another_usual_rule_is_inside_or_in_doubt(prover: Prover) -> None:
    """Another usual formula for a derivative is allowed within the stated range, where nothing
    is in doubt. Outside it, everything is."""
    inputs = grid(x=every_value(bfloat16)[1 : bfloat16.overflow], g=(7, -(2**-20)))
    x, g = inputs.values()
    for applied, rule in _OTHER_RULES:
        in_range = np.abs(np.log2(x)) <= float32.max_exponent / (
            4 if applied.op == "div" else 4 / 3
        )
        experiment = Experiment(float32, inputs, [applied, gradient_by("x")])
        allowed = _allowed(experiment)[1]
        inside = allowed.holds(as_float64(rule(x.astype(np.float32), g.astype(np.float32))))
        _everywhere(prover, allowed.doubt != in_range, experiment, f"doubt of {applied.op}")
        _everywhere(prover, inside | allowed.doubt, experiment, f"{applied.op} is outside")
