"""`diff`: opens two files, and matches their tensors by name."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from gradlaw.diff.comparison import Allowance
from gradlaw.diff.report import report_of
from gradlaw.files.tensor_files import reading, tensors_in
from gradlaw.reports.report import Report
from gradlaw.spec.errors import BadRequest
from gradlaw.spec.formats import Format


def run_diff(a: Path, b: Path, untyped: Format | None, allowance: Allowance) -> Report:
    with ExitStack() as closing:
        left, right = (tensors_in(path, untyped, closing) for path in (a, b))
        if not left and not right:
            raise BadRequest("neither file holds a tensor")
        if len(left) == len(right) == 1 and "" in (*left, *right):  # a .npy array has no name
            name = max(*left, *right)
            left, right = {name: left.popitem()[1]}, {name: right.popitem()[1]}
        with reading(f"{a} or {b}"):
            report = report_of(left, right, allowance, ("A", "B"))
    return replace(report, title=f"A is {a}, and B is {b}")
