"""What a run leaves behind: its values, grouped into the steps and passes that a reader sees."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol, Self, cast

from gradlaw.explain.scalars import Scalar
from gradlaw.reference.dense import Dense
from gradlaw.spec.declaration import Op, Primitive
from gradlaw.spec.formats import Format
from gradlaw.spec.rounding import Number
from gradlaw.spec.shapes import Signature
from gradlaw.spec.values import Value
from gradlaw.spec.words import Words


class Applier(Protocol):
    def apply(self, op: Op, operands: Sequence[object]) -> "Traced": ...
    def literal(self, dtype: Format, number: Number) -> "Traced": ...
    def table(self, words: Words) -> "Traced": ...


@dataclass(slots=True, eq=False, repr=False)
class Element(Scalar):
    """A scalar as it stands in a tensor. Its one operand is what was put there."""

    value: "Traced"
    position: int

    @property
    def source(self) -> Scalar:
        return self.operands[0]

    @property
    def name(self) -> str:
        index, rest = [], self.position
        for extent in reversed(self.value.shape):
            rest, at = divmod(rest, extent)
            index.append(str(at))
        return f"{self.value.name}[{','.join(reversed(index))}]" if index else self.value.name


class Traced(Value):
    """An input, a literal or a primitive's result. Rules and composites run on it as it is."""

    def __init__(self, applier: Applier, stage: "Stage", data: Dense[Scalar]) -> None:
        self._applier, self.stage = applier, stage
        super().__init__(data.dtype, data.shape)
        self.signature = Signature(data.dtype, data.shape)
        self.elements = tuple(
            Element("element", data.dtype, scalar.word, (scalar,), self, position)
            for position, scalar in enumerate(data.elements)
        )
        self.name = ""
        self.op: Primitive | None = None
        self.operands: tuple[Traced, ...] = ()
        self.slot = 0
        self.is_literal = self.is_implicit = self.is_result = False
        self.is_handed_on = False
        """Whether it is only another name for a cotangent that a rule returned unchanged."""
        self.rule: Rule | None = None
        """The rule that computed it, or whose contribution it accumulates."""
        self.gradient_of: Traced | None = None
        self.is_partial = False
        """Whether more contributions are yet to be added to this gradient."""

    @cached_property
    def words(self) -> Words:
        return Words.pack(self.dtype, self.shape, (element.word for element in self.elements))

    def apply(self, op: Op, operands: Sequence[object]) -> Self:
        return cast("Self", self._applier.apply(op, operands))

    def constant(self, number: Number) -> Self:
        return cast("Self", self._applier.literal(self.dtype, number))

    def leaf(self, words: Words) -> Self:
        return cast("Self", self._applier.table(words))


@dataclass(eq=False)
class Rule:
    """One use of a derivative rule: from the cotangent of `result` to a share for `target`."""

    result: Traced
    target: Traced
    read: list[Traced] = field(default_factory=list)
    """What it took from the tape."""
    contribution: Traced | None = None
    accumulation: Traced | None = None
    """The earlier total plus the contribution. The first contribution has none."""


@dataclass(eq=False)
class Stage:
    """One step as it was written, or the way back through one."""

    title: str
    order: int = 0
    """Which derivative it belongs to: 0 in the forward pass."""
    values: list[Traced] = field(default_factory=list)
    rules: list[Rule] = field(default_factory=list)
    is_input: bool = False
    is_tangent: bool = False

    @property
    def results(self) -> list[Traced]:
        return [value for value in self.values if value.is_result]


@dataclass(eq=False)
class Pass:
    """Forward steps in a row, or one pass of either mode. Forward mode's gradients are tangents."""

    stages: list[Stage] = field(default_factory=list)
    result: Traced | None = None
    """What it differentiates."""
    cotangent: Traced | None = None
    order: int = 0
    gradients: dict[Traced, Traced] = field(default_factory=dict)
    """The whole gradient of each value that got one."""
    by: Traced | None = None
    """Where forward mode starts. `cotangent` is then that value's tangent."""

    @property
    def heading(self) -> str:
        if self.result is None:
            return "Forward"
        if self.by:
            return f"Forward mode from {self.by.name}"
        return f"Backward{' again' * (self.order > 1)} from {self.result.name}"


@dataclass(eq=False)
class Trace:
    inputs: list[Traced]
    passes: list[Pass]
    outputs: list[Traced]

    @property
    def cotangents(self) -> list[Traced]:
        """The inputs that only start a pass of either mode."""
        forward = [stage for each in self.passes if not each.result for stage in each.stages]
        read = {x for stage in forward for value in stage.values for x in value.operands}
        read |= {x for each in self.passes for x in each.gradients}
        starts = {each.cotangent for each in self.passes}
        return [x for x in self.inputs if x in starts and x not in read]

    def stages(self) -> Iterator[Stage]:
        yield from (value.stage for value in self.inputs)
        yield from (stage for each in self.passes for stage in each.stages)

    def values(self) -> Iterator[Traced]:
        return (value for stage in self.stages() for value in stage.values)

    def named(self, name: str) -> Traced | None:
        return next((value for value in self.values() if value.name == name), None)
