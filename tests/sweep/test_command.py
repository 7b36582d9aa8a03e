"""`gradlaw sweep` on real processes: its routes, its failures, and going on after them."""

import json
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from backends.test_failures import UNRULY, eventually
from commands import GRADLAW, gradlaw, python_backend
from sweep.planted import NEG_SWEEP, assert_all_counted_once, sweep_command, write_neg

pytestmark = pytest.mark.slow

STATE = Path("my.state")
RESUMABLE = [*NEG_SWEEP, "--state", str(STATE), "--resume"]


def test_numpy_is_probed_and_its_errors_are_those_that_numpy_shows():
    done, report = sweep_command(
        "exp", "--dtype", "float32", "--backend", "numpy", "--from", 1, "--to", 1.01
    )
    x = np.arange(int(report["from"], 16), int(report["to"], 16) + 1, dtype="u4").view("f4")
    errors = np.abs(np.exp(x).view("i4") - np.exp(x.astype("f8")).astype("f4").view("i4"))
    assert [bar["count"] for bar in report["histogram"]] == np.bincount(errors).tolist()
    assert (done.returncode, report["strictness"], report["passed"]) == (0, "probed", True)
    assert f"worst error: {errors.max()} ULP" in done.stdout
    assert not Path(".gradlaw").exists()


@pytest.mark.parametrize("backend", ["fast", "reference"])
def test_our_own_implementations_owe_exact_words(backend):
    done, report = sweep_command("tanh", "--dtype", "float8_e5m2", "--backend", backend)
    assert (done.returncode, report["strictness"], report["counts"]) == (0, "exact", {"exact": 256})


def test_a_command_is_swept_by_the_protocol():
    part = ["--from", "-1e-40", "--to", "0", "--exact"]
    done, report = sweep_command(
        "abs", "--dtype", "f32", "--backend", python_backend(UNRULY, ""), *part
    )
    assert (done.returncode, report["counts"]) == (0, {"exact": 71364})


def test_two_jobs_count_each_input_once_and_the_replay_fails_again():
    write_neg()
    done, report = sweep_command(*NEG_SWEEP, "--jobs", 2)
    assert done.returncode == 1
    assert_all_counted_once(report)
    replay = shlex.split(done.stdout.partition("replay")[2].splitlines()[0])
    again = gradlaw(*replay[1:])
    assert again.returncode == 1
    assert "1 input: 1 violation" in again.stdout


def test_a_refusal_is_traced_to_its_input():
    write_neg("assert 1.5 not in x, 'I dislike 1.5'")
    done, report = sweep_command(*NEG_SWEEP)
    stop = report["stop"]
    assert (done.returncode, stop["verdict"], report["swept"]) == (1, "violation", 2**22)
    assert stop["first"] == stop["last"] == ["0x3fc00000"]
    assert "I dislike 1.5" in done.stdout


@pytest.mark.parametrize(
    ("mode", "verdict", "cause"),
    [
        ("exit", "error", "exit status 3"),
        ("hang", "error", "hung"),
        ("shape", "violation", "shape"),
    ],
)
def test_a_backend_that_gives_no_words_fails(mode, verdict, cause):
    options = ["--from", 1, "--to", 1.0000002, "--exact", "--timeout", 2 if mode == "hang" else 30]
    done, report = sweep_command(
        "neg", "--dtype", "f32", "--backend", python_backend(UNRULY, mode), *options
    )
    assert (done.returncode, report["verdict"], report["complete"]) == (1, verdict, False)
    assert cause in done.stdout


def test_what_is_not_offered_is_no_pass():
    write_neg("raise NotImplementedError('not yet')")
    done, report = sweep_command(*NEG_SWEEP)
    assert (done.returncode, report["passed"], report["verdict"]) == (2, False, "unsupported")
    assert "not yet" in done.stderr


# It dawdles at the end of the first piece, so that a save is due, and waits in the second.
WAITING = """if os.path.exists("wait") and 1.49 < x[-1] < 1.5 and x[0] > 1: time.sleep(1.1)
    if os.path.exists("wait") and x[0] == 1.5: open("waiting", "w").close(); time.sleep(5)"""


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_it_goes_on_after_ctrl_c_or_a_kill(ending):
    write_neg(WAITING)
    Path("wait").touch()
    with subprocess.Popen(
        [*GRADLAW, "sweep", *NEG_SWEEP, "--jobs", "1"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert eventually(Path("waiting").exists, 120)
        os.killpg(process.pid, ending)
        stdout, stderr = process.communicate(timeout=60)
    if ending is signal.SIGINT:
        assert process.returncode == 130
        assert "4,194,304 of 16,777,216 inputs" in stdout
        assert "with --resume goes on" in stderr and "Traceback" not in stderr
    Path("wait").unlink()
    done, report = sweep_command(*NEG_SWEEP, "--resume")
    assert "going on after 4,194,304 inputs" in done.stderr
    assert_all_counted_once(report)
    assert not list(Path(".gradlaw").iterdir())


HALTING = "if os.path.exists('halt') and x[0] == 1.5: raise NotImplementedError"


@pytest.fixture(scope="module")
def state_text(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("halted"))
        write_neg(HALTING)
        Path("halt").touch()
        sweep_command(*RESUMABLE)
        return STATE.read_text()


@pytest.mark.parametrize(
    ("backend", "arguments", "cause"),
    [
        ({}, [*RESUMABLE, "--from", "2"], "'0x3f800000', not '0x40000000'"),
        ({}, ["abs", *RESUMABLE[1:]], "'neg', not 'abs'"),
        ({}, [*(word for word in RESUMABLE if word != "--exact"), "--profile", "spec"], "profile"),
        ({"version": "2"}, RESUMABLE, "version is '1', not '2'"),
        ({"wrong_at": -1}, RESUMABLE, "other words"),
        ({"hook": "x = np.minimum(x, 3)"}, RESUMABLE, "other words"),
    ],
)
def test_another_sweep_is_not_resumed(state_text, backend, arguments, cause):
    write_neg(**backend)
    STATE.write_text(state_text)
    done, _ = sweep_command(*arguments)
    assert done.returncode == 2
    assert cause in done.stderr
    assert STATE.read_text() == state_text


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[:-20], "cut off"),
        (lambda text: text.replace("4194300", "4194301"), "has been changed"),
        (lambda text: text.replace('"gradlaw": 1', '"gradlaw": 2'), "upgrade gradlaw"),
        (lambda _: '{"gradlaw": 1, "steps": []}', "not the state of a sweep"),
        (lambda _: "my notes", "not JSON"),
    ],
)
def test_a_damaged_or_foreign_file_is_refused_and_kept(state_text, damage, cause):
    STATE.write_text(damage(state_text))
    done, _ = sweep_command(*RESUMABLE)
    assert done.returncode == 2
    assert cause in done.stderr
    assert STATE.read_text() == damage(state_text)


def test_a_state_that_an_editor_saved_again_is_resumed_with_other_jobs(state_text):
    write_neg()
    STATE.write_text(json.dumps(json.loads(state_text), indent=2), "utf-8-sig", newline="\r\n")
    done, report = sweep_command(*RESUMABLE, "--jobs", 2, "--html", "page.html")
    assert "going on" in done.stderr
    page = Path("page.html").read_text("utf-8")
    assert (page.count('<rect class="wrong"'), page.count('<rect class="zero"')) == (16, 112)
    assert_all_counted_once(report)
    assert not STATE.exists()


def test_without_resume_no_old_result_is_mixed_in_and_no_progress_is_lost(state_text):
    write_neg(hook="x = np.where(x == np.float32(1.3), 0, x)")  # which no spot check sees
    STATE.write_text(state_text)
    done, report = sweep_command(*RESUMABLE[:-1])
    assert "starting afresh. An earlier sweep had done 4,194,304 inputs" in done.stderr
    assert report["special"]["flushed_result"]["count"] == 0 and report["worst_ulps"] > 10**9
    write_neg()
    options = shlex.split(done.stderr.partition("unchanged, ")[2].partition(" goes on")[0])
    done, report = sweep_command(*NEG_SWEEP, *options)
    assert "going on after 4,194,304 inputs" in done.stderr
    assert_all_counted_once(report)


def test_resuming_nothing_says_so():
    done, _ = sweep_command("neg", "--dtype", "f8e5m2", "--resume")
    assert done.returncode == 0 and "nothing to resume" in done.stderr


@pytest.mark.parametrize(
    ("hook", "needs_a_sweep"),
    [
        ("x = np.where(x == 1.000001, np.float32('nan'), x)", False),
        ("x = np.where((x == 1.000001) & (x.size > 1), np.float32('nan'), x)", True),
    ],
)
def test_the_worst_violation_is_shown_and_its_snippet_fails_while_it_is_there(hook, needs_a_sweep):
    write_neg(hook)
    done, _ = sweep_command(*NEG_SWEEP, "--to", 1.00001)
    first, worst = done.stdout.split("The worst of them:")
    assert "(0x3f800005)" in first and "got       NaN" in worst
    assert done.stdout.endswith("--from 0x3f800008 --to 0x3f800008 --exact\n")
    code = worst[worst.index("\n\n") : worst.index("\ndifference ")]
    assert ("subprocess" in code) == needs_a_sweep
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 1
    write_neg()
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0
