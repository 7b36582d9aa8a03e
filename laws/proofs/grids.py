"""Programs whose inputs hold every combination of some values, for enumerating the judge."""

from collections.abc import Iterable, Mapping
from functools import cache
from itertools import product
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from gradlaw.fast.arrays import (
    NUMPY_TYPES,
    Array,
    as_float64,
    every_word,
    finish,
    to_array,
    to_words,
)
from gradlaw.spec.formats import Format
from gradlaw.spec.program import Argument, Program, Step
from gradlaw.spec.words import Words


def nearest(values: Array | float, dtype: Format) -> Array:
    """Rounded once to a format, and held as float64."""
    return as_float64(to_array(words_of(values, dtype)))


def words_of(values: Array | float, dtype: Format) -> Words:
    if not dtype.is_float:
        return to_words(np.asarray(values).astype(NUMPY_TYPES[dtype]))
    return to_words(finish(np.array(values, np.float64), dtype))


@cache
@np.errstate(invalid="ignore")
def every_value(dtype: Format) -> Array:
    return as_float64(every_word(dtype))


def grid(**values: Iterable[float]) -> dict[str, Array]:
    """One vector for each name. Together they run through every combination."""
    axes = np.meshgrid(*(np.array(each, np.float64) for each in values.values()), indexing="ij")
    return {name: axis.ravel() for name, axis in zip(values, axes, strict=True)}


def rows(values: Iterable[float], length: int) -> Array:
    """Every row of this length."""
    return np.array(list(product(values, repeat=length)), np.float64)


def step(op: str, *args: Argument, out: str = "y", **parameters: Any) -> Step:
    return Step(out, op, args, parameters)


def gradient_by(name: str) -> Step:
    return step("grad", "y", "g", name, out="gradient")


class Experiment(NamedTuple):
    dtype: Format
    inputs: dict[str, Array]
    steps: list[Step]
    kinds: Mapping[str, Format] = MappingProxyType({})
    """Of the inputs that are masks or indices."""

    @property
    def program(self) -> Program:
        """Only the last value is shown."""
        inputs = {
            name: words_of(x, self.kinds.get(name, self.dtype)) for name, x in self.inputs.items()
        }
        return Program(inputs, tuple(self.steps), (self.steps[-1].out,))
