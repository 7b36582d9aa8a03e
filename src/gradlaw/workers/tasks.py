"""Tasks that run beside a backend, and the simplest of workers: this process."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, Self, TypeVar

from gradlaw.backends.base import Backend

T = TypeVar("T")

Progress = Callable[[str, int, int], None]
"""Told the stage, how much of it is done, and of how much."""
Wanted = Callable[[int], bool]
"""Asked, just before the task of this index would start, whether it still should."""


@dataclass
class Bench:
    """What a worker gives a task. It remembers nothing, so any worker gives the same result."""

    backend: Backend


class Task(NamedTuple, Generic[T]):
    run: Callable[[Bench], Iterator[T]]
    home: int | None = 0
    """Tasks with one home prefer one worker, so that a compiling backend compiles a shape once.
    Those with none start in their order."""


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def always(_: int) -> bool:
    return True


class Workers:
    """This process alone."""

    def __init__(self, backend: Backend) -> None:
        self.bench = Bench(backend)
        self.greeting, self.is_ours = backend.greeting, backend.is_ours

    def run(self, tasks: Sequence[Task[T]]) -> Iterator[T]:
        return (item for _, item in self.run_numbered(tasks))

    def run_numbered(
        self, tasks: Sequence[Task[T]], wanted: Wanted = always
    ) -> Iterator[tuple[int, T]]:
        """Each item as it comes, with the index of its task."""
        for index in filter(wanted, range(len(tasks))):
            for item in tasks[index].run(self.bench):
                yield index, item

    def close(self) -> None:
        self.bench.backend.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: object) -> None:
        self.close()
