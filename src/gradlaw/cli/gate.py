"""`gradlaw gate`."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from gradlaw.cli import options
from gradlaw.cli.lock import acceptances, corpus_of, relock
from gradlaw.files.locks import load_lock
from gradlaw.gate.job import Level, run_gate
from gradlaw.gate.report import report_of
from gradlaw.laws.search.surveys import surveys
from gradlaw.reports.destinations import Destinations
from gradlaw.reports.terminal import progress_bar
from gradlaw.spec.errors import BadRequest, unknown
from gradlaw.workers.choice import start_workers


def gate(
    backend: options.Backend,
    lock: Annotated[Path, typer.Option(metavar="FILE", help="The lock to compare with.")],
    level: Annotated[
        str,
        typer.Option(metavar="words|verdicts", help="`verdicts` ignores the allowed changes."),
    ] = "words",
    update: Annotated[
        bool, typer.Option("--update", help="Report the changes, and then rewrite the lock.")
    ] = False,
    accept: options.Accept = None,
    op: options.Ops = None,
    dtype: options.Dtypes = None,
    jobs: options.Jobs = None,
    timeout: options.Timeout = 30,
    json: options.Json = None,
    junit: options.Junit = None,
    markdown: options.Markdown = None,
    html: options.Html = None,
) -> int:
    if accept and not update:
        raise BadRequest("--accept writes to the lock, and so it needs --update")
    if update and (op or dtype):
        raise BadRequest("--update rewrites the whole lock, and so it takes no --op or --dtype")
    if level not in list(Level):
        raise BadRequest(unknown("level", level, Level))
    only, given, old = corpus_of(op, dtype), acceptances(accept), load_lock(lock)
    reports = Destinations(json, junit, markdown, html)
    reports.require_usable(lock, *options.files_read(backend))
    start = partial(start_workers, backend, timeout, options.job_count(jobs))
    with progress_bar() as progress, start() as workers:
        gating = run_gate(workers, old, Level(level), only, progress)
        report = report_of(gating, backend, lock.name)
        if html and not any(each.hung for each in gating.examined):
            judged = {each.place[:2] for each in gating.examined}
            report = replace(report, surveys=surveys(workers, judged))
    reports.write(report)
    if update:
        print()
        return relock(start, lock, old.corpus, old, given)
    return 0 if report.passed else 1
