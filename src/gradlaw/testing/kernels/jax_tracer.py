"""Traces a JAX function into our ops, by its jaxpr."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, cast

import jax
import numpy as np

from gradlaw.fast.arrays import Array
from gradlaw.formulas.jax import ROWS, TAKE_A_NUMBER, format_of
from gradlaw.formulas.scene import NoFormula, scene
from gradlaw.formulas.terms import filled, leaf, shaped, to
from gradlaw.laws.generators.sketch import Term
from gradlaw.spec import ops
from gradlaw.spec.errors import Refusal
from gradlaw.spec.values import Value
from gradlaw.testing.kernels.traces import Trace, WholeScene, results_of

# A custom rule of forward mode is taken to be the derivative of what it belongs to.
_CALLS = ("jit", "pjit", "closed_call", "core_call", "remat2", "checkpoint", "custom_jvp_call")
_MOVES = ("gather", "dynamic_slice", "pad")


def _moved(equation: Any, x: Value, *others: Value) -> Value:
    """JAX moves the elements' positions, and our `take` the elements."""
    name, parameters = equation.primitive.name, dict(equation.params)
    fill = others[0] if name == "pad" else filled((), parameters.get("fill_value") or 0, x.dtype)
    parameters |= {"fill_value": -1} if "fill_value" in parameters else {}
    given = [np.int32(-1)] if name == "pad" else [scene().peek(each) for each in others]
    positions = np.arange(prod(x.shape), dtype=np.int32).reshape(x.shape)
    places = np.asarray(
        equation.primitive.bind(*map(jax.numpy.asarray, (positions, *given)), **parameters)
    )
    taken = ops.take(shaped(x, (-1,)), leaf(np.maximum(places, 0)), axis=0)
    return ops.where(leaf(places < 0), fill, taken) if (places < 0).any() else taken


def _is_jaxs_own(closed: Any, name: str) -> bool:
    function, _, place = closed.jaxpr.debug_info.func_src_info.partition(" at ")
    return bool(function == name and place.startswith(jax.__path__[0]))


def _said(equation: Any, operands: Sequence[Any]) -> Any:
    name, parameters = equation.primitive.name, equation.params
    if name == "custom_jvp_call" and _is_jaxs_own(parameters["call_jaxpr"], "logaddexp"):
        return ops.logaddexp(*operands)  # its rule reads the rounded result back, as ours may
    if name in _CALLS:
        inner = parameters.get("jaxpr") or parameters["call_jaxpr"]
        return _evaluated(getattr(inner, "jaxpr", inner), getattr(inner, "consts", ()), operands)
    if name not in (*ROWS, *_MOVES):
        raise NoFormula(f"JAX's {name} has no formula")
    try:
        return (
            _moved(equation, *operands) if name in _MOVES else ROWS[name](*operands, **parameters)
        )
    except (NoFormula, Refusal, TypeError) as error:
        raise NoFormula(f"JAX's {name} has no formula for this call: {error}") from None


def _evaluated(jaxpr: Any, constants: Sequence[Any], operands: Sequence[Value]) -> list[Value]:
    known = dict(zip(jaxpr.constvars, (leaf(np.asarray(x)) for x in constants), strict=True))
    known |= {
        x: to(y, format_of(x.aval.dtype)) for x, y in zip(jaxpr.invars, operands, strict=True)
    }

    def read(x: Any) -> Value:
        return leaf(np.asarray(x.val, x.aval.dtype)) if hasattr(x, "val") else known[x]

    for equation in jaxpr.eqns:
        given: list[Any] = list(map(read, equation.invars))
        literals = [
            at for at, x in enumerate(equation.invars) if hasattr(x, "val") and not x.aval.shape
        ]
        if (
            equation.primitive.name in TAKE_A_NUMBER
            and len(literals) == 1
            and given[0].dtype.is_float
        ):
            given[literals[0]] = float(equation.invars[literals[0]].val)
        said = _said(equation, given)
        known |= zip(equation.outvars, said if isinstance(said, list) else [said], strict=True)
    return list(map(read, jaxpr.outvars))


def traced(called: Callable[[Sequence[Any]], Any], arrays: Sequence[Array]) -> Trace:
    names: list[str] = []

    def flat(*tensors: Any) -> list[Any]:
        names.extend(results := results_of(called(tensors)))
        return list(results.values())

    closed = jax.make_jaxpr(flat)(*arrays)
    for x in arrays:
        format_of(x.dtype)
    whole = WholeScene(arrays)
    with whole.entered():
        results = _evaluated(closed.jaxpr, closed.consts, whole.operands)
        return Trace(whole.whole(cast("list[Term]", results)), names, has_peeked=whole.has_peeked)
