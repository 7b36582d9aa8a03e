"""What TF32 does to a factor, and a matrix unit to a sum (clause `bound.matrix_unit`)."""

from dataclasses import replace

import numpy as np

from gradlaw.fast.arrays import Array, bits_of
from gradlaw.laws.bounds.blas import product
from gradlaw.laws.bounds.enclosure import Enclosure, choose, scale
from gradlaw.spec.formats import float32, float64
from gradlaw.spec.profile import Multiplier
from gradlaw.spec.units import TF32_DROPS, Unit

_TF32_PRECISION = float32.precision - TF32_DROPS


def _step(x: Array) -> Array:
    """From one TF32 number to the next."""
    exponent = np.maximum(np.frexp(x)[1] - _TF32_PRECISION, float32.quantum_exponent + TF32_DROPS)
    return np.asarray(np.ldexp(1.0, exponent))


def _lowest(x: Array, way: str) -> Array:
    """Of x and what it may be read as. A tie may go either way."""
    step = _step(x)
    below = np.floor(x / step) * step
    may_round = (way != "truncated") & (x - below <= step / 2)
    may_truncate = (way != "rounded") & (x > 0)
    lowest = np.where(may_round | may_truncate, below, x)
    return np.where(lowest < -scale(float32).largest, -np.inf, lowest)


def as_read(x: Enclosure, multiplier: Multiplier) -> Enclosure:
    """Each factor may be read whole, as some sizes have no kernel for the unit."""
    if multiplier.tf32 == "unused" or x.dtype is not float32:
        return x
    low, high = _lowest(x.low, multiplier.tf32), -_lowest(-x.high, multiplier.tf32)
    if ((low < x.low) | (high > x.high)).any():
        x = replace(x, low=low, high=high, terms=None)
    if not x.nan.any():
        return x
    # A NaN whose payload lies in the dropped bits alone is read as an infinity.
    payload = bits_of(np.array(x.low)) & (1 << float64.fraction_bits - 1) - 1
    is_lost = (
        np.isnan(x.low) & (payload > 0) & (payload >> float64.precision - _TF32_PRECISION == 0)
    )
    infinite = replace(Enclosure.point(x.dtype, np.copysign(np.inf, x.low)), nan=is_lost)
    return choose(is_lost, infinite.doubting(x.doubt), x) if is_lost.any() else x


def dropped(x: Array, error: Array, multiplier: Multiplier) -> Array:
    """The most that TF32 changes a factor that lies within this error of x."""
    step = _step(np.abs(x) + error)
    is_held = (error == 0) & (np.floor(x / step) * step == x)
    return np.where(is_held, 0, step / (1 + (multiplier.tf32 == "rounded")))


def loss_per_term(unit: Unit, terms_in_a_block: int = 1) -> float:
    """As a share of Σ|x|: its own alignment, and its part of c's and of the sum's truncation."""
    return 2.0**-unit.kept + (2.0**-unit.kept + 2.0**-unit.fraction_bits) / terms_in_a_block


def least_step(unit: Unit) -> float:
    return 2.0 ** (float32.min_exponent - unit.fraction_bits)


def lost_to_subnormals(a: Enclosure, b: Enclosure, multiplier: Multiplier) -> Array | None:
    """A unit aligns a block as if each subnormal factor were the least normal number."""
    if not multiplier.unit:
        return None
    least = scale(multiplier.dtype).smallest_normal
    are_tiny = [(x.low < least) & (x.high > -least) & np.logical_or(x.low, x.high) for x in (a, b)]
    if not any(x.any() for x in are_tiny):
        return None
    left, right = (
        np.where(is_tiny, least, np.nan_to_num(np.fmax(-x.low, x.high), posinf=0))
        for x, is_tiny in zip((a, b), are_tiny, strict=True)
    )
    nominal = product(least * are_tiny[0], right) + product(left, least * are_tiny[1])
    return np.asarray((2 * left.shape[-1] + 1) * 2.0**-multiplier.unit.kept * nominal)
