"""One example of one law. The law draws from it, applies ops, and states its claim."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import NoReturn, cast

from gradlaw.backends.base import reply_of
from gradlaw.laws.generators import rows
from gradlaw.laws.generators.sketch import Term
from gradlaw.laws.generators.sources import Source
from gradlaw.laws.judge.accuracy import Measure
from gradlaw.laws.judge.distances import is_same
from gradlaw.laws.judge.replies import conventions_needed
from gradlaw.laws.judge.rule import rule_on
from gradlaw.laws.search.draws import Draws
from gradlaw.laws.search.examiner import Hearing, heard
from gradlaw.laws.search.pairs import Pairing, Twins
from gradlaw.laws.search.setting import Pin, Setting
from gradlaw.laws.search.shrinker import Shrinker, keeping, kind
from gradlaw.laws.search.tally import Tally, cost_of
from gradlaw.spec.cases import Outputs, Reply
from gradlaw.spec.conventions import COSTLY
from gradlaw.spec.families import PRODUCTS, SUMS
from gradlaw.spec.ops import DERIVATIVES
from gradlaw.spec.program import Program
from gradlaw.spec.rounding import exact_value
from gradlaw.spec.symptoms import FORWARD
from gradlaw.spec.verdicts import Aspect, Evidence, Fault, Verdict, violation
from gradlaw.spec.words import Words

# Finding out which notes a reply needs means judging it again, which large cases repay badly.
_LARGEST_EXPLAINED = 2048

_MOST_REPEATS_JUDGED = 8
_SECONDS_TO_SHRINK_A_PAIR = 5.0
_WITH_NO_VALUES = (Aspect.CRASH, Aspect.REFUSED, Aspect.SIGNATURE)


class Failed(Exception):
    """In a way that is not accepted."""

    def __init__(self, hearing: Hearing) -> None:
        self.hearing = hearing


class Suspected(Failed):
    """By measured accuracy. It has not been counted, and it stands only if it repeats."""


class Excused(Exception):
    """The backend gave other words than the spec's, and the judge has ruled on them already."""


class Trial(Draws):
    def __init__(self, setting: Setting, source: Source, tally: Tally, pin: Pin) -> None:
        super().__init__(setting, source, pin)
        self.tally = tally
        self.measured = Measure.NOTHING
        """What the latest case was tested for."""
        self.heard: Hearing | None = None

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
        program, profile = hearing.program, self.setting.examiner.profile
        known = set(self.tally.conventions)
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
