"""An audit under way: it is handed each call, and keeps what is found."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from gradlaw.audit import invariance
from gradlaw.audit.calls import Call, Site
from gradlaw.audit.claims import Formula
from gradlaw.audit.examination import Examination, Examined
from gradlaw.audit.failures import shown_small
from gradlaw.audit.hearings import Heard, gravity
from gradlaw.audit.library import Aside, Library
from gradlaw.audit.memory import digest, worst_special
from gradlaw.audit.outcome import Accusation, Outcome, Record, Request
from gradlaw.audit.traces import Comparison
from gradlaw.fast.arrays import FORMAT_OF
from gradlaw.files.text import require_apart
from gradlaw.files.traces import Trace, TracedCall, load_trace, save_trace
from gradlaw.formulas.scene import RANDOM, UNSET, NoFormula
from gradlaw.reports.lines import several
from gradlaw.reports.terminal import warn
from gradlaw.spec import limits
from gradlaw.spec.conventions import MULTIPLYING
from gradlaw.spec.errors import Refusal, UnsafeFloatMode
from gradlaw.spec.formats import Format, float32
from gradlaw.spec.verdicts import Judgement, Verdict

Part = tuple[Site, Call]
"""A call over lists has one for each place in them."""

_SECONDS_BETWEEN_NOTICES = 10
# The library has made these tensors already, and they are only judged in pieces.
_ANY_SIZE = limits.Limits(elements=2**48)
_SPECIALS = {1: "infinity", 2: "NaN"}


class Stopped(BaseException):
    """Ends the run at its first fault. A script would catch an ordinary exception."""


class Audit:
    def __init__(self, request: Request) -> None:
        self.request, self.outcome = request, Outcome(request)
        require_apart([request.save], [request.against])
        if request.against:
            self.outcome.comparison = Comparison(request.against, load_trace(request.against))
        self.aside: Aside = lambda work: work()
        self.is_over = False
        self._examinations: dict[str, Examination] = {}
        self._accused: dict[object, int] = {}
        self._traced: list[TracedCall] = []
        self._started = self._noticed = time.monotonic()

    def wants(self, site: Site) -> bool:
        return not self.is_over and self.request.wants(site)

    def end(self, ending: str = "") -> None:
        self.is_over, self.outcome.ending = True, self.outcome.ending or ending
        self.outcome.seconds = time.monotonic() - self._started
        if self.request.save and self._traced:
            save_trace(self.request.save, Trace(self.outcome.subject, self._traced))

    def note(self, record: Record) -> None:
        records = self.outcome.records
        records.append(record)
        if (now := time.monotonic()) > self._noticed + _SECONDS_BETWEEN_NOTICES:
            calls, site = several(len(records), "call"), record.site
            where = f"step {site.step}, {site.phase} {site.home}"
            warn(f"{calls} in {now - self._started:.0f} s: {where}")
            self._noticed = now
        if self.request.fail_fast and self.outcome.failed:
            self.is_over, self.outcome.ending = True, "it was stopped at the first failure"
            raise Stopped

    def judge(self, op: str, parts: Sequence[Part]) -> None:
        with np.errstate(all="ignore"), limits.limited(_ANY_SIZE):
            found = [self._examined(call) for _, call in parts]
            records = [self._record(*part, x) for part, x in zip(parts, found, strict=True)]
            if self.request.save or self.request.against:
                self._trace(op, parts, found)
        worst = min(records, key=lambda record: gravity(record.verdict))
        is_of_many = len(parts) > 1 and worst.finding is None
        site = worst.site._replace(parameter="") if is_of_many else worst.site
        self.note(worst._replace(site=site, error=max(record.error for record in records)))

    def _examination(self, backend: str) -> Examination:
        if backend not in self._examinations:
            library = Library(backend, self.request.profile, self.aside)
            self._examinations[backend] = Examination(library, self.request.budget)
        return self._examinations[backend]

    def _examined(self, call: Call) -> Examined:
        """Whatever goes wrong here must not end the user's run, nor count as a pass."""
        try:
            return self._examination(call.backend).examine(call)
        except (NoFormula, Refusal) as error:
            judgement = Judgement(Verdict.UNSUPPORTED, str(error))
        except (UnsafeFloatMode, MemoryError) as error:
            judgement = Judgement(Verdict.INCONCLUSIVE, str(error) or "memory ran out")
        except Exception as error:
            judgement = Judgement(Verdict.INCONCLUSIVE, f"gradlaw itself failed, with {error!r}")
        return Examined(Heard(judgement))

    def _record(self, site: Site, call: Call, examined: Examined) -> Record:
        judgement, outcome = examined.judgement, self.outcome
        record = Record(
            call.op, site, _format_of(call), judgement.verdict, judgement.reason, examined.error
        )
        for label, cost in examined.conventions.items():
            outcome.conventions.setdefault(label, []).append((call.op, cost))
        outcome.notes += [
            x for x in self._of_its_products(call, examined) if x not in outcome.notes
        ]
        if judgement.fault:
            key = call.op, record.dtype, examined.claim and examined.claim.position
            finding = self._accuse(key, lambda: self._accusation(site, call, examined))
            return record._replace(reason=str(judgement.fault.aspect), finding=finding)
        self._look_for_specials(call, examined)
        if self.request.invariance and examined.formula:
            for law in self._broken_laws(site, call, examined.formula):
                finding = self._accused[law]
                record = record._replace(verdict=Verdict.VIOLATION, reason=law, finding=finding)
        return record

    def _of_its_products(self, call: Call, examined: Examined) -> Iterator[str]:
        names = {label.partition(" = ")[0] for label in examined.conventions}
        steps = examined.claim.steps if examined.claim and examined.judgement.fault else ()
        is_accused = _format_of(call) is float32 and any(x.op in MULTIPLYING for x in steps)
        if (is_accused or "tf32" in names) and (switches := call.tf32_switches()[1]):
            yield f"The switches for TF32 were: {switches}."
        units = self._examination(call.backend).library.known_units
        if units and names & {"tf32", "matrix_unit"}:
            yield f"Its matrix unit matches {', '.join(units)}."

    def _broken_laws(self, site: Site, call: Call, formula: Formula) -> list[str]:
        """A law is tried until a call breaks it."""
        broken, index = [], len(self.outcome.records)
        for law in (x for x in invariance.LAWS if x not in self._accused):
            was_tried, fault = invariance.breach(law, call, formula)
            self.outcome.invariance[law] += was_tried
            if fault:
                self._accuse(
                    law,
                    partial(Accusation, index, site, call.backend, _spelled(call), fault, law=law),
                )
                broken.append(law)
        return broken[::-1]

    def _accuse(self, key: object, accusation: Callable[[], Accusation]) -> int:
        accusations, index = self.outcome.accusations, len(self.outcome.records)
        if key not in self._accused:
            accusations.append(accusation())
            self._accused[key] = len(accusations) - 1
        elif index not in (*(first := accusations[self._accused[key]]).others[-1:], first.call):
            first.others.append(index)
        return self._accused[key]

    def _accusation(self, site: Site, call: Call, examined: Examined) -> Accusation:
        fault, index = examined.judgement.fault, len(self.outcome.records)
        assert fault
        warn(f"found: violation  {call.op}{f' in {site.home}' * bool(site.home)}, {site.phase}")
        found = Accusation(index, site, call.backend, _spelled(call), fault)
        if examined.claim:
            found.result = call.results[examined.claim.position].name
            found.shape = examined.claim.signatures[examined.claim.result].shape
        found.shown = shown_small(call.op, examined.heard, self._examination(call.backend).library)
        return replace(found, is_from_a_replay=examined.heard.is_a_replay)

    def _look_for_specials(self, call: Call, examined: Examined) -> None:
        """An infinity that is only moved or chosen, as in a mask, was meant."""
        formula, firsts = examined.formula, self.outcome.first_special
        made = [x.position for x in formula.claims if x.computes] if formula else [0]
        arrays = (x.array for at, x in enumerate(call.results) if at in made)
        worst = max((worst_special(x) for x in arrays if x is not None), default=0)
        if worst and call.op not in firsts.get(_SPECIALS[worst], ()):
            read = formula.reads if formula else range(len(call.operands))
            if max((worst_special(call.operands[at]) for at in read), default=0) < worst:
                firsts.setdefault(_SPECIALS[worst], {})[call.op] = len(self.outcome.records)

    def _trace(self, op: str, parts: Sequence[Part], found: Sequence[Examined]) -> None:
        if all(_tells_nothing(call, x) for (_, call), x in zip(parts, found, strict=True)):
            return
        operands, results, reasons = [], [], set()
        for (_, call), examined in zip(parts, found, strict=True):
            formula = examined.formula
            read = formula.reads if formula else range(len(call.operands))
            unset = {x.position for x in formula.claims if x.reason == UNSET} if formula else set()
            reasons |= {x.reason for x in formula.claims} if formula else {RANDOM * call.is_random}
            shapes = [(str(x.dtype), x.shape) for x in call.operands]
            operands.append(digest((call.settings, shapes), (call.operands[at] for at in read)))
            given = (x.array for at, x in enumerate(call.results) if at not in unset)
            results.append(digest("", (x for x in given if x is not None)))
        traced = TracedCall(op, parts[0][0].module, digest(operands, ()), digest(results, ()))
        self._traced += [traced] * bool(self.request.save)
        if comparison := self.outcome.comparison:
            comparison.compare(len(self.outcome.records), traced, is_random=RANDOM in reasons)


def _tells_nothing(call: Call, examined: Examined) -> bool:
    """A view makes no words, and may show memory that was never written."""
    claims = examined.formula.claims if examined.formula else []
    if not claims or examined.judgement.fault:
        return False
    is_a_view = all(x.is_moving for x in claims) and all(
        not x.is_written
        and x.array is not None
        and any(np.may_share_memory(x.array, each) for each in call.operands)
        for x in call.results
    )
    return is_a_view or all(claim.reason == UNSET for claim in claims)


def _format_of(call: Call) -> Format | None:
    """The first format among its results and operands, or else the first kind."""
    results = [x.array for x in call.results if x.array is not None]
    is_a_python_number = call.op == "aten._local_scalar_dense.default"
    arrays = call.operands if is_a_python_number else (*results, *call.operands)
    formats = [FORMAT_OF[x.dtype] for x in arrays if x.dtype in FORMAT_OF]
    return min(formats, key=lambda dtype: not dtype.is_float, default=None)


def _spelled(call: Call) -> str:
    named = zip(call.operand_names, call.operands, strict=True)
    return ", ".join(f"{name} {x.dtype}{list(x.shape)}" for name, x in named)
