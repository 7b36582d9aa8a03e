"""The `onnxruntime` adapter: a model of one node for each op, on the CPU. It has no autodiff."""

import re
from itertools import combinations

from gradlaw.backends.adapter import Adapter
from gradlaw.backends.libraries.table import ONLY_HEADS, OTHERWISE, Row, Table, declined
from gradlaw.spec.formats import DTYPES, KINDS

# ONNX Runtime reads the variable as it is imported. Its telemetry would report every session.
# Tensors cross as raw memory, because its own conversions know no bfloat16 or float8.
_NODE = '''
import ctypes, os
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime as ort
from onnx import TensorProto, helper

def node(op, *operands, outputs=("y",), **attributes):
    """Runs one node for its output y. A number takes the last tensor's format; a list is int64."""
    like = [x.dtype for x in operands if isinstance(x, np.ndarray)][-1]
    names = ["" if x is None else f"x{at}" for at, x in enumerate(operands)]
    while not names[-1]:
        names.pop()
    inputs, feed = [], {}
    for name, x in ((name, x) for name, x in zip(names, operands) if name):
        x = np.array(x, getattr(x, "dtype", like if np.isscalar(x) else "int64"), order="C")
        kind = helper.np_dtype_to_tensor_dtype(x.dtype)
        inputs.append(helper.make_tensor_value_info(name, kind, x.shape))
        feed[name] = ort.OrtValue.ortvalue_from_numpy_with_onnx_type(x, kind)
    nodes = [helper.make_node(op, names, outputs, **attributes)]
    graph = helper.make_graph(nodes, op, inputs, [helper.make_empty_tensor_value_info("y")])
    model = helper.make_model(graph, ir_version=12, opset_imports=[helper.make_opsetid("", 24)])
    session = ort.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    (y,) = session.run_with_ort_values(["y"], feed)
    memory = ctypes.string_at(y.data_ptr(), y.tensor_size_in_bytes())
    return np.ndarray(y.shape(), helper.tensor_dtype_to_np_dtype(y.element_type()), memory)
'''

# How it words the lack of a kernel, a format that ONNX does not define, and its limit on padding.
_NOT_OFFERED = re.compile(
    r"NOT_IMPLEMENTED|data type is not supported|Type 'tensor\(\w+\)' of input .* is invalid"
    r"|Pad should be smaller than kernel"
)

_UNARY = ("Neg", "Abs", "Sqrt", "Exp", "Log", "Sin", "Cos", "Tanh", "Sigmoid", "Erf", "Relu")
_MORE_UNARY = ("Floor", "Ceil", "Round", "Sign", "IsNaN", "IsInf", "Softplus")
_BINARY = {name.lower(): name for name in ("Add", "Sub", "Mul", "Div", "Pow", "MatMul")}
_BINARY |= {"maximum": "Max", "minimum": "Min", "logical_and": "And", "logical_or": "Or"}
_BINARY |= {name.lower(): name for name in ("Equal", "Less", "Greater")}
_BINARY |= {"less_equal": "LessOrEqual", "greater_equal": "GreaterOrEqual"}
_ALONG = {"sum_along": "Sum", "mean_along": "Mean", "max_along": "Max", "logsumexp": "LogSumExp"}
_ALONG |= {"prod_along": "Prod", "min_along": "Min", "norm_along": "L2"}
_CASTS = {
    **{kind: kind.upper() for kind in KINDS},
    "float64": "DOUBLE",
    "float32": "FLOAT",
    "bfloat16": "BFLOAT16",
    "float16": "FLOAT16",
    "float8_e5m2": "FLOAT8E5M2, saturate=0",
    "float8_e4m3fn": "FLOAT8E4M3FN, saturate=0",
}
_WINDOW = "kernel_shape={[size] * 2}, strides={[stride] * 2}"
_PADS = "pads={[padding] * 4}"


def _reshaped(x: str, shape: str) -> str:
    return f'node("Reshape", {x}, {{{shape}}}, allowzero=1)'


def _expanded(x: str, shape: str, target: str) -> str:
    return f'node("Expand", {x}, {{one_way({shape}, {target})}})'


def _scattered(into: str, indices: str, terms: str, shape: str, reduction: str) -> str:
    """`shape` is that of the terms."""
    along = f"{indices}.reshape({{along({shape}, axis, -1)}})"
    return (
        f'node("ScatterElements", {into}, np.broadcast_to({along}, {{{shape}}}), {terms},'
        f' axis={{axis}}, reduction="{reduction}")'
    )


def _added(shape: str, indices: str, terms: str, terms_shape: str) -> str:
    zeros, listed = f"np.zeros({{{shape}}}, {{x}}.dtype)", f"np.array({{{indices}}}, np.int64)"
    return _scattered(zeros, listed, terms, terms_shape, "add")


def _written(reduction: str) -> str:
    shape = "slices(x.shape, axis, indices.shape, updates.shape)"
    return _scattered("{x}", "{indices}", _reshaped("{updates}", shape), shape, reduction)


def _in_float32(name: str, x: str = "x") -> dict[str, str]:
    when = f"format_of({x}) == 'float64' and not is_float32({name})"
    return {when: declined("ONNX holds an attribute in float32")}


def _norm(row: str, count: str, **defaults: str) -> dict[str, str]:
    """An operand that the node requires is all ones or all zeros, where the call has none."""
    rows = _in_float32("eps")
    for size in range(len(defaults), -1, -1):
        for absent in combinations(defaults, size):
            spelled = row
            for name in absent:
                made = f"np.{defaults[name]}({{{count}}}, {{x}}.dtype)"
                spelled = spelled.replace(f"{{{name}}}", made)
            rows[" and ".join(f"{name} is None" for name in absent) or OTHERWISE] = spelled
    return rows


def _convolution(name: str, count: int, more: str = "") -> str:
    return (
        f'node("{name}", {{x}}, {{weight}}, {{bias}}, strides={{for_each({count}, stride)}},'
        f" pads={{for_each({count}, padding) * 2}}, dilations={{for_each({count}, dilation)}},"
        f" group={{groups}}{more})"
    )


def _attention(mask: str) -> str:
    q, k, v = (f"{{{x}}}.reshape({{with_rank({x}.shape, 4)}})" for x in "qkv")
    return (
        f'node("Attention", {q}, {k}, {v}, {mask}, is_causal={{int(causal)}}, scale={{scale}})'
        ".reshape({(*q.shape[:-1], v.shape[-1])})"
    )


def _sorted(outputs: str) -> str:
    return f'node("TopK", {{x}}, [{{x.shape[axis]}}], axis={{axis}}, largest=0, outputs={outputs})'


_BATCH_NORM = (
    'node("BatchNormalization", {x}, {weight}, {bias}, {running_mean}, {running_var},'
    " epsilon={eps}, training_mode={int(training)},"
    " outputs={('y', 'mean', 'variance')[: 3 if training else 1]})"
)
_REDUCE_TO = _reshaped(
    'node("ReduceSum", {x}, {stretched_axes(x.shape, shape)}, noop_with_empty_axes=1)', "shape"
)
_ROWS: dict[str, Row] = {
    **{name.lower(): f'node("{name}", {{x}})' for name in _UNARY + _MORE_UNARY},
    **{op: f'node("{name}", {{a}}, {{b}})' for op, name in _BINARY.items()},
    **{op: f'node("Reduce{name}", {{x}}, [{{axis}}], keepdims=0)' for op, name in _ALONG.items()},
    "not_equal": 'node("Not", node("Equal", {a}, {b}))',
    "logical_not": 'node("Not", {x})',
    "where": {
        "is_literal(a) and is_literal(b)": 'node("Where", {mask}, np.array({a}, np.float64), {b})',
        OTHERWISE: 'node("Where", {mask}, {a}, {b})',
    },
    "tril": 'node("Trilu", {x}, np.int64({diagonal}), upper=0)',
    "triu": 'node("Trilu", {x}, np.int64({diagonal}), upper=1)',
    "clamp": {
        "any(is_tensor(at) and at.shape for at in (low, high))": declined("ONNX clips by scalars"),
        "low is None and high is None": declined("ONNX needs no limit"),
        # A limit that is left out is the largest finite number.
        OTHERWISE: 'node("Clip", {x}, {-inf if low is None else low},'
        " {inf if high is None else high})",
    },
    "gelu": {
        "approximate == 'tanh'": 'node("Gelu", {x}, approximate="tanh")',
        OTHERWISE: 'node("Gelu", {x})',
    },
    "leaky_relu": {**_in_float32("slope"), OTHERWISE: 'node("LeakyRelu", {x}, alpha={slope})'},
    "cumsum": 'node("CumSum", {x}, np.int64({axis}))',
    "argmax_along": 'node("ArgMax", {x}, axis={axis}, keepdims=0)',
    "argmin_along": 'node("ArgMin", {x}, axis={axis}, keepdims=0)',
    "sort": _sorted('("y", "places")'),
    "argsort": _sorted('("values", "y")'),
    "take": 'node("Gather", {x}, {indices}, axis={axis})',
    "take_along": 'node("GatherElements",'
    " np.broadcast_to({x}, {beside(x.shape, indices.shape, axis)}),"
    " np.broadcast_to({indices}, {beside(indices.shape, x.shape, axis)}), axis={axis})",
    "add_at": _written("add"),
    "put_at": _written("none"),
    "linear": 'node("Gemm", {x}.reshape({(prod(x.shape[:-1]), x.shape[-1])}), {weight}, {bias},'
    " transB=1).reshape({(*x.shape[:-1], weight.shape[0])})",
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
    "max_pool": f'node("MaxPool", {{x}}, {_WINDOW}, {_PADS}, dilations={{[dilation] * 2}})',
    "avg_pool": f'node("AveragePool", {{x}}, {_WINDOW}, {_PADS}, count_include_pad=1)',
    "conv1d": _convolution("Conv", 1),
    "conv2d": _convolution("Conv", 2),
    "conv_transpose2d": _convolution(
        "ConvTranspose", 2, ", output_padding={for_each(2, output_padding)}"
    ),
    "softmax": 'node("Softmax", {x}, axis={axis})',
    "log_softmax": 'node("LogSoftmax", {x}, axis={axis})',
    "layer_norm": _norm(
        'node("LayerNormalization", {x}, {weight}, {bias}, epsilon={eps})',
        "x.shape[-1:]",
        weight="ones",
    ),
    "rms_norm": _norm(
        'node("RMSNormalization", {x}, {weight}, epsilon={eps})', "x.shape[-1:]", weight="ones"
    ),
    "group_norm": _norm(
        'node("GroupNormalization", {x}, {weight}, {bias}, num_groups={num_groups}, epsilon={eps})',
        "x.shape[1]",
        weight="ones",
        bias="zeros",
    ),
    "batch_norm": _norm(
        _BATCH_NORM,
        "x.shape[1]",
        weight="ones",
        bias="zeros",
        running_mean="zeros",
        running_var="ones",
    ),
    "attention": {
        **ONLY_HEADS,
        "scale is not None and scale <= 0": declined("ONNX takes the scale's square root"),
        **_in_float32("scale or 1", "q"),
        "mask is None": _attention("None"),
        # It would pad a short mask, and not stretch it.
        OTHERWISE: _attention(
            "np.broadcast_to({mask}, {(*mask.shape[:-2], q.shape[-2], k.shape[-2])})"
        ),
    },
    "cross_entropy": 'node("SoftmaxCrossEntropyLoss", {x}, {targets if labels is None else labels},'
    " ignore_index={ignore_index})",
}

TABLE = Table(
    imports={"np": "import numpy as np", "node": _NODE},
    tensor='np.array({elements}).astype("{dtype}").reshape({shape})',
    rows=_ROWS,
)


class OnnxRuntimeAdapter(Adapter):
    _not_offered = _NOT_OFFERED

    def __init__(self) -> None:
        ops = TABLE.kernels()
        import onnxruntime

        super().__init__(
            "onnxruntime", dtypes=DTYPES, ops=ops, version=onnxruntime.__version__, device="cpu"
        )
