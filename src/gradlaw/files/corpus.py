"""The cases that locks are made on. Each version is frozen, as an archive in `corpora/`.

`places.txt` lists its places. `OP.tsv` has a line for each case: its place, the choices of shapes
that include it, and the case, in which a tensor has big-endian `words` or else a `recipe`.
A case's `measure` names the tests of accuracy that its values are fit for. A corpus holds no extra:
the cases of those are in the lock, like the cases of a place that the corpus lacks.
"""

import hashlib
import json
import zipfile
from collections.abc import Mapping
from dataclasses import replace
from functools import cache, lru_cache, partial
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gradlaw.files import kind_recipes, recipes, row_recipes
from gradlaw.files.cases import read_case
from gradlaw.files.fields import member, typed
from gradlaw.files.tensors import read_signature
from gradlaw.spec.errors import BadCase, brief, unknown
from gradlaw.spec.formats import FORMATS, Format, boolean, format_named
from gradlaw.spec.operands import Role
from gradlaw.spec.ops import OPS
from gradlaw.spec.parameters import integer
from gradlaw.spec.program import Program
from gradlaw.spec.shapes import Shape
from gradlaw.spec.symptoms import DIRECTIONS
from gradlaw.spec.words import Words

VERSIONS = (1, 2)
MEASURES = ("", "size", "gain")
_LARGEST_RECIPE = 2**22


class Place(NamedTuple):
    """What one line of a lock is about."""

    op: str
    dtype: Format
    direction: str

    @staticmethod
    def read(name: str) -> "Place":
        parts = name.split(".")
        if len(parts) != 3 or parts[2] not in DIRECTIONS:
            raise BadCase("this is no OP.FORMAT.DIRECTION")
        return Place(parts[0], format_named(parts[1]), parts[2])

    def __str__(self) -> str:
        return f"{self.op}.{self.dtype}.{self.direction}"


def dtypes_of(op: str) -> tuple[Format, ...]:
    """Those in which an op has cases."""
    if all(operand.role is Role.BOOL for operand in OPS[op].operands):
        return (boolean,)
    return (*FORMATS.values(), *OPS[op].kinds)


class Corpus(NamedTuple):
    """The part of a corpus that a lock is made on. No ops, or no formats, means all."""

    ops: tuple[str, ...] = ()
    dtypes: tuple[Format, ...] = ()
    shapes: str = "all"
    """Or `few`, for a backend that compiles each new shape."""
    version: int = VERSIONS[-1]

    @property
    def places(self) -> dict[Place, None]:
        """All that this version has, in order."""
        return _places(self.version)

    def includes(self, place: Place) -> bool:
        is_chosen = place.op in self.ops or not self.ops
        return is_chosen and (place.dtype in self.dtypes or not self.dtypes)

    def cases(self, place: Place, own: str = "") -> str:
        """One to a line, the smallest first, and then a lock's own."""
        name = str(place)
        rows = _member(self.version, f"{place.op}.tsv") if place in self.places else []
        frozen = [case for at, shapes, case in rows if at == name and self.shapes in shapes]
        return "\n".join(frozen + own.splitlines())


@lru_cache(maxsize=4)
def _member(version: int, name: str) -> list[list[str]]:
    with zipfile.ZipFile(Path(__file__).with_name("corpora") / f"{version}.zip") as archive:
        return [line.split("\t") for line in archive.read(name).decode().splitlines()]


@cache
def _places(version: int) -> dict[Place, None]:
    return dict.fromkeys(Place.read(name) for (name,) in _member(version, "places.txt"))


def _tensor(draw: str, document: object) -> tuple[Words, frozenset[int]]:
    fields = typed(document, dict)
    dtype, shape = read_signature(fields)
    if "words" in fields:
        size = dtype.bits // 8
        words = np.frombuffer(bytes.fromhex(member(fields, "words", str)), f">u{size}")
        return Words(dtype, shape, words.reshape(shape).astype(f"u{size}").tobytes()), frozenset()
    known: Mapping[str, object]
    known, least = (row_recipes.RECIPES, 0) if "rows" in fields else (recipes.RECIPES, 1)
    known = known if dtype.is_float else {**kind_recipes.RECIPES, "indices": None}
    if (recipe := member(fields, "recipe", str)) not in known:
        raise BadCase(unknown("recipe", recipe, known))
    if not least <= prod(shape) <= _LARGEST_RECIPE:
        raise BadCase(f"a recipe fills {least} to {_LARGEST_RECIPE:,} elements, not {brief(shape)}")
    seed, operand = member(fields, "seed", str) + draw, abs(member(fields, "operand", int))
    if not dtype.is_float:
        return _of_a_kind(fields, seed, operand, dtype, shape), frozenset()
    if "rows" not in fields:
        return recipes.expanded(recipe, seed, operand, dtype, shape), frozenset()
    return row_recipes.expanded(recipe, seed, operand, dtype, shape, _rows(fields)), frozenset()


def _rows(fields: dict[str, Any]) -> Shape:
    return tuple(typed(axis, int) for axis in member(fields, "rows", list))


def _of_a_kind(
    fields: dict[str, Any], seed: str, operand: int, kind: Format, shape: Shape
) -> Words:
    dice = row_recipes.Dice(seed, operand, kind, shape or (1,), _rows(fields))
    if fields["recipe"] != "indices":
        return replace(kind_recipes.expanded(fields["recipe"], dice), shape=shape)
    extent = max(integer(member(fields, "extent", int)), 1)
    ignored = integer(fields["ignored"]) if "ignored" in fields else None
    from_end = member(fields, "from_end", bool, False)
    return replace(kind_recipes.indices(dice, extent, ignored, from_end=from_end), shape=shape)


def _read(line: str) -> tuple[dict[str, object], str]:
    """A case, and its measure."""
    fields = typed(json.loads(line), dict)
    if (measure := member(fields, "measure", str, "")) not in MEASURES:
        raise BadCase(unknown("measure", measure, MEASURES[1:]))
    return {key: value for key, value in fields.items() if key != "measure"}, measure


def _program(line: str, draw: str = "") -> Program:
    return read_case(_read(line)[0], partial(_tensor, draw)).program


def programs_of(cases: str) -> list[Program]:
    """A case that is sent many times is expanded once."""
    return list(map(cache(_program), cases.splitlines()))


def measures_of(cases: str) -> list[str]:
    """For each case, one of `MEASURES`. Values that are fit for `gain` are for `size` too."""
    return [_read(line)[1] for line in cases.splitlines()]


def redrawn(cases: str, index: int) -> Program:
    """One case on other values of the same recipes, to see whether a measured error repeats."""
    return _program(cases.splitlines()[index], " again")


def digest_of_inputs(cases: str, programs: list[Program]) -> str:
    """Of the steps as they are stored, which a new parameter of an op does not change."""
    digest = hashlib.sha256(cases.encode())
    for words in (words for program in programs for words in program.inputs.values()):
        size = words.dtype.bits // 8
        digest.update(np.frombuffer(words.buffer, f"u{size}").astype(f"<u{size}", copy=False).data)
    return digest.hexdigest()[:8]
