"""The zoo's registries, and what is needed to plant a fault and to show it."""

from typing import NamedTuple

import numpy as np

from zoo.engine import EngineAdapter, Var, is_kind


class Fault(NamedTuple):
    engine: type
    kind: str
    op: str
    """An op in which it shows."""
    dtype: str


FAULTS = {}
CORRECT = {}
WITNESSES = {}
"""By a fault's name, the function from a `Draw` to a `Call` of its op on which it shows."""


def fault(kind, op, dtype="float32", witness=None, registry=FAULTS):
    def enter(engine):
        assert engine.__name__ not in registry
        registry[engine.__name__] = Fault(engine, kind, op, dtype)
        if witness:
            WITNESSES[engine.__name__] = witness
        return engine

    return enter


def correct(*ops):
    """`ops` are those to check, in which the backend differs from its twin; none means all."""

    def enter(engine):
        CORRECT[engine.__name__] = (engine, tuple(op for op in ops if hasattr(engine, op)))
        return engine

    return enter


class Draw:
    """Makes arrays of one format, the same ones on every run."""

    def __init__(self, dtype, seed=0):
        self.dtype, self.random = np.dtype(dtype), np.random.default_rng(seed)

    def __call__(self, *shape, mean=0.0, spread=1.0):
        return self.of(mean + spread * self.random.standard_normal(shape))

    def of(self, values):
        exact = np.int64 if self.dtype.kind == "i" else np.float64
        return np.asarray(values, exact).astype(self.dtype)


class Call:
    """An op's arguments.

    `repeats` is for a fault that does not show every time, and `share` for a small one.
    """

    def __init__(self, *operands, cotangent=None, repeats=1, share=None, **parameters):
        self.operands, self.parameters = operands, parameters
        self.cotangent, self.repeats, self.share = cotangent, repeats, share

    def results(self, engine, op):
        """The value and then each float tensor's gradient, in float64; or a value of a kind."""
        operands = [x if type(x) in (float, int) else Var(x) for x in self.operands]
        named = {k: Var(x) if isinstance(x, np.ndarray) else x for k, x in self.parameters.items()}
        with np.errstate(all="ignore"):
            y = EngineAdapter(engine).entry(op)(*operands, **named)
            if is_kind(y.dtype):
                return [y.value]
            drawn = Draw(y.dtype, seed=1)(*y.shape, mean=0.5)
            g = Var(drawn if self.cotangent is None else self.cotangent)
            tensors = [x for x in (*operands, *named.values()) if isinstance(x, Var)]
            gradients = [engine.grad(y, g, x) for x in tensors if not is_kind(x.dtype)]
            return [x.value.astype(np.float64) for x in (y, *gradients)]


def values(*numbers, **parameters):
    """The witness of one operand that holds these numbers."""
    return lambda draw: Call(draw.of(numbers), **parameters)


def changed(x, value):
    """The same place in the graph, with another value."""
    return Var(np.asarray(value).astype(x.dtype), *x.edges)


def with_cotangent(y, change):
    """The same value, whose rules read `change` of their cotangent's array."""
    return Var(y.value, (y, lambda g: Var(change(g.value), (g, lambda h: h))))


def shortened(array, bits):
    fraction, exponent = np.frexp(array)
    return np.ldexp(np.rint(np.ldexp(fraction, bits)), exponent - bits).astype(array.dtype)


def rounded_up(count, block):
    return count + -count % block
