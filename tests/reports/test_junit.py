"""JUnit XML as its readers need it."""

import re
from xml.etree import ElementTree

import pytest

from gradlaw.reports.junit import junit_text
from gradlaw.reports.report import Cell, Finding, Grade, Report
from gradlaw.spec.formats import float32

# Of the elements that gradlaw writes: the attributes that junit-10.xsd of Jenkins's xUnit plugin
# allows, and the children. Each is written, since GitHub's reporters need `time` everywhere.
TOTALS = {"name", "time", "tests", "failures", "errors"}
OUTCOMES = {"failure", "error", "skipped"}
ALLOWED = {
    "testsuites": (TOTALS, {"testsuite"}),
    "testsuite": (TOTALS | {"skipped"}, {"testcase", "system-out"}),
    "testcase": ({"name", "classname", "time"}, OUTCOMES | {"system-out"}),
    "system-out": (set(), set()),
    **dict.fromkeys(OUTCOMES, ({"message", "type"}, set())),
}
FINDINGS = [Finding("known", "a title", ["  a line"])]


def cell(grade, finding=None):
    return Cell("neg", float32, "op.value", "status", grade, "why", finding, 1e-7)


def parsed(report):
    root = ElementTree.fromstring(junit_text(report))
    for element in root.iter():
        attributes, children = ALLOWED[element.tag]
        assert set(element.attrib) == attributes and {x.tag for x in element} <= children
        assert re.fullmatch(r"\d+\.\d{3}", element.get("time", "0.000"))
        assert element.text or element.tag not in OUTCOMES  # all that GitLab shows
    return root


def test_every_grade_with_a_finding_and_without():
    cells = [cell(grade, finding) for grade in Grade for finding in (None, 0)]
    (suite,) = parsed(Report("t", False, FINDINGS, cells=cells, seconds=1234.5))
    totals = {"tests": "12", "failures": "2", "errors": "2", "skipped": "4"}
    assert suite.attrib == {"name": "t", "time": "1234.500", **totals}
    assert len({case.get("name") for case in suite.iter("testcase")}) == 12


@pytest.mark.parametrize(("passed", "errors"), [(True, "0"), (False, "1")])
def test_known_findings_are_green_unless_the_run_did_not_pass(passed, errors):
    root = parsed(Report("t", passed, FINDINGS, closing=["end"], cells=[cell(Grade.KNOWN, 0)]))
    assert (root.get("failures"), root.get("errors")) == ("0", errors)
    assert "a line" in root.find(".//skipped").text
