"""`gradlaw.explain`, and what it returns."""

import html
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import Any

from gradlaw.backends.base import Backend
from gradlaw.backends.loader import load
from gradlaw.engine.conversions import as_number, is_array
from gradlaw.engine.tensor import Tensor, stored, tensor
from gradlaw.engine.tracer import capture
from gradlaw.explain.comparison import Comparison, compare
from gradlaw.explain.formulas import title_of
from gradlaw.explain.job import trace_of
from gradlaw.explain.page import page
from gradlaw.explain.story import element_named, story
from gradlaw.explain.subjects import Subject, differentiated, moved_input, with_tangents
from gradlaw.explain.text import Text, comparison_lines, section
from gradlaw.explain.trace import Element
from gradlaw.laws.search.replay import compared
from gradlaw.reports.lines import joined
from gradlaw.reports.report import Report
from gradlaw.spec.cases import Outputs, Refused, Reply
from gradlaw.spec.clauses import statement
from gradlaw.spec.errors import BadCase, TooLarge, brief
from gradlaw.spec.formats import Format
from gradlaw.spec.rounding import Number
from gradlaw.spec.words import Words


class Explanation:
    """It prints as the command's text, and shows in a notebook as the page that `html` gives."""

    def __init__(
        self,
        subject: Subject,
        comparison: Comparison | None = None,
        *,
        follow: str | None = None,
        opened: bool = False,
        everything: bool = False,
    ) -> None:
        self._subject, self._comparison = subject, comparison
        self._opened, self._everything = opened, everything
        self._trace = trace_of(subject.accepted_part, subject.written)
        self._followed = None if follow is None else element_named(self._trace, follow)
        self._story = story(self._trace, self._followed) if self._followed else None

    def _noteworthy(self) -> set[Element]:
        """The followed element, and the first of each tensor on which the backend differs."""
        elements = {self._followed} if self._followed else set()
        for value in self._trace.values() if self._comparison else ():
            if self._comparison and value.is_result:
                different = self._comparison.differences(value.name, value.words)
                elements.update(value.elements[at] for at in different[:2])
        return elements

    def _closing(self) -> Iterator[list[str]]:
        expect = self._subject.expect
        ours: Reply = Outputs({value.name: value.words for value in self._trace.outputs})
        if self._subject.refused:
            step, refusal = self._subject.refused
            ours = Refused(type(refusal).__name__, str(refusal))
            clause = step.declaration.clause
            why = [f"{ours.error}: {refusal}", f"{clause}: {statement(clause)}"]
            yield section(f"The spec refuses {title_of(step)}", why)
        if expect and (fault := compared(expect, ours, by_name=True).fault):
            why = [fault.message or f"It expects other words for {fault.name}."]
            yield section("The case's `expect` is not the spec's answer", why)
        if self._comparison:
            values = (value for value in self._trace.values() if value.is_result)
            yield [*comparison_lines(self._comparison, values)]

    def __repr__(self) -> str:
        text = Text(
            self._trace,
            self._opened,
            self._everything,
            self._followed,
            self._story,
            self._noteworthy(),
        )
        return str(Report(notes=[*text.sections(), *self._closing()]))

    def html(self) -> str:
        """One page, which needs no other file and no network."""
        return page(
            self._subject.title,
            self._trace,
            self._comparison,
            joined(self._closing()),
            first=self._followed,
            wanted=self._noteworthy(),
            story=self._story or set(),
            opened=self._opened,
            everything=self._everything,
        )

    def _repr_html_(self) -> str | None:
        try:
            document = html.escape(self.html())
        except TooLarge:
            return None  # the notebook then shows the text
        return (
            f'<iframe title="gradlaw explain" sandbox="allow-scripts" srcdoc="{document}"'
            ' style="width: 100%; height: 44rem; border: 1px solid #8886"></iframe>'
        )


def explain(
    function: Callable[..., Tensor],
    *arguments: object,
    dtype: object = None,
    cotangent: object = None,
    tangent: object = None,
    order: int | None = None,
    follow: str | None = None,
    open: bool = False,
    backend: str | Backend | None = None,
) -> Explanation:
    """Every rounding of `function(*arguments)`, and of its gradient by each argument.

    The options are those of `gradlaw explain`. Arguments are read as by `gradlaw.tensor`, so Python
    numbers are float64 unless `dtype` says otherwise. A mask and a gradlaw tensor of integers keep
    their kinds, and have no gradient. `tangent` is that of the first float, or a dict by name.
    """
    if not callable(function):
        raise BadCase(f"explain takes a function, not {brief(function)}")
    program = capture(function, [_as_tensor(argument, dtype) for argument in arguments])
    names = list(program.inputs)[: len(arguments)]
    written = {
        name: numbers
        for name, argument in zip(names, arguments, strict=True)
        if len(numbers := [*_numbers(argument)]) == program.inputs[name].size
    }
    title = getattr(function, "__name__", "<lambda>")
    if title == "<lambda>":
        title = "; ".join(map(title_of, program.steps)) if len(program.steps) < 4 else "a function"
    subject = Subject(title, program, written)
    start = None if cotangent is None else _as_words(cotangent, subject.cotangent_format)
    subject = differentiated(subject, names, order, start)
    if tangent is not None:
        moves = {}
        for name, value in tangent.items() if isinstance(tangent, dict) else [(None, tangent)]:
            x, own = moved_input(subject, names, name)
            moves[x] = _as_words(value, own)
        subject = with_tangents(subject, program.outputs[-1], moves)
    comparison = None
    if backend is not None:
        with nullcontext(backend) if isinstance(backend, Backend) else load(backend) as loaded:
            comparison = compare(loaded, subject.asked_of_a_backend, None, lambda *_: None)
    return Explanation(subject, comparison, follow=follow, opened=open)


def _as_words(seed: object, dtype: Format) -> Words:
    return stored(tensor(seed, None if isinstance(seed, Tensor) or is_array(seed) else dtype))


def _as_tensor(argument: object, dtype: object) -> Tensor:
    is_own_kind = isinstance(argument, Tensor) and not argument.dtype.is_float
    if is_own_kind or (dtype is not None and _is_a_mask(argument)):
        return tensor(argument)
    return tensor(argument, dtype)


def _is_a_mask(argument: object) -> bool:
    if isinstance(argument, list | tuple):
        return bool(argument) and all(map(_is_a_mask, argument))
    return isinstance(argument, bool) or str(getattr(argument, "dtype", "")).endswith("bool")


def _numbers(argument: Any) -> Iterator[Number | None]:
    if isinstance(argument, list | tuple):
        for part in argument:
            yield from _numbers(part)
    else:
        yield as_number(argument)
