"""The whole zoo at the standard budget, beside torch's gradcheck and assert_close.

    python benchmarks/zoo.py [faults] [correct] [baselines]

Run it from the repository's root. It exits with 1 if a fault is missed or an alarm is false.
"""

import itertools
import sys
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from gradlaw.check.report import report_of
from gradlaw.spec.verdicts import Verdict
from zoo.checks import clear, hunt
from zoo.correct import CORRECT
from zoo.faults import FAULTS

SEEDS = (0, 1, 2)


def is_caught(name: str) -> bool:
    return all(hunt(FAULTS[name], "standard", seed).failed for seed in SEEDS)


def is_caught_by_torch(name: str) -> tuple[bool, bool]:
    from zoo.baselines import by_assert_close, by_gradcheck

    with warnings.catch_warnings(action="ignore"):
        return by_gradcheck(FAULTS[name]), by_assert_close(FAULTS[name])


def alarms_and_counts(name: str, seed: int) -> tuple[str, Counter[Verdict]]:
    outcome = clear(*CORRECT[name], "standard", seed)
    counts = sum(
        (result.tally.on_ordinary_values for result in outcome.results), Counter[Verdict]()
    )
    return str(report_of(outcome, name)) if outcome.failed else "", counts


def print_by_kind(columns: dict[str, list[bool]]) -> None:
    print(f"| kind | faults | {' | '.join(columns)} |\n|{'---|' * (2 + len(columns))}")
    kinds = [fault.kind for fault in FAULTS.values()]
    for kind in [*dict.fromkeys(kinds), "all"]:
        members = [kind in (own, "all") for own in kinds]
        counts = (sum(itertools.compress(caught, members)) for caught in columns.values())
        print(f"| {kind} | {sum(members)} | {' | '.join(map(str, counts))} |", flush=True)


def main(parts: list[str]) -> int:
    columns: dict[str, list[bool]] = {}
    wrong = []
    with ProcessPoolExecutor() as pool:
        if "faults" in parts:
            columns["gradlaw"] = list(pool.map(is_caught, FAULTS))
            wrong += [n for n, caught in zip(FAULTS, columns["gradlaw"], strict=True) if not caught]
        if "baselines" in parts:
            both = list(pool.map(is_caught_by_torch, FAULTS))
            columns["gradcheck"] = [first for first, _ in both]
            columns["assert_close"] = [second for _, second in both]
            columns["either"] = list(map(any, both))
        if columns:
            print_by_kind(columns)
        runs = [(name, seed) for seed in SEEDS for name in CORRECT] if "correct" in parts else []
        futures = [pool.submit(alarms_and_counts, *run) for run in runs]
        for (name, seed), future in zip(runs, futures, strict=True):
            alarms, counts = future.result()
            share = f"{counts[Verdict.INCONCLUSIVE]} of {counts.total():,}"
            print(alarms or f"{name}, seed {seed}: no alarm; {share} ordinary cases inconclusive")
            wrong += [name] * bool(alarms)
    print(f"wrong: {', '.join(wrong)}" if wrong else "no fault missed and no false alarm")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or ["faults", "baselines", "correct"]))
