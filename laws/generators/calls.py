"""Random valid calls of any op, from what its class says of its operands and parameters."""

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple, cast

from gradlaw.laws.generators.domains import Draft, domains_of
from gradlaw.laws.generators.shapes import draw_partner, draw_shape
from gradlaw.laws.generators.sources import FixedSource, Source
from gradlaw.spec.declaration import Op
from gradlaw.spec.errors import Refusal
from gradlaw.spec.formats import Format, boolean, float32, int64
from gradlaw.spec.operands import Operand, Role
from gradlaw.spec.ops import OPS
from gradlaw.spec.shapes import Shape, Signature, replace_axis
from gradlaw.spec.traits import Indexed

_ATTEMPTS = 32
_KIND_OF = {Role.BOOL: boolean, Role.INDEX: int64}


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
        shapes = [x if isinstance(x, tuple) else () for x in self.operands]
        try:
            op, result = self.op.check(signatures_of(self.op, shapes, float32))
            if any(
                x.role is Role.INDEX and prod(n) for x, n in zip(op.present, shapes, strict=False)
            ):
                op.check_indices(shapes[0], [0])  # an empty axis has no index
        except Refusal:
            return None
        return result.shape


def signatures_of(op: Op, shapes: Sequence[Shape], dtype: Format) -> list[Signature]:
    """Each operand has this format, unless its role wants a kind."""
    kinds = dict(enumerate(_KIND_OF.get(operand.role) for operand in op.present))
    return [Signature(kinds.get(at) or dtype, shape) for at, shape in enumerate(shapes)]


def call(name: str, *operands: Shape | float, **parameters: Any) -> Call:
    """Further operands are the first optional ones, unless `given` names them."""
    op = OPS[name]
    given = tuple(x.name for x in op.optional[: max(len(operands) - len(op.operands), 0)])
    return Call(op.build({"given": given} | parameters), operands)


def usual_operands(op: type[Op]) -> tuple[Operand, ...]:
    """Those of the op's example. `operands.variant` adds the other optional ones."""
    return op.operands + op.optional[: len(cast("Shape", op.example.parameters.get("given", ())))]


def fitted(op: type[Op], shapes: Sequence[Shape], axis: int) -> list[Shape]:
    """The shapes, with those mended that follow from `axis`, and not from the names of axes."""
    if not issubclass(op, Indexed) or not -len(shapes[0]) <= axis < len(shapes[0]):
        return list(shapes)
    (x, indices), axis = shapes[:2], axis % len(shapes[0])
    if op.operands[1].axes:
        return [x, replace_axis(x, axis, prod(indices))]
    return [x, indices, replace_axis(x, axis, *indices)][: len(shapes)]


def has_rank_for(name: str, shape: Shape) -> bool:
    first = OPS[name].operands[0]
    return len(shape) >= len(first.axes) if first.is_open else len(shape) == len(first.axes)


def _other_operands(op: type[Op], draft: Draft, source: Source) -> list[Shape]:
    first, *others = usual_operands(op)
    if op.arity is None:  # they differ along the axis, and nowhere else
        extents = [source.choice((1, 2, 3, 0, draft.along)) for _ in range(source.integer(0, 2))]
        return [replace_axis(draft.x, draft.chosen["axis"], extent) for extent in extents]
    if issubclass(op, Indexed):
        n = draft.along
        few: Sequence[Shape] = ((3,), (), (1,), (5,), (2, 3), (2,), (2, 1, 2), (0,))
        indices = source.choice(few if n < 35 else ((n // 2 + 1,), (2, n // 3), (n + 3,), (7,)))
        return fitted(op, [draft.x, *[indices] * len(others)], draft.chosen["axis"])[1:]
    batch = draft.x[: len(draft.x) - len(first.axes)] if first.is_batched else ()
    named = dict(zip(first.axes, draft.x[len(batch) :], strict=False))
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
        shape += source.choice(((), (3,), (2, 3), (1,), (2, 1, 2), (0,))) if first.trails else ()
    # Some ops refuse an empty axis, some need an axis of 1, and some one that a window fits.
    filled = tuple(extent or 1 for extent in shape)
    for each in (shape, filled, (*filled[:-1], 1), (*filled[:-2], 6, 6)):
        if drawn := draw_call_on(name, source, each, formats):
            is_swapped = drawn.op.takes_literal and source.one_in(2)
            return Call(drawn.op, drawn.operands[::-1]) if is_swapped else drawn
    raise AssertionError(f"no call of {name} was found: do `takes` and its domains fit its rule?")
