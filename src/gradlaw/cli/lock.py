"""`gradlaw lock`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from gradlaw.check.plan import Selection
from gradlaw.cli import options
from gradlaw.cli.options import split
from gradlaw.files.acceptances import read_options
from gradlaw.files.corpus import VERSIONS, Corpus
from gradlaw.files.locks import Lock, load_lock
from gradlaw.files.text import require_writable, standard_output_kept_for
from gradlaw.gate.relock import relock, require_a_match
from gradlaw.reports.terminal import progress_bar, show, warn
from gradlaw.spec.errors import BadRequest
from gradlaw.spec.families import SPECIALISED
from gradlaw.spec.formats import format_named
from gradlaw.workers.choice import start_workers

Version = Annotated[
    int | None,
    typer.Option(
        "--corpus",
        metavar="N",
        min=VERSIONS[0],
        max=VERSIONS[-1],
        help="Which cases. A new lock gets the latest, and one that is replaced keeps its own.",
    ),
]


def lock(
    backend: options.Backend,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The lock to write.")
    ],
    op: options.Ops = None,
    dtype: options.Dtypes = None,
    accept: options.Accept = None,
    corpus: Version = None,
    jobs: options.Jobs = None,
    timeout: options.Timeout = 30,
) -> int:
    chosen, given, old = corpus_of(op, dtype), read_options(accept or ()), None
    if output.is_file() and output.stat().st_size:
        try:
            old = load_lock(output)
        except BadRequest as error:
            raise BadRequest(f"{error}; it was left alone, so delete it to lock afresh") from None
        warn_of_idle_patterns(old, output)
    chosen = chosen._replace(version=corpus or (old.corpus if old else chosen).version)
    require_a_match(given, chosen)
    require_writable(output)
    start = partial(start_workers, backend, timeout, options.job_count(jobs))
    with standard_output_kept_for(output):
        with progress_bar() as progress:
            report = relock(start, output, chosen, old, given, progress)
        (show if report.passed else warn)(str(report))
    return 0 if report.passed else 1


def corpus_of(ops: list[str] | None, dtypes: list[str] | None) -> Corpus:
    if "grad" in split(ops):
        raise BadRequest("`grad` is not locked on its own: each op's results hold its gradients")
    for op in (op for op in split(ops) if op in ("jvp", *SPECIALISED)):
        what = "no tangents" if op == "jvp" else f"no {op}"
        raise BadRequest(f"a lock holds {what}; `gradlaw check --op {op}` judges that")
    return Corpus(Selection(tuple(split(ops))).ops, tuple(map(format_named, split(dtypes))))


def warn_of_idle_patterns(lock: Lock, path: Path) -> None:
    for name in lock.idle_patterns:
        warn(f"{path}: {name!r}, under [accepted], matches no result")
