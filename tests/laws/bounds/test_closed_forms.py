"""A closed form holds the spec's words, and is about as narrow as intervals are."""

import numpy as np
import pytest

import gradlaw as gl
from gradlaw.engine.interpreter import answer
from gradlaw.fast.arrays import as_float64, to_array
from gradlaw.fast.kernels import FAST
from gradlaw.laws.bounds import kernels
from gradlaw.laws.generators import palettes, rows
from gradlaw.laws.generators.calls import call
from gradlaw.laws.generators.sketch import one_call
from gradlaw.laws.generators.sources import FixedSource
from gradlaw.laws.judge import forward_models, gradient_models
from gradlaw.laws.judge.steps import Walk
from gradlaw.spec.profile import SPEC

CALLS = [
    *(call(op, (6, 200), axis=1) for op in ("softmax", "log_softmax", "logsumexp")),
    *(call(op, (6, 200), eps=1e-5) for op in ("layer_norm", "rms_norm")),
    call("matmul", (20, 200), (200, 9)),
]


@np.errstate(all="ignore")
def widths(program, values):
    found = {}
    for step, allowed in Walk(program, values, SPEC).allowed():
        assert allowed.holds(as_float64(to_array(values[step.out]))).all()
        found[step.out] = float(np.median(allowed.high - allowed.low))
    return found


@pytest.mark.parametrize("palette", [rows.scattered, rows.outliers, palettes.positive])
@pytest.mark.parametrize("dtype", [gl.float64, gl.float32, gl.bfloat16], ids=str)
@pytest.mark.parametrize("valid", CALLS, ids=lambda valid: valid.op.name)
def test_it_is_sound_and_as_sharp_as_intervals(valid, dtype, palette, monkeypatch):
    program = one_call(valid, dtype, FixedSource(), [palette], rows.scattered)
    values = answer(program, FAST).values
    closed = widths(program, values)
    for module in (forward_models, gradient_models):
        monkeypatch.setattr(module, "enclosed", lambda *given: None)
    monkeypatch.setattr(kernels, "enclose_product", lambda *given: None)
    general = widths(program, values)
    least = 2.0**dtype.min_exponent
    assert all(closed[name] <= 1.5 * general[name] + least for name in closed), (closed, general)
