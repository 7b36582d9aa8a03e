"""The table of kills, and what is left to do."""

from collections import Counter
from collections.abc import Mapping, Sequence

from mutation.hunting import Fate
from mutation.mutants import Mutant
from mutation.notes import KINDS, Note

LEAST_RATE = 0.95
_COLUMNS = ("killed", *KINDS, "no note")


def _rates(count: Counter[str]) -> tuple[float, float]:
    """The share that is killed: of all mutants, and of those not noted as equivalent."""
    wholes = count.total(), count.total() - count["equivalent"]
    raw, adjusted = (count["killed"] / whole if whole else 1.0 for whole in wholes)
    return raw, adjusted


def score(
    mutants: Sequence[Mutant], fates: Mapping[str, Fate], notes: Mapping[str, Note]
) -> tuple[list[str], list[str]]:
    """The lines of the table, and those of the problems. `notes` are those on the same files."""
    counts: dict[str, Counter[str]] = {}
    problems, closed = [], []
    for mutant in mutants:
        fate, note = fates[mutant.name], notes.get(mutant.name)
        column = "killed" if fate.is_kill else note.kind if note else "no note"
        counts.setdefault(f"{mutant.file.partition('/')[0]}/", Counter())[column] += 1
        if column == "no note":
            problems.append(f"survives, at line {mutant.line}: {mutant.name}")
        elif note and fate.is_kill:
            # A longer hunt may close a gap, but a kill refutes a claim of equivalence.
            stale = problems if note.kind == "equivalent" else closed
            stale.append(f"stale note, {fate.how} in `{fate.killer}`: {mutant.name}")
    gone = notes.keys() - {mutant.name for mutant in mutants}
    problems += [f"stale note, no such mutant: {name}" for name in sorted(gone)]
    counts["all"] = sum(counts.values(), Counter())
    if _rates(counts["all"])[1] < LEAST_RATE:
        problems.append(f"fewer than {LEAST_RATE:.0%} are killed, without the equivalent ones")
    rows = [
        ["", "mutants", *_COLUMNS, "raw rate", "without equivalent"],
        ["---"] * (len(_COLUMNS) + 4),
    ]
    for folder, count in counts.items():
        numbers = (count.total(), *(count[column] for column in _COLUMNS))
        rows.append([folder, *(f"{n:,}" for n in numbers), *(f"{r:.1%}" for r in _rates(count))])
    manners = Counter(fates[x.name].how for x in mutants if fates[x.name].is_kill).most_common()
    kills = f"Kills: {', '.join(f'{n:,} {how}' for how, n in manners) or 'none'}."
    return [*closed, *(f"| {' | '.join(row)} |" for row in rows), "", kills], problems
