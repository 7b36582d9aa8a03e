"""A change in words: what was seen to change, which way, and an example. None of it is a guess."""

from decimal import Context, Decimal

from gradlaw.gate.exact_values import terms_of
from gradlaw.gate.examination import Examination
from gradlaw.gate.job import Gating
from gradlaw.gate.movements import Example, Kind, Movement
from gradlaw.reports.faults import case_lines, element_name
from gradlaw.reports.lines import row, several, wrapped
from gradlaw.reports.tensors import spelled, with_hex
from gradlaw.spec.families import FUNCTIONS, SUMS
from gradlaw.spec.symptoms import FORWARD, REFUSAL
from gradlaw.spec.verdicts import Verdict
from gradlaw.workers.turns import GAVE_UP

_HEADINGS = {1: "toward the exact value", -1: "away from the exact value"}
_LONGEST_ORDER = 80


def what_changed(examination: Examination) -> list[str]:
    """What can be said in every format alike."""
    found, kinds = [GAVE_UP] * examination.was_given_up, examination.movement.kinds
    if examination.unjudged:
        is_offered = examination.unjudged[1].verdict is not Verdict.UNSUPPORTED
        found.append(
            "what was judged no longer can be" if is_offered else "it is no longer offered"
        )
    if examination.is_mended:
        return [*found, "a known violation is gone"]
    if not examination.repeats:
        found.append("it no longer gives the same words twice")
    if examination.failures and examination.locked.verdict is Verdict.UNSUPPORTED:
        return [*found, "it is newly offered, and fails"]
    if examination.failures:
        is_known = examination.locked.verdict.fails
        found.append("it fails beyond what is known" if is_known else "it fails, and did not")
    found += [f"the sign of a zero: {k}" for k in (Kind.LOST_SIGN, Kind.GAINED_SIGN) if k in kinds]
    found += [
        f"{kind} has changed" for kind in (Kind.SPECIAL, Kind.PAYLOAD, Kind.WHOLE) if kind in kinds
    ]
    if examination.place.direction == REFUSAL:
        found.append("what it refuses has changed")
    elif not examination.is_broken and (Kind.NUMBER in kinds or not found):
        found.append("other words, none of them a new violation")
    return found


def measured_again(examination: Examination, gating: Gating) -> str | None:
    """How the probe's measurements of this op have changed."""
    op, dtype, direction = examination.place
    findings, locked = gating.probed.get((op, dtype)), gating.lock.measured
    if findings is None or direction != FORWARD:
        return None
    if op in FUNCTIONS:
        before = locked.get("ulps", {}).get(op, {}).get(dtype.name)
        worst = findings.measured_ulps.get((op, dtype))
        told = isinstance(before, int) and worst is not None and before != worst
        return f"the largest error was {before:,} ULP, and is {worst:,}" if told else None
    before, order = locked.get("summation", {}).get(dtype.name), findings.summation.get(dtype)
    if op not in SUMS or None in (before, order) or before == order:
        return None
    was, now = (x if len(str(x)) <= _LONGEST_ORDER else "one with no name" for x in (before, order))
    said = f"was {was}, and is {now}" if was != now else "has changed"
    return f"the order of summation of 64 terms {said}"


def extent(examination: Examination) -> str:
    """How much has changed, and which way."""
    movement, count = examination.movement, len(examination.changed)
    said = f"{count} of {several(len(examination.verdicts), 'case')}" if count else ""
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
    if examination.unjudged and not examination.movement.example:
        program, judgement = examination.unjudged
        return [*case_lines(program), f"  {judgement.verdict}: {judgement.reason}"]
    if example := examination.movement.example:
        return _moved_lines(example)
    if examination.is_mended or not examination.changed:
        return []
    return [*case_lines(examination.changed[0]), "  The answer to this case has changed."]


def exact_decimal(example: Example) -> str | None:
    """With four more digits than the format needs."""
    if example.exact is None:
        return None
    digits = Context(prec=example.dtype.precision * 3 // 10 + 6)
    value = digits.add(*map(Decimal, example.exact)).normalize(digits)
    return f"{value:f}" if -5 < value.adjusted() < 16 else f"{value:e}"


def _moved_lines(example: Example) -> list[str]:
    dtype, shape = example.program.signatures[example.output]
    steps = dtype.ulps_apart(example.before, example.after) * dtype.is_float
    how = filter(None, [f"{steps:,} ULP" if steps else "", _HEADINGS.get(example.heading)])
    exact = exact_decimal(example)
    terms = terms_of(example.program, example.output, example.position)
    return [
        *case_lines(example.program),
        row("at", element_name(example.output, example.position, shape)),
        *(wrapped(row("terms", ""), spelled(terms)) if terms else []),
        row("was", with_hex(dtype, example.before)),
        row("is", f"{with_hex(dtype, example.after)}  {' '.join(how)}".rstrip()),
        row("exact", exact) if exact else row("the spec", with_hex(dtype, example.specs)),
    ]
