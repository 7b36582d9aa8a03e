"""A program that is the formula of one kernel, which shows only its results (spec/bounds.md)."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from gradlaw.fast.arrays import Array
from gradlaw.laws.bounds.enclosure import Enclosure, scale
from gradlaw.laws.bounds.estimates import Estimate
from gradlaw.laws.bounds.kernels import clipped
from gradlaw.laws.bounds.leeway import WithLeeway, kernels_under
from gradlaw.laws.bounds.roundoff import InOneKernel
from gradlaw.laws.judge.axes import Axes
from gradlaw.laws.judge.estimation import estimates
from gradlaw.spec import ops
from gradlaw.spec.profile import Profile
from gradlaw.spec.program import Program, Step, ancestors
from gradlaw.spec.shapes import Signature
from gradlaw.spec.traits import Contracts, Decides, Elementwise, Moves, Rearranges, Selects, Sums

_BUDGET_OF_A_ROUNDED_RESULT = 2


def only_moves(step: Step) -> bool:
    """Whatever the values are, as `where` does not."""
    return isinstance(step.declaration, Moves) and not isinstance(step.declaration, Elementwise)


def widens(step: Step, signatures: Mapping[str, Signature]) -> bool:
    op = step.declaration
    is_to_floats = isinstance(op, ops.Cast) and op.dtype.is_float
    return is_to_floats and signatures[step.out].dtype.bits > signatures[step.names[0]].dtype.bits


def is_a_formula(program: Program) -> bool:
    """Whether its floats come of more than one op. One op, or its gradient, has its own bound."""
    are_floats = all(program.signatures[name].dtype.is_float for name in program.outputs)
    return are_floats and sum(not (only_moves(x) or x.op == "grad") for x in program.steps) > 1


def _rounding(
    steps: Sequence[Step], signatures: Mapping[str, Signature], result: str
) -> list[Step]:
    """The steps before this result that may round."""
    exact, earlier = (Moves, Selects, Rearranges, Decides, ops.Neg), ancestors(steps, [result])
    floats = (x for x in steps if x.out in earlier - {result} and signatures[x.out].dtype.is_float)
    return [x for x in floats if not (isinstance(x.declaration, exact) or widens(x, signatures))]


def is_rounded_inside(program: Program, step: Step) -> bool:
    """Whether a result holds errors that no one op, or gradient of one op, accounts for."""
    if not program.signatures[step.out].dtype.is_float:
        return False
    path = program.between(step.names[2], step.names[0]) if step.op == "grad" else []
    hidden = _rounding(program.steps, program.signatures, step.out)
    return bool(hidden) and not (len(path) == 1 and hidden == path)


def shared_axes(
    steps: Sequence[Step], signatures: Mapping[str, Signature], result: str, *, is_any: bool = False
) -> list[int]:
    """Those along which a result's errors may have one source: a rounded value that lacks them.

    What enters a sum is averaged there. If that is a product, as in attention, a row shares it.
    `is_any` is for a backward pass of any form, which may round a cotangent before it spreads it.
    """
    needed, shape = ancestors(steps, [result]), signatures[result].shape
    steps = [step for step in steps if step.out in needed]
    free, hidden = Axes(steps, signatures).free(result), _rounding(steps, signatures, result)

    def entering(trait: type) -> set[str]:
        return ancestors(
            steps, (n for x in steps if isinstance(x.declaration, trait) for n in x.names)
        )

    factors, terms = entering(Contracts), entering(Sums)
    late = [x.out for x in hidden if x.out not in factors | terms]
    late += [x.names[1] for x in steps if is_any and x.op == "grad"]
    if entering(ops.Attention) or any(x.out in factors for x in hidden):
        free.pop(len(shape) - 1, None)
    apart = [axis for axis, tied in free.items() if all(name in tied for name in late)]
    return [axis for axis, extent in enumerate(shape) if extent > 1 and axis not in apart]


@np.errstate(all="ignore")
def fused_bounds(
    program: Program,
    profile: Profile,
    inexact: Mapping[str, Estimate] | None = None,
    kernels: type[WithLeeway] = WithLeeway,
) -> dict[str, Enclosure]:
    """For each output. `inexact` holds the inputs that are only known to within an error."""
    ulps = {key: n for key, n in profile.ulps.items() if n > _BUDGET_OF_A_ROUNDED_RESULT}
    roundoff = InOneKernel.under(profile, ulps)
    values = estimates(program, kernels_under(roundoff, profile, kernels), profile, inexact)
    # A last cast is the result's own rounding, and needs no allowance.
    casts = (x for x in program.steps if x.op == "cast" and values[x.out].dtype.is_float)
    sources = {step.out: step.names[0] for step in casts}
    unrounded = {
        x: values[sources.get(x, x)]._replace(dtype=values[x].dtype) for x in program.outputs
    }
    for name, x in unrounded.items() if profile.leeway else ():
        if x.dtype.is_float and not x.is_exact:  # its last ops may underflow in its own format
            unrounded[name] = x._replace(error=x.error + 2 * scale(x.dtype).tiniest)
    keeps_nan = bool(profile.leeway) and _has_only_nan(values[x].value for x in program.inputs)
    return {
        name: _enclosure(x, profile, keeps_nan=keeps_nan and not program.orders[name])
        for name, x in unrounded.items()
    }


def _has_only_nan(arrays: Iterable[Array]) -> bool:
    """Of the values that are no numbers."""
    specials = np.concatenate([x[~np.isfinite(x)] for x in arrays])
    return bool(specials.size and np.isnan(specials).all())


def _enclosure(x: Estimate, profile: Profile, *, keeps_nan: bool) -> Enclosure:
    """Formulas that agree on every number part ways over which limits are NaN or infinite."""
    if x.is_exact and not x.dtype.is_float:
        return Enclosure.point(x.dtype, x.value)
    value = x.value.astype(np.float64, copy=False)
    is_finite, is_known = np.isfinite(value), np.isfinite(x.errors)
    error = np.where(is_finite & is_known, x.errors, 0)
    low, high = np.asarray(value - error), np.asarray(value + error)
    doubt = ~is_known | (np.isnan(value) & (not x.is_exact))
    doubt = doubt & ~(np.isnan(value) & keeps_nan)
    bounds = Enclosure(x.dtype, low, high, np.isnan(value), np.asarray(doubt))
    return (clipped(bounds) if x.dtype in profile.clipping else bounds).in_format().either_zero()
