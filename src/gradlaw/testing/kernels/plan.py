"""The cases of one check, the small ones first. What comes next depends on what was refused."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import cycle
from typing import NamedTuple

from gradlaw.spec.formats import float16
from gradlaw.testing.kernels import families as f
from gradlaw.testing.kernels.memory import EXPANDED, LAYOUTS
from gradlaw.testing.kernels.operands import Extents, Operand
from gradlaw.testing.kernels.runners import COTANGENT, Runner


class Effort(NamedTuple):
    rounds: int
    lengths: Sequence[int]
    calls: int
    """The most that are pooled for one test of a gain."""
    cost: int
    """Of each stage, in the units of `cost_of`."""


EFFORTS = {
    "quick": Effort(1, (1, 17, 129), 64, 2**22),
    "standard": Effort(1, (1, 2, 8, 17, 33, 64, 65, 129, 257, 1025, 4099), 160, 2**26),
    "deep": Effort(8, [2**k + step for k in range(1, 15) for step in (-1, 0, 1)], 1024, 2**30),
}
# For the longest extent, the next, and so on. They differ, so that two axes cannot be confused.
_SMALL, _LEAST = (37, 18, 3, 2), (6, 3, 2, 2)
_TURNS = 5
_MOST_OPERANDS_IN_TURN = 6
_LONG_SUM = 257


class Draw(NamedTuple):
    extents: Extents
    family: f.Family = f.ORDINARY
    operand: str = ""
    """The one that gets the family, while the others are ordinary. With none, all get it."""
    cotangent: f.Family = f.ORDINARY
    layouts: Mapping[str, str] = {}
    long: str = ""
    """The extent that the case is about."""


class Plan(NamedTuple):
    runner: Runner
    effort: Effort
    example: Extents
    strides: Mapping[str, int]
    loops: Collection[str]
    """The extents that the reference loops over. They are dear, and so are kept short."""
    takes: Callable[[Draw], bool]
    """Tries a case, and says whether the reference and the kernel both took it."""

    @property
    def varied(self) -> Sequence[Operand]:
        return [x for x in self.runner.operands if x.varies][:_MOST_OPERANDS_IN_TURN]

    @property
    def names(self) -> list[str]:
        """The longest extent first."""
        return sorted(self.example, key=lambda name: -self.example[name])

    def rounded_up(self, name: str, extent: int) -> int:
        return -(-extent // self.strides.get(name, 1)) * self.strides.get(name, 1)

    def nearest_taken(self, start: Extents, wishes: Sequence[int]) -> Extents:
        """Where a wish is refused, the powers of two up to the extent that is known to be taken."""
        rest = iter(wishes)
        wished = {
            x: self.rounded_up(x, _TURNS if x in self.loops else next(rest, 2)) for x in self.names
        }
        if wished == start or self.takes(Draw(wished)):
            return wished
        for name, wish in wished.items():
            powers = [2**k for k in range(1, 13) if wish < 2**k < start[name]]
            tried = ({**start, name: n} for n in (wish, *powers) if n != start[name])
            start = next((x for x in tried if self.takes(Draw(x))), start)
        return start

    def small(self) -> Extents:
        return self.nearest_taken(self.example, _SMALL)

    def least(self, small: Extents) -> Extents:
        return small if self.runner.compiles else self.nearest_taken(small, _LEAST)

    def values(self, small: Extents) -> Iterator[Draw]:
        has_float16 = any(x.dtype is float16 for x in self.varied)
        has_examples = any(x.is_given for x in self.runner.operands)
        cotangents = cycle((f.ORDINARY, f.POSITIVE, f.ORDINARY, f.SPARSE, f.ORDINARY))
        for _ in range(self.effort.rounds):
            for family in (*f.TOGETHER, *(f.TINY_IN_FLOAT16 if has_float16 else f.TINY)):
                yield Draw(
                    small, family, cotangent=f.POSITIVE if family is f.POSITIVE else f.ORDINARY
                )
            for family in (*f.OF_EACH, *f.SPECIAL * (not has_examples)):
                for x in self.varied:
                    if family is not f.SIGNED or x.is_positive or x.is_negative:
                        yield Draw(small, family, x.name, next(cotangents))

    def layouts(self, small: Extents) -> Iterator[Draw]:
        if not self.runner.has_layouts:
            return
        names = [x.name for x in self.runner.operands if x.example.shape]
        yield Draw(small, cotangent=f.ONES, layouts={COTANGENT: EXPANDED})
        yield Draw(small, layouts={COTANGENT: LAYOUTS[0]})
        for layout in LAYOUTS[: 1 if self.runner.compiles else None]:
            yield Draw(small, layouts=dict.fromkeys([*names, COTANGENT], layout))
        # A kernel may refuse one operand's layout, or use one operand's strides for all.
        for name in names[:_MOST_OPERANDS_IN_TURN] if not self.runner.compiles else ():
            yield from (Draw(small, layouts={name: layout}) for layout in LAYOUTS[:3])

    def lengths(self, least: Extents, name: str) -> Iterator[list[Draw]]:
        """For each length of one extent, the shortest first."""
        lengths = self.effort.lengths
        if self.runner.compiles:
            lengths = [n for n in lengths if n in (17, 129, 4099)]
        for length in dict.fromkeys(self.rounded_up(name, n) for n in lengths):
            extents = {**least, name: length}
            draws = [Draw(extents, cotangent=f.SPARSE if length > _LONG_SUM else f.ORDINARY)]
            draws.append(Draw(extents, f.LARGE_ENDS, cotangent=f.POSITIVE, long=name))
            # A narrow accumulator shows where the terms have one sign.
            draws += [Draw(extents, f.POSITIVE, cotangent=f.POSITIVE)] * (length >= _LONG_SUM)
            # Equal terms round alike, so there its error grows as their number.
            draws += [Draw(extents, f.CONSTANT, cotangent=f.CONSTANT)] * (length > 2 * _LONG_SUM)
            yield draws

    def at_real_lengths(self, least: Extents) -> Iterator[Draw]:
        """The example's longest extent, at which a kernel may work in blocks."""
        longest = {name: self.example[name] for name in self.names[:1]}
        lean: Extents = {**least, **longest}
        lean = lean if not self.runner.compiles and self.takes(Draw(lean)) else self.example
        yield Draw(lean, f.POSITIVE, cotangent=f.POSITIVE)
        yield Draw(self.example, f.LIKE_THE_EXAMPLE)
        yield Draw(self.example)
        yield Draw(lean, f.LARGE_ENDS, long=next(iter(longest), ""))
        yield from (Draw(lean, family) for family in (f.TINY[2], f.near(12)))
        yield from (Draw(lean, family, x.name) for x in self.varied for family in f.HARD)
