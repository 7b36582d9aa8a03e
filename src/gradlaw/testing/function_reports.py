"""What `check_function` says: how sharp a pass was, or what failed."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from gradlaw.fast.arrays import as_float64, to_array
from gradlaw.laws.bounds.enclosure import Enclosure, scale
from gradlaw.laws.search.examiner import Hearing
from gradlaw.reports.faults import case_lines, fault_lines
from gradlaw.reports.lines import row
from gradlaw.reports.report import Finding, Report
from gradlaw.spec.conventions import CONVENTIONS
from gradlaw.spec.errors import several
from gradlaw.spec.formats import Format
from gradlaw.spec.program import Program
from gradlaw.spec.verdicts import Verdict
from gradlaw.testing.function_cases import KernelExaminer

_MOST_INCONCLUSIVE = 1 / 8
ACCUMULATORS = CONVENTIONS["accumulator"].values


@dataclass
class Tally:
    """Of one format."""

    dtype: Format
    verdicts: Counter[Verdict] = field(default_factory=Counter)
    widths: dict[str, list[float]] = field(default_factory=dict)
    """For each output and ordinary case: the median reach of its bounds, relative to the value."""
    on_ordinary_values: Counter[Verdict] = field(default_factory=Counter)

    @property
    def shortfall(self) -> str | None:
        """Why too little was judged for a pass."""
        if unbounded := [name for name, widths in self.widths.items() if not widths]:
            return f"no bound is known for {', '.join(unbounded)} on any ordinary input"
        missed = self.on_ordinary_values[Verdict.INCONCLUSIVE]
        cases = self.on_ordinary_values.total()
        if missed > _MOST_INCONCLUSIVE * cases:
            return f"{missed} of {cases} ordinary cases miss bounds that are in doubt there"
        return None

    @np.errstate(all="ignore")
    def note(self, verdict: Verdict, bounds: Iterable[Enclosure], labels: Sequence[str]) -> None:
        """Of a case on ordinary values."""
        self.on_ordinary_values[verdict] += 1
        for label, x in zip(labels, bounds, strict=True):
            is_bound = np.isfinite(x.low) & np.isfinite(x.high) & ~x.doubt
            widths = self.widths.setdefault(label, [])
            width = np.where(x.spans, (x.high - x.low) / np.abs(x.high + x.low), 0)
            telling = is_bound & x.spans if x.spans.any() else is_bound
            widths += [float(np.median(width[telling]))] if telling.any() else []

    def __str__(self) -> str:
        roundoff = scale(self.dtype).roundoff
        medians = {name: np.median(x) for name, x in self.widths.items()}
        widths = ", ".join(f"{name} ±{x:.2g} ({x / roundoff:.0f} u)" for name, x in medians.items())
        unjudged = self.verdicts[Verdict.INCONCLUSIVE]
        passed = self.verdicts[Verdict.ALLOWED] + self.verdicts[Verdict.EXACT]
        judged = f"{several(passed, 'case')} passed, {unjudged} inconclusive"
        return f"{self.dtype}: {judged}; median relative bounds: {widths}"


def failure(hearing: Hearing, examiner: KernelExaminer, title: str, seed: int) -> Report:
    program, fault = hearing.program, hearing.judgement.fault
    assert fault is not None
    dtype, is_backward = examiner.operands_of(program)[0].dtype, fault.name in program.outputs[1:]
    direction = ", backward" if is_backward else ", forward" if fault.name else ""
    inputs = list(program.inputs.items())
    steps = tuple(step for step in program.steps if step.op != "grad")
    shown = Program(dict(inputs if is_backward else inputs[:-1]), steps, ())
    lines = case_lines(shown) + fault_lines(fault)
    if examiner.strided and not replace(examiner, strided=False).hear(program).judgement.fault:
        lines.append(
            row("cause", "strides: it passes when the operands and the cotangent are contiguous")
        )
    if not all(np.isfinite(as_float64(to_array(x))).all() for x in examiner.operands_of(program)):
        lines.append(
            "  If it need not take NaN and infinities, within=(low, high) leaves them out."
        )
    for looser in ACCUMULATORS[ACCUMULATORS.index(examiner.accumulator) + 1 :]:
        if (
            hearing.reply
            and not replace(examiner, accumulator=looser).hear(program).judgement.fault
        ):
            lines.append(f"  This case is within the bounds of accumulator={looser!r}.")
            break
    title = f"{title}, {dtype}{direction}, seed {seed}"
    return Report(passed=False, findings=[Finding(hearing.judgement.verdict, title, lines)])
