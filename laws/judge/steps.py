"""Walks a program, and bounds each step from the backend's own operands (clause `bound.steps`)."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from gradlaw.engine.interpreter import Interpreter
from gradlaw.engine.tape import Tape
from gradlaw.engine.tensor import Tensor
from gradlaw.fast.arrays import Array
from gradlaw.laws.bounds.enclosure import Enclosure, hull
from gradlaw.laws.judge.distances import flat_words, is_nan
from gradlaw.laws.judge.forward_models import ForwardModel, Operand
from gradlaw.laws.judge.gradient_models import GradientModel, backward_kernels
from gradlaw.laws.judge.lifts import Altered, enclosure_of, lifted
from gradlaw.spec.conventions import PROGRAM
from gradlaw.spec.declaration import Op
from gradlaw.spec.ops import Div, Grad, Mul, Pow
from gradlaw.spec.profile import Profile
from gradlaw.spec.program import Program, Rules, Step
from gradlaw.spec.words import Words


class Walk:
    def __init__(
        self,
        program: Program,
        shown: Mapping[str, Words],
        profile: Profile,
        settled: Collection[str] = (),
    ) -> None:
        """`settled` names shown values that are known to be right, and need no bound."""
        self.program, self.shown, self.profile, self.settled = program, shown, profile, settled
        self.words = {**program.inputs, **shown}
        open_steps = (x for x in program.steps if x.op == "grad" and x.out not in settled)
        self.orders = program.orders
        self.differentiated = program.ancestors(step.names[0] for step in open_steps)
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
            if step.out in self.shown and step.out not in self.settled:
                yield step, self.bounds.pop(step.out)

    def forward(self, step: Step, *operands: Tensor | float) -> Tensor:
        op, signature = step.declaration, self.program.signatures[step.out]
        model = ForwardModel(op, signature, self.profile, shown=self.shown.get(step.out))
        kept = self.profile.value("intermediates", PROGRAM, signature.dtype)
        values = [_plain(enclosure_of(x)) if isinstance(x, Tensor) else x for x in operands]
        if step.out in self.settled:
            carried = Enclosure.of_words(self.shown[step.out])
        else:
            carried = self.observed(step, self.enclosed(step, model, values))
        if kept == "wide" or (kept == "contracted" and isinstance(op, Mul | Div)):
            unrounded = ForwardModel(op, signature, self.profile, rounds=False)
            carried = hull(carried, unrounded.enclose(values))
        has_floats = any(isinstance(x, Tensor) and x.dtype.is_float for x in operands)
        if step.out not in self.differentiated or not (has_floats and signature.dtype.is_float):
            return lifted(carried, self.kernels)
        return Altered(lambda _: carried)(GradientModel(model, self.kernels).record(operands))

    def enclosed(self, step: Step, model: ForwardModel, values: Sequence[Operand]) -> Enclosure:
        allowed = model.enclose(values)
        if isinstance(model.op, Pow):  # IEEE 754 owes pow(NaN, 0) = pow(1, NaN) = 1 if it is quiet
            for words in filter(None, map(self.words.get, step.names)):
                allowed = replace(allowed, nan=allowed.nan | _is_signalling(words))
        return allowed

    def gradient(self, step: Step, *operands: Tensor) -> Tensor:
        if step.out in self.settled and step.out not in self.differentiated:
            return lifted(Enclosure.of_words(self.shown[step.out]), self.kernels)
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
        if step.out in self.shown and bounded.nan.any():
            allowed = _if_overflowed(allowed, self.shown[step.out])
        carried = self.observed(step, allowed)
        return Altered(lambda _: carried)(recorded)

    def observed(self, step: Step, allowed: Enclosure) -> Enclosure:
        """Notes the bound, and gives what later steps start from: the backend's words, if shown."""
        self.bounds[step.out] = allowed
        return Enclosure.of_words(self.shown[step.out]) if step.out in self.shown else allowed


def _if_overflowed(allowed: Enclosure, given: Words) -> Enclosure:
    """A finite bound that allows a NaN tells of an overflow that only some formulas have."""
    at_risk = allowed.nan & np.isfinite(allowed.low) & np.isfinite(allowed.high)
    is_lost = ~np.isfinite(Enclosure.of_words(given).low) & given.dtype.has_infinity
    return replace(allowed, nan=allowed.nan & ~(at_risk & is_lost)).doubting(at_risk & is_lost)


def _is_signalling(words: Words) -> Array:
    flat, dtype = flat_words(words), words.dtype
    return np.asarray(is_nan(flat, dtype) & (flat & dtype.nan != dtype.nan)).reshape(words.shape)


def _plain(x: Enclosure) -> Enclosure:
    if x.free or x.terms:
        x = replace(x, free=False, terms=None)
    return x if isinstance(x.low, np.ndarray) else x.monotone(np.asarray)
