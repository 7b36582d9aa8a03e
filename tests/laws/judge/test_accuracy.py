"""Measured accuracy: its thresholds hold for chance, and a suspicion must repeat."""

import numpy as np
import pytest

import gradlaw as gl
from gradlaw.laws.judge import statistics

SHAPE = (256, 100)
EXACT = np.random.default_rng(99).standard_normal(SHAPE)
WAYS, EVERYWHERE = statistics.partitions(EXACT), np.ones(SHAPE, bool)


@np.errstate(all="ignore")
def excesses(errors, *, is_shared=False):
    found = [*statistics.too_large(errors, EVERYWHERE, WAYS, is_shared=is_shared)]
    weights = np.ones(SHAPE)
    return [*found, *statistics.gains(errors, 0 * errors, weights, 0, WAYS, is_shared=is_shared)]


@pytest.mark.parametrize("seed", range(20))
def test_errors_as_large_as_the_model_allows_raise_no_suspicion(seed):
    errors = np.random.default_rng(seed).standard_normal(SHAPE)
    assert not excesses(errors)
    assert not excesses(errors[:, :1] + 0 * errors, is_shared=True)


@pytest.mark.parametrize(
    ("where", "factor", "shift", "place"),
    [
        (np.s_[:], 1.2, 0, "throughout"),
        (np.s_[:], 0.5, 0.05, "throughout"),
        (np.s_[:, -1], 1.8, 0, "in one column"),
        (np.s_[:, -1], 0.3, 0.5, "in one column"),
        (np.s_[7], 2.2, 0, "in one row"),
        (np.s_[32:48, 16:32], 1.8, 0, "in one tile"),
        (np.abs(EXACT) < 0.01, 2.2, 0, "among elements of one magnitude"),
        (np.s_[3, 3], 0, 9, "in one element"),
    ],
)
def test_an_excess_is_found_in_its_place(where, factor, shift, place):
    errors = np.random.default_rng(1).standard_normal(SHAPE)
    errors[where] = errors[where] * factor + shift
    assert excesses(errors)[0].place == place


def softmax(scaled_when):
    calls = []

    def kernel(x, axis):
        wide = x.astype("f8")
        weights = np.exp(wide - wide.max(axis, keepdims=True, initial=-np.inf))
        calls.append(x.size > 1000)
        factor = 1.005 if scaled_when(sum(calls)) else 1
        return (factor * weights / weights.sum(axis, keepdims=True)).astype("f4").astype(x.dtype)

    return gl.Adapter("mine", dtypes=["bfloat16"], ops={"softmax": kernel})


@pytest.fixture
def measured(tmp_path):
    profile = tmp_path / "stepwise.toml"
    profile.write_text('gradlaw = 1\n[conventions.accumulator]\nsoftmax = "stepwise"\n')
    return lambda backend: gl.check(backend, ops="softmax", laws="op.accuracy", profile=profile)


def test_half_a_percent_is_named_with_its_evidence(measured):
    report = measured(softmax(lambda count: True))
    (result,) = report.to_json()["results"]
    assert (result["verdict"], result["evidence"]) == ("violation", ["measured accuracy"])
    assert "y is 0.50% too large throughout" in str(report)


def test_a_suspicion_that_does_not_repeat_is_neither_a_violation_nor_judged(measured):
    (result,) = measured(softmax(lambda count: count == 1)).to_json()["results"]
    assert result["verdict"] != "violation" and result["counts"]["inconclusive"] == 1


def truncated(x, dtype):
    nearest = np.asarray(x).astype(dtype)
    return np.asarray(nearest.view("u2") - (np.abs(nearest.astype("f4")) > np.abs(x))).view(dtype)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize("op", ["sum", "mean", "avg_pool"])
@pytest.mark.parametrize(
    ("store", "passes"),
    [
        (np.asarray, True),
        (lambda x, dtype: np.asarray(x * 1.005, dtype), False),
        (truncated, False),
    ],
)
def test_a_slight_error_shows_in_an_op_with_few_results(store, passes, op, dtype):
    def kernel(x, **parameters):
        wide = getattr(gl, op)(gl.tensor(x, gl.float32), **parameters).numpy()
        return store(wide, x.dtype)

    backend = gl.Adapter("mine", dtypes=[dtype], ops={op: kernel})
    assert gl.check(backend, ops=op, laws="op", fail_fast=True).passed == passes
