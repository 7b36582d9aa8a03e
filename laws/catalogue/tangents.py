"""Forward mode: each op's tangent, its agreement with the gradient, and the two modes mixed."""

from collections.abc import Callable, Iterator, Mapping
from fractions import Fraction
from functools import cache
from math import prod
from operator import mul

import numpy as np

from gradlaw.laws.bounds.enclosure import Enclosure
from gradlaw.laws.catalogue.designed import smooth
from gradlaw.laws.generators import palettes
from gradlaw.laws.generators.fixed_calls import long_calls, standard_calls
from gradlaw.laws.generators.palettes import Palette
from gradlaw.laws.generators.sketch import Term
from gradlaw.laws.judge.tangents import has_another_meaning, tangent_bounds
from gradlaw.laws.search.law import each_palette, law
from gradlaw.laws.search.setting import Pin, Setting
from gradlaw.laws.search.trial import Excused, Trial
from gradlaw.spec import ops
from gradlaw.spec.cases import Outputs
from gradlaw.spec.families import DIFFERENTIABLE, MAXIMA, MEANS, REARRANGING, having
from gradlaw.spec.formats import FORMATS, float32, float64
from gradlaw.spec.rounding import exact_value
from gradlaw.spec.traits import Bilinear, Linear
from gradlaw.spec.verdicts import Verdict

_BOUNDED = [dtype for dtype in FORMATS.values() if dtype.bits > 8]
_CHOOSING = (*MAXIMA, *REARRANGING, ops.Abs.name)
_EXACT_ON_INTEGERS = {*having(Linear), *having(Bilinear), *_CHOOSING} - {*MEANS}


def _on_one_call(setting: Setting) -> Iterator[Pin]:
    for call in standard_calls(setting.op, setting.formats):
        yield Pin(smooth(setting.op), call)


def _from_a_short_tie_on(setting: Setting) -> Iterator[Pin]:
    """A claim's case is not shrunk, so the smallest comes first."""
    if setting.op in _CHOOSING:
        yield from (Pin(palettes.ties, x) for x in long_calls(setting.op, 2, [setting.dtype])[:1])
    yield from _on_one_call(setting)


def _for_tangents(setting: Setting) -> Iterator[Pin]:
    if setting.is_ours:
        yield from each_palette(setting)[: 4 if setting.dtype is float32 else 2]
        return
    for pin in _on_one_call(setting):
        yield pin
        yield from [pin._replace(palette=palettes.integers)] * (setting.op in _CHOOSING)


def _applied(trial: Trial, palette: Palette | None = None) -> tuple[list[Term], Term]:
    """Another backend's tangents have a bound on ordinary values alone, so it gets only those."""
    if palette is None:
        is_free = trial.pin.palette or trial.setting.is_ours
        palette = trial.palette if is_free else smooth(trial.op)
    valid = trial.call()
    operands = [trial.operand(valid, at, palette) for at in range(len(valid.operands))]
    y = trial.step(valid.op, operands)
    return trial.differentiable(operands), y


def _seed(trial: Trial, like: Term, letter: str, palette: Palette | None = None) -> Term:
    palette = palette or (trial.palette if trial.setting.is_ours else palettes.ordinary)
    return trial.tensor(like.shape, palette, dtype=like.dtype, letter=letter)


@law(
    "op.tangent",
    ops=DIFFERENTIABLE,
    uses=["jvp"],
    clauses=["tangent.rules", "op.jvp", "bound.tangent"],
    formats=_BOUNDED,
    pins=_for_tangents,
    varies=True,
    effort=0.15,
)
def a_tangent_follows_its_rule(trial: Trial) -> None:
    """The tangent by each operand follows the op's forward rule."""
    operands, y = _applied(trial)
    for x in operands:
        trial.jvp(y, _seed(trial, x, "t"), x)
    trial.conforms()


@law(
    "op.tangent_of_gradient",
    ops=DIFFERENTIABLE,
    uses=["jvp", "grad"],
    clauses=["tangent.higher"],
    formats=[float64, float32],
    one_format=True,
    pins=_on_one_call,
    effort=0.1,
)
def forward_mode_goes_over_reverse(trial: Trial) -> None:
    """A gradient has a tangent, by each operand and by the cotangent."""
    operands, y = _applied(trial)
    cotangent = _seed(trial, y, "g")
    gradient = trial.grad(y, cotangent, trial.draw.choice(operands))
    for x in (cotangent, *operands):
        trial.jvp(gradient, _seed(trial, x, "t"), x)
    trial.conforms()


def _shown(trial: Trial, term: Term) -> list[Fraction]:
    """The backend's own values, whether or not they are the spec's."""
    assert trial.heard
    if not (trial.heard.judgement.verdict.passes and isinstance(trial.heard.reply, Outputs)):
        raise Excused
    words = trial.heard.reply.values[term.name].unpack()
    if not all(map(term.dtype.is_finite, words)):
        raise Excused
    return [exact_value(term.dtype, word) for word in words]


def _allowed_gap(
    trial: Trial,
    bounds: Callable[[], Mapping[str, Enclosure]],
    g: Term,
    pushed: Term,
    v: Term,
    pulled: Term,
) -> float:
    assert trial.heard
    if trial.op in _EXACT_ON_INTEGERS and trial.heard.judgement.verdict is Verdict.EXACT:
        return 0
    program, profile = trial.heard.program, trial.setting.examiner.profile
    if has_another_meaning(program, program.steps[0], profile):
        raise Excused
    sizes = {x: np.abs(np.array(_shown(trial, x), float)) for x in (g, v)}
    if trial.op in _CHOOSING:  # a tie may be shared out, but in both modes alike
        roundings = 4 * (prod(v.shape) + prod(g.shape)) * 2.0**-trial.dtype.precision
        return float(roundings * sizes[g].sum() * sizes[v].max(initial=0))
    pairs = [(bounds()[pushed.name], sizes[g]), (bounds()[pulled.name], sizes[v])]
    if any(x.doubt.any() for x, _ in pairs):
        raise Excused
    return float(sum(np.sum(np.ravel(x.high - x.low) * weights) for x, weights in pairs))


@law(
    "tangent.adjoint",
    ops=DIFFERENTIABLE,
    uses=["jvp", "grad"],
    clauses=["tangent.adjoint"],
    formats=[float64, float32],
    one_format=True,
    pins=_from_a_short_tie_on,
    effort=0.1,
)
def the_two_modes_are_adjoint(trial: Trial) -> None:
    """<Jv, g> = <v, J'g>, where Jv is the tangent and J'g the gradient: exactly where integers
    keep every sum exact, at ties too, and elsewhere within the bounds of the two."""
    is_exact = trial.op in _EXACT_ON_INTEGERS
    palette = palettes.integers if is_exact else palettes.ordinary
    own = palettes.ties if trial.pin.palette is palettes.ties else palette
    operands, y = _applied(trial, own if is_exact else smooth(trial.op))
    g, tangents = _seed(trial, y, "g", palette), [_seed(trial, x, "t", palette) for x in operands]
    both = [
        (v, trial.jvp(y, v, x), trial.grad(y, g, x))
        for x, v in zip(operands, tangents, strict=True)
    ]
    trial.conforms()

    @cache
    def bounds() -> Mapping[str, Enclosure]:
        assert trial.heard
        return tangent_bounds(trial.heard.program, trial.setting.examiner.profile)

    def inner(a: Term, b: Term) -> Fraction:
        return sum(map(mul, _shown(trial, a), _shown(trial, b)), Fraction(0))

    for v, pushed, pulled in both:
        left, right = inner(pushed, g), inner(v, pulled)
        trial.holds(
            left == right or abs(left - right) <= _allowed_gap(trial, bounds, g, pushed, v, pulled),
            f"<Jv, g> is {float(left)}, but <v, J'g> is {float(right)}.",
        )
