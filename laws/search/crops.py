"""Smaller shapes for a program: shorter axes and fewer axes, with its parameters mended to fit."""

from collections.abc import Iterator
from dataclasses import fields, replace
from typing import Any, NamedTuple

import numpy as np

from gradlaw.fast.arrays import to_array, to_words
from gradlaw.laws.generators.domains import Draft, domains_of
from gradlaw.spec.errors import Refusal
from gradlaw.spec.ops import OPS
from gradlaw.spec.program import Program, Step
from gradlaw.spec.shapes import Shape, Signature, replace_axis
from gradlaw.spec.traits import AlongAxis
from gradlaw.spec.words import Words

_LISTS = ("indices", "targets")


class Cut(NamedTuple):
    """Axes that are shortened together."""

    extent: int
    from_end: int | None
    """Only the axis this far from the last, or with None every axis of that extent."""

    def axes(self, shape: Shape) -> list[int]:
        return [
            axis
            for axis, extent in enumerate(shape)
            if extent == self.extent and self.from_end in (None, len(shape) - 1 - axis)
        ]


def cuts(program: Program) -> list[Cut]:
    """The longest first."""
    shapes = [x.shape for x in program.inputs.values()]
    found = [Cut(extent, None) for shape in shapes for extent in shape]
    found += [
        Cut(extent, from_end)
        for shape in shapes
        for from_end, extent in enumerate(reversed(shape))
        if shape.count(extent) > 1
    ]
    return sorted((cut for cut in dict.fromkeys(found) if cut.extent > 1), key=lambda c: -c.extent)


def cropped(program: Program, cut: Cut, start: int, length: int) -> Program | None:
    """The program with only this range of the cut's axes, or None if it cannot be mended."""
    kept = slice(start, start + length)
    inputs = {}
    for name, words in program.inputs.items():
        axes = cut.axes(words.shape)
        subscript = tuple(kept if a in axes else slice(None) for a in range(len(words.shape)))
        inputs[name] = to_words(to_array(words)[subscript]) if axes else words
    steps = []
    for step in program.steps:
        params = dict(step.params)
        if "shape" in params:
            axes = cut.axes(params["shape"])
            params["shape"] = tuple(
                length if a in axes else n for a, n in enumerate(params["shape"])
            )
        if params.get("extent") == cut.extent:
            params["extent"] = length
        params |= {
            key: params[key][kept] for key in _LISTS if len(params.get(key, ())) == cut.extent
        }
        steps.append(replace(step, params=params))
    return mended(Program(inputs, tuple(steps), program.outputs), from_the_end=start > 0)


def with_fewer_axes(program: Program) -> Iterator[Program | None]:
    """The program without one of its axes of extent 1, counted from the last."""
    rank = max(len(signature.shape) for signature in program.signatures.values())
    for from_end in reversed(range(rank)):
        unit = Cut(1, from_end)

        def squeezed(shape: Shape, unit: Cut = unit) -> Shape:
            return replace_axis(shape, *unit.axes(shape)) if unit.axes(shape) else shape

        inputs = {name: replace(x, shape=squeezed(x.shape)) for name, x in program.inputs.items()}
        for shift in (0, 1) if inputs != program.inputs else ():
            steps = []
            for step in program.steps:
                params = dict(step.params)
                if "shape" in params:
                    params["shape"] = squeezed(params["shape"])
                if params.get("axis", -1) >= 0:
                    params["axis"] = max(0, params["axis"] - shift)
                steps.append(replace(step, params=params))
            yield mended(Program(inputs, tuple(steps), program.outputs))


def with_smaller_parameters(program: Program) -> Iterator[Program | None]:
    for index, step in enumerate(program.steps):
        for field in fields(step.declaration):
            value = step.params.get(field.name)
            options: list[object] = []
            if isinstance(value, int) and field.name != "axis":
                options = [n for n in sorted({0, 1, value // 2, value - 1}) if 0 <= n < value]
            elif field.name == "indices" and len(value) > 1:
                options = [
                    value[: len(value) // 2],
                    value[len(value) // 2 :],
                    value[:-1],
                    value[1:],
                ]
            for option in options:
                smaller = replace(step, params={**step.params, field.name: option})
                steps = (*program.steps[:index], smaller, *program.steps[index + 1 :])
                yield mended(replace(program, steps=steps))


def mended(program: Program, *, from_the_end: bool = False) -> Program | None:
    """Fits parameters and cotangents to the shapes that they now meet."""
    inputs, steps = dict(program.inputs), []
    known = {name: Signature(x.dtype, x.shape) for name, x in inputs.items()}
    try:
        for step in program.steps:
            first = known[step.names[0]]
            if step.op == "grad" and (cotangent := step.names[1]) in inputs:
                inputs[cotangent] = _fitted(inputs[cotangent], first.shape, from_the_end)
                known[cotangent] = first
            steps.append(replace(step, params=_fitting(step, first.shape)))
            known[step.out] = steps[-1].check(*step.operands(known))[1]
    except (Refusal, IndexError, ZeroDivisionError):
        return None
    result = Program(inputs, tuple(steps), program.outputs)
    return None if result.refusal() else result


def _fitted(words: Words, shape: Shape, from_the_end: bool) -> Words:
    if words.shape == shape:
        return words
    array = to_array(words)
    if array.ndim == len(shape):
        array = array[tuple(slice(-n, None) if from_the_end and n else slice(n) for n in shape)]
    return to_words(np.resize(array, shape))


def _fitting(step: Step, shape: Shape) -> dict[str, Any]:
    op = step.declaration
    draft = Draft(shape, dict((op.resolve(shape) if isinstance(op, AlongAxis) else op).parameters))
    for name, domain in domains_of(OPS[step.op]).items():
        draft.chosen[name] = domain.mend(draft, draft.chosen[name])
    return draft.chosen
