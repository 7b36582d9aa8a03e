"""Pooling and convolution by their definitions, with no `unfold`.

`reference` and `fast` share the compositions, so their agreement says nothing about those.
"""

from collections.abc import Iterator
from fractions import Fraction
from itertools import product
from typing import Any

from gradlaw.laws.generators import palettes
from gradlaw.laws.generators.calls import call
from gradlaw.laws.generators.sketch import Term
from gradlaw.laws.search.law import law
from gradlaw.laws.search.setting import Pin, Setting
from gradlaw.laws.search.trial import Trial
from gradlaw.spec.families import having
from gradlaw.spec.formats import float32
from gradlaw.spec.ops.convolutions import ConvTranspose2d, for_each
from gradlaw.spec.shapes import Shape
from gradlaw.spec.traits import Convolves, OnImages
from gradlaw.spec.words import Words


def _indices(shape: Shape) -> Iterator[Shape]:
    return product(*map(range, shape))


def _elements(trial: Trial, x: Term) -> dict[Shape, Any]:
    return dict(zip(_indices(x.shape), trial.exact(x), strict=True))


def _position(op: Any, window: Shape, lane: Shape) -> Shape:
    """Where a lane stands in the tensor that the windows slide over."""
    steps = (getattr(op, name, 1) for name in ("stride", "dilation", "padding"))
    each = zip(window, lane, *(for_each(len(lane), step) for step in steps), strict=True)
    return tuple(
        at * stride + by * dilation - padding for at, by, stride, dilation, padding in each
    )


def _each_parameter(setting: Setting) -> Iterator[Pin]:
    for stride, padding, dilation in ((1, 0, 2), (2, 1, 1), (1, 1, 2), (3, 3, 2)):
        window = {"stride": stride, "padding": padding, "dilation": dilation}
        if setting.op == "max_pool":
            yield Pin(palettes.integers, call("max_pool", (1, 2, 5, 6), size=3, **window))
        else:
            image, row = ((1, 2, 5, 6), (2, 2, 2, 3)), ((1, 2, 6), (2, 2, 3))
            shapes = image if setting.op in having(OnImages) else row
            yield Pin(palettes.integers, call(setting.op, *shapes, **window))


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
    "avg_pool.lanes",
    ops=["avg_pool"],
    clauses=["op.avg_pool"],
    formats=[float32],
    pins=lambda setting: [Pin(palettes.integers, call("avg_pool", (1, 2, 4, 5), size=3, stride=2))],
    effort=0.3,
    of_the_spec=True,
    varies=True,
)
def the_mean_of_all_the_lanes(trial: Trial) -> None:
    """On small integers, each result is the mean of its window, in which padding counts as zero."""
    (x,), y = trial.applied(palettes.integers)
    op: Any = trial.steps[-1].declaration
    image = _elements(trial, x)

    def mean(index: Shape) -> Fraction:
        lanes = (index[:2] + _position(op, index[2:], lane) for lane in _indices((op.size,) * 2))
        return Fraction(sum(image.get(lane, 0) for lane in lanes), op.size**2)

    trial.same(y, Words.of_numbers(y.dtype, y.shape, map(mean, _indices(y.shape))))


@law(
    "conv2d.products",
    ops=sorted(having(Convolves), key=lambda op: op != "conv2d"),
    clauses=[*(f"op.{op}" for op in having(Convolves)), "shape.optional"],
    formats=[float32],
    pins=_each_parameter,
    effort=0.3,
    of_the_spec=True,
    varies=True,
)
def the_sum_of_a_windows_products(trial: Trial) -> None:
    """On small integers, each result is its bias plus the products of its window and its filter,
    within its group. In the transpose, each element of x adds its products to a window."""
    (x, weight, *bias), y = trial.applied(palettes.integers)
    op: Any = trial.steps[-1].declaration
    image, weights = _elements(trial, x), _elements(trial, weight)
    starts = trial.exact(*bias) if bias else [Fraction(0)] * y.shape[1]
    totals = {index: starts[index[1]] for index in _indices(y.shape)}
    is_transposed = isinstance(op, ConvTranspose2d)
    # The weight's first axis counts the channels of the tensor that has one element for a window.
    for window in _indices((x if is_transposed else y).shape):
        group = window[1] * op.groups // weight.shape[0]
        for tap in _indices(weight.shape[1:]):
            channel = group * weight.shape[1] + tap[0]
            lane = (window[0], channel, *_position(op, window[2:], tap[1:]))
            source, target = (window, lane) if is_transposed else (lane, window)
            if source in image and target in totals:
                totals[target] += image[source] * weights[window[1], *tap]
    trial.same(y, Words.of_numbers(y.dtype, y.shape, totals.values()))
