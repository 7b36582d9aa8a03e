"""Which elements to show: a telling few of a large tensor, or the story of one."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence

from gradlaw.explain.scalars import Scalar, in_order
from gradlaw.explain.trace import Element, Trace
from gradlaw.explain.workings import Working
from gradlaw.spec.errors import BadRequest, brief, unknown

_ALL_SHOWN = 4
_SCALARS_SCANNED = 4000
_ELEMENT = re.compile(r"(.+?)\s*\[([\d\s,-]{0,400})\]", re.DOTALL | re.ASCII)


def telling(
    elements: Sequence[Element], wanted: Collection[Element], *, opened: bool
) -> list[Working]:
    """Those that are wanted, and a few that differ in their marks or in their kind of word."""
    if len(elements) <= _ALL_SHOWN:
        return [Working(element, opened=opened) for element in elements]
    chosen = [element for element in elements if element in wanted]
    chosen += {_kind(element): element for element in reversed(elements)}.values()
    by_marks: dict[object, Working] = {}
    scanned = 0
    for element in dict.fromkeys([*chosen, *elements]):
        if scanned > _SCALARS_SCANNED * (_ALL_SHOWN if element in chosen else 1):
            break
        working = Working(element, opened=opened)
        scanned += len(working.scalars)
        key = element if element in wanted else (_kind(element), frozenset(working.marks))
        by_marks.setdefault(key, working)
    ranked = sorted(by_marks.values(), key=lambda w: (w.element not in wanted, not w.marks))
    most = _ALL_SHOWN // 2 if ranked[0].is_long else _ALL_SHOWN
    return sorted(ranked[:most], key=lambda working: working.element.position)


def _kind(element: Element) -> object:
    return element.word if element.is_zero else (element.is_finite, element.is_nan)


def element_named(trace: Trace, text: str) -> Element:
    """The element that a reader writes as y[0, 2], or as y if it is the only one."""
    match = _ELEMENT.fullmatch(text.strip())
    name, listed = match.groups() if match else (text.strip(), "")
    value = trace.named(name)
    if value is None:
        names = [value.name for value in trace.values() if value.is_result]
        raise BadRequest(f"cannot follow {brief(text)}: {unknown('value', name, names)}")
    parts = [part.strip() for part in listed.split(",")] if listed.strip() else []
    if not parts and len(value.elements) == 1:
        return value.elements[0]
    position = 0
    for part, extent in zip(parts, value.shape, strict=False):
        if not re.fullmatch(r"-?\d+", part) or not -extent <= int(part) < extent:
            break
        position = position * extent + int(part) % extent
    else:
        if len(parts) == len(value.shape):
            return value.elements[position]
    example = (
        f"; name one of its elements, such as {value.elements[0].name}" if value.elements else ""
    )
    raise BadRequest(f"cannot follow {brief(text)}: {name} has shape {list(value.shape)}{example}")


def story(trace: Trace, element: Element) -> set[Element]:
    """All that fed an element. An input's story is what it fed, and its own gradients."""
    if not element.value.stage.is_input:
        return {x for x in in_order(element, lambda x: x.operands) if isinstance(x, Element)}
    reached = {element}
    for value in trace.values():
        if value.stage.order == 0:
            reached.update([x for x in value.elements if not reached.isdisjoint(reads(x))])
        elif value.gradient_of:
            theirs = value.gradient_of.elements
            reached.update([x for x in value.elements if theirs[x.position] in reached])
    return reached


def reads(element: Element, *, carried_only: bool = False) -> Iterator[Element]:
    """The elements of other tensors that its primitive read for it."""

    def inputs_of(scalar: Scalar) -> Sequence[Scalar]:
        if isinstance(scalar, Element) or (carried_only and scalar.op == "winner"):
            return ()
        return scalar.carried if carried_only else scalar.operands

    return elements_among(in_order(element.source, inputs_of))


def elements_among(scalars: Iterable[Scalar]) -> Iterator[Element]:
    return (scalar for scalar in scalars if isinstance(scalar, Element))
