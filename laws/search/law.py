"""A law: a short, plain function of a trial, with a name and the clauses that it rests on."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, wraps

from gradlaw.laws.generators import palettes
from gradlaw.laws.search.setting import Pin, Setting
from gradlaw.laws.search.trial import Trial
from gradlaw.spec.families import having
from gradlaw.spec.formats import FORMATS, Format, float32
from gradlaw.spec.ops import Attention, Pool
from gradlaw.spec.traits import Convolves

Statement = Callable[[Trial], None]
Pins = Callable[[Setting], Iterable[Pin]]

# The most telling come first, because a small budget takes only the first few.
_PINNED_PALETTES = tuple(
    dict.fromkeys(
        [
            *(palettes.specials, palettes.ordinary, palettes.negative_zeros, palettes.ties),
            *(palettes.offset, palettes.integers, *palettes.PALETTES),
        ]
    )
)
# Outside float32 the formats share the palettes of these, half each.
_SLOW_IN_REFERENCE = (*having(Convolves), *having(Pool), *having(Attention))


def each_palette(setting: Setting) -> list[Pin]:
    pins = [Pin(palette) for palette in _PINNED_PALETTES[: setting.budget.pinned]]
    is_ours = setting.is_ours and setting.budget.name == "standard"
    if is_ours and setting.op in _SLOW_IN_REFERENCE and setting.dtype is not float32:
        return pins[:2] + pins[2 + list(FORMATS.values()).index(setting.dtype) % 2 :: 2]
    return pins


def a_few(setting: Setting) -> list[Pin]:
    """For a law that chooses its own values, to which each pin is only another example."""
    return each_palette(setting)[:4]


_FEW_PALETTES, _FEW_PINS = 6, 16

LAWS: dict[str, "Law"] = {}


@dataclass(frozen=True)
class Law:
    """As a decorator it enters the catalogue. The function's docstring is its statement."""

    name: str
    ops: Sequence[str]
    """The law is checked once for each of these."""
    clauses: Sequence[str]
    uses: Sequence[str] = ()
    """The other ops in its programs."""
    formats: Sequence[Format] = tuple(FORMATS.values())
    one_format: bool = False
    """Whether the format makes no difference, so that the first one will do."""
    pins: Pins = each_palette
    effort: float = 1
    """Its share of the budget's drawn examples. With none, the seed chooses its pins' values."""
    of_the_spec: bool = False
    """Whether it is about the spec's own rules, and says nothing of a foreign backend."""
    is_myth: bool = False
    """Whether it is false in floating point, so that the check is to find a counterexample."""
    is_asked_for: bool = False
    """Whether a correct backend may break it, so that it is checked only when it is named."""
    needs_storage: bool = False
    """Whether it has no case for a backend that lists no storage format."""
    varies: bool = False
    """Whether it holds for a call's variants too: with optional operands, and other switches."""
    body: Statement = field(default=Trial.conforms, repr=False)

    def __call__(self, body: Statement) -> Statement:
        @wraps(body)
        def varying(trial: Trial) -> None:
            trial.varies = True
            body(trial)

        varied = replace(self, body=varying, pins=partial(_with_variants, self))
        LAWS[self.name] = varied if self.varies else replace(self, body=body)
        return body

    @property
    def statement(self) -> str:
        return " ".join(inspect.cleandoc(self.body.__doc__ or "").split("\n\n")[0].split())


def _with_variants(plain: Law, setting: Setting) -> Iterator[Pin]:
    """A few pins each get a twin. Many take turns, but what every backend takes is never lost."""
    pins, budget, turn = list(plain.pins(setting)), setting.budget, 0
    is_ample = budget.pinned > _FEW_PALETTES and (plain.effort or len(pins) <= _FEW_PINS)
    for at, pin in enumerate(pins):
        is_due = is_ample or at == 0 or at.bit_count() % 2  # in step with no period of the pins
        other = setting.variant(pin.call, turn) if pin.call and is_due else None
        if not other or is_ample or at == 0 or other.op.added:
            yield pin
        if other:
            yield pin._replace(call=other)
            turn = turn + 1 if budget.shapes is None else (turn + 1) % (budget.shapes + 1)


law = Law
