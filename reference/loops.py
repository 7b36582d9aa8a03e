"""One plain index loop for each primitive. The loops do not care what a scalar is."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from itertools import accumulate, starmap
from math import inf, nan
from typing import Any

from gradlaw.reference.arithmetic import Arithmetic, Scalar, WordArithmetic
from gradlaw.reference.dense import Dense, Index, indices, offset_of, tabulate
from gradlaw.reference.units import blocks_of
from gradlaw.spec.declaration import Primitive
from gradlaw.spec.formats import Format, float32, int64
from gradlaw.spec.kernels import Kernels
from gradlaw.spec.ops.elementwise import Computed
from gradlaw.spec.ops.masks import Comparison
from gradlaw.spec.rounding import Number, wrapped
from gradlaw.spec.shapes import Shape, insert_axis, replace_axis, require_indices, window_count
from gradlaw.spec.units import UNITS
from gradlaw.spec.words import Words


class Loops(Kernels[Dense[Scalar]]):
    """The kernels, over any arithmetic."""

    precedence = 1

    def __init__(self, name: str, arithmetic: Arithmetic[Scalar]) -> None:
        self.name = name
        self.arithmetic = arithmetic

    def load(self, words: Words) -> Dense[Scalar]:
        read = partial(self.arithmetic.from_word, words.dtype)
        return Dense(words.dtype, words.shape, tuple(map(read, words.unpack())))

    def store(self, data: Dense[Scalar]) -> Words:
        write = partial(self.arithmetic.to_word, data.dtype)
        return Words.pack(data.dtype, data.shape, map(write, data.elements))

    def constant(self, dtype: Format, number: Number) -> Dense[Scalar]:
        return Dense(dtype, (), (self.arithmetic.constant(dtype, number),))

    def run(self, op: Primitive, operands: Sequence[Dense[Scalar]]) -> Dense[Scalar]:
        dtype = operands[0].dtype
        if isinstance(op, Computed) and dtype.is_float:
            return self.each(partial(self.arithmetic.apply, op.name, dtype), *operands)
        if isinstance(op, Computed | Comparison):
            exact = type(op).relation if isinstance(op, Comparison) else partial(op.exactly, None)
            values = map(exact, *(self.places(x).elements for x in operands))
            return self.of_kind(op.gives or dtype, operands[0].shape, values)
        return super().run(op, operands)

    # Element by element

    def each(self, scalar_op: Callable[..., Scalar], *operands: Dense[Scalar]) -> Dense[Scalar]:
        elements = map(scalar_op, *(operand.elements for operand in operands))
        return Dense(operands[0].dtype, operands[0].shape, tuple(elements))

    def cast(self, x: Dense[Scalar], dtype: Format) -> Dense[Scalar]:
        convert = partial(self.arithmetic.convert, x.dtype, dtype)
        return Dense(dtype, x.shape, tuple(map(convert, x.elements)))

    # Masks and indices

    def places(self, x: Dense[Scalar]) -> Dense[Any]:
        """Where each element stands on the number line: an integer at its value, a NaN nowhere."""
        words = (self.arithmetic.to_word(x.dtype, element) for element in x.elements)
        places = (nan if x.dtype.is_nan(word) else x.dtype.ordinal(word) for word in words)
        return Dense(x.dtype, x.shape, tuple(places))

    def of_kind(self, kind: Format, shape: Shape, values: Iterable[int]) -> Dense[Scalar]:
        elements = (self.arithmetic.from_word(kind, wrapped(kind, value)) for value in values)
        return Dense(kind, shape, tuple(elements))

    def positions(self, x: Dense[Scalar], extent: int, *, from_end: bool = True) -> Dense[int]:
        """Indices, checked, and counted from the front."""
        values = self.places(x).elements
        require_indices(values, extent, from_end=from_end)
        return Dense(x.dtype, x.shape, tuple(value % extent for value in values))

    def where(self, mask: Dense[Scalar], a: Dense[Scalar], b: Dense[Scalar]) -> Dense[Scalar]:
        is_true = self.places(mask)
        return tabulate(a.dtype, a.shape, lambda index: a[index] if is_true[index] else b[index])

    def argsort(self, x: Dense[Scalar], axis: int) -> Dense[Scalar]:
        places, ranked = self.places(x), {}
        for index in indices(replace_axis(x.shape, axis)):
            keys = [inf if place is nan else place for place in row(places, axis, index)]
            ranked[index] = sorted(range(len(keys)), key=keys.__getitem__)  # `sorted` is stable
        found = (ranked[replace_axis(index, axis)][index[axis]] for index in indices(x.shape))
        return self.of_kind(int64, x.shape, found)

    def first_by(self, best: Callable[..., int], x: Dense[Scalar], axis: int) -> Dense[Scalar]:
        """The position of each row's first NaN, or else of the first that is `best`."""
        places, shape = self.places(x), replace_axis(x.shape, axis)
        rows = (row(places, axis, index) for index in indices(shape))
        return self.of_kind(int64, shape, (r.index(nan if nan in r else best(r)) for r in rows))

    def argmax_along(self, x: Dense[Scalar], axis: int) -> Dense[Scalar]:
        return self.first_by(max, x, axis)

    def argmin_along(self, x: Dense[Scalar], axis: int) -> Dense[Scalar]:
        return self.first_by(min, x, axis)

    def offsets(self, x: Dense[Scalar], axis: int, shape: Shape, from_end: bool) -> Dense[Scalar]:
        along = self.positions(x, shape[axis], from_end=from_end).items()
        read = (replace_axis(unstretched(index, shape), axis, at) for index, at in along)
        return self.of_kind(int64, x.shape, (offset_of(index, shape) for index in read))

    def last_writers(self, x: Dense[Scalar], extent: int) -> Dense[Scalar]:
        sources = list(range(extent))
        for place, position in enumerate(self.positions(x, extent).elements):
            sources[position] = extent + place
        return self.of_kind(int64, (extent,), sources)

    # Selection

    def select(self, *operands: Dense[Scalar]) -> Dense[Scalar]:
        return self.each(partial(self.arithmetic.select, operands[0].dtype), *operands)

    def larger(self, dtype: Format, a: Scalar, b: Scalar) -> Scalar:
        return self.arithmetic.select(dtype, a, b, b, a)

    def maximum(self, a: Dense[Scalar], b: Dense[Scalar]) -> Dense[Scalar]:
        return self.each(partial(self.larger, a.dtype), a, b)

    def minimum(self, a: Dense[Scalar], b: Dense[Scalar]) -> Dense[Scalar]:
        neg = partial(self.arithmetic.apply, "neg", a.dtype)
        return self.select(self.each(neg, a), self.each(neg, b), b, a)

    def max_along(self, x: Dense[Scalar], axis: int) -> Dense[Scalar]:
        return tabulate(
            x.dtype,
            replace_axis(x.shape, axis),
            lambda index: reduce(partial(self.larger, x.dtype), row(x, axis, index)),
        )

    def min_along(self, x: Dense[Scalar], axis: int) -> Dense[Scalar]:
        neg = partial(self.arithmetic.apply, "neg", x.dtype)

        def smaller(a: Scalar, b: Scalar) -> Scalar:
            return self.arithmetic.select(x.dtype, neg(a), neg(b), b, a)

        shape = replace_axis(x.shape, axis)
        return tabulate(x.dtype, shape, lambda index: reduce(smaller, row(x, axis, index)))

    def winners(self, x: Dense[Scalar], axis: int) -> Dense[Scalar]:
        zero, one = (self.arithmetic.constant(x.dtype, number) for number in (0, 1))
        select = partial(self.arithmetic.select, x.dtype)
        marks: dict[Index, Scalar] = {}
        for index in indices(replace_axis(x.shape, axis)):
            lanes = row(x, axis, index)
            top = reduce(partial(self.larger, x.dtype), lanes)
            unclaimed = one  # the mark goes to the first element that the maximum does not beat
            for lane, element in enumerate(lanes):
                marks[insert_axis(index, axis, lane)] = select(element, top, zero, unclaimed)
                unclaimed = select(element, top, unclaimed, zero)
        return tabulate(x.dtype, x.shape, marks.__getitem__)

    # Movement

    def detach(self, x: Dense[Scalar]) -> Dense[Scalar]:
        return x

    def reshape(self, x: Dense[Scalar], shape: Shape) -> Dense[Scalar]:
        return Dense(x.dtype, shape, x.elements)

    def permute(self, x: Dense[Scalar], axes: Index) -> Dense[Scalar]:
        inverse = [axes.index(axis) for axis in range(len(axes))]
        shape = tuple(x.shape[axis] for axis in axes)
        return tabulate(x.dtype, shape, lambda index: x[tuple(index[axis] for axis in inverse)])

    def broadcast_to(self, x: Dense[Scalar], shape: Shape) -> Dense[Scalar]:
        return tabulate(x.dtype, shape, lambda index: x[unstretched(index, x.shape)])

    def broadcast_along(self, x: Dense[Scalar], axis: int, extent: int) -> Dense[Scalar]:
        shape = insert_axis(x.shape, axis, extent)
        return tabulate(x.dtype, shape, lambda index: x[replace_axis(index, axis)])

    def taken(self, x: Dense[Scalar], positions: Dense[int], axis: int) -> Dense[Scalar]:
        shape = replace_axis(x.shape, axis, *positions.shape)
        return tabulate(x.dtype, shape, lambda index: x[looked_up(index, axis, positions)])

    def take(self, x: Dense[Scalar], indices: Dense[Scalar], axis: int) -> Dense[Scalar]:
        return self.taken(x, self.positions(indices, x.shape[axis]), axis)

    def gather(self, x: Dense[Scalar], axis: int, indices: Sequence[int]) -> Dense[Scalar]:
        return self.taken(x, Dense(int64, (len(indices),), tuple(indices)), axis)

    def narrow(self, x: Dense[Scalar], axis: int, start: int, length: int) -> Dense[Scalar]:
        return self.gather(x, axis, range(start, start + length))

    def flip(self, x: Dense[Scalar], axis: int) -> Dense[Scalar]:
        return self.gather(x, axis, range(x.shape[axis])[::-1])

    def pad(self, x: Dense[Scalar], axis: int, start: int, extent: int) -> Dense[Scalar]:
        zero = self.arithmetic.constant(x.dtype, 0)

        def element(index: Index) -> Scalar:
            position = index[axis] - start
            return x[replace_axis(index, axis, position)] if 0 <= position < x.shape[axis] else zero

        return tabulate(x.dtype, replace_axis(x.shape, axis, extent), element)

    def concat(self, *parts: Dense[Scalar], axis: int) -> Dense[Scalar]:
        slices = [(part, position) for part in parts for position in range(part.shape[axis])]

        def element(index: Index) -> Scalar:
            part, position = slices[index[axis]]
            return part[replace_axis(index, axis, position)]

        return tabulate(parts[0].dtype, replace_axis(parts[0].shape, axis, len(slices)), element)

    def unfold(
        self, x: Dense[Scalar], axis: int, size: int, stride: int, dilation: int
    ) -> Dense[Scalar]:
        windows = window_count(x.shape[axis], size, stride, dilation)
        shape = replace_axis(x.shape, axis, windows, size)
        return tabulate(x.dtype, shape, lambda index: x[folded(index, axis, stride, dilation)])

    # Sums

    def running_totals(self, dtype: Format, terms: Iterable[Scalar], start: Number) -> list[Scalar]:
        """A left fold's start and each of its steps, in the accumulator's format."""
        add = partial(self.arithmetic.apply, "add", dtype.accumulator)
        return list(
            accumulate(terms, add, initial=self.arithmetic.constant(dtype.accumulator, start))
        )

    def narrowed(self, dtype: Format, total: Scalar) -> Scalar:
        wide = dtype.accumulator
        return total if wide is dtype else self.arithmetic.convert(wide, dtype, total)

    def total(self, dtype: Format, terms: Iterable[Scalar]) -> Scalar:
        """The one sum: a left fold from +0.0, of terms in the accumulator's format."""
        return self.narrowed(dtype, self.running_totals(dtype, terms, 0)[-1])

    def widened(self, x: Dense[Scalar]) -> Dense[Scalar]:
        return x if x.dtype is x.dtype.accumulator else self.cast(x, x.dtype.accumulator)

    def sum_into(
        self, x: Dense[Scalar], shape: Shape, destination: Callable[[Index], Index]
    ) -> Dense[Scalar]:
        """Sends each element to one output, which sums what it gets in row-major order."""
        terms: dict[Index, list[Scalar]] = {index: [] for index in indices(shape)}
        for index, element in self.widened(x).items():
            terms[destination(index)].append(element)
        return tabulate(x.dtype, shape, lambda index: self.total(x.dtype, terms[index]))

    def reduce_to(self, x: Dense[Scalar], shape: Shape) -> Dense[Scalar]:
        return self.sum_into(x, shape, lambda index: unstretched(index, shape))

    def sum_along(self, x: Dense[Scalar], axis: int) -> Dense[Scalar]:
        shape = replace_axis(x.shape, axis)
        return self.sum_into(x, shape, lambda index: replace_axis(index, axis))

    def scatter(self, x: Dense[Scalar], axis: int, indices: Index, extent: int) -> Dense[Scalar]:
        shape = replace_axis(x.shape, axis, extent)
        return self.sum_into(
            x, shape, lambda index: replace_axis(index, axis, indices[index[axis]])
        )

    def add_at(
        self, x: Dense[Scalar], indices: Dense[Scalar], updates: Dense[Scalar], axis: int
    ) -> Dense[Scalar]:
        positions = self.positions(indices, x.shape[axis])
        terms = {index: [element] for index, element in self.widened(x).items()}
        for index, element in self.widened(updates).items():
            terms[looked_up(index, axis, positions)].append(element)
        totals = (self.running_totals(x.dtype, each, -0.0)[-1] for each in terms.values())
        return Dense(x.dtype, x.shape, tuple(self.narrowed(x.dtype, total) for total in totals))

    def cumsum(self, x: Dense[Scalar], axis: int) -> Dense[Scalar]:
        wide, rows = self.widened(x), indices(replace_axis(x.shape, axis))
        totals = {index: self.running_totals(x.dtype, row(wide, axis, index), 0) for index in rows}

        def element(index: Index) -> Scalar:
            return self.narrowed(x.dtype, totals[replace_axis(index, axis)][index[axis] + 1])

        return tabulate(x.dtype, x.shape, element)

    def fold(
        self, x: Dense[Scalar], axis: int, size: int, stride: int, extent: int, dilation: int
    ) -> Dense[Scalar]:
        shape = (*x.shape[:axis], extent, *x.shape[axis + 2 :])
        return self.sum_into(x, shape, lambda index: folded(index, axis, stride, dilation))

    def matmul(self, a: Dense[Scalar], b: Dense[Scalar]) -> Dense[Scalar]:
        left, right = self.widened(a), self.widened(b)

        def element(index: Index) -> Scalar:
            multiply = partial(self.arithmetic.apply, "mul", left.dtype)
            return self.total(a.dtype, starmap(multiply, factors(left, right, index)))

        return tabulate(a.dtype, (*a.shape[:-1], b.shape[-1]), element)

    def mma(self, a: Dense[Scalar], b: Dense[Scalar], c: Dense[Scalar], unit: str) -> Dense[Scalar]:
        def element(index: Index) -> Scalar:
            word = self.arithmetic.to_word(float32, c[index])
            pairs = [
                [self.arithmetic.to_word(a.dtype, x) for x in pair] for pair in factors(a, b, index)
            ]
            for block in blocks_of(UNITS[unit][a.dtype], a.dtype, pairs, word):
                word = block.result
            return self.arithmetic.from_word(float32, word)

        return tabulate(float32, c.shape, element)


def factors(a: Dense[Scalar], b: Dense[Scalar], index: Index) -> list[tuple[Scalar, Scalar]]:
    """Those of one element of a @ b, by ascending k."""
    *batch, line, column = index
    return [(a[(*batch, line, k)], b[(*batch, k, column)]) for k in range(a.shape[-1])]


def row(x: Dense[Scalar], axis: int, index: Index) -> list[Scalar]:
    """The elements along `axis`, at an index of the other axes."""
    return [x[insert_axis(index, axis, lane)] for lane in range(x.shape[axis])]


def looked_up(index: Index, axis: int, positions: Dense[int]) -> Index:
    """The index that `take` reads at `index`."""
    stop = axis + len(positions.shape)
    return (*index[:axis], positions[index[axis:stop]], *index[stop:])


def unstretched(index: Index, shape: Shape) -> Index:
    """The index into `shape` that a broadcast of it reads at `index`."""
    trailing = index[len(index) - len(shape) :]
    return tuple(0 if extent == 1 else at for at, extent in zip(trailing, shape, strict=True))


def folded(index: Index, axis: int, stride: int, dilation: int) -> Index:
    """The index that a window and a lane, at `axis` and the next one, stand for."""
    window, lane = index[axis], index[axis + 1]
    return (*index[:axis], window * stride + lane * dilation, *index[axis + 2 :])


REFERENCE = Loops("reference", WordArithmetic())
