"""`check`: plans the laws, finds the profile, and gathers the results."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain

from gradlaw.backends.base import Greeting
from gradlaw.check import coverage
from gradlaw.check.excuses import excuses
from gradlaw.check.plan import (
    Job,
    Selection,
    formats_to_check,
    ops_to_probe,
    plan,
    unlisted,
)
from gradlaw.laws.catalogue import LAWS
from gradlaw.laws.search.budgets import Budget
from gradlaw.laws.search.counterexamples import check_law
from gradlaw.laws.search.examiner import Examiner
from gradlaw.laws.search.pace import TOO_SLOW
from gradlaw.laws.search.probe import Findings, home_of, probe
from gradlaw.laws.search.results import Result
from gradlaw.laws.search.trial import Setting, Tally
from gradlaw.spec.formats import Format
from gradlaw.spec.profile import EXACT, SPEC, Profile
from gradlaw.spec.verdicts import Aspect, Verdict
from gradlaw.workers.tasks import Bench, Progress, Workers
from gradlaw.workers.turns import Trouble, Turn, Turns


@dataclass(frozen=True)
class Request:
    selection: Selection
    budget: Budget
    seed: int = 0
    profile: Profile | None = None
    """None for the default: exact for our own implementations, and probed for any other."""
    fail_fast: bool = False
    strict: bool = False
    """Whether a warning fails the check."""


@dataclass
class Outcome:
    request: Request
    greeting: Greeting
    profile: Profile = SPEC
    findings: Findings | None = None
    results: list[Result] = field(default_factory=list)
    planned: int = 0
    seconds: float = 0
    interrupted: bool = False

    @property
    def failed(self) -> list[Result]:
        return [result for result in self.results if result.verdict.fails]

    @property
    def judged_anything(self) -> bool:
        return coverage.judged_anything(self.results)

    @property
    def is_complete(self) -> bool:
        return len(self.results) == self.planned

    @property
    def shortfall(self) -> str:
        """Why what was judged is too little for a pass, if it is."""
        if not self.judged_anything:
            reasons = sorted({reason for result in self.results for reason in result.reasons})
            return f"no law could be checked: {'; '.join(reasons[:3])}"
        named = coverage.asked_in_vain(self.request.selection, self.results, self.greeting)
        if named and self.is_complete:
            return f"asked for, and not judged: {', '.join(named)}"
        return TOO_SLOW * coverage.was_too_slow(self.results)

    @property
    def fails_strictly(self) -> bool:
        return self.request.strict and any(x.is_warning for x in excuses(self.results))

    @property
    def unprobed(self) -> frozenset[str]:
        return frozenset(self.findings.unanswered if self.findings else ())

    @property
    def passed(self) -> bool:
        is_stopped = self.interrupted or self.unprobed
        return not (self.failed or is_stopped or self.shortfall or self.fails_strictly)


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
            reason = f"not run, because {', '.join(sorted(trouble.hung))} hung"
            yield _not_run(job, Verdict.INCONCLUSIVE, reason), trouble
            continue
        ops = request.selection.program_ops(backend.greeting) - trouble.hung
        # Each crash costs a restart, and an op's first crash has been shrunk already.
        effort = replace(budget, shrinks=8) if job.op in trouble.crashed else budget
        setting = Setting(examiner, effort, request.seed, job.op, job.dtype, ops, frozenset(shrunk))
        result = _if_probed(check_law(law, setting), unprobed)
        shrunk |= {result.failure.symptom} if result.failure else set()
        trouble = _after(result, trouble, request)
        yield result, trouble
        if trouble.ends_the_run:
            return


def _after(result: Result, trouble: Trouble, request: Request) -> Trouble:
    if request.fail_fast and result.verdict.fails:
        return replace(trouble, ends_the_run=True)
    if not result.failure or result.verdict is not Verdict.ERROR:
        return trouble
    if result.failure.fault.aspect is Aspect.HANG:
        return replace(trouble, hung=trouble.hung | {result.op})
    return replace(trouble, crashed=trouble.crashed | {result.op})


def _if_probed(result: Result, unprobed: frozenset[str]) -> Result:
    """In an op whose conventions are not known, a departure from the spec may be one of them."""
    if not (unprobed and result.failure and result.verdict is Verdict.VIOLATION):
        return result
    if unprobed.isdisjoint(result.failure.blamed[0]):
        return result
    reason = "it departs from the spec, but the backend hung before its conventions were found"
    return _not_run(Job(result.law, result.op, result.dtype), Verdict.INCONCLUSIVE, reason)


def run_check(
    workers: Workers,
    request: Request,
    progress: Progress,
    found: Callable[[Result], None] = lambda result: None,
) -> Outcome:
    """`found` is told of each result as it comes. On Ctrl-C it returns what it has."""
    started, greeting = time.monotonic(), workers.greeting
    jobs = plan(request.selection, formats_to_check(greeting, request.budget), ours=workers.is_ours)
    outcome = Outcome(request, greeting, planned=len(jobs))
    groups: dict[tuple[str, Format], list[Job]] = {}
    for job in jobs:
        if missing := unlisted(job, request.selection, greeting):
            reason = f"the backend does not list {', '.join(missing)}"
            outcome.results.append(_not_run(job, Verdict.UNSUPPORTED, reason))
        else:
            groups.setdefault((job.op, job.dtype), []).append(job)
    turns = Turns[Result]([])
    try:
        if request.profile or workers.is_ours:
            outcome.profile = request.profile or EXACT
        else:
            outcome.findings = probed(workers, request, [*chain(*groups.values())], progress)
            outcome.profile = outcome.findings.profile
        unprobed = outcome.unprobed
        planned = [
            Turn(partial(check_jobs, group, request, outcome.profile, unprobed), op, home_of(op))
            for (op, _), group in groups.items()
        ]
        turns = Turns(planned, told=found)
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
    formats = list(dict.fromkeys(job.dtype for job in jobs))
    return probe(workers, ops, formats, progress, quick=request.budget.name == "quick")
