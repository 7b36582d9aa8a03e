"""`laws_for`: one pytest test for each law, op and format."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from os import PathLike
from typing import TYPE_CHECKING, Any, NamedTuple

from gradlaw.backends.base import Backend
from gradlaw.backends.loader import load
from gradlaw.check.api import request_for
from gradlaw.check.findings import finding_of
from gradlaw.check.groups import Group
from gradlaw.check.job import Request, check_jobs, probed
from gradlaw.check.plan import Job, formats_to_check, plan, unlisted
from gradlaw.files.profiles import chosen_profile
from gradlaw.files.text import printable
from gradlaw.reports.report import Report
from gradlaw.spec.errors import BadRequest, GradlawError, brief
from gradlaw.spec.formats import Format
from gradlaw.spec.profile import EXACT, Profile
from gradlaw.testing.own_laws import EXAMPLES, OwnLaw, Unjudged, search
from gradlaw.testing.settings import project_settings
from gradlaw.workers.tasks import Bench, Workers
from gradlaw.workers.turns import NO_TROUBLE

if TYPE_CHECKING:
    import pytest


class OwnJob(NamedTuple):
    law: OwnLaw
    dtype: Format


def _test_id(job: Job | OwnJob) -> str:
    if isinstance(job, OwnJob):
        return f"{job.law.name}-{job.dtype}"
    return f"{job.law}-{job.op}-{job.dtype}"


@dataclass
class Run:
    """A suite's backend and settings, for as long as pytest runs."""

    backend: Backend
    name: str
    request: Request
    profiles: dict[Format, Profile] = field(default_factory=dict)

    def catalogue_jobs(self) -> list[Job]:
        """What the backend does not list is left out, unless it was asked for by name."""
        selection, greeting = self.request.selection, self.backend.greeting
        formats = formats_to_check(greeting, self.request.budget)
        jobs = plan(selection, formats, ours=self.backend.is_ours)
        return [x for x in jobs if x.op in selection.ops or not unlisted(x, selection, greeting)]

    def profile_for(self, job: Job, selected: Iterable[Job]) -> Profile:
        """A format is probed once, in the ops of the tests that are to run."""
        if self.request.profile or self.backend.is_ours:
            return self.request.profile or EXACT
        if job.dtype not in self.profiles:
            jobs = [job, *(other for other in selected if other.dtype is job.dtype)]
            findings = probed(Workers(self.backend), self.request, jobs, lambda *_: None)
            if findings.unanswered:
                raise BadRequest(f"the backend hung in {', '.join(sorted(findings.unanswered))}")
            self.profiles[job.dtype] = findings.profile
        return self.profiles[job.dtype]

    def check(self, job: Job | OwnJob, selected: Iterable[Job]) -> None:
        """Raises Unjudged where there is neither a pass nor a failure."""
        import pytest

        __tracebackhide__ = True
        request, greeting = self.request, self.backend.greeting
        if isinstance(job, OwnJob):
            search(job.law, self.backend, job.dtype, request.seed, EXAMPLES[request.budget.name])
            return
        if missing := unlisted(job, request.selection, greeting):
            raise Unjudged(f"unsupported: the backend does not list {', '.join(missing)}")
        profile, bench = self.profile_for(job, selected), Bench(self.backend)
        ((result, _),) = check_jobs([job], request, profile, frozenset(), NO_TROUBLE, bench)
        if result.failure:
            finding = finding_of(Group(result, result.failure), self.name)
            pytest.fail(str(Report(findings=[finding])), pytrace=False)
        if not result.verdict.passes:
            raise Unjudged(f"{result.verdict}: {'; '.join(result.reasons)}")


@dataclass
class Suite:
    backend: str | Backend
    given: Mapping[str, Any]

    def parametrize(self, metafunc: pytest.Metafunc) -> None:
        import pytest

        try:
            run, jobs, accepted = self._start(metafunc.config)
        except GradlawError as error:
            raise pytest.Collector.CollectError(f"gradlaw: {printable(str(error))}") from None
        parameters = []
        for job in jobs:
            reasons = [why for x, why in accepted.items() if fnmatchcase(_test_id(job), x)]
            # Strictly, so that a violation is flagged once it is fixed.
            marks = [pytest.mark.xfail(reason=why, strict=True) for why in reasons[:1]]
            parameters.append(pytest.param((run, job), id=_test_id(job), marks=marks))
        metafunc.parametrize("gradlaw_check", parameters)

    def _start(self, config: pytest.Config) -> tuple[Run, list[Job | OwnJob], Mapping[str, str]]:
        flags = {"budget": config.option.gradlaw_budget, "seed": config.option.gradlaw_seed}
        settings = project_settings(config.rootpath).overridden(self.given).overridden(flags)
        laws = [settings.laws] if isinstance(settings.laws, str | OwnLaw) else list(settings.laws)
        own = [law for law in laws if isinstance(law, OwnLaw)]
        chosen = settings.ops, settings.dtypes, [x for x in laws if not isinstance(x, OwnLaw)]
        profile = chosen_profile(settings.profile, exact=settings.exact)
        request = request_for(*chosen, settings.budget, settings.seed, profile, fail_fast=False)
        if isinstance(self.backend, Backend):
            run = Run(self.backend, self.backend.greeting.name, request)
        else:
            run = Run(load(self.backend, settings.timeout), self.backend, request)
            config.add_cleanup(run.backend.close)
        formats = request.selection.dtypes or run.backend.greeting.dtypes
        jobs: list[Job | OwnJob] = [OwnJob(law, dtype) for law in own for dtype in formats]
        jobs += run.catalogue_jobs() if request.selection.laws or not own else []
        if not jobs:
            raise BadRequest("no law is selected: the backend lists none of their ops")
        return run, jobs, settings.accepted


def laws_for(
    backend: str | Backend = "fast",
    *,
    ops: str | Iterable[str] | None = None,
    dtypes: object = None,
    laws: str | OwnLaw | Iterable[str | OwnLaw] | None = None,
    budget: str | None = None,
    seed: int | None = None,
    exact: bool | None = None,
    profile: str | PathLike[str] | None = None,
    timeout: float | None = None,
    accepted: Mapping[str, str] | None = None,
) -> Callable[..., None]:
    """A pytest test for each law, op and format: `test_laws = laws_for("torch")`.

    The options are those of `gradlaw.check`, and take the place of those in [tool.gradlaw]. `laws`
    may hold your own. `accepted` maps patterns of test ids to the reasons why those tests fail.
    """
    given = {name: value for name, value in locals().items() if name != "backend"}
    if not isinstance(backend, str | Backend):
        raise BadRequest(f"{brief(backend)} is neither a backend's name nor a gradlaw.Adapter")

    def test_laws(gradlaw_check: tuple[Run, Job | OwnJob], request: pytest.FixtureRequest) -> None:
        import pytest

        __tracebackhide__ = True
        run, job = gradlaw_check
        try:
            run.check(job, _selected(request.session, run))
        except Unjudged as unjudged:
            pytest.skip(printable(str(unjudged)))

    vars(test_laws)["gradlaw_suite"] = Suite(backend, given)
    return test_laws


def _selected(session: pytest.Session, run: Run) -> Iterable[Job]:
    for item in session.items:
        parameters = getattr(getattr(item, "callspec", None), "params", {})
        owner, job = parameters.get("gradlaw_check", (None, None))
        if owner is run and isinstance(job, Job):
            yield job
