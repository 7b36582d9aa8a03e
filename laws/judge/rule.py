"""The one rule for an element (clause `verdict.meaning`). Whatever judges words, judges by it."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np

from gradlaw.fast.arrays import Array
from gradlaw.laws.bounds.enclosure import Enclosure, numbers_of
from gradlaw.laws.judge.distances import differing, flat_words, is_nan, ulps_apart
from gradlaw.spec.verdicts import Aspect, Fault, Judgement, Verdict, gravest, violation
from gradlaw.spec.words import Words


class Ruling(NamedTuple):
    """On each element of one value, flat."""

    name: str
    expected: Words
    actual: Words
    allowed: Enclosure | None
    other: Array
    """It has not the expected word."""
    wrong: Array
    undecided: Array

    def fault(self, aspect: Aspect | None = None) -> Fault:
        """At the wrong element that lies the most words from the expected one."""
        distances = np.maximum(ulps_apart(self.expected, self.actual), 1)
        at, dtype, ends = int((distances * self.wrong).argmax()), self.actual.dtype, None
        want, have = (int(flat_words(x)[at]) for x in (self.expected, self.actual))
        may_be_nan = True
        if self.allowed and (dtype.is_float or np.ravel(self.allowed.spans)[at]):
            ends = float(np.ravel(self.allowed.low)[at]), float(np.ravel(self.allowed.high)[at])
            may_be_nan = bool(np.broadcast_to(self.allowed.nan, self.actual.shape).flat[at])
        if dtype.is_nan(want) and dtype.is_nan(have) and may_be_nan:
            seen, ends = Aspect.PAYLOAD, None
        elif not (dtype.is_finite(want) and dtype.is_finite(have)):
            seen = Aspect.SPECIAL
        else:
            seen = Aspect.ZERO_SIGN if dtype.is_zero(want) and dtype.is_zero(have) else Aspect.VALUE
        count = int(self.wrong.sum())
        return Fault(aspect or seen, "", self.name, self.expected, self.actual, at, count, ends)


@np.errstate(all="ignore")
def rule_on(
    name: str,
    expected: Words,
    actual: Words,
    allowed: Enclosure | None = None,
    *,
    owes_payload: bool = False,
    any_nan: Collection[int] | None = None,
) -> Ruling:
    """With no bound only the expected word will do, and with one any word inside it.

    `any_nan` lists where any NaN will do. Without it, that is wherever arithmetic made one.
    """
    other, have = differing(expected, actual), flat_words(actual)
    if any_nan is not None:
        other, free = flat_words(expected) != have, np.fromiter(any_nan, np.intp)
        other[free] = ~is_nan(have[free], actual.dtype)
    both_nan = is_nan(flat_words(expected), expected.dtype) & is_nan(have, actual.dtype)
    wrong, undecided = other & ~both_nan, np.zeros_like(other)
    if allowed:
        outside = ~allowed.holds(numbers_of(actual)).reshape(-1)
        doubt = np.broadcast_to(allowed.doubt, actual.shape).reshape(-1)
        # Where the bound is in doubt, neither a miss nor a bound that holds everything tells.
        vacuous = allowed.holds_everything.reshape(-1)
        wrong, undecided = outside & ~doubt, other & doubt & (outside | vacuous)
    wrong |= other & both_nan & owes_payload
    return Ruling(name, expected, actual, allowed, other, wrong, undecided & ~wrong)


def judgement_of(rulings: Iterable[Ruling], aspect: Aspect | None = None) -> Judgement:
    """The gravest verdict on any element. It stops at the first value that is wrong."""
    verdicts = {Verdict.EXACT}
    for ruling in rulings:
        if ruling.wrong.any():
            return violation(ruling.fault(aspect))
        if ruling.other.any():
            verdicts.add(Verdict.INCONCLUSIVE if ruling.undecided.any() else Verdict.ALLOWED)
    if Verdict.INCONCLUSIVE in verdicts:
        return Judgement(Verdict.INCONCLUSIVE, "outside the range in which a bound is known")
    return Judgement(gravest(verdicts))
