"""The whole zoo under default settings, beside torch's gradcheck and assert_close.

    python benchmarks/zoo.py [faults] [correct] [baselines] [Engine] [Tuned] [Extended]

The last three choose among the backends by their correct twin.
Run it from the repository's root. It exits with 1 if a fault is missed or an alarm is false.
"""

import itertools
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from gradlaw.check.replays import Subject
from gradlaw.check.report import report_of
from zoo import faults
from zoo.checks import clear, grade, hunt, twin_of, unshrunk
from zoo.correct import CORRECT

FAULTS = faults.FAULTS | faults.SLIGHT
GRADES = ("", "note", "warning", "violation")
FORMATS = ("float32", "bfloat16", "float16", "float32", "float64")
PARTS, TWINS = {"faults", "baselines", "correct"}, {"Engine", "Tuned", "Extended"}
FAULT_SEEDS, CORRECT_SEEDS = range(3), range(10)


def least_grade(name: str) -> str:
    with unshrunk():
        grades = [grade(hunt(FAULTS[name], "standard", seed)) for seed in FAULT_SEEDS]
    return min(grades, key=GRADES.index)


def is_caught_by_torch(name: str) -> tuple[bool, bool]:
    from zoo.baselines import by_assert_close, by_gradcheck

    with warnings.catch_warnings(action="ignore"):
        return by_gradcheck(FAULTS[name]), by_assert_close(FAULTS[name])


def alarms_and_counts(name: str, seed: int) -> tuple[str, int, int]:
    """The ops in which the backend differs take turns by seed, and so do the formats."""
    engine, ops = CORRECT[name]
    ops = ops or CORRECT["Tuned"][1]
    op = ops[seed * len(ops) // len(CORRECT_SEEDS)]
    outcome = clear(engine, [op], "standard", seed, [FORMATS[seed % len(FORMATS)]])
    counts = sum(x.judged for x in outcome.results), sum(x.cases for x in outcome.results)
    return "" if outcome.passed else str(
        report_of(outcome, Subject(name, outcome.request))
    ), *counts


def print_by_kind(names: list[str], columns: dict[str, list[bool]]) -> None:
    print(f"| kind | faults | {' | '.join(columns)} |\n|{'---|' * (2 + len(columns))}")
    kinds = [FAULTS[name].kind for name in names]
    for kind in [*dict.fromkeys(kinds), "all"]:
        members = [kind in (own, "all") for own in kinds]
        counts = (sum(itertools.compress(caught, members)) for caught in columns.values())
        print(f"| {kind} | {sum(members)} | {' | '.join(map(str, counts))} |", flush=True)


def main(parts: set[str], twins: set[str]) -> int:
    names = [name for name, x in FAULTS.items() if twin_of(x.engine).__name__ in twins]
    correct = [name for name, (x, _) in CORRECT.items() if twin_of(x).__name__ in twins]
    columns: dict[str, list[bool]] = {}
    wrong = []
    with ProcessPoolExecutor() as pool:
        if "faults" in parts:
            grades = list(pool.map(least_grade, names))
            columns |= {each: [x == each for x in grades] for each in GRADES[:0:-1]}
            wrong += [name for name, x in zip(names, grades, strict=True) if not x]
        if "baselines" in parts:
            both = list(pool.map(is_caught_by_torch, names))
            columns["gradcheck"] = [first for first, _ in both]
            columns["assert_close"] = [second for _, second in both]
            columns["either"] = list(map(any, both))
        if columns:
            print_by_kind(names, columns)
        runs = (
            [(name, seed) for seed in CORRECT_SEEDS for name in correct]
            if "correct" in parts
            else []
        )
        futures = [pool.submit(alarms_and_counts, *run) for run in runs]
        for (name, seed), future in zip(runs, futures, strict=True):
            alarms, judged, cases = future.result()
            print(
                alarms or f"{name}, seed {seed}: no alarm; {judged} of {cases} judged", flush=True
            )
            wrong += [name] * bool(alarms)
    print(f"wrong: {', '.join(wrong)}" if wrong else "no fault missed and no false alarm")
    return 1 if wrong else 0


if __name__ == "__main__":
    chosen = set(sys.argv[1:])
    if chosen - PARTS - TWINS:
        sys.exit(__doc__)
    sys.exit(main(chosen & PARTS or PARTS, chosen & TWINS or TWINS))
