"""The `check` and `probe` commands."""

from dataclasses import replace
from pathlib import Path

from gradlaw.backends.loader import DEFAULT_TIMEOUT, files_named_by
from gradlaw.check.job import Request, run_check
from gradlaw.check.report import Report, save_failures, sheet_of
from gradlaw.check.summary import profile_lines
from gradlaw.cli.output import INTERRUPTED, progress_bar, show, warn
from gradlaw.files.profiles import profile_text
from gradlaw.files.text import require_apart, write_text
from gradlaw.laws.search.probe import probe
from gradlaw.laws.search.surveys import surveys
from gradlaw.reports.destinations import Destinations
from gradlaw.spec.errors import BadRequest
from gradlaw.spec.families import FORWARD_OPS
from gradlaw.spec.verdicts import Verdict
from gradlaw.workers.choice import start_workers
from gradlaw.workers.hypothesis_home import keep_hypothesis_out_of_the_working_folder


def check_command(
    backend: str | None,
    request: Request,
    jobs: int,
    scheduler: str | None,
    timeout: float,
    strictness: list[str],
    reports: Destinations,
) -> int:
    keep_hypothesis_out_of_the_working_folder()
    # `fast` is judged by `reference`, so one pass shows that each law holds on both.
    name = "fast" if backend is None else backend
    with (
        progress_bar() as progress,
        start_workers(name, timeout, jobs, scheduler=scheduler) as workers,
    ):
        outcome = run_check(workers, request, progress)
        # A run that stopped early has left its workers in the middle of their tasks.
        is_plotted = reports.html and len(outcome.results) == outcome.planned
        judged = {(r.op, r.dtype) for r in outcome.results if r.cases}
        judged -= {(r.op, r.dtype) for r in outcome.results if r.verdict is Verdict.ERROR}
        plotted = surveys(workers, judged) if is_plotted and not workers.is_ours else []
    patience = [] if timeout == DEFAULT_TIMEOUT else ["--timeout", f"{timeout:g}"]
    report = Report(
        outcome, backend or "reference+fast", ["--backend", name, *strictness, *patience]
    )
    try:
        save_failures(report)
    except BadRequest as error:
        warn(f"the failing cases were not saved: {error}")
    try:
        reports.write(report.to_json(), replace(sheet_of(report), surveys=plotted))
    finally:
        show(str(report))
    if outcome.interrupted:
        return INTERRUPTED
    if not outcome.judged_anything:
        reasons = sorted({reason for result in outcome.results for reason in result.reasons})
        raise BadRequest(f"no law could be checked: {'; '.join(reasons[:3])}")
    return 0 if report.passed else 1


def probe_command(backend: str, output: Path | None, jobs: int, timeout: float) -> None:
    require_apart([output], files_named_by(backend))
    with progress_bar() as progress, start_workers(backend, timeout, jobs) as workers:
        greeting = workers.greeting
        findings = probe(workers, FORWARD_OPS, greeting.dtypes, progress)
    if findings.unanswered:
        warn(f"not probed, because the backend hung: {', '.join(sorted(findings.unanswered))}")
    identity = {"backend": greeting.name, "version": greeting.version, "device": greeting.device}
    text = profile_text(findings.profile, findings.measured, greeting.dtypes, **identity)
    if output is None:
        print(text, end="")
        return
    write_text(output, text)
    sections = profile_lines(findings.profile, findings, greeting.dtypes)
    show("\n\n".join([*("\n".join(lines) for lines in sections if lines), f"Wrote {output}"]))
