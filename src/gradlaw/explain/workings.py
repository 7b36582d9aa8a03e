"""The working for one element: its expression, and each operation in the order of evaluation."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from gradlaw.explain import decisions, reals
from gradlaw.explain.formulas import Formula, View, is_widening
from gradlaw.explain.marks import (
    Mark,
    as_stored,
    bits_cancelled,
    contest,
    is_against_itself,
    is_contest,
    is_rounding,
    marks_of,
    remark,
    with_numbers,
)
from gradlaw.explain.scalars import (
    Aligned,
    Constant,
    Decision,
    Pick,
    Role,
    Scalar,
    in_order,
    with_word,
)
from gradlaw.explain.trace import Element
from gradlaw.explain.units import alignment
from gradlaw.spec.errors import several

_LONG = 8


class Line(NamedTuple):
    """A rounding. With no word, it is a sentence: a comparison, or what was left out."""

    operation: str
    exact: str = ""
    rounded: str = ""
    word: str = ""
    error: str = ""
    marks: Sequence[tuple[str, str]] = ()
    folded: Sequence["Line"] = ()
    """Those that it stands for."""


class Working:
    def __init__(self, element: Element, *, opened: bool) -> None:
        self.element = element
        self.view = View(element.value.stage, opened)

    @cached_property
    def scalars(self) -> list[Scalar]:
        source, view = self.element.source, self.view
        return list(in_order(source, lambda x: x.operands if view.looks_into(x) else ()))

    @cached_property
    def operations(self) -> dict[Scalar, list[Mark]]:
        """Those that get a line, with their marks."""
        marked = {scalar: marks_of(scalar) for scalar in self.scalars if self._is_telling(scalar)}
        if len(marked) > _LONG and self.element.is_finite and not self.element.is_zero:
            # Among many operations, zeros whose signs came to nothing are only clutter.
            return {x: [mark for mark in marked[x] if mark is not Mark.ZERO] for x in marked}
        return marked

    @property
    def is_long(self) -> bool:
        return len(self.operations) > _LONG

    def _is_telling(self, scalar: Scalar) -> bool:
        if isinstance(scalar, Constant):
            is_written = scalar.written is not None and scalar.role in (Role.INPUT, Role.LITERAL)
            word = reals.value_of(scalar.dtype, scalar.word)
            return is_written and reals.before_rounding(scalar) != word
        if isinstance(scalar, Element) or is_against_itself(scalar, self.view):
            return False
        if isinstance(scalar, Decision | Pick):
            return decisions.is_told(scalar, self.element, self.view)
        if scalar is self.element.source and not self.element.value.stage.rules:
            return True
        if scalar.op == "winner":
            return scalar is self.element.source
        fillers = Role.PADDING, Role.START_OF_SUM
        return not (is_widening(scalar) or self.view.added_to_filler(scalar, *fillers))

    @property
    def marks(self) -> set[Mark]:
        return {mark for marks in self.operations.values() for mark in marks}

    @property
    def formula(self) -> list[str]:
        return Formula(self.element, self.view).lines

    def lines(self, most: int | None, *, unfolds: bool = False) -> Iterator[Line]:
        """Of too many: a few at each end, the first with each mark, and what cancels most."""
        operations, kept = self.operations, set(self.operations)
        if most is not None and len(operations) > most:
            listed = list(operations)
            firsts = {mark: scalar for scalar in reversed(listed) for mark in operations[scalar]}
            kept = {*listed[: most // 3], *listed[-(most // 3) :], *firsts.values()}
            kept.add(max(listed, key=bits_cancelled))
        for is_kept, run in groupby(operations, kept.__contains__):
            scalars = list(run)
            if is_kept or len(scalars) == 1:
                yield from self._lines(scalars)
            else:
                counts = Counter(mark for scalar in scalars for mark in operations[scalar])
                marked = "".join(f"; {mark}: {count:,}" for mark, count in counts.items())
                yield Line(
                    f"... {several(len(scalars), 'more operation')}{marked}",
                    folded=[*self._lines(scalars)] if unfolds else (),
                )

    def _lines(self, scalars: Sequence[Scalar]) -> Iterator[Line]:
        for scalar in scalars:
            yield from map(Line, alignment(scalar)) if isinstance(scalar, Aligned) else ()
            yield self._line(scalar)

    def _line(self, scalar: Scalar) -> Line:
        if isinstance(scalar, Decision | Pick):
            sentence, remarks = decisions.told(scalar, self.view)
            return Line(sentence, marks=remarks)
        marks = [(str(mark), remark(mark, scalar, self.view)) for mark in self.operations[scalar]]
        if is_contest(scalar):
            return Line(contest(scalar, self.view), marks=marks)
        unrounded = reals.before_rounding(scalar)
        dtype = scalar.dtype
        widest = max([scalar, *scalar.operands], key=lambda x: x.dtype.precision).dtype
        elsewhere = "" if dtype is self.element.dtype else f" in {dtype}"
        what = with_numbers(scalar, as_stored)
        if isinstance(scalar, Constant):
            what = "the literal" if scalar.role is Role.LITERAL else self.element.name
        return Line(
            what,
            "" if unrounded is None else reals.digits_of(unrounded, widest),
            as_stored(scalar),
            dtype.hex(scalar.word),
            (reals.in_ulps(reals.error_of(scalar, unrounded)) + elsewhere).strip(),
            marks,
        )

    @cached_property
    def unrounded(self) -> reals.Real | None:
        """The whole expression's exact value, from the words that it reads."""
        return reals.Unrounded(self.view.looks_into)(self.element.source)

    @property
    def total(self) -> str:
        """What several roundings came to, together."""
        roundings = sum(map(is_rounding, self.operations))
        if roundings < 2 or not self.element.dtype.is_float or self.unrounded is None:
            return ""
        element = self.element
        gap = _gap_to(element, self.unrounded) or "which is exact"
        return f"so {element.name} = {with_word(element.dtype, element.word)}, {gap}"

    def drift(self, from_the_inputs: reals.Unrounded) -> str:
        """The error with that of every earlier step, where that is not just the stage's own."""
        element = self.element
        whole = from_the_inputs(element)
        if whole is None or not (gap := _gap_to(element, whole)):
            return ""
        errors = {reals.in_ulps(reals.error_of(element, x)) for x in (whole, self.unrounded)}
        return f"Over the whole program, {element.name} is {element}, {gap}" * (len(errors) > 1)


def _gap_to(element: Element, unrounded: reals.Real) -> str:
    """How far an element lies from its exact value, or nothing if it is that value."""
    error = reals.error_of(element, unrounded)
    if error == 0:
        return ""
    digits = reals.digits_of(unrounded, element.dtype)
    if error is None or not unrounded:  # a ULP at zero is too small to measure by
        return f"but with no rounding it would be {digits}"
    return f"{reals.in_ulps(error)} from the exact value, {digits}"
