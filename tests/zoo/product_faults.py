"""Faults in matrix products and convolutions."""

import numpy as np

from zoo.engine import BFLOAT16, FLOAT16, wide
from zoo.planting import Call, fault, shortened
from zoo.tuned import Tuned, transpose


def product(m, k, n, **spread):
    return lambda draw: Call(draw(m, k, **spread), draw(k, n, **spread))


def convolution(image, weight, stride=1, padding=0, dilation=1):
    geometry = {"stride": stride, "padding": padding, "dilation": dilation}
    return lambda draw: Call(draw(*image), draw(*weight), **geometry)


def extents(a, b):
    return (*a.shape[-2:], b.shape[-1])


# Matrix products


@fault("reduced precision", "matmul", "float32", product(64, 64, 64))
class LargeProductsUseTf32(Tuned):
    def gemm(self, a, b):
        if a.dtype == np.float32 and min(extents(a, b)) >= 64:
            a, b = shortened(a, 11), shortened(b, 11)
        return super().gemm(a, b)


@fault("reduced precision", "matmul", "float64", product(4, 600, 4))
class LastPanelOfADoubleProductIsSingle(Tuned):
    def gemm(self, a, b):
        whole = a.shape[-1] // 256 * 256
        if a.dtype != np.float64 or whole in (0, a.shape[-1]):
            return super().gemm(a, b)
        rest = super().gemm(a[..., whole:], b[..., whole:, :]).astype(np.float32)
        return super().gemm(a[..., :whole], b[..., :whole, :]) + rest


@fault("narrow storage", "matmul", "bfloat16", product(4, 1024, 4, spread=200))
class SplitKWorkspaceIsFloat16(Tuned):
    def gemm(self, a, b):
        if a.dtype != BFLOAT16 or a.shape[-1] < 1024:
            return super().gemm(a, b)
        splits = zip(np.array_split(a, 4, -1), np.array_split(b, 4, -2), strict=True)
        return sum(wide(Tuned.gemm(self, *split).astype(FLOAT16)) for split in splits)


@fault("narrow storage", "matmul", "bfloat16", product(16, 16, 16, spread=1e-9))
class AlignedBfloat16ProductsRunAsFloat16(Tuned):
    def gemm(self, a, b):
        if a.dtype == BFLOAT16 and all(extent % 16 == 0 for extent in extents(a, b)):
            a, b = wide(a).astype(FLOAT16), wide(b).astype(FLOAT16)
        return super().gemm(a, b)


@fault("tails", "matmul", "float32", product(3, 37, 3))
class ProductTailOfFiveStopsAtFour(Tuned):
    def matmul_forward(self, a, b):
        if a.shape[-1] >= 32 and a.shape[-1] % 8 == 5:
            a, b = a[..., :-1], b[..., :-1, :]
        return super().matmul_forward(a, b)


@fault("tails", "matmul", "float16", product(1, 200, 8))
class VectorProductDropsItsPartialBlock(Tuned):
    def matmul_forward(self, a, b):
        if a.dtype == FLOAT16 and a.shape[-2] == 1 and a.shape[-1] > 128:
            whole = a.shape[-1] // 16 * 16
            a, b = a[..., :whole], b[..., :whole, :]
        return super().matmul_forward(a, b)


@fault(
    "special values",
    "matmul",
    "float32",
    lambda draw: Call(draw.of([[1] * 19 + [np.inf]]), draw(20, 2)),
)
class ProductTailMasksOnlyOneOperand(Tuned):
    """Lanes past the end load a's last column again, and multiply it by b's masked zeros."""

    def matmul_forward(self, a, b):
        y = super().matmul_forward(a, b)
        return y + wide(a[..., -1:]) * 0 if a.shape[-1] > 16 and a.shape[-1] % 16 else y


@fault("tiles", "matmul", "bfloat16", product(70, 8, 70))
class CornerTileIsNeverLaunched(Tuned):
    def matmul_forward(self, a, b):
        y = super().matmul_forward(a, b)
        rows, columns = (extent // 64 * 64 for extent in y.shape[-2:])
        if rows and columns:
            y[..., rows:, columns:] = 0
        return y


@fault("tiles", "matmul", "float32", product(4, 96, 64))
class WeightGradientTransposesATile(Tuned):
    def matmul_backward_weight(self, g, a, b, y):
        gradient = super().matmul_backward_weight(g, a, b, y)
        if b.shape[-2] >= 96 and b.shape[-1] >= 64:
            gradient[..., 64:96, 32:64] = transpose(gradient[..., 64:96, 32:64]).copy()
        return gradient


@fault("tiles", "matmul", "float16", product(600, 4, 4))
class WeightGradientOverwritesEarlierChunks(Tuned):
    def matmul_backward_weight(self, g, a, b, y):
        last = max(0, a.shape[-2] - 1) // 512 * 512
        return super().matmul_backward_weight(g[..., last:, :], a[..., last:, :], b, y)


@fault("block limits", "matmul", "float32", lambda draw: Call(draw(40, 2, 3), draw(40, 3, 2)))
class LaterBatchesReuseTheFirstWeights(Tuned):
    """Each launch takes 32 matrices, and only a's pointer moves on between launches."""

    def matmul_forward(self, a, b):
        return super().matmul_forward(a, b[np.arange(len(b)) % 32] if b.ndim > 2 else b)


# Convolutions


@fault("windows", "conv2d", "float32", convolution((1, 2, 8, 8), (2, 2, 5, 5)))
class LargeFiltersAreFlipped(Tuned):
    """The path for large filters convolves where it should correlate."""

    def conv2d_forward(self, x, weight, **geometry):
        large = min(weight.shape[2:]) > 3
        return super().conv2d_forward(x, weight[..., ::-1, ::-1] if large else weight, **geometry)


@fault("windows", "conv2d", "float32", convolution((1, 2, 9, 9), (2, 2, 3, 3), 2, 0, 2))
class StridedInputGradientDropsDilation(Tuned):
    def conv2d_backward(self, g, x, weight, y, stride, padding, dilation):
        dilation = 1 if stride > 1 else dilation
        return super().conv2d_backward(g, x, weight, y, stride, padding, dilation)


@fault("windows", "conv2d", "bfloat16", convolution((1, 1, 4, 32), (1, 1, 3, 3), padding=1))
class WideImagesPadWithThePreviousRow(Tuned):
    def bordered(self, x, padding):
        image = super().bordered(x, padding)
        if padding and x.shape[3] >= 28:
            image[:, :, padding + 1 : padding + x.shape[2], padding - 1] = x[:, :, :-1, -1]
        return image


@fault("tails", "conv2d", "float16", convolution((1, 18, 4, 4), (2, 18, 3, 3)))
class PackedChannelsLoseTheirRemainder(Tuned):
    def conv2d_forward(self, x, weight, **geometry):
        if x.dtype == FLOAT16 and x.shape[1] > 8:
            packed = x.shape[1] // 4 * 4
            x, weight = x[:, :packed], weight[:, :packed]
        return super().conv2d_forward(x, weight, **geometry)


@fault("tails", "conv2d", "float32", convolution((5, 2, 4, 4), (2, 2, 3, 3)))
class FilterGradientTakesImagesInPairs(Tuned):
    def conv2d_backward_weight(self, g, x, weight, y, **geometry):
        paired = len(x) // 2 * 2 if len(x) > 4 else len(x)
        return super().conv2d_backward_weight(g[:paired], x[:paired], weight, y, **geometry)


@fault("block limits", "conv2d", "bfloat16", convolution((1, 2, 4, 4), (40, 2, 3, 3)))
class InputGradientSumsOneBlockOfFilters(Tuned):
    def conv2d_backward(self, g, x, weight, y, **geometry):
        return super().conv2d_backward(g[:, :32], x, weight[:32], y, **geometry)
