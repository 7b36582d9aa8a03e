"""Tensors that are made from a shape or a range."""

from collections.abc import Sequence
from fractions import Fraction
from math import ceil, isfinite

import numpy as np

from gradlaw.engine.conversions import as_number
from gradlaw.engine.tensor import Tensor, tensor
from gradlaw.spec import limits
from gradlaw.spec.errors import BadCase, brief
from gradlaw.spec.formats import float64, int64
from gradlaw.spec.ops import broadcast_to

__all__ = ["arange", "ones", "zeros"]


def _filled(number: int, shape: int | Sequence[int], dtype: object, on: str | None) -> Tensor:
    if isinstance(dtype, int):
        raise BadCase(f"a shape is one argument, as in (({brief(shape)}, {dtype}))")
    extents = shape if isinstance(shape, Sequence) else [shape]
    return broadcast_to(tensor(number, dtype, on=on), shape=extents)


def zeros(shape: int | Sequence[int], dtype: object = None, *, on: str | None = None) -> Tensor:
    """+0.0 everywhere, by default in float64."""
    return _filled(0, shape, dtype, on)


def ones(shape: int | Sequence[int], dtype: object = None, *, on: str | None = None) -> Tensor:
    """1 everywhere, by default in float64."""
    return _filled(1, shape, dtype, on)


def arange(
    start: float,
    stop: float | None = None,
    step: float = 1,
    dtype: object = None,
    *,
    on: str | None = None,
) -> Tensor:
    """start, start + step, ... short of stop, each rounded once. Integers give int64."""
    given = (0, start, step) if stop is None else (start, stop, step)
    read = (x.item() if isinstance(x, np.generic) else x for x in given)
    numbers = [*map(as_number, read)]
    known = [x for x in numbers if x is not None and (isinstance(x, int) or isfinite(x))]
    if len(known) < len(given) or not step:
        raise BadCase(
            f"arange takes finite numbers, or x.item(), and a step that is not 0: {brief(given)}"
        )
    first, last, stride = (Fraction(x) for x in known)
    are_whole = all(type(x) is int for x in known)
    steps = (last - first) / stride
    # numpy counts by a rounded quotient, which keeps 0.9 out of arange(0, 0.9, 0.3).
    count = max(ceil(steps if are_whole or abs(steps) > 2**53 else float(steps)), 0)
    limits.check_shape((count,))
    elements = (
        range(*map(int, known)) if are_whole else [first + at * stride for at in range(count)]
    )
    return tensor(elements, dtype or (int64 if are_whole else float64), on=on)
