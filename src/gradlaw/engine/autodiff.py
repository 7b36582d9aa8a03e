"""`vjp` and `jvp`, and the derivatives that are made of them."""

from collections.abc import Callable, Iterator, Sequence
from math import prod
from numbers import Real
from typing import Any, NamedTuple, cast

from gradlaw.engine import conversions
from gradlaw.engine.tape import Entries, Tape, pull_back, push_forward
from gradlaw.engine.taped import slot_on, watched
from gradlaw.engine.tensor import Tensor, kernels_of, loaded, tensor
from gradlaw.engine.trees import leaves_of, mapped, refilled
from gradlaw.spec import limits
from gradlaw.spec.errors import BadCase, BadRank, brief, several, unknown
from gradlaw.spec.ops import Grad, Jvp, concat, reshape, stretch, unsqueeze
from gradlaw.spec.ops.gradient import require_differentiable
from gradlaw.spec.values import Value
from gradlaw.spec.words import Words

__all__ = ["grad", "hessian", "jacobian", "jvp", "value_and_grad", "vjp"]

Function = Callable[..., Any]
Pullback = Callable[[object], tuple[Tensor, ...]]
MODES = ("reverse", "forward")


class _Recording(NamedTuple):
    """One run of a function, from which either mode takes derivatives."""

    arguments: list[Any]
    """Their leaves hold the first slots of the tape."""
    returned: Any
    tape: Tape
    entries: Entries

    @property
    def result(self) -> Tensor:
        if not isinstance(self.returned, Tensor):
            advice = (
                "gl.concat joins several, and grad's has_aux=True passes a second result through"
                if any(isinstance(x, Tensor) for x in leaves_of(self.returned))
                else "`.item()` and `.numpy()` drop the gradient, and gl.tensor makes a constant"
            )
            raise BadCase(
                f"the function must return one tensor, not {brief(self.returned)}; {advice}"
            )
        require_differentiable(self.returned.dtype)
        return self.returned

    @property
    def leaves(self) -> list[Tensor]:
        return [leaf for argument in self.arguments for leaf in leaves_of(argument)]

    def pull(self, cotangent: object) -> tuple[Any, ...]:
        y, leaves = self.result, self.leaves
        start, end = as_seed(cotangent, y), slot_on(self.tape, y)
        Grad().check([y, start, y])
        found: Sequence[Value | None] = [None] * len(leaves)
        if end is not None:
            found = pull_back(self.entries, end, start, range(len(leaves)))
        gradients = map(derivative_or_zero, found, leaves)
        return tuple(refilled(argument, gradients) for argument in self.arguments)

    def push(self, tangents: Sequence[Any]) -> Any:
        starts: list[Tensor] = []

        def start(x: Tensor, tangent: object) -> None:
            starts.append(as_seed(tangent, x))
            Jvp().check([x, starts[-1], x])

        for argument, tangent in zip(self.arguments, tangents, strict=True):
            mapped(start, argument, tangent)
        results = [self._replace(returned=y).result for y in leaves_of(self.returned)]
        ends = [slot_on(self.tape, y) for y in results]
        found = push_forward(self.entries, dict(enumerate(starts)), ends)
        return refilled(self.returned, map(derivative_or_zero, found, results))


def _recorded(function: Function, arguments: Sequence[object], *, mode: str) -> _Recording:
    _require_a_function(function)
    tape = Tape(first_order=mode == "reverse")

    def leaf(x: object) -> Tensor:
        if not (isinstance(x, Tensor | Real | list | tuple | range) or conversions.is_array(x)):
            raise BadCase(
                f"a derivative is by tensors, or dicts, lists and tuples of them, not by {brief(x)}"
            )
        require_differentiable((x := tensor(x)).dtype)
        return watched(x, tape)

    trees = [mapped(leaf, argument) for argument in arguments]
    try:
        # The function gets containers of its own, which it may change.
        returned = function(*(mapped(lambda x: x, tree) for tree in trees))
    finally:
        entries = tape.close()
    return _Recording(trees, returned, tape, entries)


def as_seed(given: object, like: Tensor) -> Tensor:
    """A tangent or a cotangent. Python's numbers take the format of what it belongs to."""
    if isinstance(given, Tensor):
        return given
    if conversions.is_array(given):
        return loaded(conversions.array_words(given), kernels_of(like))
    return loaded(conversions.nested_words(given, like.dtype), kernels_of(like))


def derivative_or_zero(found: Value | None, like: Tensor) -> Tensor:
    """Where the one value does not depend on the other, it is +0.0."""
    return stretch(like.constant(0), like.shape) if found is None else cast("Tensor", found)


def vjp(function: Function, *arguments: object) -> tuple[Tensor, Pullback]:
    """`function(*arguments)`, and its pullback: from a cotangent to one gradient per argument."""
    recording = _recorded(function, arguments, mode="reverse")
    return recording.result, recording.pull


def jvp(function: Function, primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """`function(*primals)`, and its tangent: how it moves when each primal moves by its tangent."""
    if not (isinstance(primals, list | tuple) and isinstance(tangents, list | tuple)):
        raise BadCase("jvp takes a tuple of primals and one of tangents: jvp(f, (x,), (v,))")
    if len(primals) != len(tangents):
        raise BadCase(f"jvp has {several(len(primals), 'primal')}, and needs a tangent for each")
    recording = _recorded(function, primals, mode="forward")
    return recording.returned, recording.push(tangents)


def _by_position(
    function: Function, argnums: Sequence[int], given: Sequence[Any], named: Any, mode: str
) -> _Recording:
    if not all(0 <= at < len(given) for at in argnums):
        count = several(len(given), "positional argument")
        raise BadCase(f"argnums is {brief(list(argnums))}, and the call has {count}")
    if len(set(argnums)) < len(argnums):
        raise BadCase(f"argnums names an argument twice: {brief(list(argnums))}")

    def of_the_chosen(*chosen: Any) -> Any:
        replaced = dict(zip(argnums, chosen, strict=True))
        return function(*(replaced.get(at, x) for at, x in enumerate(given)), **named)

    return _recorded(of_the_chosen, [given[at] for at in argnums], mode=mode)


def _require_a_function(function: object) -> None:
    if not callable(function):
        raise BadCase(f"it takes a function, as in gl.grad(f)(x), and not {brief(function)}")


def _require_positions(name: str, argnums: Sequence[object]) -> None:
    for at in argnums:
        if type(at) is not int:
            raise BadCase(f"argnums is a position, not {brief(at)}; write gl.{name}(f)(x)")


def value_and_grad(
    function: Function, argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> Function:
    """A function's one-element result and its gradient, from one run.

    The gradient is by the argument at `argnums`, or a tuple if that names several. An argument may
    be a dict, a list or a tuple of tensors, and its gradient then has the same entries. With
    `has_aux`, the function returns a pair, whose second half is passed through with the first.
    """
    _require_a_function(function)
    places = argnums if isinstance(argnums, Sequence) else [argnums]
    _require_positions("grad", places)

    def both(*arguments: Any, **named: Any) -> tuple[Any, Any]:
        recording = _by_position(function, places, arguments, named, "reverse")
        returned = recording.returned
        if has_aux:
            if not (isinstance(returned, tuple | list) and len(returned) == 2):
                raise BadCase(f"with has_aux, return (result, aux), not {brief(returned)}")
            recording = recording._replace(returned=returned[0])
        if prod((y := recording.result).shape) != 1:
            raise BadRank(
                f"grad needs a result of one element, not one of shape {list(y.shape)};"
                " sum it, give vjp a cotangent, or take the jacobian"
            )
        gradients = recording.pull(stretch(y.constant(1), y.shape))
        return returned, gradients if places is argnums else gradients[0]

    return both


def grad(
    function: Function, argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> Function:
    """The gradient alone, as `value_and_grad` gives it, or with `has_aux` (gradient, aux)."""
    both = value_and_grad(function, argnums, has_aux=has_aux)

    def gradient(*arguments: Any, **named: Any) -> Any:
        returned, found = both(*arguments, **named)
        return (found, returned[1]) if has_aux else found

    return gradient


def _units(like: Tensor) -> Iterator[Tensor]:
    size = prod(like.shape)
    for place in range(size):
        words = (like.dtype.one * (at == place) for at in range(size))
        yield like.leaf(Words.pack(like.dtype, like.shape, words))


def jacobian(function: Function, argnums: int = 0, *, mode: str = "reverse") -> Function:
    """Each element's derivative by each element of one argument, in the shape [*y, *x].

    In `reverse` mode it takes a pass for each element of y, and in `forward` mode for each of x.
    """
    _require_a_function(function)
    _require_positions("jacobian", [argnums])
    if mode not in MODES:
        raise BadCase(unknown("mode", mode, MODES))

    def matrix(*arguments: Any, **named: Any) -> Tensor:
        recording = _by_position(function, [argnums], arguments, named, mode)
        if not isinstance(x := recording.arguments[0], Tensor):
            raise BadCase(f"a Jacobian is taken by one tensor, not by {brief(x)}")
        y = recording.result
        limits.check_shape(shape := y.shape + x.shape)
        if not prod(shape):
            return stretch((x if mode == "reverse" else y).constant(0), shape)
        if mode == "reverse":
            parts: list[Tensor] = [unsqueeze(recording.pull(unit)[0], axis=0) for unit in _units(y)]
        else:
            parts = [unsqueeze(recording.push([unit]), axis=-1) for unit in _units(x)]
        return reshape(concat(parts, axis=0 if mode == "reverse" else -1), shape=shape)

    return matrix


def hessian(function: Function, argnums: int = 0, *, mode: str = "forward") -> Function:
    """The Jacobian of the gradient, taken in this mode."""
    _require_positions("hessian", [argnums])
    return jacobian(grad(function, argnums), argnums, mode=mode)
