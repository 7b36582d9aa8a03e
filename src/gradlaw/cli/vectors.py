"""`gradlaw vectors`."""

from pathlib import Path
from typing import Annotated

import typer

from gradlaw.check.vectors import SUITE_VERSION, write_vectors
from gradlaw.cli import options
from gradlaw.cli.options import split
from gradlaw.reports.lines import several
from gradlaw.reports.terminal import progress_bar
from gradlaw.spec.formats import format_named


def vectors(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write to.")
    ],
    op: options.Ops = None,
    dtype: options.Dtypes = None,
) -> int:
    formats = list(map(format_named, split(dtype)))
    with progress_bar() as progress:
        files, cases = write_vectors(output, split(op), formats, progress)
    written = f"{several(cases, 'case')} in {several(files, 'file')}"
    print(f"Wrote {written} to {output} (suite {SUITE_VERSION})")
    return 0
