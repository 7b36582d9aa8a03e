"""The values on which a user's kernel is tried. Each family changes plain ones."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gradlaw.fast.arrays import Array
from gradlaw.laws.judge.accuracy import EVERY_TEST, Measure

Dice = np.random.Generator


class Plain(NamedTuple):
    unit: Array
    """Normal numbers near 1, each row with a scale of its own, and with the example's signs."""
    size: float
    """Of the example's elements."""
    dice: Dice
    axis: int = -1
    """The one that the case is about."""
    given: Array = np.zeros(0)
    """The example's finite elements."""
    sign: int = 1
    """Of values that are all alike, such as the large ones at the ends."""

    @property
    def values(self) -> Array:
        return self.unit * self.size

    def is_drawn(self, share: float) -> Array:
        return self.dice.random(self.unit.shape) < share

    def one_in_each_row(self) -> Array:
        places = self.dice.integers(self.unit.shape[-1], size=(*self.unit.shape[:-1], 1))
        return np.asarray(np.arange(self.unit.shape[-1]) == places)


class Family(NamedTuple):
    name: str
    values: Callable[[Plain], Array]
    measure: Measure = Measure.SIZE
    """Only continuous values are measured, and for a gain only those that do not round alike."""


def _like_the_example(x: Plain) -> Array:
    if not x.given.any():
        return x.values
    return np.asarray(x.dice.choice(x.given, x.unit.shape) * x.dice.uniform(0.7, 1, x.unit.shape))


def _peaked(x: Plain) -> Array:
    """By a little, or by more than an exponential can hold."""
    margins = x.dice.choice([5, 12, 30, 200], (*x.unit.shape[:-1], 1))
    return np.asarray(x.unit + margins * x.one_in_each_row())


def _with_large_ends(x: Plain) -> Array:
    """In a long sum, a first or a last term that is left out shows only if it is large."""
    values = np.moveaxis(x.values / 8, x.axis, 0)
    for end in (0, -1):
        values[end] = 8 * x.sign * x.size * x.dice.uniform(1, 1.25, values.shape[1:])
    return np.moveaxis(values, 0, x.axis)


def _sparse(x: Plain) -> Array:
    """Zeros, but for the last element and one other. A sum of so few terms has a sharp bound."""
    is_kept = np.isin(np.arange(x.unit.size), [x.unit.size - 1, int(x.dice.integers(x.unit.size))])
    return np.where(is_kept.reshape(x.unit.shape), x.values, 0)


def _with_zeros(x: Plain) -> Array:
    values = np.where(x.is_drawn(0.25), 0, x.values)
    values[(0,) * (values.ndim - 1) or slice(1)] = 0
    return values


def _with_one(number: float) -> Callable[[Plain], Array]:
    def values(x: Plain) -> Array:
        found = x.values
        found.flat[x.dice.integers(found.size)] = number
        return found

    return values


def near(size: float) -> Family:
    return Family(f"values near {size:.3g}", lambda x: x.unit * size)


def _offset(offset: float, measure: Measure = Measure.NOTHING) -> Family:
    return Family(f"values on an offset of {offset:,}", lambda x: x.unit + offset, measure)


ORDINARY = Family("ordinary values", lambda x: x.values, EVERY_TEST)
LIKE_THE_EXAMPLE = Family("values like the example's", _like_the_example)
POSITIVE = Family("positive values", lambda x: np.abs(x.values))
NEGATIVE = Family("negative values", lambda x: -np.abs(x.values))
SIGNED = Family(
    "values of both signs", lambda x: np.where(x.is_drawn(0.5), x.values, -x.values), EVERY_TEST
)
OUTWEIGHED = Family("one operand far below the rest", lambda x: x.values * 2.0**-18, EVERY_TEST)
PEAKED = Family("peaked rows", _peaked)
LARGE_ENDS = Family("large values at the ends", _with_large_ends)
SPARSE = Family("sparse values", _sparse, Measure.NOTHING)
ONES = Family("ones", lambda x: np.ones(x.unit.shape), Measure.NOTHING)
CONSTANT = Family(
    "one value throughout",
    lambda x: np.full(x.unit.shape, x.sign * x.size * x.dice.uniform(0.5, 1)),
    Measure.NOTHING,
)
TIES = Family("small integers", lambda x: np.round(x.unit * 1.5) + 0.0, Measure.NOTHING)
ZEROS = Family("zeros among the values", _with_zeros, Measure.NOTHING)

BENIGN = (ORDINARY, POSITIVE, NEGATIVE, SIGNED, LARGE_ENDS)
"""On these, an error that no bound can explain is no mere loss of accuracy."""
HARD = (PEAKED, near(60), _offset(-120), _offset(120))
"""For each operand in turn, and at the example's own length too."""
OF_EACH = (
    *(SIGNED, NEGATIVE, OUTWEIGHED, near(1), near(6), near(400), ZEROS, *HARD),
    *(_offset(6, Measure.SIZE), _offset(-20), _offset(4000)),
)
TOGETHER = (LIKE_THE_EXAMPLE, POSITIVE, NEGATIVE, SIGNED, TIES, ZEROS, near(4), near(12), near(40))
# An eps shows only where the values are near it, or near its root or its square.
TINY = tuple(near(2.0**-exponent) for exponent in (4, 7, 10, 12, 17, 22, 27, 40, 53))
TINY_IN_FLOAT16 = TINY[:4]
SPECIAL = (
    Family("a NaN", _with_one(np.nan), Measure.NOTHING),
    Family("an infinity", _with_one(np.inf), Measure.NOTHING),
    Family(
        "masked values", lambda x: np.where(x.is_drawn(0.25), -np.inf, x.values), Measure.NOTHING
    ),
)
