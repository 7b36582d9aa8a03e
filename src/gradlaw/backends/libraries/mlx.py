"""The `mlx` adapter: MLX's own ops, `mx.vjp` and `mx.jvp`, on its default device."""

import re
from importlib.metadata import version
from importlib.util import find_spec, module_from_spec
from typing import Any

import numpy as np

from gradlaw.backends.adapter import Adapter
from gradlaw.backends.libraries.array_api import AT_INDICES, standard_rows
from gradlaw.backends.libraries.table import (
    BOTH_OR_NEITHER,
    MASK_AND_CAUSAL,
    ONLY_HEADS,
    OTHERWISE,
    Table,
    declined,
)
from gradlaw.fast.arrays import NUMPY_TYPES
from gradlaw.spec.formats import KINDS, bfloat16

_VJP = """
def vjp(function, x):
    return function(x), lambda cotangent: mx.vjp(function, [x], [cotangent])[1]
"""
_JVP = """
def jvp(function, primals, tangents):
    return [each[0] for each in mx.jvp(function, primals, tangents)]
"""
_LAYER = """
def layer(module, training=True, **parameters):
    dict.update(module, {name: x for name, x in parameters.items() if x is not None})
    return module.train(training)
"""


def _index(indices: str) -> str:
    return f"mx.array({{list({indices})}}, mx.int32)"


def _added(shape: str, indices: str, terms: str) -> str:
    at = f"{{(slice(None),) * axis}} + ({_index(indices)},)"
    return f"mx.zeros({{{shape}}}, {{x}}.dtype).at[{at}].add({terms})"


def _channels_last(call: str) -> str:
    return call.replace("{x}", "mx.moveaxis({x}, 1, -1)").join(("mx.moveaxis(", ", -1, 1)"))


def _convolution(call: str) -> dict[str, str]:
    """MLX's layers add the bias in this way."""
    return {"bias is None": _channels_last(call), OTHERWISE: _channels_last(call + " + {bias}")}


def _norm(layer: str, more: str = "") -> str:
    return _channels_last(f"layer({layer}, weight={{weight}}, bias={{bias}}{more})({{x}})")


def _attention(mask: str) -> str:
    q, k, v = (f"{{{x}}}.reshape({{with_rank({x}.shape, 4)}})" for x in "qkv")
    return (
        f"mx.fast.scaled_dot_product_attention({q}, {k}, {v}, mask={mask},"
        " scale={(q.shape[-1] or 1) ** -0.5 if scale is None else scale})"
        ".reshape({(*q.shape[:-1], v.shape[-1])})"
    )


_LAYERS_RANGE = {**BOTH_OR_NEITHER, "eps == 0": declined("MLX's layers need a positive eps")}
_RANKS = {"len(x.shape) > 4": declined("MLX's BatchNorm takes rank 2 to 4")}
_ONE_VALUE, _TOO_FEW = "prod(x.shape) == x.shape[1]", declined("one value for each channel")
_BATCH_NORM = (
    "nn.BatchNorm({x.shape[1]}, {eps}, {momentum}, {weight is not None},"
    " {running_mean is not None}), {training}"
)
_RUNNING = (
    ", running_mean=mx.stop_gradient({running_mean}), running_var=mx.stop_gradient({running_var})"
)

TABLE = Table(
    imports={
        "np": "import numpy as np",
        "mx": "import mlx.core as mx",
        "nn": "import mlx.nn as nn",
        "setitem": "from operator import setitem",
        "vjp": _VJP,
        "jvp": _JVP,
        "layer": _LAYER,
    },
    tensor="mx.array({elements}, mx.{dtype}).reshape({shape})",
    bool_name="bool_",
    forced="mx.eval({x})",
    words="np.array({x}.view(mx.uint{bits}))",
    vjp="vjp",
    jvp="jvp",
    rows={
        **standard_rows("mx"),
        **{op: f"nn.{op}({{x}})" for op in ("relu", "silu", "softplus")},
        **{op: f"mx.{op}({{x}}, {{axis}})" for op in ("softmax", "logsumexp", "cumsum", "sort")},
        **{op: f"mx.{op}({{x}})" for op in ("sigmoid", "rsqrt", "erf")},
        **{
            op: f"mx.{op.removesuffix('_along')}({{x}}, {{axis}}).astype(mx.int64)"
            for op in ("argmax_along", "argmin_along", "argsort")
        },
        "cast": {
            "dtype.name == 'bool'": "{x}.astype(mx.bool_)",
            OTHERWISE: "{x}.astype(mx.{dtype.name})",
        },
        "gelu": {"approximate == 'tanh'": "nn.gelu_approx({x})", OTHERWISE: "nn.gelu({x})"},
        "leaky_relu": {
            "slope > 1": declined("MLX defines it as the greater of x and slope * x"),
            OTHERWISE: "nn.leaky_relu({x}, {slope})",
        },
        "variance_along": {
            "correction % 1": declined("MLX takes a whole correction"),
            OTHERWISE: "mx.var({x}, {axis}, ddof={int(correction)})",
        },
        "norm_along": "mx.linalg.norm({x}, axis={axis})",
        "add_at": "{x}.at[" + AT_INDICES + "].add({updates})",
        "put_at": "(setitem(changed := mx.array({x}), " + AT_INDICES + ", {updates}), changed)[1]",
        "linear": {
            "bias is None": "{x} @ {weight}.T",
            OTHERWISE: "mx.addmm({bias}, {x}, {weight}.T)",
        },
        "log_softmax": "nn.log_softmax({x}, {axis})",
        "pad": "mx.pad({x}, {pad_widths(x.shape, axis, start, extent)})",
        "gather": "mx.take({x}, " + _index("indices") + ", {axis})",
        "scatter": _added("replace_axis(x.shape, axis, extent)", "indices", "{x}"),
        "fold": _added(
            "folded(x.shape, axis, extent)",
            "window_indices(extent, size, stride, dilation)",
            "{x}.reshape({merged(x.shape, axis)})",
        ),
        "max_pool": {
            "dilation != 1": declined("MLX has no dilated pool"),
            OTHERWISE: _channels_last("nn.MaxPool2d({size}, {stride}, {padding})({x})"),
        },
        "avg_pool": _channels_last("nn.AvgPool2d({size}, {stride}, {padding})({x})"),
        "conv2d": _convolution(
            "mx.conv2d({x}, mx.moveaxis({weight}, 1, -1), {stride}, {padding}, {dilation},"
            " {groups})"
        ),
        "conv1d": _convolution(
            "mx.conv1d({x}, mx.moveaxis({weight}, 1, -1), {for_each(1, stride)[0]},"
            " {for_each(1, padding)[0]}, {for_each(1, dilation)[0]}, {groups})"
        ),
        "conv_transpose2d": {
            "groups != 1": declined("mx.conv_transpose2d has no groups"),
            **_convolution(
                "mx.conv_transpose2d({x}, mx.moveaxis({weight}, 0, -1), {stride}, {padding},"
                " {dilation}, {output_padding})"
            ),
        },
        "layer_norm": "mx.fast.layer_norm({x}, {weight}, {bias}, {eps})",
        "rms_norm": "mx.fast.rms_norm({x}, {weight}, {eps})",
        "cross_entropy": {
            when: f'nn.losses.cross_entropy({{x}}, {targets}, reduction="mean")'
            for when, targets in {
                "labels is None": _index("targets"),
                OTHERWISE: "{labels}",
            }.items()
        },
        "group_norm": {
            **_LAYERS_RANGE,
            "0 in x.shape[1:2]": declined("MLX's GroupNorm needs a channel"),
            OTHERWISE: _norm(
                "nn.GroupNorm({num_groups}, {x.shape[1]}, {eps}, {weight is not None},"
                " pytorch_compatible=True)"
            ),
        },
        "batch_norm": {
            **_LAYERS_RANGE,
            **_RANKS,
            f"training and {_ONE_VALUE}": _TOO_FEW,
            "running_mean is None and not training": declined("MLX takes the batch's statistics"),
            "running_mean is None": _norm(_BATCH_NORM),
            OTHERWISE: _norm(_BATCH_NORM, _RUNNING),
        },
        "running_statistics": {
            **_RANKS,
            _ONE_VALUE: _TOO_FEW,
            OTHERWISE: "((norm := layer(nn.BatchNorm({x.shape[1]}, momentum={momentum})"
            + _RUNNING
            + "))(mx.moveaxis(mx.stop_gradient({x}), 1, -1)),"
            " mx.stack([norm.running_mean, norm.running_var]))[1]",
        },
        "attention": {
            **ONLY_HEADS,
            **MASK_AND_CAUSAL,
            "format_of(q) == 'float64'": declined("MLX documents that its softmax is in float32"),
            "causal and q.shape[-2] != k.shape[-2]": declined("MLX aligns the last query and key"),
            "causal": _attention('"causal"'),
            OTHERWISE: _attention("{mask}"),
        },
    },
)


def _log_softmax_traced_anew(x: Any, axis: int) -> Any:
    """`nn.log_softmax` keeps the trace of the first shape that it meets, and so later results
    depend on that shape. A new copy of it answers as it would in a snippet's own process."""
    spec = find_spec("mlx.nn.layers.activations")
    assert spec and spec.loader
    spec.loader.exec_module(activations := module_from_spec(spec))
    return activations.log_softmax(x, axis)


class _MlxAdapter(Adapter):
    _not_offered = re.compile(r"jvp.*(not (yet )?implemented|NYI)", re.IGNORECASE)


def mlx_adapter() -> Adapter:
    import mlx.core as mx

    def to_numpy(x: Any) -> Any:
        if x.dtype == mx.bfloat16:
            return np.array(x.view(mx.uint16)).view(NUMPY_TYPES[bfloat16])
        return np.array(x)

    is_cpu = mx.default_device() == mx.cpu
    return _MlxAdapter(
        "mlx",
        # MLX has float64 on the CPU alone, and float8 only as a packing into bytes.
        dtypes=["float64"] * is_cpu + ["float32", "bfloat16", "float16", *KINDS],
        ops=TABLE.kernels() | {"log_softmax": _log_softmax_traced_anew},
        # Unless it is told the format, MLX narrows float64.
        from_numpy=lambda array: mx.array(array, getattr(mx, TABLE.named(array.dtype.name))),
        to_numpy=to_numpy,
        vjp=TABLE.defined(TABLE.vjp),
        jvp=TABLE.defined(TABLE.jvp),
        checks_indices=False,  # as it documents; a wild write would harm later cases
        version=version("mlx"),
        device="cpu" if is_cpu else mx.device_info()["device_name"],
    )
