"""Answers "why is this 0.0, and not -0.0?", by walking back to what settled the sign."""

import re
from collections.abc import Sequence
from itertools import islice

from gradlaw.explain import reals
from gradlaw.explain.decisions import picked
from gradlaw.explain.formulas import View
from gradlaw.explain.marks import (
    Mark,
    contest,
    is_against_itself,
    marks_of,
    remark,
    sign_of_zero,
    with_numbers,
)
from gradlaw.explain.scalars import Aligned, Choice, Constant, Pick, Role, Scalar, Subtotal
from gradlaw.explain.trace import Element
from gradlaw.spec.traits import Indexed

_MOST_LINKS, _MOST_KINDS, _ZEROS_EXAMINED = 3, 4, 32
_FILLERS = (Role.PADDING, Role.START_OF_SUM)
_NO_SUM = "A sum starts from +0.0, so it would not give -0.0 in any case."
_NO_MASK = (
    "A rule gives the loser a constant +0.0. It never multiplies the cotangent by 0, which could"
    " give -0.0 or NaN."
)


def zero_reasons(elements: Sequence[Element]) -> list[str]:
    """The reasons for a tensor's zeros, leaving out those that differ only in names and numbers."""
    kinds: dict[str, list[str]] = {}
    for negative in (False, True):
        zeros = (x for x in elements if x.is_zero and x.is_negative == negative)
        for zero in islice(zeros, _ZEROS_EXAMINED):
            reasons = why_zero(zero)
            kinds.setdefault(re.sub(r"\[[\d,]*\]|[-+]?\d[\d.e+-]*", "", reasons[0]), reasons)
    said = [reason for reasons in islice(kinds.values(), _MOST_KINDS) for reason in reasons]
    return sorted(dict.fromkeys(said), key=(_NO_MASK, _NO_SUM).__contains__)


def why_zero(zero: Element) -> list[str]:
    """The reason for a zero's sign, then that for the zero that it came from, and so on."""
    reasons: list[str] = []
    asides = []
    subject: Element | None = zero
    while subject and len(reasons) < _MOST_LINKS:
        path = _path_to_cause(subject, View(subject.value.stage))
        holder = next(x for x in reversed(path) if isinstance(x, Element))
        view = View(holder.value.stage)
        named = [x for x in path if isinstance(x, Element) and view.has_name(x)]
        place = f"in {named[-1].name}, " if named[1:] and path[-1].operands else ""
        other = "0.0" if subject.is_negative else "-0.0"
        claim = f"{subject.name} is {subject}" + ("" if reasons else f", not {other}")
        reasons.append(f"{claim}: {place}{_reason(path, holder, view)}.")
        if any(isinstance(x, Subtotal) for x in path[:-1]):
            asides.append(_NO_SUM)
        is_chosen = any(x.op in ("select", "where") for x in path)
        if (
            holder.value.is_literal
            and holder.value.rule
            and is_chosen
            and not holder.value.stage.is_tangent
        ):
            asides.append(_NO_MASK)
        subject = _earlier_zero(path[-1], view)
    return [*reasons, *dict.fromkeys(asides)]


def _path_to_cause(zero: Scalar, view: View) -> list[Scalar]:
    """Past whatever only hands the zero on. A filler is the cause only if nothing else is."""
    came_from: dict[Scalar, Scalar | None] = {zero: None}
    stack, cause = [zero], zero
    while stack:
        cause = stack.pop()
        sources = _handed_on_from(cause)
        if cause.op == "select" and is_against_itself(cause, view) and stack:
            continue
        if not sources and not (isinstance(cause, Constant) and cause.role in _FILLERS):
            break
        for source in reversed(sources):
            if source not in came_from:
                came_from[source] = cause
                stack.append(source)
    else:
        cause = next((x for x in reversed(came_from) if isinstance(x, Constant)), cause)
    path = [cause]
    while before := came_from[path[-1]]:
        path.append(before)
    return path[::-1]


def _handed_on_from(zero: Scalar) -> tuple[Scalar, ...]:
    if isinstance(zero, Choice):
        return () if Mark.TIE in marks_of(zero) and zero.op != "select" else zero.carried
    if isinstance(zero, Element | Pick):
        return zero.carried
    is_unchanged = all(x.is_zero and x.is_negative == zero.is_negative for x in zero.operands)
    return zero.operands if zero.op in ("add", "cast") and is_unchanged else ()


def _reason(path: list[Scalar], holder: Element, view: View) -> str:
    cause = path[-1]
    if isinstance(cause, Choice):
        return f"{contest(cause, view)}; {remark(Mark.TIE, cause, view)}"
    if cause.op == "winner":
        return contest(cause, view)
    if isinstance(cause, Aligned):
        return "a block whose terms add up to nothing, once the unit has cut them, gives +0.0"
    if reals.before_rounding(cause):
        what = cause.written if isinstance(cause, Constant) else with_numbers(cause)
        return f"{what} is {remark(Mark.UNDERFLOW, cause, view)}"
    if not isinstance(cause, Constant):
        return sign_of_zero(cause, view)
    if cause.role is Role.INPUT:
        if holder is path[0]:
            return "it was given so"
        is_added = any(x.op == "add" for x in path)
        how = "only zeros of that sign were added to it" if is_added else "no sum touched it"
        return f"it is the word of {holder.name}, and {how}"
    if cause.role is Role.PADDING:
        return "nothing lands here but the +0.0 that `pad` fills with"
    if cause.role is Role.START_OF_SUM:
        return "nothing lands here, and a sum of no terms is +0.0"
    return _chosen_literal(path, holder, view)


def _chosen_literal(path: list[Scalar], holder: Element, view: View) -> str:
    choices = [x for x in path if isinstance(x, Choice) or (isinstance(x, Pick) and x.other)]
    if not choices and holder.value.stage.is_tangent and holder.value.rule:
        return "it comes of an operand with no tangent, which counts as +0.0"
    if not choices and (rule := holder.value.rule) and isinstance(rule.result.op, Indexed):
        return "no index picks this element, so it keeps the +0.0 that the rule starts from"
    if not choices:
        is_unreached = holder.value.stage.values[-1].gradient_of and not holder.value.rule
        return holder.value.stage.title if is_unreached else f"it is the literal {holder}"
    choice = choices[-1]
    if isinstance(choice, Pick):
        return picked(choice, view)
    if choice.op != "select":
        return f"{contest(choice, view)}, so this is the literal's word"
    tie = "; a tie goes to the earlier one" * (Mark.TIE in marks_of(choice))
    return f"{contest(choice, view)}{tie}"


def _earlier_zero(cause: Scalar, view: View) -> Element | None:
    """A computed zero among the operands, whose own sign the reader may wonder at."""
    origins = [
        view.origin(x) for x in cause.operands if x.is_zero and not isinstance(cause, Choice)
    ]
    computed = [x for x in origins if isinstance(x, Element) and not x.value.stage.is_input]
    return max(computed, key=lambda x: x.is_negative, default=None)
