"""All 2^32 inputs of `fast`'s float32 functions, against series of their own and MPFR.

    python benchmarks/sweep_fast.py [--jobs N] [--from X] [--to X] [OP ...]

Before each sweep it plants wrong words, one at a time, and requires the sweep to find just those.
With GRADLAW_JIT=always it sweeps the compiled functions.
It exits with 1 if a word of `fast` is wrong, or a planted one is missed.
"""

import argparse
import os
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from cross_checks import mpfr
from gradlaw.backends.builtin import Implementation
from gradlaw.cli.options import job_count
from gradlaw.fast.kernels import FAST
from gradlaw.laws.judge.distances import flat_words
from gradlaw.spec.cases import Outputs
from gradlaw.spec.verdicts import Verdict
from gradlaw.sweep.inputs import chosen_inputs
from gradlaw.sweep.job import Sweep, run_sweep
from gradlaw.sweep.methods import method_for
from gradlaw.sweep.report import report_of
from gradlaw.sweep.screen import ESTIMATES, screened
from gradlaw.workers.choice import start_workers


def by_mpfr(inputs, operands):
    x = operands[0].view(np.float32)
    return mpfr.expected(inputs.op, x.dtype, x).astype(np.float32).view(np.uint32)


def swept(backend, inputs, jobs):
    method = replace(method_for(inputs, "fast"), oracle=by_mpfr)
    with start_workers(backend, 30, jobs) as workers:
        sweep = Sweep(inputs, method, workers.greeting, "exact")
        for _ in run_sweep(workers, sweep):
            pass
    return sweep


class OneWordOff(Implementation):
    """`fast`, with the last bit of one input's result flipped."""

    def __init__(self, word):
        super().__init__(FAST)
        self.word = word

    def answer(self, program):
        y = super().answer(program).values["y"]
        words = flat_words(y) ^ (flat_words(program.inputs["x"]) == self.word)
        return Outputs({"y": replace(y, buffer=words.tobytes())})


def plants_found(op):
    """One wrong word where the series decides, and one at a close call if there is any."""
    inputs = chosen_inputs(op, "float32", low="0.5", high="2")
    (words,) = inputs.operands(np.arange(inputs.start, inputs.stop, dtype=np.uint32))
    close_calls = screened(op, words)[1]
    found = []
    for position in [words.size // 3, *close_calls[:1].tolist()]:
        tally = swept(OneWordOff(words[position]), inputs, 1).tally
        wrong = tally.first(verdict=Verdict.VIOLATION)
        alone = tally.count(verdict=Verdict.VIOLATION) == 1
        found.append(alone and wrong.number == inputs.start + position)
    return found


def cpu_seconds():
    return sum(os.times()[:4])


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("ops", nargs="*", metavar="OP", help=f"any of {', '.join(ESTIMATES)}")
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--from", dest="low", metavar="X")
    parser.add_argument("--to", dest="high", metavar="X")
    arguments = parser.parse_args()
    if strays := set(arguments.ops) - set(ESTIMATES):
        parser.error(f"there is no series for {', '.join(sorted(strays))}")
    print("| op | inputs | wrong words | settled by MPFR | planted words found | CPU s | wall s |")
    print("|---|---|---|---|---|---|---|")
    all_well = True
    for op in arguments.ops or ESTIMATES:
        found = plants_found(op)
        cpu, wall = cpu_seconds(), time.monotonic()
        inputs = chosen_inputs(op, "float32", low=arguments.low, high=arguments.high)
        sweep = swept("fast", inputs, job_count(arguments.jobs))
        tally = sweep.tally
        print(
            f"| {op} | {tally.swept:,} | {tally.count(verdict=Verdict.VIOLATION):,}"
            f" | {tally.close_calls:,} | {sum(found)} of {len(found)}"
            f" | {cpu_seconds() - cpu:.0f} | {time.monotonic() - wall:.0f} |",
            flush=True,
        )
        if not sweep.passed:
            print(report_of(sweep, "fast"), file=sys.stderr)
        all_well &= sweep.passed and all(found)
    return 0 if all_well else 1


if __name__ == "__main__":
    sys.exit(main())
