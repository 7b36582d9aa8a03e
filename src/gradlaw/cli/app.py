"""The list of commands."""

import sys
from collections.abc import Collection, Sequence
from importlib import import_module
from typing import Annotated

import typer

from gradlaw.version import __version__

_COMMANDS = {
    "check": "Run the laws on a backend, or with none across reference and fast.",
    "audit": "Judge every op of a torch script or an ONNX model, and name the first wrong one.",
    "probe": "Find a backend's conventions, and write its profile.",
    "laws": "List the laws, and how far each clause is proved, enumerated or tested.",
    "lock": "Record a backend's numerics in a lock file.",
    "gate": "Fail if a backend's numerics differ from a lock file's.",
    "diff": "Compare two tensor files word by word.",
    "sweep": "Try every input of an elementwise op, and report the errors in ULPs.",
    "run": "Run case files, and compare the replies with their `expect`.",
    "serve": "Answer cases on standard input, by the process protocol.",
    "vectors": "Write cases with expected words, for test suites that have no Python.",
    "init": "Write a small working backend, to add your own ops to.",
    "prove": "Prove laws about the shipped code, and see that each proof rejects a wrong variant.",
    "explain": "Show every rounding of an expression or a saved case, forward and backward.",
}


def _print_version(asked: bool) -> None:
    if asked:
        print(f"gradlaw {__version__}")
        raise typer.Exit


def gradlaw(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Checks tensor ops and their gradients against a specification that is exact to the bit.

    Exit status: 0 all is well; 1 a violation, a backend's crash or a changed result; 2 the request
    could not be carried out; 130 interrupted; 141 the output's pipe was closed.
    """


def app_with(loaded: Collection[str] = _COMMANDS) -> typer.Typer:
    """The other commands are only listed, so that --help imports none of them."""
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback(result_callback=lambda status, **_: sys.exit(status))(gradlaw)
    for name, summary in _COMMANDS.items():
        module = vars(import_module(f"gradlaw.cli.{name}")) if name in loaded else {}
        app.command(name, help=summary, cls=module.get("Command"))(module.get(name, lambda: 2))
    return app


def app_for(arguments: Sequence[str]) -> typer.Typer:
    return app_with([word for word in arguments if word in _COMMANDS][:1])
