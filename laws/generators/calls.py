"""Random valid calls of each op: its parameters, and its operands' shapes."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, NamedTuple

from gradlaw.laws.generators.sources import Source
from gradlaw.spec.declaration import Op
from gradlaw.spec.families import BINARY, NORMS
from gradlaw.spec.formats import Format
from gradlaw.spec.ops import OPS
from gradlaw.spec.shapes import Shape, insert_axis, replace_axis, window_span

_EXTENTS = (1, 2, 3, 2, 3, 4, 5, 1, 2, 3, 0, 7, 17, 33)
_MOST_ELEMENTS = 72


class Call(NamedTuple):
    op: Op
    operands: tuple[Shape | float, ...]
    """Each is a tensor's shape or a literal."""

    @property
    def shapes(self) -> list[Shape]:
        return [x for x in self.operands if isinstance(x, tuple)]


def call(name: str, *operands: Shape | float, **parameters: Any) -> Call:
    return Call(OPS[name].build(parameters), operands)


def draw_shape(source: Source, least_rank: int = 0, *, empty: bool = True) -> Shape:
    shape: Shape = ()
    for _ in range(max(least_rank, source.choice((0, 1, 2, 1, 2, 3, 2, 3, 4)))):
        extent = source.choice(_EXTENTS) or (0 if empty else 1)
        shape += (extent if extent * prod(n or 1 for n in shape) <= _MOST_ELEMENTS else 1,)
    return shape


def draw_reduction(source: Source, shape: Shape) -> Shape:
    """A shape that broadcasts to this one."""
    kept = shape[source.integer(0, len(shape)) if source.one_in(2) else 0 :]
    return tuple(1 if source.one_in(2) else extent for extent in kept)


def draw_expansion(source: Source, shape: Shape) -> Shape:
    """A shape that this one broadcasts to."""
    padded = (1,) * source.integer(0, 2 if len(shape) < 3 else 1) + shape
    return tuple(source.choice((1, 2, 3, 2, 3, 0)) if extent == 1 else extent for extent in padded)


def _draw_axis(source: Source, shape: Shape) -> int:
    return source.integer(0, len(shape) - 1)


def _draw_window(source: Source, extent: int) -> dict[str, int]:
    """The stride may lie below, at or above the window."""
    size = source.integer(1, min(extent, 4))
    dilation = source.choice([d for d in (1, 1, 2, 3) if window_span(size, d) <= extent])
    return {"size": size, "stride": source.integer(1, 4), "dilation": dilation}


def _draw_indices(source: Source, count: int, extent: int) -> list[int]:
    return [byte % extent for byte in source.block(count)]


def _binary(name: str, source: Source, shape: Shape) -> Call:
    if not source.one_in(2):
        return call(name, shape, shape)
    other = _mixed(source, shape, draw_reduction(source, shape))
    higher = len(other) == len(shape) and source.one_in(4)
    return call(name, shape, (2, *other) if higher else other)


def _mixed(source: Source, shape: Shape, other: Shape) -> Shape:
    """Stretches `other` along some axes where `shape` has extent 1, so that both are stretched."""
    aligned = zip(shape[len(shape) - len(other) :], other, strict=True)
    return tuple(source.integer(1, 3) if own == 1 else extent for own, extent in aligned)


def _along(name: str, source: Source, shape: Shape) -> Call:
    return call(name, shape, axis=_draw_axis(source, shape))


def _reduction(name: str, source: Source, shape: Shape) -> Call:
    return call(name, shape, shape=draw_reduction(source, shape))


def _broadcast_axes(name: str, source: Source, shape: Shape) -> Call:
    target, new = shape, [False] * len(shape)
    for _ in range(source.integer(0, 3 if prod(shape) < 12 else 1)):
        axis = source.integer(0, len(target))
        target = insert_axis(target, axis, source.choice((2, 3, 1, 2, 3, 0)))
        new.insert(axis, True)
    axes = source.shuffled([axis for axis, is_new in enumerate(new) if is_new])
    return call(name, shape, axes=axes, shape=target)


def _reshape(name: str, source: Source, shape: Shape) -> Call:
    extents = source.shuffled(shape)
    split = source.integer(0, len(extents))
    merged = (prod(extents[:split]),) if source.one_in(2) or split else ()
    return call(name, shape, shape=merged + extents[split:])


def _squeeze(name: str, source: Source, shape: Shape) -> Call:
    return call(name, shape, axis=source.choice([a for a, n in enumerate(shape) if n == 1]))


def _narrow(name: str, source: Source, shape: Shape) -> Call:
    axis = _draw_axis(source, shape)
    start = source.integer(0, min(max(shape[axis] - 1, 0), 99))
    length = shape[axis] - start - source.integer(0, min(shape[axis] - start, 2))
    return call(name, shape, axis=axis, start=start, length=length)


def _pad(name: str, source: Source, shape: Shape) -> Call:
    axis, start = _draw_axis(source, shape), source.integer(0, 2)
    return call(
        name, shape, axis=axis, start=start, extent=start + shape[axis] + source.integer(0, 2)
    )


def _concat(name: str, source: Source, shape: Shape) -> Call:
    axis = _draw_axis(source, shape)
    extents = [source.choice((1, 2, 3, 0, shape[axis])) for _ in range(source.choice((1, 2, 0)))]
    return call(name, shape, *(replace_axis(shape, axis, n) for n in extents), axis=axis)


def _unfold(name: str, source: Source, shape: Shape) -> Call:
    axis = _draw_axis(source, shape)
    return call(name, shape, axis=axis, **_draw_window(source, shape[axis]))


def _fold(name: str, source: Source, shape: Shape) -> Call:
    axis = source.integer(0, len(shape) - 2)
    (windows, size), stride = shape[axis : axis + 2], source.integer(1, 4)
    dilation = source.choice((1, 1, 2, 3))
    extent = (windows - 1) * stride + window_span(size, dilation) + source.integer(0, stride - 1)
    return call(name, shape, axis=axis, size=size, stride=stride, extent=extent, dilation=dilation)


def _gather(name: str, source: Source, shape: Shape) -> Call:
    axis = _draw_axis(source, shape)
    count = source.choice((1, 2, 3, 5, 6, 0)) if shape[axis] else 0
    return call(name, shape, axis=axis, indices=_draw_indices(source, count, shape[axis]))


def _scatter(name: str, source: Source, shape: Shape) -> Call:
    axis, extent = _draw_axis(source, shape), source.integer(1, 4)
    indices = _draw_indices(source, shape[axis], extent)
    return call(name, shape, axis=axis, indices=indices, extent=extent)


def _matmul(name: str, source: Source, shape: Shape) -> Call:
    batch = _mixed(source, shape[:-2], draw_reduction(source, shape[:-2]))
    batch = (2, *batch) if len(shape) == 2 and source.one_in(4) else batch
    return call(name, shape, (*batch, shape[-1], source.choice((1, 2, 3, 4, 2, 3, 0, 9))))


def _max_pool(name: str, source: Source, shape: Shape) -> Call:
    window = _draw_window(source, min(shape[2:]))
    return call(name, shape, **window, padding=source.choice((0, 0, *range(window["size"]))))


def _avg_pool(name: str, source: Source, shape: Shape) -> Call:
    window = _draw_window(source, min(shape[2:]))
    return call(name, shape, size=window["size"], stride=window["stride"])


def _conv2d(name: str, source: Source, shape: Shape) -> Call:
    padding, dilation = source.choice((0, 0, 1, 2)), source.choice((1, 1, 2))
    sizes = (source.integer(1, min((n + 2 * padding - 1) // dilation + 1, 3)) for n in shape[2:])
    weight = (source.integer(1, 2), shape[1], *sizes)
    stride = source.choice((1, 1, 2, 3))
    return call(name, shape, weight, stride=stride, padding=padding, dilation=dilation)


_CALLS: dict[str, Callable[[str, Source, Shape], Call]] = {
    **dict.fromkeys(BINARY, _binary),
    **dict.fromkeys(("sum_along", "mean_along", "max_along"), _along),
    **dict.fromkeys(("softmax", "log_softmax", "logsumexp"), _along),
    **dict.fromkeys(("reduce_to", "sum_to_size"), _reduction),
    **dict.fromkeys(NORMS, lambda name, s, x: call(name, x, eps=s.choice((1e-5, 0.25, 1e-3, 0.0)))),
    "broadcast_to": lambda name, s, x: call(name, x, shape=draw_expansion(s, x)),
    "broadcast_along": lambda name, s, x: call(
        name, x, axis=s.integer(0, len(x)), extent=s.integer(1, 4)
    ),
    "broadcast_axes": _broadcast_axes,
    "reshape": _reshape,
    "permute": lambda name, s, x: call(name, x, axes=s.shuffled(range(len(x)))),
    "squeeze": _squeeze,
    "unsqueeze": lambda name, s, x: call(name, x, axis=s.integer(0, len(x))),
    "narrow": _narrow,
    "pad": _pad,
    "concat": _concat,
    "unfold": _unfold,
    "fold": _fold,
    "gather": _gather,
    "scatter": _scatter,
    "matmul": _matmul,
    "max_pool": _max_pool,
    "avg_pool": _avg_pool,
    "conv2d": _conv2d,
    "cross_entropy": lambda name, s, x: call(name, x, targets=_draw_indices(s, *x)),
}

_IMAGE_OPS = ("max_pool", "avg_pool", "conv2d")
_NEVER_EMPTY = ("max_along", "unfold", "fold", "cross_entropy")
_NEED_AN_AXIS = (*NORMS, "narrow", "pad", "concat", "unfold", "gather", "scatter", "squeeze")


def _least_rank(name: str) -> int:
    if name in ("fold", "matmul", "cross_entropy"):
        return 2
    return int(name in _NEED_AN_AXIS or _CALLS.get(name) is _along)


def accepts(name: str, shape: Shape) -> bool:
    """Whether `draw_call_on` can make a call with a first operand of this shape."""
    if name in _IMAGE_OPS:
        return len(shape) == 4 and 0 not in shape[2:]
    if (name == "cross_entropy" and len(shape) != 2) or (name == "squeeze" and 1 not in shape):
        return False
    return len(shape) >= _least_rank(name) and not (name in _NEVER_EMPTY and 0 in shape)


def draw_call_on(name: str, source: Source, shape: Shape, formats: Sequence[Format]) -> Call:
    """A call whose first operand has this shape. `formats` are those that `cast` may go to."""
    if name == "cast":
        return call(name, shape, dtype=source.choice(formats))
    return _CALLS[name](name, source, shape) if name in _CALLS else call(name, shape)


def draw_call(name: str, source: Source, formats: Sequence[Format]) -> Call:
    if name in _IMAGE_OPS:
        planes = source.choice(((1, 1), (1, 2), (2, 1), (1, 1), (2, 2), (1, 3), (0, 1)))
        shape: Shape = (*planes, source.integer(1, 6), source.integer(1, 6))
    else:
        shape = draw_shape(source, _least_rank(name), empty=name not in _NEVER_EMPTY)
    if name == "cross_entropy":
        shape = shape[:2]
    if name == "squeeze":
        shape = insert_axis(shape[1:], _draw_axis(source, shape), 1)
    drawn = draw_call_on(name, source, shape, formats)
    swapped = name in BINARY and source.one_in(2)
    return Call(drawn.op, drawn.operands[::-1]) if swapped else drawn
