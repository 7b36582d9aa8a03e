"""Lists of a lock's results, in words."""

import shlex
from collections.abc import Iterable, Sequence

from gradlaw.files.corpus import Place
from gradlaw.files.locks import Lock
from gradlaw.reports.faults import symptom_lines
from gradlaw.reports.lines import wrapped
from gradlaw.spec.symptoms import DIRECTIONS, Symptom, widest


def listed(places: Iterable[Place]) -> str:
    """`abs in float32, float16 (forward); ...`, with the ops that have the same list joined."""
    by_op: dict[str, list[Place]] = {}
    for place in places:
        by_op.setdefault(place.op, []).append(place)
    by_rest: dict[str, list[str]] = {}
    for op, own in by_op.items():
        formats = ", ".join(dict.fromkeys(place.dtype.name for place in own))
        directions = ", ".join(x for x in DIRECTIONS if any(place.direction == x for place in own))
        by_rest.setdefault(f"in {formats} ({directions})", []).append(op)
    return "; ".join(f"{', '.join(ops)} {rest}" for rest, ops in by_rest.items())


def accepting(places: Sequence[Place]) -> str:
    """The options that give these a reason."""
    names = []
    for op in dict.fromkeys(place.op for place in places):
        own = [place for place in places if place.op == op]
        is_one_format = all(place.dtype is own[0].dtype for place in own)
        names.append(own[0] if len(own) == 1 else f"{op}.{own[0].dtype}" if is_one_format else op)
    return shlex.join(word for name in names for word in ("--accept", f"{name}=REASON"))


def failures_of(lock: Lock, places: Iterable[Place]) -> list[tuple[Place, Symptom | None]]:
    return [(x, failure) for x in places for failure in lock.records[x].failures or [None]]


def violation_lines(lock: Lock, failing: Iterable[Place]) -> list[str]:
    by_reason: dict[str | None, list[tuple[Place, Symptom | None]]] = {}
    for place, failure in failures_of(lock, failing):
        name = lock.acceptance(place, failure)
        by_reason.setdefault(name and lock.accepted[name], []).append((place, failure))
    lines = ["Known violations:"] if by_reason else []
    for reason, failures in by_reason.items():
        places = dict.fromkeys(place for place, _ in failures)
        lines += wrapped("  ", f"{listed(places)}: {reason or 'no reason is given'}")
        symptoms = widest(failure for _, failure in failures if failure)
        lines += [f"    {line.strip()}" for line in symptom_lines(symptoms, "")]
    if unaccepted := by_reason.get(None):
        (op, dtype, _), _ = unaccepted[0]
        lines += wrapped(
            "",
            f"`gradlaw check BACKEND --op {op} --dtype {dtype}` shows such a fault. Give its reason"
            f" under [accepted] in the lock, or with --accept '{op}.{dtype}=REASON'.",
        )
    return lines


def unrepeated_lines(lock: Lock) -> list[str]:
    places = [place for place, record in lock.records.items() if record.digest is None]
    return wrapped("Not repeatable, and so gated by verdict only: ", listed(places))
