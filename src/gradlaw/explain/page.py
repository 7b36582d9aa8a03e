"""An explanation as one page. Every sentence is made here; the page's script only lays them out."""

from collections.abc import Collection, Iterator
from typing import Any

from gradlaw.explain import descriptions
from gradlaw.explain.comparison import Comparison
from gradlaw.explain.formulas import definition
from gradlaw.explain.nans import why_nan
from gradlaw.explain.reals import Unrounded, digits_of, value_of
from gradlaw.explain.scalars import with_word
from gradlaw.explain.story import elements_among, reads, telling
from gradlaw.explain.trace import Element, Stage, Trace, Traced
from gradlaw.explain.workings import Working
from gradlaw.explain.zeros import why_zero
from gradlaw.reports.page import template
from gradlaw.spec.errors import TooLarge
from gradlaw.spec.formats import FORMATS, STORAGE_FORMATS, Format, PowersOfTwo

MOST_VALUES = 3000
"""Tensors on one page, those inside composites and rules included."""

_WHOLE, _INNER_CELLS, _MOST_LINES = 144, 12_000, 24
_MOST_FOLDED = 2000
"""Lines that a reader can unfold, on the whole page."""
# Scalars gone through for the workings of one tensor, and of all.
_EFFORT, _WHOLE_EFFORT = 4000, 200_000
_SEEN_FIRST = 4
"""A tensor that shows before any step is opened gets this many times the effort."""

Json = dict[str, Any]


def page(
    title: str,
    trace: Trace,
    comparison: Comparison | None,
    closing: str,
    *,
    first: Element | None,
    wanted: Collection[Element],
    story: Collection[Element],
    opened: bool,
    everything: bool,
) -> str:
    values = list(trace.values())
    if len(values) > MOST_VALUES:
        raise TooLarge(f"a page draws at most {MOST_VALUES:,} tensors, not {len(values):,}")
    sheet = _Sheet(trace, values, comparison, wanted, story, None if everything else _MOST_LINES)
    data = {
        "columns": list(sheet.columns()),
        "stages": [_stage_json(stage) for stage in sheet.stages],
        "values": [sheet.value_json(value) for value in values],
        "formats": {
            name: [x.exponent_bits, x.fraction_bits]
            for name, x in (FORMATS | STORAGE_FORMATS).items()
        },
        "ruleColumns": descriptions.RULE_COLUMNS,
        "selectLegend": descriptions.SELECT,
        "first": first and sheet.cells[first],
        "opened": opened,
    }
    return template("gradlaw.explain", "view").render(title=title, closing=closing, data=data)


def _stage_json(stage: Stage) -> Json:
    return {
        "title": stage.title,
        "isInput": stage.is_input,
        "primitives": descriptions.primitives(stage),
        "rules": list(descriptions.rule_rows(stage)),
    }


class _Sheet:
    """Numbers the stages, the tensors and the cells, which are the elements that are drawn."""

    def __init__(
        self,
        trace: Trace,
        values: list[Traced],
        comparison: Comparison | None,
        wanted: Collection[Element],
        story: Collection[Element],
        most_lines: int | None,
    ) -> None:
        self.trace, self.wanted, self.story = trace, wanted, story
        self.theirs = comparison.theirs if comparison else {}
        self.comparison = comparison
        self.stages = {stage: number for number, stage in enumerate(trace.stages())}
        self.values = {value: number for number, value in enumerate(values)}
        self.effort = min(_EFFORT, _WHOLE_EFFORT // max(len(values), 1))
        self.telling = {value: self._telling(value) for value in values}
        self.drawn = {value: self._drawn(value) for value in values}
        drawn = (element for elements in self.drawn.values() for element in elements)
        self.cells = {element: number for number, element in enumerate(drawn)}
        self.unrounded = Unrounded(lambda _: True)
        self.most_lines, self.folded = most_lines, 0

    def _in_story(self, value: Traced) -> list[Element]:
        return [x for x in value.elements if x in self.story] if self.story else []

    def _telling(self, value: Traced) -> list[Element]:
        """Those that get a working whatever it costs. The page opens on the first."""
        if not value.is_result:
            return [x for x in value.elements if x in self.wanted] or [*value.elements[:1]]
        workings = telling(self._in_story(value) or value.elements, self.wanted, opened=False)
        workings.sort(key=lambda working: (working.element not in self.wanted, not working.marks))
        return [working.element for working in workings]

    def _drawn(self, value: Traced) -> list[Element]:
        """The tensors inside a step are cut sooner once there are many of them."""
        most = _WHOLE if value.is_result else min(_WHOLE, _INNER_CELLS // len(self.values))
        if len(value.elements) <= most:
            return list(value.elements)
        some = self._in_story(value)[:most] or value.elements[: most // 6]
        return sorted({*some, *self.telling[value]}, key=lambda element: element.position)

    def columns(self) -> Iterator[Json]:
        """One for each pass. An input stands in the first, and a cotangent in its own pass."""
        cotangents = self.trace.cotangents
        waiting = [value.stage for value in self.trace.inputs if value not in cotangents]
        passes = self.trace.passes
        if not passes or passes[0].result:
            yield {"heading": "Inputs", "stages": [*map(self.stages.get, waiting)], "rises": False}
            waiting = []
        for each in passes:
            if each.cotangent in cotangents:
                waiting.append(cotangents.pop(cotangents.index(each.cotangent)).stage)
            stages = [self.stages[stage] for stage in [*waiting, *each.stages]]
            rises = each.order % 2 == 1 and not each.by
            yield {"heading": each.heading, "stages": stages, "rises": rises}
            waiting = []

    def value_json(self, value: Traced) -> Json:
        cells = {element: self._cell_json(element) for element in self.drawn[value]}
        if value.name in self.theirs and self.comparison:
            words = self.theirs[value.name].unpack()
            different = set(self.comparison.differences(value.name, value.words))
            for x, cell in cells.items():
                said = with_word(x.dtype, words[x.position])
                cell["backend"] = [self.comparison.name, said, x.position in different]
        effort = self.effort * (_SEEN_FIRST if value.is_result else 1)
        if value.is_result and len(value.stage.values) > 1:
            self._add_workings(value, cells, effort, opened=False)
        self._add_workings(value, cells, effort, opened=True)
        gradient_of = None if value.stage.is_tangent else value.gradient_of
        return {
            "name": value.name,
            "signature": str(value.signature),
            "format": value.dtype.name,
            "shape": value.shape,
            "size": len(value.elements),
            "stage": self.stages[value.stage],
            "isResult": value.is_result,
            "definition": definition(value),
            "role": descriptions.role(value),
            "summary": "; ".join(descriptions.summary(value)),
            "operands": [self.values[operand] for operand in value.operands],
            "gradientOf": self.values.get(gradient_of) if gradient_of else None,
            "isDerivative": bool(value.gradient_of),
            "startsPasses": [
                self.values[each.result]
                for each in self.trace.passes
                if each.result and each.cotangent is value and not each.by
            ],
            "first": next((self.cells[element] for element in self.telling[value]), None),
            "cells": list(cells.values()),
        }

    def _cell_json(self, element: Element) -> Json:
        return {
            "name": element.name,
            "position": element.position,
            "text": str(element),
            "word": element.dtype.hex(element.word) * element.dtype.is_float,
        }

    def _add_workings(
        self, value: Traced, cells: dict[Element, Json], effort: int, *, opened: bool
    ) -> None:
        spent = 0
        for element in dict.fromkeys([*self.telling[value], *cells]):
            if spent > effort and element not in self.telling[value]:
                break
            working, cell = Working(element, opened=opened), cells[element]
            spent += len(working.scalars)
            unfolds = self.folded + len(working.operations) <= _MOST_FOLDED
            lines = list(working.lines(self.most_lines, unfolds=unfolds))
            self.folded += sum(len(line.folded) for line in lines)
            cell["opened" if opened else "closed"] = {
                "formula": working.formula,
                "lines": lines,
                "total": working.total,
                "marks": sorted(working.marks),
                "reads": self._drawn_among(elements_among(working.scalars)),
            }
            if "meaning" not in cell:
                cell["meaning"] = _meaning(element.dtype, element.word)
                cell["why"] = why_zero(element) if element.is_zero else []
                if value in self.trace.outputs:
                    cell["why"] += why_nan(element) if element.is_nan else []
                    cell["drift"] = working.drift(self.unrounded)
            if opened:
                cell["carries"] = self._drawn_among(reads(element, carried_only=True))

    def _drawn_among(self, elements: Iterator[Element]) -> list[int]:
        return [self.cells[element] for element in elements if element in self.cells]


def _meaning(dtype: Format, word: int) -> str:
    """How the three fields give the number."""
    if not dtype.is_float:
        return "It is exact, and has no gradient."
    sign = "−" if dtype.is_negative(word) else "+"
    field, fraction = divmod(word & dtype.magnitude_mask, 1 << dtype.fraction_bits)
    if not dtype.is_finite(word):
        return f"{sign}infinity" if dtype.is_infinite(word) else "not a number"
    if isinstance(dtype, PowersOfTwo):
        return f"2^({word} − {dtype.bias})"
    if dtype.is_zero(word):
        return f"{sign}0: only the sign bit tells the two zeros apart"
    scale = f"2^({field} − {dtype.bias})" if field else f"2^{dtype.min_exponent}"
    significand = f"({int(field > 0)} + {fraction}/2^{dtype.fraction_bits})"
    number = digits_of(value_of(dtype, word), dtype)
    return f"{sign}{significand} × {scale} = {number}" + ", a subnormal" * (not field)
