"""The judge of `check`, with a verdict for each element in place of one for the case."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gradlaw.fast.arrays import Array, as_float64, to_array
from gradlaw.laws.judge.distances import is_nan
from gradlaw.laws.judge.steps import Walk
from gradlaw.spec.conventions import ACCEPTANCES, CONVENTIONS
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
    departures = {s: value for s, value in profile.departures.items() if s.dtype is inputs.result}
    key = (inputs.op, inputs.dtype)
    ulps = {key: profile.budgets[key]} if key in profile.budgets and not profile.exact else {}
    return replace(profile, departures=departures, ulps=ulps)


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
    inputs: Inputs,
    operands: Sequence[Array],
    expected: Array,
    actual: Array,
    other: Array,
    profile: Profile,
) -> tuple[Array, Array]:
    """Which elements are violations, and which are inconclusive."""
    wrong, undecided = other.copy(), np.zeros_like(other)
    if profile.exact:
        return wrong, undecided
    dtype = inputs.result
    # In even blocks, because the judge is more lenient with a lone element.
    for block in np.array_split(np.arange(other.size), -(-other.size // _BLOCK)):
        part = slice(block[0], block[-1] + 1)
        program = inputs.program([words[part] for words in operands])
        result = Words(dtype, block.shape, actual[part].tobytes())
        ((_, allowed),) = Walk(program, {OUTPUT: result}, profile).allowed()
        outside = ~allowed.holds(as_float64(to_array(result)))
        wrong[part] = outside & ~allowed.doubt
        vacuous = (allowed.low == -np.inf) & (allowed.high == np.inf)
        undecided[part] = other[part] & allowed.doubt & (outside | vacuous)
    owes_payload = inputs.op in CONVENTIONS["nan_payload"].ops
    if owes_payload and profile.value("nan_payload", inputs.op, dtype) != "rewritten":
        wrong |= other & is_nan(expected, dtype) & is_nan(actual, dtype)
    return wrong, undecided & ~wrong
