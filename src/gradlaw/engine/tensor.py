"""Tensor, and the one point at which ops are intercepted."""

from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import zip_longest
from numbers import Real
from typing import Any, NamedTuple, Self, cast

from gradlaw.engine import conversions
from gradlaw.engine.manners import Manners
from gradlaw.engine.printing import in_rows
from gradlaw.engine.tape import Entry, FusedEntry, Tape, contribute, pull_back, save
from gradlaw.fast import deferred, plans, shortcuts
from gradlaw.fast.arrays import Array, bits_of, to_array
from gradlaw.fast.kernels import FAST
from gradlaw.reference.loops import REFERENCE
from gradlaw.spec import limits
from gradlaw.spec.declaration import Composite, Op, Primitive
from gradlaw.spec.errors import BadCase, BadRank, brief, unknown
from gradlaw.spec.formats import Format, int64
from gradlaw.spec.kernels import Fused, Kernels
from gradlaw.spec.operands import Role
from gradlaw.spec.ops import by_way_of_float32, equal, is_widened, not_equal
from gradlaw.spec.ops import cast as cast_op
from gradlaw.spec.ops.elementwise import Aligned
from gradlaw.spec.parameters import as_format
from gradlaw.spec.rounding import Number, decimal, number_of
from gradlaw.spec.shapes import Shape
from gradlaw.spec.values import Value
from gradlaw.spec.words import Words

IMPLEMENTATIONS: dict[str, Kernels[Any]] = {"fast": FAST, "reference": REFERENCE}

_ON_THE_CPU = (1, 0)

Slots = tuple[tuple[Tape, int], ...]


class Tensor(Manners):
    """An immutable array of words in one format. Make one with `gradlaw.tensor`."""

    __slots__ = ("__weakref__", "_data", "_kernels", "_slots")

    def __init__(
        self, kernels: Kernels[Any], data: Any, dtype: Format, shape: Shape, slots: Slots = ()
    ) -> None:
        self._kernels, self._data, self._dtype, self._shape = kernels, data, dtype, shape
        self._slots = slots

    @property
    def on(self) -> str:
        """The implementation that computes with this tensor."""
        return self._kernels.name

    @property
    def words(self) -> tuple[int, ...]:
        """Every element's bit pattern, flat and in row-major order."""
        return tuple(stored(self).unpack())

    def tolist(self) -> Any:
        """Nested lists of Python floats, integers or bools, which hold every value exactly."""
        return _nested([number_of(self.dtype, word) for word in self.words], self.shape)

    def numpy(self) -> Array:
        """A new array with the same words."""
        array: Array = self._data if self._kernels is FAST else to_array(stored(self))
        return bits_of(array).copy().view(array.dtype)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a tensor is immutable, so numpy can only have a copy of it")
        return _exported(self) if dtype is None else _exported(self).astype(dtype)

    def __dlpack__(self, **options: Any) -> Any:
        """A copy. numpy exports no bfloat16 or float8, so those need torch."""
        array = _exported(self)
        return (conversions.to_torch(array) if array.dtype.isbuiltin == 2 else array).__dlpack__(
            **options
        )

    def __dlpack_device__(self) -> tuple[int, int]:
        return _ON_THE_CPU

    @property
    def is_being_recorded(self) -> bool:
        return self._kernels.is_recording

    def __eq__(self, other: object) -> Any:
        return equal(self, other) if _is_comparable(other) else NotImplemented

    def __ne__(self, other: object) -> Any:
        return not_equal(self, other) if _is_comparable(other) else NotImplemented

    __hash__ = object.__hash__

    def __bool__(self) -> bool:
        return bool(float(self))

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        if self.dtype.is_float:
            raise TypeError(f"a tensor of {self.dtype} is no integer; write int(x)")
        return int(self)

    def item(self) -> float:
        """Its one element, as a Python float, integer or bool."""
        if len(words := self.words) != 1:
            raise BadRank(f"a tensor of shape {list(self.shape)} is not one number; see .tolist()")
        return number_of(self.dtype, words[0])

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (stored(self), self.on)

    def __repr__(self) -> str:
        words = stored(self)
        if words.size > 64:
            return f"<tensor {words!r}>"
        shown = in_rows([decimal(self.dtype, x) for x in words.unpack()], self.shape, "tensor(")
        on = "" if self._kernels is FAST else f", on={self.on!r}"
        return f"{shown}, {self.dtype}{on})"

    def __format__(self, spec: str) -> str:
        """With a spec such as `.3f`, each element in it."""
        if not spec:
            return repr(self)
        return in_rows([format(number_of(self.dtype, x), spec) for x in self.words], self.shape)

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
            result = _composite(cast("Composite", op), tensors, dtype, shape)
        if result._kernels.is_recording:
            result._kernels.applied(op, operands, tensors, result)
        return result


def _exported(x: Tensor) -> Array:
    """`numpy.dot(x, w)` asks for this unseen, and the derivative would then lack a term."""
    if open_tapes([x]):
        raise BadCase(
            "another library would drop this tensor's gradient; use gradlaw's ops,"
            " or x.numpy() if it is meant as a constant"
        )
    return x.numpy()


def _is_comparable(other: object) -> bool:
    """A list is, so that it is refused as an operand, and is not silently unequal."""
    return isinstance(other, Tensor | Real | list) or conversions.is_array(other)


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


def open_tapes(operands: Sequence[Tensor]) -> list[Tape]:
    tapes = []
    for x in operands:
        for tape, _ in x._slots:
            if tape.is_open and tape not in tapes:
                tapes.append(tape)
    return tapes


def _composite(op: Composite, operands: Sequence[Tensor], dtype: Format, shape: Shape) -> Tensor:
    """A second derivative passes through the composition's intermediates, so it forbids fusing."""
    kernels, tapes = operands[0]._kernels, open_tapes(operands)
    may_fuse = not tapes or (len(tapes) == 1 and tapes[0].first_order)
    fused = kernels.fuse(op, [x._data for x in operands]) if may_fuse else None
    if fused is None and may_fuse and kernels is FAST and deferred.is_large(op, operands, shape):
        fused = shortcuts.fuse(op, [x._data for x in operands]) or _in_blocks(op, operands)
    if fused is None:
        return cast("Tensor", op.compose(*operands))
    result = Tensor(kernels, fused.result, dtype, shape)
    for tape in tapes if dtype.is_float else ():
        sources = tuple(slot_on(tape, x) for x in operands)
        result._slots = ((tape, len(tape.entries)),)
        order = range(len(operands))[::-1] if fused.order is None else fused.order
        fusion = _Fusion(op, operands, sources, fused.gradient, order)
        tape.entries.append(FusedEntry(sources, fusion.carry))
    return result


def _in_blocks(op: Composite, operands: Sequence[Tensor]) -> Fused[Array] | None:
    with deferred.limits_of(op):
        node = cast("Tensor", op.compose(*map(_deferred, operands)))._data
    return Fused(plans.evaluate([node])[0], None) if deferred.has_large_steps(node) else None


def _deferred(x: Value) -> Tensor:
    return Tensor(deferred.DEFERRED, deferred.leaf(cast("Tensor", x)._data), x.dtype, x.shape)


class _Fusion(NamedTuple):
    """The backward pass through a fused composite."""

    op: Composite
    operands: Sequence[Tensor]
    sources: Sequence[int | None]
    gradient: Callable[[Any, int], Any] | None
    order: Sequence[int]

    def carry(
        self, cotangent: Value, wanted: Collection[int], so_far: Mapping[int, Value]
    ) -> dict[int, Value]:
        kernels = self.operands[0]._kernels
        given = cast("list[Tensor]", [cotangent, *so_far.values()])
        if any(x._kernels is not kernels for x in given) or open_tapes(given):
            return self.composed(cotangent, wanted, so_far)  # its steps must be seen
        if self.gradient is None:
            return self.in_blocks(cotangent, wanted, so_far)
        gradients = dict(so_far)
        for position in self.order:
            if (source := self.sources[position]) is not None and source in wanted:
                x, data = self.operands[position], self.gradient(given[0]._data, position)
                contribute(gradients, source, Tensor(kernels, data, x.dtype, x.shape))
        return gradients

    def composed(
        self, cotangent: Value, wanted: Collection[int], so_far: Mapping[int, Value]
    ) -> dict[int, Value]:
        """The composition on a tape of its own, with one leaf for each wanted source."""
        tape, pairs = Tape(), list(zip(self.sources, self.operands, strict=True))
        leaves = {source: watched(dict(pairs)[source], tape) for source in wanted}
        operands = [x if source is None else leaves.get(source, x) for source, x in pairs]
        end = cast("int", slot_on(tape, cast("Tensor", self.op.compose(*operands))))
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
        arrays = plans.evaluate([cast("Tensor", x)._data for x in found.values()])
        pairs = zip(found.items(), arrays, strict=True)
        return {source: Tensor(FAST, array, x.dtype, x.shape) for (source, x), array in pairs}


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


def _nested(flat: list[Any], shape: Shape) -> Any:
    if len(shape) <= 1:
        return flat if shape else flat[0]
    length = len(flat) // shape[0] if shape[0] else 0
    return [_nested(flat[row * length : (row + 1) * length], shape[1:]) for row in range(shape[0])]


def _unpickled(words: Words, on: str) -> Tensor:
    return loaded(words, IMPLEMENTATIONS[on])


def tensor(values: object, dtype: object = None, *, on: str | None = None) -> Tensor:
    """A tensor from a number, nested lists, or a numpy, torch or JAX array.

    An array keeps its format or kind and its words, and Python numbers are float64, unless
    `dtype` asks for another; then each element is rounded once. Python's bools give `bool`. `on` is
    `fast` (the default) or `reference`.
    """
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


def watched(x: Tensor, tape: Tape) -> Tensor:
    """The same value, as a new leaf of this tape. It keeps its place on the other tapes."""
    others = tuple((other, slot) for other, slot in x._slots if other.is_open and other is not tape)
    return Tensor(x._kernels, x._data, x.dtype, x.shape, (*others, (tape, tape.new_slot())))


def unwatched(x: Tensor, tape: Tape) -> Tensor:
    """The same value, as a constant to this tape."""
    others = tuple(pair for pair in x._slots if pair[0] is not tape)
    return Tensor(x._kernels, x._data, x.dtype, x.shape, others)


def slot_on(tape: Tape, x: Tensor) -> int | None:
    for other, slot in x._slots:
        if other is tape:
            return slot
    return None
