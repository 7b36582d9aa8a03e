"""A report as JUnit XML, with one test case for each cell."""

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


def _add(
    parent: ElementTree.Element, tag: str, text: str = "", **named: str
) -> ElementTree.Element:
    """XML 1.0 has no way to write a control character, so each is spelled out."""
    element = ElementTree.SubElement(parent, tag, {k: printable(v) for k, v in named.items()})
    element.text = printable(text) or None
    return element


def _add_case(suite: ElementTree.Element, cell: Cell, report: Report) -> None:
    case = _add(
        suite, "testcase", classname=f"gradlaw.{cell.op}", name=f"{cell.name}[{cell.dtype}]"
    )
    if cell.finding is not None:
        finding = report.findings[cell.finding]
        text, message = "\n".join(finding.text_lines), f"{finding.status}: {finding.title}"
        _add(case, _ELEMENTS[cell.grade], text, message=message, type=cell.status)
    elif cell.grade in _ELEMENTS:
        _add(case, _ELEMENTS[cell.grade], message=": ".join(filter(None, [cell.status, cell.note])))


def junit_text(report: Report) -> str:
    root = ElementTree.Element("testsuites")
    suite = _add(root, "testsuite", name=report.title)
    for cell in report.cells:
        _add_case(suite, cell, report)
    if not report.passed and not report.findings:  # a run that was cut short must not look green
        case = _add(suite, "testcase", classname="gradlaw", name="the run")
        _add(case, "error", message=" ".join(report.closing))
    counts = Counter(element.tag for element in suite.iter())
    totals = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    for element in (root, suite):
        element.attrib |= {total: str(counts[tag]) for total, tag in totals.items()}
    _add(suite, "system-out", joined([*report.notes, report.closing]))
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'
