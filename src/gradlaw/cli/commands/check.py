"""The arguments of `check` and `probe`."""

from pathlib import Path
from typing import Annotated

import typer

from gradlaw.cli import options
from gradlaw.cli.options import split, with_limit_options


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
    json: options.Json = None,
    junit: options.Junit = None,
    markdown: options.Markdown = None,
    html: options.Html = None,
) -> None:
    """Run the laws on a backend, or with none across reference and fast."""
    from gradlaw.backends.loader import files_named_by
    from gradlaw.check.api import request_for
    from gradlaw.cli.checking import check_command
    from gradlaw.files.profiles import chosen_profile, profile_file
    from gradlaw.reports.destinations import Destinations

    strictness = chosen_profile(profile, exact=exact)
    request = request_for(
        split(op), split(dtype), split(law), budget, seed, strictness, fail_fast=fail_fast
    )
    replay = ["--exact"] if exact else ["--profile", profile] if profile else []
    reports = Destinations(json, junit, markdown, html)
    reports.require_usable(profile_file(profile), *files_named_by(backend or ""))
    count = options.job_count(jobs)
    raise typer.Exit(check_command(backend, request, count, scheduler, timeout, replay, reports))


def probe(
    backend: options.Backend,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="Where to write it. Without this it is printed."
        ),
    ] = None,
    jobs: options.Jobs = None,
    timeout: options.Timeout = 30,
) -> None:
    """Find a backend's conventions, and write its profile."""
    from gradlaw.cli.checking import probe_command

    probe_command(backend, output, options.job_count(jobs), timeout)
