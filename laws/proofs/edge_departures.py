"""As `departures.py`, for the conventions of positions, indices and the edges of layers."""

from collections.abc import Callable
from functools import reduce
from math import erfc
from typing import Any

import numpy as np

from gradlaw.fast.arrays import Array
from gradlaw.laws.proofs.departures import Departures
from gradlaw.laws.proofs.grids import (
    Experiment,
    every_value,
    gradient_by,
    grid,
    nearest,
    rows,
    step,
)
from gradlaw.spec.formats import bfloat16, boolean, float8_e5m2, float16, float32, int32, int64

_LANES = (0.0, -0.0, 1, -1, np.inf, -np.inf, np.nan)
_THREES = f"every three of {len(_LANES)} edge values"
_BYTES = "every word of float8_e5m2"


def _of_rows(op: str, values: tuple[float, ...] = _LANES, **more: Any) -> Callable[[], Experiment]:
    return lambda: Experiment(float32, {"x": rows(values, 3)}, [step(op, "x", axis=1, **more)])


def _remainders(a: Array, b: Array, *, sign: Array) -> Array:
    return np.where(a % b == 0, np.copysign(0, sign), a % b)


def _written(order: tuple[int, ...], x: Array, indices: Array, updates: Array) -> Array:
    y = x.copy()
    for at in order:
        y[int(indices[at])] = updates[at]
    return y


def _two_keys(blind: float, mask: Array, v: Array, **others: Array) -> Array:
    """With scores of zero, a query gets the mean of the values that it sees."""
    return np.where(mask.any(1, keepdims=True), mask @ v / mask.sum(1, keepdims=True), blind)


def _fits(x: Array) -> Array:
    return np.asarray((x >= -(2**31)) & (x < 2**31))


EDGE_DEPARTURES = {
    "zero_result": Departures(
        "`remainder` of each two whole numbers from -6 to 6, but by zero",
        lambda: Experiment(
            float32,
            grid(a=range(-6, 7), b=[*range(-6, 0), *range(1, 7)]),
            [step("remainder", "a", "b")],
        ),
        {
            "operand": lambda a, b: _remainders(a, b, sign=a),
            "unspecified": lambda a, b: _remainders(a, b, sign=-a),
        },
    ),
    "nan_sign": Departures(
        f"`sign` of {_BYTES}",
        lambda: Experiment(float8_e5m2, {"x": every_value(float8_e5m2)}, [step("sign", "x")]),
        {"zero": lambda x: 1.0 * (x > 0) - (x < 0)},
    ),
    "gelu_limit": Departures(
        f"`gelu` of {_BYTES}",
        lambda: Experiment(float8_e5m2, {"x": every_value(float8_e5m2)}, [step("gelu", "x")]),
        {"nan": lambda x: x * np.vectorize(erfc)(-x / 2**0.5) / 2},
    ),
    "zero_count": Departures(
        "`variance_along` with a correction of 3, of every three of 1, 2 and 4",
        _of_rows("variance_along", (1, 2, 4), correction=3),
        {"nan": lambda x: np.full(len(x), np.nan)},
    ),
    "norm_slope": Departures(
        "the gradient of `norm_along` at every two of 0, 3 and -4",
        lambda: Experiment(
            float32,
            {"x": rows((0, 3, -4), 2), "g": np.ones(9)},
            [step("norm_along", "x", axis=1), gradient_by("x")],
        ),
        {"nan": lambda x, g: x / np.sqrt((x * x).sum(1, keepdims=True))},
    ),
    "step_gradient": Departures(
        f"the gradient of `floor` of a product with each of {len(_LANES)} edge values",
        lambda: Experiment(
            float32,
            {"x": np.ones(len(_LANES)), "factor": np.array(_LANES), "g": np.ones(len(_LANES))},
            [step("mul", "x", "factor", out="product"), step("floor", "product"), gradient_by("x")],
        ),
        {"zeros": lambda x, factor, g: 0.0 * factor},
    ),
    "squares": Departures(
        "`norm_along` in float32 of every three of 0, 1, 2^-100 and 2^100",
        _of_rows("norm_along", (0, 1, 2.0**-100, 2.0**100)),
        {"plain": lambda x: np.sqrt(np.square(x.astype(np.float32)).sum(1))},
    ),
    "no_key": Departures(
        "`attention` under every mask of two keys",
        lambda: Experiment(
            float32,
            {
                "q": np.zeros((4, 1)),
                "k": np.ones((2, 1)),
                "v": rows((1, 2), 1),
                "mask": rows((0, 1), 2),
            },
            [step("attention", "q", "k", "v", "mask", given=("mask",))],
            {"mask": boolean},
        ),
        {
            "nan": lambda **inputs: _two_keys(np.nan, **inputs),
            "unspecified": lambda **inputs: _two_keys(1.5, **inputs),
        },
    ),
    "affine_accumulator": Departures(
        "the gradient of the bias of `layer_norm`, over 100 equal rows in bfloat16",
        lambda: Experiment(
            bfloat16,
            {"x": np.ones((100, 1)) * (1, 2), "bias": np.ones(2), "g": np.full((100, 2), 1.125)},
            [step("layer_norm", "x", "bias", eps=0.25, given=("bias",)), gradient_by("bias")],
        ),
        {"narrow": lambda x, bias, g: reduce(lambda a, b: nearest(a + b, bfloat16), g)},
    ),
    "index_tie": Departures(
        f"`argmax_along` of {_THREES}",
        _of_rows("argmax_along"),
        {"last": lambda x: 2 - x[:, ::-1].argmax(1)},
    ),
    "zero_rank": Departures(
        f"`argsort` of {_THREES}",
        _of_rows("argsort"),
        {"ordered": lambda x: np.argsort(x + (x == 0) * np.copysign(0.5, x), 1, kind="stable")},
    ),
    "nan_winner": Departures(
        f"`argmin_along` of {_THREES}",
        _of_rows("argmin_along"),
        {
            "skipped": lambda x: np.nan_to_num(x, nan=np.inf, posinf=9).argsort(1, kind="stable")[
                :, 0
            ]
        },
    ),
    "nan_order": Departures(
        f"`argsort` of {_THREES}",
        _of_rows("argsort"),
        {"first": lambda x: np.nan_to_num(x, nan=-10, neginf=-9).argsort(1, kind="stable")},
    ),
    "duplicate_index": Departures(
        "`put_at` of three updates to one place and one to another",
        lambda: Experiment(
            float32,
            {"x": np.zeros(3), "indices": np.array([1, 1, 2, 1]), "updates": np.arange(1, 5)},
            [step("put_at", "x", "indices", "updates", axis=0)],
            {"indices": int64},
        ),
        {
            "first": lambda **inputs: _written((3, 2, 1, 0), **inputs),
            "any": lambda **inputs: _written((0, 3, 2, 1), **inputs),
        },
    ),
    "integer_rounding": Departures(
        "a cast to bfloat16 of the 129 integers around a midpoint above 2^30",
        lambda: Experiment(
            int32, {"x": 2**30 + 2**22 + np.arange(-64, 65)}, [step("cast", "x", dtype=bfloat16)]
        ),
        {"twice": lambda x: x.astype(np.float32)},
    ),
    "cast_overflow": Departures(
        "a cast to int32 of every word of float16",
        lambda: Experiment(float16, {"x": every_value(float16)}, [step("cast", "x", dtype=int32)]),
        {"unspecified": lambda x: np.where(_fits(x), x, -(2**31))},
    ),
}
