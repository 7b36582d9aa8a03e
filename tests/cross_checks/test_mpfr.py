"""Both implementations give MPFR's correctly rounded result."""

import os
from itertools import product
from unittest import mock

import numpy as np
import pytest

import gradlaw as gl
from cross_checks import hard_inputs, mpfr
from gradlaw.fast import functions
from gradlaw.spec.families import (
    ARITHMETIC,
    BINARY,
    DECISIONS,
    FUNCTIONS,
    FUSED,
    TRANSCENDENTAL,
    UNARY,
)
from gradlaw.spec.formats import FORMATS
from gradlaw.spec.ops import OPS

pytestmark = pytest.mark.slow

TYPES = [mpfr.numpy_type(name) for name in FORMATS]
WIDE = [dtype for dtype in TYPES if dtype.itemsize >= 4]
NARROW = [dtype for dtype in TYPES if dtype.itemsize <= 2]
BYTES = [dtype for dtype in TYPES if dtype.itemsize == 1]
# The float32 inputs whose logarithm, rounded to float64, is exactly a midpoint.
DOUBLE_ROUNDING_LOGS = [
    "0x1.827a74p-7", "0x1.2f1fd6p+3", "0x1.bacb4ap+25", "0x1.b121a6p+76", "0x1.6351d8p+95",
]  # fmt: skip
OF_TWO_NUMBERS = [op for op in BINARY if op not in DECISIONS]
KINDS = [hard_inputs.random, hard_inputs.edges, hard_inputs.near_midpoints]


def agree(op, *operands, to=None, stride=1):
    """`reference` takes only every `stride`th input."""
    dtype = operands[0].dtype if to is None else to
    wanted = mpfr.expected(op, dtype, *operands)
    methods = [("reference", "off", stride), ("fast", "off", 1)]
    for on, jit, step in methods + [("fast", "always", 1)] * (dtype == np.float32):
        some = [x[::step] for x in operands]
        with mock.patch.dict(os.environ, GRADLAW_JIT=jit):
            tensors = [gl.tensor(x, on=on) for x in some]
            got = getattr(gl, op)(*tensors, **({} if to is None else {"dtype": to.name})).numpy()
        assert got.dtype == dtype
        assert not mpfr.differences(got, wanted[::step], *some), (on, jit)


def every_word(dtype):
    return np.arange(1 << 8 * dtype.itemsize, dtype=f"u{dtype.itemsize}").view(dtype)


def inputs(kind, op, dtype):
    with np.errstate(all="ignore"):
        return kind(op, dtype, OPS[op].arity)


@pytest.mark.parametrize("dtype", NARROW, ids=str)
@pytest.mark.parametrize("op", [op for op in UNARY if op not in ("cast", *FUSED, *DECISIONS)])
def test_every_input_of_a_unary_op(op, dtype):
    agree(op, every_word(dtype), stride=5 if op in TRANSCENDENTAL and dtype.itemsize > 1 else 1)


@pytest.mark.parametrize(("source", "target"), list(product(NARROW, TYPES)), ids=str)
def test_every_input_of_a_cast(source, target):
    agree("cast", every_word(source), to=target)


@pytest.mark.parametrize("dtype", BYTES, ids=str)
@pytest.mark.parametrize("op", OF_TWO_NUMBERS)
def test_every_pair_of_a_binary_op(op, dtype):
    words = every_word(dtype)
    agree(op, np.repeat(words, 256), np.tile(words, 256))


@pytest.mark.parametrize("dtype", [dtype for dtype in NARROW if dtype not in BYTES], ids=str)
@pytest.mark.parametrize("op", OF_TWO_NUMBERS)
def test_random_pairs_in_16_bits(op, dtype):
    agree(op, *np.random.default_rng(16).choice(every_word(dtype), (2, 5000)))


@pytest.mark.parametrize("dtype", NARROW, ids=str)
def test_fma_in_narrow_formats(dtype):
    agree("fma", *inputs(hard_inputs.random, "fma", dtype))


@pytest.mark.parametrize("dtype", WIDE, ids=str)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("op", [*ARITHMETIC, *FUNCTIONS, "fma"])
def test_wide_formats(op, kind, dtype):
    agree(op, *inputs(kind, op, dtype))


@pytest.mark.parametrize(("source", "target"), list(product(WIDE, TYPES)), ids=str)
def test_casts_from_wide_formats(source, target):
    parts = [
        *inputs(hard_inputs.random, "cast", source),
        *inputs(hard_inputs.edges, "cast", source),
    ]
    if target.itemsize < source.itemsize:
        parts.append(hard_inputs.cast_midpoints(source, target))
    agree("cast", np.concatenate(parts), to=target)


@pytest.mark.parametrize("dtype", WIDE, ids=str)
def test_powers_that_are_exact_or_midpoints(dtype):
    agree("pow", *hard_inputs.exact_powers(dtype))


def test_logarithms_that_a_cast_from_float64_misrounds():
    x = np.array([float.fromhex(text) for text in DOUBLE_ROUNDING_LOGS], np.float32)
    agree("log", x)
    twice_rounded = mpfr.expected("log", np.dtype("float64"), x).astype(np.float32)
    assert len(mpfr.differences(twice_rounded, mpfr.expected("log", x.dtype, x), x)) == len(x)


@pytest.fixture(params=[-50, 50])
def sloppy_libm(request, monkeypatch):
    """Puts numpy's functions 50 to 100 ULPs off, and gives the list of calls to them."""
    calls = []

    def perturbed(function):
        def call(*arguments):
            calls.append(function)
            return function(*arguments) * (1 + request.param * 2.0**-52)

        return call

    def install():
        for op, estimate in list(functions._ESTIMATES.items()):
            if isinstance(estimate, np.ufunc):
                monkeypatch.setattr(np, estimate.__name__, perturbed(estimate))
                monkeypatch.setitem(functions._ESTIMATES, op, perturbed(estimate))
        return calls

    functions._table.cache_clear()
    yield install
    functions._table.cache_clear()


@pytest.mark.parametrize("op", [op for op in TRANSCENDENTAL if op not in ("rsqrt", "tanh", "erf")])
def test_libm_decides_no_word(op, sloppy_libm, monkeypatch):
    """The other functions do not call it."""
    monkeypatch.setenv("GRADLAW_JIT", "off")
    cases = [inputs(kind, op, dtype) for kind in KINDS for dtype in WIDE]
    if op == "pow":
        cases += [hard_inputs.exact_powers(dtype) for dtype in WIDE]
    else:
        cases += [[every_word(dtype)] for dtype in NARROW]

    def results():
        return [getattr(gl, op)(*map(gl.tensor, case)).numpy().tobytes() for case in cases]

    before = results()
    functions._table.cache_clear()
    calls = sloppy_libm()
    assert results() == before
    assert calls
