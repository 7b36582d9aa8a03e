"""Where each move puts each element, for all values. numpy's moves on positions say where."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import permutations, product
from math import prod
from typing import Any, cast

import numpy as np

from gradlaw.fast.arrays import Array, to_array
from gradlaw.laws.generators.calls import Call
from gradlaw.laws.generators.fixed_calls import composition_of
from gradlaw.laws.proofs.calls import EXTENT, RANK, bounds_of, calls, filled
from gradlaw.laws.proofs.proof import Control, proof
from gradlaw.laws.proofs.prover import Prover
from gradlaw.laws.proofs.symbols.expressions import names, spelled, unknown
from gradlaw.reference.loops import Loops
from gradlaw.spec.declaration import Primitive
from gradlaw.spec.formats import float32
from gradlaw.spec.ops import OPS
from gradlaw.spec.ops.broadcasting import BroadcastAxes
from gradlaw.spec.shapes import Shape
from gradlaw.spec.words import Words

_RANK = 3


def _pad(x: Array, axis: int, start: int, extent: int) -> Array:
    result = np.full((*x.shape[:axis], extent, *x.shape[axis + 1 :]), "0.0", object)
    result.swapaxes(0, axis)[start : start + x.shape[axis]] = x.swapaxes(0, axis)
    return result


def _unfold(x: Array, axis: int, size: int, stride: int, dilation: int) -> Array:
    starts = np.arange(0, x.shape[axis] - (size - 1) * dilation, stride)
    return x.take(starts[:, None] + dilation * np.arange(size), axis)


def _take(x: Array, indices: Array, axis: int) -> Array:
    return np.asarray(x[(slice(None),) * axis + (indices,)], object)


def _put_at(x: Array, indices: Array, updates: Array, axis: int) -> Array:
    result = x.copy()
    before: Any = (slice(None),) * axis
    for place in np.ndindex(indices.shape):
        result[(*before, indices[place])] = updates[(*before, *place)]
    return result


def _triangle(keep: Callable[..., Array], x: Array, diagonal: int) -> Array:
    return np.where(keep(np.ones(x.shape, bool), diagonal), x, "0.0")


_MOVES: dict[str, Callable[..., Array]] = {
    "reshape": lambda x, shape: x.reshape(shape),
    "permute": np.transpose,
    "squeeze": np.squeeze,
    "unsqueeze": np.expand_dims,
    "narrow": lambda x, axis, start, length: x.take(np.arange(start, start + length), axis),
    "pad": _pad,
    "concat": lambda *parts, axis: np.concatenate(parts, axis),
    "broadcast_to": np.broadcast_to,
    "broadcast_along": lambda x, axis, extent: np.expand_dims(x, axis).repeat(extent, axis),
    "unfold": _unfold,
    "gather": lambda x, axis, indices: x.take(np.array(indices, int), axis),
    "flip": np.flip,
    "take": _take,
    "take_along": np.take_along_axis,
    "put_at": _put_at,
    "where": np.where,
    "tril": partial(_triangle, np.tril),
    "triu": partial(_triangle, np.triu),
    "detach": lambda x: x,
}


def _puts_each_element(prover: Prover, call: Call, move: Callable[..., Array]) -> None:
    letters, operands = iter("abc"), cast("Any", call.operands)
    arrays = [
        to_array(x)
        if isinstance(x, Words)
        else np.array(names(next(letters), prod(x)), object).reshape(x)
        for x in operands
    ]
    expected = move(*arrays, **call.op.parameters)
    result = call.op(*filled(call, list(map(unknown, "abc", call.shapes))))
    prover.same(spelled(result), (float32, expected.shape, tuple(expected.ravel())), call)


def _moves_as_its_clause_says(name: str, prover: Prover) -> None:
    for call in calls(name, _RANK):
        _puts_each_element(prover, call, _MOVES[name])


def _backwards(real: Any, *operands: Any, **parameters: Any) -> Any:
    result = real(*operands, **parameters)
    return replace(result, elements=result.elements[::-1])


for _name in _MOVES:
    _kernel = _name if issubclass(OPS[_name], Primitive) else composition_of(_name).steps[-1].op
    _internal = (
        [] if _kernel == _name else [x for x in composition_of(_name).ops if OPS[x].internal]
    )
    proof(
        f"{_name}.places",
        statement=f"`{_name}` puts each element where its clause says, and computes nothing.",
        clauses=[*(f"op.{op}" for op in (_name, *_internal)), "number.nan", "shape.rule"],
        bounds=bounds_of(_name, _RANK),
        controls=[Control("a result written backwards", Loops, _kernel, _backwards)],
    )(partial(_moves_as_its_clause_says, _name))


def _broadcast_axes(x: Array, axes: tuple[int, ...], shape: Shape) -> Array:
    return np.broadcast_to(np.expand_dims(x, axes), shape)


def _aligned_at_the_end(real: Any, op: BroadcastAxes, shape: Shape) -> Any:
    trailing = (1,) * len(op.axes) + shape
    fits = all(n in (1, wanted) for n, wanted in zip(trailing, op.shape, strict=True))
    return trailing if fits else real(op, shape)


@proof(
    "broadcast_axes.places",
    clauses=["op.broadcast_axes", "shape.axis"],
    bounds=(
        f"all values; every subset of axes, rank to {RANK}, extents 0 to {EXTENT}; to rank 3, in"
        " every order and from either end"
    ),
    controls=[Control("numpy's alignment", BroadcastAxes, "with_new_axes", _aligned_at_the_end)],
)
def any_axes_can_be_the_new_ones(prover: Prover) -> None:
    """The result does not vary along `axes`, and along the others it is the stretched operand."""
    for call in calls("broadcast_axes"):
        axes, shape = call.op.parameters["axes"], call.op.parameters["shape"]
        spellings = [axes]
        if len(shape) <= 3:
            ends = [(axis, axis - len(shape)) for axis in axes]
            spellings = [each for order in permutations(ends) for each in product(*order)]
        for spelling in spellings:
            respelled = Call(BroadcastAxes(spelling, shape), call.operands)
            _puts_each_element(prover, respelled, _broadcast_axes)
    _puts_each_element(prover, Call(BroadcastAxes((-1,), ()), ((),)), lambda x, **_: x)
