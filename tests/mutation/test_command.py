"""The command, on a copy of the tree that has one small file added."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
TOY = """\
START = 2


def clamp(n):
    return n if n < 5 else 5


def countdown(n):
    while n > 0:
        n -= START
    return n
"""
PAGE = """\
```pycon
>>> from gradlaw.spec.toy import clamp, countdown
>>> clamp(4), clamp(9), countdown(4)
(4, 5, 0)
```
"""
NOTES = """\
[[note]]
kind = "equivalent"
why = "At 5 both arms give 5."
mutants = [
  "spec/toy.py: clamp: return n if n «<→<=» 5 else 5",
  "spec/toy.py: clamp: return n if n < «5→6» else 5",
]
"""


@pytest.fixture
def tree(tmp_path):
    for name in ("src", "spec", "reference", "fast", "laws", "tests/mutation", "tests/spec"):
        ignored = shutil.ignore_patterns("__pycache__", "survivors")
        shutil.copytree(ROOT / name, tmp_path / name, symlinks=True, ignore=ignored)
    (tmp_path / "spec/toy.py").write_text(TOY)
    (tmp_path / "spec/toy.md").write_text(PAGE)
    (tmp_path / "tests/mutation/survivors").mkdir()
    (tmp_path / "tests/mutation/survivors/toy.toml").write_text(NOTES, "utf-8")
    return tmp_path


def run(tree, path, killers):
    command = [sys.executable, "-m", "mutation", path, "--killers", killers, "--jobs", "1"]
    return subprocess.run(
        command, cwd=tree / "tests", capture_output=True, encoding="utf-8", check=False
    )


def test_a_missing_example_is_found_and_then_no_longer(tree):
    done = run(tree, "spec/toy.py", "examples toy.md fast")
    survivors = [line for line in done.stdout.splitlines() if line.startswith("survives")]
    assert survivors == ["survives, at line 9: spec/toy.py: countdown: while n > «0→1»:"]
    assert (done.returncode, "2 timed out" in done.stdout) == (1, True)
    (tree / "spec/toy.md").write_text(PAGE.replace("0)\n", "0)\n>>> countdown(1)\n-1\n"))
    done = run(tree, "spec/toy.py", "examples toy.md fast")
    assert done.returncode == 0, done.stdout + done.stderr
    assert (tree / "spec/toy.py").read_text() == TOY


def test_a_law_kills_mutants_of_a_function_that_is_loaded_already(tree):
    done = run(tree, "spec/ops/gradient.py", "quick grad.twice add float32")
    assert "Grad.result_shape: «raise BadExtent" in done.stdout  # this law sends no bad cotangent
    assert "if cotangent «!=→==» y:" not in done.stdout


def test_a_killer_that_fails_unmutated_stops_the_run(tree):
    (tree / "spec/toy.md").write_text(PAGE.replace("(4, 5, 0)", "(4, 5, 1)"))
    done = run(tree, "spec/toy.py", "examples toy.md fast")
    assert (done.returncode, done.stdout) == (2, "")
    assert "`examples toy.md fast` fails on the unmutated code" in done.stderr


def test_a_path_with_no_source_is_refused(tree):
    done = run(tree, "spec/tyo.py", "*")
    assert done.returncode == 2 and "holds no source" in done.stderr
