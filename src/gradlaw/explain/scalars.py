"""Words that remember how they came about. In the reference's loops they yield the expression."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from gradlaw.reference.arithmetic import WordArithmetic
from gradlaw.reference.units import Block
from gradlaw.spec.formats import Format
from gradlaw.spec.rounding import Number, decimal, float_of
from gradlaw.spec.units import Unit

_WORDS = WordArithmetic()


def in_decimal(dtype: Format, word: int) -> str:
    """The shortest decimal for the word, but an integer in full: 100000008, not 100000010."""
    if not dtype.is_float:
        return decimal(dtype, word)
    value = float_of(dtype, word)
    return repr(value) if abs(value) < 1e16 and value.is_integer() else decimal(dtype, word)


def with_word(dtype: Format, word: int) -> str:
    return in_decimal(dtype, word) + f" ({dtype.hex(word)})" * dtype.is_float


@dataclass(slots=True, eq=False, repr=False)
class Scalar:
    """The result of one scalar op, such as `add` or `cast`."""

    op: str
    dtype: Format
    word: int
    operands: tuple["Scalar", ...]

    def __str__(self) -> str:
        return in_decimal(self.dtype, self.word)

    @property
    def is_zero(self) -> bool:
        """Whether it is one of a format's two zeros."""
        return self.dtype.is_float and self.dtype.is_zero(self.word)

    @property
    def is_negative(self) -> bool:
        return self.dtype.is_negative(self.word)

    @property
    def is_finite(self) -> bool:
        return self.dtype.is_finite(self.word)

    @property
    def is_nan(self) -> bool:
        return self.dtype.is_nan(self.word)

    @property
    def carried(self) -> tuple["Scalar", ...]:
        """The operands whose values go into this one, and are not merely compared."""
        return self.operands


class Role(Enum):
    """Why a constant is there."""

    INPUT = auto()
    LITERAL = auto()
    PADDING = auto()
    START_OF_SUM = auto()


@dataclass(slots=True, eq=False, repr=False)
class Constant(Scalar):
    role: Role
    written: Number | None
    """The number before it was rounded, where that is known."""


@dataclass(slots=True, eq=False, repr=False)
class Choice(Scalar):
    """A contest between the first two operands. The third is the word that it chose.

    The op is `max` or `min` where it chose between the two themselves, and else `select`.
    """

    is_beaten: bool
    is_mirrored: bool
    """Whether the lower value wins."""

    @property
    def carried(self) -> tuple[Scalar, ...]:
        return self.operands[2:]


@dataclass(slots=True, eq=False, repr=False)
class Subtotal(Scalar):
    """A step of a fold from +0.0, and not an `add` of two tensors."""


@dataclass(slots=True, eq=False, repr=False)
class Winner(Scalar):
    """1.0 if the second operand is the first, which has won its row."""

    is_least: bool


@dataclass(slots=True, eq=False, repr=False)
class Pick(Scalar):
    """The second operand's word, as a mask or an index, which is the first, has it."""

    other: Scalar | None
    """What the mask left out."""

    @property
    def by(self) -> Scalar:
        return self.operands[0]

    @property
    def chosen(self) -> Scalar:
        return self.operands[1]

    @property
    def carried(self) -> tuple[Scalar, ...]:
        return self.operands[1:]


@dataclass(slots=True, eq=False, repr=False)
class Decision(Scalar):
    """A bool or an integer that was computed. Nothing is rounded, and no gradient passes."""

    @property
    def carried(self) -> tuple[Scalar, ...]:
        return ()


@dataclass(slots=True, eq=False, repr=False)
class Aligned(Scalar):
    """One block of a matrix unit. Its operands are the factors, pair by pair, and then c."""

    unit: Unit
    block: Block


class Tracing:
    """The reference's arithmetic, keeping each operation beside its word."""

    def __init__(self, role: Role, *, is_mirrored: bool = False) -> None:
        self.role, self.is_mirrored = role, is_mirrored

    def from_word(self, f: Format, word: int) -> Scalar:
        return Constant("constant", f, word, (), self.role, None)

    def to_word(self, f: Format, a: Scalar) -> int:
        return a.word

    def constant(self, f: Format, number: Number) -> Scalar:
        return Constant("constant", f, _WORDS.constant(f, number), (), self.role, number)

    def convert(self, source: Format, target: Format, a: Scalar) -> Scalar:
        return Scalar("cast", target, _WORDS.convert(source, target, a.word), (a,))

    def apply(self, name: str, f: Format, *operands: Scalar) -> Scalar:
        word, first = _WORDS.apply(name, f, *[x.word for x in operands]), operands[0]
        is_start = name == "add" and isinstance(first, Constant)
        if is_start and first.is_negative and word == operands[1].word:
            return operands[1]  # `add_at` starts from -0.0 so that its first term stays as it is
        if (is_start and not first.is_negative) or isinstance(first, Subtotal):
            return Subtotal(name, f, word, operands)
        return Scalar(name, f, word, operands)

    def select(self, f: Format, a: Scalar, b: Scalar, then: Scalar, otherwise: Scalar) -> Scalar:
        is_beaten = bool(_WORDS.select(f, a.word, b.word, 1, 0))
        chosen = then if is_beaten else otherwise
        if isinstance(chosen, Choice):  # or a long row's winner would lie a long way down
            chosen = chosen.operands[2]
        if self.is_mirrored:  # `minimum` and its rule compare negations; a reader is spared them
            a, b = negated(a), negated(b)
        is_extreme = then is b and otherwise is a
        op = ("min" if self.is_mirrored else "max") if is_extreme else "select"
        return Choice(op, f, chosen.word, (a, b, chosen), is_beaten, self.is_mirrored)


def negated(scalar: Scalar) -> Scalar:
    """What this is the negation of."""
    while scalar.op != "neg":
        (scalar,) = scalar.operands
    return scalar.operands[0]


def in_order(root: Scalar, inputs_of: Callable[[Scalar], Sequence[Scalar]]) -> Iterator[Scalar]:
    """Each scalar under `root` once, after its inputs. A sum is too deep for recursion."""
    seen, stack = {root}, [(root, iter(inputs_of(root)))]
    while stack:
        scalar, waiting = stack[-1]
        for operand in waiting:
            if operand not in seen:
                seen.add(operand)
                stack.append((operand, iter(inputs_of(operand))))
                break
        else:
            stack.pop()
            yield scalar
