"""Writes the cases that `check` sends as lines of a corpus, with a recipe for each tensor.

A new corpus is frozen from these, and a lock keeps them for what its corpus lacks.
"""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple, NoReturn

import numpy as np

from gradlaw.fast.arrays import as_float64, to_array
from gradlaw.files.corpus import Place
from gradlaw.files.row_recipes import RECIPES
from gradlaw.gate.corpus_design import Part, parts_of, refused_programs, setting_of
from gradlaw.laws.generators import palettes, rows
from gradlaw.laws.generators.calls import Call
from gradlaw.laws.generators.palettes import Palette
from gradlaw.laws.generators.sketch import Term
from gradlaw.laws.generators.sources import FixedSource
from gradlaw.laws.judge.accuracy import Measure
from gradlaw.laws.search.setting import Pin, Setting
from gradlaw.laws.search.tally import Tally
from gradlaw.laws.search.trial import Excused, Trial
from gradlaw.spec.formats import Format, boolean
from gradlaw.spec.program import Program, Step
from gradlaw.spec.shapes import Shape
from gradlaw.spec.symptoms import DIRECTIONS, FORWARD, REFUSAL
from gradlaw.spec.traits import Indexed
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
    has_extras: bool


class _Recorder(Trial):
    """Takes down the first program of a law, and the recipes of its inputs. It sends nothing."""

    def __init__(self, setting: Setting, pin: Pin, seed: str) -> None:
        super().__init__(setting, FixedSource(seed), Tally(), pin)
        self.seed, self.recipes = seed, dict[str, Document]()
        self._next: Document | None = None
        """The recipe of the input that is about to be given."""

    def _note(self, recipe: str, shape: Shape, axes: Shape | None, **more: object) -> None:
        along = range(len(shape))[-1:] if axes is None else axes
        place = {"seed": self.seed, "operand": len(self.inputs), "rows": list(along)}
        self._next = {"recipe": recipe} | place | more

    def given(self, words: Words, letter: str = "x") -> Term:
        term = super().given(words, letter)
        self.recipes[term.name], self._next = self._next or _spelled_out(words), None
        return term

    def call(self) -> Call:
        self._call = super().call()
        return self._call

    def _values(
        self, shape: Shape, palette: Palette | None, dtype: Format | None, axes: Shape | None = None
    ) -> Words:
        palette, dtype = palette or self.palette, dtype or self.dtype
        super()._values((1,), palette, dtype)  # which notes what the values are fit for
        self._note(_recipe_for(palette, dtype), shape, axes)
        return Words(dtype, shape, bytes(prod(shape) * dtype.bits // 8))

    def _note_like(self, words: Words) -> None:
        """For an operand that was drawn by its role: a mask, indices or a variance."""
        values, (op, _) = to_array(words), self._call
        if words.dtype is boolean:
            self._note("mask", words.shape, None)
        elif words.dtype.is_float:
            least = as_float64(values).min(initial=1)
            recipe = "positive" if least > 0 else "scattered" if least > -np.inf else "masked"
            self._note(recipe, words.shape, None)
        elif isinstance(op, Indexed):
            extent, from_end = self._call.shapes[0][op.axis], bool((values < 0).any())
            self._note("indices", words.shape, None, extent=extent, from_end=from_end)
        else:
            ignored = {"ignored": x} if (x := op.parameters.get("ignore_index")) is not None else {}
            self._note("indices", words.shape, None, extent=self._call.shapes[0][-1], **ignored)

    def view(self, *given: Any, **named: Any) -> Term:
        """A recipe fills what is stored, whose rows a permutation puts on other axes."""
        if words := named.get("words"):
            self._note_like(words)
        term = super().view(*given, **named)
        if term.name not in self.inputs and self.steps[-1].op == "permute":
            axes, recipe = self.steps[-1].params["axes"], self.recipes[self.steps[-1].names[0]]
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
            name: {"dtype": x.dtype.name, "shape": x.shape} | self.recipes[name]
            for name, x in self.inputs.items()
            if name in needed
        }
        steps = tuple(step for step in self.steps if step.out in needed)
        outputs = (*results, *(tensors if shows_inputs else ()))
        case = Program({}, steps, outputs).to_json() | {"inputs": tensors}
        measure = "gain" if Measure.GAIN in self.measured else "size"
        return case | ({"measure": measure} if self.measured else {})


def _recipe_for(palette: Palette, dtype: Format) -> str:
    name = _NAMES.get(palette, palette.__name__.lstrip("_"))
    if dtype.is_float:
        return name
    if dtype is boolean:
        return "truths"
    if palette in palettes.ORDINARY_PALETTES:
        return "small"
    return name if palette in (palettes.edges, palettes.any_word) else "specials"


def _spelled_out(words: Words) -> Document:
    return {"words": words.big_endian().hex()}


def _size(case: Document) -> int:
    return sum(prod(tensor["shape"]) for tensor in case["inputs"].values())


def _structure(case: Document) -> str:
    """What a compiler compiles."""
    signatures = [(x["dtype"], x["shape"]) for x in case["inputs"].values()]
    return repr((signatures, case["steps"], case["outputs"]))


def _kind(case: Document) -> str:
    return repr(([(x["shape"], x.get("recipe")) for x in case["inputs"].values()], case["steps"]))


def _has_extras(steps: Iterable[Step]) -> bool:
    return any(step.declaration.extras for step in steps)


def _cases(part: Part, setting: Setting) -> dict[str, list[tuple[Document, bool]]]:
    """By direction, each with whether it has extras.

    Pins that differ in their cotangents alone make one forward case.
    """
    found: dict[str, dict[str, tuple[Document, bool]]] = {
        direction: {} for direction in part.directions
    }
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
                cases.setdefault(_kind(case), (case, _has_extras(recorder.steps)))
    return {direction: list(cases.values()) for direction, cases in found.items()}


def _refusals(setting: Setting) -> Iterator[Line]:
    for index, program in enumerate(refused_programs(setting)):
        recipe = {"recipe": "integers", "seed": setting.op, "rows": []}
        tensors = {
            name: {"dtype": x.dtype.name, "shape": x.shape}
            | ({"operand": operand} | recipe if x.dtype.is_float else _spelled_out(x))
            for operand, (name, x) in enumerate(program.inputs.items())
        }
        case = Program({}, program.steps, ("result",)).to_json() | {"inputs": tensors}
        yield _line(case, is_among_few=index % 8 == 0, has_extras=_has_extras(program.steps))


def _line(case: Document, *, is_among_few: bool, has_extras: bool) -> Line:
    return Line(_size(case), json.dumps(case, separators=(",", ":")), is_among_few, has_extras)


@lru_cache(maxsize=1)
def lines_of(op: str, dtype: Format) -> dict[Place, list[Line]]:
    """The cases of each place that has some, the smallest first."""
    setting, found = setting_of(op, dtype), {direction: list[Line]() for direction in DIRECTIONS}
    for part in parts_of(setting):
        for direction, cases in _cases(part, setting).items():
            # A compiler gets the shapes that come with the most kinds of values.
            structures = {
                structure
                for wanted in (False, True)
                for structure, _ in Counter(
                    _structure(case) for case, has_extras in cases if has_extras == wanted
                ).most_common(part.compiled)
            }
            for case, has_extras in cases:
                line = _line(
                    case, is_among_few=_structure(case) in structures, has_extras=has_extras
                )
                found[direction] += [line] * part.times
    found[REFUSAL] += _refusals(setting)
    return {
        Place(op, dtype, direction): sorted(lines, key=lambda line: line.size)
        for direction, lines in found.items()
        if lines
    }
