"""Faults in elementwise ops and in indexing."""

import numpy as np

from zoo.engine import FLOAT16, Var, at, wide
from zoo.planting import Call, changed, fault, shortened, values, with_cotangent
from zoo.tuned import Tuned, dense

# Functions


@fault("approximations", "exp", "float32", values(-13.5))
class ExpHasOneBadTableEntry(Tuned):
    def exp(self, x):
        y = super().exp(x)
        entry = np.floor(wide(x.value) * (2 / np.log(2)))
        return changed(y, np.where(entry == -39, wide(y.value) * (1 + 2**-11), y.value))


@fault("approximations", "tanh", "float32", values(5.1))
class TanhSaturatesEarly(Tuned):
    def tanh(self, x):
        y = super().tanh(x)
        return changed(y, np.where(np.abs(x.value) > 5, np.sign(x.value), y.value))


@fault("approximations", "log", "float64", values(1.0009))
class LogNearOneKeepsThreeTerms(Tuned):
    def log(self, x):
        y, t = super().log(x), wide(x.value) - 1
        return changed(y, np.where(np.abs(t) < 2**-10, t - t**2 / 2 + t**3 / 3, y.value))


@fault("approximations", "sigmoid", "bfloat16", values(-20))
class SigmoidClampsItsArgument(Tuned):
    def sigmoid(self, x):
        return super().sigmoid(changed(self.alias(x), np.maximum(wide(x.value), -16)))


@fault("approximations", "sqrt", "float64", lambda draw: Call(draw(512, mean=9)))
class VectorSqrtIsOneNewtonStepShort(Tuned):
    def sqrt(self, x):
        y = super().sqrt(x)
        short = x.dtype == np.float64 and x.value.size >= 512
        return changed(y, shortened(y.value, 40)) if short else y


@fault("lost terms", "silu", "float32", values(-7, 7))
class SiluGradientLosesATermInItsTails(Tuned):
    def silu_backward(self, g, x, y):
        tail = dense(g) * self.logistic(dense(x))
        return np.where(np.abs(wide(x)) > 6, tail, super().silu_backward(g, x, y))


@fault("literals", "pow", "float32", lambda draw: Call(2.0, draw.of(3)))
class TwoScalarsOfAPowerAreSwapped(Tuned):
    def pow(self, a, b):
        return super().pow(b, a) if isinstance(a, float) and b.shape == () else super().pow(a, b)


@fault("literals", "pow", "float32", lambda draw: Call(draw.of([-1.5]), 9.0))
class HighIntegerPowersLoseTheirSign(Tuned):
    """Small powers are unrolled, and the rest go by way of log |a|."""

    def pow(self, a, b):
        y = super().pow(a, b)
        return changed(y, np.abs(y.value)) if isinstance(b, float) and abs(b) > 4 else y


# Vector loops


@fault("special values", "minimum", "float32", lambda d: Call(d.of([np.nan] * 64), d(64)))
class VectorMinimumDropsALeftNan(Tuned):
    def minimum(self, a, b):
        a, b = self.aligned(a, b)
        y, count = super().minimum(a, b), a.value.size
        vectorised = np.arange(count).reshape(a.shape) < count // 64 * 64
        return changed(y, np.where(vectorised & np.isnan(a.value), b.value, y.value))


@fault("casts", "cast", "float32", values(*[1e5] * 32, dtype=FLOAT16))
class VectorCastToFloat16Saturates(Tuned):
    def cast(self, x, dtype):
        y = super().cast(x, dtype)
        if dtype != FLOAT16 or x.value.size < 32:
            return y
        return changed(y, np.where(np.isfinite(x.value), np.clip(y.value, -65504, 65504), y.value))


@fault("tails", "relu", "bfloat16", lambda draw: Call(draw(1050)))
class ReluBitMaskLosesItsLastWord(Tuned):
    def relu(self, x):
        y, count = super().relu(x), x.value.size
        if count <= 1024:
            return y
        saved = np.arange(count).reshape(x.shape) < count // 32 * 32
        return with_cotangent(y, lambda g: np.where(saved, g, np.zeros((), g.dtype)))


@fault("block limits", "sub", "float32", lambda draw: Call(draw(2**19), 1.0))
class SubStopsAtTheLargestGrid(Tuned):
    def sub(self, a, b):
        y = super().sub(a, b)
        reached = np.arange(y.value.size).reshape(y.shape) < 65_535 * 8
        return changed(y, np.where(reached, y.value, np.zeros((), y.dtype)))


@fault("lost terms", "div", "float32", lambda draw: Call(draw(300, 2), draw(2, mean=4)))
class TallDivisorGradientLosesItsSign(Tuned):
    """The kernel that fuses the rule with its sum leaves the negation to an epilogue it lacks."""

    def d_div(self, g, a, b, y):
        gradient = super().d_div(g, a, b, y)
        tall = len(b.shape) > 1 and b.shape[0] >= 256 and b.value.strides[0] == 0
        return self.neg(gradient) if tall else gradient


# Indexing


@fault("narrow indices", "gather", "float16", lambda d: Call(d(3000), axis=0, indices=[2049, 2051]))
class IndicesAreHeldInFloat16(Tuned):
    def gather(self, x, axis, indices):
        if x.dtype == FLOAT16:
            indices = np.minimum(shortened(np.array(indices, float), 11), x.shape[axis] - 1)
        return super().gather(x, axis, indices)


@fault("indices", "gather", "float32", lambda d: Call(d(8), axis=0, indices=[0, 2, 1, 3, 3, 5]))
class GatherTellsARunByItsEnds(Tuned):
    def gather(self, x, axis, indices):
        if len(indices) > 4 and indices[-1] - indices[0] == len(indices) - 1:
            return self.narrow(x, axis, indices[0], len(indices))
        return super().gather(x, axis, indices)


@fault("races", "scatter", "float32", lambda d: Call(d(256), axis=0, indices=[0] * 256, extent=2))
class LongScatterLosesNeighbouringDuplicates(Tuned):
    def add_into(self, totals, where, terms):
        axis, indices = len(where) - 1, where[-1]
        if len(indices) >= 256:
            kept = np.append(indices[:-1] != indices[1:], True)
            where, terms = at(axis, indices[kept]), terms[at(axis, kept)]
        super().add_into(totals, where, terms)


@fault(
    "windows", "unfold", "float32", lambda d: Call(d(4096), axis=0, size=2, stride=1, dilation=2)
)
class LargeUnfoldDropsItsDilation(Tuned):
    def unfold(self, x, axis, size, stride, dilation=1):
        if x.value.size >= 4096:
            reached = x.shape[axis] - (size - 1) * (dilation - 1)
            x, dilation = self.narrow(x, axis, 0, reached), 1
        return super().unfold(x, axis, size, stride, dilation)


@fault(
    "block limits",
    "fold",
    "bfloat16",
    lambda draw: Call(draw(12, 12), axis=0, size=12, stride=1, extent=23, dilation=1),
)
class FoldLooksBackEightWindows(Tuned):
    def fold(self, x, axis, size, stride, extent, dilation):
        near = np.indices(x.shape, sparse=True)[axis + 1] * dilation < 8 * stride
        read = x if near.all() or x.shape[axis] <= 8 else self.only(near, x)
        y = super().fold(read, axis, size, stride, extent, dilation)
        return Var(y.value, (x, lambda g: self.unfold(g, axis, size, stride, dilation)))


@fault("block limits", "concat", "float32", lambda draw: Call(*draw(9, 2), axis=0))
class ConcatGradientRestartsAfterEightParts(Tuned):
    def starts(self, lengths):
        starts = list(super().starts(lengths))
        return [start - starts[part // 8 * 8] for part, start in enumerate(starts)]


@fault("tails", "pad", "float16", lambda draw: Call(draw(3, 40), axis=1, start=1, extent=45))
class PadWritesAWholeLastVector(Tuned):
    """The last store is not masked, so the row's last element spills into the padding."""

    def pad(self, x, axis, start, extent):
        y, end = super().pad(x, axis, start, extent), start + x.shape[axis]
        if axis == len(x.shape) - 1 and x.shape[axis] >= 32:
            y.value[..., end : end + -end % 4] = x.value[..., -1:]
        return y
