"""For each convention, the cases on which its values give different words."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from math import inf, prod

from gradlaw.backends.base import Greeting
from gradlaw.laws.generators import palettes as p
from gradlaw.laws.generators.calls import Call, call, draw_call
from gradlaw.laws.generators.designs import designed_call
from gradlaw.laws.generators.fixed_calls import bulky_calls, long_calls, parts_of, standard_calls
from gradlaw.laws.generators.operands import variant
from gradlaw.laws.generators.palettes import Palette
from gradlaw.laws.generators.rows import one_term
from gradlaw.laws.generators.sketch import Sketch, invalid_programs, one_call
from gradlaw.laws.generators.sources import FixedSource
from gradlaw.laws.search import witness_values as v
from gradlaw.spec import ops
from gradlaw.spec.conventions import ACCEPTANCES
from gradlaw.spec.declaration import Op
from gradlaw.spec.families import (
    BINARY,
    DECISIONS,
    FUSED,
    MEANS,
    MOVES,
    UNARY,
    curve_of,
    having,
    with_domain,
)
from gradlaw.spec.formats import INTEGERS, Format, boolean, float8_e4m3fn, float64, int32
from gradlaw.spec.ops import AvgPool, Pool
from gradlaw.spec.ops.elementwise import Curve
from gradlaw.spec.parameters import Reduction
from gradlaw.spec.program import Program
from gradlaw.spec.shapes import Shape
from gradlaw.spec.words import Words

_ROW = (p.EDGE_COUNT**2,)
_LONG, _TURNS = 67, 8

_OVERLAPPING = {
    **{op: [call(op, (1, 2, 8, 8), size=4, stride=1)] for op in having(Pool)},
    "unfold": [call("unfold", (24,), axis=0, size=12, stride=1)],
    "fold": [call("fold", (13, 12), axis=0, size=12, stride=1, extent=24)],
    "mean": [call("mean", (7,))],
}
_ONE_LARGE_WINDOW = call(AvgPool.name, (1, 1, _LONG, _LONG), size=_LONG, stride=1)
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
    "linear": [
        call("linear", (n, terms), (n, terms), *bias)
        for n, terms in ((1, 1), (9, 1), (2, 0))
        for bias in ((), [(n,)])
    ],
    "conv2d": [call("conv2d", (1, 1, 3, 3), (2, 1, 1, 1))],
    "conv1d": [call("conv1d", (1, 1, 3), (2, 1, 1), *bias) for bias in ((), [(2,)])],
    "broadcast_to": [call("broadcast_to", (), shape=())],
    "broadcast_axes": [call("broadcast_axes", (), axes=(), shape=())],
}
_FUSED_IF_CONTIGUOUS = {
    "linear": call("linear", (4, 3, 5), (7, 5), (7,)),
    "running_statistics": call(
        "running_statistics", (3, _LONG, 4), (_LONG,), (_LONG,), momentum=0.9
    ),
}


class Witnesses:
    """The witnesses of one op in one format. They share few shapes, for backends that compile."""

    def __init__(self, op: str, dtype: Format, greeting: Greeting, breadth: int) -> None:
        """`breadth` is 2 for every shape, and 1 or 0 for fewer."""
        self.op, self.dtype, self.greeting, self.breadth = op, dtype, greeting, breadth
        self.formats, self.kinds = greeting.dtypes, greeting.kinds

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
            one_call(each, dtype or self.dtype, source, operands, cotangent, self.kinds)
            for each in calls
            for _ in range(times)
        ]

    @cached_property
    def standard(self) -> list[Call]:
        calls = standard_calls(self.op, self.others[:2])
        return [*calls, *self.variants(calls[0], (1, 2, 3)[self.breadth])]

    def variants(self, plain: Call, count: int) -> list[Call]:
        """Of those that the backend lists, the first has the most optional operands."""
        found = dict.fromkeys(filter(None, (variant(plain, turn) for turn in range(_TURNS))))
        return [x for x in found if x.op.extras <= self.greeting.extras][:count]

    @cached_property
    def others(self) -> list[Format]:
        return [dtype for dtype in self.formats if dtype is not self.dtype] or [self.dtype]

    @cached_property
    def long(self) -> list[Call]:
        """Calls whose sums have many terms, forward and backward."""
        calls = [] if self.op in UNARY else long_calls(self.op, _LONG, self.others)
        calls = [*_OVERLAPPING.get(self.op, ()), *calls][: (0, 2, 4)[self.breadth]]
        varied = (
            each for plain in calls[: 2 * self.breadth - 1] for each in self.variants(plain, 1)
        )
        return [*self.standard, *calls, *varied]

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

    def cast_rounding(self) -> Iterator[Program]:
        is_other = self.dtype.is_for_storage
        palette = partial(v.beside_a_midpoint, self.dtype) if is_other else p.midpoints
        return self.cast_into(palette, [f for f in self.others if f is float64])

    def subnormals(self) -> Iterator[Program]:
        if self.op == "cast":
            yield from self.cast_into(v.subnormal, self.others)
            yield from self.cast_into(lambda dice: v.subnormal_in(self.dtype, dice), self.others)
            return
        if self.op in DECISIONS:
            yield from self.cases(self.long, p.tiny)
            return
        if self.op not in MOVES:
            yield from self.cases(self.standard, v.subnormal, p.counting)
            yield from self.cases(self.standard, v.subnormal)
        if self.op != "pow" and any(Curve.DECAYS in curve_of(x) for x in parts_of(self.op)):
            yield from self.cases(self.standard, v.underflowing)  # for a backend with no `grad`
            yield from self.cases(self.standard, v.underflowing, cotangent=p.counting)
            yield from self.cases(self.standard, v.far_out, times=self.op in FUSED)
        if self.op == "pow":
            yield from self.cases(self.standard, v.small, v.twos)
        stretched = [call(self.op, (_LONG, 2), (2,))] if self.op in BINARY and self.breadth else []
        yield from self.cases([*self.standard, *stretched], v.distinct, cotangent=p.tiny)

    def overflow(self) -> Iterator[Program]:
        if self.dtype is not float8_e4m3fn:  # only a cast is known to saturate in these
            yield from self.cast_into(partial(v.beyond, self.dtype), self.others[:1])
            return
        yield from self.cast_into(p.huge, self.others[:1])
        yield from self.cases([call(op, _ROW, _ROW) for op in ("add", "mul")], v.largest)

    def mean(self) -> Iterator[Program]:
        yield from self.cases(self.long, p.integers, times=12)
        if self.dtype is not self.dtype.accumulator:
            # A wide reciprocal shows in a narrow result only where the mean is a midpoint.
            valid, count = _MEANS_OF.get(self.op, (self.standard[0], 7))
            yield from self.cases([valid], partial(v.with_a_tied_mean, count), times=12)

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
        yield from self.cases(self.varied, v.all_negative_zero, p.counting)
        if self.op in with_domain(Reduction):  # a compiler may drop a sum of one term
            yield from self.cases([call(self.op, (1, 3), shape=(3,))], v.all_negative_zero)
        if self.op in MEANS:
            yield from self.cases(self.standard, v.underflowing_mean)

    def zero_gradient(self) -> Iterator[Program]:
        yield from self.cases(self.varied, p.counting, cotangent=v.all_negative_zero)
        yield from self.cases(self.varied, p.zeros, cotangent=p.zeros)

    def intermediates(self) -> Iterator[Program]:
        for first, second in (("mul", "add"), ("mul", "sub"), ("add", "mul"), ("add", "sub")):
            for final_only in (False, True):
                sketch = Sketch(self.dtype, FixedSource("witness", first))
                a, b, c = (sketch.drawn(_ROW, p.ordinary) for _ in range(3))
                y = sketch.step(call(second).op, [sketch.step(call(first).op, [a, b]), c])
                yield sketch.program([y] if final_only else None)

    def step_gradient(self) -> Iterator[Program]:
        sketch = Sketch(self.dtype, FixedSource("witness", self.op))
        x, factor, g = (
            sketch.drawn(_ROW, x) for x in (p.counting, v.negative_or_infinite, p.counting)
        )
        sketch.grad(sketch.step(self.standard[0].op, [x * factor]), g, x)
        yield sketch.program()

    def literals(self, *numbers: float) -> Iterator[Program]:
        for number in numbers:
            palette = partial(v.beside, number) if self.op in DECISIONS else p.positive
            yield from self.cases(self.with_literal(number), palette)

    def of_kinds(self, op: Op, *operands: Words | Shape, palette: Palette = p.counting) -> Program:
        """One step on these words, and on drawn ones of these shapes."""
        sketch = Sketch(self.dtype, FixedSource("witness", self.op))
        given = (
            sketch.given(x) if isinstance(x, Words) else sketch.drawn(x, palette) for x in operands
        )
        sketch.step(op, list(given))
        return sketch.program()

    def with_indices(self, indices: Sequence[int], extent: int) -> Iterator[Program]:
        op, shape = call(self.op, axis=0).op, (len(indices),)
        for kind in [kind for kind in INTEGERS if kind in self.kinds][-1:]:
            operands = ((extent,), Words.of_numbers(kind, shape, indices), shape)
            yield self.of_kinds(op, *operands[: op.arity], palette=p.ordinary)

    def with_reversed_axes(self) -> Iterator[Program]:
        """A library may fuse an op's steps only where its operand is contiguous."""
        if valid := _FUSED_IF_CONTIGUOUS.get(self.op):
            sketch = Sketch(self.dtype, FixedSource("witness", self.op))
            x = ops.permute(sketch.drawn(valid.shapes[0][::-1], p.ordinary), axes=(2, 1, 0))
            sketch.step(valid.op, [x, *(sketch.drawn(x, p.positive) for x in valid.shapes[1:])])
            yield sketch.program()

    def affine_accumulator(self) -> Iterator[Program]:
        for each in self.standard[1:2]:
            tall = Call(each.op, ((_LONG, *each.shapes[0][1:]), *each.operands[1:]))
            # A sum may stall, lose what cancels, or absorb small terms.
            for cotangent in (p.positive, p.ordinary, v.first_example_large):
                (case,) = self.cases([tall], p.ordinary, cotangent=cotangent)
                of_x = {x.out for x in case.steps if x.op == "grad" and x.args[2] == "x"}
                yield replace(case, outputs=tuple(x for x in case.outputs if x not in of_x))

    def duplicate_index(self) -> Iterator[Program]:
        """Threads may race for a long list. The gradient tells of that on every run."""
        for count in (9, _LONG, *[2**16] * 4)[: (1, 2, None)[self.breadth]]:
            yield from self.with_indices([at % 4 for at in range(count)], 4)
        repeating = call(self.op, (2,), (9,), (9,), axis=0)
        yield from self.cases([repeating], p.ordinary, cotangent=p.counting)

    def no_key(self) -> Iterator[Program]:
        op, shapes = replace(self.standard[0].op, given=("mask",)), self.standard[0].shapes
        pairs = (shapes[0][-2], shapes[1][-2])
        is_seen = [at >= pairs[1] for at in range(prod(pairs))]
        masks = [Words.of_numbers(boolean, pairs, is_seen)] * (boolean in self.kinds)
        added = Words.of_numbers(self.dtype, pairs, [0.0 if x else -inf for x in is_seen])
        for mask in (*masks, *[added] * self.dtype.has_infinity):
            yield self.of_kinds(op, *shapes, mask)

    def integer_rounding(self) -> Iterator[Program]:
        """Just above a midpoint, by less than float32 holds."""
        numbers = [2**30 + 2 ** (30 - self.dtype.precision) + at for at in range(1, 34)]
        words = Words.of_numbers(int32, (len(numbers),), numbers)
        yield self.of_kinds(call("cast", dtype=self.dtype).op, words)

    def scale_rounding(self) -> Iterator[Program]:
        """Each row's largest element has another significand."""
        for scheme in (name for name, x in ops.SCHEMES.items() if x.is_mx):
            sketch = Sketch(self.dtype, FixedSource("witness", self.op))
            numbers = [(1 + row / 128) * (at == 0) for row in range(128) for at in range(32)]
            ops.quantize_blocks(
                sketch.given(Words.of_numbers(self.dtype, (128, 32), numbers)), scheme
            )
            yield sketch.program()

    def accepted(self, error: str) -> list[Program]:
        programs = invalid_programs(self.op, self.dtype, self.others)
        return [program for program in programs if type(program.refusal()).__name__ == error]

    def of(self, convention: str) -> list[Program]:
        return list(_WITNESSES[convention](self))


def _twice_rounded(w: Witnesses) -> float:
    return 1 + 2.0**-w.dtype.precision + 2.0**-30


_WITNESSES: dict[str, Callable[[Witnesses], Iterable[Program]]] = {
    # In the order of probing: a witness may rest on the conventions above it.
    "scale_rounding": Witnesses.scale_rounding,
    "negative_index": lambda w: w.with_indices([-1, 0, -3], 4),
    "duplicate_index": Witnesses.duplicate_index,
    "no_key": Witnesses.no_key,
    "zero_count": lambda w: w.cases([call(w.op, (3, 2), axis=1, correction=2)], p.ordinary),
    "gelu_limit": lambda w: w.cases(w.standard, v.negative_infinities),
    "index_tie": lambda w: w.cases(w.long, p.counting),
    "zero_rank": lambda w: w.cases(w.long, p.zeros),
    "nan_winner": lambda w: w.cases(w.long, v.some_nans),
    "nan_order": lambda w: w.cases(w.long, v.some_nans),
    "nan_sign": lambda w: w.cases(w.standard, v.some_nans),
    "zero_result": lambda w: [
        *w.cases(w.varied, p.integers),
        *w.cases(w.varied, p.zeros, p.integers),
    ],
    "nan_payload": lambda w: w.cases(w.varied, v.payloads),
    "accumulator": lambda w: [
        *w.cases(w.long, p.positive, times=4),
        *w.cases(w.standard, p.huge, times=4 if w.op in MEANS else 0),
        *w.with_reversed_axes(),
        *w.cases([_ONE_LARGE_WINDOW] * (w.op == AvgPool.name), p.positive),
        *w.cases(w.long, p.ordinary if w.op in FUSED else p.counting, times=2),
    ],
    "squares": lambda w: w.cases(w.standard, v.rows_to_scale, times=6),
    "norm_slope": lambda w: w.cases(w.standard, p.zeros, cotangent=p.counting),
    "convolution": Witnesses.convolution,
    "affine_accumulator": Witnesses.affine_accumulator,
    "gradient_accumulator": lambda w: w.cases(w.long, p.counting, cotangent=p.positive, times=4),
    "mean": Witnesses.mean,
    "zero_sum": Witnesses.zero_sum,
    "zero_tie": lambda w: w.cases(w.varied, p.zeros, times=4),
    "tie_gradient": lambda w: w.cases(w.standard, v.tied, cotangent=p.counting),
    "abs_slope": lambda w: w.cases(w.standard, p.zeros, cotangent=p.counting),
    "selection": lambda w: w.cases(
        w.standard, p.zeros if w.op == "abs" else v.distinct, cotangent=v.negative_or_infinite
    ),
    "step_gradient": Witnesses.step_gradient,
    "nan_gradient": lambda w: w.cases(w.long, v.some_nans, cotangent=p.counting, times=2),
    "zero_gradient": Witnesses.zero_gradient,
    "zero_literal": lambda w: w.cases(w.with_literal(0.0, -0.0), p.zeros),
    "division": lambda w: w.cases(w.standard, p.ordinary),
    "stretched_divisor": lambda w: w.cases([call(w.op, _ROW, ())], p.ordinary, times=3),
    "literal_divisor": lambda w: w.cases(w.with_literal(3.0, 7.0, sides=[1]), p.ordinary),
    "literal_dividend": lambda w: w.cases(w.with_literal(3.0, 7.0, sides=[0]), p.ordinary),
    "literal": lambda w: w.literals(0.1, 12.3),
    "literal_rounding": lambda w: w.literals(_twice_rounded(w)),
    "half_power": lambda w: w.cases(w.with_literal(0.5, -0.5, sides=[1]), p.edges),
    "cast_rounding": Witnesses.cast_rounding,
    "integer_rounding": Witnesses.integer_rounding,
    "cast_overflow": lambda w: w.cases(
        [call("cast", _ROW, dtype=kind) for kind in INTEGERS], v.beyond_the_integers
    ),
    "overflow": Witnesses.overflow,
    "subnormals": Witnesses.subnormals,
    "intermediates": Witnesses.intermediates,
    **{name: partial(Witnesses.accepted, error=error) for error, name in ACCEPTANCES.items()},
}
PROBING_ORDER = tuple(_WITNESSES)
