"""The `lock` and `gate` commands."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from gradlaw.backends.loader import files_named_by
from gradlaw.check.plan import Selection
from gradlaw.cli.output import progress_bar, show, warn
from gradlaw.files.corpus import Corpus
from gradlaw.files.locks import Lock, checked_reason, covers, load_lock, lock_text
from gradlaw.files.text import require_writable, write_text
from gradlaw.gate.job import Level, run_gate
from gradlaw.gate.locker import Starter, make_lock
from gradlaw.gate.report import GateReport, listed, unrepeated_lines, violation_lines
from gradlaw.laws.search.surveys import surveys
from gradlaw.reports.destinations import Destinations
from gradlaw.reports.lines import counted
from gradlaw.spec.errors import BadRequest, unknown
from gradlaw.spec.formats import format_named
from gradlaw.workers.choice import start_workers


def starter(backend: str, timeout: float, jobs: int) -> Starter:
    return partial(start_workers, backend, timeout, jobs)


def selection_of(ops: Sequence[str], dtypes: Sequence[str]) -> Corpus:
    if "grad" in ops:
        raise BadRequest("`grad` is not locked on its own: each op's results hold its gradients")
    return Corpus(Selection(tuple(ops)).ops, tuple(map(format_named, dtypes)))


def acceptances(given: Sequence[str]) -> dict[str, str]:
    pairs = (each.partition("=") for each in given)
    return {pattern.strip(): checked_reason(pattern, reason) for pattern, _, reason in pairs}


def _with_acceptances(lock: Lock, earlier: Mapping[str, str], given: Mapping[str, str]) -> Lock:
    """An earlier acceptance stays until every result that it covers is seen to be fixed."""
    failing = [place for place, record in lock.records.items() if record.verdict.fails]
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


def _write(lock: Lock, path: Path, earlier: Mapping[str, str]) -> None:
    write_text(path, lock_text(lock))
    verdicts = Counter(record.verdict for record in lock.records.values())
    sections = [
        violation_lines(lock, [x for x, record in lock.records.items() if record.verdict.fails]),
        [f"Fixed, and no longer accepted: {x}" for x in earlier if x not in lock.accepted],
        unrepeated_lines(lock),
        [f"Wrote {path}, with {verdicts.total():,} results: {counted(verdicts)}"],
    ]
    show("\n\n".join("\n".join(lines) for lines in sections if lines))


def lock_command(start: Starter, path: Path, only: Corpus, given: Mapping[str, str]) -> int:
    """A first lock records what is there. One that replaces another follows `--update`."""
    old = None
    if path.is_file() and path.stat().st_size:
        try:
            old = load_lock(path)
        except BadRequest as error:
            raise BadRequest(f"{error}; it was left alone, so delete it to lock afresh") from None
    return _relock(start, path, only, old, given)


def gate_command(
    start: Starter, backend: str, path: Path, level: str, only: Corpus, reports: Destinations
) -> int:
    if level not in list(Level):
        raise BadRequest(unknown("level", level, Level))
    lock = load_lock(path)
    reports.require_usable(path, *files_named_by(backend))
    with progress_bar() as progress, start() as workers:
        gating = run_gate(workers, lock, Level(level), only, progress)
        report = GateReport(gating, backend, path.name)
        sheet = report.sheet
        if reports.html and not any(each.hung for each in gating.examined):
            judged = {each.place[:2] for each in gating.examined}
            sheet = replace(sheet, surveys=surveys(workers, judged))
    try:
        reports.write(report.to_json(), sheet)
    finally:
        show(str(report))
    return 0 if gating.passed else 1


def update_command(start: Starter, path: Path, given: Mapping[str, str]) -> int:
    old = load_lock(path)
    print()
    return _relock(start, path, old.corpus, old, given)


def _relock(
    start: Starter, path: Path, only: Corpus, old: Lock | None, given: Mapping[str, str]
) -> int:
    """A violation that the old lock does not have gets in only with a reason."""
    require_writable(path)
    earlier = old.accepted if old else {}
    with progress_bar() as progress:
        lock = _with_acceptances(make_lock(start, only, progress), earlier, given)
    # Cases are matched by position, which means nothing between two choices of shapes.
    known = old.records if old and old.corpus.shapes == lock.corpus.shapes else {}
    unexplained = [
        place
        for place, record in lock.records.items()
        if record.fails_beyond(known.get(place)) and lock.acceptance(place) is None
    ]
    if old and unexplained:
        warn(
            f"{path} was not updated, because these are new violations: {listed(unexplained)}."
            f" Fix them, or give each a reason, as in --accept '{unexplained[0]}=REASON'."
        )
        return 1
    _write(lock, path, earlier)
    return 0
