"""The example project, through real processes, as its workflow runs it."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

pytestmark = pytest.mark.slow

EXAMPLE = Path(__file__).parents[2] / "examples" / "gate"
WORKFLOW = yaml.safe_load((EXAMPLE / ".github" / "workflows" / "numerics.yml").read_text())
EDITS = re.findall(r"^\| `(.+)` to `(.+)` \| (.+) \|$", (EXAMPLE / "README.md").read_text(), re.M)


@pytest.fixture
def copy(tmp_path):
    return Path(shutil.copytree(EXAMPLE, tmp_path / "project"))


def step(name, folder):
    (command,) = [x["run"] for x in WORKFLOW["jobs"]["gate"]["steps"] if x.get("name") == name]
    summary = str(folder / "summary.md")
    arguments = shlex.split(command.replace("$GITHUB_STEP_SUMMARY", summary))
    environment = os.environ | {"GITHUB_STEP_SUMMARY": summary}
    return subprocess.run(
        [sys.executable, "-m", *arguments],
        cwd=folder,
        env=environment,
        capture_output=True,
        text=True,
    )


def test_it_passes_its_workflow(copy):
    (copy / "summary.md").write_text("An earlier command's summary.\n")
    for name in ("Compare with the lock", "Run the tests"):
        finished = step(name, copy)
        assert finished.returncode == 0, finished.stdout + finished.stderr
    summary = (copy / "summary.md").read_text()
    assert summary.startswith("An earlier") and "gradlaw passed" in summary
    assert {x.name for x in (copy / "reports").iterdir()} == {"gate.xml", "gate.html", "tests.xml"}


@pytest.mark.parametrize("index", range(3))
def test_each_edit_in_its_readme_fails_the_gate_and_is_named(copy, index):
    old, new, said = EDITS[index]
    source = (copy / "kernels.py").read_text()
    assert old in source
    (copy / "kernels.py").write_text(source.replace(old, new))
    finished = step("Compare with the lock", copy)
    assert finished.returncode == 1 and said in " ".join(finished.stdout.split())
