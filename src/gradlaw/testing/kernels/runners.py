"""Runs a user's kernel and its backward pass, and trusts it with nothing."""

import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gradlaw.engine.conversions import array_words
from gradlaw.fast.arrays import Array, to_array, to_words
from gradlaw.laws.judge.distances import is_same
from gradlaw.laws.judge.rule import rule_on
from gradlaw.spec.errors import brief, several
from gradlaw.spec.verdicts import Aspect, Fault
from gradlaw.spec.words import Words
from gradlaw.testing.kernels.arguments import Arguments
from gradlaw.testing.kernels.memory import USUAL, Placing, placing
from gradlaw.testing.kernels.operands import Operand
from gradlaw.testing.kernels.references import Formula, cotangent_name, gradient_name
from gradlaw.testing.kernels.traces import results_of

COTANGENT = "cotangent"
Tensors = dict[str, Any]


class Unusable(Exception):
    """The kernel has answered, but not with what its reference gives."""


class Untracked(Exception):
    """Some results have no gradient. Their names are its arguments."""


class Manner(NamedTuple):
    """How a case is put to the kernel."""

    layouts: Mapping[str, str] = {}
    """By the operand's name. The cotangents have one, under `COTANGENT`."""
    is_watched: bool = False
    """Whether what the kernel allocates is guarded. That switches a compiler off."""
    is_interleaved: bool = False
    """Whether another call comes between its forward and its backward pass."""


@dataclass
class Slot:
    """A tensor that the kernel is handed, and the memory that it lies in."""

    place: Placing
    image: Array
    memory: Any = None
    tensor: Any = None


class Given(NamedTuple):
    values: dict[str, Words]
    fault: Fault | None = None
    """What it did beside giving them."""


@dataclass
class Runner:
    """For numpy. The other libraries' runners say what differs."""

    function: Callable[..., Any]
    arguments: Arguments
    operands: Sequence[Operand]
    backward: Callable[..., Any] | None = None
    inplace: Collection[str] = ()
    """What it may overwrite: what the user named, and what the reference changes."""
    device: str = "cpu"
    compiles: bool = False
    """Whether each new shape or layout takes it long."""
    sums_narrowly: bool = False
    """Whether its gradients come from one of its library's own kernels that are known to."""
    seconds: float = 0
    """Of its latest call and backward pass, unless it compiles."""
    _slots: dict[str, Slot] = field(default_factory=dict)
    _earlier: list[tuple[str, Any, Words]] = field(default_factory=list)

    library = "numpy"
    has_layouts = True

    def fill(
        self, slot: Slot, element: np.dtype[Any], *, has_gradient: bool, is_written: bool
    ) -> None:
        """A slot that has a tensor keeps that very one, so that a remembered answer shows."""
        if slot.memory is None:
            slot.memory = np.empty_like(slot.image)
            slot.tensor = slot.place.view(slot.memory).view(element)
        slot.memory[:] = slot.image

    def words_in(self, slot: Slot) -> Array:
        return np.asarray(slot.memory)

    def is_inside(self, tensor: Any, slot: Slot) -> bool:
        return bool(np.may_share_memory(tensor, slot.memory))

    @contextmanager
    def watching(self, manner: Manner) -> Iterator[Callable[[], str]]:
        """It gives what tells of a write outside the memory that the kernel allocated."""
        with np.errstate(all="ignore"):
            yield str

    def differentiated(
        self, forward: Callable[[Tensors], Tensors], xs: Tensors, wanted: Sequence[str], order: int
    ) -> tuple[Tensors, Callable[[Tensors], Tensors]]:
        """The results, and a function from all the cotangents, by name, to all the gradients."""
        raise AssertionError("numpy has no autodiff")

    def _slot(self, name: str, x: Array, layout: str, operand: Operand | None = None) -> Slot:
        example, strides = (operand.example.shape, operand.strides) if operand else ((), None)
        place, slot = placing(x.shape, layout, example, strides), self._slots.get(name)
        has_gradient, is_written = bool(operand and operand.has_gradient), name in self.inplace
        if not slot or slot.place != place or is_written:
            slot = self._slots[name] = Slot(place, place.image(x))
        else:
            slot.image = place.image(x)
        self.fill(slot, x.dtype, has_gradient=has_gradient, is_written=is_written)
        return slot

    def _results(self, xs: Tensors, formula: Formula) -> Tensors:
        returned = self.arguments.called(self.function, list(xs.values()))
        found = list((results := results_of(returned)).values())
        if returned is None and len(targets := [x for x in xs if x in self.inplace]) == len(
            formula.returned
        ):
            return dict(zip(formula.returned, (xs[x] for x in targets), strict=True))
        owed = [x.rstrip("'") for x in formula.returned]
        if owed and set(results) != set(owed) and not len(found) == len(owed) == 1:
            what = "one tensor" if len(owed) == 1 else f"the tensors {', '.join(owed)}"
            given = ", ".join(results) if results else brief(returned)
            raise Unusable(f"it must return {what}, and returned {given}")
        return {
            x: results.get(name, found[0]) for x, name in zip(formula.returned, owed, strict=True)
        }

    def _by_hand(self, xs: Tensors, cotangents: Tensors, wanted: Sequence[str]) -> Tensors:
        assert self.backward
        args, kwargs = self.arguments.filled(list(xs.values()))
        listed = tuple(cotangents.values())
        gradients = self.backward(listed if len(listed) > 1 else listed[0], *args, **kwargs)
        gradients = gradients if isinstance(gradients, list | tuple) else [gradients]
        for names in (list(xs), self.arguments.positional, wanted):
            if len(names) == len(gradients) and set(wanted) <= set(names):
                found = {gradient_name(x): gradients[names.index(x)] for x in wanted}
                if len(results_of(list(found.values()))) == len(found):
                    return found
        given = several(len(results_of(gradients)), "gradient")
        raise Unusable(f"backward gave {given} for {several(len(wanted), 'operand')}")

    def run(self, inputs: Mapping[str, Words], formula: Formula, manner: Manner) -> Given:
        """`inputs` hold the operands, and a cotangent for each result that is differentiated."""
        arrays = {
            x.name: to_array(inputs[x.name]).astype(x.example.dtype, copy=False)
            for x in self.operands
        }
        layouts = {x: manner.layouts.get(x, USUAL) for x in (*arrays, COTANGENT)}
        slots = {
            x.name: self._slot(x.name, arrays[x.name], layouts[x.name], x) for x in self.operands
        }
        xs = {name: slot.tensor for name, slot in slots.items()}
        for name in (x for x in inputs if x.startswith(cotangent_name(""))):
            slots[name] = self._slot(name, to_array(inputs[name]), layouts[COTANGENT])
        cotangents = {name: slot.tensor for name, slot in slots.items() if name not in xs}
        wanted = [x.name for x in self.operands if x.has_gradient and cotangents]
        order = 1 + any(cotangent_name(gradient_name(x)) in cotangents for x in wanted)
        earlier, self._earlier = self._earlier, []
        forward, started = partial(self._results, formula=formula), time.monotonic()
        with self.watching(manner) as stray_write:
            if wanted and not self.backward:
                results, backward = self.differentiated(forward, xs, wanted, order)
            else:
                results = forward(xs)
                backward = lambda cotangents: self._by_hand(xs, cotangents, wanted)  # noqa: E731
            values = {name: array_words(x) for name, x in results.items()}
            for label, at in formula.written.items():
                values[label] = array_words(xs[self.operands[at].name])
            if manner.is_interleaved:
                self._decoy(forward, arrays)
                earlier += self._kept(results, values, slots)
            shapes = {cotangent_name(x): (y.dtype, y.shape) for x, y in values.items()}
            fits = all(
                shapes.get(x, (y.dtype, y.shape)) == (y.dtype, y.shape) for x, y in inputs.items()
            )
            stale = _changed(earlier)
            gradients = backward(cotangents) if wanted and fits else {}
        self.seconds = 0 if self.compiles else time.monotonic() - started
        values |= {name: array_words(x) for name, x in gradients.items()}
        written = {*self.inplace, *(cotangents if COTANGENT in self.inplace else ())}
        faults = (
            self._harm(x, slot, inputs[x], may_change=x in written) for x, slot in slots.items()
        )
        fault = next(filter(None, faults), None) or stale or _changed(earlier)
        now = {name: array_words(x) for name, x in results.items()} | {
            x: values[x] for x in gradients
        }
        self._earlier = self._kept(results | gradients, now, slots)
        return Given(
            values, fault or (Fault(Aspect.CLAIM, said) if (said := stray_write()) else None)
        )

    def _decoy(self, forward: Callable[[Tensors], Tensors], arrays: Mapping[str, Array]) -> None:
        """A forward pass on other values in other memory, whose answer is not read."""
        xs = {}
        for operand in self.operands:
            x = arrays[operand.name]
            x = np.roll(x, x.size // 2 + 1) if operand.varies else x
            place = placing(x.shape, USUAL, operand.example.shape, operand.strides)
            slot = Slot(place, place.image(x))
            self.fill(
                slot,
                x.dtype,
                has_gradient=operand.has_gradient,
                is_written=operand.name in self.inplace,
            )
            xs[operand.name] = slot.tensor
        forward(xs)

    def _kept(
        self, tensors: Tensors, values: Mapping[str, Words], slots: Mapping[str, Slot]
    ) -> list[tuple[str, Any, Words]]:
        own = (
            x
            for x in tensors
            if not any(self.is_inside(tensors[x], slot) for slot in slots.values())
        )
        return [(name, tensors[name], values[name]) for name in own]

    def _harm(self, name: str, slot: Slot, given: Words, *, may_change: bool) -> Fault | None:
        is_changed = (words := self.words_in(slot)) != slot.image
        if not is_changed.any():
            return None
        was_changed = slot.place.view(is_changed).any()
        slot.place.view(is_changed)[...] = False
        if is_changed.any():
            at = int(is_changed.argmax()) - slot.place.offset
            return Fault(Aspect.CLAIM, f"It wrote outside {name}, {at:,} elements from its start.")
        if may_change or not was_changed:
            return None
        meant = COTANGENT if name.startswith(cotangent_name("")) else name
        said = f"If the kernel is meant to work in place, say so with inplace=[{meant!r}]."
        if given.dtype.bits != 8 * words.itemsize:
            return Fault(Aspect.MUTATION, said, name)
        now = to_words(np.array(slot.place.view(words)).view(to_array(given).dtype))
        return replace(
            rule_on(name, given, now, owes_payload=True, any_nan=()).fault(Aspect.MUTATION),
            message=said,
        )


def _changed(earlier: Sequence[tuple[str, Any, Words]]) -> Fault | None:
    for name, tensor, words in earlier:
        if not is_same(words, array_words(tensor)):
            said = f"A later call changed {name} of an earlier one, so the two share their memory."
            return Fault(Aspect.CLAIM, said)
    return None
