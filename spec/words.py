"""A tensor as plain data, with no kernels attached: what files hold and backends exchange."""

import sys
from array import array
from collections.abc import Iterable
from dataclasses import dataclass
from math import prod

from gradlaw.spec.errors import BadCase
from gradlaw.spec.formats import Format
from gradlaw.spec.rounding import Number, decimal, word_of
from gradlaw.spec.shapes import Shape

_TYPECODES = {8: "B", 16: "H", 32: "I", 64: "Q"}


@dataclass(frozen=True, repr=False)
class Words:
    """Row-major words, packed in the machine's byte order. Equality is equality of words."""

    dtype: Format
    shape: Shape
    buffer: bytes

    def __post_init__(self) -> None:
        if self.dtype.is_for_storage and self.dtype.sign_bit < 0x80:
            last = max(self.buffer, default=0)
            if last >= 2 * self.dtype.sign_bit:
                raise BadCase(
                    f"{self.dtype.hex(last)} is no word of {self.dtype}, which takes a byte's low"
                    " bits; packed elements must be unpacked first"
                )

    @staticmethod
    def pack(dtype: Format, shape: Shape, words: Iterable[int]) -> "Words":
        return Words(dtype, shape, array(_TYPECODES[dtype.bits], words).tobytes())

    @staticmethod
    def of_numbers(dtype: Format, shape: Shape, numbers: Iterable[Number]) -> "Words":
        return Words.pack(dtype, shape, (word_of(dtype, number) for number in numbers))

    @property
    def size(self) -> int:
        return prod(self.shape)

    def unpack(self) -> "array[int]":
        return array(_TYPECODES[self.dtype.bits], self.buffer)

    def integers(self) -> "array[int]":
        """The values, of a kind."""
        return array(_TYPECODES[self.dtype.bits].lower(), self.buffer)

    def big_endian(self) -> bytes:
        """The bytes in the order in which hex digits spell each word."""
        unpacked = self.unpack()
        if sys.byteorder == "little":
            unpacked.byteswap()
        return unpacked.tobytes()

    def __repr__(self) -> str:
        first = array(_TYPECODES[self.dtype.bits], self.buffer[: 8 * self.dtype.bits // 8])
        shown = [decimal(self.dtype, word) for word in first]
        if self.size > len(shown):
            shown.append("...")
        return f"{self.dtype}{list(self.shape)} [{', '.join(shown)}]"
