import numpy as np
import pytest

import gradlaw as gl
from gradlaw.fast import self_tests, tuning
from gradlaw.fast.arrays import NUMPY_TYPES, bits_of

TINY = {"CHUNK": 5, "BLOCK": 24, "PANEL": 36, "FEW": 2, "SHORT_ROW": 3}
SMALL = {"CHUNK": 33, "BLOCK": 150, "PANEL": 400, "FEW": 20, "SHORT_ROW": 4}
METHODS = {
    "as shipped": ({}, "off", False),
    "tiny blocks": (TINY, "off", False),
    "small blocks": (SMALL, "off", False),
    "fallbacks": ({}, "off", True),
    "fallbacks in blocks": (SMALL, "off", True),
    "jit": ({}, "always", False),
    "jit in blocks": (SMALL, "always", False),
}


@pytest.fixture
def each_method(monkeypatch):
    """Gives a loop over the ways to make `fast` take each of its paths on a few elements."""

    def methods():
        for name, (sizes, jit, falls_back) in METHODS.items():
            with monkeypatch.context() as patch:
                patch.setenv("GRADLAW_JIT", jit)
                for size, value in sizes.items():
                    patch.setattr(tuning, size, value)
                for test in self_tests.SELF_TESTS if falls_back else ():
                    patch.setitem(self_tests.OUTCOMES, test, False)
                yield name

    return methods


@pytest.fixture
def agree(each_method):
    """Asserts that a function of tensors has the reference's words by every method."""

    def outputs(function, tensors):
        results = function(*tensors)
        return [(y.shape, y.words) for y in (results if isinstance(results, list) else [results])]

    def check(function, *tensors):
        wanted = outputs(function, [gl.tensor(x, on="reference") for x in tensors])
        for method in each_method():
            assert outputs(function, tensors) == wanted, method

    return check


class Draw:
    """Seeded tensors, of awkward values in awkward layouts."""

    KINDS = ("ordinary", "ties", "specials", "zeros", "subnormal", "huge", "any word")

    def __init__(self):
        self.random = np.random.default_rng(0)

    def integer(self, low, high):
        return int(self.random.integers(low, high + 1))

    def choice(self, options):
        return options[self.integer(0, len(options) - 1)]

    def words(self, shape, dtype, kind):
        normal = gl.tensor(self.random.standard_normal(shape), dtype)
        words = bits_of(normal.numpy())
        signs = words & dtype.sign_bit

        def among(*options):
            return self.random.choice(np.array(options, words.dtype), shape) | signs

        specials = among(0, 1, dtype.largest, dtype.overflow, dtype.nan, dtype.magnitude_mask)
        return {
            "ordinary": words,
            "ties": among(0, dtype.one, dtype.one),
            "specials": np.where(self.random.random(shape) < 0.04, specials, words),
            "zeros": among(0) | dtype.sign_bit,
            "subnormal": words & ((2 << dtype.fraction_bits) - 1) | signs,
            "huge": among(dtype.largest, dtype.largest - 1, dtype.one),
            "any word": self.random.integers(0, 1 << dtype.bits, shape, words.dtype),
        }[kind]

    def dense(self, shape, dtype, kind):
        return gl.tensor(np.asarray(self.words(shape, dtype, kind)).view(NUMPY_TYPES[dtype]))

    def tensor(self, shape, dtype, kind=None):
        kind = kind or self.choice(("ordinary", "ordinary", *self.KINDS))
        layout = self.integer(0, 5) if shape else 5
        axis = self.integer(0, max(len(shape) - 1, 0))
        if layout == 0:
            return gl.permute(self.dense(shape[::-1], dtype, kind), range(len(shape))[::-1])
        if layout == 1:
            larger = (*shape[:axis], shape[axis] + 2, *shape[axis + 1 :])
            return gl.narrow(self.dense(larger, dtype, kind), axis, 1, shape[axis])
        if layout == 2:
            thin = (*shape[:axis], 1, *shape[axis + 1 :])
            return gl.broadcast_to(self.dense(thin, dtype, kind), shape)
        return self.dense(shape, dtype, kind)


@pytest.fixture
def draw():
    return Draw()
