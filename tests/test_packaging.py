"""What a wheel holds, and what the spec and the reference need in order to run."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import gradlaw as gl

ROOT = Path(__file__).parents[1]

STANDARD_LIBRARY_ONLY = """
import importlib, importlib.util, pkgutil, sys

sys.path.insert(0, sys.argv[1])
assert importlib.util.find_spec("numpy") is None
for name in ("gradlaw.spec", "gradlaw.reference"):
    for module in pkgutil.walk_packages(importlib.import_module(name).__path__, f"{name}."):
        importlib.import_module(module.name)

from gradlaw.reference.functions import exp
from gradlaw.spec.clauses import statement
from gradlaw.spec.formats import float32

print(hex(exp(float32, float32.one)), statement("sum.order"))
"""


def python(*arguments):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The unpacked wheel. `build` makes it from the sdist, so that is tested too."""
    folder = tmp_path_factory.mktemp("packaging")
    python("-m", "build", "--no-isolation", "--outdir", folder, ROOT)
    (wheel,) = folder.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder / "site")
    return folder / "site"


def test_no_other_top_level_name_leaks(installed):
    names = {path.name for path in installed.iterdir()}
    assert names == {"gradlaw", f"gradlaw-{gl.__version__}.dist-info"}


@pytest.mark.parametrize("folder", ["spec", "reference", "fast", "laws"])
def test_a_top_level_folder_ships_inside_the_package(installed, folder):
    def files(root):
        paths = [path for path in root.rglob("*") if path.suffix in (".py", ".md")]
        return {path.relative_to(root) for path in paths}

    assert Path("__init__.py") in files(ROOT / folder)
    assert files(installed / "gradlaw" / folder) == files(ROOT / folder)


def test_the_pages_and_the_plugin_ship(installed):
    source = ROOT / "src" / "gradlaw"
    parts = [path for kind in ("html", "css", "js") for path in source.rglob(f"*.{kind}")]
    assert parts and all((installed / "gradlaw" / x.relative_to(source)).exists() for x in parts)
    (entry_points,) = installed.glob("*.dist-info/entry_points.txt")
    assert "gradlaw = gradlaw.pytest_plugin" in entry_points.read_text()


def test_the_types_and_the_command_ship(installed):
    assert (installed / "gradlaw" / "py.typed").exists()
    (entry_points,) = installed.glob("*.dist-info/entry_points.txt")
    assert "gradlaw = gradlaw.cli.main:main" in entry_points.read_text()


def test_the_spec_and_the_reference_need_only_the_standard_library(installed):
    printed = python("-I", "-S", "-B", "-c", STANDARD_LIBRARY_ONLY, installed)
    assert printed.startswith("0x402df854 Every sum is one left fold")


def test_a_clone_without_symbolic_links_runs_in_place(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "src", tmp_path / "src", symlinks=True, ignore=ignored)
    for folder in ("spec", "reference", "fast", "laws"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=ignored)
        (link := tmp_path / "src" / "gradlaw" / folder).unlink()
        link.write_text(f"../../{folder}")  # as git writes it there
    printed = python("-I", "-S", "-B", "-c", STANDARD_LIBRARY_ONLY, tmp_path / "src")
    assert printed.startswith("0x402df854 Every sum is one left fold")


def test_a_jobs_package_does_not_hide_the_function_of_its_name():
    code = "import gradlaw.check.job, gradlaw.explain.job\n"
    code += "assert callable(gradlaw.check) and callable(gradlaw.explain)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
