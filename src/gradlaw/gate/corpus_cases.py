"""Writes the cases that `check` sends as lines of a corpus, with a recipe for each tensor.

A new corpus is frozen from these, and a lock keeps them for an op that its corpus lacks.
"""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple, NoReturn

from gradlaw.files.corpus import Place
from gradlaw.files.row_recipes import RECIPES
from gradlaw.gate.corpus_design import Part, parts_of, refused_programs, setting_of
from gradlaw.laws.generators import palettes, rows
from gradlaw.laws.generators.palettes import Palette
from gradlaw.laws.generators.sketch import Term
from gradlaw.laws.generators.sources import FixedSource
from gradlaw.laws.judge.accuracy import Measure
from gradlaw.laws.search.trial import Excused, Pin, Setting, Tally, Trial
from gradlaw.spec.formats import Format
from gradlaw.spec.program import Program
from gradlaw.spec.shapes import Shape
from gradlaw.spec.symptoms import DIRECTIONS, FORWARD, REFUSAL
from gradlaw.spec.words import Words

Document = dict[str, Any]

_NAMES = {x: name for name, x in (vars(palettes) | vars(rows)).items() if name in RECIPES}
_KEPT_WHOLE = 512


class Line(NamedTuple):
    size: int
    """The elements of its inputs."""
    case: str
    is_among_few: bool
    """Whether a backend that compiles gets it."""


class _Recorder(Trial):
    """Takes down the first program of a law, and the recipes of its inputs. It sends nothing."""

    def __init__(self, setting: Setting, pin: Pin, seed: str) -> None:
        super().__init__(setting, FixedSource(seed), Tally(), pin)
        self.seed, self.recipes = seed, list[Document]()

    def _values(
        self, shape: Shape, palette: Palette | None, dtype: Format | None, axes: Shape | None = None
    ) -> Words:
        palette, dtype = palette or self.palette, dtype or self.dtype
        super()._values((1,), palette, dtype)  # which notes what the values are fit for
        recipe = _NAMES.get(palette, palette.__name__.lstrip("_"))
        along = range(len(shape))[-1:] if axes is None else axes
        self.recipes.append(
            {"recipe": recipe, "seed": self.seed, "operand": len(self.inputs), "rows": list(along)}
        )
        return Words(dtype, shape, bytes(prod(shape) * dtype.bits // 8))

    def view(self, *given: Any, **named: Any) -> Term:
        """A recipe fills what is stored, whose rows a permutation puts on other axes."""
        term = super().view(*given, **named)
        if term.name not in self.inputs and self.steps[-1].op == "permute":
            axes, recipe = self.steps[-1].params["axes"], self.recipes[-1]
            recipe["rows"] = sorted(axes[axis] for axis in recipe["rows"])
        return term

    def hear(self, program: Program, measure: Measure = Measure.NOTHING) -> NoReturn:
        self.measured = measure
        raise Excused

    def results(self, order: int) -> list[str]:
        """The last values that are this many `grad` steps deep."""
        orders = self.program().orders
        used = {x for step in self.steps if orders[step.out] == order for x in step.names}
        used |= {step.names[1] for step in self.steps if step.op == "grad"}
        return [x.out for x in self.steps if orders[x.out] == order and x.out not in used]

    def case(self, results: Sequence[str], *, shows_inputs: bool) -> Document:
        needed = self.program().ancestors(results)
        tensors = {
            name: {"dtype": x.dtype.name, "shape": x.shape} | recipe
            for (name, x), recipe in zip(self.inputs.items(), self.recipes, strict=True)
            if name in needed
        }
        steps = tuple(step for step in self.steps if step.out in needed)
        outputs = (*results, *(tensors if shows_inputs else ()))
        case = Program({}, steps, outputs).to_json() | {"inputs": tensors}
        measure = "gain" if Measure.GAIN in self.measured else "size"
        return case | ({"measure": measure} if self.measured else {})


def _size(case: Document) -> int:
    return sum(prod(tensor["shape"]) for tensor in case["inputs"].values())


def _structure(case: Document) -> str:
    """What a compiler compiles."""
    signatures = [(x["dtype"], x["shape"]) for x in case["inputs"].values()]
    return repr((signatures, case["steps"], case["outputs"]))


def _kind(case: Document) -> str:
    return repr(([(x["shape"], x["recipe"]) for x in case["inputs"].values()], case["steps"]))


def _cases(part: Part, setting: Setting) -> dict[str, list[Document]]:
    """By direction. Pins that differ in their cotangents alone make one forward case."""
    found: dict[str, dict[str, Document]] = {direction: {} for direction in part.directions}
    for index, pin in enumerate(part.pins):
        recorder = _Recorder(setting, pin, f"{setting.op} {part.name} {index}")
        with suppress(Excused):
            part.body(recorder)
        # An operand that a kernel overwrites shows only if it is asked for.
        is_large = any(x.size > _KEPT_WHOLE for x in recorder.inputs.values())
        shows_inputs = pin.palette is palettes.negative or (is_large and index % 4 == 3)
        for direction, cases in found.items():
            results = recorder.results(DIRECTIONS.index(direction))
            if results and (direction == FORWARD or not pin.is_forward):
                case = recorder.case(results, shows_inputs=shows_inputs or part.shows_inputs)
                cases.setdefault(_kind(case), case)
    return {direction: list(cases.values()) for direction, cases in found.items()}


def _refusals(setting: Setting) -> Iterator[Line]:
    for index, program in enumerate(refused_programs(setting)):
        recipe = {"recipe": "integers", "seed": setting.op, "rows": []}
        tensors = {
            name: {"dtype": x.dtype.name, "shape": x.shape, "operand": operand} | recipe
            for operand, (name, x) in enumerate(program.inputs.items())
        }
        case = Program({}, program.steps, ("result",)).to_json() | {"inputs": tensors}
        yield _line(case, is_among_few=index % 8 == 0)


def _line(case: Document, *, is_among_few: bool) -> Line:
    return Line(_size(case), json.dumps(case, separators=(",", ":")), is_among_few)


@lru_cache(maxsize=1)
def lines_of(op: str, dtype: Format) -> dict[Place, list[Line]]:
    """The cases of each place that has some, the smallest first."""
    setting, found = setting_of(op, dtype), {direction: list[Line]() for direction in DIRECTIONS}
    for part in parts_of(setting):
        for direction, cases in _cases(part, setting).items():
            # A compiler gets the shapes that come with the most kinds of values.
            structures = Counter(map(_structure, cases)).most_common(part.compiled)
            for case in cases:
                line = _line(case, is_among_few=_structure(case) in dict(structures))
                found[direction] += [line] * part.times
    found[REFUSAL] += _refusals(setting)
    return {
        Place(op, dtype, direction): sorted(lines, key=lambda line: line.size)
        for direction, lines in found.items()
        if lines
    }
