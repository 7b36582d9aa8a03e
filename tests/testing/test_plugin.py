"""The pytest plugin, in users' projects."""

import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import load_file

pytestmark = pytest.mark.slow

LAWS = """
import numpy as np, gradlaw as gl
from gradlaw.testing import laws_for

ops = {"neg": lambda x: 0 - x, "abs": np.abs}
test_laws = laws_for(gl.Adapter("mine", dtypes=["f32", "f16"], ops=ops), OPTIONS)
"""
SETTINGS = '[tool.gradlaw]\nbudget = "quick"\nlaws = ["op.value"]\n'
SNAPSHOT = """
import numpy as np, pytest

@pytest.mark.parametrize("name", ["a/b", "a:b"])
def test_model(gradlaw_snapshot, name):
    gradlaw_snapshot({"logits": np.array([1, VALUE], "f4"), "ids": [np.arange(3)], "none": None})
    gradlaw_snapshot(np.float64(ord(name[1])), "loss")
"""


@pytest.fixture
def run(tmp_path):
    def run(source, *options, settings=SETTINGS):
        (tmp_path / "test_it.py").write_text(source)
        (tmp_path / "pyproject.toml").write_text(settings)
        command = [sys.executable, "-B", "-m", "pytest", "-q", "-rA", "--assert=plain", *options]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout

    return run


def test_one_line_gives_a_test_for_each_law_op_and_format(run):
    source = LAWS.replace("OPTIONS", "")
    said = run(source, "-n", "2")
    assert (
        "2 failed, 2 passed" in said
        and "PASSED test_it.py::test_laws[op.value-abs-float16]" in said
    )
    assert "expected  -0.0  (0x80000000)" in said
    assert "\n1 failed, 1 deselected" in run(source, "--lf", "-k", "float16")


def test_an_accepted_violation_is_flagged_once_it_is_fixed(run):
    accepted = '[tool.gradlaw.accepted]\n"op.value-*-float32" = "known"\n'
    said = run(
        LAWS.replace("OPTIONS", "dtypes='f32', ops=['neg', 'abs', 'exp']"),
        settings=SETTINGS + accepted,
    )
    assert "1 failed, 1 skipped, 1 xfailed" in said
    assert "its acceptance can go: known" in said and "does not list exp" in said


def test_a_backend_by_name_and_a_flag(run):
    source = "import gradlaw\ntest_it = gradlaw.testing.laws_for('numpy', ops='abs', dtypes='f32')"
    assert "1 passed" in run(source, "--gradlaw-seed", "3")
    assert "gradlaw: unknown budget 'huge'" in run(source, "--gradlaw-budget", "huge")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("budgett = 'quick'", "did you mean 'budget'"),
        ("seed = '1'", "seed must be a whole number"),
        ("ops = [1]", "ops must be a list of names"),
        ("timeout = 0", "positive number"),
        ("backend = 'cmd:touch ran'", "named in the test file"),
        ("accepted = { x = '' }", "written reason"),
        ("budget = ", "Invalid value"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, text, said):
    from gradlaw import BadRequest
    from gradlaw.testing.settings import project_settings

    (tmp_path / "pyproject.toml").write_text(f"[tool.gradlaw]\n{text}\n")
    with pytest.raises(BadRequest, match=f"pyproject.toml: .*{said}"):
        project_settings(tmp_path)


def test_a_snapshot_is_written_only_when_asked_and_pins_every_word(run, tmp_path):
    source = SNAPSHOT.replace("VALUE", "-0.0")
    assert "no snapshot yet" in run(source) and not (tmp_path / "snapshots").exists()
    assert "2 passed" in run(source, "--gradlaw-update")
    files = sorted((tmp_path / "snapshots" / "test_it").iterdir())
    assert len(files) == 4
    stored = load_file(next(path for path in files if "loss" not in path.name))
    assert np.signbit(stored["logits"][1]) and stored["ids.0"].tolist() == [0, 1, 2]
    assert "2 passed" in run(source)
    said = run(SNAPSHOT.replace("VALUE", "0.0"))
    assert "2 failed" in said and "logits  float32[2]" in said and "-0.0 became 0.0" in said


PAIR = """
import numpy as np

def test_pair(gradlaw_snapshot):
    gradlaw_snapshot(np.float32([1, VALUE]), "one", OPTIONS)
    gradlaw_snapshot(np.float32([VALUE]), "two", OPTIONS)
"""


def pair(value, options=""):
    return PAIR.replace("VALUE", repr(value)).replace("OPTIONS", options)


def test_every_mismatch_is_told_and_saved_and_an_update_says_what_it_rewrote(run, tmp_path):
    assert run(pair(2), "--gradlaw-update").count("gradlaw wrote") == 2
    said = run(pair(2.5))
    assert "1 failed in" in said and "largest absolute error: 0.5" in said
    for name, values in {"one": [1, 2.5], "two": [2.5]}.items():
        got = f".gradlaw/snapshots/test_it/test_pair.{name}.safetensors"
        assert got in said and load_file(tmp_path / got)[""].tolist() == values
    assert run(pair(2.5), "--gradlaw-update").count("gradlaw rewrote") == 2


def test_a_snapshot_may_be_held_within_ulps_or_kept_for_each_machine(run):
    run(pair(1), "--gradlaw-update")
    assert "1 passed" in run(pair(1 + 2**-22, "ulps=2"))
    assert "not within 1 ULP" in run(pair(1 + 2**-22, "ulps=1"))
    assert "no snapshot yet" in run(pair(1, "per_machine='gpu'"))
    run(pair(3, "per_machine=True"), "--gradlaw-update")
    assert "1 passed" in run(pair(3, "per_machine=True")) and "1 passed" in run(pair(1))


def test_a_run_that_does_not_use_the_plugin_imports_nothing_more(run):
    source = """
import sys
def test_it():
    assert [x for x in sys.modules if x.startswith("gradlaw.")] == ["gradlaw.pytest_plugin"]
    assert "numpy" not in sys.modules
"""
    assert "1 passed" in run(source)
