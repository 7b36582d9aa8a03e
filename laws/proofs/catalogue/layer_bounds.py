"""As `bounds.py`, for masks, steps and the usual formulas of the fused layers."""

from collections.abc import Callable
from math import erf
from typing import Any

import numpy as np

from gradlaw.engine.interpreter import answer
from gradlaw.fast.arrays import Array
from gradlaw.fast.kernels import FAST
from gradlaw.laws.bounds import discrete, intervals, roundoff, staircases
from gradlaw.laws.bounds.enclosure import Enclosure
from gradlaw.laws.judge.steps import Walk
from gradlaw.laws.proofs.grids import Experiment, every_value, grid, nearest, rows, step
from gradlaw.laws.proofs.proof import Control, Strength, proof
from gradlaw.laws.proofs.prover import Prover
from gradlaw.spec.formats import bfloat16, float32
from gradlaw.spec.ops import Comparison
from gradlaw.spec.profile import SPEC

_POINTS = (-np.inf, -3, -1.5, -1, -0.0, 0.0, 0.5, 1, 2, 7, np.inf)
_NESTED = f"every two intervals with ends among {len(_POINTS)} values, and each of those inside"


def _nested() -> tuple[Enclosure, Enclosure, Array, Array]:
    """Two intervals, and a number in each."""
    places = rows(range(len(_POINTS)), 3).astype(int)
    triples = np.array(_POINTS)[places[(np.diff(places) >= 0).all(1)]]
    pairs = np.indices((len(triples),) * 2).reshape(2, -1)
    (a, x), (b, y) = (
        (Enclosure(float32, low, high, low != low, low != low), inner)
        for low, inner, high in (triples[at].T for at in pairs)
    )
    return a, b, x, y


@proof(
    "judge.comparisons",
    clauses=["bound.discrete"],
    bounds=f"the six comparisons of {_NESTED}",
    strength=Strength.ENUMERATED,
    controls=[
        Control(
            "a mask that is never unsure",
            discrete,
            "between",
            lambda real, kind, low, high, doubt: real(kind, low, low, doubt),
        )
    ],
)
def a_mask_holds_every_outcome(prover: Prover) -> None:
    """A comparison of intervals holds that of any two numbers in them, and is sure on numbers."""
    a, b, x, y = _nested()
    for op in Comparison.__subclasses__():
        mask = discrete.compared(op.relation, a, b)
        holds = mask.holds(op.relation(x, y).astype(np.int64)) & (a.spans | b.spans | ~mask.spans)
        prover.holds(bool(holds.all()), f"{op.name} at {x[~holds][:1]}, {y[~holds][:1]}", x.size)


@proof(
    "judge.remainder_bound",
    clauses=["bound.staircase"],
    bounds=f"the remainder of {_NESTED}",
    strength=Strength.ENUMERATED,
    controls=[
        Control(
            "a remainder that never jumps",
            staircases,
            "remainder",
            lambda real, a, b, flushes: intervals.at_corners(np.remainder, a, b),
        )
    ],
)
@np.errstate(all="ignore")
def a_remainder_holds_its_jumps(prover: Prover) -> None:
    """The remainder of two intervals holds that of any two numbers in them."""
    a, b, x, y = _nested()
    holds = staircases.remainder(a, b, flushes=False).holds(np.remainder(x, y))
    prover.holds(bool(holds.all()), f"{x[~holds][:1]} % {y[~holds][:1]} is outside", x.size)


def _running_variance(x: Array) -> Array:
    mean = squares = np.zeros(len(x), x.dtype)
    for count, term in enumerate(x.T, 1):
        before, mean = mean, mean + (term - mean) / count
        squares = squares + (term - before) * (term - mean)
    return np.asarray(squares / x.shape[1])


def _usual_formulas() -> list[tuple[Any, dict[str, Array], Callable[..., Array]]]:
    numbers = every_value(bfloat16)
    ordinary = {"x": numbers[np.abs(numbers) < 2**20]}
    offset = nearest(np.array([-3, 0.1, 1, 1000.1, 1001.3, 40000, 40003]), float32)
    threes, pairs = {"x": rows(offset, 3)}, grid(x=offset, mean=offset, variance=offset[1:])
    return [
        (
            step("gelu", "x"),
            ordinary,
            lambda x: x / 2 * (1 + np.vectorize(erf)(x * 0.5**0.5).astype(x.dtype)),
        ),
        (step("variance_along", "x", axis=1), threes, _running_variance),
        (step("prod_along", "x", axis=1), threes, lambda x: x[:, 2] * x[:, 1] * x[:, 0]),
        (
            step("batch_norm", "x", "mean", "variance", given=("running_mean", "running_var")),
            pairs | {"x": pairs["x"][None]},
            lambda x, mean, variance: (
                x / np.sqrt(variance + 1e-5) - mean / np.sqrt(variance + 1e-5)
            ),
        ),
    ]


@proof(
    "judge.usual_formulas",
    clauses=["bound.usual"],
    bounds="in float32: `gelu` at each bfloat16 below 2^20; the others on every three of 7 numbers",
    strength=Strength.ENUMERATED,
    controls=[Control("no allowance", roundoff, "_roundings", lambda real, count, dtype: 1e-30)],
)
@np.errstate(all="ignore")
def a_usual_formula_is_inside(prover: Prover) -> None:
    """gelu by 1 + erf, a running variance, a product from the right and a mean that is folded into
    the bias are allowed, and none is in doubt."""
    for applied, inputs, formula in _usual_formulas():
        program = Experiment(float32, inputs, [applied]).program
        ((_, allowed),) = Walk(program, answer(program, FAST).values, SPEC).allowed()
        y = formula(**{name: x.astype(np.float32) for name, x in inputs.items()})
        holds = allowed.holds(y.astype(np.float64)) & ~allowed.doubt
        prover.holds(bool(holds.all()), f"{applied.op} is outside", y.size)
