"""The conventions that a run's cases needed, as notes and warnings."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from gradlaw.laws.search.tally import Cost
from gradlaw.reports.lines import wrapped
from gradlaw.spec.conventions import COSTLY, PROGRAM
from gradlaw.spec.rounding import decimal


class Excuse(NamedTuple):
    label: str
    """As `name = value`."""
    ops: list[str]
    cost: Cost | None

    @property
    def is_warning(self) -> bool:
        return self.label.partition(" = ")[0] in COSTLY

    @property
    def example(self) -> str:
        if not self.cost:
            return ""
        where, dtype, expected, actual = self.cost
        return f"{where} gives {decimal(dtype, actual)} for {decimal(dtype, expected)}"

    def to_json(self) -> dict[str, Any]:
        return {"convention": self.label, "ops": self.ops, "example": self.example}


def _harm(cost: Cost | None) -> int:
    return (cost.dtype.ulps_apart(cost.expected, cost.actual) or 0) if cost else -1


def gathered(used: Mapping[str, Sequence[tuple[str, Cost | None]]]) -> list[Excuse]:
    """From the ops that needed each. The warnings come first, each with its worst example."""
    found = [
        Excuse(
            label,
            [op for op in dict(uses) if op != PROGRAM],
            max((cost for _, cost in uses), key=_harm),
        )
        for label, uses in sorted(used.items())
    ]
    return sorted(found, key=lambda excuse: not excuse.is_warning)


def excuse_lines(excused: Sequence[Excuse]) -> list[list[str]]:
    warnings = []
    for excuse in (x for x in excused if x.is_warning):
        warnings += wrapped(f"  {excuse.label:<32} ", ", ".join(excuse.ops) or "random programs")
        warnings += wrapped(" " * 35, excuse.example)
    notes = "; ".join(excuse.label for excuse in excused if not excuse.is_warning)
    return [
        ["Warnings, for conventions that cost accuracy:", *warnings] if warnings else [],
        wrapped("Notes: ", notes),
    ]
