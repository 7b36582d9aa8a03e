"""`gradlaw probe`."""

from pathlib import Path
from typing import Annotated

import typer

from gradlaw.check.summary import profile_lines
from gradlaw.cli import options
from gradlaw.files.profiles import profile_text
from gradlaw.files.text import is_standard_output, printable, require_apart, write_text
from gradlaw.laws.search.probe import probe as run_probe
from gradlaw.reports.lines import joined
from gradlaw.reports.terminal import progress_bar, show, warn
from gradlaw.spec.families import CHECKED_OPS
from gradlaw.workers.choice import start_workers


def probe(
    backend: options.Backend,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="Where to write it. Without this it is printed."
        ),
    ] = None,
    jobs: options.Jobs = None,
    timeout: options.Timeout = 30,
) -> int:
    output = None if is_standard_output(output) else output
    require_apart([output], options.files_read(backend))
    with (
        progress_bar() as progress,
        start_workers(backend, timeout, options.job_count(jobs)) as workers,
    ):
        greeting = workers.greeting
        findings = run_probe(workers, CHECKED_OPS, greeting.dtypes, progress)
    if findings.unanswered:
        warn(f"not probed, because the backend hung: {', '.join(sorted(findings.unanswered))}")
    identity = {"backend": greeting.name, "version": greeting.version, "device": greeting.device}
    identity = {name: printable(text) for name, text in identity.items()}
    findings.switches = printable(findings.switches)
    text = profile_text(findings.to_declare, findings.measured, greeting.dtypes, **identity)
    if output is None:
        print(text, end="")
    else:
        write_text(output, text)
        show(joined([*profile_lines(findings.to_declare, findings, ()), [f"Wrote {output}"]]))
    return 0
