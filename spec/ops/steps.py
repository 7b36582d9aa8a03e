"""The functions that move in steps, and the remainder that a step leaves."""

from gradlaw.spec.declaration import Reads, Saved, declare
from gradlaw.spec.ops.elementwise import Binary, Computed
from gradlaw.spec.values import Value


class Staircase(Computed):
    """It never falls, and is flat between its steps, so no gradient passes. It is exact."""

    constants = (0,)


class Floor(Staircase):
    """The greatest whole number that is not above x."""

    exactly = staticmethod(lambda math, x: math.floor(x))


class Ceil(Staircase):
    """The least whole number that is not below x."""

    exactly = staticmethod(lambda math, x: math.ceil(x))


class Trunc(Staircase):
    """x without its fraction."""

    exactly = staticmethod(lambda math, x: math.ceil(x) if x < 0 else math.floor(x))


class Round(Staircase):
    """The nearest whole number. A tie goes to the even one."""

    exactly = staticmethod(lambda math, x: math.nint(x))


class Sign(Staircase):
    """-1, +0.0 or 1. That of a NaN is NaN."""

    exactly = staticmethod(lambda math, x: math.sign(x))


class Remainder(Binary, Computed):
    """a - floor(a / b) * b, exactly, and then rounded once. It has b's sign, as Python's has."""

    reads = Reads.FIRST | Reads.SECOND | Reads.OUTPUT
    exactly = staticmethod(lambda math, a, b: a % b)

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        if position == 0:
            return cotangent
        # The floor of a rounded quotient can be one too high.
        a, b = saved.operands
        return -(cotangent * round(a / b - saved.output / b))


floor = declare(Floor)
ceil = declare(Ceil)
trunc = declare(Trunc)
round = declare(Round)
sign = declare(Sign)
remainder = declare(Remainder)
