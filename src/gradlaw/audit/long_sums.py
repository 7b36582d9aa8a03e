"""A sum of millions of terms, such as a gradient's norm. It is added up in pieces, and bounded."""

from math import prod

import numpy as np

from gradlaw.audit.claims import Claim
from gradlaw.audit.screen import screened
from gradlaw.engine.interpreter import answer
from gradlaw.fast.arrays import Array, finish, to_words, widen
from gradlaw.fast.kernels import FAST
from gradlaw.formulas.terms import LONGEST_ROW
from gradlaw.laws.bounds.estimates import Estimate
from gradlaw.laws.bounds.roundoff import InOneKernel
from gradlaw.laws.judge.fusion import fused_bounds
from gradlaw.laws.judge.rule import judgement_of, rule_on
from gradlaw.laws.search.examiner import Hearing
from gradlaw.laws.search.pieces import Arrays, Cutter, evaluated
from gradlaw.spec import ops
from gradlaw.spec.cases import Outputs
from gradlaw.spec.profile import Profile
from gradlaw.spec.program import Program, Step, ancestors
from gradlaw.spec.shapes import with_rank
from gradlaw.spec.traits import Elementwise


def long_sum(claim: Claim) -> Step | None:
    """The step, if the claim is one long sum of elementwise terms, and little is done after it."""
    if "long" not in claim.plans:
        steps, signatures = claim.cutter.steps, claim.cutter.signatures
        others = [
            x
            for x in steps
            if not isinstance(x.declaration, Elementwise | ops.Reshape | ops.BroadcastTo)
        ]
        is_one = len(others) == 1 and isinstance(others[0].declaration, ops.SumAlong | ops.ReduceTo)
        count, terms = (
            (prod(signatures[x].shape) for x in (others[0].out, *others[0].names))
            if is_one
            else (0, 0)
        )
        is_long = terms > count * LONGEST_ROW and count == prod(claim.cutter.shape)
        claim.plans["long"] = others[0] if is_long else None
    found: Step | None = claim.plans["long"]
    return found


def _added_up(
    cutter: Cutter, step: Step, inputs: Arrays, profile: Profile
) -> tuple[Array, Estimate]:
    """The exact sum, and what a library's may be."""
    name, (dtype, shape) = step.names[0], cutter.signatures[step.out]
    needed = ancestors(cutter.steps, [name])
    terms = Cutter([x for x in cutter.steps if x.out in needed], cutter.signatures, name)
    kept = with_rank(shape, len(terms.shape))
    if isinstance(op := step.declaration, ops.SumAlong):
        kept = (*shape[: op.axis], 1, *shape[op.axis :])
    axes = tuple(axis for axis, extent in enumerate(kept) if extent == 1)
    total, mass, count = sums = np.zeros((3, *kept))
    for piece in terms.pieces(screened(terms)):
        steps, parts = terms.cut({x: a for x, a in inputs.items() if x in needed}, piece)
        values = widen(evaluated(steps, parts, name, FAST))
        where = [slice(None) if a in axes or a not in piece else piece[a] for a in range(len(kept))]
        own = (values, np.abs(values), values != 0)
        for each, part in zip(sums, own, strict=True):
            each[tuple(x if isinstance(x, slice) else slice(x.start, x.stop) for x in where)] += (
                part.sum(axes, np.float64, keepdims=True)
            )
    roundoff = InOneKernel(profile.sums_narrowly)
    error = roundoff.of_sum(count, mass, total, dtype) + count * roundoff.floor(dtype.accumulator)
    error += mass * roundoff.each(dtype) * (1 + len(terms.steps))
    # Terms of one sign never cancel, so their sum is no less than their mean.
    low = np.where(total == mass, np.fmax(total - error, total / np.fmax(count, 1)), total - error)
    middle = (low + total + error) / 2
    return total.reshape(shape), Estimate(
        dtype, middle.reshape(shape), (middle - low).reshape(shape)
    )


def heard_in_pieces(
    claim: Claim, step: Step, inputs: Arrays, actual: Array, profile: Profile
) -> Hearing:
    """Its program starts from the sum."""
    cutter = claim.cutter
    total, allowed = _added_up(cutter, step, inputs, profile)
    later = list(cutter.steps[cutter.steps.index(step) + 1 :])
    later = [x for x in later if x.out in ancestors(later, [cutter.name])]
    start = Step.of(step.out, ops.Reshape(total.shape), ("sum",))
    given = {x: inputs[x] for each in later for x in each.names if x in inputs}
    given["sum"] = finish(total, allowed.dtype)
    program = Program({x: to_words(a) for x, a in given.items()}, (start, *later), (cutter.name,))
    expected, words = answer(program, FAST), to_words(actual)
    bound = fused_bounds(program, profile, {"sum": allowed})[cutter.name]
    ruling = rule_on(cutter.name, expected.values[cutter.name], words, bound)
    return Hearing(program, Outputs({cutter.name: words}), expected, judgement_of([ruling]))
