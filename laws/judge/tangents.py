"""Bounds for forward mode, by running its rules on estimates (clause `bound.tangent`)."""

from dataclasses import replace

import numpy as np

from gradlaw.fast.arrays import Array
from gradlaw.laws.bounds.enclosure import Enclosure
from gradlaw.laws.bounds.estimates import Estimate
from gradlaw.laws.bounds.leeway import WithLeeway
from gradlaw.laws.judge.fusion import fused_bounds
from gradlaw.laws.judge.lifts import outside_range
from gradlaw.spec import ops
from gradlaw.spec.profile import Leeway, Profile
from gradlaw.spec.program import Program, Step
from gradlaw.spec.traits import Elementwise


class _AtAnyTie(WithLeeway):
    """Where there is no derivative, a tangent may be anything between those of the sides."""

    def _are_close(self, a: Estimate, b: Estimate) -> Array:
        is_tie = (a.value == b.value) & np.isfinite(a.value) & a.dtype.is_float
        return np.asarray(super()._are_close(a, b) | is_tie)

    def take(self, x: Estimate, indices: Estimate, axis: int) -> Estimate:
        """A mean of the tied tangents is rounded, and so may lie beyond them."""
        y = super().take(x, indices, axis)
        return y if indices.is_exact else y._replace(error=2 * y.error)


@np.errstate(all="ignore")
def tangent_bounds(program: Program, profile: Profile) -> dict[str, Enclosure]:
    """For each output. A backend may round every op of any usual formula to the coarsest format."""
    formats = [x.dtype for x in program.signatures.values() if x.dtype.is_float]
    coarsest = min(formats, key=lambda dtype: dtype.precision)
    with_leeway = replace(profile, leeway=Leeway(coarsest))
    bounds = fused_bounds(program, with_leeway, kernels=_AtAnyTie)
    is_open = any(has_another_meaning(program, step, profile) for step in program.resolved().steps)
    return {name: x.doubting(_is_unusual(program, name) | is_open) for name, x in bounds.items()}


def has_another_meaning(program: Program, step: Step, profile: Profile) -> bool:
    """Whether a convention may change this step where its values are ordinary."""
    op, (dtype, shape) = step.declaration, program.signatures[step.out]
    if isinstance(op, ops.PutAt) and profile.value("duplicate_index", op.name, dtype) != "last":
        indices = program.inputs.get(step.names[1])
        return not indices or len({x % shape[op.axis] for x in indices.integers()}) < indices.size
    if isinstance(op, ops.Attention) and op.given:
        return profile.value("no_key", op.name, dtype) != "zeros"
    return isinstance(op, ops.Conv2d) and profile.value("convolution", op.name, dtype) != "direct"


def _is_unusual(program: Program, name: str) -> Array:
    """Formulas part ways outside the range, and over a NaN or an infinity that is not used."""
    needed, shape = program.ancestors([name]), program.signatures[name].shape
    steps = (x.declaration for x in program.steps if x.out in needed)
    by_element = all(isinstance(op, Elementwise | ops.Derivative) for op in steps)
    found = np.zeros(shape, bool)
    for words in (x for source, x in program.inputs.items() if source in needed):
        if words.dtype.is_float:
            x = Enclosure.of_words(words)
            marks = outside_range(x, words.dtype.accumulator, infinite=True) | x.nan
            found |= marks if by_element and words.shape == shape else marks.any()
    return found
