"""The verdicts on one law's cases, and what the conventions that they needed cost."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from gradlaw.laws.judge.distances import flat_words
from gradlaw.laws.search.reach import Reach
from gradlaw.spec.formats import Format
from gradlaw.spec.program import Program
from gradlaw.spec.symptoms import Acceptance, Sign
from gradlaw.spec.verdicts import Evidence, Fault, Verdict


class Cost(NamedTuple):
    """An element that is right only under a convention."""

    where: str
    dtype: Format
    expected: int
    actual: int


@dataclass
class Tally:
    verdicts: Counter[Verdict] = field(default_factory=Counter)
    conventions: dict[str, Cost | None] = field(default_factory=dict)
    reasons: dict[Verdict, set[str]] = field(default_factory=dict)
    evidence: set[Evidence] = field(default_factory=set)
    known: dict[Acceptance, set[Sign]] = field(default_factory=dict)
    """The accepted failures that were met."""
    hangs: int = 0
    reach: Reach = field(default_factory=Reach)

    def count(self, verdict: Verdict, reason: str = "") -> None:
        self.verdicts[verdict] += 1
        if reason:
            self.reasons.setdefault(verdict, set()).add(reason)


def cost_of(program: Program, fault: Fault | None) -> Cost | None:
    if not (fault and fault.expected and fault.actual):
        return None
    step = next(step for step in program.steps if step.out == fault.name)
    what = {"grad": "the gradient of ", "jvp": "the tangent of "}.get(step.op)
    source = next((x for x in program.steps if x.out == step.names[0] and what), step)
    shapes = ", ".join(str(program.signatures[name]) for name in source.names)
    where = f"{'' if source is step else what}{source.op}({shapes})"
    words = (int(flat_words(x)[fault.position]) for x in (fault.expected, fault.actual))
    return Cost(where, fault.actual.dtype, *words)
