"""`gradlaw diff`."""

from pathlib import Path
from typing import Annotated

import typer

from gradlaw.cli import options
from gradlaw.diff.comparison import Allowance
from gradlaw.diff.job import run_diff
from gradlaw.reports.destinations import Destinations
from gradlaw.spec.formats import format_named


def diff(
    a: Annotated[Path, typer.Argument(metavar="A", help="A .npy, .npz or .safetensors file.")],
    b: Annotated[Path, typer.Argument(metavar="B", help="Another, of any of these kinds.")],
    dtype: Annotated[
        str | None,
        typer.Option(metavar="FORMAT", help="That of raw elements, as numpy saves bfloat16."),
    ] = None,
    any_nan: Annotated[bool, typer.Option("--any-nan", help="Count every NaN as one.")] = False,
    json: options.Json = None,
    html: options.Html = None,
) -> int:
    reports = Destinations(json, html=html)
    with reports.guarded(a, b):
        report = run_diff(a, b, None if dtype is None else format_named(dtype), Allowance(any_nan))
        reports.write(report)
    return 0 if report.passed else 1
