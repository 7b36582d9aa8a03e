"""The arguments of `sweep`."""

from pathlib import Path
from typing import Annotated

import typer

from gradlaw.cli import options

_BOUND = "NUMBER|WORD"


def sweep(
    op: Annotated[str, typer.Argument(help="An elementwise op, such as exp or add.")],
    dtype: Annotated[
        str,
        typer.Option(
            metavar="FORMAT", help="Up to 32 bits for one operand, and up to 16 bits for two."
        ),
    ],
    backend: Annotated[str, typer.Option(help=options.BACKENDS)] = "fast",
    into: Annotated[
        str | None, typer.Option(metavar="FORMAT", help="For cast: the result's format.")
    ] = None,
    low: Annotated[
        str | None, typer.Option("--from", metavar=_BOUND, help="The lowest first operand.")
    ] = None,
    high: Annotated[
        str | None, typer.Option("--to", metavar=_BOUND, help="The highest first operand.")
    ] = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    timeout: options.Timeout = 30,
    exact: options.Exact = False,
    profile: options.Profile = None,
    state: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Keep the progress here, and not under .gradlaw."),
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on from where a stop left this sweep.")
    ] = False,
    json: options.Json = None,
) -> None:
    """Try every input of an elementwise op, and report the errors in ULPs.

    After a stop, the same command with --resume goes on from where it was.
    """
    from gradlaw.sweep.inputs import chosen_inputs

    inputs = chosen_inputs(op, dtype, into, low, high)  # a bad request needs no slow import
    from gradlaw.cli.sweeping import Options, sweep_command

    chosen = Options(
        options.job_count(jobs), scheduler, timeout, exact, profile, state, resume, json
    )
    raise typer.Exit(sweep_command(inputs, backend, chosen))
