"""Scalars that spell out how they were computed. Equal texts give equal words, for all values."""

from functools import cache
from math import prod

from gradlaw.engine.tensor import Tensor
from gradlaw.laws.proofs.symbols.tensors import WithoutWords, elements_of, tensor_of
from gradlaw.reference.loops import Loops
from gradlaw.spec.formats import Format, float32
from gradlaw.spec.rounding import Number, decimal, word_of
from gradlaw.spec.shapes import Shape

Spelled = tuple[Format, Shape, tuple[str, ...]]


@cache
def _constant(f: Format, word: int) -> str:
    return decimal(f, word)


class Expressions(WithoutWords):
    """Nothing is simplified: 0.0 + x is not x, and a + b is not b + a."""

    def number(self, f: Format, number: Number) -> str:
        return _constant(f, word_of(f, number))

    def convert(self, source: Format, target: Format, a: str) -> str:
        return f"{target.name}({a})"

    def apply(self, name: str, f: Format, *operands: str) -> str:
        return f"{name}.{f.name}({', '.join(operands)})"

    def select(self, f: Format, a: str, b: str, then: str, otherwise: str) -> str:
        return self.apply("select", f, a, b, then, otherwise)


EXPRESSIONS = Expressions()
_LOOPS = Loops("expressions", EXPRESSIONS)


@cache
def names(letter: str, count: int) -> tuple[str, ...]:
    return tuple(f"{letter}{position}" for position in range(count))


def unknown(letter: str, shape: Shape, dtype: Format = float32) -> Tensor:
    """The tensor of x0, x1, ... in row-major order."""
    return tensor_of(_LOOPS, dtype, shape, names(letter, prod(shape)))


def spelled(x: Tensor) -> Spelled:
    return x.dtype, x.shape, elements_of(x)
