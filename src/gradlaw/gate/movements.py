"""Which words of a place have moved, which way, and the plainest example of it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from gradlaw.backends.base import Backend, reply_of, result_of
from gradlaw.fast.arrays import NUMPY_TYPES, Array, as_float64
from gradlaw.gate.answers import Answer
from gradlaw.gate.exact_values import at_positions, exact_values, is_elementwise
from gradlaw.gate.records import Locked
from gradlaw.laws.bounds.enclosure import scale
from gradlaw.laws.judge.distances import Change, changes, is_same, words_apart
from gradlaw.spec.formats import Format
from gradlaw.spec.program import Program
from gradlaw.spec.words import Words


class Kind(StrEnum):
    """How a word changed. The most telling comes first."""

    SPECIAL = "a NaN or an infinity"
    LOST_SIGN = "-0.0 became 0.0"
    GAINED_SIGN = "0.0 became -0.0"
    NUMBER = "a number"
    PAYLOAD = "a NaN's payload"
    WHOLE = "an integer or a bool"


@dataclass(frozen=True)
class Example:
    program: Program
    output: str
    position: int
    before: int
    after: int
    specs: int
    exact: tuple[float, float] | None
    """As the sum of two float64s."""
    heading: int
    """1 toward the exact value, -1 away from it, and 0 if it is neither or not known."""

    @property
    def dtype(self) -> Format:
        return self.program.signatures[self.output].dtype


@dataclass
class Movement:
    """The changes among the words that the lock keeps."""

    kinds: Counter[Kind] = field(default_factory=Counter)
    ulps: int = 0
    """The longest step of a number."""
    toward: int = 0
    away: int = 0
    examples: dict[Kind, Example] = field(default_factory=dict)

    @property
    def example(self) -> Example | None:
        return next((self.examples[kind] for kind in Kind if kind in self.examples), None)


class _Moved(NamedTuple):
    """Elements of one output."""

    positions: Array
    before: Array
    after: Array
    owed: Array


def _values(dtype: Format, flat: Array) -> Array:
    return as_float64(flat.astype(f"u{dtype.bits // 8}").view(NUMPY_TYPES[dtype]))


def _kinds(before: Array, after: Array, dtype: Format) -> dict[Kind, Array]:
    seen = changes(before, after, dtype)
    kinds = {
        Kind[x.name]: seen.pop(x) for x in (Change.LOST_SIGN, Change.GAINED_SIGN, Change.PAYLOAD)
    }
    kinds[Kind.SPECIAL] = np.any(list(seen.values()), 0)
    return kinds | {Kind.NUMBER: ~np.any(list(kinds.values()), 0)}


@np.errstate(all="ignore")
def movement_of(changed: Sequence[tuple[Locked, Answer]], backend: Backend) -> Movement:
    """`changed` has the smallest case first."""
    movement = Movement()
    for locked, case in changed:
        before, after, owed = locked.words, case.words, case.specs.words
        if before is None or after is None or owed is None or locked.known is None:
            continue
        moved = locked.known[before[locked.known] != after[locked.known]]
        for name, span in case.spans.items():
            if len(at := moved[(moved >= span.start) & (moved < span.stop)]):
                add = _add if case.program.signatures[name].dtype.is_float else _add_whole
                words = _Moved(at - span.start, before[at], after[at], owed[at])
                add(movement, case.program, name, words)
    movement.examples = {k: _cropped(x, backend) for k, x in movement.examples.items()}
    return movement


def _cropped(example: Example, backend: Backend) -> Example:
    """To its one element, if that alone still gets the new word."""
    if not is_elementwise(example.program):
        return example
    alone = at_positions(example.program, np.array([example.position]))
    words = result_of(reply_of(backend, alone), alone, example.output)
    if words and is_same(Words.pack(words.dtype, (1,), [example.after]), words):
        return replace(example, program=alone, position=0)
    return example


def _add_whole(movement: Movement, program: Program, name: str, moved: _Moved) -> None:
    """Of a kind, the spec's word is the exact value, and any other is just wrong."""
    positions, before, after, owed = moved
    headings = (after == owed).astype(int) - (before == owed)
    movement.toward += int((headings > 0).sum())
    movement.away += int((headings < 0).sum())
    movement.kinds[Kind.WHOLE] += len(positions)
    position, was, now, specs, heading = (int(x[0]) for x in (*moved, headings))
    example = Example(program, name, position, was, now, specs, None, heading)
    movement.examples.setdefault(Kind.WHOLE, example)


def _add(movement: Movement, program: Program, name: str, moved: _Moved) -> None:
    dtype, (positions, before, after, owed) = program.signatures[name].dtype, moved
    old, new = _values(dtype, before), _values(dtype, after)
    kinds, exact = _kinds(before, after, dtype), exact_values(program, name, positions)
    is_zero = kinds[Kind.LOST_SIGN] | kinds[Kind.GAINED_SIGN]
    is_number = (np.abs(exact.high) <= scale(dtype).largest) & ~is_zero
    # These have no distance, so there the spec's word is what is exact.
    is_owed = (
        is_zero
        | kinds[Kind.PAYLOAD]
        | (np.isinf(exact.high) & (exact.high == _values(dtype, owed)))
    )
    by_word = ((after == owed).astype(int) - (before == owed)) * is_owed
    far = (np.nan_to_num(exact.distance(x), nan=np.inf, posinf=np.inf) for x in (old, new))
    headings = np.where(is_number, np.nan_to_num(np.sign(np.subtract(*far))), by_word)
    movement.toward += int((headings > 0).sum())
    movement.away += int((headings < 0).sum())
    steps = words_apart(before, after, dtype)
    movement.ulps = max(movement.ulps, int(steps[kinds[Kind.NUMBER]].max(initial=0)))
    for kind, where in kinds.items():
        if not where.any():
            continue
        movement.kinds[kind] += int(where.sum())
        told = where & (headings != 0)
        at = int((told if told.any() else where).argmax())
        value = (float(exact.high[at]), float(exact.low[at])) if is_number[at] else None
        was, now, specs = (int(side[at]) for side in (before, after, owed))
        example = Example(
            program, name, int(positions[at]), was, now, specs, value, int(headings[at])
        )
        movement.examples.setdefault(kind, example)
