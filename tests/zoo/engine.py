"""A small, correct autodiff library on numpy. It shares no kernel and no rule with gradlaw.

Each fault, and each correct variant, is a subclass that overrides a method or two.
"""

import functools
import itertools
import math

import ml_dtypes
import numpy as np

import gradlaw as gl
from gradlaw.spec.cases import Refused
from gradlaw.spec.families import PUBLIC_OPS

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
FLOAT16 = np.dtype(np.float16)
NARROW = (BFLOAT16, FLOAT16)
EIGHT_BITS = (np.dtype(ml_dtypes.float8_e4m3fn), np.dtype(ml_dtypes.float8_e5m2))
PRODUCTS_AT_ONCE = 2**22
_serials = itertools.count()


class Var:
    def __init__(self, value, *edges):
        """Each edge is an operand, and the function from a cotangent to its contribution."""
        self.value, self.edges, self.serial = np.asarray(value), edges, next(_serials)
        self.shape, self.dtype = self.value.shape, self.value.dtype


def wide(array):
    return array.astype(np.float32) if array.dtype in NARROW + EIGHT_BITS else array


def is_kind(dtype):
    return dtype.kind in "bi"


def with_axis(shape, axis, *extents):
    return (*shape[:axis], *extents, *shape[axis + 1 :])


def at(axis, index):
    return (slice(None),) * axis + (index,)


class Engine:
    kinds = ()

    # Rounding and summing

    def rounded(self, array, dtype):
        array = np.asarray(array)
        if dtype == BFLOAT16 and array.dtype == np.float64:
            quantum = np.maximum(np.frexp(array)[1] - 8, -133)
            array = np.ldexp(np.rint(np.ldexp(array, -quantum)), quantum)
        return array.astype(dtype)

    def add_up(self, terms):
        """Sums the last axis of an array in the accumulator's format."""
        return np.add.accumulate(terms, -1)[..., -1] + 0

    def total(self, array, axes):
        kept = [axis for axis in range(array.ndim) if axis not in axes]
        shape = [array.shape[axis] for axis in kept]
        terms = wide(array).transpose([*kept, *axes])
        terms = terms.reshape([*shape, math.prod(array.shape[axis] for axis in axes)])
        return self.rounded(self.add_up(terms) if terms.size else np.zeros(shape), array.dtype)

    def in_float64(self, name, *arrays):
        sigmoid = lambda x: np.exp(np.minimum(x, 0)) / (1 + np.exp(-np.abs(x)))  # noqa: E731
        return (sigmoid if name == "sigmoid" else getattr(np, name))(*arrays)

    def function(self, name, *arrays):
        flat = [wide(array).astype(np.float64).flatten() for array in arrays]
        return self.rounded(self.in_float64(name, *flat), arrays[0].dtype).reshape(arrays[0].shape)

    def counted_from_start(self, axis, rank):
        """The adapter passes every axis through this, so no op sees a negative one."""
        return axis + rank if axis < 0 else axis

    # The tape

    def grad(self, y, cotangent, x):
        reached, pending = {y}, [y]
        while pending:
            for operand, _ in pending.pop().edges:
                if operand not in reached and operand.serial >= x.serial:
                    reached.add(operand)
                    pending.append(operand)
        order, depends = sorted(reached, key=lambda var: var.serial), {x}
        for var in order:
            if any(operand in depends for operand, _ in var.edges):
                depends.add(var)
        arrived = {y: [cotangent]}
        for var in reversed(order):
            if var is not x and var in depends and var in arrived:
                gradient = self.accumulate(arrived[var])
                for operand, rule in var.edges:
                    if operand in depends:
                        arrived.setdefault(operand, []).append(rule(gradient))
        if x not in arrived:
            return Var(np.zeros(x.shape, x.dtype))
        return self.alias(self.accumulate(arrived[x]))

    def accumulate(self, contributions):
        total = contributions[0]
        for contribution in contributions[1:]:
            total = self.add(total, contribution)
        return total

    def alias(self, x):
        return Var(x.value, (x, lambda g: g))

    # Elementwise

    def literal(self, number, dtype):
        return Var(self.rounded(np.float64(number), dtype))

    def aligned(self, a, b):
        dtype = a.dtype if isinstance(a, Var) else b.dtype
        a, b = (x if isinstance(x, Var) else self.literal(x, dtype) for x in (a, b))
        shape = np.broadcast_shapes(a.shape, b.shape)
        return (x if x.shape == shape else self.broadcast_to(x, shape) for x in (a, b))

    def add(self, a, b):
        a, b = self.aligned(a, b)
        return Var(a.value + b.value, (a, lambda g: g), (b, lambda g: g))

    def sub(self, a, b):
        a, b = self.aligned(a, b)
        return Var(a.value - b.value, (a, lambda g: g), (b, self.neg))

    def mul(self, a, b):
        a, b = self.aligned(a, b)
        return Var(a.value * b.value, (a, lambda g: self.mul(g, b)), (b, lambda g: self.mul(g, a)))

    def div(self, a, b):
        a, b = self.aligned(a, b)
        y = Var(
            a.value / b.value, (a, lambda g: self.div(g, b)), (b, lambda g: self.d_div(g, a, b, y))
        )
        return y

    def d_div(self, g, a, b, y):
        return self.neg(self.mul(g, self.div(y, b)))

    def neg(self, x):
        return Var(-x.value, (x, self.neg))

    def smooth(self, name, x):
        y = Var(self.function(name, x.value), (x, lambda g: getattr(self, f"d_{name}")(g, x, y)))
        return y

    def exp(self, x):
        return self.smooth("exp", x)

    def d_exp(self, g, x, y):
        return self.mul(g, y)

    def log(self, x):
        return self.smooth("log", x)

    def d_log(self, g, x, y):
        return self.div(g, x)

    def sqrt(self, x):
        return self.smooth("sqrt", x)

    def d_sqrt(self, g, x, y):
        return self.div(g, self.add(y, y))

    def tanh(self, x):
        return self.smooth("tanh", x)

    def d_tanh(self, g, x, y):
        return self.mul(g, self.sub(1.0, self.mul(y, y)))

    def sigmoid(self, x):
        return self.smooth("sigmoid", x)

    def d_sigmoid(self, g, x, y):
        return self.mul(self.mul(g, y), self.sub(1.0, y))

    def pow(self, a, b):
        a, b = self.aligned(a, b)
        y = Var(
            self.function("power", a.value, b.value),
            (a, lambda g: self.d_pow(g, a, b, y)),
            (b, lambda g: self.mul(self.mul(g, y), self.log(self.choose(a.value == 0, 1.0, a)))),
        )
        return y

    def d_pow(self, g, a, b, y):
        base = self.choose((a.value == 0) & (b.value == 0), 1.0, a)
        return self.mul(self.mul(g, b), self.pow(base, self.sub(b, 1.0)))

    def cast(self, x, dtype):
        return Var(self.rounded(x.value, dtype), (x, lambda g: self.cast(g, x.dtype)))

    # Selection

    def choose(self, mask, a, b):
        a, b = self.aligned(a, b)
        return Var(
            np.where(mask, a.value, b.value),
            (a, lambda g: self.only(mask, g)),
            (b, lambda g: self.only(~mask, g)),
        )

    def only(self, mask, g):
        return Var(
            np.where(mask, g.value, np.zeros((), g.dtype)), (g, lambda h: self.only(mask, h))
        )

    def beats(self, a, b):
        return (b > a) | (np.isnan(b) & ~np.isnan(a))

    def maximum(self, a, b):
        a, b = self.aligned(a, b)
        return self.choose(self.beats(a.value, b.value), b, a)

    def minimum(self, a, b):
        a, b = self.aligned(a, b)
        return self.choose(self.beats(-a.value, -b.value), b, a)

    def relu(self, x):
        return self.maximum(0.0, x)

    def abs(self, x):
        def rule(g):
            return self.only(x.value != 0, self.choose(x.value < 0, self.neg(g), g))

        return Var(np.abs(x.value), (x, rule))

    def winner(self, array, axis):
        return wide(array).argmax(axis, keepdims=True)

    def max_along(self, x, axis):
        winner = self.winner(x.value, axis)
        won = np.arange(x.shape[axis]).reshape(with_axis([1] * len(x.shape), axis, -1)) == winner
        return Var(
            np.take_along_axis(x.value, winner, axis).squeeze(axis),
            (x, lambda g: self.only(won, self.broadcast_along(g, axis, x.shape[axis]))),
        )

    # Movement

    def reshape(self, x, shape):
        return Var(x.value.reshape(shape), (x, lambda g: self.reshape(g, x.shape)))

    def squeeze(self, x, axis):
        return self.reshape(x, with_axis(x.shape, axis))

    def unsqueeze(self, x, axis):
        return self.reshape(x, (*x.shape[:axis], 1, *x.shape[axis:]))

    def inverse(self, axes):
        return [int(axis) for axis in np.argsort(axes)]

    def permute(self, x, axes):
        return Var(x.value.transpose(axes), (x, lambda g: self.permute(g, self.inverse(axes))))

    def narrow(self, x, axis, start, length):
        value = x.value[at(axis, slice(start, start + length))]
        return Var(value, (x, lambda g: self.pad(g, axis, start, x.shape[axis])))

    def flip(self, x, axis):
        return Var(np.flip(x.value, axis), (x, lambda g: self.flip(g, axis)))

    def pad(self, x, axis, start, extent):
        value = np.zeros(with_axis(x.shape, axis, extent), x.dtype)
        value[at(axis, slice(start, start + x.shape[axis]))] = x.value
        return Var(value, (x, lambda g: self.narrow(g, axis, start, x.shape[axis])))

    def starts(self, lengths):
        return itertools.accumulate(lengths[:-1], initial=0)

    def concat(self, *parts, axis):
        edges = [
            (x, lambda g, start=start, x=x: self.narrow(g, axis, start, x.shape[axis]))
            for x, start in zip(parts, self.starts([x.shape[axis] for x in parts]), strict=True)
        ]
        return Var(np.concatenate([x.value for x in parts], axis), *edges)

    def gather(self, x, axis, indices):
        value = x.value.take(np.array(indices, int), axis)
        return Var(value, (x, lambda g: self.scatter(g, axis, indices, x.shape[axis])))

    def add_into(self, totals, where, terms):
        np.add.at(totals, where, terms)

    def scatter(self, x, axis, indices, extent):
        totals = np.zeros(with_axis(x.shape, axis, extent), wide(x.value).dtype)
        self.add_into(totals, at(axis, np.array(indices, int)), wide(x.value))
        return Var(totals.astype(x.dtype), (x, lambda g: self.gather(g, axis, indices)))

    def lanes(self, extent, size, stride, dilation):
        starts = np.arange(0, extent - dilation * (size - 1), stride)
        return starts[:, None] + dilation * np.arange(size)

    def unfold(self, x, axis, size, stride, dilation=1):
        lanes = self.lanes(x.shape[axis], size, stride, dilation)
        taken = self.gather(x, axis, lanes.reshape(-1))
        return self.reshape(taken, with_axis(x.shape, axis, *lanes.shape))

    def fold(self, x, axis, size, stride, extent, dilation):
        lanes = self.lanes(extent, size, stride, dilation).reshape(-1)
        flat = self.reshape(x, (*x.shape[:axis], len(lanes), *x.shape[axis + 2 :]))
        return self.scatter(flat, axis, lanes, extent)

    # Broadcasts and sums

    def broadcast_to(self, x, shape):
        return Var(np.broadcast_to(x.value, shape), (x, lambda g: self.unbroadcast(g, x.shape)))

    def unbroadcast(self, g, shape):
        return self.sum_to_size(g, shape)

    def broadcast_along(self, x, axis, extent):
        shape = (*x.shape[:axis], extent, *x.shape[axis:])
        value = np.broadcast_to(np.expand_dims(x.value, axis), shape)
        return Var(value, (x, lambda g: self.sum_along(g, axis)))

    def broadcast_axes(self, x, axes, shape):
        return self.broadcast_to(self.reshape(x, np.expand_dims(x.value, axes).shape), shape)

    def reduce_to(self, x, shape):
        padded = (1,) * (len(x.shape) - len(shape)) + tuple(shape)
        axes = [axis for axis, extent in enumerate(padded) if extent != x.shape[axis]]
        value = self.total(x.value, axes).reshape(shape)
        return Var(value, (x, lambda g: self.broadcast_to(g, x.shape)))

    def sum_to_size(self, x, shape):
        return self.alias(x) if x.shape == tuple(shape) else self.reduce_to(x, shape)

    def sum(self, x):
        return self.reduce_to(x, ())

    def sum_along(self, x, axis):
        return self.squeeze(self.reduce_to(x, with_axis(x.shape, axis, 1)), axis)

    def products(self, a, b):
        """For each result, its products along a last axis."""
        return wide(a)[..., :, None, :] * wide(b).swapaxes(-1, -2)[..., None, :, :]

    def transposed(self, x):
        rank = len(x.shape)
        return self.permute(x, [*range(rank - 2), rank - 1, rank - 2])

    def multiplied(self, a, b):
        """The matrix product of two arrays of one batch shape, in chunks that bound its memory."""
        count = a.size * b.shape[-1]
        axis = next((axis for axis, extent in enumerate(a.shape[:-1]) if extent > 1), None)
        if count <= PRODUCTS_AT_ONCE or axis is None:
            terms = self.products(a, b)
            return self.rounded(self.total(terms, [terms.ndim - 1]), a.dtype)
        step = max(1, PRODUCTS_AT_ONCE * a.shape[axis] // count)
        chunks = [at(axis, slice(start, start + step)) for start in range(0, a.shape[axis], step)]
        in_batch = axis < a.ndim - 2
        parts = [self.multiplied(a[chunk], b[chunk] if in_batch else b) for chunk in chunks]
        return np.concatenate(parts, axis)

    def matmul(self, a, b):
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        a, b = (self.broadcast_to(x, batch + x.shape[-2:]) for x in (a, b))
        return Var(
            self.multiplied(a.value, b.value),
            (a, lambda g: self.matmul(g, self.transposed(b))),
            (b, lambda g: self.matmul(self.transposed(a), g)),
        )

    # Composites

    def widened(self, x, formula):
        if x.dtype not in NARROW:
            return formula(x)
        return self.cast(formula(self.cast(x, np.dtype(np.float32))), x.dtype)

    def silu(self, x):
        return self.widened(x, lambda x: self.mul(x, self.sigmoid(x)))

    def mean(self, x):
        return self.widened(x, lambda x: self.div(self.sum(x), float(x.value.size)))

    def mean_along(self, x, axis):
        return self.widened(x, lambda x: self.div(self.sum_along(x, axis), float(x.shape[axis])))

    def padded(self, x, padding):
        for axis in (2, 3):
            x = self.pad(x, axis, padding, x.shape[axis] + 2 * padding)
        return x

    def windows(self, x, height, width, stride, dilation):
        """[batch, channels, rows, columns, lanes]."""
        x = self.unfold(self.unfold(x, 2, height, stride, dilation), 4, width, stride, dilation)
        x = self.permute(x, [0, 1, 2, 4, 3, 5])
        return self.reshape(x, (*x.shape[:4], height * width))

    def max_pool(self, x, size, stride, padding, dilation):
        def lanes_of(image):
            return self.windows(self.padded(image, padding), size, size, stride, dilation)

        lanes, inside = lanes_of(x), lanes_of(Var(np.ones(x.shape, np.float32))).value > 0
        winner = self.pool_winner(wide(lanes.value), inside)
        won = np.arange(size * size) == winner
        return Var(
            np.take_along_axis(lanes.value, winner, 4).squeeze(4),
            (lanes, lambda g: self.only(won, self.broadcast_along(g, 4, size * size))),
        )

    def pool_winner(self, lanes, inside):
        top = np.where(inside, lanes, -np.inf).max(4, keepdims=True)
        return (inside & ((lanes == top) | np.isnan(lanes))).argmax(4, keepdims=True)

    def avg_pool(self, x, size, stride):
        return self.widened(x, lambda x: self.mean_along(self.windows(x, size, size, stride, 1), 4))

    def conv2d(self, x, weight, stride, padding, dilation):
        filters, channels, height, width = weight.shape
        lanes = self.windows(self.padded(x, padding), height, width, stride, dilation)
        (batch, _, rows, columns, _), terms = lanes.shape, channels * height * width
        lanes = self.reshape(self.permute(lanes, [0, 2, 3, 1, 4]), (batch * rows * columns, terms))
        y = self.matmul(lanes, self.transposed(self.reshape(weight, (filters, terms))))
        return self.permute(self.reshape(y, (batch, rows, columns, filters)), [0, 3, 1, 2])

    def peak(self, x, axis):
        return Var(x.value.max(axis, keepdims=True, initial=-np.inf))

    def row_sum(self, x, axis):
        return self.unsqueeze(self.sum_along(x, axis), axis)

    def softmax(self, x, axis):
        def formula(x):
            weights = self.exp(self.sub(x, self.peak(x, axis)))
            return self.div(weights, self.row_sum(weights, axis))

        return self.widened(x, formula)

    def log_softmax(self, x, axis):
        def formula(x):
            shifted = self.sub(x, self.peak(x, axis))
            return self.sub(shifted, self.log(self.row_sum(self.exp(shifted), axis)))

        return self.widened(x, formula)

    def shift(self, x, axis):
        top = self.peak(x, axis).value
        return Var(np.where(np.isfinite(top), top, np.zeros((), top.dtype)))

    def logsumexp(self, x, axis):
        def formula(x):
            shift = self.shift(x, axis)
            total = self.row_sum(self.exp(self.sub(x, shift)), axis)
            return self.squeeze(self.add(self.log(total), shift), axis)

        return self.widened(x, formula)

    def cross_entropy(self, x, targets):
        def formula(x):
            flat = self.reshape(self.log_softmax(x, 1), (x.value.size,))
            chosen = np.arange(len(targets)) * x.shape[1] + np.array(targets, int)
            return self.neg(self.mean(self.gather(flat, 0, chosen)))

        return self.widened(x, formula)

    def row_mean(self, x):
        return self.unsqueeze(self.mean_along(x, len(x.shape) - 1), len(x.shape) - 1)

    def scaled(self, x, variance, eps):
        return self.div(x, self.sqrt(self.add(variance, eps)))

    def variance(self, x, centred):
        return self.row_mean(self.mul(centred, centred))

    def layer_norm(self, x, eps):
        def formula(x):
            centred = self.sub(x, self.row_mean(x))
            return self.scaled(centred, self.variance(x, centred), eps)

        return self.widened(x, formula)

    def rms_norm(self, x, eps):
        return self.widened(x, lambda x: self.scaled(x, self.row_mean(self.mul(x, x)), eps))

    def refuses(self, program):
        """Checking arguments is not what this library is for, so it borrows the spec's check."""
        return program.refusal() is not None


_AXES_GAINED = {"unsqueeze": 1, "broadcast_along": 1, "fold": -1}
"""The ops whose `axis` counts among the axes of the result."""


class EngineAdapter(gl.Adapter):
    def __init__(self, engine):
        self.engine = engine
        super().__init__(
            type(engine).__name__,
            dtypes=["float32", "bfloat16", "float16", "float64", *engine.kinds],
            ops={name: self.entry(name) for name in PUBLIC_OPS if hasattr(engine, name)},
            from_numpy=Var,
            to_numpy=lambda x: x.value,
        )

    def entry(self, name):
        """The engine's op, which here also takes negative axes."""
        op, counted = getattr(self.engine, name), self.engine.counted_from_start

        @functools.wraps(op)
        def call(*operands, **parameters):
            if "axis" in parameters:
                rank = len(operands[0].shape) + _AXES_GAINED.get(name, 0)
                parameters["axis"] = counted(parameters["axis"], rank)
            if "axes" in parameters:
                rank = len(parameters.get("shape", operands[0].shape))
                axes = parameters["axes"] if rank else ()
                parameters["axes"] = tuple(counted(axis, rank) for axis in axes)
            return op(*operands, **parameters)

        return call

    def answer(self, program):
        return Refused("Invalid") if self.engine.refuses(program) else super().answer(program)
