"""The manual is true: its snippets and commands run, its links resolve, its tables are current.

A comment on the line before a block says what else to do with it:
`file: NAME` saves it for later commands, `from: PATH` finds it in that source file, and
`not run: REASON` checks only that each command exists. A block holds on every processor.
"""

import doctest
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import pytest
from typer.main import get_command

import generated
from gradlaw.cli.app import app_with

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
PATTERNS = ("*.md", "docs/*.md", "examples/*/README.md", "lessons/*.md")
PATTERNS += ("benchmarks/*.md", "fast/*.md", "laws/*/*.md", "tests/*/*.md", "src/*/schemas/*.md")
PAGES = sorted(str(page.relative_to(ROOT)) for x in PATTERNS for page in ROOT.glob(x))
# These have tests of their own, which give them more than this runner can.
RUN_ELSEWHERE = {
    "docs/findings.md": ("pycon",),
    "docs/python.md": ("pycon",),
    "docs/backends.md": ("sh", "diff"),
}
BLOCK = re.compile(r"^(?:<!-- ([a-z ]+): ([^\n]+) -->\n)?```(\w*)\n(.*?)^```$", re.M | re.S)


class Block(NamedTuple):
    note: str
    value: str
    language: str
    text: str


def blocks(page):
    found = map(Block._make, BLOCK.findall((ROOT / page).read_text(encoding="utf-8")))
    return [block for block in found if block.language not in RUN_ELSEWHERE.get(page, ())]


def commands(text):
    return [each.partition("\n")[::2] for each in re.split(r"^\$ ", text, flags=re.M)[1:]]


def matches(shown, printed):
    """`...` stands for any text, and on a line of its own for any lines."""
    pattern = re.escape(shown).replace("\\.\\.\\.\\\n", "\\.\\.\\.\n?").replace("\\.\\.\\.", ".*")
    return bool(re.fullmatch(pattern, printed, re.S))


def run_console(text, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for command, shown in commands(text):
        if command.startswith("cd "):
            folder = folder / command.removeprefix("cd ")
            continue
        done = subprocess.run(
            command,
            shell=True,
            cwd=folder,
            env=os.environ | {"PATH": path},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert "Traceback" not in done.stdout, done.stdout
        is_told = bool(shown.strip(".\n"))
        assert matches(shown, done.stdout) if is_told else done.returncode == 0, (
            f"$ {command}\n{done.stdout}"
        )


def check_that_it_exists(command):
    words = shlex.split(command.removesuffix("&"), comments=True)
    program, *arguments = (word for word in words if not re.match(r"[A-Z_]+=", word))
    if program == "gradlaw":
        get_command(app_with()).commands[arguments[0]].make_context(arguments[0], arguments[1:])
    elif program == "make":
        assert f"\n{arguments[0]}:" in (ROOT / "Makefile").read_text()
    elif program == "python":
        assert find_spec(arguments[1]) if arguments[0] == "-m" else (ROOT / arguments[0]).exists()


def run_block(block, names, folder):
    if block.note == "not run":
        for command, _ in commands(block.text):
            check_that_it_exists(command)
    elif block.note == "from":
        assert block.text in (ROOT / block.value).read_text(encoding="utf-8")
    elif block.note == "file":
        (folder / block.value).write_text(block.text, encoding="utf-8")
    elif block.language == "console":
        run_console(block.text, folder)
    elif block.language == "pycon":
        examples = doctest.DocTestParser().get_doctest(block.text, names, "the page", None, 0)
        runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
        failed, attempted = runner.run(examples, clear_globs=False)
        assert attempted and not failed
        names |= examples.globs
    elif block.language == "python":
        exec(block.text, names)
    elif block.language == "json":
        assert all(map(json.loads, block.text.splitlines()))
    elif block.language == "toml":
        assert tomllib.loads(block.text)
    else:
        assert block.language == "text", f"nothing runs a block of {block.language!r}"


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)])
def test_every_block_runs_as_shown(page, tmp_path, monkeypatch):
    for name in ("examples", "lessons"):
        shutil.copytree(ROOT / name, tmp_path / name)
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in blocks(page):
        run_block(block, names, tmp_path)


@pytest.mark.parametrize(
    "block",
    [
        Block("", "", "console", "$ echo 1\n2\n"),
        Block("", "", "console", "$ echo 1\n...\n2\n"),
        Block("", "", "console", "$ false\n...\n"),
        Block("", "", "pycon", ">>> -0.0\n0.0\n"),
        Block("", "", "", "gradlaw check\n"),
        Block("not run", "slow", "console", "$ make nothing\n"),
    ],
)
def test_a_wrong_block_fails(block, tmp_path):
    with pytest.raises(AssertionError):
        run_block(block, {}, tmp_path)


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", page.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, *(f"spec/{x.name}" for x in ROOT.glob("spec/*.md"))])
def test_every_link_resolves(page):
    text = re.sub(r"```.*?```", "", (ROOT / page).read_text(encoding="utf-8"), flags=re.S)
    for link in re.findall(r"\]\((?!https?:)([^) ]+)\)", text):
        name, _, anchor = link.partition("#")
        target = (ROOT / page).parent / name if name else ROOT / page
        assert target.exists() and (not anchor or anchor in anchors(target)), link


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page for page in PAGES if page.startswith("docs/") and f"({page}" not in readme] == []


def test_the_manual_is_short():
    pages = [page.read_text(encoding="utf-8") for page in ROOT.glob("docs/**/*.md")]
    assert len(pages) <= 14 and sum(len(page.split()) for page in pages) <= 20_000


def test_the_generated_files_are_current():
    written = generated.files().items()
    stale = [name for name, text in written if (ROOT / name).read_text(encoding="utf-8") != text]
    assert not stale, "run `make docs`"
