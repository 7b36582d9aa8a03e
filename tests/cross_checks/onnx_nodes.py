"""ONNX's nodes in gradlaw's ops. Each gives the result, and how far ONNX's may lie from it.

The distance is 0 where IEEE 754 fixes the result. README.md derives the others.
"""

from functools import reduce
from math import log, prod

import numpy as np
from onnx.helper import tensor_dtype_to_np_dtype

import gradlaw as gl
from gradlaw.spec.formats import DTYPES

NUMPY_ULPS = 4
"""The most that numpy's own accuracy tests allow its float32 exp, log and tanh."""
FOREIGN = "a type that is no format and no kind"


class Lacking(Exception):
    """The node asks for something that gradlaw's op does not have."""


def require(condition, reason):
    if not condition:
        raise Lacking(reason)


def sizes(x):
    return np.abs(np.array(x.tolist(), np.float64).reshape(x.shape))


def roundoff(x):
    return 2.0**-x.dtype.precision


def exact(function):
    return lambda *operands, **attributes: (function(*operands, **attributes), 0)


def within(ulps, function):
    def node(*operands):
        y = function(*operands)
        return y, ulps * np.spacing(np.abs(y.numpy()))

    return node


def summed(function, terms, *operands):
    """Any order of n terms is within γ(n + 1) of the sum of their sizes, and there are two."""
    y = function(*operands)
    share = (terms + 1) * roundoff(y)
    return y, 2 * share / (1 - share) * sizes(function(*map(gl.tensor, map(sizes, operands))))


def shift_error(x, count):
    """The relative error of one softmax over `count` classes, in roundoffs."""
    finite = x.numpy()[np.isfinite(x.numpy())]
    return 2 * (float(np.ptp(finite)) if finite.size else 0) + 4 * NUMPY_ULPS + count


def logarithmic(x, y, count, rows=0):
    scale = np.nan_to_num(sizes(y), posinf=0) + log(max(count, 1))
    return y, 2 * roundoff(y) * (shift_error(x, count) + (2 * NUMPY_ULPS + 1 + rows) * scale)


def softmax(x, axis=-1):
    y = gl.softmax(x, axis)
    return y, 2 * roundoff(y) * shift_error(x, x.shape[axis]) * sizes(y)


def log_softmax(x, axis=-1):
    return logarithmic(x, gl.log_softmax(x, axis), x.shape[axis])


def cross_entropy(x, labels, weights=None, reduction=b"mean", ignore_index=None):
    require(weights is None, "class weights")
    require(reduction == b"mean", "a loss that is not a mean")
    classes = x.shape[1]
    rows = gl.reshape(gl.permute(x, [0, *range(2, len(x.shape)), 1]), [labels.size, classes])
    loss = gl.cross_entropy(rows, gl.tensor(labels.ravel(), on=x.on), ignore_index=ignore_index)
    return logarithmic(x, loss, classes, labels.size)


def norm(op):
    def node(x, weight, bias=None, axis=-1, epsilon=1e-5):
        count = prod(x.shape[axis:])
        rows = gl.reshape(x, [prod(x.shape) // count, count])
        y = op(rows, eps=epsilon)
        error = (count + 4) * sizes(y)
        if op is gl.layer_norm:
            deviation = np.sqrt(rows.numpy().var(1, np.float64, keepdims=True) + epsilon)
            error += (count + 2) * sizes(rows).max(1, keepdims=True) / deviation * (1 + sizes(y))
        scaled = gl.reshape(y, x.shape) * weight
        result = scaled if bias is None else scaled + bias
        error = error.reshape(x.shape) * sizes(weight) + sizes(scaled) + sizes(result)
        return result, 2 * roundoff(x) * error

    return node


def reduction(along_last):
    def node(x, axes=None, keepdims=1, noop_with_empty_axes=0):
        every = range(len(x.shape))
        chosen = [] if axes is None else sorted(every[axis] for axis in axes)
        chosen = chosen if chosen or noop_with_empty_axes else list(every)
        kept = [axis for axis in every if axis not in chosen]
        shape = [1 if axis in chosen else x.shape[axis] for axis in (every if keepdims else kept)]
        count = prod(x.shape[axis] for axis in chosen)
        return along_last(gl.reshape(gl.permute(x, kept + chosen), [*shape, count]), count)

    return node


def extreme(along):
    def node(x, count):
        require(count, "the maximum or minimum of an empty axis")
        return along(x, -1), 0

    return reduction(node)


def relative(along):
    """For n roundings of which none follows a cancellation."""

    def node(x, count):
        y = along(x, -1)
        return y, 2 * (count + 2) * roundoff(y) * sizes(y)

    return reduction(node)


def position(along):
    def node(x, axis=0, keepdims=1, select_last_index=0):
        y = along(gl.flip(x, axis) if select_last_index else x, axis)
        y = x.shape[axis] - 1 - y if select_last_index else y
        return gl.unsqueeze(y, axis) if keepdims else y

    return exact(node)


def top(x, count, axis=-1, largest=1, **_):
    ordered = gl.sort(x, axis)
    return gl.narrow(gl.flip(ordered, axis) if largest else ordered, axis, 0, int(count[0]))


def cumsum(x, axis, exclusive=0, reverse=0):
    require(not exclusive, "an exclusive running sum")
    turned = (lambda x: gl.flip(x, int(axis))) if reverse else (lambda x: x)
    return summed(lambda x: turned(gl.cumsum(turned(x), int(axis))), x.shape[axis], x)


def gemm(a, b, *bias, alpha=1.0, beta=1.0, transA=0, transB=0):
    is_plain = alpha == beta == 1 and all(prod(c.shape[:-1]) == 1 for c in bias)
    require(is_plain, "a scaled product, or a bias for each row")
    x, weight = gl.permute(a, [1, 0]) if transA else a, b if transB else gl.permute(b, [1, 0])
    bias = [gl.broadcast_to(gl.reshape(c, [prod(c.shape)]), weight.shape[:1]) for c in bias]
    return summed(gl.linear, x.shape[-1] + 1, x, weight, *bias)


def conv_transpose(x, weight, *bias, pads=(0,) * 4, group=1, **steps):
    require(len(x.shape) == 4, "a window in one or three dimensions")
    require(not {"auto_pad", "output_shape"} & set(steps), "`auto_pad` or `ceil_mode`")
    require(pads[:2] == pads[2:], "a window that differs between axes")
    stride, dilation = (steps.get(name, 1) for name in ("strides", "dilations"))
    more = stride, pads[:2], steps.get("output_padding", 0), group, dilation

    def spread(x, weight, bias=None):
        return gl.conv_transpose2d(x, weight, bias, *more)

    return summed(spread, prod(weight.shape) + 1, x, weight, *bias)


def attention(q, k, v, mask=None, *caches, is_causal=0, scale=None, **others):
    is_plain = not (caches or others) and len(q.shape) == 4 and q.shape[1] == k.shape[1]
    require(is_plain, "attention with a cache, a cap, packed heads or shared ones")
    y = gl.attention(q, k, v, mask, bool(is_causal), scale)
    depth, added = q.shape[-1], 0 if mask is None else np.nan_to_num(sizes(mask), posinf=0).max()
    score = (sizes(q) @ sizes(k).swapaxes(-1, -2)).max() * (scale or depth**-0.5) + added
    count = (2 * depth + 14) * score + 4 * NUMPY_ULPS + 2 * k.shape[-2] + 1
    return y, np.float64(2 * roundoff(y) * count * sizes(v).max())


def matmul(a, b):
    require(min(len(a.shape), len(b.shape)) > 1, "a matrix product of rank 1")
    return summed(gl.matmul, a.shape[-1], a, b)


def window(x, kernel_shape, strides=(1,), pads=(0,), dilations=(1,), **others):
    require(len(x.shape) == 4, "a window in one or three dimensions")
    require(not {"auto_pad", "ceil_mode"} & set(others), "`auto_pad` or `ceil_mode`")
    lists = {"size": kernel_shape, "stride": strides, "padding": pads, "dilation": dilations}
    require(all(len(set(v)) == 1 for v in lists.values()), "a window that differs between axes")
    return {name: values[0] for name, values in lists.items()}


def avg_pool(x, **attributes):
    size, stride, padding, dilation = window(x, **attributes).values()
    counts_all = not padding or attributes.get("count_include_pad")
    require(counts_all and dilation == 1, "an average with dilation, or uncounted padding")
    return summed(lambda x: gl.avg_pool(x, size, stride, padding=padding), size * size, x)


def conv(x, weight, **attributes):
    _, *parameters = window(x, **attributes).values()
    return summed(lambda *xs: gl.conv2d(*xs, *parameters), prod(weight.shape[1:]), x, weight)


def cast(x, to, saturate=1, **_):
    name = tensor_dtype_to_np_dtype(to).name
    require(name in DTYPES, FOREIGN)
    require(not (saturate and name.startswith("float8")), "a cast that saturates")
    return gl.cast(x, name)


def reshape(x, shape, allowzero=0):
    known = [x.shape[at] if not n and not allowzero else n for at, n in enumerate(shape)]
    return gl.reshape(x, [prod(x.shape) // -prod(known) if n < 0 else n for n in known])


def narrow(x, starts, ends, axes=None, steps=(1,)):
    require(set(steps) == {1}, "a slice with a step")
    for axis, start, end in zip(
        range(len(starts)) if axes is None else axes, starts, ends, strict=True
    ):
        kept = range(x.shape[axis])[start:end]
        x = gl.narrow(x, axis, kept.start, len(kept))
    return x


def is_infinite(x, detect_negative=1, detect_positive=1):
    return gl.isinf(x) & gl.where(x < 0, np.bool(detect_negative), np.bool(detect_positive))


def clip(x, low=None, high=None):
    return x if low is None and high is None else gl.clamp(x, low, high)


def power(a, b):
    require(isinstance(b, gl.Tensor), "integers or bools, in an op for floats")
    return gl.pow(a, b)


NODES = {
    "Add": exact(gl.add),
    "Sub": exact(gl.sub),
    "Mul": exact(gl.mul),
    "Div": exact(gl.div),
    "Reciprocal": exact(lambda x: 1 / x),
    "Neg": exact(gl.neg),
    "Abs": exact(gl.abs),
    "Sqrt": exact(gl.sqrt),
    "Relu": exact(gl.relu),
    "Max": exact(lambda *xs: reduce(gl.maximum, xs)),
    "Min": exact(lambda *xs: reduce(gl.minimum, xs)),
    "Cast": exact(cast),
    "Reshape": exact(reshape),
    "Expand": exact(
        lambda x, shape: gl.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(shape)))
    ),
    "Transpose": exact(lambda x, perm=None: gl.permute(x, perm or range(len(x.shape))[::-1])),
    "Squeeze": exact(lambda x, axes: gl.squeeze(x, *axes)),
    "Unsqueeze": exact(lambda x, axes: reduce(gl.unsqueeze, sorted(axes), x)),
    "Concat": exact(gl.concat),
    "Slice": exact(narrow),
    "Gather": exact(lambda x, indices, axis=0: gl.take(x, indices, axis)),
    "GatherElements": exact(lambda x, indices, axis=0: gl.take_along(x, indices, axis)),
    "Equal": exact(gl.equal),
    "Less": exact(gl.less),
    "LessOrEqual": exact(gl.less_equal),
    "Greater": exact(gl.greater),
    "GreaterOrEqual": exact(gl.greater_equal),
    "And": exact(gl.logical_and),
    "Or": exact(gl.logical_or),
    "Not": exact(gl.logical_not),
    "IsNaN": exact(gl.isnan),
    "IsInf": exact(is_infinite),
    "Where": exact(gl.where),
    "Trilu": exact(lambda x, k=0, upper=1: (gl.triu if upper else gl.tril)(x, int(k))),
    "Floor": exact(gl.floor),
    "Ceil": exact(gl.ceil),
    "Round": exact(gl.round),
    "Sign": exact(gl.sign),
    "Clip": exact(clip),
    "LeakyRelu": exact(lambda x, alpha=0.01: gl.leaky_relu(x, alpha)),
    "ArgMax": position(gl.argmax_along),
    "ArgMin": position(gl.argmin_along),
    "TopK": exact(top),
    "MaxPool": exact(lambda x, **attributes: gl.max_pool(x, **window(x, **attributes))),
    "ReduceMax": extreme(gl.max_along),
    "ReduceMin": extreme(gl.min_along),
    "ReduceProd": relative(gl.prod_along),
    "ReduceL2": relative(gl.norm_along),
    "Sin": within(NUMPY_ULPS, gl.sin),
    "Cos": within(NUMPY_ULPS, gl.cos),
    "Erf": within(NUMPY_ULPS, gl.erf),
    "Exp": within(NUMPY_ULPS, gl.exp),
    "Log": within(NUMPY_ULPS, gl.log),
    "Tanh": within(NUMPY_ULPS, gl.tanh),
    "Pow": within(NUMPY_ULPS, power),
    # exp's error, two more roundings and ours, where an ULP is one or two roundoffs
    "Sigmoid": within(2 * NUMPY_ULPS + 3, gl.sigmoid),
    "ReduceSum": reduction(lambda x, n: summed(lambda x: gl.sum_along(x, -1), n, x)),
    "ReduceMean": reduction(lambda x, n: summed(lambda x: gl.mean_along(x, -1), n, x)),
    "ReduceLogSumExp": reduction(lambda x, n: logarithmic(x, gl.logsumexp(x, -1), n)),
    "CumSum": cumsum,
    "MatMul": matmul,
    "Gemm": gemm,
    "ConvTranspose": conv_transpose,
    "Attention": attention,
    "AveragePool": avg_pool,
    "Conv": conv,
    "Softmax": softmax,
    "LogSoftmax": log_softmax,
    "SoftmaxCrossEntropyLoss": cross_entropy,
    "LayerNormalization": norm(gl.layer_norm),
    "RMSNormalization": norm(gl.rms_norm),
}
