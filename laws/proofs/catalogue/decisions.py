"""The ops that compare, round to whole numbers or rank, against Python's own floats."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import product
from math import copysign, inf, nan
from operator import and_, eq, ge, gt, le, lt, ne, not_, or_
from typing import Any

from gradlaw.engine.autodiff import vjp
from gradlaw.engine.tensor import IMPLEMENTATIONS, loaded
from gradlaw.laws.proofs.catalogue.selection import IGNORED_NAN, TIES_TO_THE_RIGHT
from gradlaw.laws.proofs.proof import Control, Strength, proof
from gradlaw.laws.proofs.prover import Prover
from gradlaw.reference import steps
from gradlaw.reference.loops import Loops
from gradlaw.spec import ops
from gradlaw.spec.formats import Format, boolean, float8_e4m3fn, float8_e5m2, float32
from gradlaw.spec.rounding import number_of, word_of
from gradlaw.spec.words import Words

Meanings = dict[str, Callable[..., Any]]

_EIGHT_BITS = (float8_e5m2, float8_e4m3fn)
_BOTH = "`reference` and `fast`"


def _agree(
    prover: Prover, meanings: Meanings, dtype: Format, cases: Sequence[Sequence[int]]
) -> None:
    """Each case is the words of one element's operands. A result is Python's, rounded once."""
    columns = [Words.pack(dtype, (len(cases),), column) for column in zip(*cases, strict=True)]
    numbers = [[number_of(dtype, word) for word in case] for case in cases]
    for name, meaning in meanings.items():
        results = [
            getattr(ops, name)(*(loaded(x, on) for x in columns)) for on in IMPLEMENTATIONS.values()
        ]
        for case, *got in zip(numbers, *(y.words for y in results), strict=True):
            prover.same(got, [word_of(results[0].dtype, meaning(*case))] * 2, (name, dtype, case))


def _pairs(dtype: Format) -> list[tuple[int, int]]:
    """Every word, with the words of either sign at both ends of the format and around 1."""
    ends = (0, 1, 3, dtype.one, dtype.one + 1, dtype.largest, dtype.overflow, dtype.nan)
    return list(product(range(256), (x | sign for x in ends for sign in (0, dtype.sign_bit))))


_RELATIONS: Meanings = {"equal": eq, "not_equal": ne, "less": lt, "less_equal": le}
_RELATIONS |= {"greater": gt, "greater_equal": ge}
_CLASSES: Meanings = {"isnan": math.isnan, "isinf": math.isinf}
_CONNECTIVES: Meanings = {"logical_and": and_, "logical_or": or_}


def _by_bits(real: Any, loops: Loops[int], x: Any) -> Any:
    return x


@proof(
    "masks.small_formats",
    clauses=[f"op.{op}" for op in (*_RELATIONS, *_CLASSES, *_CONNECTIVES, "logical_not")],
    bounds=f"every word of both 8-bit formats, against 16 edge values; all truth values; {_BOTH}",
    strength=Strength.ENUMERATED,
    controls=[Control("words compared as integers", Loops, "places", _by_bits)],
)
def comparisons_are_ieee(prover: Prover) -> None:
    """The comparisons, `isnan`, `isinf` and the logical ops agree with Python's."""
    for dtype in _EIGHT_BITS:
        _agree(prover, _RELATIONS, dtype, _pairs(dtype))
        _agree(prover, _CLASSES, dtype, list(product(range(256))))
    _agree(prover, _RELATIONS | _CONNECTIVES, boolean, list(product((0, 1), repeat=2)))
    _agree(prover, {"logical_not": not_}, boolean, [[0], [1]])


def _whole(function: Callable[[float], int]) -> Callable[[float], float]:
    return lambda x: copysign(function(x), x) if math.isfinite(x) else x


_STEPS: Meanings = {f.__name__: _whole(f) for f in (math.floor, math.ceil, math.trunc, round)}
_STEPS["sign"] = lambda x: x if math.isnan(x) else (x > 0) - (x < 0)


def _by_way_of_a_half(real: Any, dtype: Format, word: int) -> Any:
    return real(dtype, word) + Fraction(1, 2)


@proof(
    "steps.small_formats",
    clauses=[f"op.{op}" for op in (*_STEPS, "remainder")],
    bounds=f"every word of both 8-bit formats; for `remainder`, by 16 edge values; {_BOTH}",
    strength=Strength.ENUMERATED,
    controls=[Control("a half added first", steps, "exact_value", _by_way_of_a_half)],
)
def whole_numbers_are_pythons(prover: Prover) -> None:
    """`floor`, `ceil`, `trunc`, `round`, `sign` and `remainder` are Python's, rounded once."""
    for dtype in _EIGHT_BITS:
        _agree(prover, _STEPS, dtype, list(product(range(256))))
        _agree(prover, {"remainder": lambda a, b: a % b if b else nan}, dtype, _pairs(dtype))


_LANES = [word_of(float32, number) for number in (-inf, -0.0, 0.0, 1, 2, inf)]
_LANES += [float32.nan, float32.sign_bit | float32.magnitude_mask]


def _first(best: Callable[..., float], row: Sequence[float]) -> int:
    return next((at for at, x in enumerate(row) if math.isnan(x)), row.index(best(row)))


def _ascending(row: Sequence[float]) -> list[int]:
    numbers = sorted((x, at) for at, x in enumerate(row) if not math.isnan(x))
    return [at for _, at in numbers] + [at for at, x in enumerate(row) if math.isnan(x)]


def _clamped(row: Sequence[float]) -> int:
    """Which of x, low and high is the result."""
    raised = _first(max, row[:2])
    return 2 if _first(min, [row[raised], row[2]]) else raised


def _clamp(x: Any) -> Any:
    return ops.clamp(*(ops.narrow(x, 1, at, 1) for at in range(3)))


# For each op that gives its operand's words: how it is called on rows, and the positions it takes.
_PICKS: dict[str, tuple[Callable[[Any], Any], Callable[[Sequence[float]], list[int]]]] = {
    "min_along": (lambda x: ops.min_along(x, 1), lambda row: [_first(min, row)]),
    "sort": (lambda x: ops.sort(x, 1), _ascending),
    "clamp": (_clamp, lambda row: [_clamped(row)]),
}
_POSITIONS: dict[str, Callable[[Sequence[float]], list[int]]] = {
    "argmax_along": lambda row: [_first(max, row)],
    "argmin_along": lambda row: [_first(min, row)],
    "argsort": _ascending,
}


def _unstable(real: Any, loops: Loops[int], x: Any, axis: int) -> Any:
    backwards = real(loops, loops.flip(x, axis), axis)
    return replace(backwards, elements=tuple(x.shape[axis] - 1 - at for at in backwards.elements))


@proof(
    "rows.orderings",
    clauses=[*(f"op.{op}" for op in (*_POSITIONS, *_PICKS)), "selection.ties", "selection.nan"],
    bounds=(
        "rows of three, each any of -inf, -0.0, +0.0, 1, 2, inf and two NaNs, which gives every"
        f" ordering; float32; {_BOTH}"
    ),
    strength=Strength.ENUMERATED,
    controls=[
        Control("a sort that reverses ties", Loops, "argsort", _unstable),
        TIES_TO_THE_RIGHT,
        IGNORED_NAN,
    ],
)
def every_ordering_of_three(prover: Prover) -> None:
    """The positions of the greatest, of the least and of a sorted row are those of their clauses.
    `min_along`, `sort` and `clamp` give the chosen words, and send each cotangent back there."""
    rows = list(product(_LANES, repeat=3))
    numbers = [[number_of(float32, word) for word in row] for row in rows]
    for on, kernels in IMPLEMENTATIONS.items():
        x = loaded(Words.pack(float32, (len(rows), 3), (w for row in rows for w in row)), kernels)
        for name, positions in _POSITIONS.items():
            owed = tuple(at for row in numbers for at in positions(row))
            prover.same(getattr(ops, name)(x, 1).words, owed, f"{name} on {on}")
        for name, (op, positions) in _PICKS.items():
            y, pullback = vjp(op, x)
            count = math.prod(y.shape[1:])
            labels = Words.of_numbers(float32, y.shape, [*range(1, count + 1)] * len(rows))
            words, gradients = y.words, pullback(y.leaf(labels))[0].tolist()
            for index, row in enumerate(numbers):
                picked = positions(row)
                sent = [picked.index(at) + 1 if at in picked else 0 for at in range(3)]
                got = words[index * count : (index + 1) * count], gradients[index]
                prover.same(got, (tuple(rows[index][at] for at in picked), sent), (name, on, row))
