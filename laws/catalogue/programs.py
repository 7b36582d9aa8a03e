"""Random programs, with first and second derivatives."""

from collections.abc import Sequence
from math import prod

from gradlaw.laws.generators import palettes
from gradlaw.laws.generators.calls import draw_call_on, has_rank_for
from gradlaw.laws.generators.operands import role_of, words_for
from gradlaw.laws.generators.palettes import Palette
from gradlaw.laws.generators.shapes import draw_shape
from gradlaw.laws.generators.sketch import Term
from gradlaw.laws.search.law import law
from gradlaw.laws.search.setting import Pin, Setting
from gradlaw.laws.search.trial import Trial
from gradlaw.spec.conventions import PROGRAM
from gradlaw.spec.families import DIFFERENTIABLE, MAXIMA, MEANS, having, with_domain
from gradlaw.spec.formats import Format, boolean
from gradlaw.spec.traits import Bilinear, Linear
from gradlaw.spec.verdicts import Verdict

_ORDER_PROOF = tuple(
    op for op in (*having(Linear), *having(Bilinear), *MAXIMA, "abs") if op not in MEANS
)
_ANY = tuple(op for op in DIFFERENTIABLE if op not in with_domain(Format))
# Drawn more often: they join two values, and so make fan-out.
_JOINING = ("add", "mul", "sub", "mul", "add", "mul") * 2
_MOST_ELEMENTS = 200


def _grow(trial: Trial, pool: Sequence[str], palette: Palette | None) -> list[Term]:
    """Draws a program, and gives its last value and its gradients."""
    draw, listed = trial.draw, trial.setting.ops
    shape = (1, 2, 3, 4) if draw.one_in(6) else draw_shape(draw, least_rank=1, empty=False)
    values = [trial.tensor(shape, palette)]
    for _ in range(draw.integer(2, 6)):
        x = values[-1] if not draw.one_in(4) else draw.choice(values)
        usable = [op for op in (*_JOINING, *pool) if op in listed and has_rank_for(op, x.shape)]
        if not usable or prod(x.shape) > _MOST_ELEMENTS:
            break
        if not (drawn := draw_call_on(draw.choice(usable), draw, x.shape, [trial.dtype])):
            continue
        operands: list[Term] = []
        for at, other in enumerate(drawn.shapes):
            if words := words_for(trial.values, drawn, at, trial.dtype, trial.kinds):
                is_computed = words.dtype is boolean and other == x.shape and "less" in listed
                operands.append(x < 0.5 if is_computed else trial.given(words, "c"))
                continue
            if role_of(drawn.op, at):
                operands.append(trial.tensor(other, palette, letter="c"))
                continue
            if not at:
                operands.append(x)
                continue
            earlier = [value for value in values if value.shape == other]
            if not earlier or draw.one_in(3):
                earlier = [trial.tensor(other, palette)]
                values.insert(0, earlier[0])
            operands.append(draw.choice(earlier))
        values.append(trial.step(drawn.op, operands))
    results = [values[-1]]
    if trial.lists("grad") and trial.steps:
        used = trial.program().ancestors([values[-1].name])
        inputs = [x for x in values if x.name in trial.inputs and x.name in used]
        for _ in range(draw.choice((1, 1, 2)) if inputs else 0):
            cotangent = trial.tensor(results[-1].shape, palette or palettes.integers, letter="g")
            results.append(trial.grad(results[-1], cotangent, draw.choice(inputs)))
    return results


def _no_pins(setting: Setting) -> list[Pin]:
    return []


@law("program.steps", ops=[PROGRAM], clauses=["bound.steps", "grad.order"], pins=_no_pins, effort=6)
def every_step_of_a_program_conforms(trial: Trial) -> None:
    """Each step of a random program, and of its derivatives, is right for the operands it got."""
    _grow(trial, _ANY, None)
    trial.conforms()


@law(
    "program.whole",
    ops=[PROGRAM],
    clauses=["bound.certificate", "grad.higher"],
    formats=palettes.ROOMY,
    pins=_no_pins,
    effort=6,
)
def a_fused_program_conforms(trial: Trial) -> None:
    """On order-proof inputs, a random program is right when only its last values are asked for."""
    trial.conforms(_grow(trial, _ORDER_PROOF, palettes.integers))


@law("program.repeats", ops=[PROGRAM], clauses=["tensor.immutable"], pins=_no_pins, effort=2)
def a_case_sent_twice(trial: Trial) -> None:
    """A backend keeps nothing from one case to the next: the same case is right again."""
    _grow(trial, _ANY, palettes.ordinary)
    first, again = (trial.hear(trial.program()) for _ in range(2))
    if first.reply != again.reply:
        trial.tally.reasons.setdefault(Verdict.ALLOWED, set()).add("differs from run to run")
