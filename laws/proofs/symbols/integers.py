"""Python's integers as z3's unknowns: unbounded ones for extents, and bit vectors for words."""

import operator
from collections.abc import Callable
from typing import Any

from gradlaw.laws.proofs.prover import Term, z3
from gradlaw.laws.proofs.symbols.paths import Path, Symbol, term_of
from gradlaw.spec.formats import Format

Operation = Callable[[Term, Term], Term]
Method = Callable[[Any, Any], Any]


def _both_ways(operation: Operation, owed: Operation | None = None) -> tuple[Method, Method]:
    """An operator and its reflection. `owed` says when z3's result is Python's."""

    def apply(symbol: Any, left: Any, right: Any) -> Any:
        a, b = (symbol.term.sort().cast(term_of(x)) for x in (left, right))
        if owed:
            symbol.path.owed.append(owed(a, b))
        return type(symbol)(symbol.path, operation(a, b))

    return (lambda self, x: apply(self, self, x)), (lambda self, x: apply(self, x, self))


class Extent(Symbol):
    __add__, __radd__ = _both_ways(operator.add)
    __sub__, __rsub__ = _both_ways(operator.sub)
    __mul__, __rmul__ = _both_ways(operator.mul)
    __floordiv__, __rfloordiv__ = _both_ways(operator.truediv, lambda a, b: b > 0)
    __mod__, __rmod__ = _both_ways(operator.mod, lambda a, b: b > 0)


def integers(path: Path, names: str) -> list[Any]:
    """Any integers at all."""
    return [Extent(path, z3.Int(name)) for name in names.split()]


def any_shape(path: Path, letter: str, rank: int) -> tuple[Any, ...]:
    """Any shape of this rank."""
    shape = integers(path, " ".join(f"{letter}{axis}" for axis in range(rank)))
    path.assume(*(extent >= 0 for extent in shape))
    return tuple(shape)


# Room for a float64's word, its sign and a carry. Each operation owes that it did not overflow.
_WIDTH = 68


def _fits(operation: Operation) -> Operation:
    return lambda a, b: (
        operation(z3.SignExt(1, a), z3.SignExt(1, b)) == z3.SignExt(1, operation(a, b))
    )


class Word(Symbol):
    __add__, __radd__ = _both_ways(operator.add, _fits(operator.add))
    __sub__, __rsub__ = _both_ways(operator.sub, _fits(operator.sub))
    __and__, __rand__ = _both_ways(operator.and_)
    __or__, __ror__ = _both_ways(operator.or_)
    __xor__, __rxor__ = _both_ways(operator.xor)
    __rshift__, __rrshift__ = _both_ways(operator.rshift, lambda a, b: b >= 0)
    __lshift__, __rlshift__ = _both_ways(
        operator.lshift, lambda a, b: z3.And(b >= 0, (a << b) >> b == a)
    )

    def __neg__(self) -> Any:
        return 0 - self

    def bit_length(self) -> "Word":
        self.path.owed.append(self.term >= 0)
        length = z3.BitVecVal(0, _WIDTH)
        for bit in range(_WIDTH - 1):
            length = z3.If(z3.Extract(bit, bit, self.term) == 1, bit + 1, length)
        return Word(self.path, length)


def any_word(path: Path, bits: Term) -> Any:
    """The integer that these bits spell."""
    return Word(path, z3.ZeroExt(_WIDTH - bits.size(), bits))


def bits_of(word: Any, dtype: Format, path: Path) -> Term:
    """An integer or a `Word` as a word of this format, which it owes to be."""
    whole = z3.BitVecSort(_WIDTH).cast(term_of(word))
    path.owed.append(z3.ULT(whole, 1 << dtype.bits))
    return z3.Extract(dtype.bits - 1, 0, whole)
