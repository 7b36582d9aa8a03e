"""The bounds of rows and layers hold the usual formulas, and no wrong one."""

from math import erf

import numpy as np
import pytest
from ml_dtypes import bfloat16

from gradlaw.laws.judge.accuracy import Measure
from gradlaw.spec.profile import SPEC
from gradlaw.spec.verdicts import Verdict
from replies_by_hand import program_of, under, verdict_on

F32, INF, NAN = np.float32, np.inf, np.nan
ONE, HUNDREDS = F32([1]), np.full(9, 100, np.float16)
OFFSET = F32([40000, 40001, 40002, 40003])


def normal(*shape, seed=0, dtype=F32):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def measured(program, profile=SPEC, **given):
    return verdict_on(program, profile, Measure.SIZE | Measure.GAIN, **given)


@pytest.mark.parametrize(
    ("program", "profile", "seen"),
    [
        (program_of("gelu", F32([INF, INF])), under("gelu", gelu_limit="nan"), {"y": NAN}),
        (program_of("gelu", F32([-13.24]), approximate="tanh"), SPEC, {"y": NAN}),
        (
            program_of("norm_along", HUNDREDS, axis=0),
            under("norm_along", squares="plain"),
            {"y": INF},
        ),
        (program_of("norm_along", HUNDREDS, axis=0, g=np.float16(1)), SPEC, {"d": 0}),
        (program_of("logaddexp", -INF * ONE, -INF * ONE, g=0 * ONE), SPEC, {"d": NAN}),
        (program_of("logaddexp", INF * ONE, ONE, g=ONE), SPEC, {"d2": np.e}),
        (program_of("variance_along", OFFSET, axis=0), SPEC, {"y": 0}),
        (program_of("variance_along", OFFSET[[0, 0]], axis=0), SPEC, {"y": -1e-9}),
        (program_of("cross_entropy", F32([[-INF] * 32 + [10]]), np.array([32])), SPEC, {"y": NAN}),
        (program_of("softplus", F32([-20])), SPEC, {"y": 0}),
        (program_of("remainder", F32([-1]), F32([3])), SPEC, {"y": -1}),
        (program_of("remainder", F32([6]), F32([3]), g=ONE), SPEC, {"d2": -1}),
        (program_of("round", F32([2.5])), SPEC, {"y": 3}),
        (program_of("prod_along", F32([2, 0, 3]), axis=0, g=F32(1)), SPEC, {"d": [0, NAN, 0]}),
    ],
    ids=lambda x: x.steps[0].op if hasattr(x, "steps") else "",
)
def test_an_edge_that_is_got_wrong_is_a_violation(program, profile, seen):
    assert verdict_on(program, profile, **seen) is Verdict.VIOLATION


def test_gelu_may_cancel_in_its_tail_but_not_take_the_other_form():
    x = 3 * normal(2000)
    program, gate = program_of("gelu", x), F32([erf(z) for z in x * F32(0.5**0.5)])
    assert measured(program, y=x / 2 * (1 + gate)) is Verdict.ALLOWED
    by_tanh = x / 2 * (1 + np.tanh(F32(0.7978845608) * (x + F32(0.044715) * x**3)))
    assert measured(program_of("gelu", x, approximate="tanh"), y=by_tanh) is Verdict.ALLOWED
    assert measured(program, y=by_tanh) is Verdict.VIOLATION


def test_a_running_sum_may_be_a_scan_but_not_a_difference_of_totals():
    x = normal(8, 256) * F32(2) ** (np.arange(256, dtype=F32) / 16)
    program, scan = program_of("cumsum", x, axis=1), x.copy()
    for step in 2 ** np.arange(8):
        scan[:, step:] = scan[:, step:] + scan[:, :-step]
    assert measured(program, y=scan) is Verdict.ALLOWED
    later = x[:, ::-1].cumsum(1)[:, ::-1]
    assert measured(program, y=later[:, :1] - later + x) is Verdict.VIOLATION


def test_batch_norm_may_fold_its_mean_into_the_bias_but_not_move_its_eps():
    x, mean, variance = 1000 + normal(400, 3), F32([1000] * 3), F32([0.5, 1, 2])
    program, factor = (
        program_of("batch_norm", x, mean, variance, eps=0.01),
        (variance + F32(0.01)) ** -0.5,
    )
    assert measured(program, y=x * factor - mean * factor) is Verdict.ALLOWED
    assert measured(program, y=(x - mean) / (np.sqrt(variance) + 0.01)) is Verdict.VIOLATION


def test_a_bias_is_added_to_a_rounded_product_only_stepwise():
    x, weight, bias = (normal(*shape, dtype=bfloat16) for shape in ((9, 16), (7, 16), (7,)))
    program = program_of("linear", x, weight, bias)
    twice = (F32(x) @ F32(weight).T).astype(bfloat16) + bias
    assert verdict_on(program, y=twice) is Verdict.VIOLATION
    assert verdict_on(program, under("linear", accumulator="stepwise"), y=twice) is Verdict.ALLOWED


def flash(q, k, v, g, *, block=16, diagonal=0, rescales=True):
    """Causal, by an online softmax, with each weight rounded before it enters a product."""
    dtype, (q, k, v, g) = q.dtype, map(F32, (q, k, v, g))
    scale = F32(q.shape[-1] ** -0.5)
    scores = np.where(np.tri(len(q), len(k), diagonal), q @ k.T * scale, F32(-INF))
    top, total, y = F32(-INF), F32(0), F32(0)
    for start in range(0, len(k), block):
        part = scores[:, start : start + block]
        before, top = top, np.maximum(top, part.max(1, keepdims=True))
        weights, fade = np.exp(part - top), np.exp(before - top)
        total = total * fade + weights.sum(1, keepdims=True)
        y = y * (fade if rescales else 1) + F32(weights.astype(dtype)) @ v[start : start + block]
    y, weights = F32((y / total).astype(dtype)), np.exp(scores - (top + np.log(total)))
    slopes = F32((weights * (g @ v.T - (g * y).sum(1, keepdims=True))).astype(dtype))
    dv = F32(weights.astype(dtype)).T @ g
    return {"y": y, "d": slopes @ k * scale, "d2": slopes.T @ q * scale, "d3": dv}


@pytest.mark.parametrize("dtype", [F32, bfloat16, np.float16])
def test_attention_may_be_a_flash_kernel_but_no_faulty_one(dtype):
    *operands, g = (normal(96, 32, seed=seed, dtype=dtype) for seed in range(4))
    program, right = program_of("attention", *operands, g=g, causal=True), flash(*operands, g)
    assert measured(program, **right) is Verdict.ALLOWED
    for fault in ({"diagonal": 1}, {"rescales": False}):
        assert measured(program, **flash(*operands, g, **fault)) is Verdict.VIOLATION
    for name in right:
        assert measured(program, **right | {name: right[name] * 1.02}) is Verdict.VIOLATION
