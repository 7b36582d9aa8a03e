"""A child process that is spoken to line by line, and that can hang, flood or die at any time."""

import contextlib
import math
import os
import queue
import re
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from typing import IO

from gradlaw.backends.base import BackendFailure

_STDERR_KEPT = 4096
_STDERR_LINES = 12
_MARK = b"\0%d\1"
_MARK_OR_ITS_END = re.compile(rb"(?:\x00|^)\d*\x01")
_PARTING_SECONDS = 1.0
_WAKING_SECONDS = 0.1


class Child:
    """Threads do all the reading and writing, so no full or silent pipe can block the caller."""

    def __init__(
        self,
        command: Sequence[str],
        environment: Mapping[str, str] | None,
        descriptors: Sequence[int],
        advice_on_a_hang: str,
    ) -> None:
        # This process can write to the child's standard error too, to mark where a case starts.
        read_end, write_end = os.pipe()
        with contextlib.ExitStack() as on_failure:
            stderr = on_failure.enter_context(open(read_end, "rb", 0))
            self._marks = on_failure.enter_context(open(write_end, "wb", 0))
            # In a session of its own, so that whatever it starts can be ended with it.
            self._process = subprocess.Popen(
                command,
                0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=write_end,
                env=environment,
                pass_fds=descriptors,
                start_new_session=True,
            )
            on_failure.pop_all()
        self._advice_on_a_hang = advice_on_a_hang
        self.longest_line = 2**20
        self._stderr, self._drained, self._marked = b"", threading.Condition(), 0
        self._ended = False
        self._outgoing: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._incoming: queue.SimpleQueue[bytes | str] = queue.SimpleQueue()
        """Lines, and at last a string that says why no more will come."""
        pumps = (self._drain_stderr, self._read_lines, self._write_lines)
        streams = (stderr, self._process.stdout, self._process.stdin)
        self._threads = [
            threading.Thread(target=pump, args=(stream,), daemon=True)
            for pump, stream in zip(pumps, streams, strict=True)
        ]
        for thread in self._threads:
            thread.start()

    def send(self, line: bytes) -> None:
        self._mark()
        self._outgoing.put(line + b"\n")

    def _mark(self) -> bytes:
        self._marked += 1
        self._marks.write(mark := _MARK % self._marked)
        return mark

    def stderr_since_sent(self) -> str:
        """The end of it. A pipe keeps its order, so all is here once a mark made now has come."""
        start, end = _MARK % self._marked, self._mark()
        with self._drained:
            self._drained.wait_for(lambda: end in self._stderr, _PARTING_SECONDS)
            return _last_lines(self._stderr.partition(end)[0].rpartition(start)[2])

    def receive(self, timeout: float | None) -> bytes:
        line = self._next_within(math.inf if timeout is None else timeout)
        if line is None:
            cause = f"it hung: no line within {timeout:g} s (--timeout); {self._advice_on_a_hang}"
            raise self.failure(cause, hung=True)
        if isinstance(line, str):
            raise self.failure(self._how_it_ended() or line)
        return line

    def _next_within(self, seconds: float) -> bytes | str | None:
        # In short waits: a signal that reaches another thread does not wake this one.
        deadline = time.monotonic() + seconds
        while True:
            try:
                return self._incoming.get(timeout=min(seconds, _WAKING_SECONDS))
            except queue.Empty:
                if time.monotonic() >= deadline:
                    return None

    def has_spoken(self) -> bool:
        """Whether a line, or the end of the output, is waiting."""
        return not self._incoming.empty()

    def failure(self, cause: str, *, hung: bool = False) -> BackendFailure:
        """Ends the process. What it said of an earlier case is no part of what went wrong."""
        self.end(patience=0)
        said = self._stderr.rpartition(_MARK % self._marked)[2]
        return BackendFailure(cause, _last_lines(said), hung=hung)

    def end(self, patience: float = _PARTING_SECONDS) -> None:
        if self._ended:
            return
        self._outgoing.put(None)
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(patience)
        finally:
            with contextlib.suppress(OSError):
                if sys.platform == "win32":
                    self._process.kill()
                else:
                    os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            self._marks.close()
            self._ended = True
        self._threads[0].join(_PARTING_SECONDS)

    def _how_it_ended(self) -> str | None:
        try:
            status = self._process.wait(_PARTING_SECONDS / 4)
        except subprocess.TimeoutExpired:
            return None
        if status >= 0:
            return f"it {'crashed' if status else 'ended'}, with exit status {status}"
        names = {known.value: known.name for known in signal.Signals}
        return f"it crashed, with signal {names.get(-status, -status)}"

    def _write_lines(self, stream: IO[bytes]) -> None:
        try:
            with stream:
                while (line := self._outgoing.get()) is not None:
                    rest = memoryview(line)
                    while rest:
                        rest = rest[stream.write(rest) :]
        except OSError:
            self._incoming.put("it closed its standard input")

    def _read_lines(self, stream: IO[bytes]) -> None:
        with stream:
            self._incoming.put(self._queue_lines(stream))
            while stream.read(2**16):  # so that the process is not killed for our having left
                pass

    def _queue_lines(self, stream: IO[bytes]) -> str:
        pending = bytearray()
        while chunk := stream.read(2**16):
            *ends, start = chunk.split(b"\n")
            for end in ends:
                if line := bytes(pending + end).strip():
                    self._incoming.put(line)
                pending.clear()
                if self._incoming.qsize() > 16:
                    return "it floods its standard output"
            pending += start
            if len(pending) > self.longest_line:
                return f"it printed more than {self.longest_line:,} bytes with no end of line"
        return "it closed its standard output"

    def _drain_stderr(self, stream: IO[bytes]) -> None:
        with stream:
            while chunk := stream.read(2**16):
                with self._drained:
                    self._stderr = (self._stderr + chunk)[-_STDERR_KEPT:]
                    self._drained.notify()


def _last_lines(stderr: bytes) -> str:
    text = _MARK_OR_ITS_END.sub(b"", stderr).decode(errors="replace")
    return "\n".join(text.strip().splitlines()[-_STDERR_LINES:])
