"""The commands and their options."""

import io
import os
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from gradlaw import __version__
from gradlaw.cli import options
from gradlaw.cli.commands import explain, laws, prove, sweep
from gradlaw.cli.options import split, with_limit_options
from gradlaw.spec.errors import GradlawError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"gradlaw {__version__}")
        raise typer.Exit


@app.callback()
def gradlaw(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Checks tensor ops and their gradients against a specification that is exact to the bit.

    Exit status: 0 all is well; 1 a violation, or a backend's crash; 2 the request could not be
    carried out.
    """


@app.command()
@with_limit_options
def check(
    backend: Annotated[str | None, typer.Argument(help=options.BACKENDS)] = None,
    op: options.Ops = None,
    dtype: options.Dtypes = None,
    law: options.Laws = None,
    budget: Annotated[
        str, typer.Option(metavar="quick|standard|deep", help="Effort.")
    ] = "standard",
    seed: Annotated[int, typer.Option(help="The same seed gives the same cases.")] = 0,
    fail_fast: Annotated[bool, typer.Option("--fail-fast", help="Stop at a failure.")] = False,
    jobs: options.Jobs = None,
    timeout: options.Timeout = 30,
    exact: options.Exact = False,
    profile: options.Profile = None,
    json: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a JSON report.")] = None,
) -> None:
    """Run the laws on a backend, or with none across reference and fast."""
    from gradlaw.api import request_for
    from gradlaw.cli.checking import check_command
    from gradlaw.runs.profile_files import chosen_profile

    strictness = chosen_profile(profile, exact=exact)
    request = request_for(
        split(op), split(dtype), split(law), budget, seed, strictness, fail_fast=fail_fast
    )
    replay = ["--exact"] if exact else ["--profile", profile] if profile else []
    raise typer.Exit(
        check_command(backend, request, options.job_count(jobs), timeout, replay, json)
    )


@app.command()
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


@app.command()
@with_limit_options
def serve(backend: options.Backend, timeout: options.Timeout = 30) -> None:
    """Answer cases on standard input, by the process protocol."""
    from gradlaw.backends import serving
    from gradlaw.backends.loading import load

    streams = serving.claim_standard_streams()
    with load(backend, timeout) as loaded:
        serving.serve(loaded, *streams)


@app.command()
def probe(
    backend: options.Backend,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Else it is printed.")
    ] = None,
    jobs: options.Jobs = None,
    timeout: options.Timeout = 30,
) -> None:
    """Find a backend's conventions, and write its profile."""
    from gradlaw.cli.checking import probe_command

    probe_command(backend, output, options.job_count(jobs), timeout)


@app.command()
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


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder to write to.")],
    lang: Annotated[str, typer.Option(metavar="python|c|rust", help="The language.")],
) -> None:
    """Write a small working backend, to add your own ops to."""
    from gradlaw.cli.writing import init_command

    init_command(lang, folder)


for command in (laws.laws, sweep.sweep, prove.prove, explain.explain):
    app.command()(command)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # Ending by an exception lets every child process be ended too.
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) is signal.SIG_DFL:
            signal.signal(getattr(signal, name), signal.default_int_handler)
    # numpy's own threads would only compete with the jobs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Or glibc would hand each large temporary back to the system, and fault its pages in again.
    os.environ.setdefault("MALLOC_MMAP_THRESHOLD_", str(2**25))
    os.environ.setdefault("MALLOC_TRIM_THRESHOLD_", str(2**28))
    try:
        app(prog_name="gradlaw")
    except (GradlawError, MemoryError) as error:
        from gradlaw.cli.output import warn

        warn(str(error) or "this machine's memory ran out")
        sys.exit(2)
