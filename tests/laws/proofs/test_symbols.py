"""The proofs trust that a symbol acts as what it stands for. These tests pin symbols to values."""

import operator
from itertools import product

import numpy as np
import pytest
import z3

import gradlaw as gl
from gradlaw.fast import arrays
from gradlaw.fast.arrays import NUMPY_TYPES, bits_of
from gradlaw.laws.proofs.calls import calls, shapes
from gradlaw.laws.proofs.prover import Prover, Refuted
from gradlaw.laws.proofs.symbols import polynomials
from gradlaw.laws.proofs.symbols.arrays import watched, watching
from gradlaw.laws.proofs.symbols.floats import value_of, word_of
from gradlaw.laws.proofs.symbols.integers import any_word, integers
from gradlaw.laws.proofs.symbols.paths import paths
from gradlaw.spec.errors import Refusal
from gradlaw.spec.ops import OPS
from gradlaw.spec.shapes import Signature

PROVER = Prover(600)


def test_every_possible_branch_is_taken_once_and_no_other():
    taken = []
    for path in paths(PROVER):
        (n,) = integers(path, "n")
        taken.append((bool(n > 0), bool(n > 5), bool(n > 0)))
    assert sorted(taken) == [(False, False, False), (True, False, True), (True, True, True)]


@pytest.mark.parametrize("name", ["add", "sub", "mul", "floordiv", "mod"])
def test_an_extent_computes_as_an_integer_does(name):
    operation = getattr(operator, name)
    for path in paths(PROVER):
        x, y = integers(path, "x y")
        path.assume(x == -7, y == 2)
        for got in (operation(x, y), operation(-7, y), operation(x, 2)):
            path.prove(got == operation(-7, 2), name)


@pytest.mark.parametrize(
    "function",
    [
        lambda w: (3 - w) >> 1,
        lambda w: 1 << (w & 63),
        lambda w: (w ^ 0x55 | 2) + -w,
        lambda w: w.bit_length(),
    ],
)
@pytest.mark.parametrize("word", [0, 200, 2**64 - 1])
def test_a_word_computes_as_an_integer_does(function, word):
    for path in paths(PROVER, by_bits=True):
        path.prove(function(any_word(path, z3.BitVecVal(word, 64))) == function(word), word)


@pytest.mark.parametrize("function", [lambda w: w << 10, lambda w: w >> w - 1])
def test_where_python_would_differ_nothing_is_proved(function):
    with pytest.raises(Refuted):
        for path in paths(PROVER, by_bits=True):
            function(any_word(path, z3.BitVec("w", 64)))
            path.prove(z3.BoolVal(True), "an overflow, or a negative shift")


@pytest.mark.parametrize("target", [gl.float32, gl.bfloat16, gl.float16, gl.float8_e4m3fn])
@pytest.mark.parametrize("source", [gl.float64, gl.float32])
@np.errstate(all="ignore")
def test_a_watched_array_computes_as_numpy_does(source, target):
    values = [0, -0.0, 1 + 2**-8, -(1 + 2**-8 + 2**-40), 464, -465, 3e-8, 2**-10, 1e39, np.nan]
    x = np.resize(values, 5000).astype(NUMPY_TYPES[source])
    expected = bits_of(arrays.finish(x.copy(), target)).tolist()
    for word, finished in zip(bits_of(x)[: len(values)].tolist(), expected, strict=False):
        with watching():
            got = arrays.finish(watched(source, z3.BitVecVal(word, source.bits), x.size), target)
        PROVER.valid(got.bits == finished, hex(word), by_bits=True)


def test_z3s_float8_e4m3fn_is_that_of_ml_dtypes():
    dtype = gl.float8_e4m3fn
    for word, value in enumerate(arrays.every_word(dtype).astype(np.float64)):
        number = value_of(dtype, z3.BitVecVal(word, 8))
        assert z3.is_true(z3.simplify(number == z3.FPVal(float(value), z3.Float64())))
        assert z3.simplify(word_of(dtype, number)) == (dtype.nan if np.isnan(value) else word)


def test_polynomials_cancel_and_differentiate():
    x, y = {("x",): 1}, {("y",): 1}
    squares = polynomials.mul(polynomials.add(x, y), polynomials.sub(x, y))
    assert squares == {("x", "x"): 1, ("y", "y"): -1}
    assert polynomials.partial_derivatives(squares) == {"x": {("x",): 2}, "y": {("y",): -2}}
    assert polynomials.sub(squares, squares) == {}


SMALL = range(4)
PARAMETERS = {
    "narrow": {"axis": SMALL, "start": SMALL, "length": SMALL},
    "pad": {"axis": SMALL, "start": SMALL, "extent": SMALL},
    "unfold": {"axis": SMALL, "size": SMALL, "stride": SMALL, "dilation": SMALL},
    "broadcast_along": {"axis": SMALL, "extent": SMALL},
    "squeeze": {"axis": SMALL},
    "reduce_to": {"shape": shapes(2)},
    "broadcast_to": {"shape": shapes(2)},
    "gather": {"axis": SMALL, "indices": shapes(3)},
    "broadcast_axes": {"axes": [(), (0,), (1,), (0, 1)], "shape": shapes(2)},
}


@pytest.mark.parametrize("name", PARAMETERS)
def test_the_calls_are_all_that_the_op_accepts(name):
    accepted = set()
    for shape, values in product(shapes(2), product(*PARAMETERS[name].values())):
        op = OPS[name](**dict(zip(PARAMETERS[name], values, strict=True)))
        try:
            op.check([Signature(gl.float32, shape)])
        except Refusal:
            continue
        accepted.add((op, (shape,)))
    assert accepted and set(calls(name, rank=2)) == accepted
