"""Gathers failures that have one cause, so that each is reported once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gradlaw.fast.arrays import to_array
from gradlaw.laws.catalogue import LAWS
from gradlaw.laws.generators.fixed_calls import parts_of
from gradlaw.laws.search.failures import worst_of
from gradlaw.laws.search.results import Failure, Result
from gradlaw.laws.search.shrinker import size_of
from gradlaw.spec.conventions import PROGRAM
from gradlaw.spec.families import FORWARD_OPS
from gradlaw.spec.formats import float32
from gradlaw.spec.symptoms import (
    DIRECTIONS,
    EXTREMES,
    FORWARD,
    NUMERIC,
    REFUSAL,
    SLIGHT,
    TANGENT,
    Harm,
    Kind,
    Symptom,
    are_alike,
    pinned,
    slight_ulps,
)

# Ops that a library builds on one another, although the spec gives each a kernel.
_ALSO_BUILT_ON = {
    "sum_along": ("reduce_to",),
    "reduce_to": ("sum_along",),
    "max_pool": ("max_along",),
}


class Member(NamedTuple):
    result: Result
    failure: Failure

    @property
    def kinds(self) -> set[Kind]:
        return {self.failure.symptom.kind, *(sign.symptom.kind for sign in self.failure.signs)}


@dataclass
class Group:
    members: list[Member]
    """The simplest first."""

    @property
    def lead(self) -> Member:
        return self.members[0]

    @property
    def worst(self) -> Member:
        """Of the lead's own step."""
        lead = self.lead.failure
        own = [x for x in self.members if x.failure.symptom[:3:2] == lead.symptom[:3:2]]
        worst = worst_of((x.failure for x in own), like=lead)
        return Member(next(x.result for x in own if x.failure is worst), worst.at_worst)

    @property
    def harm(self) -> Harm:
        return self.worst.failure.symptom.harm

    @property
    def symptoms(self) -> list[Symptom]:
        """The acceptances that cover it."""
        own, of_programs = (
            [
                sign
                for x in self.members
                if (x.result.op == PROGRAM) is side
                for sign in x.failure.signs
            ]
            for side in (False, True)
        )
        return pinned(own, of_programs)


def _built_on(op: str) -> frozenset[str]:
    """The op, and the primitives that compute in its composition."""
    if op not in FORWARD_OPS:
        return frozenset([op])
    parts = parts_of(op)
    return frozenset(
        [op, *parts, *(o for part in (op, *parts) for o in _ALSO_BUILT_ON.get(part, ()))]
    )


def _explains(group: Group, member: Member) -> bool:
    lead, other = group.lead.failure, member.failure
    if not are_alike(lead.symptom.kind, other.symptom.kind):
        return False
    laws = {group.lead.result.law, member.result.law}
    if len(laws) > 1 and any(LAWS[name].is_asked_for for name in laws):
        return False  # each promises something of its own
    directions = lead.symptom.direction, other.symptom.direction
    if lead.ops == other.ops and directions[0] == directions[1]:
        # A library adds integers and floats in different kernels.
        return (lead.symptom.kind is Kind.DISCRETE) == (other.symptom.kind is Kind.DISCRETE)
    # A step explains others only in the formats, and at the sizes, where it fails itself.
    own = [x for x in group.members if x.failure.ops == lead.ops]
    if not (own := [x for x in own if x.failure.symptom.dtype is other.symptom.dtype]):
        return False
    if lead.threshold and size_of(other.case.program)[1] <= lead.threshold:
        return False
    if len(lead.ops) != 1 or REFUSAL in directions:
        return False
    if DIRECTIONS.index(directions[0]) > DIRECTIONS.index(directions[1]):
        return False
    if directions[1] == TANGENT and directions[0] not in (FORWARD, TANGENT):
        return False  # a library may write the two modes' rules apart
    if lead.symptom.kind in NUMERIC and not _is_as_grave(own, member):
        return False
    if len(other.ops) > 1 or directions[0] != directions[1]:
        return lead.ops[0] in other.ops
    return lead.ops[0] in _built_on(other.ops[0])


def _is_as_grave(causes: Sequence[Member], effect: Member) -> bool:
    """No finding may bury a failure that is worse than its step could cause."""
    if all(x.kinds <= {*SLIGHT} for x in causes):
        return effect.kinds <= {*SLIGHT}
    if len(effect.failure.ops) > 1:
        return True
    theirs, own = _harms(causes, ordinary=True), _harms([effect], ordinary=True)
    if (own and not theirs) or Harm.SPECIAL in own - theirs:
        return False
    is_only_slight = _harms(causes, ordinary=False) == {Harm.SLIGHT}
    looks_graver = is_only_slight or (theirs == {Harm.SLIGHT} and own - theirs)
    return not looks_graver or _is_a_near_miss(effect.failure.at_worst)


def _harms(members: Sequence[Member], *, ordinary: bool) -> set[Harm]:
    symptoms = (sign.symptom for x in members for sign in x.failure.signs)
    chosen = (x for x in symptoms if EXTREMES.isdisjoint(x.traits) or not ordinary)
    return {x.harm for x in chosen if x.kind not in SLIGHT}


def _is_a_near_miss(failure: Failure) -> bool:
    """Where terms cancel, a slight error is many ULPs of the result, but few widths of a bound."""
    fault, symptom = failure.fault, failure.symptom
    if (
        symptom.harm is Harm.SLIGHT
        or symptom.kind is not Kind.VALUE
        or not (fault.allowed and fault.actual)
    ):
        return symptom.harm is Harm.SLIGHT
    (low, high), value = fault.allowed, float(to_array(fault.actual).flat[fault.position])
    return max(low - value, value - high) <= (high - low) * slight_ulps(symptom.dtype)


def _simplest_first(member: Member) -> tuple[object, ...]:
    result, failure = member
    return (
        len(failure.ops),
        sum(len(_built_on(op) - {op, *_ALSO_BUILT_ON.get(op, ())}) for op in failure.ops),
        DIRECTIONS.index(failure.symptom.direction),
        failure.symptom.kind in SLIGHT,
        failure.fault.aspect.is_measured,
        result.dtype is not float32,
        result.op not in failure.ops,
        size_of(failure.case.program),
    )


def grouped(results: Sequence[Result]) -> list[Group]:
    """The most harmful first."""
    members = (Member(result, failure) for result in results for failure in result.failures)
    groups: list[Group] = []
    for member in sorted(members, key=_simplest_first):
        # Its own op comes first, so that one step is never told of in two findings.
        likeliest = sorted(groups, key=lambda x: x.lead.failure.ops != member.failure.ops)
        if group := next((x for x in likeliest if _explains(x, member)), None):
            group.members.append(member)
        else:
            groups.append(Group([member]))
    return sorted(groups, key=lambda x: (x.harm.rank, x.worst.failure.symptom.gravity))
