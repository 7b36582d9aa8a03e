"""The one model of a report. Every job builds one, and every writer reads only that."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from types import MappingProxyType
from typing import Any, NamedTuple

from gradlaw.laws.search.ulps import Survey
from gradlaw.reports.lines import WIDTH, aligned, joined, wrapped
from gradlaw.reports.plots import Plot
from gradlaw.spec.conventions import PROGRAM
from gradlaw.spec.families import CHECKED_OPS
from gradlaw.spec.formats import EVERY_DTYPE, Format
from gradlaw.spec.program import FORMAT_VERSION
from gradlaw.spec.verdicts import Verdict

_ROOM_FOR_OPS = 40


class Grade(StrEnum):
    """From the gravest down. Of several in one square of the grid, the gravest is shown."""

    FAILED = "failed"
    ERROR = "error"
    KNOWN = "known"
    ALLOWED = "allowed"
    PASSED = "passed"
    SKIPPED = "skipped"


GRADES = {
    Verdict.VIOLATION: Grade.FAILED,
    Verdict.ERROR: Grade.ERROR,
    Verdict.ALLOWED: Grade.ALLOWED,
    Verdict.EXACT: Grade.PASSED,
    Verdict.INCONCLUSIVE: Grade.SKIPPED,
    Verdict.UNSUPPORTED: Grade.SKIPPED,
}


class Cell(NamedTuple):
    """One law or one direction, for one op and format."""

    op: str
    dtype: Format
    name: str
    status: str
    grade: Grade
    note: str = ""
    finding: int | None = None
    seconds: float = 0


class Finding(NamedTuple):
    status: str
    title: str
    lines: Sequence[str]
    snippet: str = ""
    """Python that fails while the fault is there."""
    cases: Mapping[str, str] = MappingProxyType({})
    """The text of each case file, by its name."""

    @property
    def text_lines(self) -> list[str]:
        """The snippet is not indented, so that it can be pasted."""
        code = ["", *self.snippet.split("\n")] if self.snippet else []
        return [f"{self.status:<10} {self.title}".strip(), *self.lines, *code]


class Branch(NamedTuple):
    """A module of a model. Its figures cover all that lies inside it."""

    name: str
    status: str
    grade: Grade
    calls: int
    unjudged: int
    error: float
    """The largest, in units of roundoff."""
    own: Sequence["Branch"] = ()
    """Its own calls, by op."""
    inside: Sequence["Branch"] = ()
    note: str = ""
    findings: Sequence[int] = ()
    """Those that were first seen here."""
    is_open: bool = False
    """Whether the first fault lies in it."""


@dataclass(frozen=True, repr=False)
class Report:
    """What a job found. `passed`, `to_json` and `str` are public."""

    title: str = ""
    passed: bool = True
    findings: Sequence[Finding] = ()
    notes: Sequence[Sequence[str]] = ()
    """Sections of lines. An empty one is left out."""
    closing: Sequence[str] = ()
    cells: Sequence[Cell] = ()
    surveys: Sequence[Survey] = ()
    document: Mapping[str, Any] = field(default_factory=dict)
    seconds: float = 0
    plots: Sequence[Plot] = ()
    """A page draws these, and then one for each of `surveys`."""
    verdicts: tuple[str, str] = ("not passed", "passed")
    """How a page and a summary say that it has not passed, and that it has."""
    tree: Sequence[Branch] = ()

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        """As a terminal shows it. Other people's text cannot steer that, or pass for a line."""
        title = [self.title] if self.title else []
        findings = [finding.text_lines for finding in self.findings]
        return joined([title, *findings, self._grid_lines(), *self.notes, self.closing])

    def to_json(self) -> dict[str, Any]:
        """The report as `--json` writes it."""
        return {"gradlaw": FORMAT_VERSION, **self.document}

    @property
    def verdict(self) -> str:
        return self.verdicts[self.passed]

    @property
    def finding_grades(self) -> list[Grade]:
        """Nothing looks like a failure in a report that has passed."""
        rest = Grade.ALLOWED if self.passed else Grade.FAILED
        return [Grade.KNOWN if x.status == Grade.KNOWN else rest for x in self.findings]

    @property
    def formats(self) -> list[Format]:
        used = {cell.dtype for cell in self.cells}
        return [dtype for dtype in EVERY_DTYPE.values() if dtype in used]

    @property
    def grid(self) -> dict[str, list[list[Cell]]]:
        """For each op, the cells in each of `formats`, the gravest first."""
        squares: dict[tuple[str, Format], list[Cell]] = {}
        for cell in sorted(self.cells, key=lambda cell: list(Grade).index(cell.grade)):
            squares.setdefault((cell.op, cell.dtype), []).append(cell)
        formats = self.formats
        ops = (*CHECKED_OPS, PROGRAM, *sorted(op for op, _ in squares))
        rows = {op: [squares.get((op, f), []) for f in formats] for op in dict.fromkeys(ops)}
        return {op: row for op, row in rows.items() if any(row)}

    @property
    def rows(self) -> dict[tuple[tuple[str, Grade], ...], list[str]]:
        """The gravest status in each format, and the ops that share those."""
        rows: dict[tuple[tuple[str, Grade], ...], list[str]] = {}
        for op, squares in self.grid.items():
            row = ((x[0].status, x[0].grade) if x else ("", Grade.SKIPPED) for x in squares)
            rows.setdefault(tuple(row), []).append(op)
        return rows

    def _grid_lines(self) -> list[str]:
        rows = self.rows
        table = [[*map(str, self.formats), "."], *([*(x for x, _ in row), "."] for row in rows)]
        labels = (line.removesuffix(".") for line in aligned(table))
        ops = ["ops", *map(", ".join, rows.values())] if rows else []
        # With six formats the statuses may take a whole line, and the ops still need some room.
        lines = (
            wrapped(x, y, max(WIDTH, len(x) + _ROOM_FOR_OPS))
            for x, y in zip(labels, ops, strict=False)
        )
        return [line for each in lines for line in each]
