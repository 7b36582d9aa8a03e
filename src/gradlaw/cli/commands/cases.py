"""The arguments of the commands that read and write cases: `run`, `serve`, `vectors`, `init`."""

from pathlib import Path
from typing import Annotated

import typer

from gradlaw.cli import options
from gradlaw.cli.options import split, with_limit_options


@with_limit_options
def run(
    files: Annotated[list[Path], typer.Argument(help="Case files, or folders of them.")],
    backend: Annotated[str, typer.Option(help=options.BACKENDS)] = "fast",
    timeout: options.Timeout = 30,
    exact: options.Exact = False,
    profile: options.Profile = None,
) -> None:
    """Run case files, and compare the replies with their `expect`."""
    from gradlaw.files.cases import load_all

    cases = load_all(files)  # before the slow imports, so that a bad file is refused at once
    from gradlaw.cli.running import run_command

    raise typer.Exit(run_command(cases, backend, timeout, profile, exact=exact))


@with_limit_options
def serve(backend: options.Backend, timeout: options.Timeout = 30) -> None:
    """Answer cases on standard input, by the process protocol."""
    from gradlaw.backends import server
    from gradlaw.backends.loader import load

    streams = server.claim_standard_streams()
    with load(backend, timeout) as loaded:
        server.serve(loaded, *streams)


def vectors(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write to.")
    ],
    op: options.Ops = None,
    dtype: options.Dtypes = None,
) -> None:
    """Write cases with expected words, for test suites that have no Python."""
    from gradlaw.cli.writing import vectors_command

    vectors_command(output, split(op), split(dtype))


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder to write to.")],
    lang: Annotated[str, typer.Option(metavar="python|c|rust", help="The language.")],
) -> None:
    """Write a small working backend, to add your own ops to."""
    from gradlaw.cli.writing import init_command

    init_command(lang, folder)
