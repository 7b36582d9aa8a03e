"""`init`, and the guide that builds on it."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from commands import gradlaw

pytestmark = pytest.mark.slow

COMPILERS = {"python": "python3", "c": "cc", "rust": "cargo"}
GUIDE = Path(__file__).parents[2] / "docs" / "backends.md"
PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"


def require(language):
    if not shutil.which(COMPILERS[language], path=PATH):
        pytest.skip(f"the {language} starter is not checked: {COMPILERS[language]} is missing")


def shell(block, folder):
    environment = os.environ | {"PATH": PATH}
    return subprocess.run(
        ["sh", "-ec", block], cwd=folder, env=environment, capture_output=True, text=True
    )


@pytest.mark.parametrize("language", COMPILERS)
def test_the_first_block_of_the_readme_passes(language):
    require(language)
    folder = Path("my backend")
    assert gradlaw("init", "--lang", language, folder).returncode == 0
    block = re.search(r"```sh\n(.*?)```", (folder / "README.md").read_text(), re.DOTALL)[1]
    done = shell(block, folder)
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"exact +exact +add, mul, less, where, broadcast_to\n", done.stdout)
    assert re.search(r"exact +sub, neg, sum_to_size", done.stdout)
    assert "warning" not in done.stderr


def test_init_never_overwrites():
    Path("ops.c").write_text("mine")
    done = gradlaw("init", "--lang", "c", ".")
    assert done.returncode == 2
    assert "already has ops.c" in done.stderr
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("ops.c", "mine")]


def test_init_explains_a_bad_request():
    Path("file").touch()
    assert "did you mean 'rust'?" in gradlaw("init", "--lang", "rsut", "new").stderr
    assert "not a writable folder" in gradlaw("init", "--lang", "rust", "file").stderr


def test_the_guide_catches_and_fixes_a_bug():
    """Runs the guide's shell blocks, makes its edits, and finds the output that it quotes."""
    require("rust")
    guide = GUIDE.read_text().partition("\n## From nothing")[2].partition("\n## ")[0]
    statuses, folder, output = [], Path(), ""
    for kind, block in re.findall(r"```(\w+)\n(.*?)```", guide, re.DOTALL):
        if kind == "sh":
            done = shell(block, folder)
            statuses.append(done.returncode)
            folder, output = Path("mylib"), done.stdout
        elif kind == "diff":
            lines, source = block.splitlines(keepends=True), folder / "src" / "ops.rs"
            before = "".join(line[1:] for line in lines if line[0] != "+")
            after = "".join(line[1:] for line in lines if line[0] != "-")
            assert source.read_text().count(before) == 1
            source.write_text(source.read_text().replace(before, after))
        else:
            assert block in output
    assert statuses == [0, 1, 0]
