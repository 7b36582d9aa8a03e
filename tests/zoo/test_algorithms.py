"""The correct backends are right by float64 numpy, whatever the checker says of them."""

import numpy as np
import pytest

from zoo import engine as engine_module
from zoo.checks import twin_of
from zoo.correct import CORRECT
from zoo.engine import Engine, EngineAdapter, Var
from zoo.planting import Call, Draw
from zoo.tuned import Tuned

# As a share of the largest result.
TOLERANCE = {"bfloat16": 2**-5, "float16": 2**-8, "float32": 2**-18, "float64": 2**-46}
TUNED = {name: ops for name, (engine, ops) in CORRECT.items() if twin_of(engine) is Tuned}


def logsumexp(x, axis):
    return np.logaddexp.reduce(x, axis, keepdims=True)


def rms_norm(x, eps):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + eps)


def windows(x, spans, stride):
    return np.lib.stride_tricks.sliding_window_view(x, spans, (2, 3))[:, :, ::stride, ::stride]


def conv2d(x, weight, stride, padding, dilation):
    x = np.pad(x, [(0, 0), (0, 0), (padding, padding), (padding, padding)])
    lanes = windows(x, [(extent - 1) * dilation + 1 for extent in weight.shape[2:]], stride)
    return np.einsum("ncyxij,fcij->nfyx", lanes[..., ::dilation, ::dilation], weight)


FORMULAS = {
    "sum": np.sum,
    "sum_along": np.sum,
    "reduce_to": lambda x, shape: x.sum(0),
    "mean": np.mean,
    "mean_along": np.mean,
    "avg_pool": lambda x, size, stride: windows(x, (size, size), stride).mean((4, 5)),
    "matmul": np.matmul,
    "conv2d": conv2d,
    "softmax": lambda x, axis: np.exp(x - logsumexp(x, axis)),
    "log_softmax": lambda x, axis: x - logsumexp(x, axis),
    "logsumexp": lambda x, axis: logsumexp(x, axis).squeeze(axis),
    "cross_entropy": lambda x, targets: (logsumexp(x, 1) - x)[range(len(x)), targets].mean(),
    "layer_norm": lambda x, eps: rms_norm(x - x.mean(-1, keepdims=True), eps),
    "rms_norm": rms_norm,
    "silu": lambda x: x / (1 + np.exp(-x)),
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "div": np.divide,
}


def calls(op, draw):
    """Calls on the arrays that `draw` makes: short, long, strided, and with a negative axis."""
    rows = [draw(3, 5), draw(2, 1031, mean=1), draw(70, 4).T[::-1]]
    match op:
        case "matmul":
            pairs = [((3, 5), (5, 2)), ((40, 131), (131, 35)), ((2, 1, 3, 9), (4, 9, 2))]
            return [Call(draw(*a), draw(*b)) for a, b in pairs]
        case "conv2d":
            shapes = [((3, 3), 1, 1, 1), ((3, 3), 1, 0, 1), ((2, 5), 2, 2, 2), ((1, 1), 3, 0, 1)]
            return [
                Call(draw(2, 3, 7, 10), draw(9, 3, *size), stride=s, padding=p, dilation=d)
                for size, s, p, d in shapes
            ]
        case "avg_pool":
            return [Call(draw(2, 2, 7, 8), size=3, stride=2)]
        case "div":
            return [Call(draw(4, 9), draw(9, mean=6)), Call(draw(mean=3), draw(mean=6))]
        case "log" | "sqrt":
            return [Call(draw(50, mean=6))]
        case "reduce_to":
            return [Call(x, shape=x.shape[1:]) for x in rows]
        case "cross_entropy":
            return [Call(x, targets=list(range(len(x)))) for x in rows]
        case "layer_norm" | "rms_norm":
            return [Call(x, eps=0.01) for x in rows]
        case "sum" | "mean" | "exp" | "silu":
            return [Call(x) for x in (*rows, draw())]
    return [Call(x, axis=axis) for x in rows for axis in (0, -1)]


def assert_close(got, expected, share):
    assert got.shape == expected.shape
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(got, expected, rtol=0, atol=share * scale)


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("name", TUNED)
def test_values_and_gradients_agree_with_float64(name, dtype):
    for op in TUNED[name]:
        for call in calls(op, Draw(dtype)):
            doubles = [x.astype(np.float64) for x in call.operands]
            value = np.asarray(FORMULAS[op](*doubles, **call.parameters))
            call.cotangent = Draw(dtype, seed=1)(*value.shape, mean=0.5)
            exact = Call(*doubles, cotangent=call.cotangent.astype(np.float64), **call.parameters)
            expected = [value, *exact.results(Engine(), op)[1:]]
            for got, right in zip(call.results(CORRECT[name][0](), op), expected, strict=True):
                assert_close(got, right, TOLERANCE[dtype])


@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("name", TUNED)
def test_special_values_go_where_they_do_in_the_plain_engine(name, dtype, special):
    for op in TUNED[name]:
        for call in calls(op, Draw(dtype))[:3]:
            first = call.operands[0]
            first.flat[: max(1, first.size // 5)] = special
            got, expected = (call.results(e(), op)[0] for e in (CORRECT[name][0], Engine))
            assert_close(got, expected, TOLERANCE[dtype])


@pytest.mark.parametrize("name", TUNED)
def test_empty_tensors_give_what_they_do_in_the_plain_engine(name):
    draw, geometry = Draw("float16"), {"stride": 1, "padding": 2, "dilation": 1}
    empties = [draw(0, 3), draw(3, 0)]
    images = [draw(0, 2, 4, 4), draw(1, 0, 4, 4), draw(1, 2, 0, 4)]
    cases = [
        *[(op, Call(x)) for op in ("sum", "mean", "exp", "silu") for x in empties],
        *[(op, Call(x, eps=0.1)) for op in ("layer_norm", "rms_norm") for x in empties],
        *[
            (op, Call(x, axis=1))
            for op in ("sum_along", "mean_along", "softmax", "log_softmax", "logsumexp")
            for x in empties
        ],
        *[("matmul", Call(x, x.T)) for x in empties],
        *[("conv2d", Call(x, draw(2, x.shape[1], 3, 3), **geometry)) for x in images],
        ("cross_entropy", Call(empties[0], targets=[])),
    ]
    for op, call in cases:
        results = call.results(CORRECT[name][0](), op), call.results(Engine(), op)
        for got, expected in zip(*results, strict=True):
            np.testing.assert_array_equal(got, expected, strict=True)


@pytest.mark.parametrize("op", TUNED["Tuned"])
def test_second_derivatives_agree_with_the_plain_engine(op):
    def second_derivatives(engine):
        draw = Draw("float64")
        call = calls(op, draw)[0]
        operands = [Var(x) for x in call.operands]
        y = EngineAdapter(engine).entry(op)(*operands, **call.parameters)
        gradient = engine.grad(y, engine.mul(y, Var(draw(*y.shape))), operands[0])
        cotangent = Var(draw(*gradient.shape))
        return [engine.grad(gradient, cotangent, x).value for x in operands]

    for got, expected in zip(*map(second_derivatives, (Tuned(), Engine())), strict=True):
        assert_close(got, expected, 2**-40)


def test_chunks_do_not_change_a_product(monkeypatch):
    draw = Draw("float32")
    call = Call(draw(3, 1, 7, 9), draw(2, 9, 5))
    whole = call.results(Engine(), "matmul")
    monkeypatch.setattr(engine_module, "PRODUCTS_AT_ONCE", 100)
    for got, expected in zip(call.results(Engine(), "matmul"), whole, strict=True):
        np.testing.assert_array_equal(got, expected, strict=True)


@pytest.mark.parametrize(
    ("op", "parameters", "shape"),
    [
        ("sum_along", {"axis": -1}, (2, 3)),
        ("unsqueeze", {"axis": -1}, (2, 3, 4, 1)),
        ("broadcast_along", {"axis": -2, "extent": 5}, (2, 3, 5, 4)),
        ("fold", {"axis": -1, "size": 4, "stride": 1, "extent": 6, "dilation": 1}, (2, 6)),
        ("permute", {"axes": [-1, 0, -2]}, (4, 2, 3)),
        ("broadcast_axes", {"axes": [-1], "shape": [2, 3, 4, 5]}, (2, 3, 4, 5)),
    ],
)
def test_a_negative_axis_counts_from_the_end(op, parameters, shape):
    value, gradient = Call(Draw("float32")(2, 3, 4), **parameters).results(Engine(), op)
    assert (value.shape, gradient.shape) == (shape, (2, 3, 4))
