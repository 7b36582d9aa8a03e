"""Calls that between them reach each spelling of the rows for masks, indices and layers."""

import numpy as np

import gradlaw as gl
from gradlaw.engine.conversions import array_words
from gradlaw.laws.generators.sketch import Sketch, Term
from gradlaw.laws.generators.sources import FixedSource
from gradlaw.spec import ops
from gradlaw.spec.ops import OPS

_COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
_UNARY = ("floor", "ceil", "trunc", "round", "sign", "isnan", "isinf", "softplus", "gelu")
_ALONG = ("cumsum", "prod_along", "min_along", "variance_along", "norm_along")
_ORDERS = ("argmax_along", "argmin_along", "sort", "argsort")

# x is of floats, p of positive floats, b of bools, and i and l of int32 and int64 in [-3, 3).
CALLS = (
    *(f"{op}(x(2, 3))" for op in _UNARY),
    *(f"{op}(x(2, 5, 3), axis=1)" for op in _ALONG + _ORDERS),
    *(f"{op}(i(9, 2), axis=-2)" for op in _ORDERS),
    *(f"{op}({pair})" for op in _COMPARISONS for pair in ("x(2, 3), x(3)", "-1, i(9)")),
    *(f"{op}({pair})" for op in ("add", "sub", "mul") for pair in ("l(4), l(4)", "-2, i(4)")),
    *(f"{op}(b(9), {other})" for op in ("add", "mul", "less", "equal") for other in ("b(9)", 1)),
    *(f"{op}(b(2, 9), b(9))" for op in ("logical_and", "logical_or")),
    "logical_not(b(4))",
    *(f"{op}(x(2, 3), x(3))" for op in ("add", "sub", "mul")),
    *(f"cast({x}(5), dtype='{to}')" for x in "xbl" for to in ("bool", "int32", "float32")),
    *(f"where(b(2, 4), {pair})" for pair in ("x(4), x(2, 1)", "x(4), -0.5", "0.1, 2", "3, l(4)")),
    "where(b(9), b(9), 0)",
    *(f"{op}({x}(2, 3, 4), diagonal=-1)" for op in ("tril", "triu") for x in "xb"),
    *(f"pad({x}(2, 3), axis=1, start=1, extent=5)" for x in "bl"),
    *(f"unfold({x}(2, 5), axis=1, size=2, stride=2)" for x in "bi"),
    *(f"concat([{x}(2), {x}(3)], axis=0)" for x in "bi"),
    *(f"{op}({pair})" for op in ("remainder", "logaddexp") for pair in ("x(9), x(9)", "2, x(4)")),
    *(f"clamp(x(9), {ends})" for ends in ("-0.5, 0.5", "None, 0.5", "x(9)", "-0.5, x(9)")),
    "clamp(0.5, x(9), 1)",
    "gelu(x(9), approximate='tanh')",
    "leaky_relu(x(9), slope=1.5)",
    "softplus(filled((2,), 21))",
    "variance_along(x(2, 5), axis=-1, correction=1)",
    "variance_along(x(2, 5), axis=-1, correction=0.5)",
    *(f"take({x}, {at}, axis=1)" for x in ("x(2, 3, 4)", "b(2, 3)") for at in ("i(2, 5)", "l()")),
    *(
        f"take_along({x}, {at}, axis=-2)"
        for x in ("x(3, 4)", "x(3, 1)")
        for at in ("i(5, 4)", "l(5, 1)")
    ),
    "add_at(x(2, 3, 4), i(2, 5), x(2, 2, 5, 4), axis=-2)",
    "add_at(x(3), l(), x(), axis=0)",
    "put_at(x(2, 4, 3), given([[-1], [1]]), x(2, 2, 1, 3), axis=1)",
    "put_at(i(3), i(), i(), axis=0)",
    *(
        f"linear(x({shape}), x(3, 4){bias})"
        for shape in ("4", "2, 5, 4")
        for bias in ("", ", x(3)")
    ),
    *(
        f"{op}(x(2, 5), eps=0.125{more})"
        for op in ("layer_norm", "rms_norm")
        for more in (", weight=x(5)", ", bias=x(5)", ", weight=x(5), bias=x(5)")
    ),
    *(
        f"group_norm(x(2, 6, 3), 2, {more}eps=0.125)"
        for more in ("", "x(6), x(6), ", "None, x(6), ")
    ),
    "group_norm(x(2, 6), 2, x(6), eps=0.125)",
    "batch_norm(x(4, 3), training=True, eps=0.125)",
    "batch_norm(x(2, 3, 4), bias=x(3), training=True, eps=0.125)",
    "batch_norm(x(2, 3, 4), x(3), p(3), x(3), x(3), training=True, eps=0.125)",
    "batch_norm(x(2, 3, 4, 2), x(3), p(3), x(3), eps=0.125)",
    "running_statistics(x(2, 3, 4), x(3), p(3), momentum=0.25)",
    "avg_pool(x(1, 2, 4, 5), size=3, stride=2, padding=1)",
    "conv2d(x(2, 4, 4, 5), x(6, 2, 2, 3), padding=1, bias=x(6), groups=2)",
    "conv1d(x(2, 2, 9), x(3, 2, 3), padding=[1])",
    "conv1d(x(2, 4, 9), x(6, 2, 3), x(6), stride=2, dilation=[2], groups=2)",
    "conv_transpose2d(x(2, 2, 3, 4), x(2, 3, 3, 2))",
    "conv_transpose2d(x(1, 4, 3, 4), x(4, 3, 3, 2), x(6), 2, 1, 1, groups=2)",
    "conv_transpose2d(x(1, 2, 3, 4), x(2, 3, 3, 2), None, [2, 1], [0, 2], [1, 0], 1, [1, 2])",
    *(
        f"attention(x({batch}3, 4), x({batch}5, 4), x({batch}5, {width}){more})"
        for batch, width in (("", 2), ("2, 3, ", 4))
        for more in ("", ", x(3, 5), scale=-0.5", ", given([1, 0, 1, 1, 0], bool)", ", causal=True")
    ),
    "attention(x(2, 2, 3, 4), x(2, 1, 5, 4), x(5, 4), x(2, 1, 3, 5), causal=True)",
    *(
        f"cross_entropy(x(3, 4), {how}([1, 3, 0]){more})"
        for how in ("list", "given")
        for more in ("", ", ignore_index=3")
    ),
    "cross_entropy(x(3, 4), given([1, -5, 0], 'int32'), ignore_index=-5)",
)


def program_of(call, dtype=gl.float32, *, gradients=False):
    sketch, random = Sketch(dtype, FixedSource()), np.random.default_rng(0)

    def given(values, kind="int64"):
        return sketch.given(array_words(np.asarray(values).astype(kind)))

    def floats(low):
        return lambda *shape: given(random.uniform(low, 2, shape), dtype.name)

    def whole(kind, low, high):
        return lambda *shape: given(random.integers(low, high, shape), kind)

    makers = {"x": floats(-2), "p": floats(0.5), "b": whole(bool, 0, 2), "given": given}
    makers |= {"i": whole("int32", -3, 3), "l": whole("int64", -3, 3), "filled": sketch.filled}
    y = eval(call, {name: getattr(ops, name, None) for name in OPS} | makers)
    if gradients and y.dtype.is_float:
        names, cotangent = list(sketch.inputs), given(random.uniform(1, 2, y.shape), y.dtype.name)
        for name in (x for x in names if sketch.known[x].dtype.is_float):
            sketch.grad(y, cotangent, Term(sketch, name, sketch.known[name]))
    return sketch.program()
