"""The `diff` command."""

import json
from contextlib import ExitStack
from pathlib import Path

from gradlaw.cli.output import show
from gradlaw.diff.comparison import Allowance
from gradlaw.diff.report import Outcome, compare_all, comparison_json, outcome_sections
from gradlaw.files.tensor_files import reading, tensors_in
from gradlaw.files.text import write_text
from gradlaw.reports.destinations import Destinations
from gradlaw.spec.errors import BadRequest
from gradlaw.spec.formats import format_named
from gradlaw.spec.program import FORMAT_VERSION


def diff_command(a: Path, b: Path, dtype: str | None, report: Path | None, *, any_nan: bool) -> int:
    Destinations(report).require_usable(a, b)
    untyped = None if dtype is None else format_named(dtype)
    with ExitStack() as closing:
        left, right = (tensors_in(path, untyped, closing) for path in (a, b))
        if not left and not right:
            raise BadRequest("neither file holds a tensor")
        if len(left) == len(right) == 1 and "" in (*left, *right):  # a .npy array has no name
            name = max(*left, *right)
            left, right = {name: left.popitem()[1]}, {name: right.popitem()[1]}
        with reading(f"{a} or {b}"):
            outcome = compare_all(left, right, Allowance(any_nan))
    try:
        if report:
            write_text(report, json.dumps(_document(outcome), indent=1) + "\n")
    finally:
        sections = outcome_sections(outcome, ("A", "B"))
        show("\n\n".join([f"A is {a}, and B is {b}", *sections, _closing(outcome)]))
    return 0 if outcome.is_same else 1


def _document(outcome: Outcome) -> dict[str, object]:
    return {
        "gradlaw": FORMAT_VERSION,
        "same": outcome.is_same,
        "tensors": {name: comparison_json(each) for name, each in outcome.comparisons.items()},
        "only_in_a": list(outcome.only_in_a),
        "only_in_b": list(outcome.only_in_b),
    }


def _closing(outcome: Outcome) -> str:
    counts = {
        "the same": len(outcome.comparisons) - len(outcome.differing),
        "different": len(outcome.differing),
        "only in A": len(outcome.only_in_a),
        "only in B": len(outcome.only_in_b),
    }
    total = sum(counts.values())
    counted = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    return f"{total:,} tensor{'s' * (total > 1)}: {counted}"
