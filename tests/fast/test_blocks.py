"""A large composite, run in blocks or by a shortcut, has the words of its composition."""

from functools import partial

import numpy as np
import pytest

import gradlaw as gl
from gradlaw.backends.builtin import Implementation
from gradlaw.engine.tensor import stored
from gradlaw.fast import attention, products, sums, tuning
from gradlaw.fast.kernels import FAST
from gradlaw.fast.shortcuts import SHORTCUTS
from gradlaw.laws.generators.sketch import Sketch
from gradlaw.spec.declaration import Composite
from gradlaw.spec.families import having
from gradlaw.spec.formats import DTYPES

pytestmark = pytest.mark.slow

FORMATS = (gl.float32, gl.float32, gl.float32, gl.float64, gl.bfloat16, gl.float8_e4m3fn)
ROWS, LONG, PLANES = (3, 4, 13), (150,), (2, 4, 3, 7)
HEADS = (2, 2, 9, 3)


def integers(extent, *shape):
    return gl.tensor(np.random.default_rng(1).integers(0, extent, shape, np.int32))


def norm(op):
    return lambda x, weight=None, bias=None: op(x, 1e-3, weight=weight, bias=bias)


def along(op):
    shapes = ((ROWS, -1), (ROWS, 1), (LONG, 0))
    return [(partial(op, axis=axis), shape) for shape, axis in shapes]


SOME_KEYS = gl.tensor(np.random.default_rng(2).random((9, 9)) < np.arange(9)[:, None] / 9)
LABELS = integers(13, 12)
CALLS = {
    **{op: [(getattr(gl, op), ROWS)] for op in ("silu", "softplus", "leaky_relu", "mean", "isinf")},
    **{op: along(getattr(gl, op)) for op in ("softmax", "log_softmax", "logsumexp", "sort")},
    **{op: along(getattr(gl, op)) for op in having(Composite) if op.endswith("_along")},
    **{op: [(partial(getattr(gl, op), diagonal=1), ROWS)] for op in ("tril", "triu")},
    **{
        op: [(norm(getattr(gl, op)), *x) for x in ([ROWS], [ROWS, (13,), (13,)], [LONG, LONG])]
        for op in ("layer_norm", "rms_norm")
    },
    "gelu": [(gl.gelu, ROWS), (partial(gl.gelu, approximate="tanh"), ROWS)],
    "logaddexp": [(gl.logaddexp, ROWS, (4, 1)), (lambda x: gl.logaddexp(x, x), ROWS)],
    "clamp": [(gl.clamp, ROWS, (), (13,))],
    "group_norm": [(lambda x, *given: gl.group_norm(x, 2, *given), PLANES, (4,), (4,))],
    "batch_norm": [
        (lambda x, *given: gl.batch_norm(x, None, None, *given, True), PLANES, (4,), (4,)),
        (lambda x, mean, w: gl.batch_norm(x, mean, abs(mean), w, w), PLANES, (4,), (4,)),
    ],
    "running_statistics": [(gl.running_statistics, PLANES, (4,), (4,))],
    "linear": [(gl.linear, ROWS, (5, 13), (5,)), (gl.linear, (2, 90), (3, 90), (3,))],
    "cross_entropy": [
        (partial(gl.cross_entropy, targets=LABELS.tolist()), (12, 13)),
        (partial(gl.cross_entropy, targets=LABELS, ignore_index=LABELS.tolist()[1]), (12, 13)),
        (partial(gl.cross_entropy, targets=integers(150, 1)), (1, 150)),
    ],
    "take_along": [
        (lambda x: gl.take_along(x, integers(26, 3, 1, 20) - 13, 2), ROWS),
        (lambda x: gl.take_along(x, integers(4, 5, 9, 13), 1), (1, 4, 13)),
    ],
    "put_at": [
        (lambda x, y: gl.put_at(x, integers(8, 2, 5) - 4, y, 1), ROWS, (3, 2, 5, 13)),
        (lambda x: gl.put_at(x, integers(150, 150), x, 0), LONG),
    ],
    "take": [(lambda x: gl.take(x, integers(150, 7, 60), 0), (150, 2))],
    "attention": [
        (lambda x: gl.attention(x, x, x, causal=True), HEADS),
        (partial(gl.attention, causal=True), (2, 5, 3), (13, 3), (1, 13, 2)),
        (partial(gl.attention, causal=True, scale=-2.5), (13, 2), (5, 2), (5, 4)),
        (partial(gl.attention, mask=SOME_KEYS), HEADS, (2, 1, 9, 3), (2, 1, 9, 3)),
        (lambda x, mask: gl.attention(x, mask, x, mask, causal=True), (2, 7, 7), (7, 7)),
        (lambda x: gl.attention(x, x, x, x), (13, 13)),
        (gl.attention, (2, 9, 2), (2, 9, 2), (9, 1), (2, 1, 9)),
        (partial(gl.attention, causal=True), (9, 2), (9, 2), (2, 9, 2), (9, 1)),
    ],
}


def both_ways(function, cotangent, *operands):
    """Each operand is read again after the op, so the op adds to a gradient that is there."""
    if not cotangent.dtype.is_float:
        return [function(*operands).words]

    def read_again(*operands):
        y = function(*operands)
        return y + gl.cast(sum(gl.sum(x * x) for x in operands), y.dtype)

    results = [gl.vjp(each, *operands) for each in (function, read_again)]
    return [x.words for y, pullback in results for x in (y, *pullback(cotangent))]


def composed(run):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRADLAW_JIT", "off")
        for size in ("CHUNK", "BLOCK", "PANEL"):
            patch.setattr(tuning, size, 2**20)
        return run()


@pytest.fixture
def differences(each_method):
    """The methods by which a call has other words than its composition, of those that cut it."""

    def find(function, cotangent, *operands):
        run = partial(both_ways, function, cotangent, *operands)
        wanted = composed(run)
        return [name for name in each_method() if "blocks" in name and run() != wanted]

    return find


def drawn(draw, dtype, kind, function, *shapes):
    operands = [draw.tensor(shape, dtype, kind) for shape in shapes]
    y = function(*operands)
    return function, draw.tensor(y.shape, dtype, kind) if y.dtype.is_float else y, *operands


@pytest.mark.parametrize("op", CALLS)
def test_every_method_gives_the_compositions_words(op, draw, differences):
    draw.random = np.random.default_rng(list(op.encode()))
    for call in CALLS[op]:
        assert not differences(*drawn(draw, gl.float32, "ordinary", *call))
        assert not differences(*drawn(draw, draw.choice(FORMATS), None, *call))


@pytest.mark.parametrize("op", SHORTCUTS)
def test_a_shortcut_on_awkward_values(op, draw, each_method):
    for kind in draw.KINDS:
        for function, *shapes in CALLS[op]:
            for dtype in (gl.float32, draw.choice(FORMATS)):
                operands = [draw.tensor(shape, dtype, kind) for shape in shapes]
                found = {function(*operands).words for _ in each_method()}
                assert len(found) == 1, (kind, dtype, shapes)


def test_a_close_call_in_a_compiled_loop_is_settled(each_method):
    x = np.random.default_rng(0).standard_normal(2**21, np.float32) * 3
    with np.errstate(all="ignore"):
        is_open = np.zeros(x.size, bool)
        for doubt in (np.exp(-np.abs(x.astype(float))) * (1 + s * 2.0**-44) for s in (-1, 1)):
            is_open ^= (doubt.astype(np.float32).view(np.uint32) & 1).astype(bool)
    close = -np.abs(x[is_open])
    assert len(close)
    rows = gl.tensor(np.stack([np.resize(close, 100), np.zeros(100, np.float32)], 1))
    assert len({gl.softmax(rows, 1).words for _ in each_method()}) == 1


@pytest.mark.parametrize("kind", ["specials", "ties", "huge", "any word"])
def test_attentions_gradients_on_awkward_values(kind, draw, differences):
    for call in CALLS["attention"][:-1]:
        assert not differences(*drawn(draw, draw.choice(FORMATS), kind, *call))


@pytest.mark.parametrize("dtype", DTYPES.values(), ids=str)
def test_kinds_and_long_axes_in_each_format(dtype, draw, agree):
    x = gl.cast(draw.dense((2, 90), gl.float64, "specials") * 1e3, dtype)
    indices = integers(90, 2, 90)
    agree(lambda x: [gl.take_along(x, indices, 1), gl.tril(x), gl.where(indices < 90, x, 0)], x)
    agree(lambda x: [gl.cast(x, target) for target in DTYPES.values()], x)
    if dtype is not gl.bool:
        agree(lambda x: [gl.sort(x, 1), gl.argsort(x, 1), gl.argmin_along(x, 1)], x)
    if dtype.is_float:
        x, row = draw.dense((2, 90), dtype, "specials"), integers(90, 90)
        agree(lambda x: [gl.cumsum(x, 1), gl.add_at(x, row, x, 1), gl.clamp(x, -0.5, 0.5)], x)


def hidden_infinity(draw):
    q, k, cotangent = (draw.dense((40, 2), gl.float32, "ordinary") for _ in range(3))
    v = gl.put_at(k, [39], gl.tensor([[np.inf, 1]], gl.float32), 0)
    return partial(gl.attention, causal=True), cotangent, q, k, v


def test_a_hidden_infinite_value_still_meets_its_zero(draw, differences):
    function, _, *operands = call = hidden_infinity(draw)
    assert np.isnan(function(*operands).numpy()[0]).tolist() == [True, False]
    assert not differences(*call)


def hidden_keys_are_always_left_out(patch, draw):
    patch.setattr(attention, "_is_finite", lambda v: True)
    return hidden_infinity(draw)


def a_sum_starts_anew_in_each_block(patch, draw):
    def carry_on(total, terms):
        total += sums.down_to(terms, total.shape)

    patch.setattr(sums, "carry_on", carry_on)
    return drawn(draw, gl.float32, "ordinary", partial(gl.softmax, axis=0), LONG)


def a_product_starts_anew_in_each_block(patch, draw):
    patch.setattr(products, "carry_on", lambda total, a, b: np.add(total, a @ b, out=total))
    return drawn(draw, gl.float32, "ordinary", gl.attention, (90, 2), (3, 2), (3, 2))


@pytest.mark.parametrize(
    "plant",
    [
        hidden_keys_are_always_left_out,
        a_sum_starts_anew_in_each_block,
        a_product_starts_anew_in_each_block,
    ],
)
def test_a_planted_fault_shows(plant, draw, differences, monkeypatch):
    assert differences(*plant(monkeypatch, draw))


def test_a_gradient_of_a_gradient_has_the_compositions_words(draw, each_method):
    x = draw.dense(HEADS, gl.float32, "ordinary")

    def block(x):
        return gl.gelu(gl.layer_norm(x + gl.attention(x, x, x, causal=True), 1e-3))

    def second_orders():
        slope = gl.grad(lambda x: gl.sum(block(x) * x))
        pullback = gl.vjp(block, x)[1]
        return [
            gl.grad(lambda x, f=f: gl.sum(f(x) * x))(x).words
            for f in (slope, lambda g: pullback(g)[0])
        ]

    wanted = composed(second_orders)
    assert all(second_orders() == wanted for name in each_method() if name == "tiny blocks")


def test_attention_is_not_refused_for_scores_that_it_never_holds(draw):
    x = draw.dense((40, 2), gl.float32, "ordinary")
    run = partial(both_ways, partial(gl.attention, causal=True), x, x, x, x)
    sketch = Sketch(gl.float32, None)
    term = sketch.given(stored(x))
    program = sketch.program([sketch.grad(gl.attention(term, term, term), term, term)])
    wanted = run(), Implementation(FAST).answer(program)
    with gl.limited(gl.Limits(elements=100)):
        assert (run(), Implementation(FAST).answer(program)) == wanted
        with pytest.raises(gl.TooLarge, match="40, 40"):
            gl.attention(gl.tensor(x, on="reference"), x, x)


@pytest.mark.parametrize("op", [gl.take_along, gl.cross_entropy, gl.put_at])
def test_a_bad_index_in_a_late_block_is_refused(op, draw, each_method):
    x, indices = draw.dense((200, 1), gl.float32, "ordinary"), np.arange(200) // 199 * 200
    arguments = {gl.take_along: (indices[:, None], 0), gl.put_at: (indices, x, 0)}
    for _ in each_method():
        with pytest.raises(gl.BadIndex, match="index 200"):
            op(x, *arguments.get(op, [gl.tensor(indices)]))
