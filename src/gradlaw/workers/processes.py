"""Workers in processes on this machine. Each starts a backend of its own."""

import contextlib
import multiprocessing
import signal
import threading
import traceback
from collections.abc import Iterator, Sequence
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar

from gradlaw.backends.loader import load
from gradlaw.spec import limits
from gradlaw.spec.errors import BadRequest, GradlawError
from gradlaw.workers.hypothesis_home import keep_hypothesis_out_of_the_working_folder
from gradlaw.workers.tasks import Bench, Task, Wanted, Workers, always

T = TypeVar("T")


class WorkerProcesses(Workers):
    def __init__(self, name: str, timeout: float, count: int) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipes: list[Connection] = []
        self._processes = []
        try:
            for _ in range(count):
                ours, theirs = context.Pipe()
                process = context.Process(
                    target=work, args=(theirs, name, timeout, limits.current())
                )
                with _deaf_to_ctrl_c():
                    process.start()
                    self._processes.append(process)
                theirs.close()
                self._pipes.append(ours)
            for pipe in self._pipes:
                self.greeting, self.is_ours = _received(pipe)
        except BaseException:
            self.close()
            raise

    def run_numbered(
        self, tasks: Sequence[Task[T]], wanted: Wanted = always
    ) -> Iterator[tuple[int, T]]:
        waiting = list(range(len(tasks)))
        busy: dict[Connection, int] = {}

        def is_for(pipe: Connection, home: int | None) -> bool:
            return home is None or self._pipes[home % len(self._pipes)] is pipe

        def assign(pipe: Connection) -> None:
            while waiting and pipe not in busy:
                at = next((at for at, i in enumerate(waiting) if is_for(pipe, tasks[i].home)), -1)
                if wanted(index := waiting.pop(at)):
                    with contextlib.suppress(ConnectionError):  # the next read says that it died
                        pipe.send(tasks[index].run)
                    busy[pipe] = index

        for pipe in self._pipes:
            assign(pipe)
        while busy:
            ready = wait(list(busy))
            for pipe in [pipe for pipe in busy if pipe in ready]:
                if (item := _received(pipe)) is not None:
                    yield busy[pipe], item
                else:
                    del busy[pipe]
                    assign(pipe)

    def close(self) -> None:
        for process in self._processes:
            process.terminate()
        for process in self._processes:
            process.join(5)
            process.kill()
        for pipe in self._pipes:
            pipe.close()


@contextlib.contextmanager
def _deaf_to_ctrl_c() -> Iterator[None]:
    """A process started inside inherits this, so Ctrl-C during its imports prints no traceback."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


def _received(pipe: Connection) -> Any:
    try:
        message = pipe.recv()
    except (EOFError, OSError):
        raise BadRequest("a worker process died; if memory ran out, lower --jobs") from None
    if isinstance(message, BaseException):
        raise message
    return message


def _leave(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a second one must not cut the leaving short
    # Not SystemExit: Hypothesis would take that for a failure, and start the backend again.
    raise KeyboardInterrupt


def work(pipe: Connection, name: str, timeout: float, in_force: limits.Limits) -> None:
    """A worker process: sends the greeting, and then each task's items with None after them."""
    # The parent handles Ctrl-C, and then asks us to end. Leaving by an exception ends the backend.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, _leave)
    keep_hypothesis_out_of_the_working_folder()
    with (
        contextlib.suppress(EOFError, ConnectionError, KeyboardInterrupt),
        limits.limited(in_force),
    ):
        try:
            with load(name, timeout) as backend:
                bench = Bench(backend)
                pipe.send((backend.greeting, backend.is_ours))
                while True:
                    for item in pipe.recv()(bench):
                        pipe.send(item)
                    pipe.send(None)
        except GradlawError as error:
            pipe.send(error)
        except Exception:
            pipe.send(RuntimeError(f"a worker failed:\n{traceback.format_exc()}"))
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
