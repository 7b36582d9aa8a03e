"""The arguments of `diff`."""

from pathlib import Path
from typing import Annotated

import typer

from gradlaw.cli import options


def diff(
    a: Annotated[Path, typer.Argument(metavar="A", help="A .npy, .npz or .safetensors file.")],
    b: Annotated[Path, typer.Argument(metavar="B", help="Another, of any of these kinds.")],
    dtype: Annotated[
        str | None,
        typer.Option(metavar="FORMAT", help="That of raw elements, as numpy saves bfloat16."),
    ] = None,
    any_nan: Annotated[bool, typer.Option("--any-nan", help="Count every NaN as one.")] = False,
    json: options.Json = None,
) -> None:
    """Compare two tensor files word by word."""
    from gradlaw.cli.diffing import diff_command

    raise typer.Exit(diff_command(a, b, dtype, json, any_nan=any_nan))
