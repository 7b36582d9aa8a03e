"""The `init` and `vectors` commands."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from gradlaw.check.vectors import SUITE_VERSION, write_vectors
from gradlaw.cli.output import progress_bar
from gradlaw.files.starters import first_commands, write_starter
from gradlaw.spec.formats import format_named


def init_command(language: str, folder: Path) -> None:
    language = language.lower()
    written = write_starter(language, folder)
    commands = [shlex.join(["cd", str(folder)]), *first_commands(language)]
    print("\n  ".join(["Wrote", *map(str, written)]))
    print("\n  ".join(["For a first verdict:", *commands]))


def vectors_command(folder: Path, ops: Sequence[str], dtypes: Sequence[str]) -> None:
    formats = [format_named(name) for name in dtypes]
    with progress_bar() as progress:
        files, cases = write_vectors(folder, ops, formats, progress)
    counted = f"{cases:,} cases in {files:,} file{'s' * (files > 1)}"
    print(f"Wrote {counted} to {folder} (suite {SUITE_VERSION})")
