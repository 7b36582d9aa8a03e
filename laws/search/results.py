"""What checking one law, op and format comes to."""

from collections.abc import Sequence
from dataclasses import dataclass

from gradlaw.laws.judge.signs import blame_for
from gradlaw.laws.search.tally import Tally
from gradlaw.spec.cases import Case
from gradlaw.spec.formats import Format
from gradlaw.spec.symptoms import Sign, Symptom
from gradlaw.spec.verdicts import Aspect, Evidence, Fault, Verdict
from gradlaw.workers.turns import GAVE_UP


@dataclass(frozen=True)
class Failure:
    """One family of failures that are not accepted, on its smallest case."""

    case: Case
    fault: Fault
    symptom: Symptom
    cause: str = ""
    remark: str = ""
    threshold: int | None = None
    """The case passes with its longest axis cut to this."""
    evidence: Evidence = Evidence.WORDS
    worst: "Failure | None" = None
    """Where some case is much worse than the smallest."""
    signs: frozenset[Sign] = frozenset()
    """Of every case."""

    @property
    def ops(self) -> tuple[str, ...]:
        """Those of the step that went wrong."""
        blamed = blame_for(self.case.program, self.fault)
        return blamed.ops if self.case.program.steps else ()

    @property
    def at_worst(self) -> "Failure":
        return self.worst or self

    @property
    def verdict(self) -> Verdict:
        no_reply = self.fault.aspect in (Aspect.CRASH, Aspect.HANG)
        return Verdict.ERROR if no_reply else Verdict.VIOLATION


@dataclass(frozen=True)
class Result:
    law: str
    op: str
    dtype: Format
    tally: Tally
    failures: Sequence[Failure] = ()
    """The most harmful first."""
    refutation: Case | None = None
    """For a myth: the counterexample that was found."""
    skipped: Verdict = Verdict.UNSUPPORTED
    """The verdict if no case was sent."""
    seconds: float = 0

    @property
    def failure(self) -> Failure | None:
        return self.failures[0] if self.failures else None

    @property
    def is_known(self) -> bool:
        """Whether it fails, and only as is accepted."""
        return self.verdict.fails and not self.failures

    @property
    def was_given_up(self) -> bool:
        return GAVE_UP in self.tally.reasons.get(Verdict.INCONCLUSIVE, ())

    @property
    def verdict(self) -> Verdict:
        if self.failure:
            return self.failure.verdict
        if self.is_barely_judged or self.was_given_up:
            return Verdict.INCONCLUSIVE
        return next((v for v in Verdict if self.tally.verdicts[v]), self.skipped)

    @property
    def judged(self) -> int:
        return sum(
            n for verdict, n in self.tally.verdicts.items() if verdict.passes or verdict.fails
        )

    @property
    def is_barely_judged(self) -> bool:
        """Clause `verdict.meaning`."""
        return not self.failure and 0 < 2 * self.judged < self.cases

    @property
    def evidence(self) -> list[Evidence]:
        found = {self.failure.evidence} if self.failure else self.tally.evidence
        return [
            each for each in Evidence if each in found and self.verdict is not Verdict.INCONCLUSIVE
        ]

    @property
    def cases(self) -> int:
        return self.tally.verdicts.total()

    @property
    def reasons(self) -> list[str]:
        """The conventions and freedoms behind `allowed`, or why nothing was judged."""
        if self.is_barely_judged:
            unjudged = (
                self.tally.reasons.get(x, ()) for x in (Verdict.INCONCLUSIVE, Verdict.UNSUPPORTED)
            )
            why = sorted({reason for reasons in unjudged for reason in reasons})[:3]
            return [f"only {self.judged:,} of {self.cases:,} cases were judged", *why]
        conventions = self.tally.conventions if self.verdict is Verdict.ALLOWED else {}
        return sorted(conventions) + sorted(self.tally.reasons.get(self.verdict, ()))[:8]
