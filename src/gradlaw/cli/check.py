"""`gradlaw check`."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from gradlaw.check.api import request_for
from gradlaw.check.findings import headline
from gradlaw.check.job import run_check
from gradlaw.check.outcome import Request
from gradlaw.check.replays import Subject
from gradlaw.check.report import report_of
from gradlaw.cli import options
from gradlaw.cli.options import split, with_limit_options
from gradlaw.files.acceptances import add_acceptances, load_acceptances, read_options
from gradlaw.files.profiles import chosen_profile
from gradlaw.files.text import require_writable
from gradlaw.laws.search.results import Result
from gradlaw.laws.search.sightings import family_of
from gradlaw.laws.search.surveys import surveys
from gradlaw.reports.destinations import Destinations
from gradlaw.reports.lines import several
from gradlaw.reports.saved_cases import files_of, save
from gradlaw.reports.terminal import INTERRUPTED, progress_bar, warn
from gradlaw.spec.errors import BadRequest
from gradlaw.spec.formats import float32
from gradlaw.spec.symptoms import Acceptance, Known, Pattern, Symptom
from gradlaw.workers.choice import start_workers
from gradlaw.workers.hypothesis_home import keep_hypothesis_out_of_the_working_folder


@with_limit_options
def check(
    backend: Annotated[str | None, typer.Argument(help=options.BACKENDS)] = None,
    op: options.Ops = None,
    dtype: options.Dtypes = None,
    law: options.Laws = None,
    budget: Annotated[
        str, typer.Option(metavar="quick|standard|deep", help="How hard to try.")
    ] = "standard",
    seed: Annotated[int, typer.Option(help="The same seed and versions give the same cases.")] = 0,
    fail_fast: Annotated[bool, typer.Option("--fail-fast", help="Stop at a failure.")] = False,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    timeout: options.Timeout = 30,
    exact: options.Exact = False,
    profile: options.Profile = None,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on a warning too.")] = False,
    accepted: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Read known failures from here. --accept adds to it."),
    ] = None,
    accept: options.Accept = None,
    json: options.Json = None,
    junit: options.Junit = None,
    markdown: options.Markdown = None,
    html: options.Html = None,
) -> int:
    reports = Destinations(json, junit, markdown, html)
    with reports.guarded(accepted, *options.files_read(backend, profile)):
        strictness = chosen_profile(profile, exact=exact)
        chosen = split(op), split(dtype), split(law)
        request = request_for(*chosen, budget, seed, strictness, fail_fast=fail_fast, strict=strict)
        stored = _stored(accepted, is_added_to=bool(accept))
        request = _accepting(request, stored, read_options(accept or ()), accepted)
        keep_hypothesis_out_of_the_working_folder()
        # `fast` is judged by `reference`, so one pass shows that each law holds on both.
        name = "fast" if backend is None else backend
        with (
            progress_bar() as progress,
            start_workers(name, timeout, options.job_count(jobs), scheduler=scheduler) as workers,
        ):
            outcome = run_check(workers, request, progress, partial(_tell, set()))
            # A run that stopped early has left its workers in the middle of their tasks.
            is_plotted = html and outcome.is_complete and not workers.is_ours
            judged = {(r.op, r.dtype) for r in outcome.results if r.cases}
            judged -= {(r.op, r.dtype) for r in outcome.results if r.tally.hangs}
            plotted = surveys(workers, judged, outcome.profile) if is_plotted else []
        added = {x: why for x, why in outcome.request.known.reasons.items() if x not in stored}
        if accepted and (added or not accepted.exists()) and not outcome.interrupted:
            add_acceptances(accepted, added)
            warn(f"added {several(len(added), 'acceptance')} to {accepted}")
        replayed = options.to_replay(exact, profile, timeout)
        failures = (
            x for r in outcome.results for each in r.failures for x in (each, each.at_worst)
        )
        has_saved = save(files_of(failures).items())
        subject = Subject(name, outcome.request, profile, replayed, accepted, has_saved, timeout)
        report = report_of(outcome, subject, backend or "reference+fast")
        reports.write(replace(report, surveys=plotted))
    if outcome.interrupted:
        return INTERRUPTED
    if outcome.shortfall and not outcome.failed:
        raise BadRequest(outcome.shortfall)
    return 0 if outcome.passed else 1


def _stored(path: Path | None, *, is_added_to: bool) -> dict[Acceptance, str]:
    if path and is_added_to:
        require_writable(path)
    return load_acceptances(path) if path and (path.exists() or not is_added_to) else {}


def _accepting(
    request: Request,
    stored: Mapping[Acceptance, str],
    given: Mapping[Acceptance, str],
    path: Path | None,
) -> Request:
    """A pattern is measured once. Left in a script, it must not take in each new failure."""
    patterns = {x: reason for x, reason in given.items() if isinstance(x, Pattern)}
    for pattern in list(patterns):
        if path is None:
            raise BadRequest(
                f"--accept {pattern} does not say how large the failure is: add --accepted FILE,"
                " where it is written down for later runs"
            )
        if any(isinstance(x, Symptom) and pattern.covers(x) for x in stored):
            warn(f"--accept {pattern} adds nothing, since {path} has acceptances under it already")
            del patterns[pattern]
    exact = {x: reason for x, reason in given.items() if isinstance(x, Symptom)}
    return replace(request, known=Known(stored).including(exact), to_accept=patterns)


def _tell(told: set[object], result: Result) -> None:
    """At once, and once for each op, direction and family of failures."""
    for failure in result.failures:
        if (family := family_of(failure.symptom._replace(dtype=float32))) not in told:
            told.add(family)
            warn(f"found: {headline(result, failure)}")
