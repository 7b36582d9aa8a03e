"""The `array-api:MODULE` and `numpy` adapters. Neither has autodiff, so neither lists `grad`."""

import re
from dataclasses import replace
from functools import reduce
from importlib import import_module
from typing import Any

import numpy as np

from gradlaw.backends.adapter import Adapter
from gradlaw.backends.libraries.table import OPERATORS, OTHERWISE, Row, Table, declined
from gradlaw.spec.errors import BadRequest
from gradlaw.spec.formats import KINDS

_STANDARD: dict[str, Row] = {
    **{op: f"xp.{op}({{x}})" for op in ("abs", "sqrt", "exp", "log", "tanh", "sum", "mean")},
    **{op: f"xp.{op}({{x}})" for op in ("expm1", "log1p", "log2", "sin", "cos")},
    **{
        op: f"xp.{op}({{x}})"
        for op in ("floor", "ceil", "trunc", "round", "sign", "isnan", "isinf")
    },
    **{op: f"xp.{op}({{x}}, k={{diagonal}})" for op in ("tril", "triu")},
    **{op: f"xp.{op}({{x}}, axis={{axis}}, stable=True)" for op in ("sort", "argsort")},
    **{
        f"{op}_along": f"xp.{op}({{x}}, axis={{axis}})"
        for op in ("prod", "min", "argmax", "argmin")
    },
    "cumsum": "xp.cumulative_sum({x}, axis={axis})",
    "variance_along": "xp.var({x}, axis={axis}, correction={correction})",
    "norm_along": "xp.linalg.vector_norm({x}, axis={axis})",
    "logaddexp": "xp.logaddexp({a}, {b})",
    "where": {
        "is_literal(a) and is_literal(b)": "xp.where({mask}, xp.asarray({a}, dtype=xp.float64),"
        " {b})",
        OTHERWISE: "xp.where({mask}, {a}, {b})",
    },
    "clamp": {
        "is_literal(x)": "xp.clip(xp.asarray({x}, dtype={first_tensor(low, high)}.dtype),"
        " {low}, {high})",
        OTHERWISE: "xp.clip({x}, {low}, {high})",
    },
    "take": "xp.take({x}, {indices}, axis={axis})",
    "take_along": "xp.take_along_axis({x}, {indices}, axis={axis})",
    "maximum": "xp.maximum({a}, {b})",
    "minimum": "xp.minimum({a}, {b})",
    "relu": "xp.maximum(xp.zeros_like({x}), {x})",
    "cast": "xp.astype({x}, xp.{dtype.name})",
    "sum_along": "xp.sum({x}, axis={axis})",
    "mean_along": "xp.mean({x}, axis={axis})",
    "max_along": "xp.max({x}, axis={axis})",
    "reduce_to": "xp.reshape(xp.sum({x}, axis={stretched_axes(x.shape, shape)}), {shape})",
    "broadcast_to": "xp.broadcast_to({x}, {shape})",
    "broadcast_along": "xp.broadcast_to(xp.expand_dims({x}, axis={axis}),"
    " {insert_axis(x.shape, axis, extent)})",
    "broadcast_axes": "xp.broadcast_to(xp.reshape({x}, {with_ones(x.shape, axes)}), {shape})",
    "reshape": "xp.reshape({x}, {shape})",
    "permute": "xp.permute_dims({x}, {axes})",
    "flip": "xp.flip({x}, axis={axis})",
    "squeeze": "xp.squeeze({x}, axis={axis})",
    "unsqueeze": "xp.expand_dims({x}, axis={axis})",
    "concat": "xp.concat({parts}, axis={axis})",
    "narrow": "{x}[{at_axis(x.shape, axis, slice(start, start + length) if length else"
    " slice(0, 0))}]",
    "pad": "xp.concat([xp.zeros({replace_axis(x.shape, axis, start)}, dtype={x}.dtype), {x},"
    " xp.zeros({replace_axis(x.shape, axis, extent - start - x.shape[axis])}, dtype={x}.dtype)],"
    " axis={axis})",
    "gather": "xp.take({x}, xp.asarray({indices}, dtype=xp.int64), axis={axis})",
    "unfold": "xp.reshape(xp.take({x}, xp.asarray({window_indices(x.shape[axis], size, stride,"
    " dilation)}, dtype=xp.int64), axis={axis}),"
    " {unfolded(x.shape, axis, size, stride, dilation)})",
}


def _in_module(name: str, row: Row) -> Row:
    if isinstance(row, str):
        return row.replace("xp.", f"{name}.")
    return {when: text.replace("xp.", f"{name}.") for when, text in row.items()}


def standard_rows(name: str) -> dict[str, Row]:
    """The ops that the standard has, or that its shape ops can spell, in a module of this name."""
    rows = {op: _in_module(name, row) for op, row in _STANDARD.items()}
    summed, same = str(rows["reduce_to"]), str(rows["reshape"])
    sum_to_size = {"stretched_axes(x.shape, shape)": summed, OTHERWISE: same}
    return {**OPERATORS, **rows, "sum_to_size": sum_to_size}


AT_INDICES = "{(*[slice(None)] * axis, integers(indices))}"


def adding_rows(add_at: str) -> dict[str, Row]:
    """`scatter` and `fold`, from a library's way to add TERMS into ZEROS at INDEX."""

    def row(shape: str, indices: str, terms: str) -> str:
        index = f"{{(slice(None),) * axis}} + (np.array({{{indices}}}, np.int32),)"
        zeros = f"zeros({{{shape}}}, {{x}}.dtype)"
        return add_at.replace("ZEROS", zeros).replace("INDEX", index).replace("TERMS", terms)

    lanes = "window_indices(extent, size, stride, dilation)"
    return {
        "scatter": row("replace_axis(x.shape, axis, extent)", "indices", "{x}"),
        "fold": row("folded(x.shape, axis, extent)", lanes, "{x}.reshape({merged(x.shape, axis)})"),
    }


TABLE = Table(
    imports={"np": "import numpy as np", "setitem": "from operator import setitem"},
    tensor="np.array({elements}).astype(np.{dtype}).reshape({shape})",
    rows={
        **standard_rows("np"),
        **adding_rows("(np.add.at(total := np.ZEROS, INDEX, TERMS), total)[1]"),
        "add_at": "(np.add.at(total := {x}.copy(), " + AT_INDICES + ", {updates}), total)[1]",
        "put_at": "(setitem(changed := {x}.copy(), " + AT_INDICES + ", {updates}), changed)[1]",
        "cumsum": "np.cumsum({x}, axis={axis})",
        "exp2": "np.exp2({x})",
        "cast": "{x}.astype(np.{dtype.name})",
    },
)


def numpy_adapter() -> Adapter:
    # bfloat16 and float8 belong to ml_dtypes, not to numpy, so they are not listed.
    dtypes = ["float64", "float32", "float16", *KINDS]
    return Adapter("numpy", dtypes=dtypes, ops=TABLE.kernels(), version=np.__version__)


def table_of(module: str) -> Table:
    tensor = "xp.reshape(xp.asarray({elements}, dtype=xp.{dtype}), {shape})"
    rows = standard_rows("xp")
    no_bools = {"format_of(first_tensor(a, b)) == 'bool'": declined("it is for numbers alone")}
    for op in ("add", "mul", "less", "less_equal", "greater", "greater_equal"):
        rows[op] = {**no_bools, OTHERWISE: str(rows[op])}
    rows["take"] = {
        "len(indices.shape) == 1": str(rows["take"]),
        OTHERWISE: "xp.reshape(xp.take({x}, xp.reshape({indices}, (-1,)), axis={axis}),"
        " {replace_axis(x.shape, axis, *indices.shape)})",
    }
    forced = 'np.from_dlpack(xp.asarray({x}, copy=True), device="cpu")'
    words = forced + ".view(np.uint{bits})"
    return Table({"xp": f"import {module} as xp"}, tensor, rows, words=words, forced=forced)


def _has(xp: Any, path: str) -> bool:
    return reduce(lambda found, name: getattr(found, name, None), path.split("."), xp) is not None


class _ArrayApiAdapter(Adapter):
    _not_offered = re.compile("min must be less than or equal to max")  # `clip` leaves that open


def array_api_adapter(module: str) -> Adapter:
    xp, table = import_module(module), table_of(module)
    if not all(hasattr(xp, name) for name in ("asarray", "permute_dims", "astype")):
        raise BadRequest(f"the module {module} is not an array API namespace")
    # An earlier version of the standard has fewer functions.
    used = {op: re.findall(r"xp\.([\w.]+)\(", str(row)) for op, row in table.rows.items()}
    rows = {op: row for op, row in table.rows.items() if all(_has(xp, x) for x in used[op])}

    def to_numpy(x: Any) -> Any:
        # Older versions of DLPack cannot hand over what is read-only, as a broadcast is.
        return (
            x
            if isinstance(x, np.ndarray | np.generic)
            else np.from_dlpack(xp.asarray(x, copy=True), device="cpu")
        )

    # A library may narrow 64 bits on the way in, as JAX does unless it is told otherwise.
    every = ("float64", "float32", *KINDS)
    held = [x for x in every if to_numpy(xp.asarray(np.ones(1, x))).dtype == x]
    return _ArrayApiAdapter(
        f"array-api:{module}",
        dtypes=held,
        ops=replace(table, imports={}, rows=rows).kernels(xp=xp),
        from_numpy=xp.asarray,
        to_numpy=to_numpy,
        version=str(getattr(xp, "__version__", "")),
    )
