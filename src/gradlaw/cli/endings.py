"""Turns the way that a command ends into an exit status."""

import io
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr, redirect_stdout, suppress
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Any

from gradlaw.cli.streams import PIPE_CLOSED, Forgiving
from gradlaw.spec.errors import GradlawError

_NOT_CARRIED_OUT, _INTERRUPTED = 2, 130
_REPORT_OPTIONS = ("--json", "--junit", "--markdown", "--html")


def status_of(command: Callable[[], None], arguments: Sequence[str]) -> int:
    stdout, stderr = _forgiving(sys.stdout), _forgiving(sys.stderr)
    with redirect_stdout(stdout), redirect_stderr(stderr):
        reports = _reports_named(arguments)
        before = {option: _stamp(path) for option, path in reports.items()}
        status, why = _ending_of(command)
        untouched = {x: path for x, path in reports.items() if before[x] == _stamp(path)}
        if untouched and status in (_NOT_CARRIED_OUT, _INTERRUPTED):
            _withdraw(untouched, why, arguments)
        stdout.flush()
        if stdout.failure and not isinstance(stdout.failure, BrokenPipeError):
            _warn(f"standard output cannot be written: {stdout.failure.strerror}")
        stderr.flush()
    failures = [stream.failure for stream in (stdout, stderr) if stream.failure]
    if not failures or status in (_NOT_CARRIED_OUT, _INTERRUPTED):
        return status
    is_only_closed = all(isinstance(each, BrokenPipeError) for each in failures)
    return PIPE_CLOSED if is_only_closed else _NOT_CARRIED_OUT


def _forgiving(stream: Any) -> Any:
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(errors="backslashreplace")
    return Forgiving(stream or io.StringIO())  # there is none after `>&-`


def _ending_of(command: Callable[[], None]) -> tuple[int, str]:
    """The status, and what to say of it in a report."""
    try:
        command()
    except SystemExit as leaving:
        if leaving.code == _INTERRUPTED:
            return _INTERRUPTED, "it was interrupted"
        # typer leaves while it handles the error in the command line, which it has printed.
        usage = getattr(leaving.__context__, "format_message", lambda: "see what it printed")
        return int(leaving.code or 0), usage()
    except KeyboardInterrupt:
        return _INTERRUPTED, "it was interrupted"
    except (GradlawError, MemoryError) as error:
        from gradlaw.reports.terminal import reason_of

        _warn(why := reason_of(error))
        return _NOT_CARRIED_OUT, why
    return 0, ""


def _warn(text: str) -> None:
    from gradlaw.reports.terminal import warn

    warn(text)


def _words(arguments: Sequence[str]) -> list[str]:
    return [x for each in arguments for x in (each.split("=", 1) if each[:2] == "--" else [each])]


def _reports_named(arguments: Sequence[str]) -> dict[str, Path]:
    """Found without the parser, since the command line may be one that it refuses."""
    pairs = pairwise(_words(list(takewhile("--".__ne__, arguments))))
    return {option[2:]: Path(value) for option, value in pairs if option in _REPORT_OPTIONS}


def _stamp(path: Path) -> object:
    with suppress(OSError):
        found = os.stat(path)
        return found.st_ino, found.st_mtime_ns
    return None


def _withdraw(reports: dict[str, Path], why: str, arguments: Sequence[str]) -> None:
    """For a command that ended before it could guard its reports. Other words may be inputs."""
    from gradlaw.reports.destinations import Destinations

    words = _words(arguments)
    pairs = pairwise(words)
    others = [Path(word) for before, word in pairs if before not in _REPORT_OPTIONS]
    Destinations(**reports).withdraw_earlier(why, *others)
