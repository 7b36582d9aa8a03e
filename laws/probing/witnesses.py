"""For each convention, the cases on which its values give different words."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np

from gradlaw.fast.arrays import Array
from gradlaw.laws.generators import palettes as p
from gradlaw.laws.generators.calls import Call, call
from gradlaw.laws.generators.fixed_calls import long_calls, standard_calls
from gradlaw.laws.generators.palettes import Dice, Palette
from gradlaw.laws.generators.sketch import Sketch, invalid_programs, one_call
from gradlaw.laws.generators.sources import FixedSource
from gradlaw.spec.conventions import ACCEPTANCES
from gradlaw.spec.families import BINARY, FUSED, MOVES, SOFTMAXES, UNARY
from gradlaw.spec.formats import Format, float64
from gradlaw.spec.program import Program

_ROW = (p.EDGE_COUNT**2,)
_LONG = 67
_LN2 = 0.6931471805599453


def _payloads(dice: Dice) -> Array:
    return np.where(dice.roll(3, byte=2) == 0, dice.pick(p.nan_words(dice.dtype)), p.integers(dice))


def _some_nans(dice: Dice) -> Array:
    return np.where(dice.roll(4, byte=2) == 0, dice.dtype.nan, p.positive(dice))


def _distinct(dice: Dice) -> Array:
    """No ties between two operands, and few within one."""
    return p.ordinary(dice) & ~np.array(1, f"u{dice.dtype.bits // 8}") | dice.operand % 2


def _negative_or_infinite(dice: Dice) -> Array:
    return dice.pick(np.concatenate([dice.words([-1]), p.special_words(dice.dtype)[1:3]]))


def _tied(dice: Dice) -> Array:
    return dice.pick(dice.words([0, 0, 0, -1]))


def _underflowing(dice: Dice) -> Array:
    """Zeros, and numbers whose exponential is subnormal."""
    logarithm = (dice.dtype.min_exponent - 3 * dice.significands() + 2.5) * _LN2
    return dice.words(np.where(dice.roll(3, byte=7), logarithm, 0))


def _small(dice: Dice) -> Array:
    """Numbers whose products are subnormal."""
    return dice.words(np.ldexp(dice.significands(), dice.dtype.min_exponent // 2 - 2))


def _twos(dice: Dice) -> Array:
    return dice.words([2] * dice.size)


class Witnesses:
    """The witnesses of one op in one format. They share few shapes, for backends that compile."""

    def __init__(self, op: str, dtype: Format, formats: Sequence[Format], *, brief: bool) -> None:
        self.op, self.dtype, self.formats, self.brief = op, dtype, formats, brief

    def cases(
        self,
        calls: Sequence[Call],
        *operands: Palette,
        cotangent: Palette | None = None,
        times: int = 1,
        dtype: Format | None = None,
    ) -> list[Program]:
        source = FixedSource("witness", self.op)
        return [
            one_call(each, dtype or self.dtype, source, operands, cotangent)
            for each in calls
            for _ in range(times)
        ]

    @cached_property
    def standard(self) -> list[Call]:
        return standard_calls(self.op, self.others[:2])

    @cached_property
    def others(self) -> list[Format]:
        return [dtype for dtype in self.formats if dtype is not self.dtype] or [self.dtype]

    @cached_property
    def long(self) -> list[Call]:
        calls = [] if self.op in UNARY else long_calls(self.op, _LONG, self.others)
        return [*self.standard, *calls[: 0 if self.brief else 3]]

    @cached_property
    def varied(self) -> list[Call]:
        """A library may take another path for one element, and another for many."""
        return [*self.long, *long_calls(self.op, 1, self.others[:1])[: 1 if self.brief else 3]]

    def with_literal(self, *literals: float, sides: Sequence[int] = (0, 1)) -> list[Call]:
        pairs = [((literal, _ROW), (_ROW, literal))[side] for literal in literals for side in sides]
        return [call(self.op, *operands) for operands in pairs]

    def cast_into(self, palette: Palette, sources: Sequence[Format]) -> Iterator[Program]:
        for source in sources:
            yield from self.cases([call("cast", _ROW, dtype=self.dtype)], palette, dtype=source)

    def subnormals(self) -> Iterator[Program]:
        if self.op == "cast":
            yield from self.cast_into(p.tiny, self.others)
            yield from self.cast_into(lambda dice: _subnormal_in(self.dtype, dice), self.others)
            return
        if self.op not in MOVES:
            yield from self.cases(self.standard, p.tiny, p.counting)
            yield from self.cases(self.standard, p.tiny)
        if self.op in ("exp", "sigmoid", *SOFTMAXES):
            yield from self.cases(self.standard, _underflowing)
        if self.op == "pow":
            yield from self.cases(self.standard, _small, _twos)
        stretched = (
            [call(self.op, (_LONG, 2), (2,))] if self.op in BINARY and not self.brief else []
        )
        yield from self.cases([*self.standard, *stretched], _distinct, cotangent=p.tiny)

    def zero_gradient(self) -> Iterator[Program]:
        for operands in (p.integers, p.negative_zeros, p.zeros):
            for cotangent in (_all_negative_zero, p.zeros):
                yield from self.cases(self.varied, operands, cotangent=cotangent)

    def intermediates(self) -> Iterator[Program]:
        for first, second in (("mul", "add"), ("mul", "sub"), ("add", "mul"), ("add", "sub")):
            for final_only in (False, True):
                sketch = Sketch(self.dtype, FixedSource("witness", first))
                a, b, c = (sketch.drawn(_ROW, p.ordinary) for _ in range(3))
                y = sketch.step(call(second).op, [sketch.step(call(first).op, [a, b]), c])
                yield sketch.program([y] if final_only else None)

    def accepted(self, error: str) -> list[Program]:
        programs = invalid_programs(self.op, self.dtype, self.others)
        return [program for program in programs if type(program.refusal()).__name__ == error]

    def of(self, convention: str) -> list[Program]:
        return list(_WITNESSES[convention](self))


def _all_negative_zero(dice: Dice) -> Array:
    return dice.words([-0.0] * dice.size)


def _subnormal_in(dtype: Format, dice: Dice) -> Array:
    return dice.words(np.ldexp(dice.significands(), dtype.min_exponent - 2))


def _accepting(error: str) -> Callable[[Witnesses], list[Program]]:
    return lambda w: w.accepted(error)


def _twice_rounded(w: Witnesses) -> float:
    return 1 + 2.0**-w.dtype.precision + 2.0**-30


_WITNESSES: dict[str, Callable[[Witnesses], Iterator[Program] | list[Program]]] = {
    # In the order of probing: a witness may rest on the conventions above it.
    "nan_payload": lambda w: w.cases(w.varied, _payloads, times=2),
    "accumulator": lambda w: [
        *w.cases(w.long, p.positive, times=4),
        *w.cases(w.long, p.ordinary if w.op in FUSED else p.counting, times=2),
    ],
    "convolution": lambda w: w.cases([call(w.op, (2, 16, 8, 8), (16, 16, 3, 3))], p.integers),
    "gradient_accumulator": lambda w: w.cases(w.long, p.counting, cotangent=p.positive, times=4),
    "mean": lambda w: w.cases(w.long, p.integers, times=8),
    "zero_sum": lambda w: w.cases(w.varied, _all_negative_zero, p.counting),
    "zero_tie": lambda w: w.cases(w.varied, p.zeros, times=6),
    "tie_gradient": lambda w: w.cases(w.standard, _tied, cotangent=p.counting),
    "abs_slope": lambda w: w.cases(w.standard, p.zeros, cotangent=p.counting),
    "selection": lambda w: w.cases(
        w.standard, p.zeros if w.op == "abs" else _distinct, cotangent=_negative_or_infinite
    ),
    "nan_gradient": lambda w: w.cases(w.long, _some_nans, cotangent=p.counting, times=2),
    "zero_gradient": Witnesses.zero_gradient,
    "zero_literal": lambda w: w.cases(w.with_literal(0.0, -0.0), p.zeros),
    "division": lambda w: w.cases(w.standard, p.ordinary),
    "stretched_divisor": lambda w: w.cases([call(w.op, _ROW, ())], p.ordinary, times=3),
    "literal_divisor": lambda w: w.cases(w.with_literal(3.0, 7.0, sides=[1]), p.ordinary),
    "literal_dividend": lambda w: w.cases(w.with_literal(3.0, 7.0, sides=[0]), p.ordinary),
    "literal": lambda w: w.cases(w.with_literal(0.1, 12.3), p.positive),
    "literal_rounding": lambda w: w.cases(w.with_literal(_twice_rounded(w)), p.positive),
    "half_power": lambda w: w.cases(w.with_literal(0.5, -0.5, sides=[1]), p.edges),
    "cast_rounding": lambda w: w.cast_into(p.midpoints, [f for f in w.others if f is float64]),
    "cast_overflow": lambda w: w.cast_into(p.huge, w.others[:1]),
    "subnormals": Witnesses.subnormals,
    "intermediates": Witnesses.intermediates,
    **{name: _accepting(error) for error, name in ACCEPTANCES.items()},
}
PROBING_ORDER = tuple(_WITNESSES)
