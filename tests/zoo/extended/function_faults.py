"""Faults in the newer scalar functions, the steps and the activations."""

import math

import numpy as np

from zoo.engine import FLOAT16, Var, wide
from zoo.extended.library import Extended
from zoo.planting import Call, changed, fault, values


class OwnFormula(Extended):
    """The function `name` is `formula` of the operands, in the accumulator's format."""

    name = None

    def function(self, name, *arrays):
        right = super().function(name, *arrays)
        if name != self.name:
            return right
        return self.rounded(self.formula(wide(right), *map(wide, arrays)), right.dtype)


# Functions


@fault("functions", "sin", "float32", values(1e15))
class SinReducesByOneDoublePi(OwnFormula):
    name = "sin"

    def formula(self, right, x):
        return np.sin(np.fmod(x.astype(np.float64), 2 * math.pi))


@fault("functions", "cos", "float32", values(48.694687))
class CosReducesByTwoShortTerms(OwnFormula):
    """Below 100 it takes π/2 as two float32 numbers, too few for the results beside a zero."""

    name = "cos"

    def formula(self, right, x):
        high = np.float32(1.5703125)
        low, turns = np.float32(math.pi / 2 - float(high)), np.rint(x * np.float32(2 / math.pi))
        rest = ((x - turns * high) - turns * low).astype(np.float64)
        y = np.where(turns % 2, -np.sin(rest), np.cos(rest)) * np.where(turns % 4 < 2, 1, -1)
        return np.where((np.abs(x) < 100) & (x.dtype == np.float32), y, right)


@fault("functions", "exp2", "float32", values(-130))
class Exp2ClampsItsExponentField(OwnFormula):
    name = "exp2"

    def formula(self, right, x):
        return np.where((x < -126) & (x > -150), np.exp2(x - np.floor(x) - 126), right)


@fault("functions", "expm1", "float32", values(0.00101))
class Expm1LeavesItsSeriesTooSoon(OwnFormula):
    name = "expm1"

    def formula(self, right, x):
        return np.where(np.abs(x) < 1e-3, right, np.exp(x) - 1)


@fault("functions", "log1p", "bfloat16", values(1e-8))
class NarrowLog1pAddsOneInFloat32(OwnFormula):
    name = "log1p"

    def formula(self, right, x):
        return np.where(x == 0, right, np.log(1 + x))


@fault("functions", "erfc", "float32", values(4))
class ErfcIsOneMinusErf(OwnFormula):
    name = "erfc"

    def formula(self, right, x):
        return 1 - self.function("erf", x)


@fault("functions", "erf", "float32", lambda draw: Call(draw.of(2**-12), share=2**-17))
class ErfHasOnlyAnAbsoluteBound(OwnFormula):
    """Formula 7.1.26 of Abramowitz and Stegun, with a series for the smallest operands."""

    name = "erf"
    TERMS = (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592, 0)

    def formula(self, right, x):
        size = np.abs(x.astype(np.float64))
        y = 1 - np.polyval(self.TERMS, 1 / (1 + 0.3275911 * size)) * np.exp(-size * size)
        return np.where(size < 2**-12, right, np.copysign(y.astype(x.dtype), x))


@fault("functions", "rsqrt", "float32", values(*[0] * 16))
class VectorRsqrtRefinesAnInfinity(OwnFormula):
    """Newton's step multiplies x by its estimate, and so zero by an infinity."""

    name = "rsqrt"

    def formula(self, right, x):
        return np.where((x.size >= 16) & np.isnan(x * right), np.nan, right)


@fault("functions", "log2", "float64", values(3))
class Log2GradientHasASingleConstant(Extended):
    def d_log2(self, g, x, y):
        return self.div(g, self.mul(x, float(np.float32(math.log(2)))))


def _cancelling(draw):
    a, b = draw(19), draw(19)
    return Call(a, b, -(a * b))


@fault("functions", "fma", "float32", _cancelling)
class FmaRoundsItsProductInTheTail(Extended):
    def multiplied_and_added(self, a, b, c):
        y = super().multiplied_and_added(a, b, c)
        in_tail = np.arange(y.size).reshape(y.shape) >= (y.size // 16 * 16 or y.size)
        return np.where(in_tail, a * b + c, y)


# Steps


@fault("steps", "round", "float32", values(0.5 - 2**-25))
class RoundAddsAHalfAndMendsItsTies(OwnFormula):
    name = "rint"

    def formula(self, right, x):
        is_easy = (np.abs(x - right) == 0.5) | (np.abs(x) >= 2**23)
        return np.where(is_easy, right, np.copysign(np.floor(np.abs(x) + 0.5), x))


@fault("steps", "round", "float16", values(2.5))
class HalfRoundTakesTiesAwayFromZero(Extended):
    def round(self, x):
        if x.dtype != FLOAT16:
            return super().round(x)
        return changed(Var(x.value), np.trunc(wide(x.value) + np.copysign(0.5, wide(x.value))))


@fault("steps", "floor", "float64", values(2**40 + 0.5, -(2**40)))
class FloorTakesLargeNumbersForWhole(OwnFormula):
    """It goes by way of int32, and passes on what does not fit, as is right in float32."""

    name = "floor"

    def formula(self, right, x):
        return np.where(np.abs(x) < 2**31, right, x)


@fault("steps", "remainder", "float32", lambda draw: Call(draw.of([1e9]), draw.of([7])))
class RemainderTrustsARoundedQuotient(OwnFormula):
    name = "remainder"

    def formula(self, right, a, b):
        y = a - np.floor(a / b).astype(np.float64) * b
        return np.where(np.isfinite(y) & (y != 0), y, right)


@fault("steps", "remainder", "float32", lambda draw: Call(draw.of([-6]), draw.of([3])))
class RemainderMovesAZeroToTheDivisor(OwnFormula):
    name = "remainder"

    def formula(self, right, a, b):
        return np.where((right == 0) & (a != 0) & ((a < 0) != (b < 0)), b, right)


@fault("steps", "clamp", "float32", lambda d: Call(d.of([np.nan]), low=0.0, high=1.0))
class ClampBetweenLiteralsDropsNan(Extended):
    def clamp(self, x, low=None, high=None):
        y = super().clamp(x, low, high)
        if isinstance(low, float) and isinstance(high, float):
            return changed(y, np.where(np.isnan(wide(x.value)), min(low, high), y.value))
        return y


@fault("steps", "clamp", "bfloat16", lambda draw: Call(draw.of([-1]), low=0.0, high=6.0))
class ALowLimitOfZeroIsTakenForNone(Extended):
    def clamp(self, x, low=None, high=None):
        return super().clamp(x, low or None, high)


# Activations


@fault("activations", "gelu", "float16", values(-2.7, approximate="none"))
class HalfGeluTakesTheTanhForm(Extended):
    def gelu(self, x, approximate):
        return super().gelu(x, "tanh" if x.dtype == FLOAT16 else approximate)


@fault("activations", "gelu", "float32", values(np.inf, np.inf, approximate="none"))
class VectorGeluOfInfinityIsNan(Extended):
    def gelu(self, x, approximate):
        y = super().gelu(x, approximate)
        fails = approximate == "none" and x.value.size > 1
        return changed(y, np.where(fails & (wide(x.value) == np.inf), np.nan, y.value))


@fault("activations", "gelu", "float32", values(-13.24, approximate="tanh"))
class TanhGeluDividesTwoInfinities(Extended):
    """Its tanh is (1 - e) / (1 + e), where e is exp(-2u)."""

    def gate(self, x, approximate):
        y = super().gate(x, approximate)
        decay = np.exp(-2 * self.tanh_argument(x).value)
        return changed(y, np.where((approximate == "tanh") & np.isinf(decay), np.nan, y.value))


@fault("activations", "gelu", "float32", values(-2, 2, approximate="tanh"))
class TanhGeluHasTheOtherFormsGradient(Extended):
    def gelu(self, x, approximate):
        return changed(super().gelu(x, "none"), super().gelu(x, approximate).value)


@fault("activations", "softplus", "float32", values(-15))
class SoftplusTakesTheLogOfOnePlusExp(Extended):
    def softplus(self, x):
        y, array = super().softplus(x), wide(x.value)
        return changed(y, np.where(array < 0, np.log(1 + np.exp(array)), y.value))


@fault("activations", "leaky_relu", "float32", values(-1, 1, slope=2.0))
class LeakyReluIsAMaximum(Extended):
    """That is right for a slope of at most 1."""

    def leaky_relu(self, x, slope):
        if slope <= 1:
            return super().leaky_relu(x, slope)
        return self.widened(x, lambda x: self.maximum(self.mul(x, slope), x))


@fault("activations", "logaddexp", "float32", lambda d: Call(d.of([-np.inf]), d.of([-np.inf])))
class LogaddexpGradientSubtractsInfinities(Extended):
    def lead(self, a, b):
        return self.sub(a, b)
