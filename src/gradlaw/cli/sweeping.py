"""The `sweep` command."""

import json
import sys
import time
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

from gradlaw.backends.loader import DEFAULT_TIMEOUT, files_named_by
from gradlaw.cli.output import INTERRUPTED, progress_bar, show, warn
from gradlaw.files.profiles import chosen_profile, profile_file
from gradlaw.files.text import require_apart, write_text
from gradlaw.spec.errors import BadRequest
from gradlaw.spec.verdicts import Verdict
from gradlaw.sweep.bookmark import Bookmark
from gradlaw.sweep.document import report_json, request_of
from gradlaw.sweep.inputs import Inputs
from gradlaw.sweep.job import Sweep, prepare, run_sweep
from gradlaw.sweep.methods import method_for
from gradlaw.sweep.report import report_text
from gradlaw.workers.choice import start_workers
from gradlaw.workers.tasks import Progress, Workers

_SAVING_SECONDS = 1.0
_LOGGING_SECONDS = 10.0
_LONG_SWEEP = 2**26


class Options(NamedTuple):
    jobs: int
    scheduler: str | None
    timeout: float
    exact: bool
    profile: str | None
    state: Path | None
    resume: bool
    json: Path | None


def sweep_command(inputs: Inputs, backend: str, options: Options) -> int:
    started, method = time.monotonic(), method_for(inputs, backend)
    profile = chosen_profile(options.profile, exact=options.exact)
    bookmark = Bookmark(request_of(inputs, backend), options.state, resumes=options.resume)
    read = [profile_file(options.profile), *files_named_by(backend)]
    require_apart([options.json, options.state], read)
    if options.json:
        require_apart([options.json], [bookmark.path])
    if method.slow_because and inputs.count > _LONG_SWEEP:
        warn(f"this is slow, because {method.slow_because}; --from and --to sweep a part")
    jobs = min(options.jobs, len(inputs.cut(method.piece)))
    with (
        progress_bar() as progress,
        start_workers(backend, options.timeout, jobs, scheduler=options.scheduler) as workers,
    ):
        sweep = prepare(workers, inputs, method, profile, progress)
        ending = None if sweep.stop else _Watch(sweep, bookmark, progress).run(workers)
    _report(sweep, backend, options, time.monotonic() - started)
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


def _report(sweep: Sweep, backend: str, options: Options, seconds: float) -> None:
    strictness = ["--profile", options.profile] if options.profile else ["--exact"] * options.exact
    patience = [] if options.timeout == DEFAULT_TIMEOUT else ["--timeout", f"{options.timeout:g}"]
    report = report_text(sweep, backend, [*strictness, *patience])
    result = "PASSED" if sweep.passed else "FAILED" if sweep.verdict.fails else "NOT PASSED"
    try:
        if options.json:
            write_text(options.json, json.dumps(report_json(sweep, backend), indent=1) + "\n")
    finally:
        if sweep.tally.swept or sweep.verdict is not Verdict.UNSUPPORTED:
            show(f"{report}\n{result} in {seconds:.0f} s")
