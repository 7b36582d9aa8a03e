"""What `check_function` says: how sharp a pass was, what it warns of, or what failed."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gradlaw.fast.arrays import as_float64, rounded, to_array, to_words
from gradlaw.laws.bounds.enclosure import Enclosure, scale
from gradlaw.laws.bounds.leeway import kernels_under
from gradlaw.laws.bounds.roundoff import Worst
from gradlaw.laws.judge.estimation import estimates
from gradlaw.laws.search.examiner import Hearing
from gradlaw.reports.faults import case_lines, fault_lines, ulp_distance
from gradlaw.reports.lines import row, several, wrapped
from gradlaw.reports.report import Finding, Report
from gradlaw.spec.conventions import CONVENTIONS
from gradlaw.spec.formats import Format
from gradlaw.spec.ops import Ranking, Sort
from gradlaw.spec.profile import Leeway, Profile
from gradlaw.spec.program import Program
from gradlaw.spec.verdicts import Aspect, Fault, Verdict
from gradlaw.testing.kernels.examiner import KernelExaminer
from gradlaw.testing.kernels.references import cotangent_name
from gradlaw.testing.kernels.runners import Manner

_MOST_INCONCLUSIVE = 1 / 8
_FEWEST_DRAWS, _MOST_CONSTANTS = 64, 4
ACCUMULATORS = CONVENTIONS["accumulator"].values


@dataclass
class Tally:
    """Of one format."""

    dtype: Format
    verdicts: Counter[Verdict] = field(default_factory=Counter)
    on_ordinary_values: Counter[Verdict] = field(default_factory=Counter)
    refused: Counter[str] = field(default_factory=Counter)
    left_out: int = 0
    out_of_memory: int = 0
    only_first: int = 0
    """The cases that were too large for the second derivatives that were asked for."""
    widths: dict[str, float] = field(default_factory=dict)
    """For each output: the median reach of its bounds on ordinary values, relative to the value."""
    draws: dict[str, int] = field(default_factory=dict)
    """For each output in 16 bits, how many were pooled to test its gain."""
    warnings: dict[str, tuple[float, str]] = field(default_factory=dict)
    """The worst of each kind, with how bad it is."""

    @property
    def shortfall(self) -> str | None:
        """Why too little was judged for a pass."""
        if self.out_of_memory and not self.passed:
            return "every case ran out of memory"
        if unbounded := [name for name, width in self.widths.items() if np.isnan(width)]:
            return f"no bound is known for {', '.join(unbounded)} on ordinary values"
        missed = self.on_ordinary_values[Verdict.INCONCLUSIVE]
        cases = self.on_ordinary_values.total()
        if missed > _MOST_INCONCLUSIVE * cases:
            return f"{missed} of {cases} ordinary cases miss bounds that are in doubt there"
        return None

    def note(self, verdict: Verdict, *, is_ordinary: bool) -> None:
        self.verdicts[verdict] += 1
        self.on_ordinary_values[verdict] += is_ordinary

    @np.errstate(all="ignore")
    def note_bounds(self, bounds: Mapping[str, Enclosure]) -> None:
        for name, x in bounds.items():
            is_bound = np.isfinite(x.low) & np.isfinite(x.high) & ~x.doubt
            width = np.where(x.spans, (x.high - x.low) / np.abs(x.high + x.low), 0)
            telling = is_bound & x.spans & np.isfinite(width)
            is_known = is_bound.any()
            self.widths[name] = (
                float(np.median(width[telling])) if telling.any() else 0 if is_known else np.nan
            )

    def _warn(self, kind: str, fault: Fault, said: str) -> None:
        assert fault.expected and fault.actual
        want, have = (
            float(to_array(x).flat[fault.position]) for x in (fault.expected, fault.actual)
        )
        ulps = ulp_distance(fault) or 0
        said += (
            f": it gives {have:.7g} for {want:.7g}, off by {abs(have - want):.2g} ({ulps:,} ULP)."
        )
        self.warnings[kind] = max((ulps, said), self.warnings.get(kind, (-1, "")))

    def note_loss(self, hearing: Hearing, family: str) -> None:
        fault = _with_the_exact_value(hearing)
        self._warn(
            fault.name,
            fault,
            f"{fault.name} loses accuracy where the reference does not, on {family}",
        )

    def note_narrow_sums(self, hearing: Hearing) -> None:
        fault = _with_the_exact_value(hearing)
        self._warn(
            "narrow",
            fault,
            f"torch's own kernel keeps the partial sums of {fault.name} in {self.dtype}",
        )

    def note_tf32(self, hearing: Hearing, how: str) -> None:
        self._warn("tf32", _with_the_exact_value(hearing), f"its products use TF32, {how}")

    @property
    def warned(self) -> list[str]:
        unmeasured = (
            x
            for x, width in self.widths.items()
            if width > 1 and self.draws.get(x, 0) < _FEWEST_DRAWS
        )
        loose = [
            f"The bounds of {x} are wider than its values, and no gain was measured."
            for x in unmeasured
        ]
        return [said for _, said in self.warnings.values()] + loose

    @property
    def passed(self) -> int:
        return self.verdicts[Verdict.ALLOWED] + self.verdicts[Verdict.EXACT]

    def lines(self) -> list[str]:
        counts = [
            f"{several(self.passed, 'case')} passed",
            f"{self.verdicts[Verdict.INCONCLUSIVE]} inconclusive",
        ]
        counts += [f"{several(count, what)} refused" for what, count in self.refused.items()]
        counts += [f"{self.left_out} left out for their cost"] * bool(self.left_out)
        counts += [f"{self.out_of_memory} ran out of memory"] * bool(self.out_of_memory)
        counts += [f"{self.only_first} too large for second derivatives"] * bool(self.only_first)
        roundoff = scale(self.dtype).roundoff
        named = {"value" if name == "y" else name: x for name, x in self.widths.items()}
        widths = ", ".join(f"{name} ±{x:.2g} ({x / roundoff:.0f} u)" for name, x in named.items())
        warnings = [line for said in self.warned for line in wrapped("  warning   ", said)]
        return [f"  {self.dtype}: {', '.join(counts)}; median relative bounds: {widths}", *warnings]

    def to_json(self) -> dict[str, Any]:
        return {
            "passed": self.passed,
            "inconclusive": self.verdicts[Verdict.INCONCLUSIVE],
            "refused": dict(self.refused),
            "left_out": self.left_out,
            "out_of_memory": self.out_of_memory,
            "without_second_derivatives": self.only_first,
            "warnings": self.warned,
        }


@np.errstate(all="ignore")
def _with_the_exact_value(hearing: Hearing) -> Fault:
    """The reference's own word may be further from it than the kernel's is."""
    fault, program = hearing.judgement.fault, hearing.program
    assert fault
    is_of_a_result = fault.name in program.outputs and fault.aspect is not Aspect.MUTATION
    chooses = any(isinstance(x.declaration, Ranking | Sort) for x in program.steps)
    if chooses or not (is_of_a_result and fault.expected and fault.expected.dtype.is_float):
        return fault
    dtype = fault.expected.dtype
    profile = Profile(fused=True, leeway=Leeway(dtype))
    exact = estimates(program, kernels_under(Worst(), profile), profile)[fault.name].value
    is_known = np.isfinite(exact.flat[fault.position])
    return replace(fault, expected=to_words(rounded(np.array(exact), dtype))) if is_known else fault


def _shown(program: Program, operands: Collection[str], *, is_backward: bool) -> Program:
    """The forward pass. A lone cotangent is g, and a loop's many constants are left out."""
    cotangents = [x for x in program.inputs if x.startswith(cotangent_name(""))]
    short = (
        dict.fromkeys(cotangents, "g") if len(cotangents) == 1 and "g" not in program.inputs else {}
    )
    constants = [x for x in program.inputs if x not in {*operands, *cotangents}]
    hidden = {*constants[_MOST_CONSTANTS:], *(() if is_backward else cotangents)}
    inputs = {short.get(x, x): y for x, y in program.inputs.items() if x not in hidden}
    return Program(inputs, tuple(x for x in program.steps if not program.orders[x.out]), ())


def _hints(hearing: Hearing, examiner: KernelExaminer) -> list[str]:
    program, fault, lines = hearing.program, hearing.judgement.fault, list[str]()
    operands = examiner.runner.operands
    if not (fault and all(x.name in program.inputs for x in operands) and hearing.reply):
        return []

    def passes(**changes: Any) -> bool:
        return not replace(examiner, **changes).hear(program).judgement.fault

    if (layouts := examiner.manner.layouts) and passes(manner=Manner()):
        laid_out = ", ".join(f"{name} {layout}" for name, layout in layouts.items())
        said = f"strides: it passes in the usual layout, and not with {laid_out}"
        lines += wrapped(row("cause", ""), said)
    floats = (to_array(program.inputs[x.name]) for x in operands if x.dtype and not x.is_given)
    if not all(np.isfinite(as_float64(x)).all() for x in floats):
        lines.append(
            "  If it need not take NaN and infinities, within=(low, high) leaves them out."
        )
    if examiner.accumulator == "wide" and passes(accumulator="stepwise"):
        lines.append("  This case is within the bounds of accumulator='stepwise'.")
    return lines


def failure(
    hearing: Hearing, examiner: KernelExaminer, title: str, seed: int, family: str, cause: str
) -> Report:
    fault, results = _with_the_exact_value(hearing), examiner.formula.program.outputs
    is_backward = fault.name.startswith(("grad ", "second grad ", cotangent_name("")))
    direction = ", backward" if is_backward else ", forward" if fault.name in results else ""
    operands = [x.name for x in examiner.runner.operands]
    lines = case_lines(_shown(hearing.program, operands, is_backward=is_backward))
    lines += fault_lines(fault)
    lines += [row("found on", family)] * bool(family) + _hints(hearing, examiner)
    lines += wrapped(row("cause", ""), cause)
    finding = Finding(hearing.judgement.verdict, f"{title}{direction}, seed {seed}", lines)
    return Report(passed=False, findings=[finding])
