"""`gradlaw check`."""

from dataclasses import replace
from functools import partial
from typing import Annotated

import typer

from gradlaw.check.api import request_for
from gradlaw.check.findings import headline
from gradlaw.check.job import run_check
from gradlaw.check.report import report_of, save_failures
from gradlaw.cli import options
from gradlaw.cli.options import split, with_limit_options
from gradlaw.files.profiles import chosen_profile
from gradlaw.laws.search.results import Result
from gradlaw.laws.search.surveys import surveys
from gradlaw.reports.destinations import Destinations
from gradlaw.reports.terminal import INTERRUPTED, progress_bar, warn
from gradlaw.spec.errors import BadRequest
from gradlaw.spec.verdicts import Verdict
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
    seed: Annotated[int, typer.Option(help="The same seed gives the same cases.")] = 0,
    fail_fast: Annotated[bool, typer.Option("--fail-fast", help="Stop at a failure.")] = False,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    timeout: options.Timeout = 30,
    exact: options.Exact = False,
    profile: options.Profile = None,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on a warning too.")] = False,
    json: options.Json = None,
    junit: options.Junit = None,
    markdown: options.Markdown = None,
    html: options.Html = None,
) -> int:
    reports = Destinations(json, junit, markdown, html)
    reports.require_usable(*options.files_read(backend, profile))
    strictness = chosen_profile(profile, exact=exact)
    chosen = split(op), split(dtype), split(law)
    request = request_for(*chosen, budget, seed, strictness, fail_fast=fail_fast, strict=strict)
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
        judged -= {(r.op, r.dtype) for r in outcome.results if r.verdict is Verdict.ERROR}
        plotted = surveys(workers, judged) if is_plotted else []
    replays = {}
    try:
        replays = save_failures(outcome, name, options.to_replay(exact, profile, timeout))
    except BadRequest as error:
        warn(f"the failing cases were not saved: {error}")
    reports.write(
        replace(report_of(outcome, backend or "reference+fast", replays), surveys=plotted)
    )
    if outcome.interrupted:
        return INTERRUPTED
    if outcome.shortfall and not outcome.failed:
        raise BadRequest(outcome.shortfall)
    return 0 if outcome.passed else 1


def _tell(told: set[object], result: Result) -> None:
    """At once, and once for each op, direction and kind of failure."""
    if result.failure and result.failure.symptom not in told:
        told.add(result.failure.symptom)
        warn(f"found: {headline(result, result.failure)}")
