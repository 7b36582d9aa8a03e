"""A fault in words: the case, what was expected and what came."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gradlaw.laws.judge.distances import flat_words
from gradlaw.laws.search.results import Failure
from gradlaw.reports.lines import row, wrapped
from gradlaw.reports.tensors import spelled, with_hex
from gradlaw.spec.formats import Format
from gradlaw.spec.program import Program, tensor_json
from gradlaw.spec.rounding import decimal, word_of
from gradlaw.spec.shapes import Shape
from gradlaw.spec.symptoms import SECOND, Symptom
from gradlaw.spec.verdicts import Aspect, Fault

_MOST_ROWS, _MOST_SYMPTOMS = 12, 4


def direction_name(direction: str) -> str:
    return "second derivative" if direction == SECOND else direction


def symptom_lines(symptoms: Sequence[Symptom], label: str = "known as") -> list[str]:
    """The gravest few."""
    names = [str(x) for x in sorted(symptoms, key=lambda x: x.gravity)]
    if len(names) > _MOST_SYMPTOMS + 1:
        names[_MOST_SYMPTOMS:] = [f"and {len(names) - _MOST_SYMPTOMS:,} more"]
    return [row("" if at else label, name) for at, name in enumerate(names)]


def reason_lines(title: str, reasons: Mapping[Symptom, str]) -> list[str]:
    by_reason: dict[str, list[Symptom]] = {}
    for symptom, reason in reasons.items():
        by_reason.setdefault(reason, []).append(symptom)
    lines = [title] if reasons else []
    for reason, symptoms in by_reason.items():
        lines += [
            *wrapped("  ", reason),
            *(f"    {x.strip()}" for x in symptom_lines(symptoms, "")),
        ]
    return lines


def _some(rows: list[str]) -> list[str]:
    if len(rows) <= _MOST_ROWS:
        return rows
    return [*rows[:_MOST_ROWS], row("", f"and {len(rows) - _MOST_ROWS:,} more")]


def case_lines(program: Program) -> list[str]:
    formats = {x.dtype for x in program.inputs.values()}
    mixed = len(formats) > 1 or not all(dtype.is_float for dtype in formats)
    inputs = [
        row(name, f"{spelled(x):<32} {f'{x.dtype}, ' * mixed}shape {list(x.shape)}")
        for name, x in program.inputs.items()
    ]
    steps = [row("" if at else "program", str(step)) for at, step in enumerate(program.steps)]
    return _some(inputs) + _some(steps)


def ulp_distance(fault: Fault) -> int | None:
    """How many words lie between the expected element and the actual one, if both are finite."""
    if not (fault.expected and fault.actual and fault.actual.dtype.is_float):
        return None
    dtype = fault.actual.dtype
    want, have = (int(flat_words(x)[fault.position]) for x in (fault.expected, fault.actual))
    return dtype.ulps_apart(want, have) if dtype.is_finite(want) and dtype.is_finite(have) else None


def element_name(name: str, position: int, shape: Shape) -> str:
    return f"{name}{[int(at) for at in np.unravel_index(position, shape)]}" if shape else name


def word_lines(
    dtype: Format, a: int, b: int, labels: Sequence[str] = ("expected", "got")
) -> list[str]:
    away = f"  {ulps:,} ULP away" if dtype.is_float and (ulps := dtype.ulps_apart(a, b)) else ""
    return [row(labels[0], with_hex(dtype, a)), row(labels[1], with_hex(dtype, b) + away)]


def fault_lines(fault: Fault) -> list[str]:
    lines = [f"  {line}" for line in fault.message.splitlines()]
    if fault.actual and len(lines) == 1:
        lines = wrapped("  ", fault.message)
    if fault.aspect is Aspect.MUTATION:
        lines.append(f"  The input {fault.name} was changed.")
    if fault.expected and fault.actual:
        dtype, shape = fault.actual.dtype, fault.actual.shape
        want, have = (int(flat_words(x)[fault.position]) for x in (fault.expected, fault.actual))
        others = f", and {fault.count - 1:,} more" if fault.count > 1 else ""
        lines.append(row("at", element_name(fault.name, fault.position, shape) + others))
        lines += word_lines(dtype, want, have)
        allowed = _range(dtype, *fault.allowed) if fault.allowed and dtype.is_float else None
        if allowed and allowed != decimal(dtype, want):
            lines.append(row("allowed", allowed))
    if fault.stderr:
        lines += [
            "  Its output ends:",
            *(f"    {line}" for line in fault.stderr.split("\n")),
        ]
    return lines


def failure_lines(failure: Failure) -> list[str]:
    lines = case_lines(failure.case.program) + fault_lines(failure.fault)
    if failure.threshold:
        lines.append(f"  The same case passes at {failure.threshold:,} elements along that axis.")
    lines += wrapped("  ", failure.remark)
    if failure.fault.actual:
        lines.append(row("evidence", failure.evidence))
    return lines + wrapped(row("cause", ""), failure.cause)


def worst_case_line(worst: Failure, smallest: Failure) -> str:
    dtype = worst.symptom.dtype
    return f"  The worst case{f', in {dtype}' * (dtype is not smallest.symptom.dtype)}:"


def _range(dtype: Format, low: float, high: float) -> str:
    ends = dict.fromkeys(decimal(dtype, word_of(dtype, end)) for end in (low, high))
    return " to ".join(ends)


def failure_json(failure: Failure, replay: str | None) -> dict[str, Any]:
    fault = failure.fault
    details = {
        "ops": list(failure.ops),
        "direction": direction_name(failure.symptom.direction),
        "aspect": str(fault.aspect),
        "message": fault.message,
        "output": fault.name,
        "position": fault.position if fault.actual else None,
        "actual": tensor_json(fault.actual) if fault.actual else None,
        "ulps": ulp_distance(fault),
        "passes_at": failure.threshold,
        "cause": failure.cause,
        "remark": failure.remark,
        "stderr": fault.stderr,
        "replay": replay,
    }
    known = {key: x for key, x in details.items() if x not in (None, "")}
    return {"counterexample": failure.case.to_json(), "failure": known}
