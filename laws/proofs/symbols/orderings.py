"""Scalars that are z3's unknown reals, of which a selection sees only a height, or that it is NaN.

Two different scalars may be equally high, as the zeros are, so a claim can say which very element
is chosen. `maximum.chooses` proves that words are selected by just such an order.
"""

from math import prod

from gradlaw.engine.tensor import Tensor
from gradlaw.laws.proofs.prover import Term, z3
from gradlaw.laws.proofs.symbols.expressions import names
from gradlaw.laws.proofs.symbols.tensors import WithoutWords, tensor_of
from gradlaw.reference.loops import Loops
from gradlaw.spec.formats import Format, float32
from gradlaw.spec.rounding import Number
from gradlaw.spec.shapes import Shape


def height(x: Term) -> Term:
    return z3.Function("height", z3.RealSort(), z3.RealSort())(x)


def is_nan(x: Term) -> Term:
    return z3.Function("is_nan", z3.RealSort(), z3.BoolSort())(x)


def axioms() -> Term:
    """All that is known of the constants that rules use."""
    zero, one = z3.RealVal(0), z3.RealVal(1)
    return z3.And(height(zero) < height(one), z3.Not(is_nan(zero)), z3.Not(is_nan(one)))


class Orderings(WithoutWords):
    def number(self, f: Format, number: Number) -> Term:
        return z3.RealVal(number)

    def convert(self, source: Format, target: Format, a: Term) -> Term:
        raise TypeError("a cast can change an order")

    def apply(self, name: str, f: Format, *operands: Term) -> Term:
        if name != "add":
            raise TypeError(f"a selection's gradient only adds, and this is {name}")
        return z3.Sum(operands)

    def select(self, f: Format, a: Term, b: Term, then: Term, otherwise: Term) -> Term:
        beats = z3.And(z3.Not(is_nan(a)), z3.Or(is_nan(b), height(b) > height(a)))
        return z3.If(beats, then, otherwise)


_LOOPS = Loops("orderings", Orderings())


def any_reals(letter: str, shape: Shape) -> Tensor:
    return tensor_of(_LOOPS, float32, shape, map(z3.Real, names(letter, prod(shape))))
