"""From a program and a backend's reply to a verdict (clause `verdict.meaning`)."""

from collections.abc import Iterator, Mapping

import numpy as np

from gradlaw.laws.judge.distances import is_same
from gradlaw.laws.judge.rule import Ruling, judgement_of, rule_on
from gradlaw.laws.judge.steps import Walk
from gradlaw.spec.cases import NotOffered, Outputs, Refused, Reply
from gradlaw.spec.conventions import ACCEPTANCES, CONVENTIONS
from gradlaw.spec.errors import brief
from gradlaw.spec.families import FUNCTIONS, FUSED
from gradlaw.spec.profile import Profile
from gradlaw.spec.program import Program, Step
from gradlaw.spec.shapes import Signature
from gradlaw.spec.verdicts import Aspect, Fault, Judgement, Verdict, violation
from gradlaw.spec.words import Words

Values = Mapping[str, Words]


def judge(program: Program, reply: Reply, expected: Reply, profile: Profile) -> Judgement:
    """`expected` is the spec's reply to the program."""
    if isinstance(reply, NotOffered):
        return Judgement(Verdict.UNSUPPORTED, reply.reason)
    if not isinstance(expected, Outputs):
        return _judge_refusal(program, reply, profile)
    if isinstance(reply, Refused):
        if reply.error == "TooLarge":
            return Judgement(Verdict.UNSUPPORTED, reply.message or "too large for the backend")
        said = f"{reply.error}: {reply.message}".removesuffix(": ")
        return violation(Fault(Aspect.REFUSED, f"It refused a valid case, with {said}"))
    return misshapen(program, reply.values) or _judge_values(
        program, {name: reply.values[name] for name in program.outputs}, expected.values, profile
    )


def _judge_refusal(program: Program, reply: Reply, profile: Profile) -> Judgement:
    refusal, step = program.refusal(), program.refused_step
    if step is None or type(refusal).__name__ == "TooLarge":
        return Judgement(Verdict.INCONCLUSIVE, "the case is past gradlaw's own limits")
    if isinstance(reply, Refused):
        return Judgement(Verdict.EXACT)
    error = type(refusal).__name__
    dtype = next(iter(program.inputs.values())).dtype
    if error in ACCEPTANCES and profile.value(ACCEPTANCES[error], step.op, dtype) == "accepted":
        return Judgement(Verdict.ALLOWED, f"{ACCEPTANCES[error]} = accepted")
    message = f"It gave a result where the spec refuses, with {error}: {refusal}"
    return violation(Fault(Aspect.ACCEPTED, message, step.out))


def misshapen(program: Program, values: Values) -> Judgement | None:
    for name in program.outputs:
        if name not in values:
            message = f"Its reply leaves out the output {brief(name)}."
            return Judgement(Verdict.ERROR, fault=Fault(Aspect.CRASH, message))
    for name, signature in program.signatures.items():
        if name in program.outputs and (values[name].dtype, values[name].shape) != signature:
            given = Signature(values[name].dtype, values[name].shape)
            message = f"The format or shape of {name} is wrong: it is {given}, not {signature}."
            return violation(Fault(Aspect.SIGNATURE, message, name))
    return None


@np.errstate(all="ignore")
def _judge_values(
    program: Program, values: Values, expected: Values, profile: Profile
) -> Judgement:
    order = [name for name in program.signatures if name in values]
    different = [name for name in order if not is_same(expected[name], values[name])]
    profile = profile.bearing_on(program)
    if not different and not profile.binds:
        return Judgement(Verdict.EXACT)
    # A NaN may lose its payload on the way into a library.
    inputs = (name for name in different if name in program.inputs)
    kept = (rule_on(x, expected[x], values[x], owes_payload=profile.exact) for x in inputs)
    if (judgement := judgement_of(kept, Aspect.MUTATION)).fault:
        return judgement
    judgement = judgement_of(rulings(program, values, expected, profile))
    if different and judgement.verdict.passes:
        return Judgement(Verdict.ALLOWED, _freedom(program, different[0]))
    return judgement


def rulings(
    program: Program, shown: Values, expected: Values, profile: Profile
) -> Iterator[Ruling]:
    """On each step that the backend shows."""
    if profile.exact:
        names = (step.out for step in program.steps if step.out in shown)
        yield from (rule_on(x, expected[x], shown[x], owes_payload=True) for x in names)
        return
    for step, allowed in Walk(program, shown, profile).allowed():
        owes = _owes_payload(step, {**program.inputs, **expected}, shown, profile)
        yield rule_on(step.out, expected[step.out], shown[step.out], allowed, owes_payload=owes)


def _owes_payload(step: Step, expected: Values, shown: Values, profile: Profile) -> bool:
    """A step that only moves or selects words does, unless an earlier step has changed them."""
    if step.op not in CONVENTIONS["nan_payload"].ops:
        return False
    if profile.value("nan_payload", step.op, shown[step.out].dtype) == "rewritten":
        return False
    return all(x in expected and shown.get(x, expected[x]) == expected[x] for x in step.names)


def _freedom(program: Program, name: str) -> str:
    """The freedom that the first differing value can have used."""
    op = next((step.op for step in program.steps if step.out == name), None)
    if op is None:
        return "NaN payload of an input"
    if op == "grad":
        return "gradient formula or order"
    if op in FUNCTIONS:
        return "ULP budget"
    return "fused formula" if op in FUSED else "order of summation"


def conventions_needed(
    program: Program, reply: Reply, expected: Reply, profile: Profile, known: set[str]
) -> set[str]:
    """The departures, as `name = value`, without which an allowed reply would not be.

    The set is empty if the spec's freedoms suffice. Those in `known` are not tried again.
    """
    profile = profile.bearing_on(program)

    def needs(conventions: set[str]) -> bool:
        return not judge(program, reply, expected, profile.without(conventions)).verdict.passes

    named = {f"{s.convention} = {value}": s.convention for s, value in profile.departures.items()}
    named = {label: name for label, name in named.items() if name not in ACCEPTANCES.values()}
    if not named or not needs(set(named.values())):
        return set()
    untried = {label: name for label, name in named.items() if label not in known}
    if not untried or not needs(set(untried.values())):
        return known & set(named)
    return {label for label, name in untried.items() if needs({name})} or set(untried)
