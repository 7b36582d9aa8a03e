"""Other operands for a call, in the layouts of its own."""

from collections.abc import Iterator, Sequence
from functools import cache
from math import prod

import numpy as np

from gradlaw.audit.calls import Call
from gradlaw.audit.claims import Claim, Formula
from gradlaw.audit.long_sums import long_sum
from gradlaw.audit.memory import span_of, zeros_like
from gradlaw.fast.arrays import FORMAT_OF, Array, finish, widen
from gradlaw.spec.traits import Contracts, Elementwise

Operands = dict[int, Array]

# A prime, so that no row of a tensor repeats another.
_PERIOD = 65_521
_TERMS_OF_A_LONG_SUM, _TERMS_OF_A_THIN_PRODUCT = 512, 4


def _floats(call: Call, formula: Formula, claims: Sequence[Claim]) -> list[int]:
    places = formula.places(set().union(*(claim.sources for claim in claims)))
    formats = {at: FORMAT_OF.get(call.operands[at].dtype) for at in places}
    return [at for at, dtype in formats.items() if dtype and dtype.is_float]


def _factors(call: Call, formula: Formula, claim: Claim) -> list[int]:
    return sorted(_floats(call, formula, [claim]), key=lambda at: -call.operands[at].ndim)[:2]


def _runs(span: Array) -> Iterator[Array]:
    return (span[start : start + _PERIOD] for start in range(0, len(span), _PERIOD))


@cache
def _integers(dtype: np.dtype[np.generic], place: int, *, has_signs: bool) -> Array:
    choices = [1, 2, 3, 4, *[-1, -2, -3, -4] * has_signs]
    return np.random.default_rng(place).choice(choices, _PERIOD).astype(np.float32).astype(dtype)


def _dense(x: Array, place: int, *, has_signs: bool) -> Array:
    drawn, span = zeros_like(x)
    for run in _runs(span):
        run[:] = _integers(x.dtype, place, has_signs=has_signs)[: len(run)]
    return drawn


def _sparse(x: Array, place: int, *, has_signs: bool) -> Array:
    """So few terms that their sum is exact. The first and the last are among them."""
    drawn, span = zeros_like(x)
    if x.size:
        places = np.random.default_rng(place).integers(len(span), size=_TERMS_OF_A_LONG_SUM)
        span[places] = _integers(x.dtype, place, has_signs=has_signs)[: len(places)]
        span[[0, -1]] = 4
    return drawn


def exact_operands(call: Call, formula: Formula, claims: Sequence[Claim]) -> Iterator[Operands]:
    """Small integers, whose sums have one answer in any order (clause `bound.certificate`).

    A narrow accumulator only shows where terms have one sign, and a lost term where they cancel.
    """
    places, draw = _floats(call, formula, claims), _sparse if any(map(long_sum, claims)) else _dense
    is_narrow = any(call.operands[at].itemsize < 4 for at in places)
    indices = {at: call.operands[at] for at in formula.repeatable if call.operands[at].size}
    repeated = {at: np.full_like(x, x.max()) for at, x in indices.items()}
    for has_signs in (True, False)[: bool(places) * (1 + (is_narrow or bool(repeated)))]:
        drawn = {at: draw(call.operands[at], at, has_signs=has_signs) for at in places}
        yield drawn if has_signs else drawn | repeated


def _perturbed(x: Array, dice: np.random.Generator, *, flips: bool) -> Array:
    drawn, span = zeros_like(x)
    for run, own in zip(_runs(span), _runs(span_of(x)), strict=True):
        factors = dice.uniform(0.7, 1, len(run)) * (dice.choice([-1, 1], len(run)) if flips else 1)
        run[:] = finish(widen(own) * factors, FORMAT_OF[x.dtype])
    return drawn


def fresh_operands(call: Call, formula: Formula, claim: Claim, seed: int) -> Iterator[Operands]:
    """The call's own values, each times a drawn factor, so that their roundings are new.

    A fault may live in one layer's weights or at their address, so as few as possible change.
    """
    places, dice = _floats(call, formula, [claim]), np.random.default_rng(seed)
    is_backward = "backward" in call.op
    if is_backward:
        groups = [places[:1]]
    elif claim.has(Contracts):
        groups = [[at] for at in _factors(call, formula, claim)]
    else:
        most = max((call.operands[at].size for at in places), default=0)
        groups = [[at for at in places if call.operands[at].size == most]]
        if all(isinstance(step.declaration, Elementwise) for step in claim.cutter.steps):
            groups = [[at] for at in groups[0]]
    flips = is_backward or claim.adds
    for group in filter(None, groups):
        yield {at: _perturbed(call.operands[at], dice, flips=flips) for at in group}


def thinned_operands(call: Call, formula: Formula, claim: Claim, seed: int) -> Iterator[Operands]:
    """Each factor of a product in turn, with so few of its values kept that the bound is sharp."""
    cutter, dice = claim.cutter, np.random.default_rng(seed)
    step = next(step for step in cutter.steps if isinstance(step.declaration, Contracts))
    terms = min(
        prod(cutter.signatures[name].shape)
        // prod(cutter.shape[at] for at, tied in cutter.free.items() if name in tied)
        for name in step.names[:2]
    )
    for at in _factors(call, formula, claim):
        (thinned, span), own = zeros_like(call.operands[at]), span_of(call.operands[at])
        kept = dice.integers(len(span), size=_TERMS_OF_A_THIN_PRODUCT * len(span) // terms + 1)
        span[kept] = own[kept]
        yield {at: thinned}
