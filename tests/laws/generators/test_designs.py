"""The design holds what it promises, for every op."""

from itertools import combinations

import numpy as np
import pytest

import gradlaw as gl
from gradlaw.engine.interpreter import answer
from gradlaw.fast.arrays import to_words
from gradlaw.fast.kernels import FAST
from gradlaw.laws.generators.designs import LEVELS, RANKS, crossings, designed_call, sizes_of
from gradlaw.laws.generators.fixed_calls import ladder
from gradlaw.laws.generators.layouts import LAYOUTS, laid_out, repeats_values
from gradlaw.laws.generators.sketch import Sketch
from gradlaw.laws.generators.sources import FixedSource
from gradlaw.spec.families import FORWARD_OPS


def test_every_pair_of_levels_meets_and_the_first_rows_hold_every_level():
    columns = list(zip(*crossings(LEVELS**2), strict=True))
    assert all(len(set(zip(a, b, strict=True))) == LEVELS**2 for a, b in combinations(columns, 2))
    assert all(len(set(column[:LEVELS])) == LEVELS for column in columns)


@pytest.mark.parametrize("op", FORWARD_OPS)
def test_every_designed_call_is_valid_and_not_empty(op):
    for row in crossings(LEVELS**2):
        call = designed_call(
            op, sizes_of(op)[row.size], RANKS[row.rank], row.parameters, gl.float16
        )
        assert call.result is not None and 0 not in call.result, str(call)


@pytest.mark.parametrize("lengths", [range(31, 64), range(255, 512), range(4095, 8000)])
def test_the_ladder_has_every_remainder(lengths):
    assert {length % 8 for length in ladder(12) if length in lengths} == set(range(8))


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_layout_keeps_the_words_and_is_not_plain(name):
    x = np.arange(120, dtype="f4").reshape(2, 3, 4, 5)
    sketch = Sketch(gl.float32, FixedSource())
    view = laid_out(sketch, to_words(x), LAYOUTS[name], "x")
    (words,) = answer(sketch.program([view]), FAST).values.values()
    assert sketch.inputs["x"].buffer != x.tobytes() and words.shape == x.shape
    assert (words == to_words(x)) != repeats_values(name)
