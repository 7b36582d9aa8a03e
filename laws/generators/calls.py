"""Random valid calls of any op, from what its class says of its operands and parameters."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from gradlaw.laws.generators.domains import Draft, domains_of
from gradlaw.laws.generators.shapes import draw_partner, draw_shape
from gradlaw.laws.generators.sources import FixedSource, Source
from gradlaw.spec.declaration import Op
from gradlaw.spec.errors import Refusal
from gradlaw.spec.formats import Format, float32
from gradlaw.spec.ops import OPS
from gradlaw.spec.shapes import Shape, Signature, replace_axis

_ATTEMPTS = 32


class Call(NamedTuple):
    op: Op
    operands: tuple[Shape | float, ...]
    """Each is a tensor's shape or a literal."""

    @property
    def shapes(self) -> list[Shape]:
        return [x for x in self.operands if isinstance(x, tuple)]

    def __str__(self) -> str:
        return self.op.spell([str(list(x) if isinstance(x, tuple) else x) for x in self.operands])

    @property
    def result(self) -> Shape | None:
        """None if the spec refuses the call."""
        try:
            return self.op.check([Signature(float32, shape) for shape in self.shapes])[1].shape
        except Refusal:
            return None


def call(name: str, *operands: Shape | float, **parameters: Any) -> Call:
    return Call(OPS[name].build(parameters), operands)


def has_rank_for(name: str, shape: Shape) -> bool:
    first = OPS[name].operands[0]
    return len(shape) >= len(first.axes) if first.is_batched else len(shape) == len(first.axes)


def _other_operands(op: type[Op], draft: Draft, source: Source) -> list[Shape]:
    first, *others = op.operands
    if op.arity is None:  # they differ along the axis, and nowhere else
        extents = [source.choice((1, 2, 3, 0, draft.along)) for _ in range(source.integer(0, 2))]
        return [replace_axis(draft.x, draft.chosen["axis"], extent) for extent in extents]
    batch = draft.x[: len(draft.x) - len(first.axes)]
    named = dict(zip(first.axes, draft.x[len(batch) :], strict=True))
    return [
        (draw_partner(source, batch) if other.is_batched else ())
        + tuple(named.setdefault(x, source.choice((1, 2, 3, 1, 2, 3, 4, 0, 9))) for x in other.axes)
        for other in others
    ]


def draw_call_on(
    name: str, source: Source, shape: Shape, formats: Sequence[Format], /, **given: object
) -> Call | None:
    """A call whose first operand has this shape, if one is found. `given` is not drawn."""
    # From a seed, because Hypothesis is slow to draw, and many attempts may be refused.
    op, source = OPS[name], FixedSource(source.block(4))
    for _ in range(_ATTEMPTS):
        draft = Draft(shape, {}, formats)
        for key, domain in domains_of(op).items():
            draft.chosen[key] = given[key] if key in given else domain.draw(draft, source)
        drawn = call(name, shape, *_other_operands(op, draft, source), **draft.chosen)
        if drawn.result is not None:
            return drawn
    return None


def draw_call(name: str, source: Source, formats: Sequence[Format]) -> Call:
    first = OPS[name].operands[0]
    if first.is_batched:
        shape = draw_shape(source, len(first.axes))
    else:
        counts = [source.choice((1, 2, 1, 2, 1, 1, 3, 0)) for _ in first.axes[:-2]]
        shape = (*counts, *(source.integer(1, 6) for _ in first.axes[-2:]))
    # Some ops refuse an empty axis, some need an axis of 1, and some one that a window fits.
    filled = tuple(extent or 1 for extent in shape)
    for each in (shape, filled, (*filled[:-1], 1), (*filled[:-2], 6, 6)):
        if drawn := draw_call_on(name, source, each, formats):
            is_swapped = drawn.op.takes_literal and source.one_in(2)
            return Call(drawn.op, drawn.operands[::-1]) if is_swapped else drawn
    raise AssertionError(f"no call of {name} was found: do `takes` and its domains fit its rule?")
