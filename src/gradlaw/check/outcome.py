"""What a check is asked, and what comes of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from gradlaw.backends.base import Greeting
from gradlaw.check import coverage
from gradlaw.check.excuses import excuses
from gradlaw.check.plan import Selection
from gradlaw.laws.search.budgets import Budget
from gradlaw.laws.search.pace import TOO_SLOW
from gradlaw.laws.search.probe import Findings
from gradlaw.laws.search.results import Result
from gradlaw.spec.profile import SPEC, Profile
from gradlaw.spec.symptoms import Acceptance, Known, Pattern
from gradlaw.workers.turns import GAVE_UP


@dataclass(frozen=True)
class Request:
    selection: Selection
    budget: Budget
    seed: int = 0
    profile: Profile | None = None
    """None for the default: exact for our own implementations, and probed for any other."""
    fail_fast: bool = False
    strict: bool = False
    """Whether a warning fails the check."""
    known: Known = field(default_factory=Known)
    to_accept: Mapping[Pattern, str] = field(default_factory=dict)
    """The failures under these are measured first, and are then known as they were found."""


@dataclass
class Outcome:
    request: Request
    greeting: Greeting
    profile: Profile = SPEC
    findings: Findings | None = None
    results: list[Result] = field(default_factory=list)
    planned: int = 0
    seconds: float = 0
    interrupted: bool = False

    @property
    def failed(self) -> list[Result]:
        return [result for result in self.results if result.failures]

    @property
    def known(self) -> dict[Acceptance, list[Result]]:
        """Each acceptance, with the results in which its failure was met."""
        met: dict[Acceptance, list[Result]] = {x: [] for x in self.request.known.reasons}
        for result in self.results:
            for acceptance in result.tally.known:
                met[acceptance].append(result)
        return met

    @property
    def judged_anything(self) -> bool:
        return coverage.judged_anything(self.results)

    @property
    def is_complete(self) -> bool:
        return len(self.results) == self.planned

    @property
    def shortfall(self) -> str:
        """Why what was judged is too little for a pass, if it is."""
        if given_up := dict.fromkeys(x.op for x in self.results if x.was_given_up):
            return f"in {', '.join(given_up)}, {GAVE_UP}"
        if not self.judged_anything:
            reasons = sorted({reason for result in self.results for reason in result.reasons})
            return f"no law could be checked: {'; '.join(reasons[:3])}"
        named = coverage.asked_in_vain(self.request.selection, self.results, self.greeting)
        if named and self.is_complete:
            return f"asked for, and not judged: {', '.join(named)}"
        return TOO_SLOW * coverage.was_too_slow(self.results)

    @property
    def fails_strictly(self) -> bool:
        return self.request.strict and any(x.is_warning for x in excuses(self.results))

    @property
    def unprobed(self) -> frozenset[str]:
        return frozenset(self.findings.unanswered if self.findings else ())

    @property
    def passed(self) -> bool:
        is_stopped = self.interrupted or self.unprobed
        return not (self.failed or is_stopped or self.shortfall or self.fails_strictly)
