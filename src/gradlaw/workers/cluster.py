"""Workers on a Dask cluster. Dask runs a lost task again, and each task is heard from once."""

import contextlib
import logging
import os
import pickle
import platform
import queue
import secrets
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from gradlaw.backends.base import Greeting
from gradlaw.spec import limits
from gradlaw.spec.errors import BadRequest, brief, several
from gradlaw.workers.cluster_worker import release
from gradlaw.workers.tasks import Bench, Task, Wanted, Workers, always

T = TypeVar("T")

_TASKS_FOR_EACH_THREAD = 2
_POLL_SECONDS = 1.0
_LONGEST_CONNECTING = 10.0
_GRACE_SECONDS = 2.0
_RETRIES = 2
# The command line sets these for the processes that it starts.
_TUNING = ("OPENBLAS_NUM_THREADS", "MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_")


class Cluster(Workers):
    """`timeout` is also how long the scheduler may be silent, or be without workers."""

    def __init__(self, name: str, timeout: float, address: str) -> None:
        try:
            import distributed
        except ImportError:
            raise BadRequest(
                "--scheduler needs Dask; `pip install distributed` adds it, as does"
                ' `pip install ".[cluster]"` in a clone'
            ) from None
        # What Dask would log, gradlaw says once.
        logging.getLogger("distributed").setLevel(logging.CRITICAL)
        self._dask, self._patience = distributed, timeout
        self._scheduler = f"the Dask scheduler at {brief(address)}"
        self._session = {
            "name": f"gradlaw-{secrets.token_hex(8)}",
            "release": release(),
            "folder": os.getcwd(),
            "environment": {key: os.environ[key] for key in _TUNING if key in os.environ},
            "settings": pickle.dumps((name, timeout, limits.current())),
        }
        self._running: dict[Any, int] = {}
        self._finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._is_greeted = self._may_have_processes = False
        self._client = self._connected(address)
        try:
            with self._clear_errors():
                workers = self._count_threads()
                self._require_our_python()
                for worker in workers:
                    self._submit(0, _greet, workers=[worker], allow_other_workers=True)
                while self._running:
                    self._next_finished()
        except BaseException:
            self.close()
            raise

    def run_numbered(
        self, tasks: Sequence[Task[T]], wanted: Wanted = always
    ) -> Iterator[tuple[int, T]]:
        waiting = filter(wanted, range(len(tasks)))
        with self._clear_errors():
            while True:
                room = max(_TASKS_FOR_EACH_THREAD * self._threads - len(self._running), 0)
                for index in islice(waiting, room):
                    self._submit(index, tasks[index].run)
                if not self._running:
                    return
                index, items = self._next_finished()
                yield from ((index, item) for item in items)

    def close(self) -> None:
        # The cluster may be gone, and its processes end by themselves once they are idle.
        with contextlib.suppress(Exception):
            for future in self._running:
                future.release()
            if self._may_have_processes:
                seconds = min(self._patience, _LONGEST_CONNECTING)
                self._everywhere(seconds, _remote(), "end_session", self._session)
        with contextlib.suppress(Exception):
            self._client.close(timeout=_POLL_SECONDS)

    def _connected(self, address: str) -> Any:
        seconds = min(self._patience, _LONGEST_CONNECTING)
        if not address.strip():
            raise BadRequest("--scheduler needs an address, such as tcp://HOST:8786")
        client: Future[Any] = Future()

        def connect() -> None:
            try:
                client.set_result(self._dask.Client(address, timeout=seconds, set_as_default=False))
            except Exception as error:
                client.set_exception(error)

        # Dask's own timeout does not cover a peer that accepts, and then says nothing.
        threading.Thread(target=connect, daemon=True).start()
        try:
            return client.result(seconds + _GRACE_SECONDS)
        except OSError:
            cause = f"it did not answer within {seconds:g} s; is `dask scheduler` running there?"
        except Exception as error:
            cause = f"{error}; an address has the form tcp://HOST:8786"
        raise BadRequest(f"{self._scheduler} cannot be reached: {cause}")

    def _count_threads(self) -> list[str]:
        """Waits a while for a first worker, and gives the addresses of all."""
        deadline = time.monotonic() + self._patience
        while not (threads := self._client.nthreads(callback_timeout=self._patience)):
            if time.monotonic() > deadline:
                raise BadRequest(
                    f"{self._scheduler} has had no workers for {self._patience:g} s (--timeout);"
                    " `dask worker ADDRESS` starts one"
                )
            time.sleep(_POLL_SECONDS / 4)
        self._threads: int = sum(threads.values())
        self._counted_at = time.monotonic()
        return list(threads)

    def _everywhere(self, seconds: float, *call: Any) -> dict[str, Any]:
        return dict(self._client.run(*call, on_error="ignore", callback_timeout=seconds))

    def _require_our_python(self) -> None:
        """Code that is sent to another version of Python can crash it."""
        ours = f"{sys.version_info.major}.{sys.version_info.minor}"
        for worker, theirs in self._everywhere(self._patience, platform.python_version).items():
            if not theirs.startswith(f"{ours}."):
                raise BadRequest(
                    f"the Dask worker {worker} has Python {theirs}, but this is {ours}"
                )

    def _submit(self, index: int, run: Callable[[Bench], Iterator[Any]], **placing: Any) -> None:
        task = pickle.dumps(partial(_all_at_once, run))
        future = self._client.submit(
            _remote(), "perform", self._session, task, pure=False, retries=_RETRIES, **placing
        )
        self._running[future], self._may_have_processes = index, True
        future.add_done_callback(self._finished.put)

    def _next_finished(self) -> tuple[int, list[Any]]:
        future = self._in_time(partial(self._finished.get, timeout=_POLL_SECONDS))
        # If its worker has died since, this waits until another has done the task again.
        answer = self._in_time(partial(future.result, timeout=self._patience))
        index = self._running.pop(future)
        if isinstance(answer, str):
            raise BadRequest(f"the Dask worker {answer}; install the same gradlaw on every worker")
        if isinstance(message := pickle.loads(answer), BaseException):
            raise message
        greeting, self.is_ours, items = message
        if self._is_greeted and greeting != self.greeting:
            both = " and ".join(sorted(map(_described, (self.greeting, greeting))))
            raise BadRequest(f"the Dask workers do not all have the same backend: {both}")
        self.greeting, self._is_greeted = greeting, True
        return index, items

    def _in_time(self, wait: Callable[[], T]) -> T:
        """Waits for as long as the cluster has workers."""
        while True:
            if time.monotonic() - self._counted_at > _POLL_SECONDS:
                self._count_threads()
            with contextlib.suppress(queue.Empty, TimeoutError):
                return wait()

    @contextlib.contextmanager
    def _clear_errors(self) -> Iterator[None]:
        try:
            yield
        except (self._dask.KilledWorker, ChildProcessError):
            cause = "a task died each time it was tried; the Dask workers' logs may say why"
            raise BadRequest(cause) from None
        except (OSError, CancelledError, self._dask.client.ClosedClientError):
            raise BadRequest(f"{self._scheduler} no longer answers") from None


def _remote() -> Callable[..., Any]:
    """A nested function travels as code, and so can answer where gradlaw is not installed."""

    def gradlaw_task(function: str, *arguments: Any) -> Any:
        from distributed import get_worker

        try:
            from gradlaw.workers import cluster_worker
        except ImportError as error:
            answer = f"has no gradlaw, or an older one ({error})"
        else:
            answer = getattr(cluster_worker, function)(*arguments)
        return f"{get_worker().address} {answer}" if isinstance(answer, str) else answer

    return gradlaw_task


def _all_at_once(
    run: Callable[[Bench], Iterator[T]], bench: Bench
) -> Iterator[tuple[Greeting, bool, list[T]]]:
    """A task that is lost halfway has given nothing, so running it again counts nothing twice."""
    yield bench.backend.greeting, bench.backend.is_ours, list(run(bench))


def _greet(_: Bench) -> Iterator[None]:
    yield from ()


def _described(greeting: Greeting) -> str:
    name = " ".join(filter(None, [greeting.name, greeting.version, greeting.device]))
    ops, formats = several(len(greeting.ops), "op"), several(len(greeting.dtypes), "format")
    return f"{brief(name)} with {ops} in {formats}"
