"""The fused optimizers. Each row is for one parameter, and gives all that is written for it."""

from functools import partial
from typing import Any

from gradlaw.formulas.aten.pointwise import lerp
from gradlaw.formulas.aten.table import define, row
from gradlaw.formulas.scene import NoFormula, scene
from gradlaw.formulas.terms import stored, to, wide
from gradlaw.spec import ops
from gradlaw.spec.values import Value

_ADAM_SETTINGS = ("lr", "weight_decay", "beta1", "beta2")


def _number(x: Any) -> float:
    return float(scene().peek(x).item() if isinstance(x, Value) else x)


def _slope(g: Value, settings: dict[str, Any]) -> Value:
    if settings["grad_scale"] is not None or settings["found_inf"] is not None:
        raise NoFormula("a step that also unscales its gradients")
    return -wide(g) if settings["maximize"] else wide(g)


def _adam(p: Value, g: Value, m: Value, v: Value, *rest: Any, decouples: bool, **given: Any) -> Any:
    (most, step), dtype = rest, p.dtype
    rate, decay, first, second = (_number(given[x]) for x in _ADAM_SETTINGS)
    p, g, count = wide(p), _slope(g, given), _number(step)
    if decay:
        p, g = (p * (1 - rate * decay), g) if decouples else (p, g + p * decay)
    mean = lerp(wide(m), g, 1 - first)
    squares = wide(v) * second + g * g * (1 - second)
    peak = ops.maximum(wide(most), squares) if given["amsgrad"] else squares
    size = ops.sqrt(peak) / (1 - second**count) ** 0.5 + given["eps"]
    p = p - mean * (rate / (1 - first**count)) / size
    return [to(p, dtype), to(mean, m.dtype), to(squares, v.dtype), to(peak, v.dtype)]


define(
    {
        "_fused_adam_": partial(_adam, decouples=False),
        "_fused_adamw_": partial(_adam, decouples=True),
    },
    writes=("self", "exp_avgs", "exp_avg_sqs", "max_exp_avg_sqs"),
    is_listwise=True,
)


@row("_fused_sgd_", writes=("self", "momentum_buffer_list"), is_listwise=True)
def _sgd(p: Value, g: Value, velocity: Value | None, **given: Any) -> list[Value]:
    slope = step = _slope(g, given) + wide(p) * given["weight_decay"]
    momentum, kept = given["momentum"], []
    if velocity is not None:
        if not given["is_first_step"]:
            step = wide(velocity) * momentum + slope * (1 - given["dampening"])
        kept = [to(step, velocity.dtype)]
        step = slope + step * momentum if given["nesterov"] else step
    return [to(wide(p) - stored(step, p.dtype) * _number(given["lr"]), p.dtype), *kept]
