"""The examples in the normative text and in the page on the Python API run as written."""

import doctest
import math
import re
from functools import partial
from pathlib import Path

import numpy
import pytest

import gradlaw as gl

ROOT = Path(__file__).parents[2]
PAGES = [page for page in sorted((ROOT / "spec").glob("*.md")) if "```pycon" in page.read_text()]


class Checker(doctest.OutputChecker):
    def check_output(self, want, got, optionflags):
        # A page names an error without its module.
        return super().check_output(want, got.removeprefix("gradlaw.spec.errors."), optionflags)


def run(page, names):
    # A blank line in place of each fence ends the expected output, and keeps the line numbers.
    text = re.sub(r"^```.*$", "", page.read_text(), flags=re.MULTILINE)
    examples = doctest.DocTestParser().get_doctest(text, names, page.name, str(page), 0)
    return doctest.DocTestRunner(Checker(), False, doctest.ELLIPSIS).run(examples)


def spec_names(on):
    tensor = partial(gl.tensor, on=on)
    f32 = partial(tensor, dtype=gl.float32)

    def pull(function, cotangent, *operands):
        gradients = gl.vjp(function, *map(f32, operands))[1](f32(cotangent))
        return tuple(gradient.tolist() for gradient in gradients)

    public = {name: getattr(gl, name) for name in gl.__all__}
    given = {"numpy": numpy, "inf": math.inf, "nan": math.nan}
    return public | given | {"tensor": tensor, "f32": f32, "pull": pull}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_of_the_spec(page, on):
    failed, attempted = run(page, spec_names(on))
    assert (failed, attempted) == (0, page.read_text().count("\n>>> "))


def test_the_examples_of_the_python_page():
    failed, attempted = run(ROOT / "docs" / "python.md", {})
    assert attempted and not failed


@pytest.mark.parametrize(
    "example",
    [
        ">>> f32(-0.0).tolist()\n0.0",
        ">>> squeeze(f32([1, 2]), axis=0)\nTraceback (most recent call last):\nBadAxis: ...",
    ],
)
def test_a_wrong_example_fails(example, tmp_path):
    page = tmp_path / "wrong.md"
    page.write_text(f"```pycon\n{example}\n```\n")
    assert run(page, spec_names("fast")).failed == 1
