"""`custom_vjp`: a function with a backward rule of the user's own."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextvars import ContextVar
from functools import update_wrapper
from typing import Any, NamedTuple, Never

from gradlaw.engine.autodiff import as_seed, derivative_or_zero, vjp
from gradlaw.engine.tape import FusedEntry, Tape, contribute
from gradlaw.engine.taped import differentiating, open_tapes, slot_on, unwatched, watched
from gradlaw.engine.tensor import Tensor, kernels_of
from gradlaw.engine.trees import leaves_of, mapped
from gradlaw.spec.errors import BadCase, brief, several
from gradlaw.spec.ops import add, cast, sum
from gradlaw.spec.shapes import Signature
from gradlaw.spec.values import Value

Function = Callable[..., Any]

_is_under_a_rule = ContextVar("is_under_a_rule", default=False)


def _under_a_rule(half: Function, *arguments: Any) -> Any:
    """Either half may call the function itself, which a program then holds as its ops."""
    token = _is_under_a_rule.set(True)
    try:
        return half(*arguments)
    finally:
        _is_under_a_rule.reset(token)


def _tensors_in(tree: Any) -> list[Tensor]:
    return [x for x in leaves_of(tree) if isinstance(x, Tensor)]


class _Call(NamedTuple):
    """One use of a rule, as the tape keeps it."""

    name: str
    backward: Function
    residuals: Any
    arguments: Sequence[Any]
    result: Tensor
    sources: tuple[int | None, ...]

    def gradients(self, cotangent: Value) -> list[Tensor | None]:
        """One for each tensor among the arguments."""
        given = _under_a_rule(self.backward, self.residuals, cotangent)
        found: list[Tensor | None] = []
        if not isinstance(given, tuple | list) or len(given) != len(self.arguments):
            owed = several(len(self.arguments), "gradient")
            raise BadCase(f"the rule of {self.name} must return a tuple of {owed}: {brief(given)}")

        def note(x: object, gradient: object) -> None:
            if isinstance(x, Tensor):
                found.append(None if gradient is None else self._fitting(as_seed(gradient, x), x))

        for argument, gradient in zip(self.arguments, given, strict=True):
            mapped(
                note, argument, mapped(lambda _: None, argument) if gradient is None else gradient
            )
        return found

    def _fitting(self, gradient: Tensor, x: Tensor) -> Tensor:
        given, owed = (Signature(each.dtype, each.shape) for each in (gradient, x))
        if given != owed:
            raise BadCase(f"the rule of {self.name} gave {given} as the gradient of {owed}")
        return gradient

    def carry(
        self, cotangent: Value, wanted: Collection[int], so_far: Mapping[int, Value]
    ) -> dict[int, Value]:
        totals = dict(so_far)
        for source, gradient in zip(self.sources, self.gradients(cotangent), strict=True):
            if source is not None and source in wanted and gradient is not None:
                contribute(totals, source, gradient)
        return totals

    def push(self, tangents: Sequence[Value | None]) -> Value:
        """The rule is linear in its cotangent, so its own pullback is the forward rule."""

        def paired(cotangent: Tensor) -> Value:
            total: Value = cotangent.constant(0)
            for gradient, t in zip(self.gradients(cotangent), tangents, strict=True):
                if gradient is not None and t is not None:
                    if (abs(gradient.numpy()) > 0).any():
                        raise BadCase(
                            f"the rule of {self.name} gives a gradient for a cotangent of zero;"
                            " forward mode needs a rule that is linear in its cotangent"
                        )
                    total = add(total, cast(sum(gradient * t), dtype=total.dtype))
            return total

        total, pullback = vjp(paired, derivative_or_zero(None, self.result))
        tangent: Value = pullback(total.constant(1))[0]
        return tangent


class custom_vjp:
    """Gives a function of tensors a backward rule of your own, as JAX's does.

    After `f.defvjp(forward, backward)`, `forward(*arguments)` gives the result and what the rule
    will need, and `backward(residuals, cotangent)` gives a tuple of one gradient, or None, for each
    argument. Forward mode transposes that rule. `f.function` has the ordinary derivative.
    """

    def __init__(self, function: Function) -> None:
        update_wrapper(self, function)
        self.function, self._name = function, getattr(function, "__name__", "a function")
        self._rule: tuple[Function, Function] | None = None

    def defvjp(self, forward: Function, backward: Function) -> None:
        self._rule = forward, backward

    def __call__(self, *arguments: Any, **named: Never) -> Any:
        if named:
            raise BadCase(f"{self._name} has a custom rule, so give {', '.join(named)} by position")
        tensors = [x for argument in arguments for x in _tensors_in(argument)]
        if tapes := open_tapes(tensors):
            return self._on(max(tapes, key=lambda tape: tape.number), arguments, tensors)
        if any(kernels_of(x).is_recording for x in tensors) and not _is_under_a_rule.get():
            raise BadCase(
                f"a program cannot hold the rule of {self._name}: record or explain its gradient,"
                " gl.grad(f), or f.function for the ordinary rules"
            )
        return self.function(*arguments)

    def _on(self, tape: Tape, arguments: Sequence[Any], tensors: Sequence[Tensor]) -> Tensor:
        """The innermost derivative takes the rule. Those around it see what `forward` does."""
        if self._rule is None:
            raise BadCase(f"{self._name} has no rule yet: call its defvjp(forward, backward)")
        forward, backward = self._rule
        bare = [
            mapped(lambda x: unwatched(x, tape) if isinstance(x, Tensor) else x, argument)
            for argument in arguments
        ]
        match _under_a_rule(forward, *bare):
            case (Tensor() as y, residuals):
                pass
            case _:
                raise BadCase(f"the forward of {self._name} must return (one tensor, residuals)")
        if any(other.number >= tape.number for other in differentiating(y)):
            raise BadCase(
                f"{self._name} reads a tensor that is being differentiated, and is not among its"
                " arguments; pass it as one, so that the rule can give it a gradient"
            )
        sources = tuple(slot_on(tape, x) for x in tensors)
        call, result = _Call(self._name, backward, residuals, bare, y, sources), watched(y, tape)
        tape.entries[-1] = FusedEntry(sources, call.carry, call.push)
        return result
