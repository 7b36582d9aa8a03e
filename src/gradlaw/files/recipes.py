"""Expands the recipe that a corpus keeps in place of a large tensor.

Every lock depends on these words, so no recipe may ever change. They are a copy of what the
generators once did, so that the generators are free to.
"""

import hashlib
from collections.abc import Callable
from math import prod

import numpy as np

from gradlaw.fast.arrays import Array, bits_of, finish
from gradlaw.spec.formats import Format
from gradlaw.spec.rounding import word_of
from gradlaw.spec.shapes import Shape
from gradlaw.spec.words import Words


class _Stream:
    """64 bits for the tensor as a whole, and then 64 for each element."""

    def __init__(self, seed: str, dtype: Format, size: int, operand: int) -> None:
        raw = np.frombuffer(hashlib.shake_128(seed.encode()).digest(8 * (size + 1)), "<u8")
        self.dtype, self.size, self.operand = dtype, size, operand
        self.whole, self.raw = int(raw[0]), raw[1:]

    def roll(self, sides: int) -> Array:
        return np.asarray(self.raw % np.uint64(sides), np.int64)

    def scaled(self, exponents: Array) -> Array:
        fractions = np.ldexp((self.raw >> np.uint64(8) & np.uint64(2**52 - 1)).astype("f8"), -52)
        return np.asarray(np.ldexp(1 + fractions, exponents))

    def moderate(self) -> Array:
        return self.scaled((self.roll(5) + 3) % 5 - 3)

    def signed(self, magnitudes: Array) -> Array:
        signs = np.where(self.raw >> np.uint64(63), -1.0, 1.0)
        return bits_of(finish(signs * magnitudes, self.dtype))

    def ordinary(self) -> Array:
        return self.signed(self.moderate())

    def integers(self) -> Array:
        return self.signed(1 + self.roll(4))

    def one_nan(self) -> Array:
        words, anywhere = self.integers(), (self.whole >> 16) % self.size
        words[(-1, anywhere, 0, anywhere)[(self.whole >> 8) % 4]] = self.dtype.nan
        return words

    def tiny(self) -> Array:
        if self.operand == 1 and self.whole % 2:
            return self.ordinary()
        depth = self.roll(min(self.dtype.precision, 6))
        return self.signed(self.scaled(self.dtype.min_exponent + 1 - depth))

    def huge(self) -> Array:
        top = self.dtype.max_exponent // (1 + self.whole % 2)
        return self.signed(self.scaled(top - self.roll(3)))

    def cancelling(self) -> Array:
        exponent = min(self.dtype.accumulator.precision + 1, self.dtype.max_exponent)
        return self.signed(np.where(self.roll(2), 2.0**exponent, self.moderate()))

    def undoing(self) -> Array:
        words, half = self.ordinary(), self.size // 2
        words[half : 2 * half] = words[:half] ^ (0 if self.operand else self.dtype.sign_bit)
        return words

    def edges(self) -> Array:
        f = self.dtype
        extremes = [f.overflow if f.has_infinity else f.largest, 0, f.largest, 1]
        words = [word_of(f, number) for number in (1, -1, 2, -2, 0.5, -0.5, 3, -3, 0.1)]
        words += [f.nan, *(word | sign for word in extremes for sign in (f.sign_bit, 0))]
        words += [f.one + 1, 1 << f.fraction_bits, f.nan | f.sign_bit | 1]
        positions = np.arange(self.size) // len(words) ** min(self.operand, 1)
        return np.asarray(np.array(words, np.uint64)[positions % len(words)])


RECIPES: dict[str, Callable[[_Stream], Array]] = {
    "ordinary": _Stream.ordinary,
    "edges": _Stream.edges,
    "positive": lambda stream: stream.ordinary() & stream.dtype.magnitude_mask,
    "integers": _Stream.integers,
    "one_nan": _Stream.one_nan,
    "tiny": _Stream.tiny,
    "huge": _Stream.huge,
    "cancelling": _Stream.cancelling,
    "undoing": _Stream.undoing,
    "across_the_range": lambda stream: stream.signed(stream.scaled(stream.roll(16) - 8)),
    "any_word": lambda stream: stream.raw,
}


@np.errstate(all="ignore")
def expanded(recipe: str, seed: str, operand: int, dtype: Format, shape: Shape) -> Words:
    words = RECIPES[recipe](_Stream(seed, dtype, prod(shape), operand))
    return Words(dtype, shape, words.astype(f"u{dtype.bits // 8}").tobytes())
