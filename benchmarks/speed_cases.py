"""The timed cases of speed.py. Each is a function of a scale, 1 or 10, that gives both sides."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

import gradlaw as gl


class Sides(NamedTuple):
    operands: list[gl.Tensor]
    ours: Callable[..., list[gl.Tensor]]
    theirs: Callable[[], object]


class Case(NamedTuple):
    name: str
    against: str
    sides: Callable[[int], Sides]
    target: float | None
    """The most times that `fast` may take the other side's time, on numpy alone."""
    jit_target: float | None = None
    """With the `jit` extra."""
    grows: bool = True
    """Whether it is measured at ten times the size too."""


def normal(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, dtype)


def of_arrays(ours, theirs, *arrays):
    return Sides([*map(gl.tensor, arrays)], lambda *x: [ours(*x)], partial(theirs, *arrays))


def whole_sum(scale):
    return of_arrays(gl.sum, np.sum, normal(scale * 2**22))


def axis_sum(axis, scale):
    side = round(2048 * scale**0.5)
    ours, theirs = partial(gl.sum_along, axis=axis), partial(np.sum, axis=axis)
    return of_arrays(ours, theirs, normal(side, side))


def bias_sum(scale):
    ours = partial(gl.sum_to_size, shape=(1, 64, 1, 1))
    theirs = partial(np.sum, axis=(0, 2, 3), keepdims=True)
    return of_arrays(ours, theirs, normal(scale * 64, 64, 32, 32))


def product(scale):
    side = round(512 * scale ** (1 / 3))
    return of_arrays(gl.matmul, np.matmul, normal(side, side), normal(side, side, seed=1))


def rows(scale, dtype=np.float32, seed=0):
    return normal(scale * 1024, 4096, dtype=dtype, seed=seed)


def one_thread_of_torch():
    import torch

    torch.set_num_threads(1)
    return torch


def against_torch(ours, theirs, *arrays):
    """`theirs` is also given the module torch."""
    torch = one_thread_of_torch()
    tensors = [*map(torch.from_numpy, arrays)]
    return of_arrays(ours, theirs, *arrays)._replace(theirs=partial(theirs, torch, *tensors))


def function(name, dtype, scale):
    x = rows(scale, dtype)
    x = np.abs(x) if "log" in name or name == "rsqrt" else x
    if hasattr(np, name):
        return of_arrays(getattr(gl, name), getattr(np, name), x)
    return against_torch(getattr(gl, name), lambda torch, x: getattr(torch, name)(x), x)


def multiply_add(scale):
    arrays = [rows(scale, seed=seed) for seed in range(3)]
    return against_torch(gl.fma, lambda torch, a, b, c: torch.addcmul(c, a, b), *arrays)


def softmax(scale):
    return against_torch(partial(gl.softmax, axis=1), lambda _, x: x.softmax(1), rows(scale))


def layer_norm(scale):
    ours = partial(gl.layer_norm, eps=1e-5)
    return against_torch(ours, lambda torch, x: torch.layer_norm(x, [4096]), rows(scale))


def gelu(approximate, scale):
    return against_torch(
        partial(gl.gelu, approximate=approximate),
        lambda torch, x: torch.nn.functional.gelu(x, approximate=approximate),
        rows(scale),
    )


def attention(scale, *, backward=False):
    def theirs(nn, *operands):
        return nn.scaled_dot_product_attention(*operands, is_causal=True)

    ours = partial(gl.attention, causal=True)
    arrays = [normal(scale * 4, 8, 512, 64, seed=seed) for seed in range(3)]
    if backward:
        return both_ways(ours, theirs, arrays)
    return against_torch(ours, lambda torch, *x: theirs(torch.nn.functional, *x), *arrays)


def bfloat16_exp(scale):
    sides = function("exp", np.float32, scale)
    return sides._replace(operands=[gl.cast(*sides.operands, gl.bfloat16)])


def both_ways(ours, theirs, arrays, *, channels_last=False):
    """Forward and backward, against torch."""
    torch = one_thread_of_torch()
    layout = torch.channels_last if channels_last else torch.contiguous_format
    leaves = [torch.from_numpy(x).contiguous(memory_format=layout).requires_grad_() for x in arrays]
    cotangent = normal(*theirs(torch.nn.functional, *leaves).shape, seed=2)
    laid_out = torch.from_numpy(cotangent).contiguous(memory_format=layout)

    def with_gradients(cotangent, *operands):
        y, pullback = gl.vjp(ours, *operands)
        return [y, *pullback(cotangent)]

    return Sides(
        [*map(gl.tensor, (cotangent, *arrays))],
        with_gradients,
        lambda: torch.autograd.grad(theirs(torch.nn.functional, *leaves), leaves, laid_out),
    )


def pooling(size, scale):
    return both_ways(
        partial(gl.max_pool, size=size, stride=2),
        lambda nn, x: nn.max_pool2d(x, size, 2),
        [normal(scale * 32, 64, 56, 56)],
        channels_last=True,
    )


def convolution(scale):
    return both_ways(
        partial(gl.conv2d, padding=1),
        lambda nn, x, weight: nn.conv2d(x, weight, padding=1),
        [normal(scale * 32, 64, 28, 28), normal(64, 64, 3, 3, seed=1)],
    )


def served(name, against, sides, jit_target):
    """Without the extra, it may take three times as long."""
    return Case(name, against, sides, 3 * jit_target, jit_target)


def scalar(name, jit_target):
    against = "numpy" if hasattr(np, name) else "torch"
    return served(name, against, partial(function, name, np.float32), jit_target)


FURTHER_FUNCTIONS = ("rsqrt", "expm1", "log1p", "exp2", "log2", "sin", "cos", "erf", "erfc")
LAST = "torch, channels last"
CASES = [
    Case("sum of 2^22", "np.sum", whole_sum, 4, 4),
    Case("sum of 2048², axis 0", "np.sum", partial(axis_sum, 0), 1.3, 1.3),
    Case("sum of 2048², axis 1", "np.sum", partial(axis_sum, 1), 5, 1.5),
    Case("sum_to_size [64,64,32,32] to [1,64,1,1]", "np.sum", bias_sum, 6.5, 1.5),
    Case("matmul 512³", "BLAS", product, 7, 2.5),
    *(scalar(name, 2) for name in ("exp", "log", "tanh")),
    *(scalar(name, 6)._replace(grows=False) for name in FURTHER_FUNCTIONS),
    served("fma", "torch.addcmul", multiply_add, 6)._replace(grows=False),
    Case("float64 exp", "numpy", partial(function, "exp", np.float64), 8),
    Case("bfloat16 exp", "numpy float32", bfloat16_exp, 1.3),
    served("softmax", "torch", softmax, 3),
    served("layer_norm", "torch", layer_norm, 3),
    served("gelu", "torch", partial(gelu, "none"), 8),
    served("gelu by tanh", "torch", partial(gelu, "tanh"), 8)._replace(grows=False),
    served("causal attention [4,8,512,64]", "torch", attention, 8),
    Case(
        "causal attention, both ways", "torch", partial(attention, backward=True), None, grows=False
    ),
    served("max_pool [32,64,56,56], 2/2", LAST, partial(pooling, 2), 2),
    served("max_pool [32,64,56,56], 3/2", LAST, partial(pooling, 3), 2),
    Case("conv2d [32,64,28,28], 64 filters 3×3", "torch", convolution, 15, 5),
]
