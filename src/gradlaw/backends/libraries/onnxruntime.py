"""The `onnxruntime` adapter: a model of one node for each op, on the CPU. It has no autodiff."""

import re

from gradlaw.backends.adapter import Adapter
from gradlaw.backends.libraries.table import OTHERWISE, Row, Table
from gradlaw.spec.formats import FORMATS

# ONNX Runtime reads the variable as it is imported. Its telemetry would report every session.
# Tensors cross as raw memory, because its own conversions know no bfloat16 or float8.
_NODE = '''
import ctypes, os
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime as ort
from onnx import TensorProto, helper

def node(op, *operands, **attributes):
    """Runs one node. A number takes the tensors' format, and a list is of int64."""
    like = next(x.dtype for x in operands if isinstance(x, np.ndarray))
    inputs, feed = [], {}
    for x in operands:
        x = np.array(x, like if isinstance(x, float) else getattr(x, "dtype", "int64"), order="C")
        name, kind = f"x{len(feed)}", helper.np_dtype_to_tensor_dtype(x.dtype)
        inputs.append(helper.make_tensor_value_info(name, kind, x.shape))
        feed[name] = ort.OrtValue.ortvalue_from_numpy_with_onnx_type(x, kind)
    nodes = [helper.make_node(op, list(feed), ["y"], **attributes)]
    graph = helper.make_graph(nodes, op, inputs, [helper.make_empty_tensor_value_info("y")])
    model = helper.make_model(graph, ir_version=12, opset_imports=[helper.make_opsetid("", 24)])
    session = ort.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    (y,) = session.run_with_ort_values(["y"], feed)
    memory = ctypes.string_at(y.data_ptr(), y.tensor_size_in_bytes())
    return np.ndarray(y.shape(), helper.tensor_dtype_to_np_dtype(y.element_type()), memory)
'''

# How it words the lack of a kernel, and a format that ONNX does not define for an op.
_NOT_OFFERED = re.compile(
    r"NOT_IMPLEMENTED|data type is not supported|Type 'tensor\(\w+\)' of input .* is invalid"
)

_UNARY = ("Neg", "Abs", "Sqrt", "Exp", "Log", "Sin", "Cos", "Tanh", "Sigmoid", "Erf", "Relu")
_BINARY = {name.lower(): name for name in ("Add", "Sub", "Mul", "Div", "Pow", "MatMul")}
_BINARY |= {"maximum": "Max", "minimum": "Min"}
_ALONG = {"sum_along": "Sum", "mean_along": "Mean", "max_along": "Max", "logsumexp": "LogSumExp"}
_CASTS = {
    "float64": "DOUBLE",
    "float32": "FLOAT",
    "bfloat16": "BFLOAT16",
    "float16": "FLOAT16",
    "float8_e5m2": "FLOAT8E5M2, saturate=0",
    "float8_e4m3fn": "FLOAT8E4M3FN, saturate=0",
}
_WINDOW = "kernel_shape={[size] * 2}, strides={[stride] * 2}"
_SPREAD = "pads={[padding] * 4}, dilations={[dilation] * 2}"


def _reshaped(x: str, shape: str) -> str:
    return f'node("Reshape", {x}, {{{shape}}}, allowzero=1)'


def _expanded(x: str, shape: str, target: str) -> str:
    return f'node("Expand", {x}, {{one_way({shape}, {target})}})'


def _added(shape: str, indices: str, terms: str, terms_shape: str) -> str:
    along = (
        f"np.array({{{indices}}}, np.int64).reshape({{(-1,) + (1,) * len({shape}[axis + 1 :])}})"
    )
    return (
        f'node("ScatterElements", np.zeros({{{shape}}}, {{x}}.dtype),'
        f' np.broadcast_to({along}, {{{terms_shape}}}), {terms}, axis={{axis}}, reduction="add")'
    )


def _norm(name: str) -> Row:
    declined = '{not_offered("ONNX holds eps in float32")}'
    row = f'node("{name}", {{x}}, np.ones({{x.shape[-1:]}}, {{x}}.dtype), epsilon={{eps}})'
    return {"x.dtype.name == 'float64' and not is_float32(eps)": declined, OTHERWISE: row}


_REDUCE_TO = _reshaped(
    'node("ReduceSum", {x}, {stretched_axes(x.shape, shape)}, noop_with_empty_axes=1)', "shape"
)
_ROWS: dict[str, Row] = {
    **{name.lower(): f'node("{name}", {{x}})' for name in _UNARY},
    **{op: f'node("{name}", {{a}}, {{b}})' for op, name in _BINARY.items()},
    **{op: f'node("Reduce{name}", {{x}}, [{{axis}}], keepdims=0)' for op, name in _ALONG.items()},
    "silu": 'node("Swish", {x})',
    "cast": {
        f"dtype.name == {name!r}": f'node("Cast", {{x}}, to=TensorProto.{to})'
        for name, to in _CASTS.items()
    },
    "sum": 'node("ReduceSum", {x}, keepdims=0)',
    "mean": 'node("ReduceMean", {x}, keepdims=0)',
    "reduce_to": _REDUCE_TO,
    "sum_to_size": {
        "stretched_axes(x.shape, shape)": _REDUCE_TO,
        OTHERWISE: _reshaped("{x}", "shape"),
    },
    "broadcast_to": _expanded("{x}", "x.shape", "shape"),
    "broadcast_along": 'node("Expand", node("Unsqueeze", {x}, [{axis}]),'
    " {insert_axis(x.shape, axis, extent)})",
    "broadcast_axes": _expanded(
        _reshaped("{x}", "with_ones(x.shape, axes)"), "with_ones(x.shape, axes)", "shape"
    ),
    "reshape": _reshaped("{x}", "shape"),
    "permute": {
        "axes or x.shape": 'node("Transpose", {x}, perm={axes})',
        OTHERWISE: 'node("Transpose", {x})',
    },
    "flip": 'node("Slice", {x}, [-1], [-(2**63)], [{axis}], [-1])',
    "squeeze": 'node("Squeeze", {x}, [{axis}])',
    "unsqueeze": 'node("Unsqueeze", {x}, [{axis}])',
    "concat": 'node("Concat", *{parts}, axis={axis})',
    "narrow": 'node("Slice", {x}, [{start}], [{start + length}], [{axis}])',
    "pad": 'node("Pad", {x}, {[start, extent - start - x.shape[axis]]}, 0.0, [{axis}])',
    "gather": 'node("Gather", {x}, {indices}, axis={axis})',
    "unfold": _reshaped(
        'node("Gather", {x}, {window_indices(x.shape[axis], size, stride, dilation)}, axis={axis})',
        "unfolded(x.shape, axis, size, stride, dilation)",
    ),
    "scatter": _added("replace_axis(x.shape, axis, extent)", "indices", "{x}", "x.shape"),
    "fold": _added(
        "folded(x.shape, axis, extent)",
        "window_indices(extent, size, stride, dilation)",
        _reshaped("{x}", "merged(x.shape, axis)"),
        "merged(x.shape, axis)",
    ),
    "max_pool": f'node("MaxPool", {{x}}, {_WINDOW}, {_SPREAD})',
    "avg_pool": f'node("AveragePool", {{x}}, {_WINDOW})',
    "conv2d": f'node("Conv", {{x}}, {{weight}}, strides={{[stride] * 2}}, {_SPREAD})',
    "softmax": 'node("Softmax", {x}, axis={axis})',
    "log_softmax": 'node("LogSoftmax", {x}, axis={axis})',
    "layer_norm": _norm("LayerNormalization"),
    "rms_norm": _norm("RMSNormalization"),
    "cross_entropy": 'node("SoftmaxCrossEntropyLoss", {x}, {targets})',
}

TABLE = Table(
    imports={"np": "import numpy as np", "node": _NODE},
    tensor='np.array({elements}).astype("{dtype}").reshape({shape})',
    rows=_ROWS,
)


class OnnxRuntimeAdapter(Adapter):
    def __init__(self) -> None:
        ops = TABLE.kernels()
        import onnxruntime

        super().__init__(
            "onnxruntime", dtypes=FORMATS, ops=ops, version=onnxruntime.__version__, device="cpu"
        )

    def _is_not_offered(self, error: Exception) -> bool:
        return super()._is_not_offered(error) or bool(_NOT_OFFERED.search(str(error)))
