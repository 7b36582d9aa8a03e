"""A composite in one step, where the kernels can do that, and the backward pass through it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple, cast

from gradlaw.engine.tape import FusedEntry, Tape, contribute, pull_back
from gradlaw.engine.taped import T, Taped, open_tapes, slot_on, watched
from gradlaw.fast import deferred, plans, shortcuts
from gradlaw.fast.arrays import Array
from gradlaw.fast.kernels import FAST
from gradlaw.spec.declaration import Composite
from gradlaw.spec.formats import Format
from gradlaw.spec.kernels import Fused, Kernels
from gradlaw.spec.shapes import Shape
from gradlaw.spec.values import Value


def composite(op: Composite, operands: Sequence[T], dtype: Format, shape: Shape) -> T:
    """A second derivative passes through the composition's intermediates, so it forbids fusing."""
    kernels, tapes = operands[0]._kernels, open_tapes(operands)
    may_fuse = not tapes or (len(tapes) == 1 and tapes[0].first_order)
    fused = kernels.fuse(op, [x._data for x in operands]) if may_fuse else None
    if fused is None and may_fuse and kernels is FAST and deferred.is_large(op, operands, shape):
        fused = shortcuts.fuse(op, [x._data for x in operands]) or _in_blocks(op, operands)
    if fused is None:
        return cast("T", op.compose(*operands))
    result = type(operands[0])(kernels, fused.result, dtype, shape)
    for tape in tapes if dtype.is_float else ():
        sources = tuple(slot_on(tape, x) for x in operands)
        result._slots = ((tape, len(tape.entries)),)
        order = range(len(operands))[::-1] if fused.order is None else fused.order
        fusion = _Fusion(op, operands, sources, fused.gradient, order)
        tape.entries.append(FusedEntry(sources, fusion.carry))
    return result


def _in_blocks(op: Composite, operands: Sequence[Taped]) -> Fused[Array] | None:
    with deferred.limits_of(op):
        node = cast("Taped", op.compose(*map(_deferred, operands)))._data
    return Fused(plans.evaluate([node])[0], None) if deferred.has_large_steps(node) else None


def _deferred(x: Value) -> Taped:
    return _like(x, deferred.DEFERRED, deferred.leaf(cast("Taped", x)._data))


def _like(x: Value, kernels: Kernels[Any], data: Any) -> Taped:
    return cast("type[Taped]", type(x))(kernels, data, x.dtype, x.shape)


class _Fusion(NamedTuple):
    """The backward pass through a fused composite."""

    op: Composite
    operands: Sequence[Taped]
    sources: Sequence[int | None]
    gradient: Callable[[Any, int], Any] | None
    order: Sequence[int]

    def carry(
        self, cotangent: Value, wanted: Collection[int], so_far: Mapping[int, Value]
    ) -> dict[int, Value]:
        kernels = self.operands[0]._kernels
        given = cast("list[Taped]", [cotangent, *so_far.values()])
        if any(x._kernels is not kernels for x in given) or open_tapes(given):
            return self.composed(cotangent, wanted, so_far)  # its steps must be seen
        if self.gradient is None:
            return self.in_blocks(cotangent, wanted, so_far)
        gradients = dict(so_far)
        for position in self.order:
            if (source := self.sources[position]) is not None and source in wanted:
                x, data = self.operands[position], self.gradient(given[0]._data, position)
                contribute(gradients, source, _like(x, kernels, data))
        return gradients

    def composed(
        self, cotangent: Value, wanted: Collection[int], so_far: Mapping[int, Value]
    ) -> dict[int, Value]:
        """The composition on a tape of its own, with one leaf for each wanted source."""
        tape, pairs = Tape(), list(zip(self.sources, self.operands, strict=True))
        leaves = {source: watched(dict(pairs)[source], tape) for source in wanted}
        operands = [x if source is None else leaves.get(source, x) for source, x in pairs]
        end = cast("int", slot_on(tape, cast("Taped", self.op.compose(*operands))))
        earlier = {slot: so_far[source] for slot, source in enumerate(leaves) if source in so_far}
        found = pull_back(tape.close(), end, cotangent, range(len(leaves)), earlier)
        return {source: x for source, x in zip(leaves, found, strict=True) if x is not None}

    def in_blocks(
        self, cotangent: Value, wanted: Collection[int], so_far: Mapping[int, Value]
    ) -> dict[int, Value]:
        noted = self._replace(operands=[*map(_deferred, self.operands)])
        earlier = {source: _deferred(x) for source, x in so_far.items()}
        with deferred.limits_of(self.op):
            found = noted.composed(_deferred(cotangent), wanted, earlier)
        arrays = plans.evaluate([cast("Taped", x)._data for x in found.values()])
        pairs = zip(found.items(), arrays, strict=True)
        return {source: _like(x, FAST, array) for (source, x), array in pairs}
