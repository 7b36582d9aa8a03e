"""A report as Markdown, for the summary of a GitHub job.

Whatever a backend may have written stands inside a code span or a fence, where it stays text.
"""

import re
from collections.abc import Sequence

from gradlaw.files.text import printable
from gradlaw.reports.report import Grade, Report

# GitHub drops a summary of more than 1 MiB.
_MOST_FINDINGS, _MOST_CHARACTERS = 40, 4000
_GRAVE = (Grade.FAILED, Grade.ERROR)


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _span(text: str) -> str:
    text = printable(text).replace("\n", " ")[:_MOST_CHARACTERS]
    return f"{_ticks(text, 1)} {text} {_ticks(text, 1)}"


def _fenced(lines: Sequence[str]) -> str:
    text = printable("\n".join(lines))
    text = text if len(text) <= _MOST_CHARACTERS else f"{text[:_MOST_CHARACTERS]}..."
    return f"{_ticks(text, 3)}text\n{text}\n{_ticks(text, 3)}"


def _grid(report: Report) -> str:
    """The ops with the same row are joined, and the failing rows come first."""
    lines = [["ops", *map(str, report.formats)], ["---"] * (1 + len(report.formats))]
    rows = sorted(report.rows.items(), key=lambda row: all(x not in _GRAVE for _, x in row[0]))
    for row, ops in rows:
        statuses = (f"**{status}**" if grade in _GRAVE else status for status, grade in row)
        lines.append([", ".join(f"`{op}`" for op in ops), *statuses])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def markdown_text(report: Report) -> str:
    parts = [
        f"## gradlaw {'passed' if report.passed else 'failed'}: {_span(report.title)}",
        _fenced(report.closing),
        _grid(report),
    ]
    for finding in report.findings[:_MOST_FINDINGS]:
        parts += [f"### {finding.status}: {_span(finding.title)}", _fenced(finding.lines)]
    if (more := len(report.findings) - _MOST_FINDINGS) > 0:
        parts.append(f"There are {more:,} more findings in the job's log.")
    if notes := [_fenced(lines) for lines in report.notes if lines]:
        parts += ["### Notes", *notes]
    return "\n\n".join(parts) + "\n"
