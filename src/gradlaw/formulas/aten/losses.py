"""The losses that have kernels of their own, and those of their gradients."""

from math import prod
from typing import Any

from gradlaw.formulas.aten.table import define, promoted, row
from gradlaw.formulas.scene import UNSET, Row, scene
from gradlaw.formulas.terms import average, counting, filled, left_open, shaped, total
from gradlaw.spec import ops
from gradlaw.spec.values import Value

_NONE, _MEAN = 0, 1


def _class_axis(x: Value) -> int:
    return min(1, len(x.shape) - 1)


def _per_target(x: Value, targets: Value, weight: Value | None, ignored: int) -> tuple[Value, ...]:
    """Each target with an axis for the classes, whether it counts, and its weight."""
    axis = _class_axis(x)
    targets = shaped(targets, (*x.shape[:axis], 1, *x.shape[axis + 1 :]))
    counts = ops.not_equal(targets, ignored)
    places = ops.where(counts, targets, 0)
    if weight is None:
        return places, counts, filled(places.shape, 1, x.dtype)
    return places, counts, ops.take(weight, places, axis=0)


@row("nll_loss_forward nll_loss2d_forward")
def _nll_loss(x: Value, targets: Value, weight: Any, reduction: int, ignored: int) -> list[Any]:
    places, counts, weights = _per_target(x, targets, weight, ignored)
    losses = ops.where(counts, -ops.take_along(x, places, axis=_class_axis(x)) * weights, 0)
    if reduction == _NONE:
        return [shaped(losses, targets.shape if len(x.shape) > 1 else ()), left_open(1, UNSET)]
    scene().sums_as("accumulator", "cross_entropy", x.dtype)
    loss, count = (total(each, None, False) for each in (losses, ops.where(counts, weights, 0)))
    return [loss / count if reduction == _MEAN else loss, count]


@row("nll_loss_backward nll_loss2d_backward")
def _nll_loss_backward(g: Value, x: Value, targets: Value, *rest: Any) -> Value:
    weight, reduction, ignored, count = rest
    places, counts, weights = _per_target(x, targets, weight, ignored)
    g = shaped(g, places.shape) if reduction == _NONE else g / count if reduction == _MEAN else g
    axis = _class_axis(x)
    classes = shaped(counting(x.shape[axis]), (x.shape[axis], *[1] * len(x.shape[axis + 1 :])))
    return ops.where(ops.equal(ops.where(counts, places, -1), classes), -g * weights, 0)


def _loss(each: Row) -> Row:
    """`each` gives an element's loss, from the operands and whatever follows the reduction."""

    def formula(x: Value, target: Value, reduction: int, *rest: Any) -> Any:
        losses = each(*promoted(x, target, literals=False), *rest)
        if reduction == _NONE:
            return losses
        return (average if reduction == _MEAN else total)(losses, None, False)

    return formula


def _slope(each: Row) -> Row:
    def formula(g: Value, x: Value, target: Value, reduction: int, *rest: Any) -> Any:
        g, x, target = promoted(g, x, target, literals=False)
        slope = each(x, target, *rest) * g
        return slope / prod(x.shape) if reduction == _MEAN else slope

    return formula


def _weighted(losses: Value, weight: Value | None) -> Value:
    return losses if weight is None else losses * weight


def _huber(x: Value, target: Value, delta: float) -> Value:
    gap = abs(x - target)
    return ops.where(gap < delta, gap * gap * 0.5, (gap - 0.5 * delta) * delta)


def _huber_slope(x: Value, target: Value, delta: float) -> Value:
    return ops.minimum(ops.maximum(x - target, -delta), delta)


def _binary_entropy(x: Value, target: Value, weight: Value | None) -> Value:
    yes, no = (ops.maximum(ops.log(each), -100) for each in (x, 1 - x))
    return _weighted((target - 1) * no - target * yes, weight)


def _binary_entropy_of_logits(x: Value, target: Value, weight: Any, positive: Any) -> Value:
    gain = None if positive is None else (positive - 1) * target + 1
    return _weighted((1 - target) * x + _weighted(ops.softplus(-x), gain), weight)


define(
    {
        "mse_loss": _loss(lambda x, target: (x - target) * (x - target)),
        "mse_loss_backward": _slope(lambda x, target: (x - target) * 2),
        "huber_loss": _loss(_huber),
        "huber_loss_backward": _slope(_huber_slope),
        "smooth_l1_loss": _loss(
            lambda x, y, beta: _huber(x, y, beta) / beta if beta else abs(x - y)
        ),
        "smooth_l1_loss_backward": _slope(
            lambda x, y, beta: _huber_slope(x, y, beta) / beta if beta else ops.sign(x - y)
        ),
        "binary_cross_entropy": lambda x, target, weight, reduction: _loss(_binary_entropy)(
            x, target, reduction, weight
        ),
        "binary_cross_entropy_backward": lambda g, x, target, weight, reduction: _slope(
            lambda x, y: _weighted((x - y) / ops.maximum((1 - x) * x, 1e-12), weight)
        )(g, x, target, reduction),
        "binary_cross_entropy_with_logits": lambda x, target, weight, positive, reduction: _loss(
            _binary_entropy_of_logits
        )(x, target, reduction, weight, positive),
    }
)
