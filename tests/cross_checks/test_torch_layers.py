"""Each layer agrees with torch in float64, in its value and in every gradient."""

from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import gradlaw as gl

PICKS = np.array([[3, 0], [-1, 3]])
ALONG = np.array([[2, 0, 2, 4], [1, 1, 3, 0], [4, 4, 4, 4]])
LABELS = np.array([2, -100, 0, 4])
SEEN = np.array([[1, 0, 1, 1, 0], [0, 0, 0, 0, 0], [1, 1, 1, 1, 1]], bool)
MEAN, VARIANCE = np.array([0.5, -1.0, 2.0]), np.array([0.25, 1.5, 3.0])
QKV = [(2, 2, 3, 4), (2, 2, 5, 4), (2, 2, 5, 6)]
T = torch.from_numpy


def both(name, theirs, shapes, *arguments, **named):
    ours = getattr(gl, name)
    return (
        lambda *xs: ours(*xs, *arguments, **named),
        lambda *xs: theirs(*xs, *arguments, **named),
        shapes,
    )


def statistics(x):
    mean, variance = T(MEAN.copy()), T(VARIANCE.copy())
    F.batch_norm(x, mean, variance, training=True, momentum=0.25)
    return torch.stack([mean, variance]) + 0 * x.sum()


LAYERS = {
    "gelu": both("gelu", F.gelu, [(40,)]),
    "gelu by tanh": both("gelu", F.gelu, [(40,)], approximate="tanh"),
    "softplus": both("softplus", F.softplus, [(40,)]),
    "leaky_relu": both("leaky_relu", F.leaky_relu, [(40,)], 0.2),
    "logaddexp": both("logaddexp", torch.logaddexp, [(3, 4), (4,)]),
    "remainder": both("remainder", torch.remainder, [(5, 4), (4,)]),
    "clamp": both("clamp", torch.clamp, [(40,)], -0.5, 1.0),
    "clamp above": both("clamp", torch.clamp, [(40,)], None, 1.0),
    "tril": both("tril", torch.tril, [(2, 3, 4)], -1),
    "triu": both("triu", torch.triu, [(2, 3, 4)], 1),
    "cumsum": both("cumsum", torch.cumsum, [(3, 7, 2)], 1),
    "prod_along": both("prod_along", torch.prod, [(3, 7, 2)], 1),
    "min_along": both("min_along", torch.amin, [(3, 7, 2)], 1),
    "variance_along": (
        partial(gl.variance_along, axis=1, correction=1),
        partial(torch.var, dim=1),
        [(3, 7, 2)],
    ),
    "norm_along": (lambda x: gl.norm_along(x, 0), lambda x: x.norm(dim=0), [(7, 3)]),
    "sort": (lambda x: gl.sort(x, 0), lambda x: x.sort(0).values, [(7, 3)]),
    "take": (lambda x: gl.take(x, PICKS, 1), lambda x: x[:, T(PICKS)], [(2, 4, 3)]),
    "take_along": (lambda x: gl.take_along(x, ALONG, 1), lambda x: x.gather(1, T(ALONG)), [(3, 5)]),
    "add_at": (
        lambda x, updates: gl.add_at(x, PICKS, updates, 0),
        lambda x, updates: x.index_put((T(PICKS),), updates, accumulate=True),
        [(4, 3), (2, 2, 3)],
    ),
    "put_at": (
        lambda x, updates: gl.put_at(x, [2, 0], updates, 1),
        lambda x, updates: x.index_copy(1, torch.tensor([2, 0]), updates),
        [(3, 4), (3, 2)],
    ),
    "linear": both("linear", F.linear, [(2, 3, 5), (4, 5), (4,)]),
    "linear of a vector": both("linear", F.linear, [(5,), (4, 5)]),
    "conv1d": both("conv1d", F.conv1d, [(2, 4, 9), (6, 2, 3), (6,)], 2, (1,), 2, 2),
    "conv2d": (
        lambda x, w, b: gl.conv2d(x, w, 2, 1, bias=b, groups=3),
        lambda x, w, b: F.conv2d(x, w, b, 2, 1, groups=3),
        [(2, 6, 5, 6), (9, 2, 2, 3), (9,)],
    ),
    "conv_transpose2d": both(
        "conv_transpose2d", F.conv_transpose2d, [(2, 4, 3, 4), (4, 3, 3, 2), (6,)], 2, 1, 1, 2, 2
    ),
    "conv_transpose2d by pairs": both(
        "conv_transpose2d",
        F.conv_transpose2d,
        [(1, 2, 3, 4), (2, 3, 3, 2)],
        stride=(3, 1),
        padding=(0, 1),
        output_padding=(2, 0),
    ),
    "avg_pool": (
        lambda x: gl.avg_pool(x, 3, 2, padding=1),
        lambda x: F.avg_pool2d(x, 3, 2, 1),
        [(2, 2, 5, 6)],
    ),
    "layer_norm": (
        lambda x, w, b: gl.layer_norm(x, 1e-5, weight=w, bias=b),
        lambda x, w, b: F.layer_norm(x, (5,), w, b),
        [(2, 3, 5), (5,), (5,)],
    ),
    "rms_norm": (
        lambda x, w, b: gl.rms_norm(x, 1e-5, weight=w, bias=b),
        lambda x, w, b: F.rms_norm(x, (5,), w, 1e-5) + b,
        [(2, 3, 5), (5,), (5,)],
    ),
    "group_norm": (
        lambda x, w, b: gl.group_norm(x, 2, w, b),
        lambda x, w, b: F.group_norm(x, 2, w, b),
        [(2, 6, 3, 2), (6,), (6,)],
    ),
    "batch_norm in training": (
        lambda x, w, b: gl.batch_norm(x, None, None, w, b, True),
        lambda x, w, b: F.batch_norm(x, None, None, w, b, True),
        [(4, 3, 2, 2), (3,), (3,)],
    ),
    "batch_norm in evaluation": (
        lambda x, b: gl.batch_norm(x, MEAN, VARIANCE, bias=b),
        lambda x, b: F.batch_norm(x, T(MEAN), T(VARIANCE), bias=b),
        [(4, 3), (3,)],
    ),
    "running_statistics": (
        lambda x: gl.running_statistics(x, MEAN, VARIANCE, 0.25),
        statistics,
        [(4, 3, 2)],
    ),
    "cross_entropy": (
        lambda x: gl.cross_entropy(x, gl.tensor(LABELS), ignore_index=-100),
        lambda x: F.cross_entropy(x, T(LABELS)),
        [(4, 5)],
    ),
    "attention": both("attention", F.scaled_dot_product_attention, QKV, scale=0.3),
    "attention with a bias": both("attention", F.scaled_dot_product_attention, [*QKV, (2, 1, 5)]),
    "attention with a mask": (
        lambda *xs: gl.attention(*xs, SEEN),
        lambda *xs: F.scaled_dot_product_attention(*xs, T(SEEN)),
        QKV,
    ),
    "causal attention": (
        partial(gl.attention, causal=True),
        partial(F.scaled_dot_product_attention, is_causal=True),
        QKV,
    ),
}


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_agrees_with_torch(name, on):
    ours, theirs, shapes = LAYERS[name]
    random = np.random.default_rng(0)
    arrays = [2 * random.standard_normal(shape) for shape in shapes]
    leaves = [T(array).requires_grad_() for array in arrays]
    expected = theirs(*leaves)
    cotangent = random.standard_normal(expected.shape)
    y, pullback = gl.vjp(ours, *(gl.tensor(array, on=on) for array in arrays))
    gradients = torch.autograd.grad(expected, leaves, T(cotangent))
    for got, wanted in zip((y, *pullback(cotangent)), (expected, *gradients), strict=True):
        np.testing.assert_allclose(got.numpy(), wanted.detach(), 1e-12, 1e-13, strict=True)
