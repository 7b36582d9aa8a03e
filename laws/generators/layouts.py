"""Layouts: the same values, as a view of other storage, made by ops that a backend lists."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gradlaw.fast.arrays import Array, bits_of, finish, to_array, to_words
from gradlaw.laws.generators.sketch import Sketch, Term
from gradlaw.spec import ops
from gradlaw.spec.words import Words

Stored = Callable[[Array], Term]
"""Makes an input of these words."""

# What lies between a view's elements. It is far from the usual values, and fits every format.
_FILLER = 96.0


class Layout(NamedTuple):
    needs: tuple[str, ...]
    make: Callable[[Array, Stored, int], Term]
    """From the view's words, a way to store some, and the filler's word."""
    least_rank: int = 1


def _permuted(order: Callable[[list[int]], list[int]]) -> Layout:
    """`order` takes the view's axes to the order in which they are stored."""

    def make(x: Array, stored: Stored, _: int) -> Term:
        axes = order(list(range(x.ndim)))
        return ops.permute(stored(x.transpose(axes)), axes=np.argsort(axes).tolist())

    return Layout(("permute",), make, least_rank=2)


def _narrowed(axis: int, after: int) -> Layout:
    def make(x: Array, stored: Stored, filler: int) -> Term:
        widths = [(1, after) if each == axis % x.ndim else (0, 0) for each in range(x.ndim)]
        larger = stored(np.pad(x, widths, constant_values=x.dtype.type(filler)))
        return ops.narrow(larger, axis=axis % x.ndim, start=1, length=x.shape[axis])

    return Layout(("narrow",), make)


def _stepped(x: Array, stored: Stored, filler: int) -> Term:
    pairs = stored(np.stack([x, np.full_like(x, filler)], -1))
    return ops.squeeze(ops.narrow(pairs, axis=x.ndim, start=0, length=1), axis=x.ndim)


def _reversed(axis: int) -> Layout:
    def make(x: Array, stored: Stored, _: int) -> Term:
        return ops.flip(stored(np.flip(x, axis)), axis=axis % x.ndim)

    return Layout(("flip",), make)


def _broadcast(*kept: Any) -> Layout:
    def make(x: Array, stored: Stored, _: int) -> Term:
        return ops.broadcast_to(stored(x[kept] if kept else x[(slice(1),) * x.ndim]), shape=x.shape)

    return Layout(("broadcast_to",), make)


LAYOUTS = {
    "transposed": _permuted(lambda axes: [*axes[:-2], axes[-1], axes[-2]]),
    "channels-last": _permuted(lambda axes: [axes[0], *axes[2:], axes[1]]),
    "column-major": _permuted(lambda axes: axes[::-1]),
    "sliced": _narrowed(-1, after=2),
    "offset": _narrowed(0, after=0),
    "stepped": Layout(("narrow", "squeeze"), _stepped),
    "reversed": _reversed(-1),
    "reversed rows": _reversed(0),
    "broadcast": _broadcast(slice(1)),
    "broadcast columns": _broadcast(..., slice(1)),
    "broadcast scalar": _broadcast(),
}
LAYOUT_OPS = tuple(dict.fromkeys(op for layout in LAYOUTS.values() for op in layout.needs))


def repeats_values(layout: str | None) -> bool:
    return layout is not None and "broadcast_to" in LAYOUTS[layout].needs


def laid_out(sketch: Sketch, words: Words, layout: Layout, letter: str) -> Term:
    """A view with these words, but for what a broadcast leaves out."""
    values = to_array(words)

    def stored(x: Array) -> Term:
        return sketch.given(to_words(x.view(values.dtype)), letter)

    return layout.make(
        bits_of(values), stored, int(bits_of(finish(np.array(_FILLER), words.dtype)))
    )
