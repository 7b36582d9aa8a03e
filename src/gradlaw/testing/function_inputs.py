"""The shapes and the values on which a user's kernel is tried."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np

from gradlaw.fast.arrays import Array, as_float64, to_array, to_words
from gradlaw.laws.generators import palettes as p
from gradlaw.laws.generators.sources import Source
from gradlaw.spec import limits
from gradlaw.spec.errors import BadRequest, brief
from gradlaw.spec.formats import Format
from gradlaw.spec.shapes import Shape
from gradlaw.spec.words import Words

Extents = Mapping[str, int]
Range = tuple[float, float]

_SMALL = (2, 3, 4, 5, 7, 1)
_LENGTHS = {
    "quick": (1, 17, 129),
    "standard": (1, 8, 16, 17, 31, 33, 64, 65, 128, 129, 257, 1025, 4097),
    "deep": tuple(2**k + step for k in range(1, 15) for step in (-1, 0, 1)),
}
_ROUNDS = {"quick": 1, "standard": 2, "deep": 20}


def _scaled(exponent: int, dice: p.Dice) -> Array:
    """An epsilon shows only where the values are near its root."""
    return dice.words(np.ldexp(dice.signs() * dice.significands(), exponent - dice.roll(3)))


def _one_large(dice: p.Dice) -> Array:
    """In a long sum, a last or a first term that is left out shows only if it is large."""
    values = dice.signs() * (dice.significands() - 1) / 8
    values[-1:] = values[: dice.whole % 2] = 12
    return dice.words(values)


def _sparse(dice: p.Dice) -> Array:
    """Zeros, but for the last element and one other. A sum of so few terms has a sharp bound."""
    is_kept = np.isin(np.arange(dice.size), (dice.size - 1, dice.whole % max(dice.size, 1)))
    return np.where(is_kept, p.ordinary(dice), dice.words([0]))


def _ones(dice: p.Dice) -> Array:
    return dice.words(np.ones(dice.size))


def _masked(dice: p.Dice) -> Array:
    return np.where(dice.roll(4, byte=7) == 0, dice.words([-np.inf]), p.ordinary(dice))


_PALETTES: tuple[p.Palette, ...] = (
    *(p.ordinary, p.positive, p.integers, p.negative, p.ties, p.zeros),
    *(partial(_scaled, exponent) for exponent in (-3, -7, -10, 3, 5)),
    *(_one_large, p.offset, p.spread, p.one_nan, p.one_infinity, _masked),
)
_AT_ANY_LENGTH: tuple[p.Palette, ...] = (p.ordinary, p.spread, p.one_nan, p.negative, p.integers)
_COTANGENTS: tuple[p.Palette, ...] = (p.ordinary, _sparse, p.positive)


class Draw(NamedTuple):
    extents: Extents
    palette: p.Palette
    operand: int
    """The one that gets the palette. The others are ordinary."""
    strided: bool = False
    cotangent: p.Palette = p.ordinary


@dataclass(frozen=True)
class Operands:
    """What the user has said of a kernel's operands."""

    shapes: Sequence[Sequence[int | str]]
    ranges: Sequence[Range | None]

    @staticmethod
    def read(shapes: Any, within: Any, count: int) -> "Operands":
        if shapes is None:
            shapes = [("rows", "columns")] * count
        if isinstance(shapes, Sequence) and all(isinstance(x, int | str) for x in shapes):
            shapes = [shapes] * count
        if not isinstance(shapes, Sequence) or not all(map(_is_shape, shapes)):
            raise BadRequest(
                f'shapes must hold a shape for each operand, such as [("n", 64), (64,)],'
                f" not {brief(shapes)}"
            )
        ranges = [within] * len(shapes) if within is None or _is_range(within) else within
        is_list = isinstance(ranges, Sequence) and len(ranges) == len(shapes)
        if not is_list or not all(x is None or _is_range(x) for x in ranges):
            raise BadRequest(
                "within must be (low, high), with low below high and both finite, or hold that or"
                f" None for each operand, not {brief(within)}"
            )
        return Operands(shapes, ranges)

    @property
    def names(self) -> list[str]:
        """The extents that are left to us."""
        return list(dict.fromkeys(x for shape in self.shapes for x in shape if isinstance(x, str)))

    def shapes_at(self, extents: Extents) -> list[Shape]:
        return [tuple(extents[x] if isinstance(x, str) else x for x in s) for s in self.shapes]

    def draws(self, budget: str, source: Source, *, few_shapes: bool) -> Iterator[Draw]:
        """The small shapes first. `few_shapes` is for a library that compiles each new one."""
        count, usual = len(self.shapes), dict(zip(self.names, cycle((3, 5, 4, 2))))
        for turn in range(_ROUNDS[budget] * count):
            for index, palette in enumerate(_PALETTES):
                drawn = {name: source.choice(_SMALL) for name in self.names}
                cotangent = _COTANGENTS[(index + turn) % len(_COTANGENTS)]
                extents = usual if few_shapes or turn == 0 else drawn
                yield Draw(extents, palette, turn % count, cotangent=cotangent)
        yield from (
            Draw(usual, p.ordinary, 0, True, cotangent) for cotangent in (p.ordinary, _ones)
        )
        others = cycle(_AT_ANY_LENGTH)
        for length in _LENGTHS["quick" if few_shapes and budget == "standard" else budget]:
            for name in self.names:
                long = dict.fromkeys(self.names, 3) | {name: length}
                yield Draw(long, p.ordinary, 0, cotangent=_sparse)
                yield Draw(long, _one_large, 0, cotangent=p.positive)
                yield Draw(long, next(others), 0)
        if len(self.names) > 1:
            yield Draw(dict.fromkeys(self.names, 33 if len(self.names) < 4 else 9), p.ordinary, 0)

    def drawn(self, draw: Draw, dtype: Format, source: Source) -> list[Words]:
        operands = []
        for index, shape in enumerate(self.shapes_at(draw.extents)):
            limits.check_shape(shape)
            palette = draw.palette if index == draw.operand else p.ordinary
            words, span = p.draw_words(source, palette, dtype, shape, 0), self.ranges[index]
            operands.append(words if span is None else _brought_within(words, span, source))
        return operands

    def cropped(self, operands: Sequence[Words], name: str, kept: slice) -> list[Words]:
        return [
            to_words(np.asarray(to_array(x)[tuple(kept if n == name else slice(None) for n in s)]))
            for x, s in zip(operands, self.shapes, strict=True)
        ]

    def holds(self, operands: Sequence[Words]) -> bool:
        pairs = zip(operands, self.ranges, strict=True)
        return all(span is None or _is_within(x, span).all() for x, span in pairs)


def _is_shape(shape: object) -> bool:
    if not isinstance(shape, list | tuple):
        return False
    return all(isinstance(x, str) or (type(x) is int and x > 0) for x in shape)


def _is_range(span: Any) -> bool:
    is_pair = isinstance(span, list | tuple) and len(span) == 2
    return (
        is_pair and all(isinstance(x, int | float) for x in span) and 0 < span[1] - span[0] < np.inf
    )


def _is_within(words: Words, span: Range) -> Array:
    values = as_float64(to_array(words))
    return np.asarray((values >= span[0]) & (values <= span[1]))


def _brought_within(words: Words, span: Range, source: Source) -> Words:
    """An element outside the range is drawn again, from all of the range."""
    low, high = span
    for _ in range(8):  # a draw next to an end may round to outside it
        if (inside := _is_within(words, span)).all():
            return words
        others = p.draw_words(
            source,
            lambda dice: dice.words(low + (dice.significands() - 1) * (high - low)),
            words.dtype,
            words.shape,
            0,
        )
        words = to_words(np.where(inside, to_array(words), to_array(others)))
    if not _is_within(words, span).all():
        raise BadRequest(f"{words.dtype} has too few numbers from {low} to {high}")
    return words
