"""ONNX's operators. A row takes a node's inputs in order, and its attributes by name."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from gradlaw.fast.arrays import Array
from gradlaw.formulas import terms, windows
from gradlaw.formulas.aten import factories, indexing, layers, moves, norms, pointwise, reductions
from gradlaw.formulas.scene import NoFormula, Row, scene
from gradlaw.formulas.terms import filled, in_reals, leaf, shaped, sliced, to
from gradlaw.formulas.windows import Window
from gradlaw.spec import ops
from gradlaw.spec.formats import DTYPES, Format, float32, float64, int64
from gradlaw.spec.ops.broadcasting import stretch
from gradlaw.spec.shapes import broadcast
from gradlaw.spec.values import Value

# By their numbers in TensorProto. The narrow integers are held as int32.
_TYPES = {1: "float32", 7: "int64", 9: "bool", 10: "float16", 11: "float64", 16: "bfloat16"}
_TYPES |= dict.fromkeys((2, 3, 4, 5, 6), "int32")
_SOFTMAX_ALONG_ONE_AXIS = 13

# Where a result of Resize stands among the elements.
_PLACEMENTS: dict[str, Row] = {
    "asymmetric": lambda at, extent, count, factor: at / factor,
    "half_pixel": lambda at, extent, count, factor: (at + 0.5) / factor - 0.5,
    "pytorch_half_pixel": lambda at, extent, count, factor: (
        ((at + 0.5) / factor - 0.5) * (count > 1)
    ),
    "align_corners": lambda at, extent, count, factor: at * (extent - 1) / max(count - 1, 1),
}
_ROUNDINGS: dict[str, Row] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
}


def _format(number: int) -> Format:
    if number not in _TYPES:
        raise NoFormula(f"the element type {number} is none of the formats")
    return DTYPES[_TYPES[number]]


def _or_that_of(x: Value, number: int | None) -> Format:
    return x.dtype if number is None else _format(number)


def _listed(given: Any) -> Any:
    """What one version has as an attribute, a later one has as an input."""
    return scene().peek(given).ravel().tolist() if isinstance(given, Value) else given


def _array(value: Array) -> Value:
    is_narrow = value.dtype.kind in "iu" and value.itemsize < 4
    return leaf(value.astype(np.int32) if is_narrow else value)


def _constant(**given: Any) -> Value:
    ((name, value),) = given.items()
    if name != "value" and not name.startswith(("value_float", "value_int")):
        raise NoFormula(f"a constant given as {name}")
    return _array(np.asarray(value, np.float32 if "float" in name else None))


# Moves


def _reshape(x: Value, shape: Value, allowzero: int = 0) -> Value:
    return shaped(x, [n if n or allowzero else x.shape[at] for at, n in enumerate(_listed(shape))])


def _unsqueeze(x: Value, axes: Any) -> Value:
    rank, extents = len(x.shape) + len(axes := _listed(axes)), iter(x.shape)
    return shaped(x, [1 if {at, at - rank} & {*axes} else next(extents) for at in range(rank)])


def _flatten(x: Value, axis: int = 1) -> Value:
    return shaped(x, (math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))


def _slice(x: Value, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Value:
    starts, ends = _listed(starts), _listed(ends)
    axes, steps = _listed(axes) or range(len(starts)), _listed(steps) or [1] * len(starts)
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        x = sliced(x, axis, max(start, -x.shape[axis]), end, step)
    return x


def _split(x: Value, split: Any = None, axis: int = 0, num_outputs: int = 0) -> list[Value]:
    return moves.split(x, _listed(split) or -(-x.shape[axis] // len(scene().results)), axis)


def _pad(x: Value, pads: Any, value: Any = None, axes: Any = None, mode: str = "constant") -> Value:
    pads, axes = _listed(pads), _listed(axes) or range(len(x.shape))
    number = scene().peek(value).item() if isinstance(value, Value) else value or 0
    for axis, before, after in zip(axes, pads, pads[len(axes) :], strict=False):
        if mode == "constant":
            x = windows.padded(x, axis % len(x.shape), before, after, number)
        elif min(before, after) < 0:
            raise NoFormula("padding from the edges that also cuts")
        else:
            x = ops.take(x, moves.edge_places(x.shape[axis], before, after, mode), axis=axis)
    return x


def _coordinates(indices: Value) -> list[Value]:
    return [moves.select(indices, -1, at) for at in range(indices.shape[-1])]


def _scatter_nd(x: Value, indices: Value, updates: Value, reduction: str = "none") -> Any:
    if reduction not in ("none", "add"):
        raise NoFormula(f"the reduction {reduction}")
    return indexing.index_put(x, _coordinates(indices), updates, reduction == "add")


def _gather_nd(x: Value, indices: Value, batch_dims: int = 0) -> Any:
    batch = np.indices(indices.shape[:-1], sparse=True)[:batch_dims]
    return indexing.index(x, [*map(leaf, batch), *_coordinates(indices)])


def _range(start: Value, limit: Value, delta: Value) -> Value:
    first, last, step = (scene().peek(x).item() for x in (start, limit, delta))
    count = max(math.ceil((last - first) / step), 0)
    # ONNX Runtime adds the step again and again.
    steps = ops.concat(
        [shaped(start, (1,)), stretch(shaped(delta, ()), (max(count - 1, 0),))], axis=0
    )
    return sliced(in_reals(ops.cumsum)(steps, 0), 0, 0, count)


# Reductions


def _reduction(function: Row) -> Row:
    def formula(
        x: Value, axes: Any = None, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Any:
        if noop_with_empty_axes and not _listed(axes):
            return function(ops.unsqueeze(x, axis=0), [0], False)
        return function(x, _listed(axes), bool(keepdims))

    return formula


def _along(function: Row) -> Row:
    return _reduction(in_reals(lambda x, axes, keeps: terms.reduced(function, x, axes, keeps)))


def _position(winner: Row) -> Row:
    def formula(x: Value, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Any:
        found = terms.reduced(
            winner, ops.flip(x, axis) if select_last_index else x, axis, bool(keepdims)
        )
        return x.shape[axis] - 1 - found if select_last_index else found

    return formula


def _cumsum(x: Value, axis: Value, exclusive: int = 0, reverse: int = 0) -> Value:
    along = _listed(axis)[0] % len(x.shape)
    x = ops.flip(x, along) if reverse else x
    y = in_reals(ops.cumsum)(windows.padded(x, along, 1, -1) if exclusive else x, along)
    return ops.flip(y, along) if reverse else y


# Layers


def _gemm(
    a: Value, b: Value, c: Any = None, alpha: float = 1, beta: float = 1, **turned: int
) -> Any:
    a, b = (
        ops.transposed(x) if turned.get(name) else x for x, name in ((a, "transA"), (b, "transB"))
    )
    return (
        layers.product_plus(c, a, b, beta, alpha)
        if c is not None
        else pointwise.scaled(a @ b, alpha)
    )


def _windows(x: Value, sizes: Sequence[int], given: dict[str, Any]) -> list[Window]:
    rank, mode = len(sizes), given.get("auto_pad", "NOTSET")
    strides, dilations = (given.get(name, [1] * rank) for name in ("strides", "dilations"))
    pads = given.get("pads", [0] * 2 * rank)
    each = list(map(Window, sizes, strides, pads[:rank], pads[rank:], dilations))
    for at, (window, extent) in enumerate(zip(each, x.shape[2:], strict=True)):
        if mode.startswith("SAME"):
            span = (window.size - 1) * window.dilation + 1
            room = max((extent - 1) // window.stride * window.stride + span - extent, 0)
            before = (room + (mode == "SAME_LOWER")) // 2
            each[at] = window._replace(before=before, after=room - before)
    return each


def _conv_transpose(
    x: Value, weight: Value, bias: Any = None, group: int = 1, **given: Any
) -> Value:
    if "output_shape" in given or given.get("auto_pad", "").startswith("SAME"):
        raise NoFormula("a transposed convolution whose padding follows from its result")
    each = _windows(x, weight.shape[2:], given)
    overhangs = given.get("output_padding", [0] * len(each))
    return windows.transposed_convolution(x, weight, bias, each, overhangs, group)


def _max_pool(x: Value, kernel_shape: Sequence[int], ceil_mode: int = 0, **given: Any) -> Value:
    pairs = zip(_windows(x, kernel_shape, given), x.shape[2:], strict=True)
    return windows.max_pool(x, [w.lanes(n, rounds_up=bool(ceil_mode)) for w, n in pairs])[0]


def _average_pool(x: Value, kernel_shape: Sequence[int], **given: Any) -> Value:
    manner = (bool(given.get(name)) for name in ("ceil_mode", "count_include_pad"))
    return windows.by_matrices(
        x, layers.averages(x.shape[2:], _windows(x, kernel_shape, given), *manner)
    )


def _resize(
    x: Value, roi: Any = None, scales: Any = None, sizes: Any = None, **given: Any
) -> Value:
    mode, rounding = given.pop("mode", "nearest"), given.pop("nearest_mode", "round_prefer_floor")
    placement = given.pop("coordinate_transformation_mode", "half_pixel")
    others = {name for name, value in given.items() if value} - {"cubic_coeff_a"}
    if others or mode == "cubic" or placement not in _PLACEMENTS or (scales is sizes is None):
        raise NoFormula("this manner of resizing")
    factors = _listed(scales) or [m / n for m, n in zip(_listed(sizes), x.shape, strict=True)]
    counts = _listed(sizes) or [
        int(np.float32(n) * np.float32(f)) for n, f in zip(x.shape, factors, strict=True)
    ]
    for axis, (extent, count, factor) in enumerate(zip(x.shape, counts, factors, strict=True)):
        place = partial(_PLACEMENTS[placement], extent=extent, count=count, factor=factor)
        if factor != 1 and mode == "nearest":
            whole = _ROUNDINGS[rounding](place(np.arange(count, dtype=np.float32)))
            x = ops.take(x, leaf(np.clip(whole, 0, extent - 1).astype(np.int64)), axis=axis)
        elif factor != 1:
            source = place(to(shaped(terms.counting(count), (count, 1)), x.dtype.accumulator))
            weights = windows.linear_weights(source, extent, x.dtype)
            x = terms.moved(windows.by_matrices(terms.moved(x, axis, -1), [weights]), -1, axis)
    return x


def _einsum(a: Value, b: Value, equation: str) -> Any:
    """As one matrix product, where each letter stands in two of the three places or in all."""
    left, right, result = (*equation.replace(" ", "").replace("->", ",").split(","), "?")[:3]
    letters = Counter(left + right + result)
    if (
        not (left + right + result).isalpha()
        or 1 in letters.values()
        or any(len({*x}) < len(x) for x in (left, right))
    ):
        raise NoFormula("this equation")
    batch, inner = ([x for x in left if x in right and (x in result) == kept] for kept in (1, 0))
    rows, columns = [x for x in left if x not in right], [x for x in right if x not in left]
    extents = dict(zip(left + right, a.shape + b.shape, strict=True))

    def matrices(x: Value, own: str, *groups: list[str]) -> Value:
        x = terms.arranged(x, [own.index(letter) for group in groups for letter in group])
        return shaped(x, [math.prod(map(extents.__getitem__, group)) for group in groups])

    y = layers.product(
        matrices(a, left, batch, rows, inner), matrices(b, right, batch, inner, columns)
    )
    order = batch + rows + columns
    return terms.arranged(shaped(y, [extents[x] for x in order]), [order.index(x) for x in result])


def _depth_to_space(x: Value, blocksize: int, mode: str = "DCR") -> Value:
    x = moves.channel_shuffle(x, blocksize**2) if mode == "DCR" else x
    return moves.pixel_shuffle(x, blocksize)


def _layer_norm(
    x: Value,
    weight: Value,
    bias: Any = None,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Any:
    shape = x.shape[axis:]
    if any(
        each is not None and math.prod(each.shape) != math.prod(shape) for each in (weight, bias)
    ):
        raise NoFormula("a weight that is not of the normalised shape")
    return norms.layer_norm(x, shape, weight, bias, epsilon)


def _batch_norm(x: Value, *given: Value, epsilon: float = 1e-5, **manner: float) -> Value:
    if manner.get("training_mode") or not manner.get("spatial", 1):
        raise NoFormula("batch normalisation in training")
    return norms.applied(
        lambda x, w, b, *running: ops.batch_norm(x, *running, w, b, eps=epsilon), x, *given
    )


def _dropout(x: Value, ratio: Any = None, training_mode: Any = None, seed: int = 0) -> list[Value]:
    if training_mode is not None and any(_listed(training_mode)):
        raise NoFormula("dropout in training")
    return [x, filled(x.shape, True, DTYPES["bool"])]


def _of_flattened(function: Row) -> Row:
    return lambda x, axis=1: shaped(function(_flatten(x, axis), axis=1), x.shape)


def _folded(function: Row) -> Row:
    return lambda *operands: reduce(function, operands)


_PLAIN = ("Sqrt", "Exp", "Log", "Sin", "Cos", "Tanh", "Sigmoid", "Erf", "Floor", "Ceil", "Round")
_ALIKE = ("Add", "Sub", "Mul", "Equal", "Less", "Greater", "Where", "Softplus", "IsNaN")

_ROWS: dict[str, Row] = {
    **{name: getattr(ops, name.lower()) for name in _PLAIN + _ALIKE},
    "Div": lambda a, b: pointwise.divide(a, b, None if a.dtype.is_float else "trunc"),
    "Mod": lambda a, b, fmod=0: in_reals(pointwise.fmod if fmod else ops.remainder)(a, b),
    "Pow": lambda a, b: to(
        ops.pow(a, to(b, a.dtype)) if a.dtype.is_float else to(a, float64) ** to(b, float64),
        a.dtype,
    ),
    "Neg": terms.negated,
    "Abs": terms.magnitude,
    "Sign": in_reals(ops.sign),
    "Reciprocal": lambda x: x.constant(1) / x,
    "Sum": _folded(ops.add),
    "Mean": lambda *operands: reduce(ops.add, operands) / len(operands),
    "Max": _folded(pointwise.maximum),
    "Min": _folded(pointwise.minimum),
    "Clip": lambda x, min=None, max=None: x if min is max is None else pointwise.clamp(x, min, max),
    "LessOrEqual": ops.less_equal,
    "GreaterOrEqual": ops.greater_equal,
    "And": ops.logical_and,
    "Or": ops.logical_or,
    "Xor": ops.not_equal,
    "Not": ops.logical_not,
    "IsInf": ops.isinf,
    "Cast": lambda x, to, saturate=1: terms.to(x, _format(to)),
    "CastLike": lambda x, like, saturate=1: to(x, like.dtype),
    "Relu": in_reals(ops.relu),
    "LeakyRelu": lambda x, alpha=0.01: ops.leaky_relu(x, alpha),
    "PRelu": lambda x, slope: ops.where(x < 0, x * slope, x),
    "Elu": lambda x, alpha=1.0: pointwise.elu(x, alpha),
    "Gelu": lambda x, approximate="none": ops.gelu(x, approximate),
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: ops.minimum(ops.maximum(x * alpha + beta, 0), 1),
    "HardSwish": lambda x: x * ops.minimum(ops.maximum(x / 6 + 0.5, 0), 1),
    "Softsign": lambda x: x / (1 + abs(x)),
    "Swish": lambda x, alpha=1.0: x * ops.sigmoid(x * alpha),
    "Identity": lambda x: x,
    "Dropout": _dropout,
    "Constant": _constant,
    "ConstantOfShape": lambda shape, value=None: stretch(
        filled((), 0, float32) if value is None else _array(value.reshape(())),
        tuple(_listed(shape)),
    ),
    "Shape": lambda x, start=0, end=None: leaf(np.array(x.shape[start:end], np.int64)),
    "Size": lambda x: filled((), math.prod(x.shape), int64),
    "Range": _range,
    "RandomNormal": lambda shape, dtype=1, **law: factories.finite(shape, _format(dtype)),
    "RandomNormalLike": lambda x, dtype=None, **law: factories.finite(
        x.shape, _or_that_of(x, dtype)
    ),
    "RandomUniform": lambda shape, dtype=1, low=0, high=1, seed=0: factories.between(
        shape, _format(dtype), low, high
    ),
    "RandomUniformLike": lambda x, dtype=None, low=0, high=1, seed=0: factories.between(
        x.shape, _or_that_of(x, dtype), low, high
    ),
    "Reshape": _reshape,
    "Flatten": _flatten,
    "Squeeze": lambda x, axes=None: moves.squeeze(x, _listed(axes) or None),
    "Unsqueeze": _unsqueeze,
    "Transpose": lambda x, perm=None: terms.arranged(x, perm or range(len(x.shape))[::-1]),
    "Concat": lambda *parts, axis: ops.concat(parts, axis=axis),
    "Split": _split,
    "Slice": _slice,
    "Expand": lambda x, shape: stretch(x, broadcast(x.shape, tuple(_listed(shape)))),
    "Tile": lambda x, repeats: moves.tiled(x, _listed(repeats)),
    "Pad": _pad,
    "Trilu": lambda x, k=None, upper=1: (ops.triu if upper else ops.tril)(x, *_listed(k) or [0]),
    "Gather": lambda x, indices, axis=0: ops.take(x, indices, axis=axis),
    "GatherElements": lambda x, indices, axis=0: indexing.gather(x, axis, indices),
    "GatherND": _gather_nd,
    "ScatterElements": lambda x, indices, updates, axis=0, reduction="none": indexing.scatter(
        x, axis, indices, updates, reduction.replace("none", "")
    ),
    "ScatterND": _scatter_nd,
    "NonZero": lambda x: leaf(np.argwhere(np.atleast_1d(scene().peek(x))).T),
    "ReduceSum": _reduction(in_reals(terms.total)),
    "ReduceMean": _reduction(in_reals(terms.mean)),
    "ReduceMax": _reduction(reductions.largest),
    "ReduceMin": _reduction(reductions.least),
    "ReduceProd": _along(ops.prod_along),
    "ReduceLogSumExp": _along(ops.logsumexp),
    "ReduceL1": _reduction(in_reals(lambda x, *over: reductions.norm(x, 1, *over))),
    "ReduceL2": _reduction(in_reals(lambda x, *over: reductions.norm(x, 2, *over))),
    "ReduceSumSquare": _reduction(in_reals(lambda x, *over: terms.total(x * x, *over))),
    "ArgMax": _position(ops.argmax_along),
    "ArgMin": _position(ops.argmin_along),
    "CumSum": _cumsum,
    "TopK": lambda x, k, axis=-1, largest=1, sorted=1: reductions.top(
        x, *_listed(k), axis, bool(largest), bool(sorted)
    ),
    "Softmax": lambda x, axis=-1: ops.softmax(x, axis),
    "LogSoftmax": lambda x, axis=-1: ops.log_softmax(x, axis),
    "MatMul": layers.product,
    "Gemm": _gemm,
    "Einsum": _einsum,
    "Resize": _resize,
    "DepthToSpace": _depth_to_space,
    "RMSNormalization": lambda x, weight, axis=-1, epsilon=1e-5, stash_type=1: norms.rms_norm(
        x, x.shape[axis:], weight, epsilon
    )[0],
    "Conv": lambda x, weight, bias=None, group=1, **given: windows.convolution(
        x, weight, bias, _windows(x, weight.shape[2:], given), group
    ),
    "ConvTranspose": _conv_transpose,
    "MaxPool": _max_pool,
    "AveragePool": _average_pool,
    "GlobalAveragePool": lambda x: terms.mean(x, range(2, len(x.shape)), True),
    "GlobalMaxPool": lambda x: reductions.largest(x, range(2, len(x.shape)), True),
    "LayerNormalization": _layer_norm,
    "BatchNormalization": _batch_norm,
    "InstanceNormalization": lambda x, weight, bias, epsilon=1e-5: ops.group_norm(
        x, x.shape[1], weight, bias, epsilon
    ),
}
_OLD_ROWS = {"Softmax": _of_flattened(ops.softmax), "LogSoftmax": _of_flattened(ops.log_softmax)}


def row_for(op: str, opset: int) -> Row | None:
    return (_OLD_ROWS if op in _OLD_ROWS and opset < _SOFTMAX_ALONG_ONE_AXIS else _ROWS).get(op)
