"""An explanation as text for a terminal."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from gradlaw.explain import descriptions
from gradlaw.explain.comparison import Comparison
from gradlaw.explain.formulas import definition
from gradlaw.explain.nans import nan_reasons
from gradlaw.explain.reals import Unrounded
from gradlaw.explain.scalars import with_word
from gradlaw.explain.story import telling
from gradlaw.explain.trace import Element, Pass, Stage, Trace, Traced
from gradlaw.explain.workings import Line, Working
from gradlaw.explain.zeros import zero_reasons
from gradlaw.reports.lines import WIDTH, aligned
from gradlaw.spec.errors import several

T = TypeVar("T")

LEGEND = "Each line reads: operation = exact value -> rounded value, its word, its error."
_AROUND_THE_COLUMNS = 27
"""The indent, the signs and an error."""
_MOST_LINES, _MOST_ROWS, _MOST_STAGES, _MOST_WORDS = 12, 24, 30, 6


@dataclass
class Text:
    trace: Trace
    opened: bool
    everything: bool
    followed: Element | None
    story: set[Element] | None
    """With an element to follow, the only ones to show."""
    noteworthy: set[Element]

    def sections(self) -> Iterator[list[str]]:
        cotangents = self.trace.cotangents
        yield ["Inputs", *self._inputs([x for x in self.trace.inputs if x not in cotangents])]
        if any(map(descriptions.primitives, self.trace.stages())):
            yield ["Program", *self._program()]
        is_first = True
        for each in self.trace.passes:
            blocks = [block for block in self._blocks(each) if block]
            if blocks:
                seed = "tangent" if each.by else "cotangent"
                start = f", with the {seed} {each.cotangent.name}" if each.cotangent else ""
                given = self._inputs([x for x in cotangents if x is each.cotangent])
                chooses = any(x.op and x.op.name == "select" for s in each.stages for x in s.values)
                legends = [LEGEND] * is_first + [descriptions.SELECT] * chooses
                yield [each.heading + start, *given, *_indented(legends, 2)]
                yield from blocks
                is_first = False
        if self.trace.outputs:
            yield ["Results", *self._results()]

    def _few(self, items: Sequence[T], most: int) -> list[T | int]:
        """The first and the last, and between them how many are left out."""
        if self.everything or len(items) <= most + 1:
            return [*items]
        return [*items[: most // 2], len(items) - most, *items[-(most // 2) :]]

    def _table(self, rows: Sequence[Sequence[str]], indent: int) -> Iterator[str]:
        shown = self._few(rows, _MOST_ROWS)
        padded = iter(aligned([row for row in shown if not isinstance(row, int)]))
        for row in shown:
            yield " " * indent + (_more(row, "line") if isinstance(row, int) else next(padded))

    def _elements(self, value: Traced) -> Sequence[Element]:
        story = self.story
        return value.elements if story is None else [x for x in value.elements if x in story]

    def _shown(self, stage: Stage) -> list[Traced]:
        values = stage.values if self.opened else stage.results
        return [value for value in values if self.story is None or self._elements(value)]

    def _workings(self, value: Traced) -> list[Working]:
        if self.everything:
            return [Working(x, opened=self.opened) for x in self._elements(value)]
        return telling(self._elements(value), self.noteworthy, opened=self.opened)

    def _inputs(self, inputs: Sequence[Traced]) -> Iterator[str]:
        for value in self._few(inputs, _MOST_ROWS):
            if isinstance(value, int):
                yield f"  {_more(value, 'input')}"
                continue
            yield from _tensor_lines(value, 2, str(value.signature))
            rounded = [line for w in self._workings(value) for line in w.lines(None)]
            yield from _indented(_spelled(rounded), 4)

    def _program(self) -> Iterator[str]:
        stages = [s for each in self.trace.passes if not each.result for s in each.stages]
        for stage in self._few(stages, _MOST_STAGES):
            if isinstance(stage, int):
                yield f"  {_more(stage, 'step')}"
            else:
                yield f"  {stage.title}"
                yield from self._table(
                    [(f"| {a}", b) for a, b in descriptions.primitives(stage)], 4
                )

    def _blocks(self, each: Pass) -> Iterator[list[str]]:
        stages = [stage for stage in each.stages if self._shown(stage)]
        for stage in self._few(stages, _MOST_STAGES):
            yield (
                [f"  {_more(stage, 'step')}"] if isinstance(stage, int) else [*self._stage(stage)]
            )

    def _stage(self, stage: Stage) -> Iterator[str]:
        yield f"  {stage.title}"
        if stage.rules:
            yield from self._table([descriptions.RULE_COLUMNS, *descriptions.rule_rows(stage)], 4)
        for value in self._shown(stage):
            if stage.rules or (self.opened and value is not stage.values[0]):
                yield ""
            if self.opened and value.shape and definition(value) != stage.title:
                yield f"    {definition(value)}"
            workings = self._workings(value)
            is_worked = any(working.operations for working in workings) and not value.is_literal
            if self.story is None and (value.shape or not is_worked):
                yield from _tensor_lines(value, 4, descriptions.role(value))
            yield from _indented(self._details(value, workings), 4)

    def _details(self, value: Traced, workings: list[Working]) -> Iterator[str]:
        if value.is_literal:
            yield from _spelled([line for working in workings for line in working.lines(None)])
            return
        left_out = len(self._elements(value)) - len(workings)
        if workings and not any(working.operations for working in workings):
            first = self._elements(value)[: None if self.everything else 4]
            copies = [Working(x, opened=self.opened).formula[0] for x in first]
            more = ["..."] * (len(first) < len(self._elements(value)))
            yield from wrapped(f"no rounding: {', '.join(copies + more)}", WIDTH - 4)
            return
        most = _MOST_LINES * (3 if self.story else 1)
        lines = [list(working.lines(None if self.everything else most)) for working in workings]
        widths = _widths([line for some in lines for line in some])
        for working, some in zip(workings, lines, strict=True):
            formula = working.formula
            if not value.shape and (role := descriptions.role(value)):
                formula[0] += f"   ({role})"
            yield from (line for line in formula if line != value.stage.title)
            yield from _indented(_spelled(some, widths), 2)
            yield from _indented(filter(None, [working.total]), 2)
        if left_out:
            yield f"... {several(left_out, 'more element')} (--follow, --all)"

    def _results(self) -> Iterator[str]:
        values = [value for value in self.trace.outputs if not value.stage.is_input]
        if self.followed and not self.followed.value.stage.is_input:
            values = [self.followed.value]
        unrounded, said = Unrounded(lambda _: True), set[str]()
        for value in self._few(values or self.trace.outputs, _MOST_STAGES):
            if isinstance(value, int):
                yield f"  {_more(value, 'result')}"
                continue
            elements = self._elements(value)
            if self.story is not None or not value.shape:
                for x in elements[: None if self.everything else _MOST_WORDS]:
                    yield f"  {x.name} = {with_word(x.dtype, x.word)}"
            else:
                yield from _tensor_lines(value, 2, "")
                if 0 < len(elements) <= _MOST_WORDS and value.dtype.is_float:
                    yield f"    words: {' '.join(x.dtype.hex(x.word) for x in elements)}"
            is_all = self.everything or len(elements) <= _MOST_WORDS
            workings = (Working(x, opened=False) for x in (elements if is_all else elements[:1]))
            drifts = [working.drift(unrounded) for working in workings]
            for remark in [*drifts, *nan_reasons(elements), *zero_reasons(elements)]:
                yield from _indented(wrapped(remark, WIDTH - 4) * (remark not in said), 4)
                said.add(remark)


def comparison_lines(comparison: Comparison, values: Iterable[Traced]) -> Iterator[str]:
    yield f"Backend {comparison.name}"
    rows = [("", "reference", comparison.name[:24], "")]
    for value in values:
        if value.name not in comparison.theirs:
            continue
        dtype, words = value.dtype, comparison.theirs[value.name].unpack()
        different = comparison.differences(value.name, value.words)
        if not different and not value.stage.is_input:
            is_short = len(value.elements) <= 3
            ours = descriptions.contents(value) if is_short else str(value.signature)
            rows.append((value.name, ours, "the same words", ""))
        for at in different[:_MOST_WORDS]:
            x, word = value.elements[at], words[at]
            apart = dtype.ulps_apart(word, x.word)
            distance = f"{apart:,} ULP apart" if dtype.is_float and 0 < apart < 10_000 else ""
            rows.append((x.name, with_word(dtype, x.word), with_word(dtype, word), distance))
        if len(different) > _MOST_WORDS:
            rows.append(("", f"and {len(different) - _MOST_WORDS:,} more", "", ""))
    yield from _indented(aligned(rows) if len(rows) > 1 else (), 2)
    for sentence in comparison.conclusion():
        yield from _indented([sentence] if sentence[0] == " " else wrapped(sentence, WIDTH - 2), 2)


def section(heading: str, sentences: Iterable[str]) -> list[str]:
    return [heading, *(f"  {line}" for text in sentences for line in wrapped(text, WIDTH - 2))]


def _more(count: int, what: str) -> str:
    return f"... {several(count, f'more {what}')} (--all)"


def _tensor_lines(value: Traced, indent: int, note: str) -> Iterator[str]:
    text = f"{value.name} = {descriptions.contents(value)}"
    summary = "; ".join([f"  shape {list(value.shape)}", *descriptions.summary(value)])
    lines = wrapped(f"{text}   ({note})" if note else text, WIDTH - indent)
    return _indented([*lines, *[summary] * descriptions.is_large(value)], indent)


def _widths(lines: Iterable[Line]) -> list[int]:
    roundings = [line[:4] for line in lines if line.word]
    return [max(map(len, column)) for column in zip(*roundings, strict=True)]


def _spelled(lines: Sequence[Line], widths: Sequence[int] = ()) -> Iterator[str]:
    widths = widths or _widths(lines)
    for line in lines:
        if line.word:
            operation, exact, rounded, word = map(str.ljust, line[:4], widths)
            middle = f" = {exact}" if line.exact else " " * (len(exact) + 3) * bool(exact)
            ending = f"-> {rounded}  {word}  {line.error}".rstrip()
            if sum(widths) + _AROUND_THE_COLUMNS <= WIDTH:
                yield f"{operation}{middle} {ending}"
            else:
                yield from wrapped(f"{line.operation}{middle}".rstrip(), WIDTH - 8)
                yield f"  {ending}"
        else:
            yield from wrapped(line.operation, WIDTH - 8)
        for mark, remark in line.marks:
            yield from _indented(wrapped(f"^ {mark}: {remark}", WIDTH - 10), 2)


def wrapped(text: str, width: int) -> list[str]:
    return textwrap.wrap(
        text, width, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )


def _indented(lines: Iterable[str], indent: int) -> Iterator[str]:
    return (" " * indent + line for line in lines)
