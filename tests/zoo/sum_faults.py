"""Faults in sums, means, maxima and pools."""

import numpy as np

from zoo.engine import BFLOAT16, FLOAT16, Var, at
from zoo.planting import Call, changed, fault, rounded_up
from zoo.tuned import Tuned


def has_tail(count, remainder):
    return count >= 32 and count % 8 == remainder


# Sums


@fault("tails", "sum_along", "float32", lambda draw: Call(draw(3, 34), axis=1))
class SumTailOfTwoReadsOneTermTwice(Tuned):
    def add_up(self, terms):
        if has_tail(terms.shape[-1], 2):
            return super().add_up(terms[..., :-1]) + terms[..., -2]
        return super().add_up(terms)


@fault("tails", "mean_along", "bfloat16", lambda draw: Call(draw(3, 36), axis=1))
class MeanSkipsAHalfVectorTail(Tuned):
    """The half vector is taken when more than 4 terms are left, and single terms when fewer are."""

    def mean_along_forward(self, x, axis):
        count = x.shape[axis]
        read = x[at(axis, slice(-4))] if has_tail(count, 4) else x
        return self.divided(self.summed(read, [axis]), count)


@fault("races", "sum", "float32", lambda draw: Call(draw(20_000, mean=1), repeats=100))
class LongSumSometimesLosesABlock(Tuned):
    def __init__(self):
        self.scheduler = np.random.default_rng(1)

    def add_up(self, terms):
        if terms.shape[-1] > 8192 and self.scheduler.integers(20) == 0:
            start = 1024 * self.scheduler.integers(terms.shape[-1] // 1024)
            terms = np.delete(terms, slice(start, start + 1024), -1)
        return super().add_up(terms)


@fault("block limits", "sum", "float32", lambda draw: Call(draw(300_000, mean=1)))
class SecondPassReadsOneBlockOfPartials(Tuned):
    def add_up(self, terms):
        return super().add_up(terms[..., : 512 * 512])


@fault("tiles", "sum_along", "float64", lambda draw: Call(draw(130, 20), axis=0))
class ColumnSumsRepeatTheRowBetweenTiles(Tuned):
    def sum_along_forward(self, x, axis):
        total = super().sum_along_forward(x, axis)
        if axis == x.ndim - 1 or x.shape[-1] < 16:
            return total
        return total + self.summed(x[at(axis, slice(128, None, 128))], [axis])


@fault("axes", "softmax", "float32", lambda draw: Call(draw(2, 3, 4), axis=-1))
class NegativeAxisLosesItsSign(Tuned):
    def counted_from_start(self, axis, rank):
        return abs(axis) % rank


@fault("axes", "sum_along", "float32", lambda draw: Call(draw(2, 3, 2, 2, 2), axis=4))
class AxesPastFourAreMergedInTheWrongOrder(Tuned):
    def summed(self, array, axes):
        if array.ndim > 4:
            array = array.swapaxes(0, 1).reshape(array.shape)
        return super().summed(array, axes)


@fault(
    "accumulators",
    "add",
    "bfloat16",
    lambda draw: Call(draw(2048, 2), draw(2), cotangent=draw.of(np.ones((2048, 2)))),
)
class TallBiasGradientUsesBfloat16Atomics(Tuned):
    def unbroadcast(self, g, shape):
        gradient, count = super().unbroadcast(g, shape), int(np.prod(shape))
        if g.dtype != BFLOAT16 or not 0 < 2048 * count <= g.value.size:
            return gradient
        if g.shape[len(g.shape) - len(shape) :] != tuple(shape):
            return gradient
        return changed(gradient, np.add.accumulate(g.value.reshape(-1, *shape))[-1])


# Means


@fault("narrow storage", "mean", "float16", lambda draw: Call(draw(70_000, mean=1)))
class MeanHoldsItsCountInFloat16(Tuned):
    def mean_forward(self, x):
        count = FLOAT16.type(x.size) if x.dtype == FLOAT16 else x.size
        return self.divided(self.summed(x, range(x.ndim)), count)


@fault("narrow storage", "mean_along", "float16", lambda draw: Call(draw(600, mean=400), axis=0))
class MeanStoresItsPartialSumsInFloat16(Tuned):
    def mean_along_forward(self, x, axis):
        count = x.shape[axis]
        if x.dtype != FLOAT16 or count <= 512:
            return super().mean_along_forward(x, axis)
        partials = [self.total(part, [axis]) for part in np.array_split(x, 2, axis)]
        return self.divided(self.summed(np.stack(partials), [0]), count)


@fault("tails", "mean_along", "float32", lambda draw: Call(draw(2, 200), axis=1))
class MeanGradientDividesByThePaddedCount(Tuned):
    def mean_along_backward(self, g, x, y, axis):
        gradient, count = super().mean_along_backward(g, x, y, axis), x.shape[axis]
        return gradient * (count / rounded_up(count, 32)) if count > 128 else gradient


# Maxima


@fault("tails", "max_along", "float32", lambda draw: Call(draw.of(range(38)), axis=0))
class MaxTailOfSixStopsAtFour(Tuned):
    def winner(self, array, axis):
        short = has_tail(array.shape[axis], 6)
        return super().winner(array[at(axis, slice(-2))] if short else array, axis)


@fault("masks", "max_along", "bfloat16", lambda draw: Call(draw(100, mean=-9), axis=0))
class MaxFillsMaskedLanesWithZero(Tuned):
    def max_along(self, x, axis):
        y, count = super().max_along(x, axis), x.shape[axis]
        return changed(y, np.where(y.value < 0, 0, y.value)) if count > 64 and count % 64 else y


@fault("narrow storage", "max_along", "float16", lambda draw: Call(draw.of([1] * 70_000), axis=0))
class LongMaxCountsItsTiesInFloat16(Tuned):
    """No 16-bit index can be saved, so the gradient is shared among all that equal the result."""

    def max_along(self, x, axis):
        y = super().max_along(x, axis)
        if x.dtype != FLOAT16 or x.shape[axis] <= 65_535:
            return y
        tied = (x.value == np.expand_dims(y.value, axis)) | np.isnan(x.value)
        ties = Var(tied.sum(axis).astype(FLOAT16))

        def rule(g):
            return self.only(tied, self.broadcast_along(self.div(g, ties), axis, x.shape[axis]))

        return Var(y.value, (x, rule))


@fault("narrow indices", "max_along", "float32", lambda draw: Call(draw.of(range(40_000)), axis=0))
class MaxSavesItsWinnerInInt16(Tuned):
    def max_along(self, x, axis):
        saved = self.winner(x.value, axis).astype(np.int16)
        won = np.indices(x.shape, sparse=True)[axis] == saved

        def rule(g):
            return self.only(won, self.broadcast_along(g, axis, x.shape[axis]))

        return Var(super().max_along(x, axis).value, (x, rule))


# Pools


@fault(
    "narrow indices",
    "max_pool",
    "float16",
    lambda draw: Call(draw(1, 4, 10, 10), size=5, stride=5, padding=0, dilation=1),
)
class PoolSavesItsLaneInFourBits(Tuned):
    saved_lanes = None

    def pool_winner(self, lanes, inside):
        return super().pool_winner(lanes, inside) % (self.saved_lanes or lanes.shape[4])

    def max_pool(self, x, **window):
        self.saved_lanes = None
        value = super().max_pool(x, **window).value
        self.saved_lanes = 16
        return changed(super().max_pool(x, **window), value)


@fault("windows", "avg_pool", "float32", lambda draw: Call(draw(1, 1, 4, 17), size=2, stride=2))
class TiledAvgPoolCropsTheWrongSide(Tuned):
    def avg_pool(self, x, size, stride):
        width = x.shape[3]
        if size == stride and width >= 16:
            x = self.narrow(x, 3, width % size, width - width % size)
        return super().avg_pool(x, size, stride)
