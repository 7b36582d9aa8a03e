"""The ops that make a tensor from numbers, or at random."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gradlaw.formulas.aten.table import define, real, result_format, row
from gradlaw.formulas.scene import RANDOM, UNSET, NoFormula, Open, Row, scene
from gradlaw.formulas.terms import (
    Operand,
    common_shape,
    counting,
    drawn,
    filled,
    leaf,
    left_open,
    tensor_of,
    to,
)
from gradlaw.spec import ops
from gradlaw.spec.formats import Format, boolean, float64, int64
from gradlaw.spec.ops.broadcasting import stretch
from gradlaw.spec.values import Value


def _family(name: str, make: Row) -> dict[str, Row]:
    """`make` takes a shape, a format, and what else the op does. So do its two relatives."""
    return {
        name: lambda size, *rest, dtype=None: make(size, dtype or scene().dtype, *rest),
        f"new_{name}": lambda x, size, *rest, dtype=None: make(size, dtype or x.dtype, *rest),
        f"{name}_like": lambda x, *rest, dtype=None: make(x.shape, dtype or x.dtype, *rest),
    }


def _unset(size: Sequence[int], dtype: Format, *layout: object) -> Open | None:
    return left_open(0, UNSET, filled(size, 0, dtype))


@row("arange")
def _arange(*numbers: Any, dtype: Format | None = None) -> Value:
    start, end, step = (0, *numbers, 1)[:3] if len(numbers) == 1 else (*numbers, 1)[:3]
    is_whole = all(isinstance(x, int) for x in numbers)
    dtype = dtype or (int64 if is_whole else scene().dtype)
    if not dtype.is_float:
        count = -((start - end) // step) if is_whole else math.ceil((end - start) / step)
        return to(leaf(int(start) + np.arange(count) * int(step)), dtype)
    return to(counting(math.ceil((end - start) / step)), dtype) * step + start


@row("linspace")
def _linspace(start: Operand, end: Operand, count: int, dtype: Format | None = None) -> Value:
    dtype, gaps = dtype or scene().dtype, max(count - 1, 1)
    if not dtype.is_float:
        raise NoFormula("a linspace of integers")
    start, end = (tensor_of(x, dtype) for x in (start, end))
    ahead, behind = (to(leaf(x / gaps), dtype) for x in (np.arange(count), gaps - np.arange(count)))
    return start * behind + end * ahead


@row("eye")
def _eye(rows: int, *columns: int, dtype: Format | None = None) -> Value:
    return to(leaf(np.eye(rows, *columns, dtype=bool)), dtype or scene().dtype)


define(_family("zeros", lambda size, dtype: filled(size, 0, dtype)))
define(_family("ones", lambda size, dtype: filled(size, 1, dtype)))
define(_family("full", lambda size, dtype, number: filled(size, number, dtype)))
define(_family("empty", _unset))
define(
    {
        "empty_permuted empty_strided": _family("empty", _unset)["empty"],
        "new_empty_strided": _family("empty", _unset)["new_empty"],
        "full": lambda size, number, dtype: filled(size, number, dtype or result_format(number)),
        "scalar_tensor": lambda number, dtype: filled((), number, dtype or scene().dtype),
        "fill": lambda x, number: stretch(tensor_of(number, x.dtype), x.shape),
        "zero": lambda x: filled(x.shape, 0, x.dtype),
    }
)


# Random


def between(size: Sequence[int], dtype: Format, low: float = 0, high: float = 1) -> Open:
    """Rounding may reach either end."""
    least, most = filled(size, low, dtype), filled((), high, dtype)
    return drawn(least, lambda y: (y >= least) & (y <= most))


def finite(size: Sequence[int], dtype: Format, *moments: Operand) -> Open:
    return drawn(filled(size, 0, dtype), lambda y: abs(y) < math.inf)


def _whole(size: Sequence[int], dtype: Format, *limits: int | None) -> Open:
    low, high = (0, *limits)[-2:] if limits else (0, None)

    def accepts(y: Value) -> Value:
        y = to(y, float64)
        return (y >= (low or 0)) & (y <= (math.inf if high is None else high - 1)) & ~(y % 1 > 0)

    return drawn(filled(size, low or 0, dtype), accepts)


def _normal(mean: Operand, std: Operand, *size: Sequence[int], dtype: Format | None = None) -> Open:
    tensors = [x.dtype for x in (mean, std) if isinstance(x, Value)]
    return finite(
        size[0] if size else common_shape(mean, std), dtype or (*tensors, scene().dtype)[0]
    )


def _bernoulli(x: Value, chance: Operand | None = None) -> Open:
    p = tensor_of(x if chance is None else chance, float64)
    likelier = stretch(to(p >= 0.5, x.dtype), x.shape)
    return drawn(likelier, lambda y: (ops.equal(y, 0) & (p < 1)) | (ops.equal(y, 1) & (p > 0)))


def _permutation(count: int, dtype: Format | None) -> Open:
    ordered = to(counting(count), dtype or int64)
    return drawn(ordered, lambda y: ops.equal(ops.sort(y, axis=0), ordered))


def _multinomial(weights: Value, count: int, replacement: bool) -> Open:
    def is_possible(y: Value) -> Value:
        is_inside = (y >= 0) & (y < weights.shape[-1])
        return is_inside & (ops.take_along(weights, ops.where(is_inside, y, 0), axis=-1) > 0)

    likeliest = ops.unsqueeze(ops.argmax_along(weights, axis=-1), axis=-1)
    return drawn(stretch(likeliest, (*weights.shape[:-1], count)), is_possible)


@row("native_dropout")
def _dropout(x: Value, p: float, is_training: bool | None) -> tuple[Value, Value | Open]:
    kept = filled(x.shape, p < 1 or is_training is False, boolean)
    if is_training is False or p in (0, 1):
        return x * to(kept, x.dtype), kept
    mask = drawn(kept, lambda y: ops.equal(y, y), position=1).value
    return x * to(mask, x.dtype) * (1 / (1 - p)), Open(mask, RANDOM)


_DRAWN: dict[str, Row] = {"rand": between, "randn": finite, "randint": _whole}
for _name, _make in _DRAWN.items():
    define({x: each for x, each in _family(_name, _make).items() if not x.startswith("new_")})
define(
    {
        "randint": lambda *given, dtype: _whole(given[-1], dtype or int64, *given[:-1]),
        "random_": lambda x, *limits: _whole(x.shape, x.dtype, *limits),
        "uniform_": lambda x, low, high: between(x.shape, x.dtype, low, high),
        "exponential_ log_normal_": lambda x, *given: between(x.shape, x.dtype, 0, math.inf),
        "normal_": lambda x, mean, std: finite(x.shape, x.dtype),
        "normal": _normal,
        "bernoulli": _bernoulli,
        "randperm": _permutation,
        "multinomial": _multinomial,
        "native_dropout_backward": lambda g, mask, factor: (
            real(g) * to(mask, real(g).dtype) * factor
        ),
    }
)
