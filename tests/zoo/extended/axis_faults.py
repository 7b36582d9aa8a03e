"""Faults along an axis, and in reading and writing by indices."""

from itertools import pairwise

import numpy as np

from zoo.engine import BFLOAT16, FLOAT16, Var, at, wide
from zoo.extended.library import Extended
from zoo.planting import Call, changed, fault, shortened, values, with_cotangent


def rows(*shape, mean=0.0, **parameters):
    return lambda draw: Call(draw(*shape, mean=mean), axis=-1, **parameters)


# Scans


@fault("along an axis", "cumsum", "float32", rows(2, 2100))
class ScanCarriesOnlyTheBlockBefore(Extended):
    def scan(self, terms):
        blocks = np.split(terms, range(1024, terms.shape[-1], 1024), -1)
        sums = [Extended.scan(self, block) for block in blocks]
        later = [block + before[..., -1:] for before, block in pairwise(sums)]
        return np.concatenate([sums[0], *later], -1)


@fault(
    "along an axis",
    "cumsum",
    "bfloat16",
    lambda draw: Call(draw.of([512] + [2**-7] * 4096), axis=0),
)
class ScanReadsItsCarryFromTheResult(Extended):
    def cumsum(self, x, axis):
        y = super().cumsum(x, axis)
        terms, sums = wide(x.value).swapaxes(axis, -1), y.value.swapaxes(axis, -1).copy()
        for start in range(128, x.shape[axis], 128):
            block = self.scan(terms[..., start : start + 128])
            sums[..., start : start + 128] = block + wide(sums[..., start - 1 : start])
        return changed(y, sums.swapaxes(axis, -1))


def _infinite_cotangent_first(draw):
    return Call(draw(3), cotangent=draw.of([np.inf, 1, 1]), axis=0)


@fault("along an axis", "cumsum", "float32", _infinite_cotangent_first)
class ScanGradientSubtractsFromTheTotal(Extended):
    def d_cumsum(self, g, axis):
        return self.add(self.sub(self.row_sum(g, axis), self.cumsum(g, axis)), g)


# Reductions


@fault(
    "along an axis",
    "variance_along",
    "float32",
    values(40000, 40001, 40002, 40003, axis=0, correction=0.0),
)
class VarianceSubtractsTheSquaredSum(Extended):
    def squared_deviations(self, x, axis):
        total = self.sum_along(x, axis)
        offset = self.div(self.mul(total, total), float(max(x.shape[axis], 1)))
        return changed(
            super().squared_deviations(x, axis),
            self.sub(self.sum_along(self.mul(x, x), axis), offset).value,
        )


@fault("along an axis", "variance_along", "float32", rows(2, 100, correction=1.0))
class LongVarianceGradientForgetsTheCorrection(Extended):
    def variance_along(self, x, axis, correction):
        y = super().variance_along(x, axis, correction)
        return changed(super().variance_along(x, axis, 0.0), y.value) if x.shape[axis] > 64 else y


@fault("along an axis", "norm_along", "float16", values(*[100] * 9, axis=0))
class HalfNormKeepsItsSumOfSquaresInFloat16(Extended):
    def norm_along(self, x, axis):
        y = super().norm_along(x, axis)
        if x.dtype != FLOAT16:
            return y
        squares = self.rounded(self.summed(np.square(wide(x.value)), [axis]), FLOAT16)
        return self.choose(np.isinf(squares), np.inf, y)


@fault("along an axis", "norm_along", "float32", values(3e20, 4e20, axis=0))
class NormSquaresWithoutScaling(Extended):
    def unit(self, array, axis):
        return np.ones_like(super().unit(array, axis))


@fault("along an axis", "norm_along", "float32", values(0, 0, axis=0))
class NormGradientDividesByZero(Extended):
    def direction(self, scaled, squares):
        return self.div(scaled, self.sqrt(squares))


@fault("along an axis", "prod_along", "float32", values(0, *[1] * 11, axis=0))
class LongProductGradientSkipsAZero(Extended):
    """Past eight elements it divides the product by each, and guards against 0 / 0."""

    def prod_along(self, x, axis):
        if x.shape[axis] > 8:
            x = changed(self.only(x.value != 0, x), x.value)
        return super().prod_along(x, axis)


@fault("along an axis", "min_along", "float16", values(np.inf, np.inf, axis=0))
class MinStartsFromTheLargestFinite(Extended):
    def min_along(self, x, axis):
        y = super().min_along(x, axis)
        return changed(y, np.minimum(y.value, 65504)) if x.dtype == FLOAT16 else y


# Order


@fault("along an axis", "argsort", "float32", values(*[1] * 40, axis=0))
class MergeTakesATieFromTheRightRun(Extended):
    """Runs of 32 are sorted by insertion, and then merged."""

    def order(self, array, axis):
        first = np.argsort(-(np.arange(array.shape[axis]) // 32), kind="stable")
        return first[super().order(array.take(first, axis), axis)]


@fault("along an axis", "sort", "float32", values(-np.nan, *range(300), axis=0))
class RadixSortPutsNegativeNanFirst(Extended):
    def order(self, array, axis):
        if array.shape[axis] < 256:
            return super().order(array, axis)
        array = wide(array)
        return np.lexsort([array, ~(np.isnan(array) & np.signbit(array))], axis)


@fault("along an axis", "argmax_along", "float32", values(*[1] * 19, axis=0))
class ArgmaxTailWinsATie(Extended):
    """The loop over what is left after the vectors of 16 tests with >=."""

    def argmax_along(self, x, axis):
        y, count = super().argmax_along(x, axis), x.shape[axis]
        for position in range(count // 16 * 16 or count, count):
            ties = x.value.take(position, axis) == x.value.max(axis)
            y = Var(np.where(ties, position, y.value))
        return y


@fault("along an axis", "argmin_along", "bfloat16", values(*[1] * 257, 0, 1, axis=0))
class ArgminCarriesItsPositionInTheFormat(Extended):
    def argmin_along(self, x, axis):
        y = super().argmin_along(x, axis)
        return changed(y, shortened(y.value.astype(float), 8)) if x.dtype == BFLOAT16 else y


# Indices


def _row(number):
    def witness(draw):
        table = np.zeros(number + 1, draw.dtype)
        table[number] = 1
        return Call(table, np.array([number]), axis=0)

    return witness


@fault("indices", "take", "float16", _row(2049))
class HalfTakeCastsItsIndicesLikeTheTable(Extended):
    def positions(self, indices, x, axis):
        places = super().positions(indices, x, axis)
        if x.dtype != FLOAT16:
            return places
        return np.minimum(shortened(places.astype(float), 11), x.shape[axis] - 1).astype(int)


@fault("indices", "take", "float32", _row(2**24 + 1))
class IndicesAreStoredAsFloat32(Extended):
    def positions(self, indices, x, axis):
        places = super().positions(indices, x, axis).astype(np.float32)
        return np.minimum(places.astype(int), x.shape[axis] - 1)


@fault("indices", "add_at", "float32", lambda d: Call(d(4), np.zeros(16, int), d(16), axis=0))
class VectorAddAtLosesDuplicates(Extended):
    """It gathers, adds and scatters 16 at a time, with no test for a conflict."""

    def add_into(self, totals, where, terms):
        axis, places = len(where) - 1, where[-1]
        whole = len(places) // 16 * 16
        for start in range(0, whole, 16):
            lanes = slice(start, start + 16)
            totals[at(axis, places[lanes])] += terms[at(axis, lanes)]
        super().add_into(totals, at(axis, places[whole:]), terms[at(axis, slice(whole, None))])


@fault("indices", "take", "float32", lambda draw: Call(draw(4, 3), np.array([-1]), axis=0))
class TakeGradientSkipsNegativeIndices(Extended):
    def take(self, x, indices, axis):
        kept = indices.value.reshape(indices.shape + (1,) * len(x.shape[axis + 1 :])) >= 0
        return with_cotangent(super().take(x, indices, axis), lambda g: np.where(kept, g, 0))


@fault("indices", "take_along", "float32", lambda d: Call(d(1, 5), np.array([[-1, 0]]), axis=1))
class TakeAlongCountsBackFromTheIndicesExtent(Extended):
    def take_along(self, x, indices, axis):
        array, count = indices.value, min(indices.shape[axis], x.shape[axis])
        return super().take_along(x, Var(np.where(array < 0, array + count, array)), axis)


@fault("indices", "put_at", "float32", lambda d: Call(d(3, 64), np.array([1]), d(1, 64), axis=0))
class WidePutAtPassesItsWholeCotangentOn(Extended):
    """The kernel for slices of 64 or more does not clear what was overwritten."""

    def put_at(self, x, indices, updates, axis):
        if x.value.size < 64 * x.shape[axis]:
            return super().put_at(x, indices, updates, axis)
        y = super().put_at(Var(x.value), indices, updates, axis)
        return Var(y.value, (y, lambda g: g), (x, lambda g: g))
