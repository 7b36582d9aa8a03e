"""Faults in the kernels that work a row at a time: the softmax family and the norms."""

import numpy as np

from zoo.engine import BFLOAT16, FLOAT16, at, wide
from zoo.planting import Call, fault, rounded_up, shortened
from zoo.tuned import Tuned, as_matrix, dense


def scores(*shape, axis=-1, **spread):
    return lambda draw: Call(draw(*shape, **spread), axis=axis)


def features(*shape, eps=1e-5, **spread):
    return lambda draw: Call(draw(*shape, **spread), eps=eps)


# The softmax family


@fault("masks", "softmax", "float32", lambda draw: Call(draw.of([-np.inf] * 64 + [1]), axis=0))
class OnlineSoftmaxFailsOnAMaskedFirstBlock(Tuned):
    """The running maximum is still -inf after the block, and the rescaling takes -inf - -inf."""

    def normaliser(self, x, axis):
        peak, total = super().normaliser(x, axis)
        first = self.row_peak(x[at(axis, slice(64))], axis)
        return peak, np.where(first == -np.inf, np.nan, total)


@fault("tiles", "logsumexp", "float32", scores(16, 700))
class OnlineLogsumexpForgetsToRescale(Tuned):
    def normaliser(self, x, axis):
        if x.shape[axis] <= 512:
            return super().normaliser(x, axis)
        peak, total = -np.inf, 0
        for block in np.split(x, range(512, x.shape[axis], 512), axis):
            peak = np.maximum(peak, self.row_peak(block, axis))
            shift = np.where(peak == -np.inf, 0, peak)
            total = total + self.row_total(np.exp(block - shift), axis)
        return peak, total


@fault("block limits", "softmax", "bfloat16", lambda d: Call(d.of([0] * 1024 + [99]), axis=0))
class SoftmaxTakesTheMaximumOfOneBlock(Tuned):
    def row_peak(self, x, axis):
        return super().row_peak(x[at(axis, slice(1024))], axis)


@fault("masks", "log_softmax", "float16", scores(2, 130, mean=-4))
class MaskedLanesScoreZero(Tuned):
    def normaliser(self, x, axis):
        count = x.shape[axis]
        if count > 128:
            widths = [(0, -count % 32 if k == axis else 0) for k in range(x.ndim)]
            x = np.pad(x, widths)
        return super().normaliser(x, axis)


@fault("masks", "softmax", "float16", lambda d: Call(d.of([-20_000, -np.inf]), axis=0))
class HalfSoftmaxClampsItsMask(Tuned):
    def softmax_forward(self, x, axis):
        return super().softmax_forward(np.maximum(x, -10_000) if x.dtype == FLOAT16 else x, axis)


@fault("block limits", "softmax", "float32", scores(2, 3000))
class SoftmaxGradientSumsOneBlock(Tuned):
    def softmax_backward(self, g, x, y, axis):
        g = dense(g)
        return y * (g - self.row_total((g * y)[at(axis, slice(2048))], axis))


@fault("axes", "log_softmax", "float32", scores(4, 32, axis=0))
class WideLogSoftmaxGradientSumsTheLastAxis(Tuned):
    def log_softmax_backward(self, g, x, y, axis):
        return super().log_softmax_backward(g, x, y, -1 if x.shape[-1] >= 32 else axis)


@fault(
    "lost terms", "cross_entropy", "float32", lambda d: Call(d(2, 500, spread=3), targets=[0, 1])
)
class CrossEntropyGradientSkipsUnlikelyClasses(Tuned):
    def cross_entropy_backward(self, g, x, y, targets):
        gradient = super().cross_entropy_backward(g, x, y, targets)
        if x.shape[1] < 256:
            return gradient
        unlikely = self.softmax_forward(x, 1) < 2.0**-12
        unlikely[np.arange(len(x)), targets] = False
        return np.where(unlikely, 0, gradient)


@fault("lost terms", "cross_entropy", "float16", lambda draw: Call(draw(2, 4096), targets=[0, 1]))
class ChunkedCrossEntropyAssumesACotangentOfOne(Tuned):
    def cross_entropy_backward(self, g, x, y, targets):
        g = np.ones_like(g) if x.shape[1] >= 4096 else g
        return super().cross_entropy_backward(g, x, y, targets)


@fault("narrow indices", "cross_entropy", "bfloat16", lambda d: Call(d(1, 300), targets=[259]))
class TargetsAreCastLikeTheLogits(Tuned):
    def cross_entropy(self, x, targets):
        if x.dtype == BFLOAT16:
            targets = np.minimum(shortened(np.array(targets, float), 8), x.shape[1] - 1)
        return super().cross_entropy(x, targets)


@fault("tails", "cross_entropy", "float32", lambda draw: Call(draw(70, 3), targets=[0] * 70))
class CrossEntropyAveragesItsChunksMeans(Tuned):
    def cross_entropy_forward(self, x, targets):
        if len(x) <= 64:
            return super().cross_entropy_forward(x, targets)
        losses = -self.log_softmax_forward(x, 1)[np.arange(len(x)), targets]
        chunks = np.split(losses, range(64, len(x), 64))
        return self.mean_forward(np.array([self.mean_forward(chunk) for chunk in chunks]))


# Norms


@fault("unstable formulas", "layer_norm", "float32", features(2, 300, mean=1000))
class LongRowsTakeTheirVarianceInOnePass(Tuned):
    def moments(self, x):
        if x.shape[-1] <= 256:
            return super().moments(x)
        mean = self.row_average(x)
        return mean, np.maximum(self.mean_square(x) - mean * mean, 0)


@fault("lost terms", "layer_norm", "float32", features(2, 768))
class MergedVariancesLoseTheSpreadOfTheirMeans(Tuned):
    def moments(self, x):
        if x.shape[-1] <= 512:
            return super().moments(x)
        halves = np.array_split(x, 2, -1)
        squares = sum(Tuned.moments(self, half)[1] * half.shape[-1] for half in halves)
        return self.row_average(x), squares / x.shape[-1]


@fault("lost terms", "layer_norm", "bfloat16", features(2, 1100))
class LongLayerNormGradientIsNotCentred(Tuned):
    def layer_norm_backward(self, g, x, y, eps):
        if x.shape[-1] <= 1024:
            return super().layer_norm_backward(g, x, y, eps)
        x = dense(x)
        return self.rms_norm_backward(g, x - self.row_average(x), y, eps)


@fault("eps", "layer_norm", "float16", features(2, 16, spread=0.003))
class EpsIsAFloorUnderTheVariance(Tuned):
    def normalised(self, array, variance, eps):
        return array / np.sqrt(np.maximum(variance, eps))


@fault("eps", "rms_norm", "float32", features(2, 16, spread=0.003))
class RmsGradientPutsEpsOutsideTheRoot(Tuned):
    def rms_norm_backward(self, g, x, y, eps):
        g, root = dense(g), np.sqrt(self.mean_square(dense(x)))
        return (g - y * self.row_average(g * y)) / (root + eps)


@fault("eps", "rms_norm", "bfloat16", features(2, 64, eps=1e-2, spread=0.1))
class VectorisedRmsNormHasItsEpsCompiledIn(Tuned):
    def rms_norm(self, x, eps):
        return super().rms_norm(x, 1e-6 if x.shape[-1] % 64 == 0 else eps)


@fault("narrow storage", "rms_norm", "float16", features(2, 128, spread=300))
class PackedRmsNormSquaresInFloat16(Tuned):
    def rms_norm_forward(self, x, eps):
        if x.dtype != FLOAT16 or x.shape[-1] < 128 or x.shape[-1] % 2:
            return super().rms_norm_forward(x, eps)
        return self.normalised(dense(x), self.row_average(x * x), eps)


@fault("tails", "rms_norm", "float32", features(2, 300))
class RmsNormDividesByThePaddedWidth(Tuned):
    def mean_square(self, x):
        count = x.shape[-1]
        return self.divided(self.row_total(x * x), rounded_up(count, 8) if count > 256 else count)


@fault("reduced precision", "layer_norm", "float64", features(2, 8, spread=1e5))
class DoubleLayerNormSavesASingleVariance(Tuned):
    def layer_norm_backward(self, g, x, y, eps):
        gradient = super().layer_norm_backward(g, x, y, eps)
        root = np.sqrt(self.moments(dense(x))[1] + eps)
        return gradient * np.where(np.isfinite(root) & (root > 0), root / shortened(root, 24), 1)


@fault("block limits", "rms_norm", "float16", features(1100, 4))
class LaterRowsReadTheFirstRowsScales(Tuned):
    """The backward kernel loops over the rows, but finds each saved scale by its block's number."""

    def rms_norm_backward(self, g, x, y, eps):
        rows = as_matrix(wide(x))
        read = rows[np.arange(len(rows)) % 1024].reshape(x.shape)
        return super().rms_norm_backward(g, read, y, eps)
