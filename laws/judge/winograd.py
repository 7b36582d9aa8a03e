"""The allowance for a convolution that is computed by a transform (`convention.convolution`).

A transform mixes the elements of a tile or of an image, so the largest of the `data` sets the
error. `weights` is the operand that is summed over, but for its axis `kept`.
"""

from dataclasses import replace

import numpy as np

from gradlaw.fast.arrays import Array
from gradlaw.laws.bounds.enclosure import Enclosure, scale
from gradlaw.laws.judge.lifts import magnitude_of

# The product of the norms of the three transforms of F(4×4, 3×3), rounded up to a power of two.
_AMPLIFICATION = 2.0**10
TYPICAL_AMPLIFICATION = 2.0**6


def transform_scale(data: Array, weights: Array, kept: int, norm: int) -> float:
    others = tuple(axis for axis in range(weights.ndim) if axis != kept)
    largest = np.sum(np.abs(weights) ** norm, others).max(initial=0) ** (1 / norm)
    return float(np.abs(data).max(initial=0) * largest)


def winograd_allowance(
    result: Enclosure, data: Enclosure, weights: Enclosure, *, kept: int
) -> Enclosure:
    """Widens a direct result."""
    operands, held = (magnitude_of(data), magnitude_of(weights)), scale(result.dtype.accumulator)
    growth = _AMPLIFICATION * np.prod([max(x.sum(), 1) for x in operands])
    if not growth < held.largest or data.nan.any() or weights.nan.any():
        return result.doubting(np.ones_like(result.nan))
    lost = held.smallest_normal * sum(x.sum() + 1 for x in operands)
    radius = _AMPLIFICATION * held.roundoff * (transform_scale(*operands, kept, norm=1) + lost)
    return replace(result, low=result.low - radius, high=result.high + radius).either_zero()
