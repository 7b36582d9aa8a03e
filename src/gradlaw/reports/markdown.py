"""A sheet as Markdown, for the summary of a GitHub job.

Whatever a backend may have written stands inside a code span or a fence, where it stays text.
"""

import re
from collections.abc import Sequence

from gradlaw.files.text import printable
from gradlaw.reports.report import Grade, Sheet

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


def _grid(sheet: Sheet) -> str:
    """The ops with the same row are joined, and the failing rows come first."""
    rows: dict[tuple[str, ...], list[str]] = {}
    for op, squares in sheet.grid.items():
        gravest = [square[0] if square else None for square in squares]
        row = (
            f"**{x.status}**" if x and x.grade in _GRAVE else x.status if x else "" for x in gravest
        )
        rows.setdefault(tuple(row), []).append(f"`{op}`")
    lines = [["ops", *map(str, sheet.formats)], ["---"] * (1 + len(sheet.formats))]
    lines += [
        [", ".join(rows[row]), *row] for row in sorted(rows, key=lambda r: "*" not in "".join(r))
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def markdown_text(sheet: Sheet) -> str:
    parts = [
        f"## gradlaw {'passed' if sheet.passed else 'failed'}: {_span(sheet.title)}",
        _fenced(sheet.closing),
        _grid(sheet),
    ]
    for finding in sheet.findings[:_MOST_FINDINGS]:
        parts += [f"### {finding.status}: {_span(finding.title)}", _fenced(finding.lines)]
    if (more := len(sheet.findings) - _MOST_FINDINGS) > 0:
        parts.append(f"There are {more:,} more findings in the job's log.")
    if notes := [_fenced(lines) for lines in sheet.notes if lines]:
        parts += ["### Notes", *notes]
    return "\n\n".join(parts) + "\n"
