"""The palettes on which the values of a convention give different words."""

import numpy as np

from gradlaw.fast.arrays import Array
from gradlaw.laws.generators import palettes as p
from gradlaw.laws.generators.palettes import Dice
from gradlaw.spec.formats import Format

_LN2 = 0.6931471805599453


def payloads(dice: Dice) -> Array:
    return np.where(dice.roll(3, byte=2) == 0, dice.pick(p.nan_words(dice.dtype)), p.integers(dice))


def some_nans(dice: Dice) -> Array:
    return np.where(dice.roll(4, byte=2) == 0, dice.dtype.nan, p.positive(dice))


def distinct(dice: Dice) -> Array:
    """No ties between two operands, and few within one."""
    return np.asarray(p.ordinary(dice) >> 1 << 1 | dice.operand % 2)


def negative_or_infinite(dice: Dice) -> Array:
    return dice.pick(np.concatenate([dice.words([-1]), p.special_words(dice.dtype)[1:3]]))


def first_example_large(dice: Dice) -> Array:
    """Every other element is less than half of the last place of the first example's."""
    is_first = np.arange(dice.size) < dice.size // dice.shape[0]
    return dice.words(np.where(is_first, 2.0**dice.dtype.precision, 0.875) / 8)


def tied(dice: Dice) -> Array:
    return dice.pick(dice.words([0, 0, 0, -1]))


def underflowing(dice: Dice) -> Array:
    """Zeros, and numbers whose exponential is subnormal."""
    logarithm = (dice.dtype.min_exponent - 3 * dice.significands() + 2.5) * _LN2
    return dice.words(np.where(dice.roll(3, byte=7), logarithm, 0))


def far_out(dice: Dice) -> Array:
    """A formula may scale its operand before it takes the exponential."""
    reach = np.ldexp(dice.significands(), dice.roll(8) - 4)
    return dice.words(dice.signs() * reach * dice.dtype.min_exponent)


def small(dice: Dice) -> Array:
    """Numbers whose products are subnormal."""
    return dice.words(np.ldexp(dice.significands(), dice.dtype.min_exponent // 2 - 2))


def twos(dice: Dice) -> Array:
    return dice.words([2] * dice.size)


def all_negative_zero(dice: Dice) -> Array:
    return dice.words([-0.0] * dice.size)


def with_a_tied_mean(count: int, dice: Dice) -> Array:
    """Each run of `count` holds a word, its double in one place, and what makes up half an ULP."""
    ulp, place = 2.0 ** (1 - dice.dtype.precision), np.arange(dice.size) % count
    words = 1.5 + ulp * np.repeat(dice.roll(int(0.5 / ulp))[::count], count)[: dice.size]
    return dice.words(np.where(place == 0, count * ulp / 2, words * (1 + (place == 1))))


def largest(dice: Dice) -> Array:
    return np.full(dice.size, dice.dtype.largest)


def underflowing_mean(dice: Dice) -> Array:
    return np.where(np.arange(dice.size) % 5, np.uint64(0), np.uint64(dice.dtype.sign_bit + 1))


def subnormal(dice: Dice) -> Array:
    return subnormal_in(dice.dtype, dice)


def subnormal_in(dtype: Format, dice: Dice) -> Array:
    return dice.words(np.ldexp(dice.significands(), dtype.min_exponent - 2))


def negative_infinities(dice: Dice) -> Array:
    return dice.words([-np.inf] * dice.size)


def rows_to_scale(dice: Dice) -> Array:
    """Numbers whose squares overflow or underflow, even in the accumulator's format."""
    sign = 1 if dice.whole % 2 else -1
    return dice.words(np.ldexp(dice.significands(), sign * (dice.dtype.max_exponent * 3 // 4)))


def beside(literal: float, dice: Dice) -> Array:
    """The word that a literal rounds to, and its neighbours."""
    return np.asarray(dice.words([literal]).astype(np.int64) + dice.roll(3) - 1).astype(np.uint64)


def beyond_the_integers(dice: Dice) -> Array:
    return dice.pick(dice.words([np.nan, np.inf, -np.inf, 2.0**31, 2.0**63, -(2.0**70), 1]))


def beyond(dtype: Format, dice: Dice) -> Array:
    """Finite, and past the largest number of that format."""
    return dice.words(dice.signs() * dice.significands() * 2.0 ** (dtype.max_exponent + 1))


def beside_a_midpoint(dtype: Format, dice: Dice) -> Array:
    """Just beside a tie of that format, on either side."""
    ties = 1 + 2.0**-dtype.precision * (1 + 2 * dice.roll(2, byte=3))
    return dice.words(ties + dice.signs() * 2.0 ** (2 - dice.dtype.precision))
