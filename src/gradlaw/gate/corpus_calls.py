"""The calls of the corpus, and the values that each gets. Like `corpus`, these never change."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from gradlaw.fast.arrays import Array
from gradlaw.laws.generators import palettes as p
from gradlaw.laws.generators.calls import Call, call, draw_call
from gradlaw.laws.generators.fixed_calls import bulky_calls, long_calls, standard_calls
from gradlaw.laws.generators.palettes import Palette
from gradlaw.laws.generators.sources import FixedSource
from gradlaw.spec.families import (
    BINARY,
    FUNCTIONS,
    FUSED,
    MAXIMA,
    MEANS,
    MOVES,
    PRODUCTS,
    SUMS,
    UNARY,
)
from gradlaw.spec.formats import Format, float32, format_named

CAST_TARGETS = [format_named(name) for name in ("f64", "f32", "bf16", "f16", "f8e5m2", "f8e4m3fn")]
_SURVEYED = 2**14
_PAIRS = (p.EDGE_COUNT**2,)
# Sums of one term, and gradients with nothing to sum.
_RANK_ZERO = {
    "sum": call("sum", ()),
    **{op: call(op, (), shape=()) for op in ("sum_to_size", "reduce_to", "broadcast_to")},
}


def small_call(op: str) -> Call:
    standard = standard_calls(op, [float32])[0]
    if op in (*BINARY, *UNARY):
        return Call(standard.op, ((5, 7),) * len(standard.operands))
    return standard


def second_order_call(op: str) -> tuple[Call, Palette]:
    return small_call(op), p.positive if op in FUNCTIONS else p.ordinary


def first_order_calls(
    op: str, dtype: Format, *, forward: bool, few_shapes: bool
) -> Iterator[tuple[Call, Palette]]:
    values = [p.ordinary, p.edges, p.negative_zeros]
    if op == "cast":
        values = [p.edges, p.midpoints, p.any_word] if forward else [p.ordinary]
    elif op in MAXIMA:
        values += [p.ties, p.zeros, p.specials, _minus_infinity]
    elif op in FUSED:
        values += [p.offset, p.spread, p.runs]
    elif op not in MOVES:
        values += [p.tiny, p.huge, p.positive if op in FUNCTIONS else p.cancelling]
        values += [] if op in (*BINARY, *UNARY) else [p.one_infinity, _zeros_and_infinities]
    for standard in standard_calls(op, CAST_TARGETS):
        yield from ((standard, palette) for palette in values)
    if op in FUNCTIONS and forward:
        survey = call(op, *[(_SURVEYED,)] * (1 + (op == "pow")))
        yield from ((survey, palette) for palette in (_across_the_range, p.any_word))
    if op in BINARY:
        special = 0.5 if op == "pow" else 0.0
        literals = [call(op, _PAIRS, 0.1), call(op, 3.0, _PAIRS), call(op, _PAIRS, special)]
        yield from ((each, _edges_then_ordinary) for each in literals)
    if op in _RANK_ZERO:
        yield _RANK_ZERO[op], p.negative_zeros
    if not few_shapes and dtype.bits > 8:
        source = FixedSource("corpus calls", op)
        for palette in (p.integers, p.ordinary, p.specials) * (4 if dtype is float32 else 1):
            yield draw_call(op, source, CAST_TARGETS), palette
    if op in BINARY and dtype.bits > 8:
        yield call(op, (2, 1, 3), (4, 1)), p.positive
    yield from _by_size(op, dtype, forward, few_shapes)


@lru_cache(maxsize=16)
def _long_calls(op: str, length: int, cast_target: Format) -> list[Call]:
    """Kept, because a long list of indices is slow to check."""
    return long_calls(op, length, [cast_target])


def _by_size(
    op: str, dtype: Format, forward: bool, few_shapes: bool
) -> Iterator[tuple[Call, Palette]]:
    """Libraries switch kernels, and split sums among threads, by size."""
    usual = p.positive if op in FUNCTIONS else p.ordinary

    def calls(length: int) -> list[Call]:
        return _long_calls(op, length, float32 if dtype is not float32 else CAST_TARGETS[2])

    if few_shapes:
        long = calls(4097)[:1] if dtype is float32 else []
        yield from ((each, palette) for each in long for palette in (usual, p.integers, p.one_nan))
        return
    yield calls(1)[0], p.negative_zeros
    yield calls(4)[0], usual
    if dtype.bits == 8:
        return
    yield from ((each, usual) for each in (*calls(4097), *bulky_calls(op, 33)))
    if op in (*SUMS, *MEANS, *PRODUCTS):
        # A sum gives few words, which another order can hit by chance. These terms make it rare.
        lengths = (7, 67, 515, 4097, 65537) if dtype is float32 else (7, 67, 4097)
        for length in lengths if forward else ():
            yield from ((calls(length)[0], palette) for palette in (p.cancelling, _undoing))
    if op not in MOVES:
        # A bound says little of a long sum, but one of small integers is exact in every order.
        yield from ((calls(4097)[0], palette) for palette in (p.integers, p.one_nan))
    if op in FUSED:
        yield calls(67)[0], usual
    if dtype is float32:
        yield calls(4096)[0], usual
        yield from ((each, usual) for each in calls(65537)[:2] + bulky_calls(op, 129))


def _across_the_range(dice: p.Dice) -> Array:
    """From 2^-8 to 2^8, where the functions bend, overflow and saturate."""
    return dice.words(dice.signs() * dice.significands() * 2.0**-8 * (1 << dice.roll(16)))


def _undoing(dice: p.Dice) -> Array:
    """The second half undoes the first, so that the sum is made of rounding errors alone."""
    words, half = p.ordinary(dice), dice.size // 2
    sign = dice.dtype.sign_bit if dice.operand == 0 else 0
    words[half : 2 * half] = words[:half] ^ sign
    return words


def _minus_infinity(dice: p.Dice) -> Array:
    return dice.words([-np.inf] * dice.size)


def _zeros_and_infinities(dice: p.Dice) -> Array:
    """Whichever operand is not the zeros holds one infinity."""
    return p.one_infinity(dice) if dice.operand else p.zeros(dice)


def _edges_then_ordinary(dice: p.Dice) -> Array:
    words = p.ordinary(dice)
    words[: p.EDGE_COUNT] = p.edge_words(dice.dtype)
    return words
