"""Runs a proof on the shipped code, and then on each of its controls."""

from enum import StrEnum
from typing import NamedTuple

from gradlaw.laws.proofs.proof import Proof
from gradlaw.laws.proofs.prover import Prover, Refuted, Undecided
from gradlaw.spec.errors import UnsafeFloatMode


class Answer(StrEnum):
    HOLDS = "holds"
    REFUTED = "refuted"
    UNKNOWN = "unknown"
    ERROR = "error"


class Attempt(NamedTuple):
    answer: Answer
    cases: int = 0
    reason: str = ""


class Outcome(NamedTuple):
    proof: str
    shipped: Attempt
    controls: dict[str, Attempt]
    """Empty unless the proof holds: a fault planted in faulty code shows nothing."""

    @property
    def rejected(self) -> list[str]:
        """Only a counterexample rejects a control. A crash or a time-out does not."""
        return [name for name, made in self.controls.items() if made.answer is Answer.REFUTED]

    @property
    def passes(self) -> bool:
        return self.shipped.answer is Answer.HOLDS and len(self.rejected) == len(self.controls)


def attempt(proof: Proof, timeout: float) -> Attempt:
    prover = Prover(timeout)
    try:
        proof.body(prover)
    except Refuted as refuted:
        return Attempt(Answer.REFUTED, reason=str(refuted))
    except Undecided as undecided:
        return Attempt(Answer.UNKNOWN, reason=str(undecided))
    except (MemoryError, UnsafeFloatMode):
        raise
    except Exception as error:  # edited code may raise anything, or do what a symbol cannot
        return Attempt(Answer.ERROR, reason=f"{type(error).__name__}: {error}")
    if not prover.cases:
        return Attempt(Answer.ERROR, reason="it made no claim")
    return Attempt(Answer.HOLDS, prover.cases)


def outcome_of(proof: Proof, timeout: float) -> Outcome:
    shipped, controls = attempt(proof, timeout), {}
    for control in proof.controls if shipped.answer is Answer.HOLDS else ():
        with control.planted():
            controls[control.name] = attempt(proof, timeout)
    return Outcome(proof.name, shipped, controls)
