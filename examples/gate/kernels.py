"""A team's own float32 kernels, on numpy. They give the same words on any processor."""

import numpy as np


def negate(x):
    return -x


def exp(x):
    # numpy's float32 exp depends on the processor. Its float64 one is exact enough not to.
    return np.exp(x.astype(np.float64)).astype(np.float32)


def sum_along(x, axis):
    terms = np.insert(np.moveaxis(x, axis, -1), 0, 0, axis=-1)
    return np.cumsum(terms, axis=-1)[..., -1]


def softmax(x, axis):
    weights = exp(x - x.max(axis, keepdims=True, initial=-np.inf))
    return weights / np.expand_dims(sum_along(weights, axis), axis)


def silu(x):
    return x / (1 + exp(negate(x)))


def silu_backward(cotangent, x):
    gate = 1 / (1 + exp(negate(x)))
    return cotangent * gate * (1 + x * (1 - gate))
