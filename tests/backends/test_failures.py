"""Backends that misbehave, each a real process."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from commands import GRADLAW, QUICK, case, gradlaw, python_backend, tensor

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform == "win32", reason="these use POSIX signals"),
]

UNRULY = Path(__file__).with_name("unruly.py")
BOTH_OPS = ["--law", "op.value", "--op", "neg,abs", "--profile", "spec", "--json", "report.json"]


def eventually(condition, seconds):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


def is_running(pid):
    try:
        os.kill(pid, 0)
        stat = Path(f"/proc/{pid}/stat")  # in a container, nobody may be there to reap an orphan
        return not (stat.exists() and stat.read_text().rpartition(")")[2].split()[0] == "Z")
    except OSError:
        return False


def nothing_is_left():
    pids = [int(pid) for pid in Path("pids").read_text().split()]
    return eventually(lambda: not any(map(is_running, pids)), 10)


def results():
    return {
        result["op"]: result for result in json.loads(Path("report.json").read_text())["results"]
    }


@pytest.mark.parametrize(
    ("mode", "verdict", "cause", "shows_stderr"),
    [
        ("exit", "error", "exit status 3", True),
        ("signal", "error", "signal SIGKILL", True),
        ("hang", "error", "hung: no line within 1 s", True),
        ("noise", "error", "loading kernels...", True),
        ("binary", "error", "not UTF-8", True),
        ("cut", "error", "cut off", True),
        ("close_stdout", "error", "closed its standard output", True),
        ("endless_line", "error", "no end of line", True),
        ("flood_and_exit", "error", "exit status 3", True),
        ("count", "error", "elements, not", True),
        ("missing", "error", "leaves out the output 'y'", False),
        ("shape", "violation", "shape of y is wrong", False),
    ],
)
def test_a_failure_is_named_and_shrunk_and_the_run_goes_on(mode, verdict, cause, shows_stderr):
    timeout = ["--timeout", 1 if mode == "hang" else 30, "--max-line-bytes", 2**20]
    done = gradlaw("check", python_backend(UNRULY, mode), *QUICK, *BOTH_OPS, *timeout)
    failed = results()["neg"]
    assert (done.returncode, failed["verdict"]) == (1, verdict)
    assert cause in failed["failure"]["message"]
    assert cause in " ".join(done.stdout.split())
    assert "\x1b" not in done.stdout
    if shows_stderr:
        assert failed["failure"]["stderr"].endswith("last words")
        assert "last words" in done.stdout
        assert len(done.stdout) < 5000
    assert 3 <= len(failed["counterexample"]["inputs"]["x"]["data"]) <= 6
    assert results()["abs"]["verdict"] == "exact"
    assert nothing_is_left()


def test_a_flood_of_standard_error_alone_is_no_failure():
    done = gradlaw("check", python_backend(UNRULY, "flood_stderr"), *QUICK, *BOTH_OPS)
    assert done.returncode == 0
    assert "chatter" not in done.stdout + done.stderr


def test_a_crash_during_the_probe_is_still_reported():
    done = gradlaw("check", python_backend(UNRULY, "exit"), *QUICK, "--op", "neg", "--law", "op")
    assert done.returncode == 1
    assert "exit status 3" in done.stdout


def test_a_closed_standard_input_is_named():
    Path("case.json").write_text(json.dumps(case()))
    done = gradlaw("run", "case.json", "--backend", python_backend(UNRULY, "close_stdin"))
    assert done.returncode == 1
    assert "closed its standard input" in done.stdout
    assert nothing_is_left()


def test_run_starts_the_backend_again_for_the_next_case():
    Path("cases.json").write_text(json.dumps([case(x=tensor([1, 2, 3])), case()]))
    done = gradlaw("run", "cases.json", "--backend", python_backend(UNRULY, "exit"))
    assert done.returncode == 1
    assert "exit status 3" in done.stdout
    assert '["0xbf800000", "0xc0000000"]' in done.stdout


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("raise SystemExit('no device')", "no device"),
        ("import time; time.sleep(60)", "does it flush its output?"),
        ("print('Welcome!')", "'Welcome!', is not a greeting"),
        ("""print('{"gradlaw": 2}')""", "upgrade gradlaw"),
        ("""print('{"gradlaw": 1, "name": "b", "dtypes": [], "ops": ["addd"]}')""", "mean 'add'"),
    ],
)
def test_a_backend_that_never_starts_is_status_2(script, cause):
    Path("backend.py").write_text(script)
    timeout = 0.5 if "sleep" in script else 30
    done = gradlaw("check", python_backend("backend.py"), *QUICK, "--timeout", timeout)
    assert done.returncode == 2
    assert "did not start" in done.stderr
    assert cause in done.stderr


@pytest.mark.parametrize(
    ("backend", "jobs", "cause"),
    [
        ("cmd:./absent", 1, "cannot be run"),
        ("cmd:./absent", 2, "cannot be run"),
        ("cmd:'unclosed", 1, "cannot be split"),
        ("refrence", 1, "did you mean 'reference'?"),
        ("py:absent:backend", 1, "No module named 'absent'"),
    ],
)
def test_a_backend_that_cannot_be_found_is_status_2(backend, jobs, cause):
    done = gradlaw("check", backend, "--jobs", jobs)
    assert done.returncode == 2
    assert cause in done.stderr


@pytest.mark.parametrize(("jobs", "ending"), [(1, "SIGINT"), (2, "SIGINT"), (2, "SIGTERM")])
def test_ctrl_c_gives_the_results_so_far_and_leaves_no_process(jobs, ending):
    options = ["--law", "op.value", "--op", "neg,exp", "--profile", "spec", "--json", "report.json"]
    with subprocess.Popen(
        [*GRADLAW, "check", python_backend(UNRULY, "hang"), "--jobs", str(jobs), *options],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        # A shell leaves SIGINT ignored in a job that it runs in the background.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert eventually(Path("hanging").exists, 120)
        os.killpg(process.pid, getattr(signal, ending))  # a terminal signals the whole group
        stdout, stderr = process.communicate(timeout=60)
    assert (process.returncode, stderr) == (130, "")
    assert "Interrupted" in stdout
    report = json.loads(Path("report.json").read_text())
    assert (report["complete"], report["passed"], list(results())) == (False, False, ["exp"])
    assert nothing_is_left()


PYTHON_BACKEND = """
import os, time
import gradlaw

def neg(x):
    with open("pids", "a") as file:
        print(os.getpid(), file=file)
    print("last words")
    if x.size >= 3:
        {misbehaviour}
    return -x

backend = gradlaw.Adapter("mine", dtypes=["float32"], ops={{"neg": neg}})
"""


@pytest.mark.parametrize(
    ("misbehaviour", "cause"), [("os._exit(7)", "exit status 7"), ("time.sleep(60)", "hung")]
)
def test_a_python_backend_that_dies_or_hangs_costs_one_case(misbehaviour, cause):
    Path("mine.py").write_text(PYTHON_BACKEND.format(misbehaviour=misbehaviour))
    Path("cases.json").write_text(json.dumps([case(x=tensor([1, 2, 3])), case()]))
    done = gradlaw("run", "cases.json", "--backend", "py:mine:backend", "--timeout", 2)
    assert done.returncode == 1
    assert cause in done.stdout
    assert "last words" in done.stdout
    assert '["0xbf800000", "0xc0000000"]' in done.stdout
    assert nothing_is_left()
