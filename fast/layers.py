"""The values of softmax, the norms and gelu, a block of rows at a time.

Each takes its composition's steps in the accumulator's format. It gives NaN its one word only at
the end, since no step can tell one NaN from another.
"""

from collections.abc import Callable
from functools import partial
from importlib import import_module

import numpy as np

from gradlaw.fast import functions, jit, sums, tuning
from gradlaw.fast.arrays import FORMAT_OF, Array, constant, finish, read_only, widen
from gradlaw.fast.blocks import spans
from gradlaw.spec.formats import float32
from gradlaw.spec.kernels import Fused
from gradlaw.spec.ops.activations import GELU_CUBIC, GELU_REACH, GELU_SLOPE, ROOT_HALF, Gelu
from gradlaw.spec.ops.norms import LayerNorm, Norm
from gradlaw.spec.ops.softmaxes import Softmax

Steps = Callable[[Array], Array]
"""From rows in the accumulator's format, to fresh ones."""


def _by_rows(
    x: Array, length: int, steps: Steps, loop: str | None, *arguments: object
) -> Fused[Array]:
    """`loop` names a function of `compiled_layers` that takes the same steps, given `arguments`."""
    dtype, rows = FORMAT_OF[x.dtype], x.reshape(-1, length)
    result, large = np.empty(rows.shape, x.dtype), x.size if x.size >= tuning.JIT_LAYERS else 0
    # This loads numba for the steps too, where no block alone would be worth it.
    is_compiled = dtype.accumulator is float32 and jit.pays(large, tuning.JIT_ELEMENTS)
    is_in_place = is_compiled and loop and dtype is float32  # then nothing has to fit the cache
    for some in spans(len(rows), (tuning.PANEL if is_in_place else tuning.BLOCK) // length):
        given = widen(rows[some])
        if not (is_compiled and loop):
            result[some] = finish(steps(given), dtype)
            continue
        y = result[some] if is_in_place else np.empty(given.shape, np.float32)
        has_nan, loops = np.empty(len(y), bool), import_module("gradlaw.fast.compiled_layers")
        getattr(loops, loop)(y, has_nan, read_only(given), *arguments)
        if has_nan.any():
            again = np.flatnonzero(has_nan)
            y[again] = finish(steps(given[again]), float32)
        if not is_in_place:
            result[some] = finish(y, dtype)
    return Fused(result.reshape(x.shape), None)


def _row_sums(x: Array) -> Array:
    return sums.along(x, x.ndim - 1)[..., None]


def softmax(op: Softmax, x: Array) -> Fused[Array] | None:
    if op.axis != x.ndim - 1 or x.shape[-1] > tuning.BLOCK:
        return None

    def shares(rows: Array) -> Array:
        # This maximum may be the other zero, but the exponential of either difference is the same.
        weights = functions.evaluate("exp", rows - rows.max(1, keepdims=True))
        weights /= _row_sums(weights)
        return weights

    return _by_rows(x, x.shape[-1], shares, "softmax")


def norm(op: Norm, x: Array, *given: Array) -> Fused[Array] | None:
    if (length := x.shape[-1]) > tuning.BLOCK:
        return None
    number, centres = partial(constant, FORMAT_OF[x.dtype].accumulator), isinstance(op, LayerNorm)
    count, eps, (weight, bias) = number(length), number(op.eps), op.options([*map(widen, given)])

    def normalised(rows: Array) -> Array:
        rows = rows - _row_sums(rows) / count if centres else rows
        y: Array = rows * rows
        np.divide(rows, np.sqrt(_row_sums(y) / count + eps), out=y)
        if weight is not None:
            y *= weight
        if bias is not None:
            y += bias
        return y

    # Neither a weight of 1 nor a bias of -0.0 changes a word.
    pairs = ((weight, 1), (bias, -0.0))
    affine = [read_only(np.full(length, number(n)) if y is None else y) for y, n in pairs]
    return _by_rows(x, length, normalised, "norm", centres, eps[()], *affine)


def gelu(op: Gelu, x: Array) -> Fused[Array]:
    numbers = (GELU_REACH, GELU_SLOPE, GELU_CUBIC, -ROOT_HALF)
    reach, slope, cubic, factor = (constant(FORMAT_OF[x.dtype].accumulator, n)[()] for n in numbers)

    def gated(x: Array) -> Array:
        near = x
        if not -reach <= x.min() <= x.max() <= reach:
            x = np.maximum(x, -reach)
            near = np.minimum(x, reach)
        if op.approximate == "tanh":
            gate = functions.evaluate("sigmoid", near * (slope + cubic * (near * near)))
        else:
            gate = functions.evaluate("erfc", near * factor)
            gate *= 0.5
        gate *= x
        return gate

    return _by_rows(x, 1, gated, "gelu" if op.approximate == "none" else None, reach, factor)
