"""`probe`: from experiments on each op and format to a profile."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from gradlaw.backends.base import BackendFailure, Greeting
from gradlaw.files.profiles import by_function
from gradlaw.laws.generators.fixed_calls import parts_of
from gradlaw.laws.search.conventions import (
    TELLING_OPS,
    divides_as_it_says,
    implied,
    probe_conventions,
)
from gradlaw.laws.search.examiner import Examiner
from gradlaw.laws.search.products import matrix_unit, tf32_at_every_size
from gradlaw.laws.search.summation import summation_order
from gradlaw.laws.search.ulps import approximation_of_div, budget_for, measure_ulps
from gradlaw.spec.conventions import CONVENTIONS, MULTIPLYING, PROGRAM
from gradlaw.spec.families import CHECKED_OPS, FUNCTIONS, FUSED, PRODUCTS, SUMS
from gradlaw.spec.formats import FORMATS, Format, float32, float64
from gradlaw.spec.profile import EXACT, SPEC, Profile, Scope
from gradlaw.spec.units import Unit, matching, poorest
from gradlaw.workers.tasks import Bench, Progress, Workers
from gradlaw.workers.turns import Trouble, Turn, Turns

_INHERITING = [op for op in MULTIPLYING if op not in PRODUCTS]


@dataclass
class Findings:
    departures: dict[Scope, str] = field(default_factory=dict)
    measured_ulps: dict[tuple[str, Format], int] = field(default_factory=dict)
    summation: dict[Format, str] = field(default_factory=dict)
    formats: list[Format] = field(default_factory=list)
    """Those that were probed."""
    unanswered: set[str] = field(default_factory=set)
    """The ops on whose witnesses the backend hung."""
    units: dict[tuple[str, Format], Unit | None] = field(default_factory=dict)
    """None where products were tried, and no unit showed."""
    stated: Profile = SPEC
    """What a standard says, so that it is not probed."""
    switches: str = ""

    def include(self, other: "Findings") -> None:
        self.departures |= other.departures
        self.measured_ulps |= other.measured_ulps
        self.summation |= other.summation
        self.unanswered |= other.unanswered
        self.units |= other.units

    @property
    def profile(self) -> Profile:
        """Probing excuses no unit that keeps fewer bits than every known one."""
        units = {key: x for key, x in self.units.items() if x and x.kept >= poorest(key[1]).kept}
        return self._with(units)

    @property
    def to_declare(self) -> Profile:
        return self._with({key: x for key, x in self.units.items() if x})

    def _with(self, units: dict[tuple[str, Format], Unit]) -> Profile:
        ulps = {key: budget_for(*key, worst) for key, worst in self.measured_ulps.items()}
        if ("div", float32) in ulps:  # a narrower quotient is that one, rounded again
            ulps = {("div", f): 1 for f in self.formats if f.bits < 32} | ulps
        limits = self.stated.error_limits
        ulps = {key: n for key, n in ulps.items() if key not in limits} | dict(self.stated.ulps)
        found = self.departures | {Scope("matrix_unit", *key): str(x) for key, x in units.items()}
        # No experiment reaches the products inside attention.
        inherited = {
            scope._replace(op=op): value
            for scope, value in found.items()
            if scope.op == "matmul" and scope.convention in ("tf32", "matrix_unit")
            for op in _INHERITING
        }
        probed = Profile(inherited | found, ulps, probed=True, error_limits=limits)
        return probed.changed(self.stated.departures)

    @property
    def known_units(self) -> list[str]:
        """Those that the products match."""
        rows: dict[Format, Unit | None] = {}
        for (_, dtype), unit in self.units.items():
            rows[dtype] = rows.get(dtype) or unit
        return matching(rows)

    @property
    def measured(self) -> dict[str, Any]:
        """As profiles, locks and reports hold it."""
        orders = {name: self.summation[f] for name, f in FORMATS.items() if f in self.summation}
        products = {"matches": ", ".join(self.known_units), "switches": self.switches}
        poor = (f"{x} in {f}" for (_, f), x in self.units.items() if x and x.kept < poorest(f).kept)
        products["poorer than every known unit"] = "; ".join(dict.fromkeys(poor))
        found = {"ulps": by_function(self.measured_ulps), "summation": orders}
        products = {name: text for name, text in products.items() if text}
        return found | ({"products": products} if products else {})


def home_of(op: str) -> int:
    return CHECKED_OPS.index(op) if op in CHECKED_OPS else 0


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

    def conventions_under(profile: Profile) -> Examiner:
        examiner = Examiner(bench.backend, replace(profile, probed=False), draws_its_cases=True)
        for departures in probe_conventions(
            examiner, op, dtype, hung, refusals=refusals, breadth=breadth
        ):
            found.departures |= departures
        return examiner.under(examiner.profile.changed(found.departures))

    try:
        try:
            if op in FUNCTIONS and (worst := measure_ulps(bench.backend, op, dtype)) is not None:
                found.measured_ulps[op, dtype] = worst
                known = replace(known, ulps={**found.profile.ulps, **known.ulps})
        except BackendFailure:
            hung()
        under = conventions_under(known)
        is_unexplained = (
            op == "div" and dtype is not float64 and not divides_as_it_says(under, dtype)
        )
        if is_unexplained and (worst := approximation_of_div(bench.backend, dtype)):
            found = Findings(measured_ulps={(op, dtype): worst})
            conventions_under(replace(known, ulps=found.profile.ulps))
    except BackendFailure:
        trouble = trouble.after_hangs(op, 1)
    except _GivenUp:
        found.unanswered.add(op)
    yield found, trouble


class _GivenUp(Exception):
    pass


def _probe_products(
    op: str, dtype: Format, is_declared: bool, trouble: Trouble, bench: Bench
) -> Iterator[tuple[Findings, Trouble]]:
    found, backend = Findings(), bench.backend
    if dtype is float32 and is_declared:
        found.departures[Scope("tf32", op, dtype)] = "either"
    if op in PRODUCTS and not trouble.rules_out(op):
        if dtype is float32 and not is_declared and (way := tf32_at_every_size(backend, op)):
            found.departures[Scope("tf32", op, dtype)] = way
        if dtype is not float32 or found.departures:
            found.units[op, dtype] = matrix_unit(backend, op, dtype)
    yield found, trouble


def _probe_order(
    dtype: Format, trouble: Trouble, bench: Bench
) -> Iterator[tuple[Findings, Trouble]]:
    order = None if trouble.given_up else summation_order(bench.backend, dtype)
    yield Findings(summation={dtype: order} if order else {}), trouble


def without_probing(given: Profile | None, *, is_ours: bool) -> Profile | None:
    """None if there is something to probe. A standard's profile leaves the conventions to that."""
    if is_ours:
        return given or EXACT
    return None if given is None or given.probed else given


def with_their_functions(ops: Collection[str]) -> set[str]:
    """A composite may call the backend's own functions, and so have their errors."""
    return {*ops, *(x for op in ops if op in FUSED for x in parts_of(op) if x in FUNCTIONS)}


def _formats_for(op: str, formats: Sequence[Format], greeting: Greeting) -> Sequence[Format]:
    if op == "cast":  # its conventions belong to the format that it goes to, which may be any
        return greeting.dtypes + greeting.storage
    is_inherited = op == "div" and any(f.bits < 32 for f in formats)
    return [f for f in greeting.dtypes if f in formats or (is_inherited and f is float32)]


def probe(
    workers: Workers,
    ops: Collection[str],
    formats: Sequence[Format],
    progress: Progress,
    *,
    quick: bool = False,
    refusals: bool = True,
    stated: Profile | None = None,
    obeys_switches: bool = True,
) -> Findings:
    """Of `ops` and `formats`, those that the backend lists. `refusals` sends invalid cases too.

    An audit reads the switches for TF32 itself, at each call.
    """
    greeting = workers.greeting
    ops = with_their_functions(ops)
    formats = [dtype for dtype in formats if dtype in greeting.dtypes]
    if not formats and any(x.reaches_kinds and set(x.ops) & set(ops) for x in CONVENTIONS.values()):
        formats = list(greeting.dtypes[:1])
    findings = Findings(formats=formats, stated=stated or SPEC)

    def take(turns: Turns[Findings], tell: Callable[[int], None] = lambda _: None) -> None:
        turns.take(workers, tell)
        for found in turns.items:
            findings.include(found)

    multiplying = {*ops, *["matmul"] * any(op in ops for op in _INHERITING)} & greeting.ops
    declared = greeting.tf32 if obeys_switches else ()
    products = Turns(
        [
            Turn(partial(_probe_products, op, dtype, op in declared), op, home_of(op))
            for op in MULTIPLYING
            for dtype in formats
            if op in multiplying and dtype is not float64
        ]
    )
    take(products)
    findings.switches = greeting.switches if float32 in formats and products.items else ""
    known, breadth = findings.to_declare, (0 if quick else 1) if greeting.compiles else 2
    planned = [
        Turn(partial(_probe_op, op, f, known, refusals and f is first, breadth), op, home_of(op))
        for op in CHECKED_OPS
        if op in greeting.ops and (op in ops or op in TELLING_OPS)
        for f in _formats_for(op, formats, greeting)
        for first in formats[:1]
    ]
    if not set(SUMS).isdisjoint(ops):
        planned += [Turn(partial(_probe_order, dtype), "sum", home_of("sum")) for dtype in formats]
    within = Turns(planned, products.trouble)
    take(within, lambda done: progress("probing", done, len(planned)))
    findings.departures |= implied(findings.profile, set(ops) & greeting.ops, formats)
    # A cast can overflow in a format that was not asked for.
    may_saturate = CONVENTIONS["overflow"].formats if "cast" in ops else ()
    targets = [f for f in greeting.dtypes + greeting.storage if f in may_saturate]
    programs = [
        Turn(partial(_probe_op, PROGRAM, dtype, findings.profile, False, breadth), PROGRAM, home)
        for home, dtype in enumerate(dict.fromkeys([*formats, *targets]))
    ]
    take(Turns(programs, within.trouble))
    return findings
