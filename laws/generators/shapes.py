"""Small random shapes, and those that broadcast with them."""

from math import prod

from gradlaw.laws.generators.sources import Source
from gradlaw.spec.shapes import Shape

_EXTENTS = (1, 2, 3, 2, 3, 4, 5, 1, 2, 3, 0, 7, 17, 33)
_MOST_ELEMENTS = 72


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


def draw_partner(source: Source, shape: Shape) -> Shape:
    """A shape that broadcasts with this one. Either may be stretched, or both."""
    if not source.one_in(2):
        return shape
    other = draw_reduction(source, shape)
    aligned = zip(shape[len(shape) - len(other) :], other, strict=True)
    other = tuple(source.integer(1, 3) if own == 1 else extent for own, extent in aligned)
    return (2, *other) if len(other) == len(shape) and source.one_in(4) else other
