"""Puts one case to a user's kernel, and has the judge rule on each of its results."""

import traceback
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np

from gradlaw.audit.claims import Claim
from gradlaw.audit.hearings import gravity, hear
from gradlaw.engine.interpreter import answer
from gradlaw.fast.arrays import Array, as_float64, to_array
from gradlaw.fast.kernels import FAST
from gradlaw.laws.bounds.enclosure import Enclosure, numbers_of, scale
from gradlaw.laws.judge.accuracy import Gains, Measure, Measurement
from gradlaw.laws.judge.fusion import fused_bounds
from gradlaw.laws.judge.replies import judge, misshapen
from gradlaw.laws.judge.rule import rule_on
from gradlaw.laws.search.examiner import Hearing
from gradlaw.spec.cases import Outputs
from gradlaw.spec.errors import GradlawError, Refusal
from gradlaw.spec.profile import SPEC, Profile
from gradlaw.spec.program import Program
from gradlaw.spec.verdicts import Aspect, Fault, Judgement, Verdict, violation
from gradlaw.spec.words import Words
from gradlaw.testing.kernels.costs import size_of
from gradlaw.testing.kernels.parts import only, parts_of
from gradlaw.testing.kernels.references import (
    Cotangents,
    Formula,
    Reference,
    gradient_name,
    with_gradients,
)
from gradlaw.testing.kernels.runners import Manner, Runner, Untracked, Unusable

Values = Mapping[str, Words]

MOST_JUDGED_WHOLE = 2**24
"""In the units of `size_of`. Of a larger case every element is screened, and a sample judged."""
_CANCELLED_ROUNDINGS = 64
_WAYS = ("first", "split", "last")


def _gravity(hearing: Hearing) -> tuple[tuple[bool, bool, int], bool]:
    fault = hearing.judgement.fault
    return gravity(hearing.judgement.verdict), bool(fault and fault.aspect.is_measured)


@dataclass
class KernelExaminer:
    runner: Runner
    reference: Reference
    formula: Formula
    """That of the examples. It gives the results' names."""
    accumulator: str
    order: int = 1
    device: Profile = SPEC
    has_a_profile: bool = False
    """Whether the user has said what the device does."""
    manner: Manner = field(default_factory=Manner)
    ties: tuple[str, str] = ("first", "first")
    blurs: bool = False
    untracked: set[str] = field(default_factory=set)
    """The results that have a gradient in the reference, and none in the kernel."""

    def program(self, arrays: Sequence[Array], cotangents: Cotangents) -> Program:
        """Raises Declined."""
        formula = self.reference.formula(arrays)
        results = [x for x in formula.differentiable if x not in self.untracked]
        wanted = [x.name for x in self.runner.operands if x.has_gradient]
        is_large = (
            self.order == 2
            and size_of(formula.program) * 4 * (1 + 2 * len(wanted)) > MOST_JUDGED_WHOLE
        )
        return with_gradients(formula.program, results, wanted, self.order - is_large, cotangents)

    def lacks_second_derivatives(self, program: Program) -> bool:
        return self.order == 2 and max(program.orders.values()) == 1

    def arrays_of(self, program: Program) -> list[Array]:
        return [
            to_array(program.inputs[x.name]).astype(x.example.dtype) for x in self.runner.operands
        ]

    def asked(self, program: Program) -> Hearing:
        """With a reply, and nothing yet said of its values; or with what went wrong."""
        try:
            given = self.runner.run(program.inputs, self.formula, self.manner)
        except Untracked:
            raise
        except Exception as error:
            if isinstance(error, GradlawError) and not isinstance(error, Refusal):
                raise
            return Hearing(program, None, None, _raised(error))
        shown = replace(program, outputs=tuple(given.values))
        wrong = misshapen(shown, given.values) or (given.fault and violation(given.fault))
        reply = None if wrong else Outputs(given.values)
        return Hearing(program, reply, None, wrong or Judgement(Verdict.INCONCLUSIVE))

    def hear(self, program: Program, measure: Measure = Measure.NOTHING) -> Hearing:
        asked = self.asked(program)
        return (
            self.judged(program, asked.reply.values, measure)
            if isinstance(asked.reply, Outputs)
            else asked
        )

    def parts(self, program: Program, values: Values) -> Iterator[tuple[Program, Profile]]:
        operands = [x.name for x in self.runner.operands]
        slack = dict(self._slack(program, values)) if self.blurs else {}
        for part, leeway in parts_of(program, values, self.formula, operands, self.accumulator):
            leeway = leeway._replace(ties=self.ties, blurs=self.blurs, slack=slack)
            yield part, replace(self.device, fused=True, leeway=leeway)

    @np.errstate(all="ignore")
    def _slack(self, program: Program, values: Values) -> Iterator[tuple[str, float]]:
        """One gradient may be taken from others and cancel, as a gate's is from q·dq - k·dk."""
        tracked = [x for x in self.runner.operands if gradient_name(x.name) in values]
        effects = {}
        for x in tracked:
            gradient = values[gradient_name(x.name)]
            top = scale(gradient.dtype).largest
            effect = numbers_of(program.inputs[x.name]) * numbers_of(gradient).clip(-top, top)
            effects[x.name] = np.max(np.abs(effect), initial=0, where=np.isfinite(effect))
        for x in tracked:
            largest = max((effect for name, effect in effects.items() if name != x.name), default=0)
            roundoff = scale(program.signatures[x.name].dtype.accumulator).roundoff
            yield gradient_name(x.name), _CANCELLED_ROUNDINGS * roundoff * largest / x.size

    def judged(self, program: Program, values: Values, measure: Measure) -> Hearing:
        """The gravest hearing. Its program is the whole one, unless only a sample was judged."""
        is_whole, hearings = size_of(program) <= MOST_JUDGED_WHOLE, list[Hearing]()
        for part, profile in self.parts(program, values):
            for hearing in (
                _whole(part, values, profile, measure)
                if is_whole
                else _sampled(part, values, profile, measure)
            ):
                hearings.append(_with_lost_numbers(hearing, profile))
        worst = min(hearings, key=_gravity)
        return worst._replace(program=program, reply=Outputs(dict(values))) if is_whole else worst

    def readings(self, program: Program) -> list[tuple[str, str]]:
        """The other ways in which a kernel may route the gradient of a tie."""
        kinds = ({"maximum", "minimum", "clamp"}, {"max_along", "min_along", "max_pool"})
        ways = (_WAYS if program.ops & x and "grad" in program.ops else _WAYS[:1] for x in kinds)
        return [(a, b) for a, b in product(*ways) if (a, b) != self.ties]

    def bounds(self, program: Program) -> dict[str, Enclosure]:
        parts = self.parts(program, answer(program, FAST).values)
        found = {x: y for each in parts for x, y in fused_bounds(*each).items()}
        return {name: found[name] for name in program.outputs}

    def gains(self, program: Program, values: Values) -> dict[str, Gains]:
        """Of the results in 16 bits."""
        narrow = [x for x in program.outputs if program.signatures[x].dtype.bits == 16]
        found: dict[str, Gains] = {}
        for part, profile in self.parts(replace(program, outputs=tuple(narrow)), values):
            found |= Measurement(part, values, answer(part, FAST).values, profile).gains_by_row()
        return found


def _whole(
    program: Program, values: Values, profile: Profile, measure: Measure
) -> Iterator[Hearing]:
    reply, expected = Outputs({x: values[x] for x in program.outputs}), answer(program, FAST)
    yield Hearing(program, reply, expected, judge(program, reply, expected, profile, measure))


def _sampled(
    program: Program, values: Values, profile: Profile, measure: Measure
) -> Iterator[Hearing]:
    arrays = {name: to_array(x) for name, x in program.inputs.items()}
    for name in program.outputs:
        claim = Claim(0, program.resolved().steps, program.signatures, name)
        with np.errstate(all="ignore"):
            heard = hear(claim, arrays, to_array(values[name]), profile, "standard", measure, 0)
        yield (heard.hearing or Hearing(program, None, None, heard.judgement))._replace(
            judgement=heard.judgement
        )


@np.errstate(all="ignore")
def _with_lost_numbers(hearing: Hearing, profile: Profile) -> Hearing:
    """However far roundings may move a number, they do not make it infinite or NaN."""
    program, reply, expected = hearing[:3]
    if hearing.judgement.verdict.passes or not (
        isinstance(reply, Outputs) and isinstance(expected, Outputs)
    ):
        return hearing
    for name in (x for x in program.outputs if program.signatures[x].dtype.is_float):
        ours, theirs = (
            np.isfinite(as_float64(to_array(x.values[name]))).ravel() for x in (expected, reply)
        )
        if profile.leeway and (ours & ~theirs).any():
            leeway = profile.leeway._replace(
                dtype=profile.leeway.dtype.accumulator, accumulator="wide", blurs=False
            )
            allowed = fused_bounds(only(program, [name]), replace(profile, leeway=leeway))[name]
            ruling = rule_on(name, expected.values[name], reply.values[name], allowed)
            if (wrong := ruling.wrong & ours & ~theirs).any():
                fault = replace(ruling._replace(wrong=wrong).fault(), allowed=None)
                return hearing._replace(judgement=violation(fault))
    return hearing


def _raised(error: Exception) -> Judgement:
    if isinstance(error, Unusable):
        return Judgement(
            Verdict.ERROR, fault=Fault(Aspect.SIGNATURE, f"The kernel is unusable: {error}.")
        )
    frame = traceback.extract_tb(error.__traceback__)[-1]
    said = (
        f"It raised {type(error).__name__} at {frame.filename}:{frame.lineno}: {str(error)[:500]}"
    )
    return Judgement(Verdict.ERROR, fault=Fault(Aspect.CRASH, said))
