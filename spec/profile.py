"""A profile: the conventions and ULP limits under which a backend is judged."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from math import inf
from types import MappingProxyType
from typing import NamedTuple

from gradlaw.spec.conventions import (
    BUDGETED,
    CONVENTIONS,
    MULTIPLYING,
    PROGRAM,
    SPEC_ULPS,
    ULPS,
    most_ulps,
)
from gradlaw.spec.families import TRANSCENDENTAL
from gradlaw.spec.formats import FORMATS, Format, float32
from gradlaw.spec.program import Program
from gradlaw.spec.units import DECLARABLE, Unit, poorest

_USUAL_BUDGETS = {
    (op, dtype): min(SPEC_ULPS, most_ulps(dtype)) if op in TRANSCENDENTAL else 0
    for op in BUDGETED
    for dtype in FORMATS.values()
}


class Scope(NamedTuple):
    """Where a convention is fixed."""

    convention: str
    op: str
    dtype: Format


class ErrorLimit(NamedTuple):
    """How far a function may be from its exact value, as a standard puts it (`bound.stated`)."""

    ulps: float = 0
    per_unit: float = 0
    """Further ULPs, for each unit of the operand's magnitude."""
    absolute: float = 0
    between: tuple[float, float] = (-inf, inf)
    """The operands that it holds for. For `div`, the divisor's magnitudes."""
    formula: str = ""
    """One of `INHERITED`, whose error the function may have."""


ErrorLimits = Mapping[tuple[str, Format], tuple[ErrorLimit, ...]]

INHERITED = {
    "1 / rsqrt(x)": "sqrt",
    "x * rsqrt(x)": "sqrt",
    "exp2(y * log2(x))": "pow",
    "sinh(x) / cosh(x)": "tanh",
    "(exp(2 * x) - 1) / (exp(2 * x) + 1)": "tanh",
    "1 / (1 + exp(-x))": "sigmoid",
}


class Multiplier(NamedTuple):
    """What takes a backend's products."""

    tf32: str = "unused"
    unit: Unit | None = None
    dtype: Format = float32
    """That of the factors, as the unit reads them."""


class Leeway(NamedTuple):
    """What a user's kernel may do that its formula does not (spec/bounds.md)."""

    dtype: Format
    """That of the results. Any op may be rounded as coarsely."""
    accumulator: str = "stepwise"
    apart: frozenset[str] = frozenset()
    """The steps that read nothing of that format, and so keep their own."""
    ties: tuple[str, str] = ("first", "first")
    """Where the gradient of a tie goes: between two tensors, and along a row."""
    blurs: bool = False
    """Whether the operands count as off by a rounding, so that a loss of accuracy passes."""
    counting: frozenset[str] = frozenset()
    """The steps that only spell the arithmetic of integers in float64."""
    slack: Mapping[str, float] = MappingProxyType({})
    """An absolute error that a result may have besides, as a loss of accuracy."""


@dataclass(frozen=True)
class Profile:
    """With nothing given, this is `--profile spec`."""

    departures: Mapping[Scope, str] = field(default_factory=dict)
    """Every convention whose value is not the spec's."""
    ulps: Mapping[tuple[str, Format], int] = field(default_factory=dict)
    exact: bool = False
    """Only the reference's words pass."""
    probed: bool = field(default=False, compare=False)
    """Nobody has declared its conventions, so they excuse no gross result."""
    fused: bool = False
    """A program's steps are the formula of one kernel, which may be written another way."""
    leeway: Leeway | None = None
    error_limits: ErrorLimits = field(default_factory=dict)
    """A function that has some has no ULP limit."""

    def value(self, convention: str, op: str, dtype: Format) -> str:
        if not dtype.is_float and CONVENTIONS[convention].reaches_kinds:
            departing = (f for f in FORMATS.values() if (convention, op, f) in self.departures)
            dtype = next(departing, dtype)
        return self.departures.get(Scope(convention, op, dtype), CONVENTIONS[convention].values[0])

    @cached_property
    def budgets(self) -> dict[tuple[str, Format], int]:
        return {**_USUAL_BUDGETS, **self.ulps, **dict.fromkeys(self.error_limits, 0)}

    @cached_property
    def limits_in_force(self) -> ErrorLimits:
        """With the budgets of `div`, which no function's bound would see."""
        of_div = {key: (ErrorLimit(n),) for key, n in self.ulps.items() if key[0] == "div" and n}
        return {**of_div, **self.error_limits}

    def multiplier(self, op: str, dtype: Format) -> Multiplier:
        unit = DECLARABLE.get(self.value("matrix_unit", op, dtype))
        return Multiplier(self.value("tf32", op, dtype), unit, dtype)

    @cached_property
    def poorest_multiplier(self) -> Multiplier:
        """For what runs through all of a program's ops."""
        ways = {value for name, value in self.choices if name == "tf32"}
        scopes = [scope for scope in self.departures if scope.convention == "matrix_unit"]
        units = (DECLARABLE[self.departures[scope]] for scope in scopes)
        return Multiplier(
            "either" if len(ways) > 1 else next(iter(ways), "unused"),
            min(units, key=lambda unit: unit.kept, default=None),
            max((x.dtype for x in scopes), key=lambda dtype: dtype.min_exponent, default=float32),
        )

    @cached_property
    def saturating(self) -> frozenset[Format]:
        return frozenset(x.dtype for x in self.departures if x.convention == "overflow")

    @cached_property
    def clipping(self) -> frozenset[Format]:
        """Those of them in which no infinity may stay one."""
        return frozenset(x for x in self.saturating if not x.has_infinity)

    def changed(self, values: Mapping[Scope, str]) -> "Profile":
        departures = {
            scope: value
            for scope, value in {**self.departures, **values}.items()
            if value != CONVENTIONS[scope.convention].values[0]
        }
        return replace(self, departures=departures)

    def in_every_product(self, name: str, values: Mapping[Format, str]) -> "Profile":
        pairs = product(MULTIPLYING, values.items())
        return self.changed({Scope(name, op, dtype): value for op, (dtype, value) in pairs})

    def with_tf32(self) -> "Profile":
        """At any size, on any known unit."""
        unit = self.in_every_product("matrix_unit", {float32: str(poorest(float32))})
        return unit.in_every_product("tf32", {float32: "either"})

    def without(self, conventions: Collection[str]) -> "Profile":
        kept = {s: value for s, value in self.departures.items() if s.convention not in conventions}
        ulps = self.ulps
        if ULPS in conventions:
            ulps = {key: n for key, n in ulps.items() if n <= SPEC.budgets[key]}
        return replace(self, departures=kept, ulps=ulps)

    def labels(self, program: Program) -> dict[str, str]:
        """Each departure, as `name = value`, with its name. It is for `bearing_on(program)`."""
        named = {f"{s.convention} = {value}": s.convention for s, value in self.departures.items()}
        formats, ops = {x.dtype for x in program.inputs.values()}, program.ops
        for (op, dtype), budget in self.ulps.items():
            if op in ops and dtype in formats and budget > SPEC.budgets[op, dtype]:
                named[f"{ULPS} = above the spec's"] = ULPS
        return named

    @cached_property
    def _by_op(self) -> dict[str, list[Scope]]:
        scopes: dict[str, list[Scope]] = {}
        for scope in self.departures:
            scopes.setdefault(scope.op, []).append(scope)
        return scopes

    def bearing_on(self, program: Program) -> "Profile":
        """Only the departures that belong to the program's ops and formats."""
        formats = {signature.dtype for signature in program.signatures.values()}
        scopes = [s for op in (*sorted(program.ops), PROGRAM) for s in self._by_op.get(op, ())]
        has_kinds = not all(dtype.is_float for dtype in formats)
        kept = (
            s
            for s in scopes
            if s.dtype in formats or (has_kinds and CONVENTIONS[s.convention].reaches_kinds)
        )
        return replace(self, departures={scope: self.departures[scope] for scope in kept})

    @property
    def strictness(self) -> str:
        """As a report names one that was not probed."""
        return "exact" if self.exact else "given" if self != SPEC else "spec"

    @property
    def binds(self) -> bool:
        """Whether the spec's own words could be wrong under this profile."""
        return bool(self.binding)

    @property
    def binding(self) -> set[str]:
        return {name for name, value in self.choices if value in CONVENTIONS[name].binding}

    @property
    def sums_narrowly(self) -> bool:
        names = ("accumulator", "gradient_accumulator")
        is_granted = self.leeway is not None and self.leeway.accumulator == "narrow"
        return is_granted or any((name, "narrow") in self.choices for name in names)

    @cached_property
    def choices(self) -> frozenset[tuple[str, str]]:
        """Each departure's convention and value, in whichever ops and formats it holds."""
        return frozenset((scope.convention, value) for scope, value in self.departures.items())


SPEC = Profile()
EXACT = Profile(exact=True)
