"""For each domain of a parameter: how a value is drawn, stretched to a length, and mended."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from math import gcd, prod
from struct import iter_unpack
from typing import Any, NamedTuple

from gradlaw.laws.generators.shapes import draw_expansion, draw_reduction
from gradlaw.laws.generators.sources import Source
from gradlaw.spec import parameters as p
from gradlaw.spec.declaration import Op
from gradlaw.spec.formats import Format
from gradlaw.spec.shapes import Shape, insert_axis, window_span
from gradlaw.spec.traits import Specialised


@dataclass
class Draft:
    """A call in the making: its first operand's shape, and the parameters chosen so far."""

    x: Shape
    chosen: dict[str, Any]
    formats: Sequence[Format] = ()
    """Those that a parameter may name."""

    @property
    def along(self) -> int:
        """The extent of the chosen axis, or with none the lesser of the last two."""
        axis = self.chosen.get("axis")
        return min(self.x[-2:], default=1) if axis is None else (*self.x, 1)[axis]

    @property
    def rest(self) -> int:
        return max(self.along - int(self.chosen["start"]), 0)

    @property
    def lanes(self) -> int:
        return (*self.x, 1, 1)[int(self.chosen["axis"]) + 1]

    @property
    def spans(self) -> range:
        """The extents that have `along` windows."""
        size, stride, dilation = (self.chosen[name] for name in ("size", "stride", "dilation"))
        least = (self.along - 1) * stride + window_span(size, dilation)
        return range(least, least + stride)


class Domain(NamedTuple):
    """A value need not be valid: the shape rule has the last word."""

    draw: Callable[[Draft, Source], object]
    stretch: Callable[[Draft, int], Iterable[object]]
    """Values for a call with an axis of this length, which they make if the operand has none."""
    mend: Callable[[Draft, Any], object] = lambda draft, value: value
    """The nearest value that fits an operand which was cropped."""


def _among(*values: object) -> Domain:
    return Domain(lambda draft, source: source.choice(values), lambda draft, n: values[:1])


def _for_each_axis(*values: int) -> Domain:
    def draw(draft: Draft, source: Source) -> object:
        count = len(draft.x) - 2 if source.one_in(3) else 1
        return [source.choice(values) for _ in range(count)]

    return Domain(draw, lambda draft, n: values[:1])


def _divisors(draft: Draft) -> list[int]:
    """Of the channels: the least, all of them, and the next."""
    channels = draft.x[1] or 1
    return [1, channels, *(n for n in (2, 3, 4, 5, 7) if n < channels and not channels % n)]


def _indices(source: Source, count: int, extent: int) -> list[int]:
    return [number % max(extent, 1) for (number,) in iter_unpack("<I", source.block(4 * count))]


def _cycle(count: int, extent: int) -> list[int]:
    """Indices that repeat, and that depend on their position. The first is the highest."""
    return [~(index * 5 + index // 7) % extent for index in range(count)]


def _clipped(indices: Sequence[int], extent: int) -> tuple[int, ...]:
    return tuple(min(index, extent - 1) for index in indices)


def _regrouped(draft: Draft, source: Source) -> Shape:
    extents = source.shuffled(draft.x)
    split = source.integer(0, len(extents))
    return ((prod(extents[:split]),) if source.one_in(2) or split else ()) + extents[split:]


def _new_axes(draft: Draft, source: Source) -> Shape:
    count = source.integer(0, 3 if prod(draft.x) < 12 else 1)
    return source.shuffled(range(len(draft.x) + count))[:count]


def _expanded(draft: Draft, source: Source) -> Shape:
    shape = draft.x
    for axis in sorted(draft.chosen.get("axes", ())):
        shape = insert_axis(shape, axis, source.choice((2, 3, 1, 2, 3, 0)))
    return shape if "axes" in draft.chosen else draw_expansion(source, shape)


# In the order of choosing: a domain may read the parameters of those above it.
_DOMAINS: dict[object, Domain] = {
    Format: Domain(lambda d, s: s.choice(d.formats), lambda d, n: d.formats),
    int: _among(1, 0, 2, 3),
    float: _among(0.25, 0.01, 1.0, 2.5, 0.0, -0.5),
    p.Epsilon: _among(1e-3, 1e-5, 0.25, 0.0),
    p.Dilation: _among(1, 1, 2, 3),
    p.Padding: _among(0, 0, 1, 2),
    bool: _among(False, True),
    p.Approximation: _among("none", "tanh"),
    p.Scale: _among(None, None, 0.3, 1.0, 0.0),
    p.Correction: _among(0.0, 1.0, 0.5),
    p.Share: _among(0.1, 0.25, 1.0, 0.0),
    p.Diagonal: _among(0, 1, -1, 2, -3, 40),
    p.Groups: _among(1),  # `operands.variant` chooses others, and changes the shapes to fit
    p.Divisor: Domain(
        lambda d, s: s.choice(_divisors(d)),
        lambda d, n: _divisors(d)[:1],
        lambda d, groups: gcd(groups, d.x[1]),
    ),
    p.Strides: _for_each_axis(1, 2, 3, 2),
    p.Dilations: _for_each_axis(1, 1, 2, 3),
    p.Paddings: _for_each_axis(0, 0, 1, 2),
    p.Overhangs: _for_each_axis(0, 0, 1),
    p.Axis: Domain(lambda d, s: s.integer(0, len(d.x)), lambda d, n: range(len(d.x) + 1)),
    p.Extent: Domain(lambda d, s: s.integer(1, 4), lambda d, n: (2, n)),
    p.Size: Domain(
        lambda d, s: s.integer(1, min(d.along, 4) or 1),
        lambda d, n: [min(d.along, 3), *[d.along - 1] * (d.along > 4)],
    ),
    p.Stride: Domain(
        lambda d, s: s.choice((1, 2, 3, 1, 2, 4)),
        lambda d, n: [2 if "size" in d.chosen and "axis" not in d.chosen else 1],
    ),
    p.Lanes: Domain(lambda d, s: d.lanes, lambda d, n: [d.lanes], lambda d, _: d.lanes),
    p.Span: Domain(
        lambda d, s: s.choice(d.spans),
        lambda d, n: d.spans[:1],
        lambda d, extent: extent if extent in d.spans else d.spans[0],
    ),
    p.Start: Domain(
        lambda d, s: s.integer(0, max(d.along - 1, 2)),
        lambda d, n: [d.along // 2],
        lambda d, start: min(start, max(d.along - d.chosen.get("length", -start), 0)),
    ),
    p.Length: Domain(
        lambda d, s: d.rest - s.integer(0, min(d.rest, 2)),
        lambda d, n: [d.rest],
        lambda d, length: min(length, d.rest),
    ),
    p.Room: Domain(
        lambda d, s: d.chosen["start"] + d.along + s.integer(0, 2),
        lambda d, n: [d.chosen["start"] + d.along + (d.along > 2)],
    ),
    p.Picks: Domain(
        lambda d, s: _indices(s, s.choice((1, 2, 3, 5, 6, 0)), d.along),
        lambda d, n: [(d.along - 1, 0, d.along // 2, d.along - 1) if n in d.x else _cycle(n, 2)],
        lambda d, indices: _clipped(indices, d.along),
    ),
    p.Places: Domain(
        lambda d, s: _indices(s, d.along, d.chosen["extent"]),
        lambda d, n: [_cycle(d.along, d.chosen["extent"])],
        lambda d, indices: _clipped(indices[: d.along], d.chosen["extent"]),
    ),
    p.Targets: Domain(
        lambda d, s: _indices(s, *d.x),
        lambda d, n: [_cycle(*d.x)],
        lambda d, targets: _clipped(targets[: d.x[0]], d.x[1]),
    ),
    p.Permutation: Domain(
        lambda d, s: s.shuffled(range(len(d.x))), lambda d, n: [(1, 0)] * (len(d.x) == 2)
    ),
    p.Regrouping: Domain(
        _regrouped,
        lambda d, n: [d.x[::-1]] * (len(d.x) == 2),
        lambda d, shape: shape if prod(shape) == prod(d.x) else (prod(d.x),),
    ),
    p.Reduction: Domain(
        lambda d, s: draw_reduction(s, d.x),
        lambda d, n: [(2, 1), d.x[1:]] if d.x == (2, n) else [d.x[1:]] * (len(d.x) == 2),
    ),
    p.NewAxes: Domain(_new_axes, lambda d, n: [(0,)]),
    p.Expansion: Domain(_expanded, lambda d, n: [(2 if n in d.x else n, *d.x)]),
}


def domains_of(op: type[Op]) -> dict[str, Domain]:
    """Each parameter's, in the order of choosing. What is `added` keeps its default."""
    if issubclass(op, Specialised):  # only their own laws draw them
        return {}
    fields = (field for field in op.declared.values() if field.name not in op.added)
    declared = sorted(fields, key=lambda field: list(_DOMAINS).index(field.type))
    return {field.name: _DOMAINS[field.type] for field in declared}
