"""An RMS norm in Triton with its backward pass, and a SwiGLU."""

import torch
import triton
import triton.language as tl

EPS, BLOCK = 1e-6, 1024


@triton.jit
def _norm(x, weight, y, scales, width, eps, block: tl.constexpr):
    row, columns = tl.program_id(0), tl.arange(0, block)
    inside = columns < width
    values = tl.load(x + row * width + columns, inside, 0).to(tl.float32)
    scale = tl.rsqrt(tl.sum(values * values) / width + eps)
    tl.store(scales + row, scale)
    tl.store(y + row * width + columns, values * scale * tl.load(weight + columns, inside), inside)


@triton.jit
def _norm_backward(g, x, weight, scales, of_x, terms, width, block: tl.constexpr):
    row, columns = tl.program_id(0), tl.arange(0, block)
    inside, places, scale = columns < width, row * width + columns, tl.load(scales + row)
    cotangent = tl.load(g + places, inside, 0).to(tl.float32)
    normal = tl.load(x + places, inside, 0).to(tl.float32) * scale
    weighted = cotangent * tl.load(weight + columns, inside, 0)
    tl.store(of_x + places, scale * (weighted - normal * tl.sum(weighted * normal) / width), inside)
    tl.store(terms + places, cotangent * normal, inside)


class RMSNorm(torch.autograd.Function):
    @staticmethod
    def forward(context, x, weight):
        (rows, width), x, weight = x.shape, x.contiguous(), weight.contiguous()
        y, scales = torch.empty_like(x), x.new_empty(rows, dtype=torch.float32)
        _norm[(rows,)](x, weight, y, scales, width, EPS, triton.next_power_of_2(width))
        context.save_for_backward(x, weight, scales)
        return y

    @staticmethod
    def backward(context, g):
        x, weight, scales = context.saved_tensors
        of_x, terms = torch.empty_like(x), torch.empty_like(x, dtype=torch.float32)
        rows, width = x.shape
        block = triton.next_power_of_2(width)
        _norm_backward[(rows,)](g.contiguous(), x, weight, scales, of_x, terms, width, block)
        return of_x, terms.sum(0).to(weight.dtype)


@triton.jit
def _swiglu(a, b, y, size, has_a_bug: tl.constexpr, block: tl.constexpr):
    places = tl.program_id(0) * block + tl.arange(0, block)
    inside = places < size
    gate = tl.load(a + places, inside).to(tl.float32)
    gate = tl.minimum(gate, 10.0) if has_a_bug else gate
    result = gate * tl.sigmoid(gate) * tl.load(b + places, inside)
    tl.store(y + places, result, inside)


def swiglu(a, b, *, has_a_bug=False):
    """Its values only. The bug clamps the gate at 10, which no ordinary input reaches."""
    a, b = a.contiguous(), b.contiguous()
    y = torch.empty_like(a)
    _swiglu[(triton.cdiv(a.numel(), BLOCK),)](a, b, y, a.numel(), has_a_bug, BLOCK)
    return y
