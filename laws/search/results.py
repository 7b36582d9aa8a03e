"""What checking one law, op and format comes to."""

from dataclasses import dataclass

from gradlaw.laws.search.trial import Tally
from gradlaw.spec.cases import Case
from gradlaw.spec.formats import Format
from gradlaw.spec.program import Program
from gradlaw.spec.verdicts import Aspect, Evidence, Fault, Verdict

DIRECTIONS = ("forward", "backward", "second derivative")


@dataclass(frozen=True)
class Failure:
    case: Case
    fault: Fault
    cause: str = ""
    threshold: int | None = None
    """The case passes with its longest axis cut to this."""
    evidence: Evidence = Evidence.WORDS

    @property
    def blamed(self) -> tuple[tuple[str, ...], str]:
        """The ops of the first step that went wrong, and the direction."""
        return _blame(self.case.program, self.fault)

    @property
    def symptom(self) -> object:
        return self.blamed, self.fault.aspect


def _blame(program: Program, fault: Fault) -> tuple[tuple[str, ...], str]:
    steps = {step.out: step for step in program.steps}
    if program.refusal() or not steps:
        refused = program.refused_step
        return ((refused.op,) if refused else ()), "refusal"
    step = steps.get(fault.name, program.steps[-1])
    order = min(program.orders[step.out], 2) if step.op == "grad" else 0
    if order == 0 and all(name in program.outputs or name in program.inputs for name in step.names):
        return (step.op,), DIRECTIONS[0]
    involved = program.ancestors(step.names[:1] if order else [step.out])
    if order == 1:
        involved = {passed.out for passed in program.between(step.names[2], step.names[0])}
    ops = dict.fromkeys(s.op for s in program.steps if s.out in involved and s.op != "grad")
    return tuple(ops) or ("grad",), DIRECTIONS[order]


@dataclass(frozen=True)
class Result:
    law: str
    op: str
    dtype: Format
    tally: Tally
    failure: Failure | None = None
    refutation: Case | None = None
    """For a myth: the counterexample that was found."""
    skipped: Verdict = Verdict.UNSUPPORTED
    """The verdict if no case was sent."""

    @property
    def verdict(self) -> Verdict:
        if self.failure:
            no_reply = self.failure.fault.aspect in (Aspect.CRASH, Aspect.HANG)
            return Verdict.ERROR if no_reply else Verdict.VIOLATION
        if self.is_barely_judged:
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
