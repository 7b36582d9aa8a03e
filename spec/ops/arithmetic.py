"""The four operations, negation and conversion: the exact result, rounded once."""

from collections.abc import Sequence

from gradlaw.spec.declaration import Op, Reads, Saved, declare
from gradlaw.spec.formats import INTEGERS, KINDS, Format, float32
from gradlaw.spec.ops.elementwise import Aligned, Arithmetic, Computed
from gradlaw.spec.traits import Bilinear, Linear, Specialised
from gradlaw.spec.values import V, Value


class Add(Linear, Arithmetic):
    """a + b."""

    kinds = tuple(KINDS.values())
    exactly = staticmethod(lambda math, a, b: a + b)

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        return cotangent


class Sub(Linear, Arithmetic):
    """a - b."""

    kinds = INTEGERS
    exactly = staticmethod(lambda math, a, b: a - b)

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        return cotangent if position == 0 else -cotangent


class Mul(Bilinear, Arithmetic):
    """a * b."""

    kinds = tuple(KINDS.values())
    reads = Reads.FIRST | Reads.SECOND
    exactly = staticmethod(lambda math, a, b: a * b)

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        a, b = saved.operands
        return cotangent * b if position == 0 else cotangent * a


class Div(Arithmetic):
    """a / b: a true division, never a product with a reciprocal."""

    reads = Reads.SECOND | Reads.OUTPUT
    exactly = staticmethod(lambda math, a, b: a / b)

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        share = cotangent / saved.operands[1]
        return share if position == 0 else -(share * saved.output)


class Neg(Linear, Computed):
    """-x. It flips the sign of a zero too."""

    exactly = staticmethod(lambda math, x: -x)

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        return -cotangent


class Cast(Aligned):
    """Rounds once to another format, or converts to a kind."""

    kinds = tuple(KINDS.values())

    dtype: Format

    def result_format(self, *formats: Format) -> Format:
        return self.dtype

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        return cast(cotangent, dtype=saved.operand.dtype)


def is_widened(op: Op, operands: Sequence[Value]) -> bool:
    """Whether a storage format must go by way of float32 here (clause `number.storage`)."""
    return not isinstance(op, Cast | Specialised) and any(x.dtype.is_for_storage for x in operands)


def by_way_of_float32(op: Op, operands: Sequence[V], dtype: Format) -> V:
    result = op(*(cast(x, dtype=float32) if x.dtype.is_for_storage else x for x in operands))
    return cast(result, dtype=dtype) if dtype.is_for_storage else result


add = declare(Add)
sub = declare(Sub)
mul = declare(Mul)
div = declare(Div)
neg = declare(Neg)
cast = declare(Cast)
