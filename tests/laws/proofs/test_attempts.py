"""A proof passes only if it holds, makes a claim, and refutes each of its controls."""

from dataclasses import replace

import pytest

from gradlaw.laws.proofs.attempts import Answer, attempt, outcome_of
from gradlaw.laws.proofs.catalogue import PROOFS
from gradlaw.laws.proofs.proof import Control, proof
from gradlaw.reference import loops
from gradlaw.reference.loops import Loops
from gradlaw.spec import shapes
from gradlaw.spec.ops import OPS

SUM = PROOFS["sum.terms"]


def test_a_control_is_taken_out_again():
    before = dict(vars(Loops)), dict(vars(OPS["add"]))
    inherited = Control("inherited", OPS["add"], "result_shape", lambda real, *given: real(*given))
    outcome_of(replace(SUM, controls=(*SUM.controls, inherited)), 60)
    assert (dict(vars(Loops)), dict(vars(OPS["add"]))) == before


@pytest.mark.parametrize(
    ("variant", "answer"),
    [(lambda real, *given: real(*given), Answer.HOLDS), (lambda *_: 1 / 0, Answer.ERROR)],
)
def test_a_harmless_control_or_one_that_crashes_is_not_rejected(variant, answer):
    outcome = outcome_of(replace(SUM, controls=(Control("weak", Loops, "total", variant),)), 60)
    assert outcome.controls["weak"].answer is answer
    assert not outcome.passes and not outcome.rejected


def test_a_proof_that_claims_nothing_fails():
    assert not outcome_of(replace(SUM, body=lambda prover: None), 60).passes


@pytest.mark.parametrize(("name", "controls"), [("new", []), ("sum.terms", SUM.controls)])
def test_a_proof_needs_a_control_and_a_name_of_its_own(name, controls):
    with pytest.raises(ValueError, match="needs a name of its own, and a control"):
        proof(name, clauses=["sum.order"], bounds="none", controls=controls)(SUM.body)


def short_at_one_size(real, size, dilation):
    return real(size, dilation) - (1 if size == 977 else 0)


def wrong_at_rank_4(real, index, shape):
    return real(index[::-1] if index == (0, 1, 2, 2) and shape == (3,) * 4 else index, shape)


@pytest.mark.parametrize(
    ("name", "fault", "shown"),
    [
        ("reduce_to.terms", (loops, "unstretched", wrong_at_rank_4), "[3, 3, 3, 3]"),
        ("images.in_bounds", (shapes, "window_span", short_at_one_size), "977"),
    ],
)
def test_a_fault_in_one_corner_is_found_and_named(name, fault, shown):
    with Control("rare", *fault).planted():
        made = attempt(PROOFS[name], 600)
    assert made.answer is Answer.REFUTED and shown in made.reason
