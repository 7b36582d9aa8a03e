"""Palettes: ways to decode one block of random bytes into a tensor's words.

Uniform floats almost never hit -0.0, a tie or a cancellation, so each palette aims at one trap.
Only exact operations are used, so that a block decodes to the same words on every machine.
"""

from collections.abc import Callable, Sequence
from functools import cache
from math import prod

import numpy as np

from gradlaw.fast.arrays import NUMPY_TYPES, Array, bits_of, finish, to_words
from gradlaw.laws.generators.sources import Source
from gradlaw.spec.formats import FORMATS, Format, boolean
from gradlaw.spec.rounding import word_of, wrapped
from gradlaw.spec.shapes import Shape
from gradlaw.spec.words import Words


class Dice:
    """64 random bits for each element, and 64 more for the tensor as a whole."""

    def __init__(
        self, source: Source, shape: Shape, dtype: Format, operand: int, row_axes: Shape
    ) -> None:
        self.shape, self.size, self.dtype, self.operand = shape, prod(shape), dtype, operand
        raw = np.frombuffer(source.block(8 * (self.size + 1)), "<u8")
        self.whole, self.raw = int(raw[0]), raw[1:]
        self._row = tuple(n if axis in row_axes else 1 for axis, n in enumerate(shape))
        self._rows = tuple(1 if axis in row_axes else n for axis, n in enumerate(shape))
        self.length = prod(self._row)

    def roll(self, sides: int, byte: int = 0) -> Array:
        bits = self.raw >> np.uint64(8 * byte)
        is_a_power = sides & (sides - 1) == 0
        rolled: Array = bits & np.uint64(sides - 1) if is_a_power else bits % np.uint64(sides)
        return rolled.view(np.int64)

    @property
    def along(self) -> Array:
        """Each element's position in its row. Like all that follows, it broadcasts to the shape."""
        return np.arange(self.length).reshape(self._row)

    @property
    def row_numbers(self) -> Array:
        return np.arange(prod(self._rows)).reshape(self._rows)

    def for_each_row(self, key: int) -> Array:
        """From 0 to 1."""
        bits = np.random.PCG64([self.whole, key]).random_raw(prod(self._rows)) >> np.uint64(11)
        return np.ldexp(bits.astype(np.float64), -53).reshape(self._rows)

    def row_roll(self, sides: int, key: int) -> Array:
        return (self.for_each_row(key) * sides).astype(np.int64)

    def signs(self) -> Array:
        return np.where(self.raw >> np.uint64(63), -1.0, 1.0)

    def significands(self) -> Array:
        """From 1 to 2, with every bit of a float64 in use."""
        return 1 + np.ldexp(self.roll(2**52, byte=1).astype(np.float64), -52)

    def pick(self, words: Array, byte: int = 0) -> Array:
        return np.asarray(words[self.roll(len(words), byte)])

    def words(self, values: Array | Sequence[float]) -> Array:
        return bits_of(finish(np.array(values, np.float64).ravel(), self.dtype))


Palette = Callable[[Dice], Array]


def _array(dtype: Format, words: list[int]) -> Array:
    return np.array(words, f"u{dtype.bits // 8}")


@cache
def special_words(dtype: Format) -> Array:
    """NaN first, then both infinities, zeros, largest and smallest numbers."""
    magnitudes = [dtype.overflow if dtype.has_infinity else dtype.largest, 0, dtype.largest, 1]
    return _array(dtype, [dtype.nan, *(m | s for m in magnitudes for s in (dtype.sign_bit, 0))])


@cache
def nan_words(dtype: Format) -> Array:
    """A quiet NaN with a payload, a negative one and a signalling one."""
    return _array(dtype, [dtype.nan | 1, dtype.nan | dtype.sign_bit, dtype.overflow | 1])


@cache
def edge_words(dtype: Format) -> Array:
    numbers = [word_of(dtype, number) for number in (1, -1, 2, -2, 0.5, -0.5, 3, -3, 0.1)]
    neighbours = [dtype.one + 1, 1 << dtype.fraction_bits, dtype.nan | dtype.sign_bit | 1]
    return _array(dtype, [*numbers, *special_words(dtype).tolist(), *neighbours])


EDGE_COUNT = 21


def integers(dice: Dice) -> Array:
    """Small and never zero: sums and products of them are exact in every order."""
    return dice.words(dice.signs() * (1 + dice.roll(4)))


def counting(dice: Dice) -> Array:
    """Positive integers."""
    return dice.words(1 + dice.roll(4))


def _ordinary(dice: Dice) -> Array:
    return np.asarray(np.ldexp(dice.significands(), (dice.roll(5) + 3) % 5 - 3))


def ordinary(dice: Dice) -> Array:
    """Full precision, from 1/8 to 4 in magnitude."""
    return dice.words(dice.signs() * _ordinary(dice))


def positive(dice: Dice) -> Array:
    return dice.words(_ordinary(dice))


def negative(dice: Dice) -> Array:
    return dice.words(-_ordinary(dice))


def ties(dice: Dice) -> Array:
    return dice.pick(dice.words([[1, 2], [1], [0, 1, -1], [-1, -2, -1]][dice.whole % 4]))


def zeros(dice: Dice) -> Array:
    return dice.pick(dice.words([-0.0, 0.0, -0.0, 0.0, -1]))


def negative_zeros(dice: Dice) -> Array:
    """All -0.0. A second operand is positive, so that products keep the sign."""
    return (
        counting(dice) if dice.operand == 1 and dice.whole % 2 else dice.words([-0.0] * dice.size)
    )


def specials(dice: Dice) -> Array:
    """A third of the elements are special, NaNs with payloads among them."""
    marked = dice.pick(np.concatenate([special_words(dice.dtype), nan_words(dice.dtype)]), byte=3)
    return np.where(dice.roll(3, byte=5) == 0, marked, integers(dice))


def _with_one(dice: Dice, word: int) -> Array:
    words = integers(dice)
    if dice.size:
        anywhere = (dice.whole >> 16) % dice.size
        words[(-1, anywhere, 0, anywhere)[(dice.whole >> 8) % 4]] = word
    return words


def one_nan(dice: Dice) -> Array:
    """One NaN: last, first or anywhere."""
    return _with_one(dice, dice.dtype.nan)


def one_infinity(dice: Dice) -> Array:
    return _with_one(dice, special_words(dice.dtype)[1 + dice.whole % 2])


def runs(dice: Dice) -> Array:
    """Whole rows and windows of one special value, most often -inf."""
    word = special_words(dice.dtype)[(1, 1, 0, 2, 1, 3, 5, 6)[dice.whole % 8]]
    share = (4, 2, 3, 4)[(dice.whole >> 8) % 4]
    return np.where(4 * np.arange(dice.size) < share * dice.size, word, integers(dice))


def any_word(dice: Dice) -> Array:
    return dice.raw.astype(f"u{dice.dtype.bits // 8}")


def tiny(dice: Dice) -> Array:
    """Subnormals, and the normal numbers next to them. A second operand may be ordinary."""
    if dice.operand == 1 and dice.whole % 2:
        return ordinary(dice)
    exponents = dice.dtype.min_exponent + 1 - dice.roll(min(dice.dtype.precision, 6))
    return dice.words(dice.signs() * np.ldexp(dice.significands(), exponents))


def huge(dice: Dice) -> Array:
    """Where a sum overflows, or a square."""
    top = dice.dtype.max_exponent // (1 + dice.whole % 2)
    return dice.words(dice.signs() * np.ldexp(dice.significands(), top - dice.roll(3)))


def cancelling(dice: Dice) -> Array:
    """Terms that absorb 1, and their negatives, among small ones: each order gives another sum."""
    exponent = min(dice.dtype.accumulator.precision + 1, dice.dtype.max_exponent)
    return dice.words(dice.signs() * np.where(dice.roll(2), 2.0**exponent, _ordinary(dice)))


def offset(dice: Dice) -> Array:
    """Small differences on top of a large common offset."""
    exponent = min(dice.dtype.precision * (2 + dice.whole % 2) // 4, dice.dtype.max_exponent - 1)
    return dice.words(
        (-1) ** (dice.whole >> 8 & 1) * 2.0**exponent + dice.signs() * _ordinary(dice)
    )


def spread(dice: Dice) -> Array:
    """Logits, up to where exp overflows and underflows."""
    reach = -dice.dtype.quantum_exponent * (0.75, 0.15)[dice.whole % 2]
    return dice.words(dice.signs() * (dice.significands() - 1) * reach)


def midpoints(dice: Dice) -> Array:
    """Midpoints of the narrower formats and their neighbours, and terms that land on one."""
    precisions = np.array([f.precision for f in FORMATS.values() if f.bits <= dice.dtype.bits])
    half = np.ldexp(1.0, -dice.pick(precisions))
    nudge = (dice.roll(3, byte=2) - 1) * 2.0 ** (1 - dice.dtype.precision)
    near = 1 + half * (1 + 2 * dice.roll(2, byte=3)) + nudge
    return dice.words(dice.signs() * np.where(dice.roll(4, byte=4), near, half * (1 + nudge)))


def halves(dice: Dice) -> Array:
    """Whole numbers, halves and their neighbours: small, where fractions end, and past 32 bits."""
    top = dice.dtype.precision - 1
    sizes = np.array([0, 0, 1, 2, 3, 2.0 ** (top - 1), 2.0**top, 2.0**31, 2.0**63])
    wholes = dice.pick(sizes[sizes < 2.0**dice.dtype.max_exponent]) + dice.roll(4, byte=2) / 2
    words = dice.words(dice.signs() * wholes).astype(np.uint64)
    steps: Array = ((dice.roll(5, byte=3) % 3 - 1) * (wholes > 0)).astype(np.uint64)
    return words + steps


def near_one(dice: Dice) -> Array:
    """Factors of either sign, of which a long row has a product that every format holds."""
    spread = min(0.5, 2 / max(dice.length, 1) ** 0.5)
    return dice.words(dice.signs() * (1 + spread * (dice.significands() - 1.5)))


def edges(dice: Dice) -> Array:
    """Over two operands of 441 elements: every pair of edge values."""
    positions = np.arange(dice.size) // EDGE_COUNT ** min(dice.operand, 1)
    return np.asarray(edge_words(dice.dtype)[positions % EDGE_COUNT])


ORDINARY_PALETTES: tuple[Palette, ...] = (integers, ordinary, positive, negative, ties)
PALETTES: tuple[Palette, ...] = (
    *ORDINARY_PALETTES,
    *(zeros, negative_zeros, specials, one_nan, one_infinity, runs, any_word),
    *(tiny, huge, cancelling, offset, spread, midpoints),
)

ROOMY = tuple(dtype for dtype in FORMATS.values() if dtype.precision >= 8)
"""The formats that hold every integer up to 256, and so the sums of a small tensor's `integers`."""

LITERALS = (2.0, 0.1, 0.0, 1.0, 3.0, -1.0, 0.5, -0.0, 1 + 2**-8 + 2**-30, 1e-3, 7e4, -2.0, 1e40)


@cache
def _edge_integers(kind: Format) -> Array:
    """Where a float, a narrower integer or the kind itself runs out. The longest ones wrap."""
    powers = [2**bits + 1 for bits in (8, 11, 24, 31, 53)]
    midpoint = 2 ** (kind.bits - 2) + 2 ** (kind.bits - 10) + 1  # of bfloat16, but for one bit
    numbers = [0, 1, -1, 2, -3, 2**24, 2**53, kind.largest, ~kind.largest, kind.largest - 1]
    numbers += [midpoint, *powers, *(-power for power in powers)]
    return _array(kind, [wrapped(kind, number) for number in numbers])


def _of_a_kind(dice: Dice, palette: Palette) -> Array:
    """What a palette comes to among whole numbers."""
    if dice.dtype is boolean:
        return dice.roll(2)
    if palette is any_word:
        return any_word(dice)
    if palette in ORDINARY_PALETTES:
        return dice.roll(7) - 3
    positions = np.arange(dice.size) // EDGE_COUNT ** min(dice.operand, 1) % EDGE_COUNT
    is_in_order = palette is edges and dice.size >= EDGE_COUNT
    return np.asarray(
        _edge_integers(dice.dtype)[positions if is_in_order else dice.roll(EDGE_COUNT)]
    )


@np.errstate(all="ignore")
def draw_words(
    source: Source,
    palette: Palette,
    dtype: Format,
    shape: Shape,
    operand: int,
    row_axes: Shape | None = None,
) -> Words:
    """A row lies along the last axis, unless `row_axes` says otherwise."""
    dice = Dice(source, shape, dtype, operand, (len(shape) - 1,) if row_axes is None else row_axes)
    words = palette(dice) if dtype.is_float else _of_a_kind(dice, palette)
    words = words.astype(f"u{dtype.bits // 8}")
    return to_words(words.view(NUMPY_TYPES[dtype]).reshape(shape))
