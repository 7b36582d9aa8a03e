"""`probe`: from experiments on each op and format to a profile."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from gradlaw.backends.base import BackendFailure
from gradlaw.files.profiles import by_function
from gradlaw.laws.search.conventions import TELLING_OPS, implied, probe_conventions
from gradlaw.laws.search.examiner import Examiner
from gradlaw.laws.search.summation import summation_order
from gradlaw.laws.search.ulps import budget_for, measure_ulps
from gradlaw.spec.conventions import CONVENTIONS, PROGRAM
from gradlaw.spec.families import FORWARD_OPS, FUNCTIONS, SUMS
from gradlaw.spec.formats import FORMATS, Format
from gradlaw.spec.profile import SPEC, Profile, Scope
from gradlaw.workers.tasks import Bench, Progress, Workers
from gradlaw.workers.turns import Trouble, Turn, Turns


@dataclass
class Findings:
    departures: dict[Scope, str] = field(default_factory=dict)
    measured_ulps: dict[tuple[str, Format], int] = field(default_factory=dict)
    summation: dict[Format, str] = field(default_factory=dict)
    formats: list[Format] = field(default_factory=list)
    """Those that were probed."""
    unanswered: set[str] = field(default_factory=set)
    """The ops on whose witnesses the backend hung."""

    def include(self, other: "Findings") -> None:
        self.departures |= other.departures
        self.measured_ulps |= other.measured_ulps
        self.summation |= other.summation
        self.unanswered |= other.unanswered

    @property
    def profile(self) -> Profile:
        ulps = {key: budget_for(*key, worst) for key, worst in self.measured_ulps.items()}
        return Profile(dict(self.departures), ulps, probed=True)

    @property
    def measured(self) -> dict[str, Any]:
        """As profiles, locks and reports hold it."""
        orders = {name: self.summation[f] for name, f in FORMATS.items() if f in self.summation}
        return {"ulps": by_function(self.measured_ulps), "summation": orders}


def home_of(op: str) -> int:
    return FORWARD_OPS.index(op) if op in FORWARD_OPS else 0


def _probe_op(
    op: str,
    dtype: Format,
    known: Profile,
    refusals: bool,
    breadth: int,
    trouble: Trouble,
    bench: Bench,
) -> Iterator[tuple[Findings, Trouble]]:
    found = Findings()
    if trouble.rules_out(op):
        yield Findings(unanswered={op}), trouble
        return

    def hung() -> None:
        nonlocal trouble
        trouble = trouble.after_hangs(op, 1)
        if trouble.rules_out(op):
            raise _GivenUp

    try:
        try:
            if op in FUNCTIONS and (worst := measure_ulps(bench.backend, op, dtype)) is not None:
                found.measured_ulps[op, dtype] = worst
                known = found.profile
        except BackendFailure:
            hung()
        examiner = Examiner(bench.backend, replace(known, probed=False), draws_its_cases=True)
        for departures in probe_conventions(
            examiner, op, dtype, hung, refusals=refusals, breadth=breadth
        ):
            found.departures |= departures
    except _GivenUp:
        found.unanswered.add(op)
    yield found, trouble


class _GivenUp(Exception):
    pass


def _probe_order(
    dtype: Format, trouble: Trouble, bench: Bench
) -> Iterator[tuple[Findings, Trouble]]:
    order = None if trouble.given_up else summation_order(bench.backend, dtype)
    yield Findings(summation={dtype: order} if order else {}), trouble


def probe(
    workers: Workers,
    ops: Collection[str],
    formats: Sequence[Format],
    progress: Progress,
    *,
    quick: bool = False,
    refusals: bool = True,
) -> Findings:
    """Of `ops` and `formats`, those that the backend lists. `refusals` sends invalid cases too."""
    greeting = workers.greeting
    formats = [dtype for dtype in formats if dtype in greeting.dtypes]
    if not formats and any(x.reaches_kinds and set(x.ops) & set(ops) for x in CONVENTIONS.values()):
        formats = list(greeting.dtypes[:1])
    findings = Findings(formats=formats)
    breadth = (0 if quick else 1) if greeting.compiles else 2
    planned = [
        Turn(
            partial(_probe_op, op, dtype, SPEC, refusals and dtype is first, breadth),
            op,
            home_of(op),
        )
        for op in FORWARD_OPS
        if op in greeting.ops and (op in ops or op in TELLING_OPS)
        # A cast's conventions belong to the format that it goes to, which may be any.
        for dtype in (greeting.dtypes if op == "cast" else formats)
        for first in formats[:1]
    ]
    if not set(SUMS).isdisjoint(ops):
        planned += [Turn(partial(_probe_order, dtype), "sum", home_of("sum")) for dtype in formats]
    within = Turns(planned)
    within.take(workers, lambda done: progress("probing", done, len(planned)))
    for found in within.items:
        findings.include(found)
    findings.departures |= implied(findings.profile, set(ops) & greeting.ops, formats)
    # A cast can overflow in a format that was not asked for.
    targets = [f for f in greeting.dtypes if "cast" in ops and not f.has_infinity]
    programs = [
        Turn(partial(_probe_op, PROGRAM, dtype, findings.profile, False, breadth), PROGRAM, home)
        for home, dtype in enumerate(dict.fromkeys([*formats, *targets]))
    ]
    between = Turns(programs, within.trouble)
    between.take(workers, lambda _: None)
    for found in between.items:
        findings.include(found)
    return findings
