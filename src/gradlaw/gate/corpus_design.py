"""Which of the cases that `check` sends go into a corpus: the gate has a minute for them all."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import MISSING, replace
from math import ceil, prod
from typing import Any, NamedTuple

from gradlaw.backends.adapter import Adapter
from gradlaw.laws.catalogue import LAWS
from gradlaw.laws.catalogue.designed import long_calls_of, telling
from gradlaw.laws.catalogue.each_op import degenerate
from gradlaw.laws.generators import palettes
from gradlaw.laws.generators.calls import Call, call, draw_call
from gradlaw.laws.generators.designs import LEVELS
from gradlaw.laws.generators.fixed_calls import standard_calls
from gradlaw.laws.generators.layouts import LAYOUTS, repeats_values
from gradlaw.laws.generators.sources import FixedSource
from gradlaw.laws.search.budgets import BUDGETS
from gradlaw.laws.search.examiner import Examiner
from gradlaw.laws.search.law import Statement
from gradlaw.laws.search.setting import Layouts, Pin, Setting
from gradlaw.laws.search.ulps import _every_kind
from gradlaw.spec import families
from gradlaw.spec.conventions import PROGRAM
from gradlaw.spec.formats import FORMATS, KINDS, Format, bfloat16, float16, float32
from gradlaw.spec.ops import OPS, BatchNorm, Conv2d
from gradlaw.spec.profile import SPEC
from gradlaw.spec.program import Program
from gradlaw.spec.shapes import replace_axis
from gradlaw.spec.symptoms import BACKWARD, FORWARD, SECOND

# A case that names a second format takes the first of these, which most backends list.
_FORMATS = tuple(dict.fromkeys([float32, float16, bfloat16, *FORMATS.values()]))
_LISTS_ALL = Adapter("corpus", dtypes=_FORMATS, ops=dict.fromkeys(families.PUBLIC_OPS, lambda: 0))
_LISTS_ALL.greeting = replace(
    _LISTS_ALL.greeting, kinds=tuple(KINDS.values()), extras=frozenset(families.EXTRAS)
)
_IN_PROGRAMS = frozenset({"add", "sub", "mul", "sum"})

# The percentage of a part's pins that are kept, and of those that keep their gradients, in formats
# of 32, 16, 64 and 8 bits. Two formats of one width get different halves. Other parts are whole.
_WIDTHS = (32, 16, 64, 8)
_SHARES = {
    "values": ((100, 100), (100, 50), (50, 25), (50, 0)),
    "defaults": ((100, 50), (25, 10), (25, 10), (0, 0)),
    "literals": ((100, 60), (50, 25), (35, 15), (25, 0)),
    "degenerate": ((100, 75), (25, 10), (25, 10), (10, 0)),
    "drawn": ((60, 40), (20, 10), (10, 10), (5, 5)),
    "long": ((100, 100), (100, 100), (60, 30), (100, 50)),
    "tails": ((100, 100), (100, 50), (75, 25), (0, 0)),
    "rare": ((100, 75), (75, 35), (35, 15), (25, 10)),
    "rungs": ((70, 35), (30, 15), (0, 0), (0, 0)),
    "layouts": ((100, 100), (100, 75), (0, 0), (0, 0)),
    "levels": ((100, 100), (100, 100), (100, 50), (30, 15)),
    "parameters": ((100, 70), (100, 50), (100, 0), (0, 0)),
    "pairs": ((70, 40), (35, 20), (35, 0), (0, 0)),
    "plain": ((100, 70), (30, 15), (0, 0), (0, 0)),
    "precision": ((100, 75), (100, 60), (60, 30), (0, 0)),
}
# Of what is left, this much is kept in each width. Corpus 2 has all of it.
_SAMPLED, _NEVER_SAMPLED = (1, 0.4, 0.1, 0.1), ("edges", "values", "degenerate", "survey", "far")
# A long-axis pin of fewer elements costs next to nothing, and is always kept.
_CHEAP = 32
_MOST_TELLING = (palettes.edges, palettes.ordinary, palettes.specials, palettes.negative)
# To an elementwise op, these are among the edges.
_OF_FEW_WORDS = (
    *(palettes.integers, palettes.ties, palettes.zeros, palettes.negative_zeros),
    *(palettes.one_nan, palettes.one_infinity, palettes.runs),
)


class Part(NamedTuple):
    name: str
    body: Statement
    pins: Sequence[Pin]
    compiled: int
    """How many of its shapes a backend that compiles gets."""
    directions: Sequence[str] = (FORWARD, BACKWARD)
    times: int = 1
    """How often each case is sent."""
    shows_inputs: bool = False
    """Whether every case asks for its inputs back, and not just some."""


def setting_of(op: str, dtype: Format) -> Setting:
    budget = BUDGETS["standard"].fitted(_LISTS_ALL, dtype)
    if dtype.is_float and dtype.bits == 8:
        budget = replace(budget, top=12, depth=0, shapes=0)
    if op in (*families.UNARY, *families.MOVES):  # there is less to cross
        rounds = 1 if dtype is not float32 else 3 if op in families.UNARY else 5
        budget = replace(budget, crossings=LEVELS * rounds)
    joined = _IN_PROGRAMS if op == PROGRAM else frozenset({op})
    return Setting(Examiner(_LISTS_ALL, SPEC), budget, 0, op, dtype, joined)


def _pins(name: str, setting: Setting, **budget: Any) -> list[Pin]:
    law, setting = LAWS[name], setting._replace(budget=replace(setting.budget, **budget))
    return list(law.pins(setting)) if setting.op in law.ops and setting.dtype in law.formats else []


def _main_law(op: str) -> str:
    return "op.gradient" if op in families.DIFFERENTIABLE else "op.value"


def _only_moves(op: str) -> bool:
    """And so does its gradient."""
    return op in families.MOVES and op not in families.REPEATS


def _values(setting: Setting) -> tuple[list[Pin], list[Pin]]:
    """On the standard call: the most telling values, and the others."""
    pins = [pin for pin in _pins(_main_law(setting.op), setting) if pin.call and not pin.layouts]
    always = _MOST_TELLING[: 4 if setting.dtype is float32 else 2 if setting.dtype.bits > 8 else 1]
    needless = _OF_FEW_WORDS if setting.op in (*families.UNARY, *families.BINARY) else ()
    others = [pin for pin in pins if pin.palette not in (*always, *needless)]
    return [pin for pin in pins if pin.palette in always], others * (not _only_moves(setting.op))


def _with_defaults(setting: Setting) -> Iterator[Pin]:
    """For a backend that offers no other parameters."""
    for valid in standard_calls(setting.op, setting.formats):
        defaults = {k: x.default for k, x in valid.op.declared.items() if x.default is not MISSING}
        plain = Call(replace(valid.op, **defaults), valid.operands)
        if plain != valid and plain.result is not None:
            yield from (Pin(palette, plain) for palette in palettes.PALETTES)


def _drawn(setting: Setting) -> Iterator[Pin]:
    """Small calls of any shape and parameters, a third of them on views."""
    source = FixedSource(setting.op, setting.dtype.name)
    for index, palette in enumerate(palettes.PALETTES):
        layouts = Layouts(*(source.choice([None, *LAYOUTS]) for _ in Layouts._fields))
        valid = draw_call(setting.op, source, setting.formats)
        if index % 2 and setting.dtype.is_float:
            valid = setting.variant(valid, index // 2) or valid
        yield Pin(palette, valid, layouts=None if index % 3 else layouts)


def _surveys(setting: Setting) -> list[Pin]:
    """A lock keeps every word of the first. The second has every input of a 16-bit format."""
    sizes = (2**14, 2**16) if setting.dtype.bits > 8 else (2**8,)
    count = len(OPS[setting.op].operands) if setting.op in families.FUNCTIONS else 0
    return [Pin(_every_kind, call(setting.op, *[(n,)] * count)) for n in sizes if count]


def _size(pin: Pin) -> int:
    return max(map(prod, pin.call.shapes)) if pin.call else 0


def _sizes(setting: Setting) -> dict[str, list[Pin]]:
    """Long axes, each remainder, rare values on both, and the rungs of the ladder between them."""
    depth, usual = setting.budget.depth, telling(setting.op)
    long, short = (_pins("op.sizes", setting, depth=min(depth, x)) for x in (0, 1))
    rungs = [pin for pin in _pins("op.sizes", setting, depth=min(depth, 2)) if pin not in short]
    for turn, length in enumerate((8, 16, 64, 128, 256, 512, 1024, 2048, 2**13 + 1, 2**15)):
        calls = long_calls_of(setting, length) if depth > 1 else []
        rungs += [Pin(usual, calls[turn % len(calls)])] if calls else []
    common = [pin for pin in short if pin.palette is usual or _size(pin) > 2**16]
    return {
        "long": [pin for pin in common if pin in long],
        "tails": [pin for pin in common if pin not in long],
        "rare": [pin for pin in short if pin not in common],
        "rungs": rungs,
    }


def _layouts(setting: Setting) -> dict[str, list[Pin]]:
    """Each layout, and the crossings: the first few hold every level, and the rest their pairs.

    A backend with no views must get every rank and parameter too, so some are also sent plain.
    """
    crossings = _pins("op.layouts", setting, depth=0)
    each = [pin for pin in _pins("op.layouts", setting) if pin not in crossings]
    plain = [pin._replace(layouts=None) for pin in crossings[-LEVELS:]]
    has_more = OPS[setting.op].declared.keys() - {"axis"} or setting.op in families.PRODUCTS
    rest = "parameters" if has_more and not _only_moves(setting.op) else "pairs"
    return {"layouts": each, "levels": crossings[:LEVELS], rest: crossings[LEVELS:], "plain": plain}


def _harmless(pin: Pin) -> Iterator[Pin]:
    """With AVX2, torch corrupts its heap in one gradient, and then any later case may crash.

    That is a strided 1x1 convolution's, of a channels-last image with few channels. And that of
    `batch_norm` reads past the end of a weight that is a broadcast, and gets whatever is there.
    """
    is_broadcast = pin.layouts and repeats_values(pin.layouts.others)
    if pin.call and isinstance(pin.call.op, BatchNorm) and is_broadcast:
        pin = pin._replace(is_forward=True)
    if pin.call and isinstance(pin.call.op, Conv2d) and "channels-last" in (pin.layouts or ()):
        image, filters, *bias = pin.call.shapes
        if filters[2:] == (1, 1) and pin.call.op.stride > 1 and filters[1] % 16:
            groups = pin.call.op.groups
            wider = replace_axis(image, 1, 16 * groups), replace_axis(filters, 1, 16), *bias
            yield pin._replace(call=Call(pin.call.op, wider))
            pin = pin._replace(is_forward=True)
    yield pin


def _thinned(name: str, pins: Sequence[Pin], setting: Setting) -> Iterator[Pin]:
    width = _WIDTHS.index(setting.dtype.bits)
    kept, with_gradients = _SHARES[name][width] if name in _SHARES else (100, 100)
    turn = 50 * [x for x in _FORMATS if x.bits == setting.dtype.bits].index(setting.dtype)
    ranks = FixedSource(setting.op, name).shuffled(range(len(pins)))
    for pin, rank in zip(pins, ranks, strict=True):
        percentile = (100 * rank // len(pins) + turn) % 100
        if percentile < kept:
            yield from _harmless(
                pin._replace(is_forward=pin.is_forward or percentile >= with_gradients)
            )


def _sampled(name: str, pins: list[Pin], setting: Setting) -> list[Pin]:
    """Never none, and others in each format."""
    share = _SAMPLED[_WIDTHS.index(setting.dtype.bits)]
    count = len(pins) if name in _NEVER_SAMPLED else ceil(share * len(pins))
    order = FixedSource(setting.op, name, setting.dtype.name).shuffled(range(len(pins)))
    cheap = (at for at in order if name == "long" and _size(pins[at]) < _CHEAP)
    return [pins[at] for at in sorted({*order[:count], *cheap}) if not _is_slow(pins[at])]


def _is_slow(pin: Pin) -> bool:
    """A library may take a convolution's groups one at a time."""
    return bool(pin.call and pin.call.op.parameters.get("groups", 1) > 2**13)


def _times(pins: Sequence[Pin], setting: Setting) -> int:
    """A race is sought as long as `check` seeks it only in a sum, whose answer is short."""
    is_short = all(pin.call and prod(pin.call.result or ()) <= 2 for pin in pins)
    is_cheap = is_short and setting.op in (*families.SUMS, *families.MEANS)
    return (
        setting.budget.repeats // (1 if setting.dtype is float32 else 4) // (1 if is_cheap else 8)
    )


def parts_of(setting: Setting) -> Iterator[Part]:
    op, is_lead = setting.op, setting.dtype is float32

    def part(name: str, law: str, pins: Iterable[Pin] | None = None, compiled: int = 0) -> Part:
        chosen = _pins(law, setting) if pins is None else list(pins)
        kept = _sampled(name, list(_thinned(name, chosen, setting)), setting)
        return Part(name, LAWS[law].body, kept, compiled)

    if not setting.dtype.is_float:
        exact = LAWS["cast.kinds" if op in LAWS["cast.kinds"].ops else "op.kinds"]
        small = [*_drawn(setting)][:3] * (op not in LAWS["cast.kinds"].ops)
        yield Part("kinds", exact.body, [*exact.pins(setting), *small], 2, [FORWARD])
        return
    if op in (PROGRAM, *families.ARITHMETIC):  # values used many times, whose gradients add up
        pins = [Pin(palettes.ordinary)] * (12 if is_lead else 2) * (3 if op == PROGRAM else 1)
        programs = part("programs", "program.repeats", pins, 5 * (op == PROGRAM))
        yield programs._replace(shows_inputs=True)
    if op == PROGRAM:
        return
    standard, drawn, main = standard_calls(op, setting.formats), [*_drawn(setting)], _main_law(op)
    for name, pins in zip(("edges", "values"), _values(setting), strict=True):
        yield part(name, main, pins, len(standard))
    yield part("defaults", main, _with_defaults(setting), is_lead)
    yield part("degenerate", main, degenerate(setting))
    yield part("drawn", main, drawn)
    yield part("survey", "op.gradient", _surveys(setting), 1)
    yield part("literals", "op.gradient", _pins("literal.gradient", setting), 2 * is_lead)
    for name, pins in (_sizes(setting) | _layouts(setting)).items():
        yield part(name, "op.sizes", pins, name == "rare" or (name == "layouts" and is_lead))
    yield part("precision", "op.precision", compiled=is_lead)
    yield part("accuracy", "op.accuracy", compiled=1)
    yield part("far", "index.far")._replace(directions=[FORWARD])
    yield part("scaled", "logits.scaled", compiled=is_lead)
    repeats = part("repeats", "op.repeats")
    yield repeats._replace(directions=[FORWARD], times=_times(repeats.pins, setting))
    if setting.dtype.bits > 8 and op in families.DIFFERENTIABLE:
        calls = [standard[0], *(pin.call for pin in drawn[:2] if is_lead)]
        pins = [Pin(palettes.positive, standard[0]), *(Pin(palettes.ordinary, x) for x in calls)]
        yield part("second", "op.second_derivative", pins, 1)._replace(directions=[SECOND])


def has_refusals(op: str, dtype: Format) -> bool:
    """In one format, since the format makes no difference."""
    return dtype is float32 and bool(refused_programs(setting_of(op, dtype)))


def refused_programs(setting: Setting) -> list[Program]:
    pins = _pins("op.refusals", setting) if setting.dtype is float32 else []
    return [pin.program for pin in pins if pin.program]
