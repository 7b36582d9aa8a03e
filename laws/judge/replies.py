"""From a program and a backend's reply to a verdict (clause `verdict.meaning`)."""

from collections.abc import Mapping

import numpy as np

from gradlaw.fast.arrays import Array, as_float64, to_array
from gradlaw.laws.bounds.enclosure import Enclosure
from gradlaw.laws.judge.distances import differing, flat_words, is_nan, is_same
from gradlaw.laws.judge.steps import Walk
from gradlaw.spec.cases import NotOffered, Outputs, Refused, Reply
from gradlaw.spec.conventions import ACCEPTANCES, CONVENTIONS
from gradlaw.spec.errors import Refusal, brief
from gradlaw.spec.families import FUNCTIONS, FUSED
from gradlaw.spec.profile import Profile
from gradlaw.spec.program import Program, Step
from gradlaw.spec.shapes import Signature
from gradlaw.spec.verdicts import Aspect, Fault, Judgement, Verdict
from gradlaw.spec.words import Words

Values = Mapping[str, Words]


def violation(fault: Fault) -> Judgement:
    return Judgement(Verdict.VIOLATION, fault=fault)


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


def refused_step(program: Program) -> Step | None:
    known = {name: Signature(x.dtype, x.shape) for name, x in program.inputs.items()}
    for step in program.steps:
        try:
            known[step.out] = step.check(known)[1]
        except Refusal:
            return step
    return None


def _judge_refusal(program: Program, reply: Reply, profile: Profile) -> Judgement:
    refusal, step = program.refusal(), refused_step(program)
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
    for name in different:
        wrong = differing(expected[name], values[name])
        if name in program.inputs:
            if not profile.exact:  # a NaN may lose its payload on the way into a library
                wrong &= ~_both_nan(expected[name], values[name])
            if wrong.any():
                return violation(fault_at(name, expected, values, wrong, Aspect.MUTATION))
        elif profile.exact:
            return violation(fault_at(name, expected, values, wrong))

    undecided = False
    for step, allowed in Walk(program, values, profile).allowed():
        name = step.out
        inside = allowed.holds(as_float64(to_array(values[name]))).reshape(-1)
        other_words = differing(expected[name], values[name])
        doubt = np.broadcast_to(allowed.doubt, values[name].shape).reshape(-1)
        if (wrong := ~inside & ~doubt).any():
            return violation(fault_at(name, expected, values, wrong, allowed=allowed))
        if (lost := other_words & _lost_payloads(step, expected, values, program, profile)).any():
            return violation(fault_at(name, expected, values, lost))
        vacuous = ((allowed.low == -np.inf) & (allowed.high == np.inf)).reshape(-1)
        undecided |= bool((other_words & doubt & (~inside | vacuous)).any())
    if undecided:
        return Judgement(Verdict.INCONCLUSIVE, "outside the range in which a bound is known")
    if not different:
        return Judgement(Verdict.EXACT)
    return Judgement(Verdict.ALLOWED, _freedom(program, different[0]))


def _both_nan(a: Words, b: Words) -> Array:
    return np.asarray(is_nan(flat_words(a), a.dtype) & is_nan(flat_words(b), b.dtype))


def _lost_payloads(
    step: Step, expected: Values, values: Values, program: Program, profile: Profile
) -> Array | bool:
    """Where a step that only moves or selects words owes a particular NaN."""
    result = values[step.out]
    if step.op not in CONVENTIONS["nan_payload"].ops:
        return False
    if profile.value("nan_payload", step.op, result.dtype) == "rewritten":
        return False
    for name in step.names:  # a payload that an earlier step changed is not this step's fault
        owed = expected.get(name) or program.inputs.get(name)
        if owed is None or values.get(name, owed).buffer != owed.buffer:
            return False
    return _both_nan(expected[step.out], result)


def fault_at(
    name: str,
    expected: Values,
    values: Values,
    wrong: Array,
    aspect: Aspect | None = None,
    allowed: Enclosure | None = None,
) -> Fault:
    position, dtype = int(wrong.argmax()), values[name].dtype
    want, have = (int(flat_words(side[name])[position]) for side in (expected, values))
    if aspect:
        pass
    elif dtype.is_nan(want) and dtype.is_nan(have) and not allowed:
        aspect = Aspect.PAYLOAD
    elif not (dtype.is_finite(want) and dtype.is_finite(have)):
        aspect = Aspect.SPECIAL
    else:
        zeros = dtype.is_zero(want) and dtype.is_zero(have)
        aspect = Aspect.ZERO_SIGN if zeros else Aspect.VALUE
    ends = None
    if allowed:
        ends = float(np.ravel(allowed.low)[position]), float(np.ravel(allowed.high)[position])
    return Fault(aspect, "", name, expected[name], values[name], position, int(wrong.sum()), ends)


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
