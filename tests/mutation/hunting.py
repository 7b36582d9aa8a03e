"""Tries the killers on each mutant, the likeliest first, until one fails."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, zip_longest
from typing import NamedTuple

from mutation.control import Control
from mutation.forking import Clock, Died, HarnessError, Task, in_forks
from mutation.killers import Killers, Raised
from mutation.mutants import Mutant

_IMPORT = "import"
_IMPORT_SECONDS = 10
_SPARE_SECONDS, _SLOWDOWN = 2, 10
_STARTING_SECONDS = 0.01


class Fate(NamedTuple):
    how: str
    """`refuted`, `raised`, `crashed` or `timed out` for a kill, and else `survived`."""
    killer: str = ""
    tries: int = 1
    """How many killers it took. One that kills where many have failed is worth trying early."""

    @property
    def is_kill(self) -> bool:
        return self.how != "survived"


class Hunt:
    def __init__(self, killers: Killers, control: Control, earlier: Mapping[str, Fate]) -> None:
        self.killers, self.control, self.earlier = killers, control, earlier
        self.jobs = set(killers.jobs())
        self.statements: dict[tuple[str, int | str], int] = defaultdict(int)
        for index, (file, scope, line) in enumerate(control.statements):
            for place in {line, scope, scope.partition(".")[0], "module"}:
                self.statements[file, place] |= 1 << index
        self.kills: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        self._orders: dict[int, dict[str, None]] = {}
        for name, fate in earlier.items():
            self._credit(name, fate)
        killers.snapshot.index_functions()

    def _credit(self, mutant: str, fate: Fate) -> None:
        file, scope, _ = mutant.split(": ", 2)
        for place in {scope, "module"}:
            self.kills[file, place][fate.killer] += fate.tries

    def _runs_on_import(self, mutant: Mutant, place: int | str) -> bool:
        on_import = self.statements[mutant.file, place] & self.control.on_import
        return bool(on_import) or not mutant.in_function

    def _reaching(self, statements: int) -> dict[str, None]:
        """The laws and ops take turns, so that a short hunt sees many of each."""
        if statements not in self._orders:
            seconds, cost, turns = self.control.seconds, {}, Counter()
            names = [name for name, bits in self.control.reach.items() if bits & statements]
            for name in sorted(names, key=seconds.__getitem__):
                _, law, op = name.split()[:3]
                turns.update((law, op))
                cost[name] = (seconds[name] + _STARTING_SECONDS) * turns[law] ** 2 * turns[op]
            self._orders[statements] = dict.fromkeys(sorted(cost, key=cost.__getitem__))
        return self._orders[statements]

    def _candidates(self, mutant: Mutant) -> list[str]:
        """The killers that reach the mutant. What runs on import can matter to any of them."""
        place = mutant.line if mutant.in_function else mutant.scope
        names = self._reaching(
            self.statements[mutant.file, place] or self.statements[mutant.file, "module"]
        )
        if self._runs_on_import(mutant, mutant.line):
            names = names | self._reaching(-1)
        here, in_file = (self.kills[mutant.file, place] for place in (mutant.scope, "module"))

        def promise(name: str) -> float:
            return (10 * here[name] + in_file[name]) / (
                self.control.seconds[name] + _STARTING_SECONDS
            )

        last = self.earlier.get(mutant.name, Fate("survived")).killer
        proven = sorted((name for name in in_file if name in names), key=promise, reverse=True)
        in_turn = dict.fromkeys([last, *chain.from_iterable(zip_longest(proven, names))])
        return [name for name in in_turn if name in names]

    def _try(self, mutant: Mutant, names: Sequence[str], allowance: float, clock: Clock) -> Fate:
        snapshot, killers, planned, tries = self.killers.snapshot, self.killers, None, 1
        module = snapshot.compile(mutant.file, mutant.source)
        clock.start(_IMPORT, _IMPORT_SECONDS)
        try:
            if self._runs_on_import(mutant, mutant.scope) or not snapshot.swap(
                module, mutant.scope
            ):
                snapshot.forget({mutant.file: module})
                killers.unload()
                # A mutant can change which laws a check runs, and on what.
                planned = set(killers.jobs())
                names = [*(f"quick {job}" for job in sorted(planned - self.jobs)), *names]
            started = time.process_time()
            for tries, name in enumerate(names, 1):
                kind, _, job = name.partition(" ")
                if planned is not None and kind != "examples" and job not in planned:
                    continue
                clock.start(name, _SPARE_SECONDS + _SLOWDOWN * self.control.seconds.get(name, 1))
                if not killers.passes(name):
                    return Fate("refuted", name, tries)
                if time.process_time() - started > allowance:
                    break
        except (Exception, Raised):
            return Fate("raised", clock.phase, tries)
        return Fate("survived")

    def _task(self, mutant: Mutant, allowance: float) -> Task:
        return partial(self._try, mutant, self._candidates(mutant), allowance)

    def require_no_false_kills(self, mutants: Sequence[Mutant], jobs: int) -> None:
        """Sends a change of nothing down each file's two ways of being loaded."""
        samples = {(mutant.file, mutant.in_function): mutant for mutant in mutants}.values()
        unchanged = (replace(x, replacement=x.original[x.span]) for x in samples)
        for mutant, fate in in_forks(((x, self._task(x, 0)) for x in unchanged), jobs):
            if fate != Fate("survived"):
                raise HarnessError(f"{mutant.file} is killed with no change to it: {fate}")

    def run(
        self, mutants: Sequence[Mutant], allowance: Callable[[Mutant], float], jobs: int
    ) -> Iterator[tuple[Mutant, Fate]]:
        tasks = ((mutant, self._task(mutant, allowance(mutant))) for mutant in mutants)
        for mutant, fate in in_forks(tasks, jobs):
            if isinstance(fate, Died):
                if not fate.phase:
                    raise HarnessError(f"the mutant could not be made: {mutant.name}")
                fate = Fate("timed out" if fate.timed_out else "crashed", fate.phase)
            self._credit(mutant.name, fate)
            yield mutant, fate
