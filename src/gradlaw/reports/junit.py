"""A report as JUnit XML, with one test case for each cell.

It keeps to the schema of Jenkins's xUnit plugin, the strictest of the readers.
"""

from collections import Counter
from xml.etree import ElementTree

from gradlaw.files.text import printable
from gradlaw.reports.lines import joined
from gradlaw.reports.report import Cell, Grade, Report

_ELEMENTS = {
    Grade.FAILED: "failure",
    Grade.ERROR: "error",
    Grade.KNOWN: "skipped",
    Grade.SKIPPED: "skipped",
}
_TOTALS = {"tests": "testcase", "failures": "failure", "errors": "error"}


def _add(
    parent: ElementTree.Element, tag: str, text: str = "", **named: str
) -> ElementTree.Element:
    """XML 1.0 has no way to write a control character, so each is spelled out."""
    element = ElementTree.SubElement(parent, tag, {k: printable(v) for k, v in named.items()})
    element.text = printable(text) or None
    return element


def _add_outcome(case: ElementTree.Element, cell: Cell, report: Report) -> None:
    # GitLab shows an element's text, and not its message.
    text = message = ": ".join(filter(None, [cell.status, cell.note]))
    if cell.finding is not None:
        finding = report.findings[cell.finding]
        text, message = "\n".join(finding.text_lines), f"{finding.status}: {finding.title}"
    if cell.grade in _ELEMENTS:
        _add(case, _ELEMENTS[cell.grade], text, message=message, type=cell.status)
    elif cell.finding is not None:
        _add(case, "system-out", text)


def junit_text(report: Report) -> str:
    time = f"{report.seconds:.3f}"
    root = ElementTree.Element("testsuites", name="gradlaw", time=time)
    suite = _add(root, "testsuite", name=report.title or "gradlaw", time=time)
    uses: Counter[tuple[str, str]] = Counter()
    for cell in report.cells:
        group, name = f"gradlaw.{cell.op}", f"{cell.name}[{cell.dtype}]"
        uses[group, name] += 1
        if uses[group, name] > 1:  # GitLab drops all but the first case of a name
            name += f" ({uses[group, name]})"
        case = _add(suite, "testcase", classname=group, name=name, time=f"{cell.seconds:.3f}")
        _add_outcome(case, cell, report)
    if not report.passed and not any(x.tag in ("failure", "error") for x in suite.iter()):
        # A run that was cut short must not look green.
        case = _add(suite, "testcase", classname="gradlaw", name="the run", time=time)
        _add(
            case, "error", joined([report.closing]), message=" ".join(report.closing), type="error"
        )
    counts = Counter(element.tag for element in suite.iter())
    for element in (root, suite):
        element.attrib |= {total: str(counts[tag]) for total, tag in _TOTALS.items()}
    suite.set("skipped", str(counts["skipped"]))
    _add(suite, "system-out", joined([*report.notes, report.closing]))
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'
