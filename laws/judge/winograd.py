"""The allowance for a convolution that is computed by a transform (`convention.convolution`)."""

from dataclasses import replace

import numpy as np

from gradlaw.laws.bounds.enclosure import Enclosure, scale

# The product of the norms of the three transforms of F(4×4, 3×3), rounded up to a power of two.
_AMPLIFICATION = 2.0**10


def winograd_allowance(result: Enclosure, data: Enclosure, weights: Enclosure) -> Enclosure:
    """Widens a direct result. A transform mixes a tile, so the largest element sets the error.

    `weights` is whichever operand is summed over, and `data` the other.
    """
    if any((x.nan | x.has_infinity).any() for x in (data, weights)):
        return result.doubting(np.ones_like(result.nan))
    largest, mass = (np.maximum(np.abs(x.low), np.abs(x.high)) for x in (data, weights))
    radius = _AMPLIFICATION * scale(result.dtype.accumulator).roundoff
    radius = radius * largest.max(initial=0) * mass.sum()
    return replace(result, low=result.low - radius, high=result.high + radius).either_zero()
