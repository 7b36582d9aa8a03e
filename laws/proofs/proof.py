"""A proof: a plain function that makes claims, with its clauses, its bounds and its controls."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from gradlaw.laws.proofs.prover import Prover


class Strength(StrEnum):
    """How a clause is known to hold, from the strongest down."""

    PROVED = "proved"
    """On symbols or by z3, and so for every value within the bounds."""
    ENUMERATED = "enumerated"
    """By running every case of a finite set."""
    TESTED = "tested"
    """By a law, on sampled cases."""


@dataclass(frozen=True)
class Control:
    """A wrong variant of one piece of the shipped code, which a proof must reject."""

    name: str
    owner: object
    """The class or module that holds the piece."""
    attribute: str
    variant: Callable[..., Any]
    """Called in the piece's place, with the real piece as an added first argument."""

    @contextmanager
    def planted(self) -> Iterator[None]:
        real, own = getattr(self.owner, self.attribute), vars(self.owner).get(self.attribute)

        def wrong(*arguments: Any, **named: Any) -> Any:
            return self.variant(real, *arguments, **named)

        setattr(self.owner, self.attribute, wrong)
        try:
            yield
        finally:
            if own is None:  # it is inherited
                delattr(self.owner, self.attribute)
            else:
                setattr(self.owner, self.attribute, own)


Body = Callable[[Prover], None]


@dataclass(frozen=True)
class Proof:
    name: str
    body: Body
    statement: str
    strength: Strength
    clauses: tuple[str, ...]
    """It is listed under the first."""
    bounds: str
    """What it covers. It says nothing of any other case."""
    controls: tuple[Control, ...]


PROOFS: dict[str, Proof] = {}


def proof(
    name: str,
    *,
    clauses: Sequence[str],
    bounds: str,
    controls: Sequence[Control],
    strength: Strength = Strength.PROVED,
    statement: str = "",
) -> Callable[[Body], Body]:
    """Enters a proof in the catalogue. Unless one is given, its statement is its docstring."""

    def enter(body: Body) -> Body:
        if name in PROOFS or not controls:
            raise ValueError(f"the proof {name} needs a name of its own, and a control")
        text = statement or inspect.cleandoc(body.__doc__ or "").split("\n\n")[0]
        cited = tuple(dict.fromkeys(clauses))
        PROOFS[name] = Proof(
            name, body, " ".join(text.split()), strength, cited, bounds, tuple(controls)
        )
        return body

    return enter
