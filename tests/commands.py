"""Ways for a test to run gradlaw, and the small cases that it runs."""

import contextlib
import io
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from gradlaw.cli.main import main

CASE_FILES = sorted((Path(__file__).parent / "cases").glob("*.jsonl"))
GRADLAW = [sys.executable, "-m", "gradlaw"]
QUICK = ["--jobs", "1", "--budget", "quick"]


class Finished(NamedTuple):
    returncode: int
    stdout: str
    stderr: str


def gradlaw(*arguments):
    """The command line, in this process. What would be a traceback fails the test."""
    stdout, stderr = io.StringIO(), io.StringIO()
    with (
        mock.patch.object(sys, "argv", ["gradlaw", *map(str, arguments)]),
        mock.patch.object(signal, "signal"),
        mock.patch.dict(os.environ),
        contextlib.redirect_stdout(stdout),
        contextlib.redirect_stderr(stderr),
    ):
        try:
            main()
        except SystemExit as leaving:
            return Finished(leaving.code or 0, stdout.getvalue(), stderr.getvalue())
    raise AssertionError("the command line always ends by SystemExit")


def gradlaw_process(*arguments, stdin=b""):
    done = subprocess.run([*GRADLAW, *arguments], input=stdin, capture_output=True, timeout=120)
    assert b"Traceback" not in done.stderr
    return Finished(done.returncode, done.stdout.decode(), done.stderr.decode())


def python_backend(script, *arguments):
    """The BACKEND argument for a script that needs only the standard library."""
    return "cmd:" + shlex.join([sys.executable, "-S", str(script), *map(str, arguments)])


def tensor(data, shape=None, dtype="float32"):
    return {"dtype": dtype, "shape": [len(data)] if shape is None else shape, "data": data}


def case(op="neg", x=None, args=("x",), expect=None, **params):
    step = {"out": "y", "op": op, "args": list(args)} | ({"params": params} if params else {})
    document = {"gradlaw": 1, "inputs": {"x": x or tensor([1, 2])}, "steps": [step]}
    return document | {"outputs": ["y"]} | ({"expect": expect} if expect else {})
