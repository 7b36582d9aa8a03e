"""No command writes over a file that it reads, under whichever name."""

import json
import os
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest

from commands import GRADLAW, case, gradlaw

pytestmark = pytest.mark.slow

SWEEP = "sweep neg --dtype f16"


@pytest.fixture
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("p.toml").write_text("gradlaw = 1\n")
    Path("c.json").write_text(json.dumps(case()))
    Path("mine.py").write_text("raise SystemExit('the work has begun')\n")
    Path("link").symlink_to("p.toml")
    os.link("p.toml", "twin")
    np.save("a.npy", np.ones(2))
    gradlaw("lock", "fast", "-o", "n.lock", "--op", "neg", "--dtype", "f8e5m2", "--jobs", 1)
    return contents()


def contents():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.parametrize(
    "command",
    [
        *(f"check --profile p.toml --{kind} p.toml" for kind in ("json", "junit", "html")),
        "check --profile p.toml --markdown ./link",
        "check --profile p.toml --json twin",
        "check --json out --html out",
        "check py:mine:backend --json mine.py",
        "check py:mine.py:backend --json mine.py",
        "check 'cmd:python mine.py' --html mine.py",
        "probe py:mine:backend -o mine.py",
        "gate fast --lock n.lock --json n.lock",
        "gate py:mine:backend --lock n.lock --junit mine.py",
        "explain c.json --html c.json",
        "explain c.json --backend numpy --profile p.toml --html p.toml",
        "explain c.json --backend py:mine:backend --html mine.py",
        f"{SWEEP} --profile p.toml --json p.toml",
        f"{SWEEP} --backend py:mine:backend --json mine.py",
        f"{SWEEP} --state out --json out",
        "diff a.npy a.npy --json a.npy",
    ],
)
def test_it_is_refused_before_any_work(inputs, command):
    done = gradlaw(*shlex.split(command))
    assert (done.returncode, done.stdout) == (2, "")
    assert "is named twice" in done.stderr
    assert contents() == inputs


def test_standard_input_is_an_input_too(inputs):
    with open("c.json") as stdin:
        done = subprocess.run([*GRADLAW, "explain", "-", "--html", "c.json"], stdin=stdin)
    assert (done.returncode, contents()) == (2, inputs)


def test_an_earlier_report_is_replaced(inputs):
    for _ in range(2):
        assert gradlaw("diff", "a.npy", "a.npy", "--json", "report.json").returncode == 0
