"""Runs `check_function` on correct kernels and on planted faults, on many seeds.

python benchmarks/kernels.py [SEEDS] [FORMAT ...]
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from gradlaw.testing import check_function
from zoo.kernels import BY_HAND, SUBJECTS, custom, faulty


def outcome(kernel, subject, dtype, seed):
    formula, shapes, _ = SUBJECTS[subject]
    try:
        return str(check_function(kernel, like=formula, shapes=shapes, dtypes=dtype, seed=seed))
    except AssertionError as failure:
        return str(failure)


def main(seeds="20", *dtypes):
    wrong = 0
    correct = [(f"torch's {name}", name, None, x.own) for name, x in SUBJECTS.items()]
    correct += [(f"{name} by hand", name, None, custom(*x)) for name, x in BY_HAND.items()]
    for dtype in dtypes or ("float32", "bfloat16"):
        for name, subject, direction, kernel in [*correct, *faulty()]:
            texts = [outcome(kernel, subject, dtype, seed) for seed in range(int(seeds))]
            wanted = f"{dtype}, {direction}" if direction else "cases passed"
            missed = [text for text in texts if wanted not in text]
            wrong += len(missed)
            print(
                f"{dtype}, {name}: {len(texts) - len(missed)} of {len(texts)}", direction or "pass"
            )
            if missed or not direction:
                print("   ", (missed or texts)[0].replace("\n", "\n    "), flush=True)
    print(f"{wrong} false alarms and missed faults")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
