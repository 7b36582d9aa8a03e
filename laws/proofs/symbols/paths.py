"""Runs ordinary Python on z3's unknowns, once for each way through its branches."""

from collections.abc import Iterator
from typing import Any

from gradlaw.laws.proofs.prover import Prover, Term, is_satisfiable, z3


class Path:
    """One way through the code, and the conditions under which it is taken."""

    def __init__(self, prover: Prover, solver: Any, planned: list[bool], *, by_bits: bool) -> None:
        self.prover, self._solver, self.by_bits = prover, solver, by_bits
        self.planned, self.taken = planned, list[bool]()
        self.untaken: list[list[bool]] = []
        self.conditions: list[Term] = []
        self.owed: list[Term] = []
        """What must be true for the symbols to have acted as Python's own numbers do."""
        self._decided: dict[int, tuple[Term, bool]] = {}

    def assume(self, *conditions: "Truth") -> None:
        for condition in conditions:
            self._add(condition.term)

    def _add(self, term: Term) -> None:
        self.conditions.append(term)
        self._solver.add(term)

    def decide(self, term: Term) -> bool:
        """Takes a branch. If the other one is possible too, it is kept for a later path."""
        if term.get_id() in self._decided:
            return self._decided[term.get_id()][1]
        if len(self.taken) < len(self.planned):
            choice = self.planned[len(self.taken)]
        else:
            choice = self._is_possible(term)
            if choice and self._is_possible(z3.Not(term)):
                self.untaken.append([*self.taken, False])
        self.taken.append(choice)
        self._decided[term.get_id()] = term, choice  # the term is kept, or z3 would reuse its id
        self._add(term if choice else z3.Not(term))
        return choice

    def _is_possible(self, term: Term) -> bool:
        return is_satisfiable(self._solver, term)

    def prove(self, claim: "Truth | Term", about: object) -> None:
        """Claims something of all the values that take this path."""
        claimed = z3.And(claim.term if isinstance(claim, Truth) else claim, *self.owed)
        implication = z3.Implies(z3.And(self.conditions), claimed)
        self.prover.valid(implication, about, by_bits=self.by_bits)


def paths(prover: Prover, *, by_bits: bool = False) -> Iterator[Path]:
    """The body of a loop over these is run until every possible branch in it has been taken."""
    plans: list[list[bool]] = [[]]
    solver = prover.solver()
    while plans:
        solver.push()
        path = Path(prover, solver, plans.pop(), by_bits=by_bits)
        yield path
        solver.pop()
        plans += path.untaken


class Truth:
    """The result of a comparison. An `if` on it forks the path."""

    def __init__(self, path: Path, term: Term) -> None:
        self.path, self.term = path, term

    def __bool__(self) -> bool:
        return self.path.decide(self.term)


class Symbol:
    """An integer that may be any of many. It has no hash, so no cache can mistake it for one."""

    __hash__ = None  # type: ignore[assignment]

    def __init__(self, path: Path, term: Term) -> None:
        self.path, self.term = path, term

    def __repr__(self) -> str:
        return "?"

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __eq__(self, other: Any) -> Truth:  # type: ignore[override]
        return Truth(self.path, self.term == term_of(other))

    def __ne__(self, other: Any) -> Truth:  # type: ignore[override]
        return Truth(self.path, self.term != term_of(other))

    def __lt__(self, other: Any) -> Truth:
        return Truth(self.path, self.term < term_of(other))

    def __le__(self, other: Any) -> Truth:
        return Truth(self.path, self.term <= term_of(other))

    def __gt__(self, other: Any) -> Truth:
        return Truth(self.path, self.term > term_of(other))

    def __ge__(self, other: Any) -> Truth:
        return Truth(self.path, self.term >= term_of(other))


def term_of(number: Any) -> Term:
    return number.term if isinstance(number, Symbol | Truth) else number
