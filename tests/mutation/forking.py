"""Runs tasks in forks of this process, which has imported the heavy libraries once."""

import mmap
import multiprocessing
import os
import resource
import signal
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.connection import Connection, wait
from typing import Any, NamedTuple

_MOST_BYTES = 4 * 2**30
_PHASE_BYTES = 256


class HarnessError(Exception):
    """Something is wrong with the run itself, so that its figures would mean nothing."""


class Clock:
    """Bounds each phase of a task by processor time, which a busy machine does not inflate."""

    def __init__(self) -> None:
        self._shared = mmap.mmap(-1, _PHASE_BYTES)

    def start(self, phase: str, seconds: float) -> None:
        self._shared[:] = phase.encode()[:_PHASE_BYTES].ljust(_PHASE_BYTES)
        signal.setitimer(signal.ITIMER_PROF, seconds)

    @property
    def phase(self) -> str:
        return self._shared[:].decode(errors="replace").strip(" \0")


class Died(NamedTuple):
    """What a task comes to if its process ends with no answer."""

    phase: str
    exit_code: int

    @property
    def timed_out(self) -> bool:
        return self.exit_code == -signal.SIGPROF


Task = Callable[[Clock], Any]


def _serve(task: Task, clock: Clock, answer: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends its forks
    resource.setrlimit(resource.RLIMIT_DATA, (_MOST_BYTES, _MOST_BYTES))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    answer.send(task(clock))


def in_forks(tasks: Iterable[tuple[Any, Task]], jobs: int) -> Iterator[tuple[Any, Any]]:
    """Each task's key and result. A task is taken from `tasks` only when it can start."""
    context, waiting, running = multiprocessing.get_context("fork"), iter(tasks), {}
    try:
        while True:
            while len(running) < jobs and (taken := next(waiting, None)):
                clock, (reader, writer) = Clock(), context.Pipe(duplex=False)
                process = context.Process(target=_serve, args=(taken[1], clock, writer))
                process.start()
                writer.close()
                running[reader] = taken[0], process, clock
            if not running:
                return
            reader = wait(running)[0]
            key, process, clock = running[reader]
            try:
                result = reader.recv()
            except EOFError:
                process.join()
                result = Died(clock.phase, process.exitcode)
            process.kill()
            process.join()
            del running[reader]
            reader.close()
            yield key, result
    finally:
        for _, process, _ in running.values():
            process.kill()
            process.join()
