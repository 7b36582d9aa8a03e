"""What a Dask worker does for gradlaw: each of its threads hands tasks to a process of its own.

Those are the processes that --jobs starts. So no task shares an interpreter with another, and a
task can be ended. Tasks and their results pass through as bytes.
"""

import hashlib
import multiprocessing
import os
import pickle
import subprocess
import sys
import threading
from collections import deque
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from gradlaw.version import __version__

# A client that is killed cannot ask for its processes to be ended.
_IDLE_SECONDS = 60.0
_PARTING_SECONDS = 5.0

_lock = threading.Lock()
_processes: dict[str, list["_Process"]] = {}
_ended: deque[str] = deque(maxlen=64)
"""Dask may still start a queued task after its session has ended."""

_TOP_LEVEL = ("spec", "reference", "fast", "laws")


def release() -> str:
    """The version, and a digest of the source: two clones of one version may differ."""
    digest = hashlib.sha256()
    # In a clone with no symbolic links, four of the packages lie outside this one.
    folders = {"": Path(__file__).parents[1]}
    folders |= {x: Path(import_module(f"gradlaw.{x}").__path__[0]) for x in _TOP_LEVEL}
    files = {
        Path(package, path.relative_to(folder)).as_posix(): path
        for package, folder in folders.items()
        for path in folder.rglob("*.py")
    }
    for name in sorted(files):
        digest.update(name.encode() + files[name].read_bytes().replace(b"\r\n", b"\n"))
    return f"{__version__} (source {digest.hexdigest()[:8]})"


class _Process:
    def __init__(self, folder: str, environment: dict[str, str]) -> None:
        self.pipe, theirs = multiprocessing.Pipe()
        self.idle: threading.Timer | None = None
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                cwd=folder if os.path.isdir(folder) else None,
                env=os.environ | environment,
                start_new_session=True,
            )

    def end(self) -> None:
        self._process.terminate()
        try:
            self._process.wait(_PARTING_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()


def perform(session: dict[str, Any], task: bytes) -> bytes | str:
    """The task's one result, or its error, pickled. A string says why this worker will not do."""
    if (name := session["name"]) in _ended:
        return "has ended this run"
    process = _claimed(name)
    if is_new := process is None:
        if (installed := release()) != session["release"]:
            return f"has gradlaw {installed}, but this is {session['release']}"
        process = _Process(session["folder"], session["environment"])
        with _lock:
            _processes.setdefault(name, []).append(process)
    assert process is not None
    try:
        if is_new:
            process.pipe.send_bytes(session["settings"])
            if isinstance(pickle.loads(greeting := process.pipe.recv_bytes()), BaseException):
                return greeting
        process.pipe.send_bytes(task)
        result = process.pipe.recv_bytes()
        if _is_ready_again(process):
            _rest(name, process)
            process = None
        return result
    except (EOFError, OSError):
        raise ChildProcessError("a process of gradlaw died") from None
    finally:
        if process:
            _retire(name, process)


def _is_ready_again(process: _Process) -> bool:
    """After an error it ends, and does not mark the end of the task."""
    try:
        return process.pipe.recv() is None
    except (EOFError, OSError):
        return False


def _claimed(name: str) -> _Process | None:
    with _lock:
        for process in _processes.get(name, ()):
            if process.idle:
                process.idle.cancel()
                process.idle = None
                return process
    return None


def _rest(name: str, process: _Process) -> None:
    with _lock:
        process.idle = threading.Timer(_IDLE_SECONDS, _retire, (name, process, True))
        process.idle.daemon = True
        process.idle.start()


def _retire(name: str, process: _Process, only_if_idle: bool = False) -> None:
    with _lock:
        if only_if_idle and not process.idle:
            return
        if others := [other for other in _processes.pop(name, ()) if other is not process]:
            _processes[name] = others
    process.end()


def end_session(session: dict[str, Any]) -> None:
    with _lock:
        _ended.append(session["name"])
        processes = _processes.pop(session["name"], [])
    for process in processes:
        if process.idle:
            process.idle.cancel()
        process.end()


if __name__ == "__main__":
    from gradlaw.workers.processes import work

    _pipe = Connection(int(sys.argv[1]))
    work(_pipe, *_pipe.recv())
