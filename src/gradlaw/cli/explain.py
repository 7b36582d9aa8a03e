"""`gradlaw explain`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from gradlaw.backends.loader import load
from gradlaw.cli import options
from gradlaw.cli.options import with_limit_options
from gradlaw.explain.arguments import subject_of
from gradlaw.explain.comparison import compare
from gradlaw.explain.explanation import Explanation
from gradlaw.files.profiles import chosen_profile
from gradlaw.files.text import (
    is_standard_output,
    require_apart,
    standard_output_kept_for,
    write_text,
)
from gradlaw.reports.terminal import progress_bar, show
from gradlaw.spec.errors import BadRequest
from gradlaw.spec.verdicts import Verdict

_STYLES = {
    r"^\S.*": "bold",
    r"(?<=\n\n)  \S.*": "cyan",
    r"^ +\^ .*": "yellow",
    r"\b0x[0-9a-f]+\b|^ +(\| |\.\.\. |Each line reads).*": "dim",
    r"^  violation\b": "bold red",
}


class Command(TyperCommand):
    """Reads "-x * y" as an expression, and not as the option -x."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        def is_negated(arg: str) -> bool:
            return arg.startswith("-") and not arg.startswith("--") and arg not in ("-", "-h")

        return super().parse_args(ctx, [f" {arg}" if is_negated(arg) else arg for arg in args])


@with_limit_options
def explain(
    expression: Annotated[
        str, typer.Argument(help='Such as "sum(x * x) / 2", or a file of saved cases.')
    ],
    values: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[NAME=VALUE]...",
            help='Such as "x=[1e8, -0.0, 0x3f800000]", "m=[true]" or "i:int32=[2]".',
        ),
    ] = None,
    dtype: Annotated[
        str | None, typer.Option(metavar="FORMAT", help="Of the values. The default is float32.")
    ] = None,
    cotangent: Annotated[
        str | None,
        typer.Option(metavar="VALUE", help="Starts the backward pass. The default is all ones."),
    ] = None,
    tangent: Annotated[
        list[str] | None,
        typer.Option(metavar="[NAME=]VALUE", help="Adds forward mode, from this input's tangent."),
    ] = None,
    order: Annotated[
        int | None,
        typer.Option(metavar="0|1|2", help="How many backward passes. An expression gets one."),
    ] = None,
    follow: Annotated[
        str | None, typer.Option(metavar="ELEMENT", help='Show only one element\'s story: "dx[2]".')
    ] = None,
    opened: Annotated[
        bool, typer.Option("--open", help="Work through each primitive of a composite.")
    ] = False,
    everything: Annotated[bool, typer.Option("--all", help="Summarise nothing.")] = False,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a page.")] = None,
    case: Annotated[
        str | None, typer.Option(metavar="N|NAME", help="Which case, if the file has several.")
    ] = None,
    backend: Annotated[
        str | None, typer.Option(help=f"Show its answer beside ours: {options.BACKENDS}")
    ] = None,
    profile: options.Profile = None,
    timeout: options.Timeout = 30,
) -> int:
    require_apart([html], [Path(expression.strip()), *options.files_read(backend, profile)])
    subject = subject_of(
        expression.strip(), values or [], dtype, cotangent, order, case, tangent or ()
    )
    if profile and not backend:
        raise BadRequest("--profile judges a backend, so it needs --backend")
    strictness = chosen_profile(profile, exact=False)
    comparison = None
    if backend:
        with load(backend, timeout) as loaded, progress_bar() as progress:
            comparison = compare(loaded, subject.asked_of_a_backend, strictness, progress)
    explanation = Explanation(
        subject, comparison, follow=follow, opened=opened, everything=everything
    )
    with standard_output_kept_for(html):
        show(str(explanation), _STYLES)
        if html:
            write_text(html, explanation.html())
        if html and not is_standard_output(html):
            show(f"\nWrote {html}")
    if comparison and comparison.verdict is Verdict.UNSUPPORTED:
        raise BadRequest(f"{backend} gave no answer to compare")
    return 1 if comparison and comparison.verdict.fails else 0
