"""Scalars that are polynomials in the unknowns: exact arithmetic, for all values at once."""

from collections import defaultdict
from fractions import Fraction
from functools import cache
from math import prod

from gradlaw.engine.tensor import Tensor
from gradlaw.laws.proofs.symbols.expressions import names
from gradlaw.laws.proofs.symbols.tensors import WithoutWords, elements_of, tensor_of
from gradlaw.reference.loops import Loops
from gradlaw.spec.formats import Format, float32
from gradlaw.spec.rounding import Number
from gradlaw.spec.shapes import Shape

Monomial = tuple[str, ...]
"""The unknowns of a product, sorted."""
Polynomial = dict[Monomial, int | Fraction]
"""No coefficient is zero, so equal polynomials are equal dictionaries."""


def add(a: Polynomial, b: Polynomial) -> Polynomial:
    total = a | b
    if len(total) < len(a) + len(b):
        for monomial in a.keys() & b.keys():
            total[monomial] += a[monomial]
            if not total[monomial]:
                del total[monomial]
    return total


def neg(a: Polynomial) -> Polynomial:
    return {monomial: -coefficient for monomial, coefficient in a.items()}


def sub(a: Polynomial, b: Polynomial) -> Polynomial:
    return add(a, neg(b))


def mul(a: Polynomial, b: Polynomial) -> Polynomial:
    return _sum_of_products([(a, b)])


def div(a: Polynomial, b: Polynomial) -> Polynomial:
    """By a single term. The reciprocal of an unknown is one more unknown."""
    ((monomial, coefficient),) = b.items()
    return mul(a, {tuple(f"1/{name}" for name in monomial): 1 / Fraction(coefficient)})


def _sum_of_products(pairs: list[tuple[Polynomial, Polynomial]]) -> Polynomial:
    total: Polynomial = {}
    for a, b in pairs:
        for left, p in a.items():
            for right, q in b.items():
                monomial = tuple(sorted(left + right))
                total[monomial] = total.get(monomial, 0) + p * q
    return total if all(total.values()) else {term: c for term, c in total.items() if c}


_OPS = {"add": add, "sub": sub, "mul": mul, "div": div}


class Polynomials(WithoutWords):
    def number(self, f: Format, number: Number) -> Polynomial:
        return {(): Fraction(number)} if number else {}

    def convert(self, source: Format, target: Format, a: Polynomial) -> Polynomial:
        return a

    def apply(self, name: str, f: Format, *operands: Polynomial) -> Polynomial:
        return neg(*operands) if name == "neg" else _OPS[name](*operands)

    def select(
        self, f: Format, a: Polynomial, b: Polynomial, then: Polynomial, otherwise: Polynomial
    ) -> Polynomial:
        raise TypeError("a selection is no polynomial")


_LOOPS = Loops("polynomials", Polynomials())


@cache
def _unknowns(letter: str, count: int) -> tuple[Polynomial, ...]:
    return tuple({(name,): 1} for name in names(letter, count))


def unknown(letter: str, shape: Shape, dtype: Format = float32) -> Tensor:
    """The tensor of x0, x1, ... in row-major order."""
    return tensor_of(_LOOPS, dtype, shape, _unknowns(letter, prod(shape)))


def inner(a: Tensor, b: Tensor) -> Polynomial:
    """<a, b>, with none of the loops that are under proof."""
    if a.shape != b.shape:
        raise ValueError(f"{a.shape} and {b.shape} have no inner product")
    return _sum_of_products(list(zip(elements_of(a), elements_of(b), strict=True)))


def partial_derivatives(polynomial: Polynomial) -> dict[str, Polynomial]:
    """By each unknown. That by an unknown which does not occur is zero."""
    found: dict[str, Polynomial] = defaultdict(dict)
    for monomial, coefficient in polynomial.items():
        for position, name in enumerate(monomial):
            rest = monomial[:position] + monomial[position + 1 :]
            found[name][rest] = monomial.count(name) * coefficient
    return found
