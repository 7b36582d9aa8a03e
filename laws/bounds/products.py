"""Products in closed form: of matrices by a few calls of BLAS (`bound.sum`), and of rows."""

from dataclasses import replace

import numpy as np

from gradlaw.fast.arrays import Array
from gradlaw.laws.bounds import intervals
from gradlaw.laws.bounds.blas import product
from gradlaw.laws.bounds.closed_forms import of_the_others
from gradlaw.laws.bounds.enclosure import Enclosure, Terms, choose, scale
from gradlaw.laws.bounds.estimates import Estimate, product_sums
from gradlaw.laws.bounds.sums import Adder, error_of, is_certified, unit_of
from gradlaw.spec.formats import float64

_SAMPLED = 64


def _unit(x: Enclosure) -> float:
    """Zero if the operand is no point, or a few of its elements already rule out a certificate."""
    sample = np.asarray(x.low.flat[:_SAMPLED])
    is_long = unit_of(sample) * 2.0**x.dtype.accumulator.precision < 4 * np.abs(sample).max()
    return 0.0 if is_long or (not x.is_point and x.spans.any()) else unit_of(x.low)


def _products(a: Enclosure, b: Enclosure, total: Array) -> Array:
    """How many of each sum's products are not zero."""
    left, right = (np.logical_or(x.low, x.high) for x in (a, b))
    if left.all() and right.all():
        return np.full(total.shape, float(left.shape[-1]))
    return product(left.astype(np.float64), right.astype(np.float64))


def enclose_product(a: Enclosure, b: Enclosure, adder: Adder) -> Enclosure | None:
    """Before its last rounding. None if anything is not finite, or could overflow."""
    if any(x.free or x.nan.any() or x.doubt.any() for x in (a, b)):
        return None
    total, mass, carried = product_sums(Estimate.of(a), Estimate.of(b))
    held = adder.dtype if adder.narrow else adder.dtype.accumulator
    if not mass.max() < scale(held).largest / 4:
        return None
    number = _products(a, b, total)
    narrow_adds = int(number.max()) - 1 if held is not adder.dtype.accumulator else 0
    unit = _unit(a) * _unit(b)
    terms = Terms(
        mass, number, unit if unit < np.inf else 0.0, max(narrow_adds, 0), adder.matrix_unit
    )
    # A lone product is rounded once, as the result is. float64 cannot hold it unrounded.
    is_rounded = (number > (held is not float64)) & ~is_certified(terms, adder._replace(dtype=held))
    is_rounded |= narrow_adds > 0 and number > 1
    share = scale(held).roundoff * (2 * adder.dtype.precision > held.precision)
    error = (
        error_of(terms, is_rounded, adder)
        + is_rounded * (share * (1 + (held is float64)) * mass)
        + carried
    )
    nowhere, unbounded = np.zeros(total.shape, bool), np.isinf(error)
    result = Enclosure(adder.dtype, total - error + 0.0, total + error + 0.0, nowhere, unbounded)
    if not error.any():
        result = replace(result, high=result.low)
    # Products that are zero, or that underflow to it, leave the sign to the order.
    is_signless = (mass == 0) & ((adder.zero != "positive") | (number > 0))
    result = choose(is_signless, result.either_zero(), result) if is_signless.any() else result
    return replace(result.anything(unbounded), terms=terms)


def row_product(x: Enclosure, axis: int) -> Enclosure:
    """Of single words, in any order, where no partial product leaves the range."""
    roundings = np.shape(x.low)[axis] * (1 + (x.dtype is float64))
    exact = Enclosure.point(x.dtype, x.low.prod(axis)).doubting(x.doubt.any(axis))
    return intervals.inflated(exact, roundings)


def other_factors(x: Enclosure, axis: int) -> Enclosure:
    """The same for each element's gradient, which may be the result over the element."""
    roundings = (np.shape(x.low)[axis] + 2) * (1 + (x.dtype is float64))
    return intervals.inflated(Enclosure.point(x.dtype, of_the_others(x.low, axis)), roundings)
