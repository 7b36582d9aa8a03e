"""Users' own laws: plain Hypothesis properties of a backend's own words."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import hypothesis
from hypothesis.strategies import SearchStrategy

from gradlaw.backends.base import Backend, ask
from gradlaw.backends.loader import load
from gradlaw.engine.conversions import as_number
from gradlaw.engine.tensor import Tensor, loaded, stored, tensor
from gradlaw.engine.tracer import capture
from gradlaw.fast.kernels import FAST
from gradlaw.laws.search.counterexamples import seeded
from gradlaw.spec import ops
from gradlaw.spec.cases import NotOffered, Refused
from gradlaw.spec.declaration import Op
from gradlaw.spec.errors import BadCase, GradlawError, NotDifferentiable, brief, unknown
from gradlaw.spec.families import FORWARD_OPS
from gradlaw.spec.formats import Format, int64
from gradlaw.spec.operands import Role
from gradlaw.spec.parameters import as_format
from gradlaw.spec.program import Program
from gradlaw.testing.strategies import in_format

EXAMPLES = {"quick": 25, "standard": 100, "deep": 2000}


class Unjudged(GradlawError):
    """The backend offered none of a law's cases. That is no pass."""


class _NotOffered(Exception):
    pass


class OnBackend:
    """What a law is given as `backend`. Every op is a method, which runs on the backend."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def __repr__(self) -> str:
        return self._backend.greeting.name

    def __getattr__(self, name: str) -> Callable[..., Tensor]:
        if name not in FORWARD_OPS:
            raise AttributeError(unknown("op", name, FORWARD_OPS))
        return partial(self._apply, ops.OPS[name])

    def _apply(self, declared: type[Op], /, *arguments: Any, **named: Any) -> Tensor:
        op, operands = declared.bind(arguments, named)
        for at, operand in enumerate(op.present):
            if operand.role is Role.INDEX and isinstance(operands[at], list | tuple):
                operands[at] = tensor(operands[at], int64)
        return self.run(lambda *xs: op(*xs), *operands)

    def run(self, function: Callable[..., Any], *operands: object) -> Tensor:
        """A function of gradlaw ops, as one program."""
        return self._answer(_captured(function, operands))[0]

    def gradients(
        self, function: Callable[..., Any], *operands: object, cotangent: object = None
    ) -> tuple[Tensor, ...]:
        """Each float tensor's gradient, by the backend's autodiff. No cotangent means ones."""
        forward = _captured(function, operands)
        dtype, shape = forward.signatures[y := forward.outputs[0]]
        given = ops.broadcast_to(tensor(1, dtype), shape) if cotangent is None else cotangent
        tensors = list(forward.inputs)[: sum(as_number(x) is None for x in operands)]
        wanted = {f"d{x}": x for x in tensors if forward.inputs[x].dtype.is_float}
        if not wanted:
            raise NotDifferentiable("no operand is a tensor of floats, so none has a gradient")
        program = forward.with_gradients(y, "g", stored(tensor(given, dtype)), wanted)
        return self._answer(replace(program, outputs=tuple(wanted)))

    def _answer(self, program: Program) -> tuple[Tensor, ...]:
        if refusal := program.refusal():
            raise refusal
        reply = ask(self._backend, program)
        if isinstance(reply, NotOffered):
            raise _NotOffered(reply.reason)
        if isinstance(reply, Refused):
            said = f"{reply.error}: {brief(reply.message, 300)}"
            raise AssertionError(f"the backend refused a valid case, with {said}\n{program}")
        if missing := set(program.outputs) - reply.values.keys():
            raise AssertionError(f"the backend's reply leaves out {min(missing)}\n{program}")
        return tuple(loaded(reply.values[name], FAST) for name in program.outputs)


def _captured(function: Callable[..., Any], operands: tuple[object, ...]) -> Program:
    def with_literals(*tensors: Tensor) -> Any:
        rest = iter(tensors)
        return function(*(next(rest) if as_number(x) is None else x for x in operands))

    return capture(with_literals, [tensor(x, on="fast") for x in operands if as_number(x) is None])


@dataclass(frozen=True, eq=False)
class OwnLaw:
    name: str
    body: Callable[..., None]
    drawn: Mapping[str, SearchStrategy[Any]]

    def check(
        self, backend: str | Backend = "fast", dtype: object = "float32", *, seed: int = 0
    ) -> None:
        """Raises what the law raises, on the smallest example found."""
        __tracebackhide__ = True
        if isinstance(backend, Backend):
            return search(self, backend, as_format(dtype), seed, EXAMPLES["standard"])
        with load(backend) as started:
            return self.check(started, dtype, seed=seed)


def search(own: OwnLaw, backend: Backend, dtype: Format, seed: int, examples: int) -> None:
    __tracebackhide__ = True
    judged, reasons = 0, set()

    def holds(**drawn: Any) -> None:
        __tracebackhide__ = True
        nonlocal judged
        try:
            own.body(OnBackend(backend), **drawn)
            judged += 1
        except _NotOffered as missing:
            reasons.add(str(missing))

    holds.__name__ = own.body.__name__  # Hypothesis shows the example as a call
    with in_format(dtype):
        seeded((seed, own.name, dtype), examples)(hypothesis.given(**own.drawn)(holds))()
    if not judged:
        raise Unjudged(f"{own.name} is unsupported in {dtype}: {'; '.join(sorted(reasons)[:3])}")


def law(name: str, /, **drawn: SearchStrategy[Any]) -> Callable[[Callable[..., None]], OwnLaw]:
    """States a law: a function of a backend and of values drawn from these strategies.

    Give it to `laws_for`, or call its `check(backend, dtype)`.
    """
    if not isinstance(name, str) or not drawn:
        raise BadCase('a law needs a name and a strategy, as in @law("add.twice", x=tensors())')

    def stated(body: Callable[..., None]) -> OwnLaw:
        try:
            inspect.signature(body).bind(None, **drawn)
        except TypeError as error:
            raise BadCase(
                f"{name} must take a backend, and then {', '.join(drawn)}: {error}"
            ) from None
        return OwnLaw(name, body, drawn)

    return stated
