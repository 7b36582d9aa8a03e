"""More scalar functions, the steps, and the activations."""

import math
from fractions import Fraction

import numpy as np

from zoo.engine import NARROW, Var, wide
from zoo.extended.masks import Masks

FLOAT32 = np.dtype(np.float32)
ROOT_HALF, GELU_SLOPE, GELU_CUBIC = math.sqrt(0.5), math.sqrt(2 / math.pi), 0.044715
FAR = 64.0
"""Beyond it, exp(-x²/2) is zero in every format. Below -FAR, gelu passes no NaN back."""


def _each(function, *arrays):
    return np.array(list(map(function, *(array.tolist() for array in arrays))), np.float64)


def _exact_fma(a, b, c):
    if not (math.isfinite(a) and math.isfinite(b)):
        return a * b + c
    if not math.isfinite(c):
        return c
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    if abs(exact) >= 2**1024 - 2**970:
        return math.inf if exact > 0 else -math.inf
    return float(exact) if exact else a * b + c


def _sum_rounded_to_odd(a, b):
    """Such a sum can be rounded again, to a format that is two bits shorter or more."""
    total = a + b
    lost = (a - (total - (total - a))) + (b - (total - a))
    moves = np.isfinite(total) & (lost != 0) & (total.view(np.int64) % 2 == 0)
    return np.where(moves, np.nextafter(total, lost * np.inf), total)


class Functions(Masks):
    def in_float64(self, name, *arrays):
        if name in ("erf", "erfc"):
            return _each(getattr(math, name), *arrays)
        return 1 / np.sqrt(*arrays) if name == "rsqrt" else super().in_float64(name, *arrays)

    def in_accumulator(self, formula, x, *others):
        """`widened`, for several operands. One that is a mask, or is left out, stays as it is."""
        if x.dtype not in NARROW:
            return formula(x, *others)
        others = [y if y is None or y.dtype != x.dtype else self.cast(y, FLOAT32) for y in others]
        return self.cast(formula(self.cast(x, FLOAT32), *others), x.dtype)

    # Smooth functions

    def rsqrt(self, x):
        return self.smooth("rsqrt", x)

    def d_rsqrt(self, g, x, y):
        return self.mul(self.mul(g, -0.5), self.div(y, x))

    def expm1(self, x):
        return self.smooth("expm1", x)

    def d_expm1(self, g, x, y):
        return self.mul(g, self.exp(x))

    def log1p(self, x):
        return self.smooth("log1p", x)

    def d_log1p(self, g, x, y):
        return self.div(g, self.add(x, 1.0))

    def exp2(self, x):
        return self.smooth("exp2", x)

    def d_exp2(self, g, x, y):
        return self.mul(self.mul(g, y), math.log(2))

    def log2(self, x):
        return self.smooth("log2", x)

    def d_log2(self, g, x, y):
        return self.div(g, self.mul(x, math.log(2)))

    def sin(self, x):
        return self.smooth("sin", x)

    def d_sin(self, g, x, y):
        return self.mul(g, self.cos(x))

    def cos(self, x):
        return self.smooth("cos", x)

    def d_cos(self, g, x, y):
        return self.neg(self.mul(g, self.sin(x)))

    def erf(self, x):
        return self.smooth("erf", x)

    def d_erf(self, g, x, y):
        near = self.clamp(x, -FAR, FAR)
        bell = self.exp(self.neg(self.mul(near, near)))
        return self.mul(g, self.mul(bell, 2 / math.sqrt(math.pi)))

    def erfc(self, x):
        return self.smooth("erfc", x)

    def d_erfc(self, g, x, y):
        return self.neg(self.d_erf(g, x, y))

    def multiplied_and_added(self, *arrays):
        a, b, c = (wide(array).astype(np.float64).flatten() for array in arrays)
        shape, dtype = arrays[0].shape, arrays[0].dtype
        y = _each(_exact_fma, a, b, c) if dtype == np.float64 else _sum_rounded_to_odd(a * b, c)
        return self.rounded(y, dtype).reshape(shape)

    def fma(self, a, b, c):
        a, b, c = self.together(a, b, c)
        return Var(
            self.multiplied_and_added(a.value, b.value, c.value),
            (a, lambda g: self.mul(g, b)),
            (b, lambda g: self.mul(g, a)),
            (c, lambda g: g),
        )

    # Steps

    def floor(self, x):
        return Var(self.function("floor", x.value))

    def ceil(self, x):
        return Var(self.function("ceil", x.value))

    def trunc(self, x):
        return Var(self.function("trunc", x.value))

    def round(self, x):
        return Var(self.function("rint", x.value))

    def sign(self, x):
        return Var(self.function("sign", x.value))

    def remainder(self, a, b):
        a, b = self.together(a, b)

        def by_divisor(g):
            return self.neg(self.mul(g, Var(self.function("floor_divide", a.value, b.value))))

        return Var(self.function("remainder", a.value, b.value), (a, lambda g: g), (b, by_divisor))

    def clamp(self, x, low=None, high=None):
        x = x if low is None else self.maximum(x, low)
        return x if high is None else self.minimum(x, high)

    # Activations

    def tanh_argument(self, x):
        return self.mul(self.add(x, self.mul(self.mul(self.mul(x, x), x), GELU_CUBIC)), GELU_SLOPE)

    def gate(self, x, approximate):
        if approximate == "tanh":
            return self.sigmoid(self.mul(self.tanh_argument(x), 2.0))
        return self.mul(self.erfc(self.mul(x, -ROOT_HALF)), 0.5)

    def gelu(self, x, approximate):
        def formula(x):
            return self.mul(self.clamp(x, -FAR), self.gate(self.clamp(x, -FAR, FAR), approximate))

        return self.widened(x, formula)

    def leaky_relu(self, x, slope):
        return self.widened(x, lambda x: self.choose(x.value > 0, x, self.mul(x, slope)))

    def lead(self, a, b):
        """a - b, but of two equal infinities a is far ahead."""
        return self.choose(np.isinf(a.value) & (a.value == b.value), np.inf, self.sub(a, b))

    def logaddexp(self, a, b):
        def formula(a, b):
            a, b = self.together(a, b)
            return Var(
                self.function("logaddexp", a.value, b.value),
                (a, lambda g: self.mul(g, self.sigmoid(self.lead(a, b)))),
                (b, lambda g: self.mul(g, self.sigmoid(self.neg(self.lead(a, b))))),
            )

        dtype = (a if isinstance(a, Var) else b).dtype
        operands = (x if isinstance(x, Var) else self.literal(x, dtype) for x in (a, b))
        return self.in_accumulator(formula, *operands)

    def softplus(self, x):
        return self.logaddexp(x, 0.0)
