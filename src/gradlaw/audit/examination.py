"""From one call to its verdict: the enclosure, then measured accuracy, then a replay."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import cast

from gradlaw.audit.calls import Call
from gradlaw.audit.claims import Claim, Formula, in_a_format
from gradlaw.audit.hearings import EXACT, Heard, graver, hear
from gradlaw.audit.library import Library
from gradlaw.audit.long_sums import long_sum
from gradlaw.audit.replays import Operands, exact_operands, fresh_operands, thinned_operands
from gradlaw.fast.arrays import Array
from gradlaw.laws.judge.accuracy import EVERY_TEST, Measure
from gradlaw.laws.judge.replies import conventions_needed
from gradlaw.laws.search.tally import Cost, cost_of
from gradlaw.spec.conventions import BUDGETED, CONVENTIONS, COSTLY, MULTIPLYING
from gradlaw.spec.profile import Profile, Scope
from gradlaw.spec.traits import Contracts
from gradlaw.spec.verdicts import Aspect, Fault, Judgement, Verdict, violation

_MOST_FORMULAS_KEPT = 4096
# In units of roundoff. It only decides when a product is replayed.
_MOST_USUAL_ERROR = 16


@dataclass
class Examined:
    heard: Heard
    """Of its gravest result."""
    formula: Formula | None = None
    claim: Claim | None = None
    error: float = 0
    conventions: dict[str, Cost | None] = field(default_factory=dict)
    """Those that it needed, and that no earlier call of its op did."""

    @property
    def judgement(self) -> Judgement:
        return self.heard.judgement


class Examination:
    """Of the calls of one library on one device."""

    def __init__(self, library: Library, budget: str) -> None:
        self.library, self.budget, self.seed = library, budget, 0
        self._formulas: dict[Hashable, Formula] = {}
        self._replayed: set[Hashable] = set()
        self._excused: dict[str, set[str]] = {}

    def formula_of(self, call: Call) -> Formula:
        arrays = (*call.operands, *(result.array for result in call.results))
        key = call.op, call.settings, *(x if x is None else (x.dtype, x.shape) for x in arrays)
        if not (formula := self._formulas.get(key)):
            formula = Formula(call, self.library.profile)
            if len(self._formulas) == _MOST_FORMULAS_KEPT:
                self._formulas.clear()
            if not formula.has_peeked:
                self._formulas[key] = formula
        return formula

    def examine(self, call: Call) -> Examined:
        self.seed += 1
        if call.changed:
            message = f"It changed its operand {call.changed[0]}, which it should only read."
            return Examined(Heard(violation(Fault(Aspect.MUTATION, message))))
        examined = self._under_its_conventions(call, EVERY_TEST)
        formula = cast("Formula", examined.formula)
        layout = call.op, *((x.dtype, x.shape, x.strides) for x in call.operands)
        claims = [x for x in formula.claims if x.adds]
        is_due = claims and (self.budget != "quick" or any(map(long_sum, claims)))
        if not is_due or examined.judgement.fault or layout in self._replayed:
            return examined
        self._replayed.add(layout)
        for replay in filter(None, map(call.again, exact_operands(call, formula, claims))):
            found = self._under_its_conventions(replay, Measure.NOTHING)
            examined.conventions |= found.conventions
            if found.judgement.fault:
                heard = replace(found.heard, is_a_replay=True)
                return replace(found, heard=heard, conventions=examined.conventions)
        return examined

    def _under_its_conventions(self, call: Call, measure: Measure) -> Examined:
        """A convention is only probed for once a result seems to need one."""
        formula, found = self.formula_of(call), list[tuple[Claim, Heard]]()
        for claim in (x for x in formula.claims if measure or x.adds):
            heard = self._heard(call, formula, claim, measure)
            if not heard.judgement.verdict.passes and self._learns(formula, claim):
                return self._under_its_conventions(call, measure)
            if measure:
                heard = self._confirmed(call, formula, claim, heard)
                heard = self._with_few_terms(call, formula, claim, heard)
            found.append((claim, heard))
        worst = reduce(graver, (heard for _, heard in found), EXACT)
        examined = Examined(worst, formula, next((c for c, heard in found if heard is worst), None))
        for _, heard in found:
            examined.error = max(examined.error, heard.error)
            examined.conventions |= self._conventions_of(call.op, heard)
        return examined

    def _learns(self, formula: Formula, claim: Claim) -> bool:
        ops = {step.op for step in claim.cutter.steps}
        formats = {x.dtype for x in claim.signatures.values() if x.dtype.is_float}
        is_formula = len(ops - {"grad", "broadcast_to", "narrow", "reshape", "permute"}) > 1
        is_float = claim.signatures[claim.result].dtype.is_float
        ops = (
            ops.intersection((*BUDGETED, *MULTIPLYING)) | {"add"}
            if is_formula and is_float
            else ops
        )
        if has_learnt := self.library.learns(ops | formula.asked, formats):
            self._formulas.clear()
        return has_learnt

    def _profile(self, call: Call, formula: Formula, claim: Claim, measure: Measure) -> Profile:
        profile = self.library.profile
        granted = {
            Scope(name, step.op, dtype): value
            for name, value in formula.granted.items()
            for step in claim.steps
            if step.op in CONVENTIONS[name].ops
            for dtype in CONVENTIONS[name].formats
            if dtype is claim.signatures[step.out].dtype or CONVENTIONS[name].reaches_kinds
        }
        profile = profile.changed(granted) if granted else profile
        products = [step.op for step in claim.steps if step.op in MULTIPLYING]
        if products and profile.probed and not set(products).isdisjoint(call.tf32_switches()[0]):
            profile = profile.with_tf32()
        # What is gross only on a replay has not harmed the model, and is a warning.
        return profile if measure else replace(profile, probed=False)

    def _heard(self, call: Call, formula: Formula, claim: Claim, measure: Measure) -> Heard:
        actual = in_a_format(cast("Array", call.results[claim.position].array))
        profile = self._profile(call, formula, claim, measure)
        heard = hear(claim, formula.arrays(call), actual, profile, self.budget, measure, self.seed)
        is_open = claim.reason and heard.judgement.verdict.passes
        return Heard(Judgement(Verdict.ALLOWED, claim.reason)) if is_open else heard

    def _heard_again(
        self, call: Call, claim: Claim, choices: Iterator[Operands], measure: Measure
    ) -> Iterator[Heard]:
        for replay in filter(None, map(call.again, choices)):
            formula = self.formula_of(replay)
            own = (each for each in formula.claims if each.position == claim.position)
            yield from (
                replace(self._heard(replay, formula, x, measure), is_a_replay=True) for x in own
            )

    def _confirmed(self, call: Call, formula: Formula, claim: Claim, heard: Heard) -> Heard:
        """A model's values may round alike, so a suspicion stands only if fresh ones repeat it."""
        if not heard.is_suspicion:
            return heard
        fresh = fresh_operands(call, formula, claim, self.seed)
        for again in self._heard_again(call, claim, fresh, EVERY_TEST):
            repeated = {fault.aspect for fault in again.judgement.faults}
            is_outside = any(not aspect.is_measured for aspect in repeated)
            if faults := [x for x in heard.judgement.faults if is_outside or x.aspect in repeated]:
                return replace(heard, judgement=violation(*faults))
        reason = "within its bounds, with a measured error that fresh values did not repeat"
        return replace(heard, judgement=Judgement(Verdict.ALLOWED, reason))

    def _with_few_terms(self, call: Call, formula: Formula, claim: Claim, heard: Heard) -> Heard:
        """A long product's worst order errs as much as narrow operands do. A short one tells."""
        if heard.judgement.fault or heard.error < _MOST_USUAL_ERROR or not claim.has(Contracts):
            return heard
        thinned = thinned_operands(call, formula, claim, self.seed)
        found = self._heard_again(call, claim, thinned, Measure.NOTHING)
        return next((replace(x, error=heard.error) for x in found if x.judgement.fault), heard)

    def _conventions_of(self, op: str, heard: Heard) -> dict[str, Cost | None]:
        judgement, hearing = heard.judgement, heard.hearing
        may_need_one = judgement.verdict.passes and judgement.may_need_conventions
        if not (may_need_one and hearing and heard.subject):
            return {}
        known = self._excused.setdefault(op, set())
        program, profile = hearing.program, heard.subject.profile
        labels = profile.bearing_on(program).labels(program)
        assert hearing.reply and hearing.expected
        harmless = {label for label, name in labels.items() if name not in COSTLY}
        needed = conventions_needed(
            program, hearing.reply, hearing.expected, profile, known | harmless
        )
        known.update(needed)
        return {label: cost_of(program, fault) for label, fault in needed.items()}
