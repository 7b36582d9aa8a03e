"""Each finding in the docs is confirmed by its snippet, which uses no gradlaw."""

import doctest
import re
import shutil
from math import inf, nan
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

PAGE = (Path(__file__).parents[2] / "docs" / "findings.md").read_text(encoding="utf-8")
NO_CLANG = pytest.mark.skipif(not shutil.which("clang"), reason="tinygrad's CPU device needs clang")


@pytest.mark.parametrize(
    "library", ["numpy", "torch", "JAX", pytest.param("tinygrad", marks=NO_CLANG)]
)
def test_the_findings_are_real(library):
    section = PAGE.partition(f"\n## {library}\n")[2].partition("\n## ")[0]
    text = "\n".join(re.findall(r"^```pycon\n(.*?)^```", section, re.MULTILINE | re.DOTALL))
    examples = doctest.DocTestParser().get_doctest(text, {"inf": inf, "nan": nan}, library, None, 0)
    failed, attempted = doctest.DocTestRunner().run(examples)
    assert (failed, attempted > 2) == (0, True)
