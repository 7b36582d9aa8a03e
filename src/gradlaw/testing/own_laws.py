"""Users' own laws: plain Hypothesis properties of a backend's own words."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import hypothesis
from hypothesis import HealthCheck
from hypothesis.strategies import SearchStrategy

from gradlaw.backends.base import Backend, ask
from gradlaw.backends.loader import load
from gradlaw.engine.conversions import as_format, as_number
from gradlaw.engine.tensor import Tensor, loaded, stored, tensor
from gradlaw.fast.kernels import FAST
from gradlaw.laws.generators.sketch import Term
from gradlaw.laws.generators.sources import stream
from gradlaw.spec import ops
from gradlaw.spec.cases import NotOffered, Refused
from gradlaw.spec.errors import BadCase, GradlawError, brief, unknown
from gradlaw.spec.families import FORWARD_OPS
from gradlaw.spec.formats import Format
from gradlaw.testing.strategies import in_format
from gradlaw.testing.tracing import traced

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
        return partial(self._apply, name)

    def _apply(self, name: str, *arguments: Any, **parameters: Any) -> Tensor:
        if name == "concat" and isinstance(arguments[0], list | tuple):
            parts, rest = arguments[0], arguments[1:]
            return self.run(lambda *xs: ops.concat(xs, *rest, **parameters), *parts)
        count = ops.OPS[name].arity or len(arguments)
        operands, rest = arguments[:count], arguments[count:]
        return self.run(lambda *xs: getattr(ops, name)(*xs, *rest, **parameters), *operands)

    def run(self, function: Callable[..., Any], *operands: object) -> Tensor:
        """A function of gradlaw ops, as one program."""
        _, y = _traced_with_literals(function, operands)
        return self._answer([y])[0]

    def gradients(
        self, function: Callable[..., Any], *operands: object, cotangent: object = None
    ) -> tuple[Tensor, ...]:
        """Each tensor operand's gradient, by the backend's autodiff. No cotangent means ones."""
        terms, y = _traced_with_literals(function, operands)
        given = ops.broadcast_to(tensor(1, y.dtype), y.shape) if cotangent is None else cotangent
        g = y.sketch.given(stored(tensor(given, y.dtype)), "g")
        return self._answer([y.sketch.grad(y, g, x) for x in terms])

    def _answer(self, outputs: list[Term]) -> tuple[Tensor, ...]:
        program = outputs[0].sketch.program(outputs)
        reply = ask(self._backend, program)
        if isinstance(reply, NotOffered):
            raise _NotOffered(reply.reason)
        if isinstance(reply, Refused):
            said = f"{reply.error}: {brief(reply.message, 300)}"
            raise AssertionError(f"the backend refused a valid case, with {said}\n{program}")
        if missing := set(program.outputs) - reply.values.keys():
            raise AssertionError(f"the backend's reply leaves out {min(missing)}\n{program}")
        return tuple(loaded(reply.values[y.name], FAST) for y in outputs)


def _traced_with_literals(
    function: Callable[..., Any], operands: tuple[object, ...]
) -> tuple[list[Term], Term]:
    def with_literals(*terms: Term) -> Any:
        rest = iter(terms)
        return function(*(next(rest) if as_number(x) is None else x for x in operands))

    return traced(with_literals, [stored(tensor(x)) for x in operands if as_number(x) is None])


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
    settings = hypothesis.settings(
        max_examples=examples,
        database=None,
        deadline=None,
        derandomize=False,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    seeded = hypothesis.seed(int.from_bytes(stream((seed, own.name, dtype), 8)))
    with in_format(dtype):
        seeded(settings(hypothesis.given(**own.drawn)(holds)))()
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
