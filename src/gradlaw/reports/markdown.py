"""A report as Markdown, for the summary of a GitHub job.

Whatever a backend may have written stands inside a code span or a fence, where it stays text.
"""

import re
from collections.abc import Sequence

from gradlaw.files.text import printable
from gradlaw.reports.lines import several
from gradlaw.reports.report import Finding, Grade, Report

# GitHub drops a summary of more than 1 MiB.
_MOST_FINDINGS, _MOST_CHARACTERS, _LONGEST_SNIPPET = 40, 4000, 8000
_GRAVE = (Grade.FAILED, Grade.ERROR)


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _span(text: str) -> str:
    text = printable(text).replace("\n", " ")[:_MOST_CHARACTERS]
    return f"{_ticks(text, 1)} {text} {_ticks(text, 1)}"


def _in_a_cell(op: str) -> str:
    """A model's file may name its ops as it likes."""
    return f"`{op}`" if re.fullmatch(r"[\w.]+", op) else _span(op).replace("|", "\\|")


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
        lines.append([", ".join(map(_in_a_cell, ops)), *statuses])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _finding(finding: Finding) -> list[str]:
    """A snippet is whole or absent, since a part of one would not run."""
    heading = ": ".join(filter(None, [finding.status, _span(finding.title)]))
    parts = [f"### {heading}", *([_fenced(finding.lines)] if finding.lines else [])]
    code = printable(finding.snippet)
    if len(code) > _LONGEST_SNIPPET:
        return [*parts, "Its snippet is too long for a summary, and is in the job's log."]
    return [*parts, f"{_ticks(code, 3)}python\n{code}\n{_ticks(code, 3)}"] if code else parts


def markdown_text(report: Report) -> str:
    parts = [f"## gradlaw {report.verdict}: {_span(report.title)}", _fenced(report.closing)]
    findings = sorted(report.findings, key=lambda finding: finding.status == Grade.KNOWN)
    for finding in findings[:_MOST_FINDINGS]:
        parts += _finding(finding)
    if (more := len(findings) - _MOST_FINDINGS) > 0:
        parts.append(f"The job's log has {several(more, 'more finding')}.")
    if report.cells:
        parts += ["### Verdicts", _grid(report)]
    if notes := [_fenced(lines) for lines in report.notes if lines]:
        parts += ["### Notes", *notes]
    return "\n\n".join(parts) + "\n"
