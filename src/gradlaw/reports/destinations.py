"""The files that a report is written to. None of them is left to speak for an earlier run."""

import json
import os
import re
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from gradlaw.files.text import (
    NamedTwice,
    append_text,
    identity,
    is_standard_output,
    named_twice,
    require_writable,
    standard_output_kept_for,
    write_text,
)
from gradlaw.reports.junit import junit_text
from gradlaw.reports.markdown import markdown_text
from gradlaw.reports.report import Report
from gradlaw.reports.terminal import reason_of, show
from gradlaw.spec.errors import BadRequest


def _json_text(report: Report) -> str:
    return json.dumps(report.to_json(), indent=1) + "\n"


def _page_text(report: Report) -> str:
    from gradlaw.reports.page import page_text

    return page_text(report)


WRITERS = {"json": _json_text, "junit": junit_text, "markdown": markdown_text, "html": _page_text}
"""By the name of the option."""

# How each writer begins. A case, a lock and a sweep's state begin otherwise.
_OUR_REPORT = re.compile(
    rb'\{\n "gradlaw": \d+,\n "(?!name|inputs|compare|comment)'
    rb'|<\?xml.*(classname|testsuites name)="gradlaw'
    rb"|## gradlaw "
    rb"|\s*<!doctype html>.*<title>[^<]*gradlaw",
    re.DOTALL,
)
_NOT_ENDED = "it is still running, or it was killed"


class Destinations:
    def __init__(
        self,
        json: Path | None = None,
        junit: Path | None = None,
        markdown: Path | None = None,
        html: Path | None = None,
    ) -> None:
        given = zip(WRITERS, (json, junit, markdown, html), strict=True)
        self._paths = {kind: path for kind, path in given if path}
        self._written: set[str] = set()

    def require_usable(self, *read: Path | None) -> None:
        """Finds a bad destination before the work is done. `read` must not be overwritten."""
        for path in named_twice(list(self._paths.values()), read):
            raise NamedTwice(path)
        for kind, path in self._paths.items():
            require_writable(path, in_place=self._is_shared(kind))

    @contextmanager
    def guarded(self, *read: Path | None) -> Iterator[None]:
        """Goes around a whole command. If that ends with no report, each destination says why.

        `read` are the files that the command reads, or writes for another purpose.
        """
        with standard_output_kept_for(*self._paths.values()):
            try:
                self.require_usable(*read)
                self.withdraw_earlier(_NOT_ENDED, *read)
                yield
            except BaseException as ending:
                spared = (*read, ending.path) if isinstance(ending, NamedTwice) else read
                self._excuse(self._paths.keys() - self._written, reason_of(ending), spared)
                raise

    def withdraw_earlier(self, why: str, *read: Path | None) -> None:
        """Replaces only what gradlaw wrote as a report, so a mistyped command destroys nothing."""
        earlier = [kind for kind, path in self._paths.items() if _holds_a_report(path)]
        self._excuse([kind for kind in earlier if not self._is_shared(kind)], why, read)

    def write(self, report: Report) -> None:
        """The files come before the terminal. One that fails costs none of the others."""
        errors = []

        def attempt(kind: str) -> None:
            try:
                self._write(kind, report)
                self._written.add(kind)
            except BadRequest as error:
                errors.append(str(error))

        with standard_output_kept_for(*self._paths.values()), ExitStack() as last_first:
            last_first.callback(show, str(report))
            for kind in reversed(self._paths):
                last_first.callback(attempt, kind)
        if errors:
            raise BadRequest("; ".join(errors))

    def _write(self, kind: str, report: Report) -> None:
        path, text = self._paths[kind], WRITERS[kind](report)
        if self._is_shared(kind):
            append_text(path, "\n" * bool(path.stat().st_size) + text)
        else:
            write_text(path, text)

    def _excuse(self, kinds: Collection[str], why: str, read: Collection[Path | None]) -> None:
        spared = named_twice(list(self._paths.values()), read)
        for kind, path in self._paths.items():
            if kind in kinds and path not in spared:
                with suppress(BadRequest):  # the cause of the ending is the one to tell
                    require_writable(path, in_place=self._is_shared(kind))
                    self._write(kind, _not_carried_out(why))

    def _is_shared(self, kind: str) -> bool:
        """The commands of a GitHub step share its summary, so that one file is added to."""
        summary = Path(os.environ.get("GITHUB_STEP_SUMMARY", ""))
        is_summary = os.path.isfile(summary) and identity(summary) == identity(self._paths[kind])
        return kind == "markdown" and is_summary


def _holds_a_report(path: Path) -> bool:
    if is_standard_output(path) or not os.path.isfile(path):
        return False
    with suppress(OSError), path.open("rb") as file:
        return bool(_OUR_REPORT.match(file.read(4096)))
    return False


def _not_carried_out(why: str) -> Report:
    return Report(
        "this run was not carried out",
        passed=False,
        closing=f"NOT CARRIED OUT: {why}".split("\n"),
        document={"passed": False, "complete": False, "error": why},
    )
