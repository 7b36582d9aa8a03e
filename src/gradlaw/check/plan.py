"""Which laws, ops and formats a check covers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import NamedTuple

from gradlaw.backends.base import Greeting
from gradlaw.laws.catalogue import LAWS
from gradlaw.laws.generators.layouts import LAYOUT_OPS
from gradlaw.laws.generators.operands import kinds_missing
from gradlaw.laws.search.budgets import Budget
from gradlaw.laws.search.law import Law
from gradlaw.spec.conventions import PROGRAM
from gradlaw.spec.errors import BadRequest, unknown
from gradlaw.spec.families import PUBLIC_OPS, SPECIALISED
from gradlaw.spec.formats import DTYPES, Format, float32, refuse_storage
from gradlaw.spec.operands import Role
from gradlaw.spec.ops import DERIVATIVES, OPS


class Job(NamedTuple):
    law: str
    op: str
    dtype: Format


@dataclass(frozen=True)
class Selection:
    """What the user asked for. An empty field means everything."""

    ops: tuple[str, ...] = ()
    dtypes: tuple[Format, ...] = ()
    laws: tuple[str, ...] = ()
    """Names, patterns such as `max_*`, or the part of a name before its dot."""

    def __post_init__(self) -> None:
        refuse_storage(*self.dtypes)
        for op in self.ops:
            if op not in PUBLIC_OPS:
                raise BadRequest(unknown("op", op, PUBLIC_OPS))
        for pattern in self.laws:
            if not any(matches(name, pattern) for name in LAWS):
                raise BadRequest(f"{unknown('law', pattern, LAWS)} (`gradlaw laws` lists them)")

    def picks(self, law: Law, op: str) -> bool:
        if self.laws and not any(matches(law.name, pattern) for pattern in self.laws):
            return False
        family = law.name.partition(".")[0]
        if law.is_asked_for and not any(
            x.startswith(family) and matches(law.name, x) for x in self.laws
        ):
            return False
        return not self.ops or op == PROGRAM or any(used in self.ops for used in (op, *law.uses))

    def program_ops(self, greeting: Greeting) -> frozenset[str]:
        """The ops that random programs are made of."""
        chosen = greeting.ops & (set(self.ops) - DERIVATIVES or greeting.ops)
        chosen -= {*SPECIALISED, "jvp"}
        return frozenset(op for op in chosen if not kinds_missing(OPS[op], greeting.kinds))


def matches(name: str, pattern: str) -> bool:
    return fnmatchcase(name, pattern) or name.partition(".")[0] == pattern


def formats_to_check(greeting: Greeting, budget: Budget) -> Sequence[Format]:
    """A quick check of a compiling backend has time for one format."""
    if greeting.compiles and budget.name == "quick":
        return [float32] if float32 in greeting.dtypes else greeting.dtypes[:1]
    return greeting.dtypes + greeting.kinds


def ops_to_probe(jobs: Iterable[Job], selection: Selection, greeting: Greeting) -> set[str]:
    ops = {op for job in jobs for op in (job.op, *LAWS[job.law].uses, *LAYOUT_OPS)}
    return ops | selection.program_ops(greeting) if PROGRAM in ops else ops


def plan(selection: Selection, formats: Sequence[Format], *, ours: bool) -> list[Job]:
    """`formats` are those to check if the user names none."""
    chosen = [dtype for dtype in DTYPES.values() if dtype in (selection.dtypes or formats)]
    chosen.sort(key=lambda dtype: dtype is not float32)
    jobs = []
    for law in LAWS.values():
        usable = [dtype for dtype in chosen if dtype in law.formats]
        for op in law.ops if ours or not law.of_the_spec else ():
            if selection.picks(law, op):
                taken = [dtype for dtype in usable if dtype.is_float or dtype in OPS[op].kinds]
                is_one = law.one_format or _takes_only_masks(op)
                jobs += [Job(law.name, op, dtype) for dtype in taken[: 1 if is_one else None]]
    if not jobs:
        raise BadRequest("no law is selected: nothing matches all of --op, --dtype and --law")
    return jobs


def _takes_only_masks(op: str) -> bool:
    return op != PROGRAM and all(x.role is Role.BOOL for x in OPS[op].operands)


def is_beside_the_point(job: Job, selection: Selection, greeting: Greeting) -> bool:
    """Few backends have forward mode or the specialised ops, so each law need not tell of it."""
    is_lacking = not {*SPECIALISED, "jvp"}.intersection([job.op, *LAWS[job.law].uses]).issubset(
        [*greeting.ops, *selection.ops]
    )
    is_lacking |= LAWS[job.law].needs_storage and not greeting.storage
    return is_lacking and not selection.laws


def unlisted(job: Job, selection: Selection, greeting: Greeting) -> list[str]:
    """What a job needs and the backend does not list."""
    missing = [] if job.dtype in greeting.dtypes + greeting.kinds else [job.dtype.name]
    if job.op == PROGRAM:
        return missing if selection.program_ops(greeting) - {"grad", "cast"} else ["any op"]
    missing += ["any storage format"] * (LAWS[job.law].needs_storage and not greeting.storage)
    needed = (job.op, *LAWS[job.law].uses)
    kinds = {x.name for op in needed for x in kinds_missing(OPS[op], greeting.kinds)}
    ops = [op for op in needed if op not in greeting.ops]
    return missing + (ops or sorted(kinds - set(missing)))
