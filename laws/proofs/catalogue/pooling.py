"""Which lane wins a window or an axis, and that the gradient goes there."""

from functools import reduce
from itertools import product
from math import inf, prod
from typing import Any

import numpy as np

from gradlaw.engine.autodiff import vjp
from gradlaw.engine.tensor import IMPLEMENTATIONS, loaded
from gradlaw.laws.generators.calls import Call
from gradlaw.laws.proofs.calls import EXTENT
from gradlaw.laws.proofs.catalogue.selection import IGNORED_NAN, TIES_TO_THE_RIGHT
from gradlaw.laws.proofs.proof import Control, Strength, proof
from gradlaw.laws.proofs.prover import Prover, Term, z3
from gradlaw.laws.proofs.symbols.expressions import EXPRESSIONS, names, spelled, unknown
from gradlaw.laws.proofs.symbols.orderings import any_reals, axioms, height, is_nan
from gradlaw.laws.proofs.symbols.tensors import elements_of
from gradlaw.reference.loops import Loops
from gradlaw.spec.errors import WindowDoesNotFit
from gradlaw.spec.formats import bfloat16, float32
from gradlaw.spec.ops import images, permute
from gradlaw.spec.ops.images import MaxPool
from gradlaw.spec.ops.selection import MaxAlong
from gradlaw.spec.rounding import float_of, word_of
from gradlaw.spec.words import Words

_CLAUSES = ["op.max_pool", "selection.ties", "selection.nan"]


def _lanes(op: MaxPool, extent: int) -> list[list[int]]:
    """For each window along an axis, where its lanes stand. Some may be outside."""
    reach = (op.size - 1) * op.dilation
    starts = range(-op.padding, extent + op.padding - reach, op.stride)
    return [[start + lane * op.dilation for lane in range(op.size)] for start in starts]


def _by_columns(real: Any, windows: Any) -> Any:
    return real(permute(windows, axes=(0, 1, 2, 5, 4, 3)))


_COLUMN_MAJOR = Control("lanes in column-major order", images, "as_lanes", _by_columns)


@proof(
    "max_pool.composition",
    clauses=["op.max_pool", "error.names"],
    bounds=(
        f"all values; images to {EXTENT}×{EXTENT}; size, stride and dilation to {EXTENT}, padding"
        " to 2; batch and channels both 1, both 2, or one of them 0"
    ),
    controls=[_COLUMN_MAJOR],
)
def a_window_is_a_left_fold_of_its_lanes(prover: Prover) -> None:
    """Each result is the left fold of `maximum` over its window, row by row, where a lane outside
    repeats the nearest one inside. No window, or one with no lane inside, is WindowDoesNotFit."""
    positive, image = range(1, EXTENT + 1), range(EXTENT + 1)
    for parameters, planes, rows, columns in product(
        product(positive, positive, range(3), positive),
        [(1, 1), (2, 2), (0, 1), (1, 0)],
        image,
        image,
    ):
        op, shape = MaxPool(*parameters), (*planes, rows, columns)
        try:
            got: object = spelled(op(unknown("x", shape)))
        except WindowDoesNotFit:
            got = WindowDoesNotFit
        prover.same(got, _pooled(op, shape), Call(op, (shape,)))


def _pooled(op: MaxPool, shape: tuple[int, ...]) -> object:
    clamped: list[list[list[int]]] = []
    for extent in shape[2:]:
        windows = [(w, [at for at in w if 0 <= at < extent]) for w in _lanes(op, extent)]
        if not windows or not all(inside for _, inside in windows):
            return WindowDoesNotFit
        clamped.append([[min(max(at, ins[0]), ins[-1]) for at in w] for w, ins in windows])
    x = np.array(names("x", prod(shape)), object).reshape(prod(shape[:2]), *shape[2:])
    maxima = tuple(
        reduce(lambda a, b: EXPRESSIONS.select(float32, a, b, b, a), plane[np.ix_(*window)].flat)
        for plane in x
        for window in product(*clamped)
    )
    return float32, (*shape[:2], *map(len, clamped)), maxima


@proof(
    "max_pool.orderings",
    clauses=_CLAUSES,
    bounds=(
        "one 2×2 window, each lane any of -inf, -0.0, +0.0, 1, 2, inf and two NaNs, which gives"
        " every ordering; float32 and bfloat16; `reference` and `fast`"
    ),
    strength=Strength.ENUMERATED,
    controls=[TIES_TO_THE_RIGHT, IGNORED_NAN, _COLUMN_MAJOR],
)
def every_ordering_of_four_lanes(prover: Prover) -> None:
    """`max_pool` gives the word of the first NaN, or else of the earliest maximal lane, and the
    gradient goes to that lane alone."""
    for dtype, on in product((float32, bfloat16), IMPLEMENTATIONS):
        numbers = [word_of(dtype, number) for number in (-inf, -0.0, 0.0, 1, 2, inf)]
        windows = list(
            product([*numbers, dtype.nan, dtype.sign_bit | dtype.magnitude_mask], repeat=4)
        )
        x = Words.pack(dtype, (len(windows), 1, 2, 2), (word for w in windows for word in w))
        y, pullback = vjp(MaxPool(size=2, stride=2), loaded(x, IMPLEMENTATIONS[on]))
        maxima, gradient = y.words, pullback([[[[1]]]] * len(windows))[0].words
        for at, window in enumerate(windows):
            values = [float_of(dtype, word) for word in window]
            first = next((lane for lane, value in enumerate(values) if value != value), None)
            winner = values.index(max(values)) if first is None else first
            routed = tuple(dtype.one * (lane == winner) for lane in range(4))
            got = maxima[at], gradient[4 * at : 4 * at + 4]
            prover.same(got, (window[winner], routed), f"{on}, {dtype}, {values}")


def _wins(lane: int, lanes: list[Term]) -> Term:
    own, earlier = lanes[lane], lanes[:lane]
    first_nan = z3.And(is_nan(own), *(z3.Not(is_nan(x)) for x in earlier))
    highest = [z3.And(z3.Not(is_nan(x)), height(own) >= height(x)) for x in lanes]
    return z3.Or(first_nan, z3.And(*highest, *(height(own) > height(x) for x in earlier)))


def _routes_to_the_winners(prover: Prover, call: Call, windows: list[list[int]]) -> None:
    """`windows` has, for each result, the flat positions of its lanes."""
    x = any_reals("x", call.shapes[0])
    y, pullback = vjp(call.op, x)
    g = any_reals("g", y.shape)
    claims, owed = [], [z3.RealVal(0) for _ in elements_of(x)]
    for window, result, cotangent in zip(windows, elements_of(y), elements_of(g), strict=True):
        lanes = [elements_of(x)[at] for at in window]
        wins = [_wins(lane, lanes) for lane in range(len(lanes))]
        claims.append(z3.Or([z3.And(won, result == x) for won, x in zip(wins, lanes, strict=True)]))
        for at, won in zip(window, wins, strict=True):
            owed[at] += z3.If(won, cotangent, 0)
    claims += [a == b for a, b in zip(elements_of(pullback(g)[0]), owed, strict=True)]
    for claim in claims:
        prover.valid(z3.Implies(axioms(), claim), call)


def _later_wins(real: Any, loops: Loops[Any], dtype: Any, a: Any, b: Any) -> Any:
    return real(loops, dtype, b, a)


_LATER_WINS = Control("ties to the right", Loops, "larger", _later_wins)
_FOR_ANY_ORDER = "all values, with ties and NaN; the gradient in exact arithmetic"


@proof(
    "max_pool.winner",
    clauses=_CLAUSES,
    bounds=(
        f"{_FOR_ANY_ORDER}; one 3×3 window; four 2×2 windows that overlap on a 3×3 image; four"
        " 3×3 windows on a 2×2 image with padding"
    ),
    controls=[_LATER_WINS, _COLUMN_MAJOR],
)
def the_earliest_maximal_lane_wins(prover: Prover) -> None:
    """`max_pool` gives the first NaN, or else the earliest maximal lane inside the image, and
    each element's gradient is the sum of the cotangents of the windows that it wins."""
    for side, op in ((3, MaxPool(3, 3)), (3, MaxPool(2, 1)), (2, MaxPool(3, 1, padding=1))):
        inside = [[at for at in window if 0 <= at < side] for window in _lanes(op, side)]
        windows = [[r * side + c for r, c in product(*w)] for w in product(inside, repeat=2)]
        _routes_to_the_winners(prover, Call(op, ((1, 1, side, side),)), windows)


@proof(
    "max_along.winner",
    clauses=["op.max_along", "op.winners", "selection.ties", "selection.nan"],
    bounds=f"{_FOR_ANY_ORDER}; rank 1 to 6 elements; each axis of a 2×3 matrix",
    controls=[
        _LATER_WINS,
        Control(
            "a mark on every element",
            Loops,
            "winners",
            lambda real, loops, x, axis: loops.each(lambda _: z3.RealVal(1), x),
        ),
    ],
)
def the_earliest_maximal_element_wins(prover: Prover) -> None:
    """`max_along` gives the first NaN, or else the earliest maximal element, and `winners` sends
    the gradient there alone."""
    for shape in [*((length,) for length in range(1, 7)), (2, 3)]:
        for axis, length in enumerate(shape):
            rows = np.moveaxis(np.arange(prod(shape)).reshape(shape), axis, -1).reshape(-1, length)
            _routes_to_the_winners(prover, Call(MaxAlong(axis), (shape,)), rows.tolist())
