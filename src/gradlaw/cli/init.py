"""`gradlaw init`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from gradlaw.files.starters import first_commands, write_starter


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder to write to.")],
    lang: Annotated[str, typer.Option(metavar="python|c|rust", help="The language.")],
) -> int:
    written = write_starter(lang.lower(), folder)
    commands = [shlex.join(["cd", str(folder)]), *first_commands(lang.lower())]
    print("\n  ".join(["Wrote", *map(str, written)]))
    print("\n  ".join(["For a first verdict:", *commands]))
    return 0
