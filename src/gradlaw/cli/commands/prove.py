"""The arguments of `prove`."""

from typing import Annotated

import typer

from gradlaw.cli import options
from gradlaw.cli.options import split

Clauses = Annotated[
    list[str] | None,
    typer.Option("--clause", help="Only this clause, or those that match a pattern. Repeatable."),
]


def prove(
    proof: Annotated[
        list[str] | None,
        typer.Option(help="Only this proof, or those that match a pattern. Repeatable."),
    ] = None,
    clause: Clauses = None,
    jobs: options.Jobs = None,
    timeout: Annotated[
        float,
        typer.Option(
            metavar="SECONDS",
            callback=options.checked_seconds,
            help="How long z3 may take over one question. No answer is `unknown`, and a failure.",
        ),
    ] = 600,
) -> None:
    """Prove laws about the shipped code, and see that each proof rejects a wrong variant."""
    from gradlaw.cli.proving import prove_command

    raise typer.Exit(prove_command(split(proof), split(clause), options.job_count(jobs), timeout))
