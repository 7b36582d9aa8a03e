"""What the index loops need to know about a scalar, and the answer for words."""

from collections.abc import Callable
from typing import Protocol, TypeVar

from gradlaw.reference import functions, scalars, steps
from gradlaw.spec import rounding
from gradlaw.spec.formats import Format
from gradlaw.spec.rounding import Number

Scalar = TypeVar("Scalar")


class Arithmetic(Protocol[Scalar]):
    """Words give the reference, fractions give exact arithmetic, and symbols give expressions."""

    def from_word(self, f: Format, word: int) -> Scalar: ...
    def to_word(self, f: Format, a: Scalar) -> int: ...
    def constant(self, f: Format, number: Number) -> Scalar: ...
    def convert(self, source: Format, target: Format, a: Scalar) -> Scalar: ...

    def apply(self, name: str, f: Format, *operands: Scalar) -> Scalar:
        """The scalar op of this name, such as `add` or `exp`."""

    def select(self, f: Format, a: Scalar, b: Scalar, then: Scalar, otherwise: Scalar) -> Scalar:
        """`then` if b beats a, and else `otherwise`."""


class WordArithmetic:
    """Scalars are words, and every result is rounded once."""

    def __init__(self) -> None:
        self._ops: dict[str, Callable[..., int]] = {
            "add": scalars.add,
            "sub": scalars.sub,
            "mul": scalars.mul,
            "div": scalars.div,
            "neg": scalars.neg,
            "abs": scalars.absolute,
            **functions.BY_NAME,
            **steps.BY_NAME,
        }

    def from_word(self, f: Format, word: int) -> int:
        return word

    def to_word(self, f: Format, a: int) -> int:
        return a

    def constant(self, f: Format, number: Number) -> int:
        return rounding.word_of(f, number)

    def convert(self, source: Format, target: Format, a: int) -> int:
        return rounding.convert(source, target, a)

    def apply(self, name: str, f: Format, *operands: int) -> int:
        return self._ops[name](f, *operands)

    def select(self, f: Format, a: int, b: int, then: int, otherwise: int) -> int:
        return then if scalars.beats(f, a, b) else otherwise
