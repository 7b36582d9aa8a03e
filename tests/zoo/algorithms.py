"""Correct backends that are `Tuned` with another algorithm of the kind that libraries ship."""

import math

import numpy as np

from gradlaw.spec.families import FUSED
from zoo.engine import Var, wide
from zoo.planting import correct
from zoo.tuned import Tuned, dense

_SOFTMAX_FAMILY = ("softmax", "log_softmax", "logsumexp", "cross_entropy")
_MEANS = ("mean", "mean_along", "avg_pool")

correct("sum", "sum_along", "reduce_to", "matmul", "conv2d", *_MEANS, *FUSED)(Tuned)


def blocks(extent, least, most_blocks):
    """Slices of at least `least` elements, which grow so that a loop over them stays short."""
    step = max(least, math.ceil(extent / most_blocks))
    return [slice(start, start + step) for start in range(0, extent, step)]


# Convolutions


class Transformed(Tuned):
    def conv2d_forward(self, x, weight, stride, padding, dilation):
        if x.size and weight.size and self.suits(weight, stride, dilation):
            y = self.correlated(self.bordered(dense(x), padding), dense(weight), dilation)
            # A transform would spread an infinity or a NaN to results that do not read it.
            if np.isfinite(y).all():
                return y[:, :, ::stride, ::stride] + 0
        return super().conv2d_forward(x, weight, stride=stride, padding=padding, dilation=dilation)


@correct("conv2d")
class WinogradConvolution(Transformed):
    """F(2×2, 3×3)."""

    INPUT = ((1, 0, -1, 0), (0, 1, 1, 0), (0, -1, 1, 0), (0, 1, 0, -1))
    FILTER = ((1, 0, 0), (0.5, 0.5, 0.5), (0.5, -0.5, 0.5), (0, 0, 1))
    OUTPUT = ((1, 1, 1, 0), (0, 1, -1, -1))

    def suits(self, weight, stride, dilation):
        return weight.shape[2:] == (3, 3) and stride == dilation == 1

    def transform(self, matrix, tiles):
        """matrix @ tile @ matrix.T, for tiles that lie along the first two axes."""
        matrix = np.array(matrix, tiles.dtype)
        return np.tensordot(matrix, np.tensordot(matrix, tiles, (1, 1)), (1, 1))

    def correlated(self, image, weight, dilation):
        batch, channels, height, width = image.shape
        image = np.pad(image, [(0, 0), (0, 0), (0, height % 2), (0, width % 2)])
        tiles = np.lib.stride_tricks.sliding_window_view(image, (4, 4), (2, 3))[:, :, ::2, ::2]
        down, across = tiles.shape[2:4]
        tiles = tiles.transpose(4, 5, 1, 0, 2, 3).reshape(4, 4, channels, -1)
        filters = self.transform(self.FILTER, weight.transpose(2, 3, 0, 1))
        y = self.transform(self.OUTPUT, filters @ self.transform(self.INPUT, tiles))
        y = y.reshape(2, 2, len(weight), batch, down, across).transpose(3, 2, 4, 0, 5, 1)
        return y.reshape(batch, len(weight), 2 * down, 2 * across)[..., : height - 2, : width - 2]


@correct("conv2d")
class FftConvolution(Transformed):
    def suits(self, weight, stride, dilation):
        return weight.shape[2:] != (1, 1)

    def correlated(self, image, weight, dilation):
        size, spans = image.shape[2:], [(extent - 1) * dilation + 1 for extent in weight.shape[2:]]
        dilated = np.zeros((*weight.shape[:2], *spans), weight.dtype)
        dilated[..., ::dilation, ::dilation] = weight
        spectra = dense(np.fft.rfft2(image).transpose(2, 3, 0, 1))

        def planes(filters):
            products = spectra @ dense(np.fft.rfft2(filters, size).conj().transpose(2, 3, 1, 0))
            return np.fft.irfft2(products.transpose(2, 3, 0, 1), size)

        y = np.concatenate([planes(dilated[block]) for block in blocks(len(weight), 8, 64)], 1)
        return y[..., : size[0] - spans[0] + 1, : size[1] - spans[1] + 1]


# Products and sums


@correct("matmul", "conv2d")
class SplitK(Tuned):
    def gemm(self, a, b):
        splits = blocks(a.shape[-1], 4, 8) or [slice(0)]
        return sum(Tuned.gemm(self, a[..., split], b[..., split, :]) for split in splits)


@correct("matmul", "conv2d")
class StaggeredTiles(Tuned):
    """Each tile walks K backwards, from a block of its own, as kernels do to spread their loads."""

    def gemm(self, a, b):
        a, b = dense(a), dense(b)
        y, panels = np.zeros((*a.shape[:-1], b.shape[-1]), a.dtype), blocks(a.shape[-1], 3, 12)
        for i, rows in enumerate(blocks(a.shape[-2], 32, 4)):
            for j, columns in enumerate(blocks(b.shape[-1], 32, 4)):
                for step in range(len(panels)):
                    panel = panels[(i + j - step - 1) % len(panels)]
                    y[..., rows, columns] += a[..., rows, panel] @ b[..., panel, columns]
        return y


@correct("sum", "sum_along", "reduce_to", *_MEANS)
class KahanSums(Tuned):
    def add_up(self, terms):
        total = self.compensated(terms)
        # After an infinity the compensation is NaN.
        return np.where(np.isfinite(total), total, super().add_up(terms))

    def compensated(self, terms):
        """Each lane takes up to 32 terms, and the lanes' sums are then summed in the same way."""
        *shape, count = terms.shape
        steps = min(count, 32)
        padded = np.pad(terms, [(0, 0)] * len(shape) + [(0, -count % steps)])
        total = lost = terms.dtype.type(0)
        for term in np.moveaxis(padded.reshape(*shape, steps, -1), -2, 0):
            corrected = term - lost
            grown = total + corrected
            total, lost = grown, (grown - total) - corrected
        return total[..., 0] if total.shape[-1] == 1 else self.compensated(total)


# The softmax family and the norms


@correct(*_SOFTMAX_FAMILY)
class OnlineSoftmax(Tuned):
    def normaliser(self, x, axis):
        peak, total = super().normaliser(x.take([], axis), axis)
        for block in blocks(x.shape[axis], 4, 32):
            scores = x.swapaxes(0, axis)[block].swapaxes(0, axis)
            previous, peak = peak, np.maximum(peak, self.row_peak(scores, axis))
            shift = np.where(peak == -np.inf, 0, peak)
            total = total * np.exp(previous - shift) + self.row_total(np.exp(scores - shift), axis)
        return peak, total


@correct("layer_norm")
class WelfordLayerNorm(Tuned):
    """Welford's update in its parallel form, which merges the moments of two runs."""

    def moments(self, x):
        if x.size == 0:
            return super().moments(x)
        runs = np.ones(x.shape[-1], x.dtype), x, x - x
        while (count := len(runs[0])) > 1:
            half = count // 2
            left, right = ([run[..., k * half : (k + 1) * half] for run in runs] for k in (0, 1))
            runs = [
                np.concatenate([pairs, run[..., 2 * half :]], -1)
                for pairs, run in zip(self.merged_runs(left, right), runs, strict=True)
            ]
        _, mean, squares = runs
        return mean, self.divided(squares, x.shape[-1])

    def merged_runs(self, left, right):
        (m, left_mean, left_squares), (n, right_mean, right_squares) = left, right
        delta, share = right_mean - left_mean, n / (m + n)
        squares = left_squares + right_squares + (delta * share) * (delta * m)
        return m + n, left_mean + delta * share, squares


@correct(*_MEANS, "cross_entropy", "layer_norm", "rms_norm")
class ReciprocalScales(Tuned):
    def divided(self, total, count):
        return total * (1 / total.dtype.type(count))

    def normalised(self, array, variance, eps):
        inverse_root = 1 / np.sqrt((variance + eps).astype(np.float64))
        return array * inverse_root.astype(array.dtype)


@correct("softmax", "log_softmax", "layer_norm", "rms_norm")
class BackwardInTheFormat(Tuned):
    """The backward kernels read the stored result, and round after each step. Sums stay wide."""

    def softmax_backward(self, g, x, y, axis):
        y = y.astype(x.dtype)
        return y * (g - self.row_total(g * y, axis).astype(x.dtype))

    def log_softmax_backward(self, g, x, y, axis):
        shares = np.exp(wide(y.astype(x.dtype))).astype(x.dtype)
        return g - shares * self.row_total(g, axis).astype(x.dtype)

    def along_result(self, g, y):
        y = y.astype(g.dtype)
        return y * self.row_average(g * y).astype(g.dtype)

    def layer_norm_backward(self, g, x, y, eps):
        across = g - self.row_average(g).astype(x.dtype) - self.along_result(g, y)
        return self.normalised(wide(across), self.moments(dense(x))[1], eps)

    def rms_norm_backward(self, g, x, y, eps):
        return self.normalised(wide(g - self.along_result(g, y)), self.mean_square(dense(x)), eps)


# Elementwise


@correct("exp", "silu", *_SOFTMAX_FAMILY)
class ExpByExp2(Tuned):
    # ln 2 in two parts, of which the first is so short that its multiples are exact.
    LN2_HIGH, LN2_LOW = 0.693359375, -2.1219444005469058e-4

    def exponential(self, array):
        x = np.clip(array, -800, 800)
        whole = np.nan_to_num(np.rint(x * math.log2(math.e)))
        rest = (x - whole * self.LN2_HIGH) - whole * self.LN2_LOW
        return np.ldexp(np.exp2(rest * math.log2(math.e)), whole.astype(np.int32))

    def function(self, name, *arrays):
        if name != "exp":
            return super().function(name, *arrays)
        return self.rounded(self.exponential(dense(arrays[0])), arrays[0].dtype)


@correct("div", "log", "sqrt")  # the rules of the last two divide
class DivisionByAReciprocal(Tuned):
    """The reciprocal is taken before the divisor is broadcast, so its gradient is summed first."""

    def reciprocal(self, x):
        y = Var(
            np.ones((), x.dtype) / x.value, (x, lambda g: self.neg(self.mul(self.mul(g, y), y)))
        )
        return y

    def div(self, a, b):
        return self.mul(a, self.reciprocal(b if isinstance(b, Var) else self.literal(b, a.dtype)))
