"""Every method of `fast` gives the reference's words: in blocks, by a fallback, and by numba."""

import subprocess
import sys
from functools import partial
from math import prod

import numpy as np
import pytest

import gradlaw as gl
from gradlaw.fast import tuning, wide_functions
from gradlaw.fast.arrays import bits_of, every_word
from gradlaw.fast.blocks import blocks
from gradlaw.spec.families import BINARY, UNARY
from gradlaw.spec.formats import FORMATS
from gradlaw.spec.ops.selection import select, winners

pytestmark = pytest.mark.slow

each_format = pytest.mark.parametrize("dtype", FORMATS.values(), ids=str)
EXTENTS = (0, 1, 1, 2, 2, 3, 3, 5, 8, 9, 17, 25, 37)


def shape_of(draw, rank, most=700):
    while prod(shape := tuple(draw.choice(EXTENTS) for _ in range(rank))) > most:
        pass
    return shape


@pytest.mark.parametrize("shape", [(), (7,), (3, 0), (3, 4, 5), (1, 9, 1)], ids=str)
@pytest.mark.parametrize("limit", [0, 1, 4, 5, 6, 19, 20, 21, 60])
def test_blocks_cover_a_shape_once_and_in_order(shape, limit):
    places = np.arange(prod(shape)).reshape(shape)
    parts = [np.ravel(places[block]).tolist() for block in blocks(shape, limit)]
    assert [place for part in parts for place in part] == list(range(prod(shape)))
    assert all(0 < len(part) <= max(limit, 1) for part in parts)


@each_format
def test_elementwise_ops(dtype, draw, agree):
    for shape in ((), (0, 3), (6,), (5, 7)):
        a, b = draw.tensor(shape, dtype, "specials"), draw.tensor(shape, dtype)
        for op in (getattr(gl, name) for name in UNARY if name != "cast"):
            agree(op, a)
        for op in map(partial(getattr, gl), BINARY):
            agree(lambda a, b, op=op: [op(a, b), op(-0.0, a), op(b, 0), op(b, 3)], a, b)
        agree(lambda a, b: [select(a, b, b, a), select(0, 1, a, 2), select(a, 0, 1, -0.0)], a, b)
        agree(lambda b: [gl.cast(b, target) for target in FORMATS.values()], b)


@each_format
def test_a_chosen_nan_keeps_its_word(dtype, draw, agree):
    x = draw.dense((40,), dtype, "any word").numpy()
    bits_of(x)[::3] |= dtype.overflow | 1
    agree(lambda a: [gl.relu(a), gl.minimum(a, 1), gl.max_along(a, 0)], gl.tensor(x))


@each_format
def test_sums_and_maxima(dtype, draw, agree):
    for _ in range(40):
        x = draw.tensor(shape_of(draw, draw.integer(1, 4)), dtype)
        axis = draw.integer(0, len(x.shape) - 1)
        target = [draw.choice((1, extent)) for extent in x.shape]
        agree(partial(gl.reduce_to, shape=target), x)
        agree(partial(gl.sum_along, axis=axis), x)
        if x.shape[axis]:
            agree(lambda x, axis=axis: [gl.max_along(x, axis), winners(x, axis)], x)


@pytest.mark.parametrize("kind", ["ordinary", "ties", "specials", "any word"])
def test_the_maximum_of_a_long_axis(kind, draw, agree):
    for dtype in (gl.float32, gl.float8_e5m2):
        agree(lambda x: [gl.max_along(x, 1), winners(x, 1)], draw.dense((4, 151, 2), dtype, kind))


@each_format
@pytest.mark.parametrize("chains", [7, 8, 9, 19])
def test_sums_of_many_chains(dtype, chains, draw, agree):
    for kind in ("ordinary", "zeros", "specials"):
        x = draw.dense((3, chains, 2, 5), dtype, kind)
        agree(lambda x: [gl.reduce_to(x, [chains, 1, 1]), gl.reduce_to(x, [3, chains, 1, 1])], x)


@each_format
def test_scatter_and_fold(dtype, draw, agree):
    for _ in range(20):
        x = draw.tensor(shape_of(draw, 3), dtype)
        axis, extent = draw.integer(0, 2), draw.integer(1, 4)
        indices = [draw.integer(0, extent - 1) for _ in range(x.shape[axis])]
        agree(partial(gl.scatter, axis=axis, indices=indices, extent=extent), x)
        axis, stride, dilation = draw.integer(0, 1), draw.integer(1, 3), draw.integer(1, 2)
        windows, size = x.shape[axis : axis + 2]
        if windows and size:
            extent = (windows - 1) * stride + (size - 1) * dilation + draw.integer(1, stride)
            steps = {"size": size, "stride": stride, "dilation": dilation}
            agree(partial(gl.fold, axis=axis, extent=extent, **steps), x)


@each_format
def test_matmul(dtype, draw, agree):
    for _ in range(30):
        count, rows, inner, columns = shape_of(draw, 4, most=3000)
        a = draw.tensor((*draw.choice([(count,), (), (2, 1)]), rows, inner), dtype)
        agree(gl.matmul, a, draw.tensor((count, inner, columns), dtype))


@pytest.mark.parametrize("dtype", [gl.float32, gl.float64], ids=str)
@pytest.mark.parametrize(
    "extents", [(725, 3, 17), (3, 5, 1449), (13, 800, 725), (2, 9000, 2), (700, 40, 3)], ids=str
)
@pytest.mark.parametrize("jit", ["off", "always"])
def test_matmul_past_the_shipped_sizes(dtype, extents, jit, draw, monkeypatch):
    monkeypatch.setenv("GRADLAW_JIT", jit)
    a, b = (draw.dense(shape, dtype, "ordinary") for shape in (extents[:2], extents[1:]))
    wanted = 0
    for column, row in zip(a.numpy().T, b.numpy(), strict=True):
        wanted = wanted + column[:, None] * row
    assert np.array_equal((a @ b).numpy(), wanted)


def test_the_bit_trick_rounds_as_ml_dtypes_does_around_every_bfloat16():
    lows = np.array([0, 1, 0x7FFF, 0x8000, 0x8001, 0xFFFF], np.uint32)
    x = ((np.arange(2**16, dtype=np.uint32) << 16)[:, None] | lows).view(np.float32)
    got = gl.cast(gl.tensor(x), gl.bfloat16).numpy()
    with np.errstate(all="ignore"):
        wanted = np.where(np.isnan(x), gl.bfloat16.nan, bits_of(x.astype(got.dtype)))
    assert np.array_equal(bits_of(got), wanted)


@pytest.mark.parametrize("dtype", [f for f in FORMATS.values() if f.bits <= 16], ids=str)
def test_every_narrow_word_widens_exactly(dtype, monkeypatch):
    monkeypatch.setattr(tuning, "FEW", 2)
    x = gl.tensor(every_word(dtype))
    assert gl.cast(x, gl.float32).words == gl.cast(gl.tensor(x, on="reference"), gl.float32).words


def test_the_quick_float64_exp_keeps_its_bound_and_doubts_little(draw, monkeypatch):
    ranges = (1e-9, 1e-3, 1, 30, 708)
    x = np.concatenate([draw.random.uniform(-top, top, 100_000) for top in ranges])
    (wanted, _), scale, _ = wide_functions.exp(x)
    assert wide_functions.quick_exp(x)[1].mean() < 0.01
    monkeypatch.setattr(wide_functions, "_QUICK_ERROR", 7 * 2.0**-64)  # with nothing in hand
    quick, doubtful = wide_functions.quick_exp(x)
    assert np.array_equal(quick[~doubtful], np.ldexp(wanted, scale)[~doubtful])


def test_float64_exp_where_it_leaves_the_normal_numbers(agree):
    edges = [-745.2, -745.1, -720, -708.4, -708.39, -708, -0.0, 708, 709.78, 709.79, 1e300, np.nan]
    agree(gl.exp, gl.tensor([edges, edges, edges, [-edge for edge in edges]]))


def test_a_literal_zero_keeps_its_sign_whichever_came_first():
    one = gl.tensor([1.0])
    signs = [np.signbit((one * zero).numpy()[0]) for zero in (0, -0.0, 0.0, -0.0)]
    assert signs == [False, True, False, True]


DIGEST = """
import hashlib, numpy as np, gradlaw as gl
digest = hashlib.sha256()
for dtype in (gl.float64, gl.float32, gl.bfloat16):
    whole = np.random.default_rng(0).integers(-2**40, 2**40, (2, 3, 140, 140))
    x = gl.tensor(whole / 2**38, dtype)
    weight = gl.narrow(gl.narrow(x, 2, 0, 3), 3, 0, 3)
    results = [f(x) for f in (gl.exp, gl.log, gl.tanh, gl.sigmoid, gl.sqrt, gl.sum, gl.relu)]
    results += [x @ x, gl.sum_along(x, 2), gl.sum_along(x, 3), gl.max_along(x, 3)]
    for f in (lambda x, w: gl.max_pool(gl.relu(x) * -1, 3, 2), gl.conv2d):
        y, pullback = gl.vjp(f, x, weight)
        results += [y, *pullback(y + 0.1)]
    for y in results:
        digest.update(y.numpy().tobytes())
print(digest.hexdigest())
"""


def test_the_words_do_not_depend_on_numpys_instructions_or_on_threads(monkeypatch):
    def digest():
        command = [sys.executable, "-c", DIGEST]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    usual = digest()
    optional = np.show_config("dicts")["SIMD Extensions"].get("found", [])
    monkeypatch.setenv("NPY_DISABLE_CPU_FEATURES", " ".join(optional))
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "4")
    assert digest() == usual != ""
