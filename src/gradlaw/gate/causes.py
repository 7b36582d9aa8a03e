"""A change in words: its likely cause, which way it went, and an example."""

from decimal import Context, Decimal

from gradlaw.files.corpus import FORWARD, REFUSAL
from gradlaw.gate.examination import Examination
from gradlaw.gate.job import Gating
from gradlaw.gate.movements import Example, Kind, Movement
from gradlaw.reports.faults import case_lines, element_name, fault_lines
from gradlaw.reports.lines import row, several
from gradlaw.reports.tensors import with_hex
from gradlaw.spec.conventions import CONVENTIONS, PROGRAM
from gradlaw.spec.families import FUNCTIONS, FUSED, MEANS, PRODUCTS, REPEATS, SUMS
from gradlaw.spec.verdicts import Verdict

_HEADINGS = {1: "toward the exact value", -1: "away from the exact value"}


def causes(examination: Examination, gating: Gating) -> list[str]:
    """What can be said of the change in every format alike."""
    found = _changed_conventions(examination, gating)
    broken, kinds = examination.broken, examination.movement.kinds
    if broken and broken.judgement.verdict is Verdict.UNSUPPORTED:
        return ["it is no longer offered"]
    if broken and broken.judgement.verdict is Verdict.ERROR:
        return ["the backend crashed, hung or garbled its reply"]
    if examination.is_mended:
        return ["a known violation is gone"]
    if not examination.repeats:
        found.append("it no longer gives the same words twice")
    found += [f"the sign of a zero: {k}" for k in (Kind.LOST_SIGN, Kind.GAINED_SIGN) if k in kinds]
    found += [f"{kind} has changed" for kind in (Kind.SPECIAL, Kind.PAYLOAD) if kind in kinds]
    if examination.place.direction == REFUSAL:
        found.append("what it refuses has changed")
    elif broken and not found:
        return ["a result is outside what is allowed"]
    elif not broken and (Kind.NUMBER in kinds or not found):
        found.append(_freedom(examination))
    return found


def _freedom(examination: Examination) -> str:
    """The freedom that an allowed change of this place can have used."""
    op, _, direction = examination.place
    if op == PROGRAM:
        return "the order of summation, or the rounding between ops"
    if op in (*SUMS, *PRODUCTS, *MEANS, *REPEATS):
        return "the order of summation, or its accumulator"
    if op in FUSED:
        return "the fused formula, or an order of summation or a function inside it"
    if direction != FORWARD:
        return "the gradient's formula, a result that it reads, or an order of summation"
    return "the function's last places" if op in FUNCTIONS else "the rounding"


def _changed_conventions(examination: Examination, gating: Gating) -> list[str]:
    op, dtype, _ = examination.place
    if (op, dtype) not in gating.probed:
        return []
    then, now = gating.lock.profile, gating.probed[op, dtype].profile
    values = {
        name: (then.value(name, op, dtype), now.value(name, op, dtype)) for name in CONVENTIONS
    }
    return [
        f'the convention {name} was "{before}", and is "{after}"'
        for name, (before, after) in values.items()
        if before != after
    ]


def measured_again(examination: Examination, gating: Gating) -> str | None:
    """How the probe's measurements of this op have changed."""
    op, dtype, direction = examination.place
    findings, locked = gating.probed.get((op, dtype)), gating.lock.measured
    if findings is None or direction != FORWARD:
        return None
    if op in FUNCTIONS:
        before = locked.get("ulps", {}).get(op, {}).get(dtype.name)
        worst = findings.measured_ulps.get((op, dtype))
        told = None not in (before, worst) and before != worst
        return f"the largest error was {before} ULP, and is {worst}" if told else None
    before, order = locked.get("summation", {}).get(dtype.name), findings.summation.get(dtype)
    told = op in SUMS and None not in (before, order) and before != order
    return f"the order of 64 terms was {before}, and is {order}" if told else None


def extent(examination: Examination) -> str:
    """How much has changed, and which way."""
    movement, count = examination.movement, len(examination.changed)
    said = f"{count} of {len(examination.verdicts)} cases"
    if moved := movement.kinds.total():
        said = f"{several(moved, 'word')} in {said}"
    if movement.ulps:
        said += f", by {'up to ' * (moved > 1 and movement.ulps > 1)}{movement.ulps:,} ULP"
    return "; ".join(filter(None, [said, _heading(movement), _verdicts(examination)]))


def _heading(movement: Movement) -> str:
    if movement.toward and movement.away:
        return f"{movement.toward:,} moved {_HEADINGS[1]} and {movement.away:,} away from it"
    count = movement.toward or movement.away
    return f"{count:,} moved {_HEADINGS[1 if movement.toward else -1]}" if count else ""


def _verdicts(examination: Examination) -> str:
    before, after = examination.locked.verdict, examination.verdict
    return f"the verdict was {before}, and is {after}" if before is not after else ""


def example_lines(examination: Examination) -> list[str]:
    if broken := examination.broken:
        fault, reason = broken.judgement.fault, broken.judgement.reason
        return case_lines(broken.program) + (fault_lines(fault) if fault else [f"  {reason}"])
    if example := examination.movement.example:
        return _moved_lines(example)
    if examination.is_mended or not examination.changed:
        return []
    return [
        *case_lines(examination.changed[0]),
        "  The answer to this case has changed, in a word that the lock does not keep.",
    ]


def exact_decimal(example: Example) -> str | None:
    """With four more digits than the format needs."""
    if example.exact is None:
        return None
    digits = Context(prec=example.dtype.precision * 3 // 10 + 6)
    value = digits.add(*map(Decimal, example.exact)).normalize(digits)
    return f"{value:f}" if -5 < value.adjusted() < 16 else f"{value:e}"


def _moved_lines(example: Example) -> list[str]:
    dtype, shape = example.program.signatures[example.output]
    steps = dtype.ulps_apart(example.before, example.after)
    how = filter(None, [f"{steps:,} ULP" if steps else "", _HEADINGS.get(example.heading)])
    exact = exact_decimal(example)
    return [
        *case_lines(example.program),
        row("at", element_name(example.output, example.position, shape)),
        row("was", with_hex(dtype, example.before)),
        row("is", f"{with_hex(dtype, example.after)}  {' '.join(how)}".rstrip()),
        row("exact", exact) if exact else row("the spec", with_hex(dtype, example.specs)),
    ]
