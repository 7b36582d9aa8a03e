"""Every op, as a function. Importing this package fills the table of declarations."""

from gradlaw.spec.declaration import OPS
from gradlaw.spec.ops.arithmetic import add, cast, div, mul, neg, sub
from gradlaw.spec.ops.broadcasting import (
    broadcast_along,
    broadcast_axes,
    broadcast_to,
    reduce_to,
    sum,
    sum_along,
    sum_to_size,
)
from gradlaw.spec.ops.functions import exp, log, pow, sigmoid, sqrt, tanh
from gradlaw.spec.ops.gradient import Grad
from gradlaw.spec.ops.images import avg_pool, conv2d, max_pool
from gradlaw.spec.ops.indexing import fold, gather, scatter, unfold
from gradlaw.spec.ops.matrices import matmul
from gradlaw.spec.ops.means import mean, mean_along
from gradlaw.spec.ops.movement import concat, narrow, pad, permute, reshape, squeeze, unsqueeze
from gradlaw.spec.ops.normalising import (
    cross_entropy,
    layer_norm,
    log_softmax,
    logsumexp,
    rms_norm,
    softmax,
)
from gradlaw.spec.ops.selection import abs, max_along, maximum, minimum, relu

PUBLIC_OPS = tuple(sorted(name for name, op in OPS.items() if not op.internal))
"""The ops that a backend can be sent, `grad` among them."""

__all__ = [
    "OPS", "PUBLIC_OPS", "Grad", "abs", "add", "avg_pool", "broadcast_along", "broadcast_axes",
    "broadcast_to", "cast", "concat", "conv2d", "cross_entropy", "div", "exp", "fold", "gather",
    "layer_norm", "log", "log_softmax", "logsumexp", "matmul", "max_along", "max_pool", "maximum",
    "mean", "mean_along", "minimum", "mul", "narrow", "neg", "pad", "permute", "pow", "reduce_to",
    "relu", "reshape", "rms_norm", "scatter", "sigmoid", "softmax", "sqrt", "squeeze", "sub", "sum",
    "sum_along", "sum_to_size", "tanh", "unfold", "unsqueeze",
]  # fmt: skip
