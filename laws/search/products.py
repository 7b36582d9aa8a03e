"""Experiments on a backend's products: whether they use TF32, and what adds them.

Among x, -x and a far smaller term, any tree of additions has one arrangement in which the large
two meet first, and the small one is left. A matrix unit aligns all three to x, wherever they are.
"""

from collections.abc import Iterator, Sequence
from itertools import permutations
from typing import NamedTuple

import numpy as np

from gradlaw.backends.base import Backend, reply_of, result_of
from gradlaw.fast.arrays import Array, as_float64, rounded, to_array, to_words
from gradlaw.laws.generators import palettes, rows
from gradlaw.laws.generators.calls import Call, call
from gradlaw.laws.generators.designs import designed_call, row_axes
from gradlaw.laws.generators.sketch import Sketch
from gradlaw.laws.generators.sources import FixedSource
from gradlaw.laws.judge.replies import judge
from gradlaw.laws.search.examiner import Examiner
from gradlaw.spec.conventions import CONVENTIONS
from gradlaw.spec.formats import Format, float32
from gradlaw.spec.ops import OPS, ConvTranspose2d, Matmul
from gradlaw.spec.profile import SPEC, Scope
from gradlaw.spec.program import Program, Step
from gradlaw.spec.traits import Convolves
from gradlaw.spec.units import KEPT_BITS, LENGTHS, Unit
from gradlaw.spec.verdicts import Verdict
from gradlaw.spec.words import Words

# A library may keep a smaller product from its unit.
LEAST_SIDE = 32
_PRODUCT_SIZES = ((2, 2, 2), (1, 1, 1), (1, 70, 9), (17, 33, 9), (64, 64, 64), (260, 257, 259))
_IMAGE_SIZES = ((1, 1, 3, 3, 2), (2, 3, 13, 15, 5), (2, 64, 16, 16, 64))


class Trio(NamedTuple):
    """A dot product of zeros, but for x, -x, and a term that is `gap` bits below them."""

    places: Sequence[int]
    """The small term's comes last. With no other, it stands alone."""
    gap: int


def _top(dtype: Format) -> int:
    """The exponent of x. The format holds its root, and each small term."""
    return min(2 * dtype.max_exponent, 22)


def widest_gap(dtype: Format) -> int:
    return min(KEPT_BITS.stop, _top(dtype) - dtype.quantum_exponent + 1)


def arrangements(gap: int) -> list[Trio]:
    return [Trio(places, gap) for places in permutations(range(3)) if places[0] < places[1]]


def on_the_diagonal(
    op: str, dtype: Format, trios: Sequence[Trio], side: int = LEAST_SIDE
) -> Program:
    """Each extent is a multiple of `side`."""
    extents = len(trios), 1 + max(max(x.places) for x in trios)
    a, b = np.zeros((2, *(-(-extent // side) * side for extent in extents)))
    half = _top(dtype) // 2
    for row, ((*large, small), gap) in enumerate(trios):
        a[row, large], b[row, large] = [2.0**half, -(2.0**half)][: len(large)], 2.0**half
        a[row, small], b[row, small] = 1.75 * 2.0 ** (half - gap // 2), 2.0 ** (half + -gap // 2)
    declared = OPS[op]
    b = b.T if issubclass(declared, Matmul | ConvTranspose2d) else b
    ones = (1,) * (len(declared.operands[1].axes) - 2)
    inputs = {
        name: to_words(rounded(x, dtype).reshape(x.shape + ones))
        for name, x in (("a", a), ("b", b))
    }
    return Program(inputs, (Step.of("y", call(op).op, ("a", "b")),), ("y",))


def survivors(result: Words, count: int) -> Array:
    """For each of the first trios, whether anything is left."""
    square = as_float64(to_array(result)).reshape(result.shape[:2])
    return np.asarray(square.diagonal()[:count] != 0)


def matrix_unit(backend: Backend, op: str, dtype: Format) -> Unit | None:
    """In whichever order it takes its blocks."""

    def left_of(trios: Sequence[Trio]) -> Array | None:
        program = on_the_diagonal(op, dtype, trios)
        result = result_of(reply_of(backend, program), program, "y")
        return None if result is None else survivors(result, len(trios))

    widest = widest_gap(dtype)
    first = left_of([Trio([0], widest), *arrangements(widest)])
    if first is None or first.tolist() != [True, False, False, False]:
        return None
    gaps = range(KEPT_BITS.start, widest)
    # Two places share a block if the small term is lost, whichever of them it has.
    apart = [Trio(x, widest) for at in LENGTHS for x in ((0, 1, at), (at, at + 1, 0))]
    if (left := left_of([*apart, *(x for gap in gaps for x in arrangements(gap))])) is None:
        return None
    is_apart, is_kept = left[: len(apart)].reshape(-1, 2).any(1), left[len(apart) :].reshape(-1, 3)
    count = int(is_kept.all(1).sum())
    if not (count and is_apart.any()) or is_kept[count:].any():
        return None
    return Unit(LENGTHS[is_apart.argmax()], gaps[count - 1])


def _at_each_size(op: str) -> Iterator[Call]:
    if issubclass(OPS[op], Convolves):
        return (designed_call(op, x, 4, level, float32) for x in _IMAGE_SIZES for level in (0, 1))
    return (designed_call(op, size, 2, 0, float32) for size in _PRODUCT_SIZES)


def tf32_at_every_size(backend: Backend, op: str) -> str | None:
    """The value of the convention. Each result is a lone product, which float32 rounds once."""
    ways, examiner = CONVENTIONS["tf32"].values[1:], Examiner(backend, SPEC, draws_its_cases=True)
    was_seen = False
    for valid in _at_each_size(op):
        sketch = Sketch(float32, FixedSource("tf32", op))
        x = sketch.drawn(valid.shapes[0], palettes.ordinary)
        axes = row_axes(valid, 1)
        lone = palettes.draw_words(sketch.values, rows.one_term, float32, valid.shapes[1], 1, axes)
        hearing = examiner.hear(sketch.program([sketch.step(valid.op, [x, sketch.given(lone)])]))
        if hearing.judgement.verdict is Verdict.UNSUPPORTED:
            continue
        if not (hearing.judgement.verdict.fails and hearing.reply and hearing.expected):
            return None
        profiles = {way: SPEC.changed({Scope("tf32", op, float32): way}) for way in ways}
        heard, was_seen = (hearing.program, hearing.reply, hearing.expected), True
        if not (ways := tuple(x for x in ways if judge(*heard, profiles[x]).verdict.passes)):
            return None
    return ways[0] if was_seen else None
