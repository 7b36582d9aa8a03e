"""The recipes of corpus 2, which know the axes along which a tensor's rows lie.

Every lock depends on these words, so a recipe may be added, and none may ever change. They follow
the palettes of the same names, which are free to. Only integers and exactly rounded arithmetic
are used, and no subnormal is computed, so every machine gets the same words.
"""

import hashlib
from collections.abc import Callable, Sequence
from functools import cached_property
from math import isqrt, prod

import numpy as np

from gradlaw.fast.arrays import Array, bits_of, finish
from gradlaw.spec.formats import Format
from gradlaw.spec.shapes import Shape
from gradlaw.spec.words import Words


def _mixed(key: int, count: int) -> Array:
    """SplitMix64. It is several times as fast as a hash, and the gate expands a billion bytes."""
    bits = np.arange(1, count + 1, dtype=np.uint64)
    bits *= np.uint64(0x9E3779B97F4A7C15)
    bits += np.uint64(key)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    bits ^= bits >> np.uint64(31)
    return bits


class Dice:
    """64 bits for each element, for each row, and for the tensor as a whole."""

    def __init__(self, seed: str, operand: int, dtype: Format, shape: Shape, rows: Shape) -> None:
        self.operand, self.dtype, self.shape, self.size = operand, dtype, shape, prod(shape)
        digest = hashlib.sha256(f"{seed} {operand}".encode()).digest()
        self.whole, self._key, self._row_key, _ = np.frombuffer(digest, "<u8").tolist()
        self._row = tuple(n if axis in rows else 1 for axis, n in enumerate(shape))
        self._rows = tuple(1 if axis in rows else n for axis, n in enumerate(shape))
        self.length = prod(self._row)

    @cached_property
    def raw(self) -> Array:
        return _mixed(self._key, self.size).reshape(self.shape)

    @property
    def positions(self) -> Array:
        return np.arange(self.size, dtype=np.int64).reshape(self.shape)

    @property
    def along(self) -> Array:
        return np.arange(self.length, dtype=np.int64).reshape(self._row)

    @property
    def row_numbers(self) -> Array:
        return np.arange(prod(self._rows), dtype=np.int64).reshape(self._rows)

    def roll(self, sides: int, byte: int = 0) -> Array:
        """Of 256 sides at most."""
        return np.asarray(((self.raw.view(np.int64) >> 8 * byte) & 255) * sides >> 8)

    def row_roll(self, sides: int, key: int) -> Array:
        bits = _mixed(self._row_key ^ key, prod(self._rows)) % np.uint64(sides)
        return bits.view(np.int64).reshape(self._rows)

    def words(self, values: Array | Sequence[float] | float) -> Array:
        numbers = np.array(values, np.float64)
        return bits_of(finish(numbers.reshape(-1), self.dtype)).reshape(numbers.shape)

    def given(self, words: Sequence[int]) -> Array:
        return np.array(words, f"u{self.dtype.bits // 8}")

    def pick(self, words: Array, byte: int = 0) -> Array:
        return np.asarray(words[self.roll(len(words), byte)])

    def significands(self) -> Array:
        """From 1 to 2, with every bit of a float64 in use."""
        return np.asarray(1 + ((self.raw.view(np.int64) >> 8) & (2**52 - 1)) * 2.0**-52)

    def scaled(self, exponents: Sequence[int]) -> Array:
        return self.significands() * self.pick(np.array([2.0**each for each in exponents]))

    def moderate(self) -> Array:
        return self.scaled(range(-3, 2))

    def signed(self, magnitudes: Array) -> Array:
        return np.copysign(magnitudes, self.raw.view(np.int64))

    def normal(self) -> Array:
        """The sum of four uniform numbers, scaled to a variance of 1."""
        parts = self.raw.reshape(-1).view(np.uint16).astype(np.int32)
        total = parts[0::4] + parts[1::4] + parts[2::4] + parts[3::4]
        return np.asarray((total - 131070.5) * (1 / 37837.3)).reshape(self.shape)

    def one_in_each_row(self) -> Array:
        chosen = np.where(self.row_roll(8, 4), self.row_roll(self.length, 3), self.length - 1)
        return np.asarray(self.along == chosen)

    def special_words(self) -> list[int]:
        """NaN, and then both infinities, zeros, largest and smallest numbers."""
        f = self.dtype
        extremes = [f.overflow if f.has_infinity else f.largest, 0, f.largest, 1]
        return [f.nan, *(word | sign for word in extremes for sign in (f.sign_bit, 0))]


Recipe = Callable[[Dice], Array]


def _among(*numbers: float) -> Recipe:
    return lambda dice: dice.pick(dice.words(numbers))


_integers, _counting = _among(1, 2, 3, 4, -1, -2, -3, -4), _among(1, 2, 3, 4)


def _ordinary(dice: Dice) -> Array:
    return dice.words(dice.signed(dice.moderate()))


def _ties(dice: Dice) -> Array:
    return _among(*[[1, 2], [1], [0, 1, -1], [-1, -2, -1]][dice.whole % 4])(dice)


def _negative_zeros(dice: Dice) -> Array:
    return _counting(dice) if dice.operand == 1 and dice.whole % 2 else dice.words(-0.0)


def _specials(dice: Dice) -> Array:
    f = dice.dtype
    marked = dice.given([*dice.special_words(), f.nan | 1, f.nan | f.sign_bit, f.overflow | 1])
    return np.where(dice.roll(3, byte=5) == 0, dice.pick(marked, byte=3), _integers(dice))


def _with_one(dice: Dice, special: int) -> Array:
    anywhere = (dice.whole >> 16) % dice.size
    position = (dice.size - 1, anywhere, 0, anywhere)[(dice.whole >> 8) % 4]
    word = dice.given(dice.special_words())[special]
    return np.where(dice.positions == position, word, _integers(dice))


def _runs(dice: Dice) -> Array:
    word = dice.given(dice.special_words())[(1, 1, 0, 2, 1, 3, 5, 6)[dice.whole % 8]]
    share = (4, 2, 3, 4)[(dice.whole >> 8) % 4]
    return np.where(4 * dice.positions < share * dice.size, word, _integers(dice))


def _any_word(dice: Dice) -> Array:
    return dice.raw.astype(f"u{dice.dtype.bits // 8}")


def _tiny(dice: Dice) -> Array:
    if dice.operand == 1 and dice.whole % 2:
        return _ordinary(dice)
    f, bits = dice.dtype, dice.raw.view(np.int64)
    second_binade = (bits >> 8) & (2**f.fraction_bits - 1) | 2 ** (f.fraction_bits + 1)
    magnitudes = second_binade >> dice.roll(min(f.precision, 6))
    return np.asarray(magnitudes.astype(np.uint64) | (bits < 0) * np.uint64(f.sign_bit))


def _huge(dice: Dice) -> Array:
    top = dice.dtype.max_exponent // (1 + dice.whole % 2)
    return dice.words(dice.signed(dice.scaled(range(top - 2, top + 1))))


def _vast(dice: Dice) -> Array:
    exponent = min(dice.dtype.accumulator.precision + 12, dice.dtype.max_exponent - 1)
    return dice.words(dice.signed(dice.scaled([exponent])))


def _cancelling(dice: Dice) -> Array:
    exponent = min(dice.dtype.accumulator.precision + 1, dice.dtype.max_exponent)
    return dice.words(dice.signed(np.where(dice.raw & 1, 2.0**exponent, dice.moderate())))


def _offset(dice: Dice) -> Array:
    exponent = min(dice.dtype.precision * (2 + dice.whole % 2) // 4, dice.dtype.max_exponent - 1)
    return dice.words((-1) ** (dice.whole >> 8 & 1) * 2.0**exponent + dice.signed(dice.moderate()))


def _logits(dice: Dice, share: float) -> Array:
    """Up to this share of the least exponent: exp overflows and underflows near 0.7."""
    return dice.words(dice.signed((dice.significands() - 1) * share * dice.dtype.quantum_exponent))


def _midpoints(dice: Dice) -> Array:
    precisions = [x for x in (53, 24, 11, 8, 4, 3) if x <= dice.dtype.precision]
    half = dice.pick(np.array([2.0**-each for each in precisions]))
    nudge = (dice.roll(3, byte=2) - 1) * 2.0 ** (1 - dice.dtype.precision)
    near = 1 + half * (1 + 2 * dice.roll(2, byte=3)) + nudge
    return dice.words(dice.signed(np.where(dice.roll(4, byte=4), near, half * (1 + nudge))))


def _edges(dice: Dice) -> Array:
    f, numbers = dice.dtype, dice.words([1, -1, 2, -2, 0.5, -0.5, 3, -3, 0.1]).tolist()
    neighbours = [f.one + 1, 1 << f.fraction_bits, f.nan | f.sign_bit | 1]
    words = dice.given([*numbers, *dice.special_words(), *neighbours])
    return np.asarray(words[dice.positions // len(words) ** min(dice.operand, 1) % len(words)])


def _every_kind(dice: Dice) -> Array:
    """Every word of a small format, in strides; else all magnitudes, and where functions bend."""
    if dice.dtype.bits <= 16 and dice.operand == 0:
        return np.asarray(dice.positions * 40_503 % 2**dice.dtype.bits)
    kind = dice.positions // 4 ** min(dice.operand, 1) % 4
    around_one = dice.words(dice.signed(dice.scaled(range(-8, 8))))
    return np.where(kind < 2, around_one, np.where(kind == 2, _logits(dice, 0.75), _any_word(dice)))


def _scattered(dice: Dice) -> Array:
    scales = (1 + dice.row_roll(2**52, 1) * 2.0**-52) / (1 + dice.row_roll(2, 2))
    return dice.words(dice.normal() * scales)


def _outliers(dice: Dice) -> Array:
    is_outlier = ((dice.along + dice.whole % 29) % 29 == 0) & (dice.operand == 0)
    return dice.words(dice.normal() * np.where(is_outlier, 100, 1))


def _peaked(dice: Dice) -> Array:
    margins = np.array([5, 12, 30, 200])[dice.row_roll(4, 1)] * (dice.operand == 0)
    return dice.words(dice.normal() + margins * dice.one_in_each_row())


def _on_an_offset(dice: Dice) -> Array:
    offset = 2.0 ** min(10, dice.dtype.precision - 3) * (dice.operand == 0)
    return dice.words(dice.normal() + offset * (2 * dice.row_roll(2, 1) - 1))


def _all_tiny(dice: Dice) -> Array:
    return dice.words(dice.normal() * 2.0 ** max(-13, dice.dtype.min_exponent // 3))


def _far_from_one(dice: Dice) -> Array:
    return dice.words(dice.normal() * 2.0 ** (dice.dtype.max_exponent // 5 * (-1) ** dice.operand))


def _masked(dice: Dice) -> Array:
    along, anywhere = dice.along, dice.row_roll(dice.length, 2)
    late = dice.length - 1 - dice.row_roll(dice.length // 4 + 1, 2)
    runs = along >= late, along >= anywhere, along <= anywhere, along <= dice.row_numbers
    kept = np.choose((dice.row_numbers + dice.whole % 4) % 4, runs)
    return dice.words(np.where(kept, dice.normal(), -np.inf))


def _masked_in_front(dice: Dice) -> Array:
    return dice.words(np.where(dice.along >= dice.length - 3, dice.normal(), -np.inf))


def _one_term(dice: Dice) -> Array:
    return np.asarray(_ordinary(dice) * dice.one_in_each_row())


def _absorbing(dice: Dice) -> Array:
    f = dice.dtype
    exponent = min(f.precision + 1 if f.bits < 32 else f.precision - 4, f.max_exponent - 2)
    is_large = (dice.along == 0) & (dice.operand == 0)
    return np.where(is_large, dice.words(2.0**exponent), _counting(dice))


def _halves(dice: Dice) -> Array:
    top = dice.dtype.precision - 1
    sizes = np.array([0, 0, 1, 2, 3, 2.0 ** (top - 1), 2.0**top, 2.0**31, 2.0**63])
    wholes = dice.pick(sizes[sizes < 2.0**dice.dtype.max_exponent]) + dice.roll(4, byte=2) / 2
    nudges = (dice.roll(5, byte=3) % 3 - 1) * (wholes > 0)
    return np.asarray(dice.words(dice.signed(wholes)).astype(np.uint64) + nudges.astype(np.uint64))


def _near_one(dice: Dice) -> Array:
    spread = min(0.5, 2 / isqrt(dice.length))
    return dice.words(dice.signed(1 + spread * (dice.significands() - 1.5)))


def _one_zero(dice: Dice) -> Array:
    return np.asarray(_near_one(dice) * ~dice.one_in_each_row())


def _ending_in(number: float) -> Recipe:
    def recipe(dice: Dice) -> Array:
        is_last = (dice.positions == dice.size - 1) & (dice.operand == 0)
        return np.where(is_last, dice.words(number), _integers(dice))

    return recipe


RECIPES: dict[str, Recipe] = {
    "integers": _integers,
    "counting": _counting,
    "ones": lambda dice: dice.words(1),
    "ordinary": _ordinary,
    "positive": lambda dice: dice.words(dice.moderate()),
    "negative": lambda dice: dice.words(-dice.moderate()),
    "ties": _ties,
    "zeros": _among(-0.0, 0.0, -0.0, 0.0, -1),
    "negative_zeros": _negative_zeros,
    "specials": _specials,
    "one_nan": lambda dice: _with_one(dice, 0),
    "one_infinity": lambda dice: _with_one(dice, 1 + dice.whole % 2),
    "runs": _runs,
    "any_word": _any_word,
    "tiny": _tiny,
    "huge": _huge,
    "vast": _vast,
    "cancelling": _cancelling,
    "offset": _offset,
    "spread": lambda dice: _logits(dice, (0.75, 0.15)[dice.whole % 2]),
    "midpoints": _midpoints,
    "edges": _edges,
    "every_kind": _every_kind,
    "scattered": _scattered,
    "outliers": _outliers,
    "peaked": _peaked,
    "on_an_offset": _on_an_offset,
    "all_tiny": _all_tiny,
    "far_from_one": _far_from_one,
    "masked": _masked,
    "masked_in_front": _masked_in_front,
    "one_term": _one_term,
    "two_terms": lambda dice: _ordinary(dice) * (dice.one_in_each_row() | (dice.along == 0)),
    "one_term_first": lambda dice: (_ordinary if dice.operand else _one_term)(dice),
    "one_term_second": lambda dice: (_one_term if dice.operand else _ordinary)(dice),
    "absorbing": _absorbing,
    "ending_high": _ending_in(7),
    "ending_in_infinity": _ending_in(np.inf),
    "ending_in_nan": _ending_in(np.nan),
    "halves": _halves,
    "near_one": _near_one,
    "one_zero": _one_zero,
}


@np.errstate(all="ignore")
def expanded(
    recipe: str, seed: str, operand: int, dtype: Format, shape: Shape, rows: Shape
) -> Words:
    words = np.empty(shape or 1, f"u{dtype.bits // 8}")
    if words.size:
        words[...] = RECIPES[recipe](Dice(seed, operand, dtype, words.shape, rows))
    return Words(dtype, shape, words.tobytes())
