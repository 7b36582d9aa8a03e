"""Where choices come from: Hypothesis, or a fixed stream that no library's version can shift."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cache
from typing import TypeVar

import numpy as np
from hypothesis import strategies

T = TypeVar("T")

# A larger block would use up Hypothesis's buffer, so only its seed is drawn.
_LARGEST_DRAWN_BLOCK = 256
_SEED_BYTES = 16
_LONGEST_HASHED = 2**14


class Source(ABC):
    @abstractmethod
    def integer(self, low: int, high: int) -> int:
        """From `low` to `high`, both included. It shrinks toward `low`."""

    @abstractmethod
    def block(self, size: int) -> bytes:
        """Raw bytes. They shrink toward zeros."""

    def choice(self, options: Sequence[T]) -> T:
        return options[self.integer(0, len(options) - 1)]

    def one_in(self, odds: int) -> bool:
        return self.integer(1, odds) == odds

    def shuffled(self, items: Sequence[T]) -> tuple[T, ...]:
        rest = list(items)
        return tuple(rest.pop(self.integer(0, len(rest) - 1)) for _ in items)


def stream(key: object, size: int) -> bytes:
    if size < _LONGEST_HASHED:
        return hashlib.shake_128(repr(key).encode()).digest(size)
    # numpy promises that a bit generator's raw stream never changes.
    raw = np.random.PCG64(int.from_bytes(stream(key, 16))).random_raw(size // 8 + 1)
    return raw.astype("<u8", copy=False).view(np.uint8)[:size].tobytes()


class FixedSource(Source):
    """The same choices for the same key, on every machine."""

    def __init__(self, *key: object) -> None:
        self._key, self._draws = key, 0

    def block(self, size: int) -> bytes:
        self._draws += 1
        return stream((self._key, self._draws), size)

    def integer(self, low: int, high: int) -> int:
        return low + int.from_bytes(self.block(8)) % (high - low + 1)


_integers = cache(strategies.integers)


@cache
def _blocks(size: int) -> strategies.SearchStrategy[bytes]:
    return strategies.binary(min_size=size, max_size=size)


class HypothesisSource(Source):
    """Keep integers below 100: Hypothesis mixes larger ones in from whatever modules are loaded."""

    def __init__(self, draw: strategies.DrawFn) -> None:
        self._draw = draw

    def integer(self, low: int, high: int) -> int:
        return low if low == high else self._draw(_integers(low, high))

    def block(self, size: int) -> bytes:
        if size <= _LARGEST_DRAWN_BLOCK:
            return self._draw(_blocks(size))
        return stream(self._draw(_blocks(_SEED_BYTES)), size)
