"""Measures the gate, `diff` and the pytest plugin: `python benchmarks/gate.py [PART ...]`.

The parts are torch, zoo, example, diff and plugin. `diff` needs 6 GB of temporary disk.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from gradlaw.gate.job import Level
from zoo.checks import passes_gate, twin_of
from zoo.correct import CORRECT
from zoo.faults import FAULTS, SLIGHT

GRADLAW = [sys.executable, "-m", "gradlaw"]
EXAMPLE = Path(__file__).parents[1] / "examples" / "gate"


def measured(command, folder, **variables):
    """Its exit status, wall seconds, use of resources and last lines."""
    started = time.monotonic()
    environment = os.environ | variables
    child = subprocess.Popen(
        command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True
    )
    printed = child.stdout.read()
    _, status, usage = os.wait4(child.pid, 0)
    seconds = time.monotonic() - started
    return os.waitstatus_to_exitcode(status), seconds, usage, printed


def peak(used):
    return used.ru_maxrss // 1024


def torch(folder):
    gate, plain = "gate torch --lock torch.lock", {"ATEN_CPU_CAPABILITY": "default"}
    runs = [("lock torch -o torch.lock", {}), *[(gate, {})] * 3, (gate, plain)]
    for command, variables in [*runs, (f"{gate} --level verdicts", plain)]:
        status, seconds, used, printed = measured([*GRADLAW, *command.split()], folder, **variables)
        counts = next(line for line in printed.splitlines() if " results: " in line)
        cost = f"{seconds:.0f} s, {used.ru_utime + used.ru_stime:.0f} s of CPU, {peak(used)} MB"
        print(f"{command} {variables or ''}: exit {status}, {cost}; {counts}", flush=True)
    print(f"the lock has {(folder / 'torch.lock').stat().st_size:,} bytes")


def _levels_failed(engine, op, dtype):
    """What fails by verdicts has other words, and so fails by both."""
    for level in (Level.VERDICTS, Level.WORDS):
        if not passes_gate(engine, op, dtype, level):
            return {level, Level.WORDS}
    return set()


def zoo(folder):
    """Gates each fault in its op and format, and each correct variant in its first op."""
    faults = {name: (x.engine, x.op, x.dtype) for name, x in (FAULTS | SLIGHT).items()}
    variants = {
        name: (engine, ops[0], "float32")
        for name, (engine, ops) in CORRECT.items()
        if engine is not twin_of(engine)
    }
    failed = {name: _levels_failed(*each) for name, each in (faults | variants).items()}
    for level in Level:
        missed = [name for name in faults if level not in failed[name]]
        flagged = [name for name in variants if level in failed[name]]
        print(f"by {level}: {len(faults) - len(missed)} of {len(faults)} faults; missed: {missed}")
        print(f"by {level}: {len(flagged)} of {len(variants)} variants fail: {flagged}", flush=True)


def example(folder):
    command = [*GRADLAW, "gate", "py:backend:backend", "--lock", "numerics.lock"]
    statuses = [measured([*command, f"--jobs={1 + n % 2}"], EXAMPLE)[0] for n in range(20)]
    print(f"the example passed its gate {statuses.count(0)} times of {len(statuses)}")


def _save(path, side, step, *, fortran):
    """Every word is `step` ULPs above 1.0. Written in rows, so that this process stays small."""
    with path.open("wb") as file:
        header = {"descr": "<f4", "fortran_order": fortran, "shape": (side, side)}
        np.lib.format.write_array_header_1_0(file, header)
        for _ in range(side):
            file.write(np.full(side, 0x3F800000 + step, "<u4").tobytes())


def diff(folder):
    side = 23_171
    _save(folder / "a.npy", side, 0, fortran=False)
    for name, step, fortran in (
        ("the same", 0, False),
        ("all differ", 1, False),
        ("and by columns", 1, True),
    ):
        _save(folder / "b.npy", side, step, fortran=fortran)
        status, seconds, used, _ = measured([*GRADLAW, "diff", "a.npy", "b.npy"], folder)
        print(
            f"diff of 2 GiB files, {name}: exit {status}, {seconds:.0f} s, {peak(used)} MB",
            flush=True,
        )


def plugin(folder):
    (folder / "test_nothing.py").write_text("def test_nothing():\n    assert 1 + 1 == 2\n")
    command, added = [sys.executable, "-m", "pytest", "-q"], []
    for _ in range(21):
        loaded, left_out = (measured([*command, *x], folder)[1] for x in ([], ["-p", "no:gradlaw"]))
        added.append(1000 * (loaded - left_out))
    print(f"the plugin adds {statistics.median(added):.0f} ms: the median of {len(added)} pairs")


if __name__ == "__main__":
    for part in (torch, zoo, example, diff, plugin):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as scratch:
                part(Path(scratch))
