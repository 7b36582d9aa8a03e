"""The four operations, negation and conversion: the exact result, rounded once."""

from gradlaw.spec.declaration import Reads, Saved, declare
from gradlaw.spec.formats import INTEGERS, KINDS, Format
from gradlaw.spec.ops.elementwise import Aligned, Arithmetic, Computed
from gradlaw.spec.traits import Bilinear, Linear
from gradlaw.spec.values import Value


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


add = declare(Add)
sub = declare(Sub)
mul = declare(Mul)
div = declare(Div)
neg = declare(Neg)
cast = declare(Cast)
