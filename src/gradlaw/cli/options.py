"""The options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from gradlaw.backends.loader import DEFAULT_TIMEOUT, files_named_by
from gradlaw.files.profiles import NAMED
from gradlaw.spec.errors import BadRequest
from gradlaw.spec.limits import Limits, limited
from gradlaw.workers.tasks import core_count

BACKENDS = (
    "reference, fast, numpy, torch, torch:compile, torch:DEVICE, jax, jax:jit, tinygrad, mlx,"
    " onnxruntime, array-api:MODULE, py:MODULE:NAME or cmd:COMMAND."
)


def checked_seconds(value: float) -> float:
    if not 0 < value <= 10**6:
        raise typer.BadParameter("it must be a positive number of seconds")
    return value


Backend = Annotated[str, typer.Argument(help=BACKENDS)]
Ops = Annotated[list[str] | None, typer.Option("--op", help="Only this op. Repeatable.")]
Dtypes = Annotated[list[str] | None, typer.Option("--dtype", help="Only this format. Repeatable.")]
Laws = Annotated[
    list[str] | None,
    typer.Option("--law", help="Only this law, or those that match a pattern. Repeatable."),
]
Exact = Annotated[bool, typer.Option("--exact", help="Pass only the reference's words.")]
Profile = Annotated[
    str | None,
    typer.Option(
        metavar="NAME|FILE", help="Judge under this profile: spec, wgsl, metal-fast, or a file."
    ),
]
Timeout = Annotated[
    float,
    typer.Option(metavar="SECONDS", callback=checked_seconds, help="How long one case may take."),
]
Jobs = Annotated[
    int | None, typer.Option(min=1, max=256, help="Processes. The default is one a core, up to 8.")
]
Json = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Write a JSON report. For any report, - is standard output."),
]
Junit = Annotated[Path | None, typer.Option(metavar="FILE", help="Write a JUnit XML report.")]
Markdown = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Write a summary, as for a GitHub job.")
]
Html = Annotated[Path | None, typer.Option(metavar="FILE", help="Write a self-contained page.")]
Accept = Annotated[
    list[str] | None,
    typer.Option(
        metavar="FAILURE=REASON",
        help="Accept a failure, or those now in OP[.FORMAT[.DIRECTION]][:KIND]. Repeatable.",
    ),
]
Clauses = Annotated[
    list[str] | None,
    typer.Option("--clause", help="Only this clause, or those that match a pattern. Repeatable."),
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Do the work on this Dask cluster.")
]

_LIMITS = {
    "rank": "Axes of a tensor.",
    "elements": "Elements of a tensor, intermediates included.",
    "steps": "Steps of a case.",
    "line_bytes": "Length of a line.",
    "nesting": "Depth of JSON.",
    "reference_work": "Scalar operations that one case may ask of `reference`.",
}


def job_count(jobs: int | None) -> int:
    return jobs or min(core_count(), 8)


def files_read(backend: str | None, profile: str | None = None) -> list[Path]:
    """Those that these two options name. No report may replace one."""
    return files_named_by(backend or "") + (
        [Path(profile)] if profile and profile not in NAMED else []
    )


def to_replay(exact: bool, profile: str | None, timeout: float) -> list[str]:
    strictness = ["--profile", profile] if profile else ["--exact"] * exact
    return strictness + ["--timeout", f"{timeout:g}"] * (timeout != DEFAULT_TIMEOUT)


def split(values: list[str] | None) -> list[str]:
    """Repeated options, each of which may also be a list with commas."""
    names = [name.strip() for value in values or () for name in value.split(",")]
    if "" in names:
        raise BadRequest("an option has an empty name for its value")
    return names


def with_limit_options(command: Callable[..., int]) -> Callable[..., int]:
    """Gives a command a --max-… option for each limit, and runs it under them."""

    @functools.wraps(command)
    def limited_command(**arguments: Any) -> int:
        with limited(Limits(**{name: arguments.pop(f"max_{name}") for name in _LIMITS})):
            return command(**arguments)

    signature = inspect.signature(command)
    added = [
        inspect.Parameter(
            f"max_{name}",
            inspect.Parameter.KEYWORD_ONLY,
            default=getattr(Limits, name),
            annotation=Annotated[
                int, typer.Option(min=1, max=2**62, metavar="N", help=f"Limit: {text}")
            ],
        )
        for name, text in _LIMITS.items()
    ]
    parameters = [*signature.parameters.values(), *added]
    vars(limited_command)["__signature__"] = signature.replace(parameters=parameters)
    limited_command.__annotations__ = {each.name: each.annotation for each in parameters}
    return limited_command
