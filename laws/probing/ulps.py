"""Measures a scalar function's error in ULPs, and sets its budget."""

from collections.abc import Iterator

import numpy as np

from gradlaw.backends.base import Backend, BackendFailure, ask
from gradlaw.engine.interpreter import answer
from gradlaw.fast.arrays import Array, as_float64, to_array
from gradlaw.fast.kernels import FAST
from gradlaw.laws.bounds.enclosure import scale
from gradlaw.laws.generators import palettes
from gradlaw.laws.generators.calls import call
from gradlaw.laws.generators.palettes import EDGE_COUNT, Dice
from gradlaw.laws.generators.sketch import one_call
from gradlaw.laws.generators.sources import FixedSource
from gradlaw.laws.judge.comparing import ulps_apart
from gradlaw.spec.cases import Outputs
from gradlaw.spec.conventions import ULP_LADDER, most_ulps
from gradlaw.spec.formats import Format
from gradlaw.spec.program import Program

_SAMPLES = 2**16 + 1


def _survey(dice: Dice) -> Array:
    """Every word of a small format; else a mix of all magnitudes, and of where functions bend."""
    if dice.dtype.bits <= 16 and dice.operand == 0:
        return np.arange(dice.size) % (1 << dice.dtype.bits)
    around_one = dice.words(dice.signs() * np.ldexp(dice.significands(), dice.roll(10) - 6))
    mixed = [around_one, around_one, palettes.spread(dice), palettes.any_word(dice)]
    return np.asarray(np.choose(np.arange(dice.size) // 4**dice.operand % 4, mixed))


def _samples(op: str, dtype: Format) -> Iterator[Program]:
    source = FixedSource("ulps", op)
    shapes = [(_SAMPLES,)] * (2 if op == "pow" else 1)
    yield one_call(call(op, *shapes), dtype, source, [_survey], None)
    if op == "pow":  # libraries have shortcuts for literal bases and exponents
        for operands in [((EDGE_COUNT**2,), power) for power in (3.0, -2.0, -0.5)]:
            yield one_call(call(op, *operands), dtype, source, [palettes.positive], None)


@np.errstate(all="ignore")
def measure_ulps(backend: Backend, op: str, dtype: Format) -> int | None:
    """The largest error where operands and result are normal, or None if nothing was measured."""
    worst = None
    for program in _samples(op, dtype):
        try:
            reply = ask(backend, program)
        except BackendFailure as failure:
            if failure.hung:
                raise
            continue
        exact = answer(program, FAST).values
        given = reply.values.get("y") if isinstance(reply, Outputs) else None
        if given is None or (given.dtype, given.shape) != (dtype, exact["y"].shape):
            continue
        # Subnormals and special values have conventions and laws of their own.
        magnitudes = [np.abs(as_float64(to_array(words))) for words in (*exact.values(), given)]
        normal = np.all([(m >= scale(dtype).smallest_normal) & (m < np.inf) for m in magnitudes], 0)
        worst = max(worst or 0, int(ulps_apart(exact["y"], given)[normal].max(initial=0)))
    return worst


def budget_for(op: str, dtype: Format, measured: int) -> int:
    """The first rung strictly above what was measured. An exact `sqrt` stays exact."""
    if op == "sqrt" and measured == 0:
        return 0
    return min([most_ulps(dtype), *(rung for rung in ULP_LADDER if rung > measured)])
