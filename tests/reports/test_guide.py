"""The examples in the README and in the guide to checking run as they stand."""

import doctest
import re
from pathlib import Path

import pytest

import gradlaw as gl
from gradlaw.runs.profile_files import load_profile

GUIDE = (Path(__file__).parents[2] / "docs" / "checking.md").read_text(encoding="utf-8")


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", GUIDE, re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("index", range(2))
def test_a_python_example_defines_a_backend_and_its_assertion_holds(index):
    names = {}
    exec(blocks("python")[index], names)
    assert isinstance(names["backend"], gl.Adapter)


def test_the_example_profile_loads(tmp_path):
    (text,) = blocks("toml")
    (tmp_path / "profile.toml").write_text(text)
    profile = load_profile(str(tmp_path / "profile.toml"))
    assert profile.value("accumulator", "scatter", gl.bfloat16) == "narrow"
    assert profile.budgets["exp", gl.float32] == 2


def test_the_readmes_example_gives_what_it_shows():
    readme = (Path(__file__).parents[2] / "README.md").read_text(encoding="utf-8")
    (text,) = re.findall(r"^```pycon\n(.*?)^```", readme, re.MULTILINE | re.DOTALL)
    example = doctest.DocTestParser().get_doctest(text, {}, "README", None, 0)
    assert doctest.DocTestRunner().run(example) == (0, 4)
