"""Runs `check_function` on seven fused kernels at real sizes, and on their planted bugs.

    python benchmarks/own_kernels.py [correct] [compiled] [bugs] [small] [SEEDS] [FORMAT ...]

`correct` gives a kernel of ours and torch's own SEEDS seeds, 20 by default. `small` takes small
examples. It exits with 1 if an alarm is false or a bug is missed.
"""

import sys
import time
import warnings
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import torch

from gradlaw.testing import check_function
from zoo.fused import BUGS, SUBJECTS

PARTS, FORMATS = {"correct", "compiled", "bugs"}, ("float32", "float16", "bfloat16")


def failure(kernel, subject, args, seed=0):
    try:
        check_function(kernel, reference=subject.reference, args=args, seed=seed)
    except AssertionError as error:
        return str(error)
    return ""


def values_and_gradients(function, args):
    y, leaves = function(*args), [x for x in args if x.requires_grad]
    if not leaves:
        return y
    g = torch.randn(y.shape, generator=torch.Generator().manual_seed(0)).to(y.dtype)
    return y, torch.autograd.grad(y, leaves, g)


def is_close(kernel, subject, args):
    """As people compare them: at 1e-2 in 16 bits, and at 1e-4 in float32."""
    tolerance = 1e-4 if args[0].dtype is torch.float32 else 1e-2
    both = (values_and_gradients(each, args) for each in (kernel, subject.reference))
    try:
        torch.testing.assert_close(*both, rtol=tolerance, atol=tolerance)
    except AssertionError:
        return False
    return True


def false_alarms(title, kernel, subject, examples, seeds):
    started = time.process_time()
    alarms = [x for seed in range(seeds) if (x := failure(kernel, subject, examples(seed), seed))]
    seconds = (time.process_time() - started) / seeds
    print(
        f"{title}: {len(alarms)} alarms on {seeds} seeds, {seconds:.1f} s each",
        *alarms[:1],
        flush=True,
    )
    return len(alarms)


def misses(name, dtype, is_real):
    missed = close = 0
    for (kind, bug), options in BUGS.items():
        subject = SUBJECTS[kind]
        kernel, args = subject.kernel(**options), subject.args(dtype, is_real=is_real)
        close += is_close(kernel, subject, args)
        if not failure(kernel, subject, args).startswith("violation"):
            missed += 1
            print(f"MISSED in {name}: {kind}, {bug}", flush=True)
    print(f"{name}: of {len(BUGS)} bugs, {missed} missed, and {close} by assert_close")
    rejected = [
        x
        for x, s in SUBJECTS.items()
        if not is_close(s.kernel(), s, s.args(dtype, is_real=is_real))
    ]
    print(f"{name}: assert_close also rejects the correct {', '.join(rejected) or 'none'}")
    return missed


def main(asked):
    warnings.simplefilter("ignore")
    parts, is_real, wrong = PARTS & asked or PARTS, "small" not in asked, 0
    seeds = next((int(x) for x in asked if x.isdecimal()), 20)
    for name in [x for x in FORMATS if x in asked] or FORMATS:
        dtype = getattr(torch, name)
        for kind, subject in SUBJECTS.items():

            def examples(seed, subject=subject, dtype=dtype):
                return subject.args(dtype, is_real=is_real, seed=seed)

            kernels = (
                {"ours": subject.kernel(), "torch's": subject.torchs} if "correct" in parts else {}
            )
            kernels |= {"compiled": torch.compile(subject.reference)} if "compiled" in parts else {}
            for whose in filter(kernels.get, kernels):
                wrong += false_alarms(
                    f"{kind}, {whose}, {name}", kernels[whose], subject, examples, seeds
                )
        wrong += misses(name, dtype, is_real) if "bugs" in parts else 0
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main(set(sys.argv[1:])))
