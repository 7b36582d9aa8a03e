"""Runs `check_function` on correct kernels and on planted faults, on many seeds.

python benchmarks/own_kernels.py [SEEDS] [FORMAT ...]

torch's own kernels get SEEDS seeds, 20 by default, and the others get three.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from gradlaw.spec.formats import format_named
from gradlaw.testing import check_function
from zoo.kernels import BY_HAND, SUBJECTS, custom, faulty


def outcome(kernel, subject, dtype, seed):
    formula, shapes, _ = SUBJECTS[subject]
    try:
        return str(check_function(kernel, like=formula, shapes=shapes, dtypes=dtype, seed=seed))
    except AssertionError as failure:
        return str(failure)


def least_caught(subject, dtype, direction):
    """The first of a ladder of relative errors that is caught, when it scales every result."""
    own = SUBJECTS[subject].own

    def scaled(x, error):
        return (x.double() * (1 + error)).to(x.dtype)

    for error in (digit * 10.0**power for power in range(-6, 0) for digit in (1, 2, 5)):

        def kernel(x, *others, error=error):
            if direction == "forward":
                return scaled(own(x, *others), error)
            x = x.view_as(x)
            if x.requires_grad:
                x.register_hook(lambda gradient: scaled(gradient, error))
            return own(x, *others)

        can_show = error > 2.0 ** (2 - format_named(dtype).precision)
        if can_show and outcome(kernel, subject, dtype, 0).startswith("violation"):
            return f"{error:g}"
    return "none"


def main(seeds="20", *dtypes):
    wrong = 0
    correct = [(f"torch's {name}", name, None, x.own) for name, x in SUBJECTS.items()]
    correct += [(f"{name} by hand", name, None, custom(*x)) for name, x in BY_HAND.items()]
    for dtype in dtypes or ("float32", "bfloat16"):
        for name, subject, direction, kernel in [*correct, *faulty()]:
            count = int(seeds) if name.startswith("torch") else min(int(seeds), 3)
            texts = [outcome(kernel, subject, dtype, seed) for seed in range(count)]
            wanted = f"{dtype}, {direction}" if direction else "cases passed"
            missed = [text for text in texts if wanted not in text]
            wrong += len(missed)
            print(
                f"{dtype}, {name}: {len(texts) - len(missed)} of {len(texts)}", direction or "pass"
            )
            if missed or not direction:
                print("   ", (missed or texts)[0].replace("\n", "\n    "), flush=True)
        for subject in SUBJECTS:
            least = [f"{x} {least_caught(subject, dtype, x)}" for x in ("forward", "backward")]
            print(f"{dtype}, {subject}: the least scaling caught is {', '.join(least)}", flush=True)
    print(f"{wrong} false alarms and missed faults")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
