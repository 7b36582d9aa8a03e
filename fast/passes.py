"""One pass over the blocks of some deferred values: what a block needs, and where it goes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from gradlaw.fast import products, sums
from gradlaw.fast.arrays import NUMPY_TYPES, Array, finish, widen
from gradlaw.fast.blocks import spans
from gradlaw.fast.deferred import BROADCASTS, Node
from gradlaw.fast.kernels import FAST
from gradlaw.fast.regions import Part, Recipe, Region, extents, factors, index, recipe, whole
from gradlaw.spec.ops.broadcasting import ReduceTo, SumAlong
from gradlaw.spec.ops.matrices import Matmul
from gradlaw.spec.ops.selection import MaxAlong, Maximum
from gradlaw.spec.shapes import Shape, replace_axis, with_rank


class Cost(NamedTuple):
    held: int
    """The most bytes that a block holds at once."""
    work: int
    """The bytes that all the blocks read and write."""


def _schedule(wanted: Sequence[Part]) -> Iterator[tuple[Part, Recipe, list[Part]]]:
    """Each part after its needs, with those that nothing later reads."""
    recipes: dict[Part, Recipe] = {}
    order, stack = [], [(part, False) for part in reversed(wanted)]
    while stack:
        part, is_ready = stack.pop()
        if is_ready:
            order.append(part)
        elif part not in recipes:
            recipes[part] = recipe(*part)
            stack += [(part, True), *[(need, False) for need in recipes[part].needs]]
    readers = Counter([*wanted, *[need for each in recipes.values() for need in each.needs]])
    for part in order:
        spent = []
        for need in recipes[part].needs:
            readers[need] -= 1
            if not readers[need]:
                spent.append(need)
        yield part, recipes[part], spent


def _computed(wanted: Sequence[Part]) -> list[Array]:
    arrays: dict[Part, Array] = {}
    for part, (needs, make), spent in _schedule(wanted):
        arrays[part] = make(*[arrays[need] for need in needs])
        for need in spent:
            del arrays[need]
    return [arrays[part] for part in wanted]


def _own_bytes(node: Node, region: Region) -> int:
    is_view = node.array is not None or isinstance(node.op, BROADCASTS)
    return 0 if is_view else node.bytes_of(extents(region))


class Pass:
    """Computes values of one shape together, so that they share their steps."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self.nodes, self.space = nodes, nodes[0].shape
        self.results: list[Array] = []

    def may_cut(self, block: Shape, axis: int) -> bool:
        return block[axis] > 1

    def needs(self, region: Region) -> list[Part]:
        return [(node, region) for node in self.nodes]

    def start(self) -> None:
        self.results = [np.empty(x.shape, NUMPY_TYPES[x.dtype]) for x in self.nodes]

    def add(self, region: Region, arrays: Sequence[Array]) -> None:
        for result, array in zip(self.results, arrays, strict=True):
            result[index(region)] = array

    def end(self) -> list[Array]:
        return self.results

    def cost(self, block: Shape) -> Cost:
        """From the first block alone."""
        held = most = work = 0
        for (node, region), _, spent in _schedule(self.needs(whole(block))):
            held += _own_bytes(node, region)
            most = max(most, held)
            held -= sum(_own_bytes(*need) for need in spent)
            work += node.bytes_of(extents(region))
        for extent, length in zip(self.space, block, strict=True):
            work = work * extent // max(length, 1)
        return Cost(most, work)

    def run(self, block: Shape) -> None:
        if block == self.space:
            arrays = _computed([(node, whole(node.shape)) for node in self.nodes])
        else:
            self.start()
            for cuts in product(*map(spans, self.space, block)):
                region = tuple(range(cut.start, cut.stop) for cut in cuts)
                self.add(region, _computed(self.needs(region)))
            arrays = self.end()
        for node, array in zip(self.nodes, arrays, strict=True):
            node.array = array


class _Fold(Pass):
    """Its blocks are of the operand, and follow in row-major order. So a fold can go on."""

    def __init__(self, node: Node, kept: Shape) -> None:
        super().__init__([node])
        self.node, self.space, self.kept = node, node.operands[0].shape, kept
        self.folded = [axis for axis, extent in enumerate(self.space) if extent != kept[axis]]

    def may_cut(self, block: Shape, axis: int) -> bool:
        is_in_order = all(block[earlier] == 1 for earlier in self.folded if earlier < axis)
        return block[axis] > 1 and (is_in_order or axis not in self.folded)

    def needs(self, region: Region) -> list[Part]:
        return [(self.node.operands[0], region)]

    def so_far(self, region: Region) -> Array:
        runs = (range(1) if axis in self.folded else run for axis, run in enumerate(region))
        view: Array = self.results[0][index(tuple(runs))]
        return view


class _Sum(_Fold):
    def start(self) -> None:
        self.results = [np.zeros(self.kept, NUMPY_TYPES[self.node.dtype.accumulator])]

    def add(self, region: Region, arrays: Sequence[Array]) -> None:
        sums.carry_on(self.so_far(region), arrays[0])

    def end(self) -> list[Array]:
        return [finish(self.results[0], self.node.dtype).reshape(self.node.shape)]


class _Maximum(_Fold):
    def start(self) -> None:
        self.results = [np.empty(self.kept, NUMPY_TYPES[self.node.dtype])]

    def add(self, region: Region, arrays: Sequence[Array]) -> None:
        (axis,), top = self.folded, self.so_far(region)
        own = FAST.run(MaxAlong(axis), arrays).reshape(top.shape)
        top[...] = FAST.run(Maximum(), [top, own]) if region[axis].start else own

    def end(self) -> list[Array]:
        return [self.results[0].reshape(self.node.shape)]


class _Product(Pass):
    """Its last axis is the inner one."""

    def __init__(self, node: Node) -> None:
        super().__init__([node])
        self.node, self.space = node, (*node.shape, node.operands[0].shape[-1])

    def needs(self, region: Region) -> list[Part]:
        return factors(self.node, region[:-1], region[-1])

    def start(self) -> None:
        self.results = [np.empty(self.node.shape, NUMPY_TYPES[self.node.dtype.accumulator])]

    def add(self, region: Region, arrays: Sequence[Array]) -> None:
        total, (a, b) = self.results[0][index(region[:-1])], map(widen, arrays)
        if region[-1].start:
            products.carry_on(own := total.copy(), a, b)
        else:
            own = products.matmul(a, b)
        total[...] = own

    def end(self) -> list[Array]:
        return [finish(self.results[0], self.node.dtype)]


def fold_of(node: Node) -> Pass | None:
    """The pass that can cut the node's own fold, if it has one."""
    op, shape = node.op, node.operands[0].shape
    if isinstance(op, ReduceTo):
        return _Sum(node, with_rank(node.shape, len(shape)))
    if isinstance(op, SumAlong):
        return _Sum(node, replace_axis(shape, op.axis, 1))
    if isinstance(op, MaxAlong) and shape[op.axis] > 1:
        return _Maximum(node, replace_axis(shape, op.axis, 1))
    return _Product(node) if isinstance(op, Matmul) else None
