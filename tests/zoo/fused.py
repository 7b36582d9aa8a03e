"""Seven kernels as people fuse them, each with its plain reference, and planted bugs.

A correct kernel works in float32 and rounds once. A bug is one of its options.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch.nn import functional

EPS, IGNORED, BLOCK = 1e-6, -100, 64


def fused(forward, backward=None, **bug):
    """Each takes float32 tensors, and the format as `dtype`. `backward` takes the cotangent too."""
    gain, gradient_gain = bug.pop("gain", 1), bug.pop("gradient_gain", 1)

    def wide(operands):
        return [x.float() if x.is_floating_point() else x for x in operands]

    class Fused(torch.autograd.Function):
        @staticmethod
        def forward(context, *operands):
            context.save_for_backward(*operands)
            dtype = operands[0].dtype
            return (forward(*wide(operands), dtype=dtype, **bug) * gain).to(dtype)

        @staticmethod
        def backward(context, g):
            operands = context.saved_tensors
            found = backward(g.float(), *wide(operands), dtype=g.dtype, **bug)
            found = [(x * gradient_gain).to(g.dtype) for x in found]
            return *found, *[None] * (len(operands) - len(found))

    return Fused.apply


def total(x, axis=-1):
    return x.sum(axis, keepdim=True)


def narrow_total(x, dtype, axis=-1):
    """A running sum in the format, or for float32 in bfloat16, of blocks of four terms."""
    dtype, x = torch.bfloat16 if dtype is torch.float32 else dtype, x.movedim(axis, 0)
    padded = torch.cat([x, x.new_zeros(-len(x) % 4, *x.shape[1:])])
    kept = torch.zeros(x.shape[1:], dtype=dtype)
    for block in padded.view(-1, 4, *x.shape[1:]).sum(1):
        kept = (kept + block).to(dtype)
    return kept.float().unsqueeze(axis)


def whole_blocks(x):
    return x[..., : x.shape[-1] // BLOCK * BLOCK or None]


# RMS norm


def plain_rms_norm(x, weight):
    h = x.float()
    return weight * (h * torch.rsqrt(h.pow(2).mean(-1, keepdim=True) + EPS)).to(x.dtype)


def _inverse_scale(x, dtype, bug):
    squares = x.to(torch.float16).square().float() if bug == "squares in float16" else x * x
    squares = whole_blocks(squares) if bug == "a tail left out" else squares
    summed = narrow_total(squares, dtype) if bug == "a narrow accumulator" else total(squares)
    count = {"a padded count": -(-x.shape[-1] // 8) * 8, "n - 1": max(x.shape[-1] - 1, 1)}
    mean = summed / count.get(bug, x.shape[-1])
    if bug == "eps outside the root":
        return 1 / (mean.sqrt() + EPS)
    return torch.rsqrt(mean + {"no eps": 0, "another eps": 1e-5}.get(bug, EPS))


def rms_norm(x, w, dtype, bug=""):
    return x * _inverse_scale(x, dtype, bug) * w


def rms_norm_backward(g, x, w, dtype, bug=""):
    scale = _inverse_scale(x, dtype, "")
    normal, h = x * scale, g * (1 if bug == "no weight in the gradient" else w)
    projection = 0 if bug == "a missing term" else normal * (h * normal).mean(-1, keepdim=True)
    terms = (g * normal).reshape(-1, x.shape[-1])[: 32 if bug == "only 32 rows" else None]
    of_w = narrow_total(terms, dtype, 0) if bug == "a narrow sum of rows" else total(terms, 0)
    return scale * (h - projection), of_w[0] * (1.01 if bug == "1% in the weight's" else 1)


# GELU


def plain_gelu(x):
    return 0.5 * x * (1 + torch.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


def _gate(x, bug):
    inner = math.sqrt(2 / math.pi) * (x + (0.04 if bug == "a wrong constant" else 0.044715) * x**3)
    if bug == "an overflowing tanh":
        return ((2 * inner).exp() - 1) / ((2 * inner).exp() + 1)
    return inner.tanh()


def gelu(x, dtype, bug=""):
    return (
        x * torch.sigmoid(1.702 * x) if bug == "the sigmoid form" else 0.5 * x * (1 + _gate(x, bug))
    )


def gelu_backward(g, x, dtype, bug=""):
    gate, cubic = _gate(x, ""), 0 if bug == "no cubic term" else 3 * 0.044715 * x * x
    slope = 0.5 * x * (1 - gate * gate) * math.sqrt(2 / math.pi) * (1 + cubic)
    return [g * (0.5 * (1 + gate) + (0 if bug == "a missing term" else slope))]


# SwiGLU


def plain_swiglu(a, b):
    return functional.silu(a) * b


def swiglu(a, b, dtype, bug=""):
    if bug == "an overflowing sigmoid":
        return a * a.exp() / (1 + a.exp()) * b
    a = a.clamp(max=7) if bug == "a clamped gate" else a
    return b * torch.sigmoid(b) * a if bug == "the operands swapped" else a * torch.sigmoid(a) * b


def swiglu_backward(g, a, b, dtype, bug=""):
    s = torch.sigmoid(a)
    slope = s + (0 if bug == "a missing term" else a * s * (1 - s))
    return g * b * slope, g * (s if bug == "no factor in b's" else a * s)


# Rotary embedding


def _turned(x):
    first, second = x.chunk(2, -1)
    return torch.cat([-second, first], -1)


def plain_rotary(x, cos, sin):
    return x * cos + _turned(x) * sin


def rotary(x, cos, sin, dtype, bug="", sign=1):
    """It reads half of each table, as published kernels do."""
    half = x.shape[-1] // 2
    cos, sin = cos[..., :half], sin[..., :half] * (-sign if bug == "the other way" else sign)
    if bug == "positions wrap at 128":
        cos, sin = (table[torch.arange(len(table)) % 128] for table in (cos, sin))
    a, b = (x[..., ::2], x[..., 1::2]) if bug == "interleaved" else (x[..., :half], x[..., half:])
    first = a * cos - b * sin
    return torch.cat([first, b * cos + (first if bug == "a half reused" else a) * sin], -1)


def rotary_backward(g, x, cos, sin, dtype, bug=""):
    return [rotary(g, cos, sin, dtype, sign=1 if bug == "not transposed" else -1)]


# Causal attention


def plain_attention(q, k, v):
    scores = q @ k.transpose(-1, -2) / math.sqrt(q.shape[-1])
    is_hidden = torch.ones(q.shape[-2], k.shape[-2], dtype=torch.bool).triu(1)
    return torch.softmax(scores.masked_fill(is_hidden, -math.inf), -1) @ v


def _scores(q, k, bug):
    scores = q @ k.mT * (1 / q.shape[-1] if bug == "no root in the scale" else q.shape[-1] ** -0.5)
    is_hidden = torch.ones(scores.shape[-2:], dtype=torch.bool).triu(
        1 + (bug == "one key too many")
    )
    return scores.masked_fill(is_hidden, -30 if bug == "a finite mask" else -math.inf)


def _flash(q, k, v, dtype, bug):
    """In blocks, with the weights rounded before the second product. It gives the logarithm too."""
    scores, y = _scores(q, k, bug), torch.zeros_like(q)
    top, summed = torch.full_like(q[..., :1], -math.inf), torch.zeros_like(q[..., :1])
    for block, values in zip(scores.split(BLOCK, -1), v.split(BLOCK, -2), strict=True):
        new = torch.maximum(top, block.amax(-1, keepdim=True))
        new = torch.zeros_like(new) if bug == "no maximum" else new
        weights, decay = (block - new).exp(), (top - new).exp()
        summed = summed * decay + total(weights)
        y = y * (1 if bug == "no rescaling" else decay) + weights.to(dtype).float() @ values
        top = new
    return y / summed, top + summed.log()


def attention(q, k, v, dtype, bug=""):
    return _flash(q, k, v, dtype, bug)[0]


def attention_backward(g, q, k, v, dtype, bug=""):
    y, logarithm = _flash(q, k, v, dtype, "")
    weights = (_scores(q, k, "") - logarithm).exp()
    shift = 0 if bug == "a missing term" else total(g * y.to(dtype).float())
    slopes = (weights * (g @ v.mT - shift)).to(dtype).float() * q.shape[-1] ** -0.5
    of_k = slopes.mT @ q * (1.01 if bug == "1% in the keys'" else 1)
    return slopes @ k, of_k, weights.to(dtype).float().mT @ g


# Cross-entropy


def plain_cross_entropy(logits, targets):
    return functional.cross_entropy(logits.float(), targets, ignore_index=IGNORED).to(logits.dtype)


def cross_entropy(x, targets, dtype, bug=""):
    counts = targets != IGNORED
    top = x.amax(-1, keepdim=True)
    top = {"no maximum": top * 0, "a maximum that starts at 0": top.clamp(min=0)}.get(bug, top)
    weights = (whole_blocks(x) if bug == "a tail left out" else x).sub(top).exp()
    summed = narrow_total(weights, dtype) if bug == "a narrow accumulator" else total(weights)
    chosen = x.gather(1, targets.clamp(min=0)[:, None])
    losses = (
        (top + summed.log()) - chosen
        if bug == "by the logarithm"
        else summed.log() - (chosen - top)
    )
    count = len(targets) if bug == "ignored rows counted" else counts.sum()
    return (losses[:, 0] * counts).sum() / count


def cross_entropy_backward(g, x, targets, dtype, bug=""):
    counts = targets != IGNORED
    slopes = x.softmax(-1) - functional.one_hot(targets.clamp(min=0), x.shape[-1])
    slopes = slopes if bug == "a gradient in ignored rows" else slopes * counts[:, None]
    return [slopes * (1 if bug == "the cotangent ignored" else g) / counts.sum()]


# Adam

RATE, BETAS, ADAM_EPS, STEP = 1e-3, (0.9, 0.999), 1e-8, 3


def plain_adam(p, g, m, v):
    dtype, (p, g, m, v) = p.dtype, (x.float() for x in (p, g, m, v))
    m, v = BETAS[0] * m + (1 - BETAS[0]) * g, BETAS[1] * v + (1 - BETAS[1]) * g * g
    first, second = m / (1 - BETAS[0] ** STEP), v / (1 - BETAS[1] ** STEP)
    return tuple(x.to(dtype) for x in (p - RATE * first / (second.sqrt() + ADAM_EPS), m, v))


def adam(p, g, m, v, bug=""):
    dtype, (p, g, old, v) = p.dtype, (x.float() for x in (p, g, m, v))
    m, v = (
        old.lerp(g, 1 - BETAS[0]),
        v.lerp(g * g, 0.01 if bug == "a wrong decay" else 1 - BETAS[1]),
    )
    first, second = (1 - beta ** (STEP + (bug == "a step too far")) for beta in BETAS)
    divisor = {
        "eps under the root": (v / second + ADAM_EPS).sqrt(),
        "eps before the correction": (v.sqrt() + ADAM_EPS) / math.sqrt(second),
    }.get(bug, v.sqrt() / math.sqrt(second) + ADAM_EPS)
    update = RATE / first * (old if bug == "the old moment" else m) / divisor
    return tuple(
        x.to(dtype) for x in (p - update * (1.01 if bug == "1% in the update" else 1), m, v)
    )


def torchs_adam(p, g, m, v):
    p, m, v = (x.clone(memory_format=torch.contiguous_format) for x in (p, m, v))
    options = {"lr": RATE, "beta1": BETAS[0], "beta2": BETAS[1], "eps": ADAM_EPS, "weight_decay": 0}
    step = [torch.tensor(float(STEP))]
    torch._fused_adam_(
        [p], [g.contiguous()], [m], [v], [], step, amsgrad=False, maximize=False, **options
    )
    return p, m, v


# Examples, at real sizes or small


def _normal(*shape, dtype, size=1, has_gradient=True):
    return (torch.randn(shape) * size).to(dtype).requires_grad_(has_gradient)


def _rows(dtype, is_real):
    return _normal(*((8, 4099) if is_real else (4, 150)), dtype=dtype)


def _heads(dtype, is_real):
    return _normal(*((1, 4, 200, 64) if is_real else (1, 2, 70, 8)), dtype=dtype)


def _of_rms_norm(dtype, is_real):
    x = _rows(dtype, is_real)
    return x, (1 + torch.randn(x.shape[-1]) / 10).to(dtype).requires_grad_()


def _of_rotary(dtype, is_real):
    x = _heads(dtype, is_real)
    rates = 10_000 ** (-torch.arange(0, x.shape[-1], 2) / x.shape[-1])
    angles = torch.outer(torch.arange(x.shape[-2]), rates).repeat(1, 2)
    return x, angles.cos().to(dtype), angles.sin().to(dtype)


def _of_cross_entropy(dtype, is_real):
    logits = _normal(8, 32_003 if is_real else 150, dtype=dtype)
    targets = torch.randint(logits.shape[-1], (8,))
    targets[2] = IGNORED
    return logits, targets


def _of_adam(dtype, is_real):
    p, g, m, v = (_rows(dtype, is_real).detach() * size for size in (1, 0.1, 0.1, 0.1))
    return p, g, m, v * v


class Subject(NamedTuple):
    reference: Callable
    kernel: Callable
    """It takes a bug's options, and gives the function."""
    torchs: Callable | None
    examples: Callable

    def args(self, dtype, *, is_real=True, seed=0):
        torch.manual_seed(seed)
        return self.examples(dtype, is_real)


def _several(make, count):
    return lambda *given: tuple(make(*given) for _ in range(count))


# fmt: off
SUBJECTS = {
    "rms_norm": Subject(plain_rms_norm, partial(fused, rms_norm, rms_norm_backward), lambda x, w: functional.rms_norm(x, w.shape, w, EPS), _of_rms_norm),  # noqa: E501
    "gelu": Subject(plain_gelu, partial(fused, gelu, gelu_backward), partial(functional.gelu, approximate="tanh"), _several(_rows, 1)),  # noqa: E501
    "swiglu": Subject(plain_swiglu, partial(fused, swiglu, swiglu_backward), None, _several(_rows, 2)),  # noqa: E501
    "rotary": Subject(plain_rotary, partial(fused, rotary, rotary_backward), None, _of_rotary),
    "attention": Subject(plain_attention, partial(fused, attention, attention_backward), partial(functional.scaled_dot_product_attention, is_causal=True), _several(_heads, 3)),  # noqa: E501
    "cross_entropy": Subject(plain_cross_entropy, partial(fused, cross_entropy, cross_entropy_backward), functional.cross_entropy, _of_cross_entropy),  # noqa: E501
    "adam": Subject(plain_adam, lambda **bug: partial(adam, **bug), torchs_adam, _of_adam),
}
# fmt: on

_NAMED = {
    "rms_norm": "eps outside the root; no eps; another eps; a tail left out; a padded count; n - 1;"
    " a narrow accumulator; squares in float16; a missing term; no weight in the gradient;"
    " only 32 rows; a narrow sum of rows; 1% in the weight's",
    "gelu": "a wrong constant; an overflowing tanh; the sigmoid form; no cubic term;"
    " a missing term",
    "swiglu": "an overflowing sigmoid; a clamped gate; the operands swapped; a missing term;"
    " no factor in b's",
    "rotary": "the other way; positions wrap at 128; interleaved; a half reused; not transposed",
    "attention": "no root in the scale; one key too many; a finite mask; no maximum; no rescaling;"
    " a missing term; 1% in the keys'",
    "cross_entropy": "no maximum; a maximum that starts at 0; a tail left out;"
    " a narrow accumulator; ignored rows counted; a gradient in ignored rows;"
    " the cotangent ignored",
    "adam": "eps under the root; eps before the correction; a wrong decay; a step too far;"
    " the old moment; 1% in the update",
}
BUGS = {(name, bug): {"bug": bug} for name, bugs in _NAMED.items() for bug in bugs.split("; ")}
for _name in SUBJECTS.keys() - {"adam"}:
    BUGS[_name, "1% in the value"] = {"gain": 1.01}
    BUGS[_name, "1% in the gradient"] = {"gradient_gain": 0.99}
BUGS = dict(sorted(BUGS.items()))
