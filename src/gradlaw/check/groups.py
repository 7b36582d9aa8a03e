"""Gathers failures that have one cause, so that each is reported once."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from gradlaw.laws.generators.fixed_calls import parts_of
from gradlaw.laws.search.results import DIRECTIONS, Failure, Result
from gradlaw.laws.search.shrinker import size_of
from gradlaw.spec.families import FORWARD_OPS
from gradlaw.spec.formats import float32
from gradlaw.spec.verdicts import Aspect

_DIRECTIONS = ("refusal", *DIRECTIONS)
_NUMERIC = (Aspect.VALUE, Aspect.SPECIAL, Aspect.ZERO_SIGN, Aspect.PAYLOAD)
# Ops that a library builds on one another, although the spec gives each a kernel.
_ALSO_BUILT_ON = {
    "sum_along": ("reduce_to",),
    "reduce_to": ("sum_along",),
    "max_pool": ("max_along",),
}


@dataclass
class Group:
    lead: Result
    failure: Failure
    others: list[Result] = field(default_factory=list)


def _built_on(op: str) -> frozenset[str]:
    """The op, and the primitives that compute in its composition."""
    if op not in FORWARD_OPS:
        return frozenset([op])
    parts = parts_of(op)
    return frozenset(
        [op, *parts, *(o for part in (op, *parts) for o in _ALSO_BUILT_ON.get(part, ()))]
    )


def _explains(group: Group, result: Result, other: Failure) -> bool:
    lead = group.failure
    (lead_ops, lead_direction), (ops, direction) = lead.blamed, other.blamed
    aspects = {lead.fault.aspect, other.fault.aspect}
    alike = len(aspects) == 1 or all(x is Aspect.VALUE or x.is_measured for x in aspects)
    if lead_ops == ops and lead_direction == direction:
        return alike
    # A primitive explains a composite only in the formats, and at the sizes, where it fails itself.
    if all(member.dtype is not result.dtype for member in (group.lead, *group.others)):
        return False
    if lead.threshold and size_of(other.case.program)[1] <= lead.threshold:
        return False
    if len(lead_ops) != 1 or "refusal" in (lead_direction, direction):
        return False
    if _DIRECTIONS.index(lead_direction) > _DIRECTIONS.index(direction):
        return False
    if len(ops) > 1 or lead_direction != direction:
        return lead_ops[0] in ops and (alike or aspects <= {*_NUMERIC})
    return alike and lead_ops[0] in _built_on(ops[0])


def _simplest_first(result: Result, failure: Failure) -> tuple[object, ...]:
    ops, direction = failure.blamed
    return (
        len(ops),
        sum(len(_built_on(op) - {op, *_ALSO_BUILT_ON.get(op, ())}) for op in ops),
        _DIRECTIONS.index(direction),
        result.dtype is not float32,
        result.op not in ops,
        size_of(failure.case.program),
    )


def grouped(results: Sequence[Result]) -> list[Group]:
    failures = [(result, result.failure) for result in results if result.failure]
    groups: list[Group] = []
    for result, failure in sorted(failures, key=lambda pair: _simplest_first(*pair)):
        group = next((g for g in groups if _explains(g, result, failure)), None)
        if group:
            group.others.append(result)
        else:
            groups.append(Group(result, failure))
    return groups
