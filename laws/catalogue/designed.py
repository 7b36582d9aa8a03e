"""What the designed laws share. Their calls are the same for every seed."""

from gradlaw.laws.generators import palettes, rows
from gradlaw.laws.generators.calls import Call
from gradlaw.laws.generators.designs import designed_call
from gradlaw.laws.generators.fixed_calls import long_calls
from gradlaw.laws.generators.palettes import Palette
from gradlaw.laws.generators.sketch import Term
from gradlaw.laws.search.setting import Setting
from gradlaw.laws.search.trial import Trial
from gradlaw.spec import ops, traits
from gradlaw.spec.families import (
    DECISIONS,
    DIFFERENTIABLE,
    FUNCTIONS,
    FUSED,
    MEANS,
    MOVES,
    PRODUCTS,
    REARRANGING,
    REPEATS,
    SUMS,
    curve_of,
    having,
)
from gradlaw.spec.formats import FORMATS
from gradlaw.spec.ops.elementwise import Curve
from gradlaw.spec.shapes import Shape
from gradlaw.spec.verdicts import Verdict

IMAGES = tuple(dict.fromkeys(having(traits.OnImages) + having(traits.Convolves)))
LOGITS, STAIRCASES = having(ops.OfLogits), having(ops.Staircase)
LIGHT = (*MOVES, *DECISIONS, *STAIRCASES)
"""They round nothing, so one format tells much of the others."""
IN_ROWS = tuple(op for op in FUSED if op not in having(traits.Elementwise))
ADDING = (*SUMS, *PRODUCTS, *MEANS, *IN_ROWS)
FROM_16_BITS = tuple(dtype for dtype in FORMATS.values() if dtype.bits >= 16)
_FEW_LANES, _SMALL_IMAGE = 16, (2, 3, 6, 7, 2)


def exercise(trial: Trial) -> None:
    """The op and its gradients: each step is judged, and measured where its values allow."""
    calls = (trial.applied() for _ in range(trial.pin.copies))
    applied = [(trial.differentiable(operands), y) for operands, y in calls]
    if trial.lists("grad") and trial.op in DIFFERENTIABLE and not trial.pin.is_forward:
        forward = trial.program()
        for operands, y in applied:
            cotangent = _cotangent(trial, operands[0], y)
            for x in operands:
                trial.grad(y, cotangent, x)
        if trial.is_accurate(trial.program()) is Verdict.UNSUPPORTED:
            trial.is_accurate(forward)
    else:
        trial.is_accurate(trial.program())


def _cotangent(trial: Trial, x: Term, y: Term) -> Term:
    if trial.pin.echoes and (x.dtype, x.shape) == (y.dtype, y.shape):
        return x
    usual = rows.scattered if trial.palette in rows.CONTINUOUS else palettes.integers
    return trial.cotangent(y, trial.pin.cotangent or usual)


def telling(op: str) -> Palette:
    """Values on which a lost or misplaced element shows at any size."""
    if op in FUNCTIONS:
        return palettes.positive
    if op in having(ops.ProdAlong):
        return palettes.near_one
    is_fine = op in (*FUSED, *MOVES, *STAIRCASES, *REARRANGING, *having(ops.Ranking), "remainder")
    return rows.scattered if is_fine and op not in REPEATS else palettes.integers


def smooth(op: str) -> Palette:
    """Values at which the op has a derivative."""
    has_an_edge = curve_of(op) & (Curve.OF_POSITIVES | Curve.ABOVE_MINUS_ONE)
    return palettes.positive if has_an_edge else palettes.ordinary


def call_of(setting: Setting, size: Shape, level: int = 0, rank: int = 2) -> Call:
    capped = tuple(min(extent, setting.budget.longest + at) for at, extent in enumerate(size))
    if setting.op in IMAGES and setting.budget.longest < _FEW_LANES:  # a window multiplies the work
        capped = tuple(map(min, capped, _SMALL_IMAGE))
    return designed_call(
        setting.op, capped, rank, level, setting.formats[level % len(setting.formats)]
    )


def long_calls_of(setting: Setting, length: int) -> list[Call]:
    top = setting.budget.top
    return long_calls(
        setting.op, length if length < 2 ** (top + 1) else 2**top + 1, setting.formats[:2]
    )
