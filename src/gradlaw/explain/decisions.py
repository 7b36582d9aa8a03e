"""Sentences for comparisons, positions and integers, and for what a mask or an index picks."""

from gradlaw.explain.formulas import View, operation
from gradlaw.explain.marks import Mark, with_numbers
from gradlaw.explain.scalars import Constant, Decision, Pick, Scalar
from gradlaw.explain.trace import Element
from gradlaw.spec.families import exactly, having
from gradlaw.spec.formats import INTEGERS
from gradlaw.spec.ops import OPS
from gradlaw.spec.ops.elementwise import Computed
from gradlaw.spec.ops.masks import Comparison
from gradlaw.spec.rounding import exact_value

_COMPARISONS = having(Comparison)
_POSITIONS = {"argmax_along": "the first maximum", "argmin_along": "the first minimum"}

Remarks = list[tuple[str, str]]


def is_told(scalar: Decision | Pick, element: Element, view: View) -> bool:
    """A composite's own bookkeeping of indices gets no line until it is opened."""
    if isinstance(scalar, Decision):
        return scalar is element.source or scalar.op == "argsort"
    by = view.origin(scalar.by)
    hidden = _hidden_decision(scalar, view)
    grounds = hidden.operands if hidden else ()
    return view.has_name(by) or any(
        x.dtype.is_float or view.has_name(view.origin(x)) for x in grounds
    )


def _hidden_decision(pick: Pick, view: View) -> Decision | None:
    by = view.origin(pick.by)
    if not isinstance(by, Element) or view.has_name(by):
        return None
    return by.source if isinstance(by.source, Decision) else None


def told(scalar: Decision | Pick, view: View) -> tuple[str, Remarks]:
    if isinstance(scalar, Pick):
        return picked(scalar, view), []
    if scalar.op in _POSITIONS or scalar.op == "argsort":
        return _position(scalar, view)
    if OPS[scalar.op].internal:
        return f"the position is {scalar}", []
    return f"{with_numbers(scalar)} is {scalar}", _remarks(scalar)


def picked(pick: Pick, view: View) -> str:
    def called(x: Scalar) -> str:
        return f"the constant {x}" if isinstance(view.origin(x), Constant) else view.with_value(x)

    by = view.label(pick.by)
    if (hidden := _hidden_decision(pick, view)) and hidden.op in _COMPARISONS:
        by = operation(hidden, [view.with_value(x) for x in hidden.operands])
    elif hidden and hidden.op == "offsets":
        return f"{_is(hidden.operands[0], view)}, so this takes {called(pick.chosen)}"
    other = f", and not {called(pick.other)}" if pick.other else ""
    return f"{by} is {pick.by}, so this takes {called(pick.chosen)}{other}"


def _is(index: Scalar, view: View) -> str:
    origin = view.origin(index)
    return f"{origin.name if isinstance(origin, Element) else 'the index'} is {index}"


def _position(scalar: Decision, view: View) -> tuple[str, Remarks]:
    found, is_sorting = scalar.operands[scalar.word], scalar.op == "argsort"
    sentence = f"{view.with_value(found)}, at position {scalar}, "
    sentence += "comes here in ascending order" if is_sorting else f"is {_POSITIONS[scalar.op]}"
    if found.is_nan:
        nans = "NaNs come last" if is_sorting else "a NaN beats every number, and the first wins"
        return sentence, [(str(Mark.INVALID), nans)]
    place = found.dtype.ordinal(found.word)
    equals = (x for x in scalar.operands if x is not found and x.dtype.ordinal(x.word) == place)
    if rival := next(equals, None):
        rule = "equal elements keep their order" if is_sorting else "a tie goes to the earlier one"
        return sentence, [(str(Mark.TIE), f"{view.with_value(rival)} is equal to it, and {rule}")]
    return sentence, []


def _remarks(scalar: Decision) -> Remarks:
    kind, operands = scalar.dtype, scalar.operands
    if scalar.op in _COMPARISONS:
        if any(x.is_nan for x in operands):
            return [(str(Mark.INVALID), "a NaN is unequal to everything, and is in no order")]
        a, b = operands
        is_signed = a.is_zero and b.is_zero and a.word != b.word
        return [(str(Mark.ZERO), "zeros of either sign are equal")] * is_signed
    if kind not in INTEGERS:
        return []
    if operands[0].is_nan:
        return [(str(Mark.INVALID), "a NaN becomes 0")]
    values = [exact_value(x.dtype, x.word) for x in operands if x.is_finite]
    is_computed = issubclass(OPS[scalar.op], Computed)
    exact = int(exactly(scalar.op, None, *values) if is_computed else values[0]) if values else None
    if exact == kind.ordinal(scalar.word):
        return []
    if operands[0].dtype.is_float:
        return [(str(Mark.OVERFLOW), f"{kind} ends here, and a cast from a float stops at its end")]
    return [(str(Mark.OVERFLOW), f"{exact} wraps around: {kind} keeps its low {kind.bits} bits")]
