"""Users' own laws, and the strategies."""

import numpy as np
import pytest
from hypothesis import find, given, settings

import gradlaw as gl
from gradlaw.testing import assert_same_words, broadcastable_shapes, law, shapes, tensors

QUIET = settings(max_examples=1000, derandomize=True, database=None, deadline=None)


@law("neg.subtracts", x=tensors(shape=shapes()))
def negating_subtracts_from_zero(backend, x):
    assert_same_words(backend.neg(x), backend.sub(0, x))


@law("add.twice", x=tensors())
def doubling_is_adding(backend, x):
    assert_same_words(backend.run(lambda x: x + x, x), backend.mul(2, x))


def test_a_true_law_holds():
    doubling_is_adding.check("fast", "bfloat16")


def test_a_false_law_fails_on_its_smallest_example():
    with pytest.raises(AssertionError, match=r"float16\[\]: 1 of 1(?s:.*)0.0 became -0.0"):
        negating_subtracts_from_zero.check("fast", "float16")


def test_the_claim_is_about_the_backends_own_words():
    ops = {"mul": np.multiply, "add": lambda a, b: np.nextafter(a + b, 0)}
    with pytest.raises(AssertionError, match="1 ULP"):
        doubling_is_adding.check(gl.Adapter("off", dtypes=["float32"], ops=ops))


def test_a_law_that_nothing_judged_is_no_pass():
    with pytest.raises(gl.GradlawError, match="does not list add"):
        doubling_is_adding.check(gl.Adapter("small", dtypes=["float32"], ops={"mul": np.multiply}))


def test_gradients_come_from_the_backend():
    @law("mul.gradients", a=tensors(values="finite"), b=tensors(values="finite"))
    def each_gets_the_other(backend, a, b):
        assert_same_words(backend.gradients(gl.mul, a, b), (b, a))

    each_gets_the_other.check("reference")


def test_a_law_must_take_what_it_draws():
    with pytest.raises(gl.BadCase, match="must take a backend, and then y"):
        law("wrong", y=tensors())(lambda backend, x: None)


@pytest.mark.parametrize("word", [0x80000000, 0x7FC00000, 0xFF800000])
def test_tensors_reach_the_special_words(word):
    assert word in find(tensors("float32", [2]), lambda x: word in x.words, settings=QUIET).words


@settings(QUIET, max_examples=60)
@given(tensors(values="finite"), tensors(), broadcastable_shapes())
def test_what_is_left_open_is_shared(a, b, pair):
    assert (a.dtype, a.shape) == (b.dtype, b.shape)
    assert np.isfinite(a.numpy().astype(float)).all()
    assert len(np.broadcast_shapes(*pair)) == max(map(len, pair))
