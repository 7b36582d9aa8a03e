"""Backends with known wrong words, and ways to sweep them."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np

from commands import gradlaw
from gradlaw.backends.builtin import Implementation
from gradlaw.fast.kernels import FAST
from gradlaw.laws.judge.distances import flat_words
from gradlaw.spec.cases import Outputs
from gradlaw.sweep.job import prepare, run_sweep
from gradlaw.sweep.methods import method_for
from gradlaw.sweep.report import report_of
from gradlaw.workers.tasks import Workers


class Planted(Implementation):
    """`fast`, but for some inputs, which `words` maps to the results that they get."""

    def __init__(self, words):
        super().__init__(FAST)
        self.words = words

    def answer(self, program):
        y = super().answer(program).values["y"]
        result, operands = flat_words(y).copy(), list(map(flat_words, program.inputs.values()))
        for given, word in self.words.items():
            pairs = zip(operands, np.atleast_1d(given), strict=True)
            result[np.all([x == wanted for x, wanted in pairs], 0)] = word
        return Outputs({"y": replace(y, buffer=result.tobytes())})


def swept(backend, inputs, profile=None, name="numpy", **method):
    """The JSON report of a sweep in this process, as if the backend had this name."""
    workers, method = Workers(backend), replace(method_for(inputs, name), **method)
    sweep = prepare(workers, inputs, method, profile, lambda *_: None)
    for _ in run_sweep(workers, sweep):
        pass
    return report_of(sweep, name).to_json()


def sweep_command(*arguments):
    """How the command ended, and its JSON report if it wrote one."""
    (report := Path("report.json")).unlink(missing_ok=True)
    jobs = [] if "--jobs" in arguments else ["--jobs", 1]
    done = gradlaw("sweep", *arguments, *jobs, "--json", report)
    return done, json.loads(report.read_text()) if report.exists() else None


# Its neg is one word off wherever the low 20 bits are 5. `hook` sees each tensor first.
_NEG = """
import os, time
import numpy as np
import gradlaw

def neg(x):
    {hook}
    words = x.view("u4")
    return (words ^ 2**31 ^ (words % 2**20 == {wrong_at})).view("f4")

backend = gradlaw.Adapter("mine", dtypes=["float32"], ops={{"neg": neg}}, version="{version}")
"""
# Four pieces, of 2^22 inputs each.
NEG_SWEEP = ["neg", "--dtype", "float32", "--backend", "py:mine:backend", "--exact"]
NEG_SWEEP += ["--from", "1", "--to", "0x407fffff"]


def write_neg(hook="pass", wrong_at=5, version="1"):
    # No cached bytecode may stand in for a file that is rewritten within the second.
    for cached in Path().glob("__pycache__/mine.*"):
        cached.unlink()
    Path("mine.py").write_text(_NEG.format(hook=hook, wrong_at=wrong_at, version=version))


def assert_all_counted_once(report):
    assert report["counts"] == {"exact": 2**24 - 16, "violation": 16}
    assert report["worst"]["input"] == report["violation"]["input"] == ["0x3f800005"]
    assert report["complete"]
