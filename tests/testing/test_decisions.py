"""References that rank, count or loop: correct kernels pass, and planted bugs do not."""

from functools import partial

import pytest
import torch
from torch.nn import functional

import gradlaw as gl
from gradlaw.testing import KernelWarning, check_function

pytestmark = pytest.mark.slow

quickly = partial(check_function, budget="quick")


@pytest.fixture(autouse=True)
def _no_shrinking(monkeypatch):
    monkeypatch.setattr("gradlaw.testing.kernels.shrinking._SECONDS", 0)


def normal(*shape, dtype=torch.float32):
    dice = torch.Generator().manual_seed(len(shape))
    return torch.randn(shape, generator=dice).to(dtype).requires_grad_()


def widened(function):
    def kernel(*xs):
        ys = function(*(x.float() for x in xs))
        return tuple(y.to(xs[0].dtype) if y.is_floating_point() else y for y in ys)

    return kernel


def by_its_values(x):
    weights, experts = x.softmax(-1).topk(4)
    return weights / weights.sum(-1, keepdim=True), experts


def by_its_indices(x):
    scores = x.sigmoid()
    weights = scores.gather(1, experts := scores.topk(4).indices)
    return weights / weights.sum(-1, keepdim=True), experts.int()


def as_a_table(x):
    weights, experts = x.softmax(-1).topk(4)
    return (torch.zeros_like(x).scatter(1, experts, weights),)


ROUTER_BUGS = {
    "a gradient 1% large": lambda route, x: route(x.detach() + (x - x.detach()) * 1.01),
    "two experts swapped": lambda route, x: (route(x)[0], route(x)[1][:, [0, 1, 3, 2]]),
    "an expert past the end": lambda route, x: (route(x)[0], route(x)[1] + x.shape[1]),
}


@pytest.mark.parametrize("route", [by_its_values, by_its_indices])
def test_a_router_is_judged_in_bfloat16_where_near_ties_go_either_way(route):
    options = {"reference": route, "args": (normal(24, 64, dtype=torch.bfloat16),)}
    for kernel in (route, widened(route)):
        assert "cases passed" in str(check_function(kernel, **options))
    for bug in ROUTER_BUGS.values():
        with pytest.raises(AssertionError, match=r"^violation"):
            check_function(widened(partial(bug, route)), **options)


def test_a_scatter_by_indices_that_are_not_shown_is_bounded():
    options = {"reference": as_a_table, "args": (normal(24, 16),)}
    assert " 0 inconclusive" in str(quickly(as_a_table, **options))
    with pytest.raises(AssertionError, match=r"^violation"):
        quickly(partial(ROUTER_BUGS["a gradient 1% large"], as_a_table), **options)


def test_a_count_is_exact():
    def mean(x, kept, more=0):
        return (x * kept).sum() / (kept.sum() + more)

    options = {"reference": mean, "args": (normal(8, 50), normal(8, 50).detach() > 0)}
    assert "cases passed" in str(quickly(mean, **options))
    with pytest.raises(AssertionError, match=r"^violation"):
        quickly(lambda x, kept: mean(x, kept, more=int(kept.sum() > 8)), **options)


def test_a_narrow_integer_may_not_be_off_by_one():
    def quantised(x, rounding=torch.round):
        return rounding(x * 16).clamp(-100, 100).to(torch.int8)

    options = {"reference": quantised, "args": (normal(8, 50).detach(),)}
    assert "cases passed" in str(quickly(quantised, **options))
    with pytest.raises(AssertionError, match=r"^violation"):
        quickly(partial(quantised, rounding=torch.trunc), **options)


def test_packed_weights_are_unpacked_but_not_packed():
    def product(x, packed, offset=8):
        return x @ (torch.cat([packed & 15, packed >> 4]).float() - offset)

    packed = torch.arange(96, dtype=torch.uint8).reshape(8, 12) * 37
    options = {"reference": product, "args": (normal(5, 16), packed)}
    assert "cases passed" in str(quickly(product, **options))
    with pytest.raises(AssertionError, match=r"^violation"):
        quickly(partial(product, offset=7), **options)
    with pytest.raises(gl.GradlawError, match="bits of integers that were rounded"):
        quickly(torch.abs, reference=lambda x: x.round().int() << 4, args=(normal(4, 6),))


def recurrence(x, gate, forgets_at=None):
    state, states = torch.zeros_like(x[0]), torch.zeros_like(x)
    for at in range(len(x)):
        states[at] = state = gate[at].exp() * state * (at != forgets_at) + x[at]
    return states


def gated(dtype=torch.float32):
    x = normal(12, 8, dtype=dtype)
    return x, functional.logsigmoid(x.detach()).requires_grad_()


def test_a_reference_that_loops_is_tried_at_few_turns_and_at_many():
    turns = []

    def kernel(x, gate):
        turns.append(len(x))
        return recurrence(x, gate)

    check_function(kernel, reference=recurrence, args=gated())
    assert sorted(turns)[len(turns) // 2] < 8
    assert 64 < max(turns) < 1025
    with pytest.raises(AssertionError, match=r"^violation"):
        check_function(partial(recurrence, forgets_at=64), reference=recurrence, args=gated())


def test_a_loop_that_fills_too_large_a_tensor_is_refused(monkeypatch):
    monkeypatch.setattr("gradlaw.testing.kernels.torch_tracer._MOST_REWRITTEN", 500)
    with pytest.raises(gl.GradlawError, match="give shorter examples"):
        quickly(recurrence, reference=recurrence, args=gated())


def test_a_gradient_may_be_lost_where_the_result_that_it_reads_overflows():
    def square(x):
        return (x.float() * x.float()).half()

    def from_the_result(g, x):
        return torch.where(x.abs() > 1, 2 * (g.float() * square(x)) / x, 2 * g * x).half()

    args = (normal(4, 8, dtype=torch.float16),)
    assert " 0 inconclusive" not in str(
        quickly(square, reference=square, args=args, backward=from_the_result)
    )


@pytest.mark.parametrize("share", [2**-21, 2**-12])
def test_a_gradient_that_is_taken_from_others_may_cancel_at_their_size(share):
    def scaled(x, gate):
        return x * (1 + gate * 0)

    def backward(g, x, gate):
        return g.clone(), x * g * share

    check = partial(quickly, scaled, reference=scaled, args=gated(), backward=backward)
    if share > 2**-21:
        with pytest.raises(AssertionError, match=r"^violation"):
            check()
    else:
        with pytest.warns(KernelWarning, match="grad gate loses accuracy"):
            check()


def test_an_example_of_negative_values_gives_negative_ordinary_ones():
    signs = []

    def kernel(x):
        signs.append(bool((x <= 0).all()))
        return x.exp()

    quickly(kernel, reference=torch.exp, args=(gated()[1],))
    assert 0.5 < sum(signs) / len(signs) < 1


def with_two_rules_for_a_tie(x):
    return x.amax(-1) * x.max(-1).values.exp()


def with_a_floor_in_its_gradient(x):
    return functional.binary_cross_entropy(x.sigmoid(), torch.ones_like(x), reduction="none")


@pytest.mark.parametrize(
    "plain", [with_two_rules_for_a_tie, with_a_floor_in_its_gradient, lambda x: x.cumprod(-1)]
)
def test_a_kernel_is_not_blamed_for_what_its_reference_gives(plain):
    options = {"reference": plain, "args": (normal(6, 24),)}
    assert "warning" not in str(quickly(lambda x: plain(x), **options))
    with pytest.raises(AssertionError, match=r"^violation"):
        quickly(partial(ROUTER_BUGS["a gradient 1% large"], plain), **options)
