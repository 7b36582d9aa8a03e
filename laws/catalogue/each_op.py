"""The laws that every op has. On our own implementations they say that `fast` is `reference`."""

from collections.abc import Iterable, Iterator

from gradlaw.laws.generators import palettes
from gradlaw.laws.generators.calls import Call
from gradlaw.laws.generators.fixed_calls import bulky_calls, ladder, long_calls, standard_calls
from gradlaw.laws.generators.sketch import invalid_programs
from gradlaw.laws.search import budgets
from gradlaw.laws.search.law import each_palette, law
from gradlaw.laws.search.trial import LAYOUTS, Pin, Setting, Trial
from gradlaw.spec.declaration import OPS, Composite, Op
from gradlaw.spec.families import BINARY, FORWARD_OPS, FUNCTIONS, MAXIMA, UNARY, having
from gradlaw.spec.parameters import integer, integers, reader_of

_MOST_TELLING = (palettes.edges, palettes.specials, palettes.ordinary, palettes.offset)


def on_the_standard_call(setting: Setting) -> Iterator[Pin]:
    """Every pair of edge values, then each palette, and then each layout."""
    calls = standard_calls(setting.op, setting.formats)
    pins = each_palette(setting)
    if setting.examiner.backend.is_ours and setting.op in (*BINARY, *UNARY):
        yield from pins  # the standard call is long, and `reference` is slow
        pins = []
    for call in calls:
        yield from (pin._replace(call=call) for pin in (Pin(palettes.edges), *pins))
    yield from _in_each_layout(setting)


def _in_each_layout(setting: Setting) -> Iterator[Pin]:
    if setting.budget.is_one_shape or setting.budget.is_brief:
        return
    op, shapes = standard_calls(setting.op, setting.formats)[0]
    if setting.op in (*BINARY, *UNARY):  # a single axis cannot be transposed
        shapes = ((3, 5),) * len(shapes)
    yield from (Pin(palettes.ordinary, Call(op, shapes), layout=layout) for layout in LAYOUTS)


def _what_gradients_leave(setting: Setting) -> Iterable[Pin]:
    """The gradient's law judges the forward step of its pinned examples too."""
    pins = on_the_standard_call(setting)
    if "grad" not in setting.examiner.backend.greeting.ops:
        return pins
    return (pin for pin in pins if pin.palette in _MOST_TELLING)


@law(
    "op.value",
    ops=FORWARD_OPS,
    clauses=["shape.rule", "tensor.immutable", *(f"op.{op}" for op in having(Composite))],
    pins=_what_gradients_leave,
)
def an_op_gives_what_its_clause_says(trial: Trial) -> None:
    """An op gives the format, shape and words of its clause, and leaves its operands unchanged."""
    trial.applied()
    trial.conforms()


def _for_gradients(setting: Setting) -> Iterable[Pin]:
    is_brief = setting.examiner.backend.is_ours and setting.budget.is_brief
    return each_palette(setting) if is_brief else on_the_standard_call(setting)


@law(
    "op.gradient",
    ops=FORWARD_OPS,
    uses=["grad"],
    clauses=["grad.rules", "tensor.immutable"],
    pins=_for_gradients,
)
def a_gradient_follows_its_rule(trial: Trial) -> None:
    """Each operand's gradient follows the op's rule, and the backward pass changes no value."""
    operands, y = trial.applied()
    cotangent = trial.cotangent(y)
    for x in operands:
        trial.grad(y, cotangent, x)
    trial.conforms()


def _on_smooth_values(setting: Setting) -> list[Pin]:
    return [Pin(palettes.ordinary), Pin(palettes.positive)][: setting.budget.pinned // 2]


@law(
    "op.second_derivative",
    ops=FORWARD_OPS,
    uses=["grad"],
    clauses=["grad.higher"],
    pins=_on_smooth_values,
    effort=0.25,
)
def a_gradient_has_a_gradient(trial: Trial) -> None:
    """A gradient can be differentiated in its turn, by each operand and by the cotangent."""
    operands, y = trial.applied()
    cotangent = trial.cotangent(y)
    gradient = trial.grad(y, cotangent, trial.draw.choice(operands))
    second_cotangent = trial.cotangent(gradient)
    for x in (cotangent, *operands):
        trial.grad(gradient, second_cotangent, x)
    trial.conforms()


def _up_the_ladder(setting: Setting) -> Iterator[Pin]:
    budget, op = setting.budget, setting.op
    # Sums are judged on order-proof values, since no bound is sharp over thousands of terms.
    usual = palettes.positive if op in FUNCTIONS else palettes.integers
    others = [palettes.one_nan, palettes.ordinary, palettes.runs]
    others += [palettes.ties, palettes.negative] if op in MAXIMA else [palettes.one_infinity]
    leads = budgets.leads(setting.dtype, setting.examiner.backend)
    lengths = ladder(budget.top if leads else min(budget.top, 12))
    for rung, length in enumerate(lengths[:-1]):
        if (budget.every_length and (leads or length < 70)) or (length == 17 and budget.bulky):
            calls = long_calls(op, length, setting.formats[:2])
            # Where it would take too long, the axes take turns, and the seed says which goes first.
            turn = calls[(rung + setting.seed) % len(calls)]
            every_axis = leads and length < 2**budget.top // 8 - 1
            yield from (Pin(usual, call) for call in (calls if every_axis else [turn]))
            if length < 1100:
                yield Pin(others[(rung // 3 + setting.seed) % len(others)], turn)
    for length in budget.bulky if leads else budget.bulky[:1]:
        for call in bulky_calls(op, length):
            yield from (Pin(palette, call) for palette in (usual, *others[: 2 * (length < 64)]))
    calls = long_calls(op, lengths[-1], setting.formats[:2])
    for index, call in enumerate(calls[:1] if budget.is_one_shape else calls):
        count = budget.pinned // 3 if index == 0 or op in MAXIMA else 1
        yield from (Pin(palette, call) for palette in (usual, *others[:count]))


@law("op.sizes", ops=FORWARD_OPS, clauses=["verdict.sizes"], pins=_up_the_ladder, effort=0)
def size_changes_nothing(trial: Trial) -> None:
    """An op and its gradient mean the same at every length of every axis."""
    operands, y = trial.applied()
    if "grad" in trial.setting.examiner.backend.greeting.ops:
        cotangent = trial.cotangent(y, palettes.integers)
        for x in operands:
            trial.grad(y, cotangent, x)
    trial.conforms()


def _has_an_integer(op: type[Op]) -> bool:
    """With none, an op of one operand has no near miss that a backend is sent."""
    return any(reader_of(field.type) in (integer, integers) for field in op.declared.values())


def _invalid(setting: Setting) -> list[Pin]:
    programs = invalid_programs(setting.op, setting.dtype, setting.formats)
    return [Pin(palettes.integers, program=program) for program in programs]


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
    assert trial.pin.program is not None
    trial.hear(trial.pin.program)
