"""Errors beside the size of their terms, and those that probing never excuses (`verdict.gross`)."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from gradlaw.fast.arrays import Array, as_float64, to_array
from gradlaw.laws.bounds.closed_forms import InClosedForm
from gradlaw.laws.bounds.enclosure import nearest, scale
from gradlaw.laws.bounds.estimates import Estimate
from gradlaw.laws.bounds.roundoff import OfTerms
from gradlaw.laws.judge.estimation import estimates
from gradlaw.laws.judge.rule import Ruling
from gradlaw.spec.program import Program
from gradlaw.spec.words import Words

_SHARE_OF_SCALE = 1 / 8
_SAID = (
    "That is a gross result, which no probed convention excuses. If you mean it, declare {} in a"
    " profile file."
)


def _is_gross(words: Words, exact: Estimate) -> Array:
    values, landmarks = as_float64(to_array(words)), scale(words.dtype)
    share = max(_SHARE_OF_SCALE, 4 * landmarks.roundoff)
    limit = share * exact.error / OfTerms.UNIT + landmarks.smallest_normal
    fits = np.abs(exact.value) <= landmarks.largest
    return np.ravel(fits & (~np.isfinite(values) | (np.abs(values - exact.value) > limit)))


def is_far(ruling: Ruling) -> bool:
    """A quick test, which every gross result that a convention excused meets."""
    want, have = (as_float64(to_array(x)) for x in (ruling.expected, ruling.actual))
    is_near = np.abs(have - want) <= np.abs(want) * (_SHARE_OF_SCALE / 2)
    return bool((np.ravel(np.isfinite(want) & ~is_near) & ~ruling.wrong).any())


def gross_results(
    program: Program, excused: Iterable[Ruling], conventions: str
) -> Iterator[tuple[Ruling, str]]:
    """Each with what to say of it. `excused` holds as wrong what only these conventions allow."""
    exact: Mapping[str, Estimate] = {}
    for ruling in (x for x in excused if x.wrong.any() and x.actual.dtype.is_float):
        exact = exact or estimates(program, InClosedForm(OfTerms()))
        theirs, ours = (_is_gross(x, exact[ruling.name]) for x in (ruling.actual, ruling.expected))
        yield ruling._replace(wrong=ruling.wrong & theirs & ~ours), _SAID.format(conventions)


@np.errstate(all="ignore")
def roundoffs(program: Program, name: str, words: Words) -> float:
    """The largest error beyond one rounding, in units of roundoff of the terms that count."""
    exact, landmarks = estimates(program, InClosedForm(OfTerms()))[name], scale(words.dtype)
    terms = np.fmax(exact.error / OfTerms.UNIT, np.abs(exact.value)) + landmarks.smallest_normal
    errors = np.abs(as_float64(to_array(words)) - nearest(exact.value, words.dtype)) / terms
    return float(np.max(errors, initial=0, where=np.isfinite(errors))) / landmarks.roundoff
