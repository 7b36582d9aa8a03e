"""A case's file is named by its content."""

import hashlib
from pathlib import Path

from commands import case, tensor
from gradlaw.files.cases import case_file_name, case_text, load_cases, read_case


def test_the_name_holds_a_digest_of_the_file():
    saved = read_case(case())
    path = Path(case_file_name(saved, "op.value.neg"))
    path.write_text(case_text(saved))
    digest = hashlib.sha256(path.read_text().encode()).hexdigest()
    assert (path.name, path.read_text()) == (f"op.value.neg.{digest[:8]}.json", case_text(saved))
    assert case_file_name(load_cases(path)[0].case, "op.value.neg") == path.name


def test_cases_that_differ_in_one_bit_have_different_names():
    cases = [read_case(case(x=tensor([zero]))) for zero in (0.0, -0.0)]
    assert len({case_file_name(each, "stem") for each in cases}) == 2
