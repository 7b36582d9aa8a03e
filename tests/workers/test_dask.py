"""`sweep` and `check` on a real Dask cluster, whose workers die or are not fit for the work."""

import json
import os
import socket
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from backends.test_failures import UNRULY, nothing_is_left
from commands import gradlaw, python_backend
from sweep.planted import NEG_SWEEP, assert_all_counted_once, sweep_command, write_neg
from workers.loopback import Loopback

pytest.importorskip("distributed")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform == "win32", reason="these use POSIX signals"),
]

SMALL = ["exp", "--dtype", "float8_e5m2"]


def killing(name):
    """A hook that kills the process of this file's id once, in the middle of the second piece."""
    return f"""open("pids", "a").write(f"{{os.getpid()}}\\n")
    if x[0] == 1.75 and os.path.exists("armed"):
        os.remove("armed")
        os.kill(int(open(f"{{{name}}}.pid").read()), 9)
        time.sleep(1)"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Loopback(tmp_path_factory.mktemp("dask")) as started:
        yield started


@pytest.fixture
def two_workers(cluster):
    workers = cluster.add_workers({"WORKER": "a"}, {"WORKER": "b"})
    for name, worker in zip("ab", workers, strict=True):
        Path(f"{name}.pid").write_text(str(worker.pid))
    yield workers
    for worker in workers:
        worker.kill()
        worker.wait()


def test_workers_must_agree_and_one_that_is_killed_loses_nothing(cluster, two_workers):
    write_neg(version='" + os.environ["WORKER"] + "')
    done, _ = sweep_command(*NEG_SWEEP, "--scheduler", cluster.address)
    assert done.returncode == 2
    assert "'mine a'" in done.stderr and "'mine b'" in done.stderr

    write_neg(killing("os.environ['WORKER']"))
    Path("armed").touch()
    done, report = sweep_command(*NEG_SWEEP, "--scheduler", cluster.address)
    assert sorted(worker.poll() or 0 for worker in two_workers) == [-9, 0]
    assert done.returncode == 1
    assert_all_counted_once(report)
    assert nothing_is_left()


# The first case of abs kills the Dask worker above it. neg errs, so later tasks are run again.
KILLER = """
import os, runpy, sys
def lines(stream):
    for line in stream:
        if '"abs"' in line and "WORKER" in os.environ and os.path.exists("armed"):
            os.remove("armed")
            os.kill(int(open(os.environ["WORKER"] + ".pid").read()), 9)
        yield line
sys.stdin = lines(sys.stdin)
runpy.run_path(sys.argv[1])["main"]("missing")
"""


def test_a_check_gives_the_report_of_one_job_though_a_worker_is_killed(cluster, two_workers):
    Path("killer.py").write_text(KILLER)
    Path("armed").touch()
    reports = []
    for where in (["--jobs", 1], ["--scheduler", cluster.address]):
        options = ["--budget", "quick", "--law", "op.value", "--op", "neg,abs", "--profile", "spec"]
        done = gradlaw(
            "check", python_backend("killer.py", UNRULY), *options, *where, "--json", "r"
        )
        assert done.returncode == 1
        reports.append(json.loads(Path("r").read_text()))
    assert sorted(worker.poll() or 0 for worker in two_workers) == [-9, 0]
    assert reports[0] == reports[1]
    assert {r["op"]: r["verdict"] for r in reports[0]["results"]} == {
        "neg": "error",
        "abs": "exact",
    }


def test_a_cluster_with_no_workers_is_an_error(cluster):
    done, _ = sweep_command(*SMALL, "--scheduler", cluster.address, "--timeout", 2)
    assert done.returncode == 2
    assert "no workers" in done.stderr


def test_a_worker_with_no_gradlaw_or_another_is_named(cluster, tmp_path, monkeypatch):
    (tmp_path / "shadow").mkdir()
    shadow = tmp_path / "shadow" / "gradlaw.py"
    shadow.write_text("import os\nos.remove(__file__)\nraise ImportError('absent')")
    path = [str(shadow.parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    (worker,) = cluster.add_workers({"PYTHONPATH": os.pathsep.join(path)})
    try:
        absent, _ = sweep_command(*SMALL, "--scheduler", cluster.address)
        unstarted, _ = sweep_command(*SMALL, "--scheduler", cluster.address, "--backend", "nump")
        monkeypatch.setattr("gradlaw.workers.cluster.release", lambda: "0.0.1")
        another, _ = sweep_command(*SMALL, "--scheduler", cluster.address)
        python_2 = SimpleNamespace(version_info=SimpleNamespace(major=2, minor=7))
        monkeypatch.setattr("gradlaw.workers.cluster.sys", python_2)
        older, _ = sweep_command(*SMALL, "--scheduler", cluster.address)
    finally:
        worker.kill()
        worker.wait()
    assert {done.returncode for done in (absent, unstarted, another, older)} == {2}
    assert "but this is 2.7" in older.stderr
    assert "worker tcp://127.0.0.1:" in absent.stderr and "has no gradlaw" in absent.stderr
    assert "did you mean 'numpy'?" in unstarted.stderr
    assert "but this is 0.0.1" in another.stderr


def test_a_scheduler_that_dies_is_an_error(tmp_path):
    write_neg(killing("'scheduler'"))
    Path("armed").touch()
    with Loopback(tmp_path) as doomed:
        Path("scheduler.pid").write_text(str(doomed.scheduler.pid))
        doomed.add_workers({})
        done, report = sweep_command(*NEG_SWEEP, "--scheduler", doomed.address, "--timeout", 5)
    assert (done.returncode, report["complete"]) == (2, False)
    assert "no longer answers" in done.stderr


@pytest.mark.parametrize("listens", [False, True])
def test_an_address_at_which_no_scheduler_answers_is_an_error(listens):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        if listens:
            ours.listen()
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        done, _ = sweep_command(*SMALL, "--scheduler", address, "--timeout", 0.5)
    assert done.returncode == 2
    assert "cannot be reached" in done.stderr


@pytest.mark.parametrize("address", ["", "tcp://127.0.0.1:port", "carrier-pigeon://127.0.0.1"])
def test_a_malformed_address_is_an_error(address):
    done, _ = sweep_command(*SMALL, "--scheduler", address, "--timeout", 0.5)
    assert done.returncode == 2
    assert "tcp://HOST:8786" in done.stderr


def test_without_dask_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    done, _ = sweep_command(*SMALL, "--scheduler", "")
    assert done.returncode == 2
    assert "pip install distributed" in done.stderr
