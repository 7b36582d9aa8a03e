"""What a failure is known by, and what an acceptance of it covers."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from fnmatch import fnmatchcase
from typing import NamedTuple, TypeVar

from gradlaw.spec.conventions import PROGRAM
from gradlaw.spec.formats import Format

DIRECTIONS = ("forward", "backward", "second", "tangent", "refusal")
FORWARD, BACKWARD, SECOND, TANGENT, REFUSAL = DIRECTIONS
"""A tangent is forward mode's, whether of a value or of a gradient."""


class Kind(StrEnum):
    """From the most harmful down."""

    CRASH = "crash"
    HANG = "hang"
    NAN = "nan"
    INFINITY = "infinity"
    LOST_NAN = "lost-nan"
    SHAPE = "shape"
    MUTATION = "mutation"
    VALUE = "value"
    DISCRETE = "discrete"
    """A wrong mask, index or integer, which no size makes slight."""
    CLAIM = "claim"
    GAIN = "gain"
    NOISE = "noise"
    ZERO_SIGN = "zero-sign"
    PAYLOAD = "payload"
    REFUSAL = "refusal"
    NO_REFUSAL = "no-refusal"


UNITS = {Kind.VALUE: "ulp", Kind.INFINITY: "ulp", Kind.GAIN: "%", Kind.NOISE: "x"}
"""Of the kinds that have a size."""
SPECIAL = (Kind.NAN, Kind.INFINITY, Kind.LOST_NAN)
MEASURED = (Kind.GAIN, Kind.NOISE)
SLIGHT = (Kind.ZERO_SIGN, Kind.PAYLOAD)
NUMERIC = (*SPECIAL, Kind.VALUE, Kind.DISCRETE, *MEASURED, *SLIGHT)


def are_alike(one: Kind, other: Kind) -> bool:
    """One cause may show in numbers, zeros and NaNs alike, but a crash has another."""
    return one is other or (one in NUMERIC and other in NUMERIC)


class Trait(StrEnum):
    """What is unusual about the operands on which a step failed."""

    EMPTY = "empty"
    SINGLE = "single"
    LARGE = "large"
    STRIDED = "strided"
    TINY = "tiny"
    HIGH = "high"
    LOW = "low"
    NONFINITE = "nonfinite"


EXTREMES = frozenset([Trait.TINY, Trait.HIGH, Trait.LOW])
"""An operand that is not finite counts as all of these too."""


class Harm(StrEnum):
    """The order of a report's findings."""

    CRASH = "a crash or a hang"
    SPECIAL = "a NaN or an infinity"
    VALUE = "a wrong value"
    GRADIENT = "a wrong gradient"
    SLIGHT = "a slight error"
    """In the last places, a zero's sign or a NaN's payload."""
    REFUSAL = "a refusal"

    @property
    def rank(self) -> int:
        return list(Harm).index(self)


def slight_ulps(dtype: Format) -> int:
    """An error in the last third of the significand."""
    return 1 << dtype.precision // 3


class Symptom(NamedTuple):
    op: str
    dtype: Format
    direction: str
    kind: Kind
    size: float = 0
    traits: frozenset[Trait] = frozenset()

    def covers(self, other: "Symptom") -> bool:
        """Whether `other` is this failure, no larger, and on operands no less unusual."""
        return self[:4] == other[:4] and other.size <= self.size and self.traits <= other.traits

    @property
    def harm(self) -> Harm:
        if self.kind in (Kind.CRASH, Kind.HANG):
            return Harm.CRASH
        if self.kind in (Kind.REFUSAL, Kind.NO_REFUSAL):
            return Harm.REFUSAL
        if self.kind in SPECIAL:
            return Harm.SPECIAL
        ulps = self.size / 100 * 2**self.dtype.precision if self.kind is Kind.GAIN else self.size
        is_small = self.kind in UNITS and ulps <= slight_ulps(self.dtype)
        if is_small or self.kind in SLIGHT:
            return Harm.SLIGHT
        return Harm.VALUE if self.direction == FORWARD else Harm.GRADIENT

    @property
    def gravity(self) -> tuple[bool, bool, int, int, float]:
        """The worst sorts first. What comes of operands that are not finite tells less."""
        is_mild, is_dull = self.harm is Harm.SLIGHT, Trait.NONFINITE in self.traits
        share = self.size / 2**self.dtype.precision
        return is_mild, is_dull, self.harm.rank, list(Kind).index(self.kind), -share

    def __str__(self) -> str:
        size = [f"{self.size}".removesuffix(".0") + UNITS[self.kind]] if self.kind in UNITS else []
        shown = self.traits - EXTREMES if Trait.NONFINITE in self.traits else self.traits
        traits = [trait for trait in Trait if trait in shown]
        return ":".join([f"{self.op}.{self.dtype}.{self.direction}", self.kind, *size, *traits])


def widest(symptoms: Iterable[Symptom]) -> list[Symptom]:
    """The fewest of these that cover them all."""
    kept: list[Symptom] = []
    for symptom in sorted(set(symptoms), key=lambda x: (-x.size, len(x.traits))):
        if not any(other.covers(symptom) for other in kept):
            kept.append(symptom)
    return sorted(kept, key=str)


class Sign(NamedTuple):
    """One failure of one case."""

    symptom: Symptom
    suspects: tuple[Symptom, ...] = ()
    """Where the reply does not show which step failed: the same failure in each that may have."""


class Pattern(NamedTuple):
    """Chooses among the failures that are there now. It says nothing of their size."""

    op: str = "*"
    dtype: str = "*"
    direction: str = "*"
    kind: Kind | None = None

    def includes(self, op: str, dtype: Format, direction: str) -> bool:
        return all(map(fnmatchcase, (op, dtype.name, direction), self[:3]))

    def covers(self, symptom: Symptom) -> bool:
        return self.includes(*symptom[:3]) and self.kind in (None, symptom.kind)

    def __str__(self) -> str:
        place = ".".join(self[:3]).removesuffix(".*").removesuffix(".*")
        return f"{place}:{self.kind}" if self.kind else place


Acceptance = Symptom | Pattern
A = TypeVar("A", bound=Acceptance)


@dataclass(frozen=True)
class Known:
    """The failures that are accepted, each with its reason."""

    reasons: Mapping[Acceptance, str] = field(default_factory=dict)
    is_for_programs: bool = False
    """Random programs change with the backend's other ops, so an op's own laws judge its size."""

    def including(self, more: Mapping[A, str]) -> "Known":
        return Known(dict([*self.reasons.items(), *more.items()]))

    def covering(self, sign: Sign) -> Acceptance | None:
        seen = (sign.symptom, *sign.suspects)
        return next((x for each in seen for x in self.reasons if x.covers(each)), None)

    def clouds(self, sign: Sign) -> bool:
        """Whether a program has failed by way of a step that is known to fail like that."""
        kind = sign.symptom.kind
        return (self.is_for_programs or sign.symptom.op == PROGRAM) and any(
            known[:2] == step[:2]
            and DIRECTIONS.index(known.direction) <= DIRECTIONS.index(step.direction)
            and are_alike(known.kind, kind)
            and (known.kind not in SLIGHT or kind in SLIGHT)
            for known in self.reasons
            if isinstance(known, Symptom) and known.op != PROGRAM
            for step in (sign.symptom, *sign.suspects)
        )

    def is_new(self, sign: Sign) -> bool:
        return self.covering(sign) is None and not self.clouds(sign)


def pinned(signs: Iterable[Sign], of_programs: Iterable[Sign] = ()) -> list[Symptom]:
    """The acceptances that cover these, and no more than they must."""

    def plainest_first(sign: Sign) -> tuple[object, ...]:
        op, _, direction, _, size, traits = sign.symptom
        order = op == PROGRAM, DIRECTIONS.index(direction), len(sign.suspects)
        return *order, -size, len(traits), str(sign.symptom)

    kept: dict[Acceptance, str] = {}
    for sign in sorted(set(signs), key=plainest_first):
        if Known(kept).is_new(sign):
            kept[sign.symptom] = ""
    by_own_laws = Known(dict(kept), is_for_programs=True)
    for sign in sorted(set(filter(by_own_laws.is_new, of_programs)), key=plainest_first):
        if Known(kept).is_new(sign):
            kept[sign.symptom] = ""
    return widest(x for x in kept if isinstance(x, Symptom))
