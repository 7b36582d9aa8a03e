"""How an op is declared: one class holds its parameters, shape rule, read set and derivative."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import MISSING, Field, dataclass, field, fields
from enum import Flag, auto
from functools import cached_property
from itertools import repeat
from typing import Any, ClassVar, NamedTuple, Protocol, Self, TypeVar, dataclass_transform, overload

from gradlaw.spec import limits
from gradlaw.spec.errors import BadCase, FormatMismatch, Refusal, brief, several, unknown
from gradlaw.spec.formats import Format, float64
from gradlaw.spec.operands import Operand, operands_of
from gradlaw.spec.parameters import plain, reader_of
from gradlaw.spec.rounding import Number, holds, is_beyond
from gradlaw.spec.shapes import Shape, Signature
from gradlaw.spec.values import OPERATORS, V, Value

T = TypeVar("T")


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


class Example:
    """A telling call, by its operands' shapes and its parameters. Equal extents hide wrong axes."""

    def __init__(self, *shapes: Shape, **parameters: object) -> None:
        self.shapes, self.parameters = shapes, parameters


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
@dataclass(frozen=True)
class Op:
    """An op with its parameters, which are the fields. The class says all that is known of it.

    Its name gives the op's. Its bases are its traits, and each field's type is that parameter's
    domain.
    """

    takes: ClassVar[str] = "x[...]"
    """Its operands, their roles and their axes. `*` stands for one or more, `?` for optional."""
    kinds: ClassVar[tuple[Format, ...]] = ()
    """The kinds that it takes as numbers, beside the formats."""
    gives: ClassVar[Format | None] = None
    """The kind of its result, if that is not its operands' format."""
    order: ClassVar[tuple[str, ...]] = ()
    """Of a call's arguments, if it is not the operands and then the parameters."""
    added: ClassVar[tuple[str, ...]] = ()
    """The operands and parameters that a backend may lack, and is sent only if it lists them."""
    example: ClassVar[Example] = Example()
    """What it leaves out is drawn."""
    takes_literal: ClassVar[bool] = False
    internal: ClassVar[bool] = False
    """Used by rules and composites. A recorded program can hold it, but no backend is sent it."""

    name: ClassVar[str]
    declared: ClassVar[dict[str, Field[Any]]]
    operands: ClassVar[tuple[Operand, ...]]
    """Those that every call has."""
    optional: ClassVar[tuple[Operand, ...]]
    arity: ClassVar[int | None]
    """The number of `operands`, or None for one or more."""
    has_roles: ClassVar[bool]

    given: tuple[str, ...] = field(default=(), kw_only=True, repr=False)
    """The optional operands that this call has. They follow the others."""

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True)(cls)
        cls.name = vars(cls).get("name") or re.sub(r"\B(?=[A-Z])", "_", cls.__name__).lower()
        cls.declared = {each.name: each for each in fields(cls) if each.name != "given"}
        every = operands_of(cls.takes)
        cls.operands = tuple(operand for operand in every if not operand.is_optional)
        cls.optional = every[len(cls.operands) :]
        cls.arity = None if cls.takes.startswith("*") else len(cls.operands)
        cls.has_roles = any(operand.role for operand in every)

    def result_shape(self, *shapes: Shape) -> Shape:
        """The shape rule. It sees no negative axis, and raises the op's named errors."""
        return shapes[0]

    def result_format(self, *formats: Format) -> Format:
        if self.has_roles:
            pairs = zip(self.present, formats, strict=True)
            formats = tuple(f for x, f in pairs if x.is_number(f)) or (float64,)
        if formats.count(formats[0]) != len(formats):
            raise FormatMismatch("the operands must share one format; `cast` converts")
        if not (formats[0].is_float or formats[0] in self.kinds):
            raise FormatMismatch(f"it takes no {formats[0]}; `cast` converts")
        return self.gives or formats[0]

    def literal_format(self, formats: Sequence[Format | None]) -> Format:
        """That of the first tensor which is a number. None stands for a literal."""
        roles = [operand.role for operand in self.present] if self.has_roles else repeat(None)
        return next((f for f, role in zip(formats, roles, strict=False) if f and not role), float64)

    def check_literal(self, dtype: Format, number: Number) -> None:
        if not holds(dtype, number) or is_beyond(dtype, number):
            raise FormatMismatch(
                f"{self.name}: {dtype} does not hold {brief(number)}; `cast` first"
            )

    def check_indices(self, shape: Shape, indices: Sequence[int]) -> None:
        """Raises BadIndex, given the first operand's shape and the values of the indices."""

    def check_together(self, *operands: Any) -> None:
        """Raises where the shapes that it takes depend on the formats."""

    def resolve(self, *shapes: Shape) -> Self:
        """The same op with its axes counted from the front."""
        return self

    @property
    def clause(self) -> str:
        return f"op.{self.name}"

    @property
    def present(self) -> tuple[Operand, ...]:
        """The operands of this call."""
        return self.operands + tuple(x for x in self.optional if x.name in self.given)

    def options(self, given: Sequence[T]) -> list[T | None]:
        """One entry for each optional operand, from those that are given."""
        found = dict(zip(self.given, given, strict=True))
        return [found.get(operand.name) for operand in self.optional]

    def takes_count(self, count: int) -> bool:
        return count > 0 and self.arity in (None, count - len(self.given))

    @property
    def operands_taken(self) -> str:
        if self.arity and self.optional:
            return f"{self.arity} to {self.arity + len(self.optional)} operands"
        return several(self.arity, "operand") if self.arity else "one or more operands"

    @cached_property
    def parameters(self) -> dict[str, Any]:
        """What `build` makes it from. What is `added` stands here only if it is used."""
        values = {name: getattr(self, name) for name in self.declared}
        for name in self.added:
            if name in values and values[name] == self.declared[name].default:
                del values[name]
        return values | {"given": self.given} if self.given else values

    @property
    def extras(self) -> set[str]:
        """What it uses of `added`, as a greeting lists it: `conv2d.groups`."""
        return {f"{self.name}.{x}" for x in self.added if x in self.parameters or x in self.given}

    @classmethod
    def defaults(cls) -> dict[str, Any]:
        return {name: x.default for name, x in cls.declared.items() if x.default is not MISSING}

    @classmethod
    def positional(cls) -> tuple[str, ...]:
        every = (*(x.name for x in cls.operands + cls.optional), *cls.declared)
        return cls.order or tuple(name for name in every if name not in cls.added)

    @classmethod
    def build(cls, parameters: Mapping[str, Any]) -> Self:
        """The op with a caller's parameters, whose names and types are checked."""
        declared = cls.declared
        values: dict[str, Any] = {}
        for name, value in parameters.items():
            if name == "given" and isinstance(value, tuple):
                values[name] = tuple(x.name for x in cls.optional if x.name in value)
                continue
            if name not in declared:
                known = [*declared, *(x.name for x in cls.optional)]
                raise BadCase(f"{cls.name}: {unknown('parameter', name, known)}")
            try:
                values[name] = reader_of(declared[name].type)(value)
            except Refusal as refusal:
                raise type(refusal)(f"{cls.name}: parameter {name}: {refusal}") from None
        for name, each in declared.items():
            if name not in values and each.default is MISSING:
                raise BadCase(f"{cls.name}: the parameter {name!r} is missing")
        return cls(**values)

    @classmethod
    def bind(cls, arguments: Sequence[Any], named: Mapping[str, Any]) -> tuple[Self, list[Any]]:
        """The op and the operands of a call as it is written in Python."""
        if cls.arity is None:
            is_listed = arguments and isinstance(arguments[0], list | tuple)
            arguments = arguments if is_listed else [arguments]
        values, names = dict(named), cls.positional()
        for position, value in enumerate(arguments):
            if position == len(names) or names[position] in values:
                raise BadCase(f"{cls.name}: too many arguments")
            values[names[position]] = value
        return cls.from_named(values)

    @classmethod
    def from_named(cls, values: dict[str, Any]) -> tuple[Self, list[Any]]:
        operands = [values.pop(x.name) for x in cls.operands if x.name in values]
        if len(operands) < len(cls.operands):
            raise BadCase(f"{cls.name}: it takes {' and '.join(x.name for x in cls.operands)}")
        options = {x.name: values.pop(x.name, None) for x in cls.optional}
        given = {name: value for name, value in options.items() if value is not None}
        op = cls.build({"given": tuple(given)} | values)
        return op, [*(operands if cls.arity else operands[0]), *given.values()]

    def check(self, operands: Sequence[Typed]) -> tuple[Self, Signature]:
        """The resolved op and its result's signature, or the named error."""
        try:
            if not self.takes_count(len(operands)):
                raise BadCase(f"it takes {self.operands_taken}")
            formats, shapes = [], []
            for operand in operands:
                formats.append(operand.dtype)
                shapes.append(operand.shape)
            dtype = self.result_format(*formats)
            self.check_together(*operands)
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
            if name != "given"
        ]
        first = len(operands) - len(self.given)
        options = [f"{name}={x}" for name, x in zip(self.given, operands[first:], strict=False)]
        return f"{self.name}({', '.join([*operands[:first], *options, *named])})"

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
    plain_op = OPERATORS[cls.name] = None if cls.declared else cls()

    def function(*arguments: Any, **named: Any) -> Any:
        if len(arguments) == cls.arity and not cls.optional:
            return (plain_op if plain_op and not named else cls.build(named))(*arguments)
        op, operands = cls.bind(arguments, named)
        return op(*operands)

    _describe(function, cls)
    return function


def _describe(function: Callable[..., Any], cls: type[Op]) -> None:
    """Gives the function the name, text and signature that `help` shows."""
    kind = inspect.Parameter
    defaults = dict.fromkeys(x.name for x in cls.optional) | cls.defaults()
    kinds: dict[str, Any] = dict.fromkeys(cls.positional(), kind.POSITIONAL_OR_KEYWORD)
    kinds |= {x.name: kind.POSITIONAL_ONLY for x in cls.operands}
    kinds |= dict.fromkeys(cls.added, kind.KEYWORD_ONLY)
    if cls.arity is None:
        kinds = dict.fromkeys(kinds, kind.KEYWORD_ONLY)
        kinds[cls.operands[0].name] = kind.VAR_POSITIONAL
    listed = [kind(name, kinds[name], default=defaults.get(name, kind.empty)) for name in kinds]
    function.__name__ = function.__qualname__ = cls.name
    function.__module__, function.__doc__ = cls.__module__, cls.__doc__
    vars(function)["__signature__"] = inspect.Signature(listed)
