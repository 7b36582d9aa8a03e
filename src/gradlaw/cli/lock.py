"""`gradlaw lock`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from gradlaw.check.plan import Selection
from gradlaw.cli import options
from gradlaw.cli.options import split
from gradlaw.files.corpus import Corpus
from gradlaw.files.locks import Lock, checked_reason, load_lock
from gradlaw.files.text import require_writable
from gradlaw.gate.locker import Starter, make_lock
from gradlaw.gate.relock import write_lock
from gradlaw.reports.terminal import progress_bar, show, warn
from gradlaw.spec.errors import BadRequest
from gradlaw.spec.formats import format_named
from gradlaw.workers.choice import start_workers


def lock(
    backend: options.Backend,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The lock to write.")
    ],
    op: options.Ops = None,
    dtype: options.Dtypes = None,
    accept: options.Accept = None,
    jobs: options.Jobs = None,
    timeout: options.Timeout = 30,
) -> int:
    corpus, given, old = corpus_of(op, dtype), acceptances(accept), None
    if output.is_file() and output.stat().st_size:
        try:
            old = load_lock(output)
        except BadRequest as error:
            raise BadRequest(f"{error}; it was left alone, so delete it to lock afresh") from None
    start = partial(start_workers, backend, timeout, options.job_count(jobs))
    return relock(start, output, corpus, old, given)


def corpus_of(ops: list[str] | None, dtypes: list[str] | None) -> Corpus:
    if "grad" in split(ops):
        raise BadRequest("`grad` is not locked on its own: each op's results hold its gradients")
    return Corpus(Selection(tuple(split(ops))).ops, tuple(map(format_named, split(dtypes))))


def acceptances(given: list[str] | None) -> dict[str, str]:
    pairs = (each.partition("=") for each in given or ())
    return {pattern.strip(): checked_reason(pattern, reason) for pattern, _, reason in pairs}


def relock(
    start: Starter, path: Path, corpus: Corpus, old: Lock | None, given: dict[str, str]
) -> int:
    require_writable(path)
    with progress_bar() as progress:
        report = write_lock(make_lock(start, corpus, progress), path, old, given)
    (show if report.passed else warn)(str(report))
    return 0 if report.passed else 1
