"""One numpy kernel for each primitive."""

from collections.abc import Sequence

import numpy as np

from gradlaw.fast import functions, sums
from gradlaw.fast.arrays import (
    FORMAT_OF,
    Array,
    bits_of,
    converted,
    finish,
    to_array,
    to_words,
    widen,
)
from gradlaw.fast.float_mode import require_ieee_mode
from gradlaw.fast.movement import Movement
from gradlaw.spec.declaration import Primitive
from gradlaw.spec.formats import Format
from gradlaw.spec.kernels import Kernels
from gradlaw.spec.shapes import Shape, replace_axis
from gradlaw.spec.words import Words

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
}
_FUNCTIONS = frozenset(["exp", "log", "tanh", "sigmoid", "pow"])


class FastKernels(Movement, Kernels[Array]):
    name = "fast"

    def load(self, words: Words) -> Array:
        return to_array(words)

    def store(self, data: Array) -> Words:
        return to_words(data)

    @np.errstate(all="ignore")
    def run(self, op: Primitive, operands: Sequence[Array]) -> Array:
        require_ieee_mode()
        if op.name in _UFUNCS:
            return finish(_UFUNCS[op.name](*map(widen, operands)), FORMAT_OF[operands[0].dtype])
        if op.name in _FUNCTIONS:
            return functions.evaluate(op.name, *operands)
        return super().run(op, operands)

    def cast(self, x: Array, dtype: Format) -> Array:
        return converted(x, dtype)

    def select(self, a: Array, b: Array, then: Array, otherwise: Array) -> Array:
        return _choose(_beats(widen(a), widen(b)), then, otherwise)

    def maximum(self, a: Array, b: Array) -> Array:
        return _choose(_beats(widen(a), widen(b)), b, a)

    def minimum(self, a: Array, b: Array) -> Array:
        return _choose(_beats(-widen(a), -widen(b)), b, a)

    def max_along(self, x: Array, axis: int) -> Array:
        chosen = np.take_along_axis(x, _first_maximum(x, axis), axis)
        return chosen.reshape(replace_axis(x.shape, axis))

    def winners(self, x: Array, axis: int) -> Array:
        marks = np.zeros(x.shape, x.dtype)
        np.put_along_axis(bits_of(marks), _first_maximum(x, axis), FORMAT_OF[x.dtype].one, axis)
        return marks

    def reduce_to(self, x: Array, shape: Shape) -> Array:
        return finish(sums.down_to(widen(x), shape), FORMAT_OF[x.dtype])

    def sum_along(self, x: Array, axis: int) -> Array:
        return finish(sums.along(widen(x), axis), FORMAT_OF[x.dtype])

    def scatter(self, x: Array, axis: int, indices: tuple[int, ...], extent: int) -> Array:
        return finish(sums.scatter(widen(x), axis, indices, extent), FORMAT_OF[x.dtype])

    def fold(
        self, x: Array, axis: int, size: int, stride: int, extent: int, dilation: int
    ) -> Array:
        return finish(sums.fold(widen(x), axis, size, stride, extent, dilation), FORMAT_OF[x.dtype])

    def matmul(self, a: Array, b: Array) -> Array:
        return finish(sums.matmul(widen(a), widen(b)), FORMAT_OF[a.dtype])


def _beats(a: Array, b: Array) -> Array:
    return np.asarray(~(b <= a) & (a == a))


def _choose(condition: Array, then: Array, otherwise: Array) -> Array:
    return np.where(condition, bits_of(then), bits_of(otherwise)).view(then.dtype)


def _first_maximum(x: Array, axis: int) -> Array:
    # numpy documents both: argmax gives the first of equal maxima, and treats NaN as the maximum.
    return np.asarray(widen(x).argmax(axis, keepdims=True))


FAST = FastKernels()
