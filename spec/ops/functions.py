"""The scalar functions. Each is correctly rounded, in every format."""

from fractions import Fraction
from math import isqrt

from gradlaw.spec.constants import LN_2, TWO_OVER_ROOT_PI
from gradlaw.spec.declaration import Reads, Saved, declare
from gradlaw.spec.ops.elementwise import Binary, Computed, Curve, Function
from gradlaw.spec.ops.selection import maximum, minimum, select
from gradlaw.spec.values import Value


class Sqrt(Function):
    """The square root. That of -0.0 is -0.0."""

    curve = Curve.ALGEBRAIC | Curve.RISES | Curve.OF_POSITIVES
    reads = Reads.OUTPUT
    exactly = staticmethod(lambda math, x: math.sqrt(x))

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        return cotangent / (2 * saved.output)


class Rsqrt(Function):
    """1 / sqrt(x), as one function with one rounding. That of -0.0 is -inf."""

    curve = Curve.FALLS | Curve.OF_POSITIVES
    reads = Reads.FIRST | Reads.OUTPUT
    exactly = staticmethod(lambda math, x: 1 / math.sqrt(x))

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        return cotangent * (-0.5 * saved.output / saved.operand)


class Exp(Function):
    """e to the power x."""

    curve = Curve.RISES | Curve.DECAYS
    reads = Reads.OUTPUT
    exactly = staticmethod(lambda math, x: math.exp(x))

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        return cotangent * saved.output


class Expm1(Function):
    """exp(x) - 1, as one function with one rounding."""

    curve = Curve.RISES
    reads = Reads.FIRST
    exactly = staticmethod(lambda math, x: math.expm1(x))

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        # Not the output plus 1, which loses every digit as the output nears -1.
        return cotangent * exp(saved.operand)


class Exp2(Function):
    """2 to the power x."""

    curve = Curve.RISES | Curve.DECAYS
    reads = Reads.OUTPUT
    exactly = staticmethod(lambda math, x: math.power(2, x))

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        y = saved.output
        return cotangent * (y * y.constant(LN_2))


class Log(Function):
    """The natural logarithm."""

    curve = Curve.RISES | Curve.OF_POSITIVES | Curve.CROSSES_ZERO
    reads = Reads.FIRST
    exactly = staticmethod(lambda math, x: math.log(x))

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        return cotangent / saved.operand


class Log1p(Function):
    """log(1 + x), as one function with one rounding."""

    curve = Curve.RISES | Curve.ABOVE_MINUS_ONE
    reads = Reads.FIRST
    exactly = staticmethod(lambda math, x: math.log1p(x))

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        return cotangent / (1 + saved.operand)


class Log2(Function):
    """The logarithm to base 2."""

    curve = Curve.RISES | Curve.OF_POSITIVES | Curve.CROSSES_ZERO
    reads = Reads.FIRST
    exactly = staticmethod(lambda math, x: math.log(x, 2))

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        x = saved.operand
        return cotangent / x / x.constant(LN_2)


class Sin(Function):
    """The sine of x radians, however large x is."""

    curve = Curve.PERIODIC | Curve.ODD | Curve.CROSSES_ZERO
    reads = Reads.FIRST
    exactly = staticmethod(lambda math, x: math.sin(x))

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        return cotangent * cos(saved.operand)


class Cos(Function):
    """The cosine of x radians, however large x is."""

    curve = Curve.PERIODIC | Curve.CROSSES_ZERO
    reads = Reads.FIRST
    exactly = staticmethod(lambda math, x: math.cos(x))

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        return cotangent * -sin(saved.operand)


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


class Erf(Function):
    """The error function: 2/√π times the integral of exp(-t²) from 0 to x."""

    curve = Curve.RISES | Curve.ODD | Curve.SATURATES
    reads = Reads.FIRST
    exactly = staticmethod(lambda math, x: math.erf(x))

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        return cotangent * _slope_of_erf(saved.operand)


class Erfc(Function):
    """1 - erf(x), as one function with one rounding."""

    curve = Curve.FALLS | Curve.DECAYS
    reads = Reads.FIRST
    # mpmath's erfc fails on a number whose square is no float. Long before that, it is below
    # 2 to the power -2^128, and so as good as any other such number.
    exactly = staticmethod(lambda math, x: math.erfc(min(x, 2**64)))

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        return cotangent * -_slope_of_erf(saved.operand)


def _slope_of_erf(x: Value) -> Value:
    # From this limit on, exp(-x²) rounds to zero. The powers of a larger x, which the higher
    # derivatives hold, could overflow, and zero times that would be NaN.
    limit = isqrt(-x.dtype.quantum_exponent) + 2
    near = minimum(maximum(x, -limit), limit)
    return x.constant(TWO_OVER_ROOT_PI) * exp(-(near * near))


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


class Fma(Computed):
    """a * b + c, with one rounding. Like the four operations, it has no ULP limit."""

    takes = "a[...], b[...], c[...]"
    takes_literal = True
    reads = Reads.FIRST | Reads.SECOND
    exactly = staticmethod(lambda math, a, b, c: a * b + c)

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        return cotangent if position == 2 else cotangent * saved.operands[1 - position]


sqrt = declare(Sqrt)
rsqrt = declare(Rsqrt)
exp = declare(Exp)
expm1 = declare(Expm1)
exp2 = declare(Exp2)
log = declare(Log)
log1p = declare(Log1p)
log2 = declare(Log2)
sin = declare(Sin)
cos = declare(Cos)
tanh = declare(Tanh)
sigmoid = declare(Sigmoid)
erf = declare(Erf)
erfc = declare(Erfc)
pow = declare(Pow)
fma = declare(Fma)
