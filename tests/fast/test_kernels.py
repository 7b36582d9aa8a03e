"""`fast` gives the same words for every layout, and on both sides of its block boundaries."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gradlaw as gl
from gradlaw.fast import close_calls, tuning
from gradlaw.spec.families import BINARY, UNARY

SHAPE = (3, 18, 10)
# Each makes a view with SHAPE, by moving a tensor of the shape beside it.
LAYOUTS = {
    "contiguous": (SHAPE, lambda x: x),
    "column-major": ((10, 18, 3), lambda x: gl.permute(x, [2, 1, 0])),
    "rotated": ((10, 3, 18), lambda x: gl.permute(x, [1, 2, 0])),
    "narrowed": ((3, 18, 13), lambda x: gl.narrow(x, 2, 1, 10)),
    "repeated rows": ((3, 10), lambda x: gl.broadcast_along(x, 1, 18)),
    "one element": ((), lambda x: gl.broadcast_to(x, SHAPE)),
    "overlapping": ((3, 53), lambda x: gl.unfold(x, 1, size=10, stride=2, dilation=2)),
}
CALLS = {
    **{op: getattr(gl, op) for op in (*UNARY, "sum", "mean")},
    **{op: lambda x, op=op: getattr(gl, op)(x, gl.narrow(x, 1, 2, 1)) for op in BINARY},
    **{
        f"{op} {axis}": lambda x, op=op, axis=axis: getattr(gl, op)(x, axis)
        for op in ("sum_along", "max_along")
        for axis in range(3)
    },
    "cast": lambda x: gl.cast(x, gl.float16),
    "reduce_to": lambda x: gl.reduce_to(x, [18, 1]),
    "reshape": lambda x: gl.reshape(x, [30, 18]),
    "concat": lambda x: gl.concat(x, gl.pad(x, 1, 1, 20), axis=1),
    "gather": lambda x: gl.gather(x, 2, [9, 0, 0, 4]),
    "scatter": lambda x: gl.scatter(x, 1, [2, 0, 2] * 6, 3),
    "fold by lanes": lambda x: gl.fold(x, 1, size=10, stride=1, extent=27),
    "fold by windows": lambda x: gl.fold(x, 0, size=18, stride=2, extent=22),
    "matmul": lambda x: gl.narrow(x, 1, 0, 2) @ gl.permute(x, [0, 2, 1]),
}
WIDE = [np.float32, np.float64]


def normal(shape, dtype=np.float64, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


@pytest.mark.parametrize("dtype", [gl.float64, gl.float32, gl.bfloat16], ids=str)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_references_words(layout, dtype):
    shape, view = LAYOUTS[layout]
    x = view(gl.tensor(normal(shape), dtype))
    assert x.shape == SHAPE
    for name, function in CALLS.items():
        assert function(x).words == function(gl.tensor(x, on="reference")).words, name


@pytest.mark.parametrize("dtype", WIDE)
@pytest.mark.parametrize("shape", [(70_001,), (9000, 3), (3, 9000), (2, 8193, 1)], ids=str)
def test_long_sums_stay_in_order(shape, dtype):
    array = normal(shape, dtype)
    for x in (gl.tensor(array), gl.permute(gl.tensor(array.T), range(len(shape))[::-1])):
        # A running sum has only one possible order.
        assert float(gl.sum(x)) == np.cumsum(array)[-1]
        for axis in range(len(shape)):
            assert np.array_equal(gl.sum_along(x, axis).numpy(), array.cumsum(axis).take(-1, axis))


@pytest.mark.parametrize("dtype", WIDE)
@pytest.mark.parametrize(
    ("batch", "rows", "inner", "columns"),
    [
        (1, 1, 2 * tuning.BLOCK + 1, 1),
        (1, 2, tuning.BLOCK // 6 + 1, 3),
        (1, tuning.BLOCK // 100 + 1, 20, 100),
        (1, 2, 9, tuning.BLOCK + 1),
        (tuning.BLOCK // 400 + 2, 20, 9, 20),
        (1, 64, 17, tuning.BLOCK // (8 * 64)),
    ],
)
def test_matmul_past_its_blocks(batch, rows, inner, columns, dtype):
    a, b = normal((batch, rows, inner), dtype), normal((batch, inner, columns), dtype, seed=1)
    folded = (a[..., None] * b[:, None]).cumsum(2)[:, :, -1]
    assert np.array_equal((gl.tensor(a) @ gl.tensor(b)).numpy(), folded)


@pytest.mark.parametrize("dtype", WIDE)
@pytest.mark.parametrize("op", ["exp", "log", "tanh", "sigmoid", "pow", "sqrt", "div"])
def test_elementwise_ops_past_their_chunks(op, dtype):
    # The period is prime, so each value meets many places in a chunk. Some need settling.
    period = np.append(
        normal(97, dtype), dtype([np.nan, -np.inf, float.fromhex("0x1.2f1fd6p+3"), -720])
    )
    length = 2 * tuning.CHUNK + 1
    operands = [period, period[::-1]] if op in BINARY else [period]
    wanted = getattr(gl, op)(*(gl.tensor(x, on="reference") for x in operands)).numpy()
    got = getattr(gl, op)(*(gl.tensor(np.resize(x, length)) for x in operands))
    assert got.numpy().tobytes() == np.resize(wanted, length).tobytes()


def test_numpys_error_state_makes_no_difference():
    with np.errstate(all="raise"):
        assert gl.log(1 / gl.tensor([0, np.inf], gl.float16)).tolist() == [np.inf, -np.inf]


def test_another_thread_does_not_change_the_precision_of_a_settling(monkeypatch):
    precisions = []

    def interrupted(name, mp, x):
        if name != "exp":
            return mp.log(x)
        with mp.workprec(320), ThreadPoolExecutor(1) as pool:  # as in a second round
            pool.submit(close_calls.settle, "log", gl.float64, 3.0).result()
            precisions.append(mp.prec)
        return mp.exp(x)

    monkeypatch.setattr(close_calls, "exactly", interrupted)
    close_calls.settle("exp", gl.float64, 1.0)
    assert precisions == [320]
