"""Standard streams that remember a failure to write, so that it never cuts the work short."""

import os
from collections.abc import Callable
from typing import IO, Any

PIPE_CLOSED = 141
"""The exit status that a shell gives a program which SIGPIPE has ended."""


class Forgiving:
    def __init__(self, stream: IO[Any]) -> None:
        self._stream = stream
        self.failure: OSError | None = None

    def write(self, text: Any) -> int:
        self._attempt(lambda: self._stream.write(text))
        return len(text)

    def flush(self) -> None:
        self._attempt(self._stream.flush)

    def _attempt(self, action: Callable[[], object]) -> None:
        try:
            action()
        except OSError as error:
            self.failure = self.failure or error
            # Or what the stream still holds would fail again when Python ends.
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def is_lost(stream: object) -> bool:
    """A command whose only work is to print may stop then."""
    return isinstance(stream, Forgiving) and stream.failure is not None
