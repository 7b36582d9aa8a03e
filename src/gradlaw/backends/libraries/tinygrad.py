"""The `tinygrad` adapter: tinygrad's own ops and `Tensor.gradient`, on its default device."""

from importlib.metadata import version
from subprocess import CalledProcessError
from typing import Any

from gradlaw.backends.adapter import Adapter
from gradlaw.backends.libraries.table import METHODS, OPERATORS, OTHERWISE, Table
from gradlaw.fast.arrays import NUMPY_TYPES, Array
from gradlaw.spec.formats import bfloat16

TABLE = Table(
    imports={"Tensor": "from tinygrad import Tensor", "dtypes": "from tinygrad import dtypes"},
    tensor="Tensor({elements}, dtype=dtypes.{dtype}).contiguous().realize().reshape({shape})",
    words="{x}.realize().bitcast(dtypes.uint{bits}).numpy()",
    rows={
        **OPERATORS,
        **METHODS,
        "maximum": "Tensor.maximum({a}, {b})",
        "minimum": "Tensor.minimum({a}, {b})",
        "silu": "{x}.silu()",
        "cast": "{x}.cast(dtypes.{dtype.name})",
        "max_along": "{x}.max({axis})",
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
        "avg_pool": "{x}.avg_pool2d(({size}, {size}), {stride})",
        "conv2d": "{x}.conv2d({weight}, stride={stride}, padding={padding}, dilation={dilation})",
        "layer_norm": "{x}.layernorm(eps={eps})",
        "cross_entropy": "{x}.cross_entropy(Tensor({list(targets)}, dtype=dtypes.int32))",
        "grad": "{y}.gradient({x}, gradient={cotangent})[0]",
    },
)


class TinygradAdapter(Adapter):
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
            dtypes=formats,
            ops=TABLE.kernels(),
            from_numpy=from_numpy,
            to_numpy=to_numpy,
            version=version("tinygrad"),
            device=Device.DEFAULT,
            compiles=True,
        )

    def _is_not_offered(self, error: Exception) -> bool:
        is_unused = isinstance(error, RuntimeError) and "not found in" in str(error)
        return super()._is_not_offered(error) or is_unused  # a gradient by what y does not read
