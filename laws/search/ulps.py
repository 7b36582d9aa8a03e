"""Measures a scalar function's error in ULPs, and sets its budget."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gradlaw.backends.base import Backend, BackendFailure, reply_of, result_of
from gradlaw.engine.interpreter import answer
from gradlaw.fast.arrays import Array, as_float64, to_array
from gradlaw.fast.kernels import FAST
from gradlaw.laws.bounds.enclosure import scale
from gradlaw.laws.generators import palettes
from gradlaw.laws.generators.calls import call
from gradlaw.laws.generators.palettes import EDGE_COUNT, Dice
from gradlaw.laws.generators.sketch import one_call
from gradlaw.laws.generators.sources import FixedSource
from gradlaw.laws.judge.distances import flat_words, ulps_apart
from gradlaw.spec.conventions import MOST_PROBED_FOR_DIV, ULP_LADDER, most_ulps
from gradlaw.spec.families import BINARY, TRANSCENDENTAL
from gradlaw.spec.formats import Format
from gradlaw.spec.ops import OPS
from gradlaw.spec.program import Program
from gradlaw.spec.words import Words

_SAMPLES = 2**16 + 1

SURVEY_BINADES = range(-12, 11)
"""The powers of two by which a survey tells inputs apart. The two ends take in all beyond them."""


class Sample(NamedTuple):
    operands: list[int | float]
    """Words, but for a literal, which is a float."""
    expected: int
    actual: int
    binade: int


class Binade(NamedTuple):
    inputs: int
    ulps: int
    special: int
    """How many results are NaN or infinite where they should not be, or the reverse."""


class Survey(NamedTuple):
    op: str
    dtype: Format
    counts: dict[int, int]
    """How many inputs have each error. The special ones have none."""
    binades: list[Binade]
    """From the most negative first operand to the most positive."""
    worst: Sample | None
    special: Sample | None
    """Of the special ones, that whose first operand is nearest to zero."""
    budget: int | None = None


class _Measured(NamedTuple):
    """The inputs of one program that count. Each array has an element for each."""

    operands: list[Array | float]
    first: Array
    expected: Array
    actual: Array
    ulps: Array

    def sample(self, at: np.intp) -> Sample:
        operands = [x if isinstance(x, float) else int(x[at]) for x in self.operands]
        binade = int(_binades(self.first[at]))
        return Sample(operands, int(self.expected[at]), int(self.actual[at]), binade)


def _every_kind(dice: Dice) -> Array:
    """Every word of a small format; else a mix of all magnitudes, and of where functions bend."""
    if dice.dtype.bits <= 16 and dice.operand == 0:
        return np.arange(dice.size) % (1 << dice.dtype.bits)
    around_one = dice.words(dice.signs() * np.ldexp(dice.significands(), dice.roll(10) - 6))
    mixed = [around_one, around_one, palettes.spread(dice), palettes.any_word(dice)]
    return np.asarray(np.choose(np.arange(dice.size) // 4**dice.operand % 4, mixed))


def samples(op: str, dtype: Format) -> Iterator[Program]:
    source = FixedSource("ulps", op)
    shapes = [(_SAMPLES,)] * len(OPS[op].operands)
    yield one_call(call(op, *shapes), dtype, source, [_every_kind], None)
    if op in BINARY:  # libraries have shortcuts for literal bases and exponents
        for operands in [((EDGE_COUNT**2,), power) for power in (3.0, -2.0, -0.5)]:
            yield one_call(call(op, *operands), dtype, source, [palettes.positive], None)


@np.errstate(all="ignore")
def _measured(program: Program, given: Words) -> _Measured:
    exact, dtype = answer(program, FAST).values, given.dtype
    *operands, owed, got = (as_float64(to_array(x)) for x in (*exact.values(), given))
    smallest = scale(dtype).smallest_normal
    # Special operands, and what is flushed or underflows, have conventions of their own.
    counts = np.all([(np.abs(x) >= smallest) & np.isfinite(x) for x in operands], 0)
    counts &= ~((np.abs(owed) < 2 * smallest) & (np.abs(got) < smallest))
    counts &= ~(np.isnan(owed) & np.isnan(got)) & (dtype.has_infinity | ~np.isnan(owed))
    apart = ulps_apart(exact["y"], given)
    words = {name: flat_words(x)[counts] for name, x in program.inputs.items()}
    return _Measured(
        program.steps[-1].operands(words),
        operands[0][counts],
        flat_words(exact["y"])[counts],
        flat_words(given)[counts],
        np.where(np.isnan(owed) | np.isnan(got), np.uint64(dtype.sign_bit), apart)[counts],
    )


def _measurements(backend: Backend, op: str, dtype: Format) -> Iterator[_Measured]:
    for program in samples(op, dtype):
        reply = reply_of(backend, program)
        if isinstance(reply, BackendFailure) and reply.hung:
            raise reply
        if (given := result_of(reply, program, "y")) is not None:
            yield _measured(program, given)


def measure_ulps(backend: Backend, op: str, dtype: Format) -> int | None:
    """The largest error where the operands are normal, or None if nothing was measured."""
    return max(
        (int(x.ulps.max(initial=0)) for x in _measurements(backend, op, dtype)), default=None
    )


def approximation_of_div(backend: Backend, dtype: Format) -> int | None:
    """Its largest error, if that is an approximation's: common, small, and no mode of rounding."""
    found = list(_measurements(backend, "div", dtype))
    worst = max((int(x.ulps.max(initial=0)) for x in found), default=0)
    if not 0 < worst <= min(MOST_PROBED_FOR_DIV, most_ulps(dtype)):
        return None
    _, _, expected, actual, ulps = found[0]
    is_larger, is_off = actual > expected, ulps > 0
    sides = (is_larger[is_off], (is_larger ^ (expected >= dtype.sign_bit))[is_off])
    is_directed = worst == 1 and is_off.mean() < 0.75 and any(x.all() or not x.any() for x in sides)
    return None if is_directed or is_off.mean() < 0.01 else worst


def _binades(values: Array) -> Array:
    count = len(SURVEY_BINADES)
    rank = np.clip(np.frexp(values)[1] - 1 - SURVEY_BINADES[0], 0, count - 1)
    return np.asarray(np.where(values < 0, count - 1 - rank, count + rank))


def survey_of(backend: Backend, op: str, dtype: Format) -> Survey:
    """The errors that `measure_ulps` sees, by input and by size."""
    inputs, ulps, special = np.zeros((3, 2 * len(SURVEY_BINADES)), np.uint64)
    counts, worst, nearest = Counter[int](), [], []
    for each in _measurements(backend, op, dtype):
        larger = np.maximum(*(x & dtype.magnitude_mask for x in (each.expected, each.actual)))
        is_special = (each.ulps > 0) & (larger >= dtype.overflow)
        errors, binades = np.where(is_special, 0, each.ulps), _binades(each.first)
        np.add.at(inputs, binades, np.uint64(1))
        np.add.at(special, binades[is_special], np.uint64(1))
        np.maximum.at(ulps, binades, errors)
        counts.update(errors[~is_special].tolist())
        if errors.any():
            worst.append((-int(errors.max()), each.sample(errors.argmax())))
        if is_special.any():
            sizes = np.where(is_special, np.abs(each.first), np.inf)
            nearest.append((float(sizes.min()), each.sample(sizes.argmin())))
    by_binade = list(map(Binade, inputs.tolist(), ulps.tolist(), special.tolist()))
    examples = (min(worst)[1] if worst else None, min(nearest)[1] if nearest else None)
    return Survey(op, dtype, counts, by_binade, *examples)


def budget_for(op: str, dtype: Format, measured: int) -> int:
    """The first rung strictly above what was measured. An exact `sqrt` stays exact."""
    if op not in TRANSCENDENTAL and measured == 0:
        return 0
    if op == "div":
        return min(measured + 1, MOST_PROBED_FOR_DIV, most_ulps(dtype))
    return min([most_ulps(dtype), *(rung for rung in ULP_LADDER if rung > measured)])
