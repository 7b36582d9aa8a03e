"""Cuts a result along its free axes, so that each piece is a small program of its own."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from math import prod
from typing import Any, cast

import numpy as np

from gradlaw.engine.interpreter import computed
from gradlaw.engine.tensor import Tensor, data_of
from gradlaw.fast.arrays import FORMAT_OF, Array, bits_of, to_words
from gradlaw.laws.judge.axes import Axes, is_depthwise
from gradlaw.spec import ops
from gradlaw.spec.kernels import Kernels
from gradlaw.spec.program import Program, Step
from gradlaw.spec.shapes import Signature
from gradlaw.spec.traits import Convolves

Arrays = Mapping[str, Array]
Counts = dict[int, int]
"""For each free axis of the result, how many of its slices a piece has."""
Piece = Mapping[int, range | Array]
"""Which slices those are. An axis that is not named is whole."""

MOST_AT_ONCE = 2**24
"""Elements in all the values of one piece. Judging takes up to about 100 bytes for each."""


def evaluated(steps: Sequence[Step], arrays: Arrays, name: str, kernels: Kernels[Array]) -> Array:
    inputs = {x: Tensor(kernels, a, FORMAT_OF[a.dtype], a.shape) for x, a in arrays.items()}
    order = int(any(step.op == "grad" for step in steps))
    return cast("Array", data_of(computed(steps, inputs, [name], order)[name]))


def part_of(x: Array, piece: Piece) -> Array:
    # The cut that leaves the least comes first, since each one copies.
    for axis in sorted(piece, key=lambda axis: len(piece[axis]) / x.shape[axis]):
        kept = piece[axis]
        x = x[
            (*[slice(None)] * axis, slice(kept.start, kept.stop) if type(kept) is range else kept)
        ]
    return x


class Cutter:
    def __init__(
        self, steps: Sequence[Step], signatures: Mapping[str, Signature], name: str
    ) -> None:
        self.steps, self.signatures, self.name = steps, signatures, name
        self.free, self.shape = Axes(steps, signatures).free(name), signatures[name].shape
        # A lone convolution is cut along its image too, by taking out each window's lanes.
        is_sliding = len(steps) == 1 and isinstance(steps[0].declaration, ops.Conv1d | ops.Conv2d)
        self.sliding = [at for at, n in enumerate(self.shape) if is_sliding and at > 1 and n > 1]
        self.extents = {axis: self.shape[axis] for axis in sorted([*self.free, *self.sliding])}
        self._loads = list(self._values_held())
        self._mended: dict[object, list[Step]] = {}

    def _values_held(self) -> Iterator[tuple[int, list[int]]]:
        """The size of each, inside the steps too, and the free axes that shrink it."""

        def axes(name: str) -> list[int]:
            return [axis for axis, tied in self.free.items() if name in tied]

        size = {name: prod(x.shape) for name, x in self.signatures.items()}
        for name in {self.name, *(x for step in self.steps for x in (step.out, *step.names))}:
            slides = name in (self.name, *(step.names[0] for step in self.steps))
            yield size[name], axes(name) + self.sliding * slides
        for step in self.steps:
            op, shapes = (
                step.declaration,
                [self.signatures[x].shape for x in (step.out, *step.names)],
            )
            if isinstance(op, Convolves):
                places = shapes[isinstance(op, ops.ConvTranspose2d)][2:]
                lanes = prod((*shapes[1][:2], *places, *shapes[2][2:]))
                yield lanes, axes(step.names[0]) + self.sliding
            elif isinstance(op, ops.Attention):
                # Its formula has many steps, and each holds every score.
                yield 8 * prod(shapes[0][:-1]) * shapes[2][-2], axes(step.names[0])
            elif isinstance(op, ops.Pool):
                yield size[step.out] * op.size**2, axes(step.out)

    def cost(self, counts: Counts) -> float:
        shares = {axis: counts.get(axis, n) / n for axis, n in self.extents.items()}
        return sum(size * prod(shares[axis] for axis in axes) for size, axes in self._loads)

    @property
    def is_too_large(self) -> bool:
        return self.cost(dict.fromkeys(self.extents, 1)) > MOST_AT_ONCE

    def counts(
        self, most: int, *, shortest: int, is_enough: Callable[[Counts], bool] | None = None
    ) -> Counts:
        """Halves axes until a piece costs `most`, but keeps `shortest` slices along each.

        With `is_enough` the piece is a sample, which must meet that, and is cut evenly.
        """
        counts, evenly = dict(self.extents), is_enough is not None

        def halved(axis: int, least: int) -> Counts:
            return counts | {axis: max(-(-counts[axis] // 2), least)}

        for limit, least, test in ((most, shortest, is_enough), (MOST_AT_ONCE, 1, None)):
            while self.cost(counts) > limit:
                options = [(at, halved(at, least)) for at, n in counts.items() if n > least]
                options = [each for each in options if not test or test(each[1])]
                if not options:
                    break
                # Among cuts that save about as much, the first axis keeps the pieces dense.
                now = self.cost(counts)
                _, counts = min(
                    options,
                    key=lambda x: (round(8 * self.cost(x[1]) / now), -counts[x[0]] * evenly, x[0]),
                )
        return counts

    def pieces(self, counts: Counts) -> Iterator[dict[int, range]]:
        cut = {axis: n for axis, n in counts.items() if n < self.extents[axis]}
        runs = (
            [range(at, min(at + n, self.shape[axis])) for at in range(0, self.shape[axis], n)]
            for axis, n in cut.items()
        )
        return (dict(zip(cut, each, strict=True)) for each in product(*runs))

    def cut(self, arrays: Arrays, piece: Piece) -> tuple[Sequence[Step], Arrays]:
        if not piece:
            return self.steps, arrays
        tied = [(self.free[axis], kept) for axis, kept in piece.items() if axis in self.free]
        parts = {
            name: part_of(x, {axes[name]: kept for axes, kept in tied if name in axes})
            for name, x in arrays.items()
        }
        key = tuple((axis, len(kept)) for axis, kept in piece.items() if axis in self.free)
        if key not in self._mended:
            self._mended[key] = [self._mended_step(step, dict(key)) for step in self.steps]
        steps = self._mended[key]
        is_windowed = any(axis in piece for axis in self.sliding)
        return self._in_windows(steps[0], parts, piece) if is_windowed else (steps, parts)

    def program(self, arrays: Arrays, piece: Piece) -> Program:
        steps, parts = self.cut(arrays, piece)
        return Program({name: to_words(x) for name, x in parts.items()}, tuple(steps), (self.name,))

    def _mended_step(self, step: Step, counts: Counts) -> Step:
        op: Any = step.declaration
        own = {self.free[at][step.out]: n for at, n in counts.items() if step.out in self.free[at]}
        if own and "shape" in op.parameters:
            op = replace(op, shape=tuple(own.get(at, n) for at, n in enumerate(op.shape)))
        elif "groups" in op.parameters and 1 in own:
            is_each = is_depthwise(op, self.signatures[step.names[1]].shape)
            op = replace(op, groups=own[1]) if is_each else op
        return Step.of(step.out, op, step.args)

    def _in_windows(self, step: Step, parts: Arrays, piece: Piece) -> tuple[list[Step], Arrays]:
        """The chosen windows side by side, as an image that is convolved with no overlap."""
        op: Any = step.declaration
        x, sizes = parts[step.names[0]], parts[step.names[1]].shape[2:]
        for axis, size in enumerate(sizes, 2):
            starts = np.asarray(piece.get(axis, range(self.shape[axis]))) * op.stride - op.padding
            lanes = (starts[:, None] + np.arange(max(sizes)) * op.dilation).ravel()
            lanes = lanes[: len(lanes) - max(sizes) + size]
            is_outside = (lanes < 0) | (lanes >= x.shape[axis])
            x = part_of(x, {axis: np.where(is_outside, 0, lanes)})
            bits_of(x)[(*[slice(None)] * axis, is_outside)] = 0
        apart = replace(op, stride=max(sizes), padding=0, dilation=1)
        return [Step.of(step.out, apart, step.args)], {**parts, step.names[0]: x}
