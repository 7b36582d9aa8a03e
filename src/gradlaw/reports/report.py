"""A report as the JUnit, Markdown and HTML writers see it, be it a check's or a gate's."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from gradlaw.laws.search.ulps import Survey
from gradlaw.spec.conventions import PROGRAM
from gradlaw.spec.families import FORWARD_OPS
from gradlaw.spec.formats import FORMATS, Format


class Grade(StrEnum):
    """From the gravest down. Of several in one square of the grid, the gravest is shown."""

    FAILED = "failed"
    ERROR = "error"
    KNOWN = "known"
    ALLOWED = "allowed"
    PASSED = "passed"
    SKIPPED = "skipped"


class Cell(NamedTuple):
    """One law or one direction, for one op and format."""

    op: str
    dtype: Format
    name: str
    status: str
    grade: Grade
    note: str = ""
    finding: int | None = None


class Finding(NamedTuple):
    status: str
    title: str
    lines: Sequence[str]

    @property
    def text_lines(self) -> list[str]:
        return [f"{self.status:<10} {self.title}", *self.lines]


@dataclass(frozen=True)
class Sheet:
    title: str
    passed: bool
    notes: Sequence[Sequence[str]]
    cells: Sequence[Cell]
    findings: Sequence[Finding]
    closing: Sequence[str]
    surveys: Sequence[Survey] = ()

    @property
    def formats(self) -> list[Format]:
        used = {cell.dtype for cell in self.cells}
        return [dtype for dtype in FORMATS.values() if dtype in used]

    @property
    def grid(self) -> dict[str, list[list[Cell]]]:
        """For each op, the cells in each of `formats`, the gravest first."""
        squares: dict[tuple[str, Format], list[Cell]] = {}
        for cell in sorted(self.cells, key=lambda cell: list(Grade).index(cell.grade)):
            squares.setdefault((cell.op, cell.dtype), []).append(cell)
        formats = self.formats
        rows = {op: [squares.get((op, f), []) for f in formats] for op in (*FORWARD_OPS, PROGRAM)}
        return {op: row for op, row in rows.items() if any(row)}
