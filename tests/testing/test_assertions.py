"""`assert_same_words` and `assert_within_ulps`, on the values of each library."""

import ml_dtypes
import numpy as np
import pytest

import gradlaw as gl
from gradlaw.testing import assert_same_words, assert_within_ulps
from gradlaw.testing.snapshots import Snapshot


def made(library, values, dtype="float32"):
    array = np.array(values, getattr(np, dtype, None) or getattr(ml_dtypes, dtype))
    if library == "torch":
        import torch

        return torch.tensor(values, dtype=getattr(torch, dtype), requires_grad=True)
    if library == "jax":
        import jax

        return jax.numpy.asarray(array)
    return gl.tensor(array) if library == "gradlaw" else array


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("library", ["numpy", "torch", "jax", "gradlaw"])
def test_the_sign_of_a_zero_is_seen(library, dtype):
    x = made(library, [[1.0, -0.0, np.nan]], dtype)
    assert_same_words(x, made("numpy", [[1.0, -0.0, -np.nan]], dtype))
    assert_same_words([[1, -0.0, np.nan]], x)
    with pytest.raises(AssertionError, match=r"(?s)at \[0, 1\].*1 0.0 became -0.0"):
        assert_same_words(x, [[1, 0.0, np.nan]])
    assert_within_ulps(x, [[1, 0.0, np.nan]], 0)


@pytest.mark.parametrize(
    ("actual", "expected", "said"),
    [
        (np.ones(2, "f4"), np.ones(2, "f8"), "types differ"),
        (np.ones((1, 2)), np.ones(2), "shapes differ"),
        (np.ones(2), 1.0, "shapes differ"),
        (np.array([1, 2]), [1, 3], r"at \[1\]"),
        (np.array([1, 2]), [1, 2.5], "types differ"),
        ({"a": np.ones(1)}, {"a": np.ones(1), "b": np.ones(1)}, "b .* only in expected"),
        ([np.ones(1), {"w": np.ones(1)}], [np.ones(1), {"w": np.zeros(1)}], r"1\.w  float64"),
    ],
)
def test_what_differs_is_named(actual, expected, said):
    for check in (assert_same_words, lambda *pair: assert_within_ulps(*pair, ulps=4)):
        with pytest.raises(AssertionError, match=said):
            check(actual, expected)


def test_a_payload_counts_only_when_asked():
    with pytest.raises(AssertionError, match="another NaN"):
        assert_same_words(np.array(np.nan), -np.array(np.nan), any_nan=False)


def test_ulps_are_counted_across_zero_but_not_to_infinity():
    tiny, largest = np.float32(1e-45), np.finfo(np.float32).max
    assert_within_ulps(tiny, -tiny, 2)
    for actual, expected, ulps in [(tiny, -tiny, 1), (largest, np.inf, 9), (tiny, np.nan, 2**70)]:
        with pytest.raises(AssertionError, match="not within"):
            assert_within_ulps(actual, expected, ulps)


@pytest.mark.parametrize("value", [None, "1.0", {}, [], np.array([None]), np.ma.array([1.0])])
def test_what_holds_no_words_is_no_pass(value):
    with pytest.raises(gl.BadCase):
        assert_same_words(value, value)


@pytest.mark.parametrize("ulps", [-1, 0.5, True, None])
def test_ulps_are_a_count(ulps):
    with pytest.raises(gl.BadCase, match="whole number"):
        assert_within_ulps(1.0, 1.0, ulps)


def test_a_snapshot_that_could_not_be_read_back_is_not_written(tmp_path):
    with pytest.raises(gl.GradlawError, match="__metadata__"):
        Snapshot(tmp_path, "test", updates=True)({"__metadata__": np.ones(2)})
    assert not list(tmp_path.iterdir())
