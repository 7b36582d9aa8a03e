"""However a command ends, its status and its reports are true to this run."""

import errno
import json
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from commands import GRADLAW, case, gradlaw
from gradlaw.reports import destinations
from gradlaw.reports.destinations import WRITERS, Destinations
from gradlaw.reports.report import Report
from gradlaw.spec.errors import BadRequest

PATHS = {kind: Path(f"r.{kind}") for kind in WRITERS}
OPTIONS = [word for kind, path in PATHS.items() for word in (f"--{kind}", str(path))]
PASSED = Report("the old run", closing=["PASSED"], document={"passed": True})
DIFF = ["diff", "a.npy", "a.npy"]
NOBODY = 65534


@pytest.fixture(autouse=True)
def earlier_run(in_a_scratch_folder):
    np.save("a.npy", np.ones(2))
    Path("c.json").write_text(json.dumps(case()))
    Destinations(**PATHS).write(PASSED)


def assert_withdrawn(why, kinds=WRITERS):
    for kind in kinds:
        text = PATHS[kind].read_text()
        assert why in text and "the old run" not in text
        assert json.loads(text)["passed"] is False if kind == "json" else "not carried out" in text
    if "junit" in kinds:
        assert ElementTree.parse(PATHS["junit"]).getroot().get("errors") == "1"


@pytest.mark.parametrize(
    ("command", "why"),
    [
        ("gate fast --lock c.json", "not a lock"),
        ("gate fast", "--lock"),
        ("check cmd:./absent --jobs 1", "absent"),
        ("check --op nge", "unknown op"),
        ("check --timeout 0", "a positive number"),
        ("check --no-such-option", "--no-such-option"),
    ],
)
def test_status_2_leaves_no_earlier_report(command, why):
    assert gradlaw(*command.split(), *OPTIONS).returncode == 2
    assert_withdrawn(why)


def test_a_command_line_that_is_refused_replaces_nothing_but_reports():
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for command in (
        "diff --json a.npy a.npy",
        "diff --json c.json",
        "explain r.html --html r.html",
    ):
        assert gradlaw(*command.split()).returncode == 2
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    ("ending", "why"),
    [(KeyboardInterrupt(), "interrupted"), (BadRequest("bad"), "bad"), (KeyError(), "KeyError")],
)
def test_a_guard_says_why(ending, why):
    with pytest.raises(type(ending)), Destinations(**PATHS).guarded():
        assert_withdrawn("killed")  # what is left if the process is
        raise ending
    assert_withdrawn(why)


def test_a_report_of_this_run_outlasts_a_later_error():
    reports = Destinations(**PATHS)
    with pytest.raises(BadRequest), reports.guarded():
        reports.write(Report("the new run"))
        raise BadRequest("later")
    assert "the new run" in PATHS["html"].read_text()


def test_an_input_is_spared_and_the_other_reports_are_withdrawn():
    before = PATHS["json"].read_text()
    with pytest.raises(BadRequest), Destinations(**PATHS).guarded(PATHS["json"]):
        pytest.fail("the work began")
    assert PATHS["json"].read_text() == before
    assert_withdrawn("named twice", ["junit", "markdown", "html"])


def test_a_step_summary_is_added_to(monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(PATHS["markdown"].absolute()))
    before = PATHS["markdown"].read_text()
    with pytest.raises(BadRequest), Destinations(**PATHS).guarded():
        raise BadRequest("bad")
    text = PATHS["markdown"].read_text()
    assert text.startswith(before) and text.count("NOT CARRIED OUT") == 1


def test_a_report_that_fails_costs_no_other(capsys):
    reports = Destinations(**PATHS | {"json": Path("/dev/full")})
    with pytest.raises(BadRequest, match="/dev/full: cannot be written"), reports.guarded():
        reports.write(Report("the new run"))
    assert all("the new run" in PATHS[x].read_text() for x in ("junit", "markdown", "html"))
    assert "the new run" in capsys.readouterr().out


def test_nor_does_a_writer_that_breaks(monkeypatch):
    monkeypatch.setitem(destinations.WRITERS, "junit", lambda report: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        Destinations(**PATHS).write(Report("the new run"))
    assert "the new run" in PATHS["html"].read_text()


@contextmanager
def without_privilege():
    """No folder is read-only to root."""
    user = os.geteuid()
    os.seteuid(user or NOBODY)
    try:
        yield
    finally:
        os.seteuid(user)


def test_a_writable_file_in_a_read_only_folder_is_found_first():
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "r.json")).touch()
        path.chmod(0o666)
        os.chmod(folder, 0o555)
        with without_privilege():
            path.write_text("it can be written in place")
            with (
                pytest.raises(BadRequest, match="not a writable folder"),
                Destinations(path).guarded(),
            ):
                pytest.fail("the work began")


def test_a_dash_is_standard_output_which_holds_nothing_else():
    done = gradlaw(*DIFF, "--json", "-")
    assert json.loads(done.stdout)["same"] and "1 tensor" in done.stderr
    for command in (DIFF, ["explain", "x * x", "x=2"]):
        page = gradlaw(*command, "--html", "-").stdout.strip()
        assert page.startswith("<!doctype html>") and page.endswith("</html>")
    assert "named twice" in gradlaw(*DIFF, "--json", "-", "--html", "/dev/stdout").stderr
    assert not Path("-").exists()


@contextmanager
def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        yield pipe


PRINTERS = ["--version", "--help", "run c.json", "serve fast", "explain x x=1 --html r.html"]


@pytest.mark.slow
@pytest.mark.parametrize("command", PRINTERS)
def test_a_closed_pipe_is_141_and_silent_after_the_files_are_written(command):
    with closed_pipe() as pipe:
        done = subprocess.run(
            [*GRADLAW, *command.split()], input=b"", stdout=pipe, stderr=subprocess.PIPE
        )
    assert (done.returncode, done.stderr) == (141, b"")
    assert ("the old run" in PATHS["html"].read_text()) == ("r.html" not in command)


@pytest.mark.slow
def test_a_closed_standard_error_stops_nothing():
    with closed_pipe() as pipe:
        done = subprocess.run([*GRADLAW, *DIFF, "--json", "-"], stdout=subprocess.PIPE, stderr=pipe)
    assert done.returncode == 141 and json.loads(done.stdout)["same"]


@pytest.mark.slow
@pytest.mark.parametrize("command", ["--help", "serve fast", "diff a.npy a.npy --json -"])
def test_a_full_standard_output_is_one_line_and_2(command):
    with open("/dev/full", "wb") as full:
        done = subprocess.run(
            [*GRADLAW, *command.split()], input="", stdout=full, stderr=subprocess.PIPE, text=True
        )
    (line,) = (x for x in done.stderr.splitlines() if x.startswith(("gradlaw", "Trace", "Exce")))
    assert done.returncode == 2 and line.endswith(os.strerror(errno.ENOSPC))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("module", "number"), [("typer", signal.SIGINT), ("numpy", signal.SIGTERM)]
)
def test_a_signal_during_the_imports(module, number):
    script = (
        "import os, signal, sys; signal.signal(signal.SIGINT, signal.default_int_handler);"
        "sent = [];"
        f"sys.addaudithook(lambda event, args: event == 'import' and args[0] == {module!r}"
        f" and not sent and (sent.append(1), os.kill(os.getpid(), {int(number)})));"
        "from gradlaw.cli.main import main; main()"
    )
    command = [sys.executable, "-c", script, *DIFF, "--json", "r.json"]
    done = subprocess.run(command, capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (130, b"", b"")
    assert_withdrawn("interrupted", ["json"])
