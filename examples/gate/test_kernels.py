import kernels
import numpy as np
from backend import backend

import gradlaw as gl
from gradlaw.testing import assert_same_words, check_function, law, laws_for, tensors

test_laws = laws_for(backend)


@law("neg.twice", x=tensors())
def negating_twice_changes_nothing(backend, x):
    assert_same_words(backend.neg(backend.neg(x)), x)


test_our_own_laws = laws_for(backend, laws=[negating_twice_changes_nothing])


def test_silu_follows_its_formula():
    check_function(kernels.silu, like=lambda x: x * gl.sigmoid(x), backward=kernels.silu_backward)


def test_the_predictions_are_pinned(gradlaw_snapshot):
    logits = kernels.silu(np.arange(-12, 12, dtype=np.float32).reshape(4, 6) / 7)
    gradlaw_snapshot({"logits": logits, "probabilities": kernels.softmax(logits, axis=1)})
