"""`gradlaw audit`."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from gradlaw.audit.api import request_for
from gradlaw.audit.findings import cases_of
from gradlaw.audit.job import Audit, Stopped
from gradlaw.audit.outcome import INTERRUPTION, Outcome, Request
from gradlaw.audit.report import report_of
from gradlaw.audit.scripts import audit_script
from gradlaw.backends.loader import require_installed
from gradlaw.cli import options
from gradlaw.files.text import require_apart
from gradlaw.reports.destinations import Destinations
from gradlaw.reports.saved_cases import save as save_cases
from gradlaw.reports.terminal import INTERRUPTED
from gradlaw.spec.errors import BadRequest, brief

_NOT_CARRIED_OUT = 2


def audit(
    model: Annotated[
        Path, typer.Argument(help="A Python script that uses torch, or a .onnx file.")
    ],
    arguments: Annotated[
        list[str] | None, typer.Argument(help="After --, the script's own arguments.")
    ] = None,
    inputs: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="An ONNX model's inputs, as .npz or .safetensors."),
    ] = None,
    budget: Annotated[
        str,
        typer.Option(metavar="quick|standard|deep", help="How much of a large result to judge."),
    ] = "standard",
    module: Annotated[
        list[str] | None,
        typer.Option(help="Only this module and all inside it, or those of a pattern. Repeatable."),
    ] = None,
    step: Annotated[
        list[str] | None,
        typer.Option(metavar="N|N-M", help="Only these steps, from 1. Repeatable."),
    ] = None,
    fail_fast: Annotated[bool, typer.Option("--fail-fast", help="Stop at a failure.")] = False,
    invariance: Annotated[
        bool, typer.Option("--invariance", help="Try the laws of invariance on each call too.")
    ] = False,
    save: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a trace of the run.")
    ] = None,
    against: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Name the first call that differs from this trace."),
    ] = None,
    profile: options.Profile = None,
    json: options.Json = None,
    junit: options.Junit = None,
    markdown: options.Markdown = None,
    html: options.Html = None,
) -> int:
    reports = Destinations(json, junit, markdown, html)
    read = [model, inputs, against, *options.files_read(None, profile)]
    with reports.guarded(save, *read):
        require_apart([save], read)
        steps = list(map(_steps, options.split(step)))
        request = request_for(
            budget, profile, options.split(module), steps, fail_fast, invariance, save, against
        )
        is_a_graph = model.suffix.lower() == ".onnx"
        if (arguments and is_a_graph) or (inputs and not is_a_graph):
            raise BadRequest(
                "a .onnx file takes --inputs, and a script takes its own arguments after --"
            )
        outcome = (
            _of_a_graph(model, inputs, request)
            if is_a_graph
            else audit_script(model, arguments or (), request)
        )
        has_saved = save_cases(
            pair for each in outcome.accusations for pair in cases_of(each).items()
        )
        replayed = ["--profile", profile] if profile else []
        reports.write(report_of(outcome, replayed if has_saved else None))
    if outcome.ending == INTERRUPTION:
        return INTERRUPTED
    return 1 if outcome.failed else 0 if outcome.passed else _NOT_CARRIED_OUT


def _steps(text: str) -> range:
    found = re.fullmatch(r"([1-9][0-9]{0,17})(?:-([0-9]{1,18}))?", text)
    if not (found and (steps := range(int(found[1]), int(found[2] or found[1]) + 1))):
        raise BadRequest(f"--step takes a number from 1, or a range such as 3-5, not {brief(text)}")
    return steps


def _of_a_graph(model: Path, inputs: Path | None, request: Request) -> Outcome:
    require_installed("onnxruntime")
    from gradlaw.audit.onnx_graph import audit_graph

    audit, ending = Audit(request), ""
    try:
        with suppress(Stopped):
            audit_graph(audit, model, inputs)
    except KeyboardInterrupt:
        ending = INTERRUPTION
    audit.end(ending)
    return audit.outcome
