"""Which inputs of a sweep the judge has to see, and its rulings on them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gradlaw.fast.arrays import Array
from gradlaw.laws.judge.replies import rulings
from gradlaw.laws.judge.rule import Ruling
from gradlaw.spec.conventions import ACCEPTANCES
from gradlaw.spec.families import FUNCTIONS, FUSED
from gradlaw.spec.profile import Profile
from gradlaw.spec.words import Words
from gradlaw.sweep.differences import is_subnormal
from gradlaw.sweep.inputs import OUTPUT, Inputs

_BLOCK = 2**14
# A sweep has one valid step, with no literal, no broadcast and no gradient.
_IRRELEVANT = frozenset(
    [
        *("literal", "literal_rounding", "literal_divisor", "literal_dividend", "zero_literal"),
        *("stretched_divisor", "intermediates", "tie_gradient", "nan_gradient", "zero_gradient"),
        *("abs_slope", "selection", "gradient_accumulator", *ACCEPTANCES.values()),
    ]
)
_ONLY_NEAR_ZERO = ("subnormals", "zero_tie")


def bearing_on(inputs: Inputs, profile: Profile) -> Profile:
    """The part of a profile that can change a verdict of this sweep."""
    profile = profile.bearing_on(inputs.smallest_program).without(_IRRELEVANT)
    departures = {s: value for s, value in profile.departures.items() if s.dtype is inputs.scope}
    profile, key = replace(profile, departures=departures), (inputs.op, inputs.dtype)
    limits = profile.error_limits.get(key, ())
    if inputs.op in FUSED or any(limit.formula for limit in limits):
        return profile  # it may have the errors of the functions that it is made of
    is_budgeted = (inputs.op in FUNCTIONS or key in profile.ulps) and not (profile.exact or limits)
    ulps = {key: profile.budgets[key]} if is_budgeted else {}
    return replace(profile, ulps=ulps, error_limits={key: limits} if limits else {})


def suspects(
    inputs: Inputs, operands: Sequence[Array], expected: Array, other: Array, profile: Profile
) -> Array:
    """The positions to judge: the other words, and the spec's own where a convention binds."""
    if not profile.binds:
        return np.flatnonzero(other)
    if profile.without(_ONLY_NEAR_ZERO).binds:
        return np.arange(other.size)
    smallest_normal = 1 << inputs.dtype.fraction_bits
    tiny = [words & inputs.dtype.magnitude_mask < smallest_normal for words in operands]
    tiny.append(is_subnormal(expected, inputs.result))
    return np.flatnonzero(np.logical_or.reduce([other, *tiny]))


def unallowed(
    inputs: Inputs, operands: Sequence[Array], expected: Array, actual: Array, profile: Profile
) -> tuple[Array, Array]:
    """Which elements are violations, and which are inconclusive."""
    found: list[Ruling] = []
    # In even blocks, because the judge is more lenient with a lone element.
    count = -(-actual.size // _BLOCK)
    blocks = (np.array_split(x, count) for x in (actual, expected, *operands))
    for block in zip(*blocks, strict=True):
        shown, owed = ({OUTPUT: Words(inputs.result, x.shape, x.tobytes())} for x in block[:2])
        found += rulings(inputs.program(block[2:]), shown, owed, profile)
    return np.concatenate([x.wrong for x in found]), np.concatenate([x.undecided for x in found])
