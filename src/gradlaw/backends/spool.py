"""Large tensors between gradlaw and its own child: through a shared file, beside the pipe."""

import os
import tempfile
import weakref
from collections.abc import Mapping
from typing import IO, Any

from gradlaw.backends.wire import Packed
from gradlaw.files.fields import typed
from gradlaw.files.tensors import read_signature
from gradlaw.spec.errors import BadCase, several
from gradlaw.spec.program import Program
from gradlaw.spec.words import Words

_SMALLEST_SPOOLED = 2**12


def new_spool() -> IO[bytes] | None:
    """A file with no name, in memory where that can be had. None if a child could not share it."""
    try:
        if hasattr(os, "memfd_create"):
            return open(os.memfd_create("gradlaw"), "r+b", 0)
        return tempfile.TemporaryFile(buffering=0) if os.name == "posix" else None
    except OSError:
        return None


class Spooled(Packed):
    """The two sides take turns, so each message writes its tensors over those of the last."""

    def __init__(self, spool: IO[bytes]) -> None:
        self._spool, self._end = spool, 0
        self.descriptors = (spool.fileno(),)
        weakref.finalize(self, spool.close)

    def case(self, program: Program) -> dict[str, Any]:
        self._end = 0
        return super().case(program)

    def outputs(self, values: Mapping[str, Words]) -> dict[str, Any]:
        self._end = 0
        return super().outputs(values)

    def write(self, words: Words) -> dict[str, Any]:
        start, size = self._end, len(words.buffer)
        if size < _SMALLEST_SPOOLED or not self._stored(words.buffer):
            return super().write(words)
        self._end += size
        return {"dtype": words.dtype.name, "shape": list(words.shape), "spooled": start}

    def _stored(self, buffer: bytes) -> bool:
        """False if the file is full, or the tensor is more than one write takes."""
        try:
            return os.pwrite(self._spool.fileno(), buffer, self._end) == len(buffer)
        except OSError:
            return False

    def read(self, document: object) -> tuple[Words, frozenset[int]]:
        fields = typed(document, dict)
        if type(start := fields.get("spooled")) is not int:
            return super().read(fields)
        dtype, shape = read_signature(fields)
        size = Words(dtype, shape, b"").size * dtype.bits // 8
        if len(buffer := os.pread(self._spool.fileno(), size, start)) != size:
            raise BadCase(f"{several(len(buffer), 'byte')} cannot fill shape {list(shape)}")
        return Words(dtype, shape, buffer), frozenset()
