"""The files that a report is written to."""

import json
import os
from dataclasses import astuple, dataclass
from pathlib import Path

from gradlaw.files.text import read_text, require_apart, write_text
from gradlaw.reports.junit import junit_text
from gradlaw.reports.markdown import markdown_text
from gradlaw.reports.report import Report
from gradlaw.reports.terminal import show


@dataclass(frozen=True)
class Destinations:
    json: Path | None = None
    junit: Path | None = None
    markdown: Path | None = None
    html: Path | None = None

    def require_usable(self, *read: Path | None) -> None:
        """Finds a bad destination before the work is done. `read` must not be overwritten."""
        require_apart(astuple(self), read)

    def write(self, report: Report) -> None:
        """The terminal gets it even if a file cannot be written."""
        try:
            self._write_files(report)
        finally:
            show(str(report))

    def _write_files(self, report: Report) -> None:
        if self.json:
            write_text(self.json, json.dumps(report.to_json(), indent=1) + "\n")
        if self.junit:
            write_text(self.junit, junit_text(report))
        if self.markdown:
            write_text(self.markdown, _summary_so_far(self.markdown) + markdown_text(report))
        if self.html:
            from gradlaw.reports.page import page_text

            write_text(self.html, page_text(report))


def _summary_so_far(path: Path) -> str:
    """The commands of a GitHub step share its summary, so that one file is added to."""
    is_shared = path == Path(os.environ.get("GITHUB_STEP_SUMMARY", "")) and path.is_file()
    return read_text(path) + "\n" if is_shared else ""
