"""The value and gradients of every composite, against torch's own op in float64."""

import numpy as np
import pytest
import torch
from torch.nn import functional

import gradlaw as gl
from gradlaw.backends.libraries.torch import TABLE
from gradlaw.spec.declaration import Composite
from gradlaw.spec.families import SPECIALISED
from gradlaw.spec.ops import OPS

IMAGE = (2, 2, 6, 7)
# README.md derives this for |x| <= 2, |g| <= 1, rows of 8 or fewer, and eps >= 1/4.
BOUND = 2.0**-40

# On small integers no sum of these rounds, so its order does not matter.
EXACT = [
    ("sum", {}, [(3, 4)], torch.sum),
    ("sum_to_size", {"shape": (3, 1)}, [(2, 3, 4)], lambda x: x.sum_to_size(3, 1)),
    ("sum_to_size", {"shape": (3,)}, [(3,)], lambda x: x.sum_to_size(3)),
    ("squeeze", {"axis": -2}, [(2, 1, 3)], lambda x: x.squeeze(-2)),
    ("unsqueeze", {"axis": -1}, [(2, 3)], lambda x: x.unsqueeze(-1)),
    ("relu", {}, [(40,)], torch.relu),
    ("mean", {}, [(3, 4)], torch.mean),
    ("mean_along", {"axis": 1}, [(2, 3, 4)], lambda x: x.mean(1)),
    ("avg_pool", {"size": 3, "stride": 2}, [IMAGE], lambda x: functional.avg_pool2d(x, 3, 2)),
    ("avg_pool", {"size": 2, "stride": 1}, [IMAGE], lambda x: functional.avg_pool2d(x, 2, 1)),
    (
        "broadcast_axes",
        {"axes": (0, -1), "shape": (2, 3, 4)},
        [(3,)],
        lambda x: x[None, :, None].expand(2, 3, 4),
    ),
]
for stride, padding, dilation in [(1, 0, 1), (2, 1, 1), (1, 1, 2), (3, 0, 2)]:
    window = {"stride": stride, "padding": padding, "dilation": dilation}
    EXACT += [
        (
            "max_pool",
            {"size": 3, **window},
            [IMAGE],
            lambda x, w=window: functional.max_pool2d(x, 3, **w),
        ),
        (
            "conv2d",
            window,
            [IMAGE, (3, 2, 2, 3)],
            lambda *xs, w=window: functional.conv2d(*xs, **w),
        ),
    ]

BOUNDED = [
    (
        name,
        {"axis": axis},
        [(3, 8, 2)],
        lambda x, name=name, axis=axis: getattr(torch, name)(x, axis),
    )
    for name in ("softmax", "log_softmax", "logsumexp")
    for axis in (0, 1, -1)
] + [
    ("layer_norm", {"eps": 0.25}, [(2, 3, 8)], lambda x: functional.layer_norm(x, [8], eps=0.25)),
    ("silu", {}, [(3, 8)], functional.silu),
    ("rms_norm", {"eps": 0.25}, [(2, 3, 8)], lambda x: functional.rms_norm(x, [8], eps=0.25)),
    (
        "cross_entropy",
        {"targets": [7, 0, 7]},
        [(3, 8)],
        lambda x: functional.cross_entropy(x, torch.tensor([7, 0, 7])),
    ),
]


def results(row, draw, on):
    """Pairs of gradlaw's array and torch's: the value, then each gradient."""
    name, parameters, shapes, theirs = row
    operands = [torch.tensor(draw(shape), requires_grad=True) for shape in shapes]
    wanted = theirs(*operands)
    cotangent = torch.tensor(draw(tuple(wanted.shape)) / 2)
    got, pullback = gl.vjp(
        lambda *xs: getattr(gl, name)(*xs, **parameters), *(gl.tensor(x, on=on) for x in operands)
    )
    gradients = torch.autograd.grad(wanted, operands, cotangent)
    for a, b in zip([got, *pullback(cotangent)], [wanted, *gradients], strict=True):
        assert a.shape == b.shape
        yield a.numpy(), b.detach().numpy()


def test_every_composite_is_compared_or_has_a_row_that_check_compares():
    composites = {name for name, op in OPS.items() if issubclass(op, Composite)} - {*SPECIALISED}
    assert composites - {row[0] for row in EXACT + BOUNDED} <= TABLE.rows.keys()


@pytest.mark.parametrize("row", EXACT, ids=lambda row: row[0])
def test_equal_on_small_integers(row, on):
    rng = np.random.default_rng(1)
    # Every count divides 36, so the means are exact too. Ties and zeros are frequent.
    for got, wanted in results(row, lambda shape: rng.integers(-3, 4, shape) * np.float64(72), on):
        assert np.array_equal(got, wanted)


@pytest.mark.parametrize("row", BOUNDED, ids=lambda row: row[0])
def test_within_the_bound(row, on):
    rng = np.random.default_rng(2)
    for got, wanted in results(row, lambda shape: rng.uniform(-2, 2, shape), on):
        assert np.abs(got - wanted).max() <= BOUND
