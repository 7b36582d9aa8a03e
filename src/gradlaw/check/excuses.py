"""What a check excused."""

from collections.abc import Iterable

from gradlaw.laws.search.results import Result
from gradlaw.laws.search.tally import Cost
from gradlaw.reports.excuses import Excuse, gathered
from gradlaw.spec.conventions import ACCEPTANCES
from gradlaw.spec.verdicts import Verdict


def excuses(results: Iterable[Result]) -> list[Excuse]:
    used: dict[str, list[tuple[str, Cost | None]]] = {}
    for result in results:
        reasons = result.tally.reasons.get(Verdict.ALLOWED, ())
        accepted = (x for x in reasons if x.partition(" = ")[0] in ACCEPTANCES.values())
        for label, cost in (result.tally.conventions | dict.fromkeys(accepted)).items():
            used.setdefault(label, []).append((result.op, cost))
    return gathered(used)
