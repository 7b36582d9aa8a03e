"""Hypothesis strategies that reach what uniform floats miss: -0.0, ties, NaN and cancellation."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from hypothesis import strategies
from hypothesis.strategies import SearchStrategy

from gradlaw.engine.tensor import Tensor, loaded
from gradlaw.fast.kernels import FAST
from gradlaw.laws.generators import palettes as p
from gradlaw.laws.generators.shapes import draw_partner, draw_shape
from gradlaw.laws.generators.sources import HypothesisSource
from gradlaw.spec import limits
from gradlaw.spec.errors import BadCase, brief, unknown
from gradlaw.spec.formats import FORMATS, Format, float32
from gradlaw.spec.ops import cast
from gradlaw.spec.parameters import as_format
from gradlaw.spec.shapes import Shape

_VALUES: dict[str, Sequence[p.Palette]] = {
    "any": p.PALETTES,
    "finite": (*p.ORDINARY_PALETTES, p.zeros, p.negative_zeros, p.tiny, p.offset, p.midpoints),
    "ordinary": p.ORDINARY_PALETTES,
    "positive": (p.counting, p.positive),
    "integers": (p.integers,),
}
_laws_format: ContextVar[Format | None] = ContextVar("format", default=None)


@contextmanager
def in_format(dtype: Format) -> Iterator[None]:
    """Inside, a tensor whose format is left open has this one."""
    token = _laws_format.set(dtype)
    try:
        yield
    finally:
        _laws_format.reset(token)


def formats() -> SearchStrategy[Format]:
    """The six formats. It shrinks toward float32."""
    return strategies.sampled_from(sorted(FORMATS.values(), key=lambda f: f is not float32))


def shapes(least_rank: int = 0, *, empty: bool = True) -> SearchStrategy[Shape]:
    """Small shapes, with unit axes and repeated extents, and with `empty` also extents of 0."""

    @strategies.composite
    def shape(draw: strategies.DrawFn) -> Shape:
        return draw_shape(HypothesisSource(draw), least_rank, empty=empty)

    return shape()


def broadcastable_shapes() -> SearchStrategy[tuple[Shape, ...]]:
    """Pairs of shapes that broadcast. Either may be stretched, or both."""

    @strategies.composite
    def pair(draw: strategies.DrawFn) -> tuple[Shape, ...]:
        source = HypothesisSource(draw)
        shape = draw_shape(source)
        return source.shuffled([shape, draw_partner(source, shape)])

    return pair()


def tensors(
    dtype: object = None,
    shape: Sequence[int] | SearchStrategy[Shape] | None = None,
    *,
    values: str = "any",
) -> SearchStrategy[Tensor]:
    """gradlaw tensors. `values` is `any`, `finite`, `ordinary`, `positive` or `integers`.

    `dtype` and `shape` may be strategies. The tensors of one example share whichever is left open,
    and inside a law the format is the one being checked. `dtype` may be a kind.
    """
    if values not in _VALUES:
        raise BadCase(unknown("choice of values", values, _VALUES))
    some_format = strategies.shared(formats(), key="gradlaw format")
    some_shape = strategies.shared(_SHAPES, key="gradlaw shape") if shape is None else shape

    @strategies.composite
    def tensor(draw: strategies.DrawFn) -> Tensor:
        chosen = dtype if dtype is not None else _laws_format.get() or some_format
        own = as_format(draw(chosen) if isinstance(chosen, SearchStrategy) else chosen)
        extents = draw(some_shape) if isinstance(some_shape, SearchStrategy) else some_shape
        if not isinstance(extents, Sequence) or any(type(n) is not int or n < 0 for n in extents):
            raise BadCase(f"{brief(extents)} is not a shape")
        limits.check_shape(tuple(extents))
        source = HypothesisSource(draw)
        if values == "positive" and not own.is_float:
            counts = p.draw_words(source, p.counting, float32, tuple(extents), 0)
            return cast(loaded(counts, FAST), dtype=own)
        palette = source.choice(_VALUES[values])
        return loaded(p.draw_words(source, palette, own, tuple(extents), 0), FAST)

    return tensor()


_SHAPES = shapes()
