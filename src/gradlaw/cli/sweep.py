"""`gradlaw sweep`."""

import sys
import time
from datetime import timedelta
from pathlib import Path
from typing import Annotated

import typer

from gradlaw.cli import options
from gradlaw.files.profiles import chosen_profile
from gradlaw.files.text import require_apart
from gradlaw.reports.destinations import Destinations
from gradlaw.reports.terminal import INTERRUPTED, progress_bar, warn
from gradlaw.spec.errors import BadRequest
from gradlaw.sweep.bookmark import Bookmark
from gradlaw.sweep.inputs import chosen_inputs
from gradlaw.sweep.job import Sweep, prepare, run_sweep
from gradlaw.sweep.methods import method_for
from gradlaw.sweep.report import report_of
from gradlaw.sweep.witness import heard_alone
from gradlaw.workers.choice import start_workers
from gradlaw.workers.tasks import Progress, Workers

_SAVING_SECONDS = 1.0
_LOGGING_SECONDS = 10.0
_LONG_SWEEP = 2**26
_BOUND = "NUMBER|WORD"


def sweep(
    op: Annotated[str, typer.Argument(help="An elementwise op, such as exp or add.")],
    dtype: Annotated[
        str,
        typer.Option(
            metavar="FORMAT", help="A format or kind. All operands together have 32 bits at most."
        ),
    ],
    backend: Annotated[str, typer.Option(help=options.BACKENDS)] = "fast",
    into: Annotated[
        str | None, typer.Option(metavar="FORMAT", help="For cast: the result's format.")
    ] = None,
    low: Annotated[
        str | None, typer.Option("--from", metavar=_BOUND, help="The lowest first operand.")
    ] = None,
    high: Annotated[
        str | None, typer.Option("--to", metavar=_BOUND, help="The highest first operand.")
    ] = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    timeout: options.Timeout = 30,
    exact: options.Exact = False,
    profile: options.Profile = None,
    state: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Keep the progress here, and not under .gradlaw."),
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on from where a stop left this sweep.")
    ] = False,
    json: options.Json = None,
    html: options.Html = None,
) -> int:
    reports, read = Destinations(json, html=html), options.files_read(backend, profile)
    with reports.guarded(state, *read):
        inputs = chosen_inputs(op, dtype, into, low, high)
        started, method = time.monotonic(), method_for(inputs, backend)
        strictness = chosen_profile(profile, exact=exact)
        require_apart([state], read)
        bookmark = Bookmark(inputs.request(backend), state, resumes=resume)
        reports.require_usable(bookmark.path)
        if method.slow_because and inputs.count > _LONG_SWEEP:
            warn(f"this is slow, because {method.slow_because}; --from and --to sweep a part")
        jobs = min(options.job_count(jobs), len(inputs.cut(method.piece)))
        with (
            progress_bar() as progress,
            start_workers(backend, timeout, jobs, scheduler=scheduler) as workers,
        ):
            sweep = prepare(workers, inputs, method, strictness, progress)
            ending = None if sweep.stop else _Watch(sweep, bookmark, progress).run(workers)
            # A sweep that stopped has left its workers in the middle of their tasks.
            alone = None if sweep.left.count else heard_alone(workers, sweep)
        again, seconds = options.to_replay(exact, profile, timeout), time.monotonic() - started
        reports.write(report_of(sweep, backend, again, seconds, alone))
    if not sweep.left.count:
        bookmark.discard()
    elif sweep.tally.swept and bookmark.path.exists():
        warn(f"the same command with --resume goes on from here, by {bookmark.path}")
    if isinstance(ending, KeyboardInterrupt):
        return INTERRUPTED
    if ending:
        raise ending
    if not (sweep.passed or sweep.verdict.fails):
        reason = sweep.stop.judgement.reason if sweep.stop else "no bound is known for them"
        raise BadRequest(f"the inputs could not be judged: {reason}")
    return 0 if sweep.passed else 1


class _Watch:
    """Shows a sweep's progress, and saves it."""

    def __init__(self, sweep: Sweep, bookmark: Bookmark, progress: Progress) -> None:
        self._sweep, self._bookmark, self._progress = sweep, bookmark, progress
        self._can_save = True

    def run(self, workers: Workers) -> BaseException | None:
        """Gives what cut the sweep short, if anything did, so that the rest is still reported."""
        sweep, count = self._sweep, self._sweep.inputs.count
        if remark := self._bookmark.open(workers, sweep):
            warn(remark)
        resumed = sweep.tally.swept
        started = saved = logged = time.monotonic()
        try:
            for _ in run_sweep(workers, sweep):
                now, swept = time.monotonic(), sweep.tally.swept
                left = round((now - started) * (count - swept) / max(swept - resumed, 1))
                stage = f"{swept:,} of {count:,} inputs, {timedelta(seconds=left)} left"
                self._progress(stage, 100 * swept // count, 100)
                if now - logged > _LOGGING_SECONDS and not sys.stderr.isatty():
                    logged = now
                    warn(f"{100 * swept // count}%: {stage}")
                if now - saved > _SAVING_SECONDS:
                    saved = now
                    self._save()
        except (KeyboardInterrupt, BadRequest) as ending:
            return ending
        finally:
            self._save()
        return None

    def _save(self) -> None:
        try:
            if self._can_save and self._sweep.tally.swept and self._sweep.left.count:
                self._bookmark.save(self._sweep)
        except BadRequest as error:
            self._can_save = False
            warn(f"the progress is not being saved: {error}")
