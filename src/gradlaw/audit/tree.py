"""An audit's calls, gathered under the modules that made them."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from gradlaw.audit.hearings import gravity
from gradlaw.audit.outcome import Outcome, Record
from gradlaw.reports.report import GRADES, Branch
from gradlaw.spec.verdicts import Verdict

K = TypeVar("K")

OUTSIDE = "(the outermost module, and outside any)"


def grouped(records: Iterable[Record], key: Callable[[Record], K]) -> dict[K, list[Record]]:
    groups: dict[K, list[Record]] = {}
    for record in records:
        groups.setdefault(key(record), []).append(record)
    return groups


def is_judged(record: Record) -> bool:
    return record.verdict.passes or record.verdict.fails


def worst_of(records: Iterable[Record]) -> Record:
    return min(records, key=lambda record: gravity(record.verdict))


def short_name(op: str) -> str:
    return op.removeprefix("aten.").removesuffix(".default")


def _figures(name: str, records: Sequence[Record]) -> Branch:
    """The verdict is on what was judged. The rest has a count of its own."""
    judged = list(filter(is_judged, records))
    verdict, error = worst_of(judged or records).verdict, max(x.error for x in records)
    return Branch(name, verdict, GRADES[verdict], len(records), len(records) - len(judged), error)


def _of_one_op(records: Sequence[Record]) -> Branch:
    unjudged = dict.fromkeys(x.reason or "no formula" for x in records if not is_judged(x))
    branch = _figures(f"{short_name(records[0].op)}, {records[0].site.phase}", records)
    return branch._replace(note="; ".join(list(unjudged)[:3]))


def tree_of(outcome: Outcome) -> list[Branch]:
    firsts = [(x.site.home, at) for at, x in enumerate(outcome.accusations)]
    lead = outcome.records[outcome.accusations[0].call] if firsts else None

    def branch(name: str, path: str, records: Sequence[Record]) -> Branch:
        own = [x for x in records if x.site.home == path]
        inside = branches(path, [x for x in records if x.site.home != path])
        if not own and len(inside) == 1:
            return inside[0]._replace(name=f"{name}.{inside[0].name}")
        ops = grouped(own, lambda x: (x.op, x.site.phase)).values()
        lines = sorted(
            map(_of_one_op, ops), key=lambda x: (x.status != Verdict.VIOLATION, not x.unjudged)
        )
        findings = [at for home, at in firsts if home == path]
        is_open = any(x is lead for x in records)
        return _figures(name, records)._replace(
            own=lines, inside=inside, findings=findings, is_open=is_open
        )

    def branches(path: str, records: Sequence[Record]) -> list[Branch]:
        start = len(path) + bool(path)
        groups = grouped(records, lambda x: x.site.home[start:].partition(".")[0])
        return [branch(name, f"{path}.{name}"[not path :], each) for name, each in groups.items()]

    outside = [x for x in outcome.records if not x.site.home]
    found = branches("", [x for x in outcome.records if x.site.home])
    found = [found[0]._replace(is_open=True)] if len(found) == 1 else found
    return found + ([branch(OUTSIDE, "", outside)] if outside else [])
