"""A tensor that is read in pieces, wherever it is stored."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from io import BytesIO
from math import prod
from typing import IO, Any

import numpy as np

from gradlaw.fast.arrays import FORMAT_OF, NUMPY_TYPES, Array
from gradlaw.spec.formats import Format
from gradlaw.spec.shapes import Shape

Opener = Callable[[], AbstractContextManager[IO[bytes]]]


@dataclass(frozen=True)
class Stored:
    kind: str
    """The name of the elements' type. It is a format's, if they are in one."""
    element: np.dtype[Any]
    """How an element is read, in the file's byte order. A format's are unsigned words."""
    shape: Shape
    open: Opener
    """Gives a stream that stands at the first element."""
    dtype: Format | None = None
    """None for integers and bools too, which have no ULPs and are compared by their bytes."""
    column_major: bool = False

    @property
    def size(self) -> int:
        return prod(self.shape)

    def loaded(self) -> Array:
        with self.open() as stream:
            flat = np.frombuffer(stream.read(self.size * self.element.itemsize), self.element)
        native = flat.astype(self.element.newbyteorder("="))
        elements = native.view(NUMPY_TYPES[self.dtype]) if self.dtype else native
        return np.array(
            elements.reshape(self.shape, order="F" if self.column_major else "C"), order="C"
        )

    def __str__(self) -> str:
        return f"{self.kind}{list(self.shape)}"


def described(element: np.dtype[Any]) -> tuple[str, np.dtype[Any], Format | None]:
    """The `kind`, `element` and `dtype` of a numpy type."""
    native = element if element.isnative else element.newbyteorder()
    if (dtype := FORMAT_OF.get(native)) and dtype.is_float:
        words = np.dtype(f"u{element.itemsize}")
        return dtype.name, words if element.isnative else words.newbyteorder(), dtype
    return native.name, element, None


def in_memory(array: Array) -> Stored:
    kind, element, dtype = described(array.dtype)
    data = array.view(element).tobytes()
    return Stored(kind, element, array.shape, lambda: BytesIO(data), dtype)


@contextmanager
def at_offset(opener: Opener, offset: int) -> Iterator[IO[bytes]]:
    with opener() as stream:
        stream.seek(offset)
        yield stream
