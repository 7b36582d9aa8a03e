"""The scalar functions. Each is correctly rounded, in every format."""

from fractions import Fraction

from gradlaw.spec.declaration import Reads, Saved, declare
from gradlaw.spec.ops.elementwise import Binary, Curve, Function
from gradlaw.spec.ops.selection import select
from gradlaw.spec.values import Value


class Sqrt(Function):
    """The square root. That of -0.0 is -0.0."""

    curve = Curve.ALGEBRAIC | Curve.RISES | Curve.OF_POSITIVES
    reads = Reads.OUTPUT
    exactly = staticmethod(lambda math, x: math.sqrt(x))

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        return cotangent / (2 * saved.output)


class Exp(Function):
    """e to the power x."""

    curve = Curve.RISES | Curve.DECAYS
    reads = Reads.OUTPUT
    exactly = staticmethod(lambda math, x: math.exp(x))

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        return cotangent * saved.output


class Log(Function):
    """The natural logarithm."""

    curve = Curve.RISES | Curve.OF_POSITIVES | Curve.CROSSES_ZERO
    reads = Reads.FIRST
    exactly = staticmethod(lambda math, x: math.log(x))

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        return cotangent / saved.operand


class Tanh(Function):
    """The hyperbolic tangent."""

    curve = Curve.RISES | Curve.ODD | Curve.SATURATES
    reads = Reads.OUTPUT
    exactly = staticmethod(lambda math, x: math.tanh(x))

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        y = saved.output
        return cotangent * (1 - y * y)


class Sigmoid(Function):
    """1 / (1 + exp(-x)), as one function with one rounding."""

    curve = Curve.RISES | Curve.DECAYS | Curve.SATURATES
    reads = Reads.OUTPUT
    exactly = staticmethod(lambda math, x: 1 / (1 + math.exp(-x)))

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        y = saved.output
        return cotangent * (y * (1 - y))


class Pow(Binary, Function):
    """a to the power b, with the special cases of IEEE 754's pow."""

    curve = Curve.OF_POSITIVES | Curve.DECAYS
    reads = Reads.FIRST | Reads.SECOND | Reads.OUTPUT
    exactly = staticmethod(lambda math, a, b: math.power(a, b))

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        a, b = saved.operands
        if position == 1:
            # 0^b is flat in b, so log(0) is kept out of the product.
            return cotangent * (saved.output * log(select(0, abs(a), a, 1)))
        # a^0 is flat in a, so a base whose reciprocal could overflow is kept out of the product.
        # Any other base stays, because the derivative of this rule with respect to b needs it.
        smallest_normal = a.constant(Fraction(2) ** a.dtype.min_exponent)
        base = select(0, abs(b), a, select(smallest_normal, abs(a), a, 1))
        return cotangent * (b * base ** (b - 1))


sqrt = declare(Sqrt)
exp = declare(Exp)
log = declare(Log)
tanh = declare(Tanh)
sigmoid = declare(Sigmoid)
pow = declare(Pow)
