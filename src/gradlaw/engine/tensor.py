"""Tensor, and the one point at which ops are intercepted."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any, Never, Self, cast

from gradlaw.engine import conversions
from gradlaw.engine.fusion import composite
from gradlaw.engine.manners import Manners
from gradlaw.engine.readings import Readings
from gradlaw.engine.spellings import instead_of
from gradlaw.engine.tape import Entry, save
from gradlaw.engine.taped import open_tapes, slot_on
from gradlaw.fast.kernels import FAST
from gradlaw.reference.loops import REFERENCE
from gradlaw.spec import limits
from gradlaw.spec.declaration import Composite, Op, Primitive
from gradlaw.spec.errors import BadCase, brief, unknown
from gradlaw.spec.formats import Format, int64
from gradlaw.spec.kernels import Kernels
from gradlaw.spec.operands import Role
from gradlaw.spec.ops import by_way_of_float32, is_widened
from gradlaw.spec.ops import cast as cast_op
from gradlaw.spec.ops.elementwise import Aligned
from gradlaw.spec.parameters import as_format
from gradlaw.spec.rounding import Number
from gradlaw.spec.shapes import Shape
from gradlaw.spec.values import Value
from gradlaw.spec.words import Words

IMPLEMENTATIONS: dict[str, Kernels[Any]] = {"fast": FAST, "reference": REFERENCE}


class Tensor(Manners, Readings):
    """An immutable array of words in one format. Make one with `gradlaw.tensor`."""

    __slots__ = ("__weakref__",)

    def __reduce__(self) -> tuple[Any, ...]:
        self._require_a_constant("pickle", "x.numpy()")
        return _unpickled, (stored(self), self.on)

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def constant(self, number: Number) -> Self:
        data = self._kernels.constant(self._dtype, number)
        return type(self)(self._kernels, data, self._dtype, ())

    def leaf(self, words: Words) -> Self:
        return type(self)(self._kernels, self._kernels.load(words), words.dtype, words.shape)

    def apply(self, op: Op, operands: Sequence[Any]) -> Any:
        if isinstance(op, Aligned) and (data := _ready(op, operands, self)):
            dtype = op.result_format(self._dtype)
            return Tensor(self._kernels, self._kernels.run(op, data), dtype, self._shape)
        tensors: Sequence[Tensor] = operands
        for operand in operands:
            if type(operand) is not Tensor or operand._kernels is not self._kernels:
                tensors = _gathered(op, operands, self)
                break
        op, (dtype, shape) = op.check(tensors)
        if is_widened(op, tensors):
            result = by_way_of_float32(op, tensors, dtype)
        elif isinstance(op, Primitive):
            result = _run(op, op.align(tensors, shape), dtype, shape)
        else:
            result = composite(cast("Composite", op), tensors, dtype, shape)
        if result._kernels.is_recording:
            result._kernels.applied(op, operands, tensors, result)
        return result


def _ready(op: Op, operands: Sequence[Any], first: Tensor) -> list[Any] | None:
    """The kernel's operands, in the commonest case: nothing to refuse, to align or to record."""
    kernels, dtype, data = first._kernels, first._dtype, []
    if (
        not kernels.stretches_scalars
        or len(operands) != op.arity
        or op.has_roles
        or not dtype.is_float
        or dtype.is_for_storage
    ):
        return None
    for x in operands:
        if type(x) is Tensor:
            is_alike = x._kernels is kernels and x._dtype is dtype and x._shape == first._shape
            if not is_alike or (x._slots and open_tapes([x])):
                return None
            data.append(x._data)
        elif op.takes_literal and type(x) in (int, float):
            data.append(kernels.constant(dtype, x))
        else:
            return None
    return data if limits.admits(first._shape) else None


def _run(op: Primitive, operands: Sequence[Tensor], dtype: Format, shape: Shape) -> Tensor:
    kernels, tapes = operands[0]._kernels, open_tapes(operands)
    result = Tensor(kernels, kernels.run(op, [x._data for x in operands]), dtype, shape)
    if tapes and dtype.is_float:
        result._slots = tuple([(tape, tape.new_slot()) for tape in tapes])
        saved = save(op, operands, result)
        for tape, slot in result._slots:
            tape.entries[slot] = Entry(op, tuple([slot_on(tape, x) for x in operands]), saved)
    return result


def _gathered(op: Op, operands: Sequence[object], first: Tensor) -> list[Tensor]:
    """The operands as tensors on one implementation. A literal becomes a rank-0 leaf."""
    kernels = first._kernels
    for operand in operands:
        if isinstance(operand, Tensor) and operand._kernels.precedence > kernels.precedence:
            kernels = operand._kernels
    if op.takes_literal:
        formats = {x.dtype for x in operands if isinstance(x, Tensor) and x.dtype.is_float}
        operands = [conversions.as_literal_beside(formats, x) for x in operands]
    roles = [x.role for x in op.present] if op.has_roles else []
    found = [
        _as_operand(op, x, role, kernels)
        for x, role in zip_longest(operands, roles[: len(operands)])
    ]
    dtype = op.literal_format([x.dtype if isinstance(x, Tensor) else None for x in found])
    return [x if isinstance(x, Tensor) else _literal(op, x, dtype, kernels) for x in found]


def _literal(op: Op, number: Number, dtype: Format, kernels: Kernels[Any]) -> Tensor:
    op.check_literal(dtype, number)
    return Tensor(kernels, kernels.constant(dtype, number), dtype, ())


def _as_operand(
    op: Op, operand: object, role: Role | None, kernels: Kernels[Any]
) -> Tensor | Number:
    if isinstance(operand, Tensor):
        return moved(operand, kernels)
    number = conversions.as_number(operand)
    if number is None and conversions.is_array(operand):
        return loaded(conversions.array_words(operand), kernels)
    if role in (Role.INDEX, Role.BOOL, Role.MASK) and not isinstance(operand, Value):
        kind = int64 if role is Role.INDEX else None
        return loaded(conversions.nested_words(operand, kind), kernels)
    if number is not None and op.takes_literal:
        return number
    if isinstance(operand, Value):
        raise AssertionError(f"a rule applied {op.name} to a value outside its read set")
    raise BadCase(f"{op.name}: {brief(operand)} cannot be an operand here; use gradlaw.tensor")


def _unpickled(words: Words, on: str) -> Tensor:
    return loaded(words, IMPLEMENTATIONS[on])


def tensor(values: object, dtype: object = None, *, on: str | None = None, **none: Never) -> Tensor:
    """A tensor from a number, nested lists, or a numpy, torch or JAX array.

    An array keeps its format or kind and its words, and Python numbers are float64, unless
    `dtype` asks for another; then each element is rounded once. Python's bools give `bool`. `on` is
    `fast` (the default) or `reference`.
    """
    for name in none:
        raise BadCase(f"tensor takes values, a dtype and on=, and no {name}={instead_of(name)}")
    if on is not None and on not in IMPLEMENTATIONS:
        raise BadCase(unknown("implementation", on, IMPLEMENTATIONS))
    target = None if dtype is None else as_format(dtype)
    if isinstance(values, Tensor):
        result = values
        if on is not None and not values._kernels.is_recording:
            result = moved(values, IMPLEMENTATIONS[on])
    elif conversions.is_array(values):
        result = loaded(conversions.array_words(values, target), IMPLEMENTATIONS[on or "fast"])
    else:
        words = conversions.nested_words(values, target)
        result = loaded(words, IMPLEMENTATIONS[on or "fast"])
    return result if target in (None, result.dtype) else cast_op(result, dtype=target)


# What the rest of gradlaw needs of a tensor. These are functions, to keep them out of its API.


def loaded(words: Words, kernels: Kernels[Any]) -> Tensor:
    return Tensor(kernels, kernels.load(words), words.dtype, words.shape)


def stored(x: Tensor) -> Words:
    return x._kernels.store(x._data)


def data_of(x: Tensor) -> Any:
    return x._data


def kernels_of(x: Tensor) -> Kernels[Any]:
    return x._kernels


def moved(x: Tensor, kernels: Kernels[Any]) -> Tensor:
    """The same value, in the same place on every tape, on other kernels."""
    if x._kernels is kernels:
        return x
    return Tensor(kernels, kernels.adopt(x._kernels, x._data), x.dtype, x.shape, x._slots)
