"""Integers, bools and the ops that use them, in assertions, files, laws and formulas."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from safetensors.numpy import save_file

import gradlaw as gl
from commands import gradlaw
from gradlaw.testing import assert_same_words, assert_within_ulps, check_function, law, tensors
from gradlaw.testing.snapshots import Snapshot

LARGE = np.array([2**53, -1], np.int64)


def test_integers_and_bools_are_compared_exactly():
    assert_same_words(gl.tensor(LARGE), [2**53, -1])
    assert_same_words(gl.tensor([1.0, 2.0]) > 1, [False, True])
    with pytest.raises(AssertionError, match=f"got +{2**53 + 1}"):
        assert_within_ulps(LARGE + 1, LARGE, ulps=4)
    with pytest.raises(AssertionError, match=r"expected +True\n +got +False"):
        assert_within_ulps(LARGE < 0, [True, True], ulps=4)
    for other in (LARGE.astype(np.float64), LARGE.astype(np.uint64), [2.0**53, -1.0]):
        with pytest.raises(AssertionError, match="types differ"):
            assert_same_words(LARGE, other)


def test_files_and_snapshots_keep_the_kinds(tmp_path):
    values = {"i": LARGE, "j": np.int32([-7]), "m": LARGE < 0}
    changed = values | {"i": LARGE + 1, "m": LARGE > 0}
    Snapshot(tmp_path, "a", updates=True)({name: gl.tensor(x) for name, x in values.items()})
    Snapshot(tmp_path, "a", updates=False)(values)
    with pytest.raises(AssertionError, match=r"bool\[2\]: 2 of 2"):
        Snapshot(tmp_path, "a", updates=False)(changed)
    np.savez("b.npz", **{name: x.astype(x.dtype.newbyteorder(">")) for name, x in values.items()})
    assert gradlaw("diff", "a.safetensors", "b.npz").returncode == 0
    save_file(changed, "c.safetensors")
    done = gradlaw("diff", "b.npz", "c.safetensors", "--json", "-", "--html", "a.html")
    first = json.loads(done.stdout)["tensors"]["i"]["first"]
    assert first == {"index": [0], "a": str(2**53), "b": str(2**53 + 1), "ulps": None}


@settings(max_examples=10, derandomize=True, deadline=None)
@given(tensors("int32", [3], values="positive"), tensors(gl.bool, [3]))
def test_the_strategies_draw_kinds(counts, mask):
    assert (counts.dtype, mask.dtype) == (gl.int32, gl.bool)
    assert min(counts.tolist()) > 0


def test_a_law_takes_masks_indices_and_optional_operands():
    @law("mine", x=tensors(shape=[2, 3], values="integers"), mask=tensors("bool", [2, 3]))
    def mine(backend, x, mask):
        row, targets = gl.sum_along(x, axis=0), gl.tensor([2, 0], gl.int32)
        assert_same_words(backend.take(x, [-1], 1), gl.narrow(x, 1, 2, 1))
        assert_same_words(backend.clamp(x, high=1), gl.minimum(x, 1))
        assert_same_words(backend.rms_norm(x, 0.5, bias=row), gl.rms_norm(x, 0.5) + row)
        assert_same_words(backend.cross_entropy(x, targets), gl.cross_entropy(x, [2, 0]))
        (gradient,) = backend.gradients(gl.where, mask, x, 0)
        assert_same_words(gradient, gl.cast(mask, dtype=x.dtype))

    mine.check("fast")


def test_a_law_of_integers_fails_where_they_pass_through_a_float():
    @law("mine", x=tensors(shape=[4]))
    def adding_zero(backend, x):
        assert_same_words(backend.add(x, 0), x)

    adding_zero.check("fast", "int64")
    ops = {"add": lambda a, b: (a.astype(float) + b).astype(a.dtype)}
    with pytest.raises(AssertionError, match="int64"):
        adding_zero.check(gl.Adapter("floating", dtypes=["int64"], ops=ops), "int64")


PLACES = np.array([2, 0, 2])


@pytest.mark.parametrize(
    ("like", "right", "wrong"),
    [
        (lambda x: gl.where(x > 1, x * x, 0), lambda x: np.where(x > 1, x * x, 0), np.square),
        (lambda x: gl.take(x, PLACES, 1), lambda x: x[:, PLACES], lambda x: x[:, -PLACES]),
        (lambda x: gl.sort(gl.tril(x), 1), lambda x: np.sort(np.tril(x)), np.tril),
    ],
)
def test_a_formula_may_use_masks_and_indices(like, right, wrong):
    options = {"like": like, "shapes": [("n", 3)], "budget": "quick", "library": "numpy"}
    assert "0 inconclusive" in str(check_function(right, **options))
    with pytest.raises(AssertionError, match="violation"):
        check_function(wrong, **options)


def test_a_kernel_takes_floats_and_may_give_a_mask():
    with pytest.raises(gl.GradlawError, match="floats, and not int32"):
        check_function(np.abs, like=gl.abs, dtypes="int32")
    assert check_function(np.isnan, like=gl.isnan, budget="quick")
    with pytest.raises(AssertionError, match="violation"):
        check_function(np.isinf, like=gl.isnan, budget="quick")
