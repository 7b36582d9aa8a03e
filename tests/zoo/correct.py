"""Correct backends that differ only in what is free. None may raise an alarm under the spec."""

import numpy as np

from gradlaw.spec.families import FUNCTIONS, FUSED
from zoo import algorithms  # noqa: F401 (importing it registers its backends)
from zoo.engine import BFLOAT16, Engine, Var, wide
from zoo.extended import algorithms as extended_algorithms  # noqa: F401
from zoo.planting import CORRECT, correct  # noqa: F401

correct()(Engine)


@correct("sum_along", "scatter", "fold", "matmul", "max_pool", "mul")
class RightToLeft(Engine):
    def add_up(self, terms):
        return super().add_up(terms[..., ::-1])

    def add_into(self, totals, where, terms):
        axis = len(where) - 1
        np.add.at(totals, (*where[:-1], where[-1][::-1]), np.flip(terms, axis))

    def accumulate(self, contributions):
        return super().accumulate(contributions[::-1])


@correct("sum", "sum_along", "reduce_to", "matmul", "mean")
class Pairwise(Engine):
    def add_up(self, terms):
        while terms.shape[-1] > 1:
            half = terms.shape[-1] // 2
            pairs = terms[..., : 2 * half : 2] + terms[..., 1 : 2 * half : 2]
            terms = np.concatenate([pairs, terms[..., 2 * half :]], -1)
        return terms[..., 0] + 0


@correct("sum", "sum_along", "matmul")
class EightLanes(Engine):
    def add_up(self, terms):
        lanes = range(min(8, terms.shape[-1]))
        return super().add_up(np.stack([Engine.add_up(self, terms[..., k::8]) for k in lanes], -1))


@correct("sum", "sum_along", "matmul", "mean_along", "mul")
class PositiveTermsFirst(Engine):
    """A hostile order: the partial sums grow as large as they can before they cancel."""

    def add_up(self, terms):
        return super().add_up(-np.sort(-terms, -1))


@correct("sum", "sum_along", "matmul", "mean")
class WiderAccumulator(Engine):
    def add_up(self, terms):
        return super().add_up(terms.astype(np.longdouble)).astype(np.float64)


@correct("matmul", "conv2d")
class FusedMultiplyAdd(Engine):
    """The products are never rounded, and each partial sum is rounded to the accumulator."""

    def products(self, a, b):
        self.accumulator = wide(a).dtype
        return super().products(wide(a).astype(np.longdouble), wide(b).astype(np.longdouble))

    def add_up(self, terms):
        if terms.dtype != np.longdouble:
            return super().add_up(terms)
        if terms.shape[-1] > 300:  # too long for a loop in Python
            return super().add_up(terms)
        total = np.zeros(terms.shape[:-1], self.accumulator)
        for k in range(terms.shape[-1]):
            total = (terms[..., k] + total).astype(self.accumulator)
        return total

    def rounded(self, array, dtype):
        array = np.asarray(array)
        narrowed = array.dtype == np.longdouble and dtype == BFLOAT16
        return super().rounded(array.astype(np.float64) if narrowed else array, dtype)


@correct("div", *FUNCTIONS)
class OtherDerivatives(Engine):
    def d_div(self, g, a, b, y):
        return self.mul(self.mul(self.neg(g), a), self.div(1.0, self.mul(b, b)))

    def d_log(self, g, x, y):
        return self.mul(g, self.div(1.0, x))

    def d_sqrt(self, g, x, y):
        return self.mul(self.mul(g, 0.5), self.pow(x, -0.5))

    def d_tanh(self, g, x, y):
        return self.mul(self.add(g, self.mul(g, y)), self.sub(1.0, y))

    def d_sigmoid(self, g, x, y):
        return self.mul(g, self.mul(y, self.sigmoid(self.neg(x))))


@correct("exp", "log", "tanh", "sigmoid", "pow", "softmax", "logsumexp")
class ThreeUlpsOff(Engine):
    def function(self, name, *arrays):
        value = super().function(name, *arrays)
        if name == "sqrt" or value.dtype == np.float64:  # libm's own error would come on top
            return value
        words = value.view(f"i{value.itemsize}")
        roomy = (np.abs(wide(value)) > 1e-30) & (np.abs(wide(value)) < 1e30)
        return (
            np.where(roomy, words + 3 * (words % 3 - 1), words)
            .astype(words.dtype)
            .view(value.dtype)
        )


@correct(*FUSED)
class FusedKernels(Engine):
    """Reciprocals in place of divisions, and closed forms on the rounded result for gradients."""

    def softmax(self, x, axis):
        def formula(x):
            weights = self.exp(self.sub(x, self.peak(x, axis)))
            return self.mul(weights, self.div(1.0, self.row_sum(weights, axis)))

        def rule(g):
            return self.mul(y, self.sub(g, self.row_sum(self.mul(g, y), axis)))

        y = Var(self.widened(x, formula).value, (x, rule))
        return y

    def log_softmax(self, x, axis):
        def rule(g):
            return self.sub(g, self.mul(self.exp(y), self.row_sum(g, axis)))

        y = Var(super().log_softmax(x, axis).value, (x, rule))
        return y

    def logsumexp(self, x, axis):
        def rule(g):
            return self.mul(self.unsqueeze(g, axis), self.exp(self.sub(x, self.unsqueeze(y, axis))))

        y = Var(super().logsumexp(x, axis).value, (x, rule))
        return y

    def scaled(self, x, variance, eps):
        return self.mul(x, self.pow(self.add(variance, eps), -0.5))
