"""Smaller shapes for a program: shorter axes and fewer axes, with its parameters mended to fit."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gradlaw.fast.arrays import to_array, to_words
from gradlaw.laws.generators.domains import Draft, domains_of
from gradlaw.spec.declaration import Op
from gradlaw.spec.errors import Refusal
from gradlaw.spec.ops import DERIVATIVES, OPS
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
        for name, value in step.declaration.parameters.items():
            options: list[object] = []
            if value is True:
                options = [False]
            elif isinstance(value, int) and name != "axis":
                options = [n for n in sorted({0, 1, value // 2, value - 1}) if 0 <= n < value]
            elif name == "indices" and len(value) > 1:
                options = [
                    value[: len(value) // 2],
                    value[len(value) // 2 :],
                    value[:-1],
                    value[1:],
                ]
            for option in options:
                smaller = replace(step, params={**step.params, name: option})
                steps = (*program.steps[:index], smaller, *program.steps[index + 1 :])
                yield mended(replace(program, steps=steps))


def with_fewer_operands(program: Program) -> Iterator[Program | None]:
    """The program without an optional operand of one step, or without them all."""
    for index, step in enumerate(program.steps):
        given = step.declaration.given
        first = len(step.args) - len(given)
        choices = [(), *(given[:at] + given[at + 1 :] for at in range(len(given)))]
        for kept in dict.fromkeys(choices) if given else ():
            args = (*step.args[:first], *(step.args[first + given.index(x)] for x in kept))
            smaller = replace(step, args=args, params={**step.params, "given": kept})
            steps = (*program.steps[:index], smaller, *program.steps[index + 1 :])
            unused = program.inputs.keys() - {name for each in steps for name in each.names}
            inputs = {name: x for name, x in program.inputs.items() if name not in unused}
            yield mended(
                Program(inputs, steps, tuple(x for x in program.outputs if x not in unused))
            )


def mended(program: Program, *, from_the_end: bool = False) -> Program | None:
    """Fits parameters, indices and cotangents to the shapes that they now meet."""
    inputs, steps = dict(program.inputs), []
    known = {name: Signature(x.dtype, x.shape) for name, x in inputs.items()}
    try:
        for step in program.steps:
            first = known[step.names[0]]
            if step.op in DERIVATIVES and (seed := step.names[1]) in inputs:
                known[seed] = first if step.op == "grad" else known[step.names[2]]
                inputs[seed] = _fitted(inputs[seed], known[seed].shape, from_the_end)
            steps.append(replace(step, params=_fitting(step, first.shape)))
            op, known[step.out] = steps[-1].check(*step.operands(known))
            for name in (str(x) for x in step.indices if x in inputs):
                inputs[name] = _inside(inputs[name], op, first.shape)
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


def _inside(indices: Words, op: Op, shape: Shape) -> Words:
    extent, array = shape[op.parameters.get("axis", -1)], to_array(indices)
    is_ignored = array == op.parameters.get("ignore_index", extent - 1)
    return to_words(np.where(is_ignored, array, np.clip(array, -extent, extent - 1)))


def _fitting(step: Step, shape: Shape) -> dict[str, Any]:
    op = step.declaration
    op = op.resolve(shape) if isinstance(op, AlongAxis) else op
    draft = Draft(shape, op.defaults() | op.parameters)
    for name, domain in domains_of(OPS[step.op]).items():
        draft.chosen[name] = domain.mend(draft, draft.chosen[name])
    return op.build(draft.chosen).parameters
