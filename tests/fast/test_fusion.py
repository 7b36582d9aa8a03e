"""A fused composite cannot be told from its composition, except by the time that it takes."""

from functools import partial

import pytest

import gradlaw as gl
from gradlaw.backends.builtin import Implementation
from gradlaw.engine import interpreter
from gradlaw.engine.tape import Tape
from gradlaw.fast import convolution, kernels, pooling, tuning
from gradlaw.laws.catalogue import LAWS
from gradlaw.laws.search.budgets import BUDGETS
from gradlaw.laws.search.counterexamples import check_law
from gradlaw.laws.search.examiner import Examiner, Hearing
from gradlaw.laws.search.setting import Setting
from gradlaw.spec.formats import FORMATS
from gradlaw.spec.profile import EXACT
from gradlaw.spec.verdicts import Aspect, Judgement, Verdict

pytestmark = pytest.mark.slow

each_format = pytest.mark.parametrize("dtype", FORMATS.values(), ids=str)


def both_ways(function):
    def run(cotangent, *operands):
        y, pullback = gl.vjp(function, *operands)
        return [y, *pullback(cotangent)]

    return run


def agree_on_valid_calls(count, call, dtype, draw, agree):
    while count:
        function, shapes = call()
        operands = [draw.tensor(shape, dtype) for shape in shapes]
        try:
            y = function(*operands)
        except gl.WindowDoesNotFit:
            continue
        agree(both_ways(function), draw.tensor(y.shape, dtype), *operands)
        count -= 1


def steps(draw):
    return {
        "stride": draw.choice((1, 1, 2, 3)),
        "padding": draw.choice((0, 0, 1, 2)),
        "dilation": draw.choice((1, 1, 2, 3)),
    }


def image(draw, channels):
    return draw.choice((0, 1, 1, 1, 2, 2, 3)), channels, draw.integer(1, 7), draw.integer(1, 7)


@each_format
def test_max_pool(dtype, draw, agree):
    def call():
        return partial(gl.max_pool, size=draw.integer(1, 4), **steps(draw)), [image(draw, 2)]

    agree_on_valid_calls(25, call, dtype, draw, agree)


@each_format
@pytest.mark.parametrize("width", [3, 9])
def test_max_pool_where_only_neighbours_overlap(dtype, width, draw, agree):
    for kind in ("ordinary", "specials", "huge"):
        x = draw.dense((1, 3, 9, width), dtype, "ordinary")
        cotangent = draw.dense((1, 3, 4, width // 2), dtype, kind)
        agree(both_ways(partial(gl.max_pool, size=3, stride=2)), cotangent, x)


@each_format
def test_avg_pool(dtype, draw, agree):
    def call():
        window = {"size": draw.integer(1, 4), "stride": draw.integer(1, 3)}
        window["padding"] = draw.choice((0, 0, 1, 3))
        return partial(gl.avg_pool, **window), [image(draw, 2)]

    agree_on_valid_calls(15, call, dtype, draw, agree)


@pytest.mark.parametrize("stride", [1, 2, 3, 7, 30])
def test_conv2d_in_bands_of_rows(stride, draw, agree):
    for padding, dilation, height in ((0, 1, 1), (0, 1, 3), (1, 1, 3), (5, 2, 2)):
        function = partial(gl.conv2d, stride=stride, padding=padding, dilation=dilation)
        x = draw.dense((1, 1, 23, 3), gl.float32, "ordinary")
        weight = draw.dense((2, 1, height, 2), gl.float32, "ordinary")
        cotangent = draw.dense(function(x, weight).shape, gl.float32, "ordinary")
        agree(both_ways(function), cotangent, x, weight)


@each_format
def test_conv2d(dtype, draw, agree):
    def call():
        weight = (draw.integer(1, 4), draw.integer(1, 2), draw.integer(1, 3), draw.integer(1, 3))
        return partial(gl.conv2d, **steps(draw)), [image(draw, weight[1]), weight]

    agree_on_valid_calls(15, call, dtype, draw, agree)


@each_format
@pytest.mark.parametrize("op", [gl.conv1d, gl.conv2d, gl.conv_transpose2d])
def test_convolutions_with_groups_and_a_bias(op, dtype, draw, agree):
    def call():
        groups, filters, channels = (draw.integer(1, 2) for _ in range(3))
        x, options = image(draw, groups * channels), steps(draw)
        weight = (groups * filters, channels, draw.integer(1, 3), draw.integer(1, 3))
        if op is gl.conv1d:
            x, weight = (*x[:2], draw.integer(1, 30)), weight[:3]
        if op is gl.conv_transpose2d:
            weight, across = (groups * channels, filters, *weight[2:]), steps(draw)
            options = {name: (value, across[name]) for name, value in options.items()}
            reach = map(max, options["stride"], options["dilation"])
            options["output_padding"] = tuple(draw.integer(0, most - 1) for most in reach)

        def function(x, weight, bias=None):
            return op(x, weight, bias=bias, groups=groups, **options)

        return function, [x, weight, (groups * filters,)][: draw.choice((2, 3, 3))]

    agree_on_valid_calls(5, call, dtype, draw, agree)


@pytest.mark.parametrize("plane", [(15, 17), (16, 16), (255, 257), (256, 256)], ids=str)
@pytest.mark.parametrize(
    ("jit", "kind"), [("off", "ties"), ("always", "ties"), ("always", "specials")]
)
def test_max_pool_where_a_place_needs_a_wider_integer(plane, jit, kind, draw, monkeypatch):
    monkeypatch.setenv("GRADLAW_JIT", jit)
    x = draw.dense((1, 2, *plane), gl.float32, kind)
    run = both_ways(partial(gl.max_pool, size=3, stride=2, padding=1))
    cotangent = draw.dense(gl.max_pool(x, 3, 2, 1).shape, gl.float32, "specials")
    fused = [y.words for y in run(cotangent, x)]
    monkeypatch.setattr(tuning, "BLOCK", 2**20)
    monkeypatch.delitem(kernels.FUSIONS, "max_pool")
    assert fused == [y.words for y in run(cotangent, x)]


def test_steps_that_are_never_taken_may_be_huge(draw, agree):
    x, huge = draw.dense((1, 1, 3, 3), gl.float32, "ordinary"), 2**62 - 1
    agree(partial(gl.max_pool, size=2, stride=huge), x)
    agree(partial(gl.max_pool, size=3, stride=1, padding=huge, dilation=huge), x)
    agree(gl.grad(lambda x: gl.sum(gl.conv2d(x, x, stride=huge))), x)


def network(x, weight):
    """Uses each operand several times, and one as both image and weight."""
    pooled = gl.max_pool(gl.conv2d(x, weight, padding=1), size=2, stride=1)
    pooled = gl.avg_pool(pooled * pooled, size=2, stride=1)
    return gl.sum(pooled * pooled) + gl.sum(gl.conv2d(x, x, padding=1)) * gl.sum(x * gl.sum(weight))


def second_order(x, weight):
    return gl.grad(lambda x: gl.sum(gl.grad(lambda w: network(x, w))(weight) * weight))(x)


def through_the_cotangent(x, weight):
    y, pullback = gl.vjp(network, x, weight)
    return gl.grad(lambda g: gl.sum(gl.mul(*map(gl.sum, pullback(g)))) * g)(y)


def first_order(x, weight):
    return list(gl.vjp(network, x, weight)[1](1.1))


@pytest.fixture
def operands(draw):
    return [draw.dense(shape, gl.float32, "ordinary") for shape in ((2, 2, 4, 4), (3, 2, 3, 3))]


@pytest.mark.parametrize("function", [first_order, second_order, through_the_cotangent])
def test_gradients_accumulate_in_the_compositions_order(function, operands, agree):
    agree(function, *operands)


def test_a_recorded_pullback_holds_the_composition(operands, monkeypatch):
    def recorded():
        y, pullback = gl.vjp(network, *operands)
        program = gl.record(pullback, y)
        return program.inputs, program.steps, program.outputs

    fused = recorded()
    for name in list(kernels.FUSIONS):
        monkeypatch.delitem(kernels.FUSIONS, name)
    assert fused == recorded()


@pytest.mark.parametrize("limits", [gl.Limits(elements=100), gl.Limits(rank=5)])
def test_the_limits_hold_for_the_compositions_intermediates(limits, operands):
    with gl.limited(limits), pytest.raises(gl.TooLarge, match="unfold"):
        gl.conv2d(*operands)


def ties_go_late(patch):
    maximal = pooling._maximal

    def only_the_last(lanes):
        marks = maximal(lanes)
        return marks & (marks[:, ::-1].cumsum(1)[:, ::-1] == 1)

    patch.setattr(pooling, "_maximal", only_the_last)


def overlaps_sum_in_one_fold(patch):
    patch.setattr(pooling, "_summed_across", lambda _, places, terms, __: (places, terms.copy()))


def products_sum_downward(patch):
    matmul = convolution.matmul

    def downward(a, b, **options):
        return matmul(a[..., ::-1], b[..., ::-1, :], **options)

    patch.setattr(convolution, "matmul", downward)


def second_derivatives_are_fused(patch):
    class Unpaused(Tape):
        is_open = property(lambda self: True, lambda self, value: None)

    patch.setattr(interpreter, "Tape", lambda first_order: Unpaused(first_order=True))


class OwnOracle(Examiner):
    """With the backend as its own oracle, only the law's claim can catch a fault."""

    def hear(self, program, measure=None):
        reply = self.backend.answer(program)
        return Hearing(program, reply, reply, Judgement(Verdict.EXACT))


@pytest.mark.parametrize(
    ("plant", "op"),
    [
        (ties_go_late, "max_pool"),
        (overlaps_sum_in_one_fold, "max_pool"),
        (products_sum_downward, "conv2d"),
        (second_derivatives_are_fused, "conv2d"),
    ],
)
def test_the_law_rejects_a_planted_fault(plant, op, monkeypatch):
    plant(monkeypatch)
    backend = Implementation(kernels.FAST)
    budget = BUDGETS["standard"].fitted(backend, gl.float32)
    setting = Setting(OwnOracle(backend, EXACT), budget, 0, op, gl.float32, backend.greeting.ops)
    assert check_law(LAWS["composite.fusion"], setting).failure.fault.aspect is Aspect.CLAIM
