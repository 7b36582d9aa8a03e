"""Walks a program, and bounds each step from the backend's own operands (clause `bound.steps`)."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from gradlaw.engine.interpreter import Interpreter
from gradlaw.engine.tensor import Tensor
from gradlaw.fast.arrays import Array
from gradlaw.laws.bounds.enclosure import Enclosure, hull
from gradlaw.laws.judge.distances import flat_words, is_nan
from gradlaw.laws.judge.forward_models import ForwardModel
from gradlaw.laws.judge.gradient_models import GradientModel, backward_kernels
from gradlaw.laws.judge.lifts import Altered, enclosure_of, lifted
from gradlaw.spec.conventions import PROGRAM
from gradlaw.spec.profile import Profile
from gradlaw.spec.program import Program, Step
from gradlaw.spec.words import Words


def derivative_orders(program: Program) -> dict[str, int]:
    """How many `grad` steps deep each value is."""
    orders = dict.fromkeys(program.inputs, 0)
    for step in program.steps:
        orders[step.out] = max(orders[operand] for operand in step.names)
        if step.op == "grad":
            orders[step.out] = max(orders[step.out], orders[step.names[0]] + 1)
    return orders


class Walk:
    def __init__(self, program: Program, shown: Mapping[str, Words], profile: Profile) -> None:
        self.program, self.shown, self.profile = program.resolved(), shown, profile
        self.words = {**program.inputs, **shown}
        self.signatures, self.orders = program.signatures, derivative_orders(program)
        self.kernels = backward_kernels(profile, max(self.orders.values()))
        inputs = {
            name: lifted(Enclosure.of_words(words), self.kernels)
            for name, words in program.inputs.items()
        }
        self.machine = Interpreter(inputs, taped="grad" in program.ops)
        self.differentiated = program.ancestors(s.names[0] for s in program.steps if s.op == "grad")

    def allowed(self) -> Iterator[tuple[Step, Enclosure]]:
        """Each step that the backend shows, with the words that it may have given."""
        try:
            for step in self.program.steps:
                take = self.gradient if step.op == "grad" else self.forward
                allowed = take(step)
                if step.out in self.shown:
                    yield step, allowed
        finally:
            self.machine.close()

    def forward(self, step: Step) -> Enclosure:
        signature = self.signatures[step.out]
        model = ForwardModel(step.declaration, signature, self.profile)
        operands = self.machine.operands(step)
        values = [_plain(enclosure_of(x)) if isinstance(x, Tensor) else x for x in operands]
        allowed = model.enclose(values)
        if step.op == "pow":  # IEEE 754 owes 1 for pow(NaN, 0) and pow(1, NaN) only if it is quiet
            for words in filter(None, map(self.words.get, step.names)):
                allowed = replace(allowed, nan=allowed.nan | _is_signalling(words))
        carried = self.observed(step, allowed)
        kept = self.profile.value("intermediates", PROGRAM, signature.dtype)
        if kept == "wide" or (kept == "contracted" and step.op in ("mul", "div")):
            unrounded = ForwardModel(step.declaration, signature, self.profile, rounds=False)
            carried = hull(carried, unrounded.enclose(values))
        if step.out in self.differentiated:
            self.carry(step, GradientModel(model, self.kernels).record(operands), carried)
        else:
            self.machine.define(step.out, lifted(carried, self.kernels))
        return allowed

    def gradient(self, step: Step) -> Enclosure:
        recorded = self.machine.result(step)
        bounded = enclosure_of(recorded)
        allowed = self.kernels.saturated(_plain(bounded)).in_format()
        if self.orders[step.out] > 1:
            # Libraries differ in which zeros they compute with, and 0 · inf is NaN.
            values = map(enclosure_of, self.machine.values.values())
            special = any((x.nan | x.has_infinity).any() for x in values)
            allowed = allowed.either_zero().doubting(allowed.nan | allowed.has_infinity | special)
        elif bounded.free:
            allowed = allowed.either_zero()
        self.carry(step, recorded, self.observed(step, allowed))
        return allowed

    def observed(self, step: Step, allowed: Enclosure) -> Enclosure:
        """What later steps start from: the backend's own words, if it shows them."""
        return Enclosure.of_words(self.shown[step.out]) if step.out in self.shown else allowed

    def carry(self, step: Step, recorded: Tensor, carried: Enclosure) -> None:
        self.machine.define(step.out, Altered(lambda _: carried)(recorded))


def _is_signalling(words: Words) -> Array:
    flat, dtype = flat_words(words), words.dtype
    return np.asarray(is_nan(flat, dtype) & (flat & dtype.nan != dtype.nan)).reshape(words.shape)


def _plain(x: Enclosure) -> Enclosure:
    if x.free or x.terms:
        x = replace(x, free=False, terms=None)
    return x if isinstance(x.low, np.ndarray) else x.monotone(np.asarray)
