"""What a lock covers. An op that is newer than the corpus gets cases that the lock itself keeps."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from gradlaw.backends.base import Greeting
from gradlaw.files.corpus import BACKWARD, FORWARD, SECOND, Corpus, Place
from gradlaw.files.recipes import RECIPES, expanded
from gradlaw.laws.generators.calls import Call
from gradlaw.laws.generators.fixed_calls import long_calls, standard_calls
from gradlaw.laws.generators.sketch import Sketch, Term
from gradlaw.laws.generators.sources import FixedSource
from gradlaw.spec.conventions import PROGRAM
from gradlaw.spec.families import FORWARD_OPS
from gradlaw.spec.formats import FORMATS, Format, float32
from gradlaw.spec.shapes import Shape


def places(greeting: Greeting, corpus: Corpus) -> list[Place]:
    """Those that the backend lists."""
    frozen = {place[:2] for place in corpus.places}
    newer = [
        Place(op, dtype, direction)
        for op in FORWARD_OPS
        for dtype in FORMATS.values()
        for direction in (FORWARD, BACKWARD, SECOND)
        if (op, dtype) not in frozen and (direction != SECOND or dtype.bits > 8)
    ]
    listed = greeting.ops | ({PROGRAM} if {"add", "mul"} <= greeting.ops else set())
    return [
        place
        for place in (*corpus.places, *newer)
        if place.op in listed and place.dtype in greeting.dtypes and corpus.includes(place)
        if "grad" in listed or place.direction not in (BACKWARD, SECOND)
    ]


def own_cases(place: Place, corpus: Corpus) -> str:
    """As the corpus would hold them. They are empty where it does."""
    if place in corpus.places:
        return ""
    chosen = enumerate(_calls(place, corpus.shapes == "few"))
    return "\n".join(json.dumps(_case(place, *each, index)) for index, each in chosen)


def _calls(place: Place, few_shapes: bool) -> Iterator[tuple[Call, str]]:
    recipes = ["ordinary"] if place.direction == SECOND else RECIPES
    for call in standard_calls(place.op, [float32]):
        yield from ((call, recipe) for recipe in recipes)
    if place.direction != SECOND and place.dtype.bits > 8:
        lengths = (1, 4, 4097, 65537) if place.dtype is float32 else (1, 4, 4097)
        for length in lengths[2:3] if few_shapes else lengths:
            for call in long_calls(place.op, length, [float32])[: 1 if few_shapes else None]:
                yield from ((call, recipe) for recipe in ("ordinary", "across_the_range"))


def _case(place: Place, call: Call, recipe: str, index: int) -> dict[str, Any]:
    sketch, tensors = Sketch(place.dtype, FixedSource()), dict[str, dict[str, Any]]()

    def new(shape: Shape, dtype: Format, recipe: str, letter: str) -> Term:
        seed, operand = f"{place.op} {index} {len(tensors)}", len(tensors)
        term = sketch.given(expanded(recipe, seed, operand, dtype, shape), letter)
        tensors[term.name] = {"dtype": dtype.name, "shape": shape}
        tensors[term.name] |= {"recipe": recipe, "seed": seed, "operand": operand}
        return term

    operands = [new(shape, place.dtype, recipe, "x") for shape in call.shapes]
    results = [sketch.step(call.op, operands)]
    for _ in range((FORWARD, BACKWARD, SECOND).index(place.direction)):
        cotangent = new(results[0].shape, results[0].dtype, "ordinary", "g")
        results = [sketch.grad(results[0], cotangent, x) for x in operands]
    return replace(sketch.program(results), inputs={}).to_json() | {"inputs": tensors}
