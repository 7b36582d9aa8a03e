"""The `array-api:MODULE` and `numpy` adapters. Neither has autodiff, so neither lists `grad`."""

from importlib import import_module
from typing import Any

import numpy as np

from gradlaw.backends.adapter import Adapter, Kernel
from gradlaw.backends.spelling import (
    OPERATORS,
    at_axis,
    fold_by,
    pad_widths,
    stretched_axes,
    window_indices,
    with_ones,
)
from gradlaw.spec.errors import BadRequest
from gradlaw.spec.shapes import Shape, insert_axis, replace_axis, window_count


def standard_ops(xp: Any) -> dict[str, Kernel]:
    """The ops that the array API standard has, or that its shape ops can spell."""

    def sum_to_size(x: Any, shape: Shape) -> Any:
        axes = stretched_axes(x.shape, shape)
        return xp.reshape(xp.sum(x, axis=axes) if axes else x, shape)

    def gather(x: Any, axis: int, indices: Any) -> Any:
        return xp.take(x, xp.asarray(indices, dtype=xp.int64), axis=axis)

    def unfold(x: Any, axis: int, size: int, stride: int, dilation: int) -> Any:
        windows = window_count(x.shape[axis], size, stride, dilation)
        lanes = gather(x, axis, window_indices(x.shape[axis], size, stride, dilation))
        return xp.reshape(lanes, replace_axis(x.shape, axis, windows, size))

    def pad(x: Any, axis: int, start: int, extent: int) -> Any:
        before, after = (
            xp.zeros(replace_axis(x.shape, axis, width), dtype=x.dtype)
            for width in pad_widths(x.shape, axis, start, extent)[axis]
        )
        return xp.concat([before, x, after], axis=axis)

    by_name = ("abs", "sqrt", "exp", "log", "tanh", "maximum", "minimum", "sum", "mean")
    return (
        OPERATORS
        | {name: getattr(xp, name) for name in by_name if hasattr(xp, name)}
        | {
            "relu": lambda x: xp.maximum(xp.zeros_like(x), x),
            "cast": lambda x, dtype: xp.astype(x, getattr(xp, dtype.name, dtype)),
            "sum_along": lambda x, axis: xp.sum(x, axis=axis),
            "mean_along": lambda x, axis: xp.mean(x, axis=axis),
            "max_along": lambda x, axis: xp.max(x, axis=axis),
            "sum_to_size": sum_to_size,
            "reduce_to": lambda x, shape: xp.reshape(
                xp.sum(x, axis=stretched_axes(x.shape, shape)), shape
            ),
            "broadcast_to": lambda x, shape: xp.broadcast_to(x, shape),
            "broadcast_along": lambda x, axis, extent: xp.broadcast_to(
                xp.expand_dims(x, axis=axis), insert_axis(x.shape, axis, extent)
            ),
            "broadcast_axes": lambda x, axes, shape: xp.broadcast_to(
                xp.reshape(x, with_ones(x.shape, axes)), shape
            ),
            "reshape": lambda x, shape: xp.reshape(x, shape),
            "permute": lambda x, axes: xp.permute_dims(x, axes),
            "squeeze": lambda x, axis: xp.squeeze(x, axis=axis),
            "unsqueeze": lambda x, axis: xp.expand_dims(x, axis=axis),
            "concat": lambda *parts, axis: xp.concat(parts, axis=axis),
            "narrow": lambda x, axis, start, length: x[
                at_axis(x.shape, axis, slice(start, start + length) if length else slice(0, 0))
            ],
            "pad": pad,
            "gather": gather,
            "unfold": unfold,
        }
    )


def array_api_adapter(module: str) -> Adapter:
    xp = import_module(module)
    if not all(hasattr(xp, name) for name in ("asarray", "permute_dims", "astype")):
        raise BadRequest(f"the module {module} is not an array API namespace")
    return Adapter(
        f"array-api:{module}",
        dtypes=["float64", "float32"],
        ops=standard_ops(xp),
        from_numpy=xp.asarray,
        to_numpy=lambda x: x if isinstance(x, np.generic) else np.from_dlpack(x),
        version=str(getattr(xp, "__version__", "")),
    )


def _scatter(x: Any, axis: int, indices: Any, extent: int) -> Any:
    result = np.zeros(replace_axis(x.shape, axis, extent), x.dtype)
    np.add.at(result, at_axis(x.shape, axis, np.array(indices, np.intp)), x)
    return result


def numpy_adapter() -> Adapter:
    own: dict[str, Kernel] = {
        "cast": lambda x, dtype: x.astype(dtype),
        "scatter": _scatter,
        "fold": fold_by(_scatter),
    }
    # bfloat16 and float8 belong to ml_dtypes, not to numpy, so they are not listed.
    dtypes = ["float64", "float32", "float16"]
    return Adapter("numpy", dtypes=dtypes, ops=standard_ops(np) | own, version=np.__version__)
