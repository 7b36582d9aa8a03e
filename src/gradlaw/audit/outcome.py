"""What is asked of an audit, and what it has found so far."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from gradlaw.audit.calls import Site
from gradlaw.audit.failures import Shown
from gradlaw.audit.traces import Comparison
from gradlaw.laws.search.tally import Cost
from gradlaw.spec.formats import Format
from gradlaw.spec.profile import Profile
from gradlaw.spec.shapes import Shape
from gradlaw.spec.verdicts import Fault, Verdict

NO_VALUES = "it has no values to judge"
INTERRUPTION = "it was interrupted"


@dataclass(frozen=True)
class Request:
    budget: str = "standard"
    profile: Profile | None = None
    modules: Sequence[str] = ()
    """Names or patterns, each with all that lies inside it. With none, every call is wanted."""
    steps: Collection[range] = ()
    fail_fast: bool = False
    invariance: bool = False
    save: Path | None = None
    against: Path | None = None

    def wants(self, site: Site) -> bool:
        if self.steps and not any(site.step in steps for steps in self.steps):
            return False
        name = site.module or site.parameter
        patterns = (each for x in self.modules for each in (x, f"{x}.*"))
        return not self.modules or any(fnmatchcase(name, pattern) for pattern in patterns)


class Record(NamedTuple):
    """Of one call."""

    op: str
    site: Site
    dtype: Format | None
    verdict: Verdict
    reason: str = ""
    error: float = 0
    """In units of roundoff."""
    finding: int | None = None


@dataclass
class Accusation:
    """One op's fault, in the first call that shows it."""

    call: int
    site: Site
    backend: str
    operands: str
    fault: Fault
    result: str = ""
    shape: Shape = ()
    shown: Shown | None = None
    is_from_a_replay: bool = False
    law: str = ""
    """Of invariance, if that is what was broken."""
    others: list[int] = field(default_factory=list)
    """The later calls with a fault of the same sort."""


@dataclass
class Outcome:
    request: Request
    subject: str = ""
    records: list[Record] = field(default_factory=list)
    accusations: list[Accusation] = field(default_factory=list)
    left_out: int = 0
    conventions: dict[str, list[tuple[str, Cost | None]]] = field(default_factory=dict)
    """The ops that needed each."""
    first_special: dict[str, dict[str, int]] = field(default_factory=dict)
    """For an infinity and for a NaN, each op's first call that made one, in order."""
    invariance: Counter[str] = field(default_factory=Counter)
    """On how many calls each law was tried."""
    comparison: Comparison | None = None
    notes: list[str] = field(default_factory=list)
    details: dict[str, object] = field(default_factory=dict)
    ending: str = ""
    """Why the run ended early, if it did."""
    seconds: float = 0

    @property
    def failed(self) -> bool:
        return bool(self.accusations or (self.comparison and self.comparison.changed))

    @property
    def shortfall(self) -> str:
        """Why a run that found nothing has not passed."""
        if self.ending:
            return self.ending
        if not any(x.verdict.passes and x.reason != NO_VALUES for x in self.records):
            is_narrowed = self.left_out and not self.records
            return (
                "no call lies in the chosen steps and modules"
                if is_narrowed
                else "nothing was judged"
            )
        is_unmatched = self.comparison and not self.comparison.compared
        return "no call has the operands of one in the trace" if is_unmatched else ""

    @property
    def passed(self) -> bool:
        return not (self.failed or self.shortfall)
