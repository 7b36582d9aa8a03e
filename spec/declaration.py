"""How an op is declared: one class holds its parameters, shape rule, read set and derivative."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import MISSING, Field, dataclass, fields
from enum import Flag, auto
from typing import Any, ClassVar, NamedTuple, Protocol, Self, dataclass_transform, overload

from gradlaw.spec import limits
from gradlaw.spec.errors import BadCase, FormatMismatch, Refusal, brief, several, unknown
from gradlaw.spec.formats import Format
from gradlaw.spec.parameters import plain, reader_of
from gradlaw.spec.shapes import Shape, Signature
from gradlaw.spec.values import OPERATORS, V, Value


class Typed(Protocol):
    """Anything with a format and a shape."""

    @property
    def dtype(self) -> Format: ...

    @property
    def shape(self) -> Shape: ...


class Reads(Flag):
    """What a derivative rule needs from the forward pass. The tape keeps nothing else."""

    NOTHING = 0
    FIRST = auto()
    SECOND = auto()
    OUTPUT = auto()


class Saved(NamedTuple):
    """A step as its rule sees it. A value outside the read set has only a format and a shape."""

    operands: tuple[Value, ...]
    output: Value

    @property
    def operand(self) -> Value:
        return self.operands[0]


class Operand(NamedTuple):
    name: str
    axes: tuple[str, ...]
    """The names of its last axes. Axes of one name have one extent, in every operand."""
    is_batched: bool
    """Whether any number of axes may stand before those. They broadcast among the operands."""


class Example:
    """A telling call, by its operands' shapes and its parameters. Equal extents hide wrong axes."""

    def __init__(self, *shapes: Shape, **parameters: object) -> None:
        self.shapes, self.parameters = shapes, parameters


@dataclass_transform(frozen_default=True)
@dataclass(frozen=True)
class Op:
    """An op with its parameters, which are the fields. The class says all that is known of it.

    Its name gives the op's. Its bases are its traits, and each field's type is that parameter's
    domain.
    """

    takes: ClassVar[str] = "x[...]"
    """Its operands and their axes. A starred one stands for one or more."""
    example: ClassVar[Example] = Example()
    """What it leaves out is drawn."""
    takes_literal: ClassVar[bool] = False
    internal: ClassVar[bool] = False
    """Used by rules and composites. A recorded program can hold it, but no backend is sent it."""

    name: ClassVar[str]
    declared: ClassVar[dict[str, Field[Any]]]
    operands: ClassVar[tuple[Operand, ...]]
    arity: ClassVar[int | None]
    """The number of operands, or None for one or more."""

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True)(cls)
        cls.name = re.sub(r"(?<!^)(?=[A-Z])", "_", cls.__name__).lower()
        cls.declared = {field.name: field for field in fields(cls)}
        cls.operands = tuple(
            Operand(name, tuple(re.findall(r"\w+", axes)), axes.startswith("..."))
            for name, axes in re.findall(r"(\w+)\[(.*?)\]", cls.takes)
        )
        cls.arity = None if cls.takes.startswith("*") else len(cls.operands)

    def result_shape(self, *shapes: Shape) -> Shape:
        """The shape rule. It sees no negative axis, and raises the op's named errors."""
        return shapes[0]

    def result_format(self, *formats: Format) -> Format:
        if formats.count(formats[0]) != len(formats):
            raise FormatMismatch("the operands must share one format; `cast` converts")
        return formats[0]

    def resolve(self, *shapes: Shape) -> Self:
        """The same op with its axes counted from the front."""
        return self

    @property
    def clause(self) -> str:
        return f"op.{self.name}"

    @property
    def operands_taken(self) -> str:
        return several(self.arity, "operand") if self.arity else "one or more operands"

    @property
    def parameters(self) -> dict[str, Any]:
        return vars(self)

    @classmethod
    def build(cls, parameters: Mapping[str, object]) -> Self:
        """The op with a caller's parameters, whose names and types are checked."""
        declared = cls.declared
        values = {}
        for name, value in parameters.items():
            if name not in declared:
                raise BadCase(f"{cls.name}: {unknown('parameter', name, declared)}")
            try:
                values[name] = reader_of(declared[name].type)(value)
            except Refusal as refusal:
                raise type(refusal)(f"{cls.name}: parameter {name}: {refusal}") from None
        for name, field in declared.items():
            if name not in values and field.default is MISSING:
                raise BadCase(f"{cls.name}: the parameter {name!r} is missing")
        return cls(**values)

    def check(self, operands: Sequence[Typed]) -> tuple[Self, Signature]:
        """The resolved op and its result's signature, or the named error."""
        try:
            if not operands or self.arity not in (None, len(operands)):
                raise BadCase(f"it takes {self.operands_taken}")
            formats, shapes = [], []
            for operand in operands:
                formats.append(operand.dtype)
                shapes.append(operand.shape)
            dtype = self.result_format(*formats)
            op = self.resolve(*shapes)
            shape = op.result_shape(*shapes)
            limits.check_shape(shape)
        except Refusal as refusal:
            call = self.spell([str(Signature(x.dtype, x.shape)) for x in operands[:8]])
            raise type(refusal)(f"{call}: {refusal} (clause {self.clause})") from None
        return op, Signature(dtype, shape)

    def spell(self, operands: Sequence[str]) -> str:
        """The call as a person would write it."""
        named = [
            f"{name}={value if isinstance(value, Format) else brief(plain(value))}"
            for name, value in self.parameters.items()
        ]
        return f"{self.name}({', '.join([*operands, *named])})"

    def __call__(self, *operands: V | float) -> V:
        for operand in operands:
            if isinstance(operand, Value):
                return operand.apply(self, operands)
        raise BadCase(f"{self.name}: no operand is a tensor; make one with gradlaw.tensor")


class Primitive(Op):
    """An op with a kernel and a derivative rule of its own."""

    reads: ClassVar[Reads] = Reads.NOTHING
    constants: ClassVar[tuple[int, ...]] = ()
    """The positions of the operands that get no gradient."""

    def align(self, operands: Sequence[V], shape: Shape) -> Sequence[V]:
        """Records the broadcasts that bring the operands to the shapes that the kernel takes."""
        return operands

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        """The contribution to the operand at `position`."""
        raise NotImplementedError


class Composite(Op):
    """An op that means its composition, in the gradient too.

    Unless a trait says how it computes, it is *fused*: a backend may use any stable formula.
    """

    def compose(self, *operands: Any, **none: Any) -> Value:
        """An op names its own operands here."""
        raise NotImplementedError


OPS: dict[str, type[Op]] = {}
"""Every op, by its name."""


class OpFunction(Protocol):
    """An op as users call it: operands first, then parameters."""

    @overload
    def __call__(self, first: V, /, *others: Any, **parameters: Any) -> V: ...

    @overload
    def __call__(self, first: object, second: V, /, *others: Any, **parameters: Any) -> V: ...

    @overload
    def __call__(self, operands: Sequence[V], /, *others: Any, **parameters: Any) -> V: ...


def declare(cls: type[Op]) -> OpFunction:
    """Enters an op in the table, and gives the function that applies it."""
    OPS[cls.name] = cls
    names = list(cls.declared)
    plain_op = OPERATORS[cls.name] = None if names else cls()

    def function(*operands: Any, **parameters: Any) -> Any:
        if len(operands) == cls.arity:
            return (plain_op if plain_op and not parameters else cls.build(parameters))(*operands)
        if cls.arity is None and operands and isinstance(operands[0], list | tuple):
            operands, given = tuple(operands[0]), operands[1:]
        else:
            count = cls.arity or len(operands)
            operands, given = operands[:count], operands[count:]
        for position, value in enumerate(given):
            if position == len(names) or names[position] in parameters:
                raise BadCase(f"{cls.name}: too many arguments")
            parameters[names[position]] = value
        return cls.build(parameters)(*operands)

    _describe(function, cls)
    return function


def _describe(function: Callable[..., Any], cls: type[Op]) -> None:
    """Gives the function the name, text and signature that `help` shows."""
    kind = inspect.Parameter
    listed = [
        kind(operand.name, kind.POSITIONAL_ONLY if cls.arity else kind.VAR_POSITIONAL)
        for operand in cls.operands
    ]
    listed += [
        kind(
            field.name,
            kind.POSITIONAL_OR_KEYWORD if cls.arity else kind.KEYWORD_ONLY,
            default=kind.empty if field.default is MISSING else field.default,
        )
        for field in cls.declared.values()
    ]
    function.__name__ = function.__qualname__ = cls.name
    function.__module__, function.__doc__ = cls.__module__, cls.__doc__
    vars(function)["__signature__"] = inspect.Signature(listed)
