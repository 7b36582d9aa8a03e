"""The commands and their options."""

import io
import os
import signal
import sys
from typing import Annotated

import typer

from gradlaw.cli.commands import cases, check, diff, explain, gate, laws, prove, sweep
from gradlaw.spec.errors import GradlawError
from gradlaw.version import __version__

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

    Exit status: 0 all is well; 1 a violation, a backend's crash or a changed result; 2 the request
    could not be carried out.
    """


for command in (
    *(check.check, check.probe, laws.laws, gate.lock, gate.gate, diff.diff, sweep.sweep),
    *(cases.run, cases.serve, cases.vectors, cases.init, prove.prove),
):
    app.command()(command)
app.command(cls=explain.Command)(explain.explain)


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
