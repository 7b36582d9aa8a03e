"""Answers "why is this NaN?", by walking back to where the NaN arose."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from gradlaw.explain.formulas import View, literal_of
from gradlaw.explain.marks import Mark, marks_of, remark, with_numbers
from gradlaw.explain.scalars import Pick, Scalar
from gradlaw.explain.trace import Element, Rule
from gradlaw.spec.ops.masks import Where

_MOST_SCALARS, _NANS_EXAMINED = 1000, 8


def nan_reasons(elements: Sequence[Element]) -> list[str]:
    """Those of one of a tensor's NaNs: one that a mask was meant to keep out, if there is one."""
    nans = islice((x for x in elements if x.is_nan), _NANS_EXAMINED)
    return max(map(why_nan, nans), key=len, default=[])


def why_nan(nan: Element) -> list[str]:
    """Nothing, if it is plain from its own working, or came with the inputs."""
    lesson: list[str] = []
    origin, is_plain = "", True
    for scalar, holder in _back_from(nan, nan, lambda x: x.is_nan):
        if isinstance(scalar, Element):
            continue
        if not origin and Mark.INVALID in marks_of(scalar) and not scalar.carried[0].is_nan:
            origin, is_plain = _origin(nan, scalar, holder), holder.value.stage is nan.value.stage
        if not lesson and holder.value.rule and scalar.op in ("mul", "div"):
            lesson = _past_a_mask(scalar, holder, holder.value.rule)
    if is_plain and not lesson:
        return []
    return [origin or f"{nan.name} is NaN, from a NaN among the inputs.", *lesson]


def _back_from(
    start: Scalar, holder: Element, is_followed: Callable[[Scalar], bool]
) -> Iterator[tuple[Scalar, Element]]:
    """The scalars that were carried into it, each with the element for which it was computed."""
    seen, stack = {start}, [(start, holder)]
    while stack and len(seen) < _MOST_SCALARS:
        scalar, holder = stack.pop()
        holder = scalar if isinstance(scalar, Element) else holder
        yield scalar, holder
        new = [x for x in scalar.carried if x not in seen and is_followed(x)]
        seen.update(new)
        stack += [(x, holder) for x in new]


def _origin(nan: Element, cause: Scalar, holder: Element) -> str:
    stage = holder.value.stage
    why = remark(Mark.INVALID, cause, View(stage))
    if stage is nan.value.stage:
        return f"{nan.name} is NaN: {why}."
    place = holder.name if holder.value.is_result else f'the step "{stage.title}"'
    return f"{nan.name} is NaN: it arose in {place}, where {why}."


def _past_a_mask(product: Scalar, holder: Element, rule: Rule) -> list[str]:
    for zero in (x for x in product.operands if x.is_zero):
        for scalar, share in _back_from(zero, holder, lambda x: x.is_zero):
            masking = share.value.rule
            is_backward = not share.value.stage.is_tangent
            if (
                is_backward
                and masking
                and isinstance(masking.result.op, Where)
                and _takes_a_constant(scalar)
            ):
                return _lesson(product, rule, masking)
    return []


def _takes_a_constant(scalar: Scalar) -> bool:
    chosen = scalar.chosen if isinstance(scalar, Pick) else None
    return isinstance(chosen, Element) and literal_of(chosen.value) is not None


def _lesson(product: Scalar, rule: Rule, masking: Rule) -> list[str]:
    op = rule.result.op.name if rule.result.op else ""
    branch = masking.target.operands[0] if masking.target.is_implicit else masking.target
    return [
        f"`where` leaves {branch.name} out of {masking.result.name} here, and gives it the"
        f" cotangent 0.0. The chain rule still takes that zero through the rule of `{op}`, and"
        f" {with_numbers(product)} is NaN. A mask keeps a NaN out of a value, but not out of its"
        " gradient.",
        f"To avoid it, mask the operand too, so that `{op}` gets a harmless number, such as 1,"
        " where its result is not used.",
    ]
