"""One numpy kernel for each primitive, and the composites that are fused."""

from collections.abc import Callable, Sequence
from contextvars import Context
from functools import partial
from typing import TypeVar

import numpy as np

from gradlaw.fast import (
    averages,
    convolution,
    decisions,
    fma,
    functions,
    pooling,
    products,
    sums,
    tuning,
    units,
)
from gradlaw.fast.arrays import (
    FORMAT_OF,
    Array,
    bits_of,
    constant,
    converted,
    finish,
    has_nan,
    to_array,
    to_words,
    widen,
)
from gradlaw.fast.blocks import in_chunks
from gradlaw.fast.float_mode import require_ieee_mode
from gradlaw.fast.movement import Movement
from gradlaw.spec.declaration import Composite, Primitive
from gradlaw.spec.families import TRANSCENDENTAL
from gradlaw.spec.formats import Format
from gradlaw.spec.kernels import Fused, Kernels
from gradlaw.spec.ops.masks import Comparison
from gradlaw.spec.rounding import Number
from gradlaw.spec.shapes import replace_axis
from gradlaw.spec.words import Words

Result = TypeVar("Result")
Fusions = dict[str, Callable[..., Fused[Array] | None]]

# IEEE 754 fixes these in float32 and float64. A narrower format goes by way of float32, which has
# more than twice its precision, and so the second rounding never changes the result.
_UFUNCS: dict[str, np.ufunc] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "sqrt": np.sqrt,
    "neg": np.negative,
    "abs": np.absolute,
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
    "round": np.rint,
    "sign": np.sign,
    "remainder": np.remainder,
}
_FUNCTIONS = frozenset(TRANSCENDENTAL)

# numpy keeps its error state in a context variable. Running in a context that has it set takes a
# sixth of the time of `np.errstate`, which matters on small tensors.
_QUIET = Context()
_QUIET.run(np.seterr, all="ignore")

FUSIONS: Fusions = {
    "max_pool": pooling.max_pool,
    "avg_pool": averages.avg_pool,
    "conv1d": convolution.conv1d,
    "conv2d": convolution.conv2d,
    "conv_transpose2d": convolution.conv_transpose2d,
}


class FastKernels(Movement, Kernels[Array]):
    """The primitives alone."""

    name = "fast"
    stretches_scalars = True

    def load(self, words: Words) -> Array:
        return to_array(words)

    def store(self, data: Array) -> Words:
        return to_words(data)

    def constant(self, dtype: Format, number: Number) -> Array:
        return constant(dtype, number)

    def run(self, op: Primitive, operands: Sequence[Array]) -> Array:
        require_ieee_mode()
        return _QUIET.copy().run(self._run_quietly, op, operands)

    def _run_quietly(self, op: Primitive, operands: Sequence[Array]) -> Array:
        if ufunc := _UFUNCS.get(op.name):
            dtype = FORMAT_OF[operands[0].dtype]
            if not dtype.is_float:  # numpy's integers wrap, and its bools add as `or` does
                return np.asarray(ufunc(*operands))
            if dtype.bits >= 32:
                return finish(ufunc(*operands), dtype)
            return in_chunks(partial(_by_way_of_float32, ufunc, dtype), dtype, *operands)
        if op.name in _FUNCTIONS:
            return functions.evaluate(op.name, *operands)
        if isinstance(op, Comparison):
            return decisions.compared(type(op).relation, *operands)
        result: Array = getattr(self, op.name)(*operands, **op.parameters)
        return result

    def cast(self, x: Array, dtype: Format) -> Array:
        return in_chunks(lambda chunk: converted(chunk, dtype), dtype, x)

    def select(self, a: Array, b: Array, then: Array, otherwise: Array) -> Array:
        return in_chunks(_if_greater, FORMAT_OF[a.dtype], a, b, then, otherwise)

    def maximum(self, a: Array, b: Array) -> Array:
        return in_chunks(_greater_of, FORMAT_OF[a.dtype], a, b)

    def minimum(self, a: Array, b: Array) -> Array:
        return in_chunks(_less_of, FORMAT_OF[a.dtype], a, b)

    def max_along(self, x: Array, axis: int, *, least: bool = False) -> Array:
        positions = np.expand_dims(decisions.winning_positions(x, axis, least=least), axis)
        return np.take_along_axis(x, positions, axis).reshape(replace_axis(x.shape, axis))

    def min_along(self, x: Array, axis: int) -> Array:
        return self.max_along(x, axis, least=True)

    def winners(self, x: Array, axis: int) -> Array:
        marks, one = np.zeros(x.shape, x.dtype), FORMAT_OF[x.dtype].one
        positions = np.expand_dims(decisions.winning_positions(x, axis), axis)
        np.put_along_axis(bits_of(marks), positions, one, axis)
        return marks

    def take(self, x: Array, indices: Array, axis: int) -> Array:
        return self.gather(x, axis, decisions.positions(indices, x.shape[axis]))

    def add_at(self, x: Array, indices: Array, updates: Array, axis: int) -> Array:
        positions = decisions.positions(indices, x.shape[axis]).ravel()
        slices = updates.reshape(replace_axis(x.shape, axis, indices.size))
        return sums.scatter(slices, axis, positions, x.shape[axis], onto=x)

    where = staticmethod(decisions.where)
    argmax_along = staticmethod(decisions.winning_positions)
    argmin_along = staticmethod(partial(decisions.winning_positions, least=True))
    argsort = staticmethod(decisions.argsort)
    offsets = staticmethod(decisions.offsets)
    last_writers = staticmethod(decisions.last_writers)
    cumsum = staticmethod(sums.running)
    fma = staticmethod(fma.rounded_once)
    reduce_to = staticmethod(sums.down_to)
    sum_along = staticmethod(sums.along)
    scatter = staticmethod(sums.scatter)
    fold = staticmethod(sums.fold)
    matmul = staticmethod(products.matmul)
    mma = staticmethod(units.mma)


class FusingKernels(FastKernels):
    def fuse(self, op: Composite, operands: Sequence[Array]) -> Fused[Array] | None:
        return fused_by(FUSIONS, op, operands)


def fused_by(table: Fusions, op: Composite, operands: Sequence[Array]) -> Fused[Array] | None:
    fused = _guarded(table[op.name], op, *operands) if op.name in table else None
    return fused and fused._replace(gradient=fused.gradient and partial(_guarded, fused.gradient))


@np.errstate(all="ignore")
def _guarded(function: Callable[..., Result], *arguments: object) -> Result:
    require_ieee_mode()
    return function(*arguments)


def _by_way_of_float32(ufunc: np.ufunc, dtype: Format, *operands: Array) -> Array:
    return finish(ufunc(*map(widen, operands)), dtype)


def _choose(compare: np.ufunc, a: Array, b: Array, then: Array, otherwise: Array) -> Array:
    """`then` where b compares so with a, or is NaN while a is not."""
    if a.itemsize < 4:
        a, b = widen(a), widen(b)
    condition = compare(b, a)
    if has_nan(b):
        condition |= np.isnan(b) & ~np.isnan(a)
    return decisions.chosen(condition, then, otherwise)


def _winner(compare: np.ufunc, pick: np.ufunc, a: Array, b: Array) -> Array:
    """Beside a number that is not zero, a tie is of equal words. So only a NaN needs care."""
    is_bound = a.size > tuning.FEW and a.itemsize >= 4 and not any(b.strides)
    is_plain = is_bound and abs(b.flat[0]) > 0
    return np.asarray(pick(a, b)) if is_plain and not has_nan(a) else _choose(compare, a, b, b, a)


_if_greater = partial(_choose, np.greater)
_greater_of = partial(_winner, np.greater, np.maximum)
_less_of = partial(_winner, np.less, np.minimum)


FAST = FusingKernels()
