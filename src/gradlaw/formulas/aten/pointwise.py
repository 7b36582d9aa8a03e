"""Arithmetic, functions, comparisons and activations, with the kernels of their gradients."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gradlaw.formulas.aten.table import define, promoted, real, result_format, row
from gradlaw.formulas.scene import UNSET, Row, scene
from gradlaw.formulas.terms import (
    Operand,
    filled,
    in_reals,
    is_any,
    leaf,
    left_open,
    magnitude,
    negated,
    shaped,
    sliced,
    tensor_of,
    to,
    total,
)
from gradlaw.laws.bounds.enclosure import scale
from gradlaw.spec import ops
from gradlaw.spec.families import FUNCTIONS
from gradlaw.spec.formats import boolean, float64, int32, int64
from gradlaw.spec.values import Value

_GRADIENT = ops.Grad()


def _on_promoted(function: Row, **manner: bool) -> Row:
    return lambda *operands: function(*promoted(*operands, **manner))


def _of_reals(function: Callable[[Value], Value]) -> Row:
    return lambda x: function(real(x))


def scaled(x: Any, factor: Any) -> Any:
    return x if not isinstance(factor, Value) and factor == 1 else x * factor


# Arithmetic


@row("add")
def add(a: Operand, b: Operand, alpha: float = 1) -> Any:
    a, b = promoted(a, b)
    return a + scaled(b, alpha)


@row("sub")
def subtract(a: Operand, b: Operand, alpha: float = 1) -> Any:
    a, b = promoted(a, b)
    return a - scaled(b, alpha)


def _odd(of_a_size: Row, x: Value) -> Value:
    """With `sign` and `abs` there would be no gradient at zero."""
    y: Value = of_a_size(ops.where(is_negative := x < 0, -x, x))
    return ops.where(is_negative, -y, y)


def fmod(a: Any, b: Any) -> Any:
    a = a if isinstance(a, Value) else tensor_of(a, b.dtype)
    return _odd(lambda size: size % abs(b), a)


def _whole_quotient(remainder: Row, a: Any, b: Any) -> Any:
    return ops.round((a - remainder(a, b)) / b)


@row("div")
def divide(a: Operand, b: Operand, rounding_mode: str | None = None) -> Any:
    if rounding_mode is None:
        return ops.div(*promoted(a, b, floats=True))
    x, y = promoted(a, b, literals=result_format(a, b).bits < 32)
    if rounding_mode == "trunc" and (x if isinstance(x, Value) else y).dtype.is_float:
        return ops.trunc(x / y)
    remainder = ops.remainder if rounding_mode == "floor" else fmod
    return in_reals(partial(_whole_quotient, remainder))(x, y)


def _power(a: Operand, b: Operand) -> Any:
    a, b = promoted(a, b)
    if (a if isinstance(a, Value) else b).dtype.is_float:
        return ops.pow(a, b)
    return in_reals(lambda a, b: ops.trunc(ops.pow(a, b)))(a, b)


def lerp(a: Value, b: Value, weight: Operand) -> Any:
    """A kernel starts from the nearer end."""
    a, b, weight = promoted(a, b, weight)
    if not isinstance(weight, Value):
        is_near = abs(weight) < 0.5
        return a + (b - a) * weight if is_near else b - (b - a) * (1 - a.constant(1) * weight)
    return ops.where(abs(weight) < 0.5, a + (b - a) * weight, b - (b - a) * (1 - weight))


def _with_a_term(term: Row) -> Row:
    def formula(x: Value, a: Value, b: Value, value: Operand = 1) -> Any:
        x, a, b = promoted(x, a, b, literals=False)
        return x + term(scaled(a, to(value, x.dtype) if isinstance(value, Value) else value), b)

    return formula


define(
    {
        "rsub": lambda a, b, alpha=1: subtract(b, a, alpha),
        "mul": _on_promoted(ops.mul),
        "floor_divide": lambda a, b: divide(a, b, "floor"),
        "remainder": _on_promoted(in_reals(ops.remainder), literals=False),
        "fmod": _on_promoted(in_reals(fmod), literals=False),
        "pow": _power,
        "neg": negated,
        "abs": magnitude,
        "reciprocal": _of_reals(lambda x: x.constant(1) / x),
        "lerp": lerp,
        "addcmul": _with_a_term(ops.mul),
        "addcdiv": _with_a_term(ops.div),
        "sign sgn": in_reals(ops.sign),
        "frac": lambda x: x - ops.trunc(x),
        **{name: in_reals(getattr(ops, name)) for name in ("floor", "ceil", "trunc", "round")},
    }
)


# Functions


def _tanh_inverse(x: Value) -> Value:
    return ops.log((1 + x) / (1 - x)) * 0.5


def _logit(x: Value, eps: float | None = None) -> Value:
    x = real(x) if eps is None or eps < 0 else ops.clamp(real(x), eps, 1 - eps)
    return ops.log(x / (1 - x))


def _logit_backward(g: Value, x: Value, eps: float | None) -> Value:
    low, outside = (0, math.nan) if eps is None or eps < 0 else (eps, 0)
    return ops.where((x < low) | (x > 1 - low), outside, g / (x * (1 - x)))


def _times_a_logarithm(logarithm: Row) -> Row:
    def formula(a: Value, b: Value) -> Value:
        """Where the logarithm is a number, a zero `a` still has its gradient."""
        y: Value = logarithm(b)
        has_none = ops.equal(a, 0) & ops.equal(b, b) & (ops.isnan(y) | ops.isinf(y))
        return ops.where(has_none, 0, a * y)

    return _on_promoted(formula, floats=True, literals=False)


define({name: _of_reals(getattr(ops, name)) for name in FUNCTIONS if name != "pow"})
define(
    {
        "log10": _of_reals(lambda x: ops.log(x) * (1 / math.log(10))),
        "tan": _of_reals(lambda x: ops.sin(x) / ops.cos(x)),
        "sinh": _of_reals(lambda x: (ops.expm1(x) - ops.expm1(-x)) * 0.5),
        "cosh": _of_reals(lambda x: (ops.exp(x) + ops.exp(-x)) * 0.5),
        "asinh": _of_reals(partial(_odd, lambda x: ops.log(x + ops.sqrt(x * x + 1)))),
        "acosh": _of_reals(lambda x: ops.log(x + ops.sqrt((x - 1) * (x + 1)))),
        "atanh": _of_reals(_tanh_inverse),
        "logit": _logit,
        "logit_backward": _logit_backward,
        "deg2rad": _of_reals(lambda x: x * (math.pi / 180)),
        "rad2deg": _of_reals(lambda x: x * (180 / math.pi)),
        "xlogy": _times_a_logarithm(ops.log),
        "special_xlog1py": _times_a_logarithm(ops.log1p),
        "hypot": _on_promoted(lambda a, b: ops.sqrt(a * a + b * b), literals=False),
        "logaddexp": _on_promoted(ops.logaddexp, literals=False),
    }
)


# Comparisons and selections


def _on_masks(function: Row) -> Row:
    return lambda *operands: function(*(tensor_of(x, boolean) for x in operands))


def _of_bits(function: np.ufunc, *operands: Operand) -> Value:
    """Our ops know no bits, so the result is a constant."""
    return leaf(function(*map(scene().peek_at_bits, promoted(*operands))))


def _bitwise(of_masks: Row, of_integers: np.ufunc) -> Row:
    def formula(*operands: Operand) -> Any:
        a, b = promoted(*operands)
        return of_masks(a, b) if a.dtype is boolean else _of_bits(of_integers, a, b)

    return formula


def maximum(a: Value, b: Value) -> Value:
    return ops.maximum(a, b) if a.dtype.is_float else ops.where(b > a, b, a)


def minimum(a: Value, b: Value) -> Value:
    return ops.minimum(a, b) if a.dtype.is_float else ops.where(b < a, b, a)


def clamp(x: Value, low: Operand | None = None, high: Operand | None = None) -> Any:
    x, least, most = promoted(x, low, high, literals=False)
    if x.dtype.is_float:
        return ops.clamp(x, least, most)
    x = x if least is None else maximum(x, least)
    return x if most is None else minimum(x, most)


def _nan_to_num(x: Value, nan: Any = None, high: Any = None, low: Any = None) -> Value:
    if not x.dtype.is_float:
        return x
    top = scale(x.dtype).largest
    given = (nan or 0, top if high is None else high, -top if low is None else low)
    nan, high, low = (filled((), number, x.dtype) for number in given)
    return ops.where(ops.isnan(x), nan, ops.where(ops.isinf(x), ops.where(x > 0, high, low), x))


def _is_in(elements: Operand, tests: Operand, assume_unique: bool, invert: bool) -> Value:
    x, among = promoted(elements, tests, literals=False)
    found = is_any(ops.equal(ops.unsqueeze(x, axis=-1), shaped(among, (-1,))), -1)
    return ~found if invert else found


def _of_the_numbers(choice: Row, a: Value, b: Value) -> Any:
    return choice(ops.where(ops.equal(a, a), a, b), ops.where(ops.equal(b, b), b, a))


def _search(edges: Value, x: Operand, out_int32: bool, right: bool, **manner: Any) -> Value:
    edges, x = promoted(edges, x, literals=False)
    column = ops.unsqueeze(x, axis=-1)
    rows = ops.unsqueeze(edges, axis=-2) if len(edges.shape) > 1 else edges
    is_after = ~(rows > column) if right or manner.get("side") == "right" else ~(rows >= column)
    return to(total(to(is_after, float64), -1, keepdim=False), int32 if out_int32 else int64)


_RELATIONS = {"eq": ops.equal, "ne": ops.not_equal, "lt": ops.less, "gt": ops.greater}
_RELATIONS |= {"le": ops.less_equal, "ge": ops.greater_equal}
_LOGIC = {"and": ops.logical_and, "or": ops.logical_or, "xor": ops.not_equal}

define({name: _on_promoted(relation) for name, relation in _RELATIONS.items()})
define({f"logical_{name}": _on_masks(function) for name, function in _LOGIC.items()})
define({f"bitwise_{x}": _bitwise(f, getattr(np, f"bitwise_{x}")) for x, f in _LOGIC.items()})
define(
    {
        "logical_not": _on_masks(ops.logical_not),
        "__lshift__ __ilshift__ bitwise_left_shift": partial(_of_bits, np.left_shift),
        "__rshift__ __irshift__ bitwise_right_shift": partial(_of_bits, np.right_shift),
        "bitwise_not": lambda x: ~x if x.dtype is boolean else -1 - x,
        "isnan": lambda x: ops.isnan(real(x)),
        "isinf": lambda x: ops.isinf(real(x)),
        "isposinf": lambda x: ops.equal(real(x), math.inf),
        "isneginf": lambda x: ops.equal(real(x), -math.inf),
        "isin": _is_in,
        "where": lambda mask, a, b: ops.where(to(mask, boolean), *promoted(a, b, literals=False)),
        "masked_fill": lambda x, mask, value: ops.where(mask, tensor_of(value, x.dtype), x),
        "maximum max.other": _on_promoted(maximum, literals=False),
        "minimum min.other": _on_promoted(minimum, literals=False),
        "clamp clamp_min": clamp,
        "hardtanh": lambda x, low, high: clamp(x, _like(x, low), _like(x, high)),
        "fmax": _on_promoted(partial(_of_the_numbers, maximum), literals=False),
        "fmin": _on_promoted(partial(_of_the_numbers, minimum), literals=False),
        "searchsorted": _search,
        "bucketize": lambda x, edges, **manner: _search(edges, x, **manner),
        "clamp_max": lambda x, high: clamp(x, None, high),
        "nan_to_num": _nan_to_num,
    }
)


# Activations


def _gate(x: Value) -> Value:
    return ops.minimum(ops.maximum(x + 3, 0), 6) / 6


def _softplus(x: Value, beta: float, threshold: float) -> Value:
    return ops.where(x * beta > threshold, x, ops.softplus(x * beta) / beta)


def elu(x: Value, alpha: float, factor: float = 1, input_scale: float = 1) -> Value:
    return ops.where(x > 0, x * factor, (ops.exp(x * input_scale) - 1) * (alpha * factor))


def _elu_backward(
    g: Value, alpha: float, factor: float, input_scale: float, is_result: bool, x: Value
) -> Value:
    below = x + alpha * factor if is_result else ops.exp(x * input_scale) * (alpha * factor)
    return ops.where(x <= 0, g * input_scale * below, g * factor)


def _mish_backward(g: Value, x: Value) -> Value:
    gate = ops.tanh(ops.softplus(x))
    return g * (gate + x * ops.sigmoid(x) * (1 - gate * gate))


def _halves(x: Value, dim: int) -> tuple[Value, Value]:
    return sliced(x, dim, None, x.shape[dim] // 2), sliced(x, dim, x.shape[dim] // 2, None)


def _glu_backward(g: Value, x: Value, dim: int) -> Value:
    a, b = _halves(x, dim)
    gate = ops.sigmoid(b)
    return ops.concat([g * gate, g * a * gate * (1 - gate)], axis=dim)


def _unless(mask: Value, g: Value) -> Value:
    return ops.where(mask, 0, g)


def _like(x: Value, number: float) -> Value:
    """A threshold, which a kernel may compare with before or after it is rounded."""
    return tensor_of(number, x.dtype)


define(
    {
        "relu": in_reals(ops.relu),
        "silu": ops.silu,
        "gelu": lambda x, approximate: ops.gelu(x, approximate=approximate),
        "leaky_relu": ops.leaky_relu,
        "softplus": _softplus,
        "elu": elu,
        "celu": lambda x, alpha: elu(x, alpha, 1, 1 / alpha),
        "mish": lambda x: x * ops.tanh(ops.softplus(x)),
        "hardshrink": lambda x, limit: _unless(abs(x) <= limit, x),
        "softshrink": lambda x, limit: _unless(abs(x) <= limit, x - ops.sign(x) * limit),
        "hardshrink_backward softshrink_backward": lambda g, x, limit: _unless(abs(x) <= limit, g),
        "hardsigmoid": _gate,
        "hardswish": lambda x: x * _gate(x),
        "threshold": lambda x, at, value: ops.where(x <= _like(x, at), _like(x, value), x),
        "glu": lambda x, dim: _halves(x, dim)[0] * ops.sigmoid(_halves(x, dim)[1]),
        "_prelu_kernel": lambda x, weight: ops.where(x > 0, x, x * weight),
        "log_sigmoid_forward": lambda x: (-ops.softplus(-x), left_open(1, UNSET)),
        "tanh_backward": lambda g, y: g * (1 - y * y),
        "sigmoid_backward": lambda g, y: g * (1 - y) * y,
        "silu_backward": lambda g, x: _GRADIENT(ops.silu(x), g, x),
        "gelu_backward": lambda g, x, approximate: _GRADIENT(ops.gelu(x, approximate), g, x),
        "threshold_backward": lambda g, x, at: _unless(x <= _like(x, at), g),
        "hardtanh_backward": lambda g, x, low, high: _unless((x <= low) | (x >= high), g),
        "leaky_relu_backward": lambda g, x, slope, is_result: ops.where(x > 0, g, g * slope),
        "softplus_backward": lambda g, x, beta, threshold: ops.where(
            x * beta > threshold, g, g * ops.sigmoid(x * beta)
        ),
        "elu_backward": _elu_backward,
        "mish_backward": _mish_backward,
        "hardsigmoid_backward": lambda g, x: _unless(~(abs(x) < 3), g / 6),
        "hardswish_backward": lambda g, x: _unless(x <= -3, ops.where(x < 3, g * (x / 3 + 0.5), g)),
        "glu_backward": _glu_backward,
        "_prelu_kernel_backward": lambda g, x, weight: (
            ops.where(x > 0, g, g * weight),
            _unless(x > 0, g * x),
        ),
        "log_sigmoid_backward": lambda g, x, buffer: g * ops.sigmoid(-x),
    }
)
