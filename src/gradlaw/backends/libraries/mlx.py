"""The `mlx` adapter: MLX's own ops and `mx.vjp`, on its default device."""

from importlib.metadata import version
from importlib.util import find_spec, module_from_spec
from typing import Any

import numpy as np

from gradlaw.backends.adapter import Adapter
from gradlaw.backends.libraries.array_api import standard_rows
from gradlaw.backends.libraries.table import OTHERWISE, Row, Table
from gradlaw.fast.arrays import NUMPY_TYPES
from gradlaw.spec.formats import bfloat16

_VJP = """
def vjp(function, x):
    return function(x), lambda cotangent: mx.vjp(function, [x], [cotangent])[1]
"""


def _index(indices: str) -> str:
    return f"mx.array({{list({indices})}}, mx.int32)"


def _added(shape: str, indices: str, terms: str) -> str:
    at = f"{{(slice(None),) * axis}} + ({_index(indices)},)"
    return f"mx.zeros({{{shape}}}, {{x}}.dtype).at[{at}].add({terms})"


def _in_range(indices: str, extent: str, row: str) -> Row:
    """MLX documents that it checks no index, and a wild write would harm later cases."""
    declined = '{not_offered("MLX leaves an index outside its axis undefined")}'
    return {f"max({indices}, default=-1) >= {extent}": declined, OTHERWISE: row}


def _channels_last(call: str) -> str:
    return call.replace("{x}", "mx.moveaxis({x}, 1, -1)").join(("mx.moveaxis(", ", -1, 1)"))


TABLE = Table(
    imports={
        "np": "import numpy as np",
        "mx": "import mlx.core as mx",
        "nn": "import mlx.nn as nn",
        "vjp": _VJP,
    },
    tensor="mx.array({elements}, mx.{dtype}).reshape({shape})",
    words="np.array({x}.view(mx.uint{bits}))",
    vjp="vjp",
    rows={
        **standard_rows("mx"),
        **{op: f"nn.{op}({{x}})" for op in ("relu", "silu")},
        **{op: f"mx.{op}({{x}}, {{axis}})" for op in ("softmax", "logsumexp")},
        **{op: f"mx.{op}({{x}})" for op in ("sigmoid", "rsqrt", "erf")},
        "log_softmax": "nn.log_softmax({x}, {axis})",
        "pad": "mx.pad({x}, {pad_widths(x.shape, axis, start, extent)})",
        "gather": _in_range(
            "indices", "x.shape[axis]", "mx.take({x}, " + _index("indices") + ", {axis})"
        ),
        "scatter": _in_range(
            "indices", "extent", _added("replace_axis(x.shape, axis, extent)", "indices", "{x}")
        ),
        "fold": _added(
            "folded(x.shape, axis, extent)",
            "window_indices(extent, size, stride, dilation)",
            "{x}.reshape({merged(x.shape, axis)})",
        ),
        "max_pool": {
            "dilation != 1": '{not_offered("MLX has no dilated pool")}',
            OTHERWISE: _channels_last("nn.MaxPool2d({size}, {stride}, {padding})({x})"),
        },
        "avg_pool": _channels_last("nn.AvgPool2d({size}, {stride})({x})"),
        "conv2d": _channels_last(
            "mx.conv2d({x}, mx.moveaxis({weight}, 1, -1), {stride}, {padding}, {dilation})"
        ),
        "layer_norm": "mx.fast.layer_norm({x}, None, None, {eps})",
        "rms_norm": "mx.fast.rms_norm({x}, None, {eps})",
        "cross_entropy": _in_range(
            "targets",
            "x.shape[-1]",
            "nn.losses.cross_entropy({x}, " + _index("targets") + ', reduction="mean")',
        ),
    },
)


def _log_softmax_traced_anew(x: Any, axis: int) -> Any:
    """`nn.log_softmax` keeps the trace of the first shape that it meets, and so later results
    depend on that shape. A new copy of it answers as it would in a snippet's own process."""
    spec = find_spec("mlx.nn.layers.activations")
    assert spec and spec.loader
    spec.loader.exec_module(activations := module_from_spec(spec))
    return activations.log_softmax(x, axis)


def mlx_adapter() -> Adapter:
    import mlx.core as mx

    def to_numpy(x: Any) -> Any:
        if x.dtype == mx.bfloat16:
            return np.array(x.view(mx.uint16)).view(NUMPY_TYPES[bfloat16])
        return np.array(x)

    def vjp(function: Any, x: Any) -> Any:
        return None, lambda cotangent: mx.vjp(function, [x], [cotangent])[1]

    is_cpu = mx.default_device() == mx.cpu
    return Adapter(
        "mlx",
        # MLX has float64 on the CPU alone, and float8 only as a packing into bytes.
        dtypes=["float64"] * is_cpu + ["float32", "bfloat16", "float16"],
        ops=TABLE.kernels() | {"log_softmax": _log_softmax_traced_anew},
        # Unless it is told the format, MLX narrows float64.
        from_numpy=lambda array: mx.array(array, getattr(mx, array.dtype.name)),
        to_numpy=to_numpy,
        vjp=vjp,
        version=version("mlx"),
        device="cpu" if is_cpu else mx.device_info()["device_name"],
    )
