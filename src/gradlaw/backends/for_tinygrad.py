"""The `tinygrad` adapter: tinygrad's own ops and `Tensor.gradient`, on its default device."""

from importlib.metadata import version
from subprocess import CalledProcessError
from typing import Any

from tinygrad import Device, Tensor, dtypes

from gradlaw.backends.adapter import Adapter, Kernel
from gradlaw.backends.spelling import METHODS, OPERATORS, pad_widths, stretched_axes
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
    **METHODS,
    **{name: getattr(Tensor, name) for name in (*_BY_NAME, "maximum", "minimum")},
    "cast": lambda x, dtype: x.cast(getattr(dtypes, dtype.name)),
    "max_along": lambda x, axis: x.max(axis),
    "sum_to_size": _sum_to_size,
    "broadcast_to": lambda x, shape: x.expand(shape),
    "concat": lambda *parts, axis: Tensor.cat(*parts, dim=axis),
    "pad": lambda x, axis, start, extent: x.pad(tuple(pad_widths(x.shape, axis, start, extent))),
    "narrow": lambda x, axis, start, length: x.shrink(
        tuple({axis: (start, start + length)}.get(a) for a in range(max(x.ndim, axis + 1)))
    ),
    "unfold": _unfold,
    "max_pool": lambda x, size, **rest: x.max_pool2d((size, size), **rest),
    "avg_pool": lambda x, size, stride: x.avg_pool2d((size, size), stride),
    "conv2d": lambda x, weight, **rest: x.conv2d(weight, **rest),
    "layer_norm": lambda x, eps: x.layernorm(eps=eps),
    "cross_entropy": lambda x, targets: x.cross_entropy(Tensor(list(targets), dtype=dtypes.int32)),
    "grad": _grad,
}


def _compiles_bfloat16() -> bool:
    """Older versions of clang have no such type."""
    try:
        Tensor([1.0, 2.0]).realize().cast(dtypes.bfloat16).realize()
    except CalledProcessError:
        return False
    return True


def tinygrad_adapter() -> Adapter:
    return Adapter(
        "tinygrad",
        dtypes=["float64", "float32", *(["bfloat16"] if _compiles_bfloat16() else []), "float16"],
        ops=OPS,
        from_numpy=_from_numpy,
        to_numpy=_to_numpy,
        version=version("tinygrad"),
        device=Device.DEFAULT,
        compiles=True,
    )
