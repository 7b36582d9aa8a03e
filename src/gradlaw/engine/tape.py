"""The tape: a flat list of what was applied, and both modes' passes over it (spec/gradients.md).

There is no global stack of tapes. A tensor knows the open tapes that it is on, and an op is
recorded on all of its operands' tapes. The rules are ordinary ops, so a pass is recorded
too, by whichever tapes are still open. That gives derivatives of any order.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import count
from typing import NamedTuple, NoReturn, cast

from gradlaw.spec.declaration import Op, Primitive, Reads, Saved
from gradlaw.spec.rounding import Number
from gradlaw.spec.tangents import Tangents, tangent_of
from gradlaw.spec.values import Value
from gradlaw.spec.words import Words

_TAPE_NUMBERS = count()


class Unread(Value):
    """Stands in for a value outside a rule's read set, so that the tape does not keep it."""

    __slots__ = ()

    def __init__(self, value: Value) -> None:
        super().__init__(value.dtype, value.shape)

    def apply(self, op: Op, operands: Sequence[object]) -> NoReturn:
        raise AssertionError(f"a rule applied {op.name} to a value outside its read set")

    def constant(self, number: Number) -> NoReturn:
        raise AssertionError("a rule used a value outside its read set")

    def leaf(self, words: Words) -> NoReturn:
        self.constant(0)


class Entry(NamedTuple):
    op: Primitive
    sources: tuple[int | None, ...]
    """Each operand's slot on this tape, or None for a constant."""
    saved: Saved

    def push(self, tangents: Tangents) -> Value:
        return tangent_of(self.op, tangents, self.saved)


class FusedEntry(NamedTuple):
    """A composite that the kernels computed in one step, or a function with a rule of its own."""

    sources: tuple[int | None, ...]
    carry: Callable[[Value, Collection[int], Mapping[int, Value]], Mapping[int, Value]]
    """From a cotangent, the wanted sources and their gradients so far, to their new gradients."""
    push: Callable[[Tangents], Value] | None = None
    """A composite has none, as nothing is fused on a tape that forward mode will read."""


def save(op: Primitive, operands: Sequence[Value], output: Value) -> Saved:
    """Keeps what the op's read set names, and lets go of the rest."""
    read = (Reads.FIRST in op.reads, Reads.SECOND in op.reads)
    kept = [
        operand if position < 2 and read[position] else Unread(operand)
        for position, operand in enumerate(operands)
    ]
    return Saved(tuple(kept), output if Reads.OUTPUT in op.reads else Unread(output))


Entries = list[Entry | FusedEntry | None]
"""One for each slot. A leaf has None."""


class Tape:
    def __init__(self, *, first_order: bool = False) -> None:
        self.entries: Entries = []
        self.first_order = first_order
        """Whether it is only for backward passes that will not be recorded on it."""
        self.is_open, self.number = True, next(_TAPE_NUMBERS)

    def new_slot(self) -> int:
        self.entries.append(None)
        return len(self.entries) - 1

    def reaches_a_leaf(self, slot: int) -> bool:
        """Whether a gradient can pass from there to an argument. `detach` and `floor` stop it."""
        seen: set[int | None] = {None, slot}
        waiting = [slot]
        while waiting:
            if not (entry := self.entries[waiting.pop()]):
                return True
            waiting += (new := cast("set[int]", set(_moving(entry)) - seen))
            seen |= new
        return False

    def close(self) -> Entries:
        """Stops recording. The caller takes the entries, so that no tensor keeps them alive."""
        entries, self.entries, self.is_open = self.entries, [], False
        return entries


def pull_back(
    entries: Entries,
    result: int,
    cotangent: Value,
    wanted: Sequence[int],
    so_far: Mapping[int, Value] | None = None,
) -> list[Value | None]:
    """The gradient at each wanted slot, or None where the result does not depend on it."""
    leaves = set(wanted)
    first = min(leaves, default=result)
    depends = set(leaves)
    for slot in range(first, result + 1):
        entry = entries[slot]
        if entry and not depends.isdisjoint(entry.sources):
            depends.add(slot)

    gradients = {**(so_far or {}), result: cotangent}
    for slot in range(result, first, -1):
        entry = entries[slot]
        if entry is None or slot in leaves or slot not in gradients:
            continue
        arrived = gradients.pop(slot)
        if isinstance(entry, FusedEntry):
            sources = depends.intersection(entry.sources)
            earlier = {source: gradients[source] for source in sources if source in gradients}
            gradients.update(entry.carry(arrived, sources, earlier))
            continue
        for position, source in enumerate(entry.sources):
            if source is not None and source in depends and position not in entry.op.constants:
                contribute(gradients, source, entry.op.backward(arrived, entry.saved, position))
    return [gradients.get(slot) for slot in wanted]


def push_forward(
    entries: Entries,
    starts: Mapping[int, Value],
    wanted: Sequence[int | None],
    watch: Callable[[int, Tangents], Value] | None = None,
) -> list[Value | None]:
    """The tangent at each wanted slot, or None where it depends on none of the `starts`.

    `watch` applies each slot's rule in the tape's place.
    """
    needed = {slot for slot in wanted if slot is not None}
    slots = range(min(starts, default=0), max(needed, default=-1) + 1)
    for slot in reversed(slots):
        if slot in needed and slot not in starts and (entry := entries[slot]):
            needed.update(source for source in _moving(entry) if source is not None)

    tangents: dict[int | None, Value] = dict(starts.items())
    for slot in slots:
        if slot not in needed or slot in starts or not (entry := entries[slot]):
            continue
        given = [tangents.get(source) for source in _moving(entry)]
        if any(tangent is not None for tangent in given):
            assert entry.push
            tangents[slot] = watch(slot, given) if watch else entry.push(given)
    return [tangents.get(slot) for slot in wanted]


def _moving(entry: Entry | FusedEntry) -> list[int | None]:
    constants = entry.op.constants if isinstance(entry, Entry) else ()
    return [None if at in constants else source for at, source in enumerate(entry.sources)]


def contribute(gradients: dict[int, Value], slot: int, contribution: Value) -> None:
    # The first contribution is kept as it is: adding it to +0.0 would lose a -0.0.
    earlier = gradients.get(slot)
    gradients[slot] = contribution if earlier is None else earlier + contribution
