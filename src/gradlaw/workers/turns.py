"""Tasks that depend on which ops hung or crashed before them, run in parallel all the same.

The results are those of one worker that takes the tasks in order. Workers run ahead on the guess
that nothing new goes wrong. When something does, the later tasks that it bears on are run again.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Generic, NamedTuple, TypeVar

from gradlaw.workers.tasks import Bench, Task, Workers

T = TypeVar("T")

MOST_HANGS = 3
"""In one op. Once as many ops have been given up, all are."""
GAVE_UP = "the remaining cases were not sent, because the backend hung three times"


@dataclass(frozen=True)
class Trouble:
    """What has gone wrong so far."""

    hangs: tuple[str, ...] = ()
    """The op of each."""
    crashed: frozenset[str] = frozenset()
    ends_the_run: bool = False

    @property
    def given_up(self) -> frozenset[str]:
        return frozenset(op for op in self.hangs if self.hangs.count(op) >= MOST_HANGS)

    def hangs_left(self, op: str) -> int:
        return MOST_HANGS - self.hangs.count(op)

    def after_hangs(self, op: str, count: int) -> "Trouble":
        return replace(self, hangs=(*self.hangs, *[op] * count))

    def rules_out(self, *ops: str) -> bool:
        return not self.given_up.isdisjoint(ops) or len(self.given_up) >= MOST_HANGS

    def bearing_on(self, op: str) -> "Trouble":
        hangs = tuple(x for x in self.hangs if x == op or x in self.given_up)
        return replace(self, hangs=hangs, crashed=self.crashed & {op})


NO_TROUBLE = Trouble()


class Turn(NamedTuple, Generic[T]):
    run: Callable[[Trouble, Bench], Iterator[tuple[T, Trouble]]]
    """Yields one item or more, each with the trouble as it then stands."""
    op: str
    """The only op whose crashes and first hangs it heeds."""
    home: int


class Turns(Generic[T]):
    def __init__(
        self,
        turns: Sequence[Turn[T]],
        trouble: Trouble = NO_TROUBLE,
        told: Callable[[T], None] = lambda item: None,
    ) -> None:
        """`told` gets each item as it comes, also one that is later dropped."""
        self.trouble, self._told = trouble, told
        self._turns = turns
        self._items: dict[int, list[T]] = {}

    @property
    def items(self) -> list[T]:
        """What has come so far, in the order of the turns."""
        return [item for index in sorted(self._items) for item in self._items[index]]

    def take(self, workers: Workers, counted: Callable[[int], None]) -> None:
        """`counted` is told how many items there are, whenever one comes."""
        while not self.trouble.ends_the_run and (met := self._until_trouble(workers, counted)):
            first = min(met)
            before, self.trouble = self.trouble, met[first]
            for index, turn in enumerate(self._turns[first + 1 :], first + 1):
                if index in met or before.bearing_on(turn.op) != self.trouble.bearing_on(turn.op):
                    self._items.pop(index, None)

    def _until_trouble(
        self, workers: Workers, counted: Callable[[int], None]
    ) -> dict[int, Trouble]:
        """Finishes every turn up to the first that meets new trouble. Gives all that met some."""
        left = [index for index in range(len(self._turns)) if index not in self._items]
        tasks = [Task(partial(self._turns[i].run, self.trouble), self._turns[i].home) for i in left]
        met: dict[int, Trouble] = {}
        count = len(self.items)

        def wanted(at: int) -> bool:
            return not met or left[at] < min(met)

        for at, (item, trouble) in workers.run_numbered(tasks, wanted):
            self._items.setdefault(left[at], []).append(item)
            self._told(item)
            if trouble != self.trouble:
                met[left[at]] = trouble
            counted(count := count + 1)
        return met
