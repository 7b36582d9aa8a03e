"""Pooling and convolution by their definitions, with no `unfold`.

`reference` and `fast` share the compositions, so their agreement says nothing about those.
"""

from collections.abc import Iterator
from itertools import product
from typing import Any

from gradlaw.laws.generators import palettes
from gradlaw.laws.generators.calls import call
from gradlaw.laws.generators.sketch import Term
from gradlaw.laws.search.law import law
from gradlaw.laws.search.trial import Pin, Setting, Trial
from gradlaw.spec.formats import float32
from gradlaw.spec.shapes import Shape
from gradlaw.spec.words import Words


def _indices(shape: Shape) -> Iterator[Shape]:
    return product(*map(range, shape))


def _elements(trial: Trial, x: Term) -> dict[Shape, Any]:
    return dict(zip(_indices(x.shape), trial.exact(x), strict=True))


def _position(op: Any, window: Shape, lane: Shape) -> Shape:
    pairs = zip(window, lane, strict=True)
    return tuple(at * op.stride + step * op.dilation - op.padding for at, step in pairs)


def _each_parameter(setting: Setting) -> Iterator[Pin]:
    for stride, padding, dilation in ((1, 0, 2), (2, 1, 1), (1, 1, 2), (3, 3, 2)):
        window = {"stride": stride, "padding": padding, "dilation": dilation}
        if setting.op == "conv2d":
            yield Pin(palettes.integers, call("conv2d", (1, 2, 5, 6), (2, 2, 2, 3), **window))
        else:
            yield Pin(palettes.integers, call("max_pool", (1, 2, 5, 6), size=3, **window))


@law(
    "max_pool.lanes",
    ops=["max_pool"],
    clauses=["op.max_pool"],
    formats=[float32],
    pins=_each_parameter,
    effort=0.3,
    of_the_spec=True,
)
def the_maximum_of_the_lanes_inside(trial: Trial) -> None:
    """Each result is the maximum of its window's lanes that lie inside the input."""
    (x,), y = trial.applied(palettes.ordinary)
    op: Any = trial.steps[-1].declaration
    image = _elements(trial, x)

    def maximum(index: Shape) -> Any:
        lanes = (index[:2] + _position(op, index[2:], lane) for lane in _indices((op.size,) * 2))
        return max(image[lane] for lane in lanes if lane in image)

    trial.same(y, Words.of_numbers(y.dtype, y.shape, map(maximum, _indices(y.shape))))


@law(
    "conv2d.products",
    ops=["conv2d"],
    clauses=["op.conv2d"],
    formats=[float32],
    pins=_each_parameter,
    effort=0.3,
    of_the_spec=True,
)
def the_sum_of_a_windows_products(trial: Trial) -> None:
    """On small integers, each result sums the products of its window and its filter."""
    (x, weight), y = trial.applied(palettes.integers)
    op, image, weights = trial.steps[-1].declaration, _elements(trial, x), _elements(trial, weight)

    def total(index: Shape) -> Any:
        return sum(
            image.get((index[0], tap[0], *_position(op, index[2:], tap[1:])), 0)
            * weights[index[1], *tap]
            for tap in _indices(weight.shape[1:])
        )

    trial.same(y, Words.of_numbers(y.dtype, y.shape, map(total, _indices(y.shape))))
