"""The composites that `fast` computes in one step."""

from typing import cast

from gradlaw.fast.kernels import FUSIONS
from gradlaw.laws.generators import palettes
from gradlaw.laws.generators.calls import call
from gradlaw.laws.generators.sketch import Term
from gradlaw.laws.search.law import each_palette, law
from gradlaw.laws.search.setting import Pin, Setting
from gradlaw.laws.search.trial import Trial
from gradlaw.spec.declaration import Composite
from gradlaw.spec.families import having
from gradlaw.spec.ops import Pool


def _with_overlaps(setting: Setting) -> list[Pin]:
    """The order of a gradient's sum shows only where many windows share an element."""
    is_pool = setting.op in having(Pool) and not setting.budget.is_brief
    pools = [call(setting.op, (1, 6, 5, 5), size=3, stride=1)] if is_pool else []
    return [*each_palette(setting), *(Pin(palettes.ordinary, valid) for valid in pools)]


@law(
    "composite.fusion",
    ops=list(FUSIONS),
    uses=["grad"],
    clauses=["grad.rules", "grad.higher", *(f"op.{name}" for name in FUSIONS)],
    of_the_spec=True,
    pins=_with_overlaps,
    effort=0.3,
    varies=True,
)
def a_fused_composite_equals_its_composition(trial: Trial) -> None:
    """A fused composite has its composition's words: in its value, and in gradients of gradients.

    Each order is claimed before the next is asked for, since an implementation may fuse only the
    programs that stop at the first.
    """
    every, fused = trial.applied()
    step, operands = trial.steps[-1], trial.differentiable(every)
    named = {x.name: x for x in every}
    tensors = [x if isinstance(x, Term) else fused.constant(x) for x in step.operands(named)]
    composed = cast("Term", cast("Composite", step.declaration).compose(*tensors))
    if not operands:
        trial.same(fused, composed)
        return
    cotangent = trial.cotangent(fused)
    first = [[trial.grad(y, cotangent, x) for y in (fused, composed)] for x in operands]
    for actual, expected in [(fused, composed), *first]:
        trial.same(actual, expected)
    # Through a square, the gradient depends on the value as well as on the operands.
    slopes = [trial.grad(y * y, cotangent, operands[-1]) for y in (fused, composed)]
    direction = trial.cotangent(slopes[0])
    trial.same(*(trial.grad(slope, direction, operands[0]) for slope in slopes))
