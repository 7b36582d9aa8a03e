"""Measured accuracy: on drawn values rounding errors average out, and faults do not."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Flag, auto
from math import prod
from typing import Any, NamedTuple

import numpy as np

from gradlaw.fast.arrays import Array, as_float64, to_array
from gradlaw.laws.bounds.enclosure import scale
from gradlaw.laws.bounds.estimates import Estimate
from gradlaw.laws.bounds.leeway import kernels_under
from gradlaw.laws.bounds.roundoff import Typical
from gradlaw.laws.judge import statistics
from gradlaw.laws.judge.estimation import estimates
from gradlaw.laws.judge.forward_models import is_formula
from gradlaw.laws.judge.fusion import is_rounded_inside, shared_axes
from gradlaw.laws.judge.rule import Ruling
from gradlaw.laws.judge.winograd import TYPICAL_AMPLIFICATION, transform_scale
from gradlaw.spec import ops
from gradlaw.spec.declaration import Op
from gradlaw.spec.formats import Format
from gradlaw.spec.profile import Profile
from gradlaw.spec.program import Program, Step
from gradlaw.spec.traits import AlongAxis, Contracts, Elementwise, Rearranges, Selects, Sums
from gradlaw.spec.verdicts import Aspect, Fault
from gradlaw.spec.words import Words

# In units of roundoff: the gain that rounding alone may leave, and the worst element that counts.
_FREE_GAIN, _MOST_AMPLIFIED = 0.25, 32
# A unary formula errs alike at equal operands, and 16 bits have few. This share of σ may remain.
_SHARE_THAT_REPEATS = 1 / 8
# A function within one ULP is taken to be a wider result, rounded.
_UNBIASED_BUDGET = 2
_FEWEST_NARROW, _FEWEST_WIDE = 128, 1024


class Measure(Flag):
    """The tests that a case's values are fit for."""

    NOTHING = 0
    SIZE = auto()
    GAIN = auto()


EVERY_TEST = Measure.SIZE | Measure.GAIN


@dataclass
class _Subject:
    """The results, or the gradients of one operand, of one or more like calls."""

    call: Step
    steps: list[Step]
    is_a_kernel: bool = False
    """Whether `call` only ends a formula, whose other steps are not shown."""

    @property
    def op(self) -> Op:
        return self.call.declaration

    @property
    def is_of_a_parameter(self) -> bool:
        return self.steps[0].op == "grad" and self.steps[0].names[2] != self.call.names[0]


def _is_measured(step: Step, call: Step) -> bool:
    op = call.declaration
    if step is call:
        return isinstance(op, Sums | Contracts) or is_formula(op)
    chooses = isinstance(op, Selects | Rearranges | ops.Abs | ops.PutAt | ops.Remainder)
    return step.names[2] in call.names and not (chooses or isinstance(op, ops.Grad))


def _subjects(program: Program, differing: Collection[str], profile: Profile) -> list[_Subject]:
    steps, found = {step.out: step for step in program.resolved().steps}, dict[object, _Subject]()
    for step in (step for step in steps.values() if step.out in program.outputs):
        call = steps.get(step.names[0]) if step.op == "grad" else step
        is_a_users = profile.leeway and program.signatures[step.out].dtype.is_float
        if is_a_users or (profile.fused and is_rounded_inside(program, step)):
            found[step.out] = _Subject(step, [step], is_a_kernel=True)
        elif call and _is_measured(step, call):
            operand = None if step is call else call.names.index(step.names[2])
            found.setdefault((call.op, operand), _Subject(call, [])).steps.append(step)
    return [x for x in found.values() if any(step.out in differing for step in x.steps)]


class _Layout:
    """Lays a subject's arrays out in rows. Errors that may have one source share a row."""

    def __init__(self, subject: _Subject, program: Program, profile: Profile) -> None:
        op, self.shape = subject.op, program.signatures[subject.steps[0].out].shape
        shapes = [program.signatures[name].shape for name in subject.call.names]
        is_stretched = isinstance(op, Elementwise) and len(set(shapes)) > 1
        is_norm = isinstance(op, ops.Norm | ops.GroupNorm | ops.BatchNorm)
        is_whole = is_stretched or not program.signatures[subject.call.out].shape
        is_whole |= is_norm and self.shape != shapes[0]
        is_along = is_formula(op) and isinstance(op, AlongAxis) and self.shape == shapes[0]
        has_rows = is_along or is_norm or isinstance(op, ops.Cumsum | ops.Attention)
        self.is_shared = is_whole or has_rows
        axis = op.parameters.get("axis", -1) if has_rows else -1
        self.length = prod(self.shape) if is_whole or not self.shape else self.shape[axis]
        self.places: tuple[Any, Any] = axis, -1
        """Where axes are moved from, and to."""
        formula = program.resolved().steps, program.signatures, subject.call.out
        is_any = bool(profile.leeway)
        if subject.is_a_kernel and (shared := shared_axes(*formula, is_any=is_any)):
            self.is_shared, self.length = True, prod(self.shape[at] for at in shared)
            self.places = shared, range(-len(shared), 0)
        elif subject.is_a_kernel:
            self.is_shared, self.length, self.places = False, (1, *self.shape)[-1], (-1, -1)
        elif isinstance(op, ops.GroupNorm) and not is_whole:
            self.length = prod(self.shape[1:]) // op.num_groups
        elif isinstance(op, ops.BatchNorm) and not is_whole:
            self.length, self.places = prod(self.shape) // self.shape[1], (1, 0)

    def __call__(self, arrays: Iterable[Array]) -> Array:
        whole = (np.atleast_1d(np.broadcast_to(x, self.shape)) for x in arrays)
        return np.concatenate(
            [np.moveaxis(x, *self.places).reshape(-1, self.length) for x in whole]
        )


def _roundoff(program: Program, profile: Profile, subjects: Sequence[_Subject]) -> Typical:
    # A composite calls no function in a narrow format, unless the profile tells of a poor one.
    own = {subject.op.name for subject in subjects}
    budgets = {key: n for key, n in profile.ulps.items() if n > _UNBIASED_BUDGET}
    budgets |= {key: n for key, n in profile.budgets.items() if key[0] in own}
    return Typical.under(profile, budgets)


def _of_a_transform(call: Step, step: Step, values: Mapping[str, Estimate]) -> float:
    x, weight = (values[name].value for name in call.names[:2])
    data, summed, kept = x, weight, 0
    if step is not call:
        g = values[step.names[1]].value
        data, summed, kept = (g, weight, 1) if step.names[2] == call.names[0] else (x, g, 1)
    roundoff = scale(values[step.out].dtype.accumulator).roundoff
    return TYPICAL_AMPLIFICATION * roundoff * transform_scale(data, summed, kept, norm=2)


def _can_tell(program: Program) -> bool:
    """Whether measuring can see more than the enclosures have."""
    inputs = [x for x in program.inputs.values() if x.dtype.is_float]
    bits, size = min((x.dtype.bits for x in inputs), default=0), sum(x.size for x in inputs)
    return bits >= 16 and size >= (_FEWEST_NARROW if bits == 16 else _FEWEST_WIDE)


class Gains(NamedTuple):
    """Errors relative to the exact values, in rows. A row's may have one source."""

    errors: Array
    owed: Array
    """Those of the spec's own words."""
    weights: Array
    bias: Array
    """The gain that rounding alone may leave."""

    def by_row(self) -> "Gains":
        """One draw for each row that tells anything."""
        total = self.weights.sum(1, keepdims=True)
        errors, owed, bias = (
            (self.weights * x).sum(1, keepdims=True) / total
            for x in (self.errors, self.owed, self.bias)
        )
        weights = total / np.count_nonzero(self.weights, axis=1, keepdims=True)
        return Gains(*(x[total[:, 0] > 0] for x in (errors, owed, weights, bias)))


def _gain_said(name: str, found: statistics.Excess, place: str) -> tuple[Aspect, str]:
    aspect = Aspect.TOO_LARGE if found.figure > 0 else Aspect.TOO_SMALL
    said = f"{name} is {abs(found.figure):.2%} {aspect} {place} (standard error "
    said += f"{found.standard_error:.3%}), where rounding explains {found.allowed:.2%}."
    return aspect, said


@np.errstate(all="ignore")
def gain_over_calls(name: str, calls: Sequence[Gains]) -> Fault | None:
    """For a result of which one call holds too few draws, such as a loss."""
    pooled = Gains(*map(np.concatenate, zip(*calls, strict=True)))
    ways = statistics.partitions(pooled.errors)[:1] if len(pooled.errors) else []
    for found in statistics.gains(*pooled, ways, is_shared=True):
        said = _gain_said(name, found, f"over {len(calls):,} calls")
        return Fault(*said, name, figure=found.figure)
    return None


class _Errors(NamedTuple):
    """A subject's, in rows. Where an element is not counted they are zero."""

    subject: _Subject
    rows: _Layout
    dtype: Format
    exact: Array
    sizes: Array
    """The errors over their typical size."""
    counted: Array
    gains: Callable[[], Gains]


class Measurement:
    """Of the values of one reply whose every word lies within its enclosure or in doubt."""

    def __init__(
        self,
        program: Program,
        shown: Mapping[str, Words],
        expected: Mapping[str, Words],
        profile: Profile,
    ) -> None:
        self.program, self.shown, self.expected, self.profile = program, shown, expected, profile
        self.is_made = False

    def suspicions(self, rulings: Sequence[Ruling], wanted: Measure) -> Iterator[Fault]:
        is_open = ("no_key", "unspecified") in self.profile.choices  # such a result has no error
        doubts = {
            x.name: x.allowed.doubt | (is_open and x.allowed.holds_everything)
            for x in rulings
            if x.allowed and x.other.any()
        }
        subjects = _subjects(self.program, doubts, self.profile)
        if not (subjects and _can_tell(self.program)):
            return
        for errors in self._under(self.profile, subjects, doubts):
            yield from self._tested(errors, wanted)
        if self.profile.fused and self.profile.sums_narrowly and not self.profile.leeway:
            # A narrow sum's worst case would hide any gain, and its errors have none.
            wide = self.profile.without(("accumulator", "gradient_accumulator"))
            for errors in self._under(wide, subjects, doubts):
                yield from self._tested(errors, wanted & Measure.GAIN)

    @np.errstate(all="ignore")
    def gains_by_row(self) -> dict[str, Gains]:
        """Of each output of a user's kernel that is not exact."""
        subjects = _subjects(self.program, self.program.outputs, self.profile)
        found = self._under(self.profile, subjects, {})
        return {x.subject.call.out: x.gains().by_row() for x in found}

    def _under(
        self, profile: Profile, subjects: Sequence[_Subject], doubts: Mapping[str, Array]
    ) -> Iterator[_Errors]:
        roundoff = _roundoff(self.program, profile, subjects)
        kernels = kernels_under(roundoff, profile)
        values = estimates(self.program, kernels, profile)
        for subject in subjects:
            dtype = values[subject.steps[0].out].dtype
            bias = _FREE_GAIN * scale(dtype).roundoff + 1.5 * kernels.constant_bias
            bias += kernels.device_bias
            bias += sum(roundoff.bias(name, dtype) for name in kernels.functions)
            stalls = self.profile.value("affine_accumulator", subject.op.name, dtype) == "narrow"
            if not (
                values[subject.steps[0].out].is_exact or (stalls and subject.is_of_a_parameter)
            ):
                yield self._errors_of(subject, values, doubts, bias)

    def _errors_of(
        self,
        subject: _Subject,
        values: Mapping[str, Estimate],
        doubts: Mapping[str, Array],
        bias: float,
    ) -> _Errors:
        rows, names = _Layout(subject, self.program, self.profile), [x.out for x in subject.steps]
        dtype = values[names[0]].dtype
        exact, typical = rows(values[x].value for x in names), rows(values[x].error for x in names)
        method = self.profile.value("convolution", subject.op.name, dtype)
        if isinstance(subject.op, ops.Conv2d) and method == "winograd":
            typical = typical + _of_a_transform(subject.call, subject.steps[0], values)
        if self.profile.leeway:  # a wide kernel is charged nothing else for its result's rounding
            typical = np.maximum(typical, scale(dtype).roundoff * abs(exact) + scale(dtype).tiniest)
        errors = rows(as_float64(to_array(self.shown[x])) for x in names) - exact
        sizes = errors / typical
        counted = np.isfinite(sizes + typical) & ~rows(
            doubts.get(x, np.zeros((), bool)) for x in names
        )
        self.is_made |= bool(counted.any())
        exact, sizes = np.where(counted, exact, 0), np.where(counted, sizes, 0)

        def gains() -> Gains:
            weights = np.where(counted, scale(dtype).roundoff * exact / typical, 0) ** 2
            weights *= weights > _MOST_AMPLIFIED**-2
            owed = rows(as_float64(to_array(self.expected[x])) for x in names) - exact
            theirs, ours = (np.where(weights > 0, x / exact, 0) for x in (errors, owed))
            free = np.asarray(bias)
            mixes = (
                isinstance(x.declaration, Contracts | ops.Attention) for x in self.program.steps
            )
            if self.profile.leeway and not any(mixes):
                free = free + _SHARE_THAT_REPEATS * np.where(weights > 0, typical / abs(exact), 0)
            return Gains(theirs, ours, weights, free)

        return _Errors(subject, rows, dtype, exact, sizes, counted, gains)

    def _tested(self, errors: _Errors, wanted: Measure) -> Iterator[Fault]:
        subject, rows, dtype, exact, sizes, counted, gains = errors
        names, draws = [x.out for x in subject.steps], len(exact) if rows.is_shared else exact.size
        # In float32 a whole error may have one sign, and so its size is all that tells.
        if dtype.bits != 16 or draws <= 2 * statistics.SURPRISE:
            wanted &= Measure.SIZE
        if Measure.GAIN not in wanted and np.abs(sizes).max() <= 1:
            return
        ways = statistics.partitions(exact)

        def fault(aspect: Aspect, said: str, excess: statistics.Excess) -> Fault:
            worst = int(np.where(excess.region, np.abs(sizes), -1).argmax())
            order = rows([np.arange(prod(rows.shape)).reshape(rows.shape)]).ravel()
            name, at = names[worst // order.size], int(order[worst % order.size])
            words = self.expected[name], self.shown[name]
            return Fault(aspect, said.format(name), name, *words, at, figure=excess.figure)

        if Measure.GAIN in wanted:
            for found in statistics.gains(*gains(), ways, is_shared=rows.is_shared):
                yield fault(*_gain_said("{}", found, found.place), found)
        if Measure.SIZE not in wanted:
            return
        for found in statistics.too_large(sizes, counted, ways, is_shared=rows.is_shared):
            times = format(found.figure, ",.1f" if found.figure < 1e6 else ".1e")
            said = f"The error of {{}} is {times} times that of rounding every step "
            said += f"{found.place}, where chance explains {found.allowed:.1f} times."
            yield fault(Aspect.NOISY, said, found)
