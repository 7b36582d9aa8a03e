"""Each kind of reply gets its verdict, at each level of strictness."""

from typing import Any

import numpy as np

from gradlaw.engine.interpreter import answer
from gradlaw.fast.kernels import FAST
from gradlaw.laws.judge import replies
from gradlaw.laws.proofs.grids import Experiment, gradient_by, step, words_of
from gradlaw.laws.proofs.proof import Control, Strength, proof
from gradlaw.laws.proofs.prover import Prover
from gradlaw.laws.search import ulps
from gradlaw.spec.cases import NotOffered, Outputs, Refused, Reply
from gradlaw.spec.families import FUNCTIONS
from gradlaw.spec.formats import FORMATS, float32, float64
from gradlaw.spec.profile import EXACT, SPEC, Profile
from gradlaw.spec.program import Program
from gradlaw.spec.verdicts import Verdict
from gradlaw.spec.words import Words

_LEVELS = {
    "--exact": EXACT,
    "--profile spec": SPEC,
    "a file with 8 ULP": Profile(ulps={("exp", float32): 8}),
}


def _exp_of_zero(ulps_off: int) -> Outputs:
    return Outputs({"y": Words.pack(float32, (), [float32.one + ulps_off])})


def _situations() -> list[tuple[Program, Reply, str]]:
    """A case, a reply, and the verdict at each level, or one verdict for all."""
    zero, far = np.array(0.0), {"x": np.array(1e30), "g": np.array(1.0)}
    valid = Experiment(float32, {"x": zero}, [step("exp", "x")]).program
    invalid = Experiment(float32, {"x": zero}, [step("sum_along", "x", axis=0)]).program
    in_doubt = Experiment(float32, far, [step("log", "x"), gradient_by("x")]).program
    return [
        (valid, _exp_of_zero(0), "exact"),
        (valid, _exp_of_zero(4), "violation allowed allowed"),
        (valid, _exp_of_zero(8), "violation violation allowed"),
        (valid, _exp_of_zero(9), "violation"),
        (valid, Outputs({"y": words_of(1, float64)}), "violation"),
        (valid, Outputs({"y": words_of(np.ones(1), float32)}), "violation"),
        (valid, Outputs({}), "error"),
        (valid, Refused("BadAxis"), "violation"),
        (valid, Refused("TooLarge"), "unsupported"),
        (valid, NotOffered("exp"), "unsupported"),
        (invalid, Refused("any name"), "exact"),
        (invalid, _exp_of_zero(0), "violation"),
        (invalid, NotOffered("sum_along"), "unsupported"),
        (
            in_doubt,
            Outputs({"gradient": words_of(0, float32)}),
            "violation inconclusive inconclusive",
        ),
    ]


def _never_exact(real: Any, program: Program, reply: Reply, expected: Reply, level: Profile) -> Any:
    return real(program, reply, expected, SPEC if level.exact else level)


@proof(
    "judge.verdicts",
    clauses=["verdict.meaning", "verdict.strictness"],
    bounds="one example of each of 14 kinds of reply, under `--exact`, `--profile spec` and a file",
    strength=Strength.ENUMERATED,
    controls=[Control("freedoms under `--exact`", replies, "judge", _never_exact)],
)
def each_kind_of_reply_has_its_verdict(prover: Prover) -> None:
    """A reply gets the verdict that the tables give it, at each level of strictness."""
    for program, reply, verdicts in _situations():
        refusal = program.refusal()
        expected = Refused(type(refusal).__name__) if refusal else answer(program, FAST)
        for (level, profile), owed in zip(_LEVELS.items(), verdicts.split() * 3, strict=False):
            verdict = replies.judge(program, reply, expected, profile).verdict
            prover.same(verdict, Verdict(owed), f"{reply} under {level}")


@proof(
    "judge.probed_budget",
    clauses=["verdict.freedoms"],
    bounds="every function and format; measured errors from 0 to 64 ULP",
    strength=Strength.ENUMERATED,
    controls=[
        Control(
            "a budget that may equal the error",
            ulps,
            "budget_for",
            lambda real, op, dtype, measured: real(op, dtype, max(measured - 1, 0)),
        )
    ],
)
def a_budget_is_the_next_power_of_two(prover: Prover) -> None:
    """A probed budget is the first power of two above the error, up to 16, or 1 in 8 bits. An
    exact `sqrt` gets none."""
    for op in FUNCTIONS:
        for dtype in FORMATS.values():
            for measured in range(65):
                owed = min(1 << measured.bit_length(), 1 if dtype.bits == 8 else 16)
                owed *= op != "sqrt" or measured > 0
                prover.same(ulps.budget_for(op, dtype, measured), owed, (op, dtype, measured))
