"""`vjp` and `grad`."""

from collections.abc import Callable
from typing import Any, cast

from gradlaw.engine import conversions
from gradlaw.engine.tape import Tape, pull_back
from gradlaw.engine.tensor import Tensor, kernels_of, loaded, slot_on, tensor, watched
from gradlaw.spec.errors import BadCase, BadRank, brief
from gradlaw.spec.ops import Grad
from gradlaw.spec.ops.broadcasting import stretch
from gradlaw.spec.ops.gradient import require_differentiable
from gradlaw.spec.values import Value

Pullback = Callable[[object], tuple[Tensor, ...]]


def vjp(function: Callable[..., Tensor], *arguments: object) -> tuple[Tensor, Pullback]:
    """`function(*arguments)`, and its pullback: from a cotangent to one gradient per argument."""
    tape = Tape(first_order=True)
    leaves = [watched(tensor(argument), tape) for argument in arguments]
    require_differentiable(*(leaf.dtype for leaf in leaves))
    try:
        result = function(*leaves)
    finally:
        entries = tape.close()
    if not isinstance(result, Tensor):
        raise BadCase(f"the function must return one tensor, not {brief(result)}")
    require_differentiable(result.dtype)
    end = slot_on(tape, result)

    def pullback(cotangent: object) -> tuple[Tensor, ...]:
        start = _as_cotangent(cotangent, result)
        Grad().check([result, start, result])
        if end is None:
            return tuple(gradient_or_zero(None, leaf) for leaf in leaves)
        gradients = pull_back(entries, end, start, range(len(leaves)))
        return tuple(map(gradient_or_zero, gradients, leaves))

    return result, pullback


def _as_cotangent(cotangent: object, result: Tensor) -> Tensor:
    if isinstance(cotangent, Tensor):
        return cotangent
    if conversions.is_array(cotangent):
        return loaded(conversions.array_words(cotangent), kernels_of(result))
    return loaded(conversions.nested_words(cotangent, result.dtype), kernels_of(result))


def gradient_or_zero(gradient: Value | None, x: Tensor) -> Tensor:
    """A value that the result does not depend on gets +0.0."""
    return stretch(x.constant(0), x.shape) if gradient is None else cast("Tensor", gradient)


def grad(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The gradient of a function with a one-element result, with respect to its first argument."""

    def gradient(x: object, *others: Any, **named: Any) -> Tensor:
        result, pullback = vjp(lambda first: function(first, *others, **named), x)
        if any(extent != 1 for extent in result.shape):
            raise BadRank(
                f"grad needs a result of one element, not one of shape {list(result.shape)};"
                " sum it, or give vjp a cotangent"
            )
        return pullback(stretch(result.constant(1), result.shape))[0]

    return gradient
