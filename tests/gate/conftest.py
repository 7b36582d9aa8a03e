import textwrap

import pytest

from commands import gradlaw
from gradlaw.backends import loader
from gradlaw.workers import choice

_BACKEND = """
import numpy as np
import gradlaw as gl

def ordered(x, axis):
    return np.cumsum(np.insert(np.moveaxis(x, axis, -1), 0, 0, axis=-1), axis=-1)[..., -1]

def exp(x):
    return np.exp(x.astype(np.float64)).astype(x.dtype)

name, dtypes = "ours", ["float32"]
ops = dict(neg=np.negative, exp=exp, sum_along=ordered)
{edit}
backend = gl.Adapter(name, dtypes=dtypes, ops=ops)
"""


class Project:
    """A backend that a test edits between commands. It runs in this process, to save time."""

    def __init__(self, folder):
        self.lock = folder / "numerics.lock"
        self.edit("")

    def edit(self, code):
        self.source = _BACKEND.format(edit=textwrap.dedent(code))

    def load(self, name, timeout=None):
        names = {}
        exec(self.source, names)
        return names["backend"] if name == "ours" else loader.load(name)

    def locks(self, *options, backend="ours"):
        return gradlaw("lock", backend, "-o", self.lock, "--jobs", 1, *options)

    def gates(self, *options, backend="ours"):
        return gradlaw("gate", backend, "--lock", self.lock, "--jobs", 1, *options)


@pytest.fixture
def project(tmp_path, monkeypatch):
    project = Project(tmp_path)
    monkeypatch.setattr(choice, "load", project.load)
    monkeypatch.chdir(tmp_path)
    return project
