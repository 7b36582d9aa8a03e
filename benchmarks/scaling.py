"""Measures how `gradlaw run` scales below the limits, and what a refusal past one costs.

    python benchmarks/scaling.py [scaling|refusals]

Every figure comes from a process of its own: its CPU time and its peak resident memory. POSIX only.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple


class Cost(NamedTuple):
    cpu: float
    wall: float
    megabytes: float
    output: str


def cost(pieces, *options):
    """The text comes in pieces, since a child's peak memory starts from its parent's."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as output:
        path = Path(folder) / "case.json"
        with path.open("w") as file:
            file.writelines(pieces)
        command = [sys.executable, "-m", "gradlaw", "run", path, *options]
        started = time.monotonic()
        process = subprocess.Popen(command, stdout=output, stderr=output)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        wall = time.monotonic() - started
        output.seek(0)
        megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
        return Cost(usage.ru_utime + usage.ru_stime, wall, megabytes, output.read(1000))


def repeated(item, count):
    for done in range(0, count, 10_000):
        yield ("," if done else "") + ",".join([item] * min(10_000, count - done))


def case(steps, shape=("1",), data=("1",), output="y"):
    yield '{"gradlaw":1,"inputs":{"x":{"dtype":"float32","shape":['
    yield from shape
    yield '],"data":['
    yield from data
    yield ']}},"steps":['
    yield from steps
    yield f'],"outputs":["{output}"]}}\n'


def step(out, op, *args, **params):
    fields = {"out": out, "op": op, "args": args} | ({"params": params} if params else {})
    return json.dumps(fields, separators=(",", ":"))


def elements(count):
    steps = [step("p", "mul", "x", "x"), ",", step("y", "grad", "p", "x", "x")]
    return case(steps, [str(count)], repeated('"0x3f800000"', count))


def steps(count):
    def chain():
        for index in range(count - 1):
            yield step(f"{index + 1}", "neg", f"{index}" if index else "x") + ","
        yield step("y", "grad", f"{count - 1}", "x", "x")

    return case(chain())


def cases(count):
    return (piece for _ in range(count) for piece in elements(1))


def scaling():
    """The cost of starting, which one tiny case shows, is taken off."""
    print("| input | backend | size | CPU s | MB | size | CPU s | MB | time ratio | memory ratio |")
    print("|---" * 10 + "|")
    start = min(cost(elements(1)) for _ in range(3))
    for make, size, backend in [
        (elements, 400_000, "fast"),
        (elements, 50_000, "reference"),
        (steps, 5_000, "fast"),
        (cases, 2_000, "fast"),
    ]:
        row, figures = [make.__name__, backend], []
        for count in (size, 10 * size):
            spent = cost(make(count), "--backend", backend)
            assert spent.output.startswith('{"outputs"'), spent.output
            figures.append((spent.cpu - start.cpu, spent.megabytes - start.megabytes))
            row += [f"{count:,}", f"{figures[-1][0]:.2f}", f"{figures[-1][1]:.0f}"]
        row += [f"{large / small:.1f}" for small, large in zip(*figures, strict=True)]
        print(f"| {' | '.join(row)} |", flush=True)
    print(f"\nStarting: {start.cpu:.2f} s, {start.megabytes:.0f} MB\n")


def refusals():
    print("| past the limit | CPU s | wall s | peak MB |\n" + "|---" * 4 + "|")
    huge = [step("y", "broadcast_to", "x", shape=[2**40])]
    padded = [step("y", "conv2d", "x", "x", padding=2**20, stride=2**22)]
    square = [step("m", "broadcast_to", "x", shape=[2000, 2000]), ",", step("y", "matmul", *"mm")]
    for label, flag, pieces in [
        ("nothing: one tiny valid case", None, elements(1)),
        ("rank 20,000,000", "rank", case([], repeated("1", 20_000_000))),
        ("a result of 2^40 elements", "elements", case(huge)),
        ("an intermediate of 2^42 elements", "elements", case(padded, ["1,1,1,1"])),
        ("1,000,001 steps", "steps", steps(1_000_001)),
        ("a line of 130 MB", "line-bytes", elements(10_000_000)),
        ("nesting 30,000,000 deep", "nesting", repeated("[", 30_000_000)),
        ("a 2000 x 2000 matmul on `reference`", "reference-work", case(square)),
    ]:
        spent = cost(pieces, "--backend", "reference")
        assert (f"--max-{flag}" if flag else "outputs") in spent.output, spent.output
        print(
            f"| {label} | {spent.cpu:.2f} | {spent.wall:.2f} | {spent.megabytes:.0f} |", flush=True
        )


if __name__ == "__main__":
    for name in sys.argv[1:] or ["scaling", "refusals"]:
        {"scaling": scaling, "refusals": refusals}[name]()
