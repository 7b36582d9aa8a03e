"""From a program and a backend's reply to a verdict (clause `verdict.meaning`)."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

import numpy as np

from gradlaw.laws.judge.accuracy import Measure, Measurement
from gradlaw.laws.judge.blame import leading_format
from gradlaw.laws.judge.distances import is_same
from gradlaw.laws.judge.fusion import fused_bounds, is_a_formula
from gradlaw.laws.judge.gross import gross_results, is_far
from gradlaw.laws.judge.rule import Ruling, judgement_of, rule_on
from gradlaw.laws.judge.signs import faults_of
from gradlaw.laws.judge.steps import Walk
from gradlaw.laws.judge.tangents import tangent_bounds
from gradlaw.spec.cases import NotOffered, Outputs, Refused, Reply
from gradlaw.spec.conventions import ACCEPTANCES, BUDGETED, CONVENTIONS, MAY_BE_GROSS
from gradlaw.spec.errors import brief
from gradlaw.spec.families import FUSED
from gradlaw.spec.formats import INTEGERS
from gradlaw.spec.profile import Profile
from gradlaw.spec.program import Program, Step
from gradlaw.spec.shapes import Signature
from gradlaw.spec.verdicts import Aspect, Evidence, Fault, Judgement, Verdict, violation
from gradlaw.spec.words import Words

Values = Mapping[str, Words]


def judge(
    program: Program,
    reply: Reply,
    expected: Reply,
    profile: Profile,
    measure: Measure = Measure.NOTHING,
) -> Judgement:
    """`expected` is the spec's reply. A violation by `measure` stands only if it repeats."""
    if isinstance(reply, NotOffered):
        return Judgement(Verdict.UNSUPPORTED, reply.reason)
    if not isinstance(expected, Outputs):
        return _judge_refusal(program, reply, profile)
    if isinstance(reply, Refused):
        if reply.error == "TooLarge":
            return Judgement(Verdict.UNSUPPORTED, reply.message or "too large for the backend")
        if _refuses_negative_indices(program, profile):
            return Judgement(Verdict.UNSUPPORTED, "negative_index = refused")
        said = f"{reply.error}: {reply.message}".removesuffix(": ")
        message = f"It refused a valid case, with {said}"
        return violation(Fault(Aspect.REFUSED, message, stderr=reply.stderr))
    if wrong := misshapen(program, reply.values):
        return wrong
    values = {name: reply.values[name] for name in program.outputs}
    return _judge_values(program, values, expected.values, profile.bearing_on(program), measure)


def _refuses_negative_indices(program: Program, profile: Profile) -> bool:
    refusing = {scope.op for scope in profile.departures if scope.convention == "negative_index"}
    indices = (str(name) for x in program.steps if x.op in refusing for name in x.indices)
    sources = (program.inputs[x] for x in program.ancestors(indices) if x in program.inputs)
    return any(x.dtype in INTEGERS and min(x.integers(), default=0) < 0 for x in sources)


def _judge_refusal(program: Program, reply: Reply, profile: Profile) -> Judgement:
    refusal, step = program.refusal(), program.refused_step
    if step is None or type(refusal).__name__ == "TooLarge":
        return Judgement(Verdict.INCONCLUSIVE, "the case is past gradlaw's own limits")
    if isinstance(reply, Refused):
        return Judgement(Verdict.EXACT)
    error = type(refusal).__name__
    dtype = leading_format([x.dtype for x in program.inputs.values()])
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
    program: Program, values: Values, expected: Values, profile: Profile, measure: Measure
) -> Judgement:
    order = [name for name in program.signatures if name in values]
    different = [name for name in order if not is_same(expected[name], values[name])]
    if not different and not profile.binds:
        return Judgement(Verdict.EXACT)
    # A NaN may lose its payload on the way into a library.
    inputs = (name for name in different if name in program.inputs)
    kept = (rule_on(x, expected[x], values[x], owes_payload=profile.exact) for x in inputs)
    faults = [ruling.fault(Aspect.MUTATION) for ruling in kept if ruling.wrong.any()]
    judgement, found, gross = _within_enclosures(program, values, expected, profile)
    operands = {**values, **program.inputs}
    for ruling, message in [*((x, "") for x in found), *gross]:
        if ruling.wrong.any():
            faults += [
                replace(x, message=message) for x in faults_of(ruling, program, operands, expected)
            ]
    measurement = Measurement(program, values, expected, profile)
    if measure and different and "jvp" not in program.ops:
        faults += measurement.suspicions([x for x in found if not x.wrong.any()], measure)
    if faults:
        return violation(*faults)
    if not different or not judgement.verdict.passes:
        return judgement
    evidence = Evidence.MEASUREMENT if measurement.is_made else Evidence.ENCLOSURE
    freedom = _freedom(program, different[0])
    return replace(judgement, verdict=Verdict.ALLOWED, reason=freedom, evidence=evidence)


def _within_enclosures(
    program: Program, values: Values, expected: Values, profile: Profile
) -> tuple[Judgement, list[Ruling], list[tuple[Ruling, str]]]:
    """Most replies need no convention that only widens, so those are tried last."""
    labels = profile.labels(program)
    widening = set(labels.values()) - profile.binding - set(ACCEPTANCES.values())
    found = list(rulings(program, values, expected, profile.without(widening)))
    judgement = replace(judgement_of(found), may_need_conventions=profile.binds)
    if judgement.verdict.passes or not widening:
        return judgement, found, []
    found = list(rulings(program, values, expected, profile))
    judgement = replace(judgement_of(found), may_need_conventions=True)
    risky = [label for label, name in labels.items() if name in MAY_BE_GROSS]
    if not (profile.probed and risky and any(map(is_far, found))):
        return judgement, found, []
    wrong = {ruling.name: ruling.wrong for ruling in found}
    unexcused = rulings(program, values, expected, profile.without(MAY_BE_GROSS))
    excused = (x._replace(wrong=x.wrong & ~wrong.get(x.name, np.False_)) for x in unexcused)
    return judgement, found, list(gross_results(program, excused, " and ".join(risky)))


def rulings(
    program: Program, shown: Values, expected: Values, profile: Profile
) -> Iterator[Ruling]:
    """On each step that the backend shows, but those that plainly have the spec's words."""
    if profile.exact:
        names = (step.out for step in program.steps if step.out in shown)
        yield from (rule_on(x, expected[x], shown[x], owes_payload=True) for x in names)
        return
    if "jvp" in program.ops:
        later, bounds_of = program.after_tangents, tangent_bounds(program, profile)
        steps = tuple(step for step in program.steps if step.out not in later)
        earlier = Program(program.inputs, steps, tuple(x for x in shown if x not in later))
        yield from rulings(earlier, {x: shown[x] for x in earlier.outputs}, expected, profile)
        names = (step.out for step in program.steps if step.out in later.intersection(shown))
        yield from (rule_on(x, expected[x], shown[x], bounds_of[x]) for x in names)
        return
    if profile.leeway or (profile.fused and is_a_formula(program)):
        bounds = fused_bounds(program, profile).items()
        yield from (rule_on(x, expected[x], shown[x], allowed) for x, allowed in bounds)
        return
    settled = set() if profile.binds else _settled(program, shown, expected)
    for step, allowed in Walk(program, shown, profile, settled).allowed():
        name, owes = step.out, _owes_payload(step, {**program.inputs, **expected}, shown, profile)
        ruling = rule_on(name, expected[name], shown[name], allowed, owes_payload=owes)
        if profile.fused and ruling.undecided.any() and shown[name].dtype.is_float:
            # A formula's bound is known for a sum of any length.
            wider = rule_on(name, expected[name], shown[name], fused_bounds(program, profile)[name])
            is_inside = not (wider.wrong | wider.undecided).any()
            ruling = wider._replace(wrong=ruling.wrong) if is_inside else ruling
        yield ruling


def _settled(program: Program, shown: Values, expected: Values) -> set[str]:
    """The shown values that have the spec's words, as all that they come from has."""
    departed = {name for name in shown if not is_same(expected[name], shown[name])}
    for step in program.steps:
        if not departed.isdisjoint(step.names):
            departed.add(step.out)
    return shown.keys() - departed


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
    if op == "jvp":
        return "tangent formula or order"
    if not program.signatures[name].dtype.is_float:
        return "a decision on values that are not known exactly"
    if op in BUDGETED:
        return "ULP limit"
    return "fused formula" if op in FUSED else "order of summation"


def conventions_needed(
    program: Program, reply: Reply, expected: Reply, profile: Profile, known: Collection[str]
) -> dict[str, Fault | None]:
    """The departures, as `name = value`, without which an allowed reply would not be.

    Each comes with what would be wrong without it. Those in `known` are not tried.
    """
    profile = profile.bearing_on(program)
    labels = profile.labels(program).items()
    untried = {x: name for x, name in labels if x not in known and name not in ACCEPTANCES.values()}

    def without(conventions: Collection[str]) -> Judgement:
        return judge(program, reply, expected, profile.without(conventions))

    if not untried or (with_none := without(untried.values())).verdict.passes:
        return {}
    singly = {x: without({name}) for x, name in untried.items()} if len(untried) > 1 else {}
    needed = {label: each.fault for label, each in singly.items() if not each.verdict.passes}
    return needed or dict.fromkeys(untried, with_none.fault)
