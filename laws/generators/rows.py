"""Palettes that know a tensor's rows: values as models have them, and sums that have one answer."""

import numpy as np

from gradlaw.fast.arrays import Array
from gradlaw.laws.generators.palettes import Dice, Palette, counting, integers, near_one, ordinary

_OUTLIER_EVERY = 29


def _normal(dice: Dice) -> Array:
    """Near a normal distribution, and with every bit in use: a sum of four uniform numbers."""
    parts = dice.raw.view("<u2").reshape(*dice.shape, 4).astype(np.float32)
    total = (parts[..., 0] + parts[..., 1]) + (parts[..., 2] + parts[..., 3])
    return np.asarray((total - 131070.5).astype(np.float64) * (1 / 37837.3))


def scattered(dice: Dice) -> Array:
    """Normal numbers, each row with a scale of its own, so that no two rows round alike."""
    return dice.words(_normal(dice) * np.ldexp(1 + dice.for_each_row(1), dice.row_roll(2, 2) - 1))


def outliers(dice: Dice) -> Array:
    """A few channels are a hundred times the rest."""
    is_outlier = (dice.along + dice.whole % _OUTLIER_EVERY) % _OUTLIER_EVERY == 0
    return dice.words(_normal(dice) * np.where(is_outlier, 100 if dice.operand == 0 else 1, 1))


def peaked(dice: Dice) -> Array:
    """One score dominates each row: by a little, or by more than an exponential can hold."""
    margin = np.array([5, 12, 30, 200])[dice.row_roll(4, 1)] * (dice.operand == 0)
    return dice.words(_normal(dice) + margin * _one_in_each_row(dice))


def on_an_offset(dice: Dice) -> Array:
    """Noise on 1,024 or its negative, or on as much as the format leaves room for."""
    offset = 2.0 ** min(10, dice.dtype.precision - 3) * (dice.operand == 0)
    return dice.words(_normal(dice) + offset * (2 * dice.row_roll(2, 1) - 1))


def all_tiny(dice: Dice) -> Array:
    """Small together, as gradients are, and yet far above the subnormals."""
    return dice.words(np.ldexp(_normal(dice), max(-13, dice.dtype.min_exponent // 3)))


def far_from_one(dice: Dice) -> Array:
    """Large in one operand and small in the next: outside the range of a narrower exponent."""
    exponent = dice.dtype.max_exponent // 5 * (-1) ** dice.operand
    return dice.words(np.ldexp(_normal(dice), exponent))


def masked(dice: Dice) -> Array:
    """Rows with a run of -inf: leading, trailing or causal. Each keeps a finite score."""
    kept = np.choose(
        dice.row_roll(4, 1),
        np.broadcast_arrays(
            dice.along >= dice.length - 1 - dice.row_roll(dice.length // 4 + 1, 2),
            dice.along >= dice.row_roll(dice.length, 2),
            dice.along <= dice.row_roll(dice.length, 2),
            dice.along <= dice.row_numbers,
        ),
    )
    return dice.words(np.where(kept, _normal(dice), -np.inf))


def masked_in_front(dice: Dice) -> Array:
    """As with padding on the left: all but the last few scores of every row are -inf."""
    return dice.words(np.where(dice.along >= dice.length - 3, _normal(dice), -np.inf))


def _one_in_each_row(dice: Dice) -> Array:
    """The last element is chosen more often, since tails go wrong."""
    anywhere = dice.row_roll(dice.length, 3)
    return np.asarray(dice.along == np.where(dice.row_roll(8, 4), anywhere, dice.length - 1))


def one_term(dice: Dice) -> Array:
    """One number in each row, with all its bits, among zeros. Every order gives that term."""
    return np.asarray(ordinary(dice) * np.broadcast_to(_one_in_each_row(dice), dice.shape).ravel())


def one_zero(dice: Dice) -> Array:
    """One factor of each row is zero. It alone has a gradient, which no division can give."""
    return np.asarray(near_one(dice) * np.broadcast_to(~_one_in_each_row(dice), dice.shape).ravel())


def two_terms(dice: Dice) -> Array:
    """The first and one more: one rounding, whose direction shows."""
    kept = _one_in_each_row(dice) | (dice.along == 0)
    return np.asarray(ordinary(dice) * np.broadcast_to(kept, dice.shape).ravel())


def one_term_first(dice: Dice) -> Array:
    return (ordinary if dice.operand else one_term)(dice)


def one_term_second(dice: Dice) -> Array:
    return (one_term if dice.operand else ordinary)(dice)


def absorbing(dice: Dice) -> Array:
    """One large integer among many small ones, which only a narrow accumulator loses."""
    exponent = dice.dtype.precision + 1 if dice.dtype.bits < 32 else dice.dtype.precision - 4
    large = dice.words([2.0 ** min(exponent, dice.dtype.max_exponent - 2)])
    is_large = np.broadcast_to(dice.along == 0, dice.shape).ravel() & (dice.operand == 0)
    return np.where(is_large, large, counting(dice))


def _ending_in(number: float) -> Palette:
    def palette(dice: Dice) -> Array:
        """The first operand's very last element stands out, where a tail would lose it."""
        words = integers(dice)
        words[-1:] = words[-1:] if dice.operand else dice.words([number])
        return words

    return palette


ending_high, ending_in_infinity, ending_in_nan = map(_ending_in, (7, np.inf, np.nan))


def ones(dice: Dice) -> Array:
    return np.full(dice.size, dice.dtype.one)


CONTINUOUS: tuple[Palette, ...] = (
    *(scattered, outliers, peaked, on_an_offset, all_tiny, far_from_one),
    *(masked, masked_in_front, ordinary, near_one),
)
"""Those whose rounding errors average out, so that accuracy can be measured on them."""
EXACT_BY_CONSTRUCTION: tuple[Palette, ...] = (
    *(one_term, two_terms, one_term_first, one_term_second, absorbing, ones, integers, counting),
)
