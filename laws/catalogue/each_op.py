"""The laws that every op has. On our own implementations they say that `fast` is `reference`."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from math import prod

from gradlaw.backends.base import reply_of
from gradlaw.laws.generators import palettes
from gradlaw.laws.generators.calls import Call, draw_call_on, has_rank_for
from gradlaw.laws.generators.fixed_calls import standard_calls
from gradlaw.laws.generators.sketch import invalid_programs, one_call
from gradlaw.laws.generators.sources import FixedSource
from gradlaw.laws.search.law import each_palette, law
from gradlaw.laws.search.setting import Layouts, Pin, Setting
from gradlaw.laws.search.trial import Trial
from gradlaw.laws.search.ulps import samples
from gradlaw.laws.search.witnesses import Witnesses
from gradlaw.spec.cases import NotOffered
from gradlaw.spec.conventions import CONVENTIONS
from gradlaw.spec.declaration import OPS, Composite, Op
from gradlaw.spec.families import DIFFERENTIABLE, FORWARD_OPS, FUNCTIONS, having
from gradlaw.spec.ops import Remainder, Staircase
from gradlaw.spec.parameters import Diagonal, integer, integers, reader_of
from gradlaw.spec.traits import Elementwise
from gradlaw.spec.verdicts import Aspect

_MOST_TELLING = (palettes.edges, palettes.specials, palettes.ordinary, palettes.offset)
_ELEMENTWISE, _STEPPING = having(Elementwise), (*having(Staircase), Remainder.name)


def _as_offered(valid: Call, setting: Setting) -> Call:
    """Most pins share this call, so one parameter that is not offered must not cost them all."""
    plain = Call(replace(valid.op, **valid.op.defaults()), valid.operands)
    if plain == valid or plain.result is None:
        return valid
    kinds = setting.greeting.kinds
    program = one_call(valid, setting.dtype, FixedSource(), [palettes.integers], None, kinds)
    return plain if isinstance(reply_of(setting.examiner.backend, program), NotOffered) else valid


def on_the_standard_call(setting: Setting) -> Iterator[Pin]:
    """Every pair of edge values, then each palette, and then each layout."""
    calls = [_as_offered(call, setting) for call in standard_calls(setting.op, setting.formats)]
    pins = each_palette(setting) + [Pin(palettes.halves)] * (setting.op in _STEPPING)
    if setting.is_ours and setting.op in _ELEMENTWISE:
        yield from pins  # the standard call is long, and `reference` is slow
        pins = []
    for call in calls:
        yield from (pin._replace(call=call) for pin in (Pin(palettes.edges), *pins))
    yield from _in_each_layout(setting, calls[0])


def _in_each_layout(setting: Setting, valid: Call) -> Iterator[Pin]:
    if setting.budget.is_one_shape or setting.budget.is_brief:
        return
    op, shapes = valid
    if setting.op in _ELEMENTWISE:  # a single axis cannot be transposed
        shapes = ((3, 5),) * len(shapes)
    for layout in ("column-major", "sliced", "broadcast"):
        yield Pin(palettes.ordinary, Call(op, shapes), layouts=Layouts(layout, layout, layout))


def _what_gradients_leave(setting: Setting) -> Iterable[Pin]:
    """The gradient's law judges the forward step of its pinned examples too."""
    pins = on_the_standard_call(setting)
    if "grad" not in setting.greeting.ops or setting.op not in DIFFERENTIABLE:
        return pins
    return (pin for pin in pins if pin.palette in _MOST_TELLING)


def _across_the_range(setting: Setting) -> list[Pin]:
    """The inputs on which `probe` measures a function's error."""
    if setting.op not in FUNCTIONS or setting.is_ours:
        return []
    return [Pin(palettes.any_word, program=x) for x in samples(setting.op, setting.dtype)]


def degenerate(setting: Setting) -> Iterator[Pin]:
    """A library takes a shortcut where there is one element, or none."""
    for shape in ((), (1,), (1, 1), (1, 1, 1, 1), (0,), (2, 0), (0, 2), (0, 1, 3, 3)):
        source = FixedSource(setting.op, shape)
        if has_rank_for(setting.op, shape) and (
            valid := draw_call_on(setting.op, source, shape, setting.formats)
        ):
            yield Pin(palettes.negative_zeros, valid)
            yield from [Pin(palettes.ordinary, valid)] * (len(shape) < 3 and prod(shape))


def _with_a_blind_query(setting: Setting) -> list[Pin]:
    """Drawn masks seldom hide every key."""
    if setting.op not in CONVENTIONS["no_key"].ops:
        return []
    witnesses = Witnesses(setting.op, setting.dtype, setting.greeting, breadth=0)
    return [Pin(palettes.integers, program=x) for x in witnesses.no_key()]


def _for_values(setting: Setting) -> Iterator[Pin]:
    yield from _what_gradients_leave(setting)
    yield from _with_a_blind_query(setting)
    yield from _across_the_range(setting)
    if setting.budget.depth >= 2 and setting.budget.shapes is None:
        yield from degenerate(setting)


@law(
    "op.value",
    ops=FORWARD_OPS,
    clauses=["shape.rule", "tensor.immutable", *(f"op.{op}" for op in having(Composite))],
    pins=_for_values,
    varies=True,
)
def an_op_gives_what_its_clause_says(trial: Trial) -> None:
    """An op gives the format, shape and words of its clause, and leaves its operands unchanged."""
    if trial.pin.program:
        trial.hear(trial.pin.program)
    else:
        trial.applied()
        trial.conforms()


def _for_gradients(setting: Setting) -> Iterable[Pin]:
    is_brief = setting.is_ours and setting.budget.is_brief
    return each_palette(setting) if is_brief else on_the_standard_call(setting)


@law(
    "op.gradient",
    ops=DIFFERENTIABLE,
    uses=["grad"],
    clauses=["grad.rules", "tensor.immutable"],
    pins=_for_gradients,
    varies=True,
)
def a_gradient_follows_its_rule(trial: Trial) -> None:
    """Each operand's gradient follows the op's rule, and the backward pass changes no value."""
    operands, y = trial.applied()
    operands, cotangent = trial.differentiable(operands), trial.cotangent(y)
    for x in operands:
        trial.grad(y, cotangent, x)
    trial.conforms()


def _on_smooth_values(setting: Setting) -> list[Pin]:
    return [Pin(palettes.ordinary), Pin(palettes.positive)][: setting.budget.pinned // 2]


@law(
    "op.second_derivative",
    ops=DIFFERENTIABLE,
    uses=["grad"],
    clauses=["grad.higher"],
    pins=_on_smooth_values,
    varies=True,
    effort=0.25,
)
def a_gradient_has_a_gradient(trial: Trial) -> None:
    """A gradient can be differentiated in its turn, by each operand and by the cotangent."""
    operands, y = trial.applied()
    operands, cotangent = trial.differentiable(operands), trial.cotangent(y)
    gradient = trial.grad(y, cotangent, trial.draw.choice(operands))
    second_cotangent = trial.cotangent(gradient)
    for x in (cotangent, *operands):
        trial.grad(gradient, second_cotangent, x)
    trial.conforms()


def _has_an_integer(op: type[Op]) -> bool:
    """With none, an op of one operand has no near miss that a backend is sent."""
    fields = (field for field in op.declared.values() if field.type is not Diagonal)
    return any(reader_of(field.type) in (integer, integers) for field in fields)


def _invalid(setting: Setting) -> list[Pin]:
    every = invalid_programs(setting.op, setting.dtype, setting.formats)
    programs = [x for x in every if not setting.greeting.lacks(x)]
    valid = Pin(palettes.integers, standard_calls(setting.op, setting.formats)[0])
    return [valid, *(Pin(palettes.integers, program=program) for program in programs)]


@law(
    "op.refusals",
    ops=[op for op in FORWARD_OPS if OPS[op].arity != 1 or _has_an_integer(OPS[op])],
    clauses=["error.names", "number.promotion"],
    one_format=True,
    pins=_invalid,
    effort=0,
)
def what_has_no_meaning_is_refused(trial: Trial) -> None:
    """An op refuses the shapes, formats and parameters that its clause does not cover."""
    if trial.pin.program:
        trial.hear(trial.pin.program)
        return
    # An op that raises whatever it is given has refused nothing.
    trial.applied()
    hearing = trial.setting.examiner.hear(trial.program())
    if hearing.judgement.fault and hearing.judgement.fault.aspect is Aspect.REFUSED:
        trial.hear(hearing.program)
