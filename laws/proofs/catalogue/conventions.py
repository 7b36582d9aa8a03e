"""The judge's model of each convention accepts a backend that follows it, and tells it apart."""

from functools import partial
from itertools import product
from typing import Any

import numpy as np

from gradlaw.engine.interpreter import answer
from gradlaw.fast.kernels import FAST
from gradlaw.laws.generators.sketch import invalid_programs
from gradlaw.laws.judge import replies
from gradlaw.laws.proofs.departures import DEPARTURES
from gradlaw.laws.proofs.edge_departures import EDGE_DEPARTURES
from gradlaw.laws.proofs.grids import step, words_of
from gradlaw.laws.proofs.proof import Body, Control, Strength, proof
from gradlaw.laws.proofs.prover import Prover
from gradlaw.spec.cases import Outputs, Refused
from gradlaw.spec.conventions import CONVENTIONS
from gradlaw.spec.families import FORWARD_OPS
from gradlaw.spec.formats import FORMATS, float8_e5m2, float32, int64
from gradlaw.spec.profile import SPEC, Profile, Scope
from gradlaw.spec.program import Program
from gradlaw.spec.verdicts import Verdict
from gradlaw.spec.words import Words

_DEPARTURES = DEPARTURES | EDGE_DEPARTURES


def _everywhere(name: str, value: str) -> Profile:
    convention = CONVENTIONS[name]
    scopes = (Scope(name, op, dtype) for op in convention.ops for dtype in convention.formats)
    return SPEC.changed(dict.fromkeys(scopes, value))


def _always(name: str, value: str) -> Control:
    def judge(real: Any, program: Program, reply: Any, expected: Any, profile: Profile) -> Any:
        return real(program, reply, expected, _everywhere(name, value))

    return Control(f"a judge that always takes `{value}`", replies, "judge", judge)


def _tells_apart(prover: Prover, name: str, program: Program, given: dict[str, Words]) -> None:
    """`given` has the program's one output under each value but the spec's."""
    convention, expected, (output,) = CONVENTIONS[name], answer(program, FAST), program.outputs
    given = {convention.values[0]: expected.values[output], **given}
    for place, followed in enumerate(convention.values):
        # `probe` takes the first value that accepts, so no earlier one may.
        for value in convention.values[: place + 1]:
            reply = Outputs({output: given[followed]})
            verdict = replies.judge(program, reply, expected, _everywhere(name, value)).verdict
            right = verdict.passes if value == followed else verdict is Verdict.VIOLATION
            about = f"under {name} = {value}, a backend with {followed} is {verdict}"
            prover.holds(right, about, given[followed].size)


@np.errstate(all="ignore")
def _follows_its_text(name: str, prover: Prover) -> None:
    experiment = _DEPARTURES[name].experiment()
    program = experiment.program
    dtype = program.signatures[program.outputs[0]].dtype
    given = {
        value: words_of(model(**experiment.inputs), dtype)
        for value, model in _DEPARTURES[name].models.items()
    }
    _tells_apart(prover, name, program, given)


def _rewrites_payloads(prover: Prover) -> None:
    dtype, words = float8_e5m2, range(256)
    x = Words.pack(dtype, (256,), words)
    program = Program({"x": x}, (step("reshape", "x", shape=x.shape),), ("y",))
    rewritten = Words.pack(dtype, x.shape, (dtype.nan if dtype.is_nan(w) else w for w in words))
    _tells_apart(prover, "nan_payload", program, {"rewritten": rewritten})


_EXPERIMENTS: dict[str, tuple[str, Body]] = {
    **{name: (each.bounds, partial(_follows_its_text, name)) for name, each in _DEPARTURES.items()},
    "nan_payload": ("`reshape` of every word of float8_e5m2", _rewrites_payloads),
}

for _name, (_bounds, _body) in _EXPERIMENTS.items():
    _values = CONVENTIONS[_name].values
    proof(
        f"judge.{_name}",
        statement=(
            f"A backend that follows a value of `{_name}` passes under it, and is a violation"
            " under each earlier value."
        ),
        clauses=[CONVENTIONS[_name].clause],
        bounds=f"each value; {_bounds}",
        strength=Strength.ENUMERATED,
        controls=[_always(_name, _values[0]), _always(_name, _values[-1])],
    )(_body)


@proof(
    "judge.negative_index",
    clauses=[CONVENTIONS["negative_index"].clause],
    bounds="`take` of each index of an axis of 3, under each value",
    strength=Strength.ENUMERATED,
    controls=[_always("negative_index", "counted"), _always("negative_index", "refused")],
)
def only_a_negative_index_may_be_refused(prover: Prover) -> None:
    """A refusal of a valid index is a violation, unless it is negative and the profile says so."""
    for value, index in product(CONVENTIONS["negative_index"].values, range(-3, 3)):
        inputs = {"x": words_of(np.ones(3), float32), "i": words_of(index, int64)}
        program = Program(inputs, (step("take", "x", "i", axis=0),), ("y",))
        profile, refusal = _everywhere("negative_index", value), Refused("IndexError")
        verdict = replies.judge(program, refusal, answer(program, FAST), profile).verdict
        owed = Verdict.UNSUPPORTED if index < 0 and value == "refused" else Verdict.VIOLATION
        prover.same(verdict, owed, f"the index {index}, under {value}")


_EXCUSES = {
    "mixed_formats": "FormatMismatch",
    "bad_rank": "BadRank",
    "bad_extent": "BadExtent",
    "bad_index": "BadIndex",
    "oversized_window": "WindowDoesNotFit",
}


@proof(
    "judge.refusals",
    clauses=[CONVENTIONS[name].clause for name in _EXCUSES],
    bounds="each of the five conventions, with every invalid float32 case of `op.refusals`",
    strength=Strength.ENUMERATED,
    controls=[_always("bad_rank", "refused"), _always("bad_rank", "accepted")],
)
def a_convention_excuses_one_error(prover: Prover) -> None:
    """A result where the spec refuses is allowed just when the profile accepts that error."""
    profiles = {name: _everywhere(name, "accepted") for name in _EXCUSES}
    for op in FORWARD_OPS:
        for program in invalid_programs(op, float32, list(FORMATS.values())):
            error = type(program.refusal()).__name__
            for name, profile in profiles.items():
                verdict = replies.judge(program, Outputs({}), Refused(error), profile).verdict
                owed = Verdict.ALLOWED if _EXCUSES[name] == error else Verdict.VIOLATION
                prover.same(verdict, owed, f"{op}, {error}, under {name} = accepted")
