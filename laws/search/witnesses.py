"""For each convention, the cases on which its values give different words."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial

import numpy as np

from gradlaw.fast.arrays import Array
from gradlaw.laws.generators import palettes as p
from gradlaw.laws.generators.calls import Call, call, draw_call
from gradlaw.laws.generators.designs import designed_call
from gradlaw.laws.generators.fixed_calls import bulky_calls, long_calls, parts_of, standard_calls
from gradlaw.laws.generators.palettes import Dice, Palette
from gradlaw.laws.generators.rows import one_term
from gradlaw.laws.generators.sketch import Sketch, invalid_programs, one_call
from gradlaw.laws.generators.sources import FixedSource
from gradlaw.spec.conventions import ACCEPTANCES
from gradlaw.spec.families import (
    BINARY,
    FUSED,
    MEANS,
    MOVES,
    UNARY,
    curve_of,
    having,
    with_domain,
)
from gradlaw.spec.formats import Format, float64
from gradlaw.spec.ops import Pool
from gradlaw.spec.ops.elementwise import Curve
from gradlaw.spec.parameters import Reduction
from gradlaw.spec.program import Program

_ROW = (p.EDGE_COUNT**2,)
_LONG = 67
_LN2 = 0.6931471805599453

_OVERLAPPING = {
    **{op: [call(op, (1, 2, 8, 8), size=4, stride=1)] for op in having(Pool)},
    "unfold": [call("unfold", (24,), axis=0, size=12, stride=1)],
    "fold": [call("fold", (13, 12), axis=0, size=12, stride=1, extent=24)],
    "mean": [call("mean", (7,))],
}
_MEANS_OF = {
    "mean": (call("mean", (7,)), 7),
    "mean_along": (call("mean_along", (8, 7), axis=1), 7),
    **{op: (call(op, (1, 8, 11, 11), size=11, stride=1), 121) for op in having(Pool)},
}
# Sums of one term, gradients with nothing to sum, and windows that overlap in one channel.
_ODD_CALLS = {
    "max_pool": [call("max_pool", (1, 1, 9, 9), size=2, stride=1)],
    "sum": [call("sum", ())],
    "mean": [call("mean", ())],
    "matmul": [call("matmul", (n, 1), (1, n)) for n in (2, 9)],
    "conv2d": [call("conv2d", (1, 1, 3, 3), (2, 1, 1, 1))],
    "broadcast_to": [call("broadcast_to", (), shape=())],
    "broadcast_axes": [call("broadcast_axes", (), axes=(), shape=())],
}


def _payloads(dice: Dice) -> Array:
    return np.where(dice.roll(3, byte=2) == 0, dice.pick(p.nan_words(dice.dtype)), p.integers(dice))


def _some_nans(dice: Dice) -> Array:
    return np.where(dice.roll(4, byte=2) == 0, dice.dtype.nan, p.positive(dice))


def _distinct(dice: Dice) -> Array:
    """No ties between two operands, and few within one."""
    return np.asarray(p.ordinary(dice) >> 1 << 1 | dice.operand % 2)


def _negative_or_infinite(dice: Dice) -> Array:
    return dice.pick(np.concatenate([dice.words([-1]), p.special_words(dice.dtype)[1:3]]))


def _tied(dice: Dice) -> Array:
    return dice.pick(dice.words([0, 0, 0, -1]))


def _underflowing(dice: Dice) -> Array:
    """Zeros, and numbers whose exponential is subnormal."""
    logarithm = (dice.dtype.min_exponent - 3 * dice.significands() + 2.5) * _LN2
    return dice.words(np.where(dice.roll(3, byte=7), logarithm, 0))


def _far_out(dice: Dice) -> Array:
    """A formula may scale its operand before it takes the exponential."""
    reach = np.ldexp(dice.significands(), dice.roll(8) - 4)
    return dice.words(dice.signs() * reach * dice.dtype.min_exponent)


def _small(dice: Dice) -> Array:
    """Numbers whose products are subnormal."""
    return dice.words(np.ldexp(dice.significands(), dice.dtype.min_exponent // 2 - 2))


def _twos(dice: Dice) -> Array:
    return dice.words([2] * dice.size)


class Witnesses:
    """The witnesses of one op in one format. They share few shapes, for backends that compile."""

    def __init__(self, op: str, dtype: Format, formats: Sequence[Format], breadth: int) -> None:
        """`breadth` is 2 for every shape, and 1 or 0 for fewer."""
        self.op, self.dtype, self.formats, self.breadth = op, dtype, formats, breadth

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
        """Calls whose sums have many terms, forward and backward."""
        calls = [] if self.op in UNARY else long_calls(self.op, _LONG, self.others)
        calls = [*_OVERLAPPING.get(self.op, ()), *calls]
        return [*self.standard, *calls[: (0, 2, 4)[self.breadth]]]

    @cached_property
    def varied(self) -> list[Call]:
        """A library may take one path for a single element, and others for other shapes."""
        single = long_calls(self.op, 1, self.others[:1])[: (1, 2, 5)[self.breadth]]
        if self.breadth < 2:
            return [*self.long, *single]
        source = FixedSource("varied", self.op)
        drawn = [draw_call(self.op, source, self.others) for _ in range(6)]
        return [
            *self.long,
            *single,
            *drawn,
            *_ODD_CALLS.get(self.op, ()),
            *bulky_calls(self.op, 17),
        ]

    def with_literal(self, *literals: float, sides: Sequence[int] = (0, 1)) -> list[Call]:
        pairs = [((literal, _ROW), (_ROW, literal))[side] for literal in literals for side in sides]
        return [call(self.op, *operands) for operands in pairs]

    def cast_into(self, palette: Palette, sources: Sequence[Format]) -> Iterator[Program]:
        for source in sources:
            yield from self.cases([call("cast", _ROW, dtype=self.dtype)], palette, dtype=source)

    def subnormals(self) -> Iterator[Program]:
        if self.op == "cast":
            yield from self.cast_into(_subnormal, self.others)
            yield from self.cast_into(lambda dice: _subnormal_in(self.dtype, dice), self.others)
            return
        if self.op not in MOVES:
            yield from self.cases(self.standard, _subnormal, p.counting)
            yield from self.cases(self.standard, _subnormal)
        if self.op != "pow" and any(Curve.DECAYS in curve_of(x) for x in parts_of(self.op)):
            yield from self.cases(self.standard, _underflowing)  # for a backend with no `grad`
            yield from self.cases(self.standard, _underflowing, cotangent=p.counting)
            yield from self.cases(self.standard, _far_out, times=self.op in FUSED)
        if self.op == "pow":
            yield from self.cases(self.standard, _small, _twos)
        stretched = [call(self.op, (_LONG, 2), (2,))] if self.op in BINARY and self.breadth else []
        yield from self.cases([*self.standard, *stretched], _distinct, cotangent=p.tiny)

    def overflow(self) -> Iterator[Program]:
        yield from self.cast_into(p.huge, self.others[:1])
        yield from self.cases([call(op, _ROW, _ROW) for op in ("add", "mul")], _largest)

    def mean(self) -> Iterator[Program]:
        yield from self.cases(self.long, p.integers, times=12)
        if self.dtype is not self.dtype.accumulator:
            # A wide reciprocal shows in a narrow result only where the mean is a midpoint.
            valid, count = _MEANS_OF.get(self.op, (self.standard[0], 7))
            yield from self.cases([valid], partial(_with_a_tied_mean, count), times=12)

    def convolution(self) -> Iterator[Program]:
        """Small integers are exact under some transforms, and a lone product under none."""
        sizes = [((2, 16, 8, 8, 16), 0), ((1, 64, 8, 8, 64), 0), ((1, 3, 34, 37, 16), 3)]
        sizes += [((1, 3, 34, 37, 16), 0), ((1, 3, 34, 37, 16), 5)]
        for size, level in sizes[: (1, 3, 5)[self.breadth]]:
            valid = designed_call(self.op, size, 4, level, self.dtype)
            sketch = Sketch(self.dtype, FixedSource("witness", self.op))
            # A narrow result hides a transform's error, unless a neighbour is far larger.
            x = sketch.drawn(valid.shapes[0], p.ordinary if self.dtype.bits > 16 else p.cancelling)
            words = p.draw_words(sketch.values, one_term, self.dtype, valid.shapes[1], 1, (1, 2, 3))
            y = sketch.step(valid.op, [x, sketch.given(words)])
            yield sketch.program([y])
            yield from self.cases([valid], p.integers, cotangent=p.integers)

    def zero_sum(self) -> Iterator[Program]:
        yield from self.cases(self.varied, _all_negative_zero, p.counting)
        if self.op in with_domain(Reduction):  # a compiler may drop a sum of one term
            yield from self.cases([call(self.op, (1, 3), shape=(3,))], _all_negative_zero)
        if self.op in MEANS:
            yield from self.cases(self.standard, _underflowing_mean)

    def zero_gradient(self) -> Iterator[Program]:
        yield from self.cases(self.varied, p.counting, cotangent=_all_negative_zero)
        yield from self.cases(self.varied, p.zeros, cotangent=p.zeros)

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


def _with_a_tied_mean(count: int, dice: Dice) -> Array:
    """Each run of `count` holds a word, its double in one place, and what makes up half an ULP."""
    ulp, place = 2.0 ** (1 - dice.dtype.precision), np.arange(dice.size) % count
    words = 1.5 + ulp * np.repeat(dice.roll(int(0.5 / ulp))[::count], count)[: dice.size]
    return dice.words(np.where(place == 0, count * ulp / 2, words * (1 + (place == 1))))


def _largest(dice: Dice) -> Array:
    return np.full(dice.size, dice.dtype.largest)


def _underflowing_mean(dice: Dice) -> Array:
    return np.where(np.arange(dice.size) % 5, np.uint64(0), np.uint64(dice.dtype.sign_bit + 1))


def _subnormal(dice: Dice) -> Array:
    return _subnormal_in(dice.dtype, dice)


def _subnormal_in(dtype: Format, dice: Dice) -> Array:
    return dice.words(np.ldexp(dice.significands(), dtype.min_exponent - 2))


def _accepting(error: str) -> Callable[[Witnesses], list[Program]]:
    return lambda w: w.accepted(error)


def _twice_rounded(w: Witnesses) -> float:
    return 1 + 2.0**-w.dtype.precision + 2.0**-30


_WITNESSES: dict[str, Callable[[Witnesses], Iterator[Program] | list[Program]]] = {
    # In the order of probing: a witness may rest on the conventions above it.
    "nan_payload": lambda w: w.cases(w.varied, _payloads),
    "accumulator": lambda w: [
        *w.cases(w.long, p.positive, times=4),
        *w.cases(w.standard, p.huge, times=4 if w.op in MEANS else 0),
        *w.cases(w.long, p.ordinary if w.op in FUSED else p.counting, times=2),
    ],
    "convolution": Witnesses.convolution,
    "gradient_accumulator": lambda w: w.cases(w.long, p.counting, cotangent=p.positive, times=4),
    "mean": Witnesses.mean,
    "zero_sum": Witnesses.zero_sum,
    "zero_tie": lambda w: w.cases(w.varied, p.zeros, times=4),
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
    "overflow": Witnesses.overflow,
    "subnormals": Witnesses.subnormals,
    "intermediates": Witnesses.intermediates,
    **{name: _accepting(error) for error, name in ACCEPTANCES.items()},
}
PROBING_ORDER = tuple(_WITNESSES)
