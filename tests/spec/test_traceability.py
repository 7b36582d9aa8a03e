"""Every clause is cited, every citation resolves, and the pages that say so are current."""

import re
from dataclasses import replace
from pathlib import Path

from gradlaw.laws.catalogue import LAWS
from gradlaw.laws.proofs.catalogue import PROOFS
from gradlaw.laws.proofs.traceability import gaps
from gradlaw.spec import VERSION

ROOT = Path(__file__).parents[2]


def test_every_clause_is_cited_and_every_citation_resolves():
    assert gaps() == []


def test_a_mistyped_citation_leaves_two_gaps(monkeypatch):
    mistyped = replace(PROOFS["judge.mean"], clauses=("convention.maen",))
    monkeypatch.setitem(PROOFS, "judge.mean", mistyped)
    assert gaps() == [
        "no law or proof cites the clause convention.mean",
        "judge.mean cites convention.maen, which is no clause",
    ]


def test_no_proof_has_the_name_of_a_law():
    assert not PROOFS.keys() & LAWS.keys()


def test_the_front_page_has_the_version_and_every_page():
    front = (ROOT / "spec" / "README.md").read_text(encoding="utf-8")
    assert front.startswith(f"# The gradlaw specification, version {VERSION}\n")
    listed = set(re.findall(r"^\| \[(\w+\.md)\]", front, re.MULTILINE))
    assert listed | {"README.md"} == {page.name for page in (ROOT / "spec").glob("*.md")}
