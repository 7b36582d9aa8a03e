"""The `tinygrad` adapter: tinygrad's own ops and `Tensor.gradient`, on its default device."""

from importlib.metadata import version
from typing import Any

from tinygrad import Device, Tensor, dtypes

from gradlaw.backends.adapter import Adapter, Kernel
from gradlaw.backends.spelling import OPERATORS, pad_widths, stretched_axes, with_ones
from gradlaw.fast.arrays import NUMPY_TYPES, Array
from gradlaw.spec.formats import bfloat16
from gradlaw.spec.shapes import Shape, insert_axis, window_span


def _from_numpy(array: Array) -> Any:
    if array.dtype == NUMPY_TYPES[bfloat16]:
        return Tensor(array.view("u2")).bitcast(dtypes.bfloat16).contiguous().realize()
    # By way of rank 1, because tinygrad turns a rank-0 array into a constant and folds it.
    return Tensor(array.reshape(-1)).realize().reshape(array.shape)


def _to_numpy(x: Any) -> Any:
    if x.dtype == dtypes.bfloat16:
        return x.bitcast(dtypes.uint16).numpy().view(NUMPY_TYPES[bfloat16])
    return x.numpy()


def _sum_to_size(x: Any, shape: Shape) -> Any:
    axes = stretched_axes(x.shape, shape)
    return (x.sum(axes) if axes else x).reshape(shape)


def _unfold(x: Any, axis: int, size: int, stride: int, dilation: int) -> Any:
    windows = x.unfold(axis, window_span(size, dilation), stride)[..., ::dilation]
    return windows.permute(insert_axis(tuple(range(x.ndim)), axis + 1, x.ndim))


def _grad(y: Any, cotangent: Any, x: Any) -> Any:
    try:
        return y.gradient(x, gradient=cotangent)[0]
    except RuntimeError as error:
        if "not found in" in str(error):  # y does not depend on x
            raise NotImplementedError("a gradient with respect to an unused tensor") from None
        raise


_BY_NAME = ("abs", "sqrt", "exp", "log", "tanh", "sigmoid", "relu", "sum", "mean")
OPS: dict[str, Kernel] = {
    **OPERATORS,
    **{name: getattr(Tensor, name) for name in (*_BY_NAME, "maximum", "minimum")},
    "cast": lambda x, dtype: x.cast(getattr(dtypes, dtype.name)),
    "sum_along": lambda x, axis: x.sum(axis),
    "mean_along": lambda x, axis: x.mean(axis),
    "max_along": lambda x, axis: x.max(axis),
    "sum_to_size": _sum_to_size,
    "broadcast_to": lambda x, shape: x.expand(shape),
    "broadcast_along": lambda x, axis, extent: x.unsqueeze(axis).expand(
        insert_axis(x.shape, axis, extent)
    ),
    "broadcast_axes": lambda x, axes, shape: x.reshape(with_ones(x.shape, axes)).expand(shape),
    "reshape": lambda x, shape: x.reshape(shape),
    "permute": lambda x, axes: x.permute(axes),
    "squeeze": lambda x, axis: x.squeeze(axis),
    "unsqueeze": lambda x, axis: x.unsqueeze(axis),
    "concat": lambda *parts, axis: Tensor.cat(*parts, dim=axis),
    "pad": lambda x, axis, start, extent: x.pad(tuple(pad_widths(x.shape, axis, start, extent))),
    "narrow": lambda x, axis, start, length: x.shrink(
        tuple({axis: (start, start + length)}.get(a) for a in range(max(x.ndim, axis + 1)))
    ),
    "unfold": _unfold,
    "max_pool": lambda x, size, **rest: x.max_pool2d((size, size), **rest),
    "avg_pool": lambda x, size, stride: x.avg_pool2d((size, size), stride),
    "conv2d": lambda x, weight, **rest: x.conv2d(weight, **rest),
    "softmax": lambda x, axis: x.softmax(axis),
    "log_softmax": lambda x, axis: x.log_softmax(axis),
    "logsumexp": lambda x, axis: x.logsumexp(axis),
    "layer_norm": lambda x, eps: x.layernorm(eps=eps),
    "cross_entropy": lambda x, targets: x.cross_entropy(Tensor(list(targets), dtype=dtypes.int32)),
    "grad": _grad,
}


def tinygrad_adapter() -> Adapter:
    return Adapter(
        "tinygrad",
        dtypes=["float64", "float32", "bfloat16", "float16"],
        ops=OPS,
        from_numpy=_from_numpy,
        to_numpy=_to_numpy,
        version=version("tinygrad"),
        device=Device.DEFAULT,
        compiles=True,
    )
