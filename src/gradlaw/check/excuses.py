"""What a check excused: the conventions that its cases needed, as notes and warnings."""

from collections.abc import Iterable
from typing import NamedTuple

from gradlaw.laws.search.results import Result
from gradlaw.laws.search.trial import Cost
from gradlaw.spec.conventions import ACCEPTANCES, COSTLY, PROGRAM
from gradlaw.spec.rounding import decimal
from gradlaw.spec.verdicts import Verdict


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


def _harm(cost: Cost | None) -> int:
    return (cost.dtype.ulps_apart(cost.expected, cost.actual) or 0) if cost else -1


def excuses(results: Iterable[Result]) -> list[Excuse]:
    """The warnings first, each with the worst example that was kept."""
    used: dict[str, list[tuple[str, Cost | None]]] = {}
    for result in results:
        reasons = result.tally.reasons.get(Verdict.ALLOWED, ())
        accepted = (x for x in reasons if x.partition(" = ")[0] in ACCEPTANCES.values())
        for label, cost in (result.tally.conventions | dict.fromkeys(accepted)).items():
            used.setdefault(label, []).append((result.op, cost))
    found = [
        Excuse(
            label,
            [op for op in dict(uses) if op != PROGRAM],
            max((cost for _, cost in uses), key=_harm),
        )
        for label, uses in sorted(used.items())
    ]
    return sorted(found, key=lambda excuse: not excuse.is_warning)
