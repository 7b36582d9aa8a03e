"""Puts one claim to the judge: whole, in pieces, or by a sample."""

from dataclasses import dataclass, replace
from math import prod
from typing import NamedTuple, cast

from gradlaw.audit.claims import Claim
from gradlaw.audit.long_sums import heard_in_pieces, long_sum
from gradlaw.audit.memory import have_same_words
from gradlaw.audit.screen import Index, sample, suspects
from gradlaw.backends.builtin import Implementation
from gradlaw.fast.arrays import FORMAT_OF, Array, to_words
from gradlaw.fast.kernels import FAST
from gradlaw.laws.judge.accuracy import Measure
from gradlaw.laws.judge.fusion import shared_axes
from gradlaw.laws.judge.gross import roundoffs
from gradlaw.laws.search.examiner import Hearing, heard
from gradlaw.laws.search.pieces import MOST_AT_ONCE, Arrays, Counts, Piece, part_of
from gradlaw.spec.cases import Outputs
from gradlaw.spec.profile import Profile
from gradlaw.spec.shapes import Signature
from gradlaw.spec.verdicts import Aspect, Fault, Judgement, Verdict, violation

SAMPLE_SIZES = {"quick": 2**12, "standard": 2**14, "deep": 2**20}
"""Elements in all the values of what is judged at once. `deep` judges every such piece."""
# Of errors that are independent. A gain takes more to show, and only 16 bits are tested for one.
_FEWEST_DRAWS, _FEWEST_NARROW_DRAWS = 32, 256

SAMPLED = "judged by a sample"
LONG = "a long sum, held to its worst case and judged by a replay"

_ORACLE = Implementation(FAST, wary=False).answer


class Subject(NamedTuple):
    """A claim, with the inputs of its judged steps and what the library gave."""

    claim: Claim
    inputs: Arrays
    actual: Array
    profile: Profile

    def hear(self, piece: Piece, measure: Measure = Measure.NOTHING) -> Hearing:
        cutter = self.claim.cutter
        reply = Outputs({cutter.name: to_words(part_of(self.actual, piece))})
        return heard(cutter.program(self.inputs, piece), reply, _ORACLE, self.profile, measure)


@dataclass(frozen=True)
class Heard:
    judgement: Judgement
    error: float = 0
    """In units of roundoff."""
    subject: Subject | None = None
    hearing: Hearing | None = None
    piece: Piece | None = None
    """Of the result, the part that the hearing is about. None for a long sum."""
    is_a_replay: bool = False

    @property
    def is_suspicion(self) -> bool:
        """Whether it has failed by measurement alone."""
        return bool(self.judgement.fault and self.judgement.fault.aspect.is_measured)


EXACT = Heard(Judgement(Verdict.EXACT))


def hear(
    claim: Claim,
    arrays: Arrays,
    actual: Array,
    profile: Profile,
    budget: str,
    measure: Measure,
    seed: int,
) -> Heard:
    """With nothing to measure, the operands are taken to be exact by construction."""
    given, owed = Signature(FORMAT_OF[actual.dtype], actual.shape), claim.signatures[claim.result]
    if given != owed:
        return Heard(violation(Fault(Aspect.SIGNATURE, f"It is {given}, not {owed}.")))
    if not actual.size or (claim.is_moving and have_same_words(claim.whole(arrays), actual)):
        return EXACT
    cutter = claim.cutter
    subject = Subject(claim, claim.inputs(arrays), actual.reshape(cutter.shape), profile)
    if step := long_sum(claim):
        hearing = heard_in_pieces(claim, step, subject.inputs, subject.actual, profile)
        return _of_hearing(subject, hearing, None, LONG)
    if cutter.is_too_large:
        return _of_too_large(subject, arrays, budget, seed)
    counts, wanted = _sampled(claim, budget), list[Index]()
    is_whole = counts == cutter.extents
    if claim.is_quick or not measure or not (is_whole or budget == "deep"):
        wanted = suspects(claim, subject.inputs, subject.actual)
        if not wanted and (claim.is_quick or not measure):
            return EXACT
    if not (is_whole or budget == "deep"):
        piece = sample(cutter, counts, wanted, seed)
        return _of_hearing(subject, subject.hear(piece, measure), piece, SAMPLED)
    worst = EXACT
    for piece in cutter.pieces(counts):
        found = _of_hearing(subject, subject.hear(piece, measure), piece, "")
        worst = replace(graver(worst, found), error=max(worst.error, found.error))
        if worst.judgement.fault and not worst.is_suspicion:
            break
    return worst


def graver(a: Heard, b: Heard) -> Heard:
    return min(a, b, key=lambda x: (gravity(x.judgement.verdict), x.is_suspicion))


def gravity(verdict: Verdict) -> tuple[bool, bool, int]:
    """One result that was not judged keeps its call from passing."""
    return not verdict.fails, verdict.passes, list(Verdict).index(verdict)


def _sampled(claim: Claim, budget: str) -> Counts:
    if budget not in claim.plans:
        cutter, is_narrow = claim.cutter, claim.signatures[claim.result].dtype.bits == 16
        shared = shared_axes(cutter.steps, cutter.signatures, cutter.name) if is_narrow else []

        def draws(counts: Counts) -> int:
            return prod(counts.get(at, n) for at, n in enumerate(cutter.shape) if at not in shared)

        fewest = min(_FEWEST_NARROW_DRAWS if is_narrow else _FEWEST_DRAWS, draws({}))
        claim.plans[budget] = cutter.counts(
            SAMPLE_SIZES[budget], shortest=2, is_enough=lambda counts: draws(counts) >= fewest
        )
    return cast("Counts", claim.plans[budget])


def _of_hearing(subject: Subject, hearing: Hearing, piece: Piece | None, partly: str) -> Heard:
    judgement, name = hearing.judgement, subject.claim.cutter.name
    words = cast("Outputs", hearing.reply).values[name]
    has_error = words.dtype.is_float and judgement.verdict is not Verdict.EXACT
    error = roundoffs(hearing.program, name, words) if has_error else 0
    if partly and judgement.verdict.passes:
        judgement = replace(judgement, verdict=Verdict.ALLOWED, reason=partly)
    return Heard(judgement, error, subject, hearing, piece)


def _of_too_large(subject: Subject, arrays: Arrays, budget: str, seed: int) -> Heard:
    claim = subject.claim
    if claim.is_quick:
        ours = claim.whole(arrays)
        if have_same_words(ours, subject.actual.reshape(ours.shape)):
            return EXACT
        if claim.is_moving and "put_at" not in {step.op for step in claim.steps}:
            moved = Claim(claim.position, [], {"x": claim.signatures[claim.result]}, "x")
            actual = subject.actual.reshape(ours.shape)
            return hear(moved, {"x": ours}, actual, subject.profile, budget, Measure.SIZE, seed)
    reason = f"its least piece is past the limit of {MOST_AT_ONCE:,} elements"
    return Heard(Judgement(Verdict.INCONCLUSIVE, reason))
