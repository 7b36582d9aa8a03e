"""The estimates keep to their bounds, and every method gives the same words."""

import gmpy2
import numpy as np
import pytest

import gradlaw as gl
from gradlaw.fast import functions, grids, jit, polynomials, self_tests, tuning
from gradlaw.fast.polynomials import ERF_BEND, ERFC_BEND
from gradlaw.spec.families import TRANSCENDENTAL, UNARY

pytestmark = pytest.mark.slow

# A close call each of exp, log, sigmoid and exp2, and then large angles.
HARD = [2.0**-24, float.fromhex("0x1.2f1fd6p+3"), 2.0**-23, -150, 2.0**22, 2.0**22 + 1, 3e38]
ROOT = gmpy2.sqrt


def erf_over_x(u):
    x = ROOT(ERF_BEND.undone(u))
    return gmpy2.erf(x) / x


def scaled_erfc(u):
    x = ERFC_BEND.undone(u)
    return gmpy2.exp(x * x) * gmpy2.erfc(x) / (u + ERFC_BEND.centre)


FITS = {
    "exp2": (gmpy2.exp2, -0.5, 0.5),
    "exp2_less_one": (lambda r: (gmpy2.exp2(r) - 1) / r, -0.5, 0.5),
    "atanh": (lambda z: 2 * gmpy2.atanh(ROOT(z)) / ROOT(z), 1e-30, (3 - 8**0.5) ** 2),
    "sine": (lambda z: gmpy2.sin(ROOT(z)) / ROOT(z), 1e-30, np.pi**2 / 4),
    "erf": (erf_over_x, -1, 1 - 1e-15),
    "scaled_erfc": (scaled_erfc, -1, 1),
}


@pytest.mark.parametrize("name", FITS)
def test_a_polynomial_keeps_to_its_bound(name):
    function, low, high = FITS[name]
    x = np.linspace(low, high, 600)
    values = np.polynomial.polynomial.polyval(x, getattr(polynomials, name)())
    with gmpy2.context(precision=150):
        exact = np.array([float(function(gmpy2.mpfr(at))) for at in x.tolist()])
    assert np.abs(values / exact - 1).max() < 2.0**-45


@pytest.mark.parametrize(
    ("name", "end"),
    [("tanh", polynomials.TANH_IS_ONE), ("erf", 7), ("erfc", polynomials.ERFC_IS_ZERO)],
)
def test_an_estimate_of_our_own_keeps_to_its_bound(name, end):
    x = np.concatenate([np.linspace(-end, end, 4000), np.geomspace(1e-44, 1, 99)])
    x = x.astype(np.float32).astype(np.float64)
    with np.errstate(all="ignore"):
        assert np.abs(functions.estimate(name, x) / functions.evaluate(name, x) - 1).max() < 2**-45


@pytest.mark.parametrize(("name", "grid"), [("exp", grids._EXP), ("erfc", grids._ERFC)])
def test_an_estimate_on_a_grid_keeps_to_its_bound(name, grid):
    """Its series is worst midway between two points."""
    midways = grid.points()[:-1:3] + grid.step / 2 * np.random.default_rng(0).uniform(0.99, 1)
    x = np.concatenate([midways, np.geomspace(1e-44, 1, 99)]).astype(np.float32)
    with np.errstate(all="ignore"):
        estimate = grids.ON_GRIDS[name](functions.evaluate, x)
        assert np.abs(estimate / functions.evaluate(name, x.astype(float)) - 1).max() < 2**-45


@pytest.mark.parametrize("op", [op for op in TRANSCENDENTAL if op in UNARY])
def test_every_method_gives_the_references_words(op, agree, draw):
    agree(getattr(gl, op), gl.tensor(HARD, gl.float32))
    for kind, shape in zip(draw.KINDS, [(), (0, 3), *[(5, 9)] * 5], strict=True):
        agree(getattr(gl, op), draw.tensor(shape, gl.float32, kind))


@pytest.mark.parametrize("dtype", [gl.float64, gl.float32, gl.float16], ids=str)
def test_fma_by_every_method(dtype, agree, draw):
    for shapes in ([(), (), ()], [(7, 9), (), (9,)], [(), (4, 1), (4, 13)], [(0,), (), ()]):
        agree(gl.fma, *(draw.tensor(shape, dtype) for shape in shapes))
    agree(lambda x: gl.fma(3, x, -0.1), draw.tensor((5, 8), dtype))


def test_more_open_calls_than_one_round_holds(monkeypatch):
    x = gl.tensor(np.geomspace(1e5, 1e38, 3000), gl.float32)
    monkeypatch.setenv("GRADLAW_JIT", "off")
    wanted = gl.sin(x).words
    monkeypatch.setenv("GRADLAW_JIT", "always")
    monkeypatch.setattr(tuning, "CHUNK", 100)
    assert gl.sin(x).words == wanted


@pytest.mark.parametrize("op", ["exp", "log", "erfc"])
def test_compiled_code_leaves_few_calls_open(op):
    x = np.random.default_rng(0).standard_normal(10**6, np.float32)
    x[::9], x[1::9], x[2::9] = np.nan, -np.inf, 0
    left = []
    jit.functions().evaluate(op, x, lambda open_calls: left.extend(open_calls) or open_calls)
    assert len(left) < 20


def test_a_libm_that_reduces_angles_badly_is_not_trusted(monkeypatch):
    monkeypatch.setenv("GRADLAW_JIT", "off")
    monkeypatch.setattr(self_tests, "OUTCOMES", {})
    monkeypatch.setitem(functions._ESTIMATES, "sin", lambda x: np.sin(np.fmod(x, 2 * np.pi)))
    assert gl.sin(gl.tensor([2.0**127], gl.float32)).tolist() == [0.623385488986969]
    assert self_tests.OUTCOMES["libm_is_close"] is False
