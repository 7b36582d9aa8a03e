"""A failure is understood from the report alone, is reported once, and replays."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import gradlaw as gl
from zoo.engine import EngineAdapter
from zoo.faults import FAULTS


def report_on(fault, **options):
    return gl.check(
        EngineAdapter(FAULTS[fault].engine()), dtypes="float32", profile="spec", **options
    )


def test_a_large_failure_is_printed_compactly():
    text = str(report_on("MaxLosesNanFrom4096Elements", ops="max_along", laws="op.sizes"))
    assert "A NaN\n  operand makes the maximum NaN" in text
    assert "max_along, float32, forward" in text
    assert "times 1.0" in text
    assert "expected  NaN  (0x7fc00000)" in text
    assert "got       1.0  (0x3f800000)" in text
    assert "passes at 4,095 elements" in text


def test_a_primitives_fault_is_not_reported_again_for_its_composites():
    ops = ["exp", "softmax", "logsumexp"]
    report = report_on("ExpHasEighteenBits", ops=ops, laws="op.value")
    failures = [result["failure"] for result in report.to_json()["results"] if "failure" in result]
    assert len(failures) > 1
    assert {failure["group"] for failure in failures} == {0}
    assert str(report).count("\nviolation  op.value  ") == 1
    assert "op.value  exp," in str(report)


def test_two_faults_are_two_findings():
    class Both(FAULTS["NegSubtractsFromZero"].engine, FAULTS["ExpHasEighteenBits"].engine):
        pass

    report = gl.check(EngineAdapter(Both()), ops=["neg", "exp"], laws="op.value", profile="spec")
    assert "FAILED: 2 findings" in str(report)


def test_a_backends_text_stays_text():
    def shout(a, b):
        raise ValueError("\x1b[2J[bold]gone")

    backend = gl.Adapter("evil\x1b]0;title\x07", dtypes=["float32"], ops={"add": shout})
    text = str(gl.check(backend, laws="op.value", ops="add", budget="quick"))
    assert "\x1b" not in text
    assert "\\x1b[2J[bold]gone" in text


def test_the_replay_command_fails_until_the_fault_is_fixed(tmp_path):
    def write_backend(engine):
        (tmp_path / "mine.py").write_text(
            f"from zoo import engine, faults\nbackend = engine.EngineAdapter({engine}())\n"
        )

    def gradlaw(*arguments):
        environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[1])}
        command = [sys.executable, "-B", "-m", "gradlaw", *arguments]
        return subprocess.run(command, cwd=tmp_path, env=environment, check=False).returncode

    write_backend("faults.SumToSizeAlwaysAdds")
    selection = ["--law", "sum_to_size.identity", "--dtype", "float32", "--jobs", "1"]
    assert gradlaw("check", "py:mine:backend", *selection, "--json", "report.json") == 1
    (result,) = json.loads((tmp_path / "report.json").read_text())["results"]
    assert result["counterexample"]["inputs"]["x"]["data"] == ["0x80000000"]
    replay = shlex.split(result["failure"]["replay"])[1:]
    assert gradlaw(*replay) == 1
    write_backend("engine.Engine")
    assert gradlaw(*replay) == 0
