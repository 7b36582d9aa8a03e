"""Prints the tables of speed.md, and exits with 1 if a target is missed.

    python benchmarks/speed.py [--write] [--quick] [WORD ...]

It needs torch, numba, onnx and gmpy2, and about 4 GB of memory. POSIX only.
"""

# ruff: noqa: E402
import os

for threads in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[threads] = "1"  # before numpy and torch load

import argparse
import platform
import re
import resource
import subprocess
import sys
import time
import tracemalloc
from functools import partial
from importlib.metadata import version
from math import prod
from pathlib import Path
from timeit import Timer

import numpy as np
from speed_cases import CASES, normal
from speed_peers import peer_cases, with_mpfr, with_onnx

import gradlaw as gl
from gradlaw.files.text import write_text

PAGE = Path(__file__).with_suffix(".md")
MARKED = re.compile(r"(?<=<!-- measured -->\n).*(?=<!-- end of measured -->)", re.DOTALL)
MISSED = "**missed**"
MEMORY_TARGET = 3


def best_times(functions, seconds, clock=time.process_time):
    """Each function's least CPU time. They take turns, for three rounds or more."""
    best, rounds, stop = [float("inf")] * len(functions), 0, clock() + seconds
    while rounds < 3 or clock() < stop:
        rounds += 1
        for position, function in enumerate(functions):
            started = clock()
            function()
            best[position] = min(best[position], clock() - started)
    return best


def judged(figure, target, unit=""):
    shown = f"{figure:.{2 if figure < 2 else 1}f}{unit}"
    return f"{shown} ({target}, {'met' if figure <= target else MISSED})" if target else shown


def milliseconds(seconds):
    return f"{seconds * 1e3:,.{0 if seconds > 0.1 else 1 if seconds > 1e-3 else 3}f}"


def run_ours(sides, jit):
    os.environ["GRADLAW_JIT"] = jit
    return sides.ours(*sides.operands)


def peak_and_words(sides, jit):
    """The most memory held at once, as a multiple of the operands and results; and the words."""

    def size(tensors):
        return sum(prod(x.shape) * x.dtype.bits // 8 for x in tensors)

    tracemalloc.start()
    results = run_ours(sides, jit)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    ratio = (size(sides.operands) + peak) / size([*sides.operands, *results])
    return ratio, [y.numpy().tobytes() for y in results]


def ratio_rows(scale, wanted):
    for case in (case for case in CASES if wanted(case.name) and (case.grows or scale == 1)):
        sides, modes = case.sides(scale), ["off", "auto"]
        calls = [sides.theirs, *(partial(run_ours, sides, jit) for jit in modes)]
        theirs, plain, compiled = best_times(calls, seconds=1)
        peaks, words = zip(*(peak_and_words(sides, jit) for jit in modes), strict=True)
        if words[0] != words[-1]:
            raise SystemExit(f"{case.name}: the jit changes the words")
        yield (
            *(case.name, case.against, milliseconds(theirs), judged(plain / theirs, case.target)),
            judged(compiled / theirs, case.jit_target),
            judged(max(peaks), MEMORY_TARGET),
        )


def children_time():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def overhead_rows(wanted):
    x = gl.tensor(normal(8))
    narrow, wide = gl.cast(x, gl.bfloat16), gl.cast(x, gl.float64)
    small = {
        "x + x": lambda: x + x,
        "x * 2": lambda: x * 2,
        "maximum(x, x)": lambda: gl.maximum(x, x),
        "relu(x)": lambda: gl.relu(x),
        "exp(x)": lambda: gl.exp(x),
        "x + x in bfloat16": lambda: narrow + narrow,
        "x ** 3": lambda: x**3,
        "cast(x, dtype=float16)": lambda: gl.cast(x, dtype=gl.float16),
        "exp(x) in float64": lambda: gl.exp(wide),
    }
    a, b = (gl.tensor(normal(2048, seed=seed), on="reference") for seed in (0, 1))
    cases = {}  # by name: a function, how many ops or elements it times, and the target
    for name, call in small.items():
        target = None if "float64" in name else 10
        cases[f"{name}, 8 elements"] = partial(Timer(call).timeit, 100), 100, target
    for op in (gl.add, gl.mul):
        cases[f"`reference` {op.__name__}, for each element"] = partial(op, a, b), 2048, 2
    cases = {name: case for name, case in cases.items() if wanted(name)}
    times = best_times([call for call, _, _ in cases.values()], seconds=len(cases))
    for (name, (_, count, target)), best in zip(cases.items(), times, strict=True):
        yield name, judged(best / count * 1e6, target, " µs")
    if wanted(name := "`gradlaw --help`"):
        command = [sys.executable, "-m", "gradlaw", "--help"]
        ask = partial(subprocess.run, command, capture_output=True, check=True)
        yield name, judged(best_times([ask], 1.5, children_time)[0], 0.3, " s")


def peer_rows(wanted):
    os.environ["GRADLAW_JIT"] = "off"
    for case in (case for case in peer_cases() if wanted(case.name)):
        calls = [
            partial(case.ours, *(gl.tensor(x, on=on) for x in case.arrays))
            for on in ("fast", "reference")
        ]
        calls += [with_onnx(case), *([with_mpfr(case)] if case.on_lists else [])]
        fast, exact, *others = (np.array(call()).astype(np.float32) for call in calls)
        if fast.tobytes() != exact.tobytes():
            raise SystemExit(f"{case.name}: fast and reference differ")
        times = [milliseconds(best_times([call], 0.1)[0]) for call in calls]
        for position, other in enumerate(others, 2):
            times[position] += f" ({np.mean(other == exact):.0%})"
        yield case.name, *times, *[""] * (4 - len(times))


def table(title, heads, rows):
    for number, row in enumerate(rows):
        if not number:
            yield from (
                "",
                f"### {title}",
                "",
                f"| {' | '.join(heads)} |",
                "|---" * len(heads) + "|",
            )
        yield f"| {' | '.join(row)} |"


def machine():
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text() if info.exists() else "")
    vectors = " ".join(np.show_config("dicts")["SIMD Extensions"].get("found", []))
    libraries = (f"{name} {version(name)}" for name in ("numpy", "numba", "torch", "onnx", "gmpy2"))
    return (
        f"Measured on {model[1] if model else platform.machine()} ({vectors}),"
        f" with Python {platform.python_version()},\n{', '.join(libraries)}."
    )


def report(wanted, quick):
    heads = ["case", "against", "its time, ms", "numpy only", "with `jit`", "peak memory"]
    yield machine()
    yield from table("Time, as a multiple of an inexact library's", heads, ratio_rows(1, wanted))
    if not quick:
        yield from table("The same at ten times the size", heads, ratio_rows(10, wanted))
    yield from table("Overheads", ["case", "time"], overhead_rows(wanted))
    heads = ["case", "`fast`", "`reference`", "`onnx.reference`", "MPFR"]
    title = "Other reference implementations, in ms (and their share of the spec's values)"
    yield from table(title, heads, peer_rows(wanted))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("words", nargs="*", help="measure only the cases whose names hold one")
    parser.add_argument("--quick", action="store_true", help="leave out ten times the size")
    parser.add_argument("--write", action="store_true", help="put the tables in speed.md")
    options = parser.parse_args()
    if options.write and (options.words or options.quick):
        parser.error("--write needs every case")
    np.seterr(divide="ignore")  # the largest `log` meets a zero
    lines = []
    for line in report(lambda name: any(w in name for w in options.words or [""]), options.quick):
        print(line, flush=True)
        lines.append(line)
    if len(lines) == 1:
        parser.error(f"no case's name holds {' or '.join(options.words)}")
    text = "\n".join(lines) + "\n"
    if options.write:
        write_text(PAGE, MARKED.sub(lambda _: text, PAGE.read_text(encoding="utf-8")))
    return MISSED in text


if __name__ == "__main__":
    sys.exit(main())
