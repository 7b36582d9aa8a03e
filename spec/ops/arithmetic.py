"""The four operations, negation and conversion: the exact result, rounded once."""

from gradlaw.spec.declaration import Reads, Saved, declare
from gradlaw.spec.formats import Format
from gradlaw.spec.ops.elementwise import Binary, Elementwise
from gradlaw.spec.values import Value


class Add(Binary):
    """a + b."""

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        return cotangent


class Sub(Binary):
    """a - b."""

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        return cotangent if position == 0 else -cotangent


class Mul(Binary):
    """a * b."""

    reads = Reads.FIRST | Reads.SECOND

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        a, b = saved.operands
        return cotangent * b if position == 0 else cotangent * a


class Div(Binary):
    """a / b: a true division, never a product with a reciprocal."""

    reads = Reads.SECOND | Reads.OUTPUT

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        share = cotangent / saved.operands[1]
        return share if position == 0 else -(share * saved.output)


class Neg(Elementwise):
    """-x. It flips the sign of a zero too."""

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        return -cotangent


class Cast(Elementwise):
    """Rounds once to another format."""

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
