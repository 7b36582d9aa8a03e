"""What a tensor holds: its data on some kernels, and its slot on each tape."""

from collections.abc import Sequence
from typing import Any, TypeVar

from gradlaw.engine.tape import Tape
from gradlaw.spec.formats import Format
from gradlaw.spec.kernels import Kernels
from gradlaw.spec.shapes import Shape
from gradlaw.spec.values import Value

Slots = tuple[tuple[Tape, int], ...]
T = TypeVar("T", bound="Taped")
_UNSET: Any = object()


class Taped(Value):
    __slots__ = ("_data", "_kernels", "_slots")

    def __init__(
        self,
        kernels: Kernels[Any],
        data: Any = _UNSET,
        dtype: Format = _UNSET,
        shape: Shape = _UNSET,
        slots: Slots = (),
    ) -> None:
        if shape is _UNSET:
            raise TypeError("Tensor is only the type; write gl.tensor(values) to make one")
        self._kernels, self._data, self._dtype, self._shape = kernels, data, dtype, shape
        self._slots = slots

    @property
    def on(self) -> str:
        """The implementation that computes with this tensor."""
        return self._kernels.name

    @property
    def is_being_recorded(self) -> bool:
        return self._kernels.is_recording


def open_tapes(operands: Sequence[Taped]) -> list[Tape]:
    tapes = []
    for x in operands:
        for tape, _ in x._slots:
            if tape.is_open and tape not in tapes:
                tapes.append(tape)
    return tapes


def differentiating(x: Taped) -> list[Tape]:
    """The open tapes to which it is no constant."""
    return [tape for tape, slot in x._slots if tape.is_open and tape.reaches_a_leaf(slot)]


def watched(x: T, tape: Tape) -> T:
    """The same value, as a new leaf of this tape. It keeps its place on the other tapes."""
    others = tuple((other, slot) for other, slot in x._slots if other.is_open and other is not tape)
    return type(x)(x._kernels, x._data, x.dtype, x.shape, (*others, (tape, tape.new_slot())))


def unwatched(x: T, tape: Tape) -> T:
    """The same value, as a constant to this tape."""
    others = tuple(pair for pair in x._slots if pair[0] is not tape)
    return type(x)(x._kernels, x._data, x.dtype, x.shape, others)


def slot_on(tape: Tape, x: Taped) -> int | None:
    for other, slot in x._slots:
        if other is tape:
            return slot
    return None
