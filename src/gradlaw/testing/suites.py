"""`laws_for`: one pytest test for each law, op and format."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from os import PathLike
from typing import TYPE_CHECKING, Any, NamedTuple

from gradlaw.backends.base import Backend
from gradlaw.backends.loader import load, require_backend
from gradlaw.check.api import request_for
from gradlaw.check.findings import finding_of
from gradlaw.check.groups import grouped
from gradlaw.check.job import check_jobs, probed
from gradlaw.check.outcome import Request
from gradlaw.check.plan import Job, formats_to_check, plan, unlisted
from gradlaw.check.replays import Subject
from gradlaw.files.profiles import chosen_profile
from gradlaw.files.text import printable
from gradlaw.files.toml_text import table
from gradlaw.laws.search.probe import without_probing
from gradlaw.laws.search.results import Result
from gradlaw.reports.report import Report
from gradlaw.spec.errors import BadRequest, GradlawError
from gradlaw.spec.formats import Format
from gradlaw.spec.profile import Profile
from gradlaw.spec.symptoms import UNITS, Acceptance, Kind, Pattern
from gradlaw.testing.own_laws import EXAMPLES, OwnLaw, Unjudged, search
from gradlaw.testing.settings import project_settings
from gradlaw.workers.tasks import Bench, Workers
from gradlaw.workers.turns import GAVE_UP, NO_TROUBLE, Trouble

if TYPE_CHECKING:
    import pytest

_SIZELESS = [kind for kind in Kind if kind not in UNITS]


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
    subject: Subject
    failing_tests: Mapping[str, str]
    """Reasons, by patterns of test ids."""
    profiles: dict[Format, Profile] = field(default_factory=dict)
    trouble: Trouble = NO_TROUBLE
    unseen: set[Acceptance] = field(default_factory=set)
    left: set[Job] = field(default_factory=set)

    @property
    def request(self) -> Request:
        return self.subject.request

    def catalogue_jobs(self) -> list[Job]:
        """What the backend does not list is left out, unless it was asked for by name."""
        selection, greeting = self.request.selection, self.backend.greeting
        formats = formats_to_check(greeting, self.request.budget)
        jobs = plan(selection, formats, ours=self.backend.is_ours)
        return [x for x in jobs if x.op in selection.ops or not unlisted(x, selection, greeting)]

    def profile_for(self, job: Job, selected: Iterable[Job]) -> Profile:
        """A format is probed once, in the ops of the tests that are to run."""
        if profile := without_probing(self.request.profile, is_ours=self.backend.is_ours):
            return profile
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
        profile, reason = self.profile_for(job, selected), self.reason_for(job)
        result = self._result(job, profile, _SIZELESS if reason else ())
        kinds = {x.kind for x in result.tally.known if isinstance(x, Pattern)}
        if kinds and (result.failures or len(kinds) > 1):  # an id covers one kind, and no more
            result = self._result(job, profile, ())
        self.trouble = self.trouble.after_hangs(job.op, result.tally.hangs)
        self._note(job, result)
        if result.failures:
            pytest.fail(self._told(result, reason), pytrace=False)
        if result.was_given_up:
            pytest.fail(f"inconclusive: {GAVE_UP}", pytrace=False)
        if result.is_known:
            reasons = (request.known.reasons.get(x, reason) for x in result.tally.known)
            pytest.xfail("; ".join(dict.fromkeys(reasons)))
        if not result.verdict.passes:
            raise Unjudged(f"{result.verdict}: {'; '.join(result.reasons)}")
        if reason:
            pytest.fail(f"It passes now, so that its acceptance can go: {reason}", pytrace=False)

    def reason_for(self, job: Job | OwnJob) -> str:
        name = _test_id(job).lower()
        return next((why for x, why in self.failing_tests.items() if fnmatchcase(name, x)), "")

    def _result(self, job: Job, profile: Profile, tolerated: Iterable[Kind]) -> Result:
        known = self.request.known.including({Pattern(kind=kind): "" for kind in tolerated})
        request, bench = replace(self.request, known=known), Bench(self.backend)
        ((result, _),) = check_jobs([job], request, profile, frozenset(), self.trouble, bench)
        return result

    def _note(self, job: Job, result: Result) -> None:
        self.unseen -= result.tally.known.keys()
        self.left -= set() if result.failures else {job}
        if self.unseen and not self.left:
            names = ", ".join(sorted(map(str, self.unseen)))
            warnings.warn(f"not seen, so that these acceptances may go: {names}", stacklevel=1)

    def _told(self, result: Result, reason: str) -> str:
        groups = grouped([result])
        symptoms = [x for group in groups for x in group.symptoms if x.kind is not Kind.CLAIM]
        said = "To accept this, add under [tool.gradlaw.accepted]:"
        if reason:
            said = f"A test's id covers one kind of failure that has no size. {said}"
        entries = table("", "", dict.fromkeys(map(str, symptoms), reason or "REASON")).splitlines()
        findings = [finding_of(group, self.subject) for group in groups]
        return str(Report(findings=findings, closing=[said, *entries] if entries else []))


@dataclass
class Suite:
    backend: str | Backend
    given: Mapping[str, Any]

    def parametrize(self, metafunc: pytest.Metafunc) -> None:
        import pytest

        try:
            run, jobs = self._start(metafunc.config)
        except GradlawError as error:
            raise pytest.Collector.CollectError(f"gradlaw: {printable(str(error))}") from None
        parameters = []
        for job in jobs:
            # A law of the user's own only passes or fails, and so has nothing else to be known by.
            why = run.reason_for(job) if isinstance(job, OwnJob) else ""
            marks = [pytest.mark.xfail(reason=why, strict=True)] if why else []
            parameters.append(pytest.param((run, job), id=_test_id(job), marks=marks))
        metafunc.parametrize("gradlaw_check", parameters)

    def _start(self, config: pytest.Config) -> tuple[Run, list[Job | OwnJob]]:
        flags = {"budget": config.option.gradlaw_budget, "seed": config.option.gradlaw_seed}
        settings = project_settings(config.rootpath).overridden(self.given).overridden(flags)
        laws = [settings.laws] if isinstance(settings.laws, str | OwnLaw) else list(settings.laws)
        own = [law for law in laws if isinstance(law, OwnLaw)]
        chosen = settings.ops, settings.dtypes, [x for x in laws if not isinstance(x, OwnLaw)]
        profile = chosen_profile(settings.profile, exact=settings.exact)
        request = request_for(*chosen, settings.budget, settings.seed, profile, fail_fast=False)
        subject = Subject(self.backend, replace(request, known=settings.known), settings.profile)
        if isinstance(backend := self.backend, str):
            backend = load(backend, settings.timeout)
            config.add_cleanup(backend.close)
        run = Run(backend, subject, settings.failing_tests)
        formats = request.selection.dtypes or run.backend.greeting.dtypes
        jobs: list[Job | OwnJob] = [OwnJob(law, dtype) for law in own for dtype in formats]
        jobs += run.catalogue_jobs() if request.selection.laws or not own else []
        if not jobs:
            raise BadRequest("no law is selected: the backend lists none of their ops")
        run.left = {job for job in jobs if isinstance(job, Job)}
        squares = {(job.op, job.dtype) for job in run.left if not request.selection.laws}
        run.unseen = {x for x in run.request.known.reasons if x[:2] in squares}
        return run, jobs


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
    accepted: Mapping[str, str] | str | PathLike[str] | None = None,
) -> Callable[..., None]:
    """A pytest test for each law, op and format: `test_laws = laws_for("torch")`.

    The options are those of `gradlaw.check`, and take the place of those in [tool.gradlaw]. `laws`
    may hold your own. `accepted` maps known failures to their reasons, or names a file of them.
    """
    given = {name: value for name, value in locals().items() if name != "backend"}
    require_backend(backend)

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
