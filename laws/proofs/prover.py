"""What a proof makes its claims to. The first claim that fails ends the proof."""

from importlib import import_module
from typing import Any

Term = Any
"""A z3 expression."""


class _ImportedOnUse:
    """z3 is an extra, and the proofs are listed without it."""

    def __getattr__(self, name: str) -> Any:
        found = vars(self)[name] = getattr(import_module("z3"), name)
        return found


z3: Any = _ImportedOnUse()

_LONGEST = 300
_TO_SAT = "simplify fpa2bv simplify propagate-values ackermannize_bv bit-blast aig sat"


class Refuted(Exception):
    """A claim is false. The message gives the counterexample."""


class Undecided(Exception):
    """z3 gave no answer, so the claim is neither proved nor refuted."""


class Prover:
    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        """Seconds for one question to z3."""
        self.cases = 0

    def holds(self, claim: object, about: object, cases: int = 1) -> None:
        if not claim:
            raise Refuted(str(about))
        self.cases += cases

    def same(self, got: Any, expected: Any, about: object) -> None:
        if got != expected:
            raise Refuted(f"{about}: {_first_difference(got, expected)}")
        self.cases += 1

    def valid(self, claim: Term, about: object, *, by_bits: bool = False) -> None:
        """Claims that a formula is true for all values of its unknowns.

        `by_bits` makes one SAT problem of it, which is the quickest way for floating point.
        """
        if by_bits:
            # In a shared context, z3's time would depend on which proofs ran before.
            context = z3.Context()
            solver = self._limited(z3.Then(*_TO_SAT.split(), ctx=context).solver())
            claim = claim.translate(context)
        else:
            solver = self.solver()
        solver.add(z3.Not(claim))
        if is_satisfiable(solver):
            raise Refuted(f"{about}, at {assignment(solver.model())}")
        self.cases += 1

    def solver(self) -> Any:
        return self._limited(z3.SimpleSolver())

    def _limited(self, solver: Any) -> Any:
        solver.set(timeout=max(1, round(1000 * self.timeout)))
        return solver


def is_satisfiable(solver: Any, *assumptions: Term) -> bool:
    answer = solver.check(*assumptions)
    if answer == z3.unknown:
        raise Undecided(f"z3 gave no answer: {solver.reason_unknown()}")
    return bool(answer == z3.sat)


def assignment(model: Any) -> str:
    named = [unknown for unknown in model if "!" not in unknown.name()]  # z3's own names have one
    values = {unknown.name(): model[unknown] for unknown in named if not unknown.arity()}
    return ", ".join(
        f"{name} = {hex(value.as_long()) if z3.is_bv_value(value) else value}"
        for name, value in sorted(values.items())
    )


def _first_difference(got: Any, expected: Any) -> str:
    while type(got) is type(expected) and isinstance(got, tuple | list):
        if len(got) != len(expected) or all(isinstance(part, int) for part in got):
            break
        got, expected = next(pair for pair in zip(got, expected, strict=True) if pair[0] != pair[1])
    return f"got {str(got)[:_LONGEST]}, expected {str(expected)[:_LONGEST]}"
