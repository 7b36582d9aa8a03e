"""Which axes of a program's values go together, and along which a result can be cut.

Along a *free* axis each slice of a result comes from the same slice of the operands, as a row of a
softmax does. So a few slices can be judged, and a slice must not depend on its neighbours.
"""

from collections.abc import Iterable, Mapping, Sequence
from math import prod
from typing import Any, NamedTuple

from gradlaw.spec import ops
from gradlaw.spec.declaration import Op
from gradlaw.spec.program import Rules, Step, rule_for
from gradlaw.spec.shapes import Shape, Signature
from gradlaw.spec.traits import AlongAxis, Contracts, Elementwise, OnImages, Sums

Place = tuple[str, int]
"""One axis of one value."""
Label = object
Labels = Sequence[Label]


class _Summed(NamedTuple):
    """The label of an axis along which the step only adds terms."""

    key: object


class _Pattern(NamedTuple):
    """As for einsum, but lined up at the last axis. None labels an axis that is needed whole."""

    result: Labels
    operands: Sequence[Labels]


def _counted(rank: int) -> list[Label]:
    return list(range(-rank, 0))


def _elementwise(op: Op, y: Shape, *shapes: Shape) -> _Pattern:
    return _Pattern(_counted(len(y)), [_counted(len(x)) for x in shapes])


def _along(op: AlongAxis, y: Shape, *shapes: Shape) -> _Pattern:
    """The axis may be kept, removed, inserted, or replaced by several."""
    after = len(shapes[0]) - op.axis - 1
    after += isinstance(op, ops.Unsqueeze | ops.BroadcastAlong) - isinstance(op, ops.Fold)

    def labels(x: Shape, middle: Label = None) -> Labels:
        return [*range(op.axis), *[middle] * (len(x) - op.axis - after), *_counted(after)]

    if isinstance(op, ops.Take):
        taken = [("taken", at) for at in range(len(shapes[1]))]
        return _Pattern([*range(op.axis), *taken, *_counted(after)], [labels(shapes[0]), taken])
    if isinstance(op, ops.TakeAlong):
        return _Pattern(labels(y, "taken"), [labels(shapes[0]), labels(shapes[1], "taken")])
    if isinstance(op, ops.Writes):
        return _Pattern(labels(y), [labels(shapes[0]), [], labels(shapes[2])])
    middle = _Summed(0) if isinstance(op, ops.SumAlong) else None
    return _Pattern(labels(y), [labels(x, middle) for x in shapes])


def _reshape(op: Op, y: Shape, x: Shape) -> _Pattern:
    """An axis survives if as many elements come before it as did."""
    own, kept = ([(prod(s[:at]), n) for at, n in enumerate(s)] for s in (x, y))
    return _Pattern(
        [a if a in own else None for a in kept], [[a if a in kept else None for a in own]]
    )


def _reduction(op: Op, y: Shape, x: Shape) -> _Pattern:
    own = [at if -at <= len(y) and y[at] == x[at] else _Summed(at) for at in range(-len(x), 0)]
    return _Pattern(_counted(len(y)), [own])


def _matmul(op: Op, y: Shape, *shapes: Shape) -> _Pattern:
    batch, inner = _counted(len(y) - 2), _Summed(0)
    return _Pattern([*batch, "m", "n"], [[*batch, "m", inner], [*batch, inner, "n"]])


def _linear(op: Op, y: Shape, *shapes: Shape) -> _Pattern:
    batch, inner = _counted(len(y) - 1), _Summed(0)
    return _Pattern([*batch, "out"], [[*batch, inner], ["out", inner], ["out"]])


def is_depthwise(op: Any, weight: Shape) -> bool:
    return bool(op.groups > 1 and weight[:2] == (op.groups, 1))


def _convolution(op: Any, y: Shape, x: Shape, weight: Shape, *bias: Shape) -> _Pattern:
    channels: Label = _Summed(0) if op.groups == 1 else None
    filters: Label = "filters" if op.groups == 1 else None
    if is_depthwise(op, weight):
        channels = filters = "each"
    first = [channels, filters] if isinstance(op, ops.ConvTranspose2d) else [filters, channels]
    whole = [None] * (len(y) - 2)
    operands: list[Labels] = [["batch", channels, *whole], [*first, *whole], [filters]]
    return _Pattern(["batch", filters, *whole], operands)


def _leading(*labels: Label, others: Label = None) -> Any:
    """These label the first axes of the result and of x. Each other operand has one axis."""

    def rule(op: Op, y: Shape, x: Shape, *shapes: Shape) -> _Pattern:
        own = [*labels, *[None] * (len(x) - len(labels))]
        return _Pattern(own[: len(y)], [own, *[[others]] * len(shapes)])

    return rule


def _batch_norm(op: ops.BatchNorm, y: Shape, *shapes: Shape) -> _Pattern:
    own: Labels = [at if at == 1 or not op.training else None for at in range(len(y))]
    return _Pattern(own, [own, *[[1]] * len(shapes[1:])])


def _with_whole(count: int) -> Any:
    def rule(op: Op, y: Shape, *shapes: Shape) -> _Pattern:
        own = [*_counted(len(y) - count), *[None] * count]
        return _Pattern(own, [own] * len(shapes))

    return rule


def _attention(op: ops.Attention, y: Shape, *shapes: Shape) -> _Pattern:
    batch, queries = _counted(len(y) - 2), None if op.causal else "queries"
    ends = [queries, None], [None, None], [None, "width"], [queries, None]
    return _Pattern([*batch, queries, "width"], [[*batch, *end] for end in ends])


_PATTERNS: Rules[_Pattern] = {
    **dict.fromkeys((Elementwise, ops.BroadcastTo, ops.Detach), _elementwise),
    AlongAxis: _along,
    ops.Reshape: _reshape,
    ops.Permute: lambda op, y, x: _Pattern(op.axes, [range(len(x))]),
    Sums: _reduction,
    ops.Matmul: _matmul,
    ops.LinearLayer: _linear,
    Contracts: _convolution,
    OnImages: _leading("batch", "channels"),
    ops.GroupNorm: _leading("batch"),
    ops.RunningStatistics: _leading(None, "channels", others="channels"),
    ops.BatchNorm: _batch_norm,
    ops.Norm: _with_whole(1),
    ops.Triangle: _with_whole(2),
    ops.Attention: _attention,
    Op: lambda op, y, *shapes: _Pattern([], [[]] * len(shapes)),
}


class Axes:
    """Of resolved steps that all lead to one result."""

    def __init__(self, steps: Sequence[Step], signatures: Mapping[str, Signature]) -> None:
        self.signatures = signatures
        self._groups: dict[Place, set[Place]] = {}
        self._bound: set[Place] = set()
        # A gradient treats each term of the differentiated sum on its own.
        self._differentiated = {step.names[0] for step in steps if step.op == "grad"}
        for step in steps:
            self._add(step)

    def _places(self, name: str) -> list[Place]:
        return [(name, axis) for axis in range(len(self.signatures[name].shape))]

    def _tie(self, places: Iterable[Place]) -> None:
        group = set().union(*map(self.with_, places))
        self._groups |= dict.fromkeys(group, group)

    def _add(self, step: Step) -> None:
        if step.op == "grad":
            y, cotangent, x = step.names
            for a, b in ((y, cotangent), (x, step.out)):
                for pair in zip(self._places(a), self._places(b), strict=True):
                    self._tie(pair)
            return
        op, names = step.declaration, [step.out, *step.names]
        pattern = rule_for(op, _PATTERNS)(op, *(self.signatures[name].shape for name in names))
        labelled: dict[Label, list[Place]] = {}
        for name, labels in zip(names, [pattern.result, *pattern.operands], strict=False):
            shape = self.signatures[name].shape
            padded = [*[None] * len(shape), *labels][len(labels) :]
            for place, label in zip(self._places(name), padded, strict=True):
                if shape[place[1]] != 1:
                    labelled.setdefault(label, []).append(place)
        for label, places in labelled.items():
            is_summed = isinstance(label, _Summed) and step.out not in self._differentiated
            if label is None or is_summed:
                self._bound.update(places)
            else:
                self._tie(places)

    def with_(self, place: Place) -> set[Place]:
        """The axes that are cut with this one."""
        return self._groups.get(place, {place})

    def free(self, name: str) -> dict[int, dict[str, int]]:
        """Each free axis of the result, with the axis that goes with it in each value."""
        groups = {axis: self.with_((name, axis)) for _, axis in self._places(name)}
        return {
            axis: dict(group)
            for axis, group in groups.items()
            if self.signatures[name].shape[axis] > 1
            and self._bound.isdisjoint(group)
            and len(dict(group)) == len(group)
        }
