"""Two other reference implementations, for speed.py: `onnx.reference` and MPFR.

Both are slow at some ops, so these cases are small and forward only.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from speed_cases import normal

import gradlaw as gl


class Peers(NamedTuple):
    name: str
    arrays: list[np.ndarray]
    ours: Callable[..., gl.Tensor]
    node: tuple[str, dict[str, Any]]
    """The ONNX operator and its attributes."""
    on_lists: Callable[..., Any] | None
    """From an MPFR context and nested lists of its numbers, to the result's numbers."""


def with_onnx(case: Peers):
    from onnx import helper
    from onnx.reference import ReferenceEvaluator

    feeds = {f"x{position}": x for position, x in enumerate(case.arrays)}
    operator, attributes = case.node
    evaluator = ReferenceEvaluator(helper.make_node(operator, list(feeds), ["y"], **attributes))
    return lambda: evaluator.run(None, feeds)[0]


def with_mpfr(case: Peers):
    import gmpy2

    lists = [np.frompyfunc(gmpy2.mpfr, 1, 1)(x.astype(float)).tolist() for x in case.arrays]
    return partial(case.on_lists, gmpy2.ieee(32), *lists)


def _fold(context, terms):
    return reduce(context.add, terms, 0)


def _matmul(context, a, b):
    columns = list(zip(*b, strict=True))
    return [[_fold(context, map(context.mul, row, column)) for column in columns] for row in a]


def _elementwise(name, *arrays):
    def on_lists(context, *lists):
        return list(map(getattr(context, name), *lists))

    return Peers(f"{name} of 2^14", arrays, getattr(gl, name), (name.title(), {}), on_lists)


def peer_cases():
    x, y = normal(2**14), normal(2**14, seed=1)
    return [
        _elementwise("add", x, y),
        _elementwise("mul", x, y),
        _elementwise("exp", x),
        _elementwise("log", np.abs(x)),
        _elementwise("tanh", x),
        Peers("sum of 2^14", [x], gl.sum, ("ReduceSum", {"keepdims": 0}), _fold),
        Peers(
            "matmul 32³",
            [normal(32, 32), normal(32, 32, seed=1)],
            gl.matmul,
            ("MatMul", {}),
            _matmul,
        ),
        Peers(
            "max_pool [1,4,56,56], 3/2",
            [normal(1, 4, 56, 56)],
            partial(gl.max_pool, size=3, stride=2),
            ("MaxPool", {"kernel_shape": [3, 3], "strides": [2, 2]}),
            None,
        ),
        Peers(
            "conv2d [1,4,14,14], 4 filters 3×3",
            [normal(1, 4, 14, 14), normal(4, 4, 3, 3, seed=1)],
            partial(gl.conv2d, padding=1),
            ("Conv", {"pads": [1, 1, 1, 1]}),
            None,
        ),
    ]
