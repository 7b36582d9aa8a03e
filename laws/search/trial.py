"""One example of one law. The law draws from it, applies ops, and states its claim."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import NamedTuple, NoReturn, cast

from gradlaw.backends.base import reply_of
from gradlaw.laws.generators import palettes, rows
from gradlaw.laws.generators.calls import Call, draw_call
from gradlaw.laws.generators.designs import row_axes
from gradlaw.laws.generators.fixed_calls import standard_calls
from gradlaw.laws.generators.layouts import LAYOUTS, laid_out, repeats_values
from gradlaw.laws.generators.operands import variant, words_for
from gradlaw.laws.generators.palettes import ORDINARY_PALETTES, PALETTES, Palette, draw_words
from gradlaw.laws.generators.shapes import draw_shape
from gradlaw.laws.generators.sketch import Sketch, Term
from gradlaw.laws.generators.sources import FixedSource, Source
from gradlaw.laws.judge.accuracy import Measure
from gradlaw.laws.judge.distances import flat_words, is_same
from gradlaw.laws.judge.replies import conventions_needed
from gradlaw.laws.judge.rule import rule_on
from gradlaw.laws.search.budgets import Budget
from gradlaw.laws.search.examiner import Examiner, Hearing, heard
from gradlaw.laws.search.pairs import Pairing, Twins
from gradlaw.laws.search.reach import Reach
from gradlaw.laws.search.shrinker import Shrinker, keeping, kind
from gradlaw.spec.cases import Outputs, Reply
from gradlaw.spec.conventions import COSTLY, PROGRAM
from gradlaw.spec.families import PRODUCTS, SUMS
from gradlaw.spec.formats import Format
from gradlaw.spec.operands import Role
from gradlaw.spec.ops import DERIVATIVES
from gradlaw.spec.program import Program, Step
from gradlaw.spec.rounding import exact_value
from gradlaw.spec.shapes import Shape
from gradlaw.spec.symptoms import FORWARD, Acceptance, Known, Sign
from gradlaw.spec.verdicts import Aspect, Evidence, Fault, Verdict, violation
from gradlaw.spec.words import Words
from gradlaw.workers.turns import MOST_HANGS

# Finding out which notes a reply needs means judging it again, which large cases repay badly.
_LARGEST_EXPLAINED = 2048

_DRAWN_LAYOUTS = (*[None] * len(LAYOUTS), *LAYOUTS)
_MOST_REPEATS_JUDGED = 8
_SECONDS_TO_SHRINK_A_PAIR = 5.0
_MOST_VARIANTS_TRIED = 6
_WITH_NO_VALUES = (Aspect.CRASH, Aspect.REFUSED, Aspect.SIGNATURE)


class Cost(NamedTuple):
    """An element that is right only under a convention."""

    where: str
    dtype: Format
    expected: int
    actual: int


@dataclass
class Tally:
    """The verdicts on one law's cases."""

    verdicts: Counter[Verdict] = field(default_factory=Counter)
    conventions: dict[str, Cost | None] = field(default_factory=dict)
    reasons: dict[Verdict, set[str]] = field(default_factory=dict)
    evidence: set[Evidence] = field(default_factory=set)
    known: dict[Acceptance, set[Sign]] = field(default_factory=dict)
    """The accepted failures that were met."""
    hangs: int = 0
    reach: Reach = field(default_factory=Reach)

    def count(self, verdict: Verdict, reason: str = "") -> None:
        self.verdicts[verdict] += 1
        if reason:
            self.reasons.setdefault(verdict, set()).add(reason)


class Setting(NamedTuple):
    """What stays the same over the examples of one law, op and format."""

    examiner: Examiner
    budget: Budget
    seed: int
    op: str
    dtype: Format
    ops: frozenset[str]
    """The ops that the backend lists, less those that the user has left out."""
    shrunk: frozenset[object] = frozenset()
    """The families of failures that another law has already shown on a small case."""
    known: Known = Known()
    hangs_left: int = MOST_HANGS
    fail_fast: bool = False

    @property
    def formats(self) -> list[Format]:
        """The formats that `cast` may go to."""
        listed = self.examiner.backend.greeting.dtypes
        return [dtype for dtype in listed if dtype is not self.dtype] or [self.dtype]

    def variant(self, valid: Call, turn: int) -> Call | None:
        """The first from this turn on that the backend lists."""
        greeting = self.examiner.backend.greeting
        for later in range(turn, turn + _MOST_VARIANTS_TRIED):
            if not (found := variant(valid, later)):
                break
            has_indices = any(operand.role is Role.INDEX for operand in found.op.present)
            if found.op.extras <= greeting.extras and (greeting.kinds or not has_indices):
                return found
        return None


class Layouts(NamedTuple):
    """None is row-major."""

    first: str | None = None
    others: str | None = None
    cotangent: str | None = None


class Pin(NamedTuple):
    """What an example takes as given, and does not draw."""

    palette: Palette | None = None
    call: Call | None = None
    program: Program | None = None
    shape: Shape | None = None
    """For a tensor whose shape the law leaves open."""
    layouts: Layouts | None = None
    cotangent: Palette | None = None
    echoes: bool = False
    """Whether the first operand is its own cotangent."""
    is_forward: bool = False
    """Whether to leave out the gradients, which would triple the cost."""
    copies: int = 1
    """How often the call is made, each time on new values."""


class Failed(Exception):
    """In a way that is not accepted."""

    def __init__(self, hearing: Hearing) -> None:
        self.hearing = hearing


class Suspected(Failed):
    """By measured accuracy. It has not been counted, and it stands only if it repeats."""


class Excused(Exception):
    """The backend gave other words than the spec's, and the judge has ruled on them already."""


class Trial(Sketch):
    def __init__(self, setting: Setting, source: Source, tally: Tally, pin: Pin) -> None:
        super().__init__(setting.dtype, source, setting.examiner.backend.greeting.kinds)
        self.setting, self.op, self.tally, self.pin = setting, setting.op, tally, pin
        self.palette = pin.palette or source.choice(PALETTES)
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
        self.measure = Measure.SIZE | Measure.GAIN
        """What the values drawn so far are fit for."""
        self.measured = Measure.NOTHING
        """What the latest case was tested for."""
        self.heard: Hearing | None = None
        self.layouts: set[str] = set()
        self.varies = False
        """Whether a drawn call may be a variant."""

    def lists(self, *needed: str) -> bool:
        return self.setting.examiner.backend.greeting.ops.issuperset(needed)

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
        return self.given(self._values(shape, palette, dtype), letter)

    def _values(
        self, shape: Shape, palette: Palette | None, dtype: Format | None, axes: Shape | None = None
    ) -> Words:
        operand = len(self.inputs)
        if palette is None:
            other = operand and not self.pin.palette and self.values.one_in(3)
            palette = self.values.choice(PALETTES) if other else self.palette
        if palette is not rows.scattered:
            self.measure &= Measure.SIZE if palette in rows.CONTINUOUS else Measure.NOTHING
        return draw_words(self.values, palette, dtype or self.dtype, shape, operand, axes)

    def view(
        self,
        shape: Shape,
        palette: Palette | None = None,
        *,
        dtype: Format | None = None,
        role: int = 0,
        axes: Shape | None = None,
        words: Words | None = None,
    ) -> Term:
        """A fresh input, or a view of one. `role` is its place among the `Layouts`."""
        name = None if self.is_plain else self.draw.choice(_DRAWN_LAYOUTS)
        name = self.pin.layouts[role] if self.pin.layouts else name
        words, letter = words or self._values(shape, palette, dtype, axes), "xxg"[role]
        layout = LAYOUTS[name] if name else None
        if not (layout and len(shape) >= layout.least_rank and self.lists(*layout.needs)):
            return self.given(words, letter)
        self.layouts.add(cast("str", name))
        if repeats_values(name):  # equal terms round alike
            self.measure = Measure.NOTHING
        return laid_out(self, words, layout, letter)

    def call(self) -> Call:
        """A valid call of the law's op."""
        if self.pin.call:
            return self.pin.call
        if self.is_plain:
            return self.values.choice(standard_calls(self.op, self.setting.formats))
        return self.drawn_call()

    def drawn_call(self) -> Call:
        drawn = draw_call(self.op, self.draw, self.setting.formats)
        if self.varies and self.setting.variant(drawn, 0) and self.draw.one_in(2):
            return self.setting.variant(drawn, self.draw.integer(0, 23)) or drawn
        return drawn

    def applied(self, palette: Palette | None = None) -> tuple[list[Term], Term]:
        """The tensor operands and the result of a valid call of the law's op."""
        valid = self.call()
        operands = [
            self.view(
                x,
                palette,
                role=min(at, 1),
                axes=row_axes(valid, at),
                words=words_for(self.values, valid, at, self.dtype, self.kinds),
            )
            if isinstance(x, tuple)
            else x
            for at, x in enumerate(valid.operands)
        ]
        y = self.step(valid.op, operands)
        self.steps[-1] = Step.of(y.name, valid.op, self.steps[-1].args)  # with its negative axis
        return [x for x in operands if isinstance(x, Term)], y

    def cotangent(self, y: Term, palette: Palette | None = None) -> Term:
        if palette is None and self.palette in ORDINARY_PALETTES:
            palette = palettes.ordinary if self.palette is palettes.ordinary else palettes.integers
        elif palette is None:
            usual = (palettes.integers, palettes.ordinary, palettes.specials, palettes.zeros)
            palette = self.values.choice((self.palette, *usual))
        call = self.pin.call
        axes = row_axes(call, len(call.operands)) if call and call.result == y.shape else None
        return self.view(y.shape, palette, dtype=y.dtype, role=2, axes=axes)

    # Judging

    def hear(self, program: Program, measure: Measure = Measure.NOTHING) -> Hearing:
        """Sends a case and counts its verdict. A violation or an error ends the trial."""
        self.measured = measure
        return self._counted(self.setting.examiner.hear(program, measure))

    def _counted(self, hearing: Hearing) -> Hearing:
        judgement, tally = hearing.judgement, self.tally
        is_built = self.palette in rows.EXACT_BY_CONSTRUCTION and self.op in (*SUMS, *PRODUCTS)
        if judgement.evidence is Evidence.WORDS and is_built and self.pin.call:
            judgement = replace(judgement, evidence=Evidence.CONSTRUCTION)
        if judgement.fault:
            self._fail(hearing._replace(judgement=judgement))
        verdict, reason = judgement.verdict, judgement.reason
        if verdict is Verdict.ALLOWED and judgement.may_need_conventions:
            self._note_conventions(hearing)
            reason = "" if tally.conventions else reason
        tally.count(verdict, reason)
        if verdict.passes:
            tally.evidence.add(judgement.evidence)
            tally.reach.add(hearing.program, self.layouts)
        return hearing

    def _fail(self, hearing: Hearing) -> NoReturn:
        tally, known, signs = self.tally, self.setting.known, hearing.signs()
        tally.hangs += kind(hearing) is Aspect.HANG
        tally.reach.add(hearing.program, self.layouts)
        accepted = [(x, sign) for sign, _ in signs if (x := known.covering(sign))]
        for acceptance, sign in accepted:
            tally.known.setdefault(acceptance, set()).add(sign)
        new = [fault for sign, fault in signs if known.is_new(sign)]
        if not new:
            clouded = (Verdict.INCONCLUSIVE, "the words came through a known failure")
            tally.count(*((hearing.judgement.verdict,) if accepted else clouded))
            if kind(hearing) in _WITH_NO_VALUES and any(
                x.direction != FORWARD for x, _ in accepted
            ):
                self._hear_forward_steps(hearing.program)
            raise Excused
        # Measured faults come last, so a certain one leads if there is any.
        judgement = replace(hearing.about(new[0]).judgement, further=tuple(new[1:]))
        if new[0].aspect.is_measured:
            raise Suspected(hearing._replace(judgement=judgement))
        tally.count(judgement.verdict)
        raise Failed(hearing._replace(judgement=judgement))

    def _hear_forward_steps(self, program: Program) -> None:
        """A backward pass that is known to give nothing must not hide what the op itself gives."""
        if program.refusal() or not program.ops & DERIVATIVES:
            return
        forward = [x.out for x in program.steps if not program.orders[x.out]]
        self.hear(keeping(program, forward), self.measured)

    def _note_conventions(self, hearing: Hearing) -> None:
        program, profile, known = (
            hearing.program,
            self.setting.examiner.profile,
            set(self.tally.conventions),
        )
        assert hearing.reply and hearing.expected
        if known and max(x.size for x in program.inputs.values()) > _LARGEST_EXPLAINED:
            known |= {
                label for label, name in profile.labels(program).items() if name not in COSTLY
            }
        needed = conventions_needed(program, hearing.reply, hearing.expected, profile, known)
        self.tally.conventions |= {
            label: cost_of(program, fault) for label, fault in needed.items()
        }

    def is_accurate(self, program: Program) -> Verdict:
        """Claims that every step gives what the spec allows, and errs as rounding does."""
        self.heard = self.hear(program, self.measure)
        return self.heard.judgement.verdict

    def repeat(self, program: Program, times: int) -> None:
        """Claims that the case is right each time. A reply that came before is not judged again."""
        examiner, self.heard = self.setting.examiner, self.hear(program)
        replies, expected = [self.heard.reply], self.heard.expected
        for _ in range(times - 1 if self.heard.judgement.verdict.passes else 0):
            if (reply := reply_of(examiner.backend, program)) not in replies:
                again = heard(program, reply, lambda _: cast("Reply", expected), examiner.profile)
                replies.append(self._counted(again).reply)
            if len(replies) > _MOST_REPEATS_JUDGED:
                break

    def agrees(self, program: Program, twins: Twins) -> None:
        """Claims that the backend gives each twin the words that it gives the program."""
        pairing = Pairing(self.setting.examiner, twins)
        if (hearing := pairing.pair(program)) and kind(hearing) is Aspect.CLAIM:
            effort = self.setting.budget.shrinks, _SECONDS_TO_SHRINK_A_PAIR
            first = hearing._replace(program=program, judgement=pairing.hear(program).judgement)
            smallest = Shrinker(pairing, first, *effort).shrink() if kind(first) else first
            # Under a race, the smaller pair may agree this time.
            again = pairing.pair(smallest.program)
            hearing = again if again and kind(again) is Aspect.CLAIM else hearing
        if hearing:
            self._counted(hearing)

    def conforms(self, outputs: Sequence[Term] | None = None) -> None:
        """Claims that every step so far gives what the spec allows."""
        self.heard = self.hear(self.program(outputs))

    def words(self, term: Term) -> Words:
        """The backend's words. If they are not the spec's, no claim is made about them."""
        if self.heard is None or term.name not in self.heard.program.outputs:
            self.conforms()
        assert self.heard is not None
        # These are the backend's words, but with one word for every NaN that arithmetic made.
        same = self.heard.expected
        if self.heard.judgement.verdict is not Verdict.EXACT or not isinstance(same, Outputs):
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
        heard = self.heard or Hearing(self.program(), None, None, violation(fault))
        raise Failed(heard._replace(judgement=violation(fault)))


def cost_of(program: Program, fault: Fault | None) -> Cost | None:
    if not (fault and fault.expected and fault.actual):
        return None
    step = next(step for step in program.steps if step.out == fault.name)
    what = {"grad": "the gradient of ", "jvp": "the tangent of "}.get(step.op)
    source = next((x for x in program.steps if x.out == step.names[0] and what), step)
    shapes = ", ".join(str(program.signatures[name]) for name in source.names)
    where = f"{'' if source is step else what}{source.op}({shapes})"
    words = (int(flat_words(x)[fault.position]) for x in (fault.expected, fault.actual))
    return Cost(where, fault.actual.dtype, *words)
