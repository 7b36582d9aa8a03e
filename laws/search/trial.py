"""One example of one law. The law draws from it, applies ops, and states its claim."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from math import prod
from typing import NamedTuple

from gradlaw.laws.generators import palettes
from gradlaw.laws.generators.calls import Call, draw_call
from gradlaw.laws.generators.fixed_calls import standard_calls
from gradlaw.laws.generators.palettes import ORDINARY_PALETTES, PALETTES, Palette
from gradlaw.laws.generators.shapes import draw_shape
from gradlaw.laws.generators.sketch import Sketch, Term
from gradlaw.laws.generators.sources import FixedSource, Source
from gradlaw.laws.judge.distances import is_same
from gradlaw.laws.judge.replies import conventions_needed
from gradlaw.laws.judge.rule import rule_on
from gradlaw.laws.search.budgets import Budget
from gradlaw.laws.search.examiner import Examiner, Hearing
from gradlaw.spec import ops
from gradlaw.spec.cases import Outputs
from gradlaw.spec.conventions import PROGRAM
from gradlaw.spec.formats import Format
from gradlaw.spec.program import Program
from gradlaw.spec.rounding import exact_value
from gradlaw.spec.shapes import Shape, replace_axis
from gradlaw.spec.verdicts import Aspect, Fault, Verdict, violation
from gradlaw.spec.words import Words

# Finding out which conventions a reply needs means judging it again, which large cases repay badly.
_LARGEST_EXPLAINED = 2048

LAYOUTS = ("permute", "narrow", "broadcast_to")
"""The ops that make transposed, sliced and zero-stride views."""


@dataclass
class Tally:
    """The verdicts on one law's cases."""

    verdicts: Counter[Verdict] = field(default_factory=Counter)
    on_ordinary_values: Counter[Verdict] = field(default_factory=Counter)
    conventions: set[str] = field(default_factory=set)
    reasons: dict[Verdict, set[str]] = field(default_factory=dict)


class Setting(NamedTuple):
    """What stays the same over the examples of one law, op and format."""

    examiner: Examiner
    budget: Budget
    seed: int
    op: str
    dtype: Format
    ops: frozenset[str]
    """The ops that the backend lists, less those that the user has left out."""

    @property
    def formats(self) -> list[Format]:
        """The formats that `cast` may go to."""
        listed = self.examiner.backend.greeting.dtypes
        return [dtype for dtype in listed if dtype is not self.dtype] or [self.dtype]


class Pin(NamedTuple):
    """What an example takes as given, and does not draw."""

    palette: Palette | None = None
    call: Call | None = None
    program: Program | None = None
    shape: Shape | None = None
    """For a tensor whose shape the law leaves open."""
    layout: str | None = None


class Failed(Exception):
    def __init__(self, hearing: Hearing) -> None:
        self.hearing = hearing


class Excused(Exception):
    """The backend gave other words than the spec's, and the judge has ruled on them already."""


class Trial(Sketch):
    def __init__(self, setting: Setting, source: Source, tally: Tally, pin: Pin) -> None:
        super().__init__(setting.dtype, source)
        self.setting, self.op, self.tally, self.pin = setting, setting.op, tally, pin
        self.palette = pin.palette or source.choice(PALETTES)
        self.is_ordinary = True
        self.draw = source
        """For shapes, parameters and layouts."""
        self.is_plain = bool(pin.call)
        """Whether to keep to the op's standard call, with no views."""
        if setting.budget.shapes is not None:
            pool = setting.budget.shapes
            pool = min(1 + 6 * pool, 99) if setting.op == PROGRAM else pool
            shape = 0 if pin.palette else source.integer(0, pool)
            self.draw = FixedSource(setting.seed if shape else 0, setting.op, shape)
            self.is_plain |= shape == 0
        self._heard: Hearing | None = None

    # Drawing

    def tensor(
        self,
        shape: Shape | None = None,
        palette: Palette | None = None,
        *,
        dtype: Format | None = None,
        letter: str = "x",
    ) -> Term:
        """A fresh input. Its values mostly come from the trial's palette."""
        if shape is None:
            shape = draw_shape(self.draw) if self.pin.shape is None else self.pin.shape
        operand = len(self.inputs)
        if palette is None:
            other = operand and not self.pin.palette and self.values.one_in(3)
            palette = self.values.choice(PALETTES) if other else self.palette
        self.is_ordinary &= palette in (*ORDINARY_PALETTES, palettes.counting)
        return self.drawn(shape, palette, dtype=dtype, operand=operand, letter=letter)

    def view(
        self,
        shape: Shape,
        palette: Palette | None = None,
        *,
        dtype: Format | None = None,
        letter: str = "x",
    ) -> Term:
        """A fresh input, or a transposed, sliced or zero-stride view of one."""

        def base(extents: Shape) -> Term:
            return self.tensor(extents, palette, dtype=dtype, letter=letter)

        drawn = self.draw.choice((None, None, None, *LAYOUTS))
        layout = self.pin.layout or (None if self.is_plain else drawn)
        if not shape or layout not in self.setting.examiner.backend.greeting.ops:
            return base(shape)
        if layout == "permute":
            return ops.permute(base(shape[::-1]), axes=range(len(shape))[::-1])
        axis = self.draw.integer(0, len(shape) - 1)
        if layout == "narrow":
            larger = base(replace_axis(shape, axis, shape[axis] + 2))
            return ops.narrow(larger, axis=axis, start=1, length=shape[axis])
        return ops.broadcast_to(base(replace_axis(shape, axis, 1)), shape=shape)

    def call(self) -> Call:
        """A valid call of the law's op."""
        if self.pin.call:
            return self.pin.call
        if self.is_plain:
            return self.values.choice(standard_calls(self.op, self.setting.formats))
        return self.drawn_call()

    def drawn_call(self) -> Call:
        return draw_call(self.op, self.draw, self.setting.formats)

    def applied(self, palette: Palette | None = None) -> tuple[list[Term], Term]:
        """The tensor operands and the result of a valid call of the law's op."""
        op, wanted = self.call()
        operands = [self.view(x, palette) if isinstance(x, tuple) else x for x in wanted]
        return [x for x in operands if isinstance(x, Term)], self.step(op, operands)

    def cotangent(self, y: Term, palette: Palette | None = None) -> Term:
        if palette is None and self.palette in ORDINARY_PALETTES:
            palette = palettes.ordinary if self.palette is palettes.ordinary else palettes.integers
        elif palette is None:
            usual = (palettes.integers, palettes.ordinary, palettes.specials, palettes.zeros)
            palette = self.values.choice((self.palette, *usual))
        return self.view(y.shape, palette, dtype=y.dtype, letter="g")

    # Judging

    def hear(self, program: Program) -> Hearing:
        """Sends a case and counts its verdict. A violation or an error ends the trial."""
        examiner, tally = self.setting.examiner, self.tally
        hearing = examiner.hear(program)
        verdict, reason = hearing.judgement.verdict, hearing.judgement.reason
        tally.verdicts[verdict] += 1
        tally.on_ordinary_values[verdict] += self.is_ordinary
        if verdict.fails:
            raise Failed(hearing)
        if verdict is Verdict.ALLOWED and hearing.reply and isinstance(hearing.expected, Outputs):
            largest = max(prod(signature.shape) for signature in program.signatures.values())
            if largest > _LARGEST_EXPLAINED and (tally.conventions or verdict in tally.reasons):
                return hearing
            needed = conventions_needed(
                program, hearing.reply, hearing.expected, examiner.profile, tally.conventions
            )
            tally.conventions |= needed
            reason = "" if needed else reason
        if reason:
            tally.reasons.setdefault(verdict, set()).add(reason)
        return hearing

    def conforms(self, outputs: Sequence[Term] | None = None) -> None:
        """Claims that every step so far gives what the spec allows."""
        self._heard = self.hear(self.program(outputs))

    def words(self, term: Term) -> Words:
        """The backend's words. If they are not the spec's, no claim is made about them."""
        if self._heard is None or term.name not in self._heard.program.outputs:
            self.conforms()
        assert self._heard is not None
        # These are the backend's words, but with one word for every NaN that arithmetic made.
        same = self._heard.expected
        if self._heard.judgement.verdict is not Verdict.EXACT or not isinstance(same, Outputs):
            raise Excused
        return same.values[term.name]

    def exact(self, term: Term) -> list[Fraction]:
        """The values of a term whose elements are all finite."""
        return [exact_value(term.dtype, word) for word in self.words(term).unpack()]

    def same(self, actual: Term, expected: Term | Words) -> None:
        """Claims that two values have the same format, shape and words."""
        want = self.words(expected) if isinstance(expected, Term) else expected
        have = self.words(actual)
        if is_same(want, have):
            return
        self.holds((want.dtype, want.shape) == (have.dtype, have.shape), "The shapes differ.")
        self._refute(rule_on(actual.name, want, have, owes_payload=True).fault(Aspect.CLAIM))

    def holds(self, claim: bool, otherwise: str) -> None:
        if not claim:
            self._refute(Fault(Aspect.CLAIM, otherwise))

    def _refute(self, fault: Fault) -> None:
        heard = self._heard or Hearing(self.program(), None, None, violation(fault))
        raise Failed(heard._replace(judgement=violation(fault)))
