"""The norms. A backward kernel is judged by the statistics that it was handed."""

from collections.abc import Sequence
from math import prod
from typing import Any

from gradlaw.formulas.aten.moves import select
from gradlaw.formulas.aten.table import define, row
from gradlaw.formulas.scene import UNSET, Row, scene
from gradlaw.formulas.terms import average, held_as, left_open, shaped, stored, to, total, wide
from gradlaw.spec import ops
from gradlaw.spec.formats import Format
from gradlaw.spec.values import Value

Axes = Sequence[int]
Maybe = Value | None


def applied(norm: Row, x: Value, *given: Maybe) -> Value:
    """Under autocast, x is narrower than the weights."""
    dtype = max((each.dtype for each in (x, *given) if each is not None), key=lambda f: f.bits)
    return to(norm(*(None if each is None else to(each, dtype) for each in (x, *given))), x.dtype)


def _maybe(x: Maybe, shape: Sequence[int], dtype: Format | None = None) -> Maybe:
    return None if x is None else to(shaped(x, shape), dtype)


def statistics(x: Value, axes: Axes, eps: float, op: str) -> tuple[Value, Value]:
    """The mean and the reciprocal of the scale, with their axes kept."""
    x = to(x, held_as(op, x.dtype))
    mean = average(x, axes)
    centred = x if op == "rms_norm" else x - mean
    return mean, ops.rsqrt(average(centred * centred, axes) + eps)


def _as_rows(x: Value, normalised: Sequence[int]) -> Value:
    return shaped(x, (*x.shape[: len(x.shape) - len(normalised)], prod(normalised)))


def _of_each_row(x: Value, statistic: Value, normalised: Sequence[int]) -> Value:
    return shaped(statistic, (*x.shape[: len(x.shape) - len(normalised)], *[1] * len(normalised)))


@row("native_layer_norm")
def layer_norm(
    x: Value, shape: Sequence[int], weight: Maybe, bias: Maybe, eps: float
) -> list[Value]:
    rows, affine = _as_rows(x, shape), (_maybe(each, (prod(shape),)) for each in (weight, bias))
    y = applied(lambda x, w, b: ops.layer_norm(x, weight=w, bias=b, eps=eps), rows, *affine)
    saved = statistics(rows, [-1], eps, "layer_norm")
    return [shaped(y, x.shape), *(_of_each_row(x, each, shape) for each in saved)]


@row("_fused_rms_norm")
def rms_norm(x: Value, shape: Sequence[int], weight: Maybe, eps: float | None) -> list[Value]:
    eps = 2.0 ** (1 - x.dtype.accumulator.precision) if eps is None else eps
    rows, weight = _as_rows(x, shape), _maybe(weight, (prod(shape),))
    y = applied(lambda x, w: ops.rms_norm(x, weight=w, eps=eps), rows, weight)
    return [shaped(y, x.shape), _of_each_row(x, statistics(rows, [-1], eps, "rms_norm")[1], shape)]


def _in_groups(x: Value, groups: int) -> Value:
    return shaped(x, (x.shape[0], groups, x.shape[1] // groups, prod(x.shape[2:])))


@row("native_group_norm")
def _group_norm(x: Value, weight: Maybe, bias: Maybe, *sizes_and_eps: Any) -> list[Value]:
    batch, _, _, groups, eps = sizes_and_eps
    y = applied(lambda x, w, b: ops.group_norm(x, groups, w, b, eps), x, weight, bias)
    saved = statistics(_in_groups(x, groups), [2, 3], eps, "group_norm")
    return [y, *(shaped(each, (batch, groups)) for each in saved)]


def _batch_norm(x: Value, weight: Maybe, bias: Maybe, *rest: Any) -> list[Any]:
    """Its result, the two saved statistics, and the two running ones."""
    mean, variance, is_training, momentum, eps = rest
    known = (None, None) if is_training else (mean, variance)
    y = applied(lambda *given: ops.batch_norm(*given, is_training, 0, eps), x, *known, weight, bias)
    if not is_training:
        return [y, left_open(1, UNSET), left_open(2, UNSET), mean, variance]
    saved = statistics(x, [0, *range(2, len(x.shape))], eps, "batch_norm")
    results = [y, *(shaped(each, x.shape[1:2]) for each in saved)]
    if mean is None or variance is None:
        return results
    if momentum > 0.5:  # it may be rounded before it is taken from 1, and then little is left
        rows, kept = ops.channel_rows(to(x, mean.dtype)), 1 - mean.constant(1) * momentum
        new = average(rows, 1, False), ops.variance_along(rows, 1, 1)
        return [*results, mean * kept + new[0] * momentum, variance * kept + new[1] * momentum]
    both = ops.running_statistics(to(x, mean.dtype), mean, variance, momentum)
    return [*results, select(both, 0, 0), select(both, 0, 1)]


def _with_a_reserve(*given: Any) -> list[Any]:
    results = _batch_norm(*given)
    return [*results[:3], left_open(3, UNSET), *results[3:]]


_RUNNING = ("running_mean", "running_var")
define(
    {"native_batch_norm _native_batch_norm_legit miopen_batch_norm": _batch_norm}, writes=_RUNNING
)
define(
    {
        "cudnn_batch_norm": _with_a_reserve,
        "_batch_norm_with_update": lambda *given: _with_a_reserve(*given[:5], True, *given[5:]),
    },
    writes=_RUNNING,
)
define(
    {
        "_native_batch_norm_legit.no_stats": lambda x, weight, bias, *rest: _batch_norm(
            x, weight, bias, None, None, *rest
        ),
        "_native_batch_norm_legit_no_training": lambda *given: _batch_norm(
            *given[:5], False, *given[5:]
        )[:3],
    }
)


# Gradients


def _gradients(
    op: str, g: Value, x: Value, weight: Maybe, saved: Sequence[Maybe], axes: Axes, others: Axes
) -> list[Value]:
    """Of x, the weight and the bias. `axes` share statistics, and `others` share a weight."""
    dtype, held = x.dtype, held_as(op, x.dtype)
    of_parameters = dtype if weight is None else weight.dtype
    mean, reciprocal = (None if each is None else to(each, held) for each in saved)
    assert reciprocal is not None
    # A kernel may multiply the mean out, and so round it at its own size.
    normalised = (to(x, held) if mean is None else to(x, held) - mean * 1) * reciprocal
    terms = (to(g, held) * normalised, g)
    slope = to(g, held) if weight is None else to(g, held) * to(weight, held)
    if axes:
        along = normalised * average(slope * normalised, axes)
        slope = slope - along if mean is None else slope - average(slope, axes) - along
    is_narrow = scene().sums_as("affine_accumulator", op, dtype)
    sums = (total(to(each, dtype) if is_narrow else wide(each), others) for each in terms)
    return [to(slope * reciprocal, dtype), *(to(each, of_parameters) for each in sums)]


def _wanted(gradients: Sequence[Value], shapes: Sequence[Any], mask: Sequence[bool]) -> list[Maybe]:
    each = zip(gradients, shapes, mask, strict=False)
    return [shaped(gradient, shape) if is_wanted else None for gradient, shape, is_wanted in each]


def _of_rows(op: str, g: Value, x: Value, shape: Any, *rest: Any) -> list[Maybe]:
    mean, reciprocal, weight, mask = rest
    flat = (prod(x.shape[: len(x.shape) - len(shape)]), prod(shape))
    saved = [_maybe(each, (flat[0], 1)) for each in (mean, reciprocal)]
    rows = (shaped(g, flat), shaped(x, flat), _maybe(weight, flat[1:]))
    return _wanted(_gradients(op, *rows, saved, [1], [0]), [x.shape, shape, shape], mask)


@row("native_group_norm_backward")
def _group_norm_backward(g: Value, x: Value, *rest: Any) -> list[Maybe]:
    mean, reciprocal, weight, batch, channels, _, groups, mask = rest
    saved = [_maybe(each, (batch, groups, 1, 1)) for each in (mean, reciprocal)]
    grouped = (_in_groups(g, groups), _in_groups(x, groups), _maybe(weight, (groups, -1, 1)))
    gradients = _gradients("group_norm", *grouped, saved, [2, 3], [0, 3])
    return _wanted(gradients, [x.shape, [channels], [channels]], mask)


@row("native_batch_norm_backward batch_norm_backward")
def _batch_norm_backward(g: Value, x: Value, weight: Maybe, *rest: Any) -> list[Maybe]:
    running_mean, running_variance, mean, reciprocal, is_training, eps, mask = rest[:7]
    if not is_training:
        held = held_as("batch_norm", x.dtype)
        mean, reciprocal = running_mean, ops.rsqrt(to(running_variance, held) + eps)
    axes, column = [0, *range(2, len(x.shape))], (x.shape[1], *[1] * len(x.shape[2:]))
    weight, *saved = (_maybe(each, column) for each in (weight, mean, reciprocal))
    gradients = _gradients("batch_norm", g, x, weight, saved, axes * is_training, axes)
    return _wanted(gradients, [x.shape, x.shape[1:2], x.shape[1:2]], mask)


def _other_axes(v: Value, dim: int) -> list[int]:
    return [axis for axis in range(len(v.shape)) if axis != dim % len(v.shape)]


@row("_weight_norm_interface")
def _weight_norm(v: Value, gain: Value, dim: int) -> tuple[Value, Value]:
    length = ops.sqrt(total(wide(v) * wide(v), _other_axes(v, dim)))
    return to(wide(v) * stored(wide(gain) / length, v.dtype), v.dtype), length


@row("_weight_norm_interface_backward")
def _weight_norm_backward(g: Value, v: Value, gain: Value, length: Value, dim: int) -> list[Value]:
    dtype, (g, v, gain, length) = v.dtype, map(wide, (g, v, gain, length))
    along = total(g * v, _other_axes(v, dim)) / length
    return [to(each, dtype) for each in (gain / length * (g - v * (along / length)), along)]


define(
    {
        "native_layer_norm_backward": lambda g, x, shape, mean, reciprocal, weight, _, mask: (
            _of_rows("layer_norm", g, x, shape, mean, reciprocal, weight, mask)
        ),
        "_fused_rms_norm_backward": lambda g, x, shape, *rest: _of_rows(
            "rms_norm", g, x, shape, None, *rest
        ),
        "cudnn_batch_norm_backward miopen_batch_norm_backward": lambda x, g, *rest: (
            _batch_norm_backward(g, x, *rest[:5], True, rest[5], [True] * 3)
        ),
    }
)
