"""What some inputs came to. Tallies add up to the same, however the inputs were split."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from gradlaw.spec.verdicts import Verdict

Cell = tuple[str, Verdict]
"""The name of a kind of difference, and a verdict."""


class Example(NamedTuple):
    number: int
    """That of its input."""
    expected: int
    actual: int
    ulps: int
    """0 if the difference is special."""


class Stretch(NamedTuple):
    """What some neighbouring inputs came to."""

    inputs: int = 0
    ulps: int = 0
    """The most."""
    special: int = 0
    violations: int = 0

    def joined(self, other: "Stretch") -> "Stretch":
        return Stretch(
            self.inputs + other.inputs,
            max(self.ulps, other.ulps),
            self.special + other.special,
            self.violations + other.violations,
        )


@dataclass(frozen=True)
class Tally:
    counts: Counter[Cell] = field(default_factory=Counter)
    firsts: dict[Cell, Example] = field(default_factory=dict)
    """The lowest input of each cell but the exact one."""
    worst: Example | None = None
    """The most ULPs, at the lowest input that has them."""
    close_calls: int = 0
    """Inputs that screening left to the slow oracle."""
    stretches: dict[int, Stretch] = field(default_factory=dict)
    """By their place in the sweep."""

    def __add__(self, other: "Tally") -> "Tally":
        firsts = dict(self.firsts)
        for cell, example in other.firsts.items():
            firsts[cell] = min(example, firsts.get(cell, example))
        candidates = filter(None, [self.worst, other.worst])
        worst = min(candidates, key=lambda x: (-x.ulps, x.number), default=None)
        stretches = dict(self.stretches)
        for at, stretch in other.stretches.items():
            stretches[at] = stretch.joined(stretches.get(at, Stretch()))
        close_calls = self.close_calls + other.close_calls
        return Tally(self.counts + other.counts, firsts, worst, close_calls, stretches)

    @property
    def swept(self) -> int:
        return self.counts.total()

    @property
    def verdicts(self) -> dict[Verdict, int]:
        return {verdict: n for verdict in Verdict if (n := self.count(verdict=verdict))}

    def count(self, kind: str | None = None, verdict: Verdict | None = None) -> int:
        return sum(self.counts[cell] for cell in self._cells(kind, verdict))

    def first(self, kind: str | None = None, verdict: Verdict | None = None) -> Example | None:
        return min(filter(None, map(self.firsts.get, self._cells(kind, verdict))), default=None)

    def example(self, kind: str) -> Example | None:
        """The first violation of this kind, or else the first input."""
        return self.first(kind, Verdict.VIOLATION) or self.first(kind)

    def _cells(self, kind: str | None, verdict: Verdict | None) -> list[Cell]:
        return [(k, v) for k, v in self.counts if kind in (None, k) and verdict in (None, v)]
