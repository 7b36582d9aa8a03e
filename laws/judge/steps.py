"""Walks a program, and bounds each step from the backend's own operands (clause `bound.steps`)."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from gradlaw.engine.interpreter import Interpreter
from gradlaw.engine.tape import Tape
from gradlaw.engine.tensor import Tensor
from gradlaw.fast.arrays import Array
from gradlaw.laws.bounds.enclosure import Enclosure, hull
from gradlaw.laws.judge.distances import flat_words, is_nan
from gradlaw.laws.judge.forward_models import ForwardModel
from gradlaw.laws.judge.gradient_models import GradientModel, backward_kernels
from gradlaw.laws.judge.lifts import Altered, enclosure_of, lifted
from gradlaw.spec.conventions import PROGRAM
from gradlaw.spec.declaration import Op
from gradlaw.spec.ops import Div, Grad, Mul, Pow
from gradlaw.spec.profile import Profile
from gradlaw.spec.program import Program, Rules, Step
from gradlaw.spec.words import Words


class Walk:
    def __init__(self, program: Program, shown: Mapping[str, Words], profile: Profile) -> None:
        self.program, self.shown, self.profile = program, shown, profile
        self.words = {**program.inputs, **shown}
        self.orders, self.differentiated = program.orders, program.differentiated
        self.kernels = backward_kernels(profile, max(self.orders.values()))
        inputs = {
            name: lifted(Enclosure.of_words(words), self.kernels)
            for name, words in program.inputs.items()
        }
        self.machine = Interpreter(inputs, Tape() if self.differentiated else None)
        self.bounds: dict[str, Enclosure] = {}

    def allowed(self) -> Iterator[tuple[Step, Enclosure]]:
        """Each step that the backend shows, with the words that it may have given."""
        rules: Rules[Tensor] = {Grad: self.gradient, Op: self.forward}
        for step in self.machine.walk(self.program.resolved().steps, rules):
            if step.out in self.shown:
                yield step, self.bounds.pop(step.out)

    def forward(self, step: Step, *operands: Tensor | float) -> Tensor:
        op, signature = step.declaration, self.program.signatures[step.out]
        model = ForwardModel(op, signature, self.profile)
        values = [_plain(enclosure_of(x)) if isinstance(x, Tensor) else x for x in operands]
        allowed = model.enclose(values)
        if isinstance(op, Pow):  # IEEE 754 owes 1 for pow(NaN, 0) and pow(1, NaN) if it is quiet
            for words in filter(None, map(self.words.get, step.names)):
                allowed = replace(allowed, nan=allowed.nan | _is_signalling(words))
        carried = self.observed(step, allowed)
        kept = self.profile.value("intermediates", PROGRAM, signature.dtype)
        if kept == "wide" or (kept == "contracted" and isinstance(op, Mul | Div)):
            unrounded = ForwardModel(op, signature, self.profile, rounds=False)
            carried = hull(carried, unrounded.enclose(values))
        if step.out not in self.differentiated:
            return lifted(carried, self.kernels)
        return Altered(lambda _: carried)(GradientModel(model, self.kernels).record(operands))

    def gradient(self, step: Step, *operands: Tensor) -> Tensor:
        recorded = self.machine.gradient(step, *operands)
        bounded = enclosure_of(recorded)
        allowed = self.kernels.saturated(_plain(bounded)).in_format()
        if self.orders[step.out] > 1:
            # Libraries differ in which zeros they compute with, and 0 · inf is NaN.
            values = map(enclosure_of, self.machine.values.values())
            special = any((x.nan | x.has_infinity).any() for x in values)
            allowed = allowed.either_zero().doubting(allowed.nan | allowed.has_infinity | special)
        elif bounded.free:
            allowed = allowed.either_zero()
        carried = self.observed(step, allowed)
        return Altered(lambda _: carried)(recorded)

    def observed(self, step: Step, allowed: Enclosure) -> Enclosure:
        """Notes the bound, and gives what later steps start from: the backend's words, if shown."""
        self.bounds[step.out] = allowed
        return Enclosure.of_words(self.shown[step.out]) if step.out in self.shown else allowed


def _is_signalling(words: Words) -> Array:
    flat, dtype = flat_words(words), words.dtype
    return np.asarray(is_nan(flat, dtype) & (flat & dtype.nan != dtype.nan)).reshape(words.shape)


def _plain(x: Enclosure) -> Enclosure:
    if x.free or x.terms:
        x = replace(x, free=False, terms=None)
    return x if isinstance(x.low, np.ndarray) else x.monotone(np.asarray)
