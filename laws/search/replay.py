"""`run`: puts the cases of a file to a backend."""

from collections.abc import Sequence
from dataclasses import replace

from gradlaw.backends.base import Backend, BackendFailure, reply_of
from gradlaw.laws.judge.replies import conventions_needed
from gradlaw.laws.judge.rule import judgement_of, rule_on
from gradlaw.laws.search.examiner import Examiner, Hearing, heard
from gradlaw.laws.search.probe import probe, without_probing
from gradlaw.spec.cases import Case, NotOffered, Outputs, Refused, Reply
from gradlaw.spec.errors import TooLarge
from gradlaw.spec.formats import FORMATS
from gradlaw.spec.profile import Profile
from gradlaw.spec.verdicts import Aspect, Fault, Judgement, Verdict, violation
from gradlaw.workers.tasks import Progress, Workers


def profile_for(
    backend: Backend, cases: Sequence[Case], given: Profile | None, progress: Progress
) -> Profile:
    """As for `check`: exact for our own implementations, and probed for any other."""
    judged = [case.program for case in cases if case.expect]
    if found := without_probing(given, is_ours=backend.is_ours or not judged):
        return found
    used = {x.dtype for program in judged for x in program.inputs.values()}
    used |= {s.dtype for p in judged if not p.refusal() for s in p.signatures.values()}
    ops = {op for program in judged for op in program.ops}
    return probe(
        Workers(backend), ops, [f for f in FORMATS.values() if f in used], progress, stated=given
    ).profile


def run_case(examiner: Examiner, case: Case) -> Hearing:
    """A case with no `expect` is only answered: its judgement is that of a reply that came."""
    program, backend = case.program, examiner.backend
    if isinstance(refusal := program.refusal(), TooLarge):  # no backend is asked to allocate it
        refused = Refused("TooLarge", str(refusal))
        judgement = compared(case.expect or refused, refused, by_name=True)
        return Hearing(program, refused, case.expect, judgement)
    if not (case.expect and not backend.is_ours and _is_the_specs(examiner, case)):
        if isinstance(reply := reply_of(backend, program), BackendFailure):
            return heard(program, reply, examiner.oracle.answer, examiner.profile)
        judgement = compared(case.expect or reply, reply, by_name=backend.is_ours)
        return Hearing(program, reply, case.expect, judgement)
    hearing = examiner.hear(program)
    if hearing.judgement.verdict is Verdict.ALLOWED and isinstance(hearing.expected, Outputs):
        assert hearing.reply is not None
        needed = conventions_needed(program, hearing.reply, hearing.expected, examiner.profile, ())
        reason = ", ".join(sorted(needed)) or hearing.judgement.reason
        return hearing._replace(judgement=replace(hearing.judgement, reason=reason))
    return hearing


def _is_the_specs(examiner: Examiner, case: Case) -> bool:
    """The judge's freedoms lie around the spec's words. Any other `expect` is taken literally."""
    assert case.expect is not None
    specs = examiner.oracle.answer(case.program)
    return compared(case.expect, specs, by_name=False).verdict is Verdict.EXACT


def compared(expect: Reply, reply: Reply, *, by_name: bool) -> Judgement:
    """Word for word. `by_name` asks a refusal to have the expected name too."""
    if isinstance(reply, NotOffered):
        return Judgement(Verdict.UNSUPPORTED, reply.reason)
    if expect is reply:
        return Judgement(Verdict.EXACT)
    if isinstance(reply, Refused):
        if isinstance(expect, Refused) and (expect.error == reply.error or not by_name):
            return Judgement(Verdict.EXACT)
        if reply.error == "TooLarge" and isinstance(expect, Outputs):
            return Judgement(Verdict.UNSUPPORTED, reply.message or "too large for the backend")
        wanted = expect.error if isinstance(expect, Refused) else "a result"
        message = f"The case expects {wanted}, but got {reply.error}: {reply.message}"
        return violation(Fault(Aspect.REFUSED, message, stderr=reply.stderr))
    if not isinstance(expect, Outputs):
        wanted = expect.error if isinstance(expect, Refused) else "unsupported"
        return violation(Fault(Aspect.ACCEPTED, f"The case expects {wanted}, but got a result."))
    for name, want in expect.values.items():
        have = reply.values.get(name)
        if have is None or (have.dtype, have.shape) != (want.dtype, want.shape):
            message = f"The case expects {name} to be {want!r}, but got {have!r}."
            return violation(Fault(Aspect.SIGNATURE, message, name))
    rulings = (
        rule_on(x, want, reply.values[x], owes_payload=True, any_nan=expect.any_nan.get(x, ()))
        for x, want in expect.values.items()
    )
    return judgement_of(rulings)
