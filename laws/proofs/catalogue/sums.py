"""Which terms each sum takes, in which order and from which start, for all values."""

from collections.abc import Callable, Iterable
from functools import partial, reduce
from itertools import accumulate, product
from math import prod
from typing import Any

import numpy as np

from gradlaw.fast.arrays import Array, to_array
from gradlaw.laws.generators.calls import Call
from gradlaw.laws.proofs.calls import EXTENT, bounds_of, calls, filled
from gradlaw.laws.proofs.proof import Control, proof
from gradlaw.laws.proofs.prover import Prover
from gradlaw.laws.proofs.symbols.expressions import EXPRESSIONS, names, spelled, unknown
from gradlaw.reference.loops import Loops
from gradlaw.spec.formats import FORMATS, Format, float32
from gradlaw.spec.shapes import Shape
from gradlaw.spec.words import Words

Terms = tuple[Shape, list[list[str]]]
"""The result's shape, and the terms of each of its elements."""


def _numbered(shape: Shape) -> Array:
    return np.arange(prod(shape)).reshape(shape)


def _cast(source: Format, target: Format, term: str) -> str:
    return term if source is target else EXPRESSIONS.convert(source, target, term)


def _operand(letter: str, shape: Shape, dtype: Format) -> list[str]:
    return [_cast(dtype, dtype.accumulator, name) for name in names(letter, prod(shape))]


def _sent(x: Shape, result: Shape, read_back: Callable[[Array], Array], dtype: Format) -> Terms:
    """`read_back` fills the operand's shape from a result. A term goes where it was read from."""
    terms: list[list[str]] = [[] for _ in range(prod(result))]
    places = read_back(_numbered(result)).reshape(-1).tolist()
    for term, place in zip(_operand("a", x, dtype), places, strict=True):
        terms[place].append(term)
    return result, terms


def _reduce_to(dtype: Format, x: Shape, shape: Shape = ()) -> Terms:
    return _sent(x, shape, lambda y: np.broadcast_to(y, x), dtype)


def _sum_along(dtype: Format, x: Shape, axis: int) -> Terms:
    result = x[:axis] + x[axis + 1 :]
    return _sent(x, result, lambda y: np.broadcast_to(np.expand_dims(y, axis), x), dtype)


def _scatter(dtype: Format, x: Shape, axis: int, indices: Iterable[int], extent: int) -> Terms:
    result = (*x[:axis], extent, *x[axis + 1 :])
    return _sent(x, result, lambda y: y.take(np.array(indices, int), axis), dtype)


def _fold(
    dtype: Format, x: Shape, axis: int, size: int, stride: int, extent: int, dilation: int
) -> Terms:
    lanes = [i * stride + j * dilation for i in range(x[axis]) for j in range(size)]
    return _scatter(dtype, (*x[:axis], len(lanes), *x[axis + 2 :]), axis, lanes, extent)


def _cumsum(dtype: Format, x: Shape, axis: int) -> Terms:
    terms, numbered = _operand("a", x, dtype), _numbered(x)
    so_far = ((*at[:axis], slice(at[axis] + 1), *at[axis + 1 :]) for at in np.ndindex(x))
    return x, [[terms[place] for place in numbered[row]] for row in so_far]


def _add_at(dtype: Format, x: Shape, indices: Words, updates: Shape, axis: int) -> Terms:
    terms = [[own] for own in _operand("a", x, dtype)]
    places = np.ravel(_numbered(x)[(slice(None),) * axis + (to_array(indices),)])
    for term, place in zip(_operand("b", updates, dtype), places, strict=True):
        terms[place].append(term)
    return x, terms


def _matmul(dtype: Format, a: Shape, b: Shape) -> Terms:
    rows = _numbered(a)[..., :, None, :]
    columns = _numbered(b).swapaxes(-1, -2)[..., None, :, :]
    rows, columns = np.broadcast_arrays(rows, columns)
    left, right, flat = (
        _operand("a", a, dtype),
        _operand("b", b, dtype),
        (prod(rows.shape[:-1]), a[-1]),
    )
    mul = partial(EXPRESSIONS.apply, "mul", dtype.accumulator)
    return rows.shape[:-1], [
        [mul(left[i], right[j]) for i, j in zip(row, column, strict=True)]
        for row, column in zip(
            rows.reshape(flat).tolist(), columns.reshape(flat).tolist(), strict=True
        )
    ]


_TERMS: dict[str, tuple[Callable[..., Terms], str]] = {
    "reduce_to": (_reduce_to, "the elements that a broadcast would fill from it"),
    "sum": (_reduce_to, "all the elements"),
    "sum_along": (_sum_along, "the elements along the axis"),
    "scatter": (_scatter, "the slices whose index names it"),
    "fold": (_fold, "the lanes that `unfold` would read from it"),
    "cumsum": (_cumsum, "the elements of its row up to it"),
    "add_at": (_add_at, "x's element, and then the updates whose index names it"),
    "matmul": (_matmul, "its row's and column's rounded products"),
}
# Adding a number to -0.0 gives that number, a zero of either sign too.
_STARTS = {"add_at": "-0.0"}


def _is_a_left_fold(prover: Prover, call: Call, dtype: Format) -> None:
    shape, terms = _TERMS[call.op.name][0](dtype, *call.operands, **call.op.parameters)
    add = partial(EXPRESSIONS.apply, "add", dtype.accumulator)
    start = _STARTS.get(call.op.name, "0.0")
    totals = tuple(_cast(dtype.accumulator, dtype, reduce(add, each, start)) for each in terms)
    result = call.op(*filled(call, list(map(partial(unknown, dtype=dtype), "ab", call.shapes))))
    prover.same(spelled(result), (dtype, shape, totals), call)


def _takes_its_terms_in_order(name: str, prover: Prover) -> None:
    for call in calls(name):
        _is_a_left_fold(prover, call, float32)


def _reversed(real: Any, loops: Any, dtype: Format, terms: Iterable[str], start: float) -> Any:
    return real(loops, dtype, list(terms)[::-1], start)


def _from_the_first(
    real: Any, loops: Any, dtype: Format, terms: Iterable[str], start: float
) -> Any:
    add = partial(loops.arithmetic.apply, "add", dtype)
    return [*real(loops, dtype, [], start), *accumulate(terms, add)]


_WRONG_FOLDS = [
    Control("a reversed order", Loops, "running_totals", _reversed),
    Control("a start from the first term", Loops, "running_totals", _from_the_first),
]

for _name, (_, _which) in _TERMS.items():
    _start = _STARTS.get(_name, "+0.0")
    proof(
        f"{_name}.terms",
        statement=f"Each result is the left fold from {_start}, in ascending order, of {_which}.",
        clauses=["sum.order", f"op.{_name}", "shape.rule"],
        bounds=f"{bounds_of(_name)}; float32",
        controls=_WRONG_FOLDS,
    )(partial(_takes_its_terms_in_order, _name))


@proof(
    "sums.accumulate",
    clauses=["sum.accumulator", "sum.order"],
    bounds=f"all values; each kind of sum; rank to 2, extents 0 to {EXTENT}; every format",
    controls=[Control("terms that are not widened", Loops, "widened", lambda real, loops, x: x)],
)
def narrow_formats_are_rounded_once(prover: Prover) -> None:
    """Each term is widened to the accumulator's format, and the total is rounded once."""
    for name, dtype in product(_TERMS, FORMATS.values()):
        for call in calls(name, rank=2):
            _is_a_left_fold(prover, call, dtype)
