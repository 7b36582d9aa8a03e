"""Compares a run with the trace of another, call by call."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from gradlaw.files.traces import Trace, TracedCall


@dataclass
class Comparison:
    """A call is matched by its op and its operands, so the two runs need not keep in step."""

    path: Path
    trace: Trace
    compared: int = 0
    changed: list[int] = field(default_factory=list)
    """The calls that gave other results for the same operands."""
    first_random: int | None = None
    """The first call that drew other numbers."""
    first_unmatched: int | None = None
    unmatched: int = 0
    _results: dict[tuple[str, str], list[str]] = field(default_factory=dict)
    _met: Counter[tuple[str, str]] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        for call in self.trace.calls:
            self._results.setdefault((call.op, call.operands), []).append(call.results)

    def compare(self, index: int, call: TracedCall, *, is_random: bool) -> None:
        key = call.op, call.operands
        if key not in self._results:
            self.first_unmatched = index if not self.unmatched else self.first_unmatched
            self.unmatched += 1
            return
        self.compared += 1
        self._met[key] += 1
        if call.results == self._results[key][: self._met[key]][-1]:
            return
        if not is_random:
            self.changed.append(index)
        elif self.first_random is None:
            self.first_random = index
