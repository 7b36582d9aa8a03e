"""Keeps cases that have been read, so that a bad one is found first and memory holds only one."""

import pickle
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from tempfile import SpooledTemporaryFile
from typing import IO

from gradlaw.files.cases import Located
from gradlaw.spec.errors import BadRequest

_KEPT_IN_MEMORY = 2**23


class CaseSpool:
    def __init__(self, file: IO[bytes], count: int) -> None:
        self._file, self._count = file, count

    def __iter__(self) -> Iterator[Located]:
        self._file.seek(0)
        for _ in range(self._count):
            yield pickle.load(self._file)  # our own, from a file that has no name


@contextmanager
def spooled(cases: Iterable[Located]) -> Iterator[CaseSpool]:
    with SpooledTemporaryFile(_KEPT_IN_MEMORY) as file:
        count = 0
        try:
            for located in cases:
                pickle.dump(located, file)
                count += 1
            file.flush()
        except OSError as error:
            raise BadRequest(f"no temporary file can hold the cases: {error.strerror}") from None
        yield CaseSpool(file, count)
