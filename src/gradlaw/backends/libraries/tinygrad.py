"""The `tinygrad` adapter: tinygrad's own ops and `Tensor.gradient`, on its default device."""

import re
from importlib.metadata import version
from subprocess import CalledProcessError
from typing import Any

from gradlaw.backends.adapter import Adapter
from gradlaw.backends.libraries.array_api import AT_INDICES
from gradlaw.backends.libraries.table import (
    BOTH_OR_NEITHER,
    MASK_AND_CAUSAL,
    METHODS,
    OPERATORS,
    OTHERWISE,
    Table,
    declined,
    on_tensors,
)
from gradlaw.fast.arrays import NUMPY_TYPES, Array
from gradlaw.spec.formats import KINDS, bfloat16

_LAYER = """
def layer(module, **parameters):
    vars(module).update(parameters)
    return module
"""
# `gather` and `scatter` count no index from the end.
_FROM_THE_FRONT = "({integers(indices)} < 0).where({indices} + {x.shape[axis]}, {indices})"
_SLICES = "{slices(x.shape, axis, indices.shape, updates.shape)}"
_WRITTEN = (
    f"{{axis}}, {_FROM_THE_FRONT}.reshape({{along(x.shape, axis, prod(indices.shape))}})"
    f".expand({_SLICES}), {{updates}}.reshape({_SLICES})"
)


def _norm(layer: str, more: str = "") -> str:
    return f"layer(nn.{layer}, weight={{weight}}, bias={{bias}}{more})({{x}})"


def _convolution(name: str, count: int, more: str = "") -> str:
    steps = ", ".join(f"{x}={{for_each({count}, {x})}}" for x in ("stride", "padding", "dilation"))
    return f"{{x}}.{name}({{weight}}, {{bias}}, {{groups}}, {steps}{more})"


def _cross_entropy(targets: str, when: str) -> dict[str, str]:
    ignoring = f"{{x}}.sparse_categorical_crossentropy({targets}, {{ignore_index}})"
    return {f"{when} and ignore_index is None": f"{{x}}.cross_entropy({targets})", when: ignoring}


TABLE = Table(
    imports={
        **{name: f"from tinygrad import {name}" for name in ("Tensor", "dtypes", "nn")},
        "layer": _LAYER,
    },
    tensor="Tensor({elements}, dtype=dtypes.{dtype}).contiguous().realize().reshape({shape})",
    forced="{x}.contiguous().realize()",
    words="{x}.realize().bitcast(dtypes.uint{bits}).numpy()",
    rows={
        **OPERATORS,
        **METHODS,
        "maximum": "Tensor.maximum({a}, {b})",
        "minimum": "Tensor.minimum({a}, {b})",
        "logaddexp": on_tensors("{a}.logaddexp({b})", "a b", "Tensor(NUMBER, dtype=LIKE.dtype)"),
        "clamp": {
            "is_literal(x)": "Tensor({x}, dtype={first_tensor(low, high)}.dtype)"
            ".clamp({low}, {high})",
            OTHERWISE: "{x}.clamp({low}, {high})",
        },
        "where": {
            "is_literal(a) and is_literal(b)": "{mask}.where(Tensor({a}, dtype=dtypes.float64),"
            " {b})",
            OTHERWISE: "{mask}.where({a}, {b})",
        },
        "silu": "{x}.silu()",
        "softplus": "{x}.softplus()",
        "gelu": {"approximate == 'tanh'": "{x}.gelu()", OTHERWISE: '{x}.gelu("none")'},
        "leaky_relu": "{x}.leaky_relu({slope})",
        "cast": "{x}.cast(dtypes.{dtype.name})",
        "max_along": "{x}.max({axis})",
        "min_along": "{x}.min({axis})",
        "argmax_along": "{x}.argmax({axis}).cast(dtypes.int64)",
        "argmin_along": "{x}.argmin({axis}).cast(dtypes.int64)",
        "argsort": "{x}.argsort({axis}).cast(dtypes.int64)",
        "sort": "{x}.sort({axis})[0]",
        "take": "{x}[" + AT_INDICES + "]",
        "take_along": "{x}.expand({beside(x.shape, indices.shape, axis)}).gather({axis}, "
        + _FROM_THE_FRONT
        + ".expand({beside(indices.shape, x.shape, axis)}))",
        "add_at": "{x}.scatter_reduce(" + _WRITTEN + ', "sum")',
        "put_at": "{x}.scatter(" + _WRITTEN + ")",
        "linear": "{x}.linear({weight}.T, {bias})",
        "sum_to_size": {
            "stretched_axes(x.shape, shape)": "{x}.sum({stretched_axes(x.shape, shape)})"
            ".reshape({shape})",
            OTHERWISE: "{x}.reshape({shape})",
        },
        "broadcast_to": "{x}.expand({shape})",
        "concat": "Tensor.cat(*{parts}, dim={axis})",
        "pad": "{x}.pad({tuple(pad_widths(x.shape, axis, start, extent))})",
        "narrow": "{x}.shrink({replace_axis((None,) * max(len(x.shape), axis + 1), axis,"
        " (start, start + length))})",
        "unfold": "{x}.unfold({axis}, {window_span(size, dilation)}, {stride})[..., ::{dilation}]"
        ".permute({insert_axis(tuple(range(len(x.shape))), axis + 1, len(x.shape))})",
        "max_pool": "{x}.max_pool2d(({size}, {size}), {stride}, {dilation}, {padding})",
        "avg_pool": "{x}.avg_pool2d(({size}, {size}), {stride}, padding={padding})",
        "conv2d": _convolution("conv2d", 2),
        "conv1d": _convolution("conv2d", 1),
        "conv_transpose2d": _convolution(
            "conv_transpose2d", 2, ", output_padding={output_padding}"
        ),
        "layer_norm": {
            **BOTH_OR_NEITHER,
            "weight is None": "{x}.layernorm(eps={eps})",
            OTHERWISE: _norm("LayerNorm({x.shape[-1]}, {eps})"),
        },
        "rms_norm": "layer(nn.RMSNorm({x.shape[-1]}, {eps}), weight={weight})({x})",
        "group_norm": {
            **BOTH_OR_NEITHER,
            OTHERWISE: _norm("GroupNorm({num_groups}, {x.shape[1]}, {eps})"),
        },
        # With no running statistics the layer takes the batch's, as it does in training.
        "batch_norm": {
            "training": _norm("BatchNorm({x.shape[1]}, {eps}, track_running_stats=False)"),
            OTHERWISE: _norm(
                "BatchNorm({x.shape[1]}, {eps})",
                ", running_mean={running_mean}.detach(), running_var={running_var}.detach()",
            ),
        },
        "attention": {
            **MASK_AND_CAUSAL,
            "scale is not None": declined("tinygrad's attention takes no scale"),
            OTHERWISE: "{q}.scaled_dot_product_attention({k}, {v}, {mask}, is_causal={causal})",
        },
        "cross_entropy": {
            "ignore_index == -1": declined("tinygrad reads -1 as no ignored target"),
            **_cross_entropy("Tensor({list(targets)}, dtype=dtypes.int32)", "labels is None"),
            **_cross_entropy("{labels}", OTHERWISE),
        },
        "grad": "{y}.gradient({x}, gradient={cotangent})[0]",
    },
)


class TinygradAdapter(Adapter):
    _not_offered = re.compile("(?s)^RuntimeError: .*not found in")  # y does not read x

    def __init__(self) -> None:
        from tinygrad import Device, Tensor, dtypes

        def from_numpy(array: Array) -> Any:
            if array.dtype == NUMPY_TYPES[bfloat16]:
                return Tensor(array.view("u2")).bitcast(dtypes.bfloat16).contiguous().realize()
            # By way of rank 1, because tinygrad turns a rank-0 array into a constant and folds it.
            return Tensor(array.reshape(-1)).realize().reshape(array.shape)

        def to_numpy(x: Any) -> Any:
            if x.dtype == dtypes.bfloat16:
                return x.bitcast(dtypes.uint16).numpy().view(NUMPY_TYPES[bfloat16])
            return x.numpy()

        formats = ["float64", "float32", "bfloat16", "float16"]
        try:
            Tensor([1.0, 2.0]).realize().cast(dtypes.bfloat16).realize()
        except CalledProcessError:  # older versions of clang have no such type
            formats.remove("bfloat16")
        super().__init__(
            "tinygrad",
            dtypes=[*formats, *KINDS],
            ops=TABLE.kernels(),
            from_numpy=from_numpy,
            to_numpy=to_numpy,
            version=version("tinygrad"),
            device=Device.DEFAULT,
            compiles=True,
        )
