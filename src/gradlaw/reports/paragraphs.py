"""Lines that were laid out for a terminal, as paragraphs that a narrow page can wrap again."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from gradlaw.reports.lines import WIDTH, row

_LABELLED = len(row("", ""))


class Paragraph(NamedTuple):
    lines: list[str]
    """The first as it stands, and those that were wrapped from it without their indent."""
    hang: int
    """The column in which a wrapped line begins."""


def _hang(line: str) -> int:
    """Under the text of a labelled row, and otherwise under the first word."""
    if re.fullmatch(r"  \S.*  \S", line[: _LABELLED + 1]) and len(line) > _LABELLED:
        return _LABELLED
    return min(len(line) - len(line.lstrip()), _LABELLED)


def _continues(before: str, line: str, hang: int) -> bool:
    """Whether `line` begins with a word that found no room in the line before."""
    words, indent = line.split(), len(line) - len(line.lstrip())
    is_under = indent > hang or 0 < indent == hang == _hang(line)
    return is_under and bool(words) and len(before) <= WIDTH <= len(before) + len(words[0])


def paragraphs(lines: Sequence[str]) -> list[Paragraph]:
    found: list[Paragraph] = []
    for before, line in zip(["", *lines], lines, strict=False):
        if found and _continues(before, line, found[-1].hang):
            found[-1].lines.append(line.lstrip())
        else:
            found.append(Paragraph([line], _hang(line)))
    return found


def around_hyphens(line: str) -> list[str]:
    """Every second part is a short word, such as `--op` or `1e-07`, that must not be broken."""
    return re.split(r"(?<!\S)(?=\S*-)(\S{1,24})(?!\S)", line)


def is_table(lines: Sequence[str]) -> bool:
    """Its first line heads three columns or more, which wrapping would jumble."""
    return len(lines) > 1 and not lines[0].startswith(" ") and len(re.split("  +", lines[0])) > 2
