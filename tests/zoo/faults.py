"""Planted faults. Each is the correct Engine with one mistake that real libraries have made.

`FAULTS` also holds the faults of `Tuned` and of `Extended`, from the modules named `*_faults`.
"""

import numpy as np

from gradlaw.spec.errors import NotReducible
from zoo import (  # noqa: F401 (importing them registers their faults)
    elementwise_faults,
    layout_faults,
    product_faults,
    row_faults,
    sum_faults,
)
from zoo.engine import BFLOAT16, Engine, Var, wide, with_axis
from zoo.extended import (  # noqa: F401
    attention_faults,
    axis_faults,
    function_faults,
    layer_faults,
    mask_faults,
)
from zoo.planting import FAULTS, Fault, changed, fault, shortened  # noqa: F401
from zoo.slight_faults import SLIGHT  # noqa: F401


def scaled_gradient(engine, y, factor):
    return Var(y.value, (y, lambda g: engine.mul(g, factor)))


# Broadcasting gradients


@fault("broadcasting", "add")
class UnbroadcastAverages(Engine):
    def unbroadcast(self, g, shape):
        summed = self.sum_to_size(g, shape)
        return self.div(summed, float(max(1, g.value.size // max(1, summed.value.size))))


@fault("broadcasting", "mul")
class UnbroadcastSkipsInnerUnitAxes(Engine):
    def unbroadcast(self, g, shape):
        for axis in range(1, len(shape) + 1):
            if shape[-axis] == 1 and g.shape[-axis] > 1:
                g = self.narrow(g, len(g.shape) - axis, 0, 1)
        return self.sum_to_size(g, shape)


@fault("broadcasting", "broadcast_along")
class BroadcastAlongSumsTheFirstMatchingAxis(Engine):
    def broadcast_along(self, x, axis, extent):
        y = super().broadcast_along(x, axis, extent)

        def rule(g):
            return self.reshape(self.sum_along(g, g.shape.index(extent)), x.shape)

        return Var(y.value, (x, rule))


@fault("broadcasting", "broadcast_axes")
class BroadcastAxesAlignsAtTheEnd(Engine):
    def broadcast_axes(self, x, axes, shape):
        fits = x.shape == tuple(shape[len(axes) :])
        return self.broadcast_to(x, shape) if fits else super().broadcast_axes(x, axes, shape)


@fault("broadcasting", "matmul")
class MatmulKeepsOneBatchOfTheGradient(Engine):
    def matmul(self, a, b):
        if len(b.shape) == 2 and len(a.shape) == 3 and a.shape[0]:
            first = lambda g, b=b: self.reshape(self.narrow(g, 0, 0, 1), b.shape)  # noqa: E731
            b = Var(np.broadcast_to(b.value, a.shape[:1] + b.shape), (b, first))
        return super().matmul(a, b)


@fault("broadcasting", "sum_to_size")
class SumToSizeAcceptsALargerShape(Engine):
    def refuses(self, program):
        return super().refuses(program) and not isinstance(program.refusal(), NotReducible)

    def sum_to_size(self, x, shape):
        if np.broadcast_shapes(x.shape, shape) == tuple(shape) != x.shape:
            return self.broadcast_to(x, shape)
        return super().sum_to_size(x, shape)


# Signed zeros


@fault("signed zeros", "sum_to_size")
class SumToSizeAlwaysAdds(Engine):
    def sum_to_size(self, x, shape):
        return self.reduce_to(x, shape)


@fault("signed zeros", "sum")
class SumStartsFromTheFirstTerm(Engine):
    def add_up(self, terms):
        return np.add.accumulate(terms, -1)[..., -1]


@fault("signed zeros", "neg")
class NegSubtractsFromZero(Engine):
    def neg(self, x):
        return changed(super().neg(x), 0 - x.value)


@fault("signed zeros", "abs")
class AbsKeepsNegativeZero(Engine):
    def abs(self, x):
        return changed(super().abs(x), np.where(x.value < 0, -x.value, x.value))


@fault("signed zeros", "add")
class GradientsStartFromZeros(Engine):
    def accumulate(self, contributions):
        return self.add(super().accumulate(contributions), 0.0)


@fault("signed zeros", "pad")
class PadAddsIntoZeros(Engine):
    def pad(self, x, axis, start, extent):
        y = super().pad(x, axis, start, extent)
        return changed(y, np.where(y.value == 0, 0, y.value))


# Ties


@fault("ties", "maximum")
class TieFeedsBothOperands(Engine):
    def maximum(self, a, b):
        a, b = self.aligned(a, b)
        right = self.beats(a.value, b.value)
        return Var(
            np.where(right, b.value, a.value),
            (a, lambda g: self.only(~right, g)),
            (b, lambda g: self.only(right | (a.value == b.value), g)),
        )


@fault("ties", "max_pool")
class PoolTieGoesToTheLastLane(Engine):
    def pool_winner(self, lanes, inside):
        return lanes.shape[4] - 1 - super().pool_winner(lanes[..., ::-1], inside[..., ::-1])


@fault("ties", "max_pool")
class PoolLanesRunColumnMajor(Engine):
    def pool_winner(self, lanes, inside):
        size = round(lanes.shape[4] ** 0.5)
        order = np.arange(size * size).reshape(size, size).T.reshape(-1)
        return order[super().pool_winner(lanes[..., order], inside[..., order])]


@fault("ties", "max_along")
class TieRuleChangesWithSize(Engine):
    def winner(self, array, axis):
        if array.shape[axis] < 256:
            return super().winner(array, axis)
        return array.shape[axis] - 1 - super().winner(np.flip(array, axis), axis)


@fault("ties", "relu")
class ReluPassesTheGradientAtZero(Engine):
    def relu(self, x):
        return Var(super().relu(x).value, (x, lambda g: self.only(~(x.value < 0), g)))


# Windows


@fault("windows", "max_pool")
class PoolPadsWithZeros(Engine):
    def pool_winner(self, lanes, inside):
        return super().pool_winner(lanes, np.ones_like(inside))


@fault("windows", "max_pool")
class PoolStartsFromTheLowestFinite(Engine):
    def max_pool(self, x, size, stride, padding, dilation):
        y = super().max_pool(x, size, stride, padding, dilation)
        return changed(y, np.where(y.value == -np.inf, np.finfo(np.float32).min, y.value))


@fault("windows", "fold")
class OverlapsOverwrite(Engine):
    def add_into(self, totals, where, terms):
        totals[where] = terms + 0


@fault("windows", "unfold")
class UnfoldIgnoresDilation(Engine):
    def lanes(self, extent, size, stride, dilation):
        return super().lanes(extent, size, stride, dilation)[:, :1] + np.arange(size)


@fault("windows", "unfold")
class UnfoldDropsTheLastWindowWhenStrideExceedsSize(Engine):
    def lanes(self, extent, size, stride, dilation):
        lanes = super().lanes(extent, size, stride, dilation)
        return lanes[: max(1, extent // stride)] if stride > size else lanes


@fault("windows", "conv2d")
class ConvolutionFlipsItsKernel(Engine):
    def conv2d(self, x, weight, stride, padding, dilation):
        flipped = self.gather(weight, 3, np.arange(weight.shape[3])[::-1])
        return super().conv2d(x, flipped, stride, padding, dilation)


@fault("windows", "avg_pool")
class AvgPoolDividesByTheStride(Engine):
    def avg_pool(self, x, size, stride):
        return self.mul(super().avg_pool(x, size, stride), (size / stride) ** 2)


# Indices


@fault("indices", "gather")
class RepeatedIndicesAddOnce(Engine):
    def add_into(self, totals, where, terms):
        totals[where] += terms


@fault("indices", "permute")
class PermuteIsItsOwnInverse(Engine):
    def permute(self, x, axes):
        rule = lambda g: self.reshape(Engine.permute(self, g, axes), x.shape)  # noqa: E731
        return Var(x.value.transpose(axes), (x, rule))


@fault("indices", "narrow")
class NarrowGradientForgetsItsStart(Engine):
    def narrow(self, x, axis, start, length):
        y = super().narrow(x, axis, start, length)
        return Var(y.value, (x, lambda g: self.pad(g, axis, 0, x.shape[axis])))


@fault("indices", "concat")
class ConcatOffsetsDoNotAccumulate(Engine):
    def starts(self, lengths):
        return [0, *lengths[:-1]]


@fault("indices", "gather")
class IndicesWrapAtSixteenBits(Engine):
    def gather(self, x, axis, indices):
        return super().gather(x, axis, np.array(indices, int) % 2**16)


# Literals


@fault("literals", "sub")
class ReflectedSubtractionIsSwapped(Engine):
    def sub(self, a, b):
        return super().sub(b, a) if isinstance(a, float) else super().sub(a, b)


@fault("literals", "div")
class ReflectedDivisionUsesAReciprocal(Engine):
    def div(self, a, b):
        return self.mul(super().div(1.0, b), a) if isinstance(a, float) else super().div(a, b)


@fault("literals", "mul")
class TimesZeroIsFolded(Engine):
    def mul(self, a, b):
        y = super().mul(a, b)
        return changed(y, np.zeros(y.shape)) if isinstance(b, float) and b == 0 else y


@fault("literals", "add", "float64")
class LiteralsPassThroughFloat32(Engine):
    def literal(self, number, dtype):
        return super().literal(float(np.float32(number)), dtype)


@fault("literals", "pow")
class PowerRuleDividesByTheBase(Engine):
    def d_pow(self, g, a, b, y):
        return self.mul(self.mul(g, b), self.div(y, a))


# Casts


@fault("casts", "cast")
class CastTruncates(Engine):
    def cast(self, x, dtype):
        y = super().cast(x, dtype)
        if dtype != BFLOAT16 or x.dtype != np.float32:
            return y
        kept = (x.value.view(np.uint32) >> 16).astype(np.uint16).view(BFLOAT16)
        return changed(y, np.where(np.isnan(x.value), y.value, kept))


@fault("casts", "cast", "float64")
class CastRoundsTwice(Engine):
    def cast(self, x, dtype):
        return super().cast(
            super().cast(x, np.dtype(np.float32)) if dtype == BFLOAT16 else x, dtype
        )


@fault("casts", "cast")
class CastRoundsTiesAwayFromZero(Engine):
    def cast(self, x, dtype):
        y = super().cast(x, dtype)
        if dtype != BFLOAT16 or x.dtype != np.float32:
            return y
        kept = np.asarray((x.value.view(np.uint32) + 0x8000) >> 16).astype(np.uint16).view(BFLOAT16)
        return changed(y, np.where(np.isnan(x.value), y.value, kept))


# Accumulators


@fault("accumulators", "sum_along", "bfloat16")
class SumsInBfloat16(Engine):
    def total(self, array, axes):
        self.dtype = array.dtype
        return super().total(array, axes)

    def add_up(self, terms):
        return super().add_up(terms.astype(self.dtype))


@fault("accumulators", "sum", "float64")
class SumsDoublesInFloat32(Engine):
    def add_up(self, terms):
        return super().add_up(terms.astype(np.float32))


@fault("accumulators", "mean", "bfloat16")
class MeanRoundsItsSumFirst(Engine):
    def mean(self, x):
        return self.div(self.sum(x), float(x.value.size))


# Special values


@fault("special values", "maximum")
class MaximumIgnoresNan(Engine):
    def beats(self, a, b):
        return (b > a) | np.isnan(a)


@fault("special values", "relu")
class GradientsAreMasked(Engine):
    def only(self, mask, g):
        return self.mul(g, Var(np.broadcast_to(mask, g.shape).astype(g.dtype)))


@fault("special values", "matmul")
class MatmulSkipsZeros(Engine):
    def products(self, a, b):
        return np.where(a[..., :, None, :] == 0, 0, super().products(a, b))


@fault("special values", "mul")
class ProductsFlushSubnormals(Engine):
    def mul(self, a, b):
        y = super().mul(a, b)
        return changed(y, np.where(np.abs(wide(y.value)) < 2.0**-126, y.value * 0, y.value))


@fault("special values", "logsumexp")
class LogsumexpSubtractsInfinity(Engine):
    def shift(self, x, axis):
        return self.peak(x, axis)


@fault("special values", "exp")
class ExpClampsItsArgument(Engine):
    def exp(self, x):
        return super().exp(changed(self.alias(x), np.minimum(wide(x.value), 88)))


@fault("special values", "sum")
class CompensatedSumTurnsInfinityIntoNan(Engine):
    def add_up(self, terms):
        total = super().add_up(terms)
        return total + (total - total)


# Size thresholds


@fault("size thresholds", "max_along")
class MaxLosesNanFrom4096Elements(Engine):
    def winner(self, array, axis):
        large = array.shape[axis] >= 4096
        return super().winner(np.where(large & np.isnan(array), -np.inf, wide(array)), axis)


@fault("size thresholds", "sum")
class SumDropsItsRemainderPast4096Terms(Engine):
    def add_up(self, terms):
        count = terms.shape[-1]
        return super().add_up(terms[..., : count - count % 8] if count > 4096 else terms)


@fault("size thresholds", "add")
class AddSkipsTheLastElementOfWholeBlocks(Engine):
    def add(self, a, b):
        y = super().add(a, b)
        if y.value.size < 1024 or y.value.size % 1024:
            return y
        value = y.value.copy()
        value.flat[-1] = 0
        return changed(y, value)


@fault("size thresholds", "matmul")
class MatmulCountsKInSixteenBits(Engine):
    def products(self, a, b):
        terms = super().products(a, b)
        return terms[..., : terms.shape[-1] % 2**16]


@fault("size thresholds", "softmax")
class SoftmaxNormalisesBlocksOf1024(Engine):
    def softmax(self, x, axis):
        extent = x.shape[axis]
        if extent <= 1024:
            return super().softmax(x, axis)
        blocks = [self.narrow(x, axis, i, min(1024, extent - i)) for i in range(0, extent, 1024)]
        return self.concat(*(Engine.softmax(self, block, axis) for block in blocks), axis=axis)


# Strides


@fault("strides", "reshape")
class ReshapeReadsMemoryOrder(Engine):
    def reshape(self, x, shape):
        return changed(super().reshape(x, shape), x.value.ravel("K").reshape(shape))


@fault("strides", "exp")
class ExpAssumesAContiguousOperand(Engine):
    def exp(self, x):
        return super().exp(changed(self.alias(x), x.value.ravel("K").reshape(x.shape)))


@fault("strides", "sum_along")
class SumCountsAZeroStrideAxisOnce(Engine):
    def sum_along(self, x, axis):
        repeated = x.shape[axis] > 1 and x.value.size and x.value.strides[axis] == 0
        return super().sum_along(self.narrow(x, axis, 0, 1) if repeated else x, axis)


# Mutation


@fault("mutation", "relu")
class ReluWorksInPlace(Engine):
    def relu(self, x):
        y = super().relu(x)
        if x.value.flags.writeable:
            x.value[...] = y.value
        return y


@fault("mutation", "add")
class AccumulationOverwritesTheCotangent(Engine):
    def accumulate(self, contributions):
        total = super().accumulate(contributions)
        if len(contributions) > 1 and contributions[0].value.flags.writeable:
            contributions[0].value[...] = total.value
        return total


@fault("mutation", "exp")
class BackwardReusesTheOutputsMemory(Engine):
    def d_exp(self, g, x, y):
        gradient = super().d_exp(g, x, y)
        y.value[...] = gradient.value
        return gradient


# Fan-out


@fault("fan-out", "mul")
class TheLastContributionWins(Engine):
    def accumulate(self, contributions):
        return contributions[-1]


@fault("fan-out", "mul")
class OnlyTwoContributionsAreKept(Engine):
    def accumulate(self, contributions):
        return super().accumulate(contributions[:2])


@fault("fan-out", "add")
class GradientsAccumulateAcrossCalls(Engine):
    def grad(self, y, cotangent, x):
        gradient = super().grad(y, cotangent, x)
        x.stale = self.add(x.stale, gradient) if hasattr(x, "stale") else gradient
        return x.stale


# Higher orders


@fault("higher orders", "exp")
class SavedOutputIsAConstant(Engine):
    def d_exp(self, g, x, y):
        return self.mul(g, Var(y.value))


@fault("higher orders", "softmax")
class SoftmaxBackwardIsNotDifferentiable(Engine):
    def softmax(self, x, axis):
        y = Var(super().softmax(x, axis).value)

        def rule(g):
            return self.mul(y, self.sub(g, self.row_sum(self.mul(g, y), axis)))

        return Var(y.value, (x, rule))


# Reduced precision


@fault("reduced precision", "matmul")
class MatmulUsesTf32(Engine):
    def products(self, a, b):
        return super().products(shortened(wide(a), 11), shortened(wide(b), 11))


@fault("reduced precision", "exp")
class ExpHasEighteenBits(Engine):
    def exp(self, x):
        y = super().exp(x)
        return changed(y, shortened(wide(y.value), 18))


@fault("reduced precision", "sqrt")
class SqrtGoesByWayOfItsReciprocal(Engine):
    def sqrt(self, x):
        y = super().sqrt(x)
        return changed(y, 1 / (1 / y.value))


@fault("reduced precision", "mul")
class BackwardReadsBfloat16Operands(Engine):
    def mul(self, a, b):
        return changed(
            super().mul(
                *(changed(self.alias(x), shortened(wide(x.value), 8)) for x in self.aligned(a, b))
            ),
            super().mul(a, b).value,
        )


# Unstable formulas


@fault("unstable formulas", "softmax")
class SoftmaxSubtractsNoMaximum(Engine):
    def peak(self, x, axis):
        return Var(np.zeros(with_axis(x.shape, axis, 1), x.dtype))


@fault("unstable formulas", "log_softmax")
class LogSoftmaxIsTheLogOfSoftmax(Engine):
    def log_softmax(self, x, axis):
        return self.widened(x, lambda x: self.log(self.softmax(x, axis)))


@fault("unstable formulas", "log_softmax")
class LogSoftmaxSubtractsLogsumexp(Engine):
    def log_softmax(self, x, axis):
        return self.widened(x, lambda x: self.sub(x, self.unsqueeze(self.logsumexp(x, axis), axis)))


@fault("unstable formulas", "layer_norm")
class VarianceInOnePass(Engine):
    def variance(self, x, centred):
        mean = self.row_mean(x)
        return self.sub(self.row_mean(self.mul(x, x)), self.mul(mean, mean))


@fault("unstable formulas", "tanh")
class TanhFromExp(Engine):
    def tanh(self, x):
        return self.sub(self.mul(2.0, self.sigmoid(self.mul(2.0, x))), 1.0)


@fault("unstable formulas", "sigmoid")
class SigmoidGradientOverflows(Engine):
    def d_sigmoid(self, g, x, y):
        decay = self.exp(self.neg(x))
        return self.mul(g, self.div(decay, self.mul(self.add(decay, 1.0), self.add(decay, 1.0))))


@fault("unstable formulas", "rms_norm")
class EpsIsOutsideTheRoot(Engine):
    def scaled(self, x, variance, eps):
        return self.div(x, self.add(self.sqrt(variance), eps))


# Gradients that are wrong by 1 part in 10,000


def _slightly_wrong(op):
    def method(self, *operands, **parameters):
        return scaled_gradient(self, getattr(Engine, op)(self, *operands, **parameters), 1.0001)

    name = f"{op.title().replace('_', '')}GradientIsSlightlyLarge"
    fault("1 in 10,000", op)(type(name, (Engine,), {op: method}))


for _op in ("tanh", "pow", "matmul", "mean", "softmax", "layer_norm", "cross_entropy"):
    _slightly_wrong(_op)
