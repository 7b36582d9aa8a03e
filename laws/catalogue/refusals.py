"""Which calls have a meaning. The clauses' conditions are stated here a second time.

`reference` and `fast` share the shape rules, so their agreement says nothing about those.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, product
from math import inf, nan, prod
from typing import Any

import numpy as np

from gradlaw.laws.generators import palettes
from gradlaw.laws.generators.calls import Call, call, signatures_of
from gradlaw.laws.generators.fixed_calls import long_calls, near_misses, standard_calls
from gradlaw.laws.search.law import law
from gradlaw.laws.search.setting import Pin, Setting
from gradlaw.laws.search.trial import Trial
from gradlaw.spec import ops
from gradlaw.spec.cases import Outputs
from gradlaw.spec.errors import Refusal
from gradlaw.spec.families import FORWARD_OPS
from gradlaw.spec.ops import OPS
from gradlaw.spec.shapes import Shape
from gradlaw.spec.traits import AlongAxis, Elementwise

Conditions = Iterator[tuple[bool, str]]
"""Each condition of a clause, in order, and the error that is owed where it is false."""


def _stretches(small: Shape, large: Shape) -> bool:
    pairs = zip(small[::-1], large[::-1], strict=False)
    return len(small) <= len(large) and all(a in (1, b) for a, b in pairs)


def broadcasting(left: Shape, right: Shape) -> bool:
    return all(a == b or 1 in (a, b) for a, b in zip(left[::-1], right[::-1], strict=False))


def _inside(indices: Sequence[int], extent: int) -> bool:
    return all(index in range(extent) for index in indices)


def _windows(extent: int, size: int, op: Any) -> list[range]:
    """The lanes of each window that fits the padded axis."""
    padding, dilation = getattr(op, "padding", 0), getattr(op, "dilation", 1)
    starts = range(-padding, extent + padding, op.stride)
    every = (range(start, start + size * dilation, dilation) for start in starts)
    return [lanes for lanes in every if lanes[-1] < extent + padding]


def _of_windows(op: Any, extents: Shape, sizes: Shape) -> Conditions:
    yield min(*sizes, op.stride, getattr(op, "dilation", 1)) > 0, "BadExtent"
    yield min(*extents, getattr(op, "padding", 0)) >= 0, "BadExtent"
    for extent, size in zip(extents, sizes, strict=True):
        yield bool(_windows(extent, size, op)), "WindowDoesNotFit"


def _counted_axes(op: Any, x: Shape) -> int:
    """Clause `shape.axis`."""
    if op.name == "broadcast_axes":
        return len(op.shape)
    return len(x) + {"unsqueeze": 1, "broadcast_along": 1, "fold": -1}.get(op.name, 0)


def _conditions(op: Any, x: Shape, *others: Shape) -> Conditions:
    yield op.arity in (None, 1 + len(others) - len(op.given)), "BadCase"
    yield op.name != "fold" or len(x) >= 2, "BadRank"
    axes = [op.axis] if hasattr(op, "axis") else getattr(op, "axes", ())
    rank = _counted_axes(op, x)
    if op.name == "broadcast_axes" and (axes, rank) == ((-1,), 0):
        axes = ()
    yield all(-rank <= axis < rank for axis in axes), "BadAxis"
    axes = [axis % rank for axis in axes]
    yield len(set(axes)) == len(axes) and (op.name != "permute" or len(axes) == rank), "BadAxis"
    yield op.name != "broadcast_axes" or len(x) + len(axes) == rank, "BadRank"
    yield min(getattr(op, "shape", ()), default=0) >= 0, "BadExtent"
    if isinstance(op, AlongAxis):
        yield from _along_an_axis(op, axes[0], x, *others)
    else:
        yield from _of_whole_shapes(op, axes, x, *others)


def _along_an_axis(op: Any, axis: int, x: Shape, *others: Shape) -> Conditions:
    match op:
        case ops.Squeeze():
            yield x[axis] == 1, "BadExtent"
        case ops.MaxAlong() | ops.MinAlong() | ops.ArgmaxAlong() | ops.ArgminAlong():
            yield x[axis] > 0, "BadExtent"
        case ops.BroadcastAlong():
            yield op.extent > 0, "BadExtent"
        case ops.Narrow():
            yield 0 <= op.start <= op.start + op.length <= x[axis], "BadExtent"
        case ops.Pad():
            yield 0 <= op.start <= op.extent - x[axis], "BadExtent"
        case ops.Concat():
            yield all(len(other) == len(x) for other in others), "BadRank"
            yield all(o[a] == x[a] for o in others for a in range(len(x)) if a != axis), "BadExtent"
        case ops.Unfold():
            yield from _of_windows(op, (x[axis],), (op.size,))
        case ops.Fold():
            yield from _of_windows(op, (op.extent,), (op.size,))
            yield (
                x[axis : axis + 2] == (len(_windows(op.extent, op.size, op)), op.size),
                "BadExtent",
            )
        case ops.Gather():
            yield _inside(op.indices, x[axis]), "BadIndex"
        case ops.Scatter():
            yield op.extent >= 0 and len(op.indices) == x[axis], "BadExtent"
            yield _inside(op.indices, op.extent), "BadIndex"
        case ops.VarianceAlong():
            yield -inf < op.correction < inf, "BadExtent"
        case ops.TakeAlong():
            yield len(others[0]) == len(x), "BadRank"
            rows = ((*shape[:axis], *shape[axis + 1 :]) for shape in (x, *others))
            yield broadcasting(*rows), "IncompatibleBroadcast"
        case ops.Writes():
            yield from _of_shape(others[1], (*x[:axis], *others[0], *x[axis + 1 :]))


def _of_whole_shapes(op: Any, axes: Sequence[int], x: Shape, *others: Shape) -> Conditions:
    match op:
        case ops.Reshape():
            yield prod(op.shape) == prod(x), "BadExtent"
        case ops.BroadcastTo() | ops.BroadcastAxes():
            old_axes = tuple(n for axis, n in enumerate(op.shape) if axis not in axes)
            yield _stretches(x, old_axes), "IncompatibleBroadcast"
        case ops.ReduceTo() | ops.SumToSize():
            yield broadcasting(x, op.shape), "IncompatibleBroadcast"
            yield _stretches(op.shape, x), "NotReducible"
        case ops.Matmul():
            (y,) = others
            yield min(len(x), len(y)) >= 2, "BadRank"
            yield x[-1] == y[-2], "BadExtent"
            yield broadcasting(x[:-2], y[:-2]), "IncompatibleBroadcast"
        case ops.Pool():
            yield len(x) == 4, "BadRank"
            yield from _of_windows(op, x[2:], (op.size, op.size))
            windows = ((lanes, n) for n in x[2:] for lanes in _windows(n, op.size, op))
            has_lanes = all(any(0 <= at < n for at in lanes) for lanes, n in windows)
            yield has_lanes or isinstance(op, ops.AvgPool), "WindowDoesNotFit"
        case ops.Triangle():
            yield len(x) >= 2, "BadRank"
        case ops.LeakyRelu():
            yield -inf < op.slope < inf, "BadExtent"
        case Elementwise():
            yield bool(others) or not isinstance(op, ops.Clamp), "BadCase"
            pairs = combinations((x, *others), 2)
            yield all(broadcasting(*pair) for pair in pairs), "IncompatibleBroadcast"
        case _:
            yield from _of_layers(op, x, *others)


def _of_shape(shape: Shape, owed: Shape) -> Conditions:
    yield len(shape) == len(owed), "BadRank"
    yield shape == owed, "BadExtent"


def _of_vectors(shapes: Sequence[Shape], extent: int) -> Conditions:
    for shape in shapes:
        yield from _of_shape(shape, (extent,))


def _of_layers(op: Any, x: Shape, *others: Shape) -> Conditions:
    match op:
        case ops.LinearLayer():
            yield len(x) > 0 and len(others[0]) == 2, "BadRank"
            yield x[-1] == others[0][1], "BadExtent"
            yield from _of_vectors(others[1:], others[0][0])
        case ops.Conv2d() | ops.Conv1d():
            yield from _of_convolutions(op, x, *others)
        case ops.ConvTranspose2d():
            yield from _of_transposed_convolutions(op, x, *others)
        case ops.CrossEntropy():
            yield not (others and op.targets), "BadCase"
            yield len(x) == 2, "BadRank"
            yield from _of_vectors(others or [(len(op.targets),)], x[0])
            yield _inside([at * (at != op.ignore_index) for at in op.targets], x[1]), "BadIndex"
        case ops.Norm():
            yield len(x) > 0, "BadRank"
            yield 0 <= op.eps < inf, "BadExtent"
            yield from _of_vectors(others, x[-1])
        case ops.OfChannels():
            running = sum(name.startswith("running") for name in op.given)
            yield running == 2 or (not running and getattr(op, "training", True)), "BadCase"
            yield len(x) >= 2, "BadRank"
            yield from _of_vectors(others, x[1])
            groups = getattr(op, "num_groups", 1)
            yield (
                0 <= getattr(op, "eps", 0) < inf and groups > 0 and x[1] % groups == 0,
                "BadExtent",
            )
        case ops.Attention():
            k, v, *mask = others
            yield min(len(x), len(k), len(v)) >= 2, "BadRank"
            yield (x[-1], k[-2]) == (k[-1], v[-2]), "BadExtent"
            batches = [x[:-2], k[:-2], v[:-2]]
            yield (
                all(broadcasting(*pair) for pair in combinations(batches, 2)),
                "IncompatibleBroadcast",
            )
            scores = (*np.broadcast_shapes(*batches), x[-2], k[-2])
            yield all(_stretches(shape, scores) for shape in mask), "IncompatibleBroadcast"


def _of_convolutions(op: Any, x: Shape, weight: Shape, *bias: Shape) -> Conditions:
    yield len(x) == len(weight) == len(op.operands[0].axes), "BadRank"
    steps = (op.stride, op.padding, op.dilation)
    is_early = isinstance(op, ops.Conv1d)  # it pads before it hands the rest to `conv2d`
    yield not is_early or (tuple not in map(type, steps) and op.padding >= 0), "BadExtent"
    yield from _of_vectors(bias, weight[0])
    yield op.groups > 0 and weight[0] % op.groups == 0, "BadExtent"
    yield x[1] == weight[1] * op.groups, "BadExtent"
    yield from _of_windows(op, x[2:], weight[2:])


def _of_transposed_convolutions(op: Any, x: Shape, weight: Shape, *bias: Shape) -> Conditions:
    yield len(x) == len(weight) == 4, "BadRank"
    yield op.groups > 0 and x[1] % op.groups == 0 and x[1] == weight[0], "BadExtent"
    yield from _of_vectors(bias, weight[1] * op.groups)
    steps = (op.stride, op.dilation, op.padding, op.output_padding)
    yield all(np.shape(each) in ((), (2,)) for each in steps), "BadExtent"
    stride, dilation, padding, overhang = (np.broadcast_to(each, 2) for each in steps)
    yield min(*stride, *dilation, *x[2:], *weight[2:]) > 0, "BadExtent"
    yield (
        min(*padding, *overhang) >= 0 and all(overhang < np.maximum(stride, dilation)),
        "BadExtent",
    )
    reached = np.subtract(x[2:], 1) * stride + np.subtract(weight[2:], 1) * dilation + overhang
    yield all(reached >= 2 * padding), "WindowDoesNotFit"


def _neighbours(valid: Call) -> Iterator[Call]:
    """Near misses, and those that no foreign backend gets: negative numbers, missing operands."""
    op, operands = valid
    yield from near_misses(valid)
    yield from (Call(op, other) for other in (((),) * len(operands), operands[:1], operands * 2))
    for name, value in op.parameters.items():
        changes: Sequence[Any] = ()
        if isinstance(value, bool):
            changes = (not value,)
        elif isinstance(value, float):
            changes = (0.0, -1e-9, inf, nan)
        elif isinstance(value, int):
            changes = (*range(-5, 6), value - 1)
        elif isinstance(value, tuple) and name != "given":
            changes = [tuple(-n for n in value), *((*value[:-1], n) for n in range(-5, 8))]
        yield from (Call(replace(op, **{name: change}), operands) for change in changes)


def _small_poolings() -> Iterator[Call]:
    """Among these, lanes step over the whole input."""
    for n, size, stride, padding, dilation in product((1, 2), (2, 3), (1, 2), (1, 2, 3), (2, 3, 4)):
        window = {"size": size, "stride": stride, "padding": padding, "dilation": dilation}
        yield from (call("max_pool", (1, 1, *image), **window) for image in ((n, 9), (9, n)))


def _valid_calls(setting: Setting) -> list[Pin]:
    op, formats = setting.op, setting.formats[:1]
    calls = (*standard_calls(op, formats), *long_calls(op, 3, formats)[:1])
    return [Pin(palettes.integers, valid) for valid in calls]


@law(
    "op.errors",
    ops=FORWARD_OPS,
    clauses=["error.names", "shape.rule"],
    one_format=True,
    pins=_valid_calls,
    effort=0.15,
    of_the_spec=True,
    varies=True,
)
def each_refusal_has_its_name(trial: Trial) -> None:
    """A call is refused just where a condition of its clause fails, with the error named there."""
    trial.tensor(())
    trial.conforms()
    pools = _small_poolings() if trial.op == "max_pool" and trial.pin.call else ()
    for op, operands in (*_neighbours(trial.call()), *pools):
        shapes = [x if isinstance(x, tuple) else () for x in operands]
        owed = next((error for holds, error in _conditions(op, *shapes) if not holds), "a result")
        try:
            op.check(signatures_of(op, shapes, trial.dtype))
            given = "a result"
        except Refusal as refusal:
            given = type(refusal).__name__
        if given != owed:
            trial.holds(False, f"{Call(op, operands)} gives {given}, not {owed}.")


@law(
    "axis.negative",
    ops=[
        "permute",
        "broadcast_axes",
        *(op for op in FORWARD_OPS if issubclass(OPS[op], AlongAxis)),
    ],
    clauses=["shape.axis"],
    one_format=True,
    pins=_valid_calls,
    effort=0.15,
    of_the_spec=True,
)
def a_negative_axis_counts_from_the_end(trial: Trial) -> None:
    """Counting each axis from the end changes no word."""
    operands, y = trial.applied()
    op: Any = trial.steps[-1].declaration
    rank = _counted_axes(op, operands[0].shape)
    if isinstance(op, AlongAxis):
        op = replace(op, axis=op.axis - rank)
    else:
        op = replace(op, axes=tuple(axis - rank for axis in op.axes))
    reply = trial.hear(trial.attempt(op, operands)).expected
    same = isinstance(reply, Outputs) and reply.values["result"] == reply.values[y.name]
    trial.holds(same, f"{op.spell(['...'])} gives something else.")
