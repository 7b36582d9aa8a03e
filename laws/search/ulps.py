"""Measures a scalar function's error in ULPs, and sets its budget."""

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
from gradlaw.laws.judge.distances import band_counts, ulps_apart
from gradlaw.spec.conventions import ULP_LADDER, most_ulps
from gradlaw.spec.families import TRANSCENDENTAL
from gradlaw.spec.formats import Format
from gradlaw.spec.ops import OPS
from gradlaw.spec.program import Program

_SAMPLES = 2**16 + 1

SURVEY_BINADES = range(-12, 11)
"""The powers of two by which a survey tells inputs apart. The two ends take in all beyond them."""


class Survey(NamedTuple):
    op: str
    dtype: Format
    counts: list[int]
    """How many inputs have an error in each of the `ULP_BANDS`."""
    worst_by_binade: list[int]
    """From the most negative first operand to the most positive."""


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
    if OPS[op].takes_literal:  # libraries have shortcuts for literal bases and exponents
        for operands in [((EDGE_COUNT**2,), power) for power in (3.0, -2.0, -0.5)]:
            yield one_call(call(op, *operands), dtype, source, [palettes.positive], None)


@np.errstate(all="ignore")
def survey_of(backend: Backend, op: str, dtype: Format) -> Survey | None:
    """The errors where the operands are normal, or None if nothing was measured."""
    inputs, errors = [], []
    for program in samples(op, dtype):
        reply = reply_of(backend, program)
        if isinstance(reply, BackendFailure) and reply.hung:
            raise reply
        if (given := result_of(reply, program, "y")) is None:
            continue
        exact = answer(program, FAST).values
        *operands, owed, got = (as_float64(to_array(x)) for x in (*exact.values(), given))
        smallest = scale(dtype).smallest_normal
        # Special operands, and what is flushed or underflows, have conventions of their own.
        counts = np.all([(np.abs(x) >= smallest) & np.isfinite(x) for x in operands], 0)
        counts &= ~((np.abs(owed) < 2 * smallest) & (np.abs(got) < smallest))
        counts &= ~(np.isnan(owed) & np.isnan(got)) & (dtype.has_infinity | ~np.isnan(owed))
        apart = ulps_apart(exact["y"], given)
        inputs.append(operands[0][counts])
        errors.append(
            np.where(np.isnan(owed) | np.isnan(got), np.uint64(dtype.sign_bit), apart)[counts]
        )
    return _survey_from(op, dtype, *map(np.concatenate, (inputs, errors))) if inputs else None


def _survey_from(op: str, dtype: Format, inputs: Array, errors: Array) -> Survey:
    count = len(SURVEY_BINADES)
    rank = np.clip(np.frexp(inputs)[1] - 1 - SURVEY_BINADES[0], 0, count - 1)
    worst = np.zeros(2 * count, np.uint64)
    np.maximum.at(worst, np.where(inputs < 0, count - 1 - rank, count + rank), errors)
    return Survey(op, dtype, band_counts(errors).tolist(), worst.tolist())


def measure_ulps(backend: Backend, op: str, dtype: Format) -> int | None:
    survey = survey_of(backend, op, dtype)
    return max(survey.worst_by_binade) if survey else None


def budget_for(op: str, dtype: Format, measured: int) -> int:
    """The first rung strictly above what was measured. An exact `sqrt` stays exact."""
    if op not in TRANSCENDENTAL and measured == 0:
        return 0
    return min([most_ulps(dtype), *(rung for rung in ULP_LADDER if rung > measured)])
