"""`Extended` and its correct variants are right by torch in float64, whatever the checker says."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from zoo.correct import CORRECT
from zoo.extended.library import Extended
from zoo.planting import Call, Draw

draw = Draw("float64")
PICKS, SEEN = np.array([3, 0, 3, 1]), np.arange(21) % 4 != np.arange(3)[:, None]
STEPS = {"stride": 2, "padding": 1, "dilation": 2, "groups": 2}


def along(name, **fixed):
    return lambda x, axis, **named: getattr(torch, name)(x, axis, **fixed, **named)


def running_statistics(x, mean, variance, momentum):
    new = torch.stack([mean, variance]).detach()
    functional.batch_norm(x.detach(), *new, training=True, momentum=momentum)
    return new


def batch_norm(x, running_mean, running_var, **named):
    return functional.batch_norm(x, running_mean.detach(), running_var.detach(), **named)


def normalising(training):
    named = {name: draw(3, mean=4) for name in ("running_mean", "running_var", "weight", "bias")}
    return Call(draw(4, 3, 5), training=training, momentum=0.1, eps=0.01, **named)


def attention(q, k, v, causal, scale, mask=None):
    return functional.scaled_dot_product_attention(q, k, v, mask, is_causal=causal, scale=scale)


def attending(**named):
    return Call(draw(2, 3, 4), draw(2, 21, 4), draw(2, 21, 5), **named)


_UNARY = "rsqrt expm1 log1p exp2 log2 sin cos erf erfc floor ceil trunc round sign"
CASES = [
    *((op, getattr(torch, op), Call(draw(20, mean=2, spread=0.5))) for op in _UNARY.split()),
    ("fma", lambda a, b, c: a * b + c, Call(draw(3, 4), draw(4), draw(3, 1))),
    ("remainder", torch.remainder, Call(draw(3, 4, spread=5), draw(4))),
    ("logaddexp", torch.logaddexp, Call(draw(3, 4), draw(4))),
    ("softplus", functional.softplus, Call(draw(20))),
    *(("gelu", functional.gelu, Call(draw(20), approximate=x)) for x in ("none", "tanh")),
    ("where", torch.where, Call(SEEN, draw(21), draw(3, 1))),
    *((op, getattr(torch, op), Call(draw(2, 4, 5), diagonal=1)) for op in ("tril", "triu")),
    ("cumsum", along("cumsum"), Call(draw(75, 2), axis=0)),
    ("prod_along", along("prod"), Call(draw(2, 11), axis=1)),
    ("min_along", along("amin"), Call(draw(2, 11, 3), axis=1)),
    ("variance_along", along("var"), Call(draw(11, 3), axis=0, correction=1)),
    ("norm_along", lambda x, axis: x.norm(dim=axis), Call(draw(11, 3), axis=0)),
    ("sort", lambda x, axis: x.sort(axis).values, Call(draw(11, 3), axis=0)),
    ("take", lambda x, at, axis: x[:, at], Call(draw(2, 5), -PICKS, axis=1)),
    (
        "add_at",
        lambda x, at, updates, axis: x.index_add(axis, at, updates),
        Call(draw(2, 5), PICKS, draw(2, 4), axis=1),
    ),
    ("linear", functional.linear, Call(draw(2, 3, 20), draw(4, 20), bias=draw(4))),
    ("conv1d", functional.conv1d, Call(draw(2, 4, 9), draw(6, 2, 3), bias=draw(6), **STEPS)),
    ("conv2d", functional.conv2d, Call(draw(2, 4, 7, 6), draw(6, 2, 3, 2), bias=draw(6), **STEPS)),
    (
        "conv_transpose2d",
        functional.conv_transpose2d,
        Call(draw(2, 4, 3, 4), draw(4, 3, 3, 2), bias=draw(6), output_padding=(1, 0), **STEPS),
    ),
    (
        "group_norm",
        functional.group_norm,
        Call(draw(2, 6, 5), num_groups=3, eps=0.01, weight=draw(6), bias=draw(6)),
    ),
    *(("batch_norm", batch_norm, normalising(training)) for training in (False, True)),
    ("running_statistics", running_statistics, Call(draw(4, 3, 5), draw(3), draw(3), momentum=0.2)),
    ("attention", attention, attending(causal=True, scale=None)),
    ("attention", attention, attending(causal=False, scale=0.3, mask=SEEN)),
    (
        "cross_entropy",
        lambda x, labels, **named: functional.cross_entropy(x, labels, **named),
        Call(draw(4, 5), labels=PICKS, ignore_index=0),
    ),
]
RUNS = {
    f"{name}-{op}-{number}": (engine, op, theirs, call)
    for name, (engine, ops) in CORRECT.items()
    for number, (op, theirs, call) in enumerate(CASES)
    if issubclass(engine, Extended) and op in ops
}


def by_torch(function, call):
    def lifted(x):
        if not isinstance(x, np.ndarray):
            return x
        return torch.tensor(x, requires_grad=x.dtype == np.float64)

    operands = [lifted(x) for x in call.operands]
    named = {name: lifted(x) for name, x in call.parameters.items()}
    tensors = [x for x in (*operands, *named.values()) if getattr(x, "requires_grad", False)]
    y = function(*operands, **named)
    if y.requires_grad:
        y.backward(torch.tensor(Draw("float64", seed=1)(*y.shape, mean=0.5)))
    return [y.detach(), *(torch.zeros_like(x) if x.grad is None else x.grad for x in tensors)]


@pytest.mark.parametrize("run", RUNS)
def test_values_and_gradients_agree_with_torch(run):
    engine, op, theirs, call = RUNS[run]
    for got, expected in zip(call.results(engine(), op), by_torch(theirs, call), strict=True):
        np.testing.assert_allclose(got, expected.numpy(), rtol=1e-11, atol=1e-13, strict=True)
