"""The six verdicts, and what is known of a failure."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from gradlaw.spec.words import Words


class Verdict(StrEnum):
    """From the gravest down. Of several verdicts on one law, the gravest stands."""

    VIOLATION = "violation"
    ERROR = "error"
    ALLOWED = "allowed"
    EXACT = "exact"
    INCONCLUSIVE = "inconclusive"
    UNSUPPORTED = "unsupported"

    @property
    def fails(self) -> bool:
        return self in (Verdict.VIOLATION, Verdict.ERROR)

    @property
    def passes(self) -> bool:
        return self in (Verdict.EXACT, Verdict.ALLOWED)


def gravest(verdicts: Iterable[Verdict]) -> Verdict:
    return min(verdicts, key=list(Verdict).index)


class Aspect(StrEnum):
    """What about a reply is wrong."""

    VALUE = "value"
    SPECIAL = "special value"
    ZERO_SIGN = "sign of zero"
    PAYLOAD = "NaN payload"
    SIGNATURE = "format or shape"
    MUTATION = "changed operand"
    REFUSED = "refused"
    ACCEPTED = "accepted"
    CLAIM = "claim"
    CRASH = "no reply"
    HANG = "hang"
    TOO_LARGE = "too large"
    TOO_SMALL = "too small"
    NOISY = "too noisy"

    @property
    def is_measured(self) -> bool:
        return self in (Aspect.TOO_LARGE, Aspect.TOO_SMALL, Aspect.NOISY)


class Evidence(StrEnum):
    """What a verdict rests on (clause `verdict.evidence`)."""

    WORDS = "words"
    CONSTRUCTION = "exact by construction"
    ENCLOSURE = "enclosure"
    MEASUREMENT = "measured accuracy"


@dataclass(frozen=True)
class Fault:
    aspect: Aspect
    message: str = ""
    name: str = ""
    """The first value that is wrong."""
    expected: Words | None = None
    actual: Words | None = None
    position: int = 0
    """The flat position of its first wrong element."""
    count: int = 0
    allowed: tuple[float, float] | None = None
    stderr: str = ""
    figure: float = 0
    """What was measured: a gain, or the error over that of rounding every step."""


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    reason: str = ""
    """The freedom that allows the words, or why nothing was judged."""
    fault: Fault | None = None
    evidence: Evidence = Evidence.WORDS
    may_need_conventions: bool = False
    """False if the spec's own freedoms are known to allow the words."""
    further: tuple[Fault, ...] = ()
    """Whatever else is wrong with the reply, so that one failure cannot hide another."""

    @property
    def faults(self) -> tuple[Fault, ...]:
        return (self.fault, *self.further) if self.fault else ()


def violation(fault: Fault, *further: Fault) -> Judgement:
    has_room = fault.allowed and fault.allowed[0] < fault.allowed[1]
    evidence = Evidence.ENCLOSURE if has_room else Evidence.WORDS
    evidence = Evidence.MEASUREMENT if fault.aspect.is_measured else evidence
    return Judgement(Verdict.VIOLATION, fault=fault, evidence=evidence, further=further)
