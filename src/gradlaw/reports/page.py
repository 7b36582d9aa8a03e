"""A report as one self-contained HTML page. It has no script, and loads nothing."""

import base64
import math
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import jinja2

from gradlaw.files.text import printable
from gradlaw.reports import axes, paragraphs, survey_plots
from gradlaw.reports.lines import in_roundoffs
from gradlaw.reports.report import Finding, Grade, Report

MOST_CASE_BYTES, MOST_BYTES_OF_CASES = 2**20, 2**23
_SIGNS = dict(zip(Grade, "×!k~=·", strict=True))
"""For a grid that has no room for words."""


class _Download(NamedTuple):
    name: str
    size: int
    address: str | None
    """None if the page has no room for it."""


def _downloads(findings: Sequence[Finding]) -> Iterator[list[_Download]]:
    room = MOST_BYTES_OF_CASES
    for finding in findings:
        own = []
        for name, text in finding.cases.items():
            data, address = text.encode(errors="backslashreplace"), None
            if len(data) <= min(room, MOST_CASE_BYTES):
                room -= len(data)
                address = f"data:application/octet-stream;base64,{base64.b64encode(data).decode()}"
            own.append(_Download(name, len(data), address))
        yield own


def _legend(report: Report) -> dict[Grade, list[str]]:
    shown = {pair for row in report.rows for pair in row if pair[0]}
    statuses = {grade: sorted(status for status, own in shown if own is grade) for grade in Grade}
    return {grade: names for grade, names in statuses.items() if names}


def _share_of_the_gauge(error: float) -> int:
    """In percent. It is full at 10,000 units."""
    return min(round(25 * math.log10(1 + error)), 100)


def _shown(value: object) -> object:
    return printable(value) if type(value) is str else value


@cache
def template(package: str, folder: str = "") -> jinja2.Template:
    """The `page.html` of this folder. Whatever is filled in stays text."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(package, folder),
        autoescape=True,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template("page.html")


def page_text(report: Report) -> str:
    return template("gradlaw.reports").render(
        report=report,
        grades=report.finding_grades,
        downloads=list(_downloads(report.findings)),
        limits=(MOST_CASE_BYTES, MOST_BYTES_OF_CASES),
        signs=_SIGNS,
        legend=_legend(report),
        plots=[*report.plots, *survey_plots.plots_of(report.surveys)],
        flawless=survey_plots.flawless(report.surveys),
        axes=axes,
        in_roundoffs=in_roundoffs,
        share_of_the_gauge=_share_of_the_gauge,
        layout=paragraphs,
    )
