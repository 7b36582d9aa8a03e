"""The arguments of `lock` and `gate`."""

from pathlib import Path
from typing import Annotated

import typer

from gradlaw.cli import options
from gradlaw.cli.options import split
from gradlaw.spec.errors import BadRequest

Accept = Annotated[
    list[str] | None,
    typer.Option(
        metavar="OP[.FORMAT[.DIRECTION]]=REASON", help="Accept a known violation. Repeatable."
    ),
]


def lock(
    backend: options.Backend,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The lock to write.")
    ],
    op: options.Ops = None,
    dtype: options.Dtypes = None,
    accept: Accept = None,
    jobs: options.Jobs = None,
    timeout: options.Timeout = 30,
) -> None:
    """Record a backend's numerics in a lock file."""
    from gradlaw.cli.gating import acceptances, lock_command, selection_of, starter

    start = starter(backend, timeout, options.job_count(jobs))
    only, given = selection_of(split(op), split(dtype)), acceptances(accept or ())
    raise typer.Exit(lock_command(start, output, only, given))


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
    accept: Accept = None,
    op: options.Ops = None,
    dtype: options.Dtypes = None,
    jobs: options.Jobs = None,
    timeout: options.Timeout = 30,
    json: options.Json = None,
    junit: options.Junit = None,
    markdown: options.Markdown = None,
    html: options.Html = None,
) -> None:
    """Fail if a backend's numerics differ from a lock file's."""
    if accept and not update:
        raise BadRequest("--accept writes to the lock, and so it needs --update")
    if update and (op or dtype):
        raise BadRequest("--update rewrites the whole lock, and so it takes no --op or --dtype")
    from gradlaw.cli import gating
    from gradlaw.reports.destinations import Destinations

    start = gating.starter(backend, timeout, options.job_count(jobs))
    only, given = gating.selection_of(split(op), split(dtype)), gating.acceptances(accept or ())
    reports = Destinations(json, junit, markdown, html)
    status = gating.gate_command(start, backend, lock, level, only, reports)
    raise typer.Exit(gating.update_command(start, lock, given) if update else status)
