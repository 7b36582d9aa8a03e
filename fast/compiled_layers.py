"""The loops of `layers`, for float32, compiled by numba. It is imported only for large work.

Each takes [rows, n], and says of each row whether it holds a NaN. Such a row is left to numpy: its
NaN may have any word, or may stand for a function's result that was too close to call.
"""

from typing import Any

import numpy as np

from gradlaw.fast.arrays import Array
from gradlaw.fast.compiled import add_terms, jitted
from gradlaw.fast.compiled_functions import element, erfc, exp
from gradlaw.spec.formats import float32

_CHAINS = 8
"""Rows whose sums run side by side."""
_MAGNITUDE = float32.magnitude_mask


@element
def _ordered(word: Any) -> Any:
    """An integer that rises with the word's value, and back. LLVM vectorises its maximum."""
    return np.int32(word ^ ((word >> 31) & _MAGNITUDE))


@element
def _sums(rows: Any) -> Any:
    totals = np.zeros(len(rows), np.float32)
    add_terms(totals, rows.reshape(1, len(rows), -1))
    return totals


@jitted
def softmax(result: Array, has_nan: Array, x: Array) -> None:
    words = x.view(np.int32)
    for first in range(0, len(x), _CHAINS):
        last = min(first + _CHAINS, len(x))
        for row in range(first, last):
            own, logits, weights = words[row], x[row], result[row]
            key = _ordered(own[0])
            for at in range(len(own)):
                key = max(key, _ordered(own[at]))
            top = np.int32(_ordered(key)).view(np.float32)
            for at in range(len(own)):
                weights[at] = exp(logits[at] - top)
        totals = _sums(result[first:last])
        for row in range(first, last):
            weights, total = result[row], totals[row - first]
            for at in range(len(weights)):
                weights[at] /= total
            has_nan[row] = total != total


@jitted
def norm(
    result: Array, has_nan: Array, x: Array, centres: bool, eps: Any, weight: Array, bias: Array
) -> None:
    count, means = np.float32(x.shape[1]), np.zeros(_CHAINS, np.float32)
    for first in range(0, len(x), _CHAINS):
        last = min(first + _CHAINS, len(x))
        for row, total in enumerate(_sums(x[first : last if centres else first + 1])):
            means[row] = total / count if centres else 0  # subtracting +0.0 changes no word
        for row in range(first, last):
            values, squares, mean = x[row], result[row], means[row - first]
            for at in range(len(values)):
                squares[at] = (values[at] - mean) * (values[at] - mean)
        totals = _sums(result[first:last])
        for row in range(first, last):
            values, y, mean = x[row], result[row], means[row - first]
            spread, found = np.sqrt(totals[row - first] / count + eps), False
            for at in range(len(values)):
                value = (values[at] - mean) / spread * weight[at] + bias[at]
                y[at] = value
                found |= value != value
            has_nan[row] = found


@jitted
def gelu(result: Array, has_nan: Array, x: Array, reach: Any, factor: Any) -> None:
    """Each row is one element."""
    values, y = x.reshape(-1), result.reshape(-1)
    for at in range(len(values)):
        above = -reach if values[at] < -reach else values[at]
        near = reach if above > reach else above
        value = above * (np.float32(0.5) * erfc(near * factor))
        y[at], has_nan[at] = value, value != value
