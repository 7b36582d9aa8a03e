"""`check`: plans the laws, finds the profile, and gathers the results."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from gradlaw.check.outcome import Outcome, Request
from gradlaw.check.plan import (
    Job,
    formats_to_check,
    is_beside_the_point,
    ops_to_probe,
    plan,
    unlisted,
)
from gradlaw.laws.catalogue import LAWS
from gradlaw.laws.judge.blame import VIEWS
from gradlaw.laws.search.counterexamples import check_law
from gradlaw.laws.search.examiner import Examiner
from gradlaw.laws.search.probe import Findings, home_of, probe, without_probing
from gradlaw.laws.search.results import Result
from gradlaw.laws.search.setting import Setting
from gradlaw.laws.search.sightings import family_of
from gradlaw.laws.search.tally import Tally
from gradlaw.spec.conventions import PROGRAM
from gradlaw.spec.errors import BadRequest
from gradlaw.spec.formats import Format
from gradlaw.spec.profile import Profile
from gradlaw.spec.symptoms import Known, Pattern, Sign, pinned
from gradlaw.spec.verdicts import Aspect, Verdict
from gradlaw.workers.tasks import Bench, Progress, Workers
from gradlaw.workers.turns import GAVE_UP, Trouble, Turn, Turns


def _not_run(job: Job, verdict: Verdict, reason: str) -> Result:
    return Result(*job, Tally(reasons={verdict: {reason}}), skipped=verdict)


def check_jobs(
    jobs: Sequence[Job],
    request: Request,
    profile: Profile,
    unprobed: frozenset[str],
    trouble: Trouble,
    bench: Bench,
) -> Iterator[tuple[Result, Trouble]]:
    backend = bench.backend
    examiner = Examiner(backend, profile, draws_its_cases=True)
    shrunk: set[object] = set()
    for job in jobs:
        law, budget = LAWS[job.law], request.budget.fitted(backend, job.dtype)
        if trouble.rules_out(job.op, *law.uses):
            yield _not_run(job, Verdict.INCONCLUSIVE, GAVE_UP), trouble
            continue
        ops = request.selection.program_ops(backend.greeting) - trouble.given_up
        # Each crash costs a restart, and an op's first crash has been shrunk already.
        effort = replace(budget, shrinks=8) if job.op in trouble.crashed else budget
        setting = Setting(examiner, effort, request.seed, job.op, job.dtype, ops, frozenset(shrunk))
        known = replace(request.known, is_for_programs=job.op == PROGRAM)
        setting = setting._replace(
            known=known, hangs_left=trouble.hangs_left(job.op), fail_fast=request.fail_fast
        )
        result = _if_probed(check_law(law, setting), unprobed)
        shrunk |= {family_of(failure.symptom) for failure in result.failures}
        trouble = _after(result, trouble, request)
        yield result, trouble
        if trouble.ends_the_run:
            return


def _after(result: Result, trouble: Trouble, request: Request) -> Trouble:
    if request.fail_fast and result.failures:
        return replace(trouble, ends_the_run=True)
    if any(failure.fault.aspect is Aspect.CRASH for failure in result.failures):
        trouble = replace(trouble, crashed=trouble.crashed | {result.op})
    return trouble.after_hangs(result.op, result.tally.hangs)


def _if_probed(result: Result, unprobed: frozenset[str]) -> Result:
    """In an op whose conventions are not known, a departure from the spec may be one of them."""
    sure = [x for x in result.failures if x.verdict is Verdict.ERROR or unprobed.isdisjoint(x.ops)]
    if sure or not result.failures:
        return replace(result, failures=sure)
    reason = "it departs from the spec, but the backend hung before its conventions were found"
    unjudged = _not_run(Job(result.law, result.op, result.dtype), Verdict.INCONCLUSIVE, reason)
    unjudged.tally.hangs = result.tally.hangs
    return unjudged


def _turns(jobs: Sequence[Job], request: Request, outcome: Outcome) -> list[Turn[Result]]:
    groups: dict[tuple[str, Format], list[Job]] = {}
    for job in jobs:
        groups.setdefault((job.op, job.dtype), []).append(job)
    terms = request, outcome.profile, outcome.unprobed
    return [Turn(partial(check_jobs, x, *terms), op, home_of(op)) for (op, _), x in groups.items()]


def _may_show(pattern: Pattern, job: Job) -> bool:
    """Any op's laws may show a fault of a view, or of several steps together."""
    ops = (job.op, *LAWS[job.law].uses, *VIEWS, PROGRAM)
    return any(pattern._replace(direction="*").includes(op, job.dtype, "") for op in ops)


def _with_acceptances(
    workers: Workers, jobs: Sequence[Job], outcome: Outcome, progress: Progress
) -> Request:
    """The same seed gives the same cases again, so the check then meets just these failures."""
    request = outcome.request
    patterns, known = request.to_accept, request.known
    jobs = [job for job in jobs if job.op == PROGRAM or any(_may_show(x, job) for x in patterns)]
    lenient = replace(
        request,
        known=known.including(patterns),
        budget=replace(request.budget, shrinks=0),
        fail_fast=False,
    )
    turns = Turns(_turns(jobs, lenient, outcome))
    turns.take(workers, lambda n: progress("measuring what to accept", n, len(jobs)))
    chosen, met = Known().including(patterns), {False: list[Sign](), True: list[Sign]()}
    for result in turns.items:
        signs = (sign for each in result.tally.known.values() for sign in each)
        met[result.op == PROGRAM] += (
            x for x in signs if known.is_new(x) and chosen.covering(Sign(x.symptom))
        )
    found = pinned(met[False], of_programs=met[True])
    reasons = {x: next(why for p, why in patterns.items() if p.covers(x)) for x in found}
    return replace(request, known=known.including(reasons))


def run_check(
    workers: Workers,
    request: Request,
    progress: Progress,
    found: Callable[[Result], None] = lambda result: None,
) -> Outcome:
    """`found` is told of each result as it comes. On Ctrl-C it returns what it has."""
    started, greeting = time.monotonic(), workers.greeting
    jobs = plan(request.selection, formats_to_check(greeting, request.budget), ours=workers.is_ours)
    jobs = [job for job in jobs if not is_beside_the_point(job, request.selection, greeting)]
    outcome = Outcome(request, greeting, planned=len(jobs))
    listed = []
    for job in jobs:
        if missing := unlisted(job, request.selection, greeting):
            reason = f"the backend does not list {', '.join(missing)}"
            outcome.results.append(_not_run(job, Verdict.UNSUPPORTED, reason))
        else:
            listed.append(job)
    for pattern in request.to_accept:
        if not any(_may_show(pattern, job) for job in listed):
            raise BadRequest(f"--accept {pattern} matches no op and format that is to be checked")
    turns = Turns[Result]([])
    try:
        if profile := without_probing(request.profile, is_ours=workers.is_ours):
            outcome.profile = profile
        else:
            outcome.findings = probed(workers, request, listed, progress)
            outcome.profile = outcome.findings.profile
        if request.to_accept:
            outcome.request = _with_acceptances(workers, listed, outcome, progress)
        turns = Turns(_turns(listed, outcome.request, outcome), told=found)
        turns.take(workers, lambda n: progress("checking", len(outcome.results) + n, len(jobs)))
    except KeyboardInterrupt:
        outcome.interrupted = True
    outcome.results += turns.items
    order = {job: index for index, job in enumerate(jobs)}
    outcome.results.sort(key=lambda result: order[Job(result.law, result.op, result.dtype)])
    outcome.seconds = time.monotonic() - started
    return outcome


def probed(workers: Workers, request: Request, jobs: list[Job], progress: Progress) -> Findings:
    ops = ops_to_probe(jobs, request.selection, workers.greeting)
    formats = list(dict.fromkeys(job.dtype for job in jobs if job.dtype.is_float))
    is_quick = request.budget.name == "quick"
    return probe(workers, ops, formats, progress, quick=is_quick, stated=request.profile)
