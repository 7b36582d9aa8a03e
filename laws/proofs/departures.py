"""For each value of each convention, what a backend that follows it gives, by the spec's text.

These share nothing with the judge's own models. They work in float64, and the result is rounded.
"""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np

from gradlaw.fast.arrays import Array
from gradlaw.laws.proofs.grids import (
    Experiment,
    every_value,
    gradient_by,
    grid,
    nearest,
    rows,
    step,
)
from gradlaw.spec.formats import bfloat16, float8_e4m3fn, float8_e5m2, float16, float32, float64
from gradlaw.spec.program import Argument, Step

Model = Callable[..., Array]
"""From the inputs, by name, to the last value of the program."""


class Departures(NamedTuple):
    bounds: str
    experiment: Callable[[], Experiment]
    models: dict[str, Model]
    """For each value but the spec's own."""


_EDGES = (0.0, -0.0, 2**-16, -(2**-7), 1, -1, 3, 57344, np.inf, -np.inf, np.nan)
_WORDS = "every word of float8_e5m2"
_PAIRS = f"{_WORDS}, with each of {len(_EDGES)} edge values"
_HALVES = "every word of float16"
_ABOVE_A_TIE = 1 + 2**-11 + 2**-40
"""In float16, and exactly on it after a rounding to float32."""


def _e5m2(*steps: Step, **others: tuple[float, ...]) -> Callable[[], Experiment]:
    return lambda: Experiment(float8_e5m2, grid(a=every_value(float8_e5m2), **others), list(steps))


def _halves(op: str, *args: Argument, **others: Array) -> Callable[[], Experiment]:
    return lambda: Experiment(float16, {"a": every_value(float16), **others}, [step(op, *args)])


def _by_turns(first: Array, second: Array) -> Array:
    return np.where(np.arange(len(first)) % 2, first, second)


def _flushed(x: Array) -> Array:
    return np.where(np.abs(x) < 2.0**float8_e5m2.min_exponent, np.copysign(0, x), x)


def _quotients(operands: Callable[..., tuple[Array | float, Array | float]]) -> dict[str, Model]:
    def product(narrow: bool, a: Array | float, b: Array | float) -> Array:
        return nearest(a * nearest(np.divide(1, b), float16 if narrow else float32), float32)

    return {
        "reciprocal": lambda **inputs: product(True, *operands(**inputs)),
        "wide-reciprocal": lambda **inputs: product(False, *operands(**inputs)),
    }


def _keeps_a(a: Array, b: Array) -> Array:
    return np.asarray((a >= b) | np.isnan(a))


def _maximum(a: Array, b: Array, *, b_wins_ties: Array | bool) -> Array:
    return np.where(a == b, np.where(b_wins_ties, b, a), np.maximum(a, b))


def _narrow_sum(x: Array) -> Array:
    return reduce(lambda total, term: nearest(total + term, bfloat16), x.T)


def _equal_terms() -> Array:
    return np.repeat(np.arange(128, 256)[:, None] / 128, 100, axis=1)


def _winograd(x: Array, w: Array) -> Array:
    """F(2, 3), by evaluating at 0, 1, -2 and infinity. The thirds round."""
    (d0, d1, d2, d3), (w0, w1, w2) = x[:, 0, 0].T.astype("f4"), w.ravel().astype("f4")
    at_one = (2 * d1 + d2) * ((w0 + w1 + w2) / 3)
    at_minus_two = (d2 - d1) * ((w0 - 2 * w1 + 4 * w2) / 6)
    first = (2 * d0 - d1 - d2) * (w0 / 2) + at_one + at_minus_two
    second = at_one - 2 * at_minus_two + (d3 + d2 - 2 * d1) * w2
    return np.stack([first, second], -1)[:, None, None]


_MAXIMUM, _BY_A = step("maximum", "a", "b"), gradient_by("a")
_EQUAL_TERMS = "100 equal terms, for each bfloat16 word from 1 up to 2"

DEPARTURES = {
    "zero_sum": Departures(
        f"`sum_along` of each two of {len(_EDGES)} edge values in float8_e5m2",
        lambda: Experiment(
            float8_e5m2, {"x": rows(_EDGES, 2).repeat(2, 0)}, [step("sum_along", "x", axis=1)]
        ),
        {
            "first-term": lambda x: x[:, 0] + x[:, 1],
            "unspecified": lambda x: _by_turns(x[:, 0] + x[:, 1], 0 + x[:, 0] + x[:, 1]),
        },
    ),
    "zero_tie": Departures(
        f"`maximum` of {_PAIRS}",
        _e5m2(_MAXIMUM, b=_EDGES),
        {
            "last": lambda a, b: _maximum(a, b, b_wins_ties=True),
            "ordered": lambda a, b: _maximum(a, b, b_wins_ties=np.signbit(a)),
            "unspecified": lambda a, b: _maximum(a, b, b_wins_ties=np.signbit(b)),
        },
    ),
    "zero_literal": Departures(
        f"x + 0 for {_WORDS}", _e5m2(step("add", "a", 0.0)), {"unspecified": lambda a: a}
    ),
    "zero_gradient": Departures(
        f"the gradient of `neg` at {_PAIRS} as the cotangent",
        _e5m2(step("neg", "a"), _BY_A, g=_EDGES),
        {"unspecified": lambda a, g: 0 - g},
    ),
    "tie_gradient": Departures(
        f"the gradient of `maximum` of {_PAIRS}, under three cotangents",
        _e5m2(_MAXIMUM, _BY_A, b=_EDGES, g=(1, -3, np.inf)),
        {
            "last": lambda a, b, g: np.where(_keeps_a(a, b) & (a != b), g, 0),
            "split": lambda a, b, g: np.where(_keeps_a(a, b), g / (1 + (a == b)), 0),
        },
    ),
    "abs_slope": Departures(
        f"the gradient of `abs` at {_PAIRS} as the cotangent",
        _e5m2(step("abs", "a"), _BY_A, g=_EDGES),
        {
            "one": lambda a, g: np.where(a < 0, -g, g),
            "sign": lambda a, g: np.where(np.signbit(a), -g, g),
        },
    ),
    "selection": Departures(
        f"the gradient of `relu` at {_PAIRS} as the cotangent",
        _e5m2(step("relu", "a"), _BY_A, g=_EDGES),
        {"mask": lambda a, g: g * ~(a <= 0)},
    ),
    "nan_gradient": Departures(
        f"the gradient of `maximum` of {_PAIRS}",
        _e5m2(_MAXIMUM, _BY_A, b=_EDGES, g=(1,)),
        {"unspecified": lambda a, b, g: np.where(a >= b, g, 0)},
    ),
    "subnormals": Departures(
        f"`mul` of {_PAIRS}",
        _e5m2(step("mul", "a", "b"), b=_EDGES),
        {"flushed": lambda a, b: _flushed(_flushed(a) * _flushed(b))},
    ),
    "overflow": Departures(
        "`mul` of every pair of words of float8_e4m3fn",
        lambda: Experiment(
            float8_e4m3fn,
            grid(a=every_value(float8_e4m3fn), b=every_value(float8_e4m3fn)),
            [step("mul", "a", "b")],
        ),
        {"saturates": lambda a, b: np.clip(a * b, -448, 448)},
    ),
    "division": Departures(
        f"{_HALVES}, divided by a tensor of 82s",
        _halves("div", "a", "b", b=np.full(2**16, 82.0)),
        _quotients(lambda a, b: (a, b)),
    ),
    "stretched_divisor": Departures(
        f"{_HALVES}, divided by a rank-0 82",
        _halves("div", "a", "b", b=np.array(82.0)),
        _quotients(lambda a, b: (a, b)),
    ),
    "literal_divisor": Departures(
        f"x / 82 for {_HALVES}", _halves("div", "a", 82.0), _quotients(lambda a: (a, 82.0))
    ),
    "literal_dividend": Departures(
        f"75·2^-24 / x for {_HALVES}",
        _halves("div", 75 * 2**-24, "a"),
        _quotients(lambda a: (75 * 2**-24, a)),
    ),
    "mean": Departures(
        "`mean_along` of each three integers from 1 to 12, in float32",
        lambda: Experiment(
            float32, {"x": rows(range(1, 13), 3)}, [step("mean_along", "x", axis=1)]
        ),
        {
            "reciprocal": lambda x: x.sum(1) * nearest(1 / 3, float32),
            "termwise": lambda x: (x.astype("f4") / 3).sum(1),
        },
    ),
    "literal": Departures(
        f"{_HALVES}, times a literal just above a tie",
        _halves("mul", "a", _ABOVE_A_TIE),
        {
            "float32": lambda a: nearest(a * nearest(_ABOVE_A_TIE, float32), float32),
            "float64": lambda a: a * _ABOVE_A_TIE,
        },
    ),
    "literal_rounding": Departures(
        f"{_HALVES}, times a literal just above a tie",
        _halves("mul", "a", _ABOVE_A_TIE),
        {"twice": lambda a: a * nearest(nearest(_ABOVE_A_TIE, float32), float16)},
    ),
    "half_power": Departures(
        f"x ** 0.5 for {_WORDS}", _e5m2(step("pow", "a", 0.5)), {"sqrt": lambda a: np.sqrt(a)}
    ),
    "cast_rounding": Departures(
        f"a cast to float16 of {_HALVES} times a number just above a tie",
        lambda: Experiment(
            float64, {"a": every_value(float16) * _ABOVE_A_TIE}, [step("cast", "a", dtype=float16)]
        ),
        {"twice": lambda a: nearest(a, float32)},
    ),
    "accumulator": Departures(
        f"`mean_along` of {_EQUAL_TERMS}",
        lambda: Experiment(bfloat16, {"x": _equal_terms()}, [step("mean_along", "x", axis=1)]),
        {
            "stepwise": lambda x: nearest(x.sum(1), bfloat16) / 100,
            "narrow": lambda x: _narrow_sum(x) / 100,
        },
    ),
    "gradient_accumulator": Departures(
        f"the gradient of `broadcast_along`, a sum of {_EQUAL_TERMS}",
        lambda: Experiment(
            bfloat16,
            {"a": np.ones(128), "g": _equal_terms()},
            [step("broadcast_along", "a", axis=1, extent=100), _BY_A],
        ),
        {"narrow": lambda a, g: _narrow_sum(g)},
    ),
    "intermediates": Departures(
        "(a·b + c) + c in float8_e5m2, for each three integers from 1 to 8",
        lambda: Experiment(
            float8_e5m2,
            grid(a=range(1, 9), b=range(1, 9), c=range(1, 9)),
            [step("mul", "a", "b", out="p"), step("add", "p", "c", out="s"), step("add", "s", "c")],
        ),
        {
            "contracted": lambda a, b, c: nearest(a * b + c, float8_e5m2) + c,
            "wide": lambda a, b, c: a * b + c + c,
        },
    ),
    "convolution": Departures(
        "one 1×3 filter over each four integers from -3 to 3, in float32",
        lambda: Experiment(
            float32,
            {"x": rows(range(-3, 4), 4)[:, None, None], "w": np.array([[[[1.0, 2, 4]]]])},
            [step("conv2d", "x", "w")],
        ),
        {"winograd": _winograd},
    ),
}
