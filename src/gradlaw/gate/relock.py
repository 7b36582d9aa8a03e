"""Writes a lock. A violation that the one it replaces does not have gets in only with a reason."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from gradlaw.files.locks import Lock, covers, lock_text
from gradlaw.files.text import write_text
from gradlaw.gate.report import listed, unrepeated_lines, violation_lines
from gradlaw.reports.lines import counted, several
from gradlaw.reports.report import Report
from gradlaw.spec.errors import BadRequest


def _with_acceptances(lock: Lock, earlier: Mapping[str, str], given: Mapping[str, str]) -> Lock:
    """An earlier acceptance stays until every result that it covers is seen to be fixed."""
    failing = lock.failing
    for pattern in given:
        if not any(covers(pattern, place) for place in failing):
            known = f"they are {', '.join(map(str, failing[:6]))}" if failing else "there is none"
            raise BadRequest(f"--accept {pattern} matches no violation: {known}")
    kept = {
        pattern: reason
        for pattern, reason in earlier.items()
        if any(covers(pattern, place) for place in failing)
        or not any(covers(pattern, place) for place in lock.records)
    }
    return replace(lock, accepted={**kept, **given})


def write_lock(lock: Lock, path: Path, old: Lock | None, given: Mapping[str, str]) -> Report:
    earlier = old.accepted if old else {}
    lock = _with_acceptances(lock, earlier, given)
    # Cases are matched by position, which means nothing between two choices of shapes.
    known = old.records if old and old.corpus.shapes == lock.corpus.shapes else {}
    new = [place for place in lock.failing if lock.records[place].fails_beyond(known.get(place))]
    if old and (unexplained := [place for place in new if lock.acceptance(place) is None]):
        refusal = (
            f"{path} was not updated, because these are new violations: {listed(unexplained)}."
            f" Fix them, or give each a reason, as in --accept '{unexplained[0]}=REASON'."
        )
        return Report(passed=False, closing=[refusal])
    write_text(path, lock_text(lock))
    verdicts = Counter(record.verdict for record in lock.records.values())
    fixed = [f"Fixed, and no longer accepted: {x}" for x in earlier if x not in lock.accepted]
    return Report(
        notes=[violation_lines(lock, lock.failing), fixed, unrepeated_lines(lock)],
        closing=[f"Wrote {path}, with {several(verdicts.total(), 'result')}: {counted(verdicts)}"],
    )
