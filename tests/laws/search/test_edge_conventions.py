"""`probe` finds each convention of masks, indices and layers, and its model accepts the backend."""

import numpy as np
import pytest

import gradlaw as gl
from gradlaw.check.api import request_for
from gradlaw.check.job import run_check
from gradlaw.laws.search.probe import probe
from gradlaw.spec.profile import SPEC, Scope
from gradlaw.workers.tasks import Workers

pytestmark = pytest.mark.slow


def ours(op, *operands, **parameters):
    return getattr(gl, op)(*map(gl.tensor, operands), **parameters).numpy()


def last_argmax(x, axis):
    return x.shape[axis] - 1 - np.flip(x, axis).argmax(axis)


def nans_skipped(x, axis):
    top = np.fmax.reduce(x, axis, keepdims=True)
    return (x == top).argmax(axis)


def zeros_ordered(x, axis):
    return np.lexsort((~np.signbit(x) & (x == 0), x), axis)


def nans_first(x, axis):
    return np.lexsort((x, ~np.isnan(x)), axis)


def first_wins(x, indices, updates, axis):
    slices = updates.reshape(*x.shape[:axis], indices.size, *x.shape[axis + 1 :])
    return ours("put_at", x, indices.ravel()[::-1], np.flip(slices, axis), axis=axis)


def middle_wins(x, indices, updates, axis):
    order = np.roll(np.arange(indices.size), indices.size // 2)
    slices = updates.reshape(*x.shape[:axis], indices.size, *x.shape[axis + 1 :])
    return ours("put_at", x, indices.ravel()[order], slices.take(order, axis), axis=axis)


def from_the_front(x, indices, axis):
    if (indices < 0).any():
        raise IndexError("a negative index")
    return ours("take", x, indices, axis=axis)


def plain_attention(q, k, v, mask=None, causal=False, scale=None):
    scores = q @ k.mT * np.float32(max(q.shape[-1], 1) ** -0.5 if scale is None else scale)
    if mask is not None:
        scores = np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + mask
    if causal:
        scores = np.where(np.tri(*scores.shape[-2:]), scores, -np.inf)
    return ours("softmax", scores, axis=-1) @ v


def undefined_variance(x, axis, correction):
    y = ours("variance_along", x, axis=axis, correction=correction)
    return y if x.shape[axis] > correction else y * np.float32(np.nan)


def as_c_casts(x, dtype):
    target = np.dtype(str(dtype))
    return x.astype(target) if target.kind == "i" else ours("cast", x, dtype=dtype)


def gelu_of_the_product(x, approximate):
    return np.where(x == -np.inf, np.nan, ours("gelu", x, approximate=approximate))


CHOICES = [
    ("argmax_along", last_argmax, "index_tie", "last"),
    ("argmax_along", nans_skipped, "nan_winner", "skipped"),
    ("argsort", zeros_ordered, "zero_rank", "ordered"),
    ("argsort", nans_first, "nan_order", "first"),
    ("put_at", first_wins, "duplicate_index", "first"),
    ("put_at", middle_wins, "duplicate_index", "any"),
    ("take", from_the_front, "negative_index", "refused"),
    ("sign", lambda x: (x > 0).astype(x.dtype) - (x < 0), "nan_sign", "zero"),
    ("sign", lambda x: np.where(x == 0, x, np.sign(x)), "zero_result", "operand"),
    ("gelu", gelu_of_the_product, "gelu_limit", "nan"),
    ("variance_along", undefined_variance, "zero_count", "nan"),
    ("norm_along", lambda x, axis: np.sqrt((x * x).sum(axis)), "squares", "plain"),
    ("attention", plain_attention, "no_key", "nan"),
    ("cast", as_c_casts, "cast_overflow", "unspecified"),
]


def quietly(*progress):
    pass


@pytest.mark.parametrize(("op", "kernel", "convention", "value"), CHOICES)
@np.errstate(all="ignore")
def test_it_is_found_and_is_then_no_violation(op, kernel, convention, value):
    backend = gl.Adapter("choosing", dtypes=["float32", "bool", "int64"], ops={op: kernel})
    request = request_for([op], ["float32"], ["op.value"], "quick", 0, None, fail_fast=False)
    outcome = run_check(Workers(backend), request, quietly)
    assert outcome.profile.departures[Scope(convention, op, gl.float32)] == value
    assert not outcome.failed


def test_integers_follow_the_formats():
    backend = gl.Adapter("last", dtypes=["float32", "int64"], ops={"argmax_along": last_argmax})
    request = request_for(
        ["argmax_along"], ["int64"], ["op.kinds"], "standard", 0, None, fail_fast=True
    )
    (result,) = run_check(Workers(backend), request, quietly).results
    assert result.reasons[0] == "index_tie = last" and not result.failures


def test_the_specs_own_words_depart_in_nothing():
    ops = sorted({op for op, *_ in CHOICES} - {"attention"})
    backend = gl.Adapter(
        "same",
        dtypes=["float32", "bool", "int64"],
        ops={op: lambda *xs, op=op, **named: ours(op, *xs, **named) for op in ops},
    )
    assert probe(Workers(backend), ops, [gl.float32], quietly).departures == SPEC.departures
