"""Fused kernels as users write them in torch: correct ones, and ones with a planted fault."""

from typing import NamedTuple

import torch
from torch.nn import functional

import gradlaw as gl

EPS = 1e-5
ROW = [("n", "d")]


class Subject(NamedTuple):
    formula: object
    shapes: list
    own: object
    """torch's own kernel."""


SUBJECTS = {
    "softmax": Subject(lambda x: gl.softmax(x, axis=-1), ROW, lambda x: torch.softmax(x, -1)),
    "layer_norm": Subject(
        lambda x, w, b: gl.layer_norm(x, eps=EPS) * w + b,
        [*ROW, ("d",), ("d",)],
        lambda x, w, b: functional.layer_norm(x, x.shape[-1:], w, b, EPS),
    ),
    "rms_norm": Subject(
        lambda x, w: gl.rms_norm(x, eps=EPS) * w,
        [*ROW, ("d",)],
        lambda x, w: functional.rms_norm(x, x.shape[-1:], w, EPS),
    ),
    "silu": Subject(lambda x: x * gl.sigmoid(x), ROW, functional.silu),
}


def custom(forward, backward):
    """An autograd.Function. `backward` takes the cotangent, the result and the operands."""

    class Custom(torch.autograd.Function):
        @staticmethod
        def forward(context, *operands):
            result = forward(*operands)
            context.save_for_backward(result, *operands)
            return result

        @staticmethod
        def backward(context, cotangent):
            return backward(cotangent, *context.saved_tensors)

    return Custom


def mean(x):
    return x.mean(-1, keepdim=True)


def total(x):
    return x.sum(-1, keepdim=True)


def softmax(x, shift=lambda x: x.amax(-1, keepdim=True), summed=total):
    weights = (x - shift(x)).exp()
    return weights / summed(weights)


def softmax_backward(g, y, x, summed=total):
    return y * (g - summed(g * y))


def inverse_scale(x):
    return torch.rsqrt(mean(x * x) + EPS)


def layer_norm(x, w, b, inverse=inverse_scale):
    return (x - mean(x)) * inverse(x - mean(x)) * w + b


def layer_norm_backward(g, y, x, w, b, centre=mean):
    scale = inverse_scale(x - mean(x))
    normal, h = (x - mean(x)) * scale, g * w
    return scale * (h - centre(h) - normal * mean(h * normal)), (g * normal).sum(0), g.sum(0)


def rms_norm(x, w, inverse=inverse_scale):
    return x * inverse(x) * w


def rms_norm_backward(g, y, x, w, averaged=mean, rows=slice(None)):
    scale = inverse_scale(x)
    normal, h = x * scale, g * w
    return scale * (h - normal * averaged(h * normal)), (g * normal)[rows].sum(0)


def silu(x):
    return x / (1 + (-x).exp())


def silu_backward(g, y, x):
    s = torch.sigmoid(x)
    return g * (y + s * (1 - y))


# Each op is rounded to the format, and none is written as the formula has it.
BY_HAND = {
    "softmax": (softmax, softmax_backward),
    "layer_norm": (layer_norm, layer_norm_backward),
    "rms_norm": (rms_norm, rms_norm_backward),
    "silu": (silu, silu_backward),
}


def _whole_blocks(x):
    """Leaves out what is over after the last block of 16."""
    return total(x[..., : x.shape[-1] // 16 * 16 or None])


FORWARD_FAULTS = {
    "softmax, no maximum subtracted": lambda x: softmax(x, shift=lambda x: 0),
    "softmax, a tail left out": lambda x: softmax(x, summed=_whole_blocks),
    "layer_norm, n - 1 in the variance": lambda *xs: layer_norm(
        *xs, inverse=lambda x: torch.rsqrt(total(x * x) / max(x.shape[-1] - 1, 1) + EPS)
    ),
    "layer_norm, eps outside the root": lambda *xs: layer_norm(
        *xs, inverse=lambda x: 1 / (mean(x * x).sqrt() + EPS)
    ),
    "rms_norm, eps ten times too small": lambda *xs: rms_norm(
        *xs, inverse=lambda x: torch.rsqrt(mean(x * x) + EPS / 10)
    ),
    "rms_norm, a tail left out": lambda *xs: rms_norm(
        *xs, inverse=lambda x: torch.rsqrt(_whole_blocks(x * x) / x.shape[-1] + EPS)
    ),
    "silu, 3% too large": lambda x: (functional.silu(x.float()) * 1.03).to(x.dtype),
    "silu, a clamped exponent": lambda x: x / (1 + (-x).clamp(max=15).exp()),
}

BACKWARD_FAULTS = {
    "softmax, no cross terms": lambda g, y, x: g * y * (1 - y),
    "softmax, a tail left out": lambda *xs: softmax_backward(*xs, summed=_whole_blocks),
    "layer_norm, the mean left out": lambda *xs: layer_norm_backward(*xs, centre=lambda h: 0),
    "layer_norm, the bias gets a mean": lambda g, *xs: (
        *layer_norm_backward(g, *xs)[:2],
        g.mean(0),
    ),
    "rms_norm, a sum for the mean": lambda *xs: rms_norm_backward(*xs, averaged=total),
    "rms_norm, only 32 rows in the weight's": lambda *xs: rms_norm_backward(*xs, rows=slice(32)),
    "silu, the sigmoid held constant": lambda g, y, x: g * torch.sigmoid(x),
    "silu, overflow far below zero": lambda g, y, x: (
        g * (torch.sigmoid(x) + x * (-x).exp() / (1 + (-x).exp()) ** 2)
    ),
}


def faulty():
    """Each planted fault's name, subject, direction and kernel. Its other direction is right."""
    for name, forward in FORWARD_FAULTS.items():
        subject = name.partition(",")[0]
        right = BY_HAND[subject]

        def backward(g, y, *xs, right=right):
            return right[1](g, right[0](*xs), *xs)

        yield name, subject, "forward", custom(forward, backward)
    for name, backward in BACKWARD_FAULTS.items():
        subject = name.partition(",")[0]
        yield name, subject, "backward", custom(SUBJECTS[subject].own, backward)
