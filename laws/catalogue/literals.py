"""Literal operands."""

from collections.abc import Iterator

from gradlaw.laws.generators import palettes
from gradlaw.laws.generators.calls import call
from gradlaw.laws.generators.palettes import EDGE_COUNT, LITERALS
from gradlaw.laws.generators.shapes import draw_shape
from gradlaw.laws.generators.sketch import Term
from gradlaw.laws.search.law import law
from gradlaw.laws.search.setting import Pin, Setting
from gradlaw.laws.search.trial import Trial
from gradlaw.spec.families import FUNCTIONS, having
from gradlaw.spec.ops.elementwise import Binary, Computed
from gradlaw.spec.shapes import Shape

_TAKE_LITERALS = having(Binary, Computed)
_POWERS = (5.0, -3.0, 4.0, 9.0, 1.5, -0.5, 17.0)


def _each_literal(setting: Setting) -> Iterator[Pin]:
    for literal in LITERALS[: setting.budget.pinned]:
        for operands in ((literal, (EDGE_COUNT,)), ((EDGE_COUNT,), literal)):
            for palette in (palettes.edges, palettes.ordinary):
                yield Pin(palette, call(setting.op, *operands))
    # Libraries unroll small powers, and take roots for others.
    for power in _POWERS[: setting.budget.pinned // 2] if setting.op in FUNCTIONS else ():
        yield Pin(palettes.ordinary, call(setting.op, (EDGE_COUNT,), power))
    # A library may take a tensor of rank 0 for a number.
    for literal in (LITERALS[0], LITERALS[4], LITERALS[1])[: setting.budget.pinned // 3]:
        yield Pin(palettes.positive, call(setting.op, literal, ()))
        yield Pin(palettes.positive, call(setting.op, (), literal))


def _operands(trial: Trial) -> list[Term | float]:
    """A tensor and a literal, in either order."""
    drawn: tuple[Shape | float, ...] = (draw_shape(trial.draw), trial.draw.choice(LITERALS))
    wanted = trial.pin.call.operands if trial.pin.call else trial.draw.shuffled(drawn)
    return [trial.tensor(x) if isinstance(x, tuple) else x for x in wanted]


@law("literal.leaf", ops=_TAKE_LITERALS, clauses=["number.literal"], pins=_each_literal)
def a_literal_is_a_rank_0_leaf(trial: Trial) -> None:
    """A literal on either side acts as a rank-0 tensor of its once-rounded value, on that side."""
    operands, op = _operands(trial), call(trial.op).op
    leaves = [x if isinstance(x, Term) else trial.filled((), x, "c") for x in operands]
    trial.same(trial.step(op, operands), trial.step(op, leaves))


@law(
    "literal.gradient",
    ops=_TAKE_LITERALS,
    uses=["grad"],
    clauses=["number.literal", "grad.rules"],
    pins=_each_literal,
    effort=0.5,
)
def a_literal_is_a_constant(trial: Trial) -> None:
    """Beside a literal, a tensor has the gradient that it has beside the rank-0 leaf."""
    operands, op = _operands(trial), call(trial.op).op
    leaves = [x if isinstance(x, Term) else trial.filled((), x, "c") for x in operands]
    (x,) = (x for x in operands if isinstance(x, Term))
    with_literal, with_leaf = trial.step(op, operands), trial.step(op, leaves)
    cotangent = trial.cotangent(with_literal, palettes.integers)
    trial.same(trial.grad(with_literal, cotangent, x), trial.grad(with_leaf, cotangent, x))
