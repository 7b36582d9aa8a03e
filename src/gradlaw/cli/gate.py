"""`gradlaw gate`."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from gradlaw.backends.loader import table_of
from gradlaw.cli import options
from gradlaw.cli.lock import Version, corpus_of, warn_of_idle_patterns
from gradlaw.files.acceptances import read_options
from gradlaw.files.locks import load_lock
from gradlaw.files.text import require_writable
from gradlaw.gate.findings import Invocation, cases_of, grouped
from gradlaw.gate.job import Level, chosen_records, run_gate
from gradlaw.gate.relock import relock, require_a_match
from gradlaw.gate.report import report_of
from gradlaw.laws.search.surveys import surveys
from gradlaw.reports.destinations import Destinations
from gradlaw.reports.saved_cases import save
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
    corpus: Version = None,
    op: options.Ops = None,
    dtype: options.Dtypes = None,
    jobs: options.Jobs = None,
    timeout: options.Timeout = 30,
    json: options.Json = None,
    junit: options.Junit = None,
    markdown: options.Markdown = None,
    html: options.Html = None,
) -> int:
    reports = Destinations(json, junit, markdown, html)
    with reports.guarded(lock, *options.files_read(backend)):
        if (accept or corpus) and not update:
            raise BadRequest(
                f"--{'accept' if accept else 'corpus'} writes to the lock, and so it needs --update"
            )
        if update and (op or dtype):
            raise BadRequest("--update rewrites the whole lock, and so it takes no --op or --dtype")
        if level not in list(Level):
            raise BadRequest(unknown("level", level, Level))
        only, given, old = corpus_of(op, dtype), read_options(accept or ()), load_lock(lock)
        chosen_records(old, only)
        require_a_match(given, old.corpus)
        warn_of_idle_patterns(old, lock)
        if update:
            require_writable(lock)
        start = partial(start_workers, backend, timeout, options.job_count(jobs))
        with progress_bar() as progress:
            with start() as workers:
                is_ours = workers.is_ours or table_of(backend) is not None
                gating = run_gate(workers, old, Level(level), only, progress, is_our_table=is_ours)
                is_plotted = html and not any(each.hung for each in gating.examined)
                judged = {each.place[:2] for each in gating.examined}
                plotted = surveys(workers, judged, old.profile) if is_plotted else []
            moved = old.corpus._replace(version=corpus or old.corpus.version)
            updated = relock(start, lock, moved, old, given, progress) if update else None
        cases = (each for group in grouped(gating) for each in cases_of(group).items())
        command = Invocation(backend, lock, gating.level, timeout, has_saved=save(cases))
        report = report_of(gating, command, updated)
        reports.write(replace(report, surveys=plotted))
    return 0 if report.passed else 1
